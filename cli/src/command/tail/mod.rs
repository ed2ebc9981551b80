//! `kcap tail`.

mod printer;
pub mod socket;

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use kcap_api::{
    Session, SessionId, SessionPage, SessionQuery, StateFilter, Transcript, TranscriptQuery,
    status::Scope,
    stream::{Frame, FrameKind, StreamQuery},
};
use printer::Printer;
use socket::Socket;

use crate::{
    client::{Client, Refused},
    paths::Paths,
    show,
};

const ROUTE: [&str; 2] = ["api", "stream"];
/// More than the lines that are shown of an event can hold.
const SHOWN_BYTES: usize = 2000;
/// How many running sessions' last events come first.
const MOST_SESSIONS: i64 = 5;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap tail                  every session, as it happens
  kcap tail 3f2a9c1e -n 30   one session, from its last 30 events on
  kcap tail --json | jq '.events[]? | select(.is_error)'")]
pub struct Args {
    /// An id, or the start of one [default: every session]
    session: Option<SessionId>,
    /// How many earlier events to show first [default: 10 of one session, else 3 of each running one]
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(i32).range(0..=1000))]
    last: Option<i32>,
    /// Print the stream's frames, one line of JSON each, with whole texts
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        super::block_on(self.follow(paths))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn follow(&self, paths: &Paths) -> Result<()> {
        let mut client = Client::new(paths, Scope::Agent)?;
        let session_id = match &self.session {
            Some(id) => Some(session(&client, id).await?.session_id),
            None => None,
        };
        let max_bytes = (!self.json).then_some(SHOWN_BYTES);
        let mut query = StreamQuery { session_id, max_bytes, ..StreamQuery::default() };
        let mut socket = Socket::open(&client, &ROUTE, &query).await?;
        let mut printer = Printer::new(self.json);
        loop {
            while let Some(frame) = socket.next::<Frame>().await? {
                let (kind, cursor) = (frame.kind, frame.cursor.clone());
                // Reading the past only once the stream is open leaves no gap, and the printer drops the overlap.
                if query.cursor.is_none() || kind == FrameKind::Reset {
                    printer.print(frame.clone())?;
                    self.print_past(&client, &query, &frame, &mut printer).await?;
                } else if kind != FrameKind::Ready {
                    if let Some(id) =
                        frame.session_id.as_ref().filter(|id| kind == FrameKind::Events && !printer.knows(id))
                        && let Ok(session) = session(&client, id).await
                    {
                        printer.meet(session);
                    }
                    printer.print(frame)?;
                }
                if kind == FrameKind::Deleted && self.session.is_some() {
                    return Ok(());
                }
                query.cursor = Some(cursor);
            }
            show::note("Lost the server; waiting for it.");
            (client, socket) = reconnect(paths, &query).await?;
            show::note("Connected again.");
        }
    }

    async fn print_past(
        &self,
        client: &Client,
        query: &StreamQuery,
        first: &Frame,
        printer: &mut Printer,
    ) -> Result<()> {
        let (sessions, usual) = match &query.session_id {
            Some(id) => (vec![session(client, id).await?], 10),
            None => {
                let running =
                    SessionQuery { state: Some(StateFilter::Active), limit: Some(MOST_SESSIONS), ..Default::default() };
                (client.get::<SessionPage>(&["api", "sessions", "listing"], &running).await?.items, 3)
            }
        };
        if sessions.is_empty() {
            show::note("No session is running. Waiting for one; Ctrl-C stops.");
        }
        let count = self.last.unwrap_or(usual);
        let end = TranscriptQuery {
            offset: Some(-count),
            limit: Some(count),
            max_bytes: query.max_bytes,
            ..Default::default()
        };
        for session in sessions.into_iter().rev() {
            let past: Transcript =
                client.get(&["api", "sessions", session.session_id.as_str(), "transcript"], &end).await?;
            let frame = Frame { session_id: Some(past.session_id), ..first.clone() };
            printer.meet(session.clone());
            printer.print(Frame { kind: FrameKind::Events, events: past.events, ..frame.clone() })?;
            printer.print(Frame { kind: FrameKind::Session, session: Some(session), ..frame })?;
        }
        Ok(())
    }
}

async fn session(client: &Client, id: &SessionId) -> Result<Session> {
    client.get(&["api", "sessions", id.as_str()], &()).await
}

/// Tries until the server is back, perhaps on another port, or refuses.
async fn reconnect(paths: &Paths, query: &StreamQuery) -> Result<(Client, Socket)> {
    let mut pause = FIRST_RETRY;
    loop {
        tokio::time::sleep(pause).await;
        pause = LONGEST_RETRY.min(pause * 2);
        let Ok(client) = Client::new(paths, Scope::Agent) else { continue };
        match Socket::open(&client, &ROUTE, query).await {
            Ok(socket) => return Ok((client, socket)),
            Err(error) if error.downcast_ref::<Refused>().is_some_and(|refused| refused.status.is_client_error()) => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
}
