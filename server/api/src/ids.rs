//! The names of sessions, subagents and agents.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const LONGEST_ID: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an id: use 1 to {LONGEST_ID} letters, digits and `-_.:`, starting with a letter or digit")]
pub struct InvalidId(String);

/// Ids reach URLs, file names and command lines, so they hold nothing that means something there.
fn checked(id: String) -> Result<String, InvalidId> {
    let harmless = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    if harmless && id.len() <= LONGEST_ID && id.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        Ok(id)
    } else {
        Err(InvalidId(id.chars().take(60).collect()))
    }
}

macro_rules! id {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema, sqlx::Type)]
        #[serde(try_from = "String")]
        #[sqlx(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// The id without dashes. Two ids name the same thing when their keys are equal.
            pub fn key(&self) -> String {
                self.0.replace('-', "")
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(id: String) -> Result<Self, InvalidId> {
                checked(id).map(Self)
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(id: &str) -> Result<Self, InvalidId> {
                id.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id! {
    /// A session's id, as its agent wrote it. Routes also take it without dashes, or as a unique prefix.
    SessionId
}

id! {
    /// A subagent's id within its session.
    AgentId
}

id! {
    /// A hosted agent's id. Routes also take its session's id, or a unique prefix of either.
    HostedId
}

id! {
    /// The id that its sender gives a message to a hosted agent, so that sending it again changes nothing.
    MessageId
}

id! {
    /// A flow's id.
    FlowId
}

id! {
    /// A wake-up's id.
    WakeupId
}

id! {
    /// The program that ran a session: `claude`, `codex` and so on.
    Vendor
}
