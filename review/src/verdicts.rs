//! Says of each table and column whether a policy shows, masks or hides it. The result names hidden
//! things, so it is only for a reviewer and never for the agent.

use shop_sql_messages::review::{PolicyReview, PolicyVisibility, ReviewedColumn, ReviewedTable};
use shop_sql_rules::{
    plan::{Exposure, PlanEntry, VisibleTable},
    tenants::{Tie, Ties},
};
use shop_sql_session::RealData;
use shop_sql_sqlite::error::Result;

/// Lists what the policy does to every table, view and column, sorted by the table's name.
pub fn table_verdicts(real: RealData) -> Result<PolicyReview> {
    let ties = Ties::decide(real.resolver(), real.policy)?;
    let mut tables = Vec::new();
    for entry in real.plan.entries() {
        tables.push(verdict_on_table(real, &ties, entry)?);
    }
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    let mut warnings = Vec::new();
    let denied = real.plan.functions_that_could_leak().join(", ");
    if !denied.is_empty() {
        warnings.push(format!("a virtual table has rules, so these are denied too: {denied}"));
    }
    Ok(PolicyReview { tables, warnings })
}

/// Describes what the policy does to one table or view, with its row filter and its columns.
fn verdict_on_table(real: RealData, ties: &Ties, entry: &PlanEntry) -> Result<ReviewedTable> {
    let mut table = ReviewedTable {
        name: entry.name.clone(),
        kind: entry.kind.name().into(),
        verdict: PolicyVisibility::Visible,
        rows: None,
        follows: Vec::new(),
        referenced_by: Vec::new(),
        tenancy: None,
        restricted_by: Vec::new(),
        columns: verdicts_on_columns(real, entry)?,
    };
    if let Exposure::Hidden(reason) = &entry.exposure {
        table.verdict = PolicyVisibility::hidden(reason);
    }
    if entry.is_shown() {
        table.tenancy = describe_tenancy(ties, &entry.name);
        table.restricted_by.extend(entry.restricted_sources.iter().cloned());
    }
    if entry.restriction().is_some()
        && let Some(rules) = real.policy.rules_for(&entry.name)
    {
        table.rows = rules.expanded_row_filter().cloned();
        for parent in &rules.follows.0 {
            table.follows.push((parent.table.clone(), parent.columns.clone()));
        }
        for referrer in &rules.referenced_by.0 {
            table.referenced_by.push((referrer.table.clone(), referrer.columns.clone()));
        }
    }
    Ok(table)
}

/// Says in words how a table is tied to the tenant, or that it is shared. Returns `None` if it is neither.
fn describe_tenancy(ties: &Ties, table: &str) -> Option<String> {
    let Some(tie) = ties.tie_of(table) else {
        return ties.is_marked_shared(table).then(|| "shared by all tenants".into());
    };
    Some(match tie {
        Tie::OwnFile => "tied to the tenant by its file".into(),
        Tie::Column { name, shares_null: false } => format!("tied to the tenant by {name}"),
        Tie::Column { name, shares_null: true } => {
            format!("tied to the tenant by {name}, and shared by all tenants where that is NULL")
        }
        Tie::Parents(links) => {
            let parents: Vec<&str> = links.iter().map(|link| &*link.key.parent_table).collect();
            format!("tied to the tenant through {}", parents.join(" and "))
        }
        Tie::Referrers(links) => {
            let referrers: Vec<&str> = links.iter().map(|link| &*link.key.child_table).collect();
            format!("tied through {}, so several tenants can see one row", referrers.join(" or "))
        }
    })
}

/// Says of each column of one table or view whether the policy shows, masks or hides it.
fn verdicts_on_columns(real: RealData, entry: &PlanEntry) -> Result<Vec<ReviewedColumn>> {
    let mut columns = Vec::new();
    match &entry.exposure {
        Exposure::Hidden(_) => {
            for column in real.connection.stored_columns(&entry.name).unwrap_or_default() {
                let verdict = PolicyVisibility::hidden("its table is hidden");
                columns.push(ReviewedColumn { name: column.name, verdict });
            }
        }
        Exposure::Restricted(restriction) => {
            for (name, verdict) in &restriction.columns {
                columns.push(ReviewedColumn { name: name.clone(), verdict: verdict.clone() });
            }
        }
        Exposure::Whole | Exposure::Rebuilt | Exposure::View(_) => {
            for column in real.agent.columns_if_readable(&VisibleTable::from(entry))? {
                columns
                    .push(ReviewedColumn { name: column.name, verdict: PolicyVisibility::Visible });
            }
        }
    }
    Ok(columns)
}
