//! All the filtering tables of one connection, and what they need at the start of a statement and
//! at the end of a call.

use std::{cell::Cell, rc::Rc};

use shop_sql_sqlite::connection::ColumnDeclaration;

use crate::{filtering_table::FilteringTable, unsafe_lists::UnsafeListFinder};

/// The filtering tables of one connection: the virtual tables through which live hiding reads the
/// tables and views with rules.
pub struct FilteringTables {
    /// A filtering table for each table or view that needs one.
    pub(crate) filtering_tables: Vec<Rc<FilteringTable>>,
    /// The finder of each `IN` with a row value or a `COLLATE`, which a filtering table must not
    /// use to narrow its rows.
    pub(crate) unsafe_list_finder: UnsafeListFinder,
    /// Whether a statement of the current call may have an `IN` with a row value or a
    /// `COLLATE`. Every filtering table shares this flag.
    pub(crate) may_meet_unsafe_list: Rc<Cell<bool>>,
}

impl FilteringTables {
    /// Tells the filtering tables of the statement `sql`. Call this before each of the agent's
    /// statements is compiled.
    pub fn prepare_for_statement(&self, sql: &str) {
        let may_meet_one = !self.filtering_tables.is_empty()
            && self.unsafe_list_finder.statement_may_meet_unsafe_list(sql);
        // The flag stays set for the call, since SQLite may compile an earlier statement again.
        if may_meet_one {
            self.may_meet_unsafe_list.set(true);
        }
    }

    /// The declared type and the collation of a filtering table's column. SQLite's own look-up of those
    /// does not find such a table.
    pub fn column_declaration(
        &self,
        table_name: &str,
        column_name: &str,
    ) -> Option<ColumnDeclaration> {
        self.filtering_tables
            .iter()
            .find_map(|table| table.column_declaration(table_name, column_name))
    }

    /// Frees what the filtering tables have kept for one call. No statement of the agent's may be
    /// left.
    pub fn end_call(&self) {
        self.may_meet_unsafe_list.set(false);
        for filtering_table in &self.filtering_tables {
            filtering_table.forget_join_indexes();
        }
        // One filtering table's statement can hold the number of another filtering table's scan, so
        // all filtering tables must forget theirs together.
        if self.filtering_tables.iter().any(|filtering_table| filtering_table.has_too_many_scans())
        {
            for filtering_table in &self.filtering_tables {
                filtering_table.forget_scans();
            }
        }
    }
}
