//! What the agent sees under one policy.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use shop_sql_config::{Policy, TableAccess, TableRules, lookup};
use shop_sql_messages::review::{TableVerdict, Verdict};

/// By name in lower case.
pub type Sight = BTreeMap<String, Table>;

pub struct Table {
    pub name: String,
    pub kind: String,
    pub verdict: Verdict,
    pub rows: Option<String>,
    /// By name in lower case, with the name as it is spelt.
    pub columns: BTreeMap<String, (String, Verdict)>,
    /// The restricted tables that it is defined on.
    pub restricted_by: Vec<String>,
}

pub fn shown<'a>(sight: &'a Sight, key: &str) -> Option<&'a Table> {
    sight.get(key).filter(|table| !table.verdict.is_hidden())
}

impl Table {
    pub fn shown_column(&self, key: &str) -> Option<&Verdict> {
        self.columns.get(key).map(|(_, verdict)| verdict).filter(|verdict| !verdict.is_hidden())
    }

    fn of(table: &TableVerdict) -> Self {
        let columns = table.columns.iter().map(|column| {
            (column.name.to_ascii_lowercase(), (column.name.clone(), column.verdict.clone()))
        });
        Self {
            name: table.name.clone(),
            kind: table.kind.clone(),
            verdict: table.verdict.clone(),
            rows: table.rows.clone(),
            columns: columns.collect(),
            restricted_by: table.restricted_by.clone(),
        }
    }
}

pub fn from_plan(tables: &[TableVerdict]) -> Sight {
    tables.iter().map(|table| (table.name.to_ascii_lowercase(), Table::of(table))).collect()
}

/// What each policy states of every table and column that the database has or either policy names.
pub fn from_texts(policies: [&Policy; 2], stored: &[TableVerdict]) -> [Sight; 2] {
    // The old policy may have named more than it lists, which can only make a gain of what is none.
    [(policies[0], false), (policies[1], true)].map(|(policy, is_new)| {
        let mut sight = from_plan(stored);
        sight.retain(|_, table| !["shadow", "system"].contains(&table.kind.as_str()));
        for name in
            policies.iter().flat_map(|policy| policy.tables.keys().chain(policy.views.keys()))
        {
            let table = sight.entry(name.to_ascii_lowercase()).or_insert_with(|| Table {
                name: name.clone(),
                kind: "table".into(),
                verdict: Verdict::Visible,
                rows: None,
                columns: BTreeMap::new(),
                restricted_by: Vec::new(),
            });
            for rules in policies.iter().filter_map(|policy| policy.rules_for(name)) {
                for column in
                    rules.hide.iter().chain(rules.columns.iter().flatten()).chain(rules.mask.keys())
                {
                    table
                        .columns
                        .entry(column.to_ascii_lowercase())
                        .or_insert((column.clone(), Verdict::Visible));
                }
            }
        }
        let is_added_by = |policy: &Policy, name: &str| lookup(&policy.views, name).is_some();
        sight.retain(|name, _| {
            is_added_by(policy, name) || !policies.iter().any(|other| is_added_by(other, name))
        });
        for (name, table) in &mut sight {
            let rules = policy.rules_for(name);
            let is_named =
                is_new && !table.verdict.is_hidden() && policy.table_access() == TableAccess::Named;
            let is_listed = rules.is_some()
                || is_named
                || policy.table_access() == TableAccess::All
                || is_added_by(policy, name);
            state(table, rules.unwrap_or(&TableRules::default()), is_listed);
            // Without the keys, a change to any filter could reach a table that follows.
            if let Some(rules) = rules.filter(|rules| !rules.follows.0.is_empty()) {
                let all: Vec<_> = policy
                    .tables
                    .iter()
                    .map(|(name, own)| (name, &own.rows, &own.follows))
                    .collect();
                let digest =
                    BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{all:?}"));
                table.rows = Some(format!(
                    "({}\n) AND follows('{digest:x}')",
                    rules.rows.as_deref().unwrap_or("1")
                ));
            }
        }
        sight
    })
}

fn state(table: &mut Table, rules: &TableRules, is_listed: bool) {
    let hidden = || Verdict::hidden("hidden by the policy");
    table.verdict = if is_listed && !rules.hidden { Verdict::Visible } else { hidden() };
    table.rows.clone_from(&rules.rows);
    for (name, verdict) in table.columns.values_mut() {
        *verdict = match lookup(&rules.mask, name) {
            _ if rules.hides(name) => hidden(),
            Some(mask) => Verdict::Masked { mask: mask.clone() },
            None => Verdict::Visible,
        };
    }
}
