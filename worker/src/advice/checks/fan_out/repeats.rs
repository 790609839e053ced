//! Probes whether a join really repeats the rows that an aggregate takes.

use std::{collections::HashMap, ops::ControlFlow};

use shop_sql_syntax::{
    SqlPrinter,
    tree::{Expr, FunctionCall, SelectArm, SourceId},
};

use super::counted_rows::CountedRows;
use crate::advice::checks::{
    context::CheckContext,
    keys::equality_conditions,
    probes::{ProbeResult, encode_first_columns},
    sites::ExprSite,
};

/// The most rows of a join that a probe reads in search of a repeated row.
const MAX_SCANNED_ROWS: usize = 200_000;
/// After the first repeated row, a probe reads this many more, to find the figure for the warning.
const ROWS_AFTER_FIRST_REPEAT: usize = 500;
/// Of a table without keys, this many of the first rows are read to see whether its join values
/// repeat.
const JOIN_VALUE_SAMPLE_ROWS: usize = 500;

/// How often each counted row was seen in one group, by the encoded values that identify the row.
type OccurrencesByRow = HashMap<Vec<u8>, usize>;

/// A call of `sum`, `total`, `avg` or `count` whose input rows the keys allow a join to repeat.
pub struct SuspectAggregate<'a> {
    /// The aggregate's call, and where it stands in the query.
    pub site: &'a ExprSite<'a>,
    /// The call's function name, and its `FILTER` and `OVER` clauses.
    pub call: &'a FunctionCall,
    /// The aggregate's argument, or one term of an argument such as `a + b`.
    pub aggregated_value: &'a Expr,
    /// The terms of `GROUP BY`, or of `PARTITION BY` if the aggregate is a window function.
    pub group_terms: &'a [Expr],
    /// The rows from which the aggregated value comes.
    pub counted_rows: CountedRows,
}

impl SuspectAggregate<'_> {
    /// Whether the aggregate is `sum` or `total`, and not `avg` or `count`.
    pub fn is_sum(&self) -> bool {
        self.site.expr.is_call_of(&["sum", "total"])
    }
}

/// Probes the join under an aggregate, and returns the most times that one row was seen in one
/// group. Repeats that leave the aggregate's result as its author means it count as not found.
pub fn probe_most_repeats(
    context: &CheckContext,
    aggregate: &SuspectAggregate,
) -> ProbeResult<usize> {
    let scope = &aggregate.site.scope;
    let mut columns: Vec<String> =
        aggregate.group_terms.iter().map(|term| context.sql_of(term)).collect();
    columns.extend(aggregate.counted_rows.identity_sql.iter().cloned());
    let columns_sql = columns.join(", ");
    let rows = contributing_rows_sql(context, aggregate);

    if context.is_correlated(scope) {
        // A correlated probe runs as a subquery and can give only one value, so SQLite does the
        // counting.
        let probe =
            format!("SELECT '' || count(*){rows} GROUP BY {columns_sql} HAVING count(*) > 1");
        return match context.probe_in_scope(scope, &probe) {
            ProbeResult::Found(times) => {
                times.parse().map_or(ProbeResult::NotFound, ProbeResult::Found)
            }
            ProbeResult::NotFound | ProbeResult::OutOfBudget => ProbeResult::NotFound,
        };
    }

    let is_sum = aggregate.is_sum();
    let mut occurrences_by_group: HashMap<Vec<u8>, OccurrencesByRow> = HashMap::new();
    let mut rows_left = MAX_SCANNED_ROWS;
    let mut most_repeats = 1;
    let end = context.probes.scan_rows(&format!("SELECT {columns_sql}{rows}"), |row| {
        let group_key = encode_first_columns(row, aggregate.group_terms.len());
        let group = occurrences_by_group.entry(group_key).or_default();
        let occurrences = group.entry(encode_first_columns(row, columns.len())).or_default();
        *occurrences += 1;
        most_repeats = most_repeats.max(*occurrences);
        rows_left -= 1;
        if most_repeats > 1 && (is_sum || group.len() > 1) {
            rows_left = rows_left.min(ROWS_AFTER_FIRST_REPEAT);
        }
        if rows_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });

    if most_repeats == 1 {
        let has_read_all_rows = end == ProbeResult::NotFound;
        return if has_read_all_rows { ProbeResult::NotFound } else { ProbeResult::OutOfBudget };
    }
    if occurrences_by_group.values().any(|group| repeats_would_matter(aggregate, group)) {
        ProbeResult::Found(most_repeats)
    } else {
        ProbeResult::NotFound
    }
}

/// Prints the `FROM` and `WHERE` clauses that give the rows which contribute to an aggregate. A
/// NULL does not contribute, and nor does a 0 to a sum.
fn contributing_rows_sql(context: &CheckContext, aggregate: &SuspectAggregate) -> String {
    let replacements = &aggregate.counted_rows.source_replacements;
    let rows = context.row_source_sql_replacing(aggregate.site.scope.select, &[], replacements);
    let value = context.operand_sql(aggregate.aggregated_value);
    let contributes = if aggregate.is_sum() { "<> 0" } else { "IS NOT NULL" };
    let mut sql = format!("{rows} AND {value} {contributes}");
    if let Some(filter) = &aggregate.call.filter {
        sql += &format!(" AND {}", context.operand_sql(filter));
    }
    sql
}

/// Whether repeated rows would make an aggregate wrong in one group. A mean is unchanged if all
/// rows are repeated equally, and a count of a group's only row is taken to mean the rows that it
/// joins.
fn repeats_would_matter(aggregate: &SuspectAggregate, group: &OccurrencesByRow) -> bool {
    if aggregate.call.name == "avg" {
        group.values().min() != group.values().max()
    } else {
        aggregate.is_sum() || group.len() > 1
    }
}

/// Probes whether two of the first rows of a table have the same values in the columns by which
/// `select` joins that table.
pub fn probe_for_repeated_join_value(
    context: &CheckContext,
    select: &SelectArm,
    source: SourceId,
) -> bool {
    let join_columns: Vec<&Expr> = equality_conditions(select)
        .map(|equality| equality.this_side)
        .filter(|side| side.as_column().is_some_and(|column| column.source == source))
        .collect();
    if join_columns.is_empty() {
        return false;
    }
    let first_rows = format!(
        "SELECT json_array({}) AS joined FROM {} LIMIT {JOIN_VALUE_SAMPLE_ROWS}",
        context.sql_list(join_columns),
        SqlPrinter::new(context.tree).aliased_source_sql(source)
    );
    let probe = format!(
        "SELECT 1 FROM ({first_rows}) WHERE NOT instr(joined, 'null') GROUP BY joined HAVING count(*) > 1"
    );
    context.probes.first_value(&probe).is_found()
}
