//! The files that define kinds of review.

use serde_json::{Value, json};

use super::{Desk, assert_has, review};
use crate::mcp::client::each;

#[test]
fn the_users_files_add_and_adjust_definitions_and_a_bad_one_says_why() {
    let desk = Desk::new();
    desk.define("Pests.YML", "\u{feff}version: 1\r\ndescription: Finds pests\r\ninstructions: |\r\n  Look under\r\n  each leaf.\r\n\r\nworkspace: None\r\ntimeout: 1h 30m\r\n");
    desk.define("code-review.yaml", "version: 1\nrounds: 2\n");
    desk.define("notes.txt", "Not a definition.");
    desk.write(".kcap/flows/lenient.yaml", "version: 1\ndescription: Lenient\ninstructions: Report clean.\n");
    let listed = desk.kcap.json(&["flows", "definitions", "--json"])["definitions"].take();
    assert_eq!(each(&listed, "id"), ["code-review", "doc-review", "pests", "spec-review"]);
    let fields = |place: usize, names: [&str; 3]| names.map(|name| listed[place][name].clone());
    assert_eq!(json!(fields(0, ["rounds", "workspace", "timeout_seconds"])), json!([2, "changes", 1200]));
    assert_eq!(
        json!(fields(2, ["instructions", "workspace", "timeout_seconds"])),
        json!(["Look under\neach leaf.", "none", 5400])
    );
    let mut driver = desk.driver();
    assert_eq!(each(&driver.call("list_flow_definitions", json!({}))["definitions"], "id"), each(&listed, "id"));
    let guide = driver.call("get_flow_definition", json!({"definition_id": "code-review"}));
    assert!(guide["guide"].as_str().unwrap().contains("`base`") && guide["instructions"] == Value::Null);

    for (yaml, why) in [
        ("", "version: 1"),
        ("version: 2", "version: 1"),
        ("version: 1\nreviewer: codex", "unknown field `reviewer`"),
        ("version: 1\nreviewers: [hal]", "`hal` cannot review; choose from claude"),
        ("version: 1\nrounds: 0", "from 1 to 20"),
        ("version: 1\nrounds: [", "line 2"),
        ("version: 1\ntimeout: soon", "such as 20m"),
        ("version: 1\nworkspace: all", "changes, files or none"),
        ("version: 1\ninstructions: ' '", "needs a `description` and `instructions`"),
        (&"#".repeat(300_000), "over 256 KiB"),
    ] {
        desk.define("code-review.yaml", yaml);
        assert_has(&driver.refusal("start_flow", review()), &["flows/code-review.yaml is not valid", why]);
    }
    desk.define("pests.yaml", "version: 1");
    assert_has(&desk.kcap.fail(&["flows", "definitions"]), &["code-review.yaml", "another file defines pests"]);
    let rest = driver.call("list_flow_definitions", json!({}));
    assert_eq!(each(&rest["definitions"], "id"), ["doc-review", "spec-review"]);
}
