//! The findings on keys that are withheld in part, and on pseudonyms that join more than they should.

use std::collections::BTreeMap;

use shop_sql_messages::{findings::FindingId, review::Verdict};
use shop_sql_rules::plan::Entry;
use shop_sql_sqlite::{error::Result, reserved::RESERVED_SCHEMA};
use shop_sql_syntax::{
    names::{literal, quote, typed, words},
    tree::{Expr, Op, Tree},
};

use super::examiner::{Examiner, Place};
use crate::related::Related;

/// How one side of a key shows.
#[derive(PartialEq)]
enum Side {
    Hidden,
    /// With `?` for the column.
    Masked(String),
    Visible,
}

impl Examiner<'_> {
    fn side(&self, entry: &Entry, column: &str) -> Side {
        match entry.restriction().and_then(|rules| rules.verdict(column)) {
            Some(Verdict::Hidden { .. }) => Side::Hidden,
            Some(Verdict::Masked { mask }) => {
                let unnamed = self.tree_of(entry, mask).and_then(|tree| {
                    let is_it = |part: &Expr| {
                        part.column()
                            .is_some_and(|own| tree.name_of(own).eq_ignore_ascii_case(column))
                    };
                    Some(tree.text_with(tree.root().arms[0].filter.as_ref()?, &|part| {
                        is_it(part).then(|| "?".into())
                    }))
                });
                Side::Masked(unnamed.unwrap_or(mask.clone()))
            }
            _ => Side::Visible,
        }
    }

    pub fn keys_withheld_on_one_side(&mut self, related: &Related) -> Result<()> {
        for key in &related.keys {
            let shown = |name: &str| self.plan.entry(name).filter(|entry| entry.is_shown());
            let (Some(child), Some(parent)) = (shown(&key.child), shown(&key.parent)) else {
                continue;
            };
            for (own, other) in &key.pairs {
                let mut sides = [(child, own), (parent, other)]
                    .map(|(entry, column)| (entry, column, self.side(entry, column)));
                if sides[0].2 == Side::Hidden || sides[1].2 == Side::Visible {
                    sides.reverse();
                }
                let [(entry, column, shows), (other_entry, other_column, withheld)] = sides;
                let name = format!("{}.{other_column}", other_entry.name);
                let mask = |mask: &str| {
                    format!("mask.{column:?} = {:?}", mask.replace('?', &typed(column)))
                };
                let (risk, cure) = match (&shows, &withheld) {
                    (Side::Masked(one), Side::Masked(two))
                        if one == two
                            && one.starts_with("pseudonym(?")
                            && self.splits(child, own, parent, other)? =>
                    {
                        (
                            format!(
                                "has values that its key takes as equal to those of {name}, but that get other pseudonyms"
                            ),
                            format!(
                                "Mask both sides alike, with one spelling: {}.",
                                mask(&one.replacen('?', "lower(trim(?))", 1))
                            ),
                        )
                    }
                    _ if shows == withheld => continue,
                    (_, Side::Masked(other)) => (
                        format!(
                            "holds the values of {name}, which is masked otherwise, so the original can show and their join is empty"
                        ),
                        format!("Mask it alike: {}.", mask(other)),
                    ),
                    _ => (
                        format!("holds the values of {name}, which is hidden"),
                        "Hide both sides, or mask both alike.".into(),
                    ),
                };
                self.report(
                    FindingId::KeyWithheldOnOneSide,
                    Place::column(&entry.name, column, &[]),
                    risk,
                    cure,
                );
            }
        }
        Ok(())
    }

    /// Whether some child's value is spelt otherwise than its parent's.
    fn splits(&mut self, child: &Entry, own: &str, parent: &Entry, other: &str) -> Result<bool> {
        let Some(rows) = self.rows_of(child)? else { return Ok(false) };
        let (own, other) = (
            format!("{}.{}", quote(&child.name), quote(own)),
            format!("its_parent.{}", quote(other)),
        );
        let differs = format!(
            "{other} = +{own} AND CAST({other} AS TEXT) <> CAST({own} AS TEXT) COLLATE BINARY"
        );
        let condition = format!(
            "EXISTS (SELECT 1 FROM {RESERVED_SCHEMA}.{} AS its_parent WHERE {differs})",
            quote(&parent.name)
        );
        Ok(self.any_row(&rows, &condition)? == Some(true))
    }

    pub fn shared_pseudonyms(&mut self, related: &Related) {
        // By the kind's SQL, each column, what it is the pseudonym of, and that value's SQL.
        let mut by_kind: BTreeMap<String, Vec<(&Entry, String, String, String)>> = BTreeMap::new();
        for entry in self.plan.shown() {
            let mut add = |tree: &Tree, column: &str, value: &Expr| {
                for call in value.nodes().filter(|node| node.calls(&["pseudonym"])) {
                    let kind = call
                        .args
                        .get(1)
                        .filter(|kind| matches!(kind.op, Op::Text(_) | Op::Number(_)));
                    let Some(of) =
                        call.args.first().filter(|_| kind.is_some() || call.args.len() == 1)
                    else {
                        continue;
                    };
                    let origin = of
                        .nodes()
                        .find_map(|part| tree.origin(part))
                        .filter(|_| entry.is_policy_view);
                    let source = origin.map_or_else(
                        || related.source_of(&entry.name, column),
                        |(table, column)| related.source_of(&table.name, tree.name_of(column)),
                    );
                    let kind = kind.map(|kind| tree.text(kind)).unwrap_or_default();
                    by_kind.entry(kind).or_default().push((
                        entry,
                        column.into(),
                        source,
                        tree.text(of),
                    ));
                }
            };
            for (column, verdict) in entry.restriction().iter().flat_map(|rules| &rules.columns) {
                let Verdict::Masked { mask } = verdict else { continue };
                let Some(tree) = self.tree_of(entry, mask) else { continue };
                tree.queries
                    .iter()
                    .flat_map(|query| tree.expressions(query))
                    .for_each(|all| add(&tree, column, all));
            }
            if let Some(tree) = self.policy_view_tree(entry) {
                let outputs =
                    tree.queries.iter().flat_map(|query| &query.arms).flat_map(|arm| &arm.results);
                outputs.for_each(|output| add(&tree, &output.name, &output.expr));
            }
        }
        for all in by_kind.values() {
            for (entry, column, source, value) in all {
                let is_unrelated = |(_, _, other, _): &&(&Entry, String, String, String)| {
                    other != source && thing_in(other) != thing_in(source)
                };
                let Some((other_entry, other_column, ..)) = all.iter().find(is_unrelated) else {
                    continue;
                };
                let risk = format!(
                    "has pseudonyms of one kind with {}.{other_column}, so a join of the two tells which values are equal",
                    other_entry.name
                );
                let cure =
                    format!("Give it a kind of its own: pseudonym({value}, {}).", literal(source));
                self.report(
                    FindingId::SharedPseudonyms,
                    Place::column(&entry.name, column, &["mask", column]),
                    risk,
                    cure,
                );
            }
        }
    }
}

/// What a `table.column` holds by its name, so that `users.id` and `posts.user_id` hold the same, and so do two `email`s.
fn thing_in(column: &str) -> Vec<String> {
    let (table, column) = column.rsplit_once('.').unwrap_or_default();
    let singular = |word: String| word.trim_end_matches(['s', 'e']).to_owned();
    let mut all = words(column);
    let says_little = |word: &String| {
        ["id", "number", "no", "code", "key", "ref", "uuid"].contains(&word.as_str())
    };
    if matches!(&all[..], [only] if says_little(only)) {
        all.splice(..0, words(table).pop());
    }
    let kept = if all.last().is_some_and(says_little) { 2 } else { 1 };
    all.split_off(all.len().saturating_sub(kept)).into_iter().map(singular).collect()
}
