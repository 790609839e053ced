//! Runs the agent's tool calls: checks each one, has a worker answer it, and logs it.

use std::{
    io,
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use shop_sql_config::{ServerConfig, Tool};
use shop_sql_ipc::{frame::MAX_FRAME_BYTES, problem::PolicyProblem};
use shop_sql_messages::{
    call::{CallAnswer, CallRequest},
    failure::{CallFailure, FailureCode},
    streaming::OutputChunk,
};
use tokio::sync::watch;

use super::{
    budget::ReplyByteBudget,
    export_file::{ExportFile, ExportProgress, Exports},
    outcome::CallOutcome,
    pages::{RecentPageEnds, RequestedPage},
    pool::WorkerPool,
    row_stream::RowStream,
    tables_read::TablesReadByCall,
    worker_link::{CallError, CallSettings},
};
use crate::{
    audit::{AuditLog, CallRecord, arguments_with_sql_cut},
    output::{describe_io_error, diagnostics},
    policy_text,
    supervisor_link::SupervisorLink,
    tools::{self, OfferedTool},
};

/// The warning that tells the agent that the server is serving its built-in sample database.
const SAMPLE_DATA_WARNING: &str = "This is synthetic sample data, because no database is \
    configured. Tell the user to add --db PATH.";

/// What the team service's metrics are told about calls.
pub enum CallEvent {
    /// A call has ended.
    Ended {
        /// How the call ended, in the audit log's word for that.
        outcome: &'static str,
        /// How long the call took.
        duration: Duration,
    },
    /// A call has found that the policy no longer fits the database's schema.
    PolicyMismatch,
}

/// A function that is told of each `CallEvent`.
pub type CallObserver = Box<dyn Fn(CallEvent) + Send + Sync>;

/// Runs all the calls of one front. It owns what those calls share: the workers, the audit log and
/// the limit on the bytes of all replies.
pub struct CallDispatcher {
    /// The policy and the databases that the calls run under.
    pub config: &'static ServerConfig,
    pub(super) pool: WorkerPool,
    audit_log: Option<AuditLog>,
    /// Counts the calls for the team service's metrics.
    call_observer: Option<CallObserver>,
    reply_budget: ReplyByteBudget,
    recent_page_ends: RecentPageEnds,
    /// The folder and the limit of exports, if the policy offers `export_query`.
    exports: Option<Exports>,
    /// Becomes true when the front shuts down, which cancels every call. Each running call holds a
    /// receiver, so the channel closes when the last call has been logged.
    is_shutting_down: watch::Sender<bool>,
    /// The message that was last printed about the policy not fitting the database's schema. It is
    /// kept so that the same message is not printed for every call.
    last_policy_mismatch_message: Mutex<String>,
    /// Whether the agent has yet to get an answer which warns that the data is only a sample.
    must_warn_of_sample_data: AtomicBool,
}

impl CallDispatcher {
    /// Makes a call dispatcher with an empty pool of workers, which it will ask `supervisor` to
    /// start.
    pub fn new(
        config: &'static ServerConfig,
        supervisor: Arc<SupervisorLink>,
        audit_log: Option<AuditLog>,
        reply_budget: ReplyByteBudget,
    ) -> Self {
        let max_export_mib = config.policy.exports.max_mib;
        let export_folder = config.export_folder.clone();
        Self {
            config,
            exports: export_folder
                .map(|folder| Exports::new(Arc::clone(&supervisor), folder, max_export_mib)),
            pool: WorkerPool::new(supervisor, config.policy.limits),
            audit_log,
            call_observer: None,
            reply_budget,
            recent_page_ends: RecentPageEnds::default(),
            is_shutting_down: watch::Sender::new(false),
            last_policy_mismatch_message: Mutex::default(),
            must_warn_of_sample_data: AtomicBool::new(false),
        }
    }

    /// Has `observer` told of each `CallEvent`.
    pub fn with_call_observer(self, observer: CallObserver) -> Self {
        Self { call_observer: Some(observer), ..self }
    }

    /// If the sample database is being served, makes every reply up to the first successful one say
    /// so. Stderr and the MCP `instructions` say it too, but some hosts show neither.
    pub fn warn_of_sample_data(&self) {
        self.must_warn_of_sample_data.store(self.config.is_sample, Relaxed);
    }

    /// Runs one call of the tool `tool_name` under the policy, and records it in the audit log. The
    /// call is stopped if the future `cancelled` completes first.
    pub async fn call_tool(
        &self,
        tool_name: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
    ) -> CallOutcome {
        self.call_tool_with_progress(tool_name, arguments, cancelled, &ExportProgress::default())
            .await
    }

    /// Runs one call as `call_tool` does. If the call is an export, `progress` counts its rows.
    pub async fn call_tool_with_progress(
        &self,
        tool_name: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
        progress: &ExportProgress,
    ) -> CallOutcome {
        let exports = match &self.exports {
            Some(exports) if tool_name == Tool::ExportQuery.name() => exports,
            _ => {
                return self.call_tool_with_row_stream(tool_name, arguments, cancelled, None).await;
            }
        };
        let file = ExportFile::new(exports, progress, &self.is_shutting_down);
        let row_stream = RowStream::to_export(&file);
        let outcome = self
            .call_tool_with_row_stream(tool_name, arguments, cancelled, Some(&row_stream))
            .await;
        if !matches!(outcome, CallOutcome::Answered(_)) {
            return outcome;
        }
        match file.keep() {
            Ok(()) => outcome,
            Err(failure) => self.outcome_of_failure(failure),
        }
    }

    /// Runs one call of the tool `tool_name` under the policy, and records it in the audit log. If
    /// there is a `row_stream`, a query sends all its rows there and does not answer with a page.
    pub async fn call_tool_with_row_stream(
        &self,
        tool_name: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
        row_stream: Option<&RowStream<'_>>,
    ) -> CallOutcome {
        let started = Instant::now();
        let outcome =
            self.run_and_log_call(tool_name, arguments, cancelled, row_stream, started).await;
        if let Some(observer) = &self.call_observer {
            let outcome = outcome.name_in_audit_log(tool_name);
            observer(CallEvent::Ended { outcome, duration: started.elapsed() });
        }
        outcome
    }

    /// Runs a call that began at `started`, and writes its audit records.
    async fn run_and_log_call(
        &self,
        tool_name: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
        row_stream: Option<&RowStream<'_>>,
        started: Instant,
    ) -> CallOutcome {
        // Shutting down waits for this receiver to be dropped, so it must live until the call's
        // audit record is written.
        let mut is_shutting_down = self.is_shutting_down.subscribe();
        let log_and_arguments =
            self.audit_log.as_ref().map(|log| (log, self.arguments_for_log(tool_name, &arguments)));

        // Streamed rows leave before the call's audit record can be written, and a SIGKILL would
        // leave no trace of them. So an `export` record is written first.
        if row_stream.is_some()
            && let Some((log, logged_arguments)) = &log_and_arguments
        {
            let written = log.write_export_record(tool_name, logged_arguments);
            if let Err(cause) = written {
                return self.deny_unlogged_call(&cause);
            }
        }

        let tables_read = TablesReadByCall::default();
        let tool = tools::offered_tools(&self.config.policy).find(|tool| tool.name() == tool_name);
        let outcome = match tool {
            None => CallOutcome::NotOffered,
            // Cancelling drops the future that runs the tool, and that stops the call's worker.
            Some(tool) => tokio::select! {
                biased;
                _ = is_shutting_down.wait_for(|&is_true| is_true) => CallOutcome::Cancelled,
                () = cancelled => CallOutcome::Cancelled,
                result = catch_panic_as_failure(
                    self.run_tool(tool, arguments, &tables_read, row_stream)
                ) => match result {
                    Ok(answer) => CallOutcome::Answered(answer),
                    Err(failure) => self.outcome_of_failure(failure),
                },
            },
        };
        let outcome = self.charge_reply_to_budget(outcome, row_stream);

        let Some((log, logged_arguments)) = log_and_arguments else { return outcome };
        let mut rows = outcome.reply_rows();
        let mut bytes = outcome.reply_bytes();
        if let Some(row_stream) = row_stream {
            rows = row_stream.rows_sent();
            bytes += row_stream.bytes_sent();
        }
        let table_names = tables_read.lock_names();
        let record = CallRecord {
            tool: tool_name,
            arguments: &logged_arguments,
            outcome: outcome.name_in_audit_log(tool_name),
            rows,
            duration_ms: started.elapsed().as_millis(),
            bytes,
            tables: &table_names.names,
            tables_truncated: table_names.is_truncated,
        };
        match log.write_call_record(&record) {
            Ok(()) => outcome,
            Err(cause) => self.deny_unlogged_call(&cause),
        }
    }

    /// Encodes a call's arguments for the audit log. A named query's are never cut, since its `sql`
    /// would be a parameter like any other, whose whole value is used.
    fn arguments_for_log(&self, tool_name: &str, arguments: &Value) -> Box<RawValue> {
        let policy = &self.config.policy;
        let encoded = if policy.queries.contains_key(tool_name) {
            to_raw_value(arguments)
        } else {
            to_raw_value(&arguments_with_sql_cut(arguments, policy.limits.max_sql_bytes))
        };
        encoded.expect("JSON encodes")
    }

    /// Checks a tool's arguments, and has a worker answer the call within the policy's limits.
    async fn run_tool(
        &self,
        tool: OfferedTool<'_>,
        arguments: Value,
        tables_read: &TablesReadByCall,
        row_stream: Option<&RowStream<'_>>,
    ) -> Result<CallAnswer, CallFailure> {
        self.reply_budget.check_not_exceeded()?;
        let mut request = tool.build_request(&arguments, &self.config.policy)?;
        // Parsed JSON can take many times the memory of its text, and the call may have to wait for
        // a worker.
        drop(arguments);
        if self.must_warn_of_sample_data.load(Relaxed) {
            request.front_warnings.push(SAMPLE_DATA_WARNING.into());
        }

        let limits = &self.config.policy.limits;
        let mut settings = CallSettings {
            time_limit: Duration::from_millis(limits.timeout_ms),
            max_answer_bytes: limits.max_reply_bytes,
            output_sink: None,
            tables_read: Some(tables_read),
        };
        let write_chunk;
        if let Some(row_stream) = row_stream {
            request.call = row_stream.to_streaming_call(request.call);
            write_chunk = |chunk: &OutputChunk| row_stream.write_chunk(chunk, &self.reply_budget);
            settings.output_sink = Some(&write_chunk);
            settings.max_answer_bytes = MAX_FRAME_BYTES;
        }

        match self.run_and_remember_page_end(request, &settings).await {
            Ok(answer) => {
                self.must_warn_of_sample_data.store(false, Relaxed);
                match row_stream {
                    Some(row_stream) => row_stream.final_answer(answer, limits.max_reply_bytes),
                    None => Ok(answer),
                }
            }
            Err(CallError::Failed(failure)) => Err(failure),
            Err(CallError::PolicyMismatch(problems)) => Err(self.report_policy_mismatch(&problems)),
        }
    }

    /// Runs a request on a worker. For a query or a search, tells the worker where the previous
    /// page ended, and remembers where the new page ends.
    async fn run_and_remember_page_end(
        &self,
        mut request: CallRequest,
        settings: &CallSettings<'_>,
    ) -> Result<CallAnswer, CallError> {
        let page = RequestedPage::from_call(&request.call);
        if let Some(page) = page {
            request.previous_page_end = self.recent_page_ends.end_of_page_before(page);
        }
        let answer = self.pool.run_call(request, settings).await?;
        if let (Some(page), Some(page_end)) = (page, answer.page_end) {
            self.recent_page_ends.remember_end(page, page_end);
        }
        Ok(answer)
    }

    /// Counts a reply against `limits.session_bytes`, and returns a denial in its place if it
    /// passes that limit. A streamed call whose reader has closed the pipe counts as cancelled.
    fn charge_reply_to_budget(
        &self,
        outcome: CallOutcome,
        row_stream: Option<&RowStream<'_>>,
    ) -> CallOutcome {
        if matches!(outcome, CallOutcome::NotOffered | CallOutcome::Cancelled) {
            return outcome;
        }
        if row_stream.is_some_and(RowStream::reader_has_closed_pipe) {
            return CallOutcome::Cancelled;
        }
        match self.reply_budget.charge_bytes(outcome.reply_bytes()) {
            Ok(()) => outcome,
            Err(denial) => self.outcome_of_failure(denial),
        }
    }

    /// Prepares a failure for the agent: adds the warning about sample data if that is due, and
    /// shortens the failure to the limit on a reply's size.
    fn outcome_of_failure(&self, mut failure: CallFailure) -> CallOutcome {
        if self.must_warn_of_sample_data.load(Relaxed) {
            failure.hint = Some(match &failure.hint {
                Some(hint) => format!("{hint} {SAMPLE_DATA_WARNING}"),
                None => SAMPLE_DATA_WARNING.into(),
            });
        }
        CallOutcome::Failed(
            failure.escaped_and_truncated(self.config.policy.limits.max_reply_bytes),
        )
    }

    /// Returns the denial that replaces the reply of a call whose audit record could not be
    /// written, and tells the operator on stderr.
    fn deny_unlogged_call(&self, cause: &io::Error) -> CallOutcome {
        let cause = describe_io_error(cause);
        let message = format!("The audit log cannot be written ({cause}), so nothing is returned.");
        diagnostics::print_message_without_blocking(&message);
        self.outcome_of_failure(FailureCode::PolicyDenied.with_message(message))
    }

    /// Tells the operator on stderr why the policy does not fit the schema, and returns the failure
    /// for the agent. That failure has no details, since the details name what is hidden.
    fn report_policy_mismatch(&self, problems: &[PolicyProblem]) -> CallFailure {
        if let Some(observer) = &self.call_observer {
            observer(CallEvent::PolicyMismatch);
        }
        let details = self.describe_policy_mismatch(problems);
        let mut last_printed =
            self.last_policy_mismatch_message.lock().expect("nothing panics while it is held");
        if *last_printed != details {
            diagnostics::print_message_without_blocking(&details);
            *last_printed = details;
        }
        FailureCode::PolicyDenied
            .with_message(
                "The database's schema no longer fits the policy, so nothing in it can be read.",
            )
            .with_hint("Ask the operator to run `shop-sql-mcp policy check`.")
    }

    /// Returns the reasons why the policy does not fit the database's schema, in words for the
    /// operator.
    pub(super) fn describe_policy_mismatch(&self, problems: &[PolicyProblem]) -> String {
        if problems.is_empty() {
            // A worker that reads a sealed copy may not know the reasons, so it sends none. The
            // sealer's reasons have already been printed on stderr.
            return "the policy does not fit the database.".into();
        }
        policy_text::describe_policy_problems(&self.config.policy_file, problems)
    }

    /// Returns how many MiB of a new sealed copy have been written, if a call is waiting for one.
    pub fn sealed_copy_progress_mib(&self) -> Option<u64> {
        self.pool.progress.recently_reported_mib()
    }

    /// Says in a few words what a worker is busy with, if one has told.
    pub fn describe_progress(&self) -> Option<String> {
        self.pool.progress.describe()
    }

    /// Returns the flag to set while the host has too many unread replies. While the flag is true,
    /// no waiting call gets a worker.
    pub fn backpressure_flag(&self) -> watch::Sender<bool> {
        self.pool.host_has_reply_backlog.clone()
    }

    /// Cancels every running call and every later one. Returns once the running calls are in the
    /// audit log.
    pub async fn cancel_all_calls(&self) {
        self.is_shutting_down.send_replace(true);
        self.is_shutting_down.closed().await;
    }

    /// Cancels the running calls and writes the audit log's `stop` record, as the front's last act.
    /// Does nothing if there is no audit log.
    pub async fn finish_audit_log(&self) {
        let Some(log) = &self.audit_log else { return };
        self.cancel_all_calls().await;
        let written = log.write_stop_record();
        if let Err(cause) = written {
            diagnostics::print_message_without_blocking(&format!(
                "cannot write the audit log's stop record: {cause}"
            ));
        }
    }
}

/// Runs a call's future, and turns a panic in it into a failure of that call. Otherwise the request
/// would never get a reply.
fn catch_panic_as_failure(
    call: impl Future<Output = Result<CallAnswer, CallFailure>>,
) -> impl Future<Output = Result<CallAnswer, CallFailure>> {
    AssertUnwindSafe(call).catch_unwind().map(|caught| match caught {
        Ok(result) => result,
        Err(_panic) => Err(FailureCode::WorkerFailed
            .with_message("The server met a bug in this call. Its stderr has the details.")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_only_its_call() {
        let failure = catch_panic_as_failure(async { panic!("a bug") }).await.unwrap_err();
        assert_eq!(failure.code, FailureCode::WorkerFailed);
    }
}
