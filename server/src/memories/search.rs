//! Finding memories by their words and their meaning, and telling when two say the same.

use std::{collections::HashMap, time::Duration};

use kcap_api::{
    memories::{MemoryHead, MemoryHit, MemoryHits, MemoryQuery, NearDuplicate, Viewpoint},
    search::Mode,
    text::one_line,
};
use kcap_search::{Purpose, Query, Vector, snippet};
use sqlx::AssertSqlSafe;

use super::{MemoryRef, read::HEAD};
use crate::{ApiError, App, Result};

/// The share of a hit's score that its words decide, as in the search of sessions.
const WORDS_WEIGH: f32 = 0.7;
/// Below this similarity, meaning alone does not make a hit.
const RELATED: f32 = 0.35;
const SAME_MEANING: f32 = 0.88;
/// The share of their words that two memories have in common when they say the same.
const SAME_WORDS: f32 = 0.6;
const MOST_TERMS: usize = 32;
const SNIPPET_BYTES: usize = 200;
/// How long a request waits for missing vectors, which go on being made without it.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn search(app: &App, from: &Viewpoint, query: &MemoryQuery) -> Result<MemoryHits> {
    let q = one_line(&query.q, 2000);
    if q.is_empty() {
        return Err(ApiError::bad_request("say what to search for"));
    }
    let (by_words, by_meaning) =
        tokio::try_join!(by_words(app, from, &q), by_meaning(app, from, q.clone(), Purpose::Query))?;
    let best = by_words.values().copied().fold(f32::MIN_POSITIVE, f32::max);
    let mut scores: HashMap<i32, f32> =
        by_words.into_iter().map(|(id, score)| (id, WORDS_WEIGH * score / best)).collect();
    for (&id, &similarity) in by_meaning.iter().flatten() {
        if similarity >= RELATED || scores.contains_key(&id) {
            *scores.entry(id).or_default() += (1.0 - WORDS_WEIGH) * similarity;
        }
    }
    #[derive(sqlx::FromRow)]
    struct Row {
        #[sqlx(flatten)]
        head: MemoryHead,
        text: String,
    }
    let sql = format!(
        "select {HEAD}, concat_ws(' ', content, (select string_agg(title || ' ' || body, ' ') from memory_entries where memory = id)) as text
         from unnest($1::integer[], $2::real[]) s (id, score) join memory_view using (id)
         order by score desc, updated_at desc limit $3"
    );
    let (ids, scores): (Vec<_>, Vec<_>) = scores.into_iter().unzip();
    let rows =
        sqlx::query_as(AssertSqlSafe(sql)).bind(ids).bind(scores).bind(query.limit.unwrap_or(10).clamp(1, 50) as i64);
    let parsed = Query::parse(&q);
    let hit = |Row { head, text }| {
        let window = snippet::window(&text, &snippet::best_matches(&text, &parsed, true, SNIPPET_BYTES), SNIPPET_BYTES);
        MemoryHit { head, snippet: one_line(&text[window], usize::MAX) }
    };
    let hits = rows.fetch_all(&app.db).await?.into_iter().map(hit).collect();
    Ok(MemoryHits { hits, mode: if by_meaning.is_some() { Mode::Hybrid } else { Mode::Keyword } })
}

/// Any word may match. A rare one counts for more, and one in the slug or the description counts twice.
async fn by_words(app: &App, from: &Viewpoint, q: &str) -> Result<HashMap<i32, f32>> {
    let terms: Vec<&str> =
        q.split(|c: char| !c.is_alphanumeric()).filter(|term| !term.is_empty()).take(MOST_TERMS).collect();
    // Scripts without spaces have no words to match, so a term that is not ASCII is also looked for as it stands.
    let sql = "
        with visible as (select id, words, description, content from memories_from($1, $2) where archived_at is null),
        terms as materialized (
            select term, plainto_tsquery('english', term) as word, octet_length(term) > length(term) as is_literal
            from (select distinct lower(unnest($3::text[])) as term) t where length(to_tsvector('english', term)) > 0
        ),
        matches as (
            select m.id, case when ts_filter(m.words, '{a}') @@ word then 2 else 1 end as weight, count(*) over (partition by term) as holders
            from visible m, terms
            where m.words @@ word or is_literal and strpos(lower(description || ' ' || content), term) > 0
               or exists (select from memory_entries e where e.memory = m.id and e.words @@ word)
        )
        select id, sum(weight * ln(1 + (select count(*) from visible)::float / holders))::real from matches group by id";
    let scores = sqlx::query_as(sql).bind(&from.repo).bind(&from.machine).bind(terms).fetch_all(&app.db).await?;
    Ok(scores.into_iter().collect())
}

/// Each memory's similarity to a text, unless no model answers.
async fn by_meaning(app: &App, from: &Viewpoint, text: String, purpose: Purpose) -> Result<Option<HashMap<i32, f32>>> {
    let embedded = tokio::time::timeout(PATIENCE, crate::search::embed(app, vec![text], purpose)).await;
    let Some((model, Some(wanted))) = embedded.ok().and_then(Result::ok).map(|(model, mut one)| (model, one.pop()))
    else {
        return Ok(None);
    };
    let _ = tokio::time::timeout(PATIENCE, tokio::spawn(embed_missing(app.clone(), model.clone()))).await;
    let sql = "select id, vector from memories_from($1, $2) where archived_at is null and vector_model = $3";
    let rows: Vec<(i32, Vec<u8>)> =
        sqlx::query_as(sql).bind(&from.repo).bind(&from.machine).bind(model).fetch_all(&app.db).await?;
    let vectors = rows.into_iter().map(|(id, bytes)| (id, Vector::from_bytes(&bytes)));
    let comparable = vectors.filter(|(_, vector)| vector.width() == wanted.width());
    Ok(Some(comparable.map(|(id, vector)| (id, vector.similarity(&wanted))).collect()))
}

/// What of a memory is embedded.
const GIST: &str = "description || E'\\n' || left(content, 1000)";

async fn embed_missing(app: App, model: String) -> Result<()> {
    let sql = format!(
        "select id, {GIST} from memories where archived_at is null and vector_model is distinct from $1 order by id desc"
    );
    let missing: Vec<(i32, String)> = sqlx::query_as(AssertSqlSafe(sql)).bind(model).fetch_all(&app.db).await?;
    for batch in missing.chunks(8) {
        let texts = batch.iter().map(|(_, text)| text.clone()).collect();
        let Ok((model, vectors)) = crate::search::embed(&app, texts, Purpose::Passage).await else { break };
        for ((id, text), vector) in batch.iter().zip(vectors) {
            let sql = format!("update memories set vector_model = $2, vector = $3 where id = $1 and {GIST} = $4");
            sqlx::query(AssertSqlSafe(sql))
                .bind(id)
                .bind(&model)
                .bind(vector.to_bytes())
                .bind(text)
                .execute(&app.db)
                .await?;
        }
    }
    Ok(())
}

/// Up to three memories that are seen together with this one and seem to say the same.
pub(super) async fn near_duplicates(app: &App, memory: &MemoryRef) -> Result<Vec<NearDuplicate>> {
    let sql = format!("select coalesce(repo_hash, 'all'), machine_tag, {GIST} from memories where id = $1");
    let (repo, machine, gist) = sqlx::query_as(AssertSqlSafe(sql)).bind(memory.id).fetch_one(&app.db).await?;
    let from = Viewpoint { repo, machine };
    let by_meaning = by_meaning(app, &from, gist, Purpose::Passage).await?.unwrap_or_default();
    let alike: Vec<i32> =
        by_meaning.into_iter().filter(|&(_, similarity)| similarity >= SAME_MEANING).map(|(id, _)| id).collect();
    let sql = "select m.memory_id, m.slug, m.description
               from memories own, memories_from($1, $2) m,
               lateral (select length(strip(m.words) || strip(own.words)) as either) u,
               lateral (select (length(m.words) + length(own.words) - either)::real / greatest(either, 1) as shared) s
               where own.id = $3 and m.id <> own.id and m.archived_at is null
                 and (shared >= $4 or m.id = any($5) or m.content = own.content and m.form = 'note')
               order by shared desc limit 3";
    let query = sqlx::query_as(sql).bind(&from.repo).bind(&from.machine).bind(memory.id).bind(SAME_WORDS).bind(alike);
    let found = query.fetch_all(&app.db).await?.into_iter();
    Ok(found.map(|(memory_id, slug, description)| NearDuplicate { memory_id, slug, description }).collect())
}
