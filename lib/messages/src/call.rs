//! The pipe between the front and a worker.

use std::{io, time::Duration};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use shop_sql_ipc::{argument::Argument, frame, frame::malformed, problem::Problem, tool::Tool};

use crate::{
    failure::Failure,
    json::is_one_line,
    streaming::{Part, RowFormat},
};

/// Front to worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub call: Call,
    pub time_left_ms: u64,
    /// The remembered page of this query or search that ended at the call's `offset`.
    pub earlier_page: Option<PageEnd>,
    /// The front's own, which the worker fits into the reply.
    pub warnings: Vec<String>,
    /// The one database that a listing or a reviewer's call is about.
    pub database: Option<String>,
}

impl From<Call> for Request {
    fn from(call: Call) -> Self {
        Self { call, time_left_ms: 0, earlier_page: None, warnings: Vec::new(), database: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    ListTables {
        filter: Option<String>,
        offset: u64,
    },
    DescribeTable {
        table: String,
        offset: u64,
    },
    DatabaseSchema {
        filter: Option<String>,
        offset: u64,
    },
    Query {
        sql: String,
        arguments: Vec<(String, Argument)>,
        paging: Paging,
    },
    /// Every row, as `Reply::Part`s. Answered with a `streaming::Streamed`.
    AllRows {
        sql: String,
        arguments: Vec<(String, Argument)>,
        format: RowFormat,
    },
    Explain {
        sql: String,
    },
    Profile {
        table: String,
        offset: u64,
    },
    Summary {
        filter: Option<String>,
        offset: u64,
    },
    Search {
        text: String,
        table: Option<String>,
        offset: u64,
    },
    /// The SQL is the worker's own copy from the policy: only the name and the values travel.
    Named {
        name: String,
        arguments: Vec<(String, Argument)>,
        paging: Paging,
    },
    /// The answer's `rows` count the tables that the policy leaves out by not naming them.
    CheckPolicy,
    ReviewPolicy,
    /// Answered with `findings::Findings`.
    FindMistakes,
    /// Runs one of the policy's tests. Answered with a `findings::Comparison`.
    Test {
        index: usize,
    },
    /// Runs the checks on the policy's SQL of this kind and name. Answered with `findings::Doubts`.
    Examine(Authored, String),
    /// Answered with a `findings::Draft`.
    DraftPolicy {
        /// The column that tells the tenants apart.
        tenant: Option<String>,
    },
    /// Answered with `comparison::TwoPlans`.
    ComparePolicies,
    /// Answered with a `review::CopyCost`.
    MeasureCopy,
    /// The same, after the copy's bytes as `Reply::Part`s.
    Export,
}

/// The kinds of query that a policy's author writes for the agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Authored {
    Query,
    View,
    Definition,
}

impl Call {
    pub fn about(self, database: &str) -> Request {
        Request { database: Some(database.into()), ..self.into() }
    }

    pub fn paging_mut(&mut self) -> Option<&mut Paging> {
        match self {
            Self::Query { paging, .. } | Self::Named { paging, .. } => Some(paging),
            _ => None,
        }
    }

    /// Whatever is neither a tool nor the check at the start.
    pub fn is_for_reviewers(&self) -> bool {
        self.tool().is_none() && !matches!(self, Self::Named { .. } | Self::CheckPolicy)
    }

    pub fn tool(&self) -> Option<Tool> {
        match self {
            Self::ListTables { .. } => Some(Tool::ListTables),
            Self::DescribeTable { .. } => Some(Tool::DescribeTable),
            Self::DatabaseSchema { .. } => Some(Tool::GetDatabaseSchema),
            Self::Query { .. } | Self::AllRows { .. } => Some(Tool::QueryDatabase),
            Self::Explain { .. } => Some(Tool::ExplainQuery),
            Self::Profile { .. } => Some(Tool::ProfileTable),
            Self::Summary { .. } => Some(Tool::SummarizeDatabase),
            Self::Search { .. } => Some(Tool::SearchValues),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Paging {
    pub limit: Option<i64>,
    pub offset: u64,
    pub include_total: bool,
}

/// Worker to front: any `Provisional` answers, then one of the others.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// Right, though less complete than the answer to come. It stands if the optional work that
    /// follows kills the worker or outlasts `patience_ms`.
    Provisional {
        answer: Answer,
        patience_ms: u64,
    },
    Answer(Answer),
    Failed(Failure),
    /// The policy does not fit the schema. Names hidden things, so it is never shown to the agent.
    Misfit(Vec<Problem>),
    OutOfMemory,
    BlockedSyscall(i32),
    /// Output of a command that streams, before its answer.
    Part(Part),
    /// Visible tables and views that the call reads, for the audit log. It comes before the answer,
    /// so that a call which then fails has named them too.
    Reads(Vec<String>),
    /// The call waits for a new sealed copy, which has this much so far.
    Copying {
        mib: u64,
    },
}

pub const MAX_PART_BYTES: usize = 256 << 10;
/// A longer name is cut in `Reply::Reads`.
pub const MAX_LOGGED_NAME_BYTES: usize = 256;

impl Reply {
    /// Reads a frame's body from a worker that may have been taken over.
    pub fn decode(body: &[u8], budget: usize) -> io::Result<Self> {
        let reply = frame::decode(body)?;
        if let Self::Answer(answer) | Self::Provisional { answer, .. } = &reply {
            answer.check(budget)?;
        }
        Ok(reply)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The tool's reply, as the agent gets it.
    pub json: String,
    /// Rows, tables, columns or steps in it, for the audit log.
    pub rows: u64,
    /// Only a page of a query or of a search has this.
    pub end: Option<PageEnd>,
}

/// What the next page needs to know, whichever worker gets it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageEnd {
    /// Where the next page starts.
    pub offset: u64,
    /// For a query it is of all the rows before `offset`, and for a search of the database's state.
    pub digest: u64,
    /// The time that the first page saw, since the Unix epoch.
    pub clock: Duration,
}

impl Answer {
    pub fn new(json: String, rows: u64) -> Self {
        Self { json, rows, end: None }
    }
    /// The front copies `json` into a protocol line, so it must be exactly one object on one line.
    fn check(&self, budget: usize) -> io::Result<()> {
        if self.json.len() > budget {
            return Err(malformed("an answer exceeds the reply budget"));
        }
        if !(is_one_line(&self.json)
            && self.json.starts_with('{')
            && serde_json::from_str::<IgnoredAny>(&self.json).is_ok())
        {
            return Err(malformed("an answer is not one JSON object"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_object_on_one_line_passes() {
        let passes = |json: &str| Answer::new(json.into(), 0).check(30).is_ok();
        assert!(passes(r#"{"rows":[[1,"a\nb"]]}"#));
        for json in [
            "",
            "[]",
            "{",
            "{}{}",
            "{\n}",
            "{\r}",
            "{\"a\":\"\u{2028}\"}",
            r#"{},"isError":true"#,
            r#"{"a":"0123456789012345678901234"}"#,
        ] {
            assert!(!passes(json), "{json}");
        }
    }
}
