//! Collects findings.

use std::collections::BTreeSet;

use shop_sql_config::Policy;
use shop_sql_messages::findings::{Finding, FindingId, Findings};
use shop_sql_rules::plan::{Entry, Expand, Plan, rule_query};
use shop_sql_session::{AgentView, RealData};
use shop_sql_sqlite::{catalog::Catalog, connection::Connection};
use shop_sql_syntax::tree::Tree;

pub struct Examiner<'a> {
    pub real: RealData<'a>,
    pub agent: &'a AgentView,
    pub connection: &'a Connection,
    pub catalog: &'a Catalog,
    pub plan: &'a Plan,
    pub policy: &'a Policy,
    found: Vec<Finding>,
    pub sampled: BTreeSet<String>,
    pub failing: BTreeSet<String>,
}

/// What a finding is about, and which key of that table's rules is at fault.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub table: &'a str,
    pub column: Option<&'a str>,
    pub key: &'a [&'a str],
}

impl<'a> Place<'a> {
    pub fn table(table: &'a str, key: &'a [&'a str]) -> Self {
        Self { table, column: None, key }
    }

    pub fn column(table: &'a str, column: &'a str, key: &'a [&'a str]) -> Self {
        Self { table, column: Some(column), key }
    }
}

impl<'a> Examiner<'a> {
    pub fn new(real: RealData<'a>) -> Self {
        let RealData { agent, connection, catalog, plan, policy } = real;
        let (found, sampled, failing) = Default::default();
        Self { real, agent, connection, catalog, plan, policy, found, sampled, failing }
    }

    pub fn report(
        &mut self,
        id: FindingId,
        place: Place,
        risk: impl Into<String>,
        cure: impl Into<String>,
    ) {
        let is_policy_view = self.plan.entry(place.table).is_some_and(|entry| entry.is_policy_view);
        let key = match place.table {
            "*" => vec!["access", "tables"],
            view if is_policy_view => vec!["views", view],
            table => [&["tables", table], place.key].concat(),
        };
        self.found.push(Finding {
            id,
            table: place.table.into(),
            column: place.column.map(Into::into),
            risk: risk.into(),
            cure: cure.into(),
            key: key.into_iter().map(Into::into).collect(),
        });
    }

    /// A statement whose `WHERE` clause is this mask or filter, and whose first source is the entry's own.
    pub fn tree_of(&self, entry: &Entry, rule: &str) -> Option<Tree> {
        self.real.relations().tree(&rule_query(&entry.source(), rule), Expand::Nothing).ok()
    }

    /// One for each kind and subject.
    pub fn finish(mut self) -> Findings {
        self.found.sort_by(|a, b| (a.id, &a.table).cmp(&(b.id, &b.table)));
        self.found.dedup_by(|a, b| (a.id, &a.table, &a.column) == (b.id, &b.table, &b.column));
        let has_rule = |table: &String| {
            let has_own_sql = |entry: &Entry| {
                entry.is_policy_view
                    || entry.restriction().is_some_and(|own| own.rules().next().is_some())
            };
            self.plan.entry(table).is_some_and(has_own_sql)
        };
        Findings {
            has_failing_rule: self.failing.iter().any(has_rule),
            unnamed_tables: self.plan.unnamed_tables,
            found: self.found,
            sampled: Vec::from_iter(self.sampled),
            failing: Vec::from_iter(self.failing),
        }
    }
}
