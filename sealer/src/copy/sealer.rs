//! A sealer's runs. Each updates the existing copy if it can, and otherwise makes a new one.

use std::{rc::Rc, time::Duration};

use shop_sql_ipc::supervision::{FinishedCopyReport, SealerRunKind, SealingFault};
use shop_sql_messages::findings::FitNotices;
use shop_sql_rules::{
    DatabaseSource, PolicyWithInputs, ServedSnapshot, check_fit, notices_for_operator,
};
use shop_sql_sqlite::{
    allowance,
    allowance::Deadline,
    connection::PausedConnection,
    error::{DatabaseFault, Error, Result},
    storage::{DatabaseFiles, ReadLimits, Snapshot, SupervisorClient, on_one_snapshot},
};

use super::{
    cost::CopyCost,
    fallbacks::Fallbacks,
    slices::FillMethod,
    update::{UpdateOutcome, update_copy},
    working_copy::WorkingCopy,
};
use crate::pages::Draft;

/// How many new copies may be started on one snapshot. Each table that fails to copy costs one.
const MAX_NEW_COPIES: usize = 50;
/// A run that may lock the database gives up after this many rounds of attempts without progress.
const MAX_STALLED_ROUNDS_WITH_LOCK: usize = 3;
/// How long a background run may wait for the owner and try again. A call that arrives meanwhile has
/// to wait for the run to end. An attempt that the owner does not disturb may take longer.
const BACKGROUND_PATIENCE: Duration = Duration::from_millis(250);

/// Makes the copy of one database, and keeps it between runs so that it can be updated.
pub struct Sealer<'a> {
    source: &'a DatabaseSource,
    policy_with_inputs: &'a PolicyWithInputs,
    supervisor_client: &'a SupervisorClient,
    /// Called when the policy is found to fit the database, with what the operator should be told.
    on_policy_fits: &'a dyn Fn(FitNotices) -> Result<()>,
    copy: Option<WorkingCopy>,
    /// The last snapshot's open files, if the copy's connection can be used again.
    paused: Option<PausedConnection>,
    fallbacks: Fallbacks,
    /// Whether a commit has spoilt a read during the present run.
    has_had_torn_read: bool,
    cost: CopyCost,
}

/// The state of the source database that one attempt reads.
#[derive(Clone, Copy)]
struct SourceState<'a> {
    files: &'a Rc<DatabaseFiles>,
    /// The snapshot that `files` belong to. The built-in sample never changes, so it has none.
    served: Option<ServedSnapshot<'a>>,
}

impl SourceState<'_> {
    /// Fails unless everything that has been read of the source so far is one committed state.
    fn confirm(&self) -> Result<()> {
        match self.served {
            Some(ServedSnapshot { snapshot, supervisor_client }) => {
                snapshot.confirm(supervisor_client)
            }
            None => Ok(()),
        }
    }

    fn is_spoilt_by_commits(&self) -> bool {
        self.served.is_some_and(|served| served.snapshot.is_spoilt_by_commits())
    }
}

impl<'a> Sealer<'a> {
    /// Creates a sealer that has no copy yet. It calls `on_policy_fits` as soon as it knows that the
    /// policy fits the database.
    pub fn new(
        source: &'a DatabaseSource,
        rules: &'a PolicyWithInputs,
        supervisor_client: &'a SupervisorClient,
        on_policy_fits: &'a dyn Fn(FitNotices) -> Result<()>,
    ) -> Self {
        Self {
            source,
            policy_with_inputs: rules,
            supervisor_client,
            on_policy_fits,
            copy: None,
            paused: None,
            fallbacks: Fallbacks::default(),
            has_had_torn_read: false,
            cost: CopyCost::default(),
        }
    }

    /// Brings the copy up to date with the database, and leaves its file ready to be sealed.
    pub fn bring_copy_up_to_date(&mut self, kind: SealerRunKind) -> Result<FinishedCopyReport> {
        self.cost.record_run_start()?;
        self.has_had_torn_read = false;
        if let Some(copy) = &mut self.copy {
            copy.expire_objects_that_read_the_clock();
        }
        match self.source {
            DatabaseSource::Sample(bytes) => {
                self.copy_one_state(SourceState {
                    files: &DatabaseFiles::from_static_bytes(bytes),
                    served: None,
                })?;
            }
            DatabaseSource::File(_) => match kind {
                SealerRunKind::Foreground => self.copy_database_file()?,
                SealerRunKind::Background => self.copy_database_file_in_background()?,
            },
        }
        let copy = self.copy.as_ref().expect("an attempt that succeeds leaves a copy");
        let digest = copy.draft.finish()?;
        let processor_time = self.cost.record_finished_copy()?;
        Ok(FinishedCopyReport {
            digest,
            is_costly: self.cost.is_costly(),
            processor_ms: u32::try_from(processor_time.as_millis()).unwrap_or(u32::MAX),
            depends_on_time: copy.reads_the_clock(),
        })
    }

    /// Closes the database's files and keeps the copy, so that a deleted file frees its disk space.
    pub fn close_database(&mut self) -> Result<()> {
        self.paused = None;
        match &mut self.copy {
            Some(copy) => copy.disconnect(),
            None => Ok(()),
        }
    }

    /// Copies a database on disk. Beside a busy owner, it makes further rounds of attempts for as
    /// long as they leave more slices fresh.
    fn copy_database_file(&mut self) -> Result<()> {
        let mut most_fresh_slices = 0;
        let mut stalled_rounds = 0;
        loop {
            let timeout = Duration::from_millis(self.policy_with_inputs.policy.limits.timeout_ms);
            let limits = self.policy_with_inputs.read_limits(Deadline::after(timeout), false);
            let mut has_read = false;
            let outcome = self.make_round_of_attempts(limits, &mut has_read);
            if !matches!(outcome, Err(Error::DatabaseUnavailable(DatabaseFault::TooBusy))) {
                return outcome;
            }
            let fresh_slices = self.copy.as_ref().map_or(0, WorkingCopy::count_fresh_slices);
            if has_read && fresh_slices > most_fresh_slices {
                most_fresh_slices = fresh_slices;
                stalled_rounds = 0;
            } else {
                stalled_rounds += 1;
            }
            // Without a lock, one round has already waited some seconds for the owner to pause.
            let limit = if limits.may_stop_commits() { MAX_STALLED_ROUNDS_WITH_LOCK } else { 1 };
            if stalled_rounds == limit {
                return outcome;
            }
        }
    }

    /// Copies a database on disk in one short round of attempts. No call has asked for the run, so it
    /// takes no lock that stops a commit, whatever the policy allows a call.
    fn copy_database_file_in_background(&mut self) -> Result<()> {
        let deadline = Deadline::after(BACKGROUND_PATIENCE);
        let limits_of_a_call = self.policy_with_inputs.read_limits(deadline, false);
        let limits = ReadLimits { lock_time: Duration::ZERO, ..limits_of_a_call };
        self.make_round_of_attempts(limits, &mut false)
    }

    /// Tries snapshots until one is copied and confirmed, or `limits` allow no more. Sets `has_read`
    /// if any attempt got as far as reading the database.
    fn make_round_of_attempts(&mut self, limits: ReadLimits, has_read: &mut bool) -> Result<()> {
        let supervisor_client = self.supervisor_client;
        let resumed_snapshot = self.resume_connection(limits);
        let outcome = on_one_snapshot(supervisor_client, limits, resumed_snapshot, |snapshot| {
            *has_read = true;
            self.paused = None;
            let served = Some(ServedSnapshot { snapshot, supervisor_client });
            self.copy_one_state(SourceState { files: &snapshot.files(), served })?;
            let copy = self.copy.as_ref().expect("an attempt that succeeds leaves a copy");
            let connection = &copy.planned.connection;
            allowance::run_without_cancel_check(|| connection.restart_read())?;
            self.paused =
                PausedConnection::after_read(snapshot, connection, copy.source_schema.clone());
            Ok(())
        });
        if outcome.is_err() || self.paused.is_none() {
            // The connection may have cached pages of a torn read, or hold the whole file in memory.
            self.close_database()?;
        }
        outcome
    }

    /// Takes a new snapshot that the copy's open connection can read, if that is possible.
    fn resume_connection(&mut self, limits: ReadLimits) -> Option<Snapshot> {
        let paused = self.paused.take()?;
        let connection = &self.copy.as_ref()?.planned.connection;
        Some(paused.resume(connection, self.supervisor_client, limits)?.snapshot)
    }

    /// Makes the copy equal to what the policy shows of one state of the database. After a failure
    /// that a new copy could avoid, it starts a new copy.
    fn copy_one_state(&mut self, state: SourceState) -> Result<()> {
        // If no commit can spoil the read, a new copy is quicker than finishing an incomplete one.
        if !self.has_complete_copy() && !state.is_spoilt_by_commits() {
            self.copy = None;
        }
        for _ in 0..MAX_NEW_COPIES {
            let had_complete_copy = self.has_complete_copy();
            self.fallbacks.set_current_entry(None);
            let outcome = match self.copy {
                Some(_) => self.update_existing_copy(state),
                None => self.make_new_copy(state),
            };
            let is_unusable = self.copy.as_ref().is_some_and(|copy| copy.is_unusable);
            match outcome {
                Ok(UpdateOutcome::UpToDate) => return Ok(()),
                Err(error) if was_caused_by_owner(&error, state) => {
                    self.has_had_torn_read = true;
                    if is_unusable {
                        self.copy = None;
                    }
                    return Err(error);
                }
                // A cause that lasts will be met again by the new copy.
                _ if had_complete_copy => self.fallbacks = Fallbacks::default(),
                // A first copy that holds its differences back has run out of memory for them.
                Ok(UpdateOutcome::NeedsNewCopy) if is_unusable => {
                    self.copy = None;
                    return Err(DatabaseFault::TooBusy.into());
                }
                Ok(UpdateOutcome::NeedsNewCopy) => {}
                Err(error) => {
                    self.copy = None;
                    self.fallbacks.choose_for_current_entry(error)?;
                }
            }
            self.copy = None;
        }
        Err(DatabaseFault::Damaged("too many of its tables cannot be read".into()).into())
    }

    fn has_complete_copy(&self) -> bool {
        self.copy.as_ref().is_some_and(|copy| copy.is_complete)
    }

    /// Plans what the policy shows, checks that it fits, and fills an empty database with it.
    fn make_new_copy(&mut self, state: SourceState) -> Result<UpdateOutcome> {
        let draft = Draft::empty(self.supervisor_client)?;
        let planned = self
            .policy_with_inputs
            .plan_under_reserved_schema(state.files, Some(&draft.for_sqlite()))?;
        check_fit(&planned, state.served)?;
        (self.on_policy_fits)(notices_for_operator(&planned))?;
        let copy = WorkingCopy::new(planned, draft, state.files, &mut self.fallbacks)?;
        state.confirm()?;
        // Direct filling is quicker, but one torn read loses all of it.
        let expects_torn_reads = self.has_had_torn_read && state.is_spoilt_by_commits();
        let method = if expects_torn_reads { FillMethod::Buffered } else { FillMethod::Direct };
        update_copy(self.copy.insert(copy), method, &|| state.confirm(), &mut self.fallbacks)
    }

    /// Finds the source's changed pages, and reads the slices that depend on them again.
    fn update_existing_copy(&mut self, state: SourceState) -> Result<UpdateOutcome> {
        let Some(copy) = &mut self.copy else { return Ok(UpdateOutcome::NeedsNewCopy) };
        if !copy.planned.connection.reads_files(state.files) {
            let connection = self
                .policy_with_inputs
                .connect_under_reserved_schema(state.files, Some(&copy.draft.for_sqlite()))?;
            let has_same_schema = copy.reconnect(connection, state.files)?;
            if !has_same_schema {
                state.confirm()?;
                return Ok(UpdateOutcome::NeedsNewCopy);
            }
        }
        let may_have_changed = match state.served {
            Some(ServedSnapshot { snapshot, supervisor_client }) => {
                copy.source_pages.compare(snapshot, supervisor_client)?
            }
            None => false,
        };
        if may_have_changed {
            // A table that could not be read has no slice that could tell when its rows are mended.
            let may_be_mended = self.fallbacks.has_failure_that_a_commit_could_mend();
            if copy.is_complete && (may_be_mended || copy.has_much_free_space()?) {
                return Ok(UpdateOutcome::NeedsNewCopy);
            }
            copy.expire_what_pages_do_not_track();
        }
        update_copy(copy, FillMethod::Buffered, &|| state.confirm(), &mut self.fallbacks)
    }
}

/// Whether an error comes from the owner's locks or commits, and says nothing about the data.
fn was_caused_by_owner(error: &Error, state: SourceState) -> bool {
    matches!(error, Error::AllowanceSpent)
        || SealingFault::from(error).is_transient()
        || state.confirm().is_err()
}
