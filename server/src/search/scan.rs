//! Search by regular expression: the index narrows the events down, and their text is read from the archive.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use kcap_api::search::{Facets, Mode};
use kcap_search::{Filter, Found, Pattern};
use tokio::task::block_in_place;

use super::answer::{Page, Ranking};
use crate::{
    App, Result,
    sessions::events::{self, Span},
};

/// With the page filled, counting the rest stops after this long.
const COUNTING_TIME: Duration = Duration::from_millis(30);
const LONGEST_SCAN: Duration = Duration::from_secs(30);

/// Sessions come newest first, each as its latest match; within one session, every match in order.
pub(super) async fn run(app: &App, pattern: &Pattern, filter: &Filter, by_event: bool, page: Page) -> Result<Ranking> {
    let began = Instant::now();
    let mut candidates = block_in_place(|| app.indexes.keywords.snapshot()?.candidates(pattern, filter))?;
    if by_event {
        candidates.sort_unstable_by_key(|found| (found.at, found.place));
    } else {
        // A session's events are read together, since they share blocks.
        let mut latest = HashMap::new();
        candidates.iter().for_each(|found| {
            _ = latest.entry(found.place.session).and_modify(|at: &mut i64| *at = found.at.max(*at)).or_insert(found.at)
        });
        candidates.sort_by_cached_key(|found| std::cmp::Reverse((latest[&found.place.session], found.place)));
    }

    let (mut found, mut answered, mut notice) = (Vec::<Found>::new(), HashSet::new(), None);
    let (mut rest, mut step) = (candidates.into_iter().peekable(), 32);
    loop {
        let batch: Vec<Found> =
            rest.by_ref().filter(|found| !answered.contains(&found.place.session)).take(step).collect();
        let spans: Vec<Span> = batch.iter().map(|found| Span::one(found.place.thread, found.place.index)).collect();
        let events = events::read(app, &spans, &[]).await?;
        let matching: HashSet<_> = block_in_place(|| {
            events
                .iter()
                .filter(|read| pattern.regex.is_match(&read.event.text))
                .map(|read| (read.thread, read.event.index))
                .collect()
        });
        let hits = batch.into_iter().filter(|found| matching.contains(&(found.place.thread, found.place.index)));
        found.extend(hits.filter(|found| by_event || answered.insert(found.place.session)));
        // Where matches are dense, the rest of a session is skipped sooner with small steps.
        step = if matching.is_empty() || by_event { (step * 2).min(events::PAGE as usize) } else { (step / 2).max(16) };

        let has_page = !by_event && found.len() > page.offset.saturating_add(page.limit);
        if rest.peek().is_none() {
            break;
        } else if began.elapsed() > if has_page { COUNTING_TIME } else { LONGEST_SCAN } {
            notice = Some("The scan stopped early, so older sessions may match too. A longer word in the pattern, or a filter, narrows it.".into());
            break;
        }
    }
    Ok(Ranking { found, mode: Mode::Keyword, notice, facets: Facets::default() })
}
