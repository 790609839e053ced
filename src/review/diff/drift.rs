//! A rule reads other tables as the agent sees them, so its meaning drifts when their rules change.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_policy::{Policy, lookup};
use shop_sql_syntax::{
    stored::stored_sources,
    token::{Token, tokens},
};
use shop_sql_wire::review::Verdict;

use super::{
    condition::{implies, inside_parentheses, is_same_sql},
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
                    has_grown |=
                        difference.rows > known.rows || !difference.columns.is_subset(&known.columns);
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
            [Some(old), Some(new)] => !is_same_sql(&old.sql, &new.sql) || !self.causes(&new.sql).is_empty(),
            _ => !self.behind(old, new).is_empty(),
        }
    }

    /// The changed tables that a stored view is defined on.
    pub fn behind(&self, old: &Table, new: &Table) -> BTreeSet<String> {
        let all = old.restricted_by.iter().chain(&new.restricted_by).map(|name| name.to_ascii_lowercase());
        all.filter(|name| self.0.contains_key(name)).collect()
    }

    fn difference(&self, old: &Table, new: &Table) -> Difference {
        let differs = |key: &&String| match (old.shown_column(key), new.shown_column(key)) {
            (Some(Verdict::Masked { mask: old }), Some(Verdict::Masked { mask: new })) => {
                !is_same_sql(old, new) || !self.causes(new).is_empty()
            }
            (old, new) => old != new,
        };
        let columns = old.columns.keys().chain(new.columns.keys()).filter(differs).cloned().collect();
        Difference { rows: self.rows(old, new), columns }
    }

    pub fn rows(&self, old: &Table, new: &Table) -> Rows {
        let (old, new) = match (&old.rows, &new.rows) {
            (None, None) => return Rows::Same,
            (None, Some(_)) => return Rows::Fewer,
            (Some(_), None) => return Rows::Other,
            (Some(old), Some(new)) => (old, new),
        };
        let is_steady = |term: &[Token]| self.causes(&text(term)).is_empty();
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
        as_the_agent(sql).filter(differs).collect()
    }

    /// Whether it is `x IN (SELECT y FROM t …)` or `EXISTS (SELECT y FROM t …)`, and `t` has only lost rows.
    fn only_loses_rows(&self, term: &[Token]) -> bool {
        let count = |word: &str| term.iter().filter(|token| token.is(word)).count();
        let Some(at) = term.iter().position(|token| token.is("IN") || token.is("EXISTS")) else {
            return false;
        };
        let is_column = |all: &[Token]| match all {
            [name] => name.name().is_some() && !name.is("NOT"),
            [_, dot, _] => dot.is("."),
            _ => false,
        };
        let is_tested = if term[at].is("IN") { is_column(&term[..at]) } else { at == 0 };
        let Some([select, query @ ..]) = inside_parentheses(&term[at + 1..]) else { return false };
        // An aggregate needs a call among the results, or one of these words.
        let results = &query[..query.iter().position(|token| token.is("FROM")).unwrap_or(0)];
        let is_plain = !results.iter().any(|token| token.is("("))
            && ["GROUP", "HAVING", "LIMIT", "ORDER", "LEFT", "RIGHT", "FULL", "EXCEPT"]
                .iter()
                .all(|word| count(word) == 0)
            && [count("SELECT"), count("FROM")] == [1, 1]
            && query.windows(2).all(|pair| !pair[0].is("IN") || pair[1].is("("));
        let sql = text(term);
        let has_only_lost =
            |name: &String| self.0[name].rows == Rows::Fewer && !reads_any(&sql, &self.0[name].columns);
        is_tested && select.is("SELECT") && is_plain && self.causes(&sql).iter().all(has_only_lost)
    }
}

/// The tables that `sql` reads as the agent sees them, in lower case.
fn as_the_agent(sql: &str) -> impl Iterator<Item = String> {
    let is_real = |schema: &str| schema.eq_ignore_ascii_case("unrestricted");
    let seen =
        stored_sources(sql).into_iter().filter(move |source| !source.schema.as_deref().is_some_and(is_real));
    seen.map(|source| source.name.to_ascii_lowercase())
}

fn reads_any(sql: &str, columns: &BTreeSet<String>) -> bool {
    let all: Vec<Token> = tokens(sql).collect();
    // These read columns without naming them: `*`, `NATURAL JOIN` and `IN table`.
    let reads_all = all.windows(2).any(|pair| {
        pair[1].is("*") && !pair[0].is("(") || pair[1].is("NATURAL") || pair[0].is("IN") && !pair[1].is("(")
    });
    let is_named =
        |token: &Token| token.name().is_some_and(|name| columns.contains(&name.to_ascii_lowercase()));
    !columns.is_empty() && (reads_all || all.iter().any(is_named))
}

fn text(term: &[Token]) -> String {
    term.iter().map(|token| token.text).collect::<Vec<_>>().join(" ")
}
