//! Where a session's time went, and how its context and cost moved from turn to turn.

use kcap_api::{SessionId, Spend, Turn};
use kcap_server::sessions;

use crate::{
    prelude::*,
    views::{dollars, percent, share},
};

/// In a longer session, each column stands for several turns.
const MOST_COLUMNS: usize = 50;
/// On the strip, a longer pause between turns is drawn as this long, so that a night does not hide the work.
const LONGEST_PAUSE_MS: i64 = 10 * 60_000;

#[derive(Template)]
#[template(path = "session/timeline.html")]
struct Timeline<'a> {
    session_id: &'a SessionId,
    turns: Vec<Turn>,
}

pub async fn render(app: &App, session: &SessionRef) -> Result<Markup> {
    Markup::of(&Timeline { session_id: &session.session_id, turns: sessions::turns(app, session).await? })
}

fn length(turn: &Turn) -> i64 {
    (turn.last_event_at.millis() - turn.first_event_at.millis()).max(0)
}

/// Time with the model and in tools. Calls that run side by side can add up to more than their turn.
fn working(turns: &[Turn]) -> [i64; 2] {
    let tools: i64 = turns.iter().map(|turn| turn.tool_ms.clamp(0, length(turn))).sum();
    [turns.iter().map(length).sum::<i64>() - tools, tools]
}

/// One stretch of the strip.
struct Stretch {
    left: f64,
    width: f64,
    tool_width: f64,
    tip: String,
    event: i32,
}

impl Timeline<'_> {
    fn groups(&self) -> impl Iterator<Item = &[Turn]> {
        self.turns.chunks(self.turns.len().div_ceil(MOST_COLUMNS).max(1))
    }

    fn pause_after(&self, turn: &Turn) -> i64 {
        let next = self.turns.get(self.turns.partition_point(|other| other.turn_index <= turn.turn_index));
        next.map_or(0, |next| (next.first_event_at.millis() - turn.last_event_at.millis()).max(0))
    }

    /// Each use of time, with its colour, its length and its share.
    fn uses(&self) -> [(&str, &str, i64, String); 3] {
        let ([model, tools], pauses) =
            (working(&self.turns), self.turns.iter().map(|turn| self.pause_after(turn)).sum::<i64>());
        let uses = [("With the model", "s0", model), ("In tools", "s1", tools), ("Between turns", "s7", pauses)];
        uses.map(|(name, colour, time)| (name, colour, time, percent(share(&time, &(model + tools + pauses)))))
    }

    fn strip(&self) -> Vec<Stretch> {
        let pauses =
            |group: &[Turn]| group.iter().map(|turn| self.pause_after(turn).min(LONGEST_PAUSE_MS)).sum::<i64>();
        let whole = working(&self.turns).iter().sum::<i64>() + pauses(&self.turns);
        let (part, mut elapsed) = (|time: i64| share(&time, &whole) * 100.0, 0);
        let stretch = |group: &[Turn]| {
            let ([model, tools], left) = (working(group), part(elapsed));
            elapsed += model + tools + pauses(group);
            let tip = format!("{}\nModel {}, tools {}", name(group), model.duration(), tools.duration());
            Stretch {
                left,
                width: part(model + tools).max(0.2),
                tool_width: part(tools),
                tip,
                event: group[0].first_event_index,
            }
        };
        self.groups().map(stretch).collect()
    }

    fn chart(&self, title: &str, scale: fn(f64) -> String, measure: impl Fn(&[Turn]) -> (Vec<f64>, String)) -> Markup {
        let column = |group: &[Turn]| {
            let (values, amount) = measure(group);
            let link = Some(format!("?event={}", group[0].first_event_index));
            chart::Column {
                label: group[0].turn_index.to_string(),
                tip: format!("{}\n{amount}", name(group)),
                link,
                values,
            }
        };
        chart::columns(title, &self.groups().map(column).collect::<Vec<_>>(), 130, scale)
    }

    fn context(&self) -> Markup {
        self.chart("Context by turn", chart::count, |group| {
            let tokens = group.iter().map(|turn| turn.context_tokens).max().unwrap_or(0);
            let amount = format!("{} tokens", tokens.compact());
            match group.iter().any(|turn| turn.compacted) {
                true => (vec![0.0, 0.0, tokens as f64], amount + ", compacted"),
                false => (vec![tokens as f64], amount),
            }
        })
    }

    fn cost(&self) -> Markup {
        self.chart("Cost by turn", chart::dollars, |group| {
            let spend: Spend = group.iter().map(|turn| turn.spend).sum();
            (vec![dollars(&spend)], spend.cost_label())
        })
    }

    fn longest(&self) -> Vec<&Turn> {
        let mut turns: Vec<_> = self.turns.iter().collect();
        turns.sort_by_key(|turn| -length(turn));
        turns.truncate(5);
        turns
    }
}

fn name(group: &[Turn]) -> String {
    match group {
        [first, .., last] => format!("Turns {} to {}", first.turn_index, last.turn_index),
        _ => format!("{}. {}", group[0].turn_index, group[0].user_prompt.one_line(44)),
    }
}
