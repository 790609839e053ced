//! The tables that a policy names, which are all that it shows unless `access.tables` is `"all"`.

use std::collections::HashSet;

use shop_sql_config::{MAIN, Policy, TableAccess};
use shop_sql_sqlite::catalog::{Catalog, Kind};
use shop_sql_syntax::{no_schema, read, tree::TableName};

use super::{
    rule_sql::{enclosed, rule_sql},
    virtual_tables::names_in_arguments,
};

/// By name in lower case.
pub struct Admitted(Option<HashSet<String>>);

impl Admitted {
    pub fn by(policy: &Policy, catalog: &Catalog) -> Self {
        Self(match policy.table_access() {
            TableAccess::All => None,
            TableAccess::Named => Some(named(policy, catalog)),
            TableAccess::Listed => Some(policy.rules_by_table().into_keys().collect()),
        })
    }

    pub fn has(&self, table: &str) -> bool {
        self.0.as_ref().is_none_or(|names| names.contains(&table.to_ascii_lowercase()))
    }
}

fn named(policy: &Policy, catalog: &Catalog) -> HashSet<String> {
    let own = policy.attached_as.as_deref().unwrap_or(MAIN);
    // A bare name means the rule's own database, but in a named query it always means `main`.
    let read_by = |query: &str, bare: &str| -> Vec<String> {
        let is_own =
            |table: &TableName| table.database.as_deref().unwrap_or(bare).eq_ignore_ascii_case(own);
        certain_tables(query).into_iter().filter(is_own).map(|table| table.name).collect()
    };
    let rules = policy.tables.values().flat_map(|rules| rules.mask.values().chain(&rules.rows));
    let mut pending: Vec<String> = policy.tables.keys().cloned().collect();
    pending.extend(rules.flat_map(|rule| read_by(&format!("SELECT {}", enclosed(rule)), own)));
    pending.extend(policy.views.values().flat_map(|view| read_by(&rule_sql(&view.sql), own)));
    pending.extend(policy.queries.values().flat_map(|query| read_by(&query.sql, MAIN)));
    let (rules, mut named) = (policy.rules_by_table(), HashSet::new());
    while let Some(name) = pending.pop().map(|name| name.to_ascii_lowercase()) {
        let is_hidden = rules.get(&name).is_some_and(|rules| rules.hidden);
        match catalog.find(&name).filter(|_| named.insert(name) && !is_hidden) {
            Some(view) if view.kind == Kind::View => {
                pending.extend(
                    certain_tables(view.columns_and_query().1).into_iter().map(|table| table.name),
                );
            }
            // A full-text table is hidden unless its content is shown. Its triggers admit nothing, since they can write any table.
            Some(table) if matches!(table.kind, Kind::Virtual(_)) => {
                pending.extend(names_in_arguments(table))
            }
            _ => {}
        }
    }
    named
}

/// A query that the parser refuses names nothing.
fn certain_tables(query: &str) -> Vec<TableName> {
    read(query, &no_schema).map(|tree| tree.tables().cloned().collect()).unwrap_or_default()
}
