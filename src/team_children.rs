//! The start of each process that the team's monitor runs with `--team-child`.
//!
//! Each `start_*` function reads from top to bottom: close the inherited descriptors, gather what
//! needs system calls, confine, and only then call the code that reads a caller's bytes.

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::resource::{Resource, getrlimit},
};
use shop_sql_config::roles::{MAX_TEAM_DESCRIPTORS, ProcessRole};
use shop_sql_ipc::team::{HttpEndpoint, OAuthIssuer};
use shop_sql_monitor::{ChildInit, ChildKind, MonitorHandover, PolicyAssignment};
use shop_sql_sandbox::{descriptors, process, profile::SandboxProfile};
use shop_sql_supervisor::{
    FrontMain, LaunchPurpose, PathValues, SetupFlags, StartError, SupervisorSetup,
};
use shop_sql_team::{
    checker,
    clerk::{self, ClerkInputs},
    front::{self, CallerConnection, TeamFrontInputs},
    http::{self, HttpInputs},
};
use tokio::net::TcpListener;

use crate::{
    children::{self, UnnamedTablesNotice},
    confinement,
    front_start::{self, RequestedTask},
};

/// Reads from the monitor which kind of process this one is to be, and becomes that. Returns the
/// exit status.
pub fn run_team_child() -> Result<i32, StartError> {
    let ChildInit { kind, handover } = ChildInit::receive_from_monitor()?;
    match kind {
        ChildKind::PolicyTrial(assignment) => start_policy_trial(assignment, handover),
        ChildKind::Supervisor(assignment) => start_group_supervisor(assignment, handover),
        ChildKind::Front(assignment) => start_caller_front(assignment, handover),
        ChildKind::Http(endpoint) => start_http_process(endpoint, handover),
        ChildKind::Metrics => start_metrics_process(handover),
        ChildKind::Checker(issuer) => start_token_checker(&issuer, handover),
        ChildKind::Clerk => start_clerk(handover),
    }
}

/// Becomes a supervisor whose front only checks that a policy fits its database. The supervisor's
/// `launch` closes the descriptors and confines this process.
fn start_policy_trial(
    assignment: PolicyAssignment,
    handover: MonitorHandover,
) -> Result<i32, StartError> {
    // No tenant's file is tried, since a fault in one must fail only that tenant's calls.
    let setup = load_assigned_setup(assignment, PathValues::Unknown)?;
    drop(handover);
    let config = &setup.config;
    let start_front: FrontMain = &|profile, descriptors| {
        front_start::start_front(config, profile, descriptors, RequestedTask::TryPolicy)
    };
    children::with_child_entry_points(
        config,
        LaunchPurpose::PolicyReview,
        UnnamedTablesNotice::Omit,
        |children| {
            shop_sql_supervisor::launch_supervisor(
                setup,
                LaunchPurpose::PolicyReview,
                start_front,
                children,
            )
        },
    )
}

/// Becomes the supervisor of the callers who share one role and the same variables. The
/// supervisor's `launch_team_supervisor` closes the descriptors and confines this process.
fn start_group_supervisor(
    assignment: PolicyAssignment,
    handover: MonitorHandover,
) -> Result<i32, StartError> {
    let path_values = PathValues::Assigned(assignment.variables.clone());
    let setup = load_assigned_setup(assignment, path_values)?;
    let config = &setup.config;
    children::with_child_entry_points(
        config,
        LaunchPurpose::ToolCalls,
        UnnamedTablesNotice::Omit,
        |children| {
            shop_sql_supervisor::launch_team_supervisor(setup, handover.monitor_channel, children)
        },
    )
}

/// Becomes the confined front of one caller. The function returns only if the front cannot start.
fn start_caller_front(
    assignment: PolicyAssignment,
    handover: MonitorHandover,
) -> Result<i32, StartError> {
    let path_values = PathValues::Assigned(assignment.variables.clone());
    let config = &load_assigned_setup(assignment, path_values)?.config;
    close_descriptors_and_wipe_environment(&handover)?;

    let mut handed = handover.descriptors.into_iter();
    let supervisor_channel = handed.next().expect("the monitor hands it over");
    let clerk_socket = handed.next().expect("the monitor hands it over");
    let connection_socket = handed.next();
    let event_loop = confinement::create_event_loop()?;
    let termination_signals = confinement::open_termination_signals()?;
    let launch = confinement::gather_launch_facts();
    make_nonblocking(&handover.monitor_channel)?;
    let mut connection = None;
    if let Some(replies) = connection_socket {
        let requests = replies.try_clone()?;
        confinement::make_reply_stream_nonblocking(&replies)?;
        connection = Some(CallerConnection { requests, replies });
    }

    let profile = ProcessRole::Front.sandbox_profile(&config.policy, None);
    let profile = profile.with_limit(Resource::RLIMIT_NOFILE, MAX_TEAM_DESCRIPTORS);
    let confined = confinement::confine_process(&profile)?;

    let inputs = TeamFrontInputs {
        config,
        monitor_channel: handover.monitor_channel,
        supervisor_channel,
        clerk_socket,
        connection,
        termination_signals,
        launch,
    };
    confinement::run_and_exit(&event_loop, front::run_caller_front(confined, inputs))
}

/// Becomes the confined HTTP process. The function returns only if that process cannot start.
fn start_http_process(
    endpoint: HttpEndpoint,
    mut handover: MonitorHandover,
) -> Result<i32, StartError> {
    close_descriptors_and_wipe_environment(&handover)?;

    let event_loop = confinement::create_event_loop()?;
    let _inside_event_loop = event_loop.enter();
    let inputs = gather_http_inputs(&mut handover)?;
    make_nonblocking(&handover.monitor_channel)?;

    let confined = confinement::confine_process(&helper_profile(ProcessRole::Http, &handover))?;

    let serving = http::run_http_process(confined, endpoint, inputs, handover.monitor_channel);
    confinement::run_and_exit(&event_loop, serving)
}

/// Becomes the metrics process, which is confined as the HTTP process is. The function returns only
/// if that process cannot start.
fn start_metrics_process(mut handover: MonitorHandover) -> Result<i32, StartError> {
    close_descriptors_and_wipe_environment(&handover)?;

    let event_loop = confinement::create_event_loop()?;
    let _inside_event_loop = event_loop.enter();
    let inputs = gather_http_inputs(&mut handover)?;

    let confined = confinement::confine_process(&helper_profile(ProcessRole::Http, &handover))?;

    confinement::run_and_exit(&event_loop, http::run_metrics_process(confined, inputs))
}

/// Takes the two sockets that the monitor hands to a process that serves HTTP, and asks the kernel
/// how many descriptors the process may have. The event loop must have been entered.
fn gather_http_inputs(handover: &mut MonitorHandover) -> io::Result<HttpInputs> {
    let clerk_socket = handover.descriptors.pop().expect("the monitor hands it over");
    let listening_socket = handover.descriptors.pop().expect("the monitor hands it over");
    let listener = TcpListener::from_std(listening_socket.into())?;
    let (descriptor_limit, _hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(HttpInputs { listener, clerk_socket, descriptor_limit })
}

/// Becomes the confined checker of signed tokens, and returns its exit status.
fn start_token_checker(issuer: &OAuthIssuer, handover: MonitorHandover) -> Result<i32, StartError> {
    close_descriptors_and_wipe_environment(&handover)?;

    let confined = confinement::confine_process(&helper_profile(ProcessRole::Checker, &handover))?;

    Ok(checker::run_token_checker(confined, issuer, handover.monitor_channel))
}

/// Becomes the confined clerk, which writes the team's audit log. The function returns only if the
/// clerk cannot start.
fn start_clerk(handover: MonitorHandover) -> Result<i32, StartError> {
    close_descriptors_and_wipe_environment(&handover)?;

    let event_loop = confinement::create_event_loop()?;
    make_nonblocking(&handover.monitor_channel)?;
    process::ignore_file_size_signal()?;

    let confined = confinement::confine_process(&helper_profile(ProcessRole::Clerk, &handover))?;

    let mut handed = handover.descriptors.into_iter().map(File::from);
    let usage_file = handed.next().expect("the monitor hands it over");
    let health_socket = handed.next().expect("the monitor hands it over").into();
    let audit_key = handed.next();
    let inputs = ClerkInputs {
        monitor_channel: handover.monitor_channel,
        usage_file,
        health_socket,
        audit_key,
        log_ends_midline: shop_sql_supervisor::audit_log_ends_midline,
    };
    confinement::run_and_exit(&event_loop, clerk::run_clerk(confined, inputs))
}

/// Builds the configuration for the policy and the variables that the monitor has assigned. The
/// result is leaked, since a front's async tasks need it for as long as the process lives.
fn load_assigned_setup(
    assignment: PolicyAssignment,
    path_values: PathValues,
) -> Result<&'static SupervisorSetup, StartError> {
    let flags = SetupFlags {
        policy_file: Some(assignment.policy),
        path_values,
        serves_no_data: true,
        ..SetupFlags::default()
    };
    let mut setup = SupervisorSetup::load(&flags, &[])?;
    setup.config.variables = assignment.variables;
    setup.config.audit_log = assignment.audit_log;
    Ok(Box::leak(Box::new(setup)))
}

/// Returns the sandbox profile of the HTTP process, the checker or the clerk. These serve all roles
/// and have no policy, so the monitor says whether they require Landlock.
fn helper_profile(role: ProcessRole, handover: &MonitorHandover) -> SandboxProfile {
    let mut profile = confinement::built_in_profile(role);
    profile.landlock_required = handover.requires_landlock;
    profile
}

/// Closes every descriptor but stderr and those from the monitor, and overwrites the environment.
fn close_descriptors_and_wipe_environment(handover: &MonitorHandover) -> io::Result<()> {
    let mut kept = vec![handover.monitor_channel.as_raw_fd(), libc::STDERR_FILENO];
    for descriptor in &handover.descriptors {
        kept.push(descriptor.as_raw_fd());
    }
    descriptors::close_all_except(&kept)?;
    process::wipe_environment();
    Ok(())
}

/// Puts a socket into non-blocking mode, so that an event loop can use it.
fn make_nonblocking(socket: &OwnedFd) -> io::Result<()> {
    fcntl(socket, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(())
}
