//! Lists each expression and each `SELECT` of a statement, together with where it stands.
//!
//! The SQL inside a stored view is left out. The few checks that look there use `views.rs`.

use std::{iter::successors, ptr, rc::Rc};

use shop_sql_syntax::tree::{Expr, ExprKind, QueryTree, ResolvedQuery, SelectArm};

/// The most expressions and `SELECT`s that are listed for one statement. The rest of a longer
/// statement is not checked.
const MAX_SITES: usize = 2000;

/// The expressions and the `SELECT`s of one statement, each with where it stands.
#[derive(Default)]
pub struct StatementSites<'a> {
    /// Every expression, each before its own parts. Plain literals and `plain_result_columns` are
    /// left out.
    pub expressions: Vec<Rc<ExprSite<'a>>>,
    /// The columns that an ungrouped `SELECT` returns as they are, unless that `SELECT` is inside
    /// an expression. Only the check `stored-as` looks at these columns.
    pub plain_result_columns: Vec<ExprSite<'a>>,
    /// Every `SELECT`, each after the subqueries inside it.
    pub selects: Vec<SelectSite<'a>>,
}

/// One `SELECT` of a statement, together with where it stands.
#[derive(Clone)]
pub struct SelectSite<'a> {
    /// The query that holds this `SELECT`, its `ORDER BY` and its `LIMIT`. A `UNION` holds several
    /// `SELECT`s.
    pub query: &'a ResolvedQuery,
    /// The clauses of the `SELECT`, from its result columns to `HAVING`.
    pub select: &'a SelectArm,
    /// Whether the `SELECT` has a `GROUP BY`, or an aggregate among its result columns.
    pub is_grouped: bool,
    /// The expression of an outer query, such as `EXISTS (…)`, inside which this `SELECT` stands.
    pub outer_site: Option<Rc<ExprSite<'a>>>,
}

/// One expression of a statement, together with where it stands.
pub struct ExprSite<'a> {
    /// The expression's node in the parsed statement.
    pub expr: &'a Expr,
    /// The expression of which this one is an operand or an argument.
    pub parent: Option<Rc<ExprSite<'a>>>,
    /// The clause in which the expression stands.
    pub clause: SqlClause,
    /// The `SELECT` in which the expression stands.
    pub scope: SelectSite<'a>,
}

/// The clause of a `SELECT` in which an expression stands.
#[derive(Clone, Copy, PartialEq)]
pub enum SqlClause {
    /// The list of result columns, after the word `SELECT`.
    ResultColumns,
    /// The `ON` clause of a join, or the `WHERE` clause.
    OnOrWhere,
    /// The `GROUP BY` clause.
    GroupBy,
    /// The `HAVING` clause.
    Having,
    /// The `ORDER BY` clause.
    OrderBy,
}

impl<'a> StatementSites<'a> {
    /// Walks a parsed statement, and lists its expressions and its `SELECT`s.
    pub fn collect(tree: &'a QueryTree) -> Self {
        let mut sites = Self::default();
        sites.add_query(tree, tree.root(), None);
        sites
    }

    /// Lists the `SELECT`s of `query`, with their expressions and their subqueries.
    fn add_query(
        &mut self,
        tree: &'a QueryTree,
        query: &'a ResolvedQuery,
        outer: Option<Rc<ExprSite<'a>>>,
    ) {
        if query.is_in_view {
            return;
        }
        for select in &query.arms {
            if self.selects.len() + self.expressions.len() >= MAX_SITES {
                return;
            }
            for join in &select.from {
                if let Some(subquery) = tree.sources[join.source].query {
                    self.add_query(tree, &tree.queries[subquery], outer.clone());
                }
            }
            let is_grouped = select.is_grouped();
            let scope = SelectSite { query, select, is_grouped, outer_site: outer.clone() };
            for (clause, expr) in top_level_expressions(query, select) {
                let site = ExprSite { expr, parent: None, clause, scope: scope.clone() };
                let is_result_column =
                    clause == SqlClause::ResultColumns && matches!(expr.op, ExprKind::Column(_));
                if is_result_column && !is_grouped && outer.is_none() {
                    self.plain_result_columns.push(site);
                } else {
                    self.add_expression(tree, site);
                }
            }
            self.selects.push(scope);
        }
    }

    /// Lists an expression, and then its subquery and its parts.
    fn add_expression(&mut self, tree: &'a QueryTree, site: ExprSite<'a>) {
        let is_literal =
            matches!(site.expr.op, ExprKind::Number(_) | ExprKind::Text(_) | ExprKind::Null);
        if is_literal || self.expressions.len() >= MAX_SITES {
            return;
        }
        let site = Rc::new(site);
        self.expressions.push(Rc::clone(&site));
        if let Some(subquery) = site.expr.subquery() {
            self.add_query(tree, &tree.queries[subquery], Some(Rc::clone(&site)));
        }
        // An alias refers to a result column, whose parts are listed where that column stands.
        if matches!(site.expr.op, ExprKind::Result { .. }) {
            return;
        }
        for expr in site.expr.children() {
            let parent = Some(Rc::clone(&site));
            let part = ExprSite { expr, parent, clause: site.clause, scope: site.scope.clone() };
            self.add_expression(tree, part);
        }
    }

    /// Returns the first `SELECT` of `query`, if it has been listed.
    pub fn first_select_of(&self, query: &ResolvedQuery) -> Option<&SelectSite<'a>> {
        self.selects.iter().find(|scope| ptr::eq(scope.query, query))
    }
}

/// Returns the result columns of `select` and the terms of its other clauses, each with its clause.
fn top_level_expressions<'a>(
    query: &'a ResolvedQuery,
    select: &'a SelectArm,
) -> Vec<(SqlClause, &'a Expr)> {
    let mut all = Vec::new();
    all.extend(select.results.iter().map(|output| (SqlClause::ResultColumns, &output.expr)));
    all.extend(select.conditions().map(|term| (SqlClause::OnOrWhere, term)));
    all.extend(select.groups.iter().map(|term| (SqlClause::GroupBy, term)));
    if let Some(having) = &select.having {
        all.extend(
            having.split_at_operator("AND").into_iter().map(|term| (SqlClause::Having, term)),
        );
    }
    // The `ORDER BY` of a compound query belongs to none of its `SELECT`s.
    if query.arms.len() == 1 {
        all.extend(query.order.iter().map(|sort| (SqlClause::OrderBy, &sort.expr)));
    }
    all
}

impl<'a> ExprSite<'a> {
    /// Iterates over the expressions that enclose this one, from its parent outwards.
    pub fn ancestors(&self) -> impl Iterator<Item = &Self> {
        successors(self.parent.as_deref(), |site| site.parent.as_deref())
    }

    /// Returns the expression of which this one is an operand or an argument.
    pub fn parent_expr(&self) -> Option<&'a Expr> {
        self.parent.as_ref().map(|parent| parent.expr)
    }

    /// Returns the whole result column, or the whole term of a clause, of which this expression is
    /// a part.
    pub fn outermost_expr(&self) -> &'a Expr {
        self.ancestors().last().unwrap_or(self).expr
    }

    /// Whether a `NOT` stands directly around this expression. The parser also gives `NOT IN`,
    /// `NOT LIKE` and `NOT BETWEEN` that form.
    pub fn is_negated(&self) -> bool {
        self.parent_expr().is_some_and(|parent| parent.op == ExprKind::Prefix("NOT"))
    }

    /// Returns this expression together with the `NOT` directly around it, if there is one. So for
    /// the `IN` of `x NOT IN (…)` it returns the whole of `x NOT IN (…)`.
    pub fn expr_with_not(&self) -> &'a Expr {
        match self.parent_expr() {
            Some(parent) if self.is_negated() => parent,
            _ => self.expr,
        }
    }

    /// Whether SQLite evaluates this expression once for each group of rows, and not for each row.
    pub fn is_evaluated_per_group(&self) -> bool {
        matches!(self.clause, SqlClause::ResultColumns | SqlClause::Having | SqlClause::OrderBy)
            && self.scope.is_grouped
            && !self.ancestors().any(|ancestor| ancestor.expr.is_aggregate())
    }

    /// Whether `operand` is the very node that is this expression's first operand or argument.
    pub fn has_first_operand(&self, operand: &Expr) -> bool {
        ptr::eq(&self.expr.args[0], operand)
    }

    /// Whether `expr` is this very node of the statement, and not another that looks the same.
    pub fn is_same_node(&self, expr: &Expr) -> bool {
        ptr::eq(self.expr, expr)
    }
}

/// Whether an expression compares by order: with `<`, `<=`, `>`, `>=` or `BETWEEN`.
pub fn is_range_comparison(expr: &Expr) -> bool {
    matches!(expr.op, ExprKind::Between | ExprKind::Infix("<" | "<=" | ">" | ">="))
}
