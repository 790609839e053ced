//! Tests that the sandbox's functions which are sound only under a condition, such as having one
//! thread, refuse to run when that condition does not hold.

use std::{collections::BTreeMap, env, fs::File, os::fd::AsRawFd, panic, thread};

use nix::sys::wait::{WaitStatus, waitpid};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use shop_sql_sandbox::{descriptors, process, seccomp, syscall_list};

fn main() {
    run_and_report("a_second_thread_is_noticed", a_second_thread_is_noticed);
    run_and_report(
        "a_single_thread_is_accepted_without_proc",
        a_single_thread_is_accepted_without_proc,
    );
    if may_call_unshare() {
        run_and_report(
            "a_second_thread_is_noticed_without_proc",
            a_second_thread_is_noticed_without_proc,
        );
    } else {
        println!(
            "test a_second_thread_is_noticed_without_proc ... ignored, a filter forbids unshare here"
        );
    }
    run_and_report("a_filtered_process_forks_without_proc", a_filtered_process_forks_without_proc);
    run_and_report(
        "descriptors_are_closed_once_in_each_process",
        descriptors_are_closed_once_in_each_process,
    );
    run_and_report(
        "the_first_random_bytes_need_no_other_call",
        the_first_random_bytes_need_no_other_call,
    );
}

/// Runs one test in a process of its own, and reports it as the usual harness would.
fn run_and_report(name: &str, test: fn()) {
    run_in_fork(test);
    println!("test {name} ... ok");
}

/// Whether this process may call `unshare`, which a container's seccomp filter can forbid. Without
/// `/proc`, only that call tells whether there is a second thread.
#[allow(unsafe_code)]
fn may_call_unshare() -> bool {
    // SAFETY: with no flags, `unshare` does nothing.
    unsafe { libc::unshare(0) == 0 }
}

/// Runs a test in a forked process, and fails unless that process exits with status 0.
fn run_in_fork(test: fn()) {
    let child = process::fork_child(c"test", || {
        test();
        0
    });
    let child = child.unwrap();
    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
}

/// Makes every `stat` of a path fail in this process, as it does for `/proc` where none is mounted.
fn hide_proc() {
    let calls = BTreeMap::from([(libc::SYS_newfstatat, vec![])]);
    let missing = SeccompAction::Errno(libc::ENOENT as u32);
    let filter = SeccompFilter::new(
        calls,
        SeccompAction::Allow,
        missing,
        env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

fn a_second_thread_is_noticed() {
    let file = File::open("/dev/null").unwrap();
    let variables = env::vars_os().count();
    thread::spawn(|| {
        loop {
            thread::park()
        }
    });
    assert!(process::fork_child(c"never", || 0).unwrap_err().to_string().contains("thread"));
    assert!(descriptors::close_all_except(&[2]).unwrap_err().to_string().contains("thread"));
    assert!(descriptors::fstat(&file).is_ok());
    panic::set_hook(Box::new(|_| {}));
    let wiped = panic::catch_unwind(process::wipe_environment);
    drop(panic::take_hook());
    assert!(wiped.is_err());
    assert_eq!(env::vars_os().count(), variables);
}

fn a_single_thread_is_accepted_without_proc() {
    hide_proc();
    run_in_fork(process::wipe_environment);
}

fn a_second_thread_is_noticed_without_proc() {
    hide_proc();
    a_second_thread_is_noticed();
}

fn a_filtered_process_forks_without_proc() {
    hide_proc();
    let calls = "newfstatat@x86_64 # x\nfstatat@aarch64 # x\nclone # x\nset_robust_list # x\ngetpid # x\n\
                 getppid # x\nprctl # x\nrt_sigprocmask # x\nwait4 # x\nwrite # x\nbrk # x\nexit_group # x";
    seccomp::apply_seccomp_filter(
        &syscall_list::parse_syscall_list(calls, env::consts::ARCH).unwrap(),
        seccomp::report_blocked_syscall_on_stderr,
    )
    .unwrap();
    run_in_fork(|| {});
}

fn descriptors_are_closed_once_in_each_process() {
    let [closed, kept] = [(); 2].map(|()| Box::leak(Box::new(File::open("/dev/null").unwrap())));
    descriptors::close_all_except(&[2, kept.as_raw_fd()]).unwrap();
    assert!(descriptors::fstat(closed).is_err());
    assert!(descriptors::close_all_except(&[2]).unwrap_err().to_string().contains("twice"));
    assert!(descriptors::fstat(kept).is_ok());
    run_in_fork(|| descriptors::close_all_except(&[2]).unwrap());
}

/// Tests that a confined process gets its first random bytes with no system call but `getrandom`.
/// The test can fail only from glibc 2.41 on.
fn the_first_random_bytes_need_no_other_call() {
    let calls = syscall_list::parse_syscall_list(
        "getrandom # x\nwrite # x\nexit_group # x",
        env::consts::ARCH,
    )
    .unwrap();
    seccomp::apply_seccomp_filter(&calls, seccomp::report_blocked_syscall_on_stderr).unwrap();
    std::hint::black_box(std::hash::RandomState::new());
    process::exit(0)
}
