//! One state of the database's files, held still by a lock where SQLite's protocol allows, and
//! checked again afterwards where it does not.
//!
//! | Files found | What keeps a read consistent |
//! |---|---|
//! | Rollback mode | The shared lock at first, and after that the recheck: any write changes the file's times |
//! | A lock that its program never ends | The same recheck, once `check_at_rest` has passed |
//! | `-wal` and a `-shm` in use | SQLite's read marks in the `-shm` |
//! | `-wal` and an abandoned `-shm` | A lock that stops checkpoints, and the recheck of `LogMarks` |
//! | WAL mode, a side file missing | The recheck: only a checkpoint writes the database, and `Newcomers` holds those off |

use std::{
    cell::Cell,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    os::unix::fs::FileExt,
    rc::Rc,
    time::Duration,
};

use shop_sql_sandbox::descriptors;
use shop_sql_wire::supervision::{FileId, OtherFormat, Part, Stamp, Status};

use super::{
    broker::{Assumption, Broker},
    clock,
    files::{Contents, Files},
    locked_file::check_at_rest,
    locks::{SharedLock, is_locked},
    log_marks::LogMarks,
    newcomers::Newcomers,
    wal_index::{self, Indexed, WalIndex},
};
use crate::error::{DatabaseFault, Result, other_format};

const HEADER_BYTES: usize = 100;
/// The header byte that is 2 in WAL mode.
const READ_VERSION: usize = 19;
/// In rollback mode every commit changes these.
const CHANGE_COUNTER: Range<usize> = 24..28;

#[derive(Clone, PartialEq)]
pub enum Version {
    Sample,
    /// A sealed copy, by the digest of its bytes.
    Copy(u64),
    Files(Box<State>),
    /// The versions of the databases that a query joins.
    Several(Vec<Version>),
}

/// The header holds the change counter, and the index's header counts a live WAL's commits.
#[derive(Clone, PartialEq)]
pub struct State {
    status: Status,
    header: [u8; HEADER_BYTES],
    index_header: [u8; wal_index::HEADER_BYTES],
    in_wal_mode: bool,
    /// The files are old enough for their times to tell every later change apart.
    is_settled: bool,
}

/// What has happened since a connection last read the files.
#[derive(Clone, Copy, PartialEq)]
pub enum Since {
    Nothing,
    /// Only commits that SQLite notices by itself.
    Commits,
    /// The same, unless the file was overwritten by one with the same schema cookie.
    Writes,
}

pub struct Snapshot {
    files: Rc<Files>,
    file: Rc<File>,
    guard: Guard,
    state: State,
    /// The database's status from before its first page was read.
    before: libc::stat,
    /// Only WAL mode without a shared index needs this.
    newcomers: Option<Newcomers>,
    /// Only a log that is read by a private index needs these.
    log_marks: Option<LogMarks>,
    /// If the supervisor has yet to confirm the state.
    assumption: Option<Rc<Assumption>>,
    taken: Duration,
}

/// What keeps a read consistent, besides the recheck.
enum Guard {
    /// In rollback mode, `let_go_at` says when the lock ends, since the Unix epoch.
    Lock { lock: Rc<SharedLock>, let_go_at: Cell<Option<Duration>> },
    /// The file is as it was at an earlier look under the lock.
    Unchanged,
    /// Another program keeps the lock.
    AtRest,
    /// The bytes are in this process's memory.
    Private,
}

impl Snapshot {
    /// For a file on which no lock is to be had.
    pub(super) fn without_lock(file: Rc<File>, broker: &Broker) -> Result<Self> {
        let taken = clock::since_epoch();
        let (before, state) = State::read(&file, None, broker, taken)?;
        check_at_rest(&before, &state.status, state.in_wal_mode, broker)?;
        let wal = state
            .status
            .wal
            .filter(|_| state.in_wal_mode)
            .map(|stamp| broker.open_side_file(Part::Wal, stamp))
            .transpose()?;
        let wal = wal.map_or(Contents::ABSENT, Contents::on_disk);
        let log_marks = LogMarks::take(&wal, None, taken)?;
        let files =
            Files::new(Contents::on_disk(Rc::clone(&file)), wal, log_marks.end(), WalIndex::private(None));
        Ok(Self {
            files,
            file,
            guard: Guard::AtRest,
            state,
            before,
            newcomers: None,
            log_marks: Some(log_marks),
            assumption: None,
            taken,
        })
    }

    pub(super) fn inspect(lock: Rc<SharedLock>, broker: &Broker) -> Result<Self> {
        let taken = clock::since_epoch();
        let file = lock.file();
        let (mut before, mut state) = State::read(&file, Some(&lock), broker, taken)?;
        let status = state.status;
        let (mut wal, mut wal_index) = (Contents::ABSENT, WalIndex::private(None));
        let mut alone_at = Some(taken);
        if state.in_wal_mode
            && let Some(stamp) = status.wal
        {
            wal = Contents::on_disk(broker.open_side_file(Part::Wal, stamp)?);
            if let Some(stamp) = status.shm {
                wal_index = WalIndex::open(broker.open_side_file(Part::Shm, stamp)?)?;
                // Only now are checkpoints held off, and no page has been read yet.
                before = descriptors::status(&file)?;
                alone_at = None;
            }
        }
        if status.is_dot_locked && !wal_index.is_shared() {
            return Err(DatabaseFault::DotLocked.into());
        }
        state.index_header = wal_index.header()?;
        let newcomers =
            (state.in_wal_mode && !wal_index.is_shared()).then(|| Newcomers::new(status, alone_at));
        let log_marks = match newcomers {
            Some(_) => Some(LogMarks::take(&wal, wal_index.abandoned()?, taken)?),
            None => None,
        };
        let wal_end = log_marks.as_ref().map_or(u64::MAX, LogMarks::end);
        let files = Files::new(Contents::on_disk(Rc::clone(&file)), wal, wal_end, wal_index);
        let guard = Guard::Lock { lock, let_go_at: Cell::new(None) };
        Ok(Self { files, file, guard, state, before, newcomers, log_marks, assumption: None, taken })
    }

    /// The current state on the very `files` of an earlier one, if a connection to them can go on.
    pub fn resume(
        file: Rc<File>,
        files: Rc<Files>,
        earlier: &State,
        broker: &Broker,
    ) -> Result<Option<(Self, Since)>> {
        let taken = clock::since_epoch();
        if let Some(before) = earlier.status_if_unchanged(&file)? {
            // Only its name can have changed, or a side file have come. The query runs while the supervisor looks.
            let assumption = Some(broker.assume(earlier.status)?);
            let snapshot = Self {
                files,
                file,
                guard: Guard::Unchanged,
                state: earlier.clone(),
                before,
                newcomers: None,
                log_marks: None,
                assumption,
                taken,
            };
            return Ok(Some((snapshot, Since::Nothing)));
        }
        let lock = SharedLock::take(Rc::clone(&file))?;
        let (before, mut state) = State::read(&file, Some(&lock), broker, taken)?;
        let (status, is_shared) = (state.status, files.wal_index.is_shared());
        let side_files = |status: &Status| [status.wal, status.shm].map(|file| file.map(|file| file.id));
        if is_shared && !(side_files(&status) == side_files(&earlier.status) && files.wal_index.rejoin()?) {
            return Ok(None);
        }
        state.index_header = files.wal_index.header()?;
        let has_commits = match is_shared {
            true => state.index_header != earlier.index_header,
            false => !state.in_wal_mode && state.header[CHANGE_COUNTER] != earlier.header[CHANGE_COUNTER],
        };
        let is_written = (status.database, state.header) != (earlier.status.database, earlier.header);
        let since = match (has_commits, is_written) {
            _ if state.in_wal_mode != earlier.in_wal_mode || status.is_dot_locked && !is_shared => {
                return Ok(None);
            }
            _ if !files.database.suits_length(status.database.size) => return Ok(None),
            _ if state.is_settled && state == *earlier => Since::Nothing,
            (true, true) => Since::Writes,
            (_, false) if is_shared => Since::Commits,
            _ => return Ok(None),
        };
        let newcomers = (state.in_wal_mode && !is_shared).then(|| Newcomers::new(status, Some(taken)));
        let guard = Guard::Lock { lock, let_go_at: Cell::new(None) };
        Ok(Some((
            Self { files, file, guard, state, before, newcomers, log_marks: None, assumption: None, taken },
            since,
        )))
    }

    /// Fails if what has been read may be torn.
    pub fn recheck(&self, broker: &Broker) -> Result<()> {
        if let Some(newcomers) = &self.newcomers {
            newcomers.look(broker)?;
        }
        self.check_files(broker)
    }

    /// The same, in the middle of a long read.
    pub fn look_around(&self, broker: &Broker) -> Result<()> {
        if let Some(newcomers) = &self.newcomers {
            newcomers.make_room(broker)?;
        }
        self.check_files(broker)
    }

    fn check_files(&self, broker: &Broker) -> Result<()> {
        if let Some(assumption) = &self.assumption {
            broker.confirm(assumption)?;
        }
        if let Some(marks) = &self.log_marks {
            marks.check(&self.files.wal)?;
        }
        self.check_unwritten()
    }

    /// Only a live WAL's checkpoints may touch the file.
    fn check_unwritten(&self) -> Result<()> {
        let was_let_go_too_soon =
            |at: Duration| clock::since_epoch() >= at && !Stamp::of(&self.before).is_settled_at(at);
        let overwritten = match &self.guard {
            Guard::Private => false,
            Guard::Lock { let_go_at, .. } if let_go_at.get().is_some_and(was_let_go_too_soon) => true,
            _ => !self.is_shared() && was_written(&self.before, &descriptors::status(&self.file)?),
        };
        if overwritten { Err(DatabaseFault::Changed.into()) } else { Ok(()) }
    }

    /// None while the files are too young for their times to tell every later change apart.
    pub fn settled_version(&self) -> Option<Version> {
        self.state.is_settled.then(|| Version::Files(Box::new(self.state.clone())))
    }

    /// Changes with every commit, and not when a program merely opens the database. Call it once the
    /// transaction has begun.
    pub fn fingerprint(&self) -> Result<u64> {
        let State { status, header, index_header, .. } = &self.state;
        let mut hasher = DefaultHasher::new();
        let contents = |stamp: Stamp| (stamp.id.inode, stamp.size, stamp.changed);
        match status.wal {
            // A commit came between the look and the transaction, which may or may not see it.
            _ if self.files.wal_index.header()? != *index_header => self.taken.hash(&mut hasher),
            Some(_) if wal_index::has_commits(index_header) => index_header.hash(&mut hasher),
            wal => {
                let private_wal = wal.filter(|wal| wal.size > 0 && !self.is_shared());
                (contents(status.database), header, private_wal.map(contents)).hash(&mut hasher);
            }
        }
        Ok(hasher.finish())
    }

    pub(super) fn was_written_within(&self, time: Duration) -> bool {
        let status = &self.state.status;
        let last = status.wal.iter().chain([&status.database]).map(Stamp::changed_at).max();
        self.taken.saturating_sub(last.unwrap_or_default()) < time
    }

    /// Whether the owner's next commit can spoil a read, because no lock may hold that commit off for long.
    pub fn can_be_torn(&self) -> bool {
        match self.guard {
            Guard::Lock { .. } | Guard::Unchanged => !self.state.in_wal_mode,
            Guard::AtRest => true,
            Guard::Private => false,
        }
    }

    /// Whether its lock keeps the owner from committing.
    pub(super) fn holds_up_the_owner(&self) -> bool {
        matches!(self.guard, Guard::Lock { .. }) && !self.state.in_wal_mode
    }

    /// How long until any write would change the file's times.
    pub(super) fn settles_in(&self) -> Duration {
        let stamp = Stamp::of(&self.before);
        let now = clock::since_epoch();
        if stamp.is_settled_at(now) {
            Duration::ZERO
        } else {
            stamp.changed_at() + stamp.settling_time() - now
        }
    }

    pub(super) fn will_let_go_in(&self, time: Duration) {
        if let Guard::Lock { let_go_at, .. } = &self.guard {
            let_go_at.set(Some(clock::since_epoch() + time));
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        let status = &self.state.status;
        status.database.size + status.wal.map_or(0, |wal| wal.size)
    }

    /// The same state, in this process's memory.
    pub(super) fn into_private(self, broker: &Broker) -> Result<Self> {
        let wal = if self.state.in_wal_mode { self.files.wal.in_memory()? } else { Contents::ABSENT };
        let files =
            Files::new(self.files.database.in_memory()?, wal, self.files.wal_end, WalIndex::private(None));
        self.recheck(broker)?;
        Ok(Self { files, guard: Guard::Private, newcomers: None, log_marks: None, assumption: None, ..self })
    }

    /// Which of the log's frames the state has at least, if a live program keeps the log's index.
    pub(super) fn indexed(&self) -> Option<(FileId, Indexed)> {
        self.is_shared().then(|| (self.state.status.database.id, Indexed::of(&self.state.index_header)))
    }

    pub fn other_format(&self) -> OtherFormat {
        other_format::of(&self.state.header)
    }

    pub fn is_empty(&self) -> bool {
        self.state.status.database.size == 0
    }

    /// Whether a live program's WAL index is in use.
    pub fn is_shared(&self) -> bool {
        self.files.wal_index.is_shared()
    }

    /// The state to resume from, unless a connection would keep a private index and its lock.
    pub fn to_resume_from(&self) -> Option<State> {
        let is_plain = matches!(self.guard, Guard::Lock { .. } | Guard::Unchanged);
        (is_plain && (self.is_shared() || self.state.status.wal.is_none())).then(|| self.state.clone())
    }

    pub fn files(&self) -> Rc<Files> {
        Rc::clone(&self.files)
    }

    pub fn file(&self) -> Rc<File> {
        Rc::clone(&self.file)
    }

    /// In WAL mode, the lock that a rerun should keep.
    pub(super) fn lasting_lock(&self) -> Option<Rc<SharedLock>> {
        match &self.guard {
            Guard::Lock { lock, .. } if self.state.in_wal_mode => Some(Rc::clone(lock)),
            _ => None,
        }
    }
}

impl State {
    /// Without the index's header, and with the database's own status from before.
    fn read(
        file: &File,
        lock: Option<&SharedLock>,
        broker: &Broker,
        now: Duration,
    ) -> Result<(libc::stat, Self)> {
        let before = descriptors::status(file)?;
        let status = broker.status()?;
        if FileId::of(&before) != status.database.id {
            return Err(DatabaseFault::Changed.into());
        }
        let mut header = [0; HEADER_BYTES];
        // As SQLite does, ignore side files that an empty database has outlived.
        let is_empty = file.read_at(&mut header, 0)? == 0;
        // A dot-locking writer's journal looks hot, and recovering it would damage the file.
        if let Some(lock) = lock
            && !is_empty
            && !status.is_dot_locked
            && journal_is_hot(lock, status.journal, broker)?
        {
            return Err(DatabaseFault::HotJournal.into());
        }
        let in_wal_mode =
            !is_empty && (header[READ_VERSION] == 2 || status.wal.is_some_and(|wal| wal.size > 0));
        let is_settled = status.wal.iter().chain([&status.database]).all(|file| file.is_settled_at(now));
        Ok((before, Self { status, header, index_header: [0; _], in_wal_mode, is_settled }))
    }

    /// The file's own status, if this state is of a database without side files and the file is as it was then.
    fn status_if_unchanged(&self, file: &File) -> Result<Option<libc::stat>> {
        let Status { database, wal: None, shm: None, journal: None, is_dot_locked: false } = self.status
        else {
            return Ok(None);
        };
        if self.in_wal_mode || !self.is_settled {
            return Ok(None);
        }
        let now = descriptors::status(file)?;
        // A lock gives the same answer whether or not this worker has read the file before.
        if Stamp::of(&now) != database || is_locked(file)? {
            return Ok(None);
        }
        let mut header = [0; HEADER_BYTES];
        file.read_at(&mut header, 0)?;
        Ok((header == self.header).then_some(now))
    }

    /// Whether the files that it was read from are still the ones under the database's name.
    pub fn has_current_files(&self, broker: &Broker) -> bool {
        let ids = |status: &Status| (status.database.id, self.status.wal.and(status.wal).map(|wal| wal.id));
        broker.status().is_ok_and(|now| ids(&now) == ids(&self.status))
    }
}

/// Renaming another file over this one sets its change time too, but leaves it whole and readable.
fn was_written(before: &libc::stat, now: &libc::stat) -> bool {
    let contents = |file: &libc::stat| (file.st_size, file.st_mtime, file.st_mtime_nsec);
    let changed = |file: &libc::stat| (file.st_ctime, file.st_ctime_nsec);
    contents(before) != contents(now) || changed(before) != changed(now) && now.st_nlink >= before.st_nlink
}

/// SQLite's own test: the journal has a header, and no writer that it could belong to.
fn journal_is_hot(lock: &SharedLock, journal: Option<Stamp>, broker: &Broker) -> Result<bool> {
    let Some(journal) = journal.filter(|journal| journal.size > 0) else { return Ok(false) };
    if lock.writer_is_active()? {
        return Ok(false);
    }
    let mut first_byte = [0];
    broker.open_side_file(Part::Journal, journal)?.read_at(&mut first_byte, 0)?;
    Ok(first_byte != [0])
}
