//! The command `policy export`: writes a copy of what the policy shows to stdout, as a SQLite file.

use std::io::Write;

use shop_sql_config::MAIN_DATABASE_NAME;
use shop_sql_messages::{call::WorkerCall, failure::FailureCode, streaming::OutputChunk};

use crate::{
    calls::CallDispatcher,
    output::{CommandResult, EXIT_SUCCESS, describe_io_error, screen::CommandOutput},
};

/// Runs `policy export` for the named database, or for `main` if none is named. Refuses to write the
/// binary file to a terminal.
pub async fn run_policy_export(
    calls: &CallDispatcher,
    database: Option<&str>,
    screen: &CommandOutput,
) -> Result<CommandResult, String> {
    if screen.stdout_is_terminal {
        return Err(
            "the export is a SQLite file, and stdout is a terminal. Add `> copy.db`.".into()
        );
    }
    let write_to_stdout = |part: &OutputChunk| {
        let written = (&screen.stdout).write_all(&part.bytes);
        written.map_err(|cause| {
            FailureCode::ResourceLimit
                .with_message(format!("cannot write the output: {}", describe_io_error(&cause)))
        })
    };
    calls
        .run_review_call_with_sink(
            WorkerCall::ExportSealedCopy.for_database(database.unwrap_or(MAIN_DATABASE_NAME)),
            Some(&write_to_stdout),
        )
        .await?;
    let mut remarks = Vec::new();
    if database.is_none() && !calls.config.attached.is_empty() {
        remarks.push(
            "that is main alone. Export each of the other databases with --database NAME.".into(),
        );
    }
    Ok(CommandResult { text: String::new(), remarks, status: EXIT_SUCCESS })
}
