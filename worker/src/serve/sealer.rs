//! A sealer's life: it confines itself, copies what the policy shows, reports, and ends.
//!
//! It runs only SQL that is made from the plan, and has no channel to the front. It holds stderr,
//! a channel to the supervisor, the database's files, read-only, and the copy.

use std::{
    fs::File,
    hash::{DefaultHasher, Hasher},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::fs::FileExt,
    },
    rc::Rc,
    sync::Once,
    time::Duration,
};

use shop_sql_engine::{
    connection,
    error::{DatabaseFault, Error, Result},
    storage::{Broker, Files, on_one_snapshot, watching_the_clock},
};
use shop_sql_hiding::{AgentView, Rules, Setbacks, Source, lock_patience};
use shop_sql_sandbox::{
    descriptors,
    profile::{Confined, Profile},
};
use shop_sql_wire::{
    call::Problem,
    failure::Code,
    supervision::{Contents, SealerRequest, SealingFault},
};

use super::{key, last_words, last_words::Listener};
use crate::settings::Settings;

/// Each object that cannot be copied as it is costs one more.
const MAX_ATTEMPTS: usize = 50;

/// What the operator should know. It can name what is withheld, so the agent never sees it.
pub enum Complaint<'a> {
    Misfit(&'a [Problem]),
    /// The policy fits, and leaves out this many tables by not naming them.
    Unnamed(usize),
    Other(String),
}

/// Returns the exit status.
pub fn seal(
    settings: &Settings,
    profile: &Profile,
    supervisor: OwnedFd,
    key: Option<BorrowedFd>,
    complain: &dyn Fn(Complaint),
) -> i32 {
    let mut own = vec![libc::STDERR_FILENO, supervisor.as_raw_fd()];
    own.extend(key.map(|key| key.as_raw_fd()));
    let broker: &'static Broker = Box::leak(Box::new(Broker::for_sealer(supervisor)));
    last_words::send_to(Listener::Supervisor(broker.channel()));
    let confined =
        descriptors::close_all_except(&own).and_then(|()| profile.confine(last_words::blocked_syscall));
    let outcome = match confined {
        Ok(confined) => copy(confined, settings, broker, key, complain),
        Err(cause) => Err(Code::WorkerFailed.because(cause.to_string()).into()),
    };
    let told = broker.tell(&SealerRequest::Finished(outcome.as_ref().copied().map_err(SealingFault::from)));
    if let Err(error) = &outcome {
        explain(error, settings, complain);
    }
    i32::from(told.is_err())
}

fn explain(error: &Error, settings: &Settings, complain: &dyn Fn(Complaint)) {
    complain(match error {
        Error::Misfit(problems) => Complaint::Misfit(problems),
        // A reviewer's output may go to a CI log, and the cause can quote a withheld value.
        Error::RuleFailed { table, .. } if settings.reviewing => Complaint::Other(format!(
            "a rule of {table} fails on some row. Run `query` under this policy to see why"
        )),
        Error::RuleFailed { table, cause } => {
            Complaint::Other(format!("a rule of {table} fails on some row: {cause}"))
        }
        Error::Unavailable(DatabaseFault::Damaged(cause) | DatabaseFault::Io(cause)) => {
            Complaint::Other(format!("the sealer cannot read {}: {cause}", settings.source.name()))
        }
        Error::Failed(failure) => Complaint::Other(format!("the sealer failed: {}", failure.message)),
        // The agent's error says all that there is to say.
        _ => return,
    });
}

fn copy(
    _: Confined,
    settings: &Settings,
    broker: &Broker,
    key: Option<BorrowedFd>,
    complain: &dyn Fn(Complaint),
) -> Result<Contents> {
    let once = Once::new();
    let on_fit = |agent: &AgentView| {
        let count = agent.unnamed_tables();
        once.call_once(|| complain(Complaint::Unnamed(count)));
        Ok(broker.tell(&SealerRequest::Fits)?)
    };
    connection::initialize(settings.policy.limits.memory_bytes(), true);
    let rules = settings.rules(key::read(key)?.as_deref());
    let (copy, depends_on_time) = watching_the_clock(|| match settings.source {
        Source::Sample(bytes) => copy_from(&Files::sample(bytes), &rules, broker, &on_fit),
        Source::File(_) => {
            let patience = lock_patience(Duration::from_millis(settings.policy.limits.timeout_ms));
            on_one_snapshot(broker, patience, None, |snapshot| {
                copy_from(&snapshot.files(), &rules, broker, &on_fit)
            })
        }
    });
    Ok(Contents { digest: digest(&*copy?)?, depends_on_time })
}

fn copy_from(
    files: &Rc<Files>,
    rules: &Rules,
    broker: &Broker,
    on_fit: &dyn Fn(&AgentView) -> Result<()>,
) -> Result<Rc<File>> {
    let mut setbacks = Setbacks::default();
    for _ in 0..MAX_ATTEMPTS {
        let agent = rules.for_sealing(files)?;
        on_fit(&agent)?;
        let copy = Rc::new(broker.empty_copy()?);
        if agent.write_copy(Rc::clone(&copy), &mut setbacks)? {
            return Ok(copy);
        }
    }
    Err(DatabaseFault::Damaged("too many of its tables cannot be read".into()).into())
}

fn digest(copy: &File) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    let mut buffer = vec![0; 64 << 10];
    let mut offset = 0;
    loop {
        let length = copy.read_at(&mut buffer, offset)?;
        if length == 0 {
            return Ok(hasher.finish());
        }
        hasher.write(&buffer[..length]);
        offset += length as u64;
    }
}
