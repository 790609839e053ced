//! Picks out the aggregates whose rows the keys allow a join to repeat.

use shop_sql_syntax::tree::{Expr, FunctionCall};

use super::counted_rows::{CountedRows, summed_columns};
use crate::advice::checks::{context::CheckContext, sites::ExprSite};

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

impl<'a> SuspectAggregate<'a> {
    /// Returns the aggregate at `site` as a suspect, unless the keys show that no join repeats the
    /// rows of `aggregated_value` to any effect.
    pub fn from_keys(
        context: &CheckContext,
        site: &'a ExprSite<'a>,
        aggregated_value: &'a Expr,
    ) -> Option<Self> {
        let select = site.scope.select;
        let call = site.expr.as_call()?;
        if call.is_distinct || (call.window.is_some() && site.scope.is_grouped) {
            return None;
        }
        let group_terms = call.window.as_ref().map_or(&select.groups, |window| &window.partition);
        let columns = summed_columns(aggregated_value);
        let counted_rows = CountedRows::trace(context, select, &columns, group_terms);
        if counted_rows.identity_sql.is_empty() || counted_rows.repeating_sources.is_empty() {
            return None;
        }
        let suspect = Self { site, call, aggregated_value, group_terms, counted_rows };
        // If each group has one counted row, a mean is unchanged, and a count means the rows that it
        // joins.
        if !suspect.is_sum() {
            let varying = context.multi_row_sources(select, &[], group_terms);
            if columns.iter().all(|column| !varying.contains(&column.source)) {
                return None;
            }
        }
        Some(suspect)
    }

    /// Whether the aggregate is `sum` or `total`, and not `avg` or `count`.
    pub fn is_sum(&self) -> bool {
        self.site.expr.is_call_of(&["sum", "total"])
    }
}
