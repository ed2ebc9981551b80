//! Reviews by a second agent, and wake-ups.
