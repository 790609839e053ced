//! Works out what can be told of an expression's values without evaluating the expression.

use std::rc::Rc;

use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_sqlite::catalog::{Affinity, TableColumn as ColumnDeclaration, has_real_affinity};
use shop_sql_syntax::{
    functions,
    tree::{ColumnRef, Expr, ExprKind, JoinKind},
};

use super::context::CheckContext;
use crate::advice::{
    stored_as::{ColumnTraits, ValueKind},
    table_facts::{TableFacts, storage_with_column_replaced},
};

/// The checks look at no more than this many values of one `IN` list or one `CASE`.
const MAX_COMPARED_VALUES: usize = 8;
/// At most this many expressions are followed to find the columns whose text one passes on.
const MAX_TRACED_EXPRESSIONS: usize = 50;
/// The SQL functions that give their first argument's text, or a part of it.
#[rustfmt::skip]
const TEXT_PASSING_FUNCTIONS: &[&str] = &[
    "trim", "ltrim", "rtrim", "replace", "substr", "substring", "lower", "upper", "nullif",
    "split_part", "regexp_replace", "regexp_extract", "json_extract",
];
/// The SQL functions whose result the checks take never to be NULL.
const NEVER_NULL_FUNCTIONS: &[&str] =
    &["count", "total", "random", "coalesce", "ifnull", "row_number", "rank"];

/// One column of one table of the database.
#[derive(Clone)]
pub struct TableColumn {
    /// The table that has the column.
    pub table: Rc<TableFacts>,
    /// The column's index among the table's columns, from 0.
    pub position: usize,
}

impl TableColumn {
    /// Returns what the schema declares of the column, such as its name and its type.
    pub fn declaration(&self) -> &ColumnDeclaration {
        &self.table.columns[self.position]
    }

    /// Returns the column's type affinity, which SQLite derives from its declared type.
    pub fn affinity(&self) -> Affinity {
        Affinity::from_declared_type(&self.declaration().declared_type)
    }

    /// Returns `table.column`, without quotes, for the text of a warning.
    pub fn display_name(&self) -> String {
        format!("{}.{}", self.table.display_name(), self.declaration().name)
    }

    /// Whether this column is the whole of its table's primary key, and not only a part of it.
    pub fn is_primary_key(&self) -> bool {
        self.declaration().key_position > 0 && self.table.unique_keys.contains(&vec![self.position])
    }
}

impl PartialEq for TableColumn {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.table, &other.table) && self.position == other.position
    }
}

impl CheckContext<'_> {
    /// Returns the table's column whose value `expr` passes on unchanged, through any subqueries
    /// and views.
    pub fn table_column(&self, expr: &Expr) -> Option<TableColumn> {
        let (_, column) = self.tree.origin_column(expr)?;
        let table = self.table_by_source[column.source].clone()?;
        Some(TableColumn { table, position: column.position? })
    }

    /// Returns the tables' columns whose values `expr` passes on, whole or in part and without reading
    /// them as numbers: through subqueries, views, `CASE`, and functions such as `trim`.
    pub fn columns_passed_on_by(&self, expr: &Expr) -> Vec<TableColumn> {
        let mut columns = Vec::new();
        let mut pending = vec![expr];
        for _ in 0..MAX_TRACED_EXPRESSIONS {
            let Some(expr) = pending.pop().map(Expr::without_wrappers) else { break };
            if let Some(column) = self.table_column(expr) {
                if !column.declaration().is_rowid && !columns.contains(&column) {
                    columns.push(column);
                }
            } else if let Some(column) = expr.as_column() {
                pending.extend(self.tree.results_behind(column).map(|output| &output.expr));
            } else {
                pending.extend(operands_passed_on_by(expr));
            }
        }
        columns
    }

    /// Returns what a sample of a column's values shows, and reads that sample if there is none
    /// yet. If the sample cannot be read, the traits are empty.
    pub fn column_traits(&self, column: &TableColumn) -> Rc<ColumnTraits> {
        match column.table.column_traits(self.probes.database, &[column.position]) {
            Ok(mut traits) => traits.pop().unwrap_or_default(),
            Err(_) => Rc::default(),
        }
    }

    /// If `expr` passes on a column that is stored in the way `kind`, describes that storage with SQL
    /// that converts the SQL `value`.
    pub fn storage_of_kind(
        &self,
        expr: &Expr,
        kind: ColumnEncodingKind,
        value: &str,
    ) -> Option<ColumnEncoding> {
        let column = self.table_column(expr)?;
        let traits = self.column_traits(&column);
        let storage = traits.storage.as_ref().filter(|storage| storage.kind == kind)?;
        Some(storage_with_column_replaced(storage, &column.declaration().name, value))
    }

    /// Returns the value of `expr` if it is a literal, or a parameter that has been given a value.
    pub fn constant_value(&self, expr: &Expr) -> Option<ParameterValue> {
        match &expr.op {
            ExprKind::Null => Some(ParameterValue::Null),
            ExprKind::Truth(truth) => Some(ParameterValue::Boolean(*truth)),
            ExprKind::Text(text) => Some(ParameterValue::String(text.clone())),
            ExprKind::Number(digits) => match digits.parse() {
                Ok(integer) => Some(ParameterValue::Integer(integer)),
                Err(_) => digits.parse().ok().map(ParameterValue::Number),
            },
            ExprKind::Variable(colon_and_name) => {
                let arguments = self.probes.arguments;
                let (_, value) = arguments.iter().find(|(name, _)| *name == colon_and_name[1..])?;
                Some(value.clone())
            }
            _ => None,
        }
    }

    /// Returns the text of `expr` if it is a string literal, or a parameter whose value is a
    /// string.
    pub fn constant_text(&self, expr: &Expr) -> Option<String> {
        match self.constant_value(expr)? {
            ParameterValue::String(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the number that a literal or a bound parameter stands for. A boolean counts, and so
    /// does a string that spells a number.
    pub fn constant_number(&self, expr: &Expr) -> Option<f64> {
        match self.constant_value(expr)? {
            ParameterValue::Integer(integer) => Some(integer as f64),
            ParameterValue::Number(real) => Some(real),
            ParameterValue::Boolean(truth) => Some(truth.into()),
            ParameterValue::String(text) => {
                text.parse().ok().filter(|number: &f64| number.is_finite())
            }
            ParameterValue::Null => None,
        }
    }

    /// Infers whether `expr` gives numbers, text, dates or times. For a column this may read a
    /// sample.
    pub fn value_kind(&self, expr: &Expr) -> ValueKind {
        let expr = expr.without_wrappers();
        match self.constant_value(expr) {
            Some(ParameterValue::String(text)) => return ValueKind::of_text(&text),
            Some(ParameterValue::Number(_)) => return ValueKind::Real,
            Some(ParameterValue::Integer(_) | ParameterValue::Boolean(_)) => {
                return ValueKind::Number;
            }
            Some(ParameterValue::Null) | None => {}
        }
        match &expr.op {
            ExprKind::Literal(word) if word.eq_ignore_ascii_case("CURRENT_DATE") => {
                ValueKind::IsoDate
            }
            ExprKind::Literal(word) if word.eq_ignore_ascii_case("CURRENT_TIMESTAMP") => {
                ValueKind::SQLITE_DATETIME
            }
            ExprKind::Column(column) => self.column_value_kind(expr, column),
            ExprKind::Scalar(subquery) => {
                self.value_kind(&self.tree.queries[*subquery].arms[0].results[0].expr)
            }
            ExprKind::Cast(type_name) => value_kind_of_type(type_name),
            ExprKind::Infix("||") => ValueKind::Text,
            ExprKind::Infix("+" | "-" | "*" | "/" | "%") | ExprKind::Prefix("-") => {
                self.arithmetic_value_kind(&expr.args)
            }
            ExprKind::Call(call) if call.name == "strptime" => self.strptime_value_kind(expr),
            ExprKind::Call(call) => self.call_value_kind(&call.name, expr.args.first()),
            _ => ValueKind::Unknown,
        }
    }

    /// Infers the kind of a column's values: from its declared type if that is numeric, and else
    /// from a sample. A column that a subquery computes has the kind of the subquery's expression.
    fn column_value_kind(&self, expr: &Expr, column: &ColumnRef) -> ValueKind {
        let Some(table_column) = self.table_column(expr) else {
            let computed_by = self.tree.results_behind(column).next();
            return computed_by.map_or(ValueKind::Unknown, |output| self.value_kind(&output.expr));
        };
        let declared_type = &table_column.declaration().declared_type;
        if has_real_affinity(declared_type) {
            ValueKind::Real
        } else if declared_type.to_ascii_uppercase().contains("INT") {
            ValueKind::Number
        } else {
            self.column_traits(&table_column).value_kind
        }
    }

    /// Infers the kind of number that arithmetic on `operands` gives: floating-point if any operand
    /// is.
    fn arithmetic_value_kind(&self, operands: &[Expr]) -> ValueKind {
        if operands.iter().any(|operand| self.value_kind(operand) == ValueKind::Real) {
            ValueKind::Real
        } else {
            ValueKind::Number
        }
    }

    /// Infers from its format whether a call of `strptime` gives days or times.
    fn strptime_value_kind(&self, call: &Expr) -> ValueKind {
        let format = call.args.get(1).and_then(|format| self.constant_text(format));
        let has_any = |codes: &[&str]| {
            format.as_ref().is_some_and(|format| codes.iter().any(|code| format.contains(code)))
        };
        if !has_any(&["%Y", "%y", "%F", "%D"]) {
            ValueKind::Text
        } else if has_any(&["%H", "%I", "%k", "%l", "%T", "%R"]) {
            ValueKind::SQLITE_DATETIME
        } else {
            ValueKind::IsoDate
        }
    }

    /// Infers the kind of value that a call of an SQL function gives.
    fn call_value_kind(&self, function: &str, first_argument: Option<&Expr>) -> ValueKind {
        match (function, first_argument) {
            ("date", _) => ValueKind::IsoDate,
            ("date_trunc", Some(unit)) => match self.constant_text(unit).as_deref() {
                Some("hour" | "minute") => ValueKind::SQLITE_DATETIME,
                Some("year" | "quarter" | "month" | "week" | "day") => ValueKind::IsoDate,
                _ => ValueKind::Unknown,
            },
            ("datetime" | "convert_tz", _) => ValueKind::SQLITE_DATETIME,
            ("min" | "max" | "coalesce" | "ifnull" | "nullif" | "lag" | "lead", Some(first)) => {
                self.value_kind(first)
            }
            ("sum" | "abs", Some(first)) if self.value_kind(first) == ValueKind::Real => {
                ValueKind::Real
            }
            ("sum" | "abs", _) => ValueKind::Number,
            _ => value_kind_of_type(functions::result_type_of(function)),
        }
    }

    /// Whether `expr` may give NULL. The answer is no only for a `NOT NULL` column in a statement
    /// without an outer join, and for a few functions such as `count`.
    pub fn may_be_null(&self, expr: &Expr) -> bool {
        match self.table_column(expr.without_wrappers()) {
            Some(column) => !column.declaration().not_null || self.has_outer_join(),
            None => !expr.without_wrappers().is_call_of(NEVER_NULL_FUNCTIONS),
        }
    }

    /// Whether the statement has an outer join anywhere.
    fn has_outer_join(&self) -> bool {
        let selects = self.tree.queries.iter().flat_map(|query| &query.arms);
        let mut joins = selects.flat_map(|select| &select.from);
        joins.any(|join| !matches!(join.kind, JoinKind::Inner | JoinKind::Cross))
    }
}

/// Returns the operands whose text an expression may give, whole or in part.
fn operands_passed_on_by(expr: &Expr) -> Vec<&Expr> {
    let branches = match &expr.op {
        ExprKind::Case { has_base } => &expr.args[usize::from(*has_base)..],
        _ if expr.is_call_of(&["if", "iif"]) => &expr.args,
        _ if expr.is_call_of(&["coalesce", "ifnull"]) => return expr.args.iter().collect(),
        _ => {
            let passes_first_on = expr.is_call_of(TEXT_PASSING_FUNCTIONS)
                || expr.op == ExprKind::Infix("->>")
                || matches!(&expr.op, ExprKind::Cast(name) if value_kind_of_type(name) == ValueKind::Text);
            return if passes_first_on { expr.args.iter().take(1).collect() } else { Vec::new() };
        }
    };
    // Each pair is a `WHEN` and its `THEN`, and a last one alone is the `ELSE`.
    branches.chunks(2).filter_map(<[Expr]>::last).collect()
}

/// Whether an argument of a date function names the unit of a numeric time, as `'unixepoch'` does.
pub fn is_time_unit_modifier(argument: &Expr) -> bool {
    let ExprKind::Text(word) = &argument.op else { return false };
    ["unixepoch", "auto", "julianday"].iter().any(|unit| unit.eq_ignore_ascii_case(word))
}

/// If `expr` calls a window function whose `RANGE` frame reaches some distance, as in
/// `RANGE 6 PRECEDING`, returns the expression by which the window is sorted.
pub fn range_frame_order(expr: &Expr) -> Option<&Expr> {
    let window = expr.as_call()?.window.as_ref()?;
    let frame = window.frame.to_ascii_uppercase();
    let words: Vec<&str> = frame.split_whitespace().collect();
    let is_distance = |pair: &[&str]| {
        matches!(pair[1], "PRECEDING" | "FOLLOWING") && !matches!(pair[0], "UNBOUNDED" | "0")
    };
    if words.first() != Some(&"RANGE") || !words.windows(2).any(is_distance) {
        return None;
    }
    window.order.first().map(|sort| &sort.expr)
}

/// Returns the kind of value that an SQL type name, such as `REAL` or `VARCHAR`, stands for.
fn value_kind_of_type(type_name: &str) -> ValueKind {
    match Affinity::from_declared_type(type_name) {
        Affinity::Numeric if has_real_affinity(type_name) => ValueKind::Real,
        Affinity::Numeric => ValueKind::Number,
        Affinity::Text => ValueKind::Text,
        Affinity::None => ValueKind::Unknown,
    }
}

/// Returns each pair of operands that a comparison, an `IN` list or a `CASE x WHEN …` compares.
/// Each pair comes twice, once in each order. Any other expression gives no pairs.
pub fn compared_pairs(expr: &Expr) -> Vec<(&Expr, &Expr)> {
    let Some((subject, rest)) = expr.args.split_first() else { return Vec::new() };
    let others: Vec<&Expr> = if expr.op == (ExprKind::Case { has_base: true }) {
        rest.chunks_exact(2).map(|when_and_then| &when_and_then[0]).collect()
    } else if expr.is_comparison() {
        rest.iter().collect()
    } else {
        return Vec::new();
    };
    let mut pairs = Vec::new();
    for other in others.into_iter().take(MAX_COMPARED_VALUES) {
        pairs.push((subject, other));
        pairs.push((other, subject));
    }
    pairs
}

/// If `expr` calls one of SQLite's date functions, returns the index of the argument that gives the
/// time.
pub fn time_argument_index(expr: &Expr) -> Option<usize> {
    let index = if expr.is_call_of(&["date", "time", "datetime", "julianday", "unixepoch"]) {
        0
    } else if expr.is_call_of(&["strftime", "date_trunc"]) {
        1
    } else {
        return None;
    };
    (index < expr.args.len()).then_some(index)
}
