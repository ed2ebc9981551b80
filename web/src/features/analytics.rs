//! The SQL console.

use kcap_api::analytics::{Schema, SqlQuery, SqlResult};
use kcap_server::{analytics, memories};

use crate::prelude::*;

pub const LINKS: &[Link] = &[Link { group: Group::Analysis, label: "SQL", path: "/sql", icon: "sql" }];

const MOST_ROWS: f64 = 1000.0;

pub fn routes() -> Router<App> {
    Router::new().route("/sql", get(console))
}

#[derive(Template)]
#[template(path = "analytics/console.html")]
struct Console {
    schema: Schema,
    /// Each repository's hash and name.
    repos: Vec<(String, String)>,
    result: Option<SqlResult>,
    /// Whether each of the result's columns holds numbers.
    numeric: Vec<bool>,
    refusal: Option<String>,
    visit: Visit,
}

/// The statement is in the address, so a query can be bookmarked.
async fn console(State(app): State<App>, visit: Visit) -> Result<Page> {
    let (mut result, mut refusal) = (None, None);
    if let Some(sql) = visit.given("sql") {
        let query = SqlQuery { sql, repos: visit.given("repo").map(|repo| vec![repo]), max_rows: Some(MOST_ROWS) };
        match analytics::query(&app, query).await {
            Err(error) if error.status.is_client_error() => refusal = Some(error.message),
            answer => result = Some(answer?),
        }
    }
    let numeric =
        result.iter().flat_map(|result| (0..result.columns.len()).map(|place| result.is_numeric(place))).collect();
    let (schema, repos) = (analytics::schema(&app).await?, memories::repositories(&app).await?);
    Page::new("SQL", &Console { schema, repos, result, numeric, refusal, visit })
}
