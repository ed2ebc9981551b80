//! Redaction never panics, keeps a record one line and valid JSON valid, and never lets a planted token through.

#![no_main]

use kcap_transcript::redact::Redactor;
use serde::de::IgnoredAny;
use std::sync::LazyLock;

static REDACTOR: LazyLock<Redactor> =
    LazyLock::new(|| Redactor::with_patterns([r"badge-(?<secret>\w+)", r#"é["\\]+"#]).expect("the patterns are valid"));

libfuzzer_sys::fuzz_target!(|text: &str| {
    let is_json = |line: &str| serde_json::from_str::<IgnoredAny>(line).is_ok();
    REDACTOR.text(text);
    for line in text.lines() {
        let clean = REDACTOR.record(line);
        assert!(!clean.contains('\n'));
        assert!(!is_json(line) || is_json(&clean), "{line:?} became {clean:?}");
    }

    let token = format!("ghp_{}", "q7Zk2W".repeat(6));
    // The fuzzer learns the token, and a copy in the middle of a longer word is rightly left alone.
    let text = text.replace("q7", "q8");
    let (before, after) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let record = serde_json::json!({ "text": format!("{before} {token} {after}") }).to_string();
    let clean = REDACTOR.record(&record);
    assert!(is_json(&clean) && !clean.contains(&token), "{record:?} became {clean:?}");
});
