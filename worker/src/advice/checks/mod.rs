//! Warns of valid SQL that gives a wrong result. The query itself always runs as it is written.
//!
//! # Terms
//!
//! - A **check** looks for one family of mistakes. Each check has a module here, which opens with
//!   an example of the mistake, and a table of cases in `tests/server/checks/`.
//! - The **tree** is the parsed query, with each name resolved. A **source** is one entry of a
//!   `FROM` clause: a table, a view or a subquery.
//! - A **site** is an expression of the query, together with where it stands: its parent
//!   expression, its clause and its `SELECT`.
//! - A **probe** is a small query that a check runs to learn whether a suspected mistake really
//!   changes the result. A probe stops at the first row that shows so.
//! - Another **reading** is the whole query with a check's cure in it. `readings.rs` runs it, and
//!   says whether the result changes.
//! - A **warning** names the check and the part of the query, gives the **evidence**, and ends in a
//!   **fix**: SQL to paste, or else the step to take.
//!
//! A check starts from a suspicious pattern in the tree. The tables' keys settle many suspicions
//! without reading a row, and probes settle the rest.
//!
//! # What probes may cost
//!
//! | Bound | For all the probes of one query |
//! |---|---|
//! | SQLite's instructions | 400,000, and the query's own and a quarter more, up to 100 million |
//! | Number | 40 |
//! | Time | 2 seconds, which only very slow instructions reach |
//!
//! One probe may use two thirds of the instructions that are left, and another reading all of
//! them. If a probe runs out of them, its
//! check goes by the keys or by a sample where those are good evidence, and otherwise stays silent.
//! A check may also cause the first sample of a column, which has its own bounds in
//! `advice::samples`.
//!
//! # What always holds
//!
//! 1. Probes run through the agent's own `AgentVisibleDatabase`, on the snapshot that the query read. So a
//!    warning can tell of nothing that the policy withholds.
//! 2. The budget counts instructions, so the warnings do not vary with the machine's load.
//! 3. A probe that fails never fails the call. It counts as having found nothing.
//! 4. An expression gets at most one warning, and a query at most five.
//!
//! # An example
//!
//! ```sql
//! SELECT sum(o.total_amount) FROM orders o JOIN order_items i ON i.order_id = o.id
//! ```
//!
//! The check `fan-out` sees a sum of a column of `orders`. No unique key of `order_items` is fixed
//! by the join, so an order may meet several items. A probe reads `o.id` from the same join, and
//! sees one order eight times. The other reading gives a smaller sum, so the reply warns:
//!
//! ```text
//! fan-out: sum(o.total_amount) counts a row of orders up to 8 times, because it joins several rows
//! of order_items. That is right if the value is meant once for each joined row, as a price is for
//! each item sold. If each row of orders should count once, which gives 212498.0, in its place
//! write: sum_once(o.total_amount, o.id)
//! ```

// The checks.
mod arbitrary_row;
mod fan_out;
mod integer_division;
mod misread;
mod no_such_value;
mod null;
mod odd_join;
mod stored_as;
mod time;

// What the checks share.
mod check_names;
mod context;
mod keys;
mod lost_values;
mod probe_sql;
mod probes;
mod readings;
mod sites;
mod values;
mod views;

use std::rc::Rc;

pub use context::CheckWarning;
pub use probes::{FetchedRows, PROBE_TIME_LIMIT, QueryOutcome};
pub use readings::MAX_COMPARED_ROWS;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_syntax::{
    RelationSchema, resolve_query,
    tree::{Expr, QueryTree, TableName},
};

use self::{context::CheckContext, probes::ProbeRunner};
use super::table_finder::TableFinder;

/// The most warnings that the checks give for one query.
const MAX_WARNINGS: usize = 5;
/// A statement that holds more queries than this, counting its subqueries, is not checked.
const MAX_QUERIES_IN_STATEMENT: usize = 200;
/// A statement is not checked if a result column has this many expression nodes, once the
/// subqueries that the column reads are written into it.
const MAX_EXPANDED_RESULT_NODES: usize = 1000;

/// The function of every check, the gravest mistake first. If two checks find fault with the same
/// expression, only the earlier check warns.
const CHECKS: [fn(&CheckContext); 9] = [
    fan_out::check_fan_out,
    odd_join::check_joins,
    stored_as::check_column_storage,
    time::check_dates_and_times,
    no_such_value::check_absent_values,
    null::check_null_handling,
    misread::check_misread_sql,
    integer_division::check_integer_division,
    arbitrary_row::check_arbitrary_rows,
];

/// Runs every check on the query `sql`, and returns their warnings, the gravest first.
///
/// A query that cannot be parsed, or that is very complex, gets no warnings.
pub fn check_query(
    tables: TableFinder,
    sql: &str,
    arguments: &[(String, ParameterValue)],
    outcome: QueryOutcome,
) -> Vec<CheckWarning> {
    let columns_of = |name: &TableName| match tables.find(name) {
        Some(table) => Some(Rc::clone(&table.relation)),
        None => RelationSchema::of_table_function(&name.name).map(Rc::new),
    };
    let Ok(tree) = resolve_query(sql, &columns_of) else { return Vec::new() };
    if tree.is_approximate || is_too_complex_to_check(&tree) {
        return Vec::new();
    }

    let context = CheckContext::new(&tree, tables, ProbeRunner::new(tables, arguments, outcome));
    for check in CHECKS {
        if context.warning_count() >= MAX_WARNINGS {
            break;
        }
        check(&context);
    }
    let mut warnings = context.into_warnings();
    warnings.truncate(MAX_WARNINGS);
    warnings
}

/// Whether a statement has too many subqueries, or too large a result column, to be checked
/// quickly.
///
/// Subqueries that each use the previous one's column twice double the work at every step, in the
/// checks and in SQLite.
fn is_too_complex_to_check(tree: &QueryTree) -> bool {
    if tree.queries.len() > MAX_QUERIES_IN_STATEMENT {
        return true;
    }
    // The tree lists each query after its subqueries, so their sizes are known when it is reached.
    let mut result_sizes_by_query: Vec<Vec<usize>> = Vec::new();
    for query in &tree.queries {
        let expanded_size = |node: &Expr| {
            let column = node.as_column()?;
            let subquery = tree.sources[column.source].query?;
            result_sizes_by_query.get(subquery)?.get(column.position?).copied()
        };
        let mut result_sizes = Vec::new();
        for output in &query.arms[0].results {
            let size =
                output.expr.subexpressions().map(|node| expanded_size(node).unwrap_or(1)).sum();
            if size >= MAX_EXPANDED_RESULT_NODES {
                return true;
            }
            result_sizes.push(size);
        }
        result_sizes_by_query.push(result_sizes);
    }
    false
}
