//! Virtual tables, which read other tables past the rules, or hold copies of them.

use std::collections::BTreeSet;

use shop_sql_config::{Policy, TableRules};
use shop_sql_sqlite::{
    catalog::{Catalog, Kind, Object, shadow_suffixes},
    connection::Connection,
    error::Result,
};
use shop_sql_syntax::{
    create::{FullText, VirtualTable},
    names::{is_rowid_name, mentioned},
    no_schema, read_trigger,
};

use super::{
    data::{Exposure, Plan},
    order::sources_first,
    tables::{self, Candidate},
};

/// Call after the ordinary tables are decided, and before the views are: through a virtual table
/// a view would read the real tables, so it counts as withheld here.
pub fn decide(
    connection: &Connection,
    catalog: &Catalog,
    candidates: &[Candidate],
    sealing: bool,
    plan: &mut Plan,
) -> Result<()> {
    let nodes: Vec<_> = candidates
        .iter()
        .map(|(table, _)| (table.name.as_str(), tables_behind(table, catalog)))
        .collect();
    for at in sources_first(&nodes) {
        let ((table, rules), (_, sources)) = (candidates[at], &nodes[at]);
        let is_whole = |source: &str| {
            plan.entry(source).is_some_and(|entry| matches!(entry.exposure, Exposure::Whole))
        };
        let exposure = match sources.iter().find(|source| !is_whole(source)) {
            Some(_)
                if sealing
                    && !rules.is_some_and(TableRules::reshapes)
                    && can_be_rebuilt(table, plan) =>
            {
                Exposure::Rebuilt
            }
            Some(source) => Exposure::Hidden(format!(
                "derives from {source}, and the policy cannot restrict it"
            )),
            None => tables::exposure(connection, table, rules)?,
        };
        plan.decide(&table.name, exposure, names_in_arguments(table));
    }
    Ok(())
}

/// What a full-text table's arguments say of its content. None for any other table.
pub fn full_text(table: &Object) -> Option<FullText> {
    let Kind::Virtual(module) = &table.kind else { return None };
    VirtualTable::of(&table.sql).full_text(module)
}

/// Whether everything that it reads of its content is in the copy, under the same row ids.
fn can_be_rebuilt(table: &Object, plan: &Plan) -> bool {
    let Some(FullText { content: Some(content), content_rowid, columns, .. }) = full_text(table)
    else {
        return false;
    };
    let Some(entry) = plan.entry(&content).filter(|entry| entry.kind == Kind::Table) else {
        return false;
    };
    let Some(restriction) = entry.restriction() else { return false };
    let rowid = content_rowid.unwrap_or_else(|| "rowid".into());
    let is_implicit = restriction.verdict(&rowid).is_none() && is_rowid_name(&rowid);
    (is_implicit || restriction.shows_as_is(&rowid))
        && columns.iter().all(|column| !plan.hides_column(&content, column))
}

/// The tables and views that a virtual table reads, or that triggers fill it from. Sorted.
fn tables_behind(table: &Object, catalog: &Catalog) -> Vec<String> {
    let mut names = names_in_arguments(table);
    if matches!(&table.kind, Kind::Virtual(module) if module.starts_with("fts")) {
        let own = table.name.to_ascii_lowercase();
        for trigger in catalog
            .triggers
            .iter()
            .filter(|trigger| mentioned(&trigger.sql).any(|name| name == own))
        {
            let named: Vec<String> = match read_trigger(&trigger.sql, &no_schema) {
                Ok(steps) => {
                    let read = steps
                        .iter()
                        .flat_map(|step| step.values.tables())
                        .map(|table| table.name.clone());
                    read.chain(steps.iter().filter_map(|step| step.target.clone())).collect()
                }
                Err(_) => mentioned(&trigger.sql).collect(),
            };
            if named.iter().any(|name| name.eq_ignore_ascii_case(&own)) {
                names.extend(named);
            }
        }
    }
    let found = names
        .iter()
        .filter_map(|name| catalog.find(name))
        .filter(|source| source.name != table.name);
    found.map(|source| source.name.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The names in a virtual table's arguments that could be tables which it reads.
pub fn names_in_arguments(table: &Object) -> Vec<String> {
    let stores_data =
        matches!(&table.kind, Kind::Virtual(module) if !shadow_suffixes(module).is_empty());
    VirtualTable::of(&table.sql).possible_tables(stores_data)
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
pub fn may_be_withheld(
    owner: &Object,
    catalog: &Catalog,
    policy: &Policy,
    is_admitted: &dyn Fn(&str) -> bool,
) -> bool {
    let has_limits = |name: &str| match policy.rules_for(name) {
        Some(rules) => rules.hidden || rules.reshapes(),
        None => !is_admitted(name),
    };
    let is_plain = |name: &str| catalog.find(name).is_some_and(|source| source.kind == Kind::Table);
    has_limits(&owner.name)
        || tables_behind(owner, catalog).iter().any(|name| has_limits(name) || !is_plain(name))
}
