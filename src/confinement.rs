//! The steps that several processes take on their way into confinement. Each step makes system
//! calls that the process may not make once it is confined.

use std::{
    collections::HashMap,
    io,
    os::{fd::OwnedFd, unix::process::parent_id},
    panic,
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::signal::Signal,
    unistd::getuid,
};
use shop_sql_config::{PolicyFile, roles::ProcessRole};
use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_front::audit::LaunchFacts;
use shop_sql_sandbox::{
    descriptors, files, process,
    profile::{Confined, SandboxProfile},
    seccomp,
};
use tokio::runtime::{self, Runtime};

/// Confines this process for good under `profile`, and returns the proof of that.
pub fn confine_process(profile: &SandboxProfile) -> io::Result<Confined> {
    // Rust's own panic hook could block on a full stderr, or open files for a backtrace.
    panic::set_hook(Box::new(|panic| print_message_without_blocking(&panic.to_string())));
    // A thread's first `HashMap` asks the kernel for a random seed, which every later map reuses.
    let _first_hash_map = HashMap::<(), ()>::new();
    profile.confine(seccomp::report_blocked_syscall_on_stderr)
}

/// Returns the sandbox profile of `role` under the built-in policy, for a process that has no
/// policy of its own.
pub fn built_in_profile(role: ProcessRole) -> SandboxProfile {
    let policy = PolicyFile::built_in().parse().expect("tests parse the default policy");
    role.sandbox_profile(&policy, None)
}

/// Creates the single-threaded tokio runtime on which a confined process runs.
pub fn create_event_loop() -> io::Result<Runtime> {
    runtime::Builder::new_current_thread().enable_io().enable_time().build()
}

/// Runs a confined process's main future on `event_loop`, and exits with the status that the future
/// returns. The event loop is not shut down, since that would only make more system calls.
pub fn run_and_exit(event_loop: &Runtime, main_future: impl Future<Output = i32>) -> ! {
    process::exit(event_loop.block_on(main_future))
}

/// Blocks SIGTERM, SIGINT and SIGHUP, and returns a signalfd on which they arrive instead.
pub fn open_termination_signals() -> io::Result<OwnedFd> {
    let signals =
        process::open_signal_descriptor(&[Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?;
    Ok(signals.into())
}

/// Asks the kernel for what the audit log's `start` record says about a launch: the user id, the
/// process id and the Landlock version.
pub fn gather_launch_facts() -> LaunchFacts {
    // The process id is that of the front's parent, which is the process that was launched.
    LaunchFacts {
        uid: getuid().as_raw(),
        pid: parent_id(),
        landlock_abi: files::kernel_landlock_abi(),
    }
}

/// Puts the descriptor on which a host gets its replies into non-blocking mode, if it is a pipe or
/// a socket. A host that stops reading then cannot block the front and stop its deadlines.
pub fn make_reply_stream_nonblocking(descriptor: &OwnedFd) -> io::Result<()> {
    let file_type = descriptors::fstat(descriptor)?.st_mode & libc::S_IFMT;
    if file_type == libc::S_IFIFO || file_type == libc::S_IFSOCK {
        let flags = OFlag::from_bits_retain(fcntl(descriptor, FcntlArg::F_GETFL)?);
        fcntl(descriptor, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
    }
    Ok(())
}
