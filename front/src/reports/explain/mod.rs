//! The command `policy explain`: prints what the agent and each of the server's processes may do. The
//! report is built from the same values that the server enforces.

mod explanation;
mod text;

use shop_sql_messages::{
    call::WorkerCall,
    review::{PolicyReview, ReviewedTable},
};
use shop_sql_syntax::names::qualified_name;

use self::{explanation::PolicyExplanation, text::explanation_text};
use super::findings::gather_policy_findings;
use crate::{
    calls::CallDispatcher,
    output::{CommandResult, EXIT_SUCCESS, inert::escape_json_for_terminal},
};

/// Runs `policy explain`. `landlock_abi` is the version of Landlock that this kernel has, if any.
pub async fn run_policy_explain(
    calls: &CallDispatcher,
    as_json: bool,
    landlock_abi: Option<u32>,
) -> Result<CommandResult, String> {
    let verdicts = verdicts_of_every_database(calls).await?;
    let findings = gather_policy_findings(calls).await?;
    let mut warning_lines = findings.unescaped_report_lines(calls.config);
    for warning in &verdicts.warnings {
        warning_lines.push(format!("Warning: {warning}"));
    }
    let explanation = PolicyExplanation::new(calls.config, verdicts, findings, landlock_abi);
    let text = if as_json {
        let json = serde_json::to_string_pretty(&explanation).expect("it has only string keys");
        escape_json_for_terminal(&json) + "\n"
    } else {
        explanation_text(&explanation, warning_lines)
    };
    Ok(CommandResult { text, remarks: Vec::new(), status: EXIT_SUCCESS })
}

/// Asks a worker what the policy does to the tables of each database, and merges the replies. The
/// tables of an attached database get its name as a prefix.
async fn verdicts_of_every_database(calls: &CallDispatcher) -> Result<PolicyReview, String> {
    let mut all: PolicyReview = calls.run_review_call_and_parse(WorkerCall::ReviewPolicy).await?;
    for name in calls.config.attached.keys() {
        let attached: PolicyReview =
            calls.run_review_call_and_parse(WorkerCall::ReviewPolicy.for_database(name)).await?;
        for warning in attached.warnings {
            all.warnings.push(format!("In {name}: {warning}"));
        }
        for table in attached.tables {
            all.tables
                .push(ReviewedTable { name: qualified_name(Some(name), &table.name), ..table });
        }
    }
    Ok(all)
}
