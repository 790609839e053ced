//! Applies seccomp, which limits the system calls that a process may make.
//!
//! A forbidden call does not run. The kernel raises `SIGSYS`, whose handler reports the call's
//! number and ends the process.

use std::{
    collections::BTreeMap,
    env::consts::ARCH,
    io::{self, Write},
    sync::{OnceLock, atomic::Ordering::Relaxed},
};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use crate::{
    c_library,
    error::step_failed,
    process,
    syscall_list::{SyscallName, SyscallRule},
    threads,
};

/// The exit status of a process that made a forbidden system call. A shell shows the same status
/// for death by `SIGSYS`.
pub const BLOCKED_SYSCALL_EXIT_STATUS: i32 = 128 + libc::SIGSYS;

/// The functions that report a forbidden system call, of which the last one set is called. There
/// are two entries, because a child of the confined supervisor inherits the supervisor's entry, and
/// then sets its own.
static BLOCKED_SYSCALL_REPORTERS: [OnceLock<fn(i32)>; 2] = [const { OnceLock::new() }; 2];

/// Applies a seccomp filter that lets this process make only the system calls in `rules`. Any other
/// call ends the process, once `report` has been called with its number in a signal handler.
pub fn apply_seccomp_filter(rules: &[SyscallRule], report: fn(i32)) -> io::Result<()> {
    let program = compile_filter(rules).map_err(step_failed("compile the seccomp filter"))?;
    let unused_entry = BLOCKED_SYSCALL_REPORTERS.iter().find(|entry| entry.get().is_none());
    if let Some(entry) = unused_entry {
        entry.get_or_init(|| report);
    }
    install_signal_handlers()?;
    process::ignore_file_size_signal()?;
    c_library::trigger_glibc_lazy_setup();
    threads::HAS_SECCOMP_FILTER.store(true, Relaxed);
    seccompiler::apply_filter(&program).map_err(|cause| {
        io::Error::other(format!(
            "cannot apply seccomp: {cause}. Use a kernel built with CONFIG_SECCOMP_FILTER"
        ))
    })
}

/// Writes a line to stderr that names the forbidden system call with this number. The function runs
/// in a signal handler, so it neither allocates nor locks.
pub fn report_blocked_syscall_on_stderr(number: i32) {
    let mut line = io::Cursor::new([0; 128]);
    let _ =
        writeln!(line, "shop-sql-mcp: ended by the sandbox, which forbids {}", SyscallName(number));
    let length = line.position() as usize;
    let _ = nix::unistd::write(io::stderr(), &line.get_ref()[..length]);
}

/// Installs the handler for forbidden system calls, and removes Rust's handlers for memory faults.
/// Rust's handlers make system calls that the filter forbids, which would hide the real cause.
#[allow(unsafe_code)]
fn install_signal_handlers() -> io::Result<()> {
    for (signal, handler) in [
        (Signal::SIGSYS, SigHandler::SigAction(on_blocked_syscall)),
        (Signal::SIGSEGV, SigHandler::SigDfl),
        (Signal::SIGBUS, SigHandler::SigDfl),
    ] {
        let action = SigAction::new(handler, SaFlags::empty(), SigSet::empty());
        // SAFETY: `on_blocked_syscall`, the only handler installed, reports and exits. It never
        // returns to the interrupted code.
        unsafe { sigaction(signal, &action) }.map_err(step_failed("set a signal handler"))?;
    }
    Ok(())
}

/// Compiles the rules into a BPF program that allows their system calls and traps all others.
fn compile_filter(rules: &[SyscallRule]) -> Result<BpfProgram, BackendError> {
    let mut allowed: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    for rule in rules {
        if !rule.conditions.is_empty() {
            allowed.entry(rule.number).or_default().push(compile_conditions(rule)?);
        }
    }
    // A rule without conditions replaces the other rules for its system call. To seccompiler, an
    // empty list of rules allows the call whatever its arguments.
    for rule in rules {
        if rule.conditions.is_empty() {
            allowed.insert(rule.number, Vec::new());
        }
    }
    // A forbidden call traps, and does not kill. Filters stack, and a KILL in the supervisor's
    // filter would beat a TRAP in its child's, so that the child could not report the call.
    let on_forbidden_call = SeccompAction::Trap;
    let filter =
        SeccompFilter::new(allowed, on_forbidden_call, SeccompAction::Allow, ARCH.try_into()?)?;
    filter.try_into()
}

/// Converts a rule's conditions on a system call's arguments into seccompiler's form.
fn compile_conditions(rule: &SyscallRule) -> Result<SeccompRule, BackendError> {
    let mut conditions = Vec::new();
    for condition in &rule.conditions {
        conditions.push(SeccompCondition::new(
            condition.argument,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(condition.mask.into()),
            condition.value.into(),
        )?);
    }
    SeccompRule::new(conditions)
}

/// Handles `SIGSYS`: reports the number of the forbidden system call, and ends the process.
#[allow(unsafe_code)]
extern "C" fn on_blocked_syscall(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    /// The offset of the field `si_syscall` in `siginfo_t` on 64-bit Linux. The field comes after
    /// three `int`s, padding and the caller's address.
    const SI_SYSCALL_OFFSET: usize = 24;
    // SAFETY: the kernel passes a whole `siginfo_t`, which is 128 bytes long.
    let number = unsafe { info.byte_add(SI_SYSCALL_OFFSET).cast::<i32>().read() };
    if let Some(report) = BLOCKED_SYSCALL_REPORTERS.iter().rev().find_map(OnceLock::get) {
        report(number);
    }
    process::exit(BLOCKED_SYSCALL_EXIT_STATUS)
}
