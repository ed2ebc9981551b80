//! The formatting that templates call as methods: `started_at.ago()`, `tokens.compact()`, `text.markdown()`.

use std::fmt::{Display, Write};

use kcap_api::{AgentId, SessionId, Time, Vendor, text};

use super::{Markup, escaped, highlight, markdown};

/// Each is written in UTC, and again in the reader's zone by `times.js`.
pub trait ShowTime {
    /// `5 min ago`, kept up to date.
    fn ago(&self) -> Markup;
    /// `Jan 2, 14:05`.
    fn moment(&self) -> Markup;
    /// `14:05`.
    fn clock(&self) -> Markup;
}

fn time(at: Time, style: &str, pattern: &str) -> Markup {
    Markup(format!(r#"<time datetime="{:.0}" data-as="{style}">{}</time>"#, at.0, at.0.strftime(pattern)))
}

impl ShowTime for Time {
    fn ago(&self) -> Markup {
        time(*self, "ago", "%b %-d")
    }

    fn moment(&self) -> Markup {
        time(*self, "moment", "%b %-d, %H:%M UTC")
    }

    fn clock(&self) -> Markup {
        time(*self, "clock", "%H:%M")
    }
}

pub trait ShowNumber {
    fn whole(&self) -> i64;

    /// `12.3k`.
    fn compact(&self) -> String {
        text::compact(self.whole())
    }

    /// `12,345`.
    fn grouped(&self) -> String {
        let mut digits = self.whole().to_string();
        let first = usize::from(self.whole() < 0);
        (first + 1..digits.len().saturating_sub(2)).rev().step_by(3).for_each(|at| digits.insert(at, ','));
        digits
    }

    /// `1 turn`, `1,200 turns`.
    fn counted(&self, noun: &str) -> String {
        format!("{} {noun}{}", self.grouped(), if self.whole() == 1 { "" } else { "s" })
    }

    /// Milliseconds as `3m 20s`.
    fn duration(&self) -> String {
        text::duration(self.whole().max(0))
    }

    /// `4.5 MB`.
    fn bytes(&self) -> String {
        match self.whole() {
            small @ ..1_000 => format!("{small} B"),
            size @ ..999_500 => format!("{:.0} KB", size as f64 / 1e3),
            size @ ..999_950_000 => format!("{:.1} MB", size as f64 / 1e6),
            size => format!("{:.2} GB", size as f64 / 1e9),
        }
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl ShowNumber for $number {
            fn whole(&self) -> i64 {
                *self as i64
            }
        }
    )*};
}

numbers!(i32, i64, u32, u64, usize);

pub trait ShowText {
    /// Raw HTML is shown as text, links keep only safe schemes, and images are never loaded.
    fn markdown(&self) -> Markup;
    /// Code for a `<pre>`, in a language named by its name or by a file's.
    fn highlighted(&self, language: &str) -> Markup;
    /// With `<mark>` around each range of bytes.
    fn marked(&self, ranges: &[(usize, usize)]) -> Markup;
    /// On one line, cut with `…`.
    fn one_line(&self, most: usize) -> String;
    /// As a parameter's value or one segment of a path.
    fn in_url(&self) -> String;
}

impl ShowText for str {
    fn markdown(&self) -> Markup {
        Markup(markdown::render(self))
    }

    fn highlighted(&self, language: &str) -> Markup {
        Markup(highlight::render(self, language))
    }

    fn marked(&self, ranges: &[(usize, usize)]) -> Markup {
        let (mut html, mut done) = (String::new(), 0);
        for &(start, end) in ranges {
            if let (Some(before), Some(inside)) = (self.get(done..start), self.get(start..end)) {
                let _ = write!(html, "{}<mark>{}</mark>", escaped(before), escaped(inside));
                done = end;
            }
        }
        Markup(format!("{html}{}", escaped(&self[done..])))
    }

    fn one_line(&self, most: usize) -> String {
        text::one_line(self, most)
    }

    fn in_url(&self) -> String {
        let Ok(encoded) = askama::filters::urlencode_strict(self);
        encoded.to_string()
    }
}

/// A symbol of `templates/icons.html`.
pub fn icon(name: impl Display) -> Markup {
    Markup(format!(r##"<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>"##, escaped(name)))
}

/// An agent's name beside its colour.
pub fn agent(vendor: &Vendor) -> Markup {
    Markup(format!(
        r#"<span class="agent" data-agent="{vendor}">{}</span>"#,
        escaped(kcap_transcript::display_name(vendor))
    ))
}

/// What stands where there is nothing to show: an icon, what is missing, and in Markdown how to get some.
pub fn empty(symbol: &str, heading: &str, advice: &str) -> Markup {
    Markup(format!(
        r#"<div class="empty">{}<strong>{}</strong>{}</div>"#,
        icon(symbol),
        escaped(heading),
        advice.markdown()
    ))
}

/// A command, with a button that copies it.
pub fn command(text: impl Display) -> Markup {
    let (text, symbol) = (escaped(text), icon("copy"));
    Markup(format!(
        r#"<p class="command"><code>{text}</code><button class="quiet square" type="button" data-copy="{text}" aria-label="Copy {text}">{symbol}</button></p>"#
    ))
}

/// The address of one event in a session's page.
pub fn event_url(session: &SessionId, agent: Option<&AgentId>, index: impl Display) -> String {
    let thread = agent.map(|agent| format!("agent={agent}&")).unwrap_or_default();
    format!("/sessions/{session}?{thread}event={index}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_grouped_in_threes() {
        let grouped = [0, 999, 1000, 123_456, 1_234_567, -123, -1234].map(|number: i64| number.grouped());
        assert_eq!(grouped, ["0", "999", "1,000", "123,456", "1,234,567", "-123", "-1,234"]);
    }

    #[test]
    fn marks_that_overlap_or_split_a_character_are_left_out() {
        assert_eq!("<é> ab".marked(&[(0, 2), (5, 7), (6, 7)]).0, "&#60;é&#62; <mark>ab</mark>");
    }
}
