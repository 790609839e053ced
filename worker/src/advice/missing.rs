//! Says what another program's file needs that this server lacks, and where the data still is.

use shop_sql_rules::Table;
use shop_sql_session::AgentView;
use shop_sql_sqlite::{catalog::Kind, error::SqliteMessage};
use shop_sql_syntax::{names::typed, tables_in};

const MAX_SQL_BYTES: usize = 600;
const USE_LIKE: &str =
    "use LIKE, unless its columns are all NULL, as they are where it stores no text";

/// For an error from `sql`, if one of the objects that it reads is the cause.
pub fn hint_for_missing(agent: &AgentView, message: &str, sql: &str) -> Option<String> {
    let needs_own_program = match SqliteMessage::classify(message) {
        // If the query lacks the name, then a view that the query reads has it.
        SqliteMessage::NoSuchFunction(name)
        | SqliteMessage::NoSuchCollation(name)
        | SqliteMessage::WrongArgumentCount(name) => {
            !sql.to_lowercase().contains(&name.to_lowercase())
        }
        other => other.is_missing_feature(),
    };
    if !needs_own_program {
        return None;
    }
    let tables = tables_in(sql).into_iter().filter_map(|source| agent.table(&source.name));
    let ways: Vec<String> =
        tables.take(6).filter_map(|table| where_the_data_is(agent, table)).collect();
    Some(
        format!(
            "Only the program that owns the database has that; the file is not damaged. {}",
            ways.join(" ")
        )
        .trim_end()
        .into(),
    )
}

/// FTS4 names no cause when it cannot uncompress a table's text.
pub fn cause_of_bare_error(agent: &AgentView, message: &str, sql: &str) -> Option<String> {
    let sources = if SqliteMessage::classify(message) == SqliteMessage::NoCauseGiven {
        tables_in(sql)
    } else {
        Vec::new()
    };
    sources.iter().find_map(|source| agent.missing_decompressor(agent.table(&source.name)?))
}

/// For an error from searching a full-text table that the policy's rules or its own tokenizer made a plain one.
pub fn hint_for_plain_table(agent: &AgentView, message: &str, sql: &str) -> Option<String> {
    let is_plain = |table: &&Table| {
        let is_full_text =
            matches!(&table.kind, Kind::Virtual(module) if module.starts_with("fts"));
        is_full_text && agent.stands_as_a_table(table)
    };
    let is_searched = |table: &&Table| match SqliteMessage::classify(message) {
        SqliteMessage::MatchWithoutIndex => true,
        SqliteMessage::NoSuchColumn(name) | SqliteMessage::NotAFunction(name) => {
            name.to_lowercase() == table.name.to_lowercase()
        }
        _ => false,
    };
    let tables = tables_in(sql).into_iter().filter_map(|source| agent.table(&source.name));
    let name = typed(&tables.filter(is_plain).find(is_searched)?.name);
    Some(format!("{name} has no full-text index under this policy: {USE_LIKE}."))
}

/// For an object that cannot be read whole.
pub fn where_the_data_is(agent: &AgentView, table: &Table) -> Option<String> {
    let name = typed(&table.name);
    let reads = |sql: String| agent.prepare(&sql).is_ok();
    let is_readable = reads(format!("SELECT * FROM {name}"));
    match &table.kind {
        Kind::Virtual(_) if agent.missing_decompressor(table).is_some() => None,
        Kind::Virtual(_) if is_readable => {
            Some(format!("{name} can be read without MATCH: {USE_LIKE}."))
        }
        _ if is_readable => None,
        Kind::Virtual(_) => {
            let prefix = format!("{}_", table.name.to_ascii_lowercase());
            let stored = agent.readable_names();
            let own =
                stored.filter(|other| other.to_ascii_lowercase().starts_with(&prefix)).map(typed);
            let own: Vec<String> =
                own.filter(|other| reads(format!("SELECT * FROM {other}"))).take(10).collect();
            (!own.is_empty()).then(|| format!("The data of {name} is in: {}.", own.join(", ")))
        }
        Kind::View => {
            let sql =
                shop_sql_messages::failure::cut(&agent.statement(table).ok()??, MAX_SQL_BYTES);
            Some(format!("Query the tables behind it: {sql}"))
        }
        _ => {
            let columns = agent
                .columns(table)
                .ok()?
                .into_iter()
                .filter(|column| column.generated)
                .map(|column| typed(&column.name));
            let failing: Vec<String> =
                columns.filter(|column| !reads(format!("SELECT {column} FROM {name}"))).collect();
            (!failing.is_empty())
                .then(|| format!("Select the columns of {name} other than {}.", failing.join(", ")))
        }
    }
}
