//! Choosing a provider, each one's wire format and failures, and the budget.

use std::{fs, os::unix::fs::PermissionsExt};

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    answers,
    model::{Canned, KEY, Model},
    pruning, wait_for_descriptions,
};
use crate::support::{
    http,
    installation::{Installation, QUIET, UNATTENDED, eventually},
    ollama,
    transcripts::{import, session_id},
};

fn installation() -> Installation {
    let mut kcap = Installation::new();
    for variable in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "COHERE_API_KEY"] {
        kcap.set_env(variable, KEY);
    }
    pruning(1).save(&kcap);
    import(&kcap);
    kcap
}

fn choose(kcap: &Installation, model: &Model, provider: &str, flags: &[&str]) {
    let url = model.url(&if provider == "compatible" { "/v1".into() } else { format!("/{provider}") });
    let name: &[&str] =
        if matches!(provider, "cohere" | "ollama" | "compatible") { &["--model", "small"] } else { &[] };
    kcap.run(&[&["local", "intelligence", provider, "--url", &url], name, flags].concat());
    wait_for_descriptions(kcap);
}

/// The result of asking one question anew.
fn ask(kcap: &Installation) -> Value {
    let output = kcap.output(&["eval", &session_id(1), "--questions", "tests_written", "--fresh", "--json"]);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

#[test]
fn each_provider_is_asked_in_its_own_form_and_its_usage_is_priced() {
    let (kcap, model) = (installation(), Model::start());
    for (provider, input, cached, cost) in [
        ("anthropic", 800, 200, json!(0.00396)),
        ("openai", 800, 200, json!(0.00355)),
        ("openrouter", 800, 200, json!(0.0125)),
        ("cohere", 1000, 0, Value::Null),
        ("ollama", 800, 200, json!(0.0)),
        ("compatible", 800, 200, json!(0.0)),
    ] {
        choose(&kcap, &model, provider, &[]);
        let result = ask(&kcap);
        assert_eq!(result["overall_score"], 4, "{provider}: {result}");
        let spend = &answers(&result)[0]["spend"];
        let got = json!([spend["input_tokens"], spend["cache_read_tokens"], spend["output_tokens"], spend["cost_usd"]]);
        assert_eq!(got, json!([input, cached, 100, cost]), "{provider}");
    }
    assert!(
        !model.calls().last().unwrap().headers.contains_key("authorization"),
        "OpenAI's key went to another server"
    );
    choose(&kcap, &model, "openrouter", &[]);
    let own_key = json!({ "cost": 0.001, "is_byok": true, "cost_details": { "upstream_inference_cost": 0.02 } });
    model.answer_next_with([(200, vec![], json!({ "choices": [{ "finish_reason": "length" }], "usage": own_key }))]);
    assert_eq!(ask(&kcap)["spend"]["cost_usd"], 0.021);

    let status = kcap.json(&["local", "intelligence", "--json"]);
    assert_eq!(status["today"]["calls"], model.calls().len());
    assert_eq!((&status["ok"], &status["mode"]), (&json!(true), &json!("provider")));
}

#[test]
fn passing_failures_are_retried_and_lasting_ones_are_not() {
    let (kcap, model) = (installation(), Model::start());
    let soon = || vec![("retry-after", "0")];
    let anthropic = |status, kind: &str, headers| -> Canned {
        (status, headers, json!({ "type": "error", "error": { "type": kind, "message": "No." } }))
    };
    let error = |status, error: Value, headers| -> Canned { (status, headers, json!({ "error": error })) };
    let chat =
        |choice: Value| -> Canned { (200, vec![], json!({ "choices": [choice], "usage": { "prompt_tokens": 9 } })) };
    let capped = json!({ "type": "rate_limit_error", "message": "Cap.", "details": { "error_code": "enforced_spend_limit_reached" } });
    let invalid = |message: &str| error(400, json!({ "type": "invalid_request_error", "message": message }), vec![]);
    let contract = json!({ "message": "Cap.", "details": { "error_code": "contract_spend_limit_reached" } });
    let unenforced =
        json!({ "content": [{ "type": "text", "text": "{}" }], "stop_reason": "schema_enforcement_failed" });
    // What the provider answers, how many calls that leads to, and the failure that is left.
    let cases: Vec<(&str, Vec<Canned>, usize, Option<&str>)> = vec![
        (
            "anthropic",
            vec![anthropic(529, "overloaded_error", vec![]), anthropic(429, "rate_limit_error", soon())],
            3,
            None,
        ),
        ("anthropic", vec![anthropic(429, "rate_limit_error", soon()); 4], 4, Some("rate_limited")),
        ("anthropic", vec![anthropic(429, "rate_limit_error", vec![("retry-after", "3600")])], 1, Some("rate_limited")),
        ("anthropic", vec![anthropic(500, "api_error", vec![("x-should-retry", "false")])], 1, Some("unavailable")),
        ("anthropic", vec![error(429, capped, vec![])], 1, Some("out_of_credit")),
        ("anthropic", vec![error(429, contract, vec![])], 1, Some("out_of_credit")),
        ("anthropic", vec![invalid("Your credit balance is too low to access the API.")], 1, Some("out_of_credit")),
        ("anthropic", vec![invalid("You have reached your specified API usage limits.")], 1, Some("out_of_credit")),
        ("anthropic", vec![anthropic(413, "request_too_large", vec![])], 1, Some("rejected")),
        ("anthropic", vec![(200, vec![], json!({ "content": [], "stop_reason": "refusal" }))], 1, Some("refused")),
        ("anthropic", vec![(307, vec![("location", "/v1/chat/completions")], json!({}))], 1, Some("misconfigured")),
        ("openai", vec![error(429, json!({ "code": "rate_limit_exceeded" }), vec![("retry-after-ms", "5")])], 2, None),
        ("openai", vec![error(429, json!({ "type": "insufficient_quota" }), soon())], 1, Some("out_of_credit")),
        (
            "openai",
            vec![chat(json!({ "finish_reason": "length", "message": { "content": "{\"cit" } }))],
            1,
            Some("truncated"),
        ),
        (
            "openai",
            vec![chat(json!({ "finish_reason": "stop", "message": { "content": null, "refusal": "No." } }))],
            1,
            Some("refused"),
        ),
        ("openrouter", vec![error(200, json!({ "code": 502, "message": "Model down" }), soon())], 2, None),
        ("openrouter", vec![error(402, json!({ "code": 402, "message": "In flight" }), soon())], 2, None),
        (
            "openrouter",
            vec![error(402, json!({ "code": 402, "message": "No credits" }), vec![])],
            1,
            Some("out_of_credit"),
        ),
        ("cohere", vec![(429, soon(), json!({ "message": "Slow down" }))], 2, None),
        ("cohere", vec![(498, vec![], json!({ "message": "Invalid token" }))], 1, Some("misconfigured")),
        ("cohere", vec![(200, vec![], json!({ "finish_reason": "MAX_TOKENS" }))], 1, Some("truncated")),
        ("ollama", vec![error(503, json!("server busy"), soon())], 2, None),
        ("ollama", vec![error(404, json!("model 'small' not found"), vec![])], 1, Some("misconfigured")),
        ("compatible", vec![(200, vec![], json!("<html>"))], 1, Some("malformed_answer")),
    ];
    for group in cases.chunk_by(|a, b| a.0 == b.0) {
        choose(&kcap, &model, group[0].0, &[]);
        for (provider, canned, calls, failure) in group {
            let before = model.questions().len();
            model.answer_next_with(canned.clone());
            let result = ask(&kcap);
            let got = (model.questions().len() - before, result["failed_questions"][0]["code"].as_str());
            assert_eq!(got, (*calls, *failure), "{provider} {canned:?}: {result}");
            assert_eq!(result["overall_score"].is_null(), failure.is_some());
        }
    }

    choose(&kcap, &model, "anthropic", &["--parallel", "1"]);
    model.answer_next_with([(200, vec![], unenforced)]);
    assert!(ask(&kcap)["failed_questions"][0]["message"].as_str().unwrap().contains("breaks the schema"));

    let before = model.questions().len();
    model.answer_next_with(vec![error(503, json!("Loading"), vec![("retry-after-ms", "200")]); 4]);
    assert!(kcap.fail(&["eval", &session_id(1), "--questions", "safety"]).contains("[4/4]"));
    assert_eq!(model.questions().len() - before, 4, "each queued question tried a provider that was down");

    kcap.run(&["local", "intelligence", "--timeout", "1"]);
    let before = model.calls().len();
    model.hold_after(0);
    assert_eq!(ask(&kcap)["failed_questions"][0]["code"], "time_limit");
    assert_eq!(model.calls().len(), before + 1, "a call that may be charged for was sent again");
}

#[test]
fn key_is_tried_once_and_is_kept_in_one_private_file_alone() {
    let (mut kcap, model) = (installation(), Model::start());
    let (url, file) = (model.url("/openai"), kcap.config_dir().join("intelligence.json"));
    assert!(kcap.fail(&["eval", &session_id(1)]).contains("kcap local intelligence"));

    kcap.set_env("OPENAI_API_KEY", "a-wrong-and-private-key");
    let refused = kcap.output(&["local", "intelligence", "openai", "--url", &url, "--json"]);
    let said = format!("{}{}", String::from_utf8_lossy(&refused.stdout), String::from_utf8_lossy(&refused.stderr));
    assert_eq!((refused.status.code(), model.calls().len(), file.exists()), (Some(2), 1, false));
    assert!(said.contains(r#""ok":false"#) && said.contains("not accepted") && !said.contains("private-key"), "{said}");

    kcap.set_env("OPENAI_API_KEY", KEY);
    choose(&kcap, &model, "openai", &[]);
    assert_eq!(model.calls_about("trial").len(), 2);
    model.answer_next_with([(400, vec![], json!({ "error": { "message": format!("Bad request from {KEY}") } }))]);
    assert_eq!(ask(&kcap)["failed_questions"][0]["message"], "OpenAI answered 400: Bad request from [key]");
    assert!(!kcap.get("/api/intelligence").1.to_string().contains(KEY));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let holders = kcap.program("grep").args(["-rlF", "--exclude=kcap", KEY, "."]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&holders.stdout), "./.config/kcap-local/intelligence.json\n");

    kcap.unset_env("OPENAI_API_KEY");
    assert!(kcap.fail(&["local", "intelligence", "--url", &model.url("/openrouter")]).contains("needs a key"));
    let as_agent = kcap.request(Method::PUT, "/api/intelligence").bearer_auth(kcap.token("agent"));
    assert_eq!(http::send(as_agent.json(&json!({ "daily_budget_usd": 900 }))).0, 403);
    kcap.run(&["local", "restart"]);
    assert_eq!(ask(&kcap)["overall_score"], 4);
    assert_eq!(kcap.json(&["local", "intelligence", "none", "--json"])["mode"], "none");
    assert!(!file.exists());
}

#[test]
fn parallel_questions_stop_at_the_daily_budget() {
    let (kcap, model) = (installation(), Model::start());
    choose(&kcap, &model, "openrouter", &[]);
    // The trial and the description have cost $0.025, and each question costs $0.0125.
    kcap.run(&["local", "intelligence", "--daily-budget", "0.07"]);
    let result = kcap.json(&["eval", &session_id(1), "--json"]);
    let (judged, failed) =
        (result["judged_questions"].as_u64().unwrap(), result["failed_questions"].as_array().unwrap());
    assert!((1..=3).contains(&judged) && failed.iter().all(|failed| failed["code"] == "spend_budget"), "{result}");
    assert_eq!(model.questions().len() as u64, judged);
    assert!(kcap.json(&["local", "intelligence", "--json"])["today"]["cost_usd"].as_f64().unwrap() <= 0.07);

    let calls = (model.calls().len() + 2).to_string();
    kcap.run(&["local", "intelligence", "--daily-budget", "5", "--daily-calls", &calls]);
    assert_eq!(kcap.json(&["eval", &session_id(1), "--json"])["judged_questions"], judged + 2);
}

#[test]
fn model_without_a_price_is_held_to_the_budget_too() {
    let (kcap, model) = (installation(), Model::start());
    choose(&kcap, &model, "cohere", &["--parallel", "1"]);
    kcap.run(&["local", "intelligence", "--daily-budget", "0.03"]);
    let result = kcap.json(&["eval", &session_id(1), "--json"]);
    assert_eq!(
        (&result["spend"]["cost_usd"], &result["failed_questions"][0]["code"]),
        (&Value::Null, &json!("spend_budget"))
    );
}

#[test]
fn agent_that_is_missing_signed_out_or_stuck_is_refused_and_leaves_nothing_running() {
    let kcap = Installation::new();
    let choose = || kcap.fail(&["local", "intelligence", "claude", "--timeout", "1"]);
    let install = |script: &str| {
        let file = kcap.write(".local/bin/claude", format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    };
    let mut elsewhere = kcap.command(&["local", "intelligence", "claude"]);
    let missing = elsewhere.env("PATH", kcap.home()).output().unwrap();
    assert!(String::from_utf8_lossy(&missing.stderr).contains("not on the PATH"));
    install(r#"echo "{\"is_error\": true, \"result\": \"Not logged in $KCAP_OWN_RUN\"}"; exit 1"#);
    assert!(choose().contains("Claude Code failed: Not logged in 1"));

    install("sleep 600 & echo $! > ~/child; wait");
    assert!(choose().contains("did not answer within 1 s"));
    let child = fs::read_to_string(kcap.home().join("child")).unwrap();
    eventually("the agent's child has ended", || {
        let state = kcap.program("ps").args(["-o", "stat=", "-p", child.trim()]).output().unwrap().stdout;
        (state.is_empty() || state.starts_with(b"Z")).then_some(())
    });
}

#[test]
fn setup_takes_the_choice_and_survives_a_refusal() {
    let (mut kcap, model) = (Installation::bare(), Model::start());
    let keyless = kcap.output(&[&UNATTENDED[..], &QUIET, &["--intelligence", "cohere"]].concat());
    assert_eq!(keyless.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&keyless.stderr).contains("COHERE_API_KEY") && !kcap.config_dir().exists());

    kcap.set_env("COHERE_API_KEY", KEY);
    let with = |flags: &[&str]| kcap.setup(&[&QUIET[..], flags].concat());
    let url = model.url("/cohere");
    with(&[
        "--intelligence",
        "cohere",
        "--intelligence-url",
        &url,
        "--intelligence-model",
        "command-r",
        "--no-import-outcomes",
    ]);
    let chosen = kcap.get("/api/intelligence").1["settings"].clone();
    assert_eq!(
        json!([chosen["provider"], chosen["model"], chosen["import_outcomes"]]),
        json!(["cohere", "command-r", false])
    );

    let absent = ollama::absent();
    assert!(
        with(&["--intelligence", "ollama", "--intelligence-model", "m", "--intelligence-url", &absent])
            .contains("cannot be reached")
    );
    with(&["--intelligence", "none"]);
    assert_eq!(kcap.get("/api/intelligence").1["settings"], chosen);
}
