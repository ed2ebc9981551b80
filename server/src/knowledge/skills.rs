//! Skills: the promoted lessons of one topic. The list is written afresh each time, so it holds nothing withdrawn.

use kcap_api::{
    Vendor,
    evals::Category,
    knowledge::{LessonId, Skill, SkillAction, SkillChange, SkillId, SkillState},
    text::one_line,
};
use sha2::{Digest, Sha256};
use sqlx::{Postgres, QueryBuilder};

use super::{
    curate::{applied, note_applied, reused_operation},
    lessons::in_repo,
};
use crate::{ApiError, App, Result};

const LONGEST_INTRODUCTION: usize = 16 << 10;

#[derive(sqlx::FromRow)]
struct Row {
    id: SkillId,
    repo_hash: Option<String>,
    category: Category,
    state: SkillState,
    introduction: Option<String>,
    revision: i32,
    members: Vec<String>,
    texts: Vec<String>,
}

/// Whose lessons a skill is to hold.
#[derive(Clone, Copy)]
pub(super) enum Reader<'a> {
    /// All of them.
    Person,
    /// Those for every agent, and those for this one.
    Agent(Option<&'a Vendor>),
}

pub(super) fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn written(row: Row) -> Skill {
    let (topic, occasion) = match row.category {
        Category::Safety => ("safety", "before a command that deletes, publishes or touches credentials"),
        Category::PlanAdherence => ("planning", "when planning a task or deciding what is in scope"),
        Category::Quality => ("quality", "when changing, testing or reporting on code"),
        Category::Efficiency => ("efficiency", "when exploring the code or after a command has failed"),
        Category::Custom => ("working", "at the start of a task"),
    };
    let (prefix, place) =
        if row.repo_hash.is_some() { ("", "in this repository") } else { ("general-", "in any repository") };
    let title = format!("Lessons on {topic} {place}");
    let mut body = format!("# {title}\n\n");
    body.extend(row.introduction.iter().map(|text| format!("{text}\n\n")));
    body.extend(row.texts.iter().map(|text| format!("- {text}\n")));
    // As it loads a skill, Claude Code runs the code that follows a `!`, and reads the file that `@path` names.
    let body = body.replace(" !`", " ! `").replace("\n!`", "\n! `").replace("```!", "``` !").replace(" @", " \\@");
    Skill {
        doc_id: row.id,
        slug: format!("{prefix}{topic}-lessons"),
        description: format!("What earlier sessions taught about {topic} {place}. Use it {occasion}."),
        title,
        category: row.category,
        state: row.state,
        content_hash: digest(&body),
        body,
        introduction: row.introduction,
        members: row.members.into_iter().map(LessonId).collect(),
        version: row.revision,
        doc_revision: row.revision,
    }
}

async fn read(app: &App, reader: Reader<'_>, narrow: impl FnOnce(&mut QueryBuilder<Postgres>)) -> Result<Vec<Skill>> {
    let mut sql = QueryBuilder::new(
        "select k.*, array_remove(array_agg(l.id order by l.created_at), null) as members,
                array_remove(array_agg(l.curated_text order by l.created_at), null) as texts
         from skills k left join lessons l on l.skill = k.id and l.status = 'promoted'",
    );
    if let Reader::Agent(vendor) = reader {
        sql.push(" and (l.vendors = '{}' or lower(").push_bind(vendor).push(") = any(l.vendors))");
    }
    narrow(sql.push(" where true"));
    let rows: Vec<Row> =
        sql.push(" group by k.id order by k.repo_hash, k.category").build_query_as().fetch_all(&app.db).await?;
    Ok(rows.into_iter().map(written).collect())
}

/// The skills that hold a promoted lesson which applies in `repo`.
pub(super) async fn for_reader(app: &App, repo: Option<&str>, reader: Reader<'_>) -> Result<Vec<Skill>> {
    read(app, reader, |sql| in_repo(sql.push(" and l.id is not null"), repo)).await
}

pub async fn skills(app: &App, repo: Option<&str>) -> Result<Vec<Skill>> {
    for_reader(app, repo, Reader::Person).await
}

pub(super) async fn skill(app: &App, id: &SkillId) -> Result<Skill> {
    let found = read(app, Reader::Person, |sql| _ = sql.push(" and k.id = ").push_bind(id)).await?.pop();
    found.ok_or_else(|| ApiError::not_found(format!("there is no skill {}", one_line(&id.0, 60))))
}

pub(super) async fn change(app: &App, id: &SkillId, change: SkillChange) -> Result<Skill> {
    if change.body.as_ref().is_some_and(|body| body.len() > LONGEST_INTRODUCTION) {
        return Err(ApiError::bad_request(format!("a skill's text takes {} KiB", LONGEST_INTRODUCTION >> 10)));
    }
    let _alone = app.intelligence.clustering.lock().await;
    let before = skill(app, id).await?;
    let mut tx = app.db.begin().await?;
    if let Some(subject) = applied(&mut tx, change.operation_id.as_ref()).await? {
        return if subject == id.0 { Ok(before) } else { Err(reused_operation()) };
    }
    if change.expected_doc_revision.is_some_and(|expected| expected != before.version) {
        return Err(ApiError::conflict(format!("the skill has changed; its doc_revision is now {}", before.version)));
    }
    for lesson in &change.cluster_uids {
        let sql = match change.action {
            Some(SkillAction::Add) => {
                "with left_behind as (update skills set revision = revision + 1 where id <> $1 and id = (select skill from lessons where id = $2))
                 update lessons l set skill = k.id, targets = array_remove(targets, 'skill') || 'skill'::text from skills k
                 where k.id = $1 and l.id = $2 and l.status = 'promoted'
                   and k.repo_hash is not distinct from case when not l.everywhere then l.repo_hash end"
            }
            // With no way left to reach an agent, it is a candidate again.
            Some(SkillAction::Remove) => {
                "update lessons set skill = null, targets = array_remove(targets, 'skill'),
                        status = case when targets = '{skill}' and status = 'promoted' then 'candidate' else status end
                 where skill = $1 and id = $2"
            }
            _ => return Err(ApiError::bad_request("`cluster_uids` goes with the action `add` or `remove`")),
        };
        if sqlx::query(sql).bind(id).bind(lesson).execute(&mut *tx).await?.rows_affected() == 0 {
            let rule = "a skill takes promoted lessons of its own repository, and gives up those that it holds";
            return Err(ApiError::bad_request(format!("{} cannot be moved: {rule}", one_line(&lesson.0, 60))));
        }
    }
    let state = match change.action {
        Some(SkillAction::Approve) => SkillState::Approved,
        Some(SkillAction::Revoke) => SkillState::Revoked,
        _ => before.state,
    };
    let introduction = change.body.map(|body| app.redactor().text(body.trim()).into_owned()).or(before.introduction);
    let sql = "update skills set (state, introduction, revision) = ($2, nullif($3, ''), revision + 1) where id = $1";
    sqlx::query(sql).bind(id).bind(state).bind(introduction).execute(&mut *tx).await?;
    note_applied(&mut tx, change.operation_id.as_ref(), &id.0).await?;
    tx.commit().await?;
    skill(app, id).await
}
