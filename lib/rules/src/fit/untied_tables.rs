//! Words the refusal of a policy under which a table shows that is neither tied nor shared.

use shop_sql_config::Policy;
use shop_sql_ipc::problem::PolicyProblem;

use crate::tenants::UntiedTable;

/// The ways to mend a table that is not tied.
const CURES_FOR_TABLE: &str = "Tie it with `tenant = \"COLUMN\"`, `follows = \"PARENT\"` or \
    `referenced_by = \"TABLE\"`. If every tenant may see the same rows, say `shared = true`. Or say \
    `hidden = true`.";
/// The ways to mend one of `[views]` that is not tied.
const CURES_FOR_VIEW: &str =
    "Give it `tenant = \"COLUMN\"`. If every tenant may see the same rows, say `shared = true`.";
/// The most tables that each get a problem of their own, with its reason.
const MAX_TABLES_WITH_REASON: usize = 10;
/// About how many bytes of the other tables' names one problem lists.
const NAME_BYTES_PER_PROBLEM: usize = 700;

/// Makes the problems that name every one of the `untied` tables, with the cures. The keys are those
/// of `policy`, which may be derived for an attached database.
pub fn problems_of_untied_tables(policy: &Policy, untied: &[UntiedTable]) -> Vec<PolicyProblem> {
    let (first_tables, other_tables) = untied.split_at(untied.len().min(MAX_TABLES_WITH_REASON));
    let mut problems = Vec::new();
    for UntiedTable { name, reason } in first_tables {
        let section = policy.section_with_tenant_keys(name);
        let cures = if section == "views" { CURES_FOR_VIEW } else { CURES_FOR_TABLE };
        let message = format!("could show another tenant's rows, since {reason}. {cures}");
        problems.push(PolicyProblem::new(&[section, name], message));
    }

    let mut lists: Vec<String> = Vec::new();
    for UntiedTable { name, .. } in other_tables {
        match lists.last_mut() {
            Some(list) if list.len() < NAME_BYTES_PER_PROBLEM => *list += &format!(", {name}"),
            _ => lists.push(name.clone()),
        }
    }
    for list in lists {
        let message = format!("these are neither tied nor shared either: {list}.");
        problems.push(PolicyProblem::new(&["tables"], message));
    }
    problems
}
