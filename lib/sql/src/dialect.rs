//! Hints for SQL that is written in another dialect, or pasted from a chat. Each hint gives
//! SQLite's way of saying the same.

use crate::token::{Token, TokenKind, tokens};

/// Constructs of other SQL dialects, each with the hint that gives SQLite's equivalent. An entry's
/// first text lists patterns separated by `|`. A pattern is a run of tokens separated by spaces, in
/// which a lone `'` stands for any string.
#[rustfmt::skip]
const DIALECT_HINTS: &[(&str, &str)] = &[
    ("date_trunc (|datetrunc (|timestamp_trunc (", "Use date_trunc('month', d), with the unit first and in quotes."),
    ("monthname (|datename (",
     "SQLite has no names of months or days. strftime('%m', d) gives the month's number, and substr('JanFebMarAprMayJunJulAugSepOctNovDec', strftime('%m', d) * 3 - 2, 3) its short name."),
    ("extract (|date_part (|datepart (|year (|month (|day (|hour (|minute (|week (|dayofweek (|weekday (",
     "Use strftime: CAST(strftime('%Y', d) AS INTEGER) is the year; %m month, %d day, %H hour, %V ISO week, %w weekday from 0 on Sunday."),
    ("quarter (", "Use strftime for its number: (CAST(strftime('%m', d) AS INTEGER) + 2) / 3. date_trunc('quarter', d) gives its first day."),
    ("now (|getdate (|curdate (|today (|sysdate|current_date (|current_timestamp (",
     "Use datetime('now') or date('now'), which are in UTC."),
    ("interval|dateadd (|date_add (|date_sub (|add_months (",
     "Use a modifier: date(d, '+7 days'), date('now', '-1 month', 'floor'). Without 'floor', 31 March less a month is in March."),
    ("at time|timezone (|convert_timezone (|from_utc_timestamp (", "Use convert_tz(d, 'UTC', 'Europe/Paris')."),
    ("datediff (|date_diff (|timestampdiff (|age (", "julianday(date(a)) - julianday(date(b)) counts the days from b to a, and unixepoch(a) - unixepoch(b) the seconds."),
    ("to_char (|date_format (|format_date (", "Use strftime('%Y-%m-%d', d) for dates, format('%.2f', x) for numbers."),
    ("to_date (|to_timestamp (|str_to_date (|parse_date (|parse_datetime (|parse_timestamp (",
     "Use strptime(text, '%d/%m/%Y') for text, or datetime(n, 'unixepoch') for seconds."),
    ("from_unixtime (|date '|timestamp '",
     "Dates are text such as '2026-01-31': use date(d), or datetime(n, 'unixepoch') for seconds."),
    ("select top|top (|distinct top|fetch first|fetch next|rownum", "Use LIMIT n at the end of the query."),
    ("ilike", "Use LIKE, which ignores ASCII letter case; for other letters, casefold(x) LIKE casefold('…')."),
    ("try_cast (|safe_cast (|try_convert (|try_to_number (|to_numeric (|isnumeric (",
     "Use to_number(x) for a number, or date(x) for an ISO date. Each gives NULL for text such as 'NA'."),
    ("::|convert (",
     "Use CAST(x AS TEXT), or REAL, or INTEGER, which drops a fraction unless you round(x) first. For a number in text use to_number(x), since CAST makes 'NA' 0. For a date, use date(x)."),
    ("show|. tables|information_schema|pg_catalog|pg_tables|all_tables",
     "Use list_tables for the tables, describe_table for one table's columns, or get_database_schema for both."),
    ("describe|. schema", "Use describe_table."),
    ("similar to", "Use x REGEXP '^(pattern)$', with .* for % and . for _."),
    ("rlike|regexp_like (|regexp_matches (|regexp_contains (", "Use x REGEXP 'pattern'."),
    ("nvl (|isnull (", "Use coalesce(x, fallback)."),
    ("len (|char_length (", "Use length(x)."),
    ("left (|right (", "Use substr(x, 1, n) for the start and substr(x, -n) for the end."),
    ("charindex (|position (|strpos (|locate (", "Use instr(text, part), with substr()."),
    ("substring_index (", "Use split_part(x, ',', n), which gives the nth part alone and counts from 1."),
    ("split (|str_split (|string_to_array (|string_split (",
     "For a row for each part, join json_each(string_split(x, ',')) and read its column value. split_part(x, ',', n) gives the nth part alone."),
    ("regexp_substr (|regexp_match (", "Use regexp_extract(x, 'pattern'), with a group's number as a third argument."),
    ("editdist3 (|edit_distance (|editdistance (|similarity (", "Use levenshtein(a, b)."),
    ("decompress (|gunzip (|inflate (", "Use uncompress(x) for gzip or zlib, in CAST(… AS TEXT) if it holds text."),
    ("lpad (|rpad (", "Use format('%05d', n), format('%10s', x) or format('%-10s', x)."),
    ("btrim (", "Use trim(x)."),
    ("from_hex (|to_hex (|hextoraw (|encode (|uuid_to_bin (|b '",
     "Write a BLOB as x'00ff'. hex(x) gives its digits, and unhex(text) reads them."),
    ("jsonb_pretty (|jsonb_to_json (|jsonb_extract_path_text (|json_extract_path_text (|json_value (",
     "json(x) gives JSONB as text, and x ->> '$.key' reads a value from JSON or JSONB."),
    ("greatest (|least (", "To skip NULLs, use (SELECT max(v) FROM (SELECT a AS v UNION ALL SELECT b)), or min. max(a, b) is NULL if either is."),
    ("listagg (|array_agg (|separator", "Use group_concat(x, ', ' ORDER BY y) or json_group_array(x)."),
    ("count_if (|countif (", "Use count(*) FILTER (WHERE condition)."),
    ("within group",
     "Pass the column first: percentile_cont(x, 0.5), median(x), mode(x), group_concat(x, ',' ORDER BY y). percentile_cont takes 1 - p in place of DESC. \
      SQLite's percentile_disc can pick a lower row than the standard's. That is, with max(x) and ORDER BY x DESC for DESC: \
      SELECT min(x) FROM (SELECT x, cume_dist() OVER (ORDER BY x) AS d FROM t WHERE x IS NOT NULL) WHERE d >= 0.9."),
    ("stdev (", "Use stddev(x), which is for a sample."),
    ("std (|stdevp (", "Use stddev_pop(x) for a whole population, or stddev(x) for a sample."),
    ("rand (", "Use random(), which gives a 64-bit integer. For a number from 0 to 1, use random() / 18446744073709551616.0 + 0.5."),
    ("distinct on|qualify", "Number the rows with row_number() OVER (…) in a subquery and filter on that outside it."),
    ("generate_series (", "It is a table: SELECT value FROM generate_series(1, 10)."),
    ("unnest (|explode (", "Join json_each, which reads a JSON array: SELECT e.value FROM t, json_each(t.tags) AS e. For a list in text, use json_each(string_split(t.tags, ','))."),
    ("by all", "List the columns or their positions, as in GROUP BY 1, 2."),
    ("pivot", "Filter an aggregate for each value: SELECT g, sum(x) FILTER (WHERE k = 'a') AS a, sum(x) FILTER (WHERE k = 'b') AS b FROM t GROUP BY g. SELECT DISTINCT k FROM t gives the values."),
    ("unpivot", "Use one SELECT for each column: SELECT id, 'a' AS name, a AS value FROM t UNION ALL SELECT id, 'b', b FROM t."),
    ("arg_max (|argmax (|max_by (|arg_min (|argmin (|min_by (",
     "For the x of the greatest y, use json_group_array(x ORDER BY y DESC) FILTER (WHERE y NOT NULL) ->> 0. Leave out DESC for the least."),
    ("any (|= all|> all|< all", "Use IN (…), EXISTS (…), or compare with the subquery's min() or max()."),
    ("rollup|grouping sets", "Add the totals with UNION ALL."),
    ("into", "Nothing can be stored here: leave out INTO."),
];

/// How many tokens before a syntax error are searched for another dialect's construct. SQLite often
/// notices the error a few tokens after its cause.
const TOKENS_SEARCHED_BEFORE_ERROR: usize = 4;

/// The hint for a syntax error at byte `offset` of `sql`, if bad quoting or another dialect's
/// construct explains the error.
pub fn hint_for_syntax(sql: &str, offset: usize) -> Option<&'static str> {
    let all: Vec<Token> = tokens(sql).collect();
    let error = all.partition_point(|token| token.end() <= offset);
    let nearby = || {
        (error.saturating_sub(TOKENS_SEARCHED_BEFORE_ERROR)..=error)
            .rev()
            .find_map(|index| hint_for_leading_tokens(all.get(index..)?))
    };
    hint_for_bad_quoting(sql).or_else(nearby)
}

/// The hint for an unknown column at byte `offset` of `sql`, if another dialect's construct
/// explains it. The "column" may be the unit in a call such as `dateadd(day, …)`.
pub fn hint_for_column(sql: &str, offset: usize) -> Option<&'static str> {
    let before: Vec<Token> = tokens(sql.get(..offset)?).collect();
    if let Some(hint) = hint_for_name(&sql[offset..]) {
        return Some(hint);
    }
    match before.last_chunk::<2>() {
        Some(call @ [_function, opening]) if opening.is("(") => hint_for_leading_tokens(call),
        _ => None,
    }
}

/// The hint for an unknown function, table or column, if its name has curly quotes or belongs to
/// another dialect. `sql` starts with that name.
pub fn hint_for_name(sql: &str) -> Option<&'static str> {
    hint_for_curly_quotes(tokens(sql).take(1))
        .or_else(|| hint_for_leading_tokens(&tokens(sql).take(2).collect::<Vec<_>>()))
}

/// The hint for a mistake in quoting or pasting anywhere in `sql`. Such a mistake derails the
/// tokenizer, so SQLite may report the error far from it.
pub(crate) fn hint_for_bad_quoting(sql: &str) -> Option<&'static str> {
    let escaped_quote = |token: Token| match token.kind {
        TokenKind::String => token.text.ends_with("\\'") && token.text != "'\\'",
        TokenKind::Illegal => token.text == "\\",
        _ => false,
    };
    if sql.trim_start().starts_with('`') {
        Some("Send the SQL alone, without the Markdown code fence or backticks around it.")
    } else if tokens(sql).any(escaped_quote) {
        Some("A backslash escapes nothing in SQLite. Double a quote inside a string: 'O''Brien'.")
    } else if tokens(sql)
        .any(|token| token.kind == TokenKind::Illegal && token.text.starts_with('\''))
    {
        Some("A string is left open. Double a quote inside a string: 'O''Brien'.")
    } else if sql.trim_start().starts_with('(') {
        Some(
            "A query, or a side of a UNION, cannot stand in parentheses. Write SELECT * FROM (…) in its place.",
        )
    } else if tokens(sql)
        .any(|token| token.kind == TokenKind::Word && token.text.contains('\u{a0}'))
    {
        Some("The SQL holds a no-break space (U+00A0). Use plain spaces.")
    } else {
        hint_for_curly_quotes(tokens(sql))
    }
}

/// The hint to use straight quotes, if one of the tokens holds a typographic quote.
fn hint_for_curly_quotes<'a>(tokens: impl Iterator<Item = Token<'a>>) -> Option<&'static str> {
    for token in tokens {
        if token.kind == TokenKind::Word && token.text.contains(['‘', '’', '“', '”']) {
            return Some(
                "Replace the curly quotes with straight ones: single quotes for 'text', double for \"names\".",
            );
        }
    }
    None
}

/// The hint for the construct of another SQL dialect that `tokens` start with, if they start with
/// one.
fn hint_for_leading_tokens(tokens: &[Token]) -> Option<&'static str> {
    let starts = |pattern: &str| match (pattern, tokens) {
        // The tokenizer reads `::text` as a stray colon and a placeholder.
        ("::", [colon, next, ..]) => colon.is(":") && next.text.starts_with(':'),
        _ => pattern.split(' ').enumerate().all(|(at, word)| {
            tokens.get(at).is_some_and(|token| {
                token.is(word) || word == "'" && token.kind == TokenKind::String
            })
        }),
    };
    DIALECT_HINTS
        .iter()
        .find(|(patterns, _)| patterns.split('|').any(starts))
        .map(|&(_, hint)| hint)
}
