//! Computes the plan. Everything starts hidden, and each step shows only what it has understood.

use shop_sql_config::Policy;
use shop_sql_sqlite::{
    catalog::{Catalog, Kind, Object},
    connection::Connection,
    error::Result,
    reserved::RESERVED_SCHEMA,
};

use super::{
    data::{Exposure, Plan},
    named::Admitted,
    tables, views, virtual_tables,
};

pub fn compute(connection: &Connection, catalog: &Catalog, policy: &Policy) -> Result<Plan> {
    let mut plan = Plan::default();
    let mut candidates = Vec::new();
    let (rules, admitted) = (policy.rules_by_table(), Admitted::by(policy, catalog));
    for object in catalog.objects() {
        let own_rules = rules.get(&object.name.to_ascii_lowercase()).copied();
        let reason = match own_rules {
            Some(rules) if rules.hidden => Some("hidden by the policy"),
            _ if object.kind.is_internal() => {
                Some("internal to SQLite, and may hold any table's data")
            }
            None if !admitted.has(&object.name) && policy.access.tables.is_none() => {
                plan.unnamed_tables += 1;
                Some("not named in the policy")
            }
            None if !admitted.has(&object.name) => Some("not listed in the policy"),
            _ if connection.is_attached() && has_reserved_name(object) => {
                Some("its name is reserved")
            }
            _ => None,
        };
        plan.add_hidden(
            &object.name,
            object.kind.clone(),
            reason.unwrap_or("is defined on itself"),
        );
        if reason.is_none() {
            candidates.push((object, own_rules));
        }
    }
    if !connection.is_attached() {
        // The policy withholds nothing, so nothing can derive from withheld data.
        for (object, _) in candidates {
            plan.decide(&object.name, Exposure::Whole, Vec::new());
        }
        if !policy.views.is_empty() {
            views::decide_policy_views(connection, catalog, policy, &mut plan)?;
            plan.sort_by_level();
        }
        return Ok(plan);
    }

    let of_kind = |wanted: fn(&Kind) -> bool| {
        candidates.iter().copied().filter(|(object, _)| wanted(&object.kind)).collect::<Vec<_>>()
    };
    let owners = virtual_tables::with_unknown_storage(catalog);
    for (table, rules) in of_kind(|kind| *kind == Kind::Table) {
        let owner = owners
            .iter()
            .find(|owner| rules.is_none() && virtual_tables::may_store_in(owner, table));
        let exposure = match owner {
            Some(owner)
                if virtual_tables::may_be_withheld(owner, catalog, policy, &|name| {
                    admitted.has(name)
                }) =>
            {
                Exposure::Hidden(format!("may hold the data of {}", owner.name))
            }
            _ => tables::exposure(connection, table, rules)?,
        };
        plan.decide(&table.name, exposure, Vec::new());
    }
    virtual_tables::decide(
        connection,
        catalog,
        &of_kind(|kind| matches!(kind, Kind::Virtual(_))),
        policy.seals(),
        &mut plan,
    )?;
    views::decide(connection, catalog, &of_kind(|kind| *kind == Kind::View), &mut plan)?;
    views::decide_policy_views(connection, catalog, policy, &mut plan)?;
    plan.sort_by_level();
    Ok(plan)
}

fn has_reserved_name(object: &Object) -> bool {
    object.name.to_ascii_lowercase().contains(RESERVED_SCHEMA)
}
