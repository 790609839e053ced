//! What a reviewer is shown: the `policy` commands, and the report of `verify`.

mod explain;
mod sandbox_report;

use shop_sql_wire::call::Call;

pub use self::sandbox_report::print_sandbox_report;
use crate::{
    calls::Calls,
    flags::PolicyCommand,
    output::{Printed, inert::inert},
    policy_text,
};

pub async fn run(
    calls: &Calls,
    command: &PolicyCommand,
    landlock_abi: Option<u32>,
) -> Result<Printed, String> {
    match command {
        PolicyCommand::Check => check(calls).await,
        PolicyCommand::Explain { json } => explain::run(calls, *json, landlock_abi).await,
    }
}

async fn check(calls: &Calls) -> Result<Printed, String> {
    calls.review(Call::CheckPolicy).await?;
    let text =
        format!("{} fits {}", policy_text::name(&calls.config.policy_file), calls.config.database_name());
    Ok(Printed { text: inert(&text) + "\n", remarks: Vec::new() })
}
