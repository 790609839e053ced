//! Adds row filters to a draft policy for `policy init --tenant`, so that an agent sees the rows of
//! only one tenant.
//!
//! # Terms
//!
//! - A **tenant** is one of the parties whose data share the database, such as one customer.
//! - A **tenant column** holds the id of the tenant that its row belongs to. The user gives its name.
//! - A table **follows** a parent table if a row is visible only when the row that its foreign key
//!   refers to is visible.
//! - A table's ownership is **unclear** if it seems to refer to tenants' rows in a way that no declared
//!   foreign key shows. Its declared keys could then lead only to a row's author, and not to its owner.
//!
//! # What becomes of a table
//!
//! | The table | Its rules |
//! |---|---|
//! | Has a tenant column, or is the table of tenants that those columns refer to | `rows = "column = :tenant"` |
//! | Has unclear ownership, or has foreign keys that lead to such a table | Left out |
//! | Has foreign keys that lead to a table with a tenant column | Follows its parents |
//! | Any other | Left out |
//!
//! The first line that fits applies. A view gets no rule, since it reads the filtered tables.
//!
//! # What always holds
//!
//! 1. Every table that stays in the draft has a row filter or follows a parent.
//! 2. A table follows only tables that got their rules before it, so the rules have no circle.
//! 3. If a table has several such parents, each one that a row refers to must be visible. So a row that
//!    refers to two tenants shows to neither.
//!
//! # An example
//!
//! The tenant column is `org_id`. `projects.org_id` refers to `orgs.id`, so those two tables get
//! `org_id = :tenant` and `id = :tenant`. `tasks` has a foreign key to `projects`, and follows it.
//! `comments` has `owner_type` and `owner_id`, which can refer to any table, and is left out. Nothing
//! ties `countries` to a tenant, so it is left out for the reviewer to decide on.

mod following;
mod real_columns;
mod tenant_columns;
mod unclear_ownership;

use std::collections::HashSet;

use shop_sql_messages::findings::DraftedPolicy;
use shop_sql_session::RealData;
use shop_sql_sqlite::{catalog::ObjectKind, error::Result};
use shop_sql_syntax::names::quote_if_needed;

use self::{
    following::{FollowRuleWriter, can_be_followed, choose_keys_to_follow, with_descendant_tables},
    real_columns::read_real_columns,
    tenant_columns::{find_tenant_columns, tenant_variable_type},
    unclear_ownership::find_unclear_ownership,
};
use crate::foreign_keys::{DeclaredForeignKey, ForeignKeyGraph};

/// The name of the policy variable that holds the id of the tenant whose rows the agent may see.
pub const TENANT_VARIABLE: &str = "tenant";

/// Gives each table of a draft policy a rule that shows only one tenant's rows, or else leaves the
/// table out. `tenant_column_name` names the column that holds a row's tenant id.
pub fn add_tenant_filters(
    draft: &mut DraftedPolicy,
    real: RealData,
    foreign_keys: &ForeignKeyGraph,
    tenant_column_name: &str,
) -> Result<()> {
    let columns = read_real_columns(real)?;
    let tenant_columns = find_tenant_columns(&columns, foreign_keys, tenant_column_name);
    draft.tenant_type = tenant_variable_type(&tenant_columns).map(String::from);
    let with_tenant_column: HashSet<&str> = tenant_columns.keys().copied().collect();

    let mut usable_keys: Vec<&DeclaredForeignKey> = foreign_keys.keys.iter().collect();
    usable_keys.retain(|key| can_be_followed(key, real, &columns));
    usable_keys.retain(|key| !with_tenant_column.contains(key.child_table.as_str()));

    let owned_by_tenants = with_descendant_tables(with_tenant_column.clone(), &usable_keys);
    let why_unclear =
        find_unclear_ownership(&columns, foreign_keys, &with_tenant_column, &owned_by_tenants);
    let unclear = with_descendant_tables(why_unclear.keys().copied().collect(), &usable_keys);
    usable_keys.retain(|key| !unclear.contains(key.child_table.as_str()));

    let keys_to_follow = choose_keys_to_follow(with_tenant_column, usable_keys, &columns);
    let followed_tables: HashSet<&String> =
        keys_to_follow.values().flatten().map(|key| &key.parent_table).collect();
    let rule_writer = FollowRuleWriter::new(draft, &columns, foreign_keys);
    for table in &mut draft.tables {
        table.is_followed = followed_tables.contains(&table.name);
        let name = table.name.as_str();
        if real.catalog.find(name).is_none_or(|stored| stored.kind == ObjectKind::View) {
            continue;
        }
        if let Some(column) = tenant_columns.get(name) {
            table.rows = Some(format!("{} = :{TENANT_VARIABLE}", quote_if_needed(&column.name)));
        } else if let Some(keys) = keys_to_follow.get(name) {
            rule_writer.make_table_follow(table, keys);
        } else if let Some(reason) = why_unclear.get(name) {
            table.left_out = Some(reason.clone());
        } else if unclear.contains(name) {
            table.left_out = Some("belongs to a table that no key ties to a tenant".into());
        } else {
            let reason =
                "nothing ties it to a tenant. Show it only if all tenants may see all of it";
            table.left_out = Some(reason.into());
        }
    }
    Ok(())
}
