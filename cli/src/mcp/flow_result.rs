//! The one tool that a reviewer is given.

use std::env;

use anyhow::{Context, Result};
use kcap_api::flows::{REVIEW_PASS, REVIEW_URL, ResultKind};
use reqwest::Method;
use serde_json::Value;
use strum::VariantNames;

use super::{Arg, Call, OwnToken, Tool};
use crate::{client::Client, paths::Paths};

pub const INSTRUCTIONS: &str = "";
pub(super) const TOKEN: OwnToken = OwnToken { client, revoked: "this round is over; end your turn" };

/// With the token of this round, which is all that a reviewer has.
fn client(_: &Paths) -> Result<Client> {
    let given = |name| env::var(name).context("only a reviewer that kcap started for a flow can report a result");
    Client::at(&given(REVIEW_URL)?, &given(REVIEW_PASS)?)
}

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::adds("submit_review_result", "Deliver your review. Call it once, and then end your turn.")
            .args([
                Arg::one_of("kind", ResultKind::VARIANTS).required(),
                Arg::text("findings", "Markdown, worst first, up to 20 KiB"),
            ])
            .run(async |call: Call| {
                call.send::<Value>(Method::POST, "/api/flow-result").await?;
                Ok("Delivered. End your turn.".into())
            }),
    ]
}
