//! The check at the server's start that the policy fits the schemas of its databases.

use std::time::Duration;

use shop_sql_ipc::problem::PolicyProblem;
use shop_sql_messages::{
    call::CallAnswer, failure::FailureCode, findings::FitNotices, json::to_json,
};
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
};
use shop_sql_syntax::admission;

use super::{
    databases::{DatabaseReaders, TimedRequest},
    joins,
    routing::{self, DatabaseRoute, MAIN_DATABASE_NUMBER},
};
use crate::{advice::prepare_with_hints, context::ToolContext};

/// How long the server's start waits for all attached databases together. A database that is not
/// ready by then is checked against the policy when it is first read.
const STARTUP_WAIT_FOR_ATTACHED: Duration = Duration::from_secs(3);

/// Checks that the policy fits every database's schema, and that its named queries compile. The
/// answer is a `FitNotices`.
///
/// A database that cannot be read yet does not keep the others from being checked. Its error is
/// returned only if no mismatch is found.
pub fn check_policy_fits_databases(
    databases: &mut DatabaseReaders,
    timed: TimedRequest,
) -> Result<CallAnswer> {
    let settings = databases.settings;
    let numbers_to_check: Vec<usize> = (0..databases.database_count())
        .filter(|&number| {
            settings.for_database_number(number).policy.needs_check_against_database()
        })
        .collect();
    let reads_sealed_copies = settings.policy.uses_sealed_copy() && !settings.serves_reviewer;
    if reads_sealed_copies {
        start_sealers_of_attached(databases, &numbers_to_check);
    }

    let deadline_for_attached = Deadline::after(STARTUP_WAIT_FOR_ATTACHED);
    let mut notices = FitNotices::default();
    let mut last_read_error = None;
    for number in numbers_to_check {
        let outcome = databases.with_reader(number, |reader| {
            if settings.serves_reviewer {
                reader.read_as_reviewer(timed.deadline, |real| {
                    let unnamed_tables = real.plan.unnamed_table_count;
                    Ok(FitNotices { unnamed_tables, missing_columns: Vec::new() })
                })
            } else if number == MAIN_DATABASE_NUMBER {
                reader.check_fit(timed.deadline)
            } else {
                reader.check_fit(deadline_for_attached)
            }
        });
        match outcome {
            Ok(own) => {
                notices.unnamed_tables += own.unnamed_tables;
                notices.missing_columns.extend(own.missing_columns);
            }
            Err(mismatch @ Error::PolicyMismatch(_)) => return Err(mismatch),
            Err(other) => last_read_error = Some(other),
        }
    }

    // Under sealed hiding, compiling a query needs the copies, which the start does not wait for.
    if !reads_sealed_copies {
        check_named_queries_compile(databases, timed)?;
    }
    match last_read_error {
        Some(error) => Err(error),
        None => Ok(CallAnswer::new(to_json(&notices), 0)),
    }
}

/// Has the supervisor start the sealer of each attached database among `numbers`, without waiting
/// for any. All the sealers then wait for their databases' locks at the same time.
fn start_sealers_of_attached(databases: &mut DatabaseReaders, numbers: &[usize]) {
    for &number in numbers {
        if number != MAIN_DATABASE_NUMBER {
            // With no time allowed this usually fails. The check that counts comes later.
            let _ = databases
                .with_reader(number, |reader| reader.check_fit(Deadline::after(Duration::ZERO)));
        }
    }
}

/// Fails with a policy mismatch if one of the policy's named queries does not compile. A database
/// that is unavailable or slow is not held against the query.
fn check_named_queries_compile(databases: &mut DatabaseReaders, timed: TimedRequest) -> Result<()> {
    let settings = databases.settings;
    for (name, named) in &settings.policy.queries {
        let outcome = compile_if_on_attached_databases(databases, &named.sql, timed);
        if let Err(Error::Failed(failure)) = outcome
            && ![FailureCode::DatabaseUnavailable, FailureCode::QueryTimeout]
                .contains(&failure.code)
        {
            let problem = PolicyProblem::new(&["queries", name, "sql"], failure.message);
            return Err(Error::PolicyMismatch(vec![problem]));
        }
    }
    Ok(())
}

/// Compiles a named query as the agent would, if it reads an attached database. A query on the main
/// database alone has been compiled by that database's own check.
fn compile_if_on_attached_databases(
    databases: &mut DatabaseReaders,
    sql: &str,
    timed: TimedRequest,
) -> Result<()> {
    let compile = |context: ToolContext| {
        prepare_with_hints(context.agent_view, &admission::admit_with_placeholders(sql)?)?;
        Ok(())
    };
    match routing::route_for_sql(sql, &databases.settings.policy)? {
        DatabaseRoute::One(MAIN_DATABASE_NUMBER) | DatabaseRoute::EachInTurn => Ok(()),
        DatabaseRoute::One(number) => databases.read_as_agent(number, timed, compile),
        DatabaseRoute::Joined(numbers) => {
            joins::run_across_databases(databases, &numbers, sql, timed, compile)
        }
    }
}
