//! The error that a tool call ends with.

use serde::{Deserialize, Serialize};

use crate::invisible;

/// Ends every text that had to be shortened.
pub const CUT_MARK: &str = "… [cut]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    SqlError,
    ReadOnlyViolation,
    MultipleStatements,
    TableNotFound,
    InvalidArgument,
    DatabaseUnavailable,
    QueryTimeout,
    ResourceLimit,
    PolicyDenied,
    WorkerFailed,
    ResultChanged,
}

impl Code {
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

    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), hint: None, position: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
    /// Characters into the SQL, from 0.
    pub position: Option<usize>,
}

impl Failure {
    /// The failure of a query that ran out of memory. If the limit was inherited from the launcher,
    /// `inherited` says whether it is on the address space.
    pub fn past_memory(memory_bytes: u64, inherited: Option<bool>) -> Self {
        let limit = match inherited {
            None => "the policy's limits.memory_mib",
            Some(true) => "RLIMIT_AS (ulimit -v), which the server was started under",
            Some(false) => "RLIMIT_DATA (ulimit -d), which the server was started under",
        };
        let mib = memory_bytes >> 20;
        Code::ResourceLimit.because(format!("The query needs more than the {mib} MiB of memory allowed. The limit is {limit}.")).hint(
"A sort holds every column that it uses, whole. So compute short values first, as in WITH s AS MATERIALIZED \
(SELECT payload->>'type' AS k FROM t) SELECT k, count(*) FROM s GROUP BY k. Or filter first, or add a LIMIT to the \
ORDER BY. If even a plain query fails, ask the user to raise limits.memory_mib.",
)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Points at byte `offset` of `sql`.
    pub fn at(self, sql: &str, offset: usize) -> Self {
        Self { position: sql.get(..offset).map(|before| before.chars().count()), ..self }
    }

    /// Shortens the longer of message and hint until the JSON takes at most `budget` bytes.
    pub fn fitted(mut self, budget: usize) -> Self {
        // Both can quote a name or a value, and an error has no warnings.
        (self.message, self.hint) =
            (invisible::escaped(&self.message), self.hint.as_deref().map(invisible::escaped));
        while self.to_json().len() > budget {
            let longest = match &mut self.hint {
                Some(hint) if hint.len() > self.message.len() => hint,
                _ => &mut self.message,
            };
            if longest.len() <= CUT_MARK.len() {
                break;
            }
            *longest = cut(longest, budget.min(longest.len() * 3 / 4));
        }
        self
    }

    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Body<'a> {
            code: &'a str,
            message: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            hint: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            position: Option<usize>,
        }
        let Self { code, message, hint, position } = self;
        let body = Body { code: code.name(), message, hint: hint.as_deref(), position: *position };
        format!(r#"{{"error":{}}}"#, crate::json::to_json(&body))
    }
}

/// `text` if it takes at most `bytes`, else its start and a mark.
pub fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let room = bytes.saturating_sub(CUT_MARK.len());
    let kept = (0..=room).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
    format!("{}{CUT_MARK}", &text[..kept])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_errors_have_only_code_and_message() {
        let json = Code::SqlError.because("no such column: total").to_json();
        assert_eq!(json, r#"{"error":{"code":"SQL_ERROR","message":"no such column: total"}}"#);
    }

    #[test]
    fn long_errors_fit_the_budget_and_say_so() {
        for filler in ["ж", "\u{1}", "\""] {
            let failure =
                Code::SqlError.because(filler.repeat(90_000)).hint(filler.repeat(500)).fitted(256);
            assert!(failure.to_json().len() <= 256);
            assert!(failure.message.ends_with(CUT_MARK));
        }
    }
}
