//! Computes the plan. Everything starts hidden, and each step shows only what it has understood.

use shop_sql_config::{Policy, TableRules};
use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind, SchemaObject},
    connection::GuardedConnection,
    error::Result,
    reserved::RESERVED_SCHEMA,
};

use super::{
    admitted::AdmittedTables,
    entries::VisibilityPlan,
    entry::Exposure,
    tables::{CandidateToShow, table_exposure},
    views::{decide_policy_views, decide_stored_views},
    virtual_tables::{
        decide_virtual_tables, may_be_storage_of, may_be_withheld,
        virtual_tables_with_unknown_storage,
    },
};

/// Why a table is hidden if the policy does not name it and leaves `access.tables` at its default.
const REASON_NOT_NAMED: &str = "not named in the policy";
/// The reason that a candidate has until it is decided. Only a definition that leads back to itself can meet it.
const REASON_UNDECIDED: &str = "is defined on itself";

/// Decides what `policy` lets the agent see of each table and view in `catalog`.
///
/// If the policy withholds anything, `connection` must have the file under the reserved schema name.
pub fn compute_plan(
    connection: &GuardedConnection,
    catalog: &Catalog,
    policy: &Policy,
) -> Result<VisibilityPlan> {
    let mut plan = VisibilityPlan::default();
    let admitted = AdmittedTables::from_policy(policy, catalog);
    let rules_by_table = policy.rules_by_table();
    let mut candidates = Vec::new();
    for object in catalog.objects() {
        let rules = rules_by_table.get(&object.name.to_ascii_lowercase()).copied();
        let reason = reason_to_hide_outright(object, rules, &admitted, policy, connection);
        plan.add_hidden(&object.name, object.kind.clone(), reason.unwrap_or(REASON_UNDECIDED));
        match reason {
            Some(REASON_NOT_NAMED) => plan.unnamed_table_count += 1,
            Some(_) => {}
            None => candidates.push(CandidateToShow { object, rules }),
        }
    }

    if connection.is_attached() {
        decide_tables(connection, catalog, policy, &admitted, &candidates, &mut plan)?;
        decide_virtual_tables(connection, catalog, policy, &candidates, &mut plan)?;
        decide_stored_views(connection, catalog, &candidates, &mut plan)?;
    } else {
        // The policy withholds nothing, so nothing can derive from withheld data.
        for candidate in candidates {
            plan.set_exposure(&candidate.object.name, Exposure::Whole, Vec::new());
        }
    }
    if connection.is_attached() || !policy.views.is_empty() {
        decide_policy_views(connection, catalog, policy, &mut plan)?;
        plan.sort_by_level();
    }
    Ok(plan)
}

/// Returns why a table or view is hidden whatever its definition says, or `None` if it may be shown.
/// `rules` are the policy's for `object`.
fn reason_to_hide_outright(
    object: &SchemaObject,
    rules: Option<&TableRules>,
    admitted: &AdmittedTables,
    policy: &Policy,
    connection: &GuardedConnection,
) -> Option<&'static str> {
    if rules.is_some_and(|rules| rules.hidden) {
        return Some("hidden by the policy");
    }
    if object.kind.is_internal() {
        return Some("internal to SQLite, and may hold any table's data");
    }
    if rules.is_none() && !admitted.contains(&object.name) {
        return match policy.access.tables {
            None => Some(REASON_NOT_NAMED),
            Some(_) => Some("not listed in the policy"),
        };
    }
    if connection.is_attached() && object.name.to_ascii_lowercase().contains(RESERVED_SCHEMA) {
        return Some("its name is reserved");
    }
    None
}

/// Decides how much the agent sees of each ordinary table among `candidates`.
fn decide_tables(
    connection: &GuardedConnection,
    catalog: &Catalog,
    policy: &Policy,
    admitted: &AdmittedTables,
    candidates: &[CandidateToShow],
    plan: &mut VisibilityPlan,
) -> Result<()> {
    let virtual_tables = virtual_tables_with_unknown_storage(catalog);
    for &CandidateToShow { object: table, rules } in candidates {
        if table.kind != ObjectKind::Table {
            continue;
        }
        // A table that has a section in the policy is shown as that section says, whoever may store data in it.
        let owner = match rules {
            Some(_) => None,
            None => virtual_tables.iter().find(|owner| may_be_storage_of(table, owner)),
        };
        let exposure = match owner {
            Some(owner) if may_be_withheld(owner, catalog, policy, admitted) => {
                Exposure::Hidden(format!("may hold the data of {}", owner.name))
            }
            _ => table_exposure(connection, table, rules)?,
        };
        plan.set_exposure(&table.name, exposure, Vec::new());
    }
    Ok(())
}
