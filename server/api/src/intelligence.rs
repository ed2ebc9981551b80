//! The model that kcap itself asks, and what that costs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Spend, Usd, names};

names! {
    /// Who answers kcap's own questions.
    pub enum Provider {
        /// The user's own Claude Code.
        Claude,
        /// The user's own Codex.
        Codex,
        Anthropic,
        Openai,
        Openrouter,
        Cohere,
        Ollama,
        /// Any server that speaks OpenAI's Chat Completions.
        Compatible,
    }
}

impl Provider {
    pub fn label(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Anthropic => "Anthropic",
            Self::Openai => "OpenAI",
            Self::Openrouter => "OpenRouter",
            Self::Cohere => "Cohere",
            Self::Ollama => "Ollama",
            Self::Compatible => "an OpenAI-compatible server",
        }
    }

    pub fn is_agent(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }

    /// Whether it is a server of the user's own, which has no default model and no price.
    pub fn is_self_hosted(self) -> bool {
        matches!(self, Self::Ollama | Self::Compatible)
    }

    pub fn needs_key(self) -> bool {
        !self.is_agent() && !self.is_self_hosted()
    }

    /// The variable that its key is read from.
    pub fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::Anthropic => Some("ANTHROPIC_API_KEY"),
            Self::Openai => Some("OPENAI_API_KEY"),
            Self::Openrouter => Some("OPENROUTER_API_KEY"),
            Self::Cohere => Some("COHERE_API_KEY"),
            // Not OpenAI's variable, or its key would go to whatever address was typed.
            Self::Compatible => Some("KCAP_MODEL_KEY"),
            Self::Claude | Self::Codex | Self::Ollama => None,
        }
    }

    /// Whether an agent needs this variable of the user's to start and to sign in.
    pub fn inherits(self, variable: &str) -> bool {
        let own: &[&str] = match self {
            Self::Claude => &[
                "CLAUDE_CONFIG_DIR",
                "CLAUDE_CODE_OAUTH_TOKEN",
                "CLAUDE_CODE_USE_BEDROCK",
                "CLAUDE_CODE_USE_FOUNDRY",
                "CLAUDE_CODE_USE_VERTEX",
                "ANTHROPIC_API_KEY",
                "ANTHROPIC_AUTH_TOKEN",
                "ANTHROPIC_BASE_URL",
                "ANTHROPIC_BEDROCK_BASE_URL",
                "ANTHROPIC_DEFAULT_HAIKU_MODEL",
                "ANTHROPIC_DEFAULT_SONNET_MODEL",
                "ANTHROPIC_FOUNDRY_API_KEY",
                "ANTHROPIC_FOUNDRY_BASE_URL",
                "ANTHROPIC_FOUNDRY_RESOURCE",
                "ANTHROPIC_VERTEX_BASE_URL",
                "ANTHROPIC_VERTEX_PROJECT_ID",
                "AWS_BEARER_TOKEN_BEDROCK",
                "AWS_PROFILE",
                "AWS_REGION",
                "CLOUD_ML_REGION",
                "GOOGLE_APPLICATION_CREDENTIALS",
            ],
            Self::Codex => &["CODEX_HOME", "CODEX_API_KEY"],
            _ => return false,
        };
        let shared = ["PATH", "USER", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "NODE_EXTRA_CA_CERTS"];
        own.contains(&variable) || shared.contains(&variable)
    }
}

/// A key. It has no `Debug` or `Display`, so that it cannot reach a log by accident.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Secret(pub String);

/// A change of settings. What is absent stays as it is, or takes its default when the provider changes.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    pub provider: Option<Provider>,
    /// Judges, and unless `background_model` is given does everything else.
    pub model: Option<String>,
    pub background_model: Option<String>,
    pub url: Option<String>,
    pub key: Option<Secret>,
    /// For an agent: the variables that it needs, such as `PATH`. Others are dropped.
    pub environment: BTreeMap<String, Secret>,
    pub context_tokens: Option<u32>,
    pub parallel: Option<u8>,
    pub timeout_seconds: Option<u32>,
    pub daily_budget_usd: Option<Usd>,
    pub daily_calls: Option<u32>,
    pub import_outcomes: Option<bool>,
}

/// The settings in force, without their secrets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModelSettings {
    pub provider: Provider,
    /// The judge. Null leaves the choice to the agent.
    pub model: Option<String>,
    /// Writes titles and summaries.
    pub background_model: Option<String>,
    pub url: Option<String>,
    /// How much a prompt and its answer may hold together.
    pub context_tokens: u32,
    /// How many calls run at once.
    pub parallel: u8,
    pub timeout_seconds: u32,
    pub daily_budget_usd: Usd,
    pub daily_calls: u32,
    /// Whether sessions from before the model was chosen get summaries, and not titles alone.
    pub import_outcomes: bool,
}

names! {
    /// What a call was for.
    pub enum Purpose {
        /// Trying new settings.
        Trial,
        /// Titles and summaries.
        Description,
        Eval,
        Approval,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct PurposeSpend {
    pub purpose: Purpose,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub spend: Spend,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Intelligence {
    /// Null while kcap calls no model.
    pub settings: Option<ModelSettings>,
    /// kcap's own calls since midnight, in the server's time zone.
    pub today: Spend,
    pub total: Spend,
    pub by_purpose: Vec<PurposeSpend>,
    /// Sessions that have yet to get their title or summaries.
    pub sessions_waiting: i64,
    /// How many calls a day that work may make.
    pub background_calls_per_day: u32,
    /// Why that work is waiting, if it is.
    pub paused: Option<String>,
}

names! {
    /// Why a question got no usable answer.
    pub enum FailureCode {
        NoProvider,
        /// The day's budget is used up.
        SpendBudget,
        /// The key, the sign-in, the address or the model's name is wrong.
        Misconfigured,
        OutOfCredit,
        RateLimited,
        Unavailable,
        TimeLimit,
        /// The provider would not take this request.
        Rejected,
        /// The model declined to answer.
        Refused,
        Truncated,
        MalformedAnswer,
        /// An agent tried to use a tool.
        ToolAttempt,
        /// The answer cites or quotes something that the session does not hold.
        InventedCitation,
        /// Any other failure, kcap's own or one that another client reported.
        #[serde(other)]
        JudgeError,
    }
}

impl FailureCode {
    /// Whether any other question would fail in the same way just now.
    pub fn stops_everything(self) -> bool {
        use FailureCode::*;
        matches!(self, NoProvider | SpendBudget | Misconfigured | OutOfCredit | RateLimited | Unavailable)
    }
}

/// What another client's model says that a session achieved.
#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct WhatsDone {
    pub session_id: crate::SessionId,
    pub content: String,
}
