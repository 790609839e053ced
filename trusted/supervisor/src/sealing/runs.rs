//! Records the runs of one database's sealer, and decides which run is current enough for a call.
//! The opening page of `sealing` gives the terms and the rules.

use std::time::{Duration, Instant};

use shop_sql_ipc::supervision::{SealerRunKind, SealerRunNumber, SealingFault};

use super::{
    background::BackgroundSchedule,
    copy_file::FinishedCopy,
    version::{DatabaseFilesVersion, current_database_version, time_since_epoch},
};
use crate::database::ServedDatabase;

/// The least time for which a sealed copy stays current, if the policy's rules read the clock.
const MIN_LIFETIME_OF_CLOCK_DEPENDENT_COPY: Duration = Duration::from_secs(1);
/// The pause before a sealer's failed run is tried again is this time, doubled once for each
/// failure in a row.
const BACK_OFF_BASE: Duration = Duration::from_millis(50);
/// The longest pause before a sealer's failed run is tried again.
const MAX_BACK_OFF: Duration = Duration::from_secs(5);
/// How long the workers that waited for a sealed copy are given to fetch it, before it may be
/// freed.
const TIME_TO_FETCH_COPY: Duration = Duration::from_millis(100);

/// One attempt by a sealer to bring a database's sealed copy up to date.
pub struct SealerRun {
    /// The run's place among the runs for this database, counted from 1.
    pub number: SealerRunNumber,
    /// Why the run was started.
    pub kind: SealerRunKind,
    /// When the run started, by the monotonic clock.
    pub started_at: Instant,
    /// When the run started, as a time since the Unix epoch.
    pub started_since_epoch: Duration,
    /// The database's version when the run started, if it had one. The version is taken before the
    /// sealer reads anything, so the run's copy is at least this new.
    database_version: Option<DatabaseFilesVersion>,
    /// Whether the sealer has reported in this run that the policy fits the database.
    pub policy_fits: bool,
    /// Whether a sealer has died during this run. If a second one dies, the run fails.
    pub has_lost_a_sealer: bool,
    /// The processor time that the sealer has reported with the run's copy, if it has given one.
    pub processor_time: Option<Duration>,
}

/// A run of the sealer that has ended, with its outcome.
pub struct FinishedRun {
    /// The run's number, its start, and the database's version at that start.
    run: SealerRun,
    /// When the run ended.
    finished_at: Instant,
    /// The last moment at which the database was known to hold the data that the run read.
    last_known_current_at: Instant,
    /// The sealed copy that the run gave, or the reason why it gave none.
    pub outcome: Result<FinishedCopy, SealingFault>,
}

/// The run of a database's sealer that is in progress, and the last run that has finished.
pub struct SealerRunHistory {
    /// How long a sealed copy may still be served after the database has changed.
    max_copy_age: Duration,
    /// The number of the last run that was started, or 0 if none has been.
    pub last_started_number: SealerRunNumber,
    /// The database's version when the last run was started, if it had one.
    last_started_version: Option<DatabaseFilesVersion>,
    /// The run that the sealer is working on, if any.
    pub in_progress: Option<SealerRun>,
    /// The run that finished last, unless its copy has been freed to make room for a new one.
    pub last_finished: Option<FinishedRun>,
    /// Whether a sealer has ever reported that the policy's rules read the clock. A copy then goes
    /// out of date even if the database does not change.
    pub rules_read_the_clock: bool,
    /// How many runs have failed since the last one that gave a copy.
    failures_in_a_row: u32,
    /// When the copy may next be updated in the background.
    pub background: BackgroundSchedule,
}

impl SealerRun {
    /// Whether the database is known not to have changed since this run started, given its
    /// `current_version`. A database without a version may have changed.
    fn database_is_unchanged(&self, current_version: Option<&DatabaseFilesVersion>) -> bool {
        current_version.is_some() && current_version == self.database_version.as_ref()
    }
}

impl SealerRunHistory {
    /// Makes the history of a database whose sealer has not run yet.
    pub fn new(max_copy_age: Duration) -> Self {
        Self {
            max_copy_age,
            last_started_number: 0,
            last_started_version: None,
            in_progress: None,
            last_finished: None,
            rules_read_the_clock: false,
            failures_in_a_row: 0,
            background: BackgroundSchedule::new(Instant::now()),
        }
    }

    /// Records that the sealer's next run starts, with the time and the database's version. Call
    /// this before the sealer is told to read anything.
    pub fn record_run_start(&mut self, kind: SealerRunKind, database: Option<&ServedDatabase>) {
        self.last_started_number += 1;
        let run = self.in_progress.insert(SealerRun {
            number: self.last_started_number,
            kind,
            started_at: Instant::now(),
            started_since_epoch: time_since_epoch(),
            database_version: current_database_version(database).unwrap_or(None),
            policy_fits: false,
            has_lost_a_sealer: false,
            processor_time: None,
        });
        self.last_started_version = run.database_version.clone();
    }

    /// Records the outcome of the sealer's run in progress. Does nothing if no run is in progress.
    /// A background run's fault is not kept, so that no call gets it as its answer.
    pub fn record_run_outcome(&mut self, outcome: Result<FinishedCopy, SealingFault>) {
        let run_in_progress = self.in_progress.take();
        let Some(run) = run_in_progress else { return };
        let now = Instant::now();
        self.background.record_look(now);
        match run.kind {
            SealerRunKind::Foreground => self.background.record_call(now),
            SealerRunKind::Background => {
                // The sealer has one thread, so a run's time on the clock bounds its processor time.
                let processor_time = run.processor_time.unwrap_or(now - run.started_at);
                self.background.record_background_run(processor_time, now);
            }
        }
        if outcome.is_ok() {
            self.failures_in_a_row = 0;
        } else if run.kind == SealerRunKind::Background {
            return;
        } else {
            self.failures_in_a_row += 1;
        }
        self.last_finished = Some(FinishedRun {
            last_known_current_at: run.started_at,
            finished_at: now,
            run,
            outcome,
        });
    }

    /// When the database should next be looked at for a background run. There is no such moment
    /// while a run is in progress, or if the copy will not be warm by then.
    pub fn next_background_look(&self, warm_copies: u32) -> Option<Instant> {
        if self.in_progress.is_some() {
            return None;
        }
        let mut moment = self.background.earliest_look(warm_copies);
        if let Some(last) = &self.last_finished
            && last.outcome.is_ok()
        {
            moment = moment.max(last.last_known_current_at.checked_add(self.max_copy_age)?);
        }
        self.background.is_warm_at(moment).then_some(moment)
    }

    /// Whether the database may have changed since the last run started. Files that cannot be
    /// inspected count as unchanged, since no run could read them.
    pub fn may_have_changed_since_last_run(&self, database: Option<&ServedDatabase>) -> bool {
        let Ok(version) = current_database_version(database) else { return false };
        version.is_none() || version != self.last_started_version
    }

    /// The sealed copy that the last finished run gave, if it gave one.
    pub fn newest_copy(&self) -> Option<&FinishedCopy> {
        self.last_finished.as_ref()?.outcome.as_ref().ok()
    }

    /// The last finished run of the sealer, if its number is `number` or higher.
    pub fn finished_run_at_or_after(&self, number: SealerRunNumber) -> Option<&FinishedRun> {
        let last = self.last_finished.as_ref()?;
        if last.run.number >= number { Some(last) } else { None }
    }

    /// Forgets the last finished run, so that its outdated copy frees memory for a wholly new one.
    /// A run that has only just finished is kept, since waiting workers have yet to fetch its copy.
    pub fn free_outdated_copy(&mut self) {
        let Some(last) = &self.last_finished else { return };
        if last.finished_at.elapsed() > TIME_TO_FETCH_COPY {
            self.last_finished = None;
        }
    }

    /// Picks the earliest run of the sealer whose outcome is current enough for a call that arrives
    /// at this moment: the last finished run, the run in progress, or the next one. If the database
    /// proves to be unchanged since the last finished run, the time of that check is recorded.
    pub fn pick_run_for_new_call(
        &mut self,
        database: Option<&ServedDatabase>,
    ) -> Result<SealerRunNumber, SealingFault> {
        let may_reuse_last_outcome = self.may_reuse_last_outcome();
        if may_reuse_last_outcome
            && let Some(last) = &self.last_finished
            && last.outcome.is_ok()
            && last.last_known_current_at.elapsed() < self.max_copy_age
        {
            return Ok(last.run.number);
        }

        let checked_at = Instant::now();
        let current_version = current_database_version(database)?;
        if may_reuse_last_outcome
            && let Some(last) = &mut self.last_finished
            && last.run.database_is_unchanged(current_version.as_ref())
        {
            last.last_known_current_at = checked_at;
            return Ok(last.run.number);
        }

        if let Some(run) = &self.in_progress {
            let age = run.started_at.elapsed();
            let has_current_data =
                age < self.max_copy_age || run.database_is_unchanged(current_version.as_ref());
            if has_current_data && age < self.copy_lifetime() {
                return Ok(run.number);
            }
        }
        Ok(self.last_started_number + 1)
    }

    /// Whether the outcome of the sealer's last finished run may be given to a new call, provided
    /// that the database has not changed since.
    fn may_reuse_last_outcome(&self) -> bool {
        let Some(last) = &self.last_finished else { return false };
        match last.outcome {
            Ok(_) => last.run.started_at.elapsed() < self.copy_lifetime(),
            // Another run on the same data would give a copy that is too large again.
            Err(SealingFault::TooLarge) => true,
            Err(_) => self.is_backing_off(),
        }
    }

    /// How long a sealed copy stays current while the database does not change. That is for ever,
    /// unless the policy's rules read the clock.
    fn copy_lifetime(&self) -> Duration {
        if self.rules_read_the_clock {
            return self.max_copy_age.max(MIN_LIFETIME_OF_CLOCK_DEPENDENT_COPY);
        }
        Duration::MAX
    }

    /// Whether the sealer's last run failed so recently that the next run must wait.
    pub fn is_backing_off(&self) -> bool {
        let Some(last) = &self.last_finished else { return false };
        match last.outcome {
            Ok(_) => false,
            // A sealer that reports a lock or a missing log has waited already, so no pause
            // follows.
            Err(SealingFault::Locked | SealingFault::DotLocked | SealingFault::LogMissing) => false,
            Err(_) => {
                let factor = 2u32.saturating_pow(self.failures_in_a_row);
                let pause = BACK_OFF_BASE.saturating_mul(factor).min(MAX_BACK_OFF);
                last.finished_at.elapsed() < pause
            }
        }
    }
}
