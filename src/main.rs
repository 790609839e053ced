//! The entry point. The launched process runs `flags` and this file unconfined, and then becomes the supervisor, which
//! forks the front, the workers and the sealers. Every other module here runs only in a confined process: the front, or
//! one that prints a report in its place.

mod audit;
mod calls;
mod flags;
mod front;
mod mcp;
mod output;
mod policy_text;
mod review;
mod session;
mod stream;
mod supervisor_link;
mod terminal;
mod tools;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

pub use review::Judged;
use shop_sql_policy::Config;
use shop_sql_sandbox::process;
use shop_sql_supervisor::{
    Children, Flags, FrontDescriptors, Purpose, SealerDescriptors, Setup, StartError, WorkerDescriptors,
};
use shop_sql_worker::{Channels, Complaint, Settings, Source};

use crate::{
    flags::{AuditCommand, Command, Options, PolicyCommand, Shared},
    output::{CANNOT_START, diagnostics::note},
};

const SAMPLE: &[u8] = include_bytes!("../shop.db");

/// A binary has one allocator, so the choice is made here. In every process but a worker or a sealer it is the system's.
#[global_allocator]
static ALLOCATOR: shop_sql_worker::ReportingAllocator = shop_sql_worker::ReportingAllocator;

fn main() {
    process::exit(match run(Options::of_this_process()) {
        Ok(status) => status,
        Err(StartError::Because(cause)) => output::cannot_start(&cause),
        Err(StartError::BadPolicy(file, error)) => {
            front::instead(|| output::cannot_start(&policy_text::explain(&file, &error)))
        }
        Err(StartError::Silently) => CANNOT_START,
    })
}

fn run(Options { shared, command }: Options) -> Result<i32, StartError> {
    let Shared { db, attach, policy, audit_log, set, compat } = shared;
    shop_sql_sandbox::c_library::check_version()?;
    process::survive_full_files()?;
    if let Some(Command::Audit(AuditCommand::Verify { files, key_file })) = &command {
        return verify_log(files, key_file.as_deref());
    }
    let set =
        (!matches!(command, Some(Command::Verify { .. } | Command::Policy(PolicyCommand::Init { .. }))))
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
            audit_log,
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
            return Ok(front::instead(|| review::print_sandbox_report(config, &report, json)));
        }
        Some(Command::Policy(_) | Command::Audit(_)) => Purpose::Review,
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
    let settings_for = |own: &Config| Settings {
        source: config.database.clone().map_or(Source::Sample(SAMPLE), Source::File),
        policy: own.policy.clone(),
        compat: config.compat,
        reviewing: purpose == Purpose::Review,
        variables: own.variables.clone(),
        reports_reads: purpose == Purpose::Calls && config.audit_log.is_some(),
        old: None,
        attached: Vec::new(),
    };
    let settings =
        Settings { old: config.old.as_deref().map(settings_for).map(Box::new), ..settings_for(config) };
    let settings =
        settings.with_attached(config.attached.iter().map(|(name, file)| (name.as_str(), file.path.clone())));
    let children = Children {
        front: &|profile, FrontDescriptors { stdin, stdout, audit_log, audit_key, supervisor }| {
            front::run(
                config,
                command.as_ref(),
                profile,
                front::Descriptors { stdin, stdout, audit_log, audit_key, supervisor },
            )
        },
        worker: &|profile, WorkerDescriptors { requests, replies, supervisor, key }| {
            shop_sql_worker::run(&settings, profile, Channels { requests, replies, supervisor }, key)
        },
        sealer: &|profile, SealerDescriptors { supervisor, key, database, is_first }| {
            shop_sql_worker::seal(settings.of_database(database), profile, supervisor, key, &|complaint| {
                match complaint {
                    Complaint::Misfit(problems) => {
                        note(&policy_text::describe(&config.policy_file, problems))
                    }
                    Complaint::Unnamed(count) if is_first && purpose == Purpose::Calls => {
                        let name = settings.of_database(database).policy.attached_as.as_deref();
                        policy_text::on_unnamed_tables(count, name).iter().for_each(|notice| note(notice));
                    }
                    Complaint::Unnamed(_) => {}
                    Complaint::Other(cause) => note(&cause),
                }
            })
        },
    };
    shop_sql_supervisor::launch(setup, purpose, &children)
}

/// Needs no database and no policy. The files are opened here, and read only once confined.
fn verify_log(paths: &[PathBuf], key_file: Option<&Path>) -> Result<i32, StartError> {
    let open =
        |path| File::open(path).map_err(|cause| format!("cannot open {}: {cause}", Path::display(path)));
    let files = paths.iter().map(|path| open(path.as_path())).collect::<Result<Vec<_>, _>>()?;
    let key = key_file.map(shop_sql_supervisor::open_key).transpose()?;
    let kept: Vec<&File> = files.iter().chain(&key).collect();
    Ok(front::instead_with(&kept, || audit::verify(paths.iter().zip(&files), key.as_ref())))
}
