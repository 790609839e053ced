//! A query across databases, and the joins between them that names suggest.

use std::collections::BTreeSet;

use shop_sql_messages::failure::Code;
use shop_sql_sqlite::error::Result;
use shop_sql_syntax::{admission, names::typed_in, no_schema, read};

use super::{
    databases::{Asked, Databases},
    routing::{MAX_JOINED, number_of},
};
use crate::{
    advice::{
        known::Known,
        likely_joins::{LikelyJoin, Parents, plain_tables},
    },
    job::{Job, Role},
};

/// Each database is first read alone. That names one that is unavailable, and tells what the query
/// reads there.
pub fn run<T>(
    databases: &mut Databases,
    numbers: &[usize],
    sql: &str,
    asked: Asked,
    mut work: impl FnMut(Job) -> Result<T>,
) -> Result<T> {
    let query = admission::admit_with_placeholders(sql)?;
    // SQL that does not parse gets its own error.
    let tree = read(sql, &no_schema).unwrap_or_default();
    let mut unclaimed: Vec<String> = tree
        .tables()
        .filter(|table| table.database.is_none())
        .map(|table| table.name.clone())
        .collect();
    let mut known = Vec::new();
    for &number in numbers {
        let (own, left) = databases.read(number, asked, |job| {
            let left = not_claimed(&job, &unclaimed)?;
            job.report_reads_of(&query)?;
            let read = job.agent.tables_behind(job.own_sources(&query));
            let own = read
                .iter()
                .filter_map(|name| job.agent.table(name))
                .map(|table| Known::of(job.agent, table));
            Ok((own.collect::<Result<Vec<_>>>()?, left))
        })?;
        known.extend(own);
        unclaimed = left;
    }
    databases.read_together(numbers, asked, |job| work(job.in_role(Role::Join(&known))))
}

/// Among the databases with these numbers, of which only as many are tried as one query can join.
pub fn likely(
    databases: &mut Databases,
    numbers: &[usize],
    asked: Asked,
) -> Result<Vec<LikelyJoin>> {
    let asked = Asked {
        deadline: crate::time_shares::LIKELY_JOINS_BETWEEN_DATABASES
            .deadline_before(asked.deadline),
        ..asked
    };
    let (policy, mut tables) = (&databases.settings.policy, Vec::new());
    for &number in numbers.iter().take(MAX_JOINED) {
        tables.extend(databases.read(number, asked, |job| plain_tables(job.agent))?);
    }
    let parents = Parents::among(&tables);
    tables.retain(|table| parents.databases_near(table).next().is_some());
    let concerned =
        tables.iter().flat_map(|table| parents.databases_near(table).chain([&table.database]));
    let concerned: BTreeSet<usize> = concerned
        .map(|name| name.as_ref().and_then(|name| number_of(name, policy)).unwrap_or(0))
        .collect();
    if concerned.is_empty() {
        return Ok(Vec::new());
    }
    databases.read_together(&Vec::from_iter(concerned), asked, |job| {
        let joins =
            tables.iter().map(|table| parents.likely_joins(job.agent, job.deadline, table, true));
        Ok(joins.collect::<Result<Vec<_>>>()?.concat())
    })
}

/// A bare name always means `main`'s table. SQLite would take another's, but only in a query that also names it.
fn not_claimed(job: &Job, bare_names: &[String]) -> Result<Vec<String>> {
    let mut left = Vec::new();
    for name in bare_names {
        if job.agent.readable_name(name).is_none() {
            left.push(name.clone());
        } else if job.database().is_some() {
            let hint = format!("Did you mean {}?", typed_in(job.database(), name));
            return Err(Code::SqlError.because(format!("no such table: {name}")).hint(hint).into());
        }
    }
    Ok(left)
}
