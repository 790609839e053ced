//! A sealer's life: it confines itself, copies what the policy shows, reports, and ends.
//!
//! It runs only SQL that is made from the plan, and has no channel to the front. It holds stderr,
//! a channel to the supervisor, the database's files, read-only, and the copy.

use std::{
    os::fd::{AsRawFd, BorrowedFd, OwnedFd},
    sync::Once,
};

use shop_sql_engine::{
    connection,
    error::{DatabaseFault, Error, Result},
    storage::Broker,
};
use shop_sql_hiding::make_copy;
use shop_sql_sandbox::{
    descriptors,
    profile::{Confined, Profile},
};
use shop_sql_wire::{
    call::Problem,
    failure::Code,
    supervision::{Contents, SealingFault, WorkerRequest},
};

use super::{key, last_words, last_words::Listener};
use crate::settings::Settings;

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
    let broker: &'static Broker = Box::leak(Box::new(Broker::new(supervisor)));
    last_words::send_to(Listener::Supervisor(broker.channel()));
    let confined =
        descriptors::close_all_except(&own).and_then(|()| profile.confine(last_words::blocked_syscall));
    let outcome = match confined {
        Ok(confined) => copy(confined, settings, broker, key, complain),
        Err(cause) => Err(Code::WorkerFailed.because(cause.to_string()).into()),
    };
    let told = broker.tell(&WorkerRequest::Finished(outcome.as_ref().copied().map_err(SealingFault::from)));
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
    let on_fit = |count: usize| {
        once.call_once(|| complain(Complaint::Unnamed(count)));
        Ok(broker.tell(&WorkerRequest::Fits)?)
    };
    connection::initialize(settings.policy.limits.memory_bytes(), true);
    let rules = settings.rules(key::read(key)?.as_deref());
    make_copy(&settings.source, &rules, broker, &on_fit)
}
