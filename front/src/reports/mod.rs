//! The commands that a policy's reviewer runs, and the report that `verify` prints.
//!
//! Each `policy` command makes calls to a worker, which reads the database, and prints the replies.
//! The judgements themselves are made in the crates `shop_sql_review` and `shop_sql_diff`.

mod check;
mod diff;
mod explain;
mod export;
mod findings;
mod init;
mod policy_sql;
mod sandbox_report;

use shop_sql_flags::PolicyCommand;

pub use self::{findings::PolicyFindings, sandbox_report::print_sandbox_report};
use crate::{
    calls::CallDispatcher,
    output::{CommandResult, screen::CommandOutput},
};

/// Runs one subcommand of `policy`, and returns the text to print and the exit status.
/// `landlock_abi` is the version of Landlock that this kernel has, which `policy explain` reports.
pub async fn run_policy_command(
    calls: &CallDispatcher,
    command: &PolicyCommand,
    screen: &CommandOutput,
    landlock_abi: Option<u32>,
) -> Result<CommandResult, String> {
    match command {
        PolicyCommand::Init { tenant } => init::run_policy_init(calls, tenant.as_deref()).await,
        PolicyCommand::Check(flags) => check::run_policy_check(calls, flags).await,
        PolicyCommand::Explain { json } => {
            explain::run_policy_explain(calls, *json, landlock_abi).await
        }
        PolicyCommand::Diff { json, .. } => Ok(diff::run_policy_diff(calls, *json).await),
        PolicyCommand::Export { database } => {
            export::run_policy_export(calls, database.as_deref(), screen).await
        }
    }
}
