//! Makes SQLite parse another schema than the file's own, without touching the file.
//!
//! # Terms
//!
//! - A **stand-in schema** is a list of `sqlite_schema` rows that SQLite can parse, and that point
//!   to the real tables' pages. `catalog` writes one for a file whose own schema SQLite would
//!   reject or misread.
//! - The **cookie** is the number in a database's header that changes whenever its schema does.
//! - The **substitute** is a small database in memory that holds only the stand-in schema.
//!
//! # How it works
//!
//! SQLite parses a schema once, and keeps it until the cookie changes. So a connection is first
//! shown the substitute, with the real file's cookie in its header, and parses that. It is then
//! shown the real file. The cookie is the same, so SQLite keeps the schema. The change counter
//! differs, so SQLite drops the substitute's pages from its cache.
//!
//! # What always holds
//!
//! The real file's cookie is compared with the stand-in's after the switch. If it differs, the
//! schema has changed meanwhile, and the opening fails with `DatabaseFault::Changed`.

use std::collections::{HashMap, HashSet};

use rusqlite::config::DbConfig;

use crate::{
    error::Result,
    storage::{DatabaseFiles, SubstituteDatabase},
};

/// The collation given to an index whose sort order only the database's own program knows. No
/// comparison has this collation, so SQLite can scan such an index but never seeks in it.
pub const UNKNOWN_ORDER_COLLATION: &str = "shop_sql_source_unknown_order";

/// The length of the header at the start of a SQLite database.
const HEADER_BYTES: usize = 100;
/// Where a database's header has the counter that each write transaction raises.
const CHANGE_COUNTER_OFFSET: usize = 24;
/// Where a database's header has the number of pages in the file.
const PAGE_COUNT_OFFSET: usize = 28;
/// Where a database's header has the number that changes whenever the schema does.
const SCHEMA_COOKIE_OFFSET: usize = 40;
/// Where a database's header has the version of the schema's format.
const SCHEMA_FORMAT_OFFSET: usize = 44;
/// Where a database's header has the number of its text encoding.
const ENCODING_OFFSET: usize = 56;
/// Where a database's header repeats the change counter, to show that its page count is valid.
const VERSION_VALID_FOR_OFFSET: usize = 92;
/// The version of the schema's format that SQLite gives a new database.
const LATEST_SCHEMA_FORMAT: u32 = 4;

/// A row of `sqlite_schema`.
#[derive(Clone)]
pub struct SchemaRow {
    /// The object's type in lower case: `table`, `index`, `view` or `trigger`.
    pub kind: String,
    /// The name of the table, index, view or trigger.
    pub name: String,
    /// The table that an index or a trigger belongs to. A table or a view has its own name here.
    pub table: String,
    /// The page at which the object's b-tree starts, or 0 if the object has no b-tree.
    pub root_page: i64,
    /// The object's `CREATE` statement. An index that a constraint made has none.
    pub sql: Option<String>,
}

/// A schema that SQLite parses in place of a file's own, with the facts about the file that are
/// needed to present it.
pub struct StandInSchema {
    /// The rows of `sqlite_schema` that SQLite is shown.
    pub rows: Vec<SchemaRow>,
    /// For each column that was given a built-in collation in place of one that SQLite lacks, the
    /// name of the original. The key is the table's and the column's name in lower case.
    pub foreign_collations: HashMap<(String, String), String>,
    /// The columns whose values a fork of SQLite may store in an encoded form, by table and column
    /// name in lower case.
    pub encoded_columns: HashSet<(String, String)>,
    /// The real file's schema cookie, the number that changes whenever its schema does.
    pub cookie: i64,
    /// The real file's text encoding, as `PRAGMA encoding` names it.
    pub encoding: String,
    /// The size of the real file's pages, in bytes.
    pub page_size: i64,
    /// The number of pages in the real database.
    pub page_count: i64,
}

impl StandInSchema {
    /// Builds the small database that SQLite is shown while it parses this schema. Its header makes
    /// it pass for another state of the real `files`, with the same schema.
    pub(super) fn to_substitute_database(
        &self,
        files: &DatabaseFiles,
    ) -> Result<SubstituteDatabase> {
        let mut start = self.serialize_as_database()?;
        let mut real_header = [0; HEADER_BYTES];
        files.database.read(&mut real_header, 0)?;
        let real_field = |offset: usize| {
            u32::from_be_bytes(std::array::from_fn(|byte| real_header[offset + byte]))
        };

        // A change counter other than the file's makes SQLite drop these pages from its cache.
        let change_counter = !real_field(CHANGE_COUNTER_OFFSET);
        // The rows name root pages up to the real file's last, so the substitute must seem as long.
        let page_size = self.page_size as u64;
        let page_count = (self.page_count as u64).max(start.len() as u64 / page_size);
        // The file's schema format is 0 while the only first page with a schema is still in the
        // log.
        let schema_format = match real_field(SCHEMA_FORMAT_OFFSET) {
            0 => LATEST_SCHEMA_FORMAT,
            format => format,
        };
        let encoding: u32 = match self.encoding.as_str() {
            "UTF-16le" => 2,
            "UTF-16be" => 3,
            _ => 1,
        };
        for (offset, value) in [
            (CHANGE_COUNTER_OFFSET, change_counter),
            (VERSION_VALID_FOR_OFFSET, change_counter),
            (PAGE_COUNT_OFFSET, page_count as u32),
            (SCHEMA_COOKIE_OFFSET, self.cookie as u32),
            (SCHEMA_FORMAT_OFFSET, schema_format),
            (ENCODING_OFFSET, encoding),
        ] {
            start[offset..offset + 4].copy_from_slice(&value.to_be_bytes());
        }
        Ok(SubstituteDatabase { first_bytes: start, length_bytes: page_count * page_size })
    }

    /// The bytes of a new database whose `sqlite_schema` table holds exactly this schema's rows.
    fn serialize_as_database(&self) -> Result<Vec<u8>> {
        let mut scratch = rusqlite::Connection::open_in_memory()?;
        scratch.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        scratch.execute_batch(&format!(
            "PRAGMA encoding = '{}'; PRAGMA page_size = {}",
            self.encoding, self.page_size
        ))?;
        let mut insert = scratch.prepare("INSERT INTO sqlite_schema VALUES (?, ?, ?, ?, ?)")?;
        // Setting `user_version` makes SQLite write the first page, even if there are no rows.
        scratch.execute_batch("BEGIN; PRAGMA user_version = 1")?;
        for row in &self.rows {
            insert.execute((&row.kind, &row.name, &row.table, row.root_page, &row.sql))?;
        }
        drop(insert);
        scratch.execute_batch("COMMIT")?;
        Ok(scratch.serialize("main")?.to_vec())
    }
}
