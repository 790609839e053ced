//! One seed: a series of calls by the real readers, each checked against the oracle.

use std::{collections::BTreeMap, os::unix::fs::FileExt, rc::Rc, time::Duration};

use fastrand::Rng;
use shop_sql_config::PolicyFile;
use shop_sql_ipc::supervision::{ClockInterval, SealerRunKind, SealingFault};
use shop_sql_rules::{DatabaseSource, PolicyWithInputs};
use shop_sql_sealer::Sealer;
use shop_sql_session::{CurrentRead, DatabaseReader, ReadOptions};
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{DatabaseFault, Error, Result},
    system,
    system::Simulation,
};
use shop_sql_supervisor::DatabaseFilesVersion;

use crate::{
    history::History,
    oracle::{Sight, sorted_rows},
    scheduler::Scheduler,
    supervisor::Supervisor,
    tables::MARKER,
    totals::Totals,
    world::{Hiding, World},
};

const CALLS_PER_SEED: usize = 10;

/// Runs one seed, and panics if anything that must hold does not.
pub fn simulate(seed: u64, is_verbose: bool) -> Totals {
    let mut random = Rng::with_seed(seed);
    let world = Rc::new(World::generate(&mut random));
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("owner.db");
    let history = History::start(Rc::clone(&world), &database, random.fork(), is_verbose);
    history.note(&format!(
        "{}\n{}\n{}",
        world.file_settings,
        world.create.join("\n"),
        world.policy
    ));

    let mut supervisor = Supervisor::new(database.clone());
    let (sealer_client, worker_client) = (supervisor.connect(), supervisor.connect());
    // The lock of `limits.lock_ms` is the one that confirmation relies on.
    let scheduler = Rc::new(Scheduler::new(history, supervisor, world.lock_ms == 0, random.fork()));
    scheduler
        .history
        .borrow()
        .note(&format!("tick {:?}, loses locks: {}", scheduler.tick, scheduler.loses_locks));
    system::simulate(Some(Rc::clone(&scheduler) as Rc<dyn Simulation>));

    let policy =
        PolicyFile { path: None, text: world.policy.clone() }.parse().expect("the policy is valid");
    let rules = || PolicyWithInputs::new(policy.clone(), &BTreeMap::new(), None);
    let (source, sealer_rules) = (DatabaseSource::File(database), rules());
    let mut readers = Readers {
        world: &world,
        scheduler: &scheduler,
        sealer: Sealer::new(&source, &sealer_rules, &sealer_client, &|_| Ok(())),
        sealed_version: None,
        worker: DatabaseReader::new(source.clone(), rules(), worker_client, true),
    };
    for _ in 0..CALLS_PER_SEED {
        scheduler.between_calls();
        if world.hiding == Hiding::Sealed {
            for _ in 0..random.choice([0, 0, 1, 2]).unwrap() {
                readers.catch_up_in_background(random.bool());
                scheduler.between_calls();
            }
        }
        readers.call_until_answered(random.u8(..5) == 0);
        if random.u8(..10) == 0 {
            readers.sealer.close_database().unwrap();
            readers.worker.close_files();
        }
    }
    drop(readers);
    system::simulate(None);
    let totals = scheduler.history.borrow().totals.clone();
    Totals { seeds: 1, ..totals }
}

struct Readers<'a> {
    world: &'a World,
    scheduler: &'a Scheduler,
    sealer: Sealer<'a>,
    /// The database's version at the start of the sealer's last run, if that succeeded.
    sealed_version: Option<DatabaseFilesVersion>,
    worker: DatabaseReader,
}

impl Readers<'_> {
    /// Makes a call beside the owner. Only where a reader must wait seconds after each commit, or has
    /// used its longest lock, or meets a crash, may that call give up. It must then succeed beside
    /// an owner at rest.
    fn call_until_answered(&mut self, streams: bool) {
        let may_give_up = self.scheduler.tick > Duration::from_secs(1) || self.world.lock_ms > 0;
        let history = &self.scheduler.history;
        let (needed_recovery, earlier_kills) =
            (history.borrow().needs_recovery, history.borrow().totals.kills);
        let outcome = self.call(streams, true);
        let has_met_a_crash = needed_recovery || history.borrow().totals.kills > earlier_kills;
        match outcome {
            Err(Error::DatabaseUnavailable(DatabaseFault::TooBusy | DatabaseFault::Changed))
                if may_give_up =>
            {
                self.scheduler.history.borrow_mut().totals.calls_given_up += 1;
                self.call(streams, false).expect("the owner is at rest");
            }
            Err(Error::DatabaseUnavailable(DatabaseFault::HotJournal)) if has_met_a_crash => {
                self.scheduler.bring_owner_to_rest();
                self.call(streams, false).expect("the owner has recovered its file");
            }
            outcome => outcome.expect("the call succeeds"),
        }
    }

    /// Has the sealer make a background run beside the owner. Only if `reads_copy` does the worker
    /// read the run's copy, so that a worker also meets copies that are several runs apart.
    fn catch_up_in_background(&mut self, reads_copy: bool) {
        let history = &self.scheduler.history;
        history.borrow().note(&format!("== a background run at {:?}", self.scheduler.now()));
        history.borrow_mut().oracle.start_call();
        history.borrow_mut().has_left_wal_mode = false;
        self.scheduler.plan_call(true);
        history.borrow_mut().is_in_background_run = true;
        let outcome = self.seal(SealerRunKind::Background);
        history.borrow_mut().is_in_background_run = false;
        match outcome {
            Ok(()) if reads_copy => self.read_and_check(false).expect("the copy can be read"),
            Ok(()) => {}
            Err(error) => {
                let fault = SealingFault::from(&error);
                assert!(fault.is_transient(), "a background run ended the sealer: {fault:?}");
                history.borrow_mut().totals.background_runs_given_up += 1;
            }
        }
        history.borrow_mut().oracle.end_call();
    }

    fn call(&mut self, streams: bool, is_raced: bool) -> Result<()> {
        let (world, scheduler) = (self.world, self.scheduler);
        scheduler
            .history
            .borrow()
            .note(&format!("== a call at {:?}, streams: {streams}", scheduler.now()));
        scheduler.history.borrow_mut().oracle.start_call();
        scheduler.history.borrow_mut().totals.calls += 1;
        scheduler.history.borrow_mut().has_left_wal_mode = false;
        scheduler.plan_call(is_raced);
        if world.hiding == Hiding::Sealed {
            self.seal(SealerRunKind::Foreground)?;
        }
        self.read_and_check(streams)?;
        scheduler.history.borrow_mut().oracle.end_call();
        Ok(())
    }

    /// Has the worker run every query, and checks the rows against the oracle.
    fn read_and_check(&mut self, streams: bool) -> Result<()> {
        let (world, scheduler) = (self.world, self.scheduler);
        let errand = ReadOptions {
            deadline: Deadline::after(Duration::from_secs(600)),
            streams_rows: streams,
            on_copy_progress: drop,
        };
        let sight = self
            .worker
            .read_as_agent(errand, |reading| read_everything(reading, world, scheduler, streams))?;
        assert_is_committed_state(&sight, scheduler);
        Ok(())
    }

    /// Runs the sealer, unless the supervisor's own test says that the copy is current.
    fn seal(&mut self, kind: SealerRunKind) -> Result<()> {
        let supervisor = self.scheduler.supervisor.borrow();
        let version = DatabaseFilesVersion::from_files(
            &supervisor.status(),
            ClockInterval::at_moment(self.scheduler.now()),
            |part| supervisor.open(part).ok(),
        );
        drop(supervisor);
        if version.is_some() && version == self.sealed_version {
            return Ok(());
        }
        self.sealed_version = None;
        let contents = self.sealer.bring_copy_up_to_date(kind)?;
        if kind == SealerRunKind::Background {
            self.scheduler.history.borrow_mut().totals.background_copies += 1;
        }
        self.sealed_version = version;
        let mut supervisor = self.scheduler.supervisor.borrow_mut();
        supervisor.publish(contents.digest);
        for layer in &supervisor.layers {
            let mut bytes = vec![0; layer.metadata().unwrap().len() as usize];
            layer.read_exact_at(&mut bytes, 0).unwrap();
            assert!(!has_marker(&bytes), "the sealed copy holds withheld text");
        }
        Ok(())
    }
}

/// Runs every query. A call that `streams` lets each result out as soon as that is confirmed.
fn read_everything(
    reading: &CurrentRead,
    world: &World,
    scheduler: &Scheduler,
    streams: bool,
) -> Result<Sight> {
    let mut sight =
        Sight { has_later_table: reading.agent.table("later").is_some(), results: Vec::new() };
    for query in &world.queries {
        sight.results.push(sorted_rows(reading.agent.compile_for_tool(&query.for_agent)?)?);
        if streams {
            reading.confirm()?;
            assert_is_committed_state(&sight, scheduler);
        }
    }
    let mut history = scheduler.history.borrow_mut();
    if !history.oracle.allows(&sight) {
        history.totals.torn_reads += 1;
    }
    Ok(sight)
}

fn assert_is_committed_state(sight: &Sight, scheduler: &Scheduler) {
    let oracle = &scheduler.history.borrow().oracle;
    assert!(
        oracle.allows(sight),
        "the rows are torn or stale; each state differs in {:?}",
        oracle.differences(sight)
    );
}

/// Whether the marker occurs in UTF-8, or in UTF-16 of either byte order.
fn has_marker(bytes: &[u8]) -> bool {
    let wide: Vec<u8> = MARKER.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [MARKER.as_bytes(), &wide[..wide.len() - 1]];
    forms.iter().any(|form| memchr::memmem::find(bytes, form).is_some())
}
