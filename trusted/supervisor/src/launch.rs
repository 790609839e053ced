//! Turns the launched process into the confined supervisor. Each function here reads from top to
//! bottom: open the files that are needed, close all others, confine the process, and serve.

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
};

use nix::sys::{resource::Resource, signalfd::SignalFd};
use shop_sql_config::roles::{MAX_TEAM_DESCRIPTORS, ProcessRole};
use shop_sql_ipc::supervision::SealedCopiesMib;
use shop_sql_sandbox::{descriptors, process, seccomp};

use crate::{
    audit_file,
    children::{ChildMainFunctions, FrontDescriptors, FrontMain},
    error::StartError,
    exports::{self, ExportFolder},
    keys,
    provisions::{LaunchPurpose, WorkerResources},
    serving::{Supervisor, SupervisorMode},
    setup::SupervisorSetup,
};

/// Confines this process as the supervisor, starts the front, and answers the children's requests
/// until the front ends. Returns the front's exit status.
pub fn launch_supervisor(
    setup: &SupervisorSetup,
    purpose: LaunchPurpose,
    front: FrontMain,
    children: &ChildMainFunctions,
) -> Result<i32, StartError> {
    let config = &setup.config;

    // A reviewer's command calls no tool, so it needs no export folder and gets no right to one.
    let profile = match purpose {
        LaunchPurpose::ToolCalls => config.sandbox_profile_of(ProcessRole::Supervisor),
        LaunchPurpose::PolicyReview => {
            config.sandbox_profile_without_exports(ProcessRole::Supervisor)
        }
    };
    if let Some(folder) = &profile.export_folder {
        exports::check_exports_can_work(folder)?;
    }

    // Open the audit log and the keys, while this process can still open any file.
    let mut audit_log = None;
    let mut audit_log_to_read = None;
    if let (Some(path), LaunchPurpose::ToolCalls) = (&config.audit_log, purpose) {
        let log = audit_file::open_audit_log(path)?;
        audit_log_to_read = audit_file::open_audit_log_to_read(&log, path);
        audit_log = Some(log);
    }
    let pseudonym_key = setup.pseudonym_key.as_deref().map(keys::open_key_file).transpose()?;
    let audit_key = match (&setup.audit_key, purpose) {
        (Some(path), LaunchPurpose::ToolCalls) => Some(keys::open_key_file(path)?),
        _ => None,
    };

    // Make sure that neither the audit log nor a key is one of a database's files.
    let mut databases = setup.databases.clone();
    for database in databases.iter_mut().flatten() {
        if let Some(log) = &audit_log {
            database.exclude_open_file(log, "the audit log")?;
        }
        for key in [&pseudonym_key, &audit_key].into_iter().flatten() {
            database.exclude_open_file(key, "the key")?;
        }
    }

    // Close every descriptor except the standard streams, the audit log and the keys.
    let mut kept = vec![libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO];
    let opened_files = [&audit_log, &audit_log_to_read, &pseudonym_key, &audit_key];
    kept.extend(opened_files.into_iter().flatten().map(File::as_raw_fd));
    let signals = reset_inherited_state(&kept)?;
    if profile.export_folder.is_some() {
        // No signal that can be caught may end the supervisor before it has emptied partial files.
        process::catch_all_ending_signals(&signals)?;
    }

    // The front is forked after Landlock and before seccomp, so that the supervisor's seccomp
    // filter need not allow the front's system calls.
    let confined_except_seccomp = profile.confine_except_seccomp()?;
    let (channel_to_front, supervisor) = descriptors::message_socket_pair()?;
    let (stdin, stdout) = descriptors::take_stdin_and_stdout();
    let front_descriptors =
        FrontDescriptors { stdin, stdout, audit_log, audit_key, supervisor_socket: supervisor };
    // The closure owns the front's descriptors, so the supervisor closes them right after the fork.
    let run_front =
        move || front(&ProcessRole::Front.sandbox_profile(&config.policy, None), front_descriptors);
    let front_pid = process::fork_child(c"shop-sql-front", run_front)?;
    let confined =
        confined_except_seccomp.confine_syscalls(seccomp::report_blocked_syscall_on_stderr)?;

    // Answer the children's requests until the front ends.
    let policy = &config.policy;
    let pseudonym_key = pseudonym_key.map(OwnedFd::from);
    let mut resources =
        WorkerResources::new(policy, purpose, &databases, pseudonym_key.as_ref(), children.sealer);
    if purpose == LaunchPurpose::ToolCalls {
        resources.start_sealing_main_database();
    }
    let export_folder = profile.export_folder.as_deref();
    let exports = export_folder.map(|folder| ExportFolder::new(folder, policy.limits.workers));
    let mode = SupervisorMode::SingleFront { front_pid, audit_log_to_read, exports };
    let mut supervisor = Supervisor::new(confined, policy, resources, children, signals, mode);
    supervisor.add_front(channel_to_front)?;
    Ok(supervisor.serve()?)
}

/// Confines this process as a supervisor of the team service, and serves each front whose channel
/// the team's monitor sends to it. Returns an exit status when the monitor hangs up.
pub fn launch_team_supervisor(
    setup: &SupervisorSetup,
    monitor: OwnedFd,
    children: &ChildMainFunctions,
) -> Result<i32, StartError> {
    let config = &setup.config;

    // Open the key of `pseudonym()`, and make sure that it is not one of a database's files.
    let pseudonym_key =
        setup.pseudonym_key.as_deref().map(keys::open_key_file).transpose()?.map(OwnedFd::from);
    let mut databases = setup.databases.clone();
    if let Some(key) = &pseudonym_key {
        for database in databases.iter_mut().flatten() {
            database.exclude_open_file(key, "the key")?;
        }
    }

    // Close every descriptor except the channel to the monitor, stderr and the key.
    let mut kept = vec![monitor.as_raw_fd(), libc::STDERR_FILENO];
    if let Some(key) = &pseudonym_key {
        kept.push(key.as_raw_fd());
    }
    let signals = reset_inherited_state(&kept)?;

    let profile = config
        .sandbox_profile_without_exports(ProcessRole::Supervisor)
        .with_limit(Resource::RLIMIT_NOFILE, MAX_TEAM_DESCRIPTORS);
    let confined = profile.confine(seccomp::report_blocked_syscall_on_stderr)?;

    // Answer the fronts and the children until the monitor hangs up.
    let policy = &config.policy;
    let pseudonym_key = pseudonym_key.as_ref();
    let mut resources = WorkerResources::new(
        policy,
        LaunchPurpose::ToolCalls,
        &databases,
        pseudonym_key,
        children.sealer,
    );
    resources.start_sealing_main_database();
    let mode = SupervisorMode::Team { monitor, last_report: SealedCopiesMib(0) };
    let supervisor = Supervisor::new(confined, policy, resources, children, signals, mode);
    Ok(supervisor.serve()?)
}

/// Removes what this process inherited from its launcher: every descriptor except `kept`, the
/// environment, and the handling of signals. Returns the descriptor on which signals then arrive.
fn reset_inherited_state(kept: &[RawFd]) -> io::Result<SignalFd> {
    descriptors::close_all_except(kept)?;
    process::wipe_environment();
    process::open_signal_descriptor_for_parent()
}
