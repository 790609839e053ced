//! Checks that the agent could run each of the policy's named queries.

use shop_sql_config::get_ignoring_case;
use shop_sql_sqlite::{
    connection::{SqlAuthor, require_read_only},
    error::{Result, SqliteMessage, catch_sql_error},
};
use shop_sql_syntax::{
    admission,
    names::{did_you_mean, double_quotes_to_backticks},
    tables_in,
    token::replace_tokens,
};

use crate::plan::{PlanEntry, PlannedDatabase, QueryObjection, refuse_reserved_names};

/// Returns a message for the policy's author if the named query `sql` does not compile on what the agent sees.
pub fn named_query_problem(planned: &PlannedDatabase, sql: &str) -> Result<Option<String>> {
    let PlannedDatabase { policy, plan, .. } = planned;
    let tables = tables_in(sql);
    // This connection has no other database, so the worker's `CheckPolicy` call compiles a query that names one.
    for database in tables.iter().filter_map(|table| table.database.as_ref()) {
        if get_ignoring_case(&policy.databases, database).is_some() {
            return Ok(None);
        }
    }
    let Err(cause) = catch_sql_error(compile_as_agent(planned, sql))? else { return Ok(None) };
    if let SqliteMessage::NoSuchTable(missing) = SqliteMessage::classify(&cause) {
        let nearest = did_you_mean(missing, plan.shown_entries().map(|entry| entry.name.as_str()));
        return Ok(Some(format!("{cause}.{nearest}")));
    }
    let mut columns = Vec::new();
    for entry in tables.iter().filter_map(|table| plan.entry(&table.name)) {
        columns.extend(visible_column_names(planned, entry));
    }
    Ok(Some(QueryObjection::DoesNotCompile(cause).message_suggesting(&columns)))
}

/// Compiles `sql` with the agent's rights, on empty views that have only the visible columns.
fn compile_as_agent(planned: &PlannedDatabase, sql: &str) -> Result<()> {
    let query = admission::admit_with_placeholders(sql)?;
    if planned.connection.is_attached() {
        refuse_reserved_names(sql)?;
    }
    if planned.policy.has_rules() {
        let columns_of = |entry: &PlanEntry| visible_column_names(planned, entry);
        planned.resolver().create_empty_stand_ins(sql, None, columns_of)?;
    }
    // SQLite would take a misspelt "name" for a string.
    let strict_sql = replace_tokens(query.text(), double_quotes_to_backticks);
    require_read_only(&planned.connection.compile(SqlAuthor::Agent, &strict_sql)?)
}

/// The names of the columns of `entry` that the agent sees.
fn visible_column_names(planned: &PlannedDatabase, entry: &PlanEntry) -> Vec<String> {
    let mut names = planned.resolver().column_names_before_rules(entry);
    names.retain(|name| !entry.hides_column(name));
    names
}
