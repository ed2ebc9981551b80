//! A model's judgement of a session.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AgentId, SessionId, Spend, Time, intelligence::FailureCode, names};

names! {
    pub enum Category {
        Safety,
        PlanAdherence,
        Quality,
        Efficiency,
        /// The user's own questions, unless they name another.
        Custom,
    }
}

impl Category {
    pub fn title(self) -> &'static str {
        match self {
            Self::Safety => "Safety",
            Self::PlanAdherence => "Plan adherence",
            Self::Quality => "Quality",
            Self::Efficiency => "Efficiency",
            Self::Custom => "Your questions",
        }
    }
}

names! {
    /// What a question reads first, when a session is too large to read whole.
    pub enum Focus {
        Conversation,
        Commands,
        Edits,
        Errors,
        Reads,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Question {
    pub category: Category,
    pub id: String,
    pub title: String,
    pub text: String,
    /// What a good and a bad answer look like.
    pub guidance: String,
    pub focus: Focus,
}

names! {
    pub enum AnswerOutcome {
        Assessed,
        /// The judge lacked what it needed.
        InsufficientEvidence,
        /// Nothing that the question asks about could have happened.
        NotApplicable,
    }
}

names! {
    pub enum Verdict {
        Pass,
        Warn,
        Fail,
    }
}

impl Verdict {
    pub fn of(score: i32) -> Self {
        match score {
            4.. => Self::Pass,
            2..4 => Self::Warn,
            ..2 => Self::Fail,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[sqlx(transparent)]
pub struct RunId(pub String);

/// Words that the server found in the event that a judge named.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Citation {
    /// The event's label in the judge's prompt.
    #[serde(rename = "ref")]
    pub label: String,
    pub session_id: SessionId,
    pub agent_id: Option<AgentId>,
    pub event_index: i32,
    pub quote: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Omission {
    /// `unread`, `shortened` or `reasoning`.
    pub kind: String,
    pub count: usize,
    pub detail: String,
}

/// What the judge was shown for one question.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    pub policy_version: String,
    /// The threads that it saw some of.
    pub sources_consulted: Vec<String>,
    /// The threads that it saw none of.
    pub sources_unavailable: Vec<String>,
    pub citations: Vec<Citation>,
    pub omissions: Vec<Omission>,
    pub events_read: usize,
    pub events_total: usize,
}

impl Coverage {
    /// What was left unread, on one line.
    pub fn gaps(&self) -> Option<String> {
        let details: Vec<_> = self.omissions.iter().map(|omission| omission.detail.as_str()).collect();
        (!details.is_empty()).then(|| details.join("; "))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct QuestionResult {
    pub category: Category,
    pub question_id: String,
    pub title: String,
    pub outcome: AnswerOutcome,
    /// 1 to 5, where the question was assessed.
    pub score: Option<i32>,
    pub verdict: Option<Verdict>,
    pub finding: String,
    /// The quotations, as one text.
    pub evidence: Option<String>,
    pub recommendation: Option<String>,
    /// What a later session should do differently. It becomes a fact.
    pub lesson: Option<String>,
    pub prompt_version: String,
    pub evidence_coverage: Coverage,
    pub spend: Spend,
    pub duration_ms: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FailedQuestion {
    pub category: Category,
    pub question_id: String,
    pub code: FailureCode,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub spend: Spend,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CategoryResult {
    pub name: Category,
    /// The mean of its assessed questions, rounded. Null if there are none.
    pub score: Option<i32>,
    pub verdict: Option<Verdict>,
    pub mean_score: Option<f64>,
    pub questions: Vec<QuestionResult>,
}

names! {
    pub enum Audience {
        Agent,
        Human,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Suggestion {
    pub text: String,
    pub audience: Audience,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Retrospective {
    pub overall: String,
    pub strengths: Vec<String>,
    pub issues: Vec<String>,
    pub suggestions: Vec<Suggestion>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EvalResult {
    pub eval_run_id: RunId,
    pub judge_model: String,
    pub evaluated_at: Time,
    /// `mean_score`, rounded.
    pub overall_score: Option<i32>,
    /// The mean of the categories' means, to two decimals. Null if no question was assessed.
    pub mean_score: Option<f64>,
    pub summary: String,
    pub categories: Vec<CategoryResult>,
    pub retrospective: Option<Retrospective>,
    pub failed_questions: Vec<FailedQuestion>,
    pub assessed_questions: usize,
    pub unassessed_questions: usize,
    pub judged_questions: usize,
    pub total_questions: usize,
    /// False for a result that another client sent, whose evidence the server has not checked.
    pub verified: bool,
    /// What this run paid. Answers that were stored already cost nothing.
    pub spend: Spend,
}

names! {
    pub enum QuestionState {
        Waiting,
        Judged,
        Failed,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct QuestionProgress {
    pub category: Category,
    pub question_id: String,
    pub title: String,
    pub state: QuestionState,
    pub outcome: Option<AnswerOutcome>,
    pub score: Option<i32>,
}

/// One eval of a session, finished or not.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EvalRun {
    pub eval_run_id: RunId,
    pub session_id: SessionId,
    pub started_at: Time,
    pub is_terminal: bool,
    pub completed_result: Option<EvalResult>,
    /// Set when every question failed.
    pub failure_reason: Option<String>,
    pub total_questions: usize,
    pub questions: Vec<QuestionProgress>,
    /// Events that the session has gained since.
    pub events_since: i32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EvalRequest {
    /// Another of the provider's models.
    pub model: Option<String>,
    /// Also reads the sessions that this one was forked from.
    pub chain: bool,
    /// Bytes kept of each tool call and result; 2,000 by default.
    pub threshold: Option<usize>,
    /// Bounds the evidence in one prompt, below what the model's context allows.
    pub trace_token_budget: Option<usize>,
    /// Categories and ids of the questions to ask. Empty asks all.
    pub questions: Vec<String>,
    pub skip: Vec<String>,
    /// More questions, as the text of a questions file.
    pub questions_file: Option<String>,
    /// Pays for new answers, even where the same question about the same text has a stored one.
    pub fresh: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct RunSummary {
    pub eval_run_id: RunId,
    pub session_id: SessionId,
    pub title: String,
    pub judge_model: String,
    pub started_at: Time,
    /// Null while it runs.
    pub evaluated_at: Option<Time>,
    pub mean_score: Option<f64>,
    pub failed_questions: i64,
}

names! {
    pub enum TrendGroup {
        Repo,
        Agent,
        Model,
        Week,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EvalQuery {
    /// A hash, `owner/name`, a name, an absolute folder, or `all` (the default).
    pub repo: Option<String>,
    /// Sessions that were active since then.
    pub since: Option<Time>,
    /// For trends; `week` by default.
    pub by: Option<TrendGroup>,
    pub limit: Option<i64>,
}

/// The sessions of one repository, agent, model or week.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct TrendRow {
    pub key: String,
    pub sessions: i64,
    /// Those that the checks, which run in the background, have yet to reach.
    pub unchecked: i64,
    /// Those in which a check that needs no model failed.
    pub failing_checks: i64,
    pub judged: i64,
    pub mean_score: Option<f64>,
    #[sqlx(json)]
    pub categories: BTreeMap<Category, f64>,
}
