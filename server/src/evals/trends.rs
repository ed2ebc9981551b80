//! Scores and failing checks across sessions.

use kcap_api::{
    SessionId, Time,
    evals::{Category, EvalQuery, TrendGroup, TrendRow},
};
use serde::Serialize;
use sqlx::QueryBuilder;
use utoipa::ToSchema;

use crate::{App, Result, sessions::Filter};

fn filter(query: &EvalQuery) -> Filter<'_> {
    Filter { repo: query.repo.as_deref(), since: query.since, ..Filter::default() }
}

/// Weeks come newest first, and anything else with the most judged first.
pub async fn trends(app: &App, query: &EvalQuery) -> Result<Vec<TrendRow>> {
    let by = query.by.unwrap_or(TrendGroup::Week);
    let key = match by {
        TrendGroup::Repo => "project_of(s)",
        TrendGroup::Agent => "s.vendor",
        TrendGroup::Model => "s.model",
        TrendGroup::Week => {
            "to_char(date_trunc('week', coalesce(s.started_at, s.active_until) at time zone 'UTC'), 'YYYY-MM-DD')"
        }
    };
    let mut sql = QueryBuilder::new(format!(
        "with chosen as (select s.id, coalesce({key}, 'unknown') as key from sessions s where s.listed"
    ));
    filter(query).push(&mut sql);
    sql.push(
        "), scores as (select key, session, category, score from chosen join category_scores on session = id)
         select key, sessions, unchecked, failing_checks, coalesce(judged, 0) as judged, mean_score, coalesce(categories, '{}') as categories
         from (
             select key, count(*) as sessions, count(*) filter (where id not in (select session from checks)) as unchecked,
                    count(*) filter (where id in (select session from checks where verdict = 'fail')) as failing_checks
             from chosen group by key
         ) a left join (
             select key, count(*) as judged, round(avg(score), 2)::float8 as mean_score
             from (select key, avg(score) as score from scores group by key, session) each group by key
         ) b using (key) left join (
             select key, jsonb_object_agg(category, score) as categories
             from (select key, category, round(avg(score), 2) as score from scores group by key, category) each group by key
         ) c using (key) order by ",
    );
    sql.push(if by == TrendGroup::Week { "key desc" } else { "judged desc, sessions desc, key" });
    Ok(sql
        .push(" limit ")
        .push_bind(query.limit.unwrap_or(26).clamp(0, 500))
        .build_query_as()
        .fetch_all(&app.db)
        .await?)
}

#[derive(Serialize, ToSchema)]
pub(super) struct CategoryTrends {
    category_trends: Vec<CategoryTrend>,
}

#[derive(Serialize, ToSchema)]
struct CategoryTrend {
    category: Category,
    /// Oldest first.
    points: Vec<TrendPoint>,
}

#[derive(Clone, Serialize, ToSchema, sqlx::FromRow)]
struct TrendPoint {
    #[serde(skip)]
    category: Category,
    session_id: SessionId,
    session_slug: String,
    evaluated_at: Time,
    score: i32,
}

/// Each category's score in the sessions that were judged last.
pub(super) async fn by_category(app: &App, query: &EvalQuery) -> Result<CategoryTrends> {
    let mut sql = QueryBuilder::new(
        "select * from (
             select c.category, s.session_id, s.title as session_slug, c.evaluated_at, round(c.score)::int as score,
                    row_number() over (partition by c.category order by c.evaluated_at desc) as age
             from category_scores c join session_view s on s.id = c.session where c.evaluated_at >= ",
    );
    sql.push_bind(query.since.unwrap_or_default());
    Filter { since: None, ..filter(query) }.push(&mut sql);
    sql.push(") points where age <= ").push_bind(query.limit.unwrap_or(50)).push(" order by category, evaluated_at");
    let points: Vec<TrendPoint> = sql.build_query_as().fetch_all(&app.db).await?;
    let trends = points.chunk_by(|a, b| a.category == b.category);
    Ok(CategoryTrends {
        category_trends: trends
            .map(|points| CategoryTrend { category: points[0].category, points: points.to_vec() })
            .collect(),
    })
}
