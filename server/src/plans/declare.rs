//! Declaring the documents that a session works from.

use kcap_api::{
    SessionId, Time,
    plans::{Declaration, Declared, DocumentKind, MAX_DOCUMENT_BYTES},
    text::one_line,
};
use sha2::{Digest, Sha256};
use sqlx::PgConnection;

use super::{
    read::{self, Row},
    writer::{Target, Writer},
};
use crate::{ApiError, App, Result};

const LONGEST_PATH: usize = 4096;

/// A document as it is stored. Its texts are redacted.
pub(super) struct Stored {
    key: String,
    kind: DocumentKind,
    path: Option<String>,
    /// A path, and its key.
    argues_from: Option<(String, String)>,
    content_hash: String,
    content: Option<String>,
    at: Time,
}

fn key(workspace: &str, path: &str) -> String {
    hex::encode(&Sha256::digest(format!("{workspace}\n{path}"))[..8])
}

impl Stored {
    /// A session's plan-mode document, of which it has one.
    pub fn plan_mode(session: &SessionId, path: Option<String>, text: &str, at: Time) -> Self {
        Self {
            key: key(&session.key(), ""),
            kind: DocumentKind::Plan,
            path,
            argues_from: None,
            content_hash: hex::encode(Sha256::digest(text)),
            content: (text.len() <= MAX_DOCUMENT_BYTES).then(|| text.to_owned()),
            at,
        }
    }

    fn title(&self) -> String {
        let mut lines = self.content.iter().flat_map(|text| text.trim_start_matches('\u{feff}').lines());
        let heading =
            lines.clone().take(40).find(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#'));
        let title = heading.or(self.path.as_deref()).or_else(|| lines.find(|line| !line.trim().is_empty()));
        one_line(title.unwrap_or("Plan"), 120)
    }

    /// Says whether the plan did not have it before.
    pub async fn save(&self, db: &mut PgConnection, plan: i32, session: i32) -> Result<bool> {
        let sql = "insert into plan_documents as d
                       (plan, document_key, session, kind, title, path, argues_from, argues_from_key, content_hash, content, declared_at)
                   values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
                   on conflict (plan, document_key) do update set
                       (session, kind, title, content_hash, content) = ($3, $4, $5, $9, $10),
                       argues_from = coalesce($7, d.argues_from), argues_from_key = coalesce($8, d.argues_from_key),
                       version = d.version + (d.content_hash <> $9)::integer
                   returning xmax = 0";
        let (argues_from, argues_from_key) = self.argues_from.clone().unzip();
        let query = sqlx::query_scalar(sql).bind(plan).bind(&self.key).bind(session).bind(self.kind).bind(self.title());
        let query = query.bind(&self.path).bind(argues_from).bind(argues_from_key).bind(&self.content_hash);
        Ok(query.bind(&self.content).bind(self.at).fetch_one(db).await?)
    }
}

pub async fn declare(app: &App, asked: Declaration) -> Result<Declared> {
    let check = |is_good: bool, rule: &str| if is_good { Ok(()) } else { Err(ApiError::bad_request(rule)) };
    let is_hash = asked.content_hash.len() == 64 && asked.content_hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    check(is_hash, "`content_hash` must be the file's SHA-256, in hex")?;
    let mut names = [Some(&asked.path), asked.argues_from.as_ref(), asked.work_item_id.as_ref()].into_iter().flatten();
    check(names.all(|name| (1..=LONGEST_PATH).contains(&name.len())), "a path or an id must have 1 to 4,096 bytes")?;
    let fits = asked.content.as_ref().is_none_or(|content| content.len() <= MAX_DOCUMENT_BYTES);
    check(fits, "`content` is over 256 KB; leave it out to declare the document by its hash")?;

    let redact = |text: &str| app.redactor().text(text).into_owned();
    let workspace = asked.workspace_root.as_deref().unwrap_or(asked.session_id.as_str());
    let document = Stored {
        key: key(workspace, &asked.path),
        kind: asked.kind,
        path: Some(redact(&asked.path)),
        argues_from: asked.argues_from.as_deref().map(|path| (redact(path), key(workspace, path))),
        content_hash: asked.content_hash.to_ascii_lowercase(),
        content: asked.content.as_deref().map(redact),
        at: Time::now(),
    };
    let mut writer = Writer::begin(app, &asked.session_id).await?;
    let known = match &asked.plan_id {
        Some(plan_id) => Some(read::find(writer.write.db(), plan_id).await?),
        None => home_of(&mut writer, &document).await?,
    };
    let plan = writer.target(known.as_ref()).await?;
    if let Some(work_item) = &asked.work_item_id {
        let sql = "update plans set work_item_id = $2 where id = $1";
        sqlx::query(sql).bind(plan.id).bind(redact(work_item)).execute(writer.write.db()).await?;
    }
    store(writer, plan, document, asked.is_refresh).await
}

/// Stores a plan that is in no file.
pub async fn declare_text(app: &App, session: &SessionId, text: &str) -> Result<Declared> {
    let mut writer = Writer::begin(app, session).await?;
    let document = Stored::plan_mode(&writer.session.session_id, None, &app.redactor().text(text), Time::now());
    let known = home_of(&mut writer, &document).await?;
    let plan = writer.target(known.as_ref()).await?;
    store(writer, plan, document, false).await
}

async fn store(mut writer: Writer, plan: Target, document: Stored, is_refresh: bool) -> Result<Declared> {
    let created = document.save(writer.write.db(), plan.id, writer.session.id).await?;
    if created || !is_refresh {
        writer.attach(&plan).await?;
    }
    writer.commit(&plan).await?;
    Ok(Declared { plan_id: plan.plan_id, document_key: document.key, created })
}

/// The plan that has the document or its kin, else the session's current plan if that still lacks one of its kind.
async fn home_of(writer: &mut Writer, document: &Stored) -> Result<Option<Row>> {
    let sql = "select p.plan_id, d.document_key = $1 and d.content_hash = $3 or exists (select from plan_sessions where plan = p.id and session = $4)
               from plan_documents d join plans p on p.id = d.plan
               where p.read_from is null and (d.document_key in ($1, $2) or d.argues_from_key = $1)
               order by d.document_key = $1 desc, d.declared_at desc limit 1";
    let query = sqlx::query_as(sql).bind(&document.key).bind(document.argues_from.as_ref().map(|(_, key)| key));
    let kin: Option<(String, bool)> =
        query.bind(&document.content_hash).bind(writer.session.id).fetch_optional(writer.write.db()).await?;
    if let Some((plan_id, is_same_work)) = kin {
        let plan = read::find(writer.write.db(), &plan_id).await?;
        // A name such as PLAN.md is used again for new work once the old is done.
        if is_same_work || !is_finished(writer, &plan).await? {
            return Ok(Some(plan));
        }
    }
    let Some(plan) = writer.plan(None).await? else { return Ok(None) };
    // The session's own list is filled in from its transcript either way, so its id carries on.
    if plan.read_from.is_some() {
        return Ok(Some(plan));
    }
    let sql = "select exists (select from plan_documents where plan = $1 and kind = $2)";
    let has_one: bool = sqlx::query_scalar(sql).bind(plan.id).bind(document.kind).fetch_one(writer.write.db()).await?;
    Ok(if has_one || is_finished(writer, &plan).await? { None } else { Some(plan) })
}

async fn is_finished(writer: &mut Writer, plan: &Row) -> Result<bool> {
    Ok(read::progress(&read::tasks(writer.write.db(), plan.tasks_from).await?).finished)
}
