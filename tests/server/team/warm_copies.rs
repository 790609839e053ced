//! The team's sealed copies catch up between calls.

use super::service::*;
use crate::support::*;

#[test]
fn each_callers_costly_copy_gets_only_its_own_commits_without_a_call() {
    let schema = format!("{SALES} CREATE TABLE ballast (x); INSERT INTO ballast VALUES (1);");
    let callers = with_tokens([("a", 1), ("b", 2)]);
    let service = Service::prepare(&schema, &callers, &costly_rule()).started();
    service.outcome("a", LABELS);
    service.outcome("b", LABELS);
    service.scratch.execute("INSERT INTO sales VALUES (1, 'unasked-1'), (2, 'unasked-2')");
    let supervisors = service.children(SUPERVISOR);
    assert_eq!(supervisors.len(), 2);
    for supervisor in supervisors {
        eventually("the copy has the commit", || copy_holds(supervisor, "unasked-"));
        assert_ne!(copy_holds(supervisor, "unasked-1"), copy_holds(supervisor, "unasked-2"));
    }
    assert_eq!(service.outcome("a", LABELS), json!([["one"], ["unasked-1"]]));
}
