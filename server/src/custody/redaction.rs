//! The user's own redaction rules: each is taken out of what is stored, and kept out of what is stored later.

use kcap_api::custody::{NewRedaction, Redacted, RedactionRule};
use sqlx::types::Json;

use super::{
    fingerprint::{ANCHOR_BYTES, Fingerprint},
    redactor::{MARKER, Rule, Rules},
    scrub,
    sweep::{Mode, sweep},
};
use crate::{ApiError, App, Result, app::INGEST_SLOTS};

const LONGEST_RULE: usize = 16 << 10;
const MOST_RULES_AT_ONCE: usize = 1000;

/// Returns once the secrets are gone from the archive, the indexes, and the files under them.
pub async fn add(app: &App, new: NewRedaction) -> Result<Redacted> {
    let rules = parse(&new)?;
    let compiled = Rules::new(&rules)?;
    if new.dry_run {
        return sweep(app, &compiled, Mode::Count).await;
    }
    let _alone = app.custody.redacting.lock().await;
    let mut tx = app.db.begin().await?;
    for Rule { pattern, fingerprints } in rules {
        sqlx::query("delete from redactions where pattern = $1").bind(&pattern).execute(&mut *tx).await?;
        let insert = sqlx::query("insert into redactions (id, pattern, fingerprints) values ($1, $2, $3)");
        insert.bind(hex::encode(rand::random::<[u8; 4]>())).bind(pattern).bind(fingerprints).execute(&mut *tx).await?;
    }
    tx.commit().await?;
    load(app).await?;
    // Records that were redacted under the old rules are stored before the sweep looks.
    drop(app.ingest_slots.acquire_many(INGEST_SLOTS).await);
    let found = sweep_due(app).await?;
    scrub::run(app.clone()).await?;
    Ok(found)
}

/// Refusals never repeat a secret.
fn parse(new: &NewRedaction) -> Result<Vec<Rule>> {
    let refuse = |why: String| Err(ApiError::bad_request(format!("{why}; nothing was changed")));
    let all = || new.secrets.iter().chain(&new.patterns);
    if !(1..=MOST_RULES_AT_ONCE).contains(&all().count()) {
        return refuse(format!("give 1 to {MOST_RULES_AT_ONCE} secrets or patterns"));
    }
    if all().any(|rule| rule.len() > LONGEST_RULE || rule.contains('\n')) {
        return refuse(format!("a secret or pattern is one line of at most {LONGEST_RULE} bytes"));
    }
    if new.secrets.iter().any(|secret| secret.len() < ANCHOR_BYTES || MARKER.contains(secret.as_str())) {
        return refuse(format!("a secret needs {ANCHOR_BYTES} bytes or more, and cannot be part of {MARKER}"));
    }
    let secret = |secret: &String| Rule { pattern: None, fingerprints: Json(Fingerprint::of_every_spelling(secret)) };
    let pattern = |pattern: &String| Rule { pattern: Some(pattern.clone()), fingerprints: Json(Vec::new()) };
    Ok(new.secrets.iter().map(secret).chain(new.patterns.iter().map(pattern)).collect())
}

pub(super) async fn load(app: &App) -> Result<()> {
    let rules: Vec<Rule> = sqlx::query_as("select pattern, fingerprints from redactions").fetch_all(&app.db).await?;
    app.custody.redactor.replace_rules(Rules::new(&rules)?);
    Ok(())
}

/// Applies the rules that are new, or that a crash or a restore left owing.
pub(super) async fn sweep_due(app: &App) -> Result<Redacted> {
    let sql = "select pattern, fingerprints from redactions where due";
    let rules: Vec<Rule> = sqlx::query_as(sql).fetch_all(&app.db).await?;
    if rules.is_empty() {
        return Ok(Redacted::default());
    }
    let found = sweep(app, &Rules::new(&rules)?, Mode::Replace).await?;
    // Even if nothing was found: text that was edited away earlier lingers in the files too.
    scrub::owe(&app.db).await?;
    sqlx::query("update redactions set due = false, swept_at = coalesce(swept_at, now())").execute(&app.db).await?;
    Ok(found)
}

pub async fn list(app: &App) -> Result<Vec<RedactionRule>> {
    Ok(sqlx::query_as("select * from redactions order by created_at, id").fetch_all(&app.db).await?)
}

/// What the rule replaced stays replaced.
pub async fn forget(app: &App, id: &str) -> Result<RedactionRule> {
    let _alone = app.custody.redacting.lock().await;
    let rule = sqlx::query_as("delete from redactions where id = $1 returning *").bind(id).fetch_optional(&app.db);
    let rule = rule.await?.ok_or_else(|| ApiError::not_found("there is no such rule; see `kcap redact --list`"))?;
    load(app).await?;
    Ok(rule)
}
