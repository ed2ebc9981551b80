//! What is stored of a hosted session.

use serde_json::json;

use super::{Agent, assert_has, hosting, install_agent, prompts, requests};
use crate::support::{
    installation::{Installation, eventually},
    transcripts::{self, Claude},
};

/// Fails if one of hosting's tables holds the text.
#[track_caller]
fn assert_in_no_row(kcap: &Installation, text: &str) {
    let holds = |table| format!("exists (select from {table} r where strpos(r::text, '{text}') > 0)");
    let (agents, messages) = (holds("hosted_agents"), holds("hosted_messages"));
    kcap.sql(&format!("do $$ begin assert not ({agents} or {messages}); end $$"));
}

#[test]
fn a_hosted_session_is_an_ordinary_one_and_is_counted_once() {
    let kcap = hosting();
    kcap.write("notes.txt", "quince");
    let agent = Agent::start(&kcap, &[]);
    agent.turn("Tend the orchard\n@think Pruning\n@read notes.txt\n@chunks Pears |are |ripe");
    agent.run("stop", &[]);
    assert_has(&agent.fail("send", &["more"]), "kcap agent resume");
    agent.run("resume", &["--detach"]);
    agent.turn("again");
    let events = || {
        let transcript = agent.recorded("/transcript").1;
        let event = |event: &serde_json::Value| {
            format!("{}: {}", event["kind"].as_str().unwrap(), event["text"].as_str().unwrap())
        };
        transcript["events"].as_array().unwrap().iter().skip(1).map(event).collect::<Vec<_>>()
    };
    let expected = [
        "thinking: Pruning",
        "tool_invocation: Read notes.txt",
        "tool_result: quince",
        "assistant_message: Pears are ripe",
        "user_message: again",
        "assistant_message: You said: again",
    ];
    assert_eq!(events(), expected);
    let session = agent.recorded("").1;
    assert_eq!(
        (&session["turn_count"], &session["vendor"], &session["cwd"]),
        (&json!(2), &json!("gemini"), &json!(agent.cwd))
    );
    assert_eq!((&session["spend"]["input_tokens"], &session["spend"]["output_tokens"]), (&json!(200), &json!(40)));
    eventually("it is found", || kcap.run(&["search", "quince", "--json"]).contains(&agent.session).then_some(()));
    kcap.run(&["local", "reindex"]);
    assert_eq!(events(), expected);

    install_agent(&kcap, "claude-agent-acp");
    let claude = Agent::of(&kcap, &kcap.json(&["agent", "start", "claude", "--detach", "--json"]));
    claude.turn("hello");
    Claude { id: claude.session.clone(), ..Claude::new(1) }.prompt("hello").reply("From its own file").save(&kcap);
    transcripts::import(&kcap);
    claude.turn("once more");
    let session = claude.recorded("").1;
    assert_eq!((&session["event_count"], &session["spend"]["output_tokens"]), (&json!(2), &json!(50)));
    assert_eq!(claude.told("reply", "text"), ["You said: hello", "You said: once more"]);
}

#[test]
fn no_secret_is_stored_though_the_agent_gets_it() {
    let mut kcap = hosting();
    let (head, tail) = ("ghp_Zq8Lm3Xv7Rt2", "Kp9Wn4Bc6Yd1Hs5Jf0Ga3Ue8");
    let secret = format!("{head}{tail}");
    kcap.set_env("GITHUB_TOKEN", &secret);
    let agent = Agent::start(&kcap, &["--command", "gemini", "--", "--token", tail]);
    assert_eq!(requests(&kcap, "initialize")[0]["args"], json!(["--token", tail]));
    agent.send("a", &format!("@chunks It is {head}|{tail}| then\n@run echo $GITHUB_TOKEN\n@wait go"));
    agent.becomes("waiting");
    agent.send("b", &format!("Use {secret}"));
    assert_in_no_row(&kcap, tail);
    agent.run("answer", &["yes"]);
    kcap.write("go", "");
    agent.becomes("idle");
    assert_eq!(prompts(&kcap)[1], format!("Use {secret}"));
    let reply = agent.told("reply", "text")[0].to_string();
    assert!(reply.contains("REDACTED") && !reply.contains(head) && !reply.contains(tail), "{reply}");
    let raw = kcap.run(&["export", &agent.session, "--format", "raw", "--side-files"]);
    assert!(raw.contains("Use [REDACTED") && !raw.contains(&secret), "{raw}");
}

#[test]
fn an_ignored_or_deleted_session_is_not_stored_and_its_agent_still_works() {
    let kcap = hosting();
    let private = kcap.write("private/file", "");
    let private = private.parent().unwrap().to_str().unwrap();
    kcap.run(&["ignore", private]);
    let ignored = Agent::start(&kcap, &["--cwd", private, "-p", "@wait go"]);
    ignored.send("a", "medlar");
    assert_eq!(ignored.get("")["queue"][0]["text"], "medlar");
    assert_in_no_row(&kcap, "medlar");
    kcap.write("private/go", "");
    assert_has(&ignored.run("attach", &[]), "You said: medlar");
    assert_eq!((ignored.recorded("").0, &ignored.get("")["recorded"]), (404, &json!(false)));
    kcap.sql("do $$ begin assert not exists (select from blocks); end $$");

    let (running, stopped) = (Agent::start(&kcap, &[]), Agent::start(&kcap, &[]));
    stopped.turn("damson");
    stopped.run("stop", &[]);
    running.turn("damson");
    running.send("a", "@wait go");
    running.send("b", "sloe");
    for agent in [&running, &stopped] {
        kcap.run(&["disable", "--yes", &agent.session]);
    }
    assert_in_no_row(&kcap, "sloe");
    assert_has(&stopped.fail("attach", &[]), "there is no hosted agent");
    kcap.write("go", "");
    running.becomes("idle");
    assert_eq!(running.told("reply", "text"), ["You said: sloe"]);
    kcap.sql("do $$ begin assert not exists (select from blocks); end $$");
}

#[test]
fn what_is_redacted_later_does_not_come_back_from_memory() {
    let kcap = hosting();
    let secret = "mulberry-and-loquat-jam";
    let private = kcap.write("private/file", "");
    let private = private.parent().unwrap().to_str().unwrap();
    kcap.run(&["ignore", private]);
    let agents = [Agent::start(&kcap, &[]), Agent::start(&kcap, &["--cwd", private])];
    for agent in &agents {
        agent.fail("send", &["--wait", &format!("@fail No {secret} here")]);
        assert_has(&agent.get("")["reason"].to_string(), secret);
    }
    assert_eq!(kcap.post("/api/redactions", &json!({ "secrets": [secret] })).0, 200);
    for agent in &agents {
        agent.run("set", &["mode", "plan"]);
        let feed = agent.get("/feed").to_string();
        assert!(feed.contains("No [REDACTED:custom] here") && !feed.contains(secret), "{feed}");
    }
    assert_in_no_row(&kcap, secret);
}
