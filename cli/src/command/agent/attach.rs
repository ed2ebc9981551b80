//! Following an agent's feed, and passing on what is typed. Leaving changes nothing for the agent.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    thread,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use console::{Term, style};
use kcap_api::{
    MessageId,
    hosting::{About, Answer, Ask, Entry, Feed, FeedQuery, Hosted, HostedState, SettingChange, TurnEnd},
};
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    answer, list,
    printer::{self, Printer},
    remote::Remote,
};
use crate::{client::Refused, command::tail::socket::Socket, output, show};

/// Where an attachment starts in a long feed.
pub const RECENT: i32 = -60;
/// Lines that follow each other this closely were pasted, and are one message.
const PASTE: Duration = Duration::from_millis(25);
const LONGEST_TYPED_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };
const KEYS: &str = "Enter sends. Ctrl-C cancels a turn, Ctrl-D leaves the agent running. Also /diff, /set and /stop.";

pub struct Attachment<'a> {
    remote: &'a Remote,
    hosted: Hosted,
    from: i32,
    json: bool,
    printer: Printer,
    /// Whether a person is typing.
    is_interactive: bool,
    /// The ask on the screen, and the values typed for its fields so far.
    asking: Option<(Ask, Vec<String>)>,
    /// The one message whose turn is wanted, and whether that has begun.
    only: Option<(MessageId, bool)>,
    last_end: Option<(MessageId, TurnEnd)>,
    last_reason: Option<String>,
    /// Whether the screen already says that the agent is ready.
    is_at_rest: bool,
    /// Whether Ctrl-C has been pressed in this turn.
    has_cancelled: bool,
}

impl<'a> Attachment<'a> {
    pub fn new(remote: &'a Remote, hosted: Hosted, from: i32, json: bool) -> Self {
        let (printer, asking, only, last_end, last_reason) = Default::default();
        let (is_interactive, is_at_rest, has_cancelled) = Default::default();
        Self {
            remote,
            hosted,
            from,
            json,
            printer,
            is_interactive,
            asking,
            only,
            last_end,
            last_reason,
            is_at_rest,
            has_cancelled,
        }
    }

    /// Prints one message's turn.
    pub async fn await_turn(mut self, message: MessageId) -> Result<ExitCode> {
        self.only = Some((message, false));
        self.follow().await
    }

    /// At a terminal, until the user leaves; otherwise until the agent has nothing left to do.
    pub async fn converse(mut self) -> Result<ExitCode> {
        self.is_interactive = io::stdin().is_terminal() && io::stdout().is_terminal() && !self.json;
        if !self.is_interactive {
            return self.follow().await;
        }
        show::note(KEYS);
        let (mut lines, mut interrupts) = (typed_lines(), signal(SignalKind::interrupt())?);
        let mut pages = self.pages();
        loop {
            let stays = tokio::select! {
                Some(page) = pages.recv() => self.show(page?).map(|()| true),
                line = lines.recv() => match line {
                    Some(line) => self.typed(with_pasted(line, &mut lines).await).await,
                    None => Ok(false),
                },
                _ = interrupts.recv() => self.interrupt().await,
            };
            match stays {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) if output::is_closed_pipe(&error) => return Err(error),
                Err(error) => output::error(&error),
            }
        }
        show::print(&format!("{}{}\n", self.printer.line_end(), list::parting(&self.hosted)))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn follow(mut self) -> Result<ExitCode> {
        let mut pages = self.pages();
        while let Some(page) = pages.recv().await.transpose()? {
            let is_current = !page.more;
            self.show(page)?;
            let wanted = self.only.as_ref().map(|(message, _)| message);
            let has_ended = wanted.is_some() && wanted == self.last_end.as_ref().map(|(message, _)| message);
            if has_ended || is_current && is_resting(&self.hosted) {
                break;
            }
        }
        let is_well = match self.last_end {
            Some((_, end)) => end == TurnEnd::Completed && (self.only.is_some() || self.hosted.reason.is_none()),
            None => self.only.is_none() && self.hosted.reason.is_none(),
        };
        Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The feed from `from` on, across lost connections and restarts of the server.
    fn pages(&self) -> mpsc::Receiver<Result<Feed>> {
        let (client, id, mut from) = (self.remote.client.clone(), self.hosted.id.clone(), self.from);
        let (sender, pages) = mpsc::channel(1);
        tokio::spawn(async move {
            let mut failures = 0;
            let read = async {
                loop {
                    match Socket::open(
                        &client,
                        &["api", "hosted", id.as_str(), "live"],
                        &FeedQuery { from: Some(from) },
                    )
                    .await
                    {
                        Ok(mut socket) => {
                            while let Some(page) = socket.next::<Feed>().await? {
                                (from, failures) = (page.next, 0);
                                sender.send(Ok(page)).await?;
                            }
                        }
                        Err(error) => match error.downcast_ref::<Refused>().map(|refused| refused.status.as_u16()) {
                            Some(404) => bail!("{id} has been removed"),
                            Some(400..500) => return Err::<(), _>(error),
                            _ if failures == 1 => show::note("The server is away; waiting for it"),
                            _ => {}
                        },
                    }
                    failures += 1;
                    sleep(Duration::from_millis(500)).await;
                }
            };
            if let Err(error) = read.await {
                let _ = sender.send(Err(error)).await;
            }
        });
        pages
    }

    fn show(&mut self, page: Feed) -> Result<()> {
        let mut shown = String::new();
        for item in &page.items {
            if let (Some((wanted, has_begun)), Entry::Prompt { message_id, .. }) = (&mut self.only, &item.entry) {
                *has_begun = message_id == wanted;
            }
            if self.only.as_ref().is_some_and(|(_, has_begun)| !has_begun) {
                continue;
            }
            if let Entry::TurnEnded { message_id, end, reason, .. } = &item.entry {
                (self.last_end, self.last_reason) = (Some((message_id.clone(), *end)), reason.clone());
                (self.has_cancelled, self.is_at_rest) = (false, false);
            }
            shown += &if self.json { format!("{}\n", json!(item)) } else { self.printer.entry(&item.entry) };
        }
        self.hosted = page.hosted;
        if !self.json && !page.more {
            if let Some(draft) = page.draft.filter(|_| self.only.as_ref().is_none_or(|(_, has_begun)| *has_begun)) {
                shown += &self.printer.draft(&draft);
            }
            let news = self.news();
            if !news.is_empty() {
                shown += &format!("{}{news}", self.printer.line_end());
            }
        }
        show::print(&shown)
    }

    /// What the agent's state calls for that is not on the screen yet.
    fn news(&mut self) -> String {
        let (mut news, oldest) = (String::new(), self.hosted.asks.first());
        if oldest.map(|ask| ask.id) != self.asking.as_ref().map(|(ask, _)| ask.id) {
            self.asking = oldest.map(|ask| (ask.clone(), Vec::new()));
            news.extend(oldest.map(|ask| printer::ask(ask, (!self.is_interactive).then_some(&self.hosted.id))));
            news.extend(self.is_interactive.then(|| self.cue()));
        }
        if let Some(reason) = self.hosted.reason.as_ref().filter(|_| self.hosted.reason != self.last_reason) {
            news += &format!("{} {}\n", style("!").red().bold(), show::cell(reason));
            self.last_reason = Some(reason.clone());
        }
        let was_at_rest = std::mem::replace(&mut self.is_at_rest, is_resting(&self.hosted));
        if self.is_interactive && self.is_at_rest && !was_at_rest {
            let is_ready = self.hosted.state == HostedState::Idle || self.hosted.resumable;
            news += &format!("{}\n", style(if is_ready { "· Your turn" } else { "· It cannot be resumed" }).dim());
        }
        news
    }

    /// What to type next for the ask on the screen.
    fn cue(&self) -> String {
        let hint = |text: &str| format!("  {}\n", style(text).dim());
        match &self.asking {
            Some((Ask { about: About::Question { fields, .. }, .. }, values)) => {
                let field = fields.get(values.len()).map_or_else(|| hint("Enter accepts"), printer::field);
                if values.is_empty() { field + &hint("/skip declines the question") } else { field }
            }
            Some(_) => hint("y, n or a number"),
            None => String::new(),
        }
    }

    /// Whether to stay.
    async fn interrupt(&mut self) -> Result<bool> {
        show::print("\n")?;
        if is_resting(&self.hosted) || std::mem::replace(&mut self.has_cancelled, true) {
            return Ok(false);
        }
        self.post(&["cancel"], &json!({})).await.map(|_| true)
    }

    async fn post(&self, route: &[&str], body: &impl serde::Serialize) -> Result<Hosted> {
        self.remote.post(self.hosted.id.as_str(), route, body).await
    }

    /// Whether to stay. A slash command that is not ours is the agent's.
    async fn typed(&mut self, line: String) -> Result<bool> {
        let id = self.hosted.id.clone();
        let is_whole = line.lines().all(|line| line.len() < LONGEST_TYPED_LINE);
        ensure!(is_whole, "not sent: the terminal cuts a line this long; pipe it to `kcap agent send {id} -`");
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["/stop"] => {
                self.hosted = self.post(&["stop"], &json!({})).await?;
                return Ok(false);
            }
            ["/diff"] => {
                list::diff(&self.remote.client.get(&["api", "hosted", id.as_str(), "diff"], &()).await?, false)?
            }
            ["/help"] => show::note(KEYS),
            ["/set"] => show::print(&list::settings(&self.hosted.settings))?,
            ["/set", setting, ref value @ ..] => {
                self.post(&["settings"], &SettingChange { id: setting.into(), value: value.join(" ") }).await?;
                show::note("Changed");
            }
            _ if self.answer(&line).await? => {}
            [] => {}
            _ => {
                if self.hosted.state == HostedState::Stopped {
                    self.post(&["resume"], &json!({ "environment": self.remote.environment() })).await?;
                }
                let is_next = is_resting(&self.hosted);
                if is_next {
                    // The feed shows it again.
                    let rows = |line: &str| console::measure_text_width(line).div_ceil(show::width()).max(1);
                    let _ = Term::stdout().clear_last_lines(line.lines().map(rows).sum());
                }
                if let Err(error) = self.remote.send(id.as_str(), None, line.clone()).await {
                    show::print(&format!("{}\n", output::safe(&line)))?;
                    return Err(error.context("not sent"));
                }
                if !is_next {
                    show::note("Queued until this turn is over");
                }
            }
        }
        Ok(true)
    }

    /// Whether the line was taken as an answer to the ask on the screen.
    async fn answer(&mut self, line: &str) -> Result<bool> {
        let Some((ask, values)) = &mut self.asking else { return Ok(false) };
        let answer = match &ask.about {
            _ if line.trim() == "/skip" => Some(Answer::Decline),
            About::Permission { options, .. } => answer::permission(options, line),
            About::Question { fields, .. } => {
                values.push(line.into());
                if values.len() < fields.len() {
                    return show::print(&self.cue()).map(|()| true);
                }
                Some(answer::values(fields, &std::mem::take(values)))
            }
        };
        let (Some(answer), ask) = (answer, ask.id.to_string()) else { return Ok(false) };
        if let Err(error) = self.post(&["asks", &ask], &answer).await {
            output::error(&error);
            show::print(&self.cue())?;
        }
        Ok(true)
    }
}

/// Whether nothing happens until somebody acts.
fn is_resting(hosted: &Hosted) -> bool {
    match hosted.state {
        HostedState::Idle => hosted.queue.is_empty(),
        state => !state.is_live(),
    }
}

fn typed_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    lines
}

async fn with_pasted(mut text: String, lines: &mut mpsc::UnboundedReceiver<String>) -> String {
    while let Ok(Some(line)) = timeout(PASTE, lines.recv()).await {
        text.extend(["\n", &line]);
    }
    text
}
