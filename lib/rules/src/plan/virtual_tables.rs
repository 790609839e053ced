//! Decides which virtual tables are shown. A virtual table can read other tables past their rules, or hold a copy of them.

use std::collections::BTreeSet;

use shop_sql_config::{Policy, TableRules};
use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind, SchemaObject, shadow_suffixes},
    connection::{GuardedConnection, SqlAuthor},
    error::Result,
};
use shop_sql_syntax::{
    create::{CreateVirtualTable, FullTextOptions},
    names::{is_rowid_name, mentioned_names, quote_name},
    no_schema, resolve_trigger,
};

use super::{
    admitted::{AdmittedTables, table_names_in_arguments},
    dependency_order::{DependencyNode, dependency_order},
    entries::VisibilityPlan,
    entry::Exposure,
    tables::{CandidateToShow, table_exposure},
};

/// Decides how much the agent sees of each virtual table among `candidates`.
///
/// Call this after the ordinary tables are decided, and before the views are. A view that a virtual table reads
/// would read the real tables, so every view must still count as hidden here.
pub fn decide_virtual_tables(
    connection: &GuardedConnection,
    catalog: &Catalog,
    policy: &Policy,
    candidates: &[CandidateToShow],
    plan: &mut VisibilityPlan,
) -> Result<()> {
    let mut tables = Vec::new();
    let mut nodes = Vec::new();
    for candidate in candidates {
        if let ObjectKind::Virtual(_) = candidate.object.kind {
            let reads = data_sources(candidate.object, catalog);
            nodes.push(DependencyNode { name: &candidate.object.name, names_read: reads });
            tables.push(*candidate);
        }
    }
    let is_sealing = policy.uses_sealed_copy();
    for position in dependency_order(&nodes) {
        let CandidateToShow { object: table, rules } = tables[position];
        let has_own_rules = rules.is_some_and(TableRules::withholds_part_of_table);
        let withheld_source =
            nodes[position].names_read.iter().find(|name| !is_shown_whole(plan, name));
        let exposure = match withheld_source {
            None => table_exposure(connection, table, rules)?,
            Some(_) if is_sealing && !has_own_rules && can_be_rebuilt(table, plan) => {
                Exposure::Rebuilt
            }
            Some(source) => Exposure::Hidden(format!(
                "derives from {source}, and the policy cannot restrict it"
            )),
        };
        plan.set_exposure(&table.name, exposure, table_names_in_arguments(table));
    }
    Ok(())
}

/// Whether the plan shows the table `name` exactly as it is stored.
fn is_shown_whole(plan: &VisibilityPlan, name: &str) -> bool {
    plan.entry(name).is_some_and(|entry| matches!(entry.exposure, Exposure::Whole))
}

/// What a full-text table's arguments say of its columns and its content. Returns `None` for any other table.
pub fn full_text_options(table: &SchemaObject) -> Option<FullTextOptions> {
    let ObjectKind::Virtual(module) = &table.kind else { return None };
    CreateVirtualTable::parse(&table.sql).full_text_options(module)
}

/// The error that reading `table` gives, if it is an FTS4 table that only the database's own program can uncompress.
pub fn missing_decompressor(
    table: &SchemaObject,
    connection: &GuardedConnection,
) -> Option<String> {
    let function = full_text_options(table)?.uncompress?;
    match connection.compile(SqlAuthor::Server, &format!("SELECT {}(NULL)", quote_name(&function)))
    {
        Ok(_) => None,
        Err(_) => Some(format!("unknown function: {function}()")),
    }
}

/// Whether the sealer can rebuild a full-text table from the copy. That needs each indexed column of the content
/// table to be in the copy, under the same row ids.
fn can_be_rebuilt(table: &SchemaObject, plan: &VisibilityPlan) -> bool {
    let Some(FullTextOptions { content: Some(content), content_rowid, columns, .. }) =
        full_text_options(table)
    else {
        return false;
    };
    let Some(entry) = plan.entry(&content).filter(|entry| entry.kind == ObjectKind::Table) else {
        return false;
    };
    let Some(restriction) = entry.restriction() else { return false };
    let rowid = content_rowid.unwrap_or_else(|| "rowid".into());
    let is_implicit_rowid = restriction.column_verdict(&rowid).is_none() && is_rowid_name(&rowid);
    let keeps_row_ids = is_implicit_rowid || restriction.shows_column_unmasked(&rowid);
    keeps_row_ids && !columns.iter().any(|column| restriction.hides_column(column))
}

/// The sorted names of the tables and views that a virtual table reads, or that triggers fill it from.
fn data_sources(table: &SchemaObject, catalog: &Catalog) -> Vec<String> {
    let mut names = table_names_in_arguments(table);
    if matches!(&table.kind, ObjectKind::Virtual(module) if module.starts_with("fts")) {
        let own_name = table.name.to_ascii_lowercase();
        for trigger in &catalog.triggers {
            if !mentioned_names(&trigger.sql).any(|name| name == own_name) {
                continue;
            }
            let used = tables_used_by_trigger(&trigger.sql);
            if used.iter().any(|name| name.eq_ignore_ascii_case(&own_name)) {
                names.extend(used);
            }
        }
    }
    let mut sources = BTreeSet::new();
    for source in names.iter().filter_map(|name| catalog.find(name)) {
        if source.name != table.name {
            sources.insert(source.name.clone());
        }
    }
    Vec::from_iter(sources)
}

/// The tables that a trigger reads or writes. If the trigger does not parse, every name in its text counts.
fn tables_used_by_trigger(trigger_sql: &str) -> Vec<String> {
    let Ok(steps) = resolve_trigger(trigger_sql, &no_schema) else {
        return mentioned_names(trigger_sql).collect();
    };
    let mut names = Vec::new();
    for step in &steps {
        names.extend(step.values_query.tables().map(|table| table.name.clone()));
        names.extend(step.written_table.clone());
    }
    names
}

/// The virtual tables whose module this server does not know to have shadow tables. Such a module may keep its
/// data in tables that look like any other.
pub fn virtual_tables_with_unknown_storage(catalog: &Catalog) -> Vec<&SchemaObject> {
    let has_unknown_storage = |kind: &ObjectKind| matches!(kind, ObjectKind::Virtual(module) if shadow_suffixes(module).is_empty());
    catalog.objects().iter().filter(|object| has_unknown_storage(&object.kind)).collect()
}

/// Whether `virtual_table` may keep its data in `table`. The only sign is a name that starts with the virtual table's and `_`.
pub fn may_be_storage_of(table: &SchemaObject, virtual_table: &SchemaObject) -> bool {
    let prefix = format!("{}_", virtual_table.name.to_ascii_lowercase());
    table.name.to_ascii_lowercase().starts_with(&prefix)
}

/// Whether the plan might withhold any data of `virtual_table`. The answer goes by the policy's text alone, since it
/// is needed before any virtual table has been decided.
pub fn may_be_withheld(
    virtual_table: &SchemaObject,
    catalog: &Catalog,
    policy: &Policy,
    admitted: &AdmittedTables,
) -> bool {
    let is_limited_by_policy = |name: &str| match policy.rules_for(name) {
        Some(rules) => rules.hidden || rules.withholds_part_of_table(),
        None => !admitted.contains(name),
    };
    if is_limited_by_policy(&virtual_table.name) {
        return true;
    }
    for source in data_sources(virtual_table, catalog) {
        let is_ordinary_table =
            catalog.find(&source).is_some_and(|table| table.kind == ObjectKind::Table);
        if is_limited_by_policy(&source) || !is_ordinary_table {
            return true;
        }
    }
    false
}
