//! Works out which tables and views `access.tables` admits. One that is not admitted is hidden.

use std::collections::HashSet;

use shop_sql_config::{MAIN_DATABASE_NAME, Policy, TableAccess};
use shop_sql_sqlite::catalog::{Catalog, ObjectKind, SchemaObject, shadow_suffixes};
use shop_sql_syntax::{create::CreateVirtualTable, no_schema, resolve_query, tree::TableName};

use super::rule_sql::{parenthesized_rule_sql, rule_sql};

/// The tables and views that `access.tables` lets the plan show, if nothing else hides them.
pub enum AdmittedTables {
    /// Every table and view is admitted.
    All,
    /// Only the tables and views with these lower-case names are admitted.
    Only(HashSet<String>),
}

impl AdmittedTables {
    /// Works out which tables and views of `catalog` the policy admits.
    pub fn from_policy(policy: &Policy, catalog: &Catalog) -> Self {
        match policy.table_access() {
            TableAccess::All => Self::All,
            TableAccess::Named => Self::Only(named_tables_and_their_sources(policy, catalog)),
            TableAccess::Listed => Self::Only(policy.rules_by_table().into_keys().collect()),
        }
    }

    /// Whether the table or view called `table`, in any letter case, is admitted.
    pub fn contains(&self, table: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&table.to_ascii_lowercase()),
        }
    }
}

/// The lower-case names of the tables and views that the policy names, and of all that their definitions read.
fn named_tables_and_their_sources(policy: &Policy, catalog: &Catalog) -> HashSet<String> {
    let rules_by_table = policy.rules_by_table();
    let mut pending = tables_named_in_policy(policy);
    let mut admitted = HashSet::new();
    loop {
        let Some(name) = pending.pop() else { return admitted };
        let name = name.to_ascii_lowercase();
        let Some(object) = catalog.find(&name) else { continue };
        let is_hidden = rules_by_table.get(&name).is_some_and(|rules| rules.hidden);
        let is_new = admitted.insert(name);
        if !is_new || is_hidden {
            continue;
        }
        match object.kind {
            ObjectKind::View => {
                let sources = tables_certainly_read(object.columns_and_query().1);
                pending.extend(sources.into_iter().map(|table| table.name));
            }
            // A full-text table is hidden unless its content is shown, so its content is admitted. Its triggers
            // admit nothing, since they can write any table.
            ObjectKind::Virtual(_) => pending.extend(table_names_in_arguments(object)),
            _ => {}
        }
    }
}

/// The tables and views of this database that have a section in the policy, or that a rule or a named query reads
/// as the agent sees them.
fn tables_named_in_policy(policy: &Policy) -> Vec<String> {
    let this_database = policy.attached_as.as_deref().unwrap_or(MAIN_DATABASE_NAME);
    let mut names: Vec<String> = policy.tables.keys().cloned().collect();
    let mut add_tables_read = |query: &str, default_database: &str| {
        for table in tables_certainly_read(query) {
            let database = table.database.as_deref().unwrap_or(default_database);
            if database.eq_ignore_ascii_case(this_database) {
                names.push(table.name);
            }
        }
    };
    // In a rule, a name without a database means the rule's own database. In a named query it always means `main`.
    for rules in policy.tables.values() {
        for rule in rules.mask.values().chain(&rules.rows) {
            add_tables_read(&format!("SELECT {}", parenthesized_rule_sql(rule)), this_database);
        }
    }
    for view in policy.views.values() {
        add_tables_read(&rule_sql(&view.sql), this_database);
    }
    for query in policy.queries.values() {
        add_tables_read(&query.sql, MAIN_DATABASE_NAME);
    }
    names
}

/// The tables that the parser finds in `query`. The list is empty if the query does not parse, so a doubt admits nothing.
fn tables_certainly_read(query: &str) -> Vec<TableName> {
    match resolve_query(query, &no_schema) {
        Ok(tree) => tree.tables().cloned().collect(),
        Err(_) => Vec::new(),
    }
}

/// The names in a virtual table's arguments that could be tables which the virtual table reads.
pub fn table_names_in_arguments(table: &SchemaObject) -> Vec<String> {
    let stores_data =
        matches!(&table.kind, ObjectKind::Virtual(module) if !shadow_suffixes(module).is_empty());
    CreateVirtualTable::parse(&table.sql).possible_tables(stores_data)
}
