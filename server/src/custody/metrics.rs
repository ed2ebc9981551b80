//! The server's numbers, in Prometheus's text format.

use std::{
    fmt::{Display, Write},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};

use crate::{App, Result, status};

/// The upper bounds of the histogram of answer times, in seconds.
const BOUNDS: [f64; 7] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, f64::INFINITY];

/// Since the server started.
#[derive(Default)]
pub(crate) struct Counters {
    /// By the first digit of their status, from 1.
    responses: [AtomicU64; 5],
    answered_within: [AtomicU64; BOUNDS.len()],
    answering_micros: AtomicU64,
    pub received_bytes: AtomicU64,
}

pub(crate) async fn count_request(State(app): State<App>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let response = next.run(request).await;
    let (counters, took) = (&app.custody.counters, began.elapsed());
    counters.responses[usize::from(response.status().as_u16() / 100).clamp(1, 5) - 1].fetch_add(1, Relaxed);
    counters.answering_micros.fetch_add(took.as_micros() as u64, Relaxed);
    for (_, count) in BOUNDS.iter().zip(&counters.answered_within).filter(|(bound, _)| took.as_secs_f64() <= **bound) {
        count.fetch_add(1, Relaxed);
    }
    response
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// Each sample follows the family's name with its suffix and labels.
    fn family<V: Display>(
        &mut self,
        kind: &str,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, V)>,
    ) {
        let _ = writeln!(self.0, "# HELP kcap_{name} {help}\n# TYPE kcap_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(self.0, "kcap_{name}{labels} {value}");
        }
    }

    fn single(&mut self, kind: &str, name: &str, help: &str, value: impl Display) {
        self.family(kind, name, help, [(String::new(), value)]);
    }
}

/// For values that need no escaping: versions, numbers and agents' ids.
fn label(name: &str, value: impl Display) -> String {
    format!("{{{name}=\"{value}\"}}")
}

pub async fn metrics(app: &App) -> Result<String> {
    let (status, counters, mut out) = (status::status(app).await?, &app.custody.counters, Exposition::default());
    let sql = "select pg_database_size(current_database()), (select coalesce(sum(records), 0) from sources)";
    let (database_bytes, records): (i64, i64) = sqlx::query_as(sql).fetch_one(&app.db).await?;
    let rebuilding = status.rebuild.map_or(0, |rebuild| rebuild.sessions_total - rebuild.sessions_done);
    for (name, help, value) in [
        ("start_time_seconds", "When the server started.", status.started_at.0.as_second()),
        ("events", "Events in all sessions.", status.events),
        ("records", "Records in the archive.", records),
        ("unread_records", "Records that are archived but not understood.", status.unread_records),
        ("archive_bytes", "The archive's records, compressed.", status.archive_bytes),
        ("database_bytes", "The whole database.", database_bytes),
        ("sessions_to_rebuild", "Sessions waiting to be derived again.", rebuilding),
    ] {
        out.single("gauge", name, help, value);
    }
    out.family("gauge", "build_info", "The server's version.", [(label("version", &status.version), 1)]);
    let agents = || status.agents.iter().map(|agent| (label("agent", agent.vendor.as_str()), agent));
    out.family("gauge", "sessions", "Stored sessions.", agents().map(|(label, agent)| (label, agent.sessions)));
    let activity = agents().map(|(label, agent)| (label, agent.last_recorded_at.0.as_second()));
    out.family("gauge", "last_activity_seconds", "When an agent's latest event happened.", activity);
    let pending = [("keyword", status.pending.keyword), ("vectors", status.pending.vectors)];
    let pending = pending.map(|(index, count)| (label("index", index), count));
    out.family("gauge", "index_pending", "What is stored and not yet indexed.", pending);

    out.single("counter", "ingest_bytes_total", "Bytes of records received.", counters.received_bytes.load(Relaxed));
    let responses = (1..).zip(&counters.responses);
    let responses = responses.map(|(class, count)| (label("status", format_args!("{class}xx")), count.load(Relaxed)));
    out.family("counter", "http_responses_total", "Answers, by class of status.", responses);
    let within = counters.answered_within.each_ref().map(|count| count.load(Relaxed) as f64);
    let bucket = |bound: f64| format!("_bucket{}", label("le", bound).replace("inf", "+Inf"));
    let totals = [
        ("_sum".to_owned(), counters.answering_micros.load(Relaxed) as f64 / 1e6),
        ("_count".to_owned(), within[BOUNDS.len() - 1]),
    ];
    let samples = BOUNDS.map(bucket).into_iter().zip(within).chain(totals);
    out.family("histogram", "http_response_seconds", "Time until an answer began.", samples);
    Ok(out.0)
}
