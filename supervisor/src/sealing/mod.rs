//! The supervisor's side of sealed hiding: it has copies made, seals them, and says which is current.
//!
//! It remembers no request. A worker that must wait is told which run of the sealer will do, and asks again.

mod run;
mod version;

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use shop_sql_policy::{Policy, roles::Role};
use shop_sql_sandbox::profile::Profile;
use shop_sql_wire::supervision::{Generation, SealingFault, WorkerReply};

pub use self::run::{empty_copy, seal};
use self::{
    run::{Ended, Run},
    version::Version,
};
use crate::{children::SealerCode, database::Database, handing::not_for_it};

/// How long a copy whose rules read the clock is good for, at least.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(1);
const FIRST_BACK_OFF: Duration = Duration::from_millis(50);
const MAX_BACK_OFF: Duration = Duration::from_secs(5);
/// After this long, the workers that waited for a copy have fetched it.
const FETCHING_TIME: Duration = Duration::from_millis(100);

pub struct Sealing<'a> {
    code: SealerCode<'a>,
    profile: Profile,
    key: Option<&'a OwnedFd>,
    number: usize,
    /// None for the built-in sample.
    database: Option<&'a Database>,
    max_age: Duration,
    /// This is the number of the last run that was started.
    generation: Generation,
    /// The latest that a worker has been told to wait for.
    promised: Generation,
    running: Option<Run>,
    last: Option<Ended>,
    has_fitted: bool,
    rules_read_the_clock: bool,
    failures_in_a_row: u32,
}

impl<'a> Sealing<'a> {
    pub fn new(
        policy: &Policy,
        code: SealerCode<'a>,
        key: Option<&'a OwnedFd>,
        number: usize,
        database: Option<&'a Database>,
    ) -> Self {
        Self {
            code,
            profile: Role::Sealer.profile(policy, None),
            key,
            number,
            database,
            max_age: Duration::from_millis(policy.sealed.max_age_ms),
            generation: 0,
            promised: 0,
            running: None,
            last: None,
            has_fitted: false,
            rules_read_the_clock: false,
            failures_in_a_row: 0,
        }
    }

    pub fn start(&mut self) {
        // It is out of date, so its memory need not wait for the new one.
        self.last.take_if(|last| last.at.elapsed() > FETCHING_TIME);
        self.generation += 1;
        let version = Version::of(self.database).ok().flatten();
        self.running = Some(Run::start(
            self.generation,
            version,
            self.code,
            &self.profile,
            self.key,
            self.number,
            !self.has_fitted,
        ));
        self.finish_if_gone();
    }

    /// What the latest sealer has found. Whether that is current, the first call will tell.
    pub fn fit(&mut self) -> WorkerReply {
        // An attached database is not sealed until it is wanted.
        if self.generation == 0 {
            self.start();
        }
        match (&self.running, &self.last) {
            (Some(run), _) if run.fits => WorkerReply::Fits,
            (None, Some(Ended { copy: Ok(_), .. })) => WorkerReply::Fits,
            (None, Some(Ended { copy: Err(fault), .. })) => WorkerReply::NoCopy(*fault),
            _ => WorkerReply::Sealing(self.generation),
        }
    }

    pub fn newest(&self) -> Option<Generation> {
        self.last.as_ref().map(|last| last.start.generation)
    }

    /// The reply to a worker that wants a copy, and the copy if there is one. Fails if the worker must be ended.
    pub fn copy(&mut self, awaited: Option<Generation>) -> io::Result<(WorkerReply, Option<&OwnedFd>)> {
        // Otherwise a worker could have one copy made after another.
        if awaited > Some(self.promised) {
            return Err(not_for_it());
        }
        let awaited = match awaited.map_or_else(|| self.good_enough(), Ok) {
            Ok(generation) => generation,
            Err(fault) => return Ok((WorkerReply::NoCopy(fault), None)),
        };
        self.promised = self.promised.max(awaited);
        if self.newest() < Some(awaited) {
            // Only the run that starts at launch can be of use to nobody.
            if let Some(useless) =
                self.running.take_if(|run| run.start.generation < awaited && !run.is_awaited)
            {
                useless.abandon();
            }
            if self.running.is_none() && !self.is_backing_off() {
                self.start();
            }
            self.running.iter_mut().for_each(|run| run.is_awaited = true);
        }
        Ok(match self.last.as_ref().filter(|last| last.start.generation >= awaited).map(|last| &last.copy) {
            Some(Ok((about, copy))) => (WorkerReply::Copy(*about), Some(copy)),
            Some(Err(fault)) => (WorkerReply::NoCopy(*fault), None),
            None => (WorkerReply::Sealing(awaited), None),
        })
    }

    /// The earliest run whose outcome will do for a call that arrives now.
    fn good_enough(&mut self) -> Result<Generation, SealingFault> {
        let lifetime =
            if self.rules_read_the_clock { self.max_age.max(CLOCK_TOLERANCE) } else { Duration::MAX };
        let backing_off = self.is_backing_off();
        let last = self.last.as_mut().filter(|last| match last.copy {
            Ok(_) => last.start.at.elapsed() < lifetime,
            Err(_) => backing_off,
        });
        if let Some(last) = &last
            && last.copy.is_ok()
            && last.confirmed.elapsed() < self.max_age
        {
            return Ok(last.start.generation);
        }
        let looked = Instant::now();
        let now = Version::of(self.database)?;
        let is_unchanged = |then: &Option<Version>| now.is_some() && now == *then;
        if let Some(last) = last.filter(|last| is_unchanged(&last.start.version)) {
            last.confirmed = looked;
            return Ok(last.start.generation);
        }
        let mut running =
            self.running.iter().map(|run| &run.start).filter(|start| start.at.elapsed() < lifetime);
        let will_do = running.any(|start| start.at.elapsed() < self.max_age || is_unchanged(&start.version));
        Ok(if will_do { self.generation } else { self.generation + 1 })
    }

    fn is_backing_off(&self) -> bool {
        let pause =
            FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(self.failures_in_a_row)).min(MAX_BACK_OFF);
        // A sealer that met a lock has done its waiting.
        let has_failed = |last: &&Ended| {
            last.copy
                .as_ref()
                .is_err_and(|&fault| !matches!(fault, SealingFault::Locked | SealingFault::DotLocked))
        };
        self.last.as_ref().filter(has_failed).is_some_and(|last| last.at.elapsed() < pause)
    }

    pub fn channel(&self) -> Option<BorrowedFd<'_>> {
        self.running.as_ref()?.channel()
    }

    pub fn answer_sealer(&mut self) {
        if let Some(run) = &mut self.running {
            run.answer(self.database);
            self.has_fitted |= run.fits;
        }
        self.finish_if_gone();
    }

    pub fn collected(&mut self, child: Pid) {
        if let Some(run) = &mut self.running {
            run.collected(child);
        }
        self.finish_if_gone();
    }

    fn finish_if_gone(&mut self) {
        let Some(run) = self.running.take_if(|run| run.is_gone()) else { return };
        self.rules_read_the_clock |= run.read_the_clock();
        let ended = run.end();
        self.failures_in_a_row = if ended.copy.is_ok() { 0 } else { self.failures_in_a_row + 1 };
        self.last = Some(ended);
    }
}
