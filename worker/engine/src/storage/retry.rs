//! Runs work on one consistent, current state of the database: waits out locks, and runs it again
//! if the files changed under it.

use std::{
    cell::Cell,
    rc::Rc,
    slice, thread,
    time::{Duration, Instant},
};

use shop_sql_wire::supervision::OtherFormat;

use super::{broker::Broker, locks::SharedLock, snapshot::Snapshot};
use crate::{
    allowance,
    allowance::Deadline,
    error::{DatabaseFault, Error, Result},
};

/// A rerun holds the lock, so one is enough for any SQLite writer. The rest are for `cp` and `mv`.
const MAX_RERUNS: u32 = 8;
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_millis(5);
/// A journal also looks hot for an instant while its writer rolls back.
const HOT_JOURNAL_PATIENCE: Duration = Duration::from_millis(100);
const COPY_PATIENCE: Duration = Duration::from_secs(1);

/// The first attempt is made on `first`, if there is one.
pub fn on_one_snapshot<T>(
    broker: &Broker,
    deadline: Deadline,
    first: Option<Snapshot>,
    mut attempt: impl FnMut(&Snapshot) -> Result<T>,
) -> Result<T> {
    on_snapshots(slice::from_ref(broker), deadline, first, |snapshots| attempt(&snapshots[0]))
}

/// The same, with a snapshot of each of several databases. No lock is held while another is waited for.
pub fn on_snapshots<T>(
    brokers: &[Broker],
    deadline: Deadline,
    mut first: Option<Snapshot>,
    mut attempt: impl FnMut(&[Snapshot]) -> Result<T>,
) -> Result<T> {
    let mut held: Vec<Option<Rc<SharedLock>>> = vec![None; brokers.len()];
    // It is short of the deadline, so that the error names the lock.
    let patience = LOCK_PATIENCE.min(deadline.time_left() * 4 / 5);
    let mut reruns = 0;
    let mut waited = Duration::ZERO;
    loop {
        let started = Instant::now();
        let mut may_be_half_copied = false;
        let taken = brokers.iter().zip(&mut held).map(|(broker, held)| {
            let snapshot = first.take().map_or_else(|| take_snapshot(broker, held.take()), Ok)?;
            *held = Some(snapshot.lock());
            let is_young = waited < COPY_PATIENCE.min(patience) && snapshot.was_just_written();
            may_be_half_copied |= is_young;
            // `cp` empties its target first, and an empty file is a valid database.
            if is_young && snapshot.is_empty() {
                return Err(DatabaseFault::NotADatabase(OtherFormat::Unknown).into());
            }
            Ok(snapshot)
        });
        let outcome = taken.collect::<Result<Rc<[Snapshot]>>>().and_then(|snapshots| {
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
            DatabaseFault::Changed if reruns < MAX_RERUNS => {
                reruns += 1;
                continue;
            }
            DatabaseFault::Locked | DatabaseFault::DotLocked => waited < patience,
            DatabaseFault::HotJournal => waited < HOT_JOURNAL_PATIENCE.min(patience),
            DatabaseFault::NotADatabase(_) | DatabaseFault::Damaged(_) => may_be_half_copied,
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

fn take_snapshot(broker: &Broker, held: Option<Rc<SharedLock>>) -> Result<Snapshot> {
    let lock = match held {
        Some(lock) => lock,
        None => SharedLock::take(Rc::new(broker.open_database()?))?,
    };
    Snapshot::inspect(lock, broker)
}

/// Sleeps before the next look at something that has been waited for this long.
pub fn pause_after(waited: Duration) {
    thread::sleep((waited / 4 + Duration::from_micros(200)).min(MAX_PAUSE));
}
