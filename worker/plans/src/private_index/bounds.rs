//! Finds the two bounds by which some rows could be looked up, as in `a.day BETWEEN b.first AND b.last`.

use shop_sql_syntax::tree::{Expr, ExprKind};

use super::keys::{Conversion, Key, KeyFinder, Relation};
use crate::{
    comparison::comparison_of, draft::Collation, failure::can_fail_or_reads_failing_result,
};

/// A comparison which says that one expression is less than another, or at most equal to it.
struct Inequality<'a> {
    lesser: &'a Expr,
    greater: &'a Expr,
}

/// Returns an `AtMost` key and an `AtLeast` key that every row meets if it meets all the conditions.
/// One bound alone is of no use, since about half of all rows meet it.
pub fn find_bounds(finder: &KeyFinder, conditions: &[&Expr]) -> Option<[Key; 2]> {
    let bounds: Vec<Key> =
        conditions.iter().flat_map(|condition| bounds_in_condition(finder, condition)).collect();
    let mut pairs = Vec::new();
    for at_most in bounds.iter().filter(|bound| bound.relation == Relation::AtMost) {
        for at_least in bounds.iter().filter(|bound| bound.relation == Relation::AtLeast) {
            pairs.push([at_most.clone(), at_least.clone()]);
        }
    }
    pairs.into_iter().min_by_key(|pair| {
        (!enclose_one_value(pair), pair.iter().filter(|bound| orders_pairs_of_rows(bound)).count())
    })
}

/// Returns whether a bound compares two columns of one name, as `a.id < b.id` does. That only keeps a
/// join of a table with itself from giving each pair twice, so half of all rows meet it.
fn orders_pairs_of_rows(bound: &Key) -> bool {
    match (bound.own.as_column(), bound.value.as_column()) {
        (Some(own), Some(value)) => own.written.name.eq_ignore_ascii_case(&value.written.name),
        _ => false,
    }
}

/// Returns whether two bounds put one value between two others, as `BETWEEN` does. Few rows tend to
/// meet such bounds, whereas a quarter of all rows meet two unrelated ones.
pub fn enclose_one_value([at_most, at_least]: &[Key; 2]) -> bool {
    at_most.own == at_least.own || at_most.value == at_least.value
}

/// Lists the bounds that one condition sets on the indexed rows.
fn bounds_in_condition(finder: &KeyFinder, condition: &Expr) -> Vec<Key> {
    // A `BETWEEN` may have an operand that no key evaluates, so an index could hide that one's error.
    if can_fail_or_reads_failing_result(&finder.planner.draft.tree, condition) {
        return Vec::new();
    }
    let (comparison, may_be_null) = split_off_null_test(condition);
    let mut bounds = Vec::new();
    for Inequality { lesser, greater } in inequalities_in(comparison) {
        let (relation, own, value) = if finder.reads_only_own_rows(lesser) {
            (Relation::AtMost, lesser, greater)
        } else {
            (Relation::AtLeast, greater, lesser)
        };
        let is_bound = finder.reads_only_own_rows(own)
            && finder.is_outer_value(value)
            && may_be_null.is_none_or(|tested| tested == own);
        if !is_bound {
            continue;
        }
        let Some(conversion) = conversion_for_ordering(finder, own, value) else { continue };
        bounds.push(Key {
            condition: condition.clone(),
            relation,
            own: own.clone(),
            value: value.clone(),
            null_matches: may_be_null.is_some(),
            conversion,
        });
    }
    bounds
}

/// Splits a condition such as `ended IS NULL OR ended > day`, which is how a period without an end is
/// tested, into the comparison and the expression that may be NULL. Any other condition stays whole.
fn split_off_null_test(condition: &Expr) -> (&Expr, Option<&Expr>) {
    if let [first, second] = condition.split_at_operator("OR")[..] {
        for (null_test, comparison) in [(first, second), (second, first)] {
            if null_test.op == ExprKind::Infix("IS") && null_test.args[1].op == ExprKind::Null {
                return (comparison, Some(&null_test.args[0]));
            }
        }
    }
    (condition, None)
}

/// Lists the inequalities that hold wherever a comparison is true.
fn inequalities_in(comparison: &Expr) -> Vec<Inequality<'_>> {
    match (&comparison.op, &comparison.args[..]) {
        (ExprKind::Infix("<" | "<="), [lesser, greater])
        | (ExprKind::Infix(">" | ">="), [greater, lesser]) => vec![Inequality { lesser, greater }],
        (ExprKind::Between, [tested, low, high]) => vec![
            Inequality { lesser: low, greater: tested },
            Inequality { lesser: tested, greater: high },
        ],
        _ => Vec::new(),
    }
}

/// Returns the conversion that SQLite applies before it orders two sides, by section 4.2 of its
/// "Datatypes In SQLite". Returns `None` if that is not known, or if a collation other than `BINARY`
/// might apply.
fn conversion_for_ordering(finder: &KeyFinder, one: &Expr, other: &Expr) -> Option<Conversion> {
    let sides = [comparison_of(finder.planner, one)?, comparison_of(finder.planner, other)?];
    let is_binary = |collation| collation == Collation::Binary;
    if !sides.iter().all(|side| side.collation.is_none_or(is_binary)) {
        return None;
    }
    if sides[0].is_numeric() != sides[1].is_numeric() {
        return Some(Conversion::TextToNumber);
    }
    Some(match sides.map(|side| side.affinity) {
        [Some("TEXT"), None] | [None, Some("TEXT")] => Conversion::NumberToText,
        _ => Conversion::None,
    })
}
