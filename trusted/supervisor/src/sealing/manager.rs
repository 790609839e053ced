//! Manages one database's sealed copy: it starts the sealer's runs, answers the sealer's requests,
//! and tells workers which copy they may have.

use std::{
    collections::BTreeMap,
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use shop_sql_config::{Policy, roles::ProcessRole};
use shop_sql_ipc::supervision::{
    CopyFileKind, DatabaseRequest, FinishedCopyReport, SealedCopyInfo, SealerRunKind,
    SealerRunNumber, SealingFault, WorkerReply, WorkerRequest,
};
use shop_sql_sandbox::descriptors;

use super::{
    copy_file::FinishedCopy,
    runs::SealerRunHistory,
    sealer::{SealerProcess, SealerSpawnConfig},
};
use crate::{
    child::forbidden_request_error, children::SealerMain, database::ServedDatabase,
    file_requests::answer_file_request,
};

/// The supervisor's state for the sealed copy of one database: the sealer process and its runs.
pub struct SealedCopyManager<'a> {
    /// The database that is copied, or `None` for the sample that is built into the binary.
    database: Option<&'a ServedDatabase>,
    /// What every sealer of this database is started with.
    sealer_spawn_config: SealerSpawnConfig<'a>,
    /// The sealer process, if there is one. It stays alive between its runs.
    sealer: Option<SealerProcess>,
    /// The sealer's run in progress, and its last finished run.
    runs: SealerRunHistory,
    /// The highest number of a sealer's run that any worker has been told to wait for.
    highest_promised_run: SealerRunNumber,
    /// Whether any sealer of this database has reported that the policy fits the database.
    policy_has_ever_fitted: bool,
}

/// The answer to a worker's request for a current sealed copy.
pub enum CopyOutcome<'a> {
    /// This sealed copy is current enough for the worker's call.
    Ready(&'a FinishedCopy),
    /// There is no sealed copy for the worker's call, for this reason.
    Failed(SealingFault),
    /// The sealed copy is not ready yet, so the worker must ask again.
    Pending {
        /// The number of the sealer's run that the worker must wait for.
        awaited_run: SealerRunNumber,
        /// How many MiB of a wholly new copy the sealer has written so far.
        written_mib: u64,
    },
}

impl<'a> SealedCopyManager<'a> {
    /// Makes the manager of one database's sealed copy. No sealer is started yet.
    pub fn new(
        policy: &Policy,
        sealer_main: SealerMain<'a>,
        pseudonym_key: Option<&'a OwnedFd>,
        database_number: usize,
        database: Option<&'a ServedDatabase>,
    ) -> Self {
        let profile = ProcessRole::Sealer.sandbox_profile(policy, None);
        Self {
            database,
            sealer_spawn_config: SealerSpawnConfig {
                sealer_main,
                profile,
                pseudonym_key,
                database_number,
            },
            sealer: None,
            runs: SealerRunHistory::new(Duration::from_millis(policy.sealed.max_age_ms)),
            highest_promised_run: 0,
            policy_has_ever_fitted: false,
        }
    }

    /// Starts a foreground run. A waiting sealer is told to catch up. If there is none, or it does
    /// not take the message, a new sealer is forked.
    pub fn start_run(&mut self) {
        let has_started = self.start_run_in_waiting_sealer(SealerRunKind::Foreground);
        if !has_started {
            self.replace_sealer();
        }
    }

    /// Records the start of a run, and tells the sealer to make it. Returns false if there is no
    /// sealer, or it does not take the message.
    fn start_run_in_waiting_sealer(&mut self, kind: SealerRunKind) -> bool {
        self.runs.record_run_start(kind, self.database);
        let Some(sealer) = &self.sealer else { return false };
        sealer.child.send_reply(&WorkerReply::CatchUp(kind), &[]).is_ok()
    }

    /// Whether the copy is being kept up to date in the background.
    pub fn is_warm_at(&self, now: Instant) -> bool {
        self.sealer.is_some() && self.runs.background.is_warm_at(now)
    }

    /// Starts a background run, if a look at the database is due and shows that it may have changed.
    /// Returns when the next look is due. `warm_copies` counts this supervisor's warm copies.
    pub fn keep_copy_warm(&mut self, now: Instant, warm_copies: u32) -> Option<Instant> {
        if !self.is_warm_at(now) {
            return None;
        }
        let next_look = self.runs.next_background_look(warm_copies)?;
        if now < next_look {
            return Some(next_look);
        }
        self.runs.background.record_look(now);
        if self.runs.may_have_changed_since_last_run(self.database) {
            let has_started = self.start_run_in_waiting_sealer(SealerRunKind::Background);
            if !has_started {
                self.kill_sealer();
                self.runs.record_run_outcome(Err(SealingFault::Died));
            }
        }
        self.runs.next_background_look(warm_copies)
    }

    /// Answers a worker that asks whether the policy fits the database, from what the sealer's
    /// latest run has found. Whether that run is still current is left to the worker's first call.
    pub fn answer_whether_policy_fits(&mut self) -> WorkerReply {
        // An attached database is not copied until a worker first asks about it. A background run
        // that has freed the old copy and then failed leaves no outcome either.
        if !self.has_run_in_progress() && self.runs.last_finished.is_none() {
            self.start_run();
        }
        let last_outcome = self.runs.last_finished.as_ref().map(|last| &last.outcome);
        match (&self.runs.in_progress, last_outcome) {
            (Some(run), _) if run.policy_fits => WorkerReply::PolicyFits,
            (_, Some(Ok(_))) => WorkerReply::PolicyFits,
            (None, Some(Err(fault))) => WorkerReply::NoCopy(*fault),
            _ => WorkerReply::Sealing { awaited: self.runs.last_started_number, mib: 0 },
        }
    }

    /// Finds a sealed copy that is current enough for a worker's call, and starts a run of the
    /// sealer if one is needed. `awaited_run` is the run that an earlier reply told the worker to
    /// wait for. An error means that the worker has broken the protocol, and must be killed.
    pub fn request_current_copy(
        &mut self,
        awaited_run: Option<SealerRunNumber>,
    ) -> io::Result<CopyOutcome<'_>> {
        self.runs.background.record_call(Instant::now());
        let awaited_run = match awaited_run {
            // A worker that could name any later run could have one copy made after another.
            Some(number) if number > self.highest_promised_run => {
                return Err(forbidden_request_error());
            }
            Some(number) => number,
            None => {
                let picked_run = self.runs.pick_run_for_new_call(self.database);
                match picked_run {
                    Ok(number) => number,
                    Err(fault) => return Ok(CopyOutcome::Failed(fault)),
                }
            }
        };
        self.highest_promised_run = self.highest_promised_run.max(awaited_run);

        let has_finished = self.runs.finished_run_at_or_after(awaited_run).is_some();
        if !has_finished && !self.has_run_in_progress() && !self.runs.is_backing_off() {
            self.start_run();
        }

        // The runs are looked at again, because a run whose sealer cannot be forked fails at once.
        let Some(finished_run) = self.runs.finished_run_at_or_after(awaited_run) else {
            let written_mib =
                self.sealer.as_ref().map_or(0, SealerProcess::written_mib_of_fresh_base);
            return Ok(CopyOutcome::Pending { awaited_run, written_mib });
        };
        match &finished_run.outcome {
            Ok(copy) => Ok(CopyOutcome::Ready(copy)),
            Err(fault) => Ok(CopyOutcome::Failed(*fault)),
        }
    }

    /// The digest of the newest sealed copy, whether or not that copy is current.
    pub fn newest_copy_digest(&self) -> Option<u64> {
        Some(self.runs.newest_copy()?.info.digest)
    }

    /// Whether the sealer is working on a run.
    pub fn has_run_in_progress(&self) -> bool {
        self.runs.in_progress.is_some()
    }

    /// The size of the newest sealed copy, plus what the sealer has written of the next one.
    pub fn total_copy_bytes(&self) -> u64 {
        // The newest copy and the sealer's record can share a file, which must be counted once.
        let mut files_by_number = BTreeMap::new();
        if let Some(copy) = self.runs.newest_copy() {
            for file in &copy.files {
                files_by_number.insert(file.as_raw_fd(), file.as_ref());
            }
        }
        if let Some(sealer) = &self.sealer {
            for file in sealer.copy_files() {
                files_by_number.insert(file.as_raw_fd(), file);
            }
        }
        let mut total_bytes = 0;
        for file in files_by_number.values() {
            if let Ok(metadata) = descriptors::fstat(file) {
                total_bytes += metadata.st_size as u64;
            }
        }
        total_bytes
    }

    /// The socket on which the sealer sends its requests, if there is a sealer.
    pub fn sealer_channel(&self) -> Option<BorrowedFd<'_>> {
        Some(self.sealer.as_ref()?.child.channel.as_fd())
    }

    /// Reads one request from the sealer, and answers it. A sealer that has hung up, or has sent
    /// anything unexpected, is killed. It is replaced once in a foreground run, and any other loss
    /// fails the run.
    pub fn answer_sealer(&mut self) {
        let outcome = self.try_to_answer_sealer();
        if outcome.is_ok() {
            return;
        }
        self.kill_sealer();
        let Some(run) = &mut self.runs.in_progress else { return };
        if run.has_lost_a_sealer || run.kind == SealerRunKind::Background {
            self.runs.record_run_outcome(Err(SealingFault::Died));
        } else {
            run.has_lost_a_sealer = true;
            self.replace_sealer();
        }
    }

    /// Reads one request from the sealer, and answers it. Fails if the sealer has hung up or has
    /// broken the protocol, as it does by sending anything between two runs.
    fn try_to_answer_sealer(&mut self) -> io::Result<()> {
        let (Some(sealer), Some(run)) = (&mut self.sealer, &mut self.runs.in_progress) else {
            return Err(forbidden_request_error());
        };
        // The database number in the request is ignored: a sealer can reach only its own database.
        let DatabaseRequest { request, .. } = sealer.child.receive_request()?;
        match request {
            WorkerRequest::EmptyFile(kind) => {
                let run_number = run.number;
                if kind == CopyFileKind::FreshBase {
                    self.runs.free_outdated_copy();
                }
                sealer.send_empty_file(kind, run_number)?;
            }
            WorkerRequest::PolicyFits => {
                run.policy_fits = true;
                self.policy_has_ever_fitted = true;
            }
            WorkerRequest::Finished(Ok(report)) => {
                let FinishedCopyReport { digest, depends_on_time, is_costly, processor_ms } =
                    report;
                run.processor_time = Some(Duration::from_millis(processor_ms.into()));
                sealer.seal_written_file()?;
                let info = SealedCopyInfo {
                    fresh_base_run: sealer.fresh_base_run,
                    digest,
                    as_of: run.started_since_epoch,
                    sealing_time: run.started_at.elapsed(),
                };
                let copy = FinishedCopy { info, files: sealer.sealed_files.clone() };
                if depends_on_time {
                    self.runs.rules_read_the_clock = true;
                }
                self.runs.background.is_copy_costly = is_costly;
                self.runs.record_run_outcome(Ok(copy));
            }
            WorkerRequest::Finished(Err(fault)) => {
                // After a transient fault the sealer is kept, since what it has copied is still of
                // use to the next run.
                if !fault.is_transient() {
                    self.kill_sealer();
                }
                self.runs.record_run_outcome(Err(fault));
            }
            other_request => answer_file_request(&sealer.child, other_request, self.database)?,
        }
        Ok(())
    }

    /// Records that the supervisor has reaped the child with this process id. If that child was the
    /// sealer, the id must never be signalled again.
    pub fn note_reaped_child(&mut self, pid: Pid) {
        if let Some(sealer) = &mut self.sealer
            && sealer.child.pid == pid
        {
            sealer.is_reaped = true;
        }
    }

    /// Kills the sealer process, if there is one.
    fn kill_sealer(&mut self) {
        let sealer = self.sealer.take();
        if let Some(sealer) = sealer {
            sealer.kill();
        }
    }

    /// Kills any sealer, and forks a new one for the run in progress. If the fork fails, so does
    /// the run.
    fn replace_sealer(&mut self) {
        self.kill_sealer();
        let is_first_policy_check = !self.policy_has_ever_fitted;
        let spawned = SealerProcess::spawn(&self.sealer_spawn_config, is_first_policy_check);
        match spawned {
            Ok(sealer) => self.sealer = Some(sealer),
            Err(_) => self.runs.record_run_outcome(Err(SealingFault::Died)),
        }
    }
}
