//! One table, view with rules or virtual table of the copy, and all that is needed to bring it up to date.

use shop_sql_rules::plan::Entry;
use shop_sql_sqlite::{connection::Connection, error::Result};

use super::{
    feed::{Feed, Rows},
    slices::{Slice, Slices},
};
use crate::pages::PageLog;

/// A table with fewer new rows than this keeps its statistics.
const FEW_ROWS: u64 = 100;

#[derive(Default)]
pub struct Unit {
    pub name: String,
    pub level: usize,
    pub reads_the_copy: bool,
    /// A virtual table can have several.
    pub tables: Vec<Slices>,
    /// The statement that builds a full-text index from those tables, and what it read.
    pub command: Option<(String, Slice)>,
    /// They are created once it has its rows.
    pub indexes: Vec<String>,
    /// A statement that copies the real table's b-trees as they are, if they will do.
    pub transfer: Option<String>,
    /// The statement under which its rows are written, and its final one, if they differ.
    pub statements: Option<[String; 2]>,
    /// Its rules read a virtual table, which can cache pages where nobody hears of them.
    pub depends_on_everything: bool,
    pub reads_the_clock: bool,
    pub is_filled: bool,
    has_chosen_cutting: bool,
    /// The moments of the database's log and of the copy's, up to which their changes have been noted.
    pub noted: [u64; 2],
    /// The rows that have come since it was analysed, and how many it takes to look again.
    new_rows: u64,
    enough_new_rows: u64,
}

impl Unit {
    pub fn of(entry: &Entry) -> Self {
        Self {
            name: entry.name.clone(),
            level: entry.level,
            reads_the_copy: !entry.reads.is_empty(),
            ..Self::default()
        }
    }

    /// Call once the tables that its rules read have their rows.
    pub fn choose_cutting(&mut self, connection: &Connection) -> Result<()> {
        let (false, [Slices { feed: Feed { target, rows: Rows::ByKey(keyed), .. }, .. }]) =
            (self.has_chosen_cutting, &mut self.tables[..])
        else {
            return Ok(());
        };
        keyed.choose_cutting(connection)?;
        self.has_chosen_cutting = true;
        if let Some(remover) = keyed.remover() {
            let columns = remover.key.0.iter().map(|part| part.name.clone()).collect();
            let feed = Feed { target: target.clone(), columns, rows: Rows::ByKey(remover.into()) };
            self.tables.insert(0, Slices::new(feed));
        }
        Ok(())
    }

    pub fn slices(&mut self) -> impl Iterator<Item = &mut Slice> {
        self.tables
            .iter_mut()
            .flat_map(|table| &mut table.all)
            .chain(self.command.iter_mut().map(|(_, slice)| slice))
    }

    pub fn make_stale(&mut self) {
        self.slices().for_each(|slice| slice.is_fresh = false);
    }

    /// Returns whether any slice is stale, or any difference waits to be written.
    pub fn note_changes(&mut self, logs: [&PageLog; 2]) -> bool {
        let since = std::mem::replace(&mut self.noted, logs.map(PageLog::now));
        self.slices().for_each(|slice| slice.note_changes(logs, since));
        let is_stale = self.slices().any(|slice| !slice.is_fresh);
        // A command changes the tables that it builds on, so they are all written again.
        if is_stale && self.command.is_some() {
            self.make_stale();
        }
        is_stale || self.is_waiting() || !self.is_filled
    }

    pub fn is_waiting(&self) -> bool {
        self.tables.iter().any(|table| table.waiting > 0)
    }

    pub fn write_differences(&mut self, connection: &Connection) -> Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.delete_the_gone(connection))?;
        for table in &mut self.tables {
            self.new_rows += table.insert_the_new(connection)?;
        }
        Ok(())
    }

    /// Whether it has grown so much that SQLite would plan by wrong figures.
    pub fn has_outgrown_its_statistics(&mut self, connection: &Connection) -> Result<bool> {
        let Some(table) =
            self.tables.last().filter(|_| self.new_rows > self.enough_new_rows.max(FEW_ROWS))
        else {
            return Ok(false);
        };
        self.enough_new_rows =
            connection.own_number(&format!("SELECT count(*) FROM {}", table.feed.target))? as u64
                / 2;
        let has_outgrown = self.new_rows >= self.enough_new_rows;
        self.new_rows *= u64::from(!has_outgrown);
        Ok(has_outgrown)
    }
}
