//! A query across databases.

use shop_sql_engine::error::Result;
use shop_sql_syntax::{admission, names::typed_in, no_schema, read};
use shop_sql_wire::failure::Code;

use super::databases::{Asked, Databases};
use crate::{
    advice::traps,
    job::{Job, Role},
};

/// Each database is first read alone. That names one that is unavailable, and tells what the query
/// reads there and how that is stored.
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
    let mut unclaimed: Vec<String> =
        tree.tables().filter(|table| table.database.is_none()).map(|table| table.name.clone()).collect();
    let mut warnings = Vec::new();
    for &number in numbers {
        let (own_warnings, left) = databases.read(number, asked, |job| {
            let left = not_claimed(&job, &unclaimed)?;
            job.report_reads_of(&query)?;
            traps::warn_of_columns(&job, &query)?;
            Ok((job.warnings(), left))
        })?;
        warnings.extend(own_warnings);
        unclaimed = left;
    }
    databases.read_together(numbers, asked, |mut job| {
        job.role = Role::Join;
        warnings.iter().for_each(|warning| job.warn(warning.clone()));
        work(job)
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
