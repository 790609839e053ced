//! Explains errors that arise because a database needs something that only its own program has,
//! such as a virtual table's module, a tokenizer or a function. The hints say where the data can
//! still be read.

use shop_sql_messages::failure::truncate_with_mark;
use shop_sql_rules::VisibleTable;
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::{catalog::ObjectKind, error::SqliteMessage};
use shop_sql_syntax::{names::quote_if_needed, tables_in};

/// A hint quotes at most this many bytes of the SQL of a view that cannot be read.
const MAX_QUOTED_VIEW_BYTES: usize = 600;
/// Of the tables that a failed query reads, at most this many are examined for a hint.
const MAX_EXAMINED_TABLES: usize = 6;
/// A hint lists at most this many of the shadow tables in which a virtual table keeps its data.
const MAX_LISTED_SHADOW_TABLES: usize = 10;
/// The end of a hint that tells the agent how to search a full-text table without its index.
const USE_LIKE_HINT: &str =
    "use LIKE, unless its columns are all NULL, as they are where it stores no text";

/// Returns a hint for the error `message` from `sql`, if the cause is that one of the tables or
/// views in the query needs something that only the database's own program has.
pub fn hint_for_missing_feature(
    agent: &AgentVisibleDatabase,
    message: &str,
    sql: &str,
) -> Option<String> {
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
    let mut hint =
        "This server lacks that, and the program that owns the database may have it. It is no sign of a damaged file.".to_owned();
    for table in visible_tables_read_by(agent, sql).take(MAX_EXAMINED_TABLES) {
        if let Some(workaround) = describe_workaround(agent, table) {
            hint += &format!(" {workaround}");
        }
    }
    Some(hint.trim_end().into())
}

/// Returns a better message for an error to which SQLite gave no cause, if `sql` reads an FTS4
/// table whose text only the database's own program can uncompress. FTS4 names no cause for that.
pub fn cause_of_unexplained_error(
    agent: &AgentVisibleDatabase,
    message: &str,
    sql: &str,
) -> Option<String> {
    if SqliteMessage::classify(message) != SqliteMessage::NoCauseGiven {
        return None;
    }
    visible_tables_read_by(agent, sql).find_map(|table| agent.missing_decompressor(table))
}

/// Returns a hint for the error `message` from `sql`, if the query searches a full-text table that
/// the agent sees as a plain table. The policy's rules or an unknown tokenizer can make it a plain
/// one.
pub fn hint_for_missing_full_text_index(
    agent: &AgentVisibleDatabase,
    message: &str,
    sql: &str,
) -> Option<String> {
    let has_lost_its_index = |table: &VisibleTable| {
        let is_full_text =
            matches!(&table.kind, ObjectKind::Virtual(module) if module.starts_with("fts"));
        is_full_text && agent.is_served_as_table(table)
    };
    let fits_the_error = |table: &VisibleTable| match SqliteMessage::classify(message) {
        SqliteMessage::MatchWithoutIndex => true,
        SqliteMessage::NoSuchColumn(name) | SqliteMessage::NotAFunction(name) => {
            name.to_lowercase() == table.name.to_lowercase()
        }
        _ => false,
    };
    let table = visible_tables_read_by(agent, sql)
        .find(|table| has_lost_its_index(table) && fits_the_error(table))?;
    let name = quote_if_needed(&table.name);
    Some(format!("{name} has no full-text index under this policy: {USE_LIKE_HINT}."))
}

/// Iterates over the tables and views that `sql` reads and that the agent may see.
fn visible_tables_read_by<'a>(
    agent: &'a AgentVisibleDatabase,
    sql: &str,
) -> impl Iterator<Item = &'a VisibleTable> {
    tables_in(sql).into_iter().filter_map(|source| agent.table(&source.name))
}

/// Whether the query `sql` compiles with the agent's rights.
fn compiles(agent: &AgentVisibleDatabase, sql: &str) -> bool {
    agent.compile_for_tool(sql).is_ok()
}

/// Returns a sentence on how the data of a table or view can still be read, although it needs
/// something that this server lacks. Returns `None` if there is no way, or if nothing is lacking.
fn describe_workaround(agent: &AgentVisibleDatabase, table: &VisibleTable) -> Option<String> {
    let name = quote_if_needed(&table.name);
    let is_readable = compiles(agent, &format!("SELECT * FROM {name}"));
    match &table.kind {
        ObjectKind::Virtual(_) if agent.missing_decompressor(table).is_some() => None,
        ObjectKind::Virtual(_) if is_readable => {
            Some(format!("{name} can be read without MATCH: {USE_LIKE_HINT}."))
        }
        ObjectKind::Virtual(_) => describe_shadow_tables(agent, table),
        _ if is_readable => None,
        ObjectKind::View => {
            let Ok(Some(view_sql)) = agent.create_statement(table) else { return None };
            Some(format!(
                "Query the tables behind it: {}",
                truncate_with_mark(&view_sql, MAX_QUOTED_VIEW_BYTES)
            ))
        }
        _ => describe_failing_generated_columns(agent, table),
    }
}

/// Returns a sentence that names the shadow tables in which a virtual table keeps its data, as far
/// as the agent may read them. A shadow table is named after its virtual table, as `notes_content`
/// is.
fn describe_shadow_tables(agent: &AgentVisibleDatabase, table: &VisibleTable) -> Option<String> {
    let prefix = format!("{}_", table.name.to_ascii_lowercase());
    let shadow_tables: Vec<String> = agent
        .readable_names()
        .filter(|name| name.to_ascii_lowercase().starts_with(&prefix))
        .map(quote_if_needed)
        .filter(|name| compiles(agent, &format!("SELECT * FROM {name}")))
        .take(MAX_LISTED_SHADOW_TABLES)
        .collect();
    if shadow_tables.is_empty() {
        return None;
    }
    Some(format!(
        "The data of {} is in: {}.",
        quote_if_needed(&table.name),
        shadow_tables.join(", ")
    ))
}

/// Returns a sentence that names those generated columns of a table which this server cannot
/// compute, so that the agent can select the others.
fn describe_failing_generated_columns(
    agent: &AgentVisibleDatabase,
    table: &VisibleTable,
) -> Option<String> {
    let table_name = quote_if_needed(&table.name);
    let mut failing = Vec::new();
    for column in agent.columns(table).ok()? {
        let name = quote_if_needed(&column.name);
        if column.generated && !compiles(agent, &format!("SELECT {name} FROM {table_name}")) {
            failing.push(name);
        }
    }
    if failing.is_empty() {
        return None;
    }
    Some(format!("Select the columns of {table_name} other than {}.", failing.join(", ")))
}
