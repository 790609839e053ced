//! Expressions.

use sqlite3_parser::ast::{
    self, FunctionCallOrder, LikeOperator, Literal, NullsOrder, Operator, Over, SortOrder,
    UnaryOperator,
};

use super::scope::{Reader, Scope, Unreadable, name_of, text_of};
use crate::tree::{Call, Expr, Op, Role, Sort, Window, Written};

type Read<T> = Result<T, Unreadable>;

impl<'b> Reader<'_, 'b> {
    pub fn exprs(
        &mut self,
        all: impl IntoIterator<Item = &'b ast::Expr<'b>>,
        scope: Scope<'_, 'b>,
    ) -> Read<Vec<Expr>> {
        all.into_iter().map(|one| self.expr(one, scope)).collect()
    }

    pub fn expr(&mut self, written: &'b ast::Expr<'b>, scope: Scope<'_, 'b>) -> Read<Expr> {
        use ast::Expr as Ast;
        let negated =
            |not: bool, expr: Expr| if not { Expr::new(Op::Prefix("NOT"), [expr]) } else { expr };
        let null = || Expr::new(Op::Null, []);
        self.nested(|reader| {
            let (op, parts, not): (Op, Vec<&Ast>, bool) = match written {
                Ast::Id(ast::Id(word)) | Ast::Name(ast::Name(word)) => {
                    return reader.bare_name(word, scope);
                }
                Ast::Qualified(table, column) => {
                    return reader.look_up(None, qualified(table, column), scope);
                }
                Ast::DoublyQualified(database, table, column) => {
                    return reader.look_up(
                        Some(&name_of(database.0)),
                        qualified(table, column),
                        scope,
                    );
                }
                Ast::Literal(literal) => (literal_op(literal), vec![], false),
                Ast::Variable(name) => (Op::Variable((*name).into()), vec![], false),
                Ast::Parenthesized(parts) if parts.len() == 1 => {
                    return reader.expr(&parts[0], scope);
                }
                Ast::Parenthesized(parts) => (Op::Row, parts.iter().collect(), false),
                Ast::Unary(operator, operand) => {
                    (Op::Prefix(prefix(*operator)), vec![operand], false)
                }
                Ast::Binary(left, operator, right) => {
                    (Op::Infix(infix(*operator)), vec![left, right], false)
                }
                Ast::IsNull(operand) => {
                    return Ok(Expr::new(Op::Infix("IS"), [reader.expr(operand, scope)?, null()]));
                }
                Ast::NotNull(operand) => {
                    return Ok(Expr::new(
                        Op::Infix("IS NOT"),
                        [reader.expr(operand, scope)?, null()],
                    ));
                }
                Ast::Like { lhs, not, op, rhs, escape } => (
                    Op::Infix(matcher(*op)),
                    [*lhs, *rhs].into_iter().chain(*escape).collect(),
                    *not,
                ),
                Ast::Between { lhs, not, start, end } => (Op::Between, vec![lhs, start, end], *not),
                Ast::InList { lhs, not, rhs } => {
                    match rhs.map(|list| (list.len(), list.first().map(unparenthesized))) {
                        Some((1, Some(Ast::Subquery(select)))) => (
                            Op::InQuery(reader.query(select, scope, Role::Values)?),
                            vec![lhs],
                            *not,
                        ),
                        _ => (
                            Op::InList,
                            [*lhs].into_iter().chain(rhs.unwrap_or_default()).collect(),
                            *not,
                        ),
                    }
                }
                Ast::InSelect { lhs, not, rhs } => {
                    (Op::InQuery(reader.query(rhs, scope, Role::Values)?), vec![lhs], *not)
                }
                Ast::InTable { lhs, not, rhs, args } => {
                    (Op::InQuery(reader.all_of(rhs, *args, scope)?), vec![lhs], *not)
                }
                Ast::Exists(select) => {
                    (Op::Exists(reader.query(select, scope, Role::Exists)?), vec![], false)
                }
                Ast::Subquery(select) => {
                    (Op::Scalar(reader.query(select, scope, Role::Values)?), vec![], false)
                }
                Ast::Case { base, when_then_pairs, else_expr } => {
                    let pairs = when_then_pairs.iter().flat_map(|(when, then)| [when, then]);
                    (
                        Op::Case { has_base: base.is_some() },
                        base.iter().copied().chain(pairs).chain(*else_expr).collect(),
                        false,
                    )
                }
                Ast::Cast { expr, type_name } => (
                    Op::Cast(type_name.as_ref().map(text_of).unwrap_or_default()),
                    vec![expr],
                    false,
                ),
                Ast::Collate(operand, collation) => {
                    (Op::Collate(name_of(collation)), vec![operand], false)
                }
                Ast::FunctionCallStar { name, filter_over } => {
                    (Op::Call(reader.call(name, filter_over.as_ref(), scope)?), vec![], false)
                }
                Ast::FunctionCall { name, distinctness, args, order_by, filter_over } => {
                    let mut call = reader.call(name, filter_over.as_ref(), scope)?;
                    call.is_distinct = *distinctness == Some(ast::Distinctness::Distinct);
                    if let Some(FunctionCallOrder::SortList(terms)) = order_by {
                        call.order = reader.sorts(terms, scope)?;
                    }
                    (Op::Call(call), args.unwrap_or_default().iter().collect(), false)
                }
                Ast::Raise(_, message) => (
                    Op::Call(Box::new(Call { name: "raise".into(), ..Call::default() })),
                    Vec::from_iter(*message),
                    false,
                ),
            };
            Ok(negated(not, Expr::new(op, reader.exprs(parts, scope)?)))
        })
    }

    fn bare_name(&mut self, word: &str, scope: Scope<'_, 'b>) -> Read<Expr> {
        let mut expr =
            self.look_up(None, Written { qualifier: None, name: name_of(word) }, scope)?;
        if let (Op::Unknown(_), Ok(truth)) = (&expr.op, word.to_ascii_lowercase().parse()) {
            expr.op = Op::Truth(truth);
        }
        Ok(expr)
    }

    fn call(
        &mut self,
        name: &ast::Id,
        tail: Option<&'b ast::FunctionTail<'b>>,
        scope: Scope<'_, 'b>,
    ) -> Read<Box<Call>> {
        let mut call =
            Box::new(Call { name: name_of(name.0).to_ascii_lowercase(), ..Call::default() });
        call.filter = tail
            .and_then(|tail| tail.filter_clause)
            .map(|filter| self.expr(filter, scope))
            .transpose()?;
        let Some(over) = tail.and_then(|tail| tail.over_clause) else { return Ok(call) };
        let named = |name: &ast::Name| {
            scope
                .windows
                .iter()
                .find(|defined| defined.name == *name)
                .map(|defined| &defined.window)
        };
        let first = match over {
            Over::Window(window) => Some(*window),
            Over::Name(name) => named(name),
        };
        let window = call.window.insert(Window::default());
        for part in std::iter::successors(first, |part| named(part.base.as_ref()?))
            .take(scope.windows.len() + 1)
        {
            window.partition.extend(self.exprs(part.partition_by.unwrap_or_default(), scope)?);
            window.order.extend(self.sorts(part.order_by.unwrap_or_default(), scope)?);
            window.frame.extend(part.frame_clause.as_ref().map(text_of));
        }
        Ok(call)
    }

    fn sorts(
        &mut self,
        terms: &'b [ast::SortedColumn<'b>],
        scope: Scope<'_, 'b>,
    ) -> Read<Vec<Sort>> {
        terms.iter().map(|term| Ok(sorted(term, self.expr(&term.expr, scope)?))).collect()
    }
}

pub fn sorted(term: &ast::SortedColumn, expr: Expr) -> Sort {
    Sort {
        expr,
        descending: term.order == Some(SortOrder::Desc),
        nulls_first: term.nulls.map(|nulls| nulls == NullsOrder::First),
    }
}

fn unparenthesized<'a, 'b>(mut expr: &'a ast::Expr<'b>) -> &'a ast::Expr<'b> {
    while let ast::Expr::Parenthesized(parts) = expr
        && let [only] = &parts[..]
    {
        expr = only;
    }
    expr
}

fn qualified(table: &ast::Name, column: &ast::Name) -> Written {
    Written { qualifier: Some(name_of(table.0)), name: name_of(column.0) }
}

fn literal_op(literal: &Literal) -> Op {
    match literal {
        Literal::Null => Op::Null,
        Literal::Numeric(number) => Op::Number((*number).into()),
        Literal::String(text) => Op::Text(name_of(text)),
        other => Op::Literal(text_of(other)),
    }
}

fn prefix(operator: UnaryOperator) -> &'static str {
    match operator {
        UnaryOperator::BitwiseNot => "~",
        UnaryOperator::Negative => "-",
        UnaryOperator::Not => "NOT",
        UnaryOperator::Positive => "+",
    }
}

fn matcher(operator: LikeOperator) -> &'static str {
    match operator {
        LikeOperator::Glob => "GLOB",
        LikeOperator::Like => "LIKE",
        LikeOperator::Match => "MATCH",
        LikeOperator::Regexp => "REGEXP",
    }
}

#[rustfmt::skip]
fn infix(operator: Operator) -> &'static str {
    use Operator::*;
    match operator {
        Or => "OR", And => "AND", Equals => "=", NotEquals => "<>", Is => "IS", IsNot => "IS NOT",
        Less => "<", LessEquals => "<=", Greater => ">", GreaterEquals => ">=",
        BitwiseAnd => "&", BitwiseOr => "|", LeftShift => "<<", RightShift => ">>",
        Add => "+", Subtract => "-", Multiply => "*", Divide => "/", Modulus => "%",
        Concat => "||", ArrowRight => "->", ArrowRightShift => "->>",
    }
}
