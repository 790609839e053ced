//! Carries one call from its arguments to its reply, whether an MCP host or a person makes it.
//!
//! # Terms
//!
//! - A **call** is one use of a tool by the agent, or one step of a reviewer's command.
//! - A **worker** is a confined process that runs SQL. A worker serves one call at a time.
//! - A **slot** is a numbered place for one worker, by which the supervisor knows that worker. The
//!   **pool** has `limits.workers` slots, and starts a slot's worker when a call first needs it.
//! - A **provisional answer** is a correct answer that a worker sends before it starts optional
//!   work, such as counting a result's rows.
//!
//! # The life of an agent's call
//!
//! | Step | What happens | File |
//! |---|---|---|
//! | 1 | The tool is looked up among those that the policy offers, and its arguments are checked | `dispatcher.rs`, `crate::tools` |
//! | 2 | If the call asks for a later page, the end of the previous page is added to the request | `pages.rs` |
//! | 3 | The call waits for a slot, in order of arrival. Its time limit is already running | `pool.rs` |
//! | 4 | The request goes to the slot's worker, whose frames are read until one ends the call | `worker_link.rs` |
//! | 5 | The reply's bytes are counted against `limits.session_bytes` | `budget.rs` |
//! | 6 | The call's record is appended to the audit log | `dispatcher.rs`, `crate::audit` |
//! | 7 | The reply is returned to the caller | |
//!
//! A call of `export_query` streams its rows to a file in step 4, and keeps that file only after
//! step 6 (`export_file.rs`).
//!
//! The calls that check or review the policy (`policy_calls.rs`) take only steps 3, 4 and 7.
//!
//! # What becomes of the worker
//!
//! | The worker | The call gets | The worker is |
//! |---|---|---|
//! | Answers, or reports an error of the call | That answer or error | Kept for the next call |
//! | Passes the time limit | `QUERY_TIMEOUT` | Stopped |
//! | Runs out of memory and exits | `RESOURCE_LIMIT` | Stopped |
//! | Dies | One more try on a new worker, unless the call streams. Then `WORKER_FAILED` | Stopped |
//! | Breaks the protocol, or makes a forbidden system call | `WORKER_FAILED` | Stopped |
//! | Is still working when the call is cancelled | No reply | Stopped |
//!
//! Once a worker has sent a provisional answer, that answer takes the place of a later error,
//! timeout, lack of memory or death. It does not excuse a broken protocol or a forbidden system
//! call.
//!
//! # What is not trusted
//!
//! A worker runs the agent's SQL on a file that a stranger may have written, so it may have been
//! taken over. The front therefore keeps the time limit itself, bounds each frame before it
//! allocates memory for it, and passes an answer on only if it is one JSON object on one line. A
//! worker can still lie about the data, and about the rows and tables that it reports for the log.
//!
//! # What always holds
//!
//! 1. If there is an audit log, no reply is returned before its record is written. Streamed rows
//!    leave before that record, so an `export` record is written before them.
//! 2. A worker goes back into the pool only after a frame that ends its call. So no call can read a
//!    frame that an honest worker meant for another call.
//! 3. The reasons why a policy does not fit the schema go to the operator and never to the agent,
//!    since they name hidden things.
//!
//! # An example
//!
//! The agent asks for the first 100 rows of a slow query. The worker finds them, sends them as a
//! provisional answer, and reads on to learn whether the result ends soon. The next row takes a
//! minute to compute. The front waits only as long as the provisional answer asked, stops the
//! worker, logs the call as `ok`, and returns the 100 rows without a total.

mod budget;
mod dispatcher;
mod export_file;
mod export_reply;
mod outcome;
mod pages;
mod policy_calls;
mod pool;
mod row_stream;
mod tables_read;
mod worker_link;
mod worker_progress;

pub use self::{
    budget::ReplyByteBudget,
    dispatcher::{CallDispatcher, CallEvent},
    export_file::ExportProgress,
    outcome::{CallOutcome, parse_reply_json},
    row_stream::RowStream,
};
