//! What a statement does with the columns that it reads.

use std::collections::HashSet;

use crate::tree::{Column, Expr, Naming, Op, Output, QueryId, Role, Source, Tree};

/// A place where a column's value plays a part, and is not only passed on as a result.
pub struct Use<'a> {
    /// It belongs to a table, or to a view that the tree does not expand.
    pub column: &'a Column,
    /// The operator or the call that takes it. None where rows are filtered, sorted, grouped or merged by it.
    pub by: Option<&'a Expr>,
    pub query: QueryId,
}

impl Tree {
    /// The columns of tables that `column` stands for, through subqueries that pass them on as they are.
    pub fn stored<'a>(&'a self, column: &'a Column) -> Vec<&'a Column> {
        if self.sources[column.source].table.is_some()
            && self.sources[column.source].query.is_none()
        {
            return vec![column];
        }
        self.behind(column)
            .filter_map(|output| output.expr.column())
            .flat_map(|inner| self.stored(inner))
            .collect()
    }

    pub fn uses(&self) -> Vec<Use<'_>> {
        let mut uses = Vec::new();
        for (id, query) in self.queries.iter().enumerate() {
            self.clauses(query).for_each(|clause| self.add_uses(clause, None, id, &mut uses));
            let is_recursive = self.sources[query.sources.clone()]
                .iter()
                .any(|source| source.is_clause && source.query.is_none());
            let only_appends = query.arms[1..].iter().all(|arm| arm.operator == "UNION ALL")
                && query.order.is_empty()
                && !is_recursive;
            for arm in &query.arms {
                let merges_rows = arm.is_distinct || query.arms.len() > 1 && !only_appends;
                let used = arm
                    .results
                    .iter()
                    .filter(|output| merges_rows || output.expr.column().is_none());
                used.for_each(|output| self.add_uses(&output.expr, None, id, &mut uses));
            }
        }
        uses
    }

    fn add_uses<'a>(
        &'a self,
        expr: &'a Expr,
        by: Option<&'a Expr>,
        query: QueryId,
        uses: &mut Vec<Use<'a>>,
    ) {
        if let Some(column) = expr.column() {
            return uses.extend(self.stored(column).into_iter().map(|column| Use {
                column,
                by,
                query,
            }));
        }
        let expr = expr.meant();
        let inner = expr
            .subquery()
            .map(|inner| &self.queries[inner])
            .filter(|inner| inner.role == Role::Values);
        let results = inner.into_iter().flat_map(|inner| &inner.arms).flat_map(|arm| &arm.results);
        for part in results
            .map(|output| &output.expr)
            .filter(|result| result.column().is_some())
            .chain(expr.parts())
        {
            self.add_uses(part, Some(expr), query, uses);
        }
    }

    /// The columns of tables without which the statement would mean something else. Any other is only among those of
    /// a `*`, and nothing goes by its value, its name or its place.
    pub fn needed(&self) -> Vec<&Column> {
        let mut needed: Vec<&Column> = self.uses().into_iter().map(|found| found.column).collect();
        // The second of two results with one name is called `name:1` only for as long as the first is there.
        let has_numbered_name = |source: &&Source| {
            source.columns.iter().flat_map(|all| all.iter()).any(|name| name.contains(':'))
        };
        let renumbered: HashSet<QueryId> = self
            .sources
            .iter()
            .filter(has_numbered_name)
            .filter_map(|source| source.query)
            .collect();
        for (id, query) in self.queries.iter().enumerate() {
            let numbers =
                self.clauses(query).flat_map(Expr::nodes).filter_map(|node| match node.op {
                    Op::Result { at, is_number: true } => Some(at + 1),
                    _ => None,
                });
            let all_count = query.role == Role::RenamedTable;
            let is_numbered = |at: usize| {
                let names = &query.arms[0].results;
                let is_same = |other: &&Output| {
                    names.get(at).is_some_and(|own| own.name.eq_ignore_ascii_case(&other.name))
                };
                renumbered.contains(&id) && names.iter().filter(is_same).count() > 1
            };
            let counted = if all_count { usize::MAX } else { numbers.max().unwrap_or(0) };
            for (at, output) in query.arms.iter().flat_map(|arm| arm.results.iter().enumerate()) {
                let column = output
                    .expr
                    .column()
                    .filter(|_| output.naming != Naming::Star || at < counted || is_numbered(at));
                needed.extend(column.into_iter().flat_map(|column| self.stored(column)));
            }
        }
        needed
    }
}
