//! Takes one request through its checks to its databases, and makes the reply. Every check that the
//! front has made is made again, since the front may have been taken over.

use std::{os::fd::OwnedFd, time::Duration};

use shop_sql_messages::call::{CallAnswer, CallReply, CallRequest, WorkerCall};
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
    functions,
};

use super::{
    databases::{DatabaseReaders, TimedRequest},
    every_database, joins, other_databases, policy_check, reviewer_calls,
    routing::{self, DatabaseRoute},
    tool_calls::{self, not_offered_error},
};
use crate::{
    context::ToolContext, reply::failure::reply_for_error, settings::WorkerSettings,
    tools::query::ReadAheadCache,
};

/// Answers a worker's requests, and holds all that the worker keeps from one request to the next.
pub struct RequestDispatcher<'a> {
    /// The readers of the main database and of the attached ones.
    pub databases: DatabaseReaders<'a>,
    /// The rows that recent queries read beyond their page, kept for their next pages.
    read_ahead_cache: ReadAheadCache,
}

impl<'a> RequestDispatcher<'a> {
    /// Makes a dispatcher of requests, which opens no database until a request needs it.
    pub fn new(
        settings: &'a WorkerSettings,
        supervisor: OwnedFd,
        pseudonym_key: Option<&[u8]>,
    ) -> Self {
        Self {
            databases: DatabaseReaders::new(settings, supervisor, pseudonym_key),
            read_ahead_cache: ReadAheadCache::default(),
        }
    }

    /// Carries out one request from the front, and returns its answer or its error as a reply.
    pub fn reply_to(&mut self, request: &CallRequest) -> CallReply {
        let outcome = self.check_and_answer(request);
        functions::clear_regex_cache();
        let settings = self.databases.settings;
        match outcome {
            Ok(answer) => CallReply::Answer(answer),
            Err(error) => reply_for_error(error, &settings.source.display_name(), &settings.policy),
        }
    }

    /// Checks that a request is allowed, finds the databases that it needs, and answers it.
    fn check_and_answer(&mut self, request: &CallRequest) -> Result<CallAnswer> {
        let settings = self.databases.settings;
        let timed = TimedRequest { request, deadline: deadline_for_request(request, settings) };
        refuse_unless_offered(&request.call, settings)?;
        let route = routing::route_for_request(request, &settings.policy)?;

        let mut outcome = self.answer_on_route(&route, timed);
        if let Err(error) = outcome {
            outcome = self.check_expected_test_failure(&route, timed, error);
        }
        match outcome {
            Err(Error::Failed(failure)) if self.databases.database_count() > 1 => {
                Err(other_databases::improve_hint(&mut self.databases, &route, timed, failure)
                    .into())
            }
            other => other,
        }
    }

    /// Answers an allowed request from the databases that its route names.
    fn answer_on_route(
        &mut self,
        route: &DatabaseRoute,
        timed: TimedRequest,
    ) -> Result<CallAnswer> {
        let Self { databases, read_ahead_cache } = self;
        let settings = databases.settings;
        let policy = &settings.policy;
        let call = &timed.request.call;
        if *call == WorkerCall::CheckPolicy {
            return policy_check::check_policy_fits_databases(databases, timed);
        }
        if call.is_for_reviewers()
            && let DatabaseRoute::One(number) = *route
        {
            let own_settings = settings.for_database_number(number);
            let answer = databases.with_reader(number, |reader| {
                reviewer_calls::answer_from_real_data(reader, own_settings, call, timed.deadline)
            })?;
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }

        // This flag is outside the closure because a reader may run the tool more than once.
        let mut has_sent_rows = false;
        let run_tool = |context: ToolContext| {
            context.answer_with_tool(|| {
                tool_calls::run_tool(&context, policy, read_ahead_cache, &mut has_sent_rows)
            })
        };
        match route {
            DatabaseRoute::One(number) => databases.read_as_agent(*number, timed, run_tool),
            DatabaseRoute::Joined(numbers) => {
                let sql = routing::sql_of_call(call, policy).unwrap_or_default();
                joins::run_across_databases(databases, numbers, sql, timed, run_tool)
            }
            DatabaseRoute::EachInTurn => every_database::list_every_database(databases, timed),
        }
    }

    /// If the failed call is one of the policy's tests that expects an error, checks that the
    /// policy is what causes the error. For any other call, returns `error` unchanged.
    fn check_expected_test_failure(
        &mut self,
        route: &DatabaseRoute,
        timed: TimedRequest,
        error: Error,
    ) -> Result<CallAnswer> {
        let settings = self.databases.settings;
        if let WorkerCall::RunPolicyTest { index } = timed.request.call
            && let DatabaseRoute::One(number) = *route
            && let Some(test) = settings.policy.tests.get(index)
            && test.error.is_some()
        {
            return self.databases.with_reader(number, |reader| {
                reviewer_calls::check_policy_causes_error(
                    reader,
                    settings.for_database_number(number),
                    &test.sql,
                    error,
                    timed.deadline,
                )
            });
        }
        Err(error)
    }
}

/// When a request must have been answered. The front says how much time is left, but it cannot give
/// an agent's call more than the policy's timeout.
fn deadline_for_request(request: &CallRequest, settings: &WorkerSettings) -> Deadline {
    // The cap keeps an absurd value from overflowing the clock.
    let mut time_left_ms = request.time_left_ms.min(u32::MAX.into());
    if !settings.serves_reviewer && request.call != WorkerCall::CheckPolicy {
        time_left_ms = time_left_ms.min(settings.policy.limits.timeout_ms);
    }
    Deadline::after(Duration::from_millis(time_left_ms))
}

/// Refuses a call to a tool that the policy does not offer, and a reviewer's call to a worker that
/// serves an agent.
fn refuse_unless_offered(call: &WorkerCall, settings: &WorkerSettings) -> Result<()> {
    if call.is_for_reviewers() && !settings.serves_reviewer {
        return Err(not_offered_error());
    }
    if call.built_in_tool().is_some_and(|tool| !settings.policy.offers_tool(tool)) {
        return Err(not_offered_error());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shop_sql_ipc::argument::ParameterValue;
    use shop_sql_messages::{call::PagingArguments, failure::FailureCode};
    use shop_sql_rules::DatabaseSource;

    use super::*;

    /// Settings for an empty database, under a policy that offers only `query_database` and allows
    /// 99 bytes of SQL.
    fn query_only_settings() -> WorkerSettings {
        let policy = shop_sql_config::PolicyFile::built_in().parse();
        let mut policy = policy.ok().unwrap();
        policy.access.tools = vec![shop_sql_ipc::tool::Tool::QueryDatabase];
        policy.limits.max_sql_bytes = 99;
        shop_sql_sqlite::connection::initialize_sqlite(99 << 20, false);
        WorkerSettings {
            source: DatabaseSource::Sample(&[]),
            policy,
            uses_compat_keys: false,
            serves_reviewer: false,
            variables: Default::default(),
            reports_tables_read: false,
            under_old_policy: None,
            attached: Vec::new(),
        }
    }

    #[test]
    fn the_worker_repeats_the_fronts_checks() {
        let mut settings = query_only_settings();
        let params = json!({ "n": { "type": "number" } });
        let named = json!({ "description": "d", "sql": "SELECT :n", "params": params });
        settings.policy.queries.insert("q".into(), serde_json::from_value(named).unwrap());
        let mut dispatcher =
            RequestDispatcher::new(&settings, tempfile::tempfile().unwrap().into(), None);
        let mut answer = |call: WorkerCall| {
            dispatcher.reply_to(&CallRequest { time_left_ms: u64::MAX, ..call.into() })
        };
        let paging = PagingArguments::default();
        let query =
            |sql: &str| WorkerCall::Query { sql: sql.into(), arguments: Vec::new(), paging };
        let named = |tool: &str, name: &str, value| WorkerCall::NamedQuery {
            name: tool.into(),
            arguments: vec![(name.into(), value)],
            paging,
        };
        assert!(matches!(
            answer(named("q", "n", ParameterValue::Number(1.5))),
            CallReply::Answer(_)
        ));
        for (call, code) in [
            (query("DELETE FROM t"), FailureCode::ReadOnlyViolation),
            (query("SELECT 1; PRAGMA query_only = 0"), FailureCode::MultipleStatements),
            (query(&format!("SELECT {}", "1".repeat(99))), FailureCode::InvalidArgument),
            (WorkerCall::ListTables { filter: None, offset: 0 }, FailureCode::PolicyDenied),
            (named("other", "n", ParameterValue::Integer(1)), FailureCode::PolicyDenied),
            (named("q", "n", ParameterValue::String("1".into())), FailureCode::InvalidArgument),
            (named("q", "n", ParameterValue::Number(f64::NAN)), FailureCode::InvalidArgument),
            (named("q", "m", ParameterValue::Integer(1)), FailureCode::InvalidArgument),
            (WorkerCall::ReviewPolicy, FailureCode::PolicyDenied),
            (WorkerCall::ExportSealedCopy, FailureCode::PolicyDenied),
            (WorkerCall::ComparePolicies, FailureCode::PolicyDenied),
            (WorkerCall::FindPolicyMistakes, FailureCode::PolicyDenied),
            (WorkerCall::DraftPolicy { tenant_column: None }, FailureCode::PolicyDenied),
        ] {
            let reply = answer(call);
            assert!(
                matches!(&reply, CallReply::Failed(failure) if failure.code == code),
                "{reply:?}"
            );
        }
    }
}
