//! Every agent's wiring and hooks, accounts, the status line, the doctor, the MCP proxy and neutral events.

mod accounts;
mod events;
mod hooks;
mod stores;
mod wiring;

use serde_json::Value;

use crate::support::installation::Installation;

/// A session's events as `kind: text`, with `!` after the kind of a failure; nothing if it is not stored.
fn lines(kcap: &Installation, session: &str) -> Vec<String> {
    let (_, export) = kcap.get(&format!("/api/sessions/{session}/export?format=json"));
    let line = |event: &Value| {
        let [kind, text] = ["kind", "text"].map(|field| event[field].as_str().unwrap());
        format!("{kind}{}: {text}", if event["is_error"] == true { "!" } else { "" })
    };
    export["events"].as_array().into_iter().flatten().map(line).collect()
}

fn jsonl(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn printed(kcap: &Installation, args: &[&str], input: &Value) -> String {
    let output = kcap.output_given(args, &input.to_string());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
