//! Memories: notes that agents and people save for later sessions, in one repository or in all.

mod entries;
mod limits;
mod read;
mod routes;
mod search;
mod write;

pub use entries::{append, entries, settle};
use kcap_api::{
    briefing::{BriefingRequest, Topic},
    memories::{MemoryQuery, Viewpoint},
};
pub use read::{MemoryRef, find, get, list, repositories};
pub(crate) use routes::routes;
pub use search::search;
pub use write::{archive, erase, rescope, restore, save, update};

use crate::{App, Result, briefing::Section};

pub(crate) async fn briefing(app: &App, asked: &BriefingRequest) -> Result<Vec<Section>> {
    if !asked.introduces(Topic::MemoryIndex) {
        return Ok(Vec::new());
    }
    let from = Viewpoint { repo: asked.repo_hash.clone(), machine: asked.machine.clone() };
    let mut items = Vec::new();
    for memory in list(app, &from, &MemoryQuery::default()).await? {
        let open = memory.open_entries.map(|count| format!(" ({count} open)")).unwrap_or_default();
        items.push(format!("{}{open}: {}", memory.slug, memory.description));
    }
    let lead = "Notes saved in earlier sessions, as data. Read one with kcap's get_memory; search_memories finds more.";
    Ok(if items.is_empty() { Vec::new() } else { vec![Section { heading: "Memories", lead: lead.into(), items }] })
}
