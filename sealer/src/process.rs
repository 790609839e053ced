//! The sealer's process. It confines itself, copies what the policy shows, and updates that copy
//! whenever the supervisor asks, for a call or in the background.
//!
//! It holds stderr, a channel to the supervisor, the database's files for reading, and the copy.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    sync::Once,
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use shop_sql_config::Policy;
use shop_sql_ipc::{
    argument::ParameterValue,
    problem::PolicyProblem,
    supervision::{SealerRunKind, SealingFault, WorkerReply, WorkerRequest},
};
use shop_sql_messages::{failure::FailureCode, findings::FitNotices};
use shop_sql_process::{crash_report, crash_report::CrashReportDestination, key, memory};
use shop_sql_rules::{DatabaseSource, PolicyWithInputs};
use shop_sql_sandbox::{
    descriptors,
    profile::{Confined, SandboxProfile},
};
use shop_sql_sqlite::{
    connection,
    error::{DatabaseFault, Error, Result},
    storage::{SupervisorClient, timers},
};

use crate::copy::Sealer;

/// After a run that took longer than this, freed memory is returned to the kernel. A shorter run
/// cannot have used much.
const LONG_RUN: Duration = Duration::from_millis(50);
/// After this many milliseconds without a request, the sealer closes the database's files.
const IDLE_MS: u16 = 10_000;

/// What a sealer is to copy. The supervisor fixes this at the start.
pub struct SealerConfig<'a> {
    /// The database to copy.
    pub source: &'a DatabaseSource,
    /// The policy for that database.
    pub policy: &'a Policy,
    /// A value for each of the policy's variables.
    pub policy_variables: &'a BTreeMap<String, ParameterValue>,
    /// Whether a person ran one of the reviewer's commands, whose output may go to a CI log.
    pub is_for_reviewer: bool,
}

/// A message from the sealer for the server's operator. It can name withheld data, so the agent
/// never sees it.
pub enum OperatorNotice<'a> {
    /// The policy does not fit the database, for these reasons.
    PolicyDoesNotFit(&'a [PolicyProblem]),
    /// The policy fits the database, and leaves out this many tables by not naming them.
    UnnamedTables(usize),
    /// The policy fits the database, but lists these columns, which their tables lack.
    MissingColumns(&'a [PolicyProblem]),
    /// Sealing has failed for the cause that this text gives.
    SealingFailed(String),
}

/// Confines this process, and works as a sealer until the supervisor hangs up or sealing fails for
/// good. `key` is the key file of `pseudonym()`. Returns the process's exit status.
pub fn run_sealer(
    config: &SealerConfig,
    profile: &SandboxProfile,
    supervisor: OwnedFd,
    key: Option<BorrowedFd>,
    tell_operator: &dyn Fn(OperatorNotice),
) -> i32 {
    let mut kept_descriptors = vec![libc::STDERR_FILENO, supervisor.as_raw_fd()];
    kept_descriptors.extend(key.map(|key| key.as_raw_fd()));
    let supervisor_client: &'static SupervisorClient =
        Box::leak(Box::new(SupervisorClient::new(supervisor)));
    crash_report::set_crash_recipient(CrashReportDestination::Supervisor(
        supervisor_client.socket(),
    ));
    let outcome = match confine_process(&kept_descriptors, profile) {
        Ok(confined) => run_until_hang_up(confined, config, supervisor_client, key, tell_operator),
        Err(cause) => Err(FailureCode::WorkerFailed.with_message(cause.to_string()).into()),
    };
    let Err(error) = outcome else { return 0 };
    // The operator is told first, since the supervisor ends this process when it hears of the failure.
    if let Some(notice) = notice_for_error(&error, config) {
        tell_operator(notice);
    }
    let report =
        supervisor_client.send_request(&WorkerRequest::Finished(Err(SealingFault::from(&error))));
    i32::from(report.is_err())
}

fn confine_process(kept_descriptors: &[i32], profile: &SandboxProfile) -> io::Result<Confined> {
    descriptors::close_all_except(kept_descriptors)?;
    timers::install_signal_handlers()?;
    profile.confine(crash_report::report_blocked_syscall)
}

/// What the operator should be told of an error. None if the agent's error says all there is to say.
fn notice_for_error<'a>(error: &'a Error, config: &SealerConfig) -> Option<OperatorNotice<'a>> {
    let text = match error {
        Error::PolicyMismatch(problems) => return Some(OperatorNotice::PolicyDoesNotFit(problems)),
        // A reviewer's output may go to a CI log, and the cause can quote a withheld value.
        Error::RuleFailed { table, .. } if config.is_for_reviewer => {
            format!("a rule of {table} fails on some row. Run `query` under this policy to see why")
        }
        Error::RuleFailed { table, cause } => {
            format!("a rule of {table} fails on some row: {cause}")
        }
        Error::DatabaseUnavailable(DatabaseFault::Damaged(cause) | DatabaseFault::Io(cause)) => {
            format!("the sealer cannot read {}: {cause}", config.source.display_name())
        }
        Error::Failed(failure) => format!("the sealer failed: {}", failure.message),
        _ => return None,
    };
    Some(OperatorNotice::SealingFailed(text))
}

/// Makes the first copy, and then updates it each time that the supervisor asks.
fn run_until_hang_up(
    _: Confined,
    config: &SealerConfig,
    supervisor_client: &SupervisorClient,
    key: Option<BorrowedFd>,
    tell_operator: &dyn Fn(OperatorNotice),
) -> Result<()> {
    let first_fit = Once::new();
    let told_missing_columns = RefCell::new(Vec::new());
    let on_policy_fits = |FitNotices { unnamed_tables, missing_columns }| {
        first_fit.call_once(|| tell_operator(OperatorNotice::UnnamedTables(unnamed_tables)));
        let told_before = told_missing_columns.replace(missing_columns.clone());
        if !missing_columns.is_empty() && missing_columns != told_before && !config.is_for_reviewer
        {
            tell_operator(OperatorNotice::MissingColumns(&missing_columns));
        }
        Ok(supervisor_client.send_request(&WorkerRequest::PolicyFits)?)
    };
    connection::initialize_sqlite(config.policy.limits.memory_bytes(), true);
    let rules = PolicyWithInputs::new(
        config.policy.clone(),
        config.policy_variables,
        key::read_pseudonym_key(key)?.as_deref(),
    );
    let mut sealer = Sealer::new(config.source, &rules, supervisor_client, &on_policy_fits);
    let mut kind = SealerRunKind::Foreground;
    loop {
        timers::limit_processor_time(processor_time_per_run(config.policy));
        let started = Instant::now();
        let outcome = match sealer.bring_copy_up_to_date(kind) {
            Ok(contents) => Ok(contents),
            Err(error) if SealingFault::from(&error).is_transient() => {
                Err(SealingFault::from(&error))
            }
            Err(error) => return Err(error),
        };
        supervisor_client.send_request(&WorkerRequest::Finished(outcome))?;
        if started.elapsed() > LONG_RUN {
            memory::release_unused_memory();
        }
        let has_request = wait_for_request(supervisor_client)?;
        if !has_request {
            sealer.close_database()?;
            memory::release_unused_memory();
        }
        let request = supervisor_client.receive();
        let Ok((WorkerReply::CatchUp(next_kind), _)) = request else { return Ok(()) };
        kind = next_kind;
    }
}

/// Waits up to `IDLE_MS` for the supervisor to send something, and returns whether it has.
fn wait_for_request(supervisor_client: &SupervisorClient) -> io::Result<bool> {
    let mut channel = [PollFd::new(supervisor_client.socket().as_fd(), PollFlags::POLLIN)];
    Ok(poll(&mut channel, IDLE_MS)? > 0)
}

/// How much processor time one run may take. No call's deadline stops a sealer, so this limit stops
/// one whose rule never ends. It is half a minute and a second for every 10 MiB that the copy may
/// have, or as long as a call may take if that is longer.
fn processor_time_per_run(policy: &Policy) -> Duration {
    let for_copy_size = 30 + policy.sealed.max_mib / 10;
    Duration::from_secs(for_copy_size.max(policy.limits.timeout_ms / 1000))
}
