//! The program's entry point, and the start of every process.
//!
//! **Does:** Parses the command line and decides what this process is to be. The start of each
//! confined process reads from top to bottom: close the inherited descriptors, gather what needs
//! system calls, confine, and call into `front/` or `team/` with the `Confined` proof.
//!
//! **Runs in:** Every process, before that process is confined. Together with `trusted/`, this
//! folder holds all of the project's code that runs unconfined, apart from the two exceptions
//! below.
//!
//! **Must not know:** MCP, SQL or a database's contents. Nothing here reads a host's or a caller's
//! input, or a worker's reply.
//!
//! | Command | What the launched process becomes | Module |
//! |---|---|---|
//! | none, `query`, `policy`, … | The supervisor. It forks the front, workers and sealers | `launched`, `front_start`, `children` |
//! | `audit verify` | A process that prints one report, under the front's sandbox | `standalone` |
//! | `verify` | The unconfined parent of the probes, and then a process that prints one report | `standalone` |
//! | `team serve` | The team's monitor, which is never confined | `team_commands` |
//! | `team check`, `team reload`, `team token` | An unconfined command for the operator | `team_commands` |
//! | `--team-child` | A process that the team's monitor has started | `team_children` |
//! | `connect` | An unconfined relay between stdio and the team's socket | the team crate's `connect` |
//!
//! Two pieces of code outside `src/` and `trusted/` run unconfined. `connect` runs as the caller,
//! and holds no database, policy or key. The global allocator passes each request to the system's
//! allocator.
//!
//! One module here runs only confined: the two functions that `children` gives to the supervisor
//! run in its forks, which inherit its sandbox and then narrow it further.

mod children;
mod confinement;
mod front_start;
mod launched;
mod standalone;
mod team_children;
mod team_commands;

use std::env;

use shop_sql_console::printing::{EXIT_CANNOT_START, report_cannot_start};
use shop_sql_flags::{AuditCommand, CliCommand, CommandLine, SharedOptions};
use shop_sql_monitor::TEAM_CHILD_FLAG;
use shop_sql_process::memory::OutOfMemoryReportingAllocator;
use shop_sql_sandbox::{c_library, process};
use shop_sql_supervisor::StartError;

/// The global allocator, which lets a worker or a sealer report that it has run out of memory. In
/// every other process it behaves as the system's allocator. A binary has only one, so it is set
/// here.
#[global_allocator]
static ALLOCATOR: OutOfMemoryReportingAllocator = OutOfMemoryReportingAllocator;

fn main() {
    let is_team_child = env::args_os().skip(1).eq([TEAM_CHILD_FLAG]);
    let outcome = if is_team_child {
        team_children::run_team_child()
    } else {
        run_command_line(CommandLine::parse_or_exit())
    };
    let exit_status = match outcome {
        Ok(exit_status) => exit_status,
        Err(StartError::Message(cause)) => report_cannot_start(&cause),
        Err(StartError::BadPolicy(file, error)) => standalone::report_bad_policy(&file, &error),
        Err(StartError::StderrIsDatabase) => EXIT_CANNOT_START,
    };
    process::exit(exit_status)
}

/// Does what the command line asks, and returns the exit status.
fn run_command_line(command_line: CommandLine) -> Result<i32, StartError> {
    c_library::check_glibc_version()?;
    process::ignore_file_size_signal()?;
    let CommandLine { shared, command } = command_line;
    match &command {
        Some(CliCommand::Audit(AuditCommand::Verify { files, key_file })) => {
            standalone::verify_audit_log(files, key_file.as_deref())
        }
        Some(CliCommand::Team(team_command)) => {
            refuse_shared_options(&shared)?;
            Ok(team_commands::run_team_command(team_command)?)
        }
        Some(CliCommand::Connect { socket }) => {
            refuse_shared_options(&shared)?;
            Ok(shop_sql_team::connect::relay_stdio_to_service(socket)?)
        }
        Some(CliCommand::Verify { json }) => {
            let setup = launched::load_setup(shared, command.as_ref())?;
            standalone::verify_sandbox(&setup.config, *json)
        }
        _ => {
            let setup = launched::load_setup(shared, command.as_ref())?;
            launched::become_supervisor(setup, command.as_ref())
        }
    }
}

/// Fails if an option such as `--db` or `--policy` was given. The team's commands take none, since
/// the team file holds those settings.
fn refuse_shared_options(options: &SharedOptions) -> Result<(), String> {
    if *options != SharedOptions::default() {
        return Err(
            "this command takes no option: the team file says what each caller gets.".into()
        );
    }
    Ok(())
}
