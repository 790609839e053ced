//! Warns where a date function gives NULL for a value that it cannot read, so that rows drop out in silence.

use std::time::Duration;

use shop_sql_engine::{
    allowance,
    connection::bind,
    error::{Error, Result},
    functions::{NULL_DATE, NULL_DATE_FAILURE},
};
use shop_sql_syntax::{
    admission::OneQuery,
    token::{Token, tokens},
};
use shop_sql_wire::call::Argument;

use crate::job::Job;

const DATE_FUNCTIONS: [&str; 7] =
    ["date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"];
/// For running a query again to see its date functions' results: a few milliseconds, or about a second.
const GLANCE_TICKS: u64 = 200;
const SEARCH_TICKS: u64 = 20_000;
const TIME: Duration = Duration::from_secs(2);

/// The query must run as it is written, so a copy runs for a moment in which such a NULL is an error.
/// `is_suspect` gives it longer.
pub fn warn_of_null_dates(job: &Job, query: &OneQuery, arguments: &[(String, Argument)], is_suspect: bool) {
    let Some(watched) = with_watched_dates(query.text()) else { return };
    let ticks = if is_suspect { SEARCH_TICKS } else { GLANCE_TICKS };
    let outcome = allowance::within_ticks(TIME.min(job.deadline.time_left() / 4), ticks, || -> Result<()> {
        let mut statement = job.agent.prepare(&watched)?;
        bind(&mut statement, arguments)?;
        let mut rows = statement.raw_query();
        while rows.next()?.is_some() {}
        Ok(())
    });
    if let Err(Error::Failed(failure)) = outcome
        && let Some(function) = failure.message.strip_prefix(NULL_DATE_FAILURE)
    {
        job.warn(format!(
            "{function}() gave NULL for arguments that were not NULL: it could not read the value, the format or a modifier. \
             It reads ISO text such as '2026-03-14 15:09:26', and Unix seconds with 'unixepoch'; strptime() reads other text."
        ));
    }
}

pub fn calls_a_date_function(query: &OneQuery) -> bool {
    let mut previous = None;
    tokens(query.text()).any(|token| previous.replace(token).is_some_and(|name| is_date_call(&name, &token)))
}

fn is_date_call(name: &Token, next: &Token) -> bool {
    next.is("(") && DATE_FUNCTIONS.iter().any(|function| name.is(function))
}

/// `date(a, b)` becomes `coalesce(date(a, b), watcher('date', a, b))`. None if there is no such call.
fn with_watched_dates(sql: &str) -> Option<String> {
    let all: Vec<Token> = tokens(sql).collect();
    let (mut watched, mut copied) = (String::new(), 0);
    // For each open parenthesis, the date function that it belongs to and where its arguments start.
    let mut open: Vec<Option<(&str, usize)>> = Vec::new();
    for (at, token) in all.iter().enumerate() {
        if token.is("(") {
            let name = all[..at].last().filter(|name| {
                is_date_call(name, token) && all.get(at + 1).is_some_and(|next| !next.is(")"))
            });
            if let Some(name) = name {
                watched += &format!("{} coalesce(", &sql[copied..name.start]);
                copied = name.start;
            }
            open.push(name.map(|name| (name.text, token.end())));
        } else if token.is(")")
            && let Some((name, start)) = open.pop()?
        {
            watched += &format!(
                "{}, {NULL_DATE}('{name}', {}))",
                &sql[copied..token.end()],
                &sql[start..token.start]
            );
            copied = token.end();
        }
        // Calls within calls repeat their arguments.
        if watched.len() > 10 * sql.len() {
            return None;
        }
    }
    (copied > 0).then(|| watched + &sql[copied..])
}
