//! Grouping facts by meaning, and finding lessons by it.

use kcap_api::{
    evals::{Category, Citation},
    knowledge::{LessonId, LessonPage, LessonQuery, MergeProposal},
    text::one_line,
};
use kcap_search::{Purpose, Vector};
use sqlx::{Postgres, QueryBuilder, types::Json};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    LONGEST_LESSON,
    lessons::{in_repo, lesson, matching},
};
use crate::{
    ApiError, App, Result,
    sessions::{self, SessionRef},
};

/// A fact this close to a lesson of its category joins it. Opposites can be close too, so this is set high, and a
/// person decides about the pairs below it.
const SAME: f32 = 0.75;
const WORTH_ASKING: f32 = 0.6;
/// A search leaves out what is further off than this.
const RELATED: f32 = 0.2;
/// Only the newest lessons are compared, since every pair of them is.
const MOST_COMPARED: i64 = 1000;
/// Stands in for an embedding model where there is none.
const BY_WORDS: &str = "words";
const FILLER: &[&str] =
    &["a", "an", "and", "are", "be", "for", "in", "is", "it", "of", "on", "the", "this", "to", "with", "you", "your"];

/// What a judge found.
pub struct Found<'a> {
    pub category: Category,
    pub text: &'a str,
    pub finding: Option<&'a str>,
    pub citations: &'a [Citation],
}

#[derive(sqlx::FromRow)]
struct Placed {
    id: LessonId,
    repo_hash: Option<String>,
    category: Category,
    is_promoted: bool,
    gist: String,
    vector: Option<Vec<u8>>,
    vector_of: Option<String>,
}

/// Texts that share words point the same way. A word counts by its first five letters, which joins most inflections.
fn by_words(text: &str) -> Vector {
    let (text, mut components) = (text.to_lowercase(), [0.0; 1024]);
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !FILLER.contains(word)) {
        let stem: String = word.trim_end_matches('s').chars().take(5).collect();
        components[xxh3_64(stem.as_bytes()) as usize % components.len()] = 1.0;
    }
    Vector::quantize(&components)
}

async fn vector(app: &App, text: &str, purpose: Purpose) -> (String, Vector) {
    let embedded = crate::search::embed(app, vec![text.into()], purpose).await.ok();
    embedded
        .and_then(|(model, mut vectors)| Some((model, vectors.pop()?)))
        .unwrap_or_else(|| (BY_WORDS.into(), by_words(text)))
}

/// The lessons that `narrow` chooses, each with its vector under `model`.
async fn placed(
    app: &App,
    model: &str,
    narrow: impl FnOnce(&mut QueryBuilder<Postgres>),
) -> Result<Vec<(Placed, Vector)>> {
    let mut sql = QueryBuilder::new("select l.*, l.status = 'promoted' as is_promoted from lesson_view l where true");
    narrow(&mut sql);
    sql.push(" order by l.created_at desc limit ").push_bind(MOST_COMPARED);
    let mut all = Vec::new();
    for lesson in sql.build_query_as::<Placed>().fetch_all(&app.db).await? {
        let stamp = format!("{:x}", xxh3_64(format!("{model}\n{}", lesson.gist).as_bytes()));
        let vector = match &lesson.vector {
            _ if model == BY_WORDS => by_words(&lesson.gist),
            Some(bytes) if lesson.vector_of.as_ref() == Some(&stamp) => Vector::from_bytes(bytes),
            _ => {
                let (made_by, vector) = vector(app, &lesson.gist, Purpose::Passage).await;
                if made_by != model {
                    continue;
                }
                let sql = "update lessons set (vector, vector_of) = ($2, $3) where id = $1";
                sqlx::query(sql).bind(&lesson.id).bind(vector.to_bytes()).bind(stamp).execute(&app.db).await?;
                vector
            }
        };
        all.push((lesson, vector));
    }
    Ok(all)
}

/// Files a fact under the lesson that says the same, or under a new one. A dismissed lesson stays dismissed.
pub async fn learn(app: &App, session: &SessionRef, found: Found<'_>) -> Result<LessonId> {
    let text = one_line(&app.redactor().text(found.text), LONGEST_LESSON);
    if text.is_empty() {
        return Err(ApiError::bad_request("a fact cannot be empty"));
    }
    let _alone = app.intelligence.clustering.lock().await;
    let known =
        sqlx::query_scalar("select lesson from facts where session = $1 and text = $2").bind(session.id).bind(&text);
    if let Some(lesson) = known.fetch_optional(&app.db).await? {
        return Ok(lesson);
    }
    let repo = sessions::get(app, session).await?.repo;
    let (hash, name) = (repo.as_ref().map(|repo| &repo.hash), repo.as_ref().map(ToString::to_string));
    let (model, meaning) = vector(app, &text, Purpose::Passage).await;
    let nearby = |sql: &mut QueryBuilder<Postgres>| {
        _ = sql.push(" and (l.everywhere or l.repo_hash is not distinct from ").push_bind(hash).push(")")
    };
    let candidates = placed(app, &model, nearby).await?.into_iter();
    let candidates = candidates.filter(|(lesson, _)| lesson.category == found.category || lesson.gist == text);
    let scored = candidates
        .map(|(lesson, vector)| (if lesson.gist == text { 1.0 } else { vector.similarity(&meaning) }, lesson.id));
    let closest = scored.filter(|(similarity, _)| *similarity >= SAME).max_by(|a, b| a.0.total_cmp(&b.0));

    let sql = "with started as (insert into lessons (repo_hash, repo, category) select $2, $3, $4 where $1::text is null returning id)
               insert into facts (lesson, session, text, finding, citations)
               values (coalesce($1, (select id from started)), $5, $6, $7, $8) returning lesson";
    let insert = sqlx::query_scalar(sql).bind(closest.map(|(_, id)| id)).bind(hash).bind(name).bind(found.category);
    Ok(insert.bind(session.id).bind(text).bind(found.finding).bind(Json(found.citations)).fetch_one(&app.db).await?)
}

/// The lessons closest to the query's words, best first.
pub async fn search(app: &App, query: &LessonQuery) -> Result<LessonPage> {
    let words = one_line(query.query.as_deref().unwrap_or_default(), 1000);
    if words.is_empty() {
        return Err(ApiError::bad_request("say what to look for, in `query`"));
    }
    let (model, meaning) = vector(app, &words, Purpose::Query).await;
    let candidates = placed(app, &model, |sql| matching(sql, query)).await?.into_iter();
    let mut scored: Vec<_> = candidates.map(|(lesson, vector)| (vector.similarity(&meaning), lesson.id)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut items = Vec::new();
    for (_, id) in scored
        .iter()
        .filter(|(similarity, _)| *similarity >= RELATED)
        .take(query.limit.unwrap_or(10).clamp(1, 100) as usize)
    {
        items.push(lesson(app, id).await?);
    }
    Ok(LessonPage { items, next_cursor: None })
}

/// Pairs of one repository's lessons that read alike, closest first. The promoted or else the older one would survive.
pub async fn merge_proposals(app: &App, repo: Option<&str>, limit: usize) -> Result<Vec<MergeProposal>> {
    let model = crate::search::embeddings(app).await?.searching_with.unwrap_or_else(|| BY_WORDS.into());
    let all = placed(app, &model, |sql| in_repo(sql.push(" and l.status <> 'dismissed'"), repo)).await?;
    let apart: Vec<(LessonId, LessonId)> =
        sqlx::query_as("select one, other from distinct_lessons").fetch_all(&app.db).await?;
    let mut pairs = Vec::new();
    for (place, (newer, meaning)) in all.iter().enumerate() {
        for (older, other) in all[place + 1..].iter().filter(|(older, _)| older.repo_hash == newer.repo_hash) {
            let similarity = meaning.similarity(other);
            let is_this_pair = |(a, b): &(LessonId, LessonId)| [(a, b), (b, a)].contains(&(&newer.id, &older.id));
            if similarity >= WORTH_ASKING && !apart.iter().any(is_this_pair) {
                pairs.push(if newer.is_promoted && !older.is_promoted {
                    (similarity, newer, older)
                } else {
                    (similarity, older, newer)
                });
            }
        }
    }
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut proposals = Vec::new();
    for (similarity, survivor, absorbed) in pairs.into_iter().take(limit) {
        proposals.push(MergeProposal {
            similarity,
            survivor: lesson(app, &survivor.id).await?,
            absorbed: lesson(app, &absorbed.id).await?,
        });
    }
    Ok(proposals)
}
