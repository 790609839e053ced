//! A rule reads other tables as the agent sees them, so its meaning drifts when their rules change.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_config::{Policy, lookup};
use shop_sql_messages::review::Verdict;
use shop_sql_syntax::{
    names::mentioned,
    tables_in,
    token::without_final_semicolons,
    tree::{Expr, Join, JoinKind, Naming, Op, Tree},
};

use super::{
    condition::{Term, implies, is_same_sql, tree_of},
    sight::{Sight, Table, shown},
};

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Rows {
    #[default]
    Same,
    /// Provably none that was not there before.
    Fewer,
    Other,
}

#[derive(Default, PartialEq)]
struct Difference {
    rows: Rows,
    /// Those that came, went or may hold other values, in lower case.
    columns: BTreeSet<String>,
}

/// How each table differs, by name in lower case. One that does not has no entry.
pub struct Drift(BTreeMap<String, Difference>);

impl Drift {
    pub fn between(policies: [&Policy; 2], [old, new]: &[Sight; 2]) -> Self {
        let mut drift = Self(BTreeMap::new());
        // A difference only ever grows, so this ends.
        loop {
            let mut has_grown = false;
            for key in old.keys().chain(new.keys()) {
                let difference = match (shown(old, key), shown(new, key)) {
                    (None, None) => continue,
                    (Some(old), Some(new)) if !drift.is_redefined(policies, old, new) => {
                        drift.difference(old, new)
                    }
                    _ => Difference { rows: Rows::Other, columns: BTreeSet::new() },
                };
                if difference != Difference::default() {
                    let known = drift.0.entry(key.clone()).or_default();
                    has_grown |= difference.rows > known.rows
                        || !difference.columns.is_subset(&known.columns);
                    known.columns.extend(difference.columns);
                    if difference.rows > known.rows {
                        known.rows = difference.rows;
                    }
                }
            }
            if !has_grown {
                return drift;
            }
        }
    }

    /// Whether a view's or full-text table's own data may differ, before its rules.
    fn is_redefined(&self, policies: [&Policy; 2], old: &Table, new: &Table) -> bool {
        match policies.map(|policy| lookup(&policy.views, &new.name)) {
            [Some(old), Some(new)] => {
                !is_same_sql(&old.sql, &new.sql) || !self.causes(&new.sql).is_empty()
            }
            _ => !self.behind(old, new).is_empty(),
        }
    }

    /// The changed tables that a stored view is defined on.
    pub fn behind(&self, old: &Table, new: &Table) -> BTreeSet<String> {
        let all = old
            .restricted_by
            .iter()
            .chain(&new.restricted_by)
            .map(|name| name.to_ascii_lowercase());
        all.filter(|name| self.0.contains_key(name)).collect()
    }

    fn difference(&self, old: &Table, new: &Table) -> Difference {
        let differs = |key: &&String| match (old.shown_column(key), new.shown_column(key)) {
            (Some(Verdict::Masked { mask: old }), Some(Verdict::Masked { mask: new })) => {
                !is_same_sql(old, new) || !self.causes(new).is_empty()
            }
            (old, new) => old != new,
        };
        let columns =
            old.columns.keys().chain(new.columns.keys()).filter(differs).cloned().collect();
        Difference { rows: self.rows(old, new), columns }
    }

    pub fn rows(&self, old: &Table, new: &Table) -> Rows {
        let (old, new) = match (&old.rows, &new.rows) {
            (None, None) => return Rows::Same,
            (None, Some(_)) => return Rows::Fewer,
            (Some(_), None) => return Rows::Other,
            (Some(old), Some(new)) => (old, new),
        };
        let is_steady = |(tree, term): Term| self.causes(&tree.text(term)).is_empty();
        if is_same_sql(old, new) && self.causes(new).is_empty()
            || implies(new, old, &is_steady) && implies(old, new, &is_steady)
        {
            Rows::Same
        } else if implies(new, old, &|term| is_steady(term) || self.only_loses_rows(term)) {
            Rows::Fewer
        } else {
            Rows::Other
        }
    }

    /// The tables that `sql` reads and that differ in a way that it could notice.
    pub fn causes(&self, sql: &str) -> BTreeSet<String> {
        let differs = |name: &String| {
            self.0.get(name).is_some_and(|difference| {
                difference.rows != Rows::Same || reads_any(sql, &difference.columns)
            })
        };
        let is_real = |database: &str| database.eq_ignore_ascii_case("unrestricted");
        let read = tables_in(&format!("SELECT ({}\n)", without_final_semicolons(sql))).into_iter();
        read.filter(|table| !table.database.as_deref().is_some_and(is_real))
            .map(|table| table.name.to_ascii_lowercase())
            .filter(differs)
            .collect()
    }

    /// Whether it is `x IN (SELECT y FROM t …)` or `EXISTS (SELECT y FROM t …)`, and `t` has only lost rows.
    fn only_loses_rows(&self, (tree, term): Term) -> bool {
        let (Op::InQuery(query) | Op::Exists(query)) = term.op else { return false };
        let (query, sql) = (&tree.queries[query], tree.text(term));
        let [arm] = &query.arms[..] else { return false };
        let is_inner = |join: &Join| {
            matches!(join.kind, JoinKind::Inner | JoinKind::Cross)
                && tree.sources[join.source].table.is_some()
        };
        // Any call among the results could be an aggregate.
        let is_plain =
            arm.results.iter().all(|output| output.expr.nodes().all(|node| node.call().is_none()))
                && (arm.groups.is_empty()
                    && arm.having.is_none()
                    && query.order.is_empty()
                    && query.limit.is_empty())
                && arm.from.iter().all(is_inner)
                && tree
                    .expressions(query)
                    .chain(&term.args)
                    .flat_map(Expr::nodes)
                    .all(|node| node.subquery().is_none());
        let has_only_lost = |name: &String| {
            self.0[name].rows == Rows::Fewer && !reads_any(&sql, &self.0[name].columns)
        };
        is_plain && self.causes(&sql).iter().all(has_only_lost)
    }
}

fn reads_any(sql: &str, columns: &BTreeSet<String>) -> bool {
    // These read columns without naming them.
    let reads_all = |tree: Tree| {
        tree.queries.iter().flat_map(|query| &query.arms).any(|arm| {
            arm.results.iter().any(|output| output.naming == Naming::Star)
                || arm.from.iter().any(|join| join.is_natural)
        })
    };
    !columns.is_empty()
        && (tree_of(sql).is_none_or(reads_all)
            || mentioned(sql).any(|name| columns.contains(&name)))
}
