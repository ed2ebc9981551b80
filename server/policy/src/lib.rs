//! Shell command analysis and approval rules.
