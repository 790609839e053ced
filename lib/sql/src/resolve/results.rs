//! Resolves a `SELECT`'s result columns, and the `ORDER BY` and `GROUP BY` terms that refer to
//! them.

use std::{collections::HashSet, rc::Rc};

use sqlite3_parser::ast;

use super::{
    expressions::sort_term,
    lookup::ResultNamedBy,
    parsing::{ResolveResult, alias_name, unquote},
    resolver::{NameResolver, NameScope},
};
use crate::tree::{
    ColumnRef, Expr, ExprKind, JoinKind, JoinedSource, ResultColumn, ResultNaming, SelectArm,
    SortTerm, WrittenName,
};

impl<'b> NameResolver<'_, 'b> {
    /// Resolves the result columns of a `SELECT`, and replaces each `*` by its columns.
    pub fn resolve_results(
        &mut self,
        columns: &'b [ast::ResultColumn<'b>],
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Vec<ResultColumn>> {
        let mut results = Vec::new();
        for column in columns {
            match column {
                ast::ResultColumn::Star => results.extend(self.expand_star(scope.from, None)?),
                ast::ResultColumn::TableStar(table) => {
                    results.extend(self.expand_star(scope.from, Some(&unquote(table.0)))?);
                }
                ast::ResultColumn::Expr(parsed, alias) => {
                    let expr = self.resolve_expr(parsed, scope)?;
                    let (name, naming) = match alias {
                        Some(alias) => (alias_name(alias), ResultNaming::Alias),
                        None => {
                            (implied_result_name(&expr).unwrap_or_default(), ResultNaming::Implied)
                        }
                    };
                    results.push(ResultColumn { expr, name, naming });
                }
            }
        }
        Ok(results)
    }

    /// The result columns that `*` stands for, or `table.*` if `table` is given. A source whose
    /// columns are not known gives a single result without a name.
    pub fn expand_star(
        &mut self,
        from: &[JoinedSource],
        table: Option<&str>,
    ) -> ResolveResult<Vec<ResultColumn>> {
        let mut results = Vec::new();
        for (join_position, join) in from.iter().enumerate() {
            let source = &self.tree.sources[join.source];
            if table.is_some_and(|table| !table.eq_ignore_ascii_case(&source.name)) {
                continue;
            }
            let qualified = |name: &str| WrittenName {
                qualifier: Some(source.name.clone()),
                name: name.into(),
            };
            let Some(columns) = &source.columns else {
                let expr = Expr::new(ExprKind::Unknown(qualified("*")), []);
                results.push(ResultColumn {
                    expr,
                    name: String::new(),
                    naming: ResultNaming::Star,
                });
                continue;
            };
            for (at, name) in columns.iter().enumerate() {
                let mut column =
                    ColumnRef { source: join.source, position: Some(at), written: qualified(name) };
                // A bare `*` gives a column that `USING` or `NATURAL` merges only once.
                if table.is_none() {
                    if join.merged_columns.contains(&at) {
                        continue;
                    }
                    column = self
                        .merged_by_right_join(&from[join_position + 1..], name)
                        .unwrap_or(column);
                }
                let expr = Expr::new(ExprKind::Column(column), []);
                results.push(ResultColumn { expr, name: name.clone(), naming: ResultNaming::Star });
            }
        }
        self.count_nodes(results.len())?;
        Ok(results)
    }

    /// The column `name` of the last `RIGHT JOIN` among `joins` that merges such a column. A
    /// `RIGHT JOIN` gives its own value for a column that it merges.
    fn merged_by_right_join(&self, joins: &[JoinedSource], name: &str) -> Option<ColumnRef> {
        for join in joins.iter().rev() {
            if join.kind == JoinKind::Right
                && let Some(column) = self.column_of_source(join.source, name)
                && column.position.is_some_and(|at| join.merged_columns.contains(&at))
            {
                return Some(column);
            }
        }
        None
    }

    /// Resolves a term of a query's `ORDER BY` clause. Here, unlike anywhere else, a result's name
    /// comes before a column's. In a compound query each `SELECT` is tried in turn.
    pub fn resolve_order_term(
        &mut self,
        term: &'b ast::SortedColumn<'b>,
        arms: &[SelectArm],
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<SortTerm> {
        let mut in_first_arm = None;
        for arm in arms {
            let earlier_rowid_candidates = self.tree.rowid_candidates.len();
            let arm_scope = NameScope { from: &arm.from, results: &arm.results, ..scope };
            let mut expr = self.resolve_term_or_result_number(&term.expr, arm_scope)?;
            let inner = without_collate_mut(&mut expr);
            let mut result_position = position_of_result_named_like(inner, &arm.results);
            // A term that is a result's name means no rowid.
            if result_position.is_some() || matches!(inner.op, ExprKind::Result { .. }) {
                self.tree.rowid_candidates.truncate(earlier_rowid_candidates);
            }
            // A term of a compound query can also repeat a result's expression.
            if result_position.is_none() && arms.len() > 1 {
                result_position =
                    arm.results.iter().position(|result| without_collate(&result.expr) == inner);
            }
            if let Some(at) = result_position {
                *inner = self.result_reference(&arm.results, at, ResultNamedBy::Name)?;
            }
            if matches!(inner.op, ExprKind::Result { .. }) {
                return Ok(sort_term(term, expr));
            }
            if in_first_arm.is_none() {
                in_first_arm = Some(expr);
            }
        }
        Ok(sort_term(term, in_first_arm.expect("a query has an arm")))
    }

    /// Resolves a term of `GROUP BY` or `ORDER BY`, where an integer is a result column's number.
    pub fn resolve_term_or_result_number(
        &mut self,
        parsed: &'b ast::Expr<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Expr> {
        let mut expr = self.resolve_expr(parsed, scope)?;
        let inner = without_collate_mut(&mut expr);
        if let Some(number) = integer_literal(inner)
            && let Ok(at) = usize::try_from(number - 1)
            && at < scope.results.len()
        {
            *inner = self.result_reference(scope.results, at, ResultNamedBy::Number)?;
        }
        Ok(expr)
    }
}

/// If `expr` is a column's name without a qualifier, the position of the first result that has
/// this name from an alias or from a `*`.
fn position_of_result_named_like(expr: &Expr, results: &[ResultColumn]) -> Option<usize> {
    let ExprKind::Column(ColumnRef { written: WrittenName { qualifier: None, name }, .. }) =
        &expr.op
    else {
        return None;
    };
    results.iter().position(|result| {
        result.naming != ResultNaming::Implied && name.eq_ignore_ascii_case(&result.name)
    })
}

/// The value of an expression that is an integer literal of up to 32 bits, with any signs before
/// it.
fn integer_literal(expr: &Expr) -> Option<i64> {
    match &expr.op {
        ExprKind::Prefix("+") => integer_literal(&expr.args[0]),
        ExprKind::Prefix("-") => integer_literal(&expr.args[0]).map(|number| -number),
        ExprKind::Number(text) => {
            let digits = text.to_ascii_lowercase().replace('_', "");
            let number = match digits.strip_prefix("0x") {
                Some(hexadecimal) => u32::from_str_radix(hexadecimal, 16),
                None => digits.parse(),
            };
            number.ok().map(i64::from)
        }
        _ => None,
    }
}

/// The expression inside any `COLLATE` operators around `expr`.
fn without_collate(expr: &Expr) -> &Expr {
    if let ExprKind::Collate(_) = expr.op { without_collate(&expr.args[0]) } else { expr }
}

/// The expression inside any `COLLATE` operators around `expr`, so that it can be replaced.
fn without_collate_mut(expr: &mut Expr) -> &mut Expr {
    if let ExprKind::Collate(_) = expr.op { without_collate_mut(&mut expr.args[0]) } else { expr }
}

/// The name of a result column that has no alias, if its expression is just a column's name.
pub(super) fn implied_result_name(expr: &Expr) -> Option<String> {
    match &without_collate(expr).op {
        ExprKind::Column(ColumnRef { written, .. }) | ExprKind::Unknown(written) => {
            Some(written.name.clone())
        }
        _ => None,
    }
}

/// The column names of a subquery whose first `SELECT` is `arm`. As in SQLite, a second `id`
/// becomes `id:1`. Returns `None` if a `*` stands for columns that are not known.
pub(super) fn subquery_column_names(arm: &SelectArm) -> Option<Rc<[String]>> {
    let mut names = Vec::new();
    let mut taken = HashSet::new();
    for result in &arm.results {
        if result.naming == ResultNaming::Star && result.expr.as_column().is_none() {
            return None;
        }
        let mut name = result.name.clone();
        let mut number = 0;
        while !name.is_empty() && taken.contains(&name.to_ascii_lowercase()) {
            number += 1;
            name = format!("{}:{number}", result.name);
        }
        taken.insert(name.to_ascii_lowercase());
        names.push(name);
    }
    Some(names.into())
}
