//! One decoder for each agent.
