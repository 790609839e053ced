//! The copy as the sealer keeps it between runs: its file, its connection and its slices.

use std::rc::Rc;

use shop_sql_config::Policy;
use shop_sql_rules::plan::PlannedDatabase;
use shop_sql_sqlite::{
    allowance,
    catalog::FilePlacement,
    connection::{GuardedConnection, ParsedSchema},
    error::Result,
    reserved::RESERVED_SCHEMA,
    storage::{COPY_PAGE_BYTES, DatabaseFiles, WritableFile},
};

use super::{
    fallbacks::Fallbacks,
    layout::{create_objects, hide_tables_that_are_not_copied},
    object::CopiedObject,
    schema_rows::PendingSchemaRows,
};
use crate::pages::{Draft, SourcePages};

/// How many rows of each index `ANALYZE` reads. Reading all would add a fifth to the sealing time.
const ROWS_ANALYSED: u32 = 100_000;
/// The most memory, in KiB, that SQLite's page cache for the copy may take.
const MAX_CACHE_KIB: u64 = 16 << 10;
/// Free pages in the copy are not worth a new copy until they take this many bytes.
const MIN_WASTED_BYTES: u64 = 1 << 20;

/// A copy of the visible data, with all that is needed to bring it up to date.
pub struct WorkingCopy {
    /// The connection to the source and the copy, and the plan of what the policy shows.
    pub planned: PlannedDatabase,
    /// The copy's file.
    pub draft: Rc<Draft>,
    /// The pages of the source database that the slices have read.
    pub source_pages: Rc<SourcePages>,
    /// The source database's schema when the plan was made.
    pub source_schema: ParsedSchema,
    /// The objects that have rows, each after those that its rules read.
    pub objects: Vec<CopiedObject>,
    /// Rows of the copy's `sqlite_schema` that have yet to be written.
    pub schema_rows: PendingSchemaRows,
    /// The dependency level whose tables have their loading statements in place of their final ones.
    pub loading_level: Option<usize>,
    /// Whether every slice has been read at least once.
    pub is_complete: bool,
    /// Whether the copy may hold half a change, or rows of a torn read, so that it must be dropped.
    pub is_unusable: bool,
}

impl WorkingCopy {
    /// Creates every table of the copy, without its rows.
    pub fn new(
        planned: PlannedDatabase,
        draft: Rc<Draft>,
        source_files: &DatabaseFiles,
        fallbacks: &mut Fallbacks,
    ) -> Result<Self> {
        let connection = &planned.connection;
        let source_pages = SourcePages::new(source_page_size(connection)?)?;
        source_pages.observe(source_files);
        configure_copy(connection, &planned.policy)?;
        let source_schema = ParsedSchema::read_from(connection)?;
        let mut schema_rows = PendingSchemaRows::default();
        let objects = connection.as_server(|| {
            allowance::run_without_cancel_check(|| {
                create_objects(&planned, &mut schema_rows, fallbacks)
            })
        })?;
        Ok(Self {
            planned,
            draft,
            source_pages,
            source_schema,
            objects,
            schema_rows,
            loading_level: None,
            is_complete: false,
            // The transaction that has created the tables is still open.
            is_unusable: true,
        })
    }

    /// Replaces the connection with a new one to the same copy. Returns false, and changes nothing,
    /// if the source database now has another schema or page size.
    pub fn reconnect(
        &mut self,
        connection: GuardedConnection,
        source_files: &DatabaseFiles,
    ) -> Result<bool> {
        let schema = ParsedSchema::read_from(&connection)?;
        if !schema.has_same_rows(&self.source_schema)
            || source_page_size(&connection)? != self.source_pages.page_bytes
        {
            return Ok(false);
        }
        self.source_pages.observe(source_files);
        configure_copy(&connection, &self.planned.policy)?;
        self.planned.connection = connection;
        self.source_schema = schema;
        hide_tables_that_are_not_copied(&self.planned, &self.objects)?;
        Ok(true)
    }

    /// Closes the source database's files, by replacing the connection with one to an empty database.
    pub fn disconnect(&mut self) -> Result<()> {
        self.planned.connection = GuardedConnection::open(
            &DatabaseFiles::from_static_bytes(&[]),
            FilePlacement::Main(None),
        )?;
        Ok(())
    }

    /// Whether any rule has read the clock, so that the copy goes out of date without a commit.
    pub fn reads_the_clock(&self) -> bool {
        self.objects.iter().any(|object| object.reads_the_clock)
    }

    /// Marks as stale every object whose rules read the clock. Each run starts with this.
    pub fn expire_objects_that_read_the_clock(&mut self) {
        for object in &mut self.objects {
            if object.reads_the_clock {
                object.mark_all_slices_stale();
            }
        }
    }

    /// Marks as stale the slices that depend on more than the pages which they remember. Call this
    /// whenever the source database may have changed.
    pub fn expire_what_pages_do_not_track(&mut self) {
        for object in &mut self.objects {
            for table in &mut object.tables {
                table.expire_pending_deletions();
            }
            if object.reads_a_virtual_table {
                object.mark_all_slices_stale();
            }
        }
    }

    /// The number of slices, in all tables, that need not be read again.
    pub fn count_fresh_slices(&self) -> usize {
        self.objects.iter().flat_map(CopiedObject::slices).filter(|slice| slice.is_fresh).count()
    }

    /// Whether more than an eighth of the copy is free pages, so that a new copy would be much smaller.
    pub fn has_much_free_space(&self) -> Result<bool> {
        let free_pages =
            self.planned.connection.query_number_as_server("PRAGMA main.freelist_count")? as u64;
        Ok(free_pages * COPY_PAGE_BYTES as u64 > (self.draft.length() / 8).max(MIN_WASTED_BYTES))
    }
}

fn source_page_size(connection: &GuardedConnection) -> Result<usize> {
    Ok(connection.query_number_as_server(&format!("PRAGMA {RESERVED_SCHEMA}.page_size"))? as usize)
}

/// Sets the pragmas under which the copy is written.
fn configure_copy(connection: &GuardedConnection, policy: &Policy) -> Result<()> {
    connection.allow_copying()?;
    let cache_kib = ((policy.limits.memory_mib << 10) / 4).min(MAX_CACHE_KIB);
    let settings = [
        format!("page_size = {COPY_PAGE_BYTES}"),
        "journal_mode = OFF".into(),
        // A row that is no longer visible must not stay in the copy's free space.
        "secure_delete = ON".into(),
        format!("max_page_count = {}", (policy.sealed.max_mib << 20) / COPY_PAGE_BYTES as u64),
        format!("cache_size = -{cache_kib}"),
        format!("analysis_limit = {ROWS_ANALYSED}"),
    ];
    for setting in settings {
        connection.execute_as_server(&format!("PRAGMA main.{setting}"))?;
    }
    Ok(())
}
