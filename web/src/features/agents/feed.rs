//! A hosted agent's feed as lines like a transcript's, and what each opens to.

use std::collections::HashMap;

use kcap_api::{
    Action,
    hosting::{Answerer, Entry, FeedItem, Hosted, HostedState, ToolCall, ToolStatus, TurnEnd},
    text::both_ends,
};
use kcap_server::hosting;

use crate::{
    prelude::*,
    render::call::{END_BYTES, diff_in, lines_changed, printed, relative, symbol},
};

#[derive(Template)]
#[template(path = "agents/lines.html")]
struct Lines<'a> {
    hosted: &'a Hosted,
    items: Vec<FeedItem>,
}

#[derive(Template)]
#[template(path = "agents/call.html")]
struct Call<'a> {
    hosted: &'a Hosted,
    call: &'a ToolCall,
}

/// A tool call stands where it began, as it is now.
pub fn lines(hosted: &Hosted, feed: Vec<FeedItem>) -> Result<Markup> {
    let (mut items, mut places) = (Vec::new(), HashMap::new());
    for item in feed {
        let place = match &item.entry {
            Entry::Tool { call } => *places.entry(call.id.clone()).or_insert(items.len()),
            _ => items.len(),
        };
        match items.get_mut(place) {
            Some(earlier) => *earlier = item,
            None => items.push(item),
        }
    }
    Markup::of(&Lines { hosted, items })
}

pub async fn detail(State(app): State<App>, Path((id, seq)): Path<(String, i32)>) -> Result<Markup> {
    let feed = hosting::feed(&app, &hosting::find(&app, &id).await?.id, seq).await?;
    match feed.items.iter().find(|item| item.seq == seq).map(|item| &item.entry) {
        Some(Entry::Tool { call }) => whole(&feed.hosted, call),
        Some(Entry::Thought { text }) => Ok(text.markdown()),
        _ => Err(ApiError::not_found(format!("item {seq} of this agent is neither a tool call nor a thought"))),
    }
}

/// A call's input, its diffs and its output.
pub fn whole(hosted: &Hosted, call: &ToolCall) -> Result<Markup> {
    Markup::of(&Call { hosted, call })
}

pub fn gist<'a>(hosted: &Hosted, call: &'a ToolCall) -> &'a str {
    relative(Some(&hosted.cwd), call.target.as_deref().unwrap_or(&call.title))
}

fn verdict(by: &Answerer, accepted: &bool) -> &'static str {
    match (by, accepted) {
        (Answerer::User, _) => "You answered",
        (Answerer::Policy, true) => "Allowed by your policy",
        (Answerer::Policy, false) => "Denied by your policy",
        (Answerer::Role, true) => "Allowed to a reviewer",
        (Answerer::Role, false) => "Refused to a reviewer",
        (Answerer::Nobody, _) => "Left unanswered",
    }
}

/// How a turn ended, unless it simply finished.
fn ending(end: &TurnEnd) -> Option<&'static str> {
    match end {
        TurnEnd::Completed => None,
        TurnEnd::Cancelled => Some("Turn cancelled"),
        TurnEnd::Cut => Some("Turn cut short"),
        TurnEnd::Failed => Some("Turn failed"),
        TurnEnd::Interrupted => Some("Turn interrupted"),
    }
}

impl Call<'_> {
    /// The plan that Claude asks to have approved.
    fn plan(&self) -> Option<&str> {
        self.call.input.as_ref().filter(|_| self.call.tool == "ExitPlanMode")?["plan"].as_str()
    }

    /// Never shortened: this is what a permission is given for.
    fn input(&self) -> Option<Markup> {
        let call = self.call;
        let fields = call.input.as_ref().filter(|input| input.as_object().is_none_or(|fields| !fields.is_empty()));
        Some(match (call.action, &call.target, fields) {
            _ if !call.edits.is_empty() => return None,
            (Action::Shell, Some(command), _) => command.highlighted("sh"),
            (_, _, Some(fields)) => format!("{fields:#}").highlighted("json"),
            _ => gist(self.hosted, call).highlighted(""),
        })
    }

    fn output(&self) -> Markup {
        printed(&both_ends(&self.call.output, END_BYTES), "")
    }
}
