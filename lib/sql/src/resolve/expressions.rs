//! Resolves expressions, with their function calls and windows.

use sqlite3_parser::ast::{
    self, FunctionCallOrder, LikeOperator, Literal, NullsOrder, Operator, Over, SortOrder,
    UnaryOperator,
};

use super::{
    parsing::{ResolveResult, sql_text, unquote},
    resolver::{NameResolver, NameScope},
};
use crate::tree::{Expr, ExprKind, FunctionCall, QueryRole, SortTerm, WindowClause, WrittenName};

impl<'b> NameResolver<'_, 'b> {
    /// Resolves several parsed expressions in one scope, in order.
    pub fn resolve_exprs(
        &mut self,
        all: impl IntoIterator<Item = &'b ast::Expr<'b>>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Vec<Expr>> {
        let mut resolved = Vec::new();
        for parsed in all {
            resolved.push(self.resolve_expr(parsed, scope)?);
        }
        Ok(resolved)
    }

    /// Resolves the expression of an optional clause, such as `WHERE`, if the clause is there.
    pub fn resolve_optional_expr(
        &mut self,
        parsed: Option<&'b ast::Expr<'b>>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Option<Expr>> {
        match parsed {
            Some(parsed) => Ok(Some(self.resolve_expr(parsed, scope)?)),
            None => Ok(None),
        }
    }

    /// Resolves one parsed expression, and adds its subqueries to the tree.
    pub fn resolve_expr(
        &mut self,
        parsed: &'b ast::Expr<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Expr> {
        self.one_level_deeper(|resolver| {
            let expr = resolver.resolve_without_negation(parsed, scope)?;
            if has_inner_not(parsed) {
                Ok(Expr::new(ExprKind::Prefix("NOT"), [expr]))
            } else {
                Ok(expr)
            }
        })
    }

    /// Resolves a parsed expression, but ignores the `NOT` of `NOT IN`, `NOT LIKE` or `NOT
    /// BETWEEN`.
    fn resolve_without_negation(
        &mut self,
        parsed: &'b ast::Expr<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Expr> {
        use ast::Expr as Ast;
        let (kind, operands): (ExprKind, Vec<&Ast>) = match parsed {
            Ast::Id(ast::Id(word)) | Ast::Name(ast::Name(word)) => {
                return self.resolve_bare_name(word, scope);
            }
            Ast::Qualified(table, column) => {
                return self.resolve_name(None, qualified_column(table, column), scope);
            }
            Ast::DoublyQualified(database, table, column) => {
                let database = unquote(database.0);
                return self.resolve_name(Some(&database), qualified_column(table, column), scope);
            }
            Ast::Parenthesized(parts) if parts.len() == 1 => {
                let inner = self.resolve_expr(&parts[0], scope)?;
                return Ok(Expr { is_parenthesized: true, ..inner });
            }
            Ast::IsNull(operand) => return self.resolve_null_test("IS", operand, scope),
            Ast::NotNull(operand) => return self.resolve_null_test("IS NOT", operand, scope),
            Ast::Literal(literal) => (literal_kind(literal), vec![]),
            Ast::Variable(name) => (ExprKind::Variable((*name).into()), vec![]),
            Ast::Parenthesized(parts) => (ExprKind::Row, parts.iter().collect()),
            Ast::Unary(operator, operand) => {
                (ExprKind::Prefix(unary_operator_text(*operator)), vec![operand])
            }
            Ast::Binary(left, operator, right) => {
                (ExprKind::Infix(binary_operator_text(*operator)), vec![left, right])
            }
            Ast::Like { lhs, op, rhs, escape, .. } => {
                let mut operands = vec![*lhs, *rhs];
                operands.extend(*escape);
                (ExprKind::Infix(pattern_operator_text(*op)), operands)
            }
            Ast::Between { lhs, start, end, .. } => (ExprKind::Between, vec![lhs, start, end]),
            Ast::InList { lhs, rhs, .. } => {
                let list = rhs.unwrap_or_default();
                // SQLite takes `x IN ((SELECT …))` for `x IN (SELECT …)`.
                if let [only] = list
                    && let Ast::Subquery(select) = without_parentheses(only)
                {
                    (
                        ExprKind::InQuery(self.resolve_select(select, scope, QueryRole::Values)?),
                        vec![lhs],
                    )
                } else {
                    (ExprKind::InList, [*lhs].into_iter().chain(list).collect())
                }
            }
            Ast::InSelect { lhs, rhs, .. } => {
                (ExprKind::InQuery(self.resolve_select(rhs, scope, QueryRole::Values)?), vec![lhs])
            }
            Ast::InTable { lhs, rhs, args, .. } => {
                (ExprKind::InQuery(self.resolve_in_table(rhs, *args, scope)?), vec![lhs])
            }
            Ast::Exists(select) => {
                (ExprKind::Exists(self.resolve_select(select, scope, QueryRole::Exists)?), vec![])
            }
            Ast::Subquery(select) => {
                (ExprKind::Scalar(self.resolve_select(select, scope, QueryRole::Values)?), vec![])
            }
            Ast::Case { base, when_then_pairs, else_expr } => {
                let mut operands = Vec::from_iter(*base);
                for (when, then) in when_then_pairs.iter() {
                    operands.extend([when, then]);
                }
                operands.extend(*else_expr);
                (ExprKind::Case { has_base: base.is_some() }, operands)
            }
            Ast::Cast { expr, type_name } => {
                (ExprKind::Cast(type_name.as_ref().map(sql_text).unwrap_or_default()), vec![expr])
            }
            Ast::Collate(operand, collation) => {
                (ExprKind::Collate(unquote(collation)), vec![operand])
            }
            Ast::FunctionCallStar { name, filter_over } => {
                (ExprKind::Call(self.resolve_call(name, filter_over.as_ref(), scope)?), vec![])
            }
            Ast::FunctionCall { name, distinctness, args, order_by, filter_over } => {
                let mut call = self.resolve_call(name, filter_over.as_ref(), scope)?;
                call.is_distinct = *distinctness == Some(ast::Distinctness::Distinct);
                if let Some(FunctionCallOrder::SortList(terms)) = order_by {
                    call.order = self.resolve_sort_terms(terms, scope)?;
                }
                (ExprKind::Call(call), args.unwrap_or_default().iter().collect())
            }
            Ast::Raise(_, message) => {
                let call = FunctionCall { name: "raise".into(), ..FunctionCall::default() };
                (ExprKind::Call(Box::new(call)), Vec::from_iter(*message))
            }
        };
        Ok(Expr::new(kind, self.resolve_exprs(operands, scope)?))
    }

    /// Resolves `x ISNULL` or `x NOTNULL` as a comparison of `x` with `NULL` by `operator`.
    fn resolve_null_test(
        &mut self,
        operator: &'static str,
        operand: &'b ast::Expr<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Expr> {
        let operand = self.resolve_expr(operand, scope)?;
        Ok(Expr::new(ExprKind::Infix(operator), [operand, Expr::new(ExprKind::Null, [])]))
    }

    /// Resolves a name without a qualifier. `TRUE` and `FALSE` are literals only if no column or
    /// alias has that name.
    fn resolve_bare_name(&mut self, word: &str, scope: NameScope<'_, 'b>) -> ResolveResult<Expr> {
        let written = WrittenName { qualifier: None, name: unquote(word) };
        let mut expr = self.resolve_name(None, written, scope)?;
        if let ExprKind::Unknown(_) = expr.op
            && let Ok(truth) = word.to_ascii_lowercase().parse::<bool>()
        {
            expr.op = ExprKind::Truth(truth);
        }
        Ok(expr)
    }

    /// Resolves a function call's name and its `FILTER` and `OVER` clauses, but not its arguments.
    fn resolve_call(
        &mut self,
        name: &ast::Id,
        clauses: Option<&'b ast::FunctionTail<'b>>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Box<FunctionCall>> {
        let mut call = Box::new(FunctionCall {
            name: unquote(name.0).to_ascii_lowercase(),
            ..FunctionCall::default()
        });
        let Some(clauses) = clauses else { return Ok(call) };
        call.filter = self.resolve_optional_expr(clauses.filter_clause, scope)?;
        if let Some(over) = clauses.over_clause {
            call.window = Some(self.resolve_window(over, scope)?);
        }
        Ok(call)
    }

    /// Resolves an `OVER` clause, and merges in the named windows that it is based on.
    fn resolve_window(
        &mut self,
        over: &'b Over<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<WindowClause> {
        let find_named = |name: &ast::Name| {
            let definition = scope.windows.iter().find(|defined| defined.name == *name)?;
            Some(&definition.window)
        };
        let own = match over {
            Over::Window(window) => Some(*window),
            Over::Name(name) => find_named(name),
        };
        // Named windows can be based on each other in a circle, so the chain is cut.
        let chain = std::iter::successors(own, |part| find_named(part.base.as_ref()?))
            .take(scope.windows.len() + 1);
        let mut window = WindowClause::default();
        for part in chain {
            window
                .partition
                .extend(self.resolve_exprs(part.partition_by.unwrap_or_default(), scope)?);
            window.order.extend(self.resolve_sort_terms(part.order_by.unwrap_or_default(), scope)?);
            if let Some(frame) = &part.frame_clause {
                window.frame += &sql_text(frame);
            }
        }
        Ok(window)
    }

    /// Resolves the `ORDER BY` terms of a function call or a window, where a number is only a
    /// value.
    fn resolve_sort_terms(
        &mut self,
        terms: &'b [ast::SortedColumn<'b>],
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Vec<SortTerm>> {
        let mut resolved = Vec::new();
        for term in terms {
            resolved.push(sort_term(term, self.resolve_expr(&term.expr, scope)?));
        }
        Ok(resolved)
    }
}

/// Makes an `ORDER BY` term from its resolved expression and the direction of the parsed `term`.
pub(super) fn sort_term(term: &ast::SortedColumn, expr: Expr) -> SortTerm {
    SortTerm {
        expr,
        descending: term.order == Some(SortOrder::Desc),
        nulls_first: term.nulls.map(|nulls| nulls == NullsOrder::First),
    }
}

/// Whether a parsed expression has `NOT` inside its operator, as in `NOT IN` or `NOT LIKE`.
fn has_inner_not(parsed: &ast::Expr) -> bool {
    match parsed {
        ast::Expr::Like { not, .. }
        | ast::Expr::Between { not, .. }
        | ast::Expr::InList { not, .. }
        | ast::Expr::InSelect { not, .. }
        | ast::Expr::InTable { not, .. } => *not,
        _ => false,
    }
}

/// A parsed expression without any parentheses around it.
fn without_parentheses<'a, 'b>(mut expr: &'a ast::Expr<'b>) -> &'a ast::Expr<'b> {
    while let ast::Expr::Parenthesized(parts) = expr
        && let [only] = &parts[..]
    {
        expr = only;
    }
    expr
}

/// The name `table.column`, without quotes.
fn qualified_column(table: &ast::Name, column: &ast::Name) -> WrittenName {
    WrittenName { qualifier: Some(unquote(table.0)), name: unquote(column.0) }
}

/// The kind of expression that a parsed literal is.
fn literal_kind(literal: &Literal) -> ExprKind {
    match literal {
        Literal::Null => ExprKind::Null,
        Literal::Numeric(number) => ExprKind::Number((*number).into()),
        Literal::String(text) => ExprKind::Text(unquote(text)),
        other => ExprKind::Literal(sql_text(other)),
    }
}

/// The spelling of a unary operator in SQL.
fn unary_operator_text(operator: UnaryOperator) -> &'static str {
    match operator {
        UnaryOperator::BitwiseNot => "~",
        UnaryOperator::Negative => "-",
        UnaryOperator::Not => "NOT",
        UnaryOperator::Positive => "+",
    }
}

/// The keyword of a pattern-matching operator, such as `LIKE`.
fn pattern_operator_text(operator: LikeOperator) -> &'static str {
    match operator {
        LikeOperator::Glob => "GLOB",
        LikeOperator::Like => "LIKE",
        LikeOperator::Match => "MATCH",
        LikeOperator::Regexp => "REGEXP",
    }
}

/// The usual spelling of a binary operator in SQL.
#[rustfmt::skip]
fn binary_operator_text(operator: Operator) -> &'static str {
    use Operator::*;
    match operator {
        Or => "OR", And => "AND", Equals => "=", NotEquals => "<>", Is => "IS", IsNot => "IS NOT",
        Less => "<", LessEquals => "<=", Greater => ">", GreaterEquals => ">=",
        BitwiseAnd => "&", BitwiseOr => "|", LeftShift => "<<", RightShift => ">>",
        Add => "+", Subtract => "-", Multiply => "*", Divide => "/", Modulus => "%",
        Concat => "||", ArrowRight => "->", ArrowRightShift => "->>",
    }
}
