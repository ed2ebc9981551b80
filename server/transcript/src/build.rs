//! Short ways for a decoder to put a [`Reading`] together.

use std::borrow::Cow;

use kcap_api::{EventKind, Image, Time, Tokens};

use crate::{Body, Event, Fact, Key, ModelCall, Reading};

impl Key {
    /// A key for the item at `index` within this one.
    pub fn nth(self, index: usize) -> Self {
        self.and((index as u64).to_le_bytes())
    }

    pub(crate) fn with(self, number: i64) -> Self {
        self.and(number.to_le_bytes())
    }

    pub(crate) fn at(self, time: Option<Time>) -> Self {
        self.with(time.map_or(0, Time::millis))
    }
}

impl Reading {
    pub(crate) fn at(at: Option<Time>) -> Self {
        Self { at, ..Self::default() }
    }

    pub(crate) fn push(&mut self, key: Key, kind: EventKind, body: impl Into<Body>) -> &mut Event {
        let is_error = kind == EventKind::Error;
        self.events.push_mut(Event { key, kind, at: None, is_error, continues: false, part: 0, body: body.into() })
    }

    /// Adds an event, unless it would show nothing.
    pub(crate) fn say(&mut self, key: Key, kind: EventKind, body: impl Into<Body>) {
        let body = body.into();
        if !body.text.trim().is_empty() || !body.images.is_empty() {
            self.push(key, kind, body);
        }
    }

    /// Adds the result of the invocation with the key `call`.
    pub(crate) fn result(&mut self, call: Key, body: impl Into<Body>, is_error: bool) -> &mut Event {
        let event = self.push(call.partner(), EventKind::ToolResult, body);
        event.is_error = is_error;
        event
    }

    /// Adds a model call, unless it used nothing.
    pub(crate) fn bill(&mut self, call: ModelCall) {
        if call.tokens.total() > 0 || call.web_searches > 0 {
            self.facts.push(Fact::Call(call));
        }
    }

    pub(crate) fn calls(&mut self) -> impl Iterator<Item = &mut ModelCall> {
        self.facts.iter_mut().filter_map(|fact| if let Fact::Call(call) = fact { Some(call) } else { None })
    }

    /// Keeps `current` up with any `change` of model, and gives it to the calls that name none.
    pub(crate) fn name_model(&mut self, current: &mut String, change: Option<String>) {
        if let Some(model) = change {
            *current = kcap_api::text::one_line(&model, 160);
        }
        self.calls().filter(|call| call.model.is_empty()).for_each(|call| call.model.clone_from(current));
    }

    /// For a subagent's thread, where no person types the prompts or names the session.
    pub(crate) fn delegate(&mut self) {
        for event in self.events.iter_mut().filter(|event| event.kind == EventKind::UserMessage) {
            event.kind = EventKind::Task;
        }
        self.facts.retain(|fact| !matches!(fact, Fact::Title(_) | Fact::Renamed(_) | Fact::ForkedFrom(_)));
    }
}

impl Body {
    /// Adds `text` on a line of its own.
    pub(crate) fn append<'a>(&mut self, text: impl Into<Cow<'a, str>>) {
        let text = text.into();
        if self.text.is_empty() {
            self.text = text.into_owned();
        } else if !text.is_empty() {
            self.text.push('\n');
            self.text.push_str(&text);
        }
    }

    /// Adds base64 data if it is an image.
    pub(crate) fn attach(&mut self, media_type: &str, data: &str) {
        if media_type.starts_with("image/") && !data.is_empty() {
            self.images.push(Image { media_type: media_type.into(), data: data.into() });
        }
    }

    /// Adds the image in a `data:` URL.
    pub(crate) fn attach_url(&mut self, url: &str) {
        if let Some((media_type, data)) = url.strip_prefix("data:").and_then(|url| url.split_once(";base64,")) {
            self.attach(media_type, data);
        }
    }
}

impl<T: Into<String>> From<T> for Body {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl ModelCall {
    /// A plain call whose key is also its identity.
    pub fn new(key: Key, model: &str, tokens: Tokens) -> Self {
        Self {
            key,
            identity: key,
            copied: false,
            model: model.into(),
            tokens,
            cache_write_1h_tokens: 0,
            web_searches: 0,
            fast: false,
            summed: false,
            covers_subagents: false,
        }
    }
}

/// The text between the first `open` and the `close` after it.
pub(crate) fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

/// Adds to a list in a decoder's state, which forgets its oldest entry so as to stay small.
pub(crate) fn remember<T>(list: &mut Vec<T>, entry: T) {
    const MOST: usize = 64;
    if list.len() >= MOST {
        list.remove(0);
    }
    list.push(entry);
}
