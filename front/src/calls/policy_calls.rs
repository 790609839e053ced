//! The calls that check the policy at start-up, and those that a reviewer's commands make.
//!
//! The agent cannot make these calls. They are not in the audit log, and their errors are worded
//! for a person, so they may name what the policy hides.

use std::time::Duration;

use serde::de::DeserializeOwned;
use shop_sql_messages::{
    call::{CallAnswer, CallRequest, WorkerCall},
    failure::{CallFailure, FailureCode},
    findings::FitNotices,
};

use super::{
    dispatcher::CallDispatcher,
    outcome::parse_reply_json,
    worker_link::{CallError, CallSettings, OutputSink},
};
use crate::{output::diagnostics, policy_text};

/// The time limit for checking that the policy fits the database. The policy's own timeout is not
/// used, since that is meant for the agent's calls.
const POLICY_CHECK_TIME_LIMIT: Duration = Duration::from_secs(60);
/// The time limit for a call that a reviewer's command makes. It is very long, since a person waits
/// for the command and can interrupt it.
const REVIEW_TIME_LIMIT: Duration = Duration::from_secs(24 * 3600);

impl CallDispatcher {
    /// Runs a call for a reviewer's command, and returns the worker's answer. The error is worded
    /// for the reviewer.
    pub async fn run_review_call(
        &self,
        request: impl Into<CallRequest>,
    ) -> Result<CallAnswer, String> {
        self.run_review_call_with_sink(request, None).await
    }

    /// Runs a call for a reviewer's command, and parses the JSON of the worker's answer. The error
    /// is worded for the reviewer.
    pub async fn run_review_call_and_parse<Parsed: DeserializeOwned>(
        &self,
        request: impl Into<CallRequest>,
    ) -> Result<Parsed, String> {
        let answer = self.run_review_call(request).await?;
        parse_reply_json(&answer.json)
    }

    /// Runs a call for a reviewer's command, and passes any output that the worker streams to
    /// `output_sink`. The error is worded for the reviewer.
    pub async fn run_review_call_with_sink(
        &self,
        request: impl Into<CallRequest>,
        output_sink: Option<OutputSink<'_>>,
    ) -> Result<CallAnswer, String> {
        let settings = CallSettings { output_sink, ..CallSettings::unlogged(REVIEW_TIME_LIMIT) };
        match self.pool.run_call(request.into(), &settings).await {
            Ok(answer) => Ok(answer),
            Err(CallError::PolicyMismatch(problems)) => {
                Err(self.describe_policy_mismatch(&problems))
            }
            Err(CallError::Failed(failure)) => Err(describe_failure_for_reviewer(&failure)),
        }
    }

    /// Runs a call under the agent's time limit, but without an audit record. The policy's tests
    /// run this way.
    pub async fn run_unlogged_with_agent_limits(
        &self,
        call: impl Into<CallRequest>,
    ) -> Result<CallAnswer, CallFailure> {
        let time_limit = Duration::from_millis(self.config.policy.limits.timeout_ms);
        match self.pool.run_call(call.into(), &CallSettings::unlogged(time_limit)).await {
            Ok(answer) => Ok(answer),
            Err(CallError::Failed(failure)) => Err(failure),
            Err(CallError::PolicyMismatch(problems)) => {
                Err(FailureCode::PolicyDenied
                    .with_message(self.describe_policy_mismatch(&problems)))
            }
        }
    }

    /// Checks, before anything is served, that the policy fits the database's schema. The error
    /// says why it does not.
    ///
    /// A database that cannot be read yet passes, because a worker checks the policy again on every
    /// state of the database that it opens.
    pub async fn check_policy_at_start(&self) -> Result<(), String> {
        if !self.config.policy.needs_check_against_database() {
            return Ok(());
        }
        match self.run_policy_check().await {
            Ok(answer) => {
                let FitNotices { unnamed_tables, missing_columns } =
                    parse_reply_json(&answer.json)?;
                if let Some(notice) = policy_text::unnamed_tables_notice(unnamed_tables, None) {
                    diagnostics::print_message_without_blocking(&notice);
                }
                if !missing_columns.is_empty() {
                    let file = &self.config.policy_file;
                    let notice = policy_text::describe_policy_problems(file, &missing_columns);
                    diagnostics::print_message_without_blocking(&notice);
                }
                Ok(())
            }
            Err(CallError::PolicyMismatch(problems)) => {
                Err(self.describe_policy_mismatch(&problems))
            }
            Err(CallError::Failed(_)) => Ok(()),
        }
    }

    /// Tries to read the database. If it is unavailable, returns the message that a call would fail
    /// with.
    pub async fn why_database_is_unavailable(&self) -> Option<String> {
        match self.run_policy_check().await {
            Err(CallError::Failed(failure)) if failure.code == FailureCode::DatabaseUnavailable => {
                Some(failure.message)
            }
            _ => None,
        }
    }

    /// Has a worker open the database and check that the policy fits its schema.
    async fn run_policy_check(&self) -> Result<CallAnswer, CallError> {
        let settings = CallSettings::unlogged(POLICY_CHECK_TIME_LIMIT);
        self.pool.run_call(WorkerCall::CheckPolicy.into(), &settings).await
    }
}

/// Returns a failure's code and message for a reviewer, with the hint that the agent would get.
fn describe_failure_for_reviewer(failure: &CallFailure) -> String {
    let mut text = format!("{}: {}", failure.code.name(), failure.message);
    if let Some(hint) = &failure.hint {
        text += &format!("\nThe agent is told: {hint}");
    }
    text
}
