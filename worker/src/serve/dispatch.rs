//! From a request to its tool. Every check of the front's is made again, since it may have been taken over.

use std::{os::fd::OwnedFd, time::Duration};

use shop_sql_config::{NamedQuery, ParameterKind, Policy};
use shop_sql_ipc::{argument::Argument, problem::Problem};
use shop_sql_messages::{
    call::{Answer, Authored, Call, Reply, Request},
    failure::Code,
};
use shop_sql_session::Reader;
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
    functions,
};
use shop_sql_syntax::admission;

use super::{
    databases::{Asked, Databases},
    every_database, joins, other_databases, reviewing,
    routing::{self, Route},
};
use crate::{
    advice::prepare,
    job::Job,
    reply::failure::reply_for,
    settings::Settings,
    tools::{
        all_rows, describe, examine, explain, export, listing, policy_test, profile, query, search,
        summary, table_argument::table_to_read,
    },
};

/// The start waits this long for all attached databases together. Any other is checked when it is first read.
const PATIENCE_AT_START: Duration = Duration::from_secs(3);

pub struct Tools<'a> {
    pub databases: Databases<'a>,
    read_ahead: query::Store,
}

impl<'a> Tools<'a> {
    pub fn new(settings: &'a Settings, supervisor: OwnedFd, key: Option<&[u8]>) -> Self {
        Self {
            databases: Databases::new(settings, supervisor, key),
            read_ahead: query::Store::default(),
        }
    }

    pub fn answer(&mut self, request: &Request) -> Reply {
        let answered = self.try_to_answer(request);
        functions::forget_patterns();
        let Settings { source, policy, .. } = self.databases.settings;
        answered.map_or_else(|error| reply_for(error, &source.name(), policy), Reply::Answer)
    }

    fn try_to_answer(&mut self, request: &Request) -> Result<Answer> {
        let Self { databases, read_ahead } = self;
        let (settings, call) = (databases.settings, &request.call);
        let policy = &settings.policy;
        let mut time_left = Duration::from_millis(request.time_left_ms.min(u32::MAX.into()));
        if !settings.reviewing && *call != Call::CheckPolicy {
            time_left = time_left.min(Duration::from_millis(policy.limits.timeout_ms));
        }
        let asked = Asked { request, deadline: Deadline::after(time_left) };
        if call.is_for_reviewers() && !settings.reviewing
            || call.tool().is_some_and(|tool| !policy.offers(tool))
        {
            return Err(not_offered());
        }
        let route = routing::of(request, policy)?;
        let mut has_sent_rows = false;
        let work =
            |job: Job| job.answer(|| run(&job, call, policy, read_ahead, &mut has_sent_rows));
        let on_real_tables = match route {
            Route::One(number) if call.is_for_reviewers() => databases
                .with_reader(number, |reader| {
                    reviewing::answer(reader, settings.of_database(number), call, asked.deadline)
                        .transpose()
                })
                .transpose(),
            _ => None,
        };
        let sql = routing::sql_of(call, policy).unwrap_or_default();
        let outcome = on_real_tables.unwrap_or_else(|| match call {
            Call::CheckPolicy => check_policy(databases, asked),
            _ => follow(databases, &route, sql, asked, work),
        });
        let outcome = match (outcome, call, &route) {
            (Err(error), Call::Test { index }, &Route::One(number))
                if policy.tests.get(*index).is_some_and(|test| test.error.is_some()) =>
            {
                databases.with_reader(number, |reader| {
                    reviewing::unless_it_fails_anyway(
                        reader,
                        settings.of_database(number),
                        sql,
                        error,
                        asked.deadline,
                    )
                })
            }
            (other, ..) => other,
        };
        match outcome {
            Err(Error::Failed(failure)) if databases.count() > 1 => {
                Err(other_databases::with_hint(databases, &route, asked, failure).into())
            }
            other => other,
        }
    }
}

fn follow(
    databases: &mut Databases,
    route: &Route,
    sql: &str,
    asked: Asked,
    work: impl FnMut(Job) -> Result<Answer>,
) -> Result<Answer> {
    let policy = &databases.settings.policy;
    match route {
        Route::One(number) => databases.read(*number, asked, work),
        Route::Join(numbers) => joins::run(databases, numbers, sql, asked, work),
        Route::Every => every_database::run(databases, asked, &|job, part| {
            job.answer(|| run(&job, part, policy, &mut query::Store::default(), &mut false))
        }),
    }
}

/// A database that cannot be read yet does not keep the others from being checked.
fn check_policy(databases: &mut Databases, asked: Asked) -> Result<Answer> {
    let settings = databases.settings;
    let policy = &settings.policy;
    let fits = || Answer::new("{}".into(), 0);
    let (mut outcome, mut unnamed_tables) = (Ok(()), 0);
    let checked: Vec<usize> = (0..databases.count())
        .filter(|&number| settings.of_database(number).policy.needs_check())
        .collect();
    for &number in
        checked.iter().filter(|&&number| number > 0 && policy.seals() && !settings.reviewing)
    {
        // Only to start its sealer, so that all of them wait for their locks at once.
        let _ = databases
            .with_reader(number, |reader| reader.check_fit(Deadline::after(Duration::ZERO)));
    }
    let for_attached = Deadline::after(PATIENCE_AT_START);
    for number in checked {
        let deadline =
            if number == 0 || settings.reviewing { asked.deadline } else { for_attached };
        let check = |reader: &mut Reader| match settings.reviewing {
            true => reader.read_real(deadline, |real| Ok(real.plan.unnamed_tables)),
            false => reader.check_fit(deadline),
        };
        match databases.with_reader(number, check) {
            Ok(count) => unnamed_tables += count as u64,
            Err(misfit @ Error::Misfit(_)) => return Err(misfit),
            Err(other) => outcome = Err(other),
        }
    }
    // Under sealed hiding this needs the copies, which the start does not wait for.
    for (name, named) in policy.queries.iter().filter(|_| settings.reviewing || !policy.seals()) {
        let compiled =
            routing::of_sql(&named.sql, policy).map_err(Error::from).and_then(
                |route| match route {
                    Route::One(0) => Ok(fits()),
                    _ => follow(databases, &route, &named.sql, asked, |job| {
                        prepare(job.agent, &admission::admit_with_placeholders(&named.sql)?)
                            .map(|_| fits())
                    }),
                },
            );
        if let Err(Error::Failed(failure)) = compiled
            && ![Code::DatabaseUnavailable, Code::QueryTimeout].contains(&failure.code)
        {
            return Err(Error::Misfit(vec![Problem::new(
                &["queries", name, "sql"],
                failure.message,
            )]));
        }
    }
    outcome.map(|()| Answer { rows: unnamed_tables, ..fits() })
}

fn not_offered() -> Error {
    Code::PolicyDenied.because("The policy does not offer this tool.").into()
}

/// `policy` is the whole one, and the job's only that of its database.
fn run(
    job: &Job,
    call: &Call,
    policy: &Policy,
    read_ahead: &mut query::Store,
    has_sent_rows: &mut bool,
) -> Result<Answer> {
    job.request.warnings.iter().for_each(|warning| job.warn(warning.clone()));
    let admit = |sql| admission::admit(sql, job.policy.limits.max_sql_bytes);
    match call {
        Call::ListTables { filter, offset } => listing::tables(job, filter.as_deref(), *offset),
        Call::DatabaseSchema { filter, offset } => listing::schema(job, filter.as_deref(), *offset),
        Call::DescribeTable { table, offset } => {
            describe::table(job, table_to_read(job, table)?, *offset)
        }
        Call::Profile { table, offset } => profile::table(job, table_to_read(job, table)?, *offset),
        Call::Summary { filter, offset } => summary::database(job, filter.as_deref(), *offset),
        Call::Search { text, table, offset } => {
            search::values(job, text, table.as_deref(), *offset)
        }
        Call::Explain { sql } => explain::plan(job, &admit(sql)?),
        Call::Query { sql, arguments, paging } => {
            let query =
                admission::admit_with_values(sql, job.policy.limits.max_sql_bytes, arguments)?;
            query::page(job, &query, arguments, *paging, read_ahead)
        }
        Call::AllRows { sql, arguments, format } => {
            let query =
                admission::admit_with_values(sql, job.policy.limits.max_sql_bytes, arguments)?;
            all_rows::send(job, &query, arguments, *format, has_sent_rows)
        }
        Call::Examine(Authored::Query, name) => {
            Ok(examine::named_query(job, policy.queries.get(name).ok_or_else(not_offered)?))
        }
        Call::Examine(Authored::Definition, _) => {
            examine::definition(job, routing::sql_of(call, policy).ok_or_else(not_offered)?)
        }
        Call::Named { name, arguments, paging } => {
            let named = policy.queries.get(name).ok_or_else(not_offered)?;
            check_arguments(named, arguments)?;
            query::page(
                job,
                &admission::admit_with_placeholders(&named.sql)?,
                arguments,
                *paging,
                read_ahead,
            )
        }
        Call::MeasureCopy => export::measure(job),
        Call::Export => export::copy(job),
        Call::Test { index } => {
            policy_test::run(job, policy.tests.get(*index).ok_or_else(not_offered)?)
        }
        Call::CheckPolicy
        | Call::DraftPolicy { .. }
        | Call::Examine(Authored::View, _)
        | Call::ComparePolicies
        | Call::ReviewPolicy
        | Call::FindMistakes => Err(not_offered()),
    }
}

/// A type limits what a query can be asked: text compares above every number.
fn check_arguments(query: &NamedQuery, arguments: &[(String, Argument)]) -> Result<()> {
    for (name, argument) in arguments {
        let fits = match (query.params.get(name).map(|parameter| parameter.kind), argument) {
            (Some(ParameterKind::String), Argument::String(_))
            | (Some(ParameterKind::Integer | ParameterKind::Number), Argument::Integer(_))
            | (Some(ParameterKind::Boolean), Argument::Boolean(_)) => true,
            (Some(ParameterKind::Number), Argument::Number(number)) => number.is_finite(),
            _ => false,
        };
        if !fits {
            let message = format!("{name} is not an argument of this tool, or not of its type.");
            return Err(Code::InvalidArgument.because(message).into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shop_sql_messages::call::Paging;
    use shop_sql_rules::Source;

    use super::*;
    fn settings() -> Settings {
        let policy = shop_sql_config::PolicyFile::built_in().parse();
        let mut policy = policy.ok().unwrap();
        policy.access.tools = vec![shop_sql_ipc::tool::Tool::QueryDatabase];
        policy.limits.max_sql_bytes = 99;
        shop_sql_sqlite::connection::initialize(99 << 20, false);
        let (variables, old, attached) = Default::default();
        Settings {
            source: Source::Sample(&[]),
            policy,
            compat: false,
            reviewing: false,
            variables,
            reports_reads: false,
            old,
            attached,
        }
    }

    #[test]
    fn the_worker_repeats_the_fronts_checks() {
        let mut settings = settings();
        let named = json!({ "description": "d", "sql": "SELECT :n", "params": { "n": { "type": "number" } } });
        settings.policy.queries.insert("q".into(), serde_json::from_value(named).unwrap());
        let mut tools = Tools::new(&settings, tempfile::tempfile().unwrap().into(), None);
        let mut answer =
            |call: Call| tools.answer(&Request { time_left_ms: u64::MAX, ..call.into() });
        let paging = Paging::default();
        let query = |sql: &str| Call::Query { sql: sql.into(), arguments: Vec::new(), paging };
        let named = |tool: &str, name: &str, value| Call::Named {
            name: tool.into(),
            arguments: vec![(name.into(), value)],
            paging,
        };
        assert!(matches!(answer(named("q", "n", Argument::Number(1.5))), Reply::Answer(_)));
        for (call, code) in [
            (query("DELETE FROM t"), Code::ReadOnlyViolation),
            (query("SELECT 1; PRAGMA query_only = 0"), Code::MultipleStatements),
            (query(&format!("SELECT {}", "1".repeat(99))), Code::InvalidArgument),
            (Call::ListTables { filter: None, offset: 0 }, Code::PolicyDenied),
            (named("other", "n", Argument::Integer(1)), Code::PolicyDenied),
            (named("q", "n", Argument::String("1".into())), Code::InvalidArgument),
            (named("q", "n", Argument::Number(f64::NAN)), Code::InvalidArgument),
            (named("q", "m", Argument::Integer(1)), Code::InvalidArgument),
            (Call::ReviewPolicy, Code::PolicyDenied),
            (Call::Export, Code::PolicyDenied),
            (Call::ComparePolicies, Code::PolicyDenied),
            (Call::FindMistakes, Code::PolicyDenied),
            (Call::DraftPolicy { tenant: None }, Code::PolicyDenied),
        ] {
            let reply = answer(call);
            assert!(matches!(&reply, Reply::Failed(failure) if failure.code == code), "{reply:?}");
        }
    }
}
