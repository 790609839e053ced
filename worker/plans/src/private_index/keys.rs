//! What a key is, and how to find the equalities by which some rows could be looked up.

use shop_sql_syntax::tree::{Expr, ExprKind, QueryTree, SourceId};

use crate::{
    comparison::comparison_of,
    editing::{has_subquery, has_window, sources_of},
    planner::Planner,
};

/// The most `=` or `IS` conditions by which one index hashes its rows. SQLite still tests any others.
const MAX_EQUALITIES: usize = 3;
/// The most indexes that one condition with `OR` gets.
const MAX_ALTERNATIVES: usize = 4;

/// A comparison between the indexed rows and a value from outer rows.
#[derive(Clone)]
pub struct Key {
    /// The whole condition that has the comparison.
    pub condition: Expr,
    /// How `own` compares with `value` in a row that meets the key.
    pub relation: Relation,
    /// The side that reads the indexed rows.
    pub own: Expr,
    /// The side that reads outer rows.
    pub value: Expr,
    /// Whether a row in which `own` is NULL can meet the key, as it can under `IS`.
    pub null_matches: bool,
    /// What SQLite may do to the two sides before it compares them.
    pub conversion: Conversion,
}

/// Lists of keys. A row that meets all of an arm's conditions meets all the keys of some list.
pub type Alternatives = Vec<Vec<Key>>;

/// The operator of a key, with the indexed rows on its left. `<` counts as `AtMost` and `>` as
/// `AtLeast`, since a look-up may find more rows than match.
#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Equal,
    AtMost,
    AtLeast,
}

/// A conversion between text and number that SQLite applies before it compares two values. An index
/// applies it to both sides of a key too, or it would miss rows that SQLite finds.
#[derive(Clone, Copy, PartialEq)]
pub enum Conversion {
    None,
    /// A text that looks like a number becomes that number.
    TextToNumber,
    /// A number becomes its text.
    NumberToText,
}

impl Key {
    /// Returns whether the key's own side is the column `name` of a table, or stands for that column.
    pub fn is_on_column(&self, tree: &QueryTree, name: &str) -> bool {
        let origin = tree.origin_column(&self.own).map(|(_, column)| column);
        let mut columns = origin.into_iter().chain(self.own.as_column());
        columns.any(|column| column.written.name.eq_ignore_ascii_case(name))
    }

    /// Writes SQL for the converted value of one side, given that side's SQL.
    pub fn converted_sql(&self, side_sql: &str) -> String {
        match self.conversion {
            Conversion::None => side_sql.into(),
            Conversion::TextToNumber => {
                let number = format!("CAST({side_sql} AS NUMERIC)");
                format!("CASE WHEN {number} = {side_sql} THEN {number} ELSE {side_sql} END")
            }
            // Every number sorts before the empty text, and a unary plus keeps it from being converted.
            Conversion::NumberToText => format!(
                "CASE WHEN +({side_sql}) < '' THEN CAST({side_sql} AS TEXT) ELSE {side_sql} END"
            ),
        }
    }
}

/// Splits the keys of one index into its equalities and, if it has them, its two bounds. The bounds
/// come last, `AtMost` before `AtLeast`.
pub fn split_off_bounds(keys: &[Key]) -> (&[Key], Option<&[Key; 2]>) {
    match keys.split_last_chunk() {
        Some((equalities, bounds @ [_, last])) if last.relation != Relation::Equal => {
            (equalities, Some(bounds))
        }
        _ => (keys, None),
    }
}

/// Finds keys for the rows of some sources.
pub struct KeyFinder<'a> {
    pub planner: &'a Planner<'a>,
    /// The sources whose rows would be indexed.
    pub sources: &'a [SourceId],
    /// Says whether a source is read outside those, so that it can give a key's value.
    pub is_outer: &'a dyn Fn(SourceId) -> bool,
}

impl KeyFinder<'_> {
    /// Returns lists of equalities. There is more than one list only if the keys come from the branches
    /// of an `OR`.
    pub fn equalities(&self, conditions: &[&Expr]) -> Alternatives {
        let keys = self.keys_among(conditions);
        if !keys.is_empty() {
            return vec![keys];
        }
        for condition in conditions {
            let branches = condition.split_at_operator("OR");
            let keys_of = |branch: &&Expr| self.keys_among(&branch.split_at_operator("AND"));
            let alternatives: Alternatives = branches.iter().map(keys_of).collect();
            if branches.len() <= MAX_ALTERNATIVES
                && alternatives.iter().all(|keys| !keys.is_empty())
            {
                return alternatives;
            }
        }
        Vec::new()
    }

    /// Returns whether an expression reads the indexed rows and nothing else.
    pub fn reads_only_own_rows(&self, expr: &Expr) -> bool {
        let read = sources_of(expr);
        is_plain(expr) && !read.is_empty() && read.iter().all(|read| self.sources.contains(read))
    }

    /// Returns whether an expression reads outer rows and nothing else.
    pub fn is_outer_value(&self, expr: &Expr) -> bool {
        let read = sources_of(expr);
        let is_outer = |&read: &SourceId| !self.sources.contains(&read) && (self.is_outer)(read);
        is_plain(expr) && !read.is_empty() && read.iter().all(is_outer)
    }

    fn keys_among(&self, conditions: &[&Expr]) -> Vec<Key> {
        let keys = conditions.iter().filter_map(|condition| self.as_key(condition));
        keys.take(MAX_EQUALITIES).collect()
    }

    fn as_key(&self, condition: &Expr) -> Option<Key> {
        let (ExprKind::Infix(operator @ ("=" | "IS")), [left, right]) =
            (&condition.op, &condition.args[..])
        else {
            return None;
        };
        let (own, value) =
            if self.reads_only_own_rows(left) { (left, right) } else { (right, left) };
        if !self.reads_only_own_rows(own) || !self.is_outer_value(value) {
            return None;
        }
        // Hashing a text as the number that it looks like also covers a number which SQLite compares
        // as text, since its text has all of its digits.
        let conversion =
            if self.may_convert(own, value) { Conversion::TextToNumber } else { Conversion::None };
        Some(Key {
            condition: condition.clone(),
            relation: Relation::Equal,
            own: own.clone(),
            value: value.clone(),
            null_matches: *operator == "IS",
            conversion,
        })
    }

    /// Returns whether a comparison of two sides might convert one of them. It does not if both have a
    /// numeric affinity, if both have `TEXT` affinity, or if neither has any.
    fn may_convert(&self, one: &Expr, other: &Expr) -> bool {
        let kind_of_affinity = |side: &Expr| match comparison_of(self.planner, side)? {
            comparison if comparison.is_numeric() => Some("number"),
            comparison if comparison.affinity == Some("TEXT") => Some("text"),
            _ => Some("none"),
        };
        kind_of_affinity(one).is_none_or(|kind| Some(kind) != kind_of_affinity(other))
    }
}

/// Returns whether an expression is one value that is computed from single rows alone.
fn is_plain(expr: &Expr) -> bool {
    let is_row_or_aggregate = |node: &Expr| node.op == ExprKind::Row || node.is_aggregate();
    !has_subquery(expr) && !has_window(expr) && !expr.subexpressions().any(is_row_or_aggregate)
}
