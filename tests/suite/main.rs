//! Drives the real binary against real Postgres, each test in a HOME of its own.

mod access;
mod dashboard;
mod ingest;
mod lifecycle;
mod reading;
mod recording;
mod search;
mod stream;
mod support;
mod usage;
mod wiring;
