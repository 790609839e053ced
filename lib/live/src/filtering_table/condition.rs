//! One `column op value` of the agent's query, and how a filtering table may use it.
//!
//! SQLite checks every condition again on the rows that the filtering table gives, so the filtering
//! table's version must only never lose a row. That takes care: SQLite does not say which affinity
//! the value has, and against an INTEGER column's 5 the text '05' is equal, while against a plain 5
//! it is not.

use rusqlite::types::ValueRef;
use shop_sql_sqlite::{
    catalog::Affinity,
    connection::{CodeResult, RawValue},
};
use shop_sql_syntax::names::quote_name;

/// The longest `IN` list that a filtering table puts into its own query. SQLite takes 32,766
/// parameters, and past this many values a scan is no worse.
const MAX_LIST_VALUES: usize = 10_000;

/// The SQL operator of a condition that SQLite offers to a filtering table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConditionOperator {
    /// The operator `=`.
    Equal,
    /// The operator `IS`, which also stands for `IS NULL`.
    Is,
    /// The operator `IN`, whose value is a list.
    In,
    /// The operator `>`.
    Greater,
    /// The operator `>=`.
    GreaterOrEqual,
    /// The operator `<`.
    Less,
    /// The operator `<=`.
    LessOrEqual,
}

impl ConditionOperator {
    /// Whether the operator holds a column to one value, as `=` and `IS` do.
    pub fn is_single_equality(self) -> bool {
        matches!(self, Self::Equal | Self::Is)
    }

    /// Whether the operator is `=`, `IS` or `IN`.
    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::Is | Self::In)
    }

    /// Whether the operator is `>` or `>=`.
    pub fn is_lower_bound(self) -> bool {
        matches!(self, Self::Greater | Self::GreaterOrEqual)
    }

    /// Whether the operator is `<` or `<=`.
    pub fn is_upper_bound(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual)
    }

    /// The operator as SQL writes it.
    fn sql_symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::Is => "IS",
            Self::In => "IN",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
        }
    }
}

/// A condition `column op value` from the agent's query, which SQLite offers to a filtering table.
/// The value comes later.
#[derive(Clone, Debug, PartialEq)]
pub struct OfferedCondition {
    /// The position of the compared column among the filtering table's columns.
    pub column: usize,
    /// The operator that compares the column with the value.
    pub operator: ConditionOperator,
    /// The name of the collation under which the agent's query compares.
    pub collation: String,
    /// Whether the value is written in the query, and so is the same each time that the loop runs.
    pub is_constant: bool,
    /// Whether the query also matches the column with LIKE or GLOB, from which SQLite may have
    /// derived this condition.
    pub may_derive_from_pattern: bool,
}

/// The form in which a condition of the agent's goes into the filtering table's own query, so that
/// no matching row is lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConditionForm {
    /// The filtering table's query leaves the condition out, and only SQLite checks it.
    Omitted,
    /// The filtering table's query has the condition as it is.
    Exact,
    /// The filtering table's query has the condition as an `IN` with this many values.
    List(usize),
    /// The filtering table's query also lets all text through, since the agent's comparison could
    /// take any text for a number.
    OrAnyText,
    /// The filtering table's query also lets all BLOBs through, since a pattern matches BLOBs too,
    /// which sort above its bounds.
    OrAnyBlob,
}

impl OfferedCondition {
    /// Whether this is an equality whose value can differ from one run of the loop to the next, as
    /// in a join.
    pub fn is_probe(&self) -> bool {
        self.operator.is_single_equality() && !self.is_constant
    }

    /// Chooses how this condition, with this `value` and on a column with this `affinity`, can go
    /// into the filtering table's query without losing a row that the agent's comparison would
    /// keep.
    pub fn safe_form(&self, affinity: Affinity, value: RawValue) -> CodeResult<ConditionForm> {
        if self.operator == ConditionOperator::In {
            return safe_form_of_list(affinity, value);
        }
        let is_upper_bound = self.operator.is_upper_bound();
        // A numeric column's own affinity wins, whatever the value's is. For any other column, the
        // value's may count.
        if affinity != Affinity::Numeric {
            if is_number(value)? {
                let is_untyped = affinity == Affinity::None;
                return Ok(if is_untyped {
                    ConditionForm::OrAnyText
                } else {
                    ConditionForm::Omitted
                });
            }
            // Text from a numeric column would turn this column's '9' into a number, which is below
            // all text.
            if is_upper_bound && !self.is_constant && !value.is_bound_parameter() {
                return Ok(ConditionForm::Omitted);
            }
        }
        if is_upper_bound && self.may_derive_from_pattern {
            return Ok(ConditionForm::OrAnyBlob);
        }
        Ok(ConditionForm::Exact)
    }

    /// Writes this condition on the SQL expression `column` in the given `form`, with a `?` for
    /// each value. Returns `None` if the form omits the condition.
    pub fn to_sql(&self, column: &str, form: ConditionForm) -> Option<String> {
        let column = format!("{column} COLLATE {}", quote_name(&self.collation));
        let operator = self.operator.sql_symbol();
        let or_at_least =
            |least: &str| format!("({column} {operator} ? OR unlikely({column} >= {least}))");
        match form {
            ConditionForm::Omitted => None,
            ConditionForm::Exact => Some(format!("{column} {operator} ?")),
            ConditionForm::List(count) => {
                Some(format!("{column} {operator} ({})", vec!["?"; count].join(", ")))
            }
            ConditionForm::OrAnyText => Some(or_at_least("''")),
            ConditionForm::OrAnyBlob => Some(or_at_least("x''")),
        }
    }

    /// Writes this condition on the column `column_name` as SQLite's query plans do, such as
    /// `id>?`.
    pub fn to_query_plan_text(&self, column_name: &str) -> String {
        let symbol = if self.operator.is_lower_bound() {
            '>'
        } else if self.operator.is_upper_bound() {
            '<'
        } else {
            '='
        };
        format!("{column_name}{symbol}?")
    }
}

/// Chooses whether an `IN` with this `list`, on a column with this `affinity`, can go into the
/// filtering table's query.
fn safe_form_of_list(affinity: Affinity, list: RawValue) -> CodeResult<ConditionForm> {
    let mut count = 0;
    let mut has_number = false;
    list.each_in_list(|item| {
        count += 1;
        has_number |= is_number(item)?;
        Ok(())
    })?;
    let could_lose_rows = has_number && affinity != Affinity::Numeric;
    if could_lose_rows || count > MAX_LIST_VALUES {
        return Ok(ConditionForm::Omitted);
    }
    Ok(ConditionForm::List(count))
}

/// Whether an SQL value is an integer or a real number.
fn is_number(value: RawValue) -> CodeResult<bool> {
    Ok(matches!(value.read()?, ValueRef::Integer(_) | ValueRef::Real(_)))
}
