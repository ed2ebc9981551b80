//! Reading an agent's feed.

use kcap_api::{
    HostedId,
    hosting::{Feed, FeedItem, HostedRecord},
};

use super::{journal::source_key, row::Row};
use crate::{App, Result, app::crunch, archive::Records};

const PAGE_ITEMS: i32 = 200;
const PAGE_BYTES: usize = 4 << 20;

/// A page of items from the number `from` on. Those of a session that is not recorded, or deleted, may be gone.
pub async fn feed(app: &App, id: &HostedId, from: i32) -> Result<Feed> {
    let row = Row::load(app, id).await?;
    let length = row.items;
    let from = if from < 0 { length.saturating_add(from) } else { from }.clamp(0, length);
    let mut next = length.min(from + PAGE_ITEMS);

    let (mut items, mut bytes) = (Vec::<FeedItem>::new(), 0);
    let mut archived = None;
    if from < next {
        let sql = "select id from sources where key = $1";
        if let Some(source) = sqlx::query_scalar(sql).bind(source_key(&row)).fetch_optional(&app.db).await? {
            archived = Some((source, Records::fetch(&app.db, (from..next).map(|seq| (source, seq)).collect()).await?));
        }
    }
    let slot = app.hosting.slot(id);
    let held = |seq| slot.held().unstored.iter().find(|(held, _)| *held == seq).map(|(_, record)| record.clone());
    // No sweep reaches memory, so the rules are applied as they are now.
    let unstored = |seq| held(seq).map(|record| app.redactor().record(&record).into_owned());
    crunch(archived.as_ref().map_or(0, |(_, records)| records.bytes()), || {
        for seq in from..next {
            let stored = archived.as_mut().map(|(source, records)| records.get(*source, seq)).transpose()?.flatten();
            let Some(record) = stored.map(str::to_owned).or_else(|| unstored(seq)) else { continue };
            items.extend(serde_json::from_str(&record).map(|record: HostedRecord| record.kcap_hosted));
            bytes += record.len();
            if bytes > PAGE_BYTES {
                next = seq + 1;
                break;
            }
        }
        Result::<()>::Ok(())
    })?;
    let hosted = row.view(app).await?;
    let draft = slot.held().draft.as_ref().filter(|(follows, _)| *follows == next).map(|(_, draft)| draft.clone());
    Ok(Feed { hosted, items, next, more: next < length, draft })
}
