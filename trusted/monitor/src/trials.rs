//! Trials: confined children that test a role's policy, print any mistake on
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

/// The trials that have no result yet. Dropping the value kills the running ones.
#[derive(Default)]
pub struct Trials {
    queued: VecDeque<(String, ChildKind)>,
    running: Vec<RunningTrial>,
}

struct RunningTrial {
    role_name: String,
    process: MonitorChild,
    started_at: Instant,
}

impl Trials {
    /// Queues a trial of a role's policy by a child of this `kind`.
    pub fn add(&mut self, role_name: String, kind: ChildKind) {
        self.queued.push_back((role_name, kind));
    }

    /// Returns whether every trial has given its result.
    pub fn are_finished(&self) -> bool {
        self.queued.is_empty() && self.running.is_empty()
    }

    /// Returns the results of the trials that have ended since the last call, and starts others.
    /// An error is a clause that follows the words "its policy".
    pub fn collect_results(&mut self) -> Vec<(String, Result<(), String>)> {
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
            results.push((trial.role_name, failure.map_or(Ok(()), |clause| Err(clause.into()))));
        }
        while self.running.len() < MAX_RUNNING_TRIALS {
            let Some((role_name, kind)) = self.queued.pop_front() else { break };
            match MonitorChild::start(&kind, LandlockRequirement::Optional, &[]) {
                Ok(mut process) => {
                    process.close_channel();
                    self.running.push(RunningTrial {
                        role_name,
                        process,
                        started_at: Instant::now(),
                    });
                }
                Err(cause) => results.push((role_name, Err(format!("cannot be tested: {cause}")))),
            }
        }
        results
    }
}
