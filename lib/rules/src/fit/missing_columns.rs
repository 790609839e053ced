//! Finds the names in a table's `columns` that the table lacks.
//!
//! Such a name shows nothing, so it can expose nothing, and the policy still fits. That lets a
//! policy list a column's old and new names while a migration renames it.

use std::collections::HashSet;

use shop_sql_config::Policy;
use shop_sql_ipc::problem::PolicyProblem;
use shop_sql_messages::findings::FitNotices;
use shop_sql_syntax::names::did_you_mean;

use crate::plan::{PlannedDatabase, RuleResolver};

/// The most missing columns that the operator is told of at once.
const MAX_NOTICES: usize = 20;

/// A name in a table's `columns` that the table lacks.
pub struct MissingColumn {
    /// The name of the table or view, as the database or the policy spells it.
    pub table: String,
    /// The name that the policy lists.
    pub column: String,
}

/// Lists each name in a table's `columns` that is no column of that table.
pub fn find_missing_columns(resolver: RuleResolver, policy: &Policy) -> Vec<MissingColumn> {
    let mut missing = Vec::new();
    for (name, rules) in &policy.tables {
        let (Some(listed), Some(entry)) = (&rules.columns, resolver.plan.entry(name)) else {
            continue;
        };
        let columns = resolver.column_names_before_rules(entry);
        // A table that cannot be read at all is hidden, and is reported as that.
        if columns.is_empty() {
            continue;
        }
        let existing: HashSet<String> =
            columns.iter().map(|name| name.to_ascii_lowercase()).collect();
        for column in listed.iter().filter(|name| !existing.contains(&name.to_ascii_lowercase())) {
            missing.push(MissingColumn { table: entry.name.clone(), column: column.clone() });
        }
    }
    missing
}

/// Gathers what the operator is told of a policy that fits the database.
pub fn notices_for_operator(planned: &PlannedDatabase) -> FitNotices {
    FitNotices {
        unnamed_tables: planned.plan.unnamed_table_count,
        missing_columns: missing_column_notices(planned.resolver(), &planned.policy),
    }
}

/// Words the first few missing columns for the operator, each with its key in the policy file.
fn missing_column_notices(resolver: RuleResolver, policy: &Policy) -> Vec<PolicyProblem> {
    let mut notices = Vec::new();
    for MissingColumn { table, column } in find_missing_columns(resolver, policy) {
        let Some(entry) = resolver.plan.entry(&table) else { continue };
        if notices.len() == MAX_NOTICES {
            break;
        }
        let columns = resolver.column_names_before_rules(entry);
        let nearest = did_you_mean(&column, columns.iter().map(String::as_str));
        notices.push(PolicyProblem {
            message: format!(
                "{table} has no column {column}, so that name shows nothing.{nearest}"
            ),
            key: policy.key_in_file(vec!["tables".into(), table, "columns".into()]),
        });
    }
    notices
}
