//! Runs work on one consistent, current state of the database: waits out locks, and runs it again
//! if the files changed under it.

use std::{
    cell::Cell,
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use super::{broker::Broker, locks::SharedLock, snapshot::Snapshot};
use crate::{
    allowance,
    error::{DatabaseFault, Error, Result},
};

/// A rerun holds the lock, so one is enough for any SQLite writer. The rest are for `cp` and `mv`.
const MAX_RERUNS: u32 = 8;
const MAX_PAUSE: Duration = Duration::from_millis(5);
/// A journal also looks hot for an instant while its writer rolls back.
const HOT_JOURNAL_PATIENCE: Duration = Duration::from_millis(100);
const COPY_PATIENCE: Duration = Duration::from_secs(1);

/// The first attempt is made on `first`, if there is one.
pub fn on_one_snapshot<T>(
    broker: &Broker,
    patience: Duration,
    mut first: Option<Snapshot>,
    mut attempt: impl FnMut(&Snapshot) -> Result<T>,
) -> Result<T> {
    let mut held: Option<Rc<SharedLock>> = None;
    let mut reruns = 0;
    let mut waited = Duration::ZERO;
    loop {
        let started = Instant::now();
        let mut may_be_half_copied = false;
        let outcome =
            first.take().map_or_else(|| take_snapshot(broker, held.take()), Ok).and_then(|snapshot| {
                may_be_half_copied = waited < COPY_PATIENCE.min(patience) && snapshot.was_just_written();
                held = Some(snapshot.lock());
                // `cp` empties its target first, and an empty file is a valid database.
                if may_be_half_copied && snapshot.is_empty() {
                    return Err(DatabaseFault::NotADatabase.into());
                }
                let snapshot = Rc::new(snapshot);
                let is_torn = Rc::new(Cell::new(false));
                let outcome = allowance::watching(watch(&snapshot, broker, &is_torn), || attempt(&snapshot));
                if is_torn.get() {
                    return Err(DatabaseFault::Changed.into());
                }
                // An error can be the work of a torn read as much as a result can.
                snapshot.recheck(broker)?;
                outcome
            });
        let Err(Error::Unavailable(fault)) = &outcome else { return outcome };
        let worth_waiting = match fault {
            DatabaseFault::Changed if reruns < MAX_RERUNS => {
                reruns += 1;
                continue;
            }
            DatabaseFault::Locked | DatabaseFault::DotLocked => waited < patience,
            DatabaseFault::HotJournal => waited < HOT_JOURNAL_PATIENCE.min(patience),
            DatabaseFault::NotADatabase | DatabaseFault::Damaged(_) => may_be_half_copied,
            _ => false,
        };
        if !worth_waiting {
            return outcome;
        }
        held = None;
        pause_after(waited);
        waited += started.elapsed();
    }
}

/// Notices early that the work will have to be done again.
fn watch(snapshot: &Rc<Snapshot>, broker: &Broker, is_torn: &Rc<Cell<bool>>) -> Box<dyn Fn() -> bool> {
    let (snapshot, broker, is_torn) = (Rc::clone(snapshot), broker.clone(), Rc::clone(is_torn));
    Box::new(move || {
        is_torn.set(snapshot.look_around(&broker).is_err());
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
