use super::*;

#[test]
fn conditions_and_architectures_are_read() {
    let list = "# title\n\npoll@x86_64 # waits\nmmap arg2&~PROT_READ|PROT_WRITE=0 arg4=7 # memory";
    let rules = parse_syscall_list(list, "aarch64").unwrap();
    assert_eq!((rules.len(), rules[0].number, rules[0].reason), (1, 222, "memory"));
    let conditions: Vec<_> =
        rules[0].conditions.iter().map(|c| (c.argument, c.mask, c.value)).collect();
    assert_eq!(conditions, [(2, !3, 0), (4, u32::MAX, 7)]);
    assert_eq!(parse_syscall_list(list, "x86_64").unwrap().len(), 2);
}

#[test]
fn mistakes_are_errors() {
    for list in [
        "read",
        "raed # x",
        "read@arm # x",
        "read arg6=0 # x",
        "read arg0=NOPE # x",
        "read 0=0 # x",
    ] {
        assert!(parse_syscall_list(list, "x86_64").is_err(), "{list}");
    }
}
