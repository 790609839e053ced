//! Chooses what the owner does next, has it done, and tells the oracle of each commit.

use std::{
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use fastrand::Rng;

use crate::{
    oracle::Oracle,
    owner::{Order, Outcome, Owner},
    totals::Totals,
    world::World,
};

const JOURNAL_MODES: [&str; 10] =
    ["WAL", "WAL", "WAL", "WAL", "WAL", "DELETE", "TRUNCATE", "PERSIST", "MEMORY", "OFF"];

/// What the owner is in the middle of.
enum Activity {
    /// It has no connection. It may have been killed, and left a hot journal or a log.
    Closed,
    Idle,
    /// It has run these statements in a transaction that is still open.
    InTransaction(String),
    /// It has stopped before a write. If it goes on, it commits these statements.
    Paused(String),
}

pub struct History {
    world: Rc<World>,
    random: Rng,
    database: PathBuf,
    owner: Owner,
    activity: Activity,
    journal_mode: &'static str,
    /// Whether the owner uses `locking_mode = EXCLUSIVE`.
    keeps_its_lock: bool,
    /// Whether the owner closes its connection after most actions.
    comes_and_goes: bool,
    /// Whether an owner that keeps its lock has just stopped using its journal. If it wrote the main
    /// file in the same tick as the journal, no reader could tell, so the scheduler lets a tick pass.
    pub has_turned_journal_off: bool,
    /// Whether the owner has been killed, and has not opened the database since.
    pub needs_recovery: bool,
    /// Whether the owner has left WAL mode during this call. A reader that has just seen WAL mode in
    /// the header still takes its lock, and ends it when it reads the header again.
    pub has_left_wal_mode: bool,
    /// Whether the sealer is in a background run, to which `limits.lock_ms` does not apply.
    pub is_in_background_run: bool,
    is_verbose: bool,
    pub oracle: Oracle,
    pub totals: Totals,
}

impl History {
    /// Creates the database.
    pub fn start(world: Rc<World>, database: &Path, mut random: Rng, is_verbose: bool) -> Self {
        let oracle = Oracle::new(Rc::clone(&world));
        let journal_mode = random.choice(JOURNAL_MODES).unwrap();
        oracle.write_database(database, "", journal_mode == "WAL", &mut random);
        Self {
            world,
            database: database.into(),
            owner: Owner::start(),
            activity: Activity::Closed,
            journal_mode,
            keeps_its_lock: random.u8(..8) == 0,
            comes_and_goes: random.u8(..4) == 0,
            random,
            has_turned_journal_off: false,
            needs_recovery: false,
            has_left_wal_mode: false,
            is_in_background_run: false,
            is_verbose,
            oracle,
            totals: Totals::default(),
        }
    }

    /// Has the owner do one thing.
    pub fn act(&mut self) {
        let choice = self.random.u8(..100);
        match &self.activity {
            Activity::Closed if choice < 15 => self.replace_the_file(),
            Activity::Closed => {
                self.open();
                self.act_if_idle();
            }
            Activity::Idle => self.act_if_idle(),
            Activity::InTransaction(_) | Activity::Paused(_)
                if choice < 25 && self.survives_a_crash() =>
            {
                self.kill()
            }
            Activity::InTransaction(_) if choice < 70 && self.journal_mode != "OFF" => {
                self.roll_back()
            }
            Activity::InTransaction(_) | Activity::Paused(_) => self.finish(),
        }
    }

    /// Has the owner end whatever keeps readers waiting.
    pub fn come_to_rest(&mut self) {
        self.finish();
        if matches!(self.activity, Activity::Closed) {
            // Opening the database recovers it from a crash.
            self.open();
            self.close();
        } else if self.keeps_its_lock {
            self.close();
        }
    }

    fn act_if_idle(&mut self) {
        if !matches!(self.activity, Activity::Idle) {
            return;
        }
        let (world, mut random) = (Rc::clone(&self.world), self.random.fork());
        let checkpoint =
            random.choice(["PASSIVE", "PASSIVE", "FULL", "RESTART", "TRUNCATE"]).unwrap();
        match random.u8(..100) {
            0..25 => {
                self.commit(format!("{}; {}", world.change(&mut random), world.change(&mut random)))
            }
            25..40 => {
                self.commit(world.hand_pages_to_the_vault(&mut random));
                self.maintain("PRAGMA wal_checkpoint(PASSIVE)");
            }
            40..45 => self.commit(world.rewrite_everything(&mut random)),
            45..56 => {
                self.begin(world.rewrite_everything(&mut random) + &world.change(&mut random))
            }
            56..60 if self.journal_mode != "OFF" => {
                let (undone, kept) =
                    (world.rewrite_everything(&mut random), world.change(&mut random));
                self.commit(format!(
                    "SAVEPOINT part; {undone}; ROLLBACK TO part; {kept}; RELEASE part"
                ));
            }
            56..74 => self.maintain(&format!("PRAGMA wal_checkpoint({checkpoint})")),
            74..79 => self.maintain(
                random.choice(["VACUUM", "ANALYZE", "PRAGMA incremental_vacuum"]).unwrap(),
            ),
            79..86 => self.commit(world.migration(&mut random)),
            86..89 => self.switch_journal_mode(),
            89..94 => self.restore(),
            94..97 => self.close(),
            _ => self.kill(),
        }
        if self.comes_and_goes && matches!(self.activity, Activity::Idle) && random.u8(..4) > 0 {
            self.close();
        }
    }

    fn open(&mut self) {
        self.order(Order::Open(self.database.clone()));
        let settings = format!(
            "PRAGMA locking_mode = {}; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; PRAGMA cache_size = 2; \
             PRAGMA journal_mode = {}; PRAGMA wal_autocheckpoint = 0; SELECT count(*) FROM vault",
            if self.keeps_its_lock { "EXCLUSIVE" } else { "NORMAL" },
            self.journal_mode,
        );
        match self.run(&settings, 0) {
            Outcome::Done => {
                self.activity = Activity::Idle;
                self.needs_recovery = false;
            }
            _ => self.close(),
        }
    }

    fn close(&mut self) {
        self.order(Order::Close);
        self.activity = Activity::Closed;
    }

    fn kill(&mut self) {
        self.note("kill");
        self.owner = Owner::start();
        self.activity = Activity::Closed;
        self.needs_recovery = true;
        self.totals.kills += 1;
    }

    fn commit(&mut self, statements: String) {
        let pause_at_write = self.write_to_pause_at();
        let outcome =
            self.run(&format!("{}; {statements}; COMMIT", self.begin_statement()), pause_at_write);
        self.record(outcome, statements);
    }

    fn begin(&mut self, statements: String) {
        let outcome = self.run(&format!("{}; {statements}", self.begin_statement()), 0);
        if outcome == Outcome::Done {
            self.activity = Activity::InTransaction(statements);
        }
    }

    fn roll_back(&mut self) {
        self.run("ROLLBACK", 0);
        self.activity = Activity::Idle;
    }

    /// Lets an open transaction commit, or a paused statement go on.
    fn finish(&mut self) {
        match std::mem::replace(&mut self.activity, Activity::Idle) {
            Activity::InTransaction(statements) => {
                let outcome = self.run("COMMIT", 0);
                self.record(outcome, statements);
            }
            Activity::Paused(statements) => {
                let outcome = self.order(Order::Continue);
                self.record(outcome, statements);
            }
            at_rest => self.activity = at_rest,
        }
    }

    /// Runs a statement that changes the files and no row.
    fn maintain(&mut self, statement: &str) {
        if matches!(self.activity, Activity::Idle) {
            let pause_at_write = self.write_to_pause_at();
            let outcome = self.run(statement, pause_at_write);
            self.record(outcome, String::new());
        }
    }

    fn switch_journal_mode(&mut self) {
        let mode = self.random.choice(JOURNAL_MODES).unwrap();
        let outcome = self
            .order(Order::Run { sql: format!("PRAGMA journal_mode = {mode}"), pause_at_write: 0 });
        // Leaving WAL mode needs the database alone.
        if self.journal_mode != "WAL" {
            self.assert_not_refused(&outcome);
        }
        if outcome == Outcome::Done {
            self.has_left_wal_mode |= self.journal_mode == "WAL" && mode != "WAL";
            self.journal_mode = mode;
            self.has_turned_journal_off = self.keeps_its_lock && !self.survives_a_crash();
        }
    }

    /// Overwrites the database through the backup API.
    fn restore(&mut self) {
        let (next, change) = self.write_next_database();
        let keeps_cookie = self.random.bool();
        let outcome = self.order(Order::Restore { from: next, keeps_cookie });
        self.assert_not_refused(&outcome);
        self.record(outcome, change);
        self.close();
    }

    /// Renames or copies another file over the database, unless a crash has left side files.
    fn replace_the_file(&mut self) {
        let has_side_file =
            |suffix| Path::new(&format!("{}{suffix}", self.database.display())).exists();
        if has_side_file("-wal") || has_side_file("-journal") {
            return;
        }
        let (next, change) = self.write_next_database();
        // `cp` takes no lock, so the lock of `limits.lock_ms` cannot stand in for a change time.
        if self.world.lock_ms > 0 || self.random.bool() {
            self.note("rename over");
            fs::rename(next, &self.database).unwrap();
        } else {
            self.note("copy over");
            fs::copy(next, &self.database).unwrap();
        }
        self.record(Outcome::Done, change);
    }

    /// Writes a file with one more change than the database has. Returns its path and that change.
    fn write_next_database(&mut self) -> (PathBuf, String) {
        let (next, change) =
            (self.database.with_file_name("next"), self.world.change(&mut self.random));
        fs::write(&next, "").unwrap();
        self.oracle.write_database(&next, &change, self.journal_mode == "WAL", &mut self.random);
        (next, change)
    }

    fn record(&mut self, outcome: Outcome, statements: String) {
        match outcome {
            Outcome::Done if !statements.is_empty() => {
                self.oracle.commit(statements);
                self.totals.commits += 1;
                if self.is_in_background_run && self.world.lock_ms > 0 {
                    self.totals.commits_during_background_runs += 1;
                }
            }
            Outcome::Paused => {
                self.activity = Activity::Paused(statements);
                self.totals.paused_writes += 1;
            }
            _ => {}
        }
    }

    fn run(&mut self, sql: &str, pause_at_write: u32) -> Outcome {
        let outcome = self.order(Order::Run { sql: sql.into(), pause_at_write });
        self.assert_not_refused(&outcome);
        outcome
    }

    /// Fails the seed if a reader's lock has refused the owner without a right to.
    fn assert_not_refused(&self, outcome: &Outcome) {
        let needs_wal_database_alone = self.journal_mode == "WAL" && self.keeps_its_lock;
        let may_lock = self.world.lock_ms > 0 && !self.is_in_background_run;
        let may_be_refused = may_lock || needs_wal_database_alone || self.has_left_wal_mode;
        assert!(*outcome != Outcome::Busy || may_be_refused, "a reader's lock refused the owner");
    }

    fn order(&mut self, order: Order) -> Outcome {
        let outcome = self.owner.order(&order);
        self.note(&format!("{order:?}: {outcome:?}"));
        assert!(!matches!(outcome, Outcome::Failed(_)), "{order:?} gave {outcome:?}");
        outcome
    }

    /// Without a journal nothing can be rolled back, so the owner then takes its lock first.
    fn begin_statement(&self) -> &'static str {
        if self.journal_mode == "OFF" { "BEGIN EXCLUSIVE" } else { "BEGIN" }
    }

    fn survives_a_crash(&self) -> bool {
        !["MEMORY", "OFF"].contains(&self.journal_mode)
    }

    fn write_to_pause_at(&mut self) -> u32 {
        let most = self.random.choice([0, 0, 0, 0, 4, 16, 64]).unwrap();
        self.random.u32(..=most)
    }

    /// Prints a step of the history, if only one seed is run.
    pub fn note(&self, step: &str) {
        if self.is_verbose {
            println!("{step}");
        }
    }
}
