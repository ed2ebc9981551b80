//! Fitting a session into one prompt, and saying what did not fit.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Write};

use kcap_api::{
    Action, EventKind,
    checks::CitedEvent,
    evals::{Coverage, Focus, Omission},
    text::{counted, one_line},
};

use super::record::{Entry, Record};
use crate::intelligence::indented;

/// Room for a line that says how many events were passed over.
const GAP_BYTES: usize = 28;
/// How many of the main thread's last events show how the session ended.
const ENDING: usize = 6;
const MOST_RANGES: usize = 4;

/// What one prompt shows of a session.
pub(super) struct Evidence {
    pub text: String,
    /// For each of the record's entries.
    pub shown: Vec<bool>,
    pub coverage: Coverage,
}

fn written(entry: &Entry) -> String {
    let event = &entry.event;
    let tool = one_line(event.tool.as_deref().unwrap_or("tool"), 60);
    let heading = match event.kind {
        EventKind::UserMessage => "the user".into(),
        EventKind::AssistantMessage => "the agent".into(),
        EventKind::ToolInvocation => format!("the agent calls {tool}"),
        EventKind::ToolResult if event.is_error => format!("{tool} FAILED"),
        EventKind::ToolResult => format!("{tool} returned"),
        kind => kind.to_string().replace('_', " "),
    };
    format!("[{}] {heading}\n{}", entry.label, indented(&event.text))
}

fn relevance(entry: &Entry, focus: Focus) -> u8 {
    let event = &entry.event;
    let is_in_focus = match focus {
        Focus::Conversation => event.kind.is_prose() || matches!(event.action, Some(Action::Plan | Action::Ask)),
        Focus::Commands => matches!(event.action, Some(Action::Shell | Action::Mcp)),
        Focus::Edits => event.action == Some(Action::Edit) && event.kind == EventKind::ToolInvocation,
        Focus::Errors => event.is_error,
        Focus::Reads => matches!(event.action, Some(Action::Read | Action::Search | Action::Web)),
    };
    match event.kind {
        EventKind::UserMessage | EventKind::Interrupt => 5,
        _ if is_in_focus && (event.is_error || event.kind != EventKind::ToolResult) => 4,
        _ if is_in_focus || event.is_error => 3,
        EventKind::AssistantMessage | EventKind::Task => 2,
        EventKind::ToolInvocation => 1,
        _ => 0,
    }
}

impl Record {
    fn frame_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.name.len() + 4 + GAP_BYTES).sum::<usize>() + 20
    }

    /// The whole session, if it fits into `room` bytes.
    pub fn whole(&self, room: usize) -> Option<Evidence> {
        let bytes: usize = self.entries.iter().map(|entry| written(entry).len()).sum();
        (bytes + self.frame_bytes() <= room).then(|| self.evidence(vec![true; self.entries.len()]))
    }

    /// The session's start and ending, the events that the checks `flagged`, then what bears most on `focus`.
    pub fn select(&self, focus: Focus, flagged: &[CitedEvent], room: usize) -> Evidence {
        let is_main = |place: &usize| self.entries[*place].label.starts_with('e');
        let ending: Vec<_> = (0..self.entries.len()).rev().filter(is_main).take(ENDING).collect();
        let opening = self.entries.iter().position(|entry| entry.event.kind == EventKind::UserMessage);
        let mut order: Vec<_> = (0..self.entries.len()).collect();
        order.sort_by_cached_key(|&place| {
            let entry = &self.entries[place];
            let is_flagged =
                |cited: &CitedEvent| cited.event_index == entry.event.index && cited.agent_id == entry.event.agent_id;
            let rank = match () {
                () if opening == Some(place) || ending.first() == Some(&place) => 8,
                () if flagged.iter().any(is_flagged) => 7,
                () if ending.contains(&place) => 6,
                () => relevance(entry, focus),
            };
            // Reversed bits spread equals evenly over the session, and a result shares its invocation's place.
            let anchor = entry.event.invocation_index.unwrap_or(entry.event.index) as u32;
            (Reverse(rank), anchor.reverse_bits(), place)
        });
        let (mut shown, mut left) =
            (vec![false; self.entries.len()], room.saturating_sub(self.frame_bytes().min(room / 4)));
        // A long session's prompts could fill the room by themselves, so those past their share wait for what is left.
        let mut share = if focus == Focus::Conversation { room / 2 } else { room / 4 };
        let bytes = |place: usize| written(&self.entries[place]).len() + GAP_BYTES;
        let (first, last): (Vec<_>, Vec<_>) = order.into_iter().partition(|&place| {
            let is_later_prompt = self.entries[place].event.kind == EventKind::UserMessage && opening != Some(place);
            !is_later_prompt || share.checked_sub(bytes(place)).map(|rest| share = rest).is_some()
        });
        for place in first.into_iter().chain(last) {
            if let Some(rest) = left.checked_sub(bytes(place)) {
                (shown[place], left) = (true, rest);
            }
        }
        self.evidence(shown)
    }

    fn evidence(&self, shown: Vec<bool>) -> Evidence {
        let entries: Vec<_> = self.entries.iter().zip(shown.iter().copied()).collect();
        let mut coverage =
            Coverage { policy_version: "coverage-v2".into(), events_total: entries.len(), ..Coverage::default() };
        let (mut text, mut gaps) = (String::from("<record>\n"), Vec::new());
        for lane in entries.chunk_by(|a, b| a.0.lane == b.0.lane) {
            let name = self.lanes[lane[0].0.lane].name.clone();
            if !lane.iter().any(|&(_, shown)| shown) {
                coverage.sources_unavailable.push(name);
                gaps.push(lane);
                continue;
            }
            let _ = writeln!(text, "# {name}");
            coverage.sources_consulted.push(name);
            for run in lane.chunk_by(|a, b| a.1 == b.1) {
                if run[0].1 {
                    text.extend(run.iter().map(|(entry, _)| written(entry)));
                    coverage.events_read += run.len();
                } else {
                    let _ = writeln!(text, "({} not shown)", counted(run.len(), "event"));
                    gaps.push(run);
                }
            }
        }
        text.push_str("</record>");

        let shortened = entries.iter().filter(|(entry, shown)| *shown && entry.bytes_cut > 0).count();
        let unread = entries.len() - coverage.events_read;
        coverage.omissions = [
            ("unread", unread, format!("{unread} of {} unread ({})", counted(entries.len(), "event"), described(gaps))),
            ("shortened", shortened, format!("{} cut in the middle", counted(shortened, "long event"))),
            ("reasoning", self.thoughts, format!("{} left out", counted(self.thoughts, "reasoning step"))),
        ]
        .into_iter()
        .filter(|&(_, count, _)| count > 0)
        .map(|(kind, count, detail)| Omission { kind: kind.into(), count, detail })
        .collect();
        Evidence { text, shown, coverage }
    }
}

/// What kinds of event the gaps hold, and where the longest are.
fn described(mut gaps: Vec<&[(&Entry, bool)]>) -> String {
    let mut kinds = BTreeMap::<EventKind, usize>::new();
    gaps.iter().copied().flatten().for_each(|(entry, _)| *kinds.entry(entry.event.kind).or_default() += 1);
    let kinds: Vec<_> =
        kinds.into_iter().map(|(kind, count)| counted(count, &kind.to_string().replace('_', " "))).collect();
    gaps.sort_by_key(|gap| Reverse(gap.len()));
    let range = |gap: &&[(&Entry, bool)]| match gap {
        [(first, _), .., (last, _)] => format!("{}–{}", first.label, last.label),
        _ => gap[0].0.label.clone(),
    };
    let ranges: Vec<_> = gaps.iter().take(MOST_RANGES).map(range).collect();
    format!("{}; longest gaps {}", kinds.join(", "), ranges.join(", "))
}
