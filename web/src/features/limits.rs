//! Plan limits on the home page.

use kcap_api::limits::Limit;
use kcap_server::limits;

use crate::prelude::*;

#[derive(Template)]
#[template(path = "limits/panel.html")]
struct Panel {
    limits: Vec<Limit>,
}

fn gauge(limit: &Limit) -> Markup {
    let colour = match limit.used_percent {
        ..70.0 => "good",
        70.0..90.0 => "warn",
        _ => "bad",
    };
    chart::meter(limit.used_percent / 100.0, colour)
}

pub async fn home_panel(app: &App) -> Result<Markup> {
    let limits = limits::current(app).await?;
    if limits.is_empty() { Ok(Markup::default()) } else { Markup::of(&Panel { limits }) }
}
