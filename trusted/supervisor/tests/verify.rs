//! Tests that `verify` reports a hole for each sandbox rule that is weakened on purpose.

use shop_sql_config::{
    PolicyFile,
    roles::{ProcessRole, allow_exports},
};
use shop_sql_sandbox::{profile::SandboxProfile, syscall_list};
use shop_sql_supervisor::verify::run_probes;

fn main() {
    // The `exec` probe runs this test program again with `--help`, and that run must do nothing.
    if std::env::args().all(|word| word != "--help") {
        each_weakened_rule_shows_as_its_own_hole();
        a_right_to_export_that_is_too_wide_shows_as_holes();
    }
}

/// Runs the probes of `verify` on profiles that `weaken` has changed, and returns the role and the
/// operation of each hole that they find.
fn holes_after_weakening(
    weaken: impl Fn(ProcessRole, &mut SandboxProfile),
) -> Vec<(&'static str, &'static str)> {
    let policy = PolicyFile::built_in().parse().unwrap();
    let report = run_probes(
        &|role, folder| {
            let mut profile = role.sandbox_profile(&policy, Some(folder));
            weaken(role, &mut profile);
            profile
        },
        &[1; 8192],
    )
    .unwrap();
    let holes: Vec<_> = report
        .probes
        .iter()
        .filter(|probe| probe.is_sandbox_hole())
        .map(|p| (p.role, p.operation))
        .collect();
    assert_eq!(report.ok, holes.is_empty());
    holes
}

/// Adds system call rules, written as in `policy/syscalls/`, to a sandbox profile.
fn allow_syscalls(profile: &mut SandboxProfile, rules: &'static str) {
    profile
        .syscalls
        .extend(syscall_list::parse_syscall_list(rules, std::env::consts::ARCH).unwrap());
}

fn each_weakened_rule_shows_as_its_own_hole() {
    assert_eq!(holes_after_weakening(|_, _| {}), []);
    let found = holes_after_weakening(|role, profile| match role {
        ProcessRole::Supervisor => profile.readable_folder = Some("/".into()),
        ProcessRole::Front => allow_syscalls(profile, "ftruncate # weakened"),
        ProcessRole::Worker => {
            allow_syscalls(profile, "fchmod # weakened\nopenat # Landlock still stops this one")
        }
        ProcessRole::Sealer => allow_syscalls(profile, "socket arg0=AF_UNIX # weakened"),
        ProcessRole::Http => allow_syscalls(profile, "socket # weakened"),
        ProcessRole::Checker => allow_syscalls(profile, "flock # weakened"),
        ProcessRole::Clerk => allow_syscalls(profile, "fcntl arg1=F_SETFL # weakened"),
    });
    assert_eq!(
        found,
        [
            ("checker", "flock"),
            ("supervisor", "read_export"),
            ("worker", "chmod_descriptor"),
            ("supervisor", "read_unrelated_file"),
            ("front", "truncate_audit_log"),
            ("clerk", "unset_audit_log_append"),
            ("http", "create_socket"),
            ("sealer", "create_unix_socket"),
            ("http", "create_unix_socket"),
        ]
    );
}

fn a_right_to_export_that_is_too_wide_shows_as_holes() {
    let found = holes_after_weakening(|role, profile| {
        if role == ProcessRole::Supervisor {
            let folder_above_database =
                profile.readable_folder.as_ref().unwrap().with_file_name("");
            allow_exports(profile, &folder_above_database);
            allow_syscalls(profile, "openat arg2=O_WRONLY|O_CREAT # weakened");
        }
    });
    let operations =
        ["export_elsewhere", "export_as_side_file", "export_through_symlink", "overwrite_export"];
    assert_eq!(found, operations.map(|operation| ("supervisor", operation)));
}
