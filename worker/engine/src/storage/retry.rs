//! Runs work on one consistent, current state of the database: waits out locks, and runs it again
//! if the files changed under it.
//!
//! In rollback mode a reader's lock stops every commit, so each attempt holds it no longer than it must:
//!
//! 1. Only until the file's times would show a write. A still file needs no more.
//! 2. For a moment, which is enough for most queries.
//! 3. For as long as it takes to copy the file into memory.
//!
//! A file that is too large for that gets one attempt under the longest lock that is allowed.

use std::{
    cell::Cell,
    fs::File,
    rc::Rc,
    slice, thread,
    time::{Duration, Instant},
};

use shop_sql_wire::supervision::{OtherFormat, Refusal};

use super::{broker::Broker, locks, locks::SharedLock, snapshot::Snapshot, timers::Alarm};
use crate::{
    allowance,
    allowance::Deadline,
    error::{DatabaseFault, Error, Result},
};

/// Two are enough for any SQLite writer. The rest are for `cp` and `mv`.
const MAX_RERUNS: u32 = 8;
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_millis(5);
/// A journal also looks hot for an instant while its writer rolls back.
const HOT_JOURNAL_PATIENCE: Duration = Duration::from_millis(100);
const COPY_PATIENCE: Duration = Duration::from_secs(1);

const JUST_WRITTEN: Duration = Duration::from_millis(100);
const A_MOMENT: Duration = Duration::from_millis(100);
/// A lock that lasts longer than this may be one that its program never ends.
const USUAL_COMMIT: Duration = Duration::from_millis(10);
/// A file that was written this recently is likely to be written again.
const IN_USE: Duration = Duration::from_secs(600);

/// What a read may cost.
#[derive(Clone, Copy)]
pub struct Terms {
    pub deadline: Deadline,
    /// How long it may keep the owner waiting.
    pub lock_time: Duration,
    /// How much memory a private copy of the files may take.
    pub spare_bytes: u64,
    /// It lets its rows out as it goes, so it cannot be run again.
    pub streams: bool,
}

/// The first attempt is made on `first`, if there is one.
pub fn on_one_snapshot<T>(
    broker: &Broker,
    terms: Terms,
    first: Option<Snapshot>,
    mut attempt: impl FnMut(&Snapshot) -> Result<T>,
) -> Result<T> {
    on_snapshots(slice::from_ref(broker), terms, first, |snapshots| attempt(&snapshots[0]))
}

/// The same, with a snapshot of each of several databases. No lock is held while another is waited for.
pub fn on_snapshots<T>(
    brokers: &[Broker],
    terms: Terms,
    mut first: Option<Snapshot>,
    mut attempt: impl FnMut(&[Snapshot]) -> Result<T>,
) -> Result<T> {
    let mut held: Vec<Option<Rc<SharedLock>>> = vec![None; brokers.len()];
    // It is short of the deadline, so that the error names the lock.
    let patience = LOCK_PATIENCE.min(terms.deadline.time_left() * 4 / 5);
    let mut reruns = 0;
    let mut waited = Duration::ZERO;
    loop {
        let started = Instant::now();
        let mut may_be_half_copied = false;
        let taken = brokers.iter().zip(&mut held).map(|(broker, held)| {
            let snapshot = first
                .take()
                .map_or_else(|| take_snapshot(broker, held.take(), waited >= USUAL_COMMIT), Ok)?;
            *held = snapshot.lasting_lock();
            let is_young = waited < COPY_PATIENCE.min(patience) && snapshot.was_written_within(JUST_WRITTEN);
            may_be_half_copied |= is_young;
            // `cp` empties its target first, and an empty file is a valid database.
            if is_young && snapshot.is_empty() {
                return Err(DatabaseFault::NotADatabase(OtherFormat::Unknown).into());
            }
            Ok(snapshot)
        });
        let mut is_last_resort = false;
        let outcome = taken.collect::<Result<Vec<Snapshot>>>().and_then(|mut snapshots| {
            let (hold, copies, is_last) = next_step(&snapshots, terms, reruns);
            is_last_resort = is_last;
            let mut alarm = let_go_after(hold, &snapshots);
            if copies {
                let private = |(snapshot, broker): (Snapshot, &Broker)| {
                    if snapshot.can_be_torn() { snapshot.into_private(broker) } else { Ok(snapshot) }
                };
                snapshots = snapshots.into_iter().zip(brokers).map(private).collect::<Result<_>>()?;
                drop(alarm.take());
            }
            let snapshots: Rc<[Snapshot]> = snapshots.into();
            let is_torn = Rc::new(Cell::new(false));
            let outcome = allowance::watching(watch(&snapshots, brokers, &is_torn), || attempt(&snapshots));
            if is_torn.get() {
                return Err(DatabaseFault::Changed.into());
            }
            // An error can be the work of a torn read as much as a result can.
            snapshots.iter().zip(brokers).try_for_each(|(snapshot, broker)| snapshot.recheck(broker))?;
            match outcome {
                Err(Error::Unavailable(DatabaseFault::NotADatabase(_))) => {
                    Err(DatabaseFault::NotADatabase(snapshots[0].other_format()).into())
                }
                other => other,
            }
        });
        let Err(Error::Unavailable(fault)) = &outcome else { return outcome };
        let worth_waiting = match fault {
            DatabaseFault::Changed if is_last_resort && started.elapsed() >= terms.lock_time => {
                return Err(DatabaseFault::TooBusy.into());
            }
            DatabaseFault::Changed if reruns < MAX_RERUNS => {
                reruns += 1;
                continue;
            }
            DatabaseFault::Locked | DatabaseFault::DotLocked => waited < patience,
            DatabaseFault::HotJournal => waited < HOT_JOURNAL_PATIENCE.min(patience),
            DatabaseFault::NotADatabase(_) | DatabaseFault::Damaged(_) => may_be_half_copied,
            DatabaseFault::Refused(_, Refusal::Emptied) => waited < COPY_PATIENCE.min(patience),
            _ => false,
        };
        if !worth_waiting {
            return outcome;
        }
        held.fill(None);
        pause_after(waited);
        waited += started.elapsed();
    }
}

/// How long this attempt holds its locks, whether it copies the files meanwhile, and whether no later one could do more.
fn next_step(snapshots: &[Snapshot], terms: Terms, reruns: u32) -> (Duration, bool, bool) {
    let at_risk = || snapshots.iter().filter(|snapshot| snapshot.can_be_torn());
    let Some(settled) = at_risk().map(Snapshot::settles_in).max() else {
        return (Duration::ZERO, false, false);
    };
    let fits = at_risk().map(Snapshot::bytes).sum::<u64>() <= terms.spare_bytes;
    let must_not_tear = terms.streams && at_risk().any(|snapshot| snapshot.was_written_within(IN_USE));
    match reruns {
        0 if !must_not_tear => (settled.min(terms.lock_time), false, false),
        1 if !must_not_tear && fits => (settled.max(A_MOMENT).min(terms.lock_time), false, false),
        _ => (terms.lock_time, fits, true),
    }
}

fn let_go_after(time: Duration, snapshots: &[Snapshot]) -> Option<Alarm<Rc<File>>> {
    let locked = snapshots.iter().filter(|snapshot| snapshot.holds_up_the_owner());
    let files: Vec<Rc<File>> =
        locked.inspect(|snapshot| snapshot.will_let_go_in(time)).map(Snapshot::file).collect();
    if time.is_zero() || files.is_empty() {
        files.iter().for_each(locks::let_go);
        return None;
    }
    Some(Alarm::set(files, time))
}

/// Notices early that the work will have to be done again.
fn watch(snapshots: &Rc<[Snapshot]>, brokers: &[Broker], is_torn: &Rc<Cell<bool>>) -> Box<dyn Fn() -> bool> {
    let (snapshots, brokers, is_torn) = (Rc::clone(snapshots), brokers.to_vec(), Rc::clone(is_torn));
    Box::new(move || {
        is_torn.set(
            snapshots.iter().zip(&brokers).any(|(snapshot, broker)| snapshot.look_around(broker).is_err()),
        );
        is_torn.get()
    })
}

fn take_snapshot(broker: &Broker, held: Option<Rc<SharedLock>>, may_go_without: bool) -> Result<Snapshot> {
    if let Some(lock) = held {
        return Snapshot::inspect(lock, broker);
    }
    let file = Rc::new(broker.open_database()?);
    match SharedLock::take(Rc::clone(&file)) {
        Err(Error::Unavailable(DatabaseFault::Locked)) if may_go_without => {
            Snapshot::without_lock(file, broker)
        }
        lock => Snapshot::inspect(lock?, broker),
    }
}

/// Sleeps before the next look at something that has been waited for this long.
pub fn pause_after(waited: Duration) {
    thread::sleep((waited / 4 + Duration::from_micros(200)).min(MAX_PAUSE));
}
