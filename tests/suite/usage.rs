//! Tokens and cost.

use serde_json::{Value, json};

use crate::support::{
    installation::Installation,
    transcripts::{Claude, Codex, import},
};

fn call(session: Claude, model: &str, usage: [i64; 4]) -> Claude {
    Claude { model: model.into(), usage, ..session }.prompt("go").reply("gone")
}

fn column(kcap: &Installation, query: &str, field: &str) -> Value {
    let (status, report) = kcap.get(&format!("/api/usage?{query}"));
    assert_eq!(status, 200, "{report}");
    report["rows"].as_array().unwrap().iter().map(|row| (row["key"].as_str().unwrap(), row[field].clone())).collect()
}

#[test]
fn each_call_is_priced_by_its_date_size_tier_and_cache_lifetime() {
    let kcap = Installation::new();
    let mut cases = vec![
        // $3 in, $0.30 read, $3.75 written, $15 out.
        (call(Claude::new(1), "claude-sonnet-4-5-20250929", [1000, 10_000, 1000, 1000]), json!(0.02475)),
        // Past 200,000 the whole request costs $6 in, $0.60 read and $22.50 out.
        (call(Claude::new(2), "claude-sonnet-4-5", [1000, 200_000, 0, 1000]), json!(0.1485)),
        // Opus 4.6 lost that surcharge on 2026-03-13.
        (call(Claude::new(3).at("2026-03-12T12:00:00Z"), "claude-opus-4-6", [300_000, 0, 0, 0]), json!(3.0)),
        (call(Claude::new(4).at("2026-03-13T12:00:00Z"), "claude-opus-4-6", [300_000, 0, 0, 0]), json!(1.5)),
        (call(Claude::new(5), "us.anthropic.claude-opus-4.6-fast", [1000, 0, 0, 0]), json!(0.03)),
        (call(Claude::new(6), "gpt-5.4-mini", [1_000_000, 0, 0, 0]), json!(0.75)),
        (call(Claude::new(7), "gpt-5.4-imagined", [1000, 0, 0, 0]), Value::Null),
        (call(Claude::new(8), "claude-sonnet-4-5", [0, 0, 2000, 0]), json!(0.00975)),
    ];
    cases[7].0.records[1]["message"]["usage"]["cache_creation"] =
        json!({ "ephemeral_1h_input_tokens": 1000, "ephemeral_5m_input_tokens": 1000 });
    let expected: Value = cases.into_iter().map(|(session, cost)| (session.save(&kcap).id, cost)).collect();
    import(&kcap);
    assert_eq!(column(&kcap, "by=session", "cost_usd"), expected);
    let report = kcap.get("/api/usage").1;
    assert_eq!(
        (&report["unpriced_models"], &report["total"]["unpriced_calls"]),
        (&json!(["gpt-5.4-imagined"]), &json!(1))
    );
}

#[test]
fn the_users_own_prices_apply_to_history_and_a_faulty_file_is_named() {
    let kcap = Installation::new();
    let session = call(Claude::new(1), "Homebrew-1.5", [1_000_000, 0, 0, 1_000_000]).save(&kcap);
    import(&kcap);
    let prices = |text: &str| kcap.write(".config/kcap-local/prices.toml", text);
    prices(
        "\u{feff}[models]\r\n\"homebrew-1.5\" = [{ input = 1, output = 2 }, { from = 2030-01-01, input = 9, output = 9 }]\r\n",
    );
    assert_eq!(column(&kcap, "by=model", "cost_usd"), json!({ "Homebrew-1.5": 3.0 }));
    assert_eq!(kcap.get(&format!("/api/sessions/{}", session.id)).1["spend"]["cost_usd"], 3.0);

    prices("[models]\nhomebrew = { input = 1, ouput = 2 }\n");
    let refusal = kcap.get("/api/usage").1["message"].to_string();
    assert!(refusal.contains("prices.toml") && refusal.contains("ouput"), "{refusal}");
    prices("");
    assert_eq!(column(&kcap, "by=model", "cost_usd"), json!({ "Homebrew-1.5": null }));
}

#[test]
fn each_call_counts_under_its_own_time_branch_and_repository() {
    let kcap = Installation::new();
    // A Sunday evening in UTC; the calls are two seconds after these times.
    let evening = call(Claude::new(1).at("2026-05-31T18:10:00Z"), "claude-sonnet-4-5", [0, 0, 0, 1]);
    let night = Claude { branch: "late".into(), ..evening.at("2026-05-31T18:20:00Z") };
    call(night, "claude-sonnet-4-5", [0, 0, 0, 10]).save(&kcap);
    Codex::new(2, "/work/press", "git@example.com:cider/press.git").turn("Oil it", "Oiled.").save(&kcap);
    import(&kcap);
    let output = |query: &str| column(&kcap, query, "output_tokens");

    assert_eq!(output("by=day&tz=UTC"), json!({ "2026-05-31": 11, "2026-06-02": 40 }));
    // Midnight in Kathmandu is 18:15 in UTC.
    assert_eq!(output("by=day&tz=Asia/Kathmandu"), json!({ "2026-05-31": 1, "2026-06-01": 10, "2026-06-02": 40 }));
    assert_eq!(output("by=week&tz=Asia/Kathmandu"), json!({ "2026-05-25": 1, "2026-06-01": 50 }));
    assert_eq!(output("by=month&tz=UTC"), json!({ "2026-05": 11, "2026-06": 40 }));
    assert_eq!(output("by=branch"), json!({ "main": 1, "late": 10, "trunk": 40 }));
    assert_eq!(output("by=repo"), json!({ "/work/orchard": 11, "cider/press": 40 }));
    assert_eq!(output("by=agent&repo=Press"), json!({ "codex": 40 }));
    assert_eq!(output("by=agent&since=2026-05-31T18:10:03Z"), json!({ "claude": 10, "codex": 40 }));
    assert_eq!(output("by=agent&since=2026-05-31T18:10:02Z&until=2026-05-31T18:10:03Z"), json!({ "claude": 1 }));
    assert_eq!(column(&kcap, "by=model&vendor=codex", "input_tokens"), json!({ "gpt-5.4": 200 }));
}
