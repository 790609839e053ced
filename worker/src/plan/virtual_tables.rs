//! Virtual tables, which read other tables past the rules, or hold copies of them.

use std::collections::BTreeSet;

use shop_sql_lexer::sources::sources;
use shop_sql_wire::policy::{Policy, TableAccess};

use super::{
    data::{Exposure, Plan},
    order::sources_first,
    tables::{self, Candidate},
};
use crate::{
    catalog::{Catalog, Kind, Object, shadow_suffixes},
    connection::Connection,
    error::Result,
};

/// Call after the ordinary tables are decided, and before the views are: through a virtual table
/// a view would read the real tables, so it counts as withheld here.
pub fn decide(
    connection: &Connection,
    catalog: &Catalog,
    candidates: &[Candidate],
    plan: &mut Plan,
) -> Result<()> {
    let nodes: Vec<_> =
        candidates.iter().map(|(table, _)| (table.name.as_str(), tables_behind(table, catalog))).collect();
    for at in sources_first(&nodes) {
        let ((table, rules), (_, sources)) = (candidates[at], &nodes[at]);
        let is_whole =
            |source: &str| plan.entry(source).is_some_and(|entry| matches!(entry.exposure, Exposure::Whole));
        let exposure = match sources.iter().find(|source| !is_whole(source)) {
            Some(source) => {
                Exposure::Hidden(format!("derives from {source}, and the policy cannot restrict it"))
            }
            None => tables::exposure(connection, table, rules)?,
        };
        plan.decide(&table.name, exposure, BTreeSet::new());
    }
    Ok(())
}

/// The tables and views that a virtual table reads, or that triggers fill it from. Sorted.
fn tables_behind(table: &Object, catalog: &Catalog) -> Vec<String> {
    let mut names = names_in_arguments(table);
    if matches!(&table.kind, Kind::Virtual(module) if module.starts_with("fts")) {
        for trigger in &catalog.triggers {
            let named = sources(&trigger.sql);
            if named.iter().any(|source| source.name.eq_ignore_ascii_case(&table.name)) {
                names.push(trigger.table.clone());
                names.extend(named.into_iter().map(|source| source.name.into_owned()));
            }
        }
    }
    let found = names.iter().filter_map(|name| catalog.find(name)).filter(|source| source.name != table.name);
    found.map(|source| source.name.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The names in a virtual table's arguments that could be tables which it reads.
fn names_in_arguments(table: &Object) -> Vec<String> {
    // The arguments of a module that stores data are its columns, apart from `content = table`.
    let stores_data = matches!(&table.kind, Kind::Virtual(module) if !shadow_suffixes(module).is_empty());
    let mut names = Vec::new();
    for argument in table.arguments() {
        let candidates = match argument.iter().position(|token| token.is("=")) {
            // FTS5 accepts any prefix of an option's name.
            Some(1) if "content".starts_with(&argument[0].text.to_ascii_lowercase()) => &argument[2..],
            _ if stores_data => &[],
            _ => &argument[..],
        };
        names.extend(candidates.iter().filter_map(|token| Some(token.name()?.into_owned())));
    }
    names
}

/// The virtual tables whose module may keep its data in tables that look like any other.
pub fn with_unknown_storage(catalog: &Catalog) -> Vec<&Object> {
    let is_unknown =
        |kind: &Kind| matches!(kind, Kind::Virtual(module) if shadow_suffixes(module).is_empty());
    catalog.objects().iter().filter(|object| is_unknown(&object.kind)).collect()
}

/// Such tables are told only by their prefix.
pub fn may_store_in(owner: &Object, table: &Object) -> bool {
    table.name.to_ascii_lowercase().starts_with(&format!("{}_", owner.name.to_ascii_lowercase()))
}

/// From the policy's words alone, since it is asked before any virtual table is decided.
pub fn may_be_withheld(owner: &Object, catalog: &Catalog, policy: &Policy) -> bool {
    let has_limits = |name: &str| match policy.rules_for(name) {
        Some(rules) => rules.hidden || rules.reshapes(),
        None => policy.access.tables == TableAccess::Listed,
    };
    let is_plain = |name: &str| catalog.find(name).is_some_and(|source| source.kind == Kind::Table);
    has_limits(&owner.name)
        || tables_behind(owner, catalog).iter().any(|name| has_limits(name) || !is_plain(name))
}
