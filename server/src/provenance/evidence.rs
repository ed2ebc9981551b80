//! What was recorded about a file: its edits, and what shows that an edit only repeated or moved a line.

use std::collections::{HashMap, HashSet};

use kcap_api::{
    Action, EditKind, EventKind, Time,
    provenance::{FileQuestion, WhyQuestion},
};
use regex::regex;

use super::{
    claims::{Evidence, Kind},
    draft::{Balance, Passage, Versions},
    writes::{self, Write, file_name},
};
use crate::{App, Result, sessions::events::Located};

/// How many events from an edit the other half of a move is looked for.
const NEARBY: i32 = 30;

/// Without the number that a reading tool, `cat -n` or `grep -n` puts before each line.
fn unnumbered(text: &str) -> String {
    regex!(r"(?m)^ *\d+(→|\t|\| ?|: ?|$)").replace_all(text, "").into_owned()
}

/// The events around some writes.
#[derive(Default)]
pub struct Surroundings {
    events: HashMap<(i32, i32), Located>,
    /// For a write of a whole file, by its index: the results that show what the agent had read, and whether of that file.
    readings: HashMap<usize, Vec<(i32, bool)>>,
}

impl Surroundings {
    /// Those of the writes with these indexes. The events that this one holds are not read again.
    pub async fn load(mut self, app: &App, writes: &[Write], chosen: &[usize]) -> Result<Self> {
        let sql = "
            select w.index, found.* from unnest($1::integer[], $2::integer[], $3::integer[], $4::integer[], $5::text[]) w (index, thread, seq, turn, name),
            lateral (
                select seq, null::boolean from applied_edits
                where thread = w.thread and turn = w.turn and seq between w.seq - $6 and w.seq + $6 and lines_removed > 0
                union all (
                    select r.seq, strpos(e.label, w.name) > 0 from events e join events r on r.thread = e.thread and r.key = ~e.key
                    where w.name is not null and e.thread = w.thread and e.seq < w.seq and r.seq < w.seq and e.kind = 'tool_invocation'
                      and (e.action = 'read' and e.seq >= w.seq - $6 or e.action in ('read', 'shell') and strpos(e.label, w.name) > 0)
                    order by 2 desc, 1 desc limit 8
                )
            ) found";
        let column = |of: fn(&Write) -> i32| chosen.iter().map(|&index| of(&writes[index])).collect::<Vec<_>>();
        let whole = |index: &usize| Some(&writes[*index]).filter(|write| write.edit.kind == EditKind::Write);
        let rows: Vec<(i32, i32, Option<bool>)> = sqlx::query_as(sql)
            .bind(chosen.iter().map(|&index| index as i32).collect::<Vec<_>>())
            .bind(column(|write| write.call.thread))
            .bind(column(|write| write.call.seq))
            .bind(column(|write| write.call.turn))
            .bind(chosen.iter().map(|index| Some(file_name(&whole(index)?.edit.path))).collect::<Vec<_>>())
            .bind(NEARBY)
            .fetch_all(&app.db)
            .await?;
        let known: HashSet<_> = writes.iter().map(|write| (write.call.thread, write.call.seq)).collect();
        let results = chosen.iter().filter_map(whole).filter_map(|write| Some((write.call.thread, write.result?)));
        let wanted = rows.iter().map(|&(index, seq, _)| (writes[index as usize].call.thread, seq)).chain(results);
        let wanted: HashSet<_> = wanted.filter(|event| !known.contains(event)).collect();
        self.events.retain(|event, _| wanted.contains(event));
        let mut events =
            writes::read_events(app, wanted.into_iter().filter(|event| !self.events.contains_key(event))).await?;
        events.extend(self.events);
        let mut readings = HashMap::<_, Vec<_>>::new();
        for (index, seq, is_same_file) in rows {
            readings.entry(index as usize).or_default().extend(is_same_file.map(|is_same_file| (seq, is_same_file)));
        }
        Ok(Self { events, readings })
    }

    pub fn is_empty(&self) -> bool {
        self.readings.is_empty() && self.events.is_empty()
    }

    /// What each turn added and removed, as far as it is at hand.
    pub fn balances(&self, writes: &[Write]) -> HashMap<(i32, i32), Balance> {
        let others = self.events.values().filter(|found| found.event.kind == EventKind::ToolInvocation);
        let others = others
            .flat_map(|found| found.event.edits.iter().map(|edit| ((found.thread, found.event.turn_index), edit)));
        let surrounded = self.readings.keys().map(|&index| (writes[index].call.thread, writes[index].call.turn));
        let mut balances: HashMap<_, Balance> = surrounded.map(|turn| (turn, Balance::default())).collect();
        for (turn, edit) in writes.iter().map(|write| ((write.call.thread, write.call.turn), &write.edit)).chain(others)
        {
            balances.entry(turn).and_modify(|balance| balance.add(edit));
        }
        balances
    }

    fn kind_of(&self, write: &Write) -> Kind {
        let result = write.result.and_then(|index| self.events.get(&(write.call.thread, index)));
        let says_created = |found: &Located| {
            let starts = ["File created", "Successfully created", "Created file"];
            found.event.action == Some(Action::Edit) && starts.iter().any(|start| found.event.text.starts_with(start))
        };
        match write.edit.kind {
            EditKind::Write if result.is_some_and(says_created) => Kind::Create,
            EditKind::Write => Kind::Overwrite,
            _ => Kind::Edit,
        }
    }

    fn readings(&self, index: usize, write: &Write) -> impl Iterator<Item = (Time, String, bool)> {
        self.readings.get(&index).into_iter().flatten().filter_map(|&(seq, is_same_file)| {
            let event = &self.events.get(&(write.call.thread, seq))?.event;
            Some((event.timestamp, unnumbered(&event.text), is_same_file))
        })
    }
}

/// What one write left in a file, whatever surrounds it.
pub struct Draft {
    write: usize,
    path: usize,
    is_foreign: bool,
    passages: Vec<Passage>,
}

/// Of each write that bears on one file, oldest first.
pub fn drafts(question: &WhyQuestion, file: &FileQuestion, writes: &[Write]) -> Vec<Draft> {
    let (mut versions, mut paths, mut drafts) = (Versions::new(&file.earlier), HashMap::new(), Vec::new());
    for (index, write) in writes.iter().enumerate() {
        let is_foreign = !write.call.is_about(&write.edit.path, question, file);
        if is_foreign && !file.moved_from.contains(&write.edit.path) {
            continue;
        }
        let known = paths.len();
        let path =
            *paths.entry(write.call.relative(&write.edit.path, question).unwrap_or(&write.edit.path)).or_insert(known);
        drafts.push(Draft { write: index, path, is_foreign, passages: versions.apply(&write.edit) });
    }
    drafts
}

/// The evidence about one file, oldest first.
pub fn gather(
    drafts: &[Draft],
    writes: &[Write],
    surroundings: &Surroundings,
    balances: &HashMap<(i32, i32), Balance>,
) -> Vec<Evidence> {
    let mut evidence = Vec::new();
    for &Draft { write: index, path, is_foreign, ref passages } in drafts {
        let write = &writes[index];
        for (at, text, is_same_file) in surroundings.readings(index, write) {
            let (kind, path) = if is_same_file { (Kind::Read, path) } else { (Kind::ReadElsewhere, usize::MAX) };
            let is_foreign = is_foreign && is_same_file;
            evidence.push(Evidence { write: None, kind, at, path, is_foreign, passages: vec![Passage::seen(&text)] });
        }
        let (kind, mut passages) = (surroundings.kind_of(write), passages.clone());
        if let Some(balance) = balances.get(&(write.call.thread, write.call.turn)) {
            passages.iter_mut().for_each(|passage| passage.discount_moved(balance));
        }
        evidence.push(Evidence { write: Some(index), kind, at: write.call.at, path, is_foreign, passages });
    }
    evidence.sort_by_key(|item| item.at);
    evidence
}
