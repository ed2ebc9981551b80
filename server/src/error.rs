//! The one error type, which becomes every refusal.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use kcap_api::Refusal;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    /// A fault of ours or of the machine's, not of the request.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{cause:#}"))
    }
}

impl From<sqlx::Error> for ApiError {
    fn from(error: sqlx::Error) -> Self {
        let unavailable = |why: &str| Self::new(StatusCode::SERVICE_UNAVAILABLE, why);
        let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        match (&error, code.as_ref()) {
            (_, "22021" | "22P05") => Self::bad_request("text cannot hold the character U+0000"),
            (_, "53100") => {
                unavailable("the disk is full; nothing was stored, and recording catches up once there is room")
            }
            (sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed, _)
            | (_, "57P01" | "57P02" | "57P03") => unavailable("the database is not answering; see `kcap local status`"),
            _ => Self::internal(error),
        }
    }
}

macro_rules! internal {
    ($($cause:ty),*) => {$(
        impl From<$cause> for ApiError {
            fn from(cause: $cause) -> Self {
                Self::internal(cause)
            }
        }
    )*};
}

internal!(anyhow::Error, std::io::Error, serde_json::Error, tokio::task::JoinError);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            tracing::error!("{}", self.message);
        }
        let error = self.status.canonical_reason().unwrap_or("error").to_lowercase().replace(' ', "_");
        (self.status, Json(Refusal { error, message: self.message })).into_response()
    }
}
