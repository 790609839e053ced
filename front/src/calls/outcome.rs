//! The ways in which an agent's call can end, and the parsing of an answer's JSON.

use serde::de::DeserializeOwned;
use shop_sql_config::Tool;
use shop_sql_messages::{
    call::CallAnswer,
    failure::{CallFailure, FailureCode},
};

/// How one tool call ended.
pub enum CallOutcome {
    /// The tool ran, and this is its reply.
    Answered(CallAnswer),
    /// The call ended with an error that the caller is told.
    Failed(CallFailure),
    /// The requested tool does not exist, or the policy does not offer it.
    NotOffered,
    /// The call was stopped before it ended, by its caller or because the server is shutting down.
    Cancelled,
}

impl CallOutcome {
    /// Returns the length of the reply's JSON text. An unknown tool and a cancelled call count as
    /// 0, since they become errors of the protocol, which hold nothing from the database.
    pub(super) fn reply_bytes(&self) -> u64 {
        match self {
            Self::Answered(answer) => answer.json.len() as u64,
            Self::Failed(failure) => failure.to_json().len() as u64,
            Self::NotOffered | Self::Cancelled => 0,
        }
    }

    /// Returns the number of rows that the worker says its answer holds, or 0 without an answer.
    pub(super) fn reply_rows(&self) -> u64 {
        match self {
            Self::Answered(answer) => answer.rows,
            Self::Failed(_) | Self::NotOffered | Self::Cancelled => 0,
        }
    }

    /// Returns the `outcome` that the audit log records for a call of the tool `tool_name`: `ok`,
    /// `cancelled` or an error code.
    pub(super) fn name_in_audit_log(&self, tool_name: &str) -> &'static str {
        match self {
            Self::Answered(_) => "ok",
            Self::Failed(failure) => failure.code.name(),
            Self::NotOffered => {
                let is_built_in = Tool::ALL.map(Tool::name).contains(&tool_name);
                if is_built_in {
                    FailureCode::PolicyDenied.name()
                } else {
                    FailureCode::InvalidArgument.name()
                }
            }
            Self::Cancelled => "cancelled",
        }
    }
}

/// Parses the JSON of a worker's answer as the type `Parsed`. A mismatch is an error and not a
/// panic, because a worker is not trusted to send the right type.
pub fn parse_reply_json<Parsed: DeserializeOwned>(json: &str) -> Result<Parsed, String> {
    serde_json::from_str(json).map_err(|cause| format!("unreadable reply: {cause}"))
}
