//! Finds the table that a tool's `table` argument means.

use shop_sql_config::MAIN;
use shop_sql_messages::failure::Code;
use shop_sql_rules::Table;
use shop_sql_sqlite::error::Result;
use shop_sql_syntax::token::tokens;

use crate::{advice::hints, job::Job};

pub fn table<'a>(job: &'a Job, given: &str) -> Result<&'a Table> {
    let name = job.database().and_then(|database| after_database(given, database)).unwrap_or(given);
    job.agent.table(name).or_else(|| job.agent.table(&as_written_in_sql(name)?)).ok_or_else(|| {
        let message = format!("TABLE_NOT_FOUND: Table \"{given}\" does not exist.");
        Code::TableNotFound.because(message).hint(hints::for_table(job.agent, name)).into()
    })
}

/// The same, for a tool that goes on to read it.
pub fn table_to_read<'a>(job: &'a Job, given: &str) -> Result<&'a Table> {
    let table = table(job, given)?;
    job.report_reads(|| vec![table.name.clone()])?;
    Ok(table)
}

/// The name in `"Order Details"`, `[Orders]` or `main.Orders`.
fn as_written_in_sql(name: &str) -> Option<String> {
    let rest = after_database(name, MAIN);
    match tokens(rest.unwrap_or(name)).take(2).collect::<Vec<_>>()[..] {
        [table] => Some(table.name()?.into_owned()),
        _ => rest.map(String::from),
    }
}

/// What follows `database.` in a `table` argument. The database's name may be quoted or not.
pub fn after_database<'a>(table: &'a str, database: &str) -> Option<&'a str> {
    let bare = table
        .split_at_checked(database.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(database));
    let quoted = || {
        tokens(table)
            .next()
            .filter(|first| first.names(database))
            .map(|first| &table[first.end()..])
    };
    bare.map(|(_, rest)| rest).or_else(quoted)?.strip_prefix('.')
}
