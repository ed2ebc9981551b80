//! Declaring a tool.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::{FutureExt, future::BoxFuture};
use reqwest::Method;
use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::{Value, json};

use super::{Arg, Call};

/// What a tool does to kcap's records. Agents decide from this whether to ask their user first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Reads,
    Adds,
    Sets,
    Overwrites,
    Launches,
}

type Handler = Box<dyn Fn(Call) -> BoxFuture<'static, Result<Value>> + Send + Sync>;

pub struct Tool {
    pub name: &'static str,
    pub(super) effect: Effect,
    pub(super) args: Vec<Arg>,
    pub(super) handler: Handler,
    /// How long the whole call may take.
    pub(super) patience: Duration,
    pub(super) quotes_records: bool,
    description: &'static str,
}

impl Tool {
    fn new(effect: Effect, name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            effect,
            args: Vec::new(),
            handler: Box::new(move |_| async move { Err(anyhow!("{name} has no route")) }.boxed()),
            patience: Duration::from_secs(50),
            quotes_records: effect == Effect::Reads,
            description,
        }
    }

    /// Changes nothing. Its answer is marked as recorded data.
    pub fn reads(name: &'static str, description: &'static str) -> Self {
        Self::new(Effect::Reads, name, description)
    }

    /// Adds something each time that it is called.
    pub fn adds(name: &'static str, description: &'static str) -> Self {
        Self::new(Effect::Adds, name, description)
    }

    /// Loses nothing, and calling it again changes nothing more.
    pub fn sets(name: &'static str, description: &'static str) -> Self {
        Self::new(Effect::Sets, name, description)
    }

    /// Replaces or removes something.
    pub fn overwrites(name: &'static str, description: &'static str) -> Self {
        Self::new(Effect::Overwrites, name, description)
    }

    /// Sets another agent to work, which may do anything.
    pub fn launches(name: &'static str, description: &'static str) -> Self {
        Self::new(Effect::Launches, name, description)
    }

    pub fn args(mut self, args: impl IntoIterator<Item = Arg>) -> Self {
        self.args.extend(args);
        self
    }

    /// Its answer is in kcap's own words, so it is not marked as recorded data.
    pub fn own_words(self) -> Self {
        Self { quotes_records: false, ..self }
    }

    /// For a tool that waits on purpose.
    pub fn waiting(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// It writes, and answers with what other sessions recorded.
    pub fn quoting(self) -> Self {
        Self { quotes_records: true, ..self }
    }

    /// Answers with what the route does; see [`Call::send`].
    pub fn route(self, method: Method, route: &'static str) -> Self {
        self.run(move |call| {
            let method = method.clone();
            async move { call.send(method, route).await }
        })
    }

    /// Answers with what `handler` returns: a string as it is, anything else as JSON.
    pub fn run<F>(self, handler: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        Self { handler: Box::new(move |call| handler(call).boxed()), ..self }
    }

    pub(super) fn listing(&self) -> rmcp::model::Tool {
        let listed = || self.args.iter().filter(|arg| arg.is_listed);
        let properties: JsonObject = listed().map(|arg| (arg.name.to_owned(), arg.schema())).collect();
        let mut schema =
            JsonObject::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        let required = listed().filter(|arg| arg.is_required && matches!(arg.fallback, super::arg::Fallback::Nothing));
        let required: Vec<_> = required.map(|arg| arg.name).collect();
        if !required.is_empty() {
            schema.insert("required".into(), json!(required));
        }
        let hints = ToolAnnotations::new().read_only(self.effect == Effect::Reads).open_world(false);
        let hints = match self.effect {
            Effect::Reads => hints,
            Effect::Launches => hints.open_world(true).destructive(true).idempotent(false),
            effect => hints.destructive(effect == Effect::Overwrites).idempotent(effect != Effect::Adds),
        };
        rmcp::model::Tool::new(self.name, self.description, schema).with_annotations(hints)
    }
}
