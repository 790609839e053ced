//! A sealer's runs: it follows the database where it can, and otherwise makes the copy anew.

use std::{rc::Rc, time::Duration};

use shop_sql_ipc::supervision::{Contents, SealingFault};
use shop_sql_rules::{Rules, Served, Source, check_fit};
use shop_sql_sqlite::{
    allowance,
    allowance::Deadline,
    connection::Paused,
    error::{DatabaseFault, Error, Result},
    storage::{Broker, Files, ReadLimits, Snapshot, WritableFile, on_one_snapshot},
};

use super::{
    setbacks::Setbacks,
    slices::Way,
    updating::{Copy, Pace},
};
use crate::pages::Draft;

/// Each object that cannot be copied as it is costs one more.
const MAX_ATTEMPTS: usize = 50;
/// Beside a busy owner, a run gives up after this many rounds of attempts that get no further.
const MAX_STALLS: usize = 3;

pub struct Sealer<'a> {
    source: &'a Source,
    rules: &'a Rules,
    broker: &'a Broker,
    /// It is told that the policy fits, and how many tables that leaves out by not naming them.
    on_fit: &'a dyn Fn(usize) -> Result<()>,
    copy: Option<Copy>,
    paused: Option<Paused>,
    setbacks: Setbacks,
    /// A commit has spoilt a read in this run.
    was_torn: bool,
}

impl<'a> Sealer<'a> {
    pub fn new(
        source: &'a Source,
        rules: &'a Rules,
        broker: &'a Broker,
        on_fit: &'a dyn Fn(usize) -> Result<()>,
    ) -> Self {
        Self {
            source,
            rules,
            broker,
            on_fit,
            copy: None,
            paused: None,
            setbacks: Setbacks::default(),
            was_torn: false,
        }
    }

    /// Brings the copy up to date, and leaves it ready to be sealed.
    pub fn run(&mut self) -> Result<Contents> {
        self.was_torn = false;
        self.copy.iter_mut().for_each(Copy::let_time_pass);
        match self.source {
            Source::Sample(bytes) => self.attempt(&Files::sample(bytes), None)?,
            Source::File(_) => self.on_the_file()?,
        }
        let copy = self.copy.as_ref().expect("an attempt that succeeds leaves a copy");
        Ok(Contents { digest: copy.draft.finish()?, depends_on_time: copy.reads_the_clock() })
    }

    /// Makes rounds of attempts for as long as they leave more slices fresh.
    fn on_the_file(&mut self) -> Result<()> {
        let (mut most_fresh, mut stalls) = (0, 0);
        loop {
            let deadline =
                Deadline::after(Duration::from_millis(self.rules.policy.limits.timeout_ms));
            let limits = self.rules.read_limits(deadline, false);
            let mut has_read = false;
            let outcome = self.one_round(limits, &mut has_read);
            if !matches!(outcome, Err(Error::Unavailable(DatabaseFault::TooBusy))) {
                return outcome;
            }
            let fresh = self.copy.as_mut().map_or(0, Copy::fresh_slices);
            if has_read && fresh > most_fresh {
                (most_fresh, stalls) = (fresh, 0);
            } else {
                stalls += 1;
            }
            // Without a lock, one round has already waited some seconds for the owner to pause.
            let max_stalls = if limits.may_stop_commits() { MAX_STALLS } else { 1 };
            if stalls == max_stalls {
                return outcome;
            }
        }
    }

    /// Makes attempts until one succeeds or `limits` allow no more. Sets `has_read` if any began to read.
    fn one_round(&mut self, limits: ReadLimits, has_read: &mut bool) -> Result<()> {
        let mut first = None;
        if let (Some(paused), Some(copy)) = (self.paused.take(), &self.copy) {
            first = paused
                .resume(&copy.planned.connection, self.broker, limits)
                .map(|resumed| resumed.snapshot);
        }
        let outcome = on_one_snapshot(self.broker, limits, first, |snapshot| {
            *has_read = true;
            self.paused = None;
            self.attempt(&snapshot.files(), Some(snapshot))?;
            let copy = self.copy.as_ref().expect("an attempt that succeeds leaves a copy");
            allowance::unwatched(|| copy.planned.connection.begin_again())?;
            self.paused = Paused::after(snapshot, &copy.planned.connection, copy.schema.clone());
            Ok(())
        });
        if outcome.is_err() || self.paused.is_none() {
            // The connection may have cached pages of a torn read, or hold a copy of the whole file.
            self.let_go()?;
        }
        outcome
    }

    /// Closes the database, whose file may have been deleted since.
    pub fn let_go(&mut self) -> Result<()> {
        self.paused = None;
        self.copy.iter_mut().try_for_each(Copy::disconnect)
    }

    fn attempt(&mut self, files: &Rc<Files>, snapshot: Option<&Snapshot>) -> Result<()> {
        let broker = self.broker;
        let confirm = || snapshot.map_or(Ok(()), |snapshot| snapshot.confirm(broker));
        let can_be_torn = snapshot.is_some_and(Snapshot::is_spoilt_by_commits);
        let mut pace = Pace { way: Way::Careful, confirm: &confirm };
        // Where nothing can tear, starting again is quicker than going on with care.
        self.copy.take_if(|copy| !copy.is_complete && !can_be_torn);
        for _ in 0..MAX_ATTEMPTS {
            let was_complete = self.copy.as_ref().is_some_and(|copy| copy.is_complete);
            let outcome = if self.copy.is_some() {
                self.follow(files, snapshot, &pace)
            } else {
                pace.way = if can_be_torn && self.was_torn { Way::Careful } else { Way::Direct };
                self.start_anew(files, snapshot.map(|snapshot| Served { snapshot, broker }), &pace)
            };
            match outcome {
                Ok(true) => return Ok(()),
                Err(error)
                    if matches!(error, Error::AllowanceSpent)
                        || SealingFault::from(&error).may_pass()
                        || confirm().is_err() =>
                {
                    self.was_torn = true;
                    self.copy.take_if(|copy| copy.is_spoilt);
                    return Err(error);
                }
                // If the cause lasts, the new copy meets it too.
                _ if was_complete => self.setbacks = Setbacks::default(),
                Ok(false) if self.copy.as_ref().is_some_and(|copy| copy.is_spoilt) => {
                    self.copy = None;
                    return Err(DatabaseFault::TooBusy.into());
                }
                Ok(false) => {}
                Err(error) => {
                    self.copy = None;
                    self.setbacks.learn(error)?;
                }
            }
            self.copy = None;
        }
        Err(DatabaseFault::Damaged("too many of its tables cannot be read".into()).into())
    }

    fn start_anew(
        &mut self,
        files: &Rc<Files>,
        served: Option<Served>,
        pace: &Pace,
    ) -> Result<bool> {
        self.setbacks.take_in_hand(None);
        let draft = Draft::empty(self.broker)?;
        let planned =
            self.rules.plan_apart(files, Some(&(Rc::clone(&draft) as Rc<dyn WritableFile>)))?;
        check_fit(&planned, served)?;
        (self.on_fit)(planned.plan.unnamed_tables)?;
        let copy = Copy::new(planned, draft, files, &mut self.setbacks)?;
        (pace.confirm)()?;
        self.copy.insert(copy).advance(pace, &mut self.setbacks)
    }

    /// False if the copy must be made anew.
    fn follow(
        &mut self,
        files: &Rc<Files>,
        snapshot: Option<&Snapshot>,
        pace: &Pace,
    ) -> Result<bool> {
        let Some(copy) = &mut self.copy else { return Ok(false) };
        self.setbacks.take_in_hand(None);
        if !copy.planned.connection.reads(files) {
            let connection = self
                .rules
                .connect_apart(files, Some(&(Rc::clone(&copy.draft) as Rc<dyn WritableFile>)))?;
            let has_same_schema = copy.reconnect(connection, files)?;
            if !has_same_schema {
                (pace.confirm)()?;
                return Ok(false);
            }
        }
        if snapshot.map_or(Ok(false), |snapshot| copy.source.compare(snapshot, self.broker))? {
            // A table that could not be read has no slices that could tell when it is mended.
            if copy.is_complete && (self.setbacks.any_in_the_data() || copy.is_wasteful()?) {
                return Ok(false);
            }
            copy.doubt();
        }
        copy.advance(pace, &mut self.setbacks)
    }
}
