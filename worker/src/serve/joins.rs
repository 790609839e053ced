//! Runs a query that joins several databases, and guesses which joins between databases make sense.

use std::collections::BTreeSet;

use shop_sql_messages::failure::FailureCode;
use shop_sql_sqlite::error::Result;
use shop_sql_syntax::{admission, names::qualified_name_for_sql, no_schema, resolve_query};

use super::{
    databases::{DatabaseReaders, TimedRequest},
    routing::{MAIN_DATABASE_NUMBER, MAX_JOINED_DATABASES, database_number},
};
use crate::{
    advice::{
        likely_joins::{LikelyJoin, ParentKeyIndex, joinable_tables},
        table_facts::TableFacts,
    },
    context::{CallScope, ToolContext},
    time_shares::LIKELY_JOINS_BETWEEN_DATABASES,
};

/// Runs `work` on one connection to all the databases that the query `sql` joins.
///
/// Each database is first read alone. An unavailable database is then named in the error, and the
/// tables that the query reads in each are reported for the audit log.
pub fn run_across_databases<T>(
    databases: &mut DatabaseReaders,
    numbers: &[usize],
    sql: &str,
    timed: TimedRequest,
    mut work: impl FnMut(ToolContext) -> Result<T>,
) -> Result<T> {
    let query = admission::admit_with_placeholders(sql)?;
    // SQL that does not parse gets its error later, from SQLite.
    let tree = resolve_query(sql, &no_schema).unwrap_or_default();
    let mut bare_names: Vec<String> = tree
        .tables()
        .filter(|table| table.database.is_none())
        .map(|table| table.name.clone())
        .collect();
    let mut joined_tables = Vec::new();
    for &number in numbers {
        let (own_tables, unresolved_names) = databases.read_as_agent(number, timed, |context| {
            let view = context.agent_view;
            let unresolved_names = resolve_bare_table_names(&context, &bare_names)?;
            context.report_tables_read_by(&query)?;
            let mut own_tables = Vec::new();
            for name in view.tables_and_their_sources(context.own_table_names_in(&query)) {
                if let Some(table) = view.table(&name) {
                    own_tables.push(TableFacts::for_table(view, table)?);
                }
            }
            Ok((own_tables, unresolved_names))
        })?;
        joined_tables.extend(own_tables);
        bare_names = unresolved_names;
    }
    databases.read_several_as_agent(numbers, timed, |context| {
        work(context.with_scope(CallScope::CrossDatabaseQuery(&joined_tables)))
    })
}

/// Looks in one database for the table names that a query wrote without a database, and returns
/// those that are not there. Fails if an attached database has one of them.
///
/// A bare name must always mean the main database's table. SQLite would take an attached
/// database's table instead, but only in a query that happens to name that database elsewhere.
fn resolve_bare_table_names(context: &ToolContext, bare_names: &[String]) -> Result<Vec<String>> {
    let mut unresolved = Vec::new();
    for name in bare_names {
        if context.agent_view.readable_name(name).is_none() {
            unresolved.push(name.clone());
        } else if context.attached_name().is_some() {
            let hint =
                format!("Did you mean {}?", qualified_name_for_sql(context.attached_name(), name));
            return Err(FailureCode::SqlError
                .with_message(format!("no such table: {name}"))
                .with_hint(hint)
                .into());
        }
    }
    Ok(unresolved)
}

/// Finds the joins from one database to another that columns' names suggest and sample values
/// confirm. Of the databases with these numbers, only as many are tried as one query can join.
pub fn find_likely_joins_between_databases(
    databases: &mut DatabaseReaders,
    numbers: &[usize],
    timed: TimedRequest,
) -> Result<Vec<LikelyJoin>> {
    let deadline = LIKELY_JOINS_BETWEEN_DATABASES.deadline_before(timed.deadline);
    let timed = TimedRequest { deadline, ..timed };
    let policy = &databases.settings.policy;
    let mut tables = Vec::new();
    for &number in numbers.iter().take(MAX_JOINED_DATABASES) {
        let own_tables = databases
            .read_as_agent(number, timed, |context| joinable_tables(context.agent_view))?;
        tables.extend(own_tables);
    }
    let parents = ParentKeyIndex::from_tables(&tables);
    tables.retain(|table| parents.other_databases_with_candidates(table).count() > 0);

    let mut involved_numbers = BTreeSet::new();
    for table in &tables {
        for name in parents.other_databases_with_candidates(table).chain([&table.database]) {
            let number = name.as_ref().and_then(|name| database_number(name, policy));
            involved_numbers.insert(number.unwrap_or(MAIN_DATABASE_NUMBER));
        }
    }
    if involved_numbers.is_empty() {
        return Ok(Vec::new());
    }
    databases.read_several_as_agent(&Vec::from_iter(involved_numbers), timed, |context| {
        let mut joins = Vec::new();
        for table in &tables {
            joins.extend(parents.likely_joins(
                context.agent_view,
                context.deadline,
                table,
                true,
            )?);
        }
        Ok(joins)
    })
}
