//! `verify` finds a hole wherever one is made.

use shop_sql_config::{PolicyFile, roles::Role};
use shop_sql_sandbox::{profile::Profile, syscall_list};
use shop_sql_supervisor::verify::examine;

fn main() {
    // The `exec` probe runs this program with `--help`.
    if std::env::args().all(|word| word != "--help") {
        each_weakened_rule_shows_as_its_own_hole();
    }
}

fn holes(weaken: impl Fn(Role, &mut Profile)) -> Vec<(&'static str, &'static str)> {
    let policy = PolicyFile::built_in().parse().unwrap();
    let report = examine(
        &|role, folder| {
            let mut profile = role.profile(&policy, Some(folder));
            weaken(role, &mut profile);
            profile
        },
        &[1; 8192],
    )
    .unwrap();
    let holes: Vec<_> = report
        .probes
        .iter()
        .filter(|probe| probe.is_hole())
        .map(|p| (p.role, p.operation))
        .collect();
    assert_eq!(report.ok, holes.is_empty());
    holes
}

fn allow(profile: &mut Profile, rules: &'static str) {
    profile.syscalls.extend(syscall_list::parse(rules, std::env::consts::ARCH).unwrap());
}

fn each_weakened_rule_shows_as_its_own_hole() {
    assert_eq!(holes(|_, _| {}), []);
    let found = holes(|role, profile| match role {
        Role::Supervisor => profile.readable_folder = Some("/".into()),
        Role::Front => allow(profile, "ftruncate # weakened"),
        Role::Worker => allow(profile, "fchmod # weakened\nopenat # Landlock still stops this one"),
        Role::Sealer => allow(profile, "socket arg0=AF_UNIX # weakened"),
        Role::Http => allow(profile, "socket # weakened"),
        Role::Checker => allow(profile, "flock # weakened"),
        Role::Clerk => allow(profile, "fcntl arg1=F_SETFL # weakened"),
    });
    assert_eq!(
        found,
        [
            ("checker", "flock"),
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
