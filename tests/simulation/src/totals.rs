//! Counts that show how much a run has tried.

use serde::Serialize;

#[derive(Clone, Default, Serialize)]
pub struct Totals {
    pub seeds: u64,
    pub calls: u64,
    /// Calls that gave up beside an owner whose commits spoilt every attempt.
    pub calls_given_up: u64,
    /// Background runs that gave a copy.
    pub background_copies: u64,
    /// Background runs that gave up beside the owner.
    pub background_runs_given_up: u64,
    /// Commits made during a background run, under a policy that lets a call stop commits.
    pub commits_during_background_runs: u64,
    pub commits: u64,
    pub actions_during_calls: u64,
    /// Reads whose rows matched no committed state, and which the reader rightly threw away.
    pub torn_reads: u64,
    /// Times that the owner was stopped between two writes of one statement.
    pub paused_writes: u64,
    pub kills: u64,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.seeds += other.seeds;
        self.calls += other.calls;
        self.calls_given_up += other.calls_given_up;
        self.background_copies += other.background_copies;
        self.background_runs_given_up += other.background_runs_given_up;
        self.commits_during_background_runs += other.commits_during_background_runs;
        self.commits += other.commits;
        self.actions_during_calls += other.actions_during_calls;
        self.torn_reads += other.torn_reads;
        self.paused_writes += other.paused_writes;
        self.kills += other.kills;
    }
}
