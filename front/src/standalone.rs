//! Reports that need no supervisor and no worker. The launched process confines itself under the
//! front's sandbox, prints one of these reports, and exits. Each function returns the exit status.

use std::{fs::File, path::PathBuf};

use shop_sql_config::{PolicyError, PolicyFile, ServerConfig};
use shop_sql_ipc::verification::SandboxReport;
use shop_sql_sandbox::profile::Confined;

use crate::{audit, output, policy_text, reports};

/// Prints on stderr what is wrong with a policy file, and returns the exit status of a failed
/// start.
pub fn report_bad_policy(_: Confined, file: &PolicyFile, error: &PolicyError) -> i32 {
    output::report_cannot_start(&policy_text::describe_policy_error(file, error))
}

/// Runs `audit verify` on the open `files` of one audit log, oldest first, and returns the exit
/// status. `paths` gives each file's name for the messages.
pub fn verify_audit_log(_: Confined, paths: &[PathBuf], files: &[File], key: Option<&File>) -> i32 {
    audit::verify_audit_log(paths.iter().zip(files), key)
}

/// Prints what the `verify` command's probes found about the sandbox, and returns the exit status.
pub fn report_sandbox_probes(
    _: Confined,
    config: &ServerConfig,
    report: &SandboxReport,
    as_json: bool,
) -> i32 {
    reports::print_sandbox_report(config, report, as_json)
}
