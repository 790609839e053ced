//! What a reviewer is shown: the `policy` commands, and the report of `verify`.

mod explain;
mod export;
mod sandbox_report;

use shop_sql_wire::{call::Call, review::CopyCost};

pub use self::sandbox_report::print_sandbox_report;
use crate::{
    calls::Calls,
    flags::PolicyCommand,
    output::{Printed, inert::inert, screen::Screen},
    policy_text,
};

pub async fn run(
    calls: &Calls,
    command: &PolicyCommand,
    screen: &Screen,
    landlock_abi: Option<u32>,
) -> Result<Printed, String> {
    match command {
        PolicyCommand::Check => check(calls).await,
        PolicyCommand::Explain { json } => explain::run(calls, *json, landlock_abi).await,
        PolicyCommand::Export => export::run(calls, screen).await,
    }
}

async fn check(calls: &Calls) -> Result<Printed, String> {
    calls.review(Call::CheckPolicy).await?;
    let text =
        format!("{} fits {}", policy_text::name(&calls.config.policy_file), calls.config.database_name());
    let mut text = inert(&text) + "\n";
    if calls.config.policy.seals() {
        let measured = calls.review(Call::MeasureCopy).await?;
        let CopyCost { bytes, sealing_ms } =
            serde_json::from_str(&measured.json).map_err(|cause| format!("unreadable reply: {cause}"))?;
        let mib = bytes as f64 / f64::from(1 << 20);
        text += &format!(
            "The sealed copy takes {mib:.1} MiB ({bytes} bytes), and sealing took {sealing_ms} ms.\n"
        );
    }
    Ok(Printed { text, remarks: Vec::new() })
}
