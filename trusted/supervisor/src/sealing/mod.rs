//! The supervisor's side of sealed hiding: it has the sealer catch up, seals what that writes, and says which copy
//! is current.
//!
//! It remembers no request. A worker that must wait is told which run of the sealer will do, and asks again.

mod sealer;
mod version;

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    rc::Rc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use nix::unistd::Pid;
use shop_sql_config::{Policy, roles::Role};
use shop_sql_ipc::supervision::{
    Addressed, Contents, Generation, Interval, Layer, SealedCopy, SealingFault, WorkerReply,
    WorkerRequest,
};
use shop_sql_sandbox::{descriptors, profile::Profile};

use self::sealer::Sealer;
pub use self::{
    sealer::{empty_copy, seal},
    version::Version,
};
use crate::{
    children::SealerCode,
    database::Database,
    handing::{self, not_for_it},
};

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
    sealer: Option<Sealer>,
    /// This is the number of the last run that was started.
    generation: Generation,
    /// The latest run that a worker has been told to wait for.
    promised: Generation,
    running: Option<Run>,
    last: Option<Ended>,
    has_fitted: bool,
    rules_read_the_clock: bool,
    failures_in_a_row: u32,
}

struct Run {
    generation: Generation,
    started: Instant,
    since_epoch: Duration,
    /// It is taken before the sealer reads anything, so the copy is at least this new.
    version: Option<Version>,
    fits: bool,
    /// A sealer has died in this run, and the next to do so ends it.
    has_lost_a_sealer: bool,
}

struct Ended {
    run: Run,
    at: Instant,
    /// When the database was last known to be as the copy shows it.
    confirmed: Instant,
    copy: Result<(SealedCopy, Vec<Rc<OwnedFd>>), SealingFault>,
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
            sealer: None,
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
        self.generation += 1;
        self.running = Some(Run {
            generation: self.generation,
            started: Instant::now(),
            since_epoch: UNIX_EPOCH.elapsed().unwrap_or_default(),
            version: version_of(self.database).ok().flatten(),
            fits: false,
            has_lost_a_sealer: false,
        });
        if self
            .sealer
            .as_ref()
            .is_none_or(|sealer| sealer.child.send(&WorkerReply::CatchUp, &[]).is_err())
        {
            self.replace_sealer();
        }
    }

    fn end_sealer(&mut self) {
        self.sealer.take().into_iter().for_each(Sealer::end);
    }

    fn replace_sealer(&mut self) {
        self.end_sealer();
        self.sealer =
            Sealer::start(self.code, &self.profile, self.key, self.number, !self.has_fitted).ok();
        if self.sealer.is_none() {
            self.finish(Err(SealingFault::Died));
        }
    }

    /// What the latest run has found. Whether that is current, the first call will tell.
    pub fn fit(&mut self) -> WorkerReply {
        // An attached database is not sealed until it is wanted.
        if self.generation == 0 {
            self.start();
        }
        match (&self.running, &self.last) {
            (Some(run), _) if run.fits => WorkerReply::Fits,
            (_, Some(Ended { copy: Ok(_), .. })) => WorkerReply::Fits,
            (None, Some(Ended { copy: Err(fault), .. })) => WorkerReply::NoCopy(*fault),
            _ => WorkerReply::Sealing { awaited: self.generation, mib: 0 },
        }
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// The size of the copy, and of the next one so far.
    pub fn bytes_held(&self) -> u64 {
        let last = self.last.iter().flat_map(|last| &last.copy).flat_map(|(_, layers)| layers);
        let files = last.map(Rc::as_ref).chain(self.sealer.iter().flat_map(Sealer::files));
        let distinct: BTreeMap<_, _> = files.map(|file| (file.as_raw_fd(), file)).collect();
        distinct.values().flat_map(descriptors::status).map(|file| file.st_size as u64).sum()
    }

    pub fn newest_digest(&self) -> Option<u64> {
        Some(self.last.as_ref()?.copy.as_ref().ok()?.0.digest)
    }

    /// The reply to a worker that wants a copy, and the copy's files if there is one. Fails if the worker must be ended.
    pub fn copy(
        &mut self,
        awaited: Option<Generation>,
    ) -> io::Result<(WorkerReply, Vec<&OwnedFd>)> {
        // Otherwise a worker could have one copy made after another.
        if awaited > Some(self.promised) {
            return Err(not_for_it());
        }
        let awaited = match awaited.map_or_else(|| self.good_enough(), Ok) {
            Ok(generation) => generation,
            Err(fault) => return Ok((WorkerReply::NoCopy(fault), Vec::new())),
        };
        self.promised = self.promised.max(awaited);
        let will_do = |last: &&Ended| last.run.generation >= awaited;
        if self.last.as_ref().filter(will_do).is_none()
            && self.running.is_none()
            && !self.is_backing_off()
        {
            self.start();
        }
        Ok(match self.last.as_ref().filter(will_do).map(|last| &last.copy) {
            Some(Ok((about, layers))) => {
                (WorkerReply::Copy(*about), layers.iter().map(Rc::as_ref).collect())
            }
            Some(Err(fault)) => (WorkerReply::NoCopy(*fault), Vec::new()),
            None => (
                WorkerReply::Sealing {
                    awaited,
                    mib: self.sealer.as_ref().map_or(0, Sealer::mib_of_fresh_base),
                },
                Vec::new(),
            ),
        })
    }

    /// The earliest run whose outcome will do for a call that arrives now.
    fn good_enough(&mut self) -> Result<Generation, SealingFault> {
        let lifetime = if self.rules_read_the_clock {
            self.max_age.max(CLOCK_TOLERANCE)
        } else {
            Duration::MAX
        };
        let backing_off = self.is_backing_off();
        let last = self.last.as_mut().filter(|last| match last.copy {
            Ok(_) => last.run.started.elapsed() < lifetime,
            Err(SealingFault::TooLarge) => true,
            Err(_) => backing_off,
        });
        if let Some(last) = &last
            && last.copy.is_ok()
            && last.confirmed.elapsed() < self.max_age
        {
            return Ok(last.run.generation);
        }
        let looked = Instant::now();
        let now = version_of(self.database)?;
        let is_unchanged = |run: &Run| now.is_some() && now == run.version;
        if let Some(last) = last.filter(|last| is_unchanged(&last.run)) {
            last.confirmed = looked;
            return Ok(last.run.generation);
        }
        let running = self.running.as_ref().filter(|run| run.started.elapsed() < lifetime);
        let will_do =
            running.is_some_and(|run| run.started.elapsed() < self.max_age || is_unchanged(run));
        Ok(if will_do { self.generation } else { self.generation + 1 })
    }

    fn is_backing_off(&self) -> bool {
        let pause = FIRST_BACK_OFF
            .saturating_mul(2u32.saturating_pow(self.failures_in_a_row))
            .min(MAX_BACK_OFF);
        // A sealer that met a lock or a missing log has done its waiting.
        let has_failed = |last: &&Ended| {
            last.copy.as_ref().is_err_and(|&fault| {
                !matches!(
                    fault,
                    SealingFault::Locked | SealingFault::DotLocked | SealingFault::LogMissing
                )
            })
        };
        self.last.as_ref().filter(has_failed).is_some_and(|last| last.at.elapsed() < pause)
    }

    pub fn channel(&self) -> Option<BorrowedFd<'_>> {
        Some(self.sealer.as_ref()?.child.channel.as_fd())
    }

    /// A sealer that has hung up, or sends anything unexpected, is ended. In a run, it is replaced once.
    pub fn answer_sealer(&mut self) {
        if self.try_to_answer().is_ok() {
            return;
        }
        self.end_sealer();
        match self.running.as_mut().map(|run| std::mem::replace(&mut run.has_lost_a_sealer, true)) {
            Some(false) => self.replace_sealer(),
            _ => self.finish(Err(SealingFault::Died)),
        }
    }

    fn try_to_answer(&mut self) -> io::Result<()> {
        let (Some(sealer), Some(run)) = (&mut self.sealer, &mut self.running) else {
            return Err(not_for_it());
        };
        match sealer.child.receive::<Addressed>()?.request {
            WorkerRequest::EmptyFile(layer) => {
                // The last copy is out of date, so its memory need not wait for the new one.
                self.last
                    .take_if(|last| layer == Layer::FreshBase && last.at.elapsed() > FETCHING_TIME);
                sealer.hand_empty_file(layer, run.generation)?;
            }
            WorkerRequest::Fits => (run.fits, self.has_fitted) = (true, true),
            WorkerRequest::Finished(Ok(Contents { digest, depends_on_time })) => {
                sealer.seal_draft()?;
                self.rules_read_the_clock |= depends_on_time;
                let about = SealedCopy {
                    origin: sealer.origin,
                    digest,
                    as_of: run.since_epoch,
                    sealing_time: run.started.elapsed(),
                };
                let layers = sealer.layers.clone();
                self.finish(Ok((about, layers)));
            }
            WorkerRequest::Finished(Err(fault)) => {
                // After any other fault, what it has copied is still of use.
                if !fault.may_pass() {
                    self.end_sealer();
                }
                self.finish(Err(fault));
            }
            other => handing::answer(&sealer.child, other, self.database)?,
        }
        Ok(())
    }

    pub fn collected(&mut self, child: Pid) {
        self.sealer.iter_mut().for_each(|sealer| sealer.is_collected |= sealer.child.id == child);
    }

    fn finish(&mut self, copy: Result<(SealedCopy, Vec<Rc<OwnedFd>>), SealingFault>) {
        let Some(run) = self.running.take() else { return };
        self.failures_in_a_row = if copy.is_ok() { 0 } else { self.failures_in_a_row + 1 };
        self.last = Some(Ended { confirmed: run.started, at: Instant::now(), run, copy });
    }
}

/// The database's present version, if it has one. The built-in sample, given as None, never changes.
fn version_of(database: Option<&Database>) -> Result<Option<Version>, SealingFault> {
    let Some(database) = database else { return Ok(Some(Version::default())) };
    let start = UNIX_EPOCH.elapsed().unwrap_or_default();
    let status =
        database.status().map_err(|(part, refusal)| SealingFault::Refused(part, refusal))?;
    let end = UNIX_EPOCH.elapsed().unwrap_or_default();
    Ok(Version::of(&status, Interval { start, end }, |part| {
        database.open(part).ok().map(File::from)
    }))
}
