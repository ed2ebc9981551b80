//! Drives the real binary against real Postgres, each test in a HOME of its own.

mod access;
mod agents;
mod analytics;
mod approvals;
mod checks;
mod custody;
mod evals;
mod faults;
mod flows;
mod hosting;
mod manual;
mod mcp;
mod memories;
mod pages;
mod plans;
mod provenance;
mod work;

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
