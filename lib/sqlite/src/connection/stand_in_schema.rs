//! Has SQLite parse another schema than the file's, without touching the file.
//!
//! SQLite reads a schema once, and keeps it until the header's cookie changes. So it is first shown a
//! small database with the other schema and the file's cookie, and then the file.

use std::collections::{HashMap, HashSet};

use rusqlite::config::DbConfig;

use crate::{
    error::Result,
    storage::{Disguise, Files},
};

/// For an index whose order only the database's own program knows. No comparison has this
/// collation, so SQLite can scan such an index and never seeks in it.
pub const UNKNOWN_ORDER: &str = "shop_sql_source_unknown_order";

const CHANGE_COUNTER: usize = 24;
const PAGE_COUNT: usize = 28;
const COOKIE: usize = 40;
const SCHEMA_FORMAT: usize = 44;
const ENCODING: usize = 56;
const VALID_FOR: usize = 92;

/// A row of `sqlite_schema`.
#[derive(Clone)]
pub struct SchemaRow {
    pub kind: String,
    pub name: String,
    pub table: String,
    pub root_page: i64,
    pub sql: Option<String>,
}

pub struct StandInSchema {
    pub rows: Vec<SchemaRow>,
    /// By table and column in lower case, the collation that a built-in one stands in for.
    pub foreign_collations: HashMap<(String, String), String>,
    /// By table and column in lower case, those of a type whose values a fork encodes.
    pub encoded_columns: HashSet<(String, String)>,
    pub cookie: i64,
    pub encoding: String,
    pub page_size: i64,
    pub page_count: i64,
}

impl StandInSchema {
    pub(super) fn disguise(&self, files: &Files) -> Result<Disguise> {
        let mut scratch = rusqlite::Connection::open_in_memory()?;
        scratch.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        scratch.execute_batch(&format!(
            "PRAGMA encoding = '{}'; PRAGMA page_size = {}",
            self.encoding, self.page_size
        ))?;
        let mut insert = scratch.prepare("INSERT INTO sqlite_schema VALUES (?, ?, ?, ?, ?)")?;
        scratch.execute_batch("BEGIN; PRAGMA user_version = 1")?;
        for row in &self.rows {
            insert.execute((&row.kind, &row.name, &row.table, row.root_page, &row.sql))?;
        }
        drop(insert);
        scratch.execute_batch("COMMIT")?;
        let mut start = scratch.serialize("main")?.to_vec();
        let mut real = [0; 100];
        files.database.read(&mut real, 0)?;
        let word = |at: usize| u32::from_be_bytes(std::array::from_fn(|byte| real[at + byte]));
        // The rows name pages up to the file's last.
        let pages = (self.page_count as u64).max(start.len() as u64 / self.page_size as u64);
        for (at, value) in [
            // Another count than the file's makes SQLite drop these pages from its cache.
            (CHANGE_COUNTER, !word(CHANGE_COUNTER)),
            (VALID_FOR, !word(CHANGE_COUNTER)),
            (PAGE_COUNT, pages as u32),
            (COOKIE, self.cookie as u32),
            // It is 0 while the only first page that has a schema is still in the log.
            (SCHEMA_FORMAT, Some(word(SCHEMA_FORMAT)).filter(|&format| format > 0).unwrap_or(4)),
            (
                ENCODING,
                ["UTF-8", "UTF-16le", "UTF-16be"]
                    .iter()
                    .position(|name| *name == self.encoding)
                    .unwrap_or(0) as u32
                    + 1,
            ),
        ] {
            start[at..at + 4].copy_from_slice(&value.to_be_bytes());
        }
        Ok(Disguise { start, length: pages * self.page_size as u64 })
    }
}
