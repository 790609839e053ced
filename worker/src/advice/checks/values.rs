//! What is known of an expression's values without running it.

use std::rc::Rc;

use shop_sql_ipc::argument::Argument;
use shop_sql_sqlite::catalog::{Affinity, Column as Stored, has_real_affinity};
use shop_sql_syntax::{
    functions,
    tree::{Expr, JoinKind, Op},
};

use super::exam::Exam;
use crate::advice::{
    known::Known,
    stored_as::{Judgement, Shape},
};

/// A column of a table.
#[derive(Clone)]
pub struct Origin {
    pub table: Rc<Known>,
    pub at: usize,
}

impl Origin {
    pub fn column(&self) -> &Stored {
        &self.table.columns[self.at]
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.table.name(), self.column().name)
    }

    pub fn is_unique(&self) -> bool {
        self.table.keys.contains(&vec![self.at])
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.table, &other.table) && self.at == other.at
    }
}

impl Exam<'_> {
    /// The column that `expr` passes on as it is.
    pub fn origin(&self, expr: &Expr) -> Option<Origin> {
        let (_, column) = self.tree.origin(expr)?;
        Some(Origin { table: self.known[column.source].clone()?, at: column.at? })
    }

    pub fn judgement(&self, origin: &Origin) -> Rc<Judgement> {
        origin
            .table
            .judge(self.probes.agent, &[origin.at])
            .ok()
            .and_then(|mut one| one.pop())
            .unwrap_or_default()
    }

    /// The value of a literal or a bound parameter.
    pub fn constant(&self, expr: &Expr) -> Option<Argument> {
        match &expr.op {
            Op::Null => Some(Argument::Null),
            Op::Truth(truth) => Some(Argument::Boolean(*truth)),
            Op::Text(text) => Some(Argument::String(text.clone())),
            Op::Number(text) => {
                text.parse().map(Argument::Integer).or(text.parse().map(Argument::Number)).ok()
            }
            Op::Variable(name) => self
                .probes
                .arguments
                .iter()
                .find(|(own, _)| *own == name[1..])
                .map(|(_, value)| value.clone()),
            _ => None,
        }
    }

    pub fn constant_text(&self, expr: &Expr) -> Option<String> {
        if let Argument::String(text) = self.constant(expr)? { Some(text) } else { None }
    }

    /// Also that of a text which spells one.
    pub fn constant_number(&self, expr: &Expr) -> Option<f64> {
        match self.constant(expr)? {
            Argument::Integer(integer) => Some(integer as f64),
            Argument::Number(real) => Some(real),
            Argument::Boolean(truth) => Some(truth.into()),
            Argument::String(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
            Argument::Null => None,
        }
    }

    pub fn shape(&self, expr: &Expr) -> Shape {
        let expr = expr.bare();
        let of_type = |declared: &str| match Affinity::of(declared) {
            Affinity::Numeric if has_real_affinity(declared) => Shape::Real,
            Affinity::Numeric => Shape::Number,
            Affinity::Text => Shape::Text,
            Affinity::None => Shape::Unknown,
        };
        match (&expr.op, self.constant(expr)) {
            (_, Some(Argument::String(text))) => Shape::of_text(&text),
            (_, Some(Argument::Number(_))) => Shape::Real,
            (_, Some(Argument::Integer(_) | Argument::Boolean(_))) => Shape::Number,
            (Op::Literal(word), _) if word.eq_ignore_ascii_case("CURRENT_DATE") => Shape::Day,
            (Op::Literal(word), _) if word.eq_ignore_ascii_case("CURRENT_TIMESTAMP") => {
                Shape::Time(b' ')
            }
            (Op::Column(column), _) => match (self.origin(expr), self.tree.behind(column).next()) {
                (Some(origin), _) => match &origin.column().declared_type {
                    declared if has_real_affinity(declared) => Shape::Real,
                    declared if declared.to_ascii_uppercase().contains("INT") => Shape::Number,
                    _ => self.judgement(&origin).shape,
                },
                (None, behind) => behind.map_or(Shape::Unknown, |output| self.shape(&output.expr)),
            },
            (Op::Scalar(query), _) => {
                self.shape(&self.tree.queries[*query].arms[0].results[0].expr)
            }
            (Op::Cast(declared), _) => of_type(declared),
            (Op::Infix("||"), _) => Shape::Text,
            (Op::Infix("+" | "-" | "*" | "/" | "%") | Op::Prefix("-"), _) => {
                if expr.args.iter().any(|part| self.shape(part) == Shape::Real) {
                    Shape::Real
                } else {
                    Shape::Number
                }
            }
            (Op::Call(call), _) => match (call.name.as_str(), expr.args.first()) {
                ("date", _) => Shape::Day,
                ("datetime" | "convert_tz", _) => Shape::Time(b' '),
                (
                    "min" | "max" | "coalesce" | "ifnull" | "nullif" | "lag" | "lead",
                    Some(first),
                ) => self.shape(first),
                ("sum" | "abs", Some(first)) if self.shape(first) == Shape::Real => Shape::Real,
                ("sum" | "abs", _) => Shape::Number,
                (name, _) => of_type(functions::type_of(name)),
            },
            _ => Shape::Unknown,
        }
    }

    /// False only where the schema rules it out.
    pub fn may_be_null(&self, expr: &Expr) -> bool {
        let joins =
            self.tree.queries.iter().flat_map(|query| &query.arms).flat_map(|arm| &arm.from);
        let has_outer_join =
            || joins.clone().any(|join| !matches!(join.kind, JoinKind::Inner | JoinKind::Cross));
        match self.origin(expr.bare()) {
            Some(origin) => !origin.column().not_null || has_outer_join(),
            None => !expr.bare().calls(&[
                "count",
                "total",
                "random",
                "coalesce",
                "ifnull",
                "row_number",
                "rank",
            ]),
        }
    }
}

/// Each pair of operands that a comparison compares, both ways round.
pub fn compared(expr: &Expr) -> impl Iterator<Item = (&Expr, &Expr)> {
    let is_a_case = expr.op == Op::Case { has_base: true };
    let others = expr
        .args
        .get(1..)
        .unwrap_or_default()
        .chunks_exact(1 + usize::from(is_a_case))
        .map(|part| &part[0]);
    let others = others.take(if expr.compares() || is_a_case { 8 } else { 0 });
    others.flat_map(|other| [(&expr.args[0], other), (other, &expr.args[0])])
}

/// The position of the time among the arguments of a date function.
pub fn time_argument(expr: &Expr) -> Option<usize> {
    let is_plain = expr.calls(&["date", "time", "datetime", "julianday", "unixepoch"]);
    is_plain
        .then_some(0)
        .or(expr.calls(&["strftime"]).then_some(1))
        .filter(|&at| at < expr.args.len())
}
