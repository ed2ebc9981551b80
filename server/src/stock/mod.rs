//! What only Kurrent's stock client speaks: its hooks, its batches of lines and its live hub. All of it ends in
//! [`crate::ingest`], where a thread that kcap's own recorder also sends is projected once.

mod hooks;
mod hub;
mod lines;

use kcap_api::{SessionId, Vendor};

use crate::Routes;

const SENDER: &str = "stock";

pub(crate) fn routes(api: Routes) -> Routes {
    hub::routes(hooks::routes(lines::routes(api)))
}

/// The agent that the client means when it names none.
fn claude() -> Vendor {
    "claude".parse().expect("a valid id")
}

/// The client takes the dashes out of a UUID, and the agent resumes a session only by the id with them.
fn with_dashes(id: SessionId) -> SessionId {
    let dashed = uuid::Uuid::try_parse(id.as_str()).ok().and_then(|uuid| uuid.to_string().parse::<SessionId>().ok());
    dashed.filter(|dashed| dashed.key() == id.key()).unwrap_or(id)
}
