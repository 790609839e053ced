//! Rewrites calls of other dialects' functions.

use super::syntax::{Mend, QueryTokens, Span};

/// The months' names as a JSON array.
const MONTH_NAMES: &str = r#"["January","February","March","April","May","June","July","August","September","October","November","December"]"#;
/// The units that other dialects write without quotes in `date_trunc`.
const TIME_UNITS: &[&str] = &["year", "quarter", "month", "week", "day", "hour", "minute"];

/// An expression that stands for a call, and what the hint says of it.
type Replacement = (String, &'static str);

/// Rewrites the call that starts at `at`, if it is one that SQLite lacks.
pub fn mend_call(query: &QueryTokens, at: usize) -> Option<Mend> {
    let inside = query.inside(at + 1)?;
    let name = query.tokens[at].text.to_ascii_lowercase();
    let (sql, remark) = match (name.as_str(), &query.split(&inside)[..]) {
        ("count", _) if query.is(inside.start, "DISTINCT") => {
            count_of_distinct_rows(query, inside.start + 1..inside.end)?
        }
        ("arg_max" | "argmax" | "max_by", [value, key]) => first_by_key(query, value, key, " DESC"),
        ("arg_min" | "argmin" | "min_by", [value, key]) => first_by_key(query, value, key, ""),
        ("monthname", [time]) => month_name(query.text(time), false),
        ("datename", [unit, time]) if query.is(unit.start, "month") => {
            month_name(query.text(time), false)
        }
        ("to_char" | "date_format", [time, format]) => match query.text(format) {
            "'Month'" | "'FMMonth'" | "'%M'" | "'MMMM'" => month_name(query.text(time), false),
            "'Mon'" | "'%b'" | "'MMM'" => month_name(query.text(time), true),
            _ => return None,
        },
        ("string_to_array" | "split", [_, _]) => (
            format!("string_split({})", query.text(&inside)),
            "string_split gives the parts as a JSON array, which counts from 0.",
        ),
        // BigQuery has the unit last, and SQL Server has it first.
        ("date_trunc" | "timestamp_trunc", [time, unit]) | ("datetrunc", [unit, time]) => {
            date_trunc_with_quoted_unit(query, unit, time)?
        }
        _ => return None,
    };
    Some(Mend { edits: vec![query.edit(at..inside.end + 1, sql)], remark })
}

/// Rewrites `count(DISTINCT a, b)`, which skips a row with a NULL as in MySQL, and
/// `count(DISTINCT (a, b))`, which counts it as in PostgreSQL.
fn count_of_distinct_rows(query: &QueryTokens, arguments: Span) -> Option<Replacement> {
    let row = query.inside(arguments.start).filter(|row| row.end + 1 == arguments.end);
    let values = query.split(row.as_ref().unwrap_or(&arguments));
    if values.len() < 2 || query.is(values[0].start, "SELECT") {
        return None;
    }
    let quoted = Vec::from_iter(values.iter().map(|value| format!("quote({})", query.text(value))));
    let key = quoted.join(" || ',' || ");
    if row.is_some() {
        let remark = "DISTINCT takes one value, so join them. A row with a NULL counts too.";
        return Some((format!("count(DISTINCT {key})"), remark));
    }
    let tests = Vec::from_iter(values.iter().map(|value| query.operand(value) + " NOT NULL"));
    let remark = "DISTINCT takes one value, so join them. A row with a NULL is left out.";
    Some((format!("count(DISTINCT iif({}, {key}))", tests.join(" AND ")), remark))
}

/// Rewrites `arg_max(value, key)` or `arg_min(value, key)`. A bare column beside `max(key)` would
/// be shorter, but is wrong as soon as the query has a second `min` or `max`.
fn first_by_key(query: &QueryTokens, value: &Span, key: &Span, direction: &str) -> Replacement {
    let (value, key) = (query.text(value), query.operand(key));
    let values = format!("json_group_array({value} ORDER BY {key}{direction})");
    (
        format!("({values} FILTER (WHERE {key} NOT NULL) ->> 0)"),
        "Take the first of the values in order. It may be NULL, and of rows that tie it is any one.",
    )
}

/// Gives the English name of the month of `time`, or its first three letters.
fn month_name(time: &str, is_short: bool) -> Replacement {
    let name = format!("'{MONTH_NAMES}' ->> (strftime('%m', {time}) - 1)");
    let sql = if is_short { format!("substr({name}, 1, 3)") } else { format!("({name})") };
    (sql, "SQLite has no names of months, so look them up. To sort, use strftime('%m', d).")
}

/// Rewrites a `date_trunc` whose `unit` is a bare word.
fn date_trunc_with_quoted_unit(
    query: &QueryTokens,
    unit: &Span,
    time: &Span,
) -> Option<Replacement> {
    // In `date_trunc('month', day)`, the bare word is a column.
    let has_quoted_unit = query.text(time).starts_with('\'');
    if unit.len() != 1 || !query.is_any(unit.start, TIME_UNITS) || has_quoted_unit {
        return None;
    }
    let sql = format!("date_trunc('{}', {})", query.text(unit).to_lowercase(), query.text(time));
    Some((sql, "date_trunc takes its unit first, in quotes. Its weeks start on Monday."))
}
