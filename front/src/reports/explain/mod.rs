//! The command `policy explain`: prints what the agent and each of the server's processes may do. The
//! report is built from the same values that the server enforces.

mod explanation;
mod text;

use shop_sql_messages::{
    call::Call,
    review::{Review, TableVerdict},
};
use shop_sql_syntax::names::in_database;

use self::{explanation::PolicyExplanation, text::explanation_text};
use super::findings::gather_policy_findings;
use crate::{
    calls::Calls,
    output::{Printed, SUCCESS, inert::inert_json},
};

/// Runs `policy explain`. `landlock_abi` is the version of Landlock that this kernel has, if any.
pub async fn run_policy_explain(
    calls: &Calls,
    as_json: bool,
    landlock_abi: Option<u32>,
) -> Result<Printed, String> {
    let verdicts = verdicts_of_every_database(calls).await?;
    let findings = gather_policy_findings(calls).await?;
    let mut warning_lines = findings.unescaped_report_lines(calls.config);
    for warning in &verdicts.warnings {
        warning_lines.push(format!("Warning: {warning}"));
    }
    let explanation = PolicyExplanation::new(calls.config, verdicts, findings, landlock_abi);
    let text = if as_json {
        let json = serde_json::to_string_pretty(&explanation).expect("it has only string keys");
        inert_json(&json) + "\n"
    } else {
        explanation_text(&explanation, warning_lines)
    };
    Ok(Printed { text, remarks: Vec::new(), status: SUCCESS })
}

/// Asks a worker what the policy does to the tables of each database, and merges the replies. The
/// tables of an attached database get its name as a prefix.
async fn verdicts_of_every_database(calls: &Calls) -> Result<Review, String> {
    let mut all: Review = calls.ask_for_review(Call::ReviewPolicy).await?;
    for name in calls.config.attached.keys() {
        let attached: Review = calls.ask_for_review(Call::ReviewPolicy.about(name)).await?;
        for warning in attached.warnings {
            all.warnings.push(format!("In {name}: {warning}"));
        }
        for table in attached.tables {
            all.tables.push(TableVerdict { name: in_database(Some(name), &table.name), ..table });
        }
    }
    Ok(all)
}
