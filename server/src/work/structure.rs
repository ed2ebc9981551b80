//! How work items stand to each other: parts, blockers and duplicates. Neither parts nor blockers may form a cycle.

use kcap_api::work::{Relation, RelationKind, WorkItem};

use super::items::{self, find};
use crate::{ApiError, App, Result, changes::Write};

const MOST_PARTS_AT_ONCE: usize = 200;

/// Whether something is being said, or taken back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edit {
    Declare,
    Retract,
}

/// Any new cycle passes through the item that was changed. A refusal drops the transaction.
async fn commit_without_cycle(mut write: Write, item: i32) -> Result<WorkItem> {
    let sql = "with recursive
                   above (id) as (select parent from work_items where id = $1 union select parent from above join work_items using (id)),
                   held_up (id) as (select blocked from work_blocks where blocker = $1 union select blocked from held_up join work_blocks on blocker = id)
               select exists (select from above where id = $1), exists (select from held_up where id = $1)";
    match sqlx::query_as(sql).bind(item).fetch_one(write.db()).await? {
        (true, _) => Err(ApiError::conflict("that would make a work item a part of itself; retract a breakdown first")),
        (_, true) => Err(ApiError::conflict("that would make a work item block itself; retract a relation first")),
        _ => items::commit(write, item).await,
    }
}

pub(super) async fn break_down(app: &App, parent: &str, parts: &[String], edit: Edit) -> Result<WorkItem> {
    if !(1..=MOST_PARTS_AT_ONCE).contains(&parts.len()) {
        return Err(ApiError::bad_request(format!("`part_ids` must name 1 to {MOST_PARTS_AT_ONCE} work items")));
    }
    let mut write = Write::begin(app).await?;
    let parent = find(write.db(), parent).await?;
    let sql = match edit {
        Edit::Declare => "update work_items set parent = $1 where id = $2 and coalesce(parent, $1) = $1",
        Edit::Retract => "update work_items set parent = nullif(parent, $1) where id = $2",
    };
    for typed in parts {
        let part = find(write.db(), typed).await?;
        if sqlx::query(sql).bind(parent).bind(part).execute(write.db()).await?.rows_affected() == 0 {
            return Err(ApiError::conflict(format!(
                "{typed} is a part of another work item; retract that breakdown first"
            )));
        }
    }
    commit_without_cycle(write, parent).await
}

pub(super) async fn relate(app: &App, from: &str, relation: &Relation, edit: Edit) -> Result<WorkItem> {
    let mut write = Write::begin(app).await?;
    let (from, to) = (find(write.db(), from).await?, find(write.db(), &relation.to_id).await?);
    let (blocker, blocked) = if relation.relation_kind == RelationKind::Blocks { (from, to) } else { (to, from) };
    let sql = match edit {
        Edit::Declare => "insert into work_blocks values ($1, $2) on conflict do nothing",
        Edit::Retract => "delete from work_blocks where blocker = $1 and blocked = $2",
    };
    sqlx::query(sql).bind(blocker).bind(blocked).execute(write.db()).await?;
    commit_without_cycle(write, from).await
}

/// Moves all that the item `$1` has to `$2`. What joined the two to each other is dropped.
const MERGE: [&str; 8] = [
    "insert into work_links as l
     select $2, session, source, at, is_detached,
            case when not exists (select from work_links where item = $2 and title is not null) then title end, unfinished
     from work_links where item = $1
     on conflict (item, session) do update set
         title = coalesce(l.title, excluded.title), unfinished = coalesce(l.unfinished, excluded.unfinished),
         is_detached = l.is_detached and excluded.is_detached",
    "update work_keys set item = $2 where item = $1",
    "update loose_ends set item = $2 where item = $1",
    "update plans set work_item_id = (select work_item_id from work_items where id = $2)
     where work_item_id = (select work_item_id from work_items where id = $1)",
    "insert into work_blocks
     select $2, blocked from work_blocks where blocker = $1 and blocked <> $2
     union select blocker, $2 from work_blocks where blocked = $1 and blocker <> $2 on conflict do nothing",
    "update work_items kept set
         former_ids = kept.former_ids || gone.former_ids || gone.work_item_id, reopened_at = greatest(kept.reopened_at, gone.reopened_at),
         parent = coalesce(nullif(kept.parent, $1), nullif(gone.parent, $2))
     from work_items gone where gone.id = $1 and kept.id = $2",
    "update work_items set parent = $2 where parent = $1",
    "delete from work_items where id = $1 and id <> $2",
];

pub(super) async fn merge(app: &App, duplicate: &str, target: &str) -> Result<WorkItem> {
    let mut write = Write::begin(app).await?;
    let (gone, kept) = (find(write.db(), duplicate).await?, find(write.db(), target).await?);
    for sql in MERGE.into_iter().filter(|_| gone != kept) {
        sqlx::query(sql).bind(gone).bind(kept).execute(write.db()).await?;
    }
    commit_without_cycle(write, kept).await
}
