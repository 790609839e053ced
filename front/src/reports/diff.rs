//! The command `policy diff`: asks a worker what two policies do to each table, and prints what the
//! agent gains and loses. The crate `shop_sql_diff` decides which changes widen access.

use serde::Serialize;
use shop_sql_config::{PolicyProblem, ServerConfig};
use shop_sql_diff::{
    DatabaseVerdicts, OldAndNew, PolicyChange, changes_between, code_span, databases_in_both,
};
use shop_sql_messages::{call::WorkerCall, comparison::PolicyComparison, json::to_json};

use crate::{
    calls::CallDispatcher,
    output::{
        CommandResult, EXIT_CANNOT_START, EXIT_FAILURE, EXIT_SUCCESS,
        inert::{escape_for_terminal, escape_json_for_terminal},
    },
    policy_text,
};

/// The result of `policy diff`, in the form that `--json` prints.
#[derive(Serialize)]
struct PolicyDiffReport {
    /// Whether any change may let the agent see or do more.
    widens: bool,
    /// Every difference between the two policies, with those that widen access first.
    changes: Vec<PolicyChange>,
    /// A warning for each database that the old policy does not fit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// Runs `policy diff`. As with the Unix command `diff`, the exit status is 0 if nothing widens
/// access, 1 if something does, and 2 if the comparison could not be made.
pub async fn run_policy_diff(calls: &CallDispatcher, as_json: bool) -> CommandResult {
    let report = match build_diff_report(calls).await {
        Ok(report) => report,
        Err(cause) => {
            return CommandResult {
                text: String::new(),
                remarks: vec![cause],
                status: EXIT_CANNOT_START,
            };
        }
    };
    let text = if as_json {
        escape_json_for_terminal(&to_json(&report)) + "\n"
    } else {
        diff_markdown(&report)
    };
    let status = if report.widens { EXIT_FAILURE } else { EXIT_SUCCESS };
    CommandResult { text, remarks: Vec::new(), status }
}

/// Asks a worker to apply both policies to each database, and compares the results.
async fn build_diff_report(calls: &CallDispatcher) -> Result<PolicyDiffReport, String> {
    let old_config = calls.config.old_policy_config.as_deref().ok_or("there is no old policy")?;
    policy_text::check_policy_without_database(old_config)?;
    let configs = OldAndNew { old: old_config, new: calls.config };
    let mut databases = Vec::new();
    let mut warnings = Vec::new();
    for database_name in databases_in_both(configs) {
        let call = WorkerCall::ComparePolicies.for_database(database_name);
        let verdicts: PolicyComparison = calls.run_review_call_and_parse(call).await?;
        if let Err(problems) = &verdicts.old {
            warnings.push(old_policy_mismatch_warning(old_config, problems));
        }
        databases.push(DatabaseVerdicts { database_name, verdicts });
    }
    let changes = changes_between(configs, &databases);
    let widens = changes.iter().any(|change| change.widens);
    Ok(PolicyDiffReport { widens, changes, warnings })
}

/// Writes the warning that the old policy does not fit a database's schema, with the reasons.
fn old_policy_mismatch_warning(old_config: &ServerConfig, problems: &[PolicyProblem]) -> String {
    let description = policy_text::describe_policy_problems(&old_config.policy_file, problems);
    let reasons: Vec<String> = description.lines().map(code_span).collect();
    format!(
        "The old policy no longer fits this database, so only the texts were compared. Views and \
         columns that show as a consequence are missing, and no rows were counted. {}",
        reasons.join(" ")
    )
}

/// Formats the result of `policy diff` as Markdown that also reads well as plain text.
fn diff_markdown(report: &PolicyDiffReport) -> String {
    let headline = if report.widens {
        "The new policy WIDENS access."
    } else if report.changes.is_empty() {
        "The two policies have the same effect."
    } else {
        "The new policy does not widen access."
    };
    let mut paragraphs = vec![headline.to_owned()];
    for warning in &report.warnings {
        paragraphs.push(escape_for_terminal(warning));
    }
    let (widening, not_widening): (Vec<_>, Vec<_>) =
        report.changes.iter().partition(|change| change.widens);
    for (heading, changes) in [("Widens, or may widen", widening), ("Does not widen", not_widening)]
    {
        if changes.is_empty() {
            continue;
        }
        let mut items = Vec::new();
        for change in &changes {
            items.push(escape_for_terminal(&format!(
                "- {}: {}",
                code_span(&change.subject),
                change.message
            )));
        }
        paragraphs.push(format!("{heading} ({}):\n\n{}", items.len(), items.join("\n")));
    }
    paragraphs.join("\n\n") + "\n"
}
