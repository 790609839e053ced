//! Resolves a query: its `SELECT`s or `VALUES` rows, and their clauses.

use std::ptr;

use sqlite3_parser::{
    Bump,
    ast::{self, CompoundOperator, OneSelect},
};

use super::{
    parsing::{ResolveError, ResolveResult, parse_statement},
    resolver::{NameResolver, NameScope, SchemaLookup, WithScope},
    results::{implied_result_name, subquery_column_names},
    sources::{PartlyResolvedFrom, add_join_condition, joined_without_condition},
};
use crate::tree::{
    Expr, JoinKind, QueryId, QueryRole, QueryTree, ResolvedQuery, ResultColumn, ResultNaming,
    SelectArm, SortTerm, SourceId,
};

/// Parses the single query in `sql`, and links each name in it to what the name refers to.
pub fn resolve_query(sql: &str, schema: SchemaLookup) -> Result<QueryTree, ResolveError> {
    let arena = Bump::new();
    let ast::Stmt::Select(select) = parse_statement(&arena, sql)? else {
        return Err(ResolveError("it is not a query".into()));
    };
    let mut resolver = NameResolver::new(schema, &arena);
    resolver.resolve_select(select, NameScope::default(), QueryRole::Statement)?;
    Ok(resolver.tree)
}

impl<'b> NameResolver<'_, 'b> {
    /// Resolves a whole query or subquery in the scope `outer`, and adds it to the tree.
    pub fn resolve_select(
        &mut self,
        select: &'b ast::Select<'b>,
        outer: NameScope<'_, 'b>,
        role: QueryRole,
    ) -> ResolveResult<QueryId> {
        self.one_level_deeper(|resolver| {
            let first_source = resolver.tree.sources.len();
            let own_with = select
                .with
                .as_ref()
                .map(|with| WithScope { clauses: with.ctes, outer: outer.with_clauses });
            let scope = NameScope {
                outer: Some(&outer),
                with_clauses: own_with.as_ref().or(outer.with_clauses),
                ..NameScope::default()
            };
            let arms = resolver.resolve_compound(select, scope)?;

            let scope = NameScope { windows: named_windows(&select.body.select), ..scope };
            let mut order = Vec::new();
            for term in select.order_by.unwrap_or_default() {
                order.push(resolver.resolve_order_term(term, &arms, scope)?);
            }
            let mut limit = Vec::new();
            if let Some(clause) = select.limit {
                let bounds = [&clause.expr].into_iter().chain(&clause.offset);
                limit = resolver.resolve_exprs(bounds, NameScope { outer: None, ..scope })?;
            }
            Ok(resolver.add_query(role, arms, order, limit, first_source))
        })
    }

    /// Resolves each `SELECT` of a query, which operators such as `UNION` combine.
    fn resolve_compound(
        &mut self,
        select: &'b ast::Select<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Vec<SelectArm>> {
        let mut arms = self.resolve_arms(&select.body.select, scope)?;
        // The later `SELECT`s of a recursive `WITH` clause use the column names of the first.
        if let Some(open) = self.open_with_clauses.last_mut()
            && ptr::eq(open.select, select)
            && open.columns.is_none()
        {
            open.columns = subquery_column_names(&arms[0]);
        }
        for compound in select.body.compounds.iter().flatten() {
            let first_new = arms.len();
            arms.extend(self.resolve_arms(&compound.select, scope)?);
            arms[first_new].operator = match compound.operator {
                CompoundOperator::Union => "UNION",
                CompoundOperator::UnionAll => "UNION ALL",
                CompoundOperator::Except => "EXCEPT",
                CompoundOperator::Intersect => "INTERSECT",
            };
        }
        Ok(arms)
    }

    /// Adds the query `SELECT * FROM table` to the tree, which is what `x IN table` searches.
    pub fn resolve_in_table(
        &mut self,
        table: &ast::QualifiedName,
        arguments: Option<&'b [ast::Expr<'b>]>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<QueryId> {
        let first_source = self.tree.sources.len();
        let source = self.add_named_source(table, None, scope)?;
        if let Some(arguments) = arguments {
            self.tree.sources[source].arguments = Some(self.resolve_exprs(arguments, scope)?);
        }
        let from = vec![joined_without_condition(source, JoinKind::Inner)];
        let results = self.expand_star(&from, None)?;
        let arm = SelectArm { results, from, ..SelectArm::default() };
        Ok(self.add_query(QueryRole::Values, vec![arm], Vec::new(), Vec::new(), first_source))
    }

    /// Adds a resolved query to the tree. Its sources are all those from `first_source` on.
    fn add_query(
        &mut self,
        role: QueryRole,
        arms: Vec<SelectArm>,
        order: Vec<SortTerm>,
        limit: Vec<Expr>,
        first_source: SourceId,
    ) -> QueryId {
        let sources = first_source..self.tree.sources.len();
        let is_in_view = !self.open_views.is_empty();
        self.tree.queries.push(ResolvedQuery { role, arms, order, limit, sources, is_in_view });
        self.tree.queries.len() - 1
    }

    /// Resolves one operand of a compound query. A `SELECT` gives one arm of the query, and a
    /// `VALUES` list gives one arm for each row.
    fn resolve_arms(
        &mut self,
        parsed: &'b OneSelect<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Vec<SelectArm>> {
        match parsed {
            OneSelect::Values(rows) => {
                let mut arms = Vec::new();
                for row in rows.iter() {
                    let operator = if arms.is_empty() { "" } else { "UNION ALL" };
                    let results = results_of_values_row(self.resolve_exprs(row, scope)?);
                    let values_row = Some(arms.len());
                    arms.push(SelectArm { operator, values_row, results, ..SelectArm::default() });
                }
                Ok(arms)
            }
            OneSelect::Select {
                distinctness,
                columns,
                from,
                where_clause,
                group_by,
                having,
                ..
            } => {
                let mut from_clause = PartlyResolvedFrom::default();
                if let Some(from) = from {
                    self.add_joins(from, scope, &mut from_clause)?;
                }
                let scope =
                    NameScope { from: &from_clause.joins, windows: named_windows(parsed), ..scope };
                let results = self.resolve_results(columns, scope)?;

                // All the other clauses can use the results' aliases.
                let scope = NameScope { results: &results, ..scope };
                let conditions = self.resolve_expressions_in_from(&from_clause, scope)?;
                let filter = self.resolve_optional_expr(*where_clause, scope)?;
                let mut groups = Vec::new();
                for term in group_by.unwrap_or_default() {
                    groups.push(self.resolve_term_or_result_number(term, scope)?);
                }
                let having = self.resolve_optional_expr(*having, scope)?;

                let mut from = from_clause.joins;
                for (position, condition) in conditions {
                    add_join_condition(&mut from[position], condition);
                }
                let is_distinct = *distinctness == Some(ast::Distinctness::Distinct);
                Ok(vec![SelectArm {
                    operator: "",
                    values_row: None,
                    is_distinct,
                    results,
                    from,
                    filter,
                    groups,
                    having,
                }])
            }
        }
    }
}

/// Makes result columns from the values of one `VALUES` row. A value that is not a column's name
/// is called `column1`, `column2` and so on.
fn results_of_values_row(values: Vec<Expr>) -> Vec<ResultColumn> {
    let mut results = Vec::new();
    for (position, expr) in values.into_iter().enumerate() {
        let name = implied_result_name(&expr).unwrap_or_else(|| format!("column{}", position + 1));
        results.push(ResultColumn { expr, name, naming: ResultNaming::Implied });
    }
    results
}

/// The windows that the `WINDOW` clause of a parsed `SELECT` defines.
fn named_windows<'b>(arm: &'b OneSelect<'b>) -> &'b [ast::WindowDef<'b>] {
    if let OneSelect::Select { window_clause: Some(windows), .. } = arm { windows } else { &[] }
}
