//! Tells whether the database has changed, without understanding any of it.

use std::{fs::File, os::unix::fs::FileExt};

use shop_sql_ipc::supervision::{Interval, OTHER_PROGRAMS_LOCK_BYTES, Part, Stamp, Status};
use shop_sql_sandbox::file_locks::{self, Holder};

/// The offset of the byte in a database's header that is 2 in WAL mode.
const READ_VERSION: u64 = 19;
/// The offset of the bytes in a database's header that count its commits in rollback mode.
const CHANGE_COUNTER: u64 = 24;
/// The offset of the bytes in a WAL index's header that count the commits and the frames. The
/// header's checksums follow from the rows, so they are not read.
const COMMITS_AND_FRAMES: u64 = 8;

/// The stamps and the counters of a database's files. Two versions are equal only if the database
/// showed the same data at both moments.
///
/// A commit in WAL mode shows in the index only after the log's change time is set, so the times
/// alone could miss it.
#[derive(Default, PartialEq)]
pub struct Version(Vec<(Stamp, Option<[u8; 12]>)>);

impl Version {
    /// The version of the files whose `status` was read during `read`, and that `open` opens.
    /// None if later changes might not give another version.
    pub fn of(
        status: &Status,
        read: Interval,
        open: impl Fn(Part) -> Option<File>,
    ) -> Option<Self> {
        let main_file = open(Part::Database);
        if status.wal.is_none() && main_file.as_ref().is_some_and(has_log_elsewhere) {
            return None;
        }
        let mut files =
            vec![(status.database, main_file.and_then(|file| bytes_at(&file, CHANGE_COUNTER)))];
        // A program that only reads makes an empty log.
        if let Some(wal) = status.wal.filter(|wal| wal.size > 0) {
            files.push((wal, open(Part::Shm).and_then(|file| bytes_at(&file, COMMITS_AND_FRAMES))));
        }
        files.iter().all(|(stamp, _)| stamp.is_settled_at(read)).then_some(Self(files))
    }
}

/// Whether another program has this file open in WAL mode. With no log beside the file, that
/// program's commits go to one that cannot be seen.
fn has_log_elsewhere(main_file: &File) -> bool {
    bytes_at(main_file, READ_VERSION) == Some([2])
        && !matches!(file_locks::holder(main_file, OTHER_PROGRAMS_LOCK_BYTES), Ok(Holder::Nobody))
}

/// Some bytes of a header. Every later child inherits what this process has read, so it reads no
/// more than it must.
fn bytes_at<const COUNT: usize>(file: &File, offset: u64) -> Option<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    file.read_at(&mut bytes, offset).ok()?;
    Some(bytes)
}
