//! Tells from the main file's size and times whether anything has written it.

use std::{fs::File, io, ops::Range, rc::Rc, time::Duration};

use shop_sql_ipc::supervision::{ClockInterval, FileStamp};

use crate::system;

/// The first bytes of a database.
#[derive(Clone, Copy, Hash, PartialEq)]
pub struct DatabaseHeader(pub [u8; 100]);

impl DatabaseHeader {
    const READ_VERSION: usize = 19;
    const CHANGE_COUNTER: Range<usize> = 24..28;

    /// Reads the header. Bytes past the file's end are zeros.
    pub fn read(file: &File) -> io::Result<Self> {
        let mut header = Self([0; _]);
        system::read_at(file, &mut header.0, 0)?;
        Ok(header)
    }

    /// Whether the header marks the database as being in WAL mode.
    pub fn says_wal_mode(&self) -> bool {
        self.0[Self::READ_VERSION] == 2
    }

    /// The bytes that every commit changes in rollback mode.
    pub fn change_counter(&self) -> &[u8] {
        &self.0[Self::CHANGE_COUNTER]
    }
}

/// What a file's status says of writes since an earlier look.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// Nothing has written the file.
    None,
    /// The status is the same, but a write soon after the earlier look could have left it so.
    Unknown,
    /// The file's size or times have changed, so something may have written it.
    Seen,
}

/// The open main file, and its status from before a snapshot's first page was read.
pub struct MainFile {
    /// The open main file.
    pub file: Rc<File>,
    status: libc::stat,
    /// When the file's status was read.
    pub looked_at: ClockInterval,
}

impl MainFile {
    /// Reads the file's status.
    pub fn look_at(file: Rc<File>) -> io::Result<Self> {
        let start = system::since_epoch();
        let status = system::status(&file)?;
        let looked_at = ClockInterval { start, end: system::since_epoch() };
        Ok(Self { file, status, looked_at })
    }

    /// The file's inode, size and change time when its status was read.
    pub fn stamp(&self) -> FileStamp {
        FileStamp::from_stat(&self.status)
    }

    /// The modification time, in seconds and nanoseconds.
    pub fn modified(&self) -> (i64, i64) {
        (self.status.st_mtime, self.status.st_mtime_nsec)
    }

    /// Whether the file was old enough, when its status was read, that every later write changes
    /// that status.
    pub fn shows_later_writes(&self) -> bool {
        self.stamp().shows_writes_after(self.looked_at)
    }

    /// How long from now until every write would change the file's status.
    pub fn time_until_writes_show(&self) -> Duration {
        let (stamp, now) = (self.stamp(), system::since_epoch());
        if stamp.shows_writes_after(ClockInterval::at_moment(now)) {
            return Duration::ZERO;
        }
        stamp.changed_at() + stamp.time_resolution() - now
    }

    /// Compares the file's present size and times with those that were read earlier, to tell
    /// whether it has been written since.
    pub fn writes(&self) -> io::Result<Writes> {
        let (before, now) = (&self.status, system::status(&self.file)?);
        let has_other_contents =
            before.st_size != now.st_size || self.modified() != (now.st_mtime, now.st_mtime_nsec);
        let has_other_change_time =
            self.stamp().change_time != FileStamp::from_stat(&now).change_time;
        // Renaming another file over this one sets its change time too, but leaves it whole.
        let was_unlinked = now.st_nlink < before.st_nlink;
        if has_other_contents || (has_other_change_time && !was_unlinked) {
            Ok(Writes::Seen)
        } else if self.shows_later_writes() {
            Ok(Writes::None)
        } else {
            Ok(Writes::Unknown)
        }
    }
}
