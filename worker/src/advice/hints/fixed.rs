//! Hints whose text is fixed, and that depend only on SQLite's error message.

/// The hint for a full-text search term with punctuation, which FTS5 takes for its own query
/// syntax.
pub const QUOTE_MATCH_TERM_HINT: &str =
    "In a MATCH string, put a term that holds punctuation in double quotes: '\"e-mail\"'.";

/// The hint for a BLOB literal that is written wrongly.
const BLOB_LITERAL_HINT: &str =
    "Write a BLOB as x'00ff', with two hex digits for each byte and no dashes.";

/// Parts of SQLite's error messages, each with the hint for a message that contains it. The first
/// match counts.
const HINTS_BY_MESSAGE_PART: &[(&str, &str)] = &[
    (
        "misuse of aggregate",
        "Filter on an aggregate with HAVING, not WHERE, and nest aggregates through a subquery.",
    ),
    (
        "misuse of window function",
        "Compute the window function in a subquery, and filter on it outside.",
    ),
    (
        "misuse of aliased window",
        "Compute the window function in a subquery, and filter on it outside.",
    ),
    ("fts5: syntax error", QUOTE_MATCH_TERM_HINT),
    (
        "exceeds size limit",
        "Repeat an ASCII class such as [A-Za-z0-9_] in place of \\w, or use + in place of {1,n}.",
    ),
    ("integer overflow", "Use total(x) in place of sum(x), or CAST(x AS REAL)."),
    (
        "malformed JSON",
        "Skip the rows that hold neither JSON nor JSONB: CASE WHEN json_valid(x, 6) THEN … END. Read JSONB \
         with json(x), never with CAST.",
    ),
    ("JSON cannot hold BLOB", "Use hex(x) for a BLOB, or json(x) if it is JSONB."),
    ("hex literal too big", BLOB_LITERAL_HINT),
    ("unrecognized token: \"x'", BLOB_LITERAL_HINT),
    ("unrecognized token: \"X'", BLOB_LITERAL_HINT),
    (
        "input to uncompress()",
        "Look at hex(substr(x, 1, 8)): gzip starts with 1F8B, and zlib mostly with 78. Skip a header before \
         that with substr(x, 5), and other rows with CASE.",
    ),
    ("too long for levenshtein()", "Compare their starts: substr(x, 1, 1000)."),
    (
        "strptime() can read no time",
        "Give the year, month and day with % codes: '%d/%m/%Y %H:%M:%S'.",
    ),
    (
        "knows no time zone",
        "Give an IANA name such as 'Europe/Paris' or 'UTC', or an offset such as '+02:00'.",
    ),
    (
        "the fraction argument to percentile",
        "percentile(x, 95) takes 0 to 100, and percentile_cont(x, 0.95) takes 0 to 1.",
    ),
    ("generate_series(start", "For dates, count days: date('2026-01-01', value || ' days')."),
    (
        "function regexp_replace()",
        "It takes (x, pattern, replacement) and replaces every match. (?i) ignores case.",
    ),
    (
        "() is not numeric",
        "Pass to_number(x) in place of x. It gives NULL for text that is no number, such as 'NA' or '5+', so those rows are left out.",
    ),
    ("argument of date_trunc()", "Give the unit first, as in date_trunc('month', d)."),
    (
        "decimal mark of to_number()",
        "It takes no format: to_number('1,200.50'), or to_number('1.200,50', ',').",
    ),
    ("incomplete input", "The SQL ends too early: check that every parenthesis is closed."),
    (
        "no such collation",
        "This server lacks that collation. Write COLLATE NOCASE or COLLATE BINARY, which may sort differently.",
    ),
];

/// Returns the fixed hint for one of SQLite's error messages, if there is one for it.
pub fn fixed_hint_for_message(message: &str) -> Option<&'static str> {
    let (_, hint) = HINTS_BY_MESSAGE_PART.iter().find(|(part, _)| message.contains(part))?;
    Some(hint)
}
