//! A sealer's life: it confines itself, copies what the policy shows, and catches up whenever the supervisor says so.
//!
//! It runs only SQL that is made from the plan, and has no channel to the front. It holds stderr,
//! a channel to the supervisor, the database's files, read-only, and the copy.

use std::{
    collections::BTreeMap,
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    sync::Once,
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use shop_sql_config::Policy;
use shop_sql_ipc::{
    argument::Argument,
    problem::Problem,
    supervision::{SealingFault, WorkerReply, WorkerRequest},
};
use shop_sql_messages::failure::Code;
use shop_sql_process::{key, last_words, last_words::Listener, memory};
use shop_sql_rules::{Rules, Source};
use shop_sql_sandbox::{
    descriptors,
    profile::{Confined, Profile},
};
use shop_sql_sqlite::{
    connection,
    error::{DatabaseFault, Error, Result},
    storage::{Broker, timers},
};

use crate::copy::Sealer;

/// Only a run that took this long can have used much memory.
const LONG_RUN: Duration = Duration::from_millis(50);
/// After this long without a run, it closes the database.
const IDLE_MS: u16 = 10_000;

/// What a sealer is for. The supervisor fixes it at the start.
pub struct SealerConfig<'a> {
    /// The database.
    pub source: &'a Source,
    /// The policy for that database.
    pub policy: &'a Policy,
    /// A value for each of the policy's variables.
    pub variables: &'a BTreeMap<String, Argument>,
    /// Whether a person ran one of the reviewer's commands.
    pub reviewing: bool,
}

/// What the operator should know. It can name what is withheld, so the agent never sees it.
pub enum Complaint<'a> {
    Misfit(&'a [Problem]),
    /// The policy fits, and leaves out this many tables by not naming them.
    Unnamed(usize),
    Other(String),
}

/// Returns the exit status.
pub fn seal(
    settings: &SealerConfig,
    profile: &Profile,
    supervisor: OwnedFd,
    key: Option<BorrowedFd>,
    complain: &dyn Fn(Complaint),
) -> i32 {
    let mut own = vec![libc::STDERR_FILENO, supervisor.as_raw_fd()];
    own.extend(key.map(|key| key.as_raw_fd()));
    let broker: &'static Broker = Box::leak(Box::new(Broker::new(supervisor)));
    last_words::send_to(Listener::Supervisor(broker.channel()));
    let confined = descriptors::close_all_except(&own)
        .and_then(|()| timers::install())
        .and_then(|()| profile.confine(last_words::blocked_syscall));
    let ended = match confined {
        Ok(confined) => follow(confined, settings, broker, key, complain),
        Err(cause) => Err(Code::WorkerFailed.because(cause.to_string()).into()),
    };
    let Err(error) = ended else { return 0 };
    // First, since the supervisor then ends this process.
    explain(&error, settings, complain);
    i32::from(broker.tell(&WorkerRequest::Finished(Err(SealingFault::from(&error)))).is_err())
}

fn explain(error: &Error, settings: &SealerConfig, complain: &dyn Fn(Complaint)) {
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
        Error::Failed(failure) => {
            Complaint::Other(format!("the sealer failed: {}", failure.message))
        }
        // The agent's error says all that there is to say.
        _ => return,
    });
}

fn follow(
    _: Confined,
    settings: &SealerConfig,
    broker: &Broker,
    key: Option<BorrowedFd>,
    complain: &dyn Fn(Complaint),
) -> Result<()> {
    let once = Once::new();
    let on_fit = |count: usize| {
        once.call_once(|| complain(Complaint::Unnamed(count)));
        Ok(broker.tell(&WorkerRequest::Fits)?)
    };
    connection::initialize(settings.policy.limits.memory_bytes(), true);
    let rules = Rules::new(settings.policy.clone(), settings.variables, key::read(key)?.as_deref());
    let mut sealer = Sealer::new(settings.source, &rules, broker, &on_fit);
    loop {
        timers::limit_processor_time(processor_time(settings.policy));
        let started = Instant::now();
        let outcome = match sealer.run() {
            Err(error) if !SealingFault::from(&error).may_pass() => return Err(error),
            outcome => outcome.map_err(|error| SealingFault::from(&error)),
        };
        broker.tell(&WorkerRequest::Finished(outcome))?;
        if started.elapsed() > LONG_RUN {
            memory::release_unused();
        }
        if poll(&mut [PollFd::new(broker.channel().as_fd(), PollFlags::POLLIN)], IDLE_MS)
            .map_err(io::Error::from)?
            == 0
        {
            sealer.let_go()?;
            memory::release_unused();
        }
        if !matches!(broker.receive(), Ok((WorkerReply::CatchUp, _))) {
            return Ok(());
        }
    }
}

/// No call's deadline stops a sealer, so this stops one whose rule never ends: half a minute, and a second for every
/// 10 MiB that it may write, or else as long as a call may take.
fn processor_time(policy: &Policy) -> Duration {
    Duration::from_secs((30 + policy.sealed.max_mib / 10).max(policy.limits.timeout_ms / 1000))
}
