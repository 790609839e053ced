//! One `column op value` of the agent's, and how a gate may use it.
//!
//! SQLite checks every condition again on the rows that the gate gives, so the gate's version must
//! only never lose a row. That takes care: SQLite does not say which affinity the value has, and
//! against an INTEGER column's 5 the text '05' is equal, while against a plain 5 it is not.

use rusqlite::types::ValueRef;
use shop_sql_sqlite::{
    catalog::Affinity,
    connection::{Coded, RawValue},
};
use shop_sql_syntax::names::quote;

/// SQLite takes 32,766 parameters. Past this many values, a scan is no worse.
const MAX_LIST_VALUES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Equal,
    Is,
    /// The value is a list.
    In,
    Above,
    AtLeast,
    Below,
    AtMost,
}

impl Operator {
    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::Is | Self::In)
    }

    pub fn is_upper_bound(self) -> bool {
        matches!(self, Self::Below | Self::AtMost)
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::Is => "IS",
            Self::In => "IN",
            Self::Above => ">",
            Self::AtLeast => ">=",
            Self::Below => "<",
            Self::AtMost => "<=",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub column: usize,
    pub operator: Operator,
    pub collation: String,
    /// The value is written in the query.
    pub is_constant: bool,
    /// The column is also matched with LIKE or GLOB, from which SQLite may have derived this bound.
    pub beside_pattern: bool,
}

/// How a condition goes into the gate's query, given its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Left,
    Exact,
    /// With this many values.
    List(usize),
    /// Any text could be a number to the agent's comparison.
    OrAnyText,
    /// A pattern matches BLOBs too, which sort above its bounds.
    OrAnyBlob,
}

impl Condition {
    pub fn form(&self, affinity: Affinity, value: RawValue) -> Coded<Form> {
        if self.operator == Operator::In {
            let (mut count, mut has_number) = (0, false);
            value.each_in_list(|item| {
                count += 1;
                has_number |= is_number(item)?;
                Ok(())
            })?;
            let is_safe = affinity == Affinity::Numeric || !has_number;
            return Ok(if is_safe && count <= MAX_LIST_VALUES {
                Form::List(count)
            } else {
                Form::Left
            });
        }
        let is_upper_bound = self.operator.is_upper_bound();
        let exact =
            if is_upper_bound && self.beside_pattern { Form::OrAnyBlob } else { Form::Exact };
        Ok(match affinity {
            // The column's own affinity wins, whatever the value's is.
            Affinity::Numeric => exact,
            Affinity::None if is_number(value)? => Form::OrAnyText,
            Affinity::Text if is_number(value)? => Form::Left,
            // Text from a numeric column would turn this column's '9' into a number, which is below all text.
            _ if is_upper_bound && !self.is_constant && !value.is_bound_parameter() => Form::Left,
            _ => exact,
        })
    }

    /// With a `?` for each value.
    pub fn sql(&self, column: &str, form: Form) -> Option<String> {
        let compared =
            format!("{column} COLLATE {} {}", quote(&self.collation), self.operator.symbol());
        let or_from = |least: &str| {
            format!(
                "({compared} ? OR unlikely({column} COLLATE {} >= {least}))",
                quote(&self.collation)
            )
        };
        match form {
            Form::Left => None,
            Form::Exact => Some(format!("{compared} ?")),
            Form::List(count) => Some(format!("{compared} ({})", vec!["?"; count].join(", "))),
            Form::OrAnyText => Some(or_from("''")),
            Form::OrAnyBlob => Some(or_from("x''")),
        }
    }

    /// As SQLite's plans write it.
    pub fn shown(&self, column: &str) -> String {
        let symbol = match self.operator {
            Operator::Above | Operator::AtLeast => '>',
            Operator::Below | Operator::AtMost => '<',
            Operator::Equal | Operator::Is | Operator::In => '=',
        };
        format!("{column}{symbol}?")
    }
}

fn is_number(value: RawValue) -> Coded<bool> {
    Ok(matches!(value.read()?, ValueRef::Integer(_) | ValueRef::Real(_)))
}
