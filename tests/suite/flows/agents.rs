//! Agents that start agents, and wake-ups.

use std::fs;

use kcap_api::Time;
use serde_json::{Value, json};

use super::{Desk, assert_has};
use crate::{
    mcp::client::{Mcp, each},
    support::installation::eventually,
};

fn as_hosted(desk: &Desk, agent: &str) -> Mcp {
    Mcp::spawn(desk.kcap.command(&["mcp", "flows"]).current_dir(&desk.project).env("KCAP_HOSTED_AGENT", agent))
}

fn start(mcp: &mut Mcp, arguments: Value) -> String {
    mcp.call("start_agent", arguments)["agent_id"].as_str().unwrap().to_owned()
}

#[test]
fn agents_start_agents_only_so_deep_so_many_and_so_often() {
    let desk = Desk::new();
    let (kcap, mut driver) = (&desk.kcap, desk.driver());
    assert_eq!(driver.call("list_start_agent_options", json!({})), json!({"installed": ["gemini"], "free_slots": 4}));
    let task = json!({"prompt": "Rake.", "vendor": "gemini", "worktree": false});
    for (arguments, advice) in [
        (json!({"prompt": "Rake."}), "`vendor`: gemini"),
        (json!({"prompt": "Rake.", "vendor": "acp"}), "`vendor`: gemini"),
        (json!({"prompt": "Rake.", "command": ["sh"]}), "no argument `command`"),
        (json!({"prompt": "Rake.", "cwd": "orchard"}), "absolute path"),
    ] {
        assert_has(&driver.refusal("start_agent", arguments), &[advice]);
    }

    let child =
        driver.call("start_agent", json!({"prompt": "@write rake.txt Raked", "vendor": "gemini", "title": "Raking"}));
    let first = child["agent_id"].as_str().unwrap();
    desk.await_state(first, "waiting");
    let hosted = kcap.get(&format!("/api/hosted/{first}")).1;
    assert_eq!((&hosted["title"], &hosted["worktree"]["branch"]), (&json!("Raking"), &child["branch"]));
    assert!(child["branch"].is_string() && child["cwd"] != json!(desk.project));

    // The grandchild calls the flows server without the variable that names it, as Vibe would.
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "start_agent", "arguments": task}});
    let (call, answer) = (kcap.write("call.json", format!("{call}\n")), kcap.home().join("answer.json"));
    let (binary, answer_file) = (kcap.binary(), answer.display());
    let prompt =
        format!("@run env -u KCAP_HOSTED_AGENT {} mcp flows < {} > {answer_file}", binary.display(), call.display());
    let second = start(&mut as_hosted(&desk, first), json!({"prompt": prompt, "worktree": false}));
    let ask = eventually("a question", || kcap.get(&format!("/api/hosted/{second}")).1["asks"][0]["id"].as_i64());
    assert_eq!(
        kcap.post(&format!("/api/hosted/{second}/asks/{ask}"), &json!({"answer": "option", "id": "once"})).0,
        200
    );
    desk.await_state(&second, "idle");
    assert_has(&fs::read_to_string(answer).unwrap(), &["2 deep"]);

    start(&mut driver, task.clone());
    start(&mut driver, task.clone());
    assert_has(&driver.refusal("start_agent", task.clone()), &["no free slot"]);
    kcap.post(&format!("/api/hosted/{second}/stop"), &json!({}));
    kcap.sql("insert into flow_launches (agent) select 'earlier' || n from generate_series(1, 26) n");
    assert_has(&driver.refusal("start_agent", task.clone()), &["in the last hour"]);
    kcap.sql("update flow_launches set launched_at = now() - interval '61 minutes'");
    start(&mut driver, task);
}

#[test]
fn a_wakeup_outlives_a_restart_and_reaches_its_own_agent_once() {
    let desk = Desk::new();
    let kcap = &desk.kcap;
    let host = || {
        let agent = kcap.post("/api/hosted", &json!({"agent": "gemini", "cwd": desk.project, "prompt": "Hello."})).1;
        desk.await_state(agent["id"].as_str().unwrap(), "idle");
        agent["id"].as_str().unwrap().to_owned()
    };
    let (sleeper, stopped) = (host(), host());
    let (mut own, mut other) = (as_hosted(&desk, &sleeper), as_hosted(&desk, &stopped));
    let later = |prompt: &str| json!({"prompt": prompt, "delay_minutes": 30});
    assert_has(&desk.driver().refusal("schedule_wakeup", later("Water.")), &["only an agent that kcap hosts"]);
    for (arguments, advice) in [
        (json!({"prompt": "Water."}), "one of `delay_minutes` and `at`"),
        (json!({"prompt": "Water.", "delay_minutes": 0}), "a minute to a week"),
        (json!({"prompt": "Water.", "delay_minutes": i64::MAX}), "a minute to a week"),
        (json!({"prompt": "Water.", "at": "2001-01-01T00:00:00Z"}), "it is now"),
        (json!({"prompt": "Water.", "at": "2001-01-01T00:00:00"}), "offset"),
    ] {
        assert_has(&own.refusal("schedule_wakeup", arguments), &[advice]);
    }
    let id = |wakeup: Value| json!({"wakeup_id": wakeup["wakeup_id"]});
    let [water, mow] = ["Water the pears.", "Mow."].map(|prompt| id(own.call("schedule_wakeup", later(prompt))));
    assert_has(&other.refusal("cancel_wakeup", water.clone()), &["no wake-up"]);
    assert_eq!(own.call("cancel_wakeup", mow)["state"], "cancelled");
    other.call("schedule_wakeup", later("Weed."));
    kcap.post(&format!("/api/hosted/{stopped}/stop"), &json!({}));

    let prompts =
        |text: &str| desk.requests("session/prompt").iter().filter(|sent| sent.to_string().contains(text)).count();
    let states = |mcp: &mut Mcp| each(&mcp.call("list_wakeups", json!({})), "state").join(" ");
    kcap.sql("update wakeups set due_at = now() + interval '4 seconds' where state = 'pending'");
    kcap.run(&["local", "restart"]);
    eventually("a wake-up", || (prompts("Water the pears.") == 1 && states(&mut other) == "dropped").then_some(()));
    assert_has(&kcap.run(&["flows", "wakeups"]), &["delivered", "cancelled", "is stopped"]);
    assert_has(&own.refusal("cancel_wakeup", water), &["delivered already"]);

    // As if the server had died between sending it and noting that.
    desk.await_state(&sleeper, "idle");
    kcap.sql("update wakeups set state = 'pending' where state = 'delivered'");
    kcap.run(&["local", "restart"]);
    eventually("the note", || (states(&mut own) == "delivered cancelled").then_some(()));
    kcap.post(&format!("/api/hosted/{sleeper}/messages"), &json!({"id": "last", "text": "Good night."}));
    eventually("a later message", || (prompts("Good night.") == 1).then_some(()));
    assert_eq!((prompts("Water the pears."), prompts("Mow."), prompts("Weed.")), (1, 0, 0));

    let pending: Vec<_> = (0..10).map(|_| id(own.call("schedule_wakeup", later("Again.")))).collect();
    assert_has(&own.refusal("schedule_wakeup", later("Again.")), &["10 wake-ups pending"]);
    kcap.run(&["flows", "wakeups", "--cancel", pending[0]["wakeup_id"].as_str().unwrap()]);
    kcap.run(&["local", "backup", "all.kcap"]);
    kcap.run(&["local", "restore", "all.kcap", "--yes"]);
    assert!(!states(&mut own).contains("pending"));
    own.call("schedule_wakeup", later("Again."));
    kcap.run(&["flows", "off"]);
    assert!(!each(&kcap.json(&["flows", "wakeups", "--json"])["wakeups"], "state").contains(&"pending"));
}

#[test]
fn a_wakeup_waits_while_no_more_agents_may_run() {
    let desk = Desk::new();
    let kcap = &desk.kcap;
    kcap.run(&["config", "set", "hosting_max_live", "1"]);
    let host = |prompt: &str, state: &str| {
        let agent = kcap.post("/api/hosted", &json!({"agent": "gemini", "cwd": desk.project, "prompt": prompt})).1;
        desk.await_state(agent["id"].as_str().unwrap(), state);
        agent["id"].as_str().unwrap().to_owned()
    };
    let sleeper = host("Hello.", "idle");
    let mut own = as_hosted(&desk, &sleeper);
    let later = json!({"prompt": "Water.", "delay_minutes": 30});
    let (first, busy) = (own.call("schedule_wakeup", later.clone()), host("@wait go", "working"));
    // Scheduling another has the server look at what is due.
    let mut make_due = || {
        kcap.sql(&format!(
            "update wakeups set due_at = now() where wakeup_id = '{}'",
            first["wakeup_id"].as_str().unwrap()
        ));
        own.call("schedule_wakeup", later.clone());
    };
    let soonest = || kcap.json(&["flows", "wakeups", "--json"])["wakeups"][0].clone();
    make_due();
    let is_postponed = |wakeup: &Value| wakeup["due_at"].as_str().unwrap().parse::<Time>().unwrap() > Time::now();
    let waiting = eventually("it is put off", || Some(soonest()).filter(is_postponed));
    assert_eq!((&waiting["wakeup_id"], &waiting["state"]), (&first["wakeup_id"], &json!("pending")));

    desk.write("go", "");
    desk.await_state(&busy, "idle");
    make_due();
    eventually("the wake-up", || {
        desk.requests("session/prompt").into_iter().find(|sent| sent.to_string().contains("Water."))
    });
}
