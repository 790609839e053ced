//! Limits on optional work, such as counting a table's rows or reading ahead of a page.
//!
//! # Terms
//!
//! - A **tick** is [`INSTRUCTIONS_PER_TICK`] instructions of SQLite's virtual machine.
//! - An **allowance** is the time, and the number of ticks, that some work may use. It is **spent**
//!   when either runs out.
//! - A **cancel check** is a function that is asked now and then whether the work has become
//!   pointless, as when the database has changed under it.
//!
//! SQLite asks this module at every tick, and before it reads a page from a file. It stops the
//! statement if the allowance is spent, or at a tick if the cancel check says so.
//!
//! # What always holds
//!
//! 1. A call's own deadline does not depend on this module. The front enforces that deadline by
//!    having the worker killed, since one instruction can take any time.
//! 2. Allowances do not nest: an inner one replaces the outer one until the inner work returns.
//!
//! # An example
//!
//! `run_with_time_limit(Duration::from_millis(500), || count_rows(table))` gives the count of a
//! small table. For a huge one, SQLite is interrupted after half a second, and the caller gets
//! `Error::AllowanceSpent` and leaves the count out.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use crate::system;

/// The moment by which a call, or a step of one, must be done.
#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    /// The deadline that lies `time` after the present moment.
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time)
    }

    /// The time until this deadline, which is zero once the deadline has passed.
    pub fn time_left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// Whether this deadline has been reached.
    pub fn has_passed(self) -> bool {
        Instant::now() >= self.0
    }
}

/// How many instructions SQLite runs between two calls of its progress handler. One such call is a
/// tick, the unit in which SQLite's work is limited.
pub const INSTRUCTIONS_PER_TICK: i32 = 1000;

/// The least time between two calls of the function that says whether running SQL should be
/// cancelled.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(10);

thread_local! {
    /// The limits on the SQL that this thread is running, if it has any.
    static CURRENT_ALLOWANCE: Cell<Option<WorkAllowance>> = const { Cell::new(None) };
    /// The check that can cancel the SQL that this thread is running, if there is one.
    static CURRENT_CANCEL_CHECK: RefCell<Option<CancelCheck>> = const { RefCell::new(None) };
}

/// How much time and how much of SQLite's work some SQL may still use.
#[derive(Clone, Copy)]
struct WorkAllowance {
    /// When the SQL must stop.
    deadline: Deadline,
    /// How many more ticks, each of `INSTRUCTIONS_PER_TICK` instructions, SQLite may run.
    ticks_left: u64,
}

/// A check that is made now and then while SQL runs, and that can cancel the SQL.
struct CancelCheck {
    /// The function that says whether the running SQL has become pointless and should stop.
    should_cancel: Box<dyn Fn() -> bool>,
    /// The reading of the monotonic clock at which `should_cancel` is next asked.
    next_check_at: Duration,
    /// Whether `should_cancel` has said yes, after which every statement is stopped.
    is_cancelled: bool,
}

/// Runs `work`, and asks `should_cancel` now and then while that runs SQL. Once the answer is yes,
/// every statement of `work` is stopped.
pub fn run_with_cancel_check<T>(
    should_cancel: Box<dyn Fn() -> bool>,
    work: impl FnOnce() -> T,
) -> T {
    CURRENT_CANCEL_CHECK.set(Some(CancelCheck {
        should_cancel,
        next_check_at: system::monotonic_time() + CANCEL_CHECK_INTERVAL,
        is_cancelled: false,
    }));
    let result = work();
    CURRENT_CANCEL_CHECK.set(None);
    result
}

/// Runs `work` with the current cancel check suspended, so that its SQL is not cancelled halfway.
pub fn run_without_cancel_check<T>(work: impl FnOnce() -> T) -> T {
    let suspended = CURRENT_CANCEL_CHECK.take();
    let result = work();
    CURRENT_CANCEL_CHECK.set(suspended);
    result
}

/// Makes the current cancel check if it is due, and returns whether the running SQL is cancelled.
fn poll_cancel_check() -> bool {
    CURRENT_CANCEL_CHECK.with_borrow_mut(|check| {
        let Some(check) = check else { return false };
        if !check.is_cancelled && system::monotonic_time() >= check.next_check_at {
            check.is_cancelled = (check.should_cancel)();
            check.next_check_at = system::monotonic_time() + CANCEL_CHECK_INTERVAL;
        }
        check.is_cancelled
    })
}

/// Runs `work`, and has SQLite stop any statement of it that is still running after `time`.
pub fn run_with_time_limit<T>(time: Duration, work: impl FnOnce() -> T) -> T {
    run_with_time_and_tick_limit(time, u64::MAX, work)
}

/// Runs `work`, and has SQLite stop its statements after `time`, or after `ticks` ticks of
/// instructions. Unlike a limit in time, one in ticks falls at the same row however busy the
/// machine is.
pub fn run_with_time_and_tick_limit<T>(time: Duration, ticks: u64, work: impl FnOnce() -> T) -> T {
    let allowance = WorkAllowance { deadline: Deadline::after(time), ticks_left: ticks };
    let outer_allowance = CURRENT_ALLOWANCE.replace(Some(allowance));
    let result = work();
    CURRENT_ALLOWANCE.set(outer_allowance);
    result
}

/// Whether the running SQL has used up the time or the ticks that it was allowed. SQL without such
/// limits never has.
pub fn is_allowance_spent() -> bool {
    let Some(allowance) = CURRENT_ALLOWANCE.get() else { return false };
    allowance.ticks_left == 0 || allowance.deadline.has_passed()
}

/// SQLite's progress handler. It counts one tick against the current allowance, and returns true to
/// stop the statement if that allowance is spent or the statement is cancelled.
pub fn on_sqlite_progress() -> bool {
    if let Some(mut allowance) = CURRENT_ALLOWANCE.get() {
        allowance.ticks_left = allowance.ticks_left.saturating_sub(1);
        CURRENT_ALLOWANCE.set(Some(allowance));
    }
    if is_allowance_spent() {
        return true;
    }
    poll_cancel_check()
}
