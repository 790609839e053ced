//! What the `-journal` file says of a rollback-mode database. A writer keeps the old versions of its
//! pages there, and deletes, empties or clears the journal when its transaction ends.

use std::{fs::File, io};

use shop_sql_ipc::supervision::{DatabaseFileKind, FileStamp};

use super::main_file::MainFile;
use crate::{
    error::Result,
    storage::{locks, supervisor_client::SupervisorClient},
    system,
};

/// Whether the journal was left by a writer that crashed, so that the main file may hold half a
/// transaction. This is SQLite's own test: the journal has a header, and no writer is at work.
pub fn is_hot(
    main_file: &File,
    journal: Option<FileStamp>,
    supervisor_client: &SupervisorClient,
) -> Result<bool> {
    let Some(journal) = journal else { return Ok(false) };
    if journal.size == 0 || locks::has_open_transaction(main_file)? {
        return Ok(false);
    }
    Ok(has_header(&supervisor_client.open_side_file(DatabaseFileKind::Journal, journal)?)?)
}

/// Whether the journal proves that a program which keeps its exclusive lock is between transactions.
///
/// A transaction ends by clearing the journal, after its last write to the main file. A cleared
/// journal that is older than that write was left by an owner that has since turned its journal off.
pub fn shows_no_transaction(
    main: &MainFile,
    journal: Option<FileStamp>,
    supervisor_client: &SupervisorClient,
) -> Result<bool> {
    let Some(journal) = journal else { return Ok(false) };
    let journal = supervisor_client.open_side_file(DatabaseFileKind::Journal, journal)?;
    if has_header(&journal)? {
        return Ok(false);
    }
    let status = system::status(&journal)?;
    Ok((status.st_mtime, status.st_mtime_nsec) >= main.modified())
}

fn has_header(journal: &File) -> io::Result<bool> {
    let mut first_byte = [0];
    system::read_at(journal, &mut first_byte, 0)?;
    Ok(first_byte != [0])
}
