//! The command `policy check`: reports whether the policy fits the database, which mistakes it may
//! have, and whether its tests pass.

use serde::Serialize;
use serde_json::json;
use shop_sql_config::{PolicyProblem, PolicyTest, ServerConfig};
use shop_sql_flags::PolicyCheckFlags;
use shop_sql_messages::{
    call::WorkerCall, failure::CallFailure, findings::PolicyTestReply, review::SealedCopyCost,
};

use super::findings::{PolicyFindings, complete_policy_findings, findings_of_every_database};
use crate::{
    calls::{CallDispatcher, parse_reply_json},
    output::{
        CommandResult, EXIT_FAILURE, EXIT_SUCCESS,
        inert::{escape_for_terminal, escape_json_for_terminal},
    },
    policy_text,
};

/// The number of bytes in a mebibyte.
const BYTES_PER_MIB: f64 = 1024.0 * 1024.0;

/// The result of `policy check`, in the form that `--json` prints.
#[derive(Serialize)]
struct PolicyCheckReport {
    /// Whether the policy passed the check, so that the command exits with status 0.
    ok: bool,
    /// The warnings of likely mistakes in the policy.
    #[serde(flatten)]
    policy_findings: PolicyFindings,
    /// The result of each of the policy's tests, and of running the SQL of each of its definitions.
    tests: Vec<PolicyTestResult>,
    /// The size of the sealed copy of the visible data and the time to make it, if the policy uses one.
    #[serde(rename = "copy", skip_serializing_if = "Option::is_none")]
    sealed_copy_cost: Option<SealedCopyCost>,
    /// Remarks for the reviewer. A note is not a finding, so the policy need not accept it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

/// Whether one of a policy's tests passed, and if not, why.
#[derive(Serialize)]
struct PolicyTestResult {
    /// The test's name, as the report shows it.
    name: String,
    /// The section and the entry of the policy file that hold the test, such as `["tests", "1"]`.
    #[serde(skip)]
    policy_key: [String; 2],
    /// Whether the test passed.
    passed: bool,
    /// Why the test failed, or `None` if it passed.
    #[serde(rename = "message", skip_serializing_if = "Option::is_none")]
    failure_message: Option<String>,
}

/// Runs `policy check`. With `--json`, an error that stops the check is printed as JSON too.
pub async fn run_policy_check(
    calls: &CallDispatcher,
    flags: &PolicyCheckFlags,
) -> Result<CommandResult, String> {
    let report = match build_check_report(calls, flags).await {
        Ok(report) => report,
        Err(cause) if flags.json => {
            let error = json!({ "ok": false, "findings": [], "tests": [], "error": cause });
            let text = escape_json_for_terminal(&error.to_string()) + "\n";
            return Ok(CommandResult { text, remarks: vec![cause], status: EXIT_FAILURE });
        }
        Err(cause) => return Err(cause),
    };
    let text = if flags.json {
        escape_json_for_terminal(&json!(report).to_string()) + "\n"
    } else {
        check_report_lines(&report, calls.config)
            .iter()
            .map(|line| escape_for_terminal(line) + "\n")
            .collect()
    };
    let status = if report.ok { EXIT_SUCCESS } else { EXIT_FAILURE };
    Ok(CommandResult { text, remarks: Vec::new(), status })
}

/// Gathers the policy's findings, runs its tests, and decides whether the policy passes the check.
async fn build_check_report(
    calls: &CallDispatcher,
    flags: &PolicyCheckFlags,
) -> Result<PolicyCheckReport, String> {
    let policy = &calls.config.policy;
    // The copies are made while the tables are checked. A failure to make them is reported last, and
    // the calls with the agent's time limit wait, so that the sealing takes none of their time.
    let sealing = async { Ok(measure_sealed_copies(calls).await) };
    let (in_tables, sealing_outcome) =
        tokio::try_join!(biased; findings_of_every_database(calls), sealing)?;
    let policy_findings = complete_policy_findings(calls, in_tables).await?;
    if !policy.databases.is_empty() {
        // This call compiles the named queries that join several databases.
        calls.run_review_call(WorkerCall::CheckPolicy).await?;
    }
    let sealed_copy_cost = sealing_outcome?;

    let mut tests = Vec::new();
    for (index, test) in policy.tests.iter().enumerate() {
        let failure_message = run_policy_test(calls, index, test).await.err();
        tests.push(PolicyTestResult {
            name: test.name.clone(),
            policy_key: ["tests".into(), (index + 1).to_string()],
            passed: failure_message.is_none(),
            failure_message,
        });
    }
    for outcome in &policy_findings.definition_outcomes {
        tests.push(PolicyTestResult {
            name: format!("the definition of {} runs", outcome.defined_term),
            policy_key: ["definitions".into(), outcome.defined_term.clone()],
            passed: outcome.failure.is_none(),
            failure_message: outcome.failure.as_ref().map(describe_failure_without_values),
        });
    }

    let has_failure = policy_findings.has_failing_rule || tests.iter().any(|test| !test.passed);
    let has_warning = policy_findings.unaccepted_findings().count() > 0
        || !policy_findings.stale_acceptances.is_empty();
    let fails = has_failure || (flags.strict && has_warning);
    let note = policy_text::unnamed_tables_notice(policy_findings.unnamed_table_count, None);
    let notes = Vec::from_iter(note);
    Ok(PolicyCheckReport { ok: !fails, policy_findings, tests, sealed_copy_cost, notes })
}

/// Has the sealed copy of each database's visible data made, and adds up their sizes and times.
/// Returns `None` if the policy uses no copy.
async fn measure_sealed_copies(calls: &CallDispatcher) -> Result<Option<SealedCopyCost>, String> {
    if !calls.config.policy.uses_sealed_copy() {
        return Ok(None);
    }
    let mut total = SealedCopyCost { bytes: 0, sealing_ms: 0 };
    for name in calls.config.policy.database_names() {
        let cost: SealedCopyCost = calls
            .run_review_call_and_parse(WorkerCall::MeasureSealedCopy.for_database(name))
            .await?;
        total.bytes = total.bytes.saturating_add(cost.bytes);
        total.sealing_ms = total.sealing_ms.saturating_add(cost.sealing_ms);
    }
    Ok(Some(total))
}

/// Runs the policy's test at position `index` as the agent would. The error says why it failed.
async fn run_policy_test(
    calls: &CallDispatcher,
    index: usize,
    test: &PolicyTest,
) -> Result<(), String> {
    let failure =
        match calls.run_unlogged_with_agent_limits(WorkerCall::RunPolicyTest { index }).await {
            Ok(answer) => {
                let PolicyTestReply { difference } = parse_reply_json(&answer.json)?;
                return match difference {
                    Some(difference) => Err(difference),
                    None => Ok(()),
                };
            }
            Err(failure) => failure,
        };
    // A test that expects an error and has invalid SQL would pass whatever the policy shows.
    if test.error.is_some() && failure.message.ends_with("syntax error") {
        return Err(format!("its SQL is not valid: {}", failure.message));
    }
    if test.error.as_deref() == Some(failure.code.name()) {
        return Ok(());
    }
    Err(describe_failure_without_values(&failure))
}

/// Describes a query's failure without quoting any value from the database, since the text goes to
/// CI logs. The error of a running query can quote a value, so only its code is given.
fn describe_failure_without_values(failure: &CallFailure) -> String {
    let code = failure.code.name();
    let failed_to_compile = failure.position.is_some() || failure.message.starts_with("no such ");
    if failed_to_compile {
        format!("it failed with {code}: {}", failure.message)
    } else {
        format!("it failed with {code}. Run its SQL with `query` to see why")
    }
}

/// Formats the result of `policy check` as lines for a person to read.
fn check_report_lines(report: &PolicyCheckReport, config: &ServerConfig) -> Vec<String> {
    let file = &config.policy_file;
    let mut lines =
        vec![format!("{} fits {}", policy_text::policy_display_name(file), config.database_name())];
    for (name, path) in config.attached_paths() {
        lines.push(format!("and {path}, as {name}"));
    }
    if let Some(SealedCopyCost { bytes, sealing_ms }) = report.sealed_copy_cost {
        let mib = bytes as f64 / BYTES_PER_MIB;
        lines.push(format!(
            "The sealed copy takes {mib:.1} MiB ({bytes} bytes), and sealing took {sealing_ms} ms."
        ));
    }
    for note in &report.notes {
        lines.push(format!("Note: {note}"));
    }
    lines.extend(report.policy_findings.unescaped_report_lines(config));
    for test in &report.tests {
        if let Some(message) = &test.failure_message {
            let [section, entry] = &test.policy_key;
            let problem =
                PolicyProblem::new(&[section, entry], format!("{}: {message}.", test.name));
            lines.push(format!(
                "FAILED: {}",
                policy_text::describe_policy_problems(file, &[problem])
            ));
        } else {
            lines.push(format!("Passed: {}", test.name));
        }
    }

    let open = report.policy_findings.unaccepted_findings().count();
    if open > 0 {
        lines.push(
            "To accept a finding, add its id:subject and your reason to review.accept.".into(),
        );
    }
    let outcome = if report.ok { "OK" } else { "FAILED" };
    let accepted = report.policy_findings.findings.len() - open;
    let passed = report.tests.iter().filter(|test| test.passed).count();
    let total = report.tests.len();
    lines.push(format!(
        "{outcome}: {open} open and {accepted} accepted findings; {passed} of {total} tests passed."
    ));
    lines
}
