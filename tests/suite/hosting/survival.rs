//! Restarts, the cap, and agents that misbehave.

use std::{fs, thread};

use rustix::process::Signal;
use serde_json::json;

use super::{Agent, assert_has, hosting, is_running, prompts, requests};
use crate::{
    lifecycle::{server_pid, signal},
    support::installation::eventually,
};

#[test]
fn a_killed_server_leaves_no_orphan_and_its_next_start_delivers_the_queue_once() {
    let mut kcap = hosting();
    kcap.set_env("AGENT_STUBBORN", "1");
    // Only on Linux can a process that has left its session be found.
    let leave = if cfg!(target_os = "linux") { "setsid" } else { "" };
    let first =
        format!("@run {leave} sh -c 'trap \"\" TERM; echo $$ > child; exec sleep 600' >/dev/null 2>&1 &\n@hang");
    let hosted = kcap.json(&["agent", "start", "gemini", "--detach", "--json", "--mode", "bold", "-p", &first]);
    kcap.set_env("AGENT_CAN", "nothing");
    let (agent, forgetful) = (Agent::of(&kcap, &hosted), Agent::start(&kcap, &[]));
    forgetful.turn("hello");
    agent.becomes("waiting");
    agent.run("answer", &["yes"]);
    let child = eventually("the child runs", || {
        fs::read_to_string(agent.cwd.join("child")).ok().filter(|pid| pid.ends_with('\n'))
    });
    agent.send("queued", "@mode");
    let pids: Vec<_> =
        requests(&kcap, "initialize").iter().map(|hello| hello["pid"].to_string()).chain([child]).collect();
    assert!(pids.iter().all(|pid| is_running(pid)));

    signal(server_pid(&kcap), Signal::KILL);
    eventually("every process is gone", || (!pids.iter().any(|pid| is_running(pid))).then_some(()));
    kcap.run(&["local", "start"]);
    agent.becomes("idle");
    assert_eq!(agent.send("queued", "@mode")["duplicate"], true);
    assert_eq!(prompts(&kcap), [&first, "hello", "@mode"]);
    assert_eq!(agent.told("turn_ended", "end"), ["interrupted", "completed"]);
    assert_eq!(agent.told("reply", "text"), ["bold"]);
    assert_eq!(requests(&kcap, "session/load")[0]["params"]["sessionId"], agent.session);
    assert_eq!(forgetful.get("")["state"], "interrupted");
    assert_has(&forgetful.fail("send", &["more"]), "kcap continue");

    agent.send("slow", "@say Nearly \n@hang");
    eventually("it speaks", || agent.get("/feed")["draft"].as_object().map(drop));
    let restart = kcap.output(&["local", "restart"]);
    assert_has(&String::from_utf8_lossy(&restart.stderr), &format!("Interrupting the hosted agent {}", agent.id));
    assert_eq!(agent.get("")["state"], "released");
    assert_eq!(agent.told("reply", "text"), ["bold", "Nearly "]);
}

#[test]
fn idle_agents_make_room_and_resume_with_their_next_message() {
    let mut kcap = hosting();
    kcap.set_env("AGENT_CAN", "resume");
    kcap.run(&["config", "set", "hosting_max_live", "1"]);
    let first = Agent::start(&kcap, &[]);
    first.turn("one");
    let second = Agent::start(&kcap, &["-p", "@wait go"]);
    assert_eq!(first.get("")["state"], "released");
    assert!(!is_running(&requests(&kcap, "initialize")[0]["pid"].to_string()));
    assert_has(&kcap.fail(&["agent", "start", "gemini"]), "the limit is 1 live agent");
    assert_has(&first.fail("send", &["refused"]), "the limit is 1 live agent");

    kcap.run(&["config", "set", "hosting_idle_minutes", "0"]);
    kcap.write("go", "");
    second.becomes("released");
    first.run("set", &["mode", "plan"]);
    for _ in 0..3 {
        assert_has(&first.turn("@mode"), "\nplan");
    }
    assert_eq!(prompts(&kcap), ["one", "@wait go", "@mode", "@mode", "@mode"]);
    assert!(requests(&kcap, "session/load").is_empty() && !requests(&kcap, "session/resume").is_empty());
}

#[test]
fn an_agent_that_hangs_floods_or_dies_harms_no_other() {
    let kcap = hosting();
    let calm = Agent::start(&kcap, &[]);
    let [hung, talker, endless, dead] =
        ["@hang", "@flood", "@flood line", "@say Last words\n@exit"].map(|script| Agent::start(&kcap, &["-p", script]));
    hung.run("cancel", &[]);
    assert_has(&calm.turn("still here"), "You said: still here");
    for (agent, why) in [
        (&talker, "a reply of over 4 MiB"),
        (&endless, "a line of over 16 MiB"),
        (&dead, "out of luck | exit code 3"),
        (&hung, "ignored the cancel"),
    ] {
        assert_has(agent.becomes("failed")["reason"].as_str().unwrap(), why);
    }
    let running = requests(&kcap, "initialize").into_iter().filter(|hello| is_running(&hello["pid"].to_string()));
    assert_eq!((running.count(), &calm.get("")["state"]), (1, &json!("idle")));
    assert_eq!(dead.told("reply", "text"), ["Last words"]);
    assert_has(&dead.turn("back"), "You said: back");
    dead.fail("send", &["--wait", "@exit"]);
}

#[test]
fn a_turn_is_limited_in_steps_in_bytes_stored_and_in_bytes_held() {
    let kcap = hosting();
    for (flood, why) in [("steps", "over 20000 steps"), ("bytes", "over 64 MiB"), ("calls", "over 64 MiB")] {
        let agent = Agent::start(&kcap, &["-p", &format!("@flood {flood}")]);
        assert_has(agent.becomes("failed")["reason"].as_str().unwrap(), why);
    }
}

#[test]
fn messages_queued_behind_a_turn_that_dies_are_delivered_once() {
    let kcap = hosting();
    let first = "@wait go\n@exit";
    let agent = Agent::start(&kcap, &["-p", first]);
    agent.send("a", "@exit");
    agent.send("b", "at last");
    kcap.write("go", "");
    assert_has(&agent.run("send", &["--wait", "--id", "b", "at last"]), "You said: at last");
    assert_eq!(prompts(&kcap), [first, "@exit", "at last"]);
    assert_eq!(agent.told("turn_ended", "end"), ["failed", "failed", "completed"]);
    assert_eq!(requests(&kcap, "initialize").len(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn an_agent_does_not_outlive_its_guard() {
    let mut kcap = hosting();
    kcap.set_env("AGENT_STUBBORN", "1");
    let agent = Agent::start(&kcap, &[]);
    let pid = requests(&kcap, "initialize")[0]["pid"].to_string();
    let guard = kcap_runtime::platform::process(pid.parse().unwrap()).unwrap().parent;
    rustix::process::kill_process(rustix::process::Pid::from_raw(guard as i32).unwrap(), Signal::KILL).unwrap();
    agent.becomes("failed");
    eventually("the agent is gone", || (!is_running(&pid)).then_some(()));
}

#[test]
fn a_cancel_that_waits_for_the_database_is_not_held_against_the_agent() {
    let kcap = hosting();
    let agent = Agent::start(&kcap, &["-p", "@run true"]);
    agent.becomes("waiting");
    thread::scope(|scope| {
        // For longer than an agent has to obey a cancel.
        scope.spawn(|| kcap.sql("begin; lock hosted_agents in exclusive mode; select pg_sleep(12); commit"));
        let is_locked =
            "exists (select from pg_locks where relation = 'hosted_agents'::regclass and mode = 'ExclusiveLock')";
        kcap.sql(&format!(
            "do $$ begin for i in 1..3000 loop exit when {is_locked}; perform pg_sleep(0.02); end loop; end $$"
        ));
        agent.run("cancel", &[]);
    });
    agent.becomes("idle");
    assert_eq!(agent.told("turn_ended", "end"), ["cancelled"]);
}
