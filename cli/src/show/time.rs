//! Times, in the user's zone.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use kcap_api::Time;

pub static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);

fn local(time: Time, format: &str) -> String {
    ZONE.to_datetime(time.0).strftime(format).to_string()
}

/// `just now`, `5m ago`, `3h ago`, `6d ago`, and after two weeks the date.
pub fn ago(time: Time) -> String {
    match (Time::now().millis() - time.millis()) / 60_000 {
        0 => "just now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..1440 => format!("{}h ago", minutes / 60),
        minutes @ 1440..20_160 => format!("{}d ago", minutes / 1440),
        _ => date(time),
    }
}

/// `2026-09-27`.
pub fn date(time: Time) -> String {
    local(time, "%Y-%m-%d")
}

/// `2026-09-27 14:05`.
pub fn moment(time: Time) -> String {
    local(time, "%Y-%m-%d %H:%M")
}

/// `14:05:09`.
pub fn clock(time: Time) -> String {
    local(time, "%H:%M:%S")
}
