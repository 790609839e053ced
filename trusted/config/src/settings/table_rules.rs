//! A policy's rules for one table: which of its columns, values and rows the agent sees.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::tenant_column::TenantColumn;
use crate::related_tables::RelatedTables;

/// A policy's `[tables.NAME]` section, which says what the agent sees of one table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableRules {
    /// The description of the table that the schema tools give to the agent.
    pub description: Option<String>,
    /// Whether the whole table is hidden from the agent.
    pub hidden: bool,
    /// The columns of the table that are hidden from the agent.
    pub hide: Vec<String>,
    /// If given, the only columns of the table that the agent sees. All others are hidden.
    pub columns: Option<Vec<String>>,
    /// For each masked column, the SQL expression whose value the agent sees in the column's place.
    pub mask: BTreeMap<String, String>,
    /// For each column that has a note, the text that the schema tools give to the agent.
    pub notes: BTreeMap<String, String>,
    /// The table's row filter: an SQL condition that a row must meet for the agent to see it.
    pub rows: Option<String>,
    /// The parent tables whose row filters this table takes over: a row is visible only if the
    /// parent rows that it refers to are.
    pub follows: RelatedTables,
    /// The tables that refer to this one: a row is visible only if a visible row of one of them
    /// refers to it.
    pub referenced_by: RelatedTables,
    /// The column that says which tenant a row belongs to. Only the tenant's own rows are visible.
    pub tenant: Option<TenantColumn>,
    /// Whether every tenant may see the same rows of the table, so that it needs no tie to one.
    pub shared: bool,
    /// Other forms of the row filter, which are kept once the conditions of `tenant`, `follows` and
    /// `referenced_by` have been merged into `rows`. No policy file can set this field.
    #[serde(skip)]
    pub resolved_filter: Option<ResolvedRowFilter>,
}

/// Two more forms of a table's row filter, which are kept once the conditions of the table's keys
/// `tenant`, `follows` and `referenced_by` have been merged into that filter.
#[derive(Clone, Debug)]
pub struct ResolvedRowFilter {
    /// The table's `rows` as the policy file states it.
    pub stated_filter: Option<String>,
    /// The table's whole row filter, with each other table's filter written out on the real table.
    pub expanded_filter: String,
}

impl TableRules {
    /// Whether the table has `tenant`, `follows` or `referenced_by`, from which the server writes
    /// part of its row filter.
    pub fn has_key_conditions(&self) -> bool {
        self.tenant.is_some() || !self.follows.0.is_empty() || !self.referenced_by.0.is_empty()
    }

    /// The table's row filter as the policy file states it under `rows`.
    pub fn stated_row_filter(&self) -> Option<&String> {
        match &self.resolved_filter {
            Some(resolved) => resolved.stated_filter.as_ref(),
            None => self.rows.as_ref(),
        }
    }

    /// The table's whole row filter, with the conditions of its other keys written out.
    pub fn expanded_row_filter(&self) -> Option<&String> {
        match &self.resolved_filter {
            Some(resolved) => Some(&resolved.expanded_filter),
            None => self.rows.as_ref(),
        }
    }

    /// Whether the rules hide a column, mask a column or filter the rows of the table.
    pub fn withholds_part_of_table(&self) -> bool {
        // Every field is named here, so that a new kind of rule cannot be overlooked.
        let Self {
            hide,
            columns,
            mask,
            rows,
            follows,
            referenced_by,
            tenant,
            shared: _,
            hidden: _,
            description: _,
            notes: _,
            resolved_filter: _,
        } = self;
        !hide.is_empty()
            || columns.is_some()
            || !mask.is_empty()
            || rows.is_some()
            || !follows.0.is_empty()
            || !referenced_by.0.is_empty()
            || tenant.is_some()
    }

    /// Whether the rules hide this column, because `hide` lists it or `columns` leaves it out.
    pub fn hides_column(&self, column: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case(column));
        if is_in(&self.hide) {
            return true;
        }
        match &self.columns {
            Some(visible_columns) => !is_in(visible_columns),
            None => false,
        }
    }
}
