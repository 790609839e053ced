//! From a request to its tool. Every check of the front's is made again, since it may have been taken over.

use std::time::{Duration, Instant};

use serde::Serialize;
use shop_sql_lexer::gate;
use shop_sql_wire::{
    call::{Answer, Argument, Call, Reply, Request},
    failure::{Code, cut},
    policy::{NamedQuery, ParameterKind},
    replies::to_json,
};

use super::{
    all_rows, compare, describe, draft, explain, export, job::Job, listing, policy_test, profile, query,
    search, summary,
};
use crate::{
    error::{Error, Result},
    functions,
    session::{Reader, Reading},
    settings::Settings,
};

pub struct Tools<'a> {
    settings: &'a Settings,
    pub reader: Reader<'a>,
    read_ahead: query::Store,
}

impl<'a> Tools<'a> {
    pub fn new(settings: &'a Settings, reader: Reader<'a>) -> Self {
        Self { settings, reader, read_ahead: query::Store::default() }
    }

    pub fn answer(&mut self, request: &Request) -> Reply {
        let answered = self.try_to_answer(request);
        functions::forget_patterns();
        let Settings { source, policy, .. } = self.settings;
        answered.map_or_else(|error| error.into_reply(&source.name(), policy), Reply::Answer)
    }

    fn try_to_answer(&mut self, request: &Request) -> Result<Answer> {
        let Self { settings, reader, read_ahead } = self;
        let mut time_left = Duration::from_millis(request.time_left_ms.min(u32::MAX.into()));
        if !settings.reviewing && request.call != Call::CheckPolicy {
            time_left = time_left.min(Duration::from_millis(settings.policy.limits.timeout_ms));
        }
        let deadline = Instant::now() + time_left;
        let mut has_sent_rows = false;
        let job = |reading: &Reading| {
            let job = Job::new(settings, reading, request, deadline);
            Ok(job.completed(run(&job, &request.call, read_ahead, &mut has_sent_rows)?))
        };
        match request.call {
            Call::CheckPolicy => reader.check_fit(deadline).map(|()| Answer { json: "{}".into(), rows: 0 }),
            _ if request.call.is_for_reviewers() && !settings.reviewing => Err(not_offered()),
            Call::ComparePolicies => Ok(report(&compare::plans(
                reader,
                settings.old.as_deref().ok_or_else(not_offered)?,
                deadline,
            )?)),
            Call::DraftPolicy => Ok(report(&draft::draft(reader, &settings.policy, deadline)?)),
            Call::ReviewPolicy | Call::FindMistakes => reader.read_database(deadline, job),
            _ => reader.read(deadline, job),
        }
    }
}

fn report(found: &impl Serialize) -> Answer {
    Answer { json: to_json(found), rows: 0 }
}

fn not_offered() -> Error {
    Code::PolicyDenied.because("The policy does not offer this tool.").into()
}

fn run(job: &Job, call: &Call, read_ahead: &mut query::Store, has_sent_rows: &mut bool) -> Result<Answer> {
    if call.tool().is_some_and(|tool| !job.policy.offers(tool)) {
        return Err(not_offered());
    }
    if !job.request.unknown_arguments.is_empty() {
        let names = cut(&job.request.unknown_arguments.join(", "), 200);
        job.warn(format!("This tool has no such argument, so it was ignored: {names}."));
    }
    let admit = |sql| gate::admit(sql, job.policy.limits.max_sql_bytes);
    match call {
        Call::ListTables { filter, offset } => listing::tables(job, filter.as_deref(), *offset),
        Call::DatabaseSchema { filter, offset } => listing::schema(job, filter.as_deref(), *offset),
        Call::DescribeTable { table, offset } => describe::table(job, job.table_to_read(table)?, *offset),
        Call::Profile { table, offset } => profile::table(job, job.table_to_read(table)?, *offset),
        Call::Summary { filter, offset } => summary::database(job, filter.as_deref(), *offset),
        Call::Search { text, table, offset } => search::values(job, text, table.as_deref(), *offset),
        Call::Explain { sql } => explain::plan(job, &admit(sql)?),
        Call::Query { sql, arguments, paging } => {
            let query = gate::admit_with_values(sql, job.policy.limits.max_sql_bytes, arguments)?;
            query::page(job, &query, arguments, *paging, read_ahead)
        }
        Call::AllRows { sql, format } => all_rows::send(job, &admit(sql)?, *format, has_sent_rows),
        Call::Named { name, arguments, paging } => {
            let named = job.policy.queries.get(name).ok_or_else(not_offered)?;
            check_arguments(named, arguments)?;
            query::page(job, &gate::admit_with_placeholders(&named.sql)?, arguments, *paging, read_ahead)
        }
        Call::MeasureCopy => export::measure(job),
        Call::Export => export::copy(job),
        Call::ReviewPolicy => Ok(report(&job.session.review()?)),
        Call::FindMistakes => Ok(report(&job.session.findings()?)),
        Call::Test { index } => policy_test::run(job, job.policy.tests.get(*index).ok_or_else(not_offered)?),
        Call::CheckPolicy | Call::DraftPolicy | Call::ComparePolicies => Err(not_offered()),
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
    use shop_sql_wire::call::Paging;

    use super::*;
    use crate::connection::tests::settings;

    #[test]
    fn the_worker_repeats_the_fronts_checks() {
        let mut settings = settings();
        let named =
            json!({ "description": "d", "sql": "SELECT :n", "params": { "n": { "type": "number" } } });
        settings.policy.queries.insert("q".into(), serde_json::from_value(named).unwrap());
        let mut tools =
            Tools::new(&settings, Reader::new(&settings, tempfile::tempfile().unwrap().into(), None));
        let mut answer = |call: Call| tools.answer(&Request { time_left_ms: u64::MAX, ..call.into() });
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
            (Call::DraftPolicy, Code::PolicyDenied),
        ] {
            let reply = answer(call);
            assert!(matches!(&reply, Reply::Failed(failure) if failure.code == code), "{reply:?}");
        }
    }
}
