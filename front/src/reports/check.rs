//! `policy check`: whether the policy fits, what it may have overlooked, and whether its tests pass.

use serde::Serialize;
use serde_json::json;
use shop_sql_config::{PolicyTest, Problem};
use shop_sql_flags::CheckFlags;
use shop_sql_messages::{call::Call, failure::Failure, findings::Comparison, review::CopyCost};

use super::findings::{self, Judged};
use crate::{
    calls::{Calls, read_reply},
    output::{
        FAILURE, Printed, SUCCESS,
        inert::{inert, inert_json},
    },
    policy_text,
};

#[derive(Serialize)]
struct Report {
    ok: bool,
    #[serde(flatten)]
    judged: Judged,
    tests: Vec<TestResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    copy: Option<CopyCost>,
    /// They are no findings, so they need no acceptance.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize)]
struct TestResult {
    name: String,
    #[serde(skip)]
    key: [String; 2],
    passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

pub async fn run(calls: &Calls, flags: &CheckFlags) -> Result<Printed, String> {
    let report = match examine(calls, flags.strict).await {
        Ok(report) => report,
        Err(cause) if flags.json => {
            let text =
                json!({ "ok": false, "findings": [], "tests": [], "error": cause }).to_string();
            return Ok(Printed {
                text: inert_json(&text) + "\n",
                remarks: vec![cause],
                status: FAILURE,
            });
        }
        Err(cause) => return Err(cause),
    };
    let text = match flags.json {
        true => inert_json(&json!(report).to_string()) + "\n",
        false => for_people(&report, calls).iter().map(|line| inert(line) + "\n").collect(),
    };
    Ok(Printed { text, remarks: Vec::new(), status: if report.ok { SUCCESS } else { FAILURE } })
}

async fn examine(calls: &Calls, strict: bool) -> Result<Report, String> {
    let policy = &calls.config.policy;
    let judged = findings::find(calls).await?;
    if !policy.databases.is_empty() {
        // This compiles the named queries that join them.
        calls.review(Call::CheckPolicy).await?;
    }
    let copy = if policy.seals() { Some(cost_of_copies(calls).await?) } else { None };
    let mut tests = Vec::new();
    for (index, test) in policy.tests.iter().enumerate() {
        let message = why_it_fails(calls, index, test).await;
        let key = ["tests".into(), (index + 1).to_string()];
        tests.push(TestResult { name: test.name.clone(), key, passed: message.is_none(), message });
    }
    tests.extend(judged.definitions.iter().map(|(name, failure)| TestResult {
        name: format!("the definition of {name} runs"),
        key: ["definitions".into(), name.clone()],
        passed: failure.is_none(),
        message: failure.as_ref().map(without_values),
    }));
    let is_clean = judged.open().next().is_none() && judged.stale_acceptances.is_empty();
    let ok =
        tests.iter().all(|test| test.passed) && !judged.has_failing_rule && (is_clean || !strict);
    let unnamed = policy_text::on_unnamed_tables(judged.unnamed_tables, None);
    let notes = unnamed.into_iter().collect();
    Ok(Report { ok, judged, tests, copy, notes })
}

async fn cost_of_copies(calls: &Calls) -> Result<CopyCost, String> {
    let mut total = CopyCost { bytes: 0, sealing_ms: 0 };
    for name in calls.config.policy.database_names() {
        let own: CopyCost = calls.ask_for_review(Call::MeasureCopy.about(name)).await?;
        total.bytes = total.bytes.saturating_add(own.bytes);
        total.sealing_ms = total.sealing_ms.saturating_add(own.sealing_ms);
    }
    Ok(total)
}

async fn why_it_fails(calls: &Calls, index: usize, test: &PolicyTest) -> Option<String> {
    match (calls.run_as_the_agent(Call::Test { index }).await, test.error.as_deref()) {
        // It would pass whatever the policy shows.
        (Err(failure), Some(_)) if failure.message.ends_with("syntax error") => {
            Some(format!("its SQL is not valid: {}", failure.message))
        }
        (Err(failure), expected) if expected == Some(failure.code.name()) => None,
        (Err(failure), _) => Some(without_values(&failure)),
        (Ok(answer), _) => match read_reply(&answer.json) {
            Ok(Comparison { difference }) => difference,
            Err(cause) => Some(cause),
        },
    }
}

/// An error of a running query can quote a value, and this goes to CI logs.
fn without_values(failure: &Failure) -> String {
    match failure.position.is_some() || failure.message.starts_with("no such ") {
        true => format!("it failed with {}: {}", failure.code.name(), failure.message),
        false => {
            format!("it failed with {}. Run its SQL with `query` to see why", failure.code.name())
        }
    }
}

fn for_people(report: &Report, calls: &Calls) -> Vec<String> {
    let file = &calls.config.policy_file;
    let mut lines =
        vec![format!("{} fits {}", policy_text::name(file), calls.config.database_name())];
    lines.extend(
        calls.config.attached_paths().iter().map(|(name, path)| format!("and {path}, as {name}")),
    );
    if let Some(CopyCost { bytes, sealing_ms }) = report.copy {
        let mib = bytes as f64 / f64::from(1 << 20);
        lines.push(format!(
            "The sealed copy takes {mib:.1} MiB ({bytes} bytes), and sealing took {sealing_ms} ms."
        ));
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    lines.extend(report.judged.lines(calls));
    for test in &report.tests {
        lines.push(match &test.message {
            None => format!("Passed: {}", test.name),
            Some(why) => {
                let failed =
                    Problem::new(&[&test.key[0], &test.key[1]], format!("{}: {why}.", test.name));
                format!("FAILED: {}", policy_text::describe(file, &[failed]))
            }
        });
    }
    let open = report.judged.open().count();
    if open > 0 {
        lines.push(
            "To accept a finding, add its id:subject and your reason to review.accept.".into(),
        );
    }
    let passed = report.tests.iter().filter(|test| test.passed).count();
    lines.push(format!(
        "{}: {open} open and {} accepted findings; {passed} of {} tests passed.",
        if report.ok { "OK" } else { "FAILED" },
        report.judged.findings.len() - open,
        report.tests.len()
    ));
    lines
}
