//! The local installation and its server process.
