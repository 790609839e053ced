//! A policy's rules for one table: which of its columns, values and rows the agent sees.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::follows::{FollowedParents, ResolvedRowFilter};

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
    pub follows: FollowedParents,
    /// Other forms of the row filter, which are kept once the parents' filters of `follows` have
    /// been merged into `rows`. No policy file can set this field.
    #[serde(skip)]
    pub resolved_follows: Option<ResolvedRowFilter>,
}

impl TableRules {
    /// The table's row filter as the policy file states it, without the filters of its parents.
    pub fn stated_row_filter(&self) -> Option<&String> {
        match &self.resolved_follows {
            Some(resolved) => resolved.stated_filter.as_ref(),
            None => self.rows.as_ref(),
        }
    }

    /// The table's whole row filter, with the filters of the parents that it follows written out.
    pub fn expanded_row_filter(&self) -> Option<&String> {
        match &self.resolved_follows {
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
            hidden: _,
            description: _,
            notes: _,
            resolved_follows: _,
        } = self;
        !hide.is_empty()
            || columns.is_some()
            || !mask.is_empty()
            || rows.is_some()
            || !follows.0.is_empty()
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
