//! Models how SQLite converts the operands of a comparison, on the real tables and as the tables
//! are served.
//!
//! Before it compares two values, SQLite may convert them. The **affinities** of the two operands
//! decide how:
//!
//! | One operand | The other | Conversion |
//! |---|---|---|
//! | Numeric | Any | Text that looks like a number becomes that number |
//! | Text | None | A number becomes text |
//! | Any other pair | | Nothing |
//!
//! A view's computed column, such as `payload ->> 'person'`, has no affinity, so its 2 equals the
//! '2' of a TEXT column. But a view with rules is **served** as a table, in the copy or behind a
//! filtering table, and so is a mask. No column of a table can be without affinity: an untyped one
//! has Blob, and its 2 differs from '2'. So `code NOT IN (SELECT person FROM opted_out)` would
//! exclude nothing.
//!
//! Each operand therefore gets its affinity on the real tables and its affinity as it is served,
//! and a comparison passes only if both lead to the same conversion. Where SQLite chooses among
//! several affinities, as among the arms of a compound query, every choice must pass.

use std::collections::BTreeSet;

use shop_sql_sqlite::catalog;

/// SQLite's affinity of an operand, as far as it matters to a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ComparisonAffinity {
    /// The affinity of an INTEGER, REAL or NUMERIC column.
    Numeric,
    /// The affinity of a TEXT column.
    Text,
    /// The affinity of a table's column that is declared as BLOB, or without a type.
    Blob,
    /// No affinity, which is what most expressions have.
    None,
}

/// The affinity of one operand in each of the two places where a rule could run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct RealAndServedAffinity {
    /// The operand's affinity on the real tables.
    real: ComparisonAffinity,
    /// The operand's affinity in the sealed copy, or behind a filtering table of live hiding.
    served: ComparisonAffinity,
}

/// What is known of one side of a comparison. The default is an operand that gives no value at all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComparisonOperand {
    /// Each pair of affinities, on the real tables and as served, that SQLite might give the
    /// operand.
    possible_affinities: BTreeSet<RealAndServedAffinity>,
    /// Whether the operand's value may be an integer or a real number.
    pub may_be_number: bool,
    /// A column that the operand stands for and whose affinity changes when it is served. An error
    /// message names it.
    pub changed_column: Option<TableAndColumn>,
}

/// The name of a column, with the name of its table or view.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableAndColumn {
    /// The name of the table or view.
    pub table: String,
    /// The name of the column.
    pub column: String,
}

/// How SQLite converts two values before it compares them.
#[derive(PartialEq)]
enum OperandConversion {
    /// Text that looks like a number becomes that number.
    ToNumber,
    /// A number becomes text.
    ToText,
    /// Both values stay as they are.
    Unchanged,
}

impl TableAndColumn {
    /// Pairs the name of a table or view with the name of one of its columns.
    pub fn new(table: &str, column: &str) -> Self {
        Self { table: table.into(), column: column.into() }
    }
}

impl ComparisonAffinity {
    /// The affinity of a table's column with this declared type.
    pub fn from_declared_type(declared_type: &str) -> Self {
        match catalog::Affinity::from_declared_type(declared_type) {
            catalog::Affinity::Numeric => Self::Numeric,
            catalog::Affinity::Text => Self::Text,
            catalog::Affinity::None => Self::Blob,
        }
    }
}

impl ComparisonOperand {
    /// An operand that has `affinity` both on the real tables and as it is served.
    pub fn new(affinity: ComparisonAffinity, may_be_number: bool) -> Self {
        let both = RealAndServedAffinity { real: affinity, served: affinity };
        Self { possible_affinities: BTreeSet::from([both]), may_be_number, changed_column: None }
    }

    /// The operand for a table's column that has `affinity`.
    pub fn table_column(affinity: ComparisonAffinity) -> Self {
        Self::new(affinity, affinity != ComparisonAffinity::Text)
    }

    /// The operand for a column of which nothing is known. No comparison with it passes, except one
    /// with a Numeric operand.
    pub fn unknown_column(table: &str, column: &str) -> Self {
        use ComparisonAffinity::{Blob, None, Numeric, Text};
        let mut unknown = Self::default();
        for affinity in [Numeric, Text, Blob, None] {
            let operand = Self::new(affinity, true);
            unknown.widen_to_cover(&operand);
            unknown.widen_to_cover(&operand.served_as_untyped_column(table, column));
        }
        unknown
    }

    /// Widens this operand, so that it also has every affinity and every kind of value that `other`
    /// may have.
    pub fn widen_to_cover(&mut self, other: &Self) {
        self.possible_affinities.extend(&other.possible_affinities);
        self.may_be_number |= other.may_be_number;
        if self.changed_column.is_none() {
            self.changed_column.clone_from(&other.changed_column);
        }
    }

    /// The operand that a view's result becomes once the view is served as a table. A result that
    /// has an affinity keeps it, and one that has none gets Blob.
    pub fn served_as_table_column(self, view: &str, column: &str) -> Self {
        self.with_served_affinity(view, column, |served| match served {
            ComparisonAffinity::None => ComparisonAffinity::Blob,
            other => other,
        })
    }

    /// The operand that an expression becomes once it is served as a table's column without a type.
    pub fn served_as_untyped_column(self, table: &str, column: &str) -> Self {
        self.with_served_affinity(table, column, |_| ComparisonAffinity::Blob)
    }

    /// Applies `change` to each affinity that the operand may have as it is served. If an affinity
    /// then differs from the real one, `table` and `column` are recorded as the cause.
    fn with_served_affinity(
        mut self,
        table: &str,
        column: &str,
        change: fn(ComparisonAffinity) -> ComparisonAffinity,
    ) -> Self {
        let mut changed = BTreeSet::new();
        for old in &self.possible_affinities {
            changed.insert(RealAndServedAffinity { real: old.real, served: change(old.served) });
        }
        if changed.iter().any(|both| both.real != both.served) {
            self.changed_column = Some(TableAndColumn::new(table, column));
        }
        self.possible_affinities = changed;
        self
    }

    /// Whether SQLite, comparing this operand with `other`, converts them in the same way on the
    /// real tables and as the tables are served.
    pub fn converts_alike_when_served(&self, other: &Self) -> bool {
        let may_be_number = self.may_be_number || other.may_be_number;
        for left in &self.possible_affinities {
            for right in &other.possible_affinities {
                let real = conversion_between(left.real, right.real, may_be_number);
                let served = conversion_between(left.served, right.served, may_be_number);
                if real != served {
                    return false;
                }
            }
        }
        true
    }
}

/// How SQLite converts two operands with these affinities before it compares them. `may_be_number`
/// says whether either value can be a number, since otherwise a conversion to text changes nothing.
fn conversion_between(
    left: ComparisonAffinity,
    right: ComparisonAffinity,
    may_be_number: bool,
) -> OperandConversion {
    use ComparisonAffinity::{None, Numeric, Text};
    match (left, right) {
        (Numeric, _) | (_, Numeric) => OperandConversion::ToNumber,
        (Text, None) | (None, Text) if may_be_number => OperandConversion::ToText,
        _ => OperandConversion::Unchanged,
    }
}
