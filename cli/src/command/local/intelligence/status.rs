//! The chosen model and its spend, in words.

use kcap_api::{
    Spend,
    intelligence::{Intelligence, ModelSettings, Provider},
    text::{compact, counted},
};
use strum::VariantNames;

use crate::show;

pub fn mode(status: &Intelligence) -> &'static str {
    match &status.settings {
        Some(settings) if settings.provider.is_agent() => "local_agent",
        Some(_) => "provider",
        None => "none",
    }
}

pub fn who(settings: &ModelSettings) -> String {
    let model = settings.model.as_ref().map(|model| format!(" ({})", show::cell(model)));
    format!("{}{}", settings.provider.label(), model.unwrap_or_default())
}

fn spent(spend: &Spend) -> String {
    match spend.calls {
        0 => "nothing".into(),
        calls => show::facts([
            spend.cost_label(),
            counted(calls, "call"),
            format!("{} tokens", compact(spend.tokens.total())),
        ]),
    }
}

fn backlog(status: &Intelligence) -> String {
    let days = status.sessions_waiting.unsigned_abs().div_ceil(status.background_calls_per_day.max(1).into());
    let pace = if days > 1 { format!(", {days} days at least within the daily limits") } else { String::new() };
    format!("{} to describe{pace}", counted(status.sessions_waiting, "session"))
}

pub fn described(status: &Intelligence) -> String {
    let mut lines = Vec::new();
    match &status.settings {
        None => lines.push(("Model", format!("none; choose one of {}", Provider::VARIANTS.join(", ")))),
        Some(settings) => {
            lines.push(("Model", who(settings)));
            let background = settings.background_model.as_ref().filter(|_| settings.background_model != settings.model);
            lines.extend(background.map(|model| ("Summaries", show::cell(model))));
            lines.extend(settings.url.as_ref().map(|url| ("Address", show::cell(url))));
            lines.push((
                "Budget",
                format!("{} and {} a day", settings.daily_budget_usd, counted(settings.daily_calls, "call")),
            ));
            lines.push(("Waiting", backlog(status)));
        }
    }
    lines.extend(status.paused.as_ref().map(|why| ("Paused", show::cell(why))));
    lines.extend([("Today", spent(&status.today)), ("In all", spent(&status.total))]);
    let parts =
        status.by_purpose.iter().map(|part| show::hint(format!("{:11}{}: {}", "", part.purpose, spent(&part.spend))));
    lines.iter().map(|(label, text)| show::labelled(&format!("{label:11}"), text)).chain(parts).collect()
}
