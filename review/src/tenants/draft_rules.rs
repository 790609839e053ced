//! Writes the proposed ties into the draft of `policy init --tenant`, with a note wherever a rule
//! withholds rows from every tenant.

use std::collections::HashSet;

use shop_sql_messages::findings::{DraftTable, DraftedPolicy, related_tables_toml};
use shop_sql_rules::{
    plan::{column_of_table, full_text_options},
    tenants::{Tie, Ties},
};
use shop_sql_session::RealData;
use shop_sql_sqlite::{catalog::ObjectKind, error::Result};
use shop_sql_syntax::names::quote_if_needed;

use super::{
    proposal::{ProposedTie, TieProposals, propose_ties},
    real_columns::may_have_row,
};
use crate::{
    foreign_keys::{DeclaredForeignKey, ForeignKeyGraph},
    ownership::OwnershipSql,
};

/// Why a table is left out if no key leads from it to a tenant.
const REASON_UNRELATED: &str =
    "nothing ties it to a tenant. Show it only if all tenants may see all of it";

/// Gives each table of a draft policy a rule that shows only one tenant's rows, or else leaves the
/// table out. `tenant_column_name` names the column that holds a row's tenant id.
pub fn add_tenant_rules(
    draft: &mut DraftedPolicy,
    real: RealData,
    foreign_keys: &ForeignKeyGraph,
    tenant_column_name: &str,
) -> Result<()> {
    let proposals = propose_ties(real, foreign_keys, tenant_column_name)?;
    draft.tenant_type = proposals.variable_type.map(String::from);
    let needed_tables: HashSet<&str> =
        proposals.by_table.values().flat_map(ProposedTie::related_tables).collect();
    let shown_columns = ShownColumns::of(draft);
    for table in &mut draft.tables {
        table.is_needed_by_other_rules = needed_tables.contains(table.name.as_str());
        table.notes.extend(proposals.notes.get(&table.name).cloned());
        if let Some(ProposedTie::Column(column)) = proposals.by_table.get(&table.name)
            && let Some(variable_type) = proposals.variable_type
            && has_value_of_other_type(real, &table.name, column, variable_type)?
        {
            table.notes.push(format!(
                "Rows whose {column} is no {variable_type}, such as a BLOB, are withheld."
            ));
        }
        if let Some(proposal) = proposals.by_table.get(&table.name) {
            apply_proposal(table, proposal, &shown_columns);
        } else if !reads_only_tied_tables(real, &table.name, &proposals) {
            table.left_out = Some(REASON_UNRELATED.into());
            table.shared = true;
        }
    }
    Ok(())
}

/// Whether a tenant column holds a value, other than NULL, that no variable of this type can equal.
fn has_value_of_other_type(
    real: RealData,
    table: &str,
    column: &str,
    variable_type: &str,
) -> Result<bool> {
    let value = column_of_table(table, column);
    let sql_type = if variable_type == "string" { "TEXT" } else { "INTEGER" };
    // The `+` takes the affinity away, since a variable has none.
    may_have_row(real, table, &format!("{value} <> +CAST({value} AS {sql_type})"))
}

/// Whether `name` is a view, or a full-text table whose content is a table with a rule. Neither
/// needs a rule of its own.
fn reads_only_tied_tables(real: RealData, name: &str, proposals: &TieProposals) -> bool {
    let Some(stored) = real.catalog.find(name) else { return true };
    if stored.kind == ObjectKind::View {
        return true;
    }
    let content = full_text_options(stored).and_then(|options| options.content);
    let content = content.and_then(|name| real.catalog.find(&name));
    let proposal = content.and_then(|content| proposals.by_table.get(&content.name));
    proposal.is_some_and(|proposal| proposal.as_setting().is_some())
}

/// Writes the `proposal` for one table into its entry of the draft.
fn apply_proposal(table: &mut DraftTable, proposal: &ProposedTie, shown_columns: &ShownColumns) {
    match proposal {
        ProposedTie::Column(column) => table.tenant = Some(column.clone()),
        ProposedTie::ReferencedBy(referrers) => table.referenced_by.clone_from(referrers),
        ProposedTie::Follows { parents, optional_keys } => {
            table.follows.clone_from(parents);
            let readable_keys = optional_keys.iter().filter(|key| shown_columns.has_parent_of(key));
            let conditions: Vec<String> =
                readable_keys.map(|key| sql_key_is_null_or_parent_visible(key)).collect();
            if parents.len() + conditions.len() > 1 {
                table.notes.push(
                    "A row that also refers to a row which the tenant does not see is withheld."
                        .into(),
                );
            }
            if !conditions.is_empty() {
                table.rows = Some(conditions.join(" AND "));
            }
        }
        ProposedTie::OnlyOptionalKeys(keys) => {
            let mut conditions: Vec<String> =
                keys.iter().map(|key| sql_key_is_null_or_parent_visible(key)).collect();
            let null_tests: Vec<String> =
                keys.iter().map(|key| format!("({})", sql_key_is_null(key))).collect();
            conditions.push(format!("NOT ({})", null_tests.join(" AND ")));
            table.rows = Some(conditions.join(" AND "));
            table.shared = true;
            table.left_out = Some(
                "each of its keys is NULL in some rows, so none ties it. The filter below shows only \
                 the tenant's rows, but the server cannot prove that, and `shared` waives the proof"
                    .into(),
            );
        }
        ProposedTie::Unclear(reason) => table.left_out = Some(reason.clone()),
        ProposedTie::Unrelated(referrers) => {
            let mut reason = REASON_UNRELATED.to_owned();
            if !referrers.is_empty() {
                reason += &format!(
                    ". To show only the rows that the tenant uses, replace `shared` with \
                     referenced_by = {}",
                    related_tables_toml(referrers)
                );
            }
            table.left_out = Some(reason);
            table.shared = true;
        }
    }
}

/// Adds a note to each shown table of the draft that has rows which no tenant sees. `real` must be
/// read under the draft's rules.
pub fn note_rows_of_no_tenant(draft: &mut DraftedPolicy, real: RealData) -> Result<()> {
    let ties = Ties::decide(real.resolver(), real.policy)?;
    let ownership = OwnershipSql { real, ties: &ties };
    for table in draft.tables.iter_mut().filter(|table| table.left_out.is_none()) {
        let Some(has_no_owner) = ownership.belongs_to_no_tenant(&table.name) else { continue };
        if !may_have_row(real, &table.name, &has_no_owner)? {
            continue;
        }
        let note = match ties.tie_of(&table.name) {
            Some(Tie::Column { name, .. }) => format!(
                "Rows whose {name} is NULL are withheld. To show them to every tenant, write \
                 tenant = {{ column = {name:?}, null = \"shared\" }}."
            ),
            Some(Tie::Referrers(_)) => "Rows that no tenant's row refers to are withheld.".into(),
            _ => "Rows whose key is NULL, or leads to no tenant's row, are withheld.".into(),
        };
        table.notes.push(note);
    }
    Ok(())
}

/// The columns that a draft shows, each as its table's name and its own name in lower case.
struct ShownColumns(HashSet<(String, String)>);

impl ShownColumns {
    /// Collects the table and the name of each column that a drafted policy has not left out. The set
    /// is a copy, so it does not follow later changes to the draft.
    fn of(draft: &DraftedPolicy) -> Self {
        let mut shown = HashSet::new();
        for table in draft.tables.iter().filter(|table| table.left_out.is_none()) {
            for column in table.columns.iter().filter(|column| column.left_out.is_none()) {
                shown.insert((table.name.clone(), column.name.to_ascii_lowercase()));
            }
        }
        Self(shown)
    }

    /// Whether every column that a foreign key refers to is shown, so that a row filter can look the
    /// parent row up by them.
    fn has_parent_of(&self, key: &DeclaredForeignKey) -> bool {
        key.parent_columns()
            .all(|column| self.0.contains(&(key.parent_table.clone(), column.to_ascii_lowercase())))
    }
}

/// Writes the SQL condition that some column of a row's foreign key is NULL.
fn sql_key_is_null(key: &DeclaredForeignKey) -> String {
    let tests: Vec<String> =
        key.child_columns().map(|column| format!("{} IS NULL", quote_if_needed(column))).collect();
    tests.join(" OR ")
}

/// Writes the SQL condition that a row's foreign key is NULL, or refers to a row that the agent sees.
fn sql_key_is_null_or_parent_visible(key: &DeclaredForeignKey) -> String {
    let mut equalities = Vec::new();
    for pair in &key.column_pairs {
        let parent_value = column_of_table(&key.parent_table, &pair.parent_column);
        let child_value = column_of_table(&key.child_table, &pair.child_column);
        equalities.push(format!("{parent_value} = +{child_value}"));
    }
    format!(
        "({} OR EXISTS (SELECT 1 FROM {} WHERE {}))",
        sql_key_is_null(key),
        quote_if_needed(&key.parent_table),
        equalities.join(" AND ")
    )
}
