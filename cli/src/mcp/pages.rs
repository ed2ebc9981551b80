//! Tools that publish and read pages.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kcap_api::pages::{ContentFormat, Guide, LONGEST_WAIT_SECONDS, id_in};
use reqwest::Method;
use serde_json::{Value, json};
use strum::VariantNames;

use super::{Arg, Call, Tool, answer::keep};
use crate::command::page::read_file;

pub const INSTRUCTIONS: &str = "";

/// Some agents give a tool a minute.
const WAIT_SECONDS: u64 = 50;
const SHOWN: &[&str] =
    &["artefact_id", "title", "description", "version", "latest_version", "updated_at", "url", "question", "excerpt"];

pub fn tools() -> Vec<Tool> {
    let page = || [Arg::text("page_id", "").required(), Arg::integer("version", "")];
    vec![
        Tool::adds(
            "publish_page",
            "Publish self-contained HTML for the user to read, and get its URL. It has no network.",
        )
        .args([
            Arg::text("title", ""),
            Arg::text("html", ""),
            Arg::text("path", "An .html file instead"),
            Arg::text("description", ""),
            Arg::text("update_id", "Page to revise"),
            Arg::json("response_schema", "See get_page_guide", json!({"type": "object"})),
            Arg::json("session_ids", "", json!({"type": "array"})).sent_as("sources").unlisted(),
            Arg::text("visibility", "").unlisted(),
        ])
        .run(publish),
        Tool::reads("get_page_guide", "How to make a page that asks the user something.")
            .own_words()
            .run(async |call| Ok(call.send::<Guide>(Method::GET, "/api/artefacts/guide").await?.text.into())),
        Tool::reads("await_page_responses", "Wait for the user's answer to a page. After a timeout, call again.")
            .args(page())
            .args([Arg::integer("timeout_s", "").or(WAIT_SECONDS), Arg::integer("min_respondents", "").unlisted()])
            .waiting(Duration::from_secs(LONGEST_WAIT_SECONDS + 10))
            .run(wait),
        Tool::reads("get_page_results", "A page's answer so far.")
            .args(page())
            .run(|call| about_page(call, Method::GET, "/api/artefacts/{page_id}/results")),
        Tool::sets("close_page_responses", "Freeze a page's answer, or reopen it with closed: false.")
            .args(page())
            .args([Arg::flag("closed", "")])
            .run(|call| about_page(call, Method::POST, "/api/artefacts/{page_id}/responses/close")),
        Tool::reads("list_my_pages", "The latest pages.").args([Arg::integer("limit", "").or(20)]).run(list),
        Tool::reads("search_pages", "Find pages by their words.")
            .args([Arg::text("query", "").required().sent_as("q"), Arg::integer("limit", "").or(10)])
            .run(list),
        Tool::reads("get_page", "Read a page, by id or link.")
            .args(page())
            .args([Arg::one_of("format", ContentFormat::VARIANTS)])
            .run(|call| about_page(call, Method::GET, "/api/artefacts/{page_id}")),
    ]
}

/// Tools take a `page_id`, so that is what their answers call it.
fn trim(artefact: &mut Value) {
    keep(artefact, SHOWN);
    artefact["page_id"] = artefact["artefact_id"].take();
}

async fn about_page(mut call: Call, method: Method, route: &str) -> Result<Value> {
    call.set("page_id", call.text("page_id").map(|link| id_in(link).to_owned()));
    let mut answer: Value = call.send(method, route).await?;
    answer.get_mut("artefact").map(trim);
    Ok(answer)
}

async fn publish(mut call: Call) -> Result<Value> {
    call.require_recorded(&call.folder)?;
    match (call.args.remove("path"), call.text("html")) {
        (Some(Value::String(path)), None) => {
            let file = call.folder.join(&path).canonicalize().with_context(|| format!("cannot find {path}"))?;
            // Or this tool and get_page together would read any file, past the agent's own permissions.
            let is_html = file
                .extension()
                .is_some_and(|kind| kind.eq_ignore_ascii_case("html") || kind.eq_ignore_ascii_case("htm"));
            ensure!(is_html && file.is_file(), "{path} is not an .html file; pass its content as `html`");
            call.require_recorded(file.parent().unwrap_or(&file))?;
            call.set("html", read_file(&file)?);
        }
        (None, Some(_)) => {}
        _ => bail!("pass either `html` or `path`"),
    }
    if !call.args.contains_key("sources") {
        call.set("sources", json!(call.caller.as_slice()));
    }
    let update = call.args.remove("update_id");
    call.set("page_id", update.as_ref().and_then(Value::as_str));
    about_page(
        call,
        Method::POST,
        if update.is_some() { "/api/artefacts/{page_id}/versions" } else { "/api/artefacts" },
    )
    .await
}

async fn wait(call: Call) -> Result<Value> {
    ensure!(
        call.integer("min_respondents").is_none_or(|least| least <= 1),
        "there is one user, so a page gets one answer"
    );
    about_page(call, Method::GET, "/api/artefacts/{page_id}/responses/wait").await
}

async fn list(call: Call) -> Result<Value> {
    let mut pages = call.send::<Value>(Method::GET, "/api/artefacts").await?["artefacts"].take();
    pages.as_array_mut().into_iter().flatten().for_each(trim);
    Ok(json!({"pages": pages}))
}
