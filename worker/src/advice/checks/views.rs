//! Lets a check look inside the stored views that a query reads.

use std::collections::HashSet;

use shop_sql_syntax::{
    SqlPrinter,
    names::quote_name,
    tree::{Expr, QueryId, QueryRole, SourceId},
};

use super::{
    context::{CheckContext, ExprReplacement, replacement_for},
    probe_sql::SourceReplacement,
    readings::OtherReading,
    sites::{ExprSite, SelectSite, SqlClause},
};

impl<'a> CheckContext<'a> {
    /// Lists the calls of `functions` that stand in a stored view, in a `HAVING` clause or in a
    /// result column that the statement uses. Correlated subqueries are left out.
    pub fn calls_in_views(&self, functions: &[&str]) -> Vec<ExprSite<'a>> {
        let tree = self.tree;
        let mut sites = Vec::new();
        if !tree.queries.iter().any(|query| query.is_in_view) {
            return sites;
        }
        // A query comes after its subqueries, so going backwards meets a column's readers first.
        let mut used_results: HashSet<(QueryId, usize)> = HashSet::new();
        for (id, query) in tree.queries.iter().enumerate().rev() {
            let is_table = matches!(query.role, QueryRole::Table | QueryRole::RenamedTable);
            let mut used: Vec<&Expr> = tree.clause_expressions(query).collect();
            for select in &query.arms {
                let mut outputs: Vec<(SqlClause, &Expr)> = Vec::new();
                for (position, output) in select.results.iter().enumerate() {
                    if !is_table || used_results.contains(&(id, position)) {
                        used.push(&output.expr);
                        outputs.push((SqlClause::ResultColumns, &output.expr));
                    }
                }
                if !query.is_in_view || !tree.outer_columns(query).is_empty() {
                    continue;
                }
                outputs.extend(select.having.iter().map(|having| (SqlClause::Having, having)));
                let is_grouped = select.is_grouped();
                let scope = SelectSite { query, select, is_grouped, outer_site: None };
                for (clause, output) in outputs {
                    for expr in output.subexpressions().filter(|node| node.is_call_of(functions)) {
                        sites.push(ExprSite { expr, parent: None, clause, scope: scope.clone() });
                    }
                }
            }
            for column in used.into_iter().flat_map(|expr| tree.columns_within(expr)) {
                used_results.extend(tree.sources[column.source].query.zip(column.position));
            }
        }
        sites
    }

    /// Returns the name of the innermost stored view in whose definition `source` stands, if any.
    pub fn view_around(&self, source: SourceId) -> Option<String> {
        let holds_source = |view: &SourceId| {
            let entry = &self.tree.sources[*view];
            let query = entry.query.map(|query| &self.tree.queries[query]);
            entry.table.is_some() && query.is_some_and(|query| query.sources.contains(&source))
        };
        let view = (0..self.tree.sources.len()).find(holds_source)?;
        Some(self.source_display_name(view))
    }

    /// Compares the statement with another reading, whose replaced expressions and sources may
    /// stand inside stored views. Such a view is written out as a subquery.
    pub fn compare_with_reading_through_views(
        &self,
        replacements: &[ExprReplacement],
        sources: &[SourceReplacement],
    ) -> OtherReading {
        let mut sources = sources.to_vec();
        // A source comes after the sources inside it, so an inner view is written out first.
        for (id, source) in self.tree.sources.iter().enumerate() {
            let (Some(_), Some(query), Some(columns)) =
                (&source.table, source.query, &source.columns)
            else {
                continue;
            };
            let query = &self.tree.queries[query];
            let printer = SqlPrinter {
                replace_expression: &|part| replacement_for(part, replacements),
                replaced_sources: &sources,
                ..SqlPrinter::new(self.tree)
            };
            let changed = printer.query_sql(query);
            if changed != SqlPrinter::new(self.tree).query_sql(query) {
                sources.push((id, subquery_with_column_names(&changed, columns)));
            }
        }
        self.compare_with_reading_of_sources(replacements, &sources)
    }
}

/// Returns a subquery for a `FROM` clause, which gives the rows of `query_sql` under these `names`.
pub fn subquery_with_column_names(query_sql: &str, names: &[String]) -> String {
    let names: Vec<String> = names.iter().map(|name| quote_name(name)).collect();
    format!("(WITH \"its rows\"({}) AS ({query_sql}) SELECT * FROM \"its rows\")", names.join(", "))
}
