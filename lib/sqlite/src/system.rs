//! The operations by which a reader meets the outside world: the clock, and the reads, locks and
//! status of files.
//!
//! They are all here so that a simulation can stand between a reader and the kernel. Only a build
//! with the feature `simulation` can install one.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    rc::Rc,
    sync::LazyLock,
    thread,
    time::{Duration, Instant, UNIX_EPOCH},
};

use shop_sql_sandbox::descriptors;

/// A kind of operation whose outcome another program could change by acting just before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// Reading bytes of a file, or of the mapped WAL index.
    Read,
    /// Giving SQLite the address of a mapped page.
    Fetch,
    /// Taking a lock, or asking who holds one.
    Lock,
    /// Reading a descriptor's size and times.
    Status,
    /// Waiting for the supervisor's reply to a request.
    Request,
}

/// A test's replacement for the clock, which also decides when the database's owner acts.
pub trait Simulation {
    /// Runs just before each operation.
    fn before(&self, operation: Operation);
    /// The simulated time since the Unix epoch.
    fn now(&self) -> Duration;
    /// Lets simulated time pass.
    fn sleep(&self, time: Duration);
    /// Replaces a file's times with simulated ones.
    fn adjust_times(&self, status: &mut libc::stat);
    /// Asks for a call of `timers::end_timed_locks` after this much time. None cancels it.
    fn set_alarm(&self, after: Option<Duration>);
    /// Whether every lock that a reader takes should seem to succeed, and hold nothing.
    fn loses_locks(&self) -> bool;
}

#[cfg(feature = "simulation")]
thread_local! {
    static SIMULATION: std::cell::RefCell<Option<Rc<dyn Simulation>>> = Default::default();
}

/// Installs a simulation for this thread, or removes it.
#[cfg(feature = "simulation")]
pub fn simulate(simulation: Option<Rc<dyn Simulation>>) {
    SIMULATION.set(simulation);
}

#[cfg(feature = "simulation")]
pub(crate) fn simulation() -> Option<Rc<dyn Simulation>> {
    SIMULATION.with_borrow(Option::clone)
}

#[cfg(not(feature = "simulation"))]
pub(crate) fn simulation() -> Option<Rc<dyn Simulation>> {
    None
}

/// Tells the simulation, if there is one, which operation comes next.
pub(crate) fn before(operation: Operation) {
    if let Some(simulation) = simulation() {
        simulation.before(operation);
    }
}

/// The time since the Unix epoch, on the clock that file times come from.
pub fn since_epoch() -> Duration {
    match simulation() {
        Some(simulation) => simulation.now(),
        None => UNIX_EPOCH.elapsed().unwrap_or_default(),
    }
}

/// The time since some fixed moment, on a clock that nobody can set.
pub(crate) fn monotonic_time() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    match simulation() {
        Some(simulation) => simulation.now(),
        None => START.elapsed(),
    }
}

/// Pauses this thread, or under a simulation lets simulated time pass.
pub(crate) fn sleep(time: Duration) {
    match simulation() {
        Some(simulation) => simulation.sleep(time),
        None => thread::sleep(time),
    }
}

/// Reads a file's bytes from `offset`, and returns how many there were.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    before(Operation::Read);
    file.read_at(buffer, offset)
}

/// An open file's size, times and number of names.
pub(crate) fn status(file: &File) -> io::Result<libc::stat> {
    before(Operation::Status);
    let mut status = descriptors::fstat(file)?;
    if let Some(simulation) = simulation() {
        simulation.adjust_times(&mut status);
    }
    Ok(status)
}
