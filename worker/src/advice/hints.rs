//! What to change after an SQL error. Hints are built only from what the agent can see.

use shop_sql_rules::Table;
use shop_sql_session::AgentView;
use shop_sql_sqlite::error::SqliteMessage;
use shop_sql_syntax::{
    dialect,
    names::{mistyped_function, nearest, suggestion, typed, typed_in},
    token::{Kind, tokens},
};

const NAMES_LISTED: usize = 40;
const TABLES_LISTED: usize = 6;
/// How many tables outside the query are searched for a missing column.
const TABLES_SEARCHED: usize = 200;

const QUOTE_THE_TERM: &str =
    "In a MATCH string, put a term that holds punctuation in double quotes: '\"e-mail\"'.";

const WRITE_A_BLOB: &str =
    "Write a BLOB as x'00ff', with two hex digits for each byte and no dashes.";

/// By a part of SQLite's message.
const BY_MESSAGE: &[(&str, &str)] = &[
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
    ("fts5: syntax error", QUOTE_THE_TERM),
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
    ("hex literal too big", WRITE_A_BLOB),
    ("unrecognized token: \"x'", WRITE_A_BLOB),
    ("unrecognized token: \"X'", WRITE_A_BLOB),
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
    ("() is not numeric", "Convert the text first: CAST(nullif(x, '') AS REAL)."),
    ("incomplete input", "The SQL ends too early: check that every parenthesis is closed."),
    (
        "no such collation",
        "Only the program that owns the database has that collation. Add COLLATE NOCASE or BINARY.",
    ),
];

pub fn for_error(
    agent: &AgentView,
    message: &str,
    sql: &str,
    offset: Option<usize>,
) -> Option<String> {
    if let Some(hint) = for_unquoted(agent, message, sql, offset) {
        return Some(hint);
    }
    let habit =
        || offset.and_then(|offset| dialect::hint_for_column(sql, offset)).map(String::from);
    let kind = SqliteMessage::classify(message);
    if let SqliteMessage::NoSuchColumn(name) = kind {
        // FTS5 reads `e-mail` as a column filter, and reports that when the query runs.
        if offset.is_none()
            && !tokens(sql).any(|token| token.names(unqualified(name)))
            && sql.contains(name)
        {
            return Some(QUOTE_THE_TERM.into());
        }
        habit().or_else(|| for_column(agent, unqualified(name), sql))
    } else if let SqliteMessage::NoSuchTable(name) = kind {
        if name.contains('.') && !tokens(sql).any(|token| token.names(unqualified(name))) {
            return Some("A view in the query reads that table, which is gone. Query the view's other tables directly.".into());
        }
        let called = format!("{name}(");
        let habit = dialect::hint_for_name(name)
            .or_else(|| dialect::hint_for_name(&called).filter(|_| sql.contains(&called)));
        Some(habit.map_or_else(|| for_table(agent, unqualified(name)), String::from))
    } else if let SqliteMessage::NoSuchFunction(name) = kind {
        for_function(agent, name, sql)
    } else if let SqliteMessage::AmbiguousColumn(name) = kind {
        for_ambiguous(agent, unqualified(name), sql)
    } else {
        let is_syntax = kind.is_parse_error();
        let known =
            || BY_MESSAGE.iter().find(|(part, _)| message.contains(part)).map(|&(_, hint)| hint);
        let habit =
            is_syntax.then(|| dialect::hint_for_syntax(sql, offset.unwrap_or(sql.len()))).flatten();
        habit.or_else(known).map(String::from).or_else(|| for_keyword(agent, sql, offset?))
    }
}

pub fn for_double_quoted(agent: &AgentView, name: &str, sql: &str) -> String {
    let columns = for_column(agent, name, sql).unwrap_or_default();
    let string = name.replace('\'', "''");
    format!("Double quotes are for names. For a string, use single quotes: '{string}'. {columns}")
        .trim_end()
        .to_owned()
}

pub fn for_table(agent: &AgentView, name: &str) -> String {
    let (names, database) =
        (agent.tables().map(|table| table.name.as_str()), agent.policy().attached_as.as_deref());
    match (nearest(name, names.clone()), database) {
        (Some(near), _) => format!("Did you mean {}?", typed_in(database, near)),
        _ if names.len() == 0 => "The database has no tables.".into(),
        (None, Some(database)) => {
            format!("The tables of {} are: {}.", typed(database), listed(names))
        }
        (None, None) => format!("The tables are: {}.", listed(names)),
    }
}

/// For an unknown column in a join with another database.
pub fn of_columns(agent: &AgentView, table: &Table) -> String {
    let name = typed_in(agent.policy().attached_as.as_deref(), &table.name);
    format!("Columns of {name}: {}.", listed(names_in(agent, table).iter().map(String::as_str)))
}

fn for_column(agent: &AgentView, name: &str, sql: &str) -> Option<String> {
    let used = tables_in(agent, sql);
    let (owners, others): (Vec<_>, Vec<_>) =
        used.iter().partition(|(_, columns)| has(columns, name));
    let mut hint = match owners.first() {
        Some((table, _)) => format!(
            "{} has a column {}: check the alias before it, and that any subquery selects it.",
            typed(&table.name),
            typed(name)
        ),
        None => {
            suggestion(name, used.iter().flat_map(|(_, columns)| columns).map(String::as_str))
                + &tables_with_column(agent, name).unwrap_or_default()
        }
    };
    for (table, columns) in others {
        hint += &format!(
            " Columns of {}: {}.",
            typed(&table.name),
            listed(columns.iter().map(String::as_str))
        );
    }
    Some(hint.trim_start().to_owned()).filter(|hint| !hint.is_empty())
}

fn tables_with_column(agent: &AgentView, name: &str) -> Option<String> {
    let searched = agent.tables().take(TABLES_SEARCHED);
    let owners = searched.filter(|table| has(&names_in(agent, table), name));
    let owners: Vec<&str> = owners.take(TABLES_LISTED).map(|table| table.name.as_str()).collect();
    (!owners.is_empty())
        .then(|| format!(" A column of that name is in: {}.", listed(owners.into_iter())))
}

fn for_ambiguous(agent: &AgentView, name: &str, sql: &str) -> Option<String> {
    const AFTER_A_TABLE: &[&str] = &[
        "CROSS",
        "EXCEPT",
        "FULL",
        "GROUP",
        "HAVING",
        "INDEXED",
        "INNER",
        "INTERSECT",
        "JOIN",
        "LEFT",
        "LIMIT",
        "NATURAL",
        "NOT",
        "ON",
        "ORDER",
        "RIGHT",
        "UNION",
        "USING",
        "WHERE",
        "WINDOW",
    ];
    let mut owners = tables_in(agent, sql);
    owners.retain(|(_, columns)| has(columns, name));
    let all: Vec<_> = tokens(sql).collect();
    let mut candidates = Vec::new();
    for (at, pair) in all.windows(2).enumerate() {
        let starts_a_source = ["FROM", "JOIN", ","].iter().any(|word| pair[0].is(word));
        if starts_a_source && owners.iter().any(|(table, _)| pair[1].names(&table.name)) {
            let next = all[at + 2..].iter().find(|token| !token.is("AS"));
            let alias = next.filter(|token| {
                token.name().is_some() && !AFTER_A_TABLE.iter().any(|word| token.is(word))
            });
            let candidate = format!("{}.{}", alias.unwrap_or(&pair[1]).text, typed(name));
            if !candidates.contains(&candidate) && candidates.len() < TABLES_LISTED {
                candidates.push(candidate);
            }
        }
    }
    Some(match &candidates[..] {
        [] => "Put the table's name or alias before the column.".into(),
        some => format!("Say which one: {}.", some.join(" or ")),
    })
}

fn for_function(agent: &AgentView, name: &str, sql: &str) -> Option<String> {
    let all: Vec<_> = tokens(sql).collect();
    if !all.windows(2).any(|pair| pair[0].names(name) && pair[1].is("(")) {
        return Some(format!(
            "A view or a generated column calls {name}(), which only the database's own program has. Select \
             other columns, or query the tables behind the view: describe_table shows its SQL."
        ));
    }
    if let Some(habit) = dialect::hint_for_name(&format!("{name}(")) {
        return Some(habit.into());
    }
    let known = agent.function_names().ok()?;
    mistyped_function(name, known.iter().map(String::as_str))
        .map(|near| format!("Did you mean {near}()?"))
}

/// For an error inside a name such as `Order Details` or `unit-price` that stands without its quotes.
fn for_unquoted(
    agent: &AgentView,
    message: &str,
    sql: &str,
    offset: Option<usize>,
) -> Option<String> {
    let unknown = match SqliteMessage::classify(message) {
        SqliteMessage::NoSuchTable(name) | SqliteMessage::NoSuchColumn(name) => Some(name),
        SqliteMessage::SyntaxError | SqliteMessage::UnrecognizedToken => None,
        _ => return None,
    };
    let all: Vec<_> = tokens(sql).collect();
    let culprit = match unknown {
        Some(name) => {
            all.iter()
                .find(|token| token.start >= offset.unwrap_or(0) && token.is(unqualified(name)))?
                .start
        }
        None => offset?,
    };
    let covers_culprit = |name: &&str| {
        let nearby = &all[all.partition_point(|token| token.start + name.len() <= culprit)..];
        nearby.iter().take_while(|token| token.start <= culprit).any(|first| {
            let end = first.start + name.len();
            sql.get(first.start..end).is_some_and(|written| written.eq_ignore_ascii_case(name))
                && (end > first.end() || first.kind == Kind::Literal)
                && nearby.iter().any(|last| last.end() == end)
        })
    };
    let columns: Vec<String> =
        tables_in(agent, sql).into_iter().flat_map(|(_, columns)| columns).collect();
    let tables = agent.tables().map(|table| table.name.as_str());
    let names =
        tables.chain(columns.iter().map(String::as_str)).filter(|name| typed(name) != *name);
    let name = names.filter(covers_culprit).max_by_key(|name| name.len())?;
    Some(format!("Put the name in double quotes: {}.", typed(name)))
}

/// For a syntax error at a keyword that is also the name of a table or column.
fn for_keyword(agent: &AgentView, sql: &str, offset: usize) -> Option<String> {
    let word = tokens(sql.get(offset..)?).next()?.text;
    let is_table = agent.table(word).is_some();
    let is_column = || tables_in(agent, sql).iter().any(|(_, columns)| has(columns, word));
    if is_table || is_column() {
        return Some(format!("If {word} is meant as a name, put it in double quotes: \"{word}\"."));
    }
    let before = tokens(sql.get(..offset)?).last()?;
    (before.is("FROM") || before.is("JOIN")).then(|| for_table(agent, word))
}

/// The visible tables that `sql` names, with their columns.
fn tables_in<'a>(agent: &'a AgentView, sql: &str) -> Vec<(&'a Table, Vec<String>)> {
    let mut used: Vec<(&Table, Vec<String>)> = Vec::new();
    for table in tokens(sql).filter_map(|token| agent.table(&token.name()?)) {
        if used.len() < TABLES_LISTED && used.iter().all(|(known, _)| known.name != table.name) {
            used.push((table, names_in(agent, table)));
        }
    }
    used
}

fn names_in(agent: &AgentView, table: &Table) -> Vec<String> {
    agent.columns(table).unwrap_or_default().into_iter().map(|column| column.name).collect()
}

fn has(columns: &[String], name: &str) -> bool {
    columns.iter().any(|column| column.eq_ignore_ascii_case(name))
}

fn unqualified(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, last)| last)
}

fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown = names.by_ref().take(NAMES_LISTED).map(typed).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
