//! One pass over the copy, which reads every stale slice again and writes the differences.
//!
//! With `FillMethod::Direct` the whole pass is one transaction, and the copy is unusable until the
//! snapshot is confirmed at the end. With `FillMethod::Buffered` each slice is confirmed before its
//! rows are written, in short transactions. What is written then outlasts a later torn read.

use std::{collections::HashMap, mem, rc::Rc};

use shop_sql_sqlite::{
    allowance, connection::GuardedConnection, error::Result, storage::noting_clock_reads,
};
use shop_sql_syntax::names::quote_name;

use super::{
    differences::SliceContext,
    fallbacks::Fallbacks,
    object::CopiedObject,
    schema_rows::PendingSchemaRows,
    slices::{FillMethod, PageLogs},
    working_copy::WorkingCopy,
};

/// While a table is first filled from buffered slices, its rows are written whenever this many bytes wait.
const BATCH_BYTES: usize = 1 << 20;
/// The differences that wait to be written may take one part in this many of `limits.memory_mib`.
const MEMORY_PARTS: usize = 8;

/// How an update of the copy has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum UpdateOutcome {
    /// The copy holds exactly what the policy shows of the snapshot.
    UpToDate,
    /// The copy cannot be updated, as when its differences would not fit in memory.
    NeedsNewCopy,
}

/// Brings the copy up to date with the snapshot that its connection reads. `confirm_snapshot` must
/// fail if any read of that snapshot was torn.
pub fn update_copy(
    copy: &mut WorkingCopy,
    method: FillMethod,
    confirm_snapshot: &dyn Fn() -> Result<()>,
    fallbacks: &mut Fallbacks,
) -> Result<UpdateOutcome> {
    let connection = &copy.planned.connection;
    let is_one_transaction = method == FillMethod::Direct;
    if !is_one_transaction {
        allowance::run_without_cancel_check(|| connection.execute_as_server("COMMIT"))?;
    }
    copy.is_unusable = is_one_transaction;

    let (source_pages, draft) = (Rc::clone(&copy.source_pages), Rc::clone(&copy.draft));
    let mut update = CopyUpdate {
        connection,
        logs: PageLogs { source_pages: &source_pages.log, copy_pages: &draft.log },
        method,
        confirm_snapshot,
        max_pending_bytes: copy.planned.policy.limits.memory_bytes() as usize / MEMORY_PARTS,
        has_statistics: copy.is_complete,
        objects: &mut copy.objects,
        unwritten_sqlite_schema_rows: &mut copy.schema_rows,
        loading_level: &mut copy.loading_level,
        has_open_write: &mut copy.is_unusable,
    };
    let outcome = connection.as_server(|| -> Result<UpdateOutcome> {
        for number in 0..update.objects.len() {
            fallbacks.set_current_entry(copy.planned.plan.entry(&update.objects[number].name));
            let outcome = update.update_object(number)?;
            if outcome == UpdateOutcome::NeedsNewCopy {
                return Ok(outcome);
            }
        }
        fallbacks.set_current_entry(None);
        update.finish_schema()?;
        Ok(UpdateOutcome::UpToDate)
    })?;
    if outcome == UpdateOutcome::NeedsNewCopy {
        copy.is_unusable = true;
        return Ok(outcome);
    }
    if is_one_transaction {
        confirm_snapshot()?;
        allowance::run_without_cancel_check(|| connection.execute_as_server("COMMIT"))?;
    }
    copy.is_complete = true;
    copy.is_unusable = false;
    Ok(outcome)
}

/// The parts of a `WorkingCopy` that one update changes. Objects are named by their place in `objects`.
struct CopyUpdate<'a> {
    connection: &'a GuardedConnection,
    logs: PageLogs<'a>,
    method: FillMethod,
    confirm_snapshot: &'a dyn Fn() -> Result<()>,
    /// How much memory one table's unwritten differences may take.
    max_pending_bytes: usize,
    /// Whether `ANALYZE` has run on the copy in an earlier update.
    has_statistics: bool,
    objects: &'a mut [CopiedObject],
    unwritten_sqlite_schema_rows: &'a mut PendingSchemaRows,
    /// The dependency level whose tables have their loading statements in place of their final ones.
    loading_level: &'a mut Option<usize>,
    /// Whether a write transaction is open. The copy has no journal, so an error then ruins it.
    has_open_write: &'a mut bool,
}

impl<'a> CopyUpdate<'a> {
    /// Brings one table of the copy up to date. It reads again each slice (a range of the table's
    /// keys) whose source pages have changed, and writes the rows that differ into the copy.
    fn update_object(&mut self, number: usize) -> Result<UpdateOutcome> {
        self.objects[number].expire_slices_with_changed_pages(self.logs);
        if self.objects[number].is_up_to_date() {
            return Ok(UpdateOutcome::UpToDate);
        }
        // The object's rules must see the tables of lower levels under their final statements.
        if *self.loading_level != Some(self.objects[number].dependency_level) {
            self.set_loading_level(None)?;
        }
        self.objects[number].choose_slicing(self.connection)?;
        let method = match self.method {
            FillMethod::Direct => self.prepare_direct_filling(number)?,
            other => other,
        };
        for table in 0..self.objects[number].tables.len() {
            let outcome = self.read_stale_slices(number, table, method)?;
            if outcome == UpdateOutcome::NeedsNewCopy {
                return Ok(outcome);
            }
        }
        let object = &self.objects[number];
        if object.has_pending_differences() || !object.is_filled || object.full_text_index.is_some()
        {
            self.finish_object(number)?;
        }
        Ok(UpdateOutcome::UpToDate)
    }

    /// Empties an object's tables, and copies its b-trees whole if that is possible. Returns the
    /// method by which its slices must then be read.
    fn prepare_direct_filling(&mut self, number: usize) -> Result<FillMethod> {
        self.use_loading_statement(number)?;
        // A new virtual table has rows of its own. Without them, no rule that reads it would compile.
        for table in &self.objects[number].tables {
            if table.source.keyed_rows().is_none() {
                self.connection
                    .execute_as_server(&format!("DELETE FROM {}", table.source.target_table))?;
            }
        }
        let Some(transfer) = self.objects[number].transfer_statement.clone() else {
            return Ok(FillMethod::Direct);
        };
        // If both tables have the same indexes, SQLite copies those as they are too.
        self.create_indexes(number)?;
        self.connection.execute_as_server(&transfer)?;
        Ok(FillMethod::Transferred)
    }

    /// Reads the stale slices of one of an object's tables, in the order of their keys.
    fn read_stale_slices(
        &mut self,
        number: usize,
        table: usize,
        method: FillMethod,
    ) -> Result<UpdateOutcome> {
        let context = self.slice_context(number);
        let mut search_from = 0;
        while let Some(slice) = self.objects[number].tables[table].next_stale_slice(search_from) {
            search_from = slice;
            let object = &mut self.objects[number];
            let (fits_in_memory, has_read_the_clock) =
                noting_clock_reads(|| object.tables[table].read_slice(slice, &context, method));
            object.reads_the_clock |= has_read_the_clock;
            if !fits_in_memory? {
                return Ok(UpdateOutcome::NeedsNewCopy);
            }
            // Rows may be written early only if the one slice that is left has none in the copy yet.
            // Otherwise one of its old rows could hold a unique value that a new row needs.
            let sliced = &object.tables[table];
            let is_first_filling = !object.is_filled && object.full_text_index.is_none();
            let has_one_slice_left = slice + 2 == sliced.slices.len();
            let has_full_batch = sliced.pending_bytes > BATCH_BYTES.min(self.max_pending_bytes / 2);
            if is_first_filling && has_one_slice_left && has_full_batch {
                self.write_differences(number)?;
            }
        }
        Ok(UpdateOutcome::UpToDate)
    }

    fn slice_context(&self, number: usize) -> SliceContext<'a> {
        SliceContext {
            connection: self.connection,
            source_log: self.logs.source_pages,
            copy_log: self.objects[number].reads_the_copy.then_some(self.logs.copy_pages),
            confirm_snapshot: self.confirm_snapshot,
            max_pending_bytes: self.max_pending_bytes,
        }
    }

    /// Writes an object's differences, and then its indexes, its full-text index or its statistics.
    fn finish_object(&mut self, number: usize) -> Result<()> {
        self.write_differences(number)?;
        self.in_write_transaction(|update| {
            update.create_indexes(number)?;
            if update.objects[number].full_text_index.is_some() {
                update.build_full_text_index(number)
            } else if update.has_statistics {
                update.renew_statistics_if_outgrown(number)
            } else {
                Ok(())
            }
        })?;
        self.objects[number].is_filled = true;
        self.note_own_writes(number)
    }

    fn build_full_text_index(&mut self, number: usize) -> Result<()> {
        let (connection, context) = (self.connection, self.slice_context(number));
        let Some(index) = &mut self.objects[number].full_text_index else { return Ok(()) };
        // Reloading the schema makes the full-text table forget what it has cached of its shadow tables.
        self.unwritten_sqlite_schema_rows.redefine_tables(connection, &HashMap::new())?;
        index.pages_read.record_pages(&context, || {
            connection.execute_as_server(&index.build_statement)?;
            // A later rule may search the table.
            connection.flush_virtual_tables()
        })?;
        index.pages_read.is_fresh = true;
        Ok(())
    }

    fn renew_statistics_if_outgrown(&mut self, number: usize) -> Result<()> {
        let object = &mut self.objects[number];
        let has_outgrown = object.check_growth_since_analysis(self.connection)?;
        if has_outgrown {
            self.connection
                .execute_as_server(&format!("ANALYZE main.{}", quote_name(&object.name)))?;
            // A new schema version makes each worker read the statistics again.
            self.connection.reload_schema("main")?;
        }
        Ok(())
    }

    /// Gives every table its final statement, and analyses the copy if that has not been done.
    fn finish_schema(&mut self) -> Result<()> {
        self.set_loading_level(None)?;
        if self.has_statistics {
            return Ok(());
        }
        self.in_write_transaction(|update| {
            update.unwritten_sqlite_schema_rows.write_back(update.connection)?;
            update.connection.execute_as_server("ANALYZE main")
        })
    }

    fn write_differences(&mut self, number: usize) -> Result<()> {
        if !self.objects[number].has_pending_differences() {
            return Ok(());
        }
        self.use_loading_statement(number)?;
        self.in_write_transaction(|update| {
            update.objects[number].write_differences(update.connection)
        })?;
        self.note_own_writes(number)
    }

    /// Flushes an object's writes to the copy's file, so that the slices of later objects see those
    /// pages as changed. The object's own slices are not made stale by them.
    fn note_own_writes(&mut self, number: usize) -> Result<()> {
        self.connection.empty_page_cache(true)?;
        self.objects[number].changes_seen.copy_changes = self.logs.copy_pages.change_count();
        Ok(())
    }

    fn create_indexes(&mut self, number: usize) -> Result<()> {
        let statements = mem::take(&mut self.objects[number].pending_indexes);
        self.unwritten_sqlite_schema_rows.create_indexes(self.connection, statements)
    }

    /// Gives an object the `CREATE TABLE` statement under which its rows are written, if it has one.
    fn use_loading_statement(&mut self, number: usize) -> Result<()> {
        let object = &self.objects[number];
        match object.statements {
            Some(_) => self.set_loading_level(Some(object.dependency_level)),
            None => Ok(()),
        }
    }

    /// Gives the tables of one dependency level their loading statements, and all others their final
    /// ones. A whole level changes at once, since SQLite must parse the whole schema after each change.
    fn set_loading_level(&mut self, level: Option<usize>) -> Result<()> {
        let earlier_level = *self.loading_level;
        if earlier_level == level {
            return Ok(());
        }
        *self.loading_level = level;
        self.in_write_transaction(|update| {
            let mut new_statements = HashMap::new();
            for object in update.objects.iter() {
                let Some(statements) = &object.statements else { continue };
                if level == Some(object.dependency_level) {
                    new_statements.insert(object.name.as_str(), statements.for_loading.as_str());
                } else if earlier_level == Some(object.dependency_level) {
                    new_statements.insert(object.name.as_str(), statements.for_reading.as_str());
                }
            }
            update.unwritten_sqlite_schema_rows.redefine_tables(update.connection, &new_statements)
        })
    }

    /// Runs statements that write the copy, in the open write transaction or else in a new one. They
    /// read nothing of the source, so a commit of the owner's is no reason to stop them halfway.
    fn in_write_transaction(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        allowance::run_without_cancel_check(|| {
            if *self.has_open_write {
                return write(self);
            }
            *self.has_open_write = true;
            self.connection.execute_as_server("BEGIN")?;
            write(self)?;
            self.unwritten_sqlite_schema_rows.write_back(self.connection)?;
            self.connection.execute_as_server("COMMIT")?;
            *self.has_open_write = false;
            Ok(())
        })
    }
}
