//! A person's decisions about lessons: promoting, rewording, dismissing and merging them.

use kcap_api::{
    Repo, Vendor,
    evals::Category,
    knowledge::{Curation, Lesson, LessonId, LessonPair, LessonStatus, SkillId, Target},
    text::one_line,
};
use sqlx::{PgConnection, QueryBuilder, types::Json};

use super::{
    LONGEST_LESSON,
    lessons::{lesson, unknown},
};
use crate::{ApiError, App, Result, sessions::Filter};

#[derive(sqlx::FromRow)]
struct Row {
    repo_hash: Option<String>,
    everywhere: bool,
    category: Category,
    status: LessonStatus,
    text: String,
    curated_text: Option<String>,
    targets: Json<Vec<Target>>,
    skill: Option<SkillId>,
}

/// The subject of an operation that was applied before.
pub(super) async fn applied(db: &mut PgConnection, operation: Option<&String>) -> Result<Option<String>> {
    Ok(sqlx::query_scalar("select subject from knowledge_operations where id = md5($1)")
        .bind(operation)
        .fetch_optional(db)
        .await?)
}

pub(super) async fn note_applied(db: &mut PgConnection, operation: Option<&String>, subject: &str) -> Result<()> {
    let sql = "insert into knowledge_operations select md5($1), $2 where $1 is not null";
    sqlx::query(sql).bind(operation).bind(subject).execute(db).await?;
    Ok(())
}

pub(super) fn reused_operation() -> ApiError {
    ApiError::conflict("that operation_id was used for something else; send a new one")
}

async fn revise(db: &mut PgConnection, skills: [Option<&SkillId>; 2]) -> Result<()> {
    let sql = "update skills set revision = revision + 1 where id in ($1, $2)";
    sqlx::query(sql).bind(skills[0]).bind(skills[1]).execute(db).await?;
    Ok(())
}

/// Starts a lesson that a person wrote.
async fn write_new(db: &mut PgConnection, repo: Option<&str>, text: &str) -> Result<LessonId> {
    let filter = Filter { repo, ..Filter::default() };
    let mut repo = None;
    if !filter.is_everything() {
        let mut sql =
            QueryBuilder::new("select distinct repo_owner, repo_name from sessions s where repo_hash is not null");
        filter.push(&mut sql);
        let found: Vec<(String, String)> = sql.build_query_as().fetch_all(&mut *db).await?;
        let mut repos: Vec<_> = found.iter().map(|(owner, name)| Repo::new(owner, name)).collect();
        repos.sort();
        repos.dedup_by(|a, b| a.hash == b.hash);
        repo = repos.pop().filter(|_| repos.is_empty());
        if repo.is_none() {
            return Err(ApiError::bad_request("`repo` must name one repository that has a recorded session"));
        }
    }
    let sql =
        "insert into lessons (repo_hash, repo, category, curated_text) values ($1, $2, 'custom', $3) returning id";
    let insert =
        sqlx::query_scalar(sql).bind(repo.as_ref().map(|repo| &repo.hash)).bind(repo.as_ref().map(Repo::to_string));
    Ok(insert.bind(text).fetch_one(db).await?)
}

pub async fn curate(app: &App, change: Curation) -> Result<Lesson> {
    let text = change.curated_text.as_ref().map(|text| one_line(&app.redactor().text(text), usize::MAX));
    if text.as_ref().is_some_and(|text| !(1..=LONGEST_LESSON).contains(&text.chars().count())) {
        return Err(ApiError::bad_request(format!(
            "a lesson is 1 to {LONGEST_LESSON} characters; keep longer advice as a memory"
        )));
    }
    let _alone = app.intelligence.clustering.lock().await;
    let mut tx = app.db.begin().await?;
    let named = change.curation_key.map(|key| key.cluster_id);
    if let Some(subject) = applied(&mut tx, change.operation_id.as_ref()).await?.map(LessonId) {
        return if named.is_none_or(|named| named == subject) {
            lesson(app, &subject).await
        } else {
            Err(reused_operation())
        };
    }
    let id = match (named, &text) {
        (Some(id), _) => id,
        (None, Some(text)) => write_new(&mut tx, change.repo.as_deref(), text).await?,
        (None, None) => {
            return Err(ApiError::bad_request("name a lesson in `curation_key`, or give a new one's `curated_text`"));
        }
    };
    let sql = "select repo_hash, everywhere, category, status, text, curated_text, to_jsonb(targets) as targets, skill from lesson_view where id = $1";
    let row: Row = sqlx::query_as(sql).bind(&id).fetch_optional(&mut *tx).await?.ok_or_else(|| unknown(&id))?;

    let (status, category) = (change.status.unwrap_or(row.status), change.category.unwrap_or(row.category));
    let (everywhere, is_promoted) = (change.everywhere.unwrap_or(row.everywhere), status == LessonStatus::Promoted);
    let mut targets = change
        .target_kinds
        .unwrap_or_else(|| if is_promoted && row.targets.is_empty() { vec![Target::Injection] } else { row.targets.0 });
    targets.sort();
    targets.dedup();
    if is_promoted && targets.is_empty() {
        return Err(ApiError::bad_request("a promoted lesson needs at least one way to reach agents"));
    }
    if is_promoted && !everywhere && row.repo_hash.is_none() {
        return Err(ApiError::bad_request(
            "this lesson belongs to no repository; promote it for every repository, or not at all",
        ));
    }
    let skill = match row.skill.clone() {
        _ if !targets.contains(&Target::Skill) => None,
        Some(skill) if (category, everywhere) == (row.category, row.everywhere) => Some(skill),
        _ => {
            let sql = "insert into skills (repo_hash, category) values ($1, $2)
                       on conflict (repo_hash, category) do update set category = $2 returning id";
            Some(
                sqlx::query_scalar(sql)
                    .bind(row.repo_hash.filter(|_| !everywhere))
                    .bind(category)
                    .fetch_one(&mut *tx)
                    .await?,
            )
        }
    };
    let curated = text.or(row.curated_text).or(is_promoted.then_some(row.text));
    let vendors = change
        .applies_to_vendors
        .map(|vendors| vendors.iter().map(|vendor: &Vendor| vendor.as_str().to_lowercase()).collect::<Vec<_>>());
    let reason = change.reason.map(|reason| one_line(&app.redactor().text(&reason), 500));
    let sql = "update lessons set (status, category, everywhere, targets, skill, curated_text, vendors, reason)
               = ($2, $3, $4, $5, $6, $7, coalesce($8, vendors), nullif(coalesce($9, reason), '')) where id = $1";
    let update = sqlx::query(sql).bind(&id).bind(status).bind(category).bind(everywhere);
    let update = update.bind(targets.iter().map(<&str>::from).collect::<Vec<_>>()).bind(&skill);
    update.bind(curated).bind(vendors).bind(reason).execute(&mut *tx).await?;
    revise(&mut tx, [row.skill.as_ref(), skill.as_ref()]).await?;
    note_applied(&mut tx, change.operation_id.as_ref(), &id.0).await?;
    tx.commit().await?;
    lesson(app, &id).await
}

/// Moves one lesson's facts to another, whose wording and status stay as they are.
pub async fn merge(app: &App, pair: LessonPair) -> Result<Lesson> {
    let _alone = app.intelligence.clustering.lock().await;
    let (survivor, absorbed) = (lesson(app, &pair.survivor_uid).await?, lesson(app, &pair.absorbed_uid).await?);
    if survivor.cluster_id == absorbed.cluster_id || !(survivor.everywhere || survivor.repo_hash == absorbed.repo_hash)
    {
        return Err(ApiError::bad_request("a merge takes two different lessons of one repository"));
    }
    if absorbed.status == LessonStatus::Promoted && survivor.status != LessonStatus::Promoted {
        return Err(ApiError::conflict("that would withdraw a promoted lesson; make it the survivor"));
    }
    let mut tx = app.db.begin().await?;
    // Under new ids, the moved facts come after the survivor's first, which gives it its wording.
    let sql = "update facts set lesson = $1, id = default where lesson = $2";
    sqlx::query(sql).bind(&survivor.cluster_id).bind(&absorbed.cluster_id).execute(&mut *tx).await?;
    let removal = sqlx::query_scalar("delete from lessons where id = $1 returning skill").bind(&absorbed.cluster_id);
    let skill: Option<SkillId> = removal.fetch_one(&mut *tx).await?;
    revise(&mut tx, [skill.as_ref(), None]).await?;
    tx.commit().await?;
    lesson(app, &survivor.cluster_id).await
}

/// Never proposes this pair again.
pub async fn keep_apart(app: &App, pair: &LessonPair) -> Result<()> {
    tokio::try_join!(lesson(app, &pair.survivor_uid), lesson(app, &pair.absorbed_uid))?;
    let insert = sqlx::query("insert into distinct_lessons values ($1, $2) on conflict do nothing");
    insert.bind(&pair.survivor_uid).bind(&pair.absorbed_uid).execute(&app.db).await?;
    Ok(())
}
