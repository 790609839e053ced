//! Trials: confined children that test a role's policy or the issuer's keys, print any mistake on
//! stderr, and exit. They run a few at a time, and nothing here waits for one.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::{
    child::MonitorChild,
    child_init::{ChildKind, LandlockRequirement},
};

/// The most trials that run at once.
const MAX_RUNNING_TRIALS: usize = 4;
/// How long a trial may take before it counts as failed.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(25);

/// What a trial tests.
pub enum TrialSubject {
    /// The policy of the role with this name.
    Role(String),
    /// The public keys of the OAuth issuer.
    IssuerKeys,
}

/// The trials that have no result yet. Dropping the value kills the running ones.
#[derive(Default)]
pub struct Trials {
    queued: VecDeque<(TrialSubject, ChildKind)>,
    running: Vec<RunningTrial>,
}

struct RunningTrial {
    subject: TrialSubject,
    process: MonitorChild,
    started_at: Instant,
}

impl Trials {
    /// Queues a trial of `subject` by a child of this `kind`.
    pub fn add(&mut self, subject: TrialSubject, kind: ChildKind) {
        self.queued.push_back((subject, kind));
    }

    /// Returns whether every trial has given its result.
    pub fn are_finished(&self) -> bool {
        self.queued.is_empty() && self.running.is_empty()
    }

    /// Returns the results of the trials that have ended since the last call, and starts others.
    /// An error is a clause that follows the name of what was tested.
    pub fn collect_results(&mut self) -> Vec<(TrialSubject, Result<(), String>)> {
        let mut results = Vec::new();
        for mut trial in std::mem::take(&mut self.running) {
            let failure = match trial.process.exit_status() {
                Some(status) if status.success() => None,
                Some(_) => Some("cannot be used, for the reason on stderr."),
                None if trial.started_at.elapsed() > TRIAL_TIMEOUT => {
                    Some("took too long to test.")
                }
                None => {
                    self.running.push(trial);
                    continue;
                }
            };
            results.push((trial.subject, failure.map_or(Ok(()), |clause| Err(clause.into()))));
        }
        while self.running.len() < MAX_RUNNING_TRIALS {
            let Some((subject, kind)) = self.queued.pop_front() else { break };
            match MonitorChild::start(&kind, LandlockRequirement::Optional, &[]) {
                Ok(mut process) => {
                    process.close_channel();
                    self.running.push(RunningTrial {
                        subject,
                        process,
                        started_at: Instant::now(),
                    });
                }
                Err(cause) => results.push((subject, Err(format!("cannot be tested: {cause}")))),
            }
        }
        results
    }
}
