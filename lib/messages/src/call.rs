//! The messages on the pipes between the front and a worker.
//!
//! The front sends one `CallRequest`, and reads `CallReply` frames until one of them ends the call.
//! A worker runs the agent's SQL and may have been taken over, so the front reads each frame with
//! `CallReply::decode`, which checks it.

use std::{io, time::Duration};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use shop_sql_ipc::{
    argument::ParameterValue, frame, frame::protocol_error, problem::PolicyProblem, tool::Tool,
};

use crate::{
    failure::CallFailure,
    json::is_one_line,
    review::ReviewProgress,
    streaming::{OutputChunk, RowFormat},
};

/// The message in which the front asks a worker to carry out one call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallRequest {
    /// What the worker is to do, with the arguments.
    pub call: WorkerCall,
    /// How many milliseconds the worker has before the front stops it.
    pub time_left_ms: u64,
    /// The end of the previous page of this query or search, if the front remembers a page that
    /// ended at the call's `offset`. The worker uses it to notice that the result has changed.
    pub previous_page_end: Option<PageEnd>,
    /// Warnings from the front, which the worker must add to its reply within the reply's size
    /// limit.
    pub front_warnings: Vec<String>,
    /// The name of the one database that a listing or a reviewer's call is limited to.
    pub database: Option<String>,
    /// Whether the call's query has already run out of time in another worker. It is then not run
    /// again, and the reply is a `QUERY_TIMEOUT` whose hint names the likely cause.
    pub has_timed_out: bool,
}

impl From<WorkerCall> for CallRequest {
    fn from(call: WorkerCall) -> Self {
        Self {
            call,
            time_left_ms: 0,
            previous_page_end: None,
            front_warnings: Vec::new(),
            database: None,
            has_timed_out: false,
        }
    }
}

/// What the front can ask a worker to do: run one of the agent's tools, or do a part of a
/// reviewer's command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkerCall {
    /// Runs the tool `list_tables`, which names the tables and views.
    ListTables {
        /// Keeps only the tables that have this text in their name or in a column's name.
        filter: Option<String>,
        /// How many tables of the listing to skip.
        offset: u64,
    },
    /// Runs the tool `describe_table`, which gives one table's columns, keys and indexes.
    DescribeTable {
        /// The name of the table or view to describe.
        table: String,
        /// How many of the table's columns to skip.
        offset: u64,
    },
    /// Runs the tool `get_database_schema`, which gives every table's columns, keys and sample
    /// rows.
    DatabaseSchema {
        /// Keeps only the tables that have this text in their name or in a column's name.
        filter: Option<String>,
        /// How many tables of the listing to skip.
        offset: u64,
    },
    /// Runs the tool `query_database`, which gives one page of the rows of the agent's SQL.
    Query {
        /// The text of the query.
        sql: String,
        /// The name and the value of each `:name` placeholder in the SQL.
        arguments: Vec<(String, ParameterValue)>,
        /// Which page of the query's rows to return.
        paging: PagingArguments,
    },
    /// Runs a query and streams all its rows as `CallReply::OutputChunk`s. The final answer is a
    /// `StreamEndReply`.
    AllRows {
        /// The text of the query.
        sql: String,
        /// The name and the value of each `:name` placeholder in the SQL.
        arguments: Vec<(String, ParameterValue)>,
        /// The text format in which to stream the rows.
        format: RowFormat,
    },
    /// Runs the tool `explain_query`, which gives a query's plan without running the query.
    Explain {
        /// The text of the query to explain.
        sql: String,
    },
    /// Runs the tool `profile_table`, which gives statistics for each column of a table.
    Profile {
        /// The name of the table or view to profile.
        table: String,
        /// How many of the table's columns to skip.
        offset: u64,
    },
    /// Runs the tool `summarize_database`, which gives one line for each table.
    Summary {
        /// Keeps only the tables that have this text in their name or in a column's name.
        filter: Option<String>,
        /// How many entries of the summary to skip.
        offset: u64,
    },
    /// Runs the tool `search_values`, which finds the columns whose values contain a text.
    Search {
        /// The text to look for in stored values.
        text: String,
        /// The name of the only table or view to search, or `None` to search them all.
        table: Option<String>,
        /// Where the search resumes: the previous page's `nextOffset`, or 0 for the first page.
        offset: u64,
    },
    /// Runs one of the policy's named queries. Only the query's name and its arguments are sent,
    /// and the worker takes the SQL from its own copy of the policy.
    NamedQuery {
        /// The name under which the policy declares the query.
        name: String,
        /// The name and the value of each of the query's parameters.
        arguments: Vec<(String, ParameterValue)>,
        /// Which page of the query's rows to return.
        paging: PagingArguments,
    },
    /// Checks that the policy fits the database's schema. The answer's `rows` is the number of
    /// tables that are hidden only because the policy does not name them.
    CheckPolicy,
    /// Asks what the policy does to each table. The answer is a `PolicyReview`.
    ReviewPolicy,
    /// Looks for likely mistakes in the policy. The answer is a `FindingsReply`.
    FindPolicyMistakes,
    /// Runs one of the policy's tests. The answer is a `PolicyTestReply`.
    RunPolicyTest {
        /// The position of the test in the policy's list of tests, from 0.
        index: usize,
    },
    /// Looks for likely mistakes in the SQL of the policy's query, view, definition or row filter
    /// that has the given name. The answer is a `PolicySqlWarnings`.
    CheckPolicySql(PolicySqlKind, String),
    /// Drafts a first policy for the database. The answer is a `DraftedPolicy`.
    DraftPolicy {
        /// The name of the column that says which tenant a row belongs to, if the policy should
        /// filter rows by tenant.
        tenant_column: Option<String>,
    },
    /// Compares what an old and a new policy show of the database. The answer is a
    /// `PolicyComparison`.
    ComparePolicies,
    /// Measures the sealed copy, which holds what the policy shows of the database. The answer is a
    /// `SealedCopyCost`.
    MeasureSealedCopy,
    /// Streams the bytes of the database's sealed copy as `CallReply::OutputChunk`s. The final
    /// answer is a `SealedCopyCost`.
    ExportSealedCopy,
}

/// The kinds of SQL that a policy's author can write for the agent to use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PolicySqlKind {
    /// A named query from the policy's `[queries]`, which the agent calls as a tool.
    Query,
    /// A view from the policy's `[views]`, which the agent reads like a table.
    View,
    /// The SQL of a business term from the policy's `[definitions]`.
    Definition,
    /// The `rows` of a table from the policy's `[tables]`.
    RowFilter,
}

impl WorkerCall {
    /// Makes a request that limits this call to the database with the given name.
    pub fn for_database(self, database: &str) -> CallRequest {
        CallRequest { database: Some(database.into()), ..self.into() }
    }

    /// Whether only a reviewer's command makes this call. That is so for every call but the agent's
    /// tools and the check of the policy at start-up.
    pub fn is_for_reviewers(&self) -> bool {
        self.built_in_tool().is_none()
            && !matches!(self, Self::NamedQuery { .. } | Self::CheckPolicy)
    }

    /// Returns the built-in tool that this call runs. Returns `None` for a named query, and for the
    /// calls that check or review the policy.
    pub fn built_in_tool(&self) -> Option<Tool> {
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

/// The arguments with which a caller chooses one page of a query's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PagingArguments {
    /// How many rows the caller asked for, before the policy's limits are applied.
    pub limit: Option<i64>,
    /// How many rows of the result come before the requested page.
    pub offset: u64,
    /// Whether to count all the rows of the result, even if that is slow.
    pub include_total: bool,
}

/// One message from a worker to the front during a call.
///
/// Any number of the variants that report progress may come first. An answer, or one of the
/// variants that report an error, ends the call.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum CallReply {
    /// An answer that is correct, but less complete than the final answer that the worker goes on
    /// to compute. The front returns the provisional answer if that optional work fails, kills the
    /// worker or outlasts `max_wait_ms`.
    Provisional {
        /// The answer that the front returns if no final answer follows.
        answer: CallAnswer,
        /// How many milliseconds the front should wait for the final answer before it settles for
        /// the provisional one.
        max_wait_ms: u64,
    },
    /// The final answer, which ends the call.
    Answer(CallAnswer),
    /// The call has ended with an error that may be shown to the agent.
    Failed(CallFailure),
    /// The policy does not fit the database's schema. The problems name hidden tables and columns,
    /// so they are never shown to the agent.
    PolicyMismatch(Vec<PolicyProblem>),
    /// The worker could not allocate memory, and is exiting.
    OutOfMemory,
    /// The worker is exiting because seccomp blocked the system call with this number.
    BlockedSyscall(i32),
    /// The next chunk of output of a call that streams. All chunks come before the call's answer.
    OutputChunk(OutputChunk),
    /// The names of the visible tables and views that the call reads, for the audit log. The worker
    /// sends them before its answer, so that they are logged even if the call then fails.
    TablesRead(Vec<String>),
    /// The call is waiting for a new sealed copy of the database to be made.
    CopyProgress {
        /// How many MiB of the sealed copy have been written so far.
        mib: u64,
    },
    /// A reviewer's call has checked some more of the tables.
    ReviewProgress(ReviewProgress),
}

/// The most bytes that a worker puts into one chunk of streamed output.
pub const MAX_OUTPUT_CHUNK_BYTES: usize = 256 << 10;
/// The longest table name that goes into the audit log whole. A longer name is truncated.
pub const MAX_LOGGED_NAME_BYTES: usize = 256;

impl CallReply {
    /// Decodes the body of a frame from a worker that may have been taken over. Fails if the frame
    /// holds an answer that is longer than `max_answer_bytes`, or is not one JSON object on one
    /// line.
    pub fn decode(body: &[u8], max_answer_bytes: usize) -> io::Result<Self> {
        let reply = frame::decode_frame_body(body)?;
        if let Self::Answer(answer) | Self::Provisional { answer, .. } = &reply {
            answer.check_size_and_shape(max_answer_bytes)?;
        }
        Ok(reply)
    }
}

/// A worker's successful result for one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallAnswer {
    /// The tool's reply as JSON text, exactly as the agent gets it.
    pub json: String,
    /// The number of rows, tables, columns or plan steps in the reply, for the audit log.
    pub rows: u64,
    /// Where the page in this answer ends. Only a page of a query or of a search has such an end.
    pub page_end: Option<PageEnd>,
}

/// Where a page of results ended, and what the result looked like up to there. The front keeps this
/// for the next page, which may go to another worker.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageEnd {
    /// The offset at which the next page starts.
    pub offset: u64,
    /// A hash that shows whether the result has changed between two pages. For a query it covers
    /// all the rows before `offset`, and for a search the state of the database.
    pub digest: u64,
    /// The current time as the first page saw it, since the Unix epoch. Later pages use the same
    /// time for SQL's `'now'`.
    pub first_page_time: Duration,
}

impl CallAnswer {
    /// Makes an answer from a reply's JSON and its number of rows, with no page end.
    pub fn new(json: String, rows: u64) -> Self {
        Self { json, rows, page_end: None }
    }

    /// Checks that the answer's JSON takes at most `max_bytes`, and is exactly one object on one
    /// line. The front copies that JSON into a line of the protocol, where anything else could
    /// forge a message.
    fn check_size_and_shape(&self, max_bytes: usize) -> io::Result<()> {
        if self.json.len() > max_bytes {
            return Err(protocol_error("an answer exceeds the reply budget"));
        }
        let is_one_object = is_one_line(&self.json)
            && self.json.starts_with('{')
            && serde_json::from_str::<IgnoredAny>(&self.json).is_ok();
        if !is_one_object {
            return Err(protocol_error("an answer is not one JSON object"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_object_on_one_line_passes() {
        let passes = |json: &str| CallAnswer::new(json.into(), 0).check_size_and_shape(30).is_ok();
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
