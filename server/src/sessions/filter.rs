//! Choosing sessions, in the same way for lists, search and usage.

use kcap_api::{Time, Vendor};
use sqlx::{Postgres, QueryBuilder};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Filter<'a> {
    /// A hash, `owner/name`, a name, an absolute folder, or `all`.
    pub repo: Option<&'a str>,
    pub vendor: Option<&'a Vendor>,
    pub branch: Option<&'a str>,
    /// Sessions that called this model.
    pub model: Option<&'a str>,
    /// Sessions that edited a path containing this.
    pub edited: Option<&'a str>,
    /// Sessions that read or edited a path containing this.
    pub touched: Option<&'a str>,
    /// Sessions whose span touches this period.
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// A form sends a field that was left blank as an empty value.
fn given(value: Option<&str>) -> Option<&str> {
    value.map(str::trim).filter(|value| !value.is_empty())
}

impl Filter<'_> {
    fn repo(&self) -> Option<&str> {
        given(self.repo).filter(|repo| !repo.eq_ignore_ascii_case("all"))
    }

    pub fn is_everything(&self) -> bool {
        let texts = [self.repo(), given(self.branch), given(self.model), given(self.edited), given(self.touched)];
        texts.iter().all(Option::is_none) && self.vendor.is_none() && self.since.or(self.until).is_none()
    }

    /// Appends `and ...` conditions on `s`, a row of `sessions` or `session_view`.
    pub fn push(&self, sql: &mut QueryBuilder<Postgres>) {
        match self.repo() {
            Some(folder) if folder.starts_with('/') => {
                sql.push(" and starts_with(s.cwd || '/', ")
                    .push_bind(format!("{}/", folder.trim_end_matches('/')))
                    .push(")");
            }
            Some(repo) => {
                sql.push(" and lower(").push_bind(repo).push(
                    ") in (s.repo_hash, lower(s.repo_name), lower(s.repo_owner || '/' || s.repo_name),
                           case when starts_with(s.repo_owner, 'local~') then 'local~/' || lower(s.repo_name) end)",
                );
            }
            None => {}
        }
        if let Some(vendor) = self.vendor {
            sql.push(" and s.vendor = lower(").push_bind(vendor).push(")");
        }
        if let Some(branch) = given(self.branch) {
            sql.push(" and (s.branch = ").push_bind(branch);
            sql.push(" or s.id in (select session from usage_slots where calls > 0 and branch = ")
                .push_bind(branch)
                .push("))");
        }
        if let Some(model) = given(self.model) {
            sql.push(" and s.id in (select session from usage_slots where calls > 0 and lower(model) = lower(")
                .push_bind(model)
                .push("))");
        }
        if let Some(path) = given(self.edited) {
            sql.push(" and s.id in (select session from edits where strpos(path, ").push_bind(path).push(") > 0)");
        }
        if let Some(path) = given(self.touched) {
            sql.push(" and s.id in (select session from edits where strpos(path, ").push_bind(path).push(
                ") > 0 union select t.session from events e join threads t on t.id = e.thread
                       where e.kind = 'tool_invocation' and e.action = 'read' and strpos(e.label, ",
            );
            sql.push_bind(path).push(") > 0)");
        }
        if let Some(since) = self.since {
            sql.push(" and s.last_activity_at >= ").push_bind(since);
        }
        if let Some(until) = self.until {
            sql.push(" and s.started_at < ").push_bind(until);
        }
    }
}
