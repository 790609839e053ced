//! Finds what a statement does with the columns that it reads.

use std::collections::HashSet;

use crate::tree::{
    ColumnRef, Expr, ExprKind, QueryId, QueryRole, QueryTree, ResolvedQuery, ResultColumn,
    ResultNaming,
};

/// A place where a statement computes with a column's value, or filters, sorts, groups or merges
/// rows by it. Merely selecting the column is no such use.
pub struct ColumnUse<'a> {
    /// The column that is used. The column belongs to a table, or to a view that the tree does not
    /// expand.
    pub column: &'a ColumnRef,
    /// The operator or function call that takes the column as an operand. There is none where rows
    /// are directly filtered, sorted, grouped or merged by the column.
    pub used_by: Option<&'a Expr>,
    /// The query or subquery in which the column is used.
    pub query: QueryId,
}

impl QueryTree {
    /// The columns of tables whose values `column` passes on unchanged, through any subqueries. A
    /// table's own column gives itself, and a computed column gives nothing.
    pub fn table_columns_behind<'a>(&'a self, column: &'a ColumnRef) -> Vec<&'a ColumnRef> {
        let source = &self.sources[column.source];
        if source.table.is_some() && source.query.is_none() {
            return vec![column];
        }
        let mut table_columns = Vec::new();
        for result in self.results_behind(column) {
            if let Some(inner) = result.expr.as_column() {
                table_columns.extend(self.table_columns_behind(inner));
            }
        }
        table_columns
    }

    /// Every place where the statement uses a table's column other than as a plain result column,
    /// such as in a condition, an `ORDER BY`, a `GROUP BY` or a function's argument.
    pub fn column_uses(&self) -> Vec<ColumnUse<'_>> {
        let mut uses = Vec::new();
        for (id, query) in self.queries.iter().enumerate() {
            for clause in self.clause_expressions(query) {
                self.add_uses(clause, None, id, &mut uses);
            }
            let arms_are_compared = query.arms.len() > 1 && !self.only_appends_arms(query);
            for arm in &query.arms {
                let compares_whole_rows = arm.is_distinct || arms_are_compared;
                for result in &arm.results {
                    if compares_whole_rows || result.expr.as_column().is_none() {
                        self.add_uses(&result.expr, None, id, &mut uses);
                    }
                }
            }
        }
        uses
    }

    /// Whether a compound query only puts the rows of its `SELECT`s one after another: it uses
    /// `UNION ALL` throughout, and neither sorts nor recurses.
    fn only_appends_arms(&self, query: &ResolvedQuery) -> bool {
        let is_recursive = self.sources[query.sources.clone()]
            .iter()
            .any(|source| source.is_with_clause && source.query.is_none());
        let is_union_all = query.arms[1..].iter().all(|arm| arm.operator == "UNION ALL");
        is_union_all && query.order.is_empty() && !is_recursive
    }

    /// Adds to `uses` each table column that `expr` reads. `parent` is the operator or function
    /// call that has `expr` as an operand.
    fn add_uses<'a>(
        &'a self,
        expr: &'a Expr,
        parent: Option<&'a Expr>,
        query: QueryId,
        uses: &mut Vec<ColumnUse<'a>>,
    ) {
        if let Some(column) = expr.as_column() {
            for column in self.table_columns_behind(column) {
                uses.push(ColumnUse { column, used_by: parent, query });
            }
            return;
        }
        let expr = expr.without_alias();
        // A column that a subquery merely selects is used by the expression around the subquery.
        if let Some(subquery) = expr.subquery()
            && self.queries[subquery].role == QueryRole::Values
        {
            for result in self.queries[subquery].arms.iter().flat_map(|arm| &arm.results) {
                if result.expr.as_column().is_some() {
                    self.add_uses(&result.expr, Some(expr), query, uses);
                }
            }
        }
        for child in expr.children() {
            self.add_uses(child, Some(expr), query, uses);
        }
    }

    /// The table columns without which the statement would mean something else. Any other column
    /// that it reads is only part of a `*`, and nothing depends on its value, name or position.
    pub fn needed_columns(&self) -> Vec<&ColumnRef> {
        let mut needed: Vec<&ColumnRef> =
            self.column_uses().into_iter().map(|found| found.column).collect();
        let with_numbered_names = self.queries_with_numbered_names();
        for (id, query) in self.queries.iter().enumerate() {
            let fixed_positions = self.count_results_fixed_by_position(query);
            let has_numbered_names = with_numbered_names.contains(&id);
            for arm in &query.arms {
                for (position, result) in arm.results.iter().enumerate() {
                    let Some(column) = result.expr.as_column() else { continue };
                    let is_needed = result.naming != ResultNaming::Star
                        || position < fixed_positions
                        || has_numbered_names && shares_its_name(&query.arms[0].results, position);
                    if is_needed {
                        needed.extend(self.table_columns_behind(column));
                    }
                }
            }
        }
        needed
    }

    /// The subqueries that have a column with a name such as `id:1`. SQLite gives that name to the
    /// second result called `id`, so the name holds only while the first `id` is there.
    fn queries_with_numbered_names(&self) -> HashSet<QueryId> {
        let mut queries = HashSet::new();
        for source in &self.sources {
            let names = source.columns.as_deref().unwrap_or_default();
            if names.iter().any(|name| name.contains(':')) {
                queries.extend(source.query);
            }
        }
        queries
    }

    /// How many of a query's first results must keep their positions, because of a term such as
    /// `ORDER BY 3`. Where a list names the results by position, all of them must.
    fn count_results_fixed_by_position(&self, query: &ResolvedQuery) -> usize {
        if query.role == QueryRole::RenamedTable {
            return usize::MAX;
        }
        let mut count = 0;
        for node in self.clause_expressions(query).flat_map(Expr::subexpressions) {
            if let ExprKind::Result { at, is_number: true } = node.op {
                count = count.max(at + 1);
            }
        }
        count
    }
}

/// Whether another of the `results` has the same name as the result at `position`.
fn shares_its_name(results: &[ResultColumn], position: usize) -> bool {
    let Some(own) = results.get(position) else { return false };
    results.iter().filter(|other| other.name.eq_ignore_ascii_case(&own.name)).count() > 1
}
