//! Ships what is new in the agents' files to the server.
