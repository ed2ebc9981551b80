//! A whole session as one HTML file that needs no server and holds no script. It is written a block at a time.

use axum::{body::Body, http::header, response::IntoResponse};
use futures_util::{StreamExt, TryStreamExt, stream};
use kcap_api::Summary;
use kcap_server::sessions;

use super::{
    subagent_name,
    transcript::{BLOCK, Thread},
};
use crate::{assets, prelude::*, views::table};

#[derive(Template)]
#[template(path = "session/export.html")]
struct Head<'a> {
    summary: &'a Summary,
}

#[derive(Template)]
#[template(source = r#"<h2 class="divider" id="a-{{ key }}">Subagent: {{ name }}</h2>"#, ext = "html")]
struct Heading<'a> {
    key: &'a str,
    name: &'a str,
}

async fn piece(app: App, thread: Thread, block: i32) -> Result<String> {
    let subagent =
        thread.subagents.iter().find(|subagent| block == 0 && Some(&subagent.agent_id) == thread.agent.as_ref());
    let heading =
        subagent.map(|subagent| Markup::of(&Heading { key: thread.agent_key(), name: subagent_name(subagent) }));
    Ok(format!("{}{}", heading.transpose()?.unwrap_or_default(), thread.render(&app, block, true).await?))
}

pub async fn download(State(app): State<App>, session: SessionRef, visit: Visit) -> Result<impl IntoResponse> {
    let (summary, threads) = tokio::try_join!(sessions::summary(&app, &session), sessions::threads(&app, &session))?;
    let main = Thread::of(&app, &session, &summary.session, summary.subagents.clone(), &visit).await?;
    let head = Markup::of(&Head { summary: &summary })?.to_string();
    let inherited = summary.inherited_events;
    let blocks = threads.into_iter().flat_map(move |stored| {
        let (id, agent, total, is_nested) =
            (stored.id, stored.agent_id.clone(), stored.next_event, stored.agent_id.is_some());
        let thread =
            Thread { id, agent, total, is_nested, inherited: if is_nested { 0 } else { inherited }, ..main.clone() };
        (0..=thread.last() / BLOCK).map(move |block| (thread.clone(), block))
    });
    let body = stream::iter(blocks).then(move |(thread, block)| piece(app.clone(), thread, block));
    let whole = stream::iter([Ok(head)]).chain(body).chain(stream::iter([Ok("</main></body></html>\n".into())]));
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}.html\"", session.session_id)),
    ];
    Ok((headers, Body::from_stream(whole.map_err(std::io::Error::other))))
}
