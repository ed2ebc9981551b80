//! Plan limits: the latest reading of each account's allowances.

use axum::{Json, extract::State, http::StatusCode};
use kcap_api::{limits::Limit, status::Scope, text::one_line};
use utoipa_axum::routes;

use crate::{ApiError, App, Result, Routes};

const MOST_READINGS: usize = 20;
const LONGEST_NAME: usize = 80;

pub(crate) fn routes(api: Routes) -> Routes {
    api.add(Scope::Agent, routes!(get_limits)).add(Scope::Record, routes!(post_limits))
}

/// The readings whose period is still running.
pub async fn current(app: &App) -> Result<Vec<Limit>> {
    let sql = "select * from plan_limits where resets_at > now() order by vendor, label, account, period";
    Ok(sqlx::query_as(sql).fetch_all(&app.db).await?)
}

async fn note(app: &App, limits: Vec<Limit>) -> Result<()> {
    if limits.len() > MOST_READINGS || limits.iter().any(|limit| !(0.0..=1000.0).contains(&limit.used_percent)) {
        let advice = format!("send at most {MOST_READINGS} readings, each with a used_percent from 0 to 1,000");
        return Err(ApiError::bad_request(advice));
    }
    // A session left idle goes on reporting what it last heard. Within a period, use only grows.
    let sql = "insert into plan_limits as old values ($1, $2, $3, $4, $5, $6)
               on conflict (vendor, account, period) do update
               set (label, used_percent, resets_at, seen_at) = (excluded.label, excluded.used_percent, excluded.resets_at, now())
               where (excluded.resets_at, excluded.used_percent) > (old.resets_at, old.used_percent)
                  or excluded.label <> old.label and (excluded.resets_at, excluded.used_percent) = (old.resets_at, old.used_percent)";
    let name = |text: &str| one_line(&app.redactor().text(text), LONGEST_NAME);
    for Limit { vendor, account, label, period, used_percent, resets_at, .. } in limits {
        let query = sqlx::query(sql).bind(vendor).bind(name(&account)).bind(name(&period)).bind(name(&label));
        query.bind(used_percent).bind(resets_at).execute(&app.db).await?;
    }
    Ok(())
}

/// Lists how much of each plan's allowance is used.
#[utoipa::path(get, path = "/api/limits", responses((status = 200, body = Vec<Limit>)))]
async fn get_limits(State(app): State<App>) -> Result<Json<Vec<Limit>>> {
    Ok(Json(current(&app).await?))
}

/// Takes readings. One that is older than the stored one changes nothing.
#[utoipa::path(post, path = "/api/limits", responses((status = 204)))]
async fn post_limits(State(app): State<App>, Json(limits): Json<Vec<Limit>>) -> Result<StatusCode> {
    note(&app, limits).await.map(|()| StatusCode::NO_CONTENT)
}
