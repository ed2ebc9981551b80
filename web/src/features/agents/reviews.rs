//! A review by a second agent: its rounds, and what each found.

use kcap_api::{
    FlowId,
    flows::{Flow, FlowStatus, Outcome},
};
use kcap_server::flows;

use super::last_name;
use crate::prelude::*;

#[derive(Template)]
#[template(path = "agents/review.html")]
struct Review {
    flow: Flow,
}

/// A badge's class and its words.
fn verdict(outcome: &Outcome) -> (&'static str, &'static str) {
    match outcome {
        Outcome::Running => ("accent", "Reviewing"),
        Outcome::Findings => ("warn", "Findings"),
        Outcome::Clean => ("good", "Clean"),
        Outcome::NoResult => ("bad", "No result"),
        Outcome::TimedOut => ("bad", "Timed out"),
        Outcome::Failed => ("bad", "Failed"),
        Outcome::Cancelled => ("", "Cancelled"),
    }
}

/// A review stands as its latest round does.
pub fn status(flow: &Flow) -> (&'static str, &'static str) {
    verdict(&flow.rounds.last().map_or(Outcome::Running, |round| round.outcome))
}

pub async fn page(State(app): State<App>, Path(id): Path<FlowId>) -> Result<Page> {
    let flow = flows::get(&app, &id).await?;
    Page::new(flow.title.clone(), &Review { flow })
}
