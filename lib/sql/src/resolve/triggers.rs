//! Resolves the statements in a trigger's body, to find which values each of them reads.

use sqlite3_parser::{
    Bump,
    ast::{Stmt, TriggerCmd, UpsertDo},
};

use super::{
    parsing::{ResolveError, parse_statement, sql_text, unquote},
    queries::resolve_query,
    resolver::SchemaLookup,
};
use crate::{names::quote_name, tree::QueryTree};

/// One statement in a trigger's body: the table that it writes, and the values that it reads.
pub struct TriggerStep {
    /// The table that the statement inserts into or updates. `DELETE` and `SELECT` have none.
    pub written_table: Option<String>,
    /// A query that selects what the statement reads, from the rows `new` and `old` and from other
    /// tables.
    pub values_query: QueryTree,
}

/// A statement in a trigger's body, as the pieces of a query that reads the same values.
#[derive(Default)]
struct TriggerStepSql {
    /// The table that the statement inserts into or updates.
    written_table: Option<String>,
    /// The SQL of each expression and subquery that the statement evaluates.
    expressions: Vec<String>,
    /// The `FROM` clause that those expressions need, or an empty text.
    from_clause: String,
}

/// Resolves each statement in the body of the `CREATE TRIGGER` statement `sql`.
pub fn resolve_trigger(sql: &str, schema: SchemaLookup) -> Result<Vec<TriggerStep>, ResolveError> {
    let arena = Bump::new();
    let Stmt::CreateTrigger { tbl_name, commands, .. } = parse_statement(&arena, sql)? else {
        return Err(ResolveError("it is not a trigger".into()));
    };
    let fired_by = quote_name(&unquote(tbl_name.name.0));
    let mut steps = Vec::new();
    for command in *commands {
        let TriggerStepSql { written_table, expressions, from_clause } = split_command(command);
        let results: String = expressions.iter().map(|sql| format!(", {sql}")).collect();
        let query = format!(
            "SELECT (SELECT 1{results} {from_clause}) FROM {fired_by} AS new, {fired_by} AS old"
        );
        steps.push(TriggerStep { written_table, values_query: resolve_query(&query, schema)? });
    }
    Ok(steps)
}

/// Splits a statement of a trigger into the table that it writes and the SQL that it evaluates.
fn split_command(command: &TriggerCmd) -> TriggerStepSql {
    let mut step = TriggerStepSql::default();
    match command {
        TriggerCmd::Insert { tbl_name, select, upsert, .. } => {
            step.written_table = Some(unquote(tbl_name.name.0));
            for upsert in std::iter::successors(*upsert, |upsert| upsert.next) {
                if let UpsertDo::Set { sets, .. } = upsert.do_clause {
                    step.expressions.extend(sets.iter().map(|set| set.expr.to_string()));
                }
            }
            step.expressions.push(format!("({})", sql_text(*select)));
        }
        TriggerCmd::Update { tbl_name, sets, from, where_clause, .. } => {
            step.written_table = Some(unquote(tbl_name.name.0));
            step.expressions.extend(sets.iter().map(|set| set.expr.to_string()));
            step.expressions.extend(where_clause.iter().map(ToString::to_string));
            step.from_clause = format!("FROM {tbl_name}");
            if let Some(other_tables) = from {
                step.from_clause += &format!(", {}", sql_text(other_tables));
            }
        }
        TriggerCmd::Delete { tbl_name, where_clause } => {
            step.expressions.extend(where_clause.iter().map(ToString::to_string));
            step.from_clause = format!("FROM {tbl_name}");
        }
        TriggerCmd::Select(select) => step.expressions.push(format!("({})", sql_text(*select))),
    }
    step
}
