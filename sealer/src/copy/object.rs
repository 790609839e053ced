//! One table, view with rules or virtual table of the copy.

use shop_sql_rules::plan::PlanEntry;
use shop_sql_sqlite::{connection::GuardedConnection, error::Result};

use super::{
    row_source::{RowSelection, RowSource},
    slices::{ChangeCounts, PageLogs, Slice, SlicedTable},
};

/// A table keeps its statistics until more rows than this have been inserted.
const MIN_ROWS_FOR_NEW_STATISTICS: u64 = 100;

/// A table, a view with rules or a virtual table of the copy, with all that is needed to update it.
#[derive(Default)]
pub struct CopiedObject {
    /// The object's name, which is the same in the source and in the copy.
    pub name: String,
    /// The object's dependency level. Its rules read only objects of lower levels.
    pub dependency_level: usize,
    /// Whether the object's rules read other tables of the copy.
    pub reads_the_copy: bool,
    /// The tables that hold the object's rows. A virtual table can have several shadow tables.
    pub tables: Vec<SlicedTable>,
    /// For a full-text table, how its index is built once `tables` have their rows.
    pub full_text_index: Option<FullTextIndex>,
    /// The `CREATE INDEX` statements that have yet to run. They wait until the table has its rows.
    pub pending_indexes: Vec<String>,
    /// For a table without rules, a statement that copies the source's b-trees as they are.
    pub transfer_statement: Option<String>,
    /// The table's two `CREATE TABLE` statements, if loading its rows needs another than reading them.
    pub statements: Option<TableStatements>,
    /// Whether the object or its rules read a virtual table. That can answer from its own cache, so
    /// the pages that a slice has read do not tell all that the slice depends on.
    pub reads_a_virtual_table: bool,
    /// Whether the object's rules have read the clock.
    pub reads_the_clock: bool,
    /// Whether all of the object's rows have been written at least once.
    pub is_filled: bool,
    /// How many page changes, of the source and of the copy, the slices have been compared with.
    pub changes_seen: ChangeCounts,
    has_chosen_slicing: bool,
    rows_inserted_since_analysis: u64,
    /// How many inserted rows it takes before the table's rows are counted again.
    inserted_rows_before_recount: u64,
}

/// The two `CREATE TABLE` statements of a table whose final one would alter or refuse its rows.
pub struct TableStatements {
    /// The statement under which rows are written. Its computed columns have no type.
    pub for_loading: String,
    /// The statement under which rules and workers read the table.
    pub for_reading: String,
}

/// The step that builds a full-text table's index in the copy.
pub struct FullTextIndex {
    /// The table's `rebuild` or `optimize` command, as an `INSERT` statement.
    pub build_statement: String,
    /// The pages that the statement has read, and whether they are unchanged.
    pub pages_read: Slice,
}

impl CopiedObject {
    /// The object for an entry of the plan, as yet without tables.
    pub fn for_entry(entry: &PlanEntry) -> Self {
        Self {
            name: entry.name.clone(),
            dependency_level: entry.dependency_level,
            reads_the_copy: !entry.tables_read.is_empty(),
            ..Self::default()
        }
    }

    /// Decides, the first time, how the object's table is divided into slices. That depends on
    /// SQLite's query plan, so the tables that its rules read must have their rows by then.
    pub fn choose_slicing(&mut self, connection: &GuardedConnection) -> Result<()> {
        if self.has_chosen_slicing {
            return Ok(());
        }
        let [table] = &mut self.tables[..] else { return Ok(()) };
        let RowSelection::ByKey(keyed_rows) = &mut table.source.selection else { return Ok(()) };
        keyed_rows.choose_slicing(connection)?;
        self.has_chosen_slicing = true;
        if let Some(deletions) = keyed_rows.deletion_finder() {
            let source = RowSource {
                target_table: table.source.target_table.clone(),
                columns: deletions.key.parts.iter().map(|part| part.name.clone()).collect(),
                selection: RowSelection::ByKey(deletions.into()),
            };
            self.tables.insert(0, SlicedTable::new(source));
        }
        Ok(())
    }

    /// The slices of all the object's tables, and the one of its full-text index.
    pub fn slices(&self) -> impl Iterator<Item = &Slice> {
        let of_index = self.full_text_index.iter().map(|index| &index.pages_read);
        self.tables.iter().flat_map(|table| &table.slices).chain(of_index)
    }

    fn slices_mut(&mut self) -> impl Iterator<Item = &mut Slice> {
        let of_index = self.full_text_index.iter_mut().map(|index| &mut index.pages_read);
        self.tables.iter_mut().flat_map(|table| &mut table.slices).chain(of_index)
    }

    /// Has the next update read the whole object again.
    pub fn mark_all_slices_stale(&mut self) {
        for slice in self.slices_mut() {
            slice.is_fresh = false;
        }
    }

    /// Marks as stale each slice that has read a page which has changed since the last call.
    pub fn expire_slices_with_changed_pages(&mut self, logs: PageLogs) {
        let since = self.changes_seen;
        self.changes_seen = logs.change_counts();
        for slice in self.slices_mut() {
            if slice.is_fresh && slice.has_changed_pages(logs, since) {
                slice.is_fresh = false;
            }
        }
        // Building a full-text index changes the shadow tables, so all of them are written again.
        if self.full_text_index.is_some() && self.has_stale_slice() {
            self.mark_all_slices_stale();
        }
    }

    /// Whether the object has all its rows, no stale slice and no difference left to write.
    pub fn is_up_to_date(&self) -> bool {
        self.is_filled && !self.has_stale_slice() && !self.has_pending_differences()
    }

    fn has_stale_slice(&self) -> bool {
        self.slices().any(|slice| !slice.is_fresh)
    }

    /// Whether any slice has found rows to delete or insert that are not yet written.
    pub fn has_pending_differences(&self) -> bool {
        self.tables.iter().any(|table| table.pending_bytes > 0)
    }

    /// Writes every slice's differences. All deletions come first, since two rows can have swapped
    /// a unique value.
    pub fn write_differences(&mut self, connection: &GuardedConnection) -> Result<()> {
        for table in &mut self.tables {
            table.write_deletions(connection)?;
        }
        for table in &mut self.tables {
            self.rows_inserted_since_analysis += table.write_insertions(connection)?;
        }
        Ok(())
    }

    /// Returns whether half of the table's rows are newer than its statistics, so that SQLite would
    /// plan by wrong figures. If so, it starts counting anew, and the caller must run `ANALYZE`.
    pub fn check_growth_since_analysis(&mut self, connection: &GuardedConnection) -> Result<bool> {
        let Some(table) = self.tables.last() else { return Ok(false) };
        let threshold = self.inserted_rows_before_recount.max(MIN_ROWS_FOR_NEW_STATISTICS);
        if self.rows_inserted_since_analysis <= threshold {
            return Ok(false);
        }
        let rows = connection.query_number_as_server(&format!(
            "SELECT count(*) FROM {}",
            table.source.target_table
        ))?;
        self.inserted_rows_before_recount = rows as u64 / 2;
        let has_outgrown = self.rows_inserted_since_analysis >= self.inserted_rows_before_recount;
        if has_outgrown {
            self.rows_inserted_since_analysis = 0;
        }
        Ok(has_outgrown)
    }
}
