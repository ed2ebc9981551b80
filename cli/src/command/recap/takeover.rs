//! `kcap recap --continue`: the current session takes over the one that it reads.

use anyhow::Result;
use console::style;
use kcap_api::{
    SessionId,
    work::{Continuation, Takeover},
};
use reqwest::StatusCode;

use crate::{
    client::{Client, Refused},
    current, output, show,
};

/// `None`, with the reason on stderr, if the earlier session may still be running or there is no current one.
pub async fn take_over(client: &Client, previous: &SessionId, force: bool) -> Result<Option<Takeover>> {
    let Ok(current_session_id) = current::session_or_refuse(None) else {
        output::error(&anyhow::anyhow!(
            "--continue must run inside the one session that takes over; set KCAP_SESSION_ID, or start a new one with `kcap continue`"
        ));
        return Ok(None);
    };
    match client
        .post(&["api", "sessions", previous.as_str(), "continue"], &Continuation { current_session_id, force })
        .await
    {
        Err(error) if error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == StatusCode::LOCKED) => {
            output::error(&error);
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

pub fn report(taken: &Takeover) -> String {
    let plans = taken.plan_ids.iter().map(|id| format!("  plan       {id}\n"));
    let items = taken
        .work_items
        .iter()
        .map(|item| format!("  work item  {}  {}\n", item.work_item_id, show::cell(&item.label)));
    let ends = taken.loose_ends.iter().map(|end| {
        format!(
            "  loose end  {}  {} (claim {})\n",
            end.loose_end_id,
            show::cell(&end.text),
            end.claim_id.as_deref().unwrap_or_default()
        )
    });
    let heading = style(format!("This session now continues {}", show::short_id(&taken.previous_session_id))).bold();
    format!("{heading}\n{}\n", plans.chain(items).chain(ends).collect::<String>())
}
