//! The error that a tool call ends with.

use serde::{Deserialize, Serialize};
pub use shop_sql_console::text::{TRUNCATION_MARK, truncate_with_mark};
use shop_sql_ipc::memory_limit::MemoryLimit;

use crate::{invisible, json};

/// Tells the agent how to rewrite a query that ran out of memory.
const OUT_OF_MEMORY_HINT: &str = "A sort holds every column that it uses, whole. So compute short \
    values first, as in WITH s AS MATERIALIZED (SELECT payload->>'type' AS k FROM t) SELECT k, \
    count(*) FROM s GROUP BY k. Or filter first, or add a LIMIT to the ORDER BY. If even a plain \
    query fails, ask the user to raise limits.memory_mib.";

/// The kind of error that a tool call ended with. The agent sees it as the error's `code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureCode {
    /// The SQL could not be compiled, or raised an error while it ran.
    SqlError,
    /// The SQL is not a read-only query.
    ReadOnlyViolation,
    /// The SQL holds more than one statement.
    MultipleStatements,
    /// The table that a tool's argument names does not exist, or the policy hides it.
    TableNotFound,
    /// An argument of the tool call is missing or malformed.
    InvalidArgument,
    /// The database cannot be read at present.
    DatabaseUnavailable,
    /// The call used up its time limit, whether running or waiting for a worker.
    QueryTimeout,
    /// The call met a limit other than time, such as the limit on memory.
    ResourceLimit,
    /// The policy forbids the call, or the server cannot keep to the policy while it serves the
    /// call.
    PolicyDenied,
    /// The worker process could not start, died or broke the protocol, or the server met a bug.
    WorkerFailed,
    /// The rows before the requested page have changed since the previous page was read.
    ResultChanged,
}

impl FailureCode {
    /// Every error code.
    pub const ALL: [Self; 11] = [
        Self::SqlError,
        Self::ReadOnlyViolation,
        Self::MultipleStatements,
        Self::TableNotFound,
        Self::InvalidArgument,
        Self::DatabaseUnavailable,
        Self::QueryTimeout,
        Self::ResourceLimit,
        Self::PolicyDenied,
        Self::WorkerFailed,
        Self::ResultChanged,
    ];

    /// Returns the error code as replies and the audit log spell it, such as `SQL_ERROR`.
    pub fn name(self) -> &'static str {
        match self {
            Self::SqlError => "SQL_ERROR",
            Self::ReadOnlyViolation => "READ_ONLY_VIOLATION",
            Self::MultipleStatements => "MULTIPLE_STATEMENTS",
            Self::TableNotFound => "TABLE_NOT_FOUND",
            Self::InvalidArgument => "INVALID_ARGUMENT",
            Self::DatabaseUnavailable => "DATABASE_UNAVAILABLE",
            Self::QueryTimeout => "QUERY_TIMEOUT",
            Self::ResourceLimit => "RESOURCE_LIMIT",
            Self::PolicyDenied => "POLICY_DENIED",
            Self::WorkerFailed => "WORKER_FAILED",
            Self::ResultChanged => "RESULT_CHANGED",
        }
    }

    /// Makes a failure with this error code and `message`, and with no hint or position.
    pub fn with_message(self, message: impl Into<String>) -> CallFailure {
        CallFailure { code: self, message: message.into(), hint: None, position: None }
    }
}

/// The error that a tool call ends with, as the agent is told it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallFailure {
    /// The kind of error.
    pub code: FailureCode,
    /// A sentence that says what went wrong.
    pub message: String,
    /// Advice to the agent on how to mend the call.
    pub hint: Option<String>,
    /// Where in the SQL the error is, counted in characters from 0.
    pub position: Option<usize>,
}

impl CallFailure {
    /// Makes the failure of a query that needed more than `memory_bytes` of memory. Its message
    /// names `limit_met`, so that the user knows which limit to raise.
    pub fn out_of_memory(memory_bytes: u64, limit_met: MemoryLimit) -> Self {
        let limit = match limit_met {
            MemoryLimit::Policy => "the policy's limits.memory_mib",
            MemoryLimit::InheritedAddressSpace => {
                "RLIMIT_AS (ulimit -v), which the server was started under"
            }
            MemoryLimit::InheritedDataSegment => {
                "RLIMIT_DATA (ulimit -d), which the server was started under"
            }
        };
        let mib = memory_bytes >> 20;
        let message = format!(
            "The query needs more than the {mib} MiB of memory allowed. The limit is {limit}."
        );
        FailureCode::ResourceLimit.with_message(message).with_hint(OUT_OF_MEMORY_HINT)
    }

    /// Returns the failure with `hint` as its advice on how to mend the call.
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Returns the failure with its position set to the character at byte `offset` of `sql`.
    pub fn with_sql_position(self, sql: &str, offset: usize) -> Self {
        Self { position: sql.get(..offset).map(|before| before.chars().count()), ..self }
    }

    /// Escapes the invisible characters in the failure's message and hint. Then shortens the longer
    /// of the two until the failure's JSON takes at most `max_bytes`.
    pub fn escaped_and_truncated(mut self, max_bytes: usize) -> Self {
        // The message and the hint can quote a stored name or value. An error has no `warnings` in
        // which to point out invisible characters, so they are escaped.
        self.message = invisible::escape_invisible_characters(&self.message);
        self.hint = self.hint.as_deref().map(invisible::escape_invisible_characters);
        while self.to_json().len() > max_bytes {
            let longest = match &mut self.hint {
                Some(hint) if hint.len() > self.message.len() => hint,
                _ => &mut self.message,
            };
            if longest.len() <= TRUNCATION_MARK.len() {
                break;
            }
            *longest = truncate_with_mark(longest, max_bytes.min(longest.len() * 3 / 4));
        }
        self
    }

    /// Returns the failure as the agent gets it: `{"error":{"code":…,"message":…}}`.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct ErrorJson<'a> {
            code: &'a str,
            message: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            hint: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            position: Option<usize>,
        }
        let Self { code, message, hint, position } = self;
        let body =
            ErrorJson { code: code.name(), message, hint: hint.as_deref(), position: *position };
        format!(r#"{{"error":{}}}"#, json::to_json(&body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_errors_have_only_code_and_message() {
        let json = FailureCode::SqlError.with_message("no such column: total").to_json();
        assert_eq!(json, r#"{"error":{"code":"SQL_ERROR","message":"no such column: total"}}"#);
    }

    #[test]
    fn long_errors_fit_the_budget_and_say_so() {
        for filler in ["ж", "\u{1}", "\""] {
            let failure = FailureCode::SqlError
                .with_message(filler.repeat(90_000))
                .with_hint(filler.repeat(500))
                .escaped_and_truncated(256);
            assert!(failure.to_json().len() <= 256);
            assert!(failure.message.ends_with(TRUNCATION_MARK));
        }
    }
}
