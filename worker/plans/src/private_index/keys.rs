//! Finds the equalities by which some rows could be looked up.

use shop_sql_syntax::tree::{Expr, ExprKind, SourceId};

use crate::{
    comparison::comparison_of,
    editing::{has_subquery, has_window, sources_of},
    planner::Planner,
};

/// The most keys that one index has.
const MAX_KEYS: usize = 3;
/// The most indexes that one condition with `OR` gets.
const MAX_ALTERNATIVES: usize = 4;

/// An equality between the indexed rows and a value from outer rows.
#[derive(Clone)]
pub struct Key {
    /// The whole equality.
    pub condition: Expr,
    /// The side that reads the indexed rows.
    pub own: Expr,
    /// The side that reads outer rows.
    pub value: Expr,
    /// Whether NULL matches NULL, as it does under `IS`.
    pub null_matches: bool,
    /// Whether SQLite might convert between a text and a number to compare the two sides.
    may_convert: bool,
}

impl Key {
    /// Writes SQL for what the index hashes of one side, given that side's SQL.
    ///
    /// Where SQLite might convert, a text that looks like a number is hashed as that number. That
    /// also covers a number which SQLite compares as text, since its text has all of its digits.
    pub fn hashed_sql(&self, side_sql: &str) -> String {
        if !self.may_convert {
            return side_sql.into();
        }
        let number = format!("CAST({side_sql} AS NUMERIC)");
        format!("CASE WHEN {number} = {side_sql} THEN {number} ELSE {side_sql} END")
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
    /// Returns lists of keys. A row that meets all the conditions meets all the keys of some list.
    /// There is more than one list only if the keys come from the branches of an `OR`.
    pub fn alternatives(&self, conditions: &[&Expr]) -> Vec<Vec<Key>> {
        let keys = self.keys_among(conditions);
        if !keys.is_empty() {
            return vec![keys];
        }
        for condition in conditions {
            let branches = condition.split_at_operator("OR");
            let keys_of = |branch: &&Expr| self.keys_among(&branch.split_at_operator("AND"));
            let alternatives: Vec<Vec<Key>> = branches.iter().map(keys_of).collect();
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

    fn keys_among(&self, conditions: &[&Expr]) -> Vec<Key> {
        let keys = conditions.iter().filter_map(|condition| self.as_key(condition));
        keys.take(MAX_KEYS).collect()
    }

    fn as_key(&self, condition: &Expr) -> Option<Key> {
        let (ExprKind::Infix(operator @ ("=" | "IS")), [left, right]) =
            (&condition.op, &condition.args[..])
        else {
            return None;
        };
        let (own, value) =
            if self.reads_only_own_rows(left) { (left, right) } else { (right, left) };
        let value_sources = sources_of(value);
        let is_outer_value = is_plain(value)
            && !value_sources.is_empty()
            && value_sources
                .iter()
                .all(|&read| !self.sources.contains(&read) && (self.is_outer)(read));
        if !self.reads_only_own_rows(own) || !is_outer_value {
            return None;
        }
        Some(Key {
            condition: condition.clone(),
            own: own.clone(),
            value: value.clone(),
            null_matches: *operator == "IS",
            may_convert: self.may_convert(own, value),
        })
    }

    /// Returns whether a comparison of two sides might convert one of them. It does not if both have a
    /// numeric affinity, if both have `TEXT` affinity, or if neither has any.
    fn may_convert(&self, one: &Expr, other: &Expr) -> bool {
        let kind_of_affinity = |side: &Expr| match comparison_of(self.planner, side)?.affinity {
            Some("INTEGER" | "REAL" | "NUMERIC") => Some("number"),
            Some("TEXT") => Some("text"),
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
