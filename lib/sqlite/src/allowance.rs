//! Bounds on optional work, such as a row count or the read-ahead. SQLite asks here between
//! instructions and at each page, and stops the statement when the allowance is spent. The call's
//! own deadline does not depend on this: the front enforces it by having the worker killed.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use crate::system;

/// When a call, or a part of one, must be done.
#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time)
    }

    pub fn time_left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        Instant::now() >= self.0
    }
}

/// How many instructions SQLite runs between two questions.
pub const INSTRUCTIONS_PER_TICK: i32 = 1000;

thread_local! {
    /// The deadline, and the ticks left.
    static CURRENT: Cell<Option<(Instant, u64)>> = const { Cell::new(None) };
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

const WATCH_INTERVAL: Duration = Duration::from_millis(10);

struct Watch {
    is_in_vain: Box<dyn Fn() -> bool>,
    next: Duration,
    stops: bool,
}

/// While `work` runs SQL, asks `is_in_vain` now and then. Once that says yes, every statement is stopped.
pub fn watching<T>(is_in_vain: Box<dyn Fn() -> bool>, work: impl FnOnce() -> T) -> T {
    WATCH.set(Some(Watch {
        is_in_vain,
        next: system::monotonic_time() + WATCH_INTERVAL,
        stops: false,
    }));
    let result = work();
    WATCH.set(None);
    result
}

/// Runs `work` so that the watch cannot stop it halfway.
pub fn unwatched<T>(work: impl FnOnce() -> T) -> T {
    let watch = WATCH.take();
    let result = work();
    WATCH.set(watch);
    result
}

fn watch_stops() -> bool {
    WATCH.with_borrow_mut(|watch| {
        let Some(watch) = watch else { return false };
        if !watch.stops && system::monotonic_time() >= watch.next {
            watch.stops = (watch.is_in_vain)();
            watch.next = system::monotonic_time() + WATCH_INTERVAL;
        }
        watch.stops
    })
}

pub fn within<T>(time: Duration, work: impl FnOnce() -> T) -> T {
    within_ticks(time, u64::MAX, work)
}

/// A bound in ticks falls at the same row however busy the machine is.
pub fn within_ticks<T>(time: Duration, ticks: u64, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(Some((Instant::now() + time, ticks)));
    let result = work();
    CURRENT.set(outer);
    result
}

pub fn is_spent() -> bool {
    CURRENT.get().is_some_and(|(deadline, ticks)| ticks == 0 || Instant::now() >= deadline)
}

/// SQLite's progress handler: true stops the statement.
pub fn tick() -> bool {
    CURRENT.set(CURRENT.get().map(|(deadline, ticks)| (deadline, ticks.saturating_sub(1))));
    is_spent() || watch_stops()
}
