//! Why a model gave no usable answer.

use axum::http::StatusCode;
use kcap_api::{Spend, intelligence::FailureCode};

use crate::ApiError;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: FailureCode,
    pub message: String,
    /// What the answer cost all the same.
    pub spend: Box<Spend>,
}

impl Failure {
    pub fn new(code: FailureCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), spend: Box::default() }
    }

    pub fn malformed(why: impl std::fmt::Display) -> Self {
        Self::new(FailureCode::MalformedAnswer, format!("the model's answer is not of the form asked for: {why}"))
    }

    pub(super) fn costing(self, spend: Spend) -> Self {
        Self { spend: Box::new(spend), ..self }
    }

    pub(super) fn no_provider() -> Self {
        let message = "kcap calls no model until you choose one with `kcap local intelligence PROVIDER`";
        Self::new(FailureCode::NoProvider, message)
    }

    pub(super) fn too_slow(seconds: u64) -> Self {
        Self::new(FailureCode::TimeLimit, format!("the model did not answer within {seconds} s"))
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::new(FailureCode::Unavailable, error.message)
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        ApiError::from(error).into()
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let status = match failure.code {
            FailureCode::NoProvider => StatusCode::CONFLICT,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, failure.message)
    }
}
