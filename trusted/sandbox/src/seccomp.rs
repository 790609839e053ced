//! Seccomp: which system calls a process may make. Any other call ends it.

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
    error::failed,
    process,
    syscall_list::{Named, Rule},
    threads,
};

/// The exit status after a forbidden call: what a shell shows for death by SIGSYS.
pub const BLOCKED_STATUS: i32 = 128 + libc::SIGSYS;

/// A fork inherits its parent's entry, so a worker, forked by the confined supervisor, takes the next.
static REPORTERS: [OnceLock<fn(i32)>; 2] = [const { OnceLock::new() }; 2];

#[allow(unsafe_code)]
pub fn restrict(rules: &[Rule], report: fn(i32)) -> io::Result<()> {
    let program = compile(rules).map_err(failed("compile the seccomp filter"))?;
    if let Some(free) = REPORTERS.iter().find(|reporter| reporter.get().is_none()) {
        free.get_or_init(|| report);
    }
    // Rust's handlers for faults make calls that the filter forbids, which would hide the real cause.
    for (signal, handler) in [
        (Signal::SIGSYS, SigHandler::SigAction(on_blocked_call)),
        (Signal::SIGSEGV, SigHandler::SigDfl),
        (Signal::SIGBUS, SigHandler::SigDfl),
    ] {
        // SAFETY: the one handler only reports and exits, and never returns to the interrupted code.
        unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::empty(), SigSet::empty())) }
            .map_err(failed("set a signal handler"))?;
    }
    process::survive_full_files()?;
    c_library::finish_setting_up();
    threads::FILTERED.store(true, Relaxed);
    seccompiler::apply_filter(&program).map_err(|cause| {
        io::Error::other(format!(
            "cannot apply seccomp: {cause}. Use a kernel built with CONFIG_SECCOMP_FILTER"
        ))
    })
}

/// A `report` for a process that has stderr. It runs in a signal handler, so it neither allocates nor locks.
pub fn report_on_stderr(number: i32) {
    let mut line = io::Cursor::new([0; 128]);
    let _ = writeln!(line, "shop-sql-mcp: ended by the sandbox, which forbids {}", Named(number));
    let _ = nix::unistd::write(io::stderr(), &line.get_ref()[..line.position() as usize]);
}

fn compile(rules: &[Rule]) -> Result<BpfProgram, BackendError> {
    let mut allowed: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    for rule in rules.iter().filter(|rule| !rule.conditions.is_empty()) {
        let conditions = rule.conditions.iter().map(|condition| {
            let comparison = SeccompCmpOp::MaskedEq(condition.mask.into());
            SeccompCondition::new(
                condition.argument,
                SeccompCmpArgLen::Dword,
                comparison,
                condition.value.into(),
            )
        });
        allowed
            .entry(rule.number)
            .or_default()
            .push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
    }
    // To seccompiler, an empty list allows the call whatever its arguments.
    allowed.extend(
        rules
            .iter()
            .filter(|rule| rule.conditions.is_empty())
            .map(|rule| (rule.number, Vec::new())),
    );
    // Filters stack, and an outer KILL would beat an inner TRAP, so every role traps.
    SeccompFilter::new(allowed, SeccompAction::Trap, SeccompAction::Allow, ARCH.try_into()?)?
        .try_into()
}

#[allow(unsafe_code)]
extern "C" fn on_blocked_call(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    /// Of `si_syscall` on 64-bit Linux: after three `int`s, padding and the caller's address.
    const SYSCALL_OFFSET: usize = 24;
    // SAFETY: the kernel passes a whole `siginfo_t`, which is 128 bytes long.
    let number = unsafe { info.byte_add(SYSCALL_OFFSET).cast::<i32>().read() };
    if let Some(report) = REPORTERS.iter().rev().find_map(OnceLock::get) {
        report(number);
    }
    process::exit(BLOCKED_STATUS)
}
