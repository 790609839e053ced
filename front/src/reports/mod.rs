//! What a reviewer is shown: the `policy` commands, and the report of `verify`.

mod check;
mod diff;
mod doubts;
mod explain;
mod export;
mod findings;
mod init;
mod sandbox_report;

pub use findings::Judged;
use shop_sql_flags::PolicyCommand;

pub use self::sandbox_report::print_sandbox_report;
use crate::{
    calls::Calls,
    output::{Printed, screen::Screen},
};

pub async fn run(
    calls: &Calls,
    command: &PolicyCommand,
    screen: &Screen,
    landlock_abi: Option<u32>,
) -> Result<Printed, String> {
    match command {
        PolicyCommand::Init { tenant } => init::run(calls, tenant).await,
        PolicyCommand::Check(flags) => check::run(calls, flags).await,
        PolicyCommand::Explain { json } => explain::run(calls, *json, landlock_abi).await,
        PolicyCommand::Diff { json, .. } => Ok(diff::run_policy_diff(calls, *json).await),
        PolicyCommand::Export { database } => export::run(calls, database.as_deref(), screen).await,
    }
}
