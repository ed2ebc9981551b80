//! Agents that the server runs.
