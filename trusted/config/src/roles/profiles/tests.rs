use super::*;

#[test]
fn every_list_parses_on_both_architectures_and_repeats_no_rule() {
    for architecture in syscall_list::SUPPORTED_ARCHITECTURES {
        syscall_list::parse_syscall_list(SUPERVISOR_EXPORT_SYSCALLS, architecture).unwrap();
        for role in ProcessRole::ALL {
            let mut rules: Vec<String> =
                role.syscall_rules(architecture, true).iter().map(SyscallRule::to_string).collect();
            let count = rules.len();
            rules.sort();
            rules.dedup();
            assert!(count > 10 && rules.len() == count, "{role:?} on {architecture}");
        }
    }
}
