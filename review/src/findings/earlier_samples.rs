//! What one search for findings has learnt from the rows of ordinary tables. `policy init` searches
//! again each time that it has left something out, and so need not read most tables again.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use shop_sql_rules::plan::Restriction;

use super::keys_and_copies::RealTableProfile;

/// The samples that a search keeps for the next one, by the names of their tables.
#[derive(Default)]
pub struct TableSamples {
    by_table: HashMap<String, Rc<TableSample>>,
    /// How much more memory the samples may take. A table that does not fit is simply read again.
    free_bytes: usize,
}

/// What was learnt from the rows of one ordinary table.
pub struct TableSample {
    /// The columns that were in a visible foreign key. A key's values are judged more leniently, so the
    /// sample holds only while these stay the same.
    pub foreign_key_columns: Vec<String>,
    /// The visible columns whose names and values gave no finding. It is empty if the table had a mask
    /// or a row filter, since the values were then not the stored ones.
    pub cleared_columns: HashSet<String>,
    /// How many columns were visible.
    pub shown_column_count: usize,
    /// Whether the table was too large for all its visible values to be judged.
    pub is_partial: bool,
    /// The profile of the real values, which no rule affects.
    pub profile: RealTableProfile,
}

impl TableSamples {
    /// Makes an empty collection, whose samples may take about `max_bytes` of memory.
    pub fn with_room_for(max_bytes: usize) -> Self {
        Self { by_table: HashMap::new(), free_bytes: max_bytes }
    }

    /// The sample of `table`, if it was taken while the table had these columns in foreign keys.
    pub(super) fn find(
        &self,
        table: &str,
        foreign_key_columns: &[String],
    ) -> Option<&Rc<TableSample>> {
        self.by_table.get(table).filter(|sample| sample.foreign_key_columns == foreign_key_columns)
    }

    /// Keeps the sample of `table`, if there is room for it.
    pub(super) fn keep(&mut self, table: &str, sample: Rc<TableSample>) {
        if let Some(free_bytes) = self.free_bytes.checked_sub(sample.profile.memory_bytes()) {
            self.free_bytes = free_bytes;
            self.by_table.insert(table.into(), sample);
        }
    }
}

impl TableSample {
    /// Whether judging the names and values that `rules` show would certainly give no finding.
    pub fn clears_all_shown_by(&self, rules: &Restriction) -> bool {
        // With fewer columns, the same amount of work can reach more rows of a large table.
        let would_read_same_rows =
            !self.is_partial || rules.shown_columns().count() == self.shown_column_count;
        would_read_same_rows
            && rules.masks_and_filter().count() == 0
            && rules.shown_columns().all(|(name, _)| self.cleared_columns.contains(name))
    }
}
