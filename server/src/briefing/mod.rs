//! The briefing that a session starts with: sections from several features, fitted into one small budget.

use axum::{Json, extract::State};
use kcap_api::{
    briefing::{Briefing, BriefingRequest, Topic},
    status::Scope,
    text::one_line,
};
use utoipa_axum::routes;

use crate::{App, Result, Routes, knowledge, memories, plans, work};

/// About 1,000 tokens of English.
const BUDGET_BYTES: usize = 4000;
const LONGEST_ITEM: usize = 240;
/// Room for a section's `(and 12 more)`.
const MORE_BYTES: usize = 20;

/// One feature's part of the briefing.
pub struct Section {
    pub heading: &'static str,
    /// A sentence or two in kcap's own words, always shown. Stored text belongs in `items`.
    pub lead: String,
    /// Most important first. Each is put on one line, and those that do not fit are counted instead.
    pub items: Vec<String>,
}

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(briefing))
}

/// Composes what an agent is told when its session starts.
#[utoipa::path(post, path = "/api/briefing", responses((status = 200, body = Briefing)))]
async fn briefing(State(app): State<App>, Json(asked): Json<BriefingRequest>) -> Result<Json<Briefing>> {
    Ok(Json(compose(&app, &asked).await?))
}

pub async fn compose(app: &App, asked: &BriefingRequest) -> Result<Briefing> {
    let mut sections = Vec::new();
    if asked.topics.contains(&Topic::SessionId) {
        let lead = format!("This session's id is {}.", asked.session_id);
        sections.push(Section { heading: "kcap", lead, items: Vec::new() });
    }
    // One after another: each is a query or two, and a second connection would cost more than all of them.
    let parts = [
        plans::briefing(app, asked).await,
        memories::briefing(app, asked).await,
        knowledge::briefing(app, asked).await,
        work::briefing(app, asked).await,
    ];
    for part in parts {
        sections
            .extend(part.inspect_err(|error| tracing::warn!("a briefing lacks a part: {error}")).unwrap_or_default());
    }
    Ok(Briefing { text: fit(&sections) })
}

/// The sections take turns at adding an item, so that a long list cannot crowd out a short one.
fn fit(sections: &[Section]) -> String {
    let mut texts: Vec<String> =
        sections.iter().map(|section| format!("## {}\n{}\n", section.heading, section.lead)).collect();
    let mut left = BUDGET_BYTES.saturating_sub(texts.iter().map(|text| text.len() + MORE_BYTES).sum());
    let mut shown = vec![0; sections.len()];
    for round in 0.. {
        for ((section, text), shown) in sections.iter().zip(&mut texts).zip(&mut shown) {
            let Some(item) = section.items.get(round).filter(|_| *shown == round) else { continue };
            let line = format!("- {}\n", one_line(item, LONGEST_ITEM));
            if line.len() <= left {
                left -= line.len();
                text.push_str(&line);
                *shown += 1;
            }
        }
        if shown.iter().all(|&shown| shown <= round) {
            break;
        }
    }
    for ((section, text), shown) in sections.iter().zip(&mut texts).zip(shown) {
        if shown < section.items.len() {
            text.push_str(&format!("(and {} more)\n", section.items.len() - shown));
        }
    }
    texts.join("\n")
}
