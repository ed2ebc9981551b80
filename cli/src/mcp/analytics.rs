//! Tools that query the analytics views.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Arg, Call, Tool};
use crate::current;

pub const INSTRUCTIONS: &str = "For counts, cost and trends, use query_analytics.";

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::reads("get_analytics_schema", "The views, rules and examples for query_analytics. Read it first.")
            .own_words()
            .run(schema),
        Tool::reads("query_analytics", "Run one Postgres SELECT over the v_an_* views of recorded sessions.")
            .args([
                Arg::text("sql", "").required(),
                Arg::one_of("scope", &["repo", "global"]).or("repo"),
                Arg::integer("max_rows", "").or(300),
            ])
            .run(query),
    ]
}

async fn schema(call: Call) -> Result<Value> {
    Ok(call.send::<Value>(Method::GET, "/api/analytics/schema").await?["text"].take())
}

async fn query(mut call: Call) -> Result<Value> {
    if call.args.remove("scope").is_some_and(|scope| scope == "repo") {
        call.set("repos", json!([current::repo_or_folder(&call.folder)]));
    }
    call.send(Method::POST, "/api/analytics/query").await
}
