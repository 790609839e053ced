//! Runs work on a current snapshot of each of some databases. It waits for locks to end, and does
//! the work again until the snapshots are confirmed.

use std::{
    cell::Cell,
    mem::{self, Discriminant},
    rc::Rc,
    slice,
    time::Duration,
};

use shop_sql_ipc::supervision::{FileRefusal, NonSqliteFormat};

use super::{
    held::Snapshot,
    strategy::{ReadLimits, Strategy},
    taking::LockingOptions,
};
use crate::{
    allowance,
    error::{DatabaseFault, Error, Result},
    storage::{supervisor_client::SupervisorClient, timers::LockAlarm},
    system,
};

/// How long a read waits for a lock to end, or for a busy owner to pause.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// How long a rollback journal must look like a crashed writer's (a hot journal) before the read
/// fails. A running writer's journal looks the same while its transaction starts or ends.
const HOT_JOURNAL_WAIT: Duration = Duration::from_millis(100);
/// How long an open WAL database must lack its `-wal` file before the read fails. The file is also
/// absent for a moment while a program opens or closes the database.
const MISSING_LOG_WAIT: Duration = Duration::from_secs(1);
/// How long a file that looks damaged or empty is waited for, if `cp` may still be writing it.
const HALF_COPIED_WAIT: Duration = Duration::from_secs(1);
/// `cp` may still be writing a file that was written this recently.
const JUST_WRITTEN: Duration = Duration::from_millis(100);
/// An exclusive lock that lasts longer than this may be one that its program never ends.
const USUAL_COMMIT_TIME: Duration = Duration::from_millis(10);
/// This many reads are made even if they take longer than `MAX_WAIT`, while the call has time.
const MIN_READS: u32 = 4;
/// The longest sleep between two looks at a lock or a file that is being waited for.
const MAX_PAUSE: Duration = Duration::from_millis(5);

/// Runs `work` on a snapshot of one database. The first attempt uses `first`, if that is given.
pub fn on_one_snapshot<T>(
    supervisor_client: &SupervisorClient,
    limits: ReadLimits,
    first: Option<Snapshot>,
    mut work: impl FnMut(&Snapshot) -> Result<T>,
) -> Result<T> {
    Attempts::new(slice::from_ref(supervisor_client), limits, first)
        .run(|snapshots| work(&snapshots[0]))
}

/// Runs `work` on a snapshot of each of several databases.
pub fn on_snapshots<T>(
    supervisor_clients: &[SupervisorClient],
    limits: ReadLimits,
    work: impl FnMut(&[Snapshot]) -> Result<T>,
) -> Result<T> {
    Attempts::new(supervisor_clients, limits, None).run(work)
}

/// Sleeps before the next look at something that has been waited for this long.
pub fn pause_after(waited: Duration) {
    system::sleep((waited / 4 + Duration::from_micros(200)).min(MAX_PAUSE));
}

/// The attempts of one read so far. Times are on the monotonic clock.
struct Attempts<'a> {
    supervisor_clients: &'a [SupervisorClient],
    limits: ReadLimits,
    first_snapshot: Option<Snapshot>,
    started_at: Duration,
    /// How long the read had when it started. Waits end at four fifths of that, so that the error
    /// can name what was waited for.
    time_allowed: Duration,
    /// How many attempts had begun to read, and were discarded because another program wrote.
    spoilt_reads: u32,
    /// When an attempt was first discarded, because of a write or of a change time that was too
    /// recent to reveal the next write.
    first_spoilt_at: Option<Duration>,
    /// When the latest spoilt read ended, or else when the first attempt began.
    waiting_since: Duration,
    /// The kind of fault with which all the latest attempts have ended, and when the first of them
    /// ended.
    lasting_fault: Option<(Discriminant<DatabaseFault>, Duration)>,
    /// Whether another program has held its lock for longer than `USUAL_COMMIT_TIME`.
    has_met_lasting_lock: bool,
    /// The last attempt's snapshots, if none of their locks stops a commit. Those locks are kept
    /// until the next snapshots are taken, so that a checkpoint cannot spoil those in the same way.
    earlier_snapshots: Rc<[Snapshot]>,
    /// For each database, the buffer of an in-memory copy that was torn, kept for the next copy.
    copy_buffers: Vec<Vec<u8>>,
    latest: LatestAttempt,
}

/// What the decision to try again must know of the attempt that has just failed.
#[derive(Default)]
struct LatestAttempt {
    started_at: Duration,
    has_read: bool,
    is_last_resort: bool,
    /// Whether the most recent snapshots included one that the owner's next commit would spoil.
    was_exposed_to_commits: bool,
    was_just_written: bool,
}

impl<'a> Attempts<'a> {
    fn new(
        supervisor_clients: &'a [SupervisorClient],
        limits: ReadLimits,
        first: Option<Snapshot>,
    ) -> Self {
        Self {
            supervisor_clients,
            limits,
            first_snapshot: first,
            started_at: system::monotonic_time(),
            time_allowed: limits.deadline.time_left(),
            first_spoilt_at: None,
            waiting_since: system::monotonic_time(),
            spoilt_reads: 0,
            lasting_fault: None,
            has_met_lasting_lock: false,
            earlier_snapshots: Rc::default(),
            copy_buffers: Vec::new(),
            latest: LatestAttempt::default(),
        }
    }

    fn run<T>(mut self, mut work: impl FnMut(&[Snapshot]) -> Result<T>) -> Result<T> {
        loop {
            match self.attempt(&mut work) {
                Err(Error::DatabaseUnavailable(DatabaseFault::Changed)) => self.prepare_rerun()?,
                Err(Error::DatabaseUnavailable(fault)) => self.wait_out(fault)?,
                outcome => return outcome,
            }
        }
    }

    fn attempt<T>(&mut self, work: &mut impl FnMut(&[Snapshot]) -> Result<T>) -> Result<T> {
        self.latest = LatestAttempt {
            started_at: system::monotonic_time(),
            was_exposed_to_commits: self.latest.was_exposed_to_commits,
            ..LatestAttempt::default()
        };
        let snapshots = self.take_snapshots()?;
        let mut snapshots = self.refuse_young(snapshots)?;

        let strategy = Strategy::choose(&snapshots, self.limits, self.spoilt_reads);
        self.latest.has_read = true;
        self.latest.is_last_resort = strategy.is_last_resort;
        let locked_files =
            snapshots.iter().filter_map(|snapshot| snapshot.limit_lock_to(strategy.lock_time));
        let _alarm = LockAlarm::set(locked_files.collect(), strategy.lock_time);
        if strategy.copies_database {
            snapshots = self.copy_into_memory(snapshots)?;
        }
        self.copy_buffers.clear();

        let snapshots: Rc<[Snapshot]> = snapshots.into();
        if !snapshots.iter().any(Snapshot::is_spoilt_by_commits) {
            self.earlier_snapshots = Rc::clone(&snapshots);
        }
        work_and_confirm(&snapshots, self.supervisor_clients, work)
    }

    fn take_snapshots(&mut self) -> Result<Vec<Snapshot>> {
        // The previous attempt's locks are held until the new snapshots have taken theirs.
        let _previous_snapshots = mem::take(&mut self.earlier_snapshots);
        let options = LockingOptions {
            may_stop_commits: self.limits.may_stop_commits(),
            may_read_locked_file: self.has_met_lasting_lock,
        };
        let mut snapshots = Vec::from_iter(self.first_snapshot.take());
        for supervisor_client in &self.supervisor_clients[snapshots.len()..] {
            snapshots.push(Snapshot::take(supervisor_client, options)?);
        }
        self.latest.was_exposed_to_commits = snapshots.iter().any(Snapshot::is_spoilt_by_commits);
        for snapshot in &snapshots {
            let was_just_written = snapshot.was_written_within(JUST_WRITTEN);
            self.latest.was_just_written |= was_just_written;
            // `cp` empties its target first, and an empty file is a valid database.
            if was_just_written
                && snapshot.state.is_empty()
                && self.elapsed() < HALF_COPIED_WAIT.min(self.max_wait())
            {
                return Err(DatabaseFault::NotADatabase(NonSqliteFormat::Unknown).into());
            }
        }
        Ok(snapshots)
    }

    /// Returns the snapshots, unless a change time is too recent to confirm one of them. In that case
    /// it sleeps until the time is old enough, and fails so that they are taken again.
    fn refuse_young(&mut self, mut snapshots: Vec<Snapshot>) -> Result<Vec<Snapshot>> {
        let takes_no_risk = self.limits.streams_rows || self.spoilt_reads > 0;
        let is_young = |snapshot: &&Snapshot| {
            snapshot.is_too_young() || (takes_no_risk && snapshot.is_too_young_for_a_new_log())
        };
        let waits = snapshots
            .iter()
            .filter(is_young)
            .map(|snapshot| snapshot.main.time_until_writes_show());
        let Some(wait) = waits.max() else { return Ok(snapshots) };
        snapshots.retain(|snapshot| !snapshot.stops_commits());
        self.earlier_snapshots = snapshots.into();
        system::sleep(wait.min(self.usable_time().saturating_sub(self.elapsed())));
        Err(DatabaseFault::Changed.into())
    }

    fn copy_into_memory(&mut self, snapshots: Vec<Snapshot>) -> Result<Vec<Snapshot>> {
        self.copy_buffers.resize_with(snapshots.len(), Vec::new);
        let mut protected = Vec::new();
        for (number, mut snapshot) in snapshots.into_iter().enumerate() {
            if snapshot.is_spoilt_by_commits() {
                snapshot = snapshot.copy_into_memory(
                    &mut self.copy_buffers[number],
                    &self.supervisor_clients[number],
                )?;
            }
            protected.push(snapshot);
        }
        Ok(protected)
    }

    /// Counts an attempt that was discarded because the database may have changed under it. Fails if
    /// no further attempt should be made.
    fn prepare_rerun(&mut self) -> Result<()> {
        self.lasting_fault = None;
        let now = system::monotonic_time();
        let first_spoilt_at = *self.first_spoilt_at.get_or_insert(now);
        if self.latest.has_read {
            self.spoilt_reads += 1;
            self.waiting_since = now;
        }
        let attempt_time = now - self.latest.started_at;
        if self.latest.is_last_resort && attempt_time >= self.limits.lock_time {
            return Err(DatabaseFault::TooBusy.into());
        }
        let has_read_enough = self.spoilt_reads >= MIN_READS && now - first_spoilt_at >= MAX_WAIT;
        let has_waited_enough = now - self.waiting_since >= MAX_WAIT;
        let has_time_for_another = self.elapsed() < self.usable_time()
            && self.elapsed() + attempt_time < self.time_allowed;
        if has_time_for_another && !has_read_enough && !has_waited_enough {
            Ok(())
        } else if self.latest.was_exposed_to_commits {
            Err(DatabaseFault::TooBusy.into())
        } else {
            Err(DatabaseFault::Changed.into())
        }
    }

    /// Pauses, with no lock held, if `fault` may yet pass. Otherwise it fails with that fault.
    fn wait_out(&mut self, fault: DatabaseFault) -> Result<()> {
        self.earlier_snapshots = Rc::default();
        let now = system::monotonic_time();
        let since = match self.lasting_fault {
            Some((kind, since)) if kind == mem::discriminant(&fault) => since,
            _ => now,
        };
        self.lasting_fault = Some((mem::discriminant(&fault), since));
        let lasted = now - since;
        let wait = match fault {
            DatabaseFault::Locked | DatabaseFault::DotLocked => MAX_WAIT,
            DatabaseFault::HotJournal => HOT_JOURNAL_WAIT,
            DatabaseFault::LogMissing => MISSING_LOG_WAIT,
            DatabaseFault::Refused(_, FileRefusal::Emptied) => HALF_COPIED_WAIT,
            DatabaseFault::NotADatabase(_) | DatabaseFault::Damaged(_)
                if self.latest.was_just_written =>
            {
                HALF_COPIED_WAIT
            }
            _ => Duration::ZERO,
        };
        if lasted >= wait || self.elapsed() >= self.usable_time() {
            return Err(fault.into());
        }
        if matches!(fault, DatabaseFault::Locked) && lasted >= USUAL_COMMIT_TIME {
            self.has_met_lasting_lock = true;
        }
        pause_after(lasted);
        Ok(())
    }

    fn elapsed(&self) -> Duration {
        system::monotonic_time() - self.started_at
    }

    fn usable_time(&self) -> Duration {
        self.time_allowed * 4 / 5
    }

    fn max_wait(&self) -> Duration {
        MAX_WAIT.min(self.usable_time())
    }
}

/// Runs `work`, and gives its outcome only if every snapshot is confirmed afterwards. An error needs
/// that as much as a result does, since a torn read can cause either.
fn work_and_confirm<T>(
    snapshots: &Rc<[Snapshot]>,
    supervisor_clients: &[SupervisorClient],
    work: &mut impl FnMut(&[Snapshot]) -> Result<T>,
) -> Result<T> {
    let was_stopped = Rc::new(Cell::new(false));
    let outcome = allowance::run_with_cancel_check(
        check_for_torn_reads(snapshots, supervisor_clients, &was_stopped),
        || work(snapshots),
    );
    if was_stopped.get() {
        return Err(DatabaseFault::Changed.into());
    }
    for (snapshot, supervisor_client) in snapshots.iter().zip(supervisor_clients) {
        snapshot.confirm(supervisor_client)?;
    }
    match outcome {
        Err(Error::DatabaseUnavailable(DatabaseFault::NotADatabase(_))) => {
            Err(DatabaseFault::NotADatabase(snapshots[0].other_format()).into())
        }
        outcome => outcome,
    }
}

/// A function that SQLite calls now and then during the work. It returns true, and sets
/// `was_stopped`, as soon as a snapshot cannot be confirmed, since the rest would be in vain.
fn check_for_torn_reads(
    snapshots: &Rc<[Snapshot]>,
    supervisor_clients: &[SupervisorClient],
    was_stopped: &Rc<Cell<bool>>,
) -> Box<dyn Fn() -> bool> {
    let (snapshots, supervisor_clients, was_stopped) =
        (Rc::clone(snapshots), supervisor_clients.to_vec(), Rc::clone(was_stopped));
    Box::new(move || {
        for (snapshot, supervisor_client) in snapshots.iter().zip(&supervisor_clients) {
            let checked = snapshot
                .lock_against_new_programs(supervisor_client)
                .and_then(|()| snapshot.confirm(supervisor_client));
            if checked.is_err() {
                was_stopped.set(true);
            }
        }
        was_stopped.get()
    })
}
