//! SQL over the analytics views: its answers, its scope and its limits.

use serde_json::{Value, json};

use crate::{
    mcp::client::{Mcp, checkout},
    support::{
        installation::Installation,
        transcripts::{Claude, Codex, import},
    },
};

fn ask(kcap: &Installation, sql: &str) -> (u16, Value) {
    kcap.post("/api/analytics/query", &json!({"sql": sql, "repos": ["acme/orchard"]}))
}

fn rows(kcap: &Installation, sql: &str) -> Value {
    let (status, mut answer) = ask(kcap, sql);
    assert_eq!(status, 200, "{sql}: {answer}");
    answer["rows"].take()
}

#[test]
fn views_agree_with_the_record_and_hold_only_the_scope() {
    let kcap = Installation::new();
    let here = checkout(&kcap, "orchard");
    let session = Claude::new(1).in_folder(&here).prompt("=Prune").shell("ls", "ok").failing_shell("saw", "blunt");
    let session = session.edit("/saw.rs", "a", "b\nc").reply("Done.").save(&kcap);
    let shed = kcap.write("shed/x", "").parent().unwrap().canonicalize().unwrap();
    let loose = Claude::new(2).in_folder(&shed).prompt("Sweep").reply("Swept.").save(&kcap);
    Codex::new(3, "/work/mill", "https://example.com/acme/mill").turn("Grind", "Ground.").save(&kcap);
    import(&kcap);

    let schema = kcap.json(&["sql", "--schema", "--json"]);
    for view in schema["views"].as_array().unwrap().iter().map(|view| view["name"].as_str().unwrap()) {
        let seen = rows(&kcap, &format!("select * from {view}")).to_string();
        assert!(!seen.contains(&loose.id) && !seen.contains("mill") && !seen.contains("gpt-"), "{view}: {seen}");
    }
    for example in schema["examples"].as_array().unwrap() {
        assert_ne!(rows(&kcap, example["sql"].as_str().unwrap()), json!([]));
    }
    let tripwire = "select count(*) from v_an_session_steps where 1 / (summary <> 'Grind')::int = 1";
    assert_eq!(rows(&kcap, tripwire), json!([[5]]));
    let tools = rows(&kcap, "select tool_name, calls, errors from v_an_tool_usage order by 1");
    assert_eq!(tools, json!([["Bash", 2, 1], ["Edit", 1, 0]]));
    let joined = "WITH Steps AS (SELECT session_id, COUNT(*) FILTER (WHERE tool_name IS NOT NULL) AS calls,
                      COUNT(*) FILTER (WHERE is_error) AS errors FROM V_AN_SESSION_STEPS GROUP BY 1) -- per session
                  SELECT r.owner || '/' || r.repo_name, steps.calls, errors, u.username FROM steps
                  JOIN v_an_sessions s USING (session_id) JOIN v_an_repositories r ON r.repo_hash = s.repo_hash
                  JOIN v_an_users u ON u.user_id = s.user_id;";
    assert_eq!(rows(&kcap, joined), json!([["acme/orchard", 3, 1, "me"]]));
    let total = kcap.json(&["usage", "--by", "model", "--json"])["total"].take();
    let summed = kcap.json(&["sql", "--json", "select sum(cost_usd), sum(output_tokens) from v_an_cost"]);
    assert_eq!(summed["rows"], json!([[total["cost_usd"], total["output_tokens"]]]));
    assert_eq!(summed["columns"], json!(["sum", "sum"]));

    let ids = json!({"sql": "select session_id from v_an_sessions order by started_at"});
    let mut mcp = Mcp::in_session(&kcap, &["analytics"], &here, &session.id);
    assert!(mcp.call("get_analytics_schema", json!({})).as_str().unwrap().contains("## v_an_cost\nOne row per"));
    assert_eq!(mcp.call("query_analytics", ids.clone())["rows"], json!([[session.id]]));
    let outside_git = Mcp::in_session(&kcap, &["analytics"], &shed, &loose.id).call("query_analytics", ids.clone());
    assert_eq!(outside_git["rows"], json!([[loose.id]]));
    let capped = mcp.call("query_analytics", json!({"sql": ids["sql"], "scope": "global", "max_rows": 2}));
    assert_eq!((&capped["rows"], &capped["truncated"]), (&json!([[session.id], [loose.id]]), &json!(true)));
    assert_eq!(kcap.post("/api/analytics/query", &json!({"sql": ids["sql"], "repos": []})).1["rows"], json!([]));
    let csv = kcap.run(&[
        "sql",
        "--csv",
        "--repo",
        "orchard",
        "select title, turn_count, null as nothing from v_an_sessions",
    ]);
    assert_eq!(csv, "title,turn_count,nothing\n'=Prune,1,\n");
}

#[test]
fn nothing_but_the_views_can_be_reached_and_nothing_changed() {
    let kcap = Installation::new();
    Claude::new(1).prompt("Prune").reply("Done.").save(&kcap);
    import(&kcap);
    for (sql, reason) in [
        ("delete from sessions", "one SELECT"),
        ("select 1; select 2", "one SELECT"),
        ("", "one SELECT"),
        ("explain select 1", "one SELECT"),
        ("set role none", "one SELECT"),
        ("with d as (delete from sessions returning *) select * from d", "one SELECT"),
        ("select 1 into copied", "one SELECT"),
        ("select * from v_an_sessions for update", "one SELECT"),
        ("select 1 union table sessions", "one SELECT"),
        ("select * from sessions", "there is no view sessions"),
        ("select (select 1 from pg_class)", "there is no view pg_class"),
        ("select 1 order by (select 1 from blocks)", "there is no view blocks"),
        ("select 1 limit (select count(*) from blocks)", "there is no view blocks"),
        ("select count(*) filter (where exists (select 1 from blocks))", "there is no view blocks"),
        ("select * from public.v_an_sessions", "naming a schema"),
        ("with v_an_sessions as (select 1) select * from v_an_sessions", "name of the view"),
        ("with pg_class as (select * from pg_class) select * from pg_class", "does not exist"),
        ("select * from (with pg_class as (select 1) select 1) a, pg_class", "does not exist"),
        ("with recursive n as (select 1 union all select 1 from n) select * from n", "RECURSIVE"),
        ("select pg_read_file('PG_VERSION')", "the function pg_read_file"),
        ("select \"pg_sleep\"(0)", "the function"),
        ("select pg_catalog.lower('A')", "the function"),
        ("select set_config('role', 'none', true)", "the function"),
        ("select sum(1) over (order by version())", "the function"),
        ("select (array[1])[pg_backend_pid()]", "the function"),
        ("select case when true then current_setting('port') end", "the function"),
        ("select current_user", "the function"),
        ("select system_user", ""),
        ("select * from pg_ls_dir('.')", "FROM takes views"),
        ("select f.pg_read_file from unnest(array['PG_VERSION']) f", "FROM takes views"),
        ("select ('PG_VERSION'::text).pg_read_file", "taking a field"),
        ("select f.pg_read_file from (select 'PG_VERSION') f", "does not exist"),
        ("select 'sessions'::regclass", "the type"),
        ("select regclass 'sessions'", ""),
        ("select 1 operator(pg_catalog.+) 1", "the operator"),
        ("select $1", "is not allowed"),
        ("select $$a$$", "is not allowed"),
        ("select E'\\''", "is not allowed"),
        ("select 1 as \"a\"\"b\"", "is not allowed"),
        ("select nothing from v_an_sessions", "does not exist"),
        ("select 1 / 0", "division by zero"),
        (&format!("select {}1{}", "(".repeat(100), ")".repeat(100)), "recursion limit"),
        (&format!("select 1{}", "+1".repeat(3000)), "too long"),
    ] {
        let (status, answer) = ask(&kcap, sql);
        assert!(status == 400 && answer["detail"].as_str().unwrap().contains(reason), "{sql}: {status} {answer}");
    }
    // Each must come back as it was written, or be refused: never be read as something else.
    for text in ["\\'", "''", "\\", "'; select 1 --", "a\n-- b", "/*", "\\\\''\"", "é潮"] {
        assert_eq!(rows(&kcap, &format!("select '{}', 2", text.replace('\'', "''"))), json!([[text, 2]]));
    }
    let (status, doubled) = ask(&kcap, "select - -1, '\n2'");
    assert!(status == 400 || doubled["rows"] == json!([[1, "\n2"]]), "{doubled}");
    assert_eq!(rows(&kcap, &format!("select 1{}", "+1".repeat(1500))), json!([[1501]]));
    let ordinary = "select extract(year from date '2026-03-01' + interval '1 day'), cast(1.256 as numeric(4, 2)),
                           'ab' ilike 'A%', 2 = any(array[1, 2]), percentile_cont(0.5) within group (order by n),
                           (timestamptz '2026-01-01 00:00Z' at time zone 'Asia/Tokyo')::time::text, current_date is not null,
                           trim(' a ') || substring('abc' from 2), 1 in (1, 2), count(distinct n)::double precision
                    from (select generate_series(1, 3) as n) g";
    assert_eq!(rows(&kcap, ordinary), json!([[2026, 1.26, true, true, 2, "09:00:00", true, "abc", true, 3]]));

    let wide = "select string_agg('0123456789', '') from (select generate_series(1, 200000)) g";
    assert!(ask(&kcap, wide).1["detail"].as_str().unwrap().contains("over 1 MB"));
    let (status, endless) = ask(&kcap, "select count(*) from (select generate_series(1, 9000000000000)) g");
    assert_eq!(status, 408, "{endless}");
    assert_eq!(kcap.json(&["sql", "--json", "select count(*) from v_an_sessions"])["rows"], json!([[1]]));
}
