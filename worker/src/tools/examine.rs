//! Checks the SQL that a policy's author wrote for mistakes that would make its result wrong. The
//! outcome may end up in a CI log, so it quotes no value.

use shop_sql_config::{MAIN_DATABASE_NAME, NamedQuery, variables::default_value_of};
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::{call::CallAnswer, findings::PolicySqlWarnings, json::to_json};
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::{connection::bind_named_arguments, error::Result};
use shop_sql_syntax::{admission, database_qualifier_offsets, tables_in, token::replace_tokens};

use crate::{
    advice::{
        checks::{CheckWarning, QueryOutcome, check_query},
        diagnose_sql_error, prepare_with_hints,
        table_finder::TableFinder,
    },
    context::ToolContext,
};

/// Checks one of the policy's named queries for mistakes, with its parameters' default values. A
/// condition on a parameter without a default is taken to hold.
pub fn examine_named_query(context: &ToolContext, query: &NamedQuery) -> CallAnswer {
    let mut defaults = Vec::new();
    for (name, parameter) in &query.params {
        if let Some(value) = default_value_of(parameter) {
            defaults.push((name.clone(), value));
        }
    }
    mistakes_as_answer(context.find_query_mistakes(&query.sql, &defaults, QueryOutcome::NOT_RUN))
}

/// Checks the SQL of one of the policy's definitions for mistakes. Fails unless that SQL also runs
/// to its last row without an error.
pub fn examine_definition(context: &ToolContext, sql: &str) -> Result<CallAnswer> {
    let query = admission::admit_with_placeholders(sql)?;
    let mut statement = prepare_with_hints(context.agent_view, &query)?;
    bind_named_arguments(&mut statement, &[])?;
    let mut cursor = statement.raw_query();
    loop {
        let row =
            cursor.next().map_err(|error| diagnose_sql_error(context.agent_view, error, &query))?;
        if row.is_none() {
            break;
        }
    }
    Ok(mistakes_as_answer(context.find_query_mistakes(sql, &[], QueryOutcome::NOT_RUN)))
}

/// Checks one of the policy's `[views]`, or a query with a row filter, for mistakes. `whole_database`
/// must hide nothing, since a rule can read what is withheld from the agent.
pub fn examine_rule(
    whole_database: &AgentVisibleDatabase,
    sql: &str,
    variables: &[(String, ParameterValue)],
) -> CallAnswer {
    let sql = replace_unrestricted_with_main(sql);
    let tables = TableFinder { agent: whole_database, cross_database_tables: &[] };
    mistakes_as_answer(check_query(tables, &sql, variables, QueryOutcome::NOT_RUN))
}

/// Rewrites each `unrestricted.table` in a policy's SQL as `main.table`, so that the SQL runs on a
/// connection that hides nothing.
pub fn replace_unrestricted_with_main(sql: &str) -> String {
    let places = database_qualifier_offsets(sql, &tables_in(sql), "unrestricted");
    replace_tokens(sql, |token| {
        if places.contains_key(&token.start) {
            Some(format!(" {MAIN_DATABASE_NAME}"))
        } else {
            None
        }
    })
}

/// Writes the mistakes found in some SQL as a JSON answer. Each gives only the check's name and the
/// place in the SQL, and no value from the database.
fn mistakes_as_answer(mistakes: Vec<CheckWarning>) -> CallAnswer {
    let doubts =
        mistakes.into_iter().map(|found| (found.check_name.into(), found.query_part)).collect();
    CallAnswer::new(to_json(&PolicySqlWarnings { doubts }), 0)
}
