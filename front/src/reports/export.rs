//! The command `policy export`: writes a copy of what the policy shows to stdout, as a SQLite file.

use std::io::Write;

use shop_sql_config::MAIN;
use shop_sql_messages::{call::Call, failure::Code, streaming::Part};

use crate::{
    calls::Calls,
    output::{Printed, SUCCESS, io_cause, screen::Screen},
};

/// Runs `policy export` for the named database, or for `main` if none is named. Refuses to write the
/// binary file to a terminal.
pub async fn run_policy_export(
    calls: &Calls,
    database: Option<&str>,
    screen: &Screen,
) -> Result<Printed, String> {
    if screen.stdout_is_terminal {
        return Err(
            "the export is a SQLite file, and stdout is a terminal. Add `> copy.db`.".into()
        );
    }
    let write_to_stdout = |part: &Part| {
        let written = (&screen.stdout).write_all(&part.bytes);
        written.map_err(|cause| {
            Code::ResourceLimit.because(format!("cannot write the output: {}", io_cause(&cause)))
        })
    };
    calls.review_into(Call::Export.about(database.unwrap_or(MAIN)), Some(&write_to_stdout)).await?;
    let mut remarks = Vec::new();
    if database.is_none() && !calls.config.attached.is_empty() {
        remarks.push(
            "that is main alone. Export each of the other databases with --database NAME.".into(),
        );
    }
    Ok(Printed { text: String::new(), remarks, status: SUCCESS })
}
