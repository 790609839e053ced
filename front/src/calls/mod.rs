//! One tool call from start to end, whoever makes it: checks, a worker, the audit record.

mod budget;
mod pages;
mod pool;
mod reads;
mod streaming;
mod worker_link;

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, value::to_raw_value};
use shop_sql_config::{Config, Tool};
use shop_sql_ipc::{frame::MAX_FRAME_BYTES, problem::Problem};
use shop_sql_messages::{
    call::{Answer, Call, Request},
    failure::{Code, Failure},
    streaming::Part,
};
use tokio::sync::watch;

pub use self::{budget::Budget, streaming::Streaming};
use self::{
    pages::LastPages,
    pool::Pool,
    reads::Reads,
    worker_link::{CallError, Sink},
};
use crate::{
    audit::{AuditLog, CallRecord},
    output::{diagnostics, io_cause},
    policy_text,
    supervisor_link::SupervisorLink,
    tools::{self, Offered},
};

/// Checking a policy may take this long, since its own timeout is meant for the agent's calls.
const FIT_TIME: Duration = Duration::from_secs(60);
/// A person waits for a reviewer's command, and can interrupt it.
const REVIEW_TIME: Duration = Duration::from_secs(24 * 3600);

const SAMPLE_DATA: &str = "This is synthetic sample data, because no database is configured. Tell the user to add --db PATH.";

pub struct Calls {
    pub config: &'static Config,
    pool: Pool,
    audit_log: Option<AuditLog>,
    budget: Budget,
    last_pages: LastPages,
    /// Every open call holds a receiver.
    abandoned: watch::Sender<bool>,
    last_misfit: Mutex<String>,
    owes_sample_warning: AtomicBool,
}

pub enum Outcome {
    Answered(Answer),
    Failed(Failure),
    /// There is no such tool, or the policy leaves it out.
    NotOffered,
    Cancelled,
}

impl Outcome {
    /// Of the reply's text. The others are errors of the protocol, and hold nothing of the database.
    fn bytes(&self) -> u64 {
        match self {
            Self::Answered(answer) => answer.json.len() as u64,
            Self::Failed(failure) => failure.to_json().len() as u64,
            Self::NotOffered | Self::Cancelled => 0,
        }
    }
}

impl Calls {
    pub fn new(
        config: &'static Config,
        supervisor: Arc<SupervisorLink>,
        audit_log: Option<AuditLog>,
        budget: Budget,
    ) -> Self {
        let pool = Pool::new(supervisor, config.policy.limits);
        Self {
            config,
            pool,
            audit_log,
            budget,
            last_pages: LastPages::default(),
            abandoned: watch::Sender::new(false),
            last_misfit: Mutex::default(),
            owes_sample_warning: false.into(),
        }
    }

    /// Some hosts show neither stderr nor `instructions`, so the first answer says it too.
    pub fn warn_of_sample_data(&self) {
        self.owes_sample_warning.store(self.config.is_sample, Relaxed);
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
    ) -> Outcome {
        self.call_into(tool, arguments, cancelled, None).await
    }

    /// With `streaming`, a query sends all of its rows there, in place of answering with a page.
    pub async fn call_into(
        &self,
        tool: &str,
        arguments: Value,
        cancelled: impl Future<Output = ()>,
        streaming: Option<&Streaming<'_>>,
    ) -> Outcome {
        let started = Instant::now();
        let mut abandoned = self.abandoned.subscribe();
        let logged = self
            .audit_log
            .as_ref()
            .map(|log| (log, to_raw_value(&arguments).expect("JSON encodes")));
        let reads = Reads::default();
        let failed = |mut failure: Failure| {
            if self.owes_sample_warning.load(Relaxed) {
                failure.hint = Some(
                    failure.hint.iter().map(|hint| format!("{hint} ")).collect::<String>()
                        + SAMPLE_DATA,
                );
            }
            Outcome::Failed(failure.fitted(self.config.policy.limits.max_reply_bytes))
        };
        let unlogged = |cause| {
            let message = format!(
                "The audit log cannot be written ({}), so nothing is returned.",
                io_cause(&cause)
            );
            diagnostics::note(&message);
            failed(Code::PolicyDenied.because(message))
        };
        // Its rows leave before its record can be written, and SIGKILL would leave no trace of them.
        if let (Some((log, arguments)), Some(_)) = (&logged, streaming)
            && let Err(cause) = log.export(tool, arguments)
        {
            return unlogged(cause);
        }
        let outcome = match tools::offered(&self.config.policy)
            .find(|offered| offered.name() == tool)
        {
            None => Outcome::NotOffered,
            // Dropping the work stops its worker.
            Some(tool) => tokio::select! {
                biased;
                _ = abandoned.wait_for(|&abandoned| abandoned) => Outcome::Cancelled,
                () = cancelled => Outcome::Cancelled,
                result = unless_it_panics(self.answer(tool, arguments, &reads, streaming)) => result.map_or_else(failed, Outcome::Answered),
            },
        };
        let outcome = match outcome {
            Outcome::NotOffered | Outcome::Cancelled => outcome,
            _ if streaming.is_some_and(Streaming::reader_left) => Outcome::Cancelled,
            _ => self.budget.spend(outcome.bytes()).map_or_else(failed, |()| outcome),
        };
        let (name, rows) = match &outcome {
            Outcome::Answered(answer) => ("ok", answer.rows),
            Outcome::Failed(failure) => (failure.code.name(), 0),
            Outcome::NotOffered if Tool::ALL.map(Tool::name).contains(&tool) => {
                (Code::PolicyDenied.name(), 0)
            }
            Outcome::NotOffered => (Code::InvalidArgument.name(), 0),
            Outcome::Cancelled => ("cancelled", 0),
        };
        let Some((log, arguments)) = logged else { return outcome };
        let names = reads.names();
        let (rows, streamed_bytes) = streaming.map_or((rows, 0), Streaming::sent);
        let record = CallRecord {
            tool,
            arguments: &arguments,
            outcome: name,
            rows,
            duration_ms: started.elapsed().as_millis(),
            bytes: outcome.bytes() + streamed_bytes,
            tables: &names.tables,
            tables_truncated: names.truncated,
        };
        log.call(&record).map_or_else(unlogged, |()| outcome)
    }

    async fn answer(
        &self,
        tool: Offered<'_>,
        arguments: Value,
        reads: &Reads,
        streaming: Option<&Streaming<'_>>,
    ) -> Result<Answer, Failure> {
        self.budget.spend(0)?;
        let limits = &self.config.policy.limits;
        let mut request = tool.request(&arguments, &self.config.policy)?;
        request.warnings.extend(self.owes_sample_warning.load(Relaxed).then(|| SAMPLE_DATA.into()));
        // Parsed JSON can take many times its text's memory, and the call may now have to wait.
        drop(arguments);
        let (call, budget, sink) = match streaming {
            Some(to) => (
                to.in_place_of(request.call),
                MAX_FRAME_BYTES,
                Some(|part: &Part| to.pass_on(part, &self.budget)),
            ),
            None => (request.call, limits.max_reply_bytes, None),
        };
        let sink = sink.as_ref().map(|sink| sink as Sink);
        let key = pages::key_of(&call);
        let request = Request {
            earlier_page: key.and_then(|key| self.last_pages.ending_at(key)),
            call,
            ..request
        };
        match self
            .pool
            .stream(request, Duration::from_millis(limits.timeout_ms), budget, sink, reads)
            .await
        {
            Ok(answer) => {
                self.owes_sample_warning.store(false, Relaxed);
                if let (Some((key, _)), Some(end)) = (key, answer.end) {
                    self.last_pages.note(key, end);
                }
                Ok(answer)
            }
            Err(CallError::Failed(failure)) => Err(failure),
            // The details name what is hidden, so they go to the operator alone.
            Err(CallError::PolicyMisfit(problems)) => {
                let details = self.misfit_in_words(&problems);
                let mut last = self.last_misfit.lock().expect("nothing panics while it is held");
                if *last != details {
                    diagnostics::note(&details);
                    *last = details;
                }
                let message = "The database's schema no longer fits the policy, so nothing in it can be read.";
                Err(Code::PolicyDenied
                    .because(message)
                    .hint("Ask the operator to run `shop-sql-mcp policy check`."))
            }
        }
    }

    /// For the calls that a person makes about the policy. The error is worded for that person.
    pub async fn review(&self, call: impl Into<Request>) -> Result<Answer, String> {
        self.review_into(call, None).await
    }

    /// The same, with its reply read.
    pub async fn ask_for_review<Reply: DeserializeOwned>(
        &self,
        call: impl Into<Request>,
    ) -> Result<Reply, String> {
        read_reply(&self.review(call).await?.json)
    }

    /// For a policy's test: under the agent's limits, but not logged.
    pub async fn run_as_the_agent(&self, call: Call) -> Result<Answer, Failure> {
        let time = Duration::from_millis(self.config.policy.limits.timeout_ms);
        self.pool.run(call, time, MAX_FRAME_BYTES).await.map_err(|error| match error {
            CallError::Failed(failure) => failure,
            CallError::PolicyMisfit(problems) => {
                Code::PolicyDenied.because(self.misfit_in_words(&problems))
            }
        })
    }

    pub async fn review_into(
        &self,
        call: impl Into<Request>,
        sink: Option<Sink<'_>>,
    ) -> Result<Answer, String> {
        self.pool.stream(call, REVIEW_TIME, MAX_FRAME_BYTES, sink, &Reads::default()).await.map_err(
            |error| match error {
                CallError::PolicyMisfit(problems) => self.misfit_in_words(&problems),
                CallError::Failed(Failure { code, message, hint: Some(hint), .. }) => {
                    format!("{}: {message}\nThe agent is told: {hint}", code.name())
                }
                CallError::Failed(failure) => {
                    format!("{}: {}", failure.code.name(), failure.message)
                }
            },
        )
    }

    fn misfit_in_words(&self, problems: &[Problem]) -> String {
        match problems {
            // A sealer has said why on stderr, since no worker may know.
            [] => "the policy does not fit the database.".into(),
            _ => policy_text::describe(&self.config.policy_file, problems),
        }
    }

    /// A database that cannot be read yet is no mistake: a worker checks every state that it opens.
    pub async fn check_policy_at_start(&self) -> Result<(), String> {
        if !self.config.policy.needs_check() {
            return Ok(());
        }
        match self.pool.run(Call::CheckPolicy, FIT_TIME, MAX_FRAME_BYTES).await {
            Err(CallError::PolicyMisfit(problems)) => Err(self.misfit_in_words(&problems)),
            Ok(answer) => {
                policy_text::on_unnamed_tables(answer.rows as usize, None)
                    .iter()
                    .for_each(|notice| diagnostics::note(notice));
                Ok(())
            }
            Err(CallError::Failed(_)) => Ok(()),
        }
    }

    /// How many MiB a new sealed copy has, if a call has just been waiting for one.
    pub fn copying(&self) -> Option<u64> {
        self.pool
            .copying
            .lock()
            .ok()?
            .filter(|(at, _)| at.elapsed() < Duration::from_secs(1))
            .map(|(_, mib)| mib)
    }

    /// While this is true, no waiting call gets a worker.
    pub fn host_is_behind(&self) -> watch::Sender<bool> {
        self.pool.host_is_behind.clone()
    }

    /// What a call would be told now, if the database cannot be read.
    pub async fn why_unavailable(&self) -> Option<String> {
        match self.pool.run(Call::CheckPolicy, FIT_TIME, MAX_FRAME_BYTES).await {
            Err(CallError::Failed(failure)) if failure.code == Code::DatabaseUnavailable => {
                Some(failure.message)
            }
            _ => None,
        }
    }

    /// Cancels every call, now and later, and returns once the open ones are logged.
    pub async fn abandon_all(&self) {
        self.abandoned.send_replace(true);
        self.abandoned.closed().await;
    }

    /// The last thing that the front does.
    pub async fn end(&self) {
        let Some(log) = &self.audit_log else { return };
        self.abandon_all().await;
        if let Err(cause) = log.stop() {
            diagnostics::note(&format!("cannot write the audit log's stop record: {cause}"));
        }
    }
}

/// A worker is not trusted to have sent the right type.
pub fn read_reply<Reply: DeserializeOwned>(json: &str) -> Result<Reply, String> {
    serde_json::from_str(json).map_err(|cause| format!("unreadable reply: {cause}"))
}

/// Without this, a request whose handler panics would never get a reply.
fn unless_it_panics(
    work: impl Future<Output = Result<Answer, Failure>>,
) -> impl Future<Output = Result<Answer, Failure>> {
    let failed = |_| {
        Err(Code::WorkerFailed
            .because("The server met a bug in this call. Its stderr has the details."))
    };
    AssertUnwindSafe(work).catch_unwind().map(move |caught| caught.unwrap_or_else(failed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_only_its_call() {
        let failure = unless_it_panics(async { panic!("a bug") }).await.unwrap_err();
        assert_eq!(failure.code, Code::WorkerFailed);
    }
}
