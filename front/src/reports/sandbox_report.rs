//! What `verify` found, for people and as JSON.

use std::io;

use shop_sql_config::{Config, roles::Role};
use shop_sql_ipc::verification::{CONTROL, Finding, MIN_CONCLUSIVE, Query, Report};
use shop_sql_messages::json::to_json;

use crate::{
    output::{self, FAILURE, SUCCESS, inert::inert_lines, table::Table},
    policy_text,
};

/// Returns the exit status.
pub fn print_sandbox_report(config: &Config, report: &Report, as_json: bool) -> i32 {
    if let Err(mistakes) = policy_text::check(config) {
        return output::cannot_start(&mistakes);
    }
    let text = if as_json { to_json(report) + "\n" } else { for_people(report) };
    output::print(io::stdout(), &text, if report.ok { SUCCESS } else { FAILURE })
}

fn for_people(report: &Report) -> String {
    let roles = [CONTROL].into_iter().chain(Role::ALL.map(Role::name));
    let mut table = Table::new(["operation"].into_iter().chain(roles.clone()));
    for findings in report.probes.chunk_by(|one, next| one.operation == next.operation) {
        let cell = |role| {
            findings.iter().find(|finding| finding.role == role).map_or("-".into(), in_words)
        };
        table.row([findings[0].operation.to_owned()].into_iter().chain(roles.clone().map(cell)));
    }
    let verdict = match report.probes.iter().filter(|probe| probe.is_hole()).count() {
        0 if report.ok => "OK: the sandbox has no hole.".into(),
        0 if report.queries.iter().any(|query| !query.ok) => {
            "FAILED: a real query did not work.".into()
        }
        0 => format!(
            "FAILED: fewer than {MIN_CONCLUSIVE} probes are conclusive. Try another TMPDIR."
        ),
        holes => format!("FAILED: {holes} probes got through the sandbox."),
    };
    let queries: String = report.queries.iter().map(query_line).collect();
    format!(
        "{table}\nA role's cell names each layer that stops the operation when applied alone; the control has none.\n\
         A dash: the role needs the operation, or never holds that file.\nLandlock ABI: {}\n{queries}{verdict}\n",
        report.landlock_abi.map_or("none".into(), |abi| abi.to_string()),
    )
}

fn query_line(query: &Query) -> String {
    format!(
        "Real query ({}): {}\n",
        query.name,
        inert_lines(query.error.as_deref().unwrap_or("works"))
    )
}

fn in_words(finding: &Finding) -> String {
    match finding {
        Finding { inconclusive: true, .. } => "inconclusive".into(),
        Finding { expected: true, .. } => "allowed (old Landlock)".into(),
        Finding { allowed: true, role: CONTROL, .. } => "succeeds".into(),
        Finding { allowed: true, .. } => "HOLE".into(),
        Finding { blocked_by, .. } if blocked_by.is_empty() => "all together".into(),
        Finding { blocked_by, .. } => blocked_by.join(", ").replace("read_only_", ""),
    }
}
