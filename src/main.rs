//! The entry point. The launched process runs `flags` and this file unconfined, and then becomes the supervisor, which
//! forks the front, the workers and the sealers. Every other module here runs only in a confined process: the front, or
//! one that prints a report in its place. The exception is `team`, which a launched server never enters.

mod children;
mod team;
mod team_commands;

use std::{
    env,
    fs::File,
    path::{Path, PathBuf},
};

use shop_sql_flags::{AuditCommand, Command, Options, PolicyCommand, Shared};
use shop_sql_front::{
    audit, output, output::CANNOT_START, policy_text, reports, session::Task, start,
};
use shop_sql_sandbox::process;
use shop_sql_supervisor::{Flags, FrontCode, Purpose, Setup, StartError};

use crate::children::SAMPLE;

/// A binary has one allocator, so the choice is made here. In every process but a worker or a sealer it is the system's.
#[global_allocator]
static ALLOCATOR: shop_sql_process::memory::ReportingAllocator =
    shop_sql_process::memory::ReportingAllocator;

fn main() {
    let is_a_teams_child = env::args_os().skip(1).eq([shop_sql_monitor::CHILD_FLAG]);
    process::exit(
        match if is_a_teams_child { team::run_as_child() } else { run(Options::of_this_process()) }
        {
            Ok(status) => status,
            Err(StartError::Because(cause)) => output::cannot_start(&cause),
            Err(StartError::BadPolicy(file, error)) => {
                start::instead(|| output::cannot_start(&policy_text::explain(&file, &error)))
            }
            Err(StartError::Silently) => CANNOT_START,
        },
    )
}

fn run(Options { shared, command }: Options) -> Result<i32, StartError> {
    shop_sql_sandbox::c_library::check_version()?;
    process::survive_full_files()?;
    match &command {
        Some(Command::Audit(AuditCommand::Verify { files, key_file })) => {
            return verify_log(files, key_file.as_deref());
        }
        Some(Command::Team(_) | Command::Connect { .. }) if shared != Shared::default() => {
            return Err(String::from(
                "this command takes no option: the team file says what each caller gets.",
            )
            .into());
        }
        Some(Command::Team(command)) => return Ok(team_commands::run(command)?),
        Some(Command::Connect { socket }) => return Ok(shop_sql_team::connect::connect(socket)?),
        _ => {}
    }
    let Shared { db, attach, policy, audit_log, caller, set, compat } = shared;
    let set = (!matches!(
        command,
        Some(Command::Verify { .. } | Command::Policy(PolicyCommand::Init { .. }))
    ))
    .then_some(set);
    let against = match &command {
        Some(Command::Policy(PolicyCommand::Check(flags))) => flags.against.clone(),
        Some(Command::Policy(PolicyCommand::Diff { against, .. })) => against.clone(),
        _ => None,
    };
    let old_policy = match &command {
        Some(Command::Policy(PolicyCommand::Diff { old_policy, .. })) => Some(old_policy.clone()),
        _ => None,
    };
    let always_seal = matches!(command, Some(Command::Policy(PolicyCommand::Export { .. })));
    let setup = Setup::load(
        &Flags {
            db,
            attach,
            policy,
            policy_file: None,
            audit_log,
            caller,
            compat: compat.is_some(),
            set,
            old_policy,
            always_seal,
            against,
            serves_nothing: matches!(command, Some(Command::Verify { .. })),
        },
        SAMPLE,
    )?;
    // Leaked, since the front's tasks need it for as long as the process lives.
    let setup: &'static Setup = Box::leak(Box::new(setup));
    let config = &setup.config;
    let purpose = match command {
        Some(Command::Verify { json }) => {
            let report = shop_sql_supervisor::verify::run(config, SAMPLE)?;
            return Ok(start::instead(|| reports::print_sandbox_report(config, &report, json)));
        }
        Some(
            Command::Policy(_) | Command::Audit(_) | Command::Team(_) | Command::Connect { .. },
        ) => Purpose::Review,
        Some(
            Command::Query(_)
            | Command::Run { .. }
            | Command::Summarize
            | Command::Schema { .. }
            | Command::Profile { .. }
            | Command::Search { .. }
            | Command::Explain { .. },
        )
        | None => Purpose::Calls,
    };
    let front: FrontCode = &|profile, handed| {
        start::run(config, profile, handed, |stdin, stdout| match &command {
            None => Task::serve(stdin, stdout),
            Some(command) => Task::print(command, stdin, stdout),
        })
    };
    children::with(config, purpose, purpose == Purpose::Calls, |children| {
        shop_sql_supervisor::launch(setup, purpose, front, children)
    })
}

/// Needs no database and no policy. The files are opened here, and read only once confined.
fn verify_log(paths: &[PathBuf], key_file: Option<&Path>) -> Result<i32, StartError> {
    let open = |path| {
        File::open(path).map_err(|cause| format!("cannot open {}: {cause}", Path::display(path)))
    };
    let files = paths.iter().map(|path| open(path.as_path())).collect::<Result<Vec<_>, _>>()?;
    let key = key_file.map(shop_sql_supervisor::open_key).transpose()?;
    let kept: Vec<&File> = files.iter().chain(&key).collect();
    Ok(start::instead_with(&kept, || audit::verify(paths.iter().zip(&files), key.as_ref())))
}
