//! The list of sessions, with its filters and order in the address.

use kcap_api::{SessionQuery, overview::Choices};
use kcap_server::{overview, sessions};

use super::{period::Period, table};
use crate::prelude::*;

const ROWS: usize = 50;

#[derive(Template)]
#[template(path = "sessions.html")]
struct Sessions {
    visit: Visit,
    choices: Choices,
    total: i64,
    rows: Markup,
    pager: Markup,
}

pub async fn page(State(app): State<App>, visit: Visit) -> Result<Page> {
    let (period, asked) = (Period::of(&visit, None)?, visit.parse::<SessionQuery>()?);
    let sort = asked.sort.or(Some(kcap_api::SessionOrder::Activity));
    let query = SessionQuery { limit: Some(ROWS as i64), since: period.since(), until: period.until(), sort, ..asked };
    let (found, choices) = tokio::try_join!(sessions::list(&app, query), overview::choices(&app))?;
    let (rows, pager) = (table::rows(&found.items, true)?, table::pager(&visit, ROWS, found.total as usize)?);
    Page::new("Sessions", &Sessions { visit, choices, total: found.total, rows, pager })
}

impl Sessions {
    /// The direction in which the list is sorted, if it is by this column.
    fn direction(&self, column: &str) -> Option<&'static str> {
        let is_ascending = (self.visit.get("reverse") == "true") != (column == "title");
        let is_current = self.visit.given("sort").as_deref().unwrap_or("activity") == column;
        is_current.then_some(if is_ascending { "ascending" } else { "descending" })
    }

    fn sorted_by(&self, column: &str) -> Visit {
        match self.direction(column) {
            Some(_) => self.visit.toggled("reverse", true),
            None => self.visit.with("sort", column).with("reverse", ""),
        }
    }
}
