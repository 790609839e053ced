//! Prints the result of the command `verify`, which tries forbidden operations inside each process's
//! sandbox. One try of one operation is called a *probe*.

use std::io;

use shop_sql_config::{ServerConfig, roles::ProcessRole};
use shop_sql_ipc::verification::{
    CONTROL_ROLE_NAME, MIN_CONCLUSIVE_PROBES, ProbeOutcome, SandboxReport,
};
use shop_sql_messages::json::to_json;

use crate::{
    output::{
        self, EXIT_FAILURE, EXIT_SUCCESS, inert::escape_lines_for_terminal, table::TextTable,
    },
    policy_text,
};

/// Prints the result of `verify` to stdout, as text or as JSON, and returns the exit status.
pub fn print_sandbox_report(config: &ServerConfig, report: &SandboxReport, as_json: bool) -> i32 {
    if let Err(mistakes) = policy_text::check_policy_without_database(config) {
        return output::report_cannot_start(&mistakes);
    }
    let text = if as_json { to_json(report) + "\n" } else { sandbox_report_text(report) };
    let status = if report.ok { EXIT_SUCCESS } else { EXIT_FAILURE };
    output::print_result(io::stdout(), &text, status)
}

/// Formats the result of `verify` as text for a person to read.
fn sandbox_report_text(report: &SandboxReport) -> String {
    let mut text = format!(
        "{}\nA role's cell names each layer that stops the operation when applied alone; the control has none.\n\
         A dash: the role needs the operation, or never holds that file.\n",
        probe_results_table(report)
    );
    let landlock_abi = report.landlock_abi.map_or("none".into(), |abi| abi.to_string());
    text += &format!("Landlock ABI: {landlock_abi}\n");
    for query in &report.queries {
        let outcome = escape_lines_for_terminal(query.error.as_deref().unwrap_or("works"));
        text += &format!("Real query ({}): {outcome}\n", query.name);
    }
    text + &sandbox_verdict_sentence(report) + "\n"
}

/// Builds a table with a row for each forbidden operation, and a column for each kind of process. The
/// first such column is for the control, a process without a sandbox.
fn probe_results_table(report: &SandboxReport) -> TextTable {
    let mut roles = vec![CONTROL_ROLE_NAME];
    roles.extend(ProcessRole::ALL.map(ProcessRole::name));
    let mut table = TextTable::new(["operation"].iter().chain(&roles));
    for probes in report.probes.chunk_by(|one, next| one.operation == next.operation) {
        let mut cells = vec![probes[0].operation.to_owned()];
        for role in &roles {
            let probe = probes.iter().find(|probe| probe.role == *role);
            cells.push(probe.map_or("-".into(), describe_probe_result));
        }
        table.add_row(cells);
    }
    table
}

/// Says in a word or two what happened when one process tried one forbidden operation.
fn describe_probe_result(probe: &ProbeOutcome) -> String {
    if probe.inconclusive {
        "inconclusive".into()
    } else if probe.expected {
        "allowed (old Landlock)".into()
    } else if probe.allowed && probe.role == CONTROL_ROLE_NAME {
        "succeeds".into()
    } else if probe.allowed {
        "HOLE".into()
    } else if probe.blocked_by.is_empty() {
        "all together".into()
    } else {
        probe.blocked_by.join(", ").replace("read_only_", "")
    }
}

/// Returns the last sentence that `verify` prints, which says whether the sandbox held.
fn sandbox_verdict_sentence(report: &SandboxReport) -> String {
    let holes = report.probes.iter().filter(|probe| probe.is_sandbox_hole()).count();
    if holes > 0 {
        format!("FAILED: {holes} probes got through the sandbox.")
    } else if report.ok {
        "OK: the sandbox has no hole.".into()
    } else if report.queries.iter().any(|query| !query.ok) {
        "FAILED: a real query did not work.".into()
    } else {
        format!(
            "FAILED: fewer than {MIN_CONCLUSIVE_PROBES} probes are conclusive. Try another TMPDIR."
        )
    }
}
