//! Finds a comparison that SQLite would make differently on the copy, or behind a gate, than on the real tables.
//!
//! Before it compares two values, SQLite may convert them. The **affinities** of the two operands decide how:
//!
//! | One operand | The other | Conversion |
//! |---|---|---|
//! | Numeric | Any | Text that looks like a number becomes that number |
//! | Text | None | A number becomes text |
//! | Any other pair | | Nothing |
//!
//! A view's computed column, such as `payload ->> 'person'`, has no affinity, so its 2 equals the '2' of a TEXT column.
//! But a view with rules is served as a table, and so is a mask. No column of a table can be without affinity: an
//! untyped one has Blob, and its 2 differs from '2'. `code NOT IN (SELECT person FROM opted_out)` would exclude nothing.
//!
//! So each operand gets its affinity on the real tables and its affinity as it is served, and a comparison passes only
//! if both lead to the same conversion. Where SQLite chooses among several affinities, as among the arms of a compound
//! query, every choice must pass.

use std::collections::BTreeSet;

use shop_sql_sqlite::catalog;
use shop_sql_syntax::tree::{Expr, Op, Tree};

use super::operands::Operands;

/// An affinity, as far as it matters to a comparison. INTEGER and REAL are Numeric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Affinity {
    Numeric,
    Text,
    /// That of a table's column without a type.
    Blob,
    /// That of most expressions.
    None,
}

/// The affinity of one operand in the two places where a rule could run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Affinities {
    /// On the real tables.
    real: Affinity,
    /// On the copy, or behind a gate.
    served: Affinity,
}

/// What is known of one side of a comparison. The default is an operand that gives no value at all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Operand {
    /// It has one of these.
    affinities: BTreeSet<Affinities>,
    /// Its value may be an integer or a real number.
    pub may_be_number: bool,
    /// A column that it stands for and whose two affinities differ, for the message.
    changed_column: Option<ColumnName>,
}

/// A column of a table or view that the agent sees.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnName {
    pub table: String,
    pub column: String,
}

#[derive(PartialEq)]
enum Conversion {
    ToNumber,
    ToText,
    Nothing,
}

impl Affinity {
    /// The affinity of a table's column with this declared type.
    pub fn of_column(declared_type: &str) -> Self {
        match catalog::Affinity::of(declared_type) {
            catalog::Affinity::Numeric => Self::Numeric,
            catalog::Affinity::Text => Self::Text,
            catalog::Affinity::None => Self::Blob,
        }
    }
}

impl Operand {
    /// An operand that has this affinity wherever the rule runs.
    pub fn new(affinity: Affinity, may_be_number: bool) -> Self {
        let affinities = BTreeSet::from([Affinities { real: affinity, served: affinity }]);
        Self { affinities, may_be_number, changed_column: None }
    }

    /// A table's column with this affinity.
    pub fn stored(affinity: Affinity) -> Self {
        Self::new(affinity, affinity != Affinity::Text)
    }

    /// A column of which nothing is known. No comparison with it passes, except one with a Numeric operand.
    pub fn unknown(name: ColumnName) -> Self {
        let mut all = Self::default();
        for affinity in [Affinity::Numeric, Affinity::Text, Affinity::Blob, Affinity::None] {
            all.include(&Self::new(affinity, true));
            all.include(&Self::new(affinity, true).in_untyped_column(name.clone()));
        }
        all
    }

    /// Widens this operand, so that it also covers `other`.
    pub fn include(&mut self, other: &Self) {
        self.affinities.extend(&other.affinities);
        self.may_be_number |= other.may_be_number;
        if self.changed_column.is_none() {
            self.changed_column.clone_from(&other.changed_column);
        }
    }

    /// This result of a view, once the view is served as a table. It keeps its affinity if it has one.
    pub fn in_table(self, name: ColumnName) -> Self {
        self.served_as(
            name,
            |served| if served == Affinity::None { Affinity::Blob } else { served },
        )
    }

    /// This expression, once it is served as a column without a type.
    pub fn in_untyped_column(self, name: ColumnName) -> Self {
        self.served_as(name, |_| Affinity::Blob)
    }

    fn served_as(mut self, name: ColumnName, change: fn(Affinity) -> Affinity) -> Self {
        let changed = self
            .affinities
            .iter()
            .map(|old| Affinities { real: old.real, served: change(old.served) });
        self.affinities = changed.collect();
        if self.affinities.iter().any(|both| both.real != both.served) {
            self.changed_column = Some(name);
        }
        self
    }
}

/// The column that is to blame, if some comparison in `tree` could give another answer than on the real tables.
pub fn changed_comparison(tree: &Tree, operands: &Operands) -> Option<ColumnName> {
    for node in tree.nodes() {
        let others = compared_with_first_argument(node, operands);
        if others.is_empty() {
            continue;
        }
        let first = operands.of_row(&node.args[0]);
        for other in &others {
            for (left, right) in first.iter().zip(other) {
                if !compare_alike(left, right) {
                    return left.changed_column.clone().or_else(|| right.changed_column.clone());
                }
            }
        }
    }
    None
}

/// The rows with which `node` compares its first argument. A single value counts as a row of one.
fn compared_with_first_argument(node: &Expr, operands: &Operands) -> Vec<Vec<Operand>> {
    match node.op {
        Op::InQuery(query) => vec![operands.of_results(query).to_vec()],
        Op::InList => {
            let mut rows: Vec<Vec<Operand>> =
                node.args[1..].iter().map(|item| operands.of_row(item)).collect();
            // SQLite ignores the affinity of a list's items, unless they are rows or subqueries.
            for (row, item) in rows.iter_mut().zip(&node.args[1..]) {
                if row.len() == 1 && !matches!(item.op, Op::Scalar(_)) {
                    row[0] = Operand::new(Affinity::None, row[0].may_be_number);
                }
            }
            rows
        }
        Op::Case { has_base: true } => {
            node.args[1..].chunks_exact(2).map(|when| operands.of_row(&when[0])).collect()
        }
        _ if node.compares() => node.args[1..].iter().map(|other| operands.of_row(other)).collect(),
        _ => Vec::new(),
    }
}

/// Whether SQLite converts the two operands in the same way on the real tables and as they are served.
fn compare_alike(left: &Operand, right: &Operand) -> bool {
    let may_be_number = left.may_be_number || right.may_be_number;
    for one in &left.affinities {
        for other in &right.affinities {
            let real = conversion(one.real, other.real, may_be_number);
            let served = conversion(one.served, other.served, may_be_number);
            if real != served {
                return false;
            }
        }
    }
    true
}

/// The table at the top of this file. `may_be_number` says whether either value can be a number.
fn conversion(one: Affinity, other: Affinity, may_be_number: bool) -> Conversion {
    match (one, other) {
        (Affinity::Numeric, _) | (_, Affinity::Numeric) => Conversion::ToNumber,
        (Affinity::Text, Affinity::None) | (Affinity::None, Affinity::Text) if may_be_number => {
            Conversion::ToText
        }
        _ => Conversion::Nothing,
    }
}
