//! Which rows a filter lets through, for `policy diff` to count.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use shop_sql_rules::plan::Shape;
use shop_sql_session::RealData;
use shop_sql_sqlite::{
    allowance,
    catalog::Kind,
    connection::text,
    error::{Error, Result, or_sql_error},
};
use shop_sql_syntax::token::tokens;

const MAX_ROWS: usize = 100_000;

/// A table's first rows, in the order of its key.
pub struct Passing {
    /// Whether each passes, after a hash of its key, which shows if the table changed between two looks.
    pub rows: Vec<(u8, bool)>,
    pub complete: bool,
}

/// None unless it is a plain table with a filter that can be run.
pub fn passing(real: RealData, table: &str, time: Duration) -> Result<Option<Passing>> {
    let entry = real
        .plan
        .entry(table)
        .filter(|entry| entry.kind == Kind::Table && entry.restriction().is_some());
    let Some(entry) = entry else { return Ok(None) };
    let Ok(mut shape) = or_sql_error(Shape::of(entry, real.relations()))? else {
        return Ok(None);
    };
    // There is no real key here, so pseudonyms would not be the agent's.
    let filter =
        shape.filter.take().filter(|filter| !tokens(filter).any(|token| token.names("pseudonym")));
    let Some(filter) = filter else { return Ok(None) };
    let key: Vec<String> = shape.key.iter().map(|term| format!("quote({})", term.value)).collect();
    let values = [
        format!("''{}", key.iter().map(|part| format!(" || {part}")).collect::<String>()),
        format!("CASE WHEN {filter} THEN 1 ELSE 0 END"),
    ];
    let sql = format!(
        "{} LIMIT {}",
        shape.select(&[&values[0], &values[1]], &[], &shape.key),
        MAX_ROWS + 1
    );
    let mut rows = Vec::new();
    let read = allowance::within(time, || {
        real.connection.own_rows(&sql, |row| {
            let mut hasher = DefaultHasher::new();
            text(row, 0).hash(&mut hasher);
            rows.push((hasher.finish() as u8, row.get(1)?));
            Ok(())
        })
    });
    let complete = match read {
        Ok(_) => rows.len() <= MAX_ROWS,
        Err(Error::AllowanceSpent) if !rows.is_empty() => false,
        Err(Error::AllowanceSpent | Error::Failed(_)) => return Ok(None),
        Err(other) => return Err(other),
    };
    rows.truncate(MAX_ROWS);
    Ok(Some(Passing { rows, complete }))
}
