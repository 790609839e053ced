//! The simulated clock, and the choice of the moments at which the owner acts.

use std::{
    cell::{Cell, RefCell},
    fs::File,
    time::{Duration, UNIX_EPOCH},
};

use fastrand::Rng;
use shop_sql_ipc::supervision::DatabaseFileKind;
use shop_sql_sqlite::{
    storage::timers,
    system::{Operation, Simulation},
};

use crate::{
    history::History,
    supervisor::{Supervisor, use_simulated_change_time},
};

/// The simulated clock starts in 2001, so a file with a much later time has just been written.
const START: Duration = Duration::from_secs(1_000_000_000);
const LATEST_SIMULATED_TIME: Duration = Duration::from_secs(1_100_000_000);
/// Once a reader has slept this long with no action of the owner's, the owner comes to rest.
const OWNER_RESTS_AFTER: Duration = Duration::from_millis(45);
const OPERATIONS: [Operation; 5] =
    [Operation::Read, Operation::Fetch, Operation::Lock, Operation::Status, Operation::Request];

pub struct Scheduler {
    pub history: RefCell<History>,
    pub supervisor: RefCell<Supervisor>,
    random: RefCell<Rng>,
    now: Cell<Duration>,
    /// File times move in steps of this length.
    pub tick: Duration,
    /// How long each operation of a reader takes.
    operation_time: Duration,
    pub loses_locks: bool,
    alarm_at: Cell<Option<Duration>>,
    slept: Cell<Duration>,
    /// For each kind of operation, how many the present call has made.
    counts: RefCell<[u32; OPERATIONS.len()]>,
    /// The owner acts before each of these: an operation's kind, and its number in the call.
    moments: RefCell<Vec<(Operation, u32)>>,
}

impl Scheduler {
    pub fn new(
        history: History,
        supervisor: Supervisor,
        may_lose_locks: bool,
        mut random: Rng,
    ) -> Self {
        let scheduler = Self {
            history: history.into(),
            supervisor: supervisor.into(),
            now: Cell::new(START),
            tick: Duration::from_millis(random.choice([1, 4, 10, 10, 16, 2000]).unwrap()),
            operation_time: Duration::from_micros(random.choice([1, 1, 20, 300]).unwrap()),
            loses_locks: may_lose_locks && random.u8(..3) == 0,
            alarm_at: Cell::new(None),
            slept: Cell::default(),
            counts: RefCell::new([60; _]),
            moments: RefCell::default(),
            random: random.into(),
        };
        scheduler.set_file_times();
        scheduler
    }

    /// Lets the owner act and time pass, as they do between two calls.
    pub fn between_calls(&self) {
        self.pass_random_time();
        let actions = self.random.borrow_mut().choice([0, 1, 1, 1, 2, 3]).unwrap();
        self.let_owner_act(actions);
        self.pass_random_time();
    }

    /// Chooses the moments of the next call, from how many operations the last one made.
    pub fn plan_call(&self, is_raced: bool) {
        let (mut random, counts) = (self.random.borrow_mut(), self.counts.take());
        let mut moments = Vec::new();
        for _ in 0..if is_raced { random.u8(..5) } else { 0 } {
            let kind = random.choice([0, 0, 0, 1, 1, 2, 3, 4]).unwrap();
            let most = random.choice([8, 60, counts[kind], counts[kind], counts[kind]]).unwrap();
            moments.push((OPERATIONS[kind], random.u32(..=most)));
        }
        self.moments.replace(moments);
        self.slept.set(Duration::ZERO);
    }

    /// Has the owner end whatever keeps readers waiting.
    pub fn bring_owner_to_rest(&self) {
        self.history.borrow().note("-- the reader waits");
        self.history.borrow_mut().come_to_rest();
        self.set_file_times();
        self.slept.set(Duration::ZERO);
    }

    fn pass_random_time(&self) {
        let milliseconds = self.random.borrow_mut().choice([0, 0, 3, 30, 200, 3000]).unwrap();
        self.pass(Duration::from_millis(milliseconds));
    }

    /// Now and then holds the reader up, as a busy machine does.
    fn stall(&self) {
        let milliseconds = self.random.borrow_mut().choice([0, 0, 0, 0, 25, 150]).unwrap();
        self.pass(Duration::from_millis(milliseconds));
    }

    fn pass(&self, time: Duration) {
        self.now.set(self.now.get() + time);
        if self.alarm_at.get().is_some_and(|at| at <= self.now.get()) {
            self.alarm_at.set(None);
            timers::end_timed_locks();
        }
    }

    fn let_owner_act(&self, actions: u8) {
        for _ in 0..actions {
            self.history.borrow_mut().act();
            self.set_file_times();
            let has_turned_journal_off =
                std::mem::take(&mut self.history.borrow_mut().has_turned_journal_off);
            if has_turned_journal_off {
                self.pass(self.tick);
            }
        }
        self.slept.set(Duration::ZERO);
    }

    /// Gives each file that the owner has just written the simulated time, rounded down to the tick.
    fn set_file_times(&self) {
        let ticks = self.now.get().as_nanos() / self.tick.as_nanos();
        let mut time = Duration::from_nanos((ticks * self.tick.as_nanos()) as u64);
        // A time with no fraction tells of a file system that keeps none.
        if self.tick < Duration::from_secs(1) {
            time += Duration::from_nanos(1);
        }
        for part in DatabaseFileKind::ALL {
            let Ok(file) = File::open(self.supervisor.borrow().path_of(part)) else { continue };
            if file.metadata().unwrap().modified().unwrap() > UNIX_EPOCH + LATEST_SIMULATED_TIME {
                file.set_modified(UNIX_EPOCH + time).unwrap();
            }
        }
    }
}

impl Simulation for Scheduler {
    fn before(&self, operation: Operation) {
        self.pass(self.operation_time);
        let kind = OPERATIONS.iter().position(|&listed| listed == operation).unwrap();
        let number = self.counts.borrow()[kind];
        self.counts.borrow_mut()[kind] += 1;
        if self.moments.borrow().contains(&(operation, number)) {
            self.history.borrow().note(&format!(
                "-- before {operation:?} {number}, at {:?}",
                self.now.get() - START
            ));
            let actions = self.random.borrow_mut().u8(1..=4);
            self.stall();
            self.let_owner_act(actions);
            self.stall();
            self.history.borrow_mut().totals.actions_during_calls += u64::from(actions);
        }
        if operation == Operation::Request {
            self.supervisor.borrow_mut().answer_requests();
        }
    }

    fn now(&self) -> Duration {
        self.now.get()
    }

    fn sleep(&self, time: Duration) {
        self.pass(time);
        self.slept.set(self.slept.get() + time);
        // The wait for a change time to age is no reason for the owner to do anything.
        if self.slept.get() >= OWNER_RESTS_AFTER && time <= Duration::from_millis(5) {
            self.bring_owner_to_rest();
        }
    }

    fn adjust_times(&self, status: &mut libc::stat) {
        use_simulated_change_time(status);
    }

    fn set_alarm(&self, after: Option<Duration>) {
        self.alarm_at.set(after.map(|after| self.now.get() + after));
    }

    fn loses_locks(&self) -> bool {
        self.loses_locks
    }
}
