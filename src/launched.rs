//! The start of a launched server, which is one that a host or a person has started, outside the
//! team service. The process loads its configuration and becomes the supervisor.

use shop_sql_flags::{Command, PolicyCommand, SharedOptions};
use shop_sql_supervisor::{Flags, FrontCode, Purpose, Setup, StartError};

use crate::{
    children::{self, SAMPLE_DATABASE, UnnamedTablesNotice},
    front_start::{self, RequestedTask},
};

/// Reads the policy and resolves the paths that the command line names. The result is leaked, since
/// the front's async tasks need it for as long as the process lives.
pub fn load_setup(
    options: SharedOptions,
    command: Option<&Command>,
) -> Result<&'static Setup, StartError> {
    let SharedOptions { db, attach, policy, audit_log, caller, set, compat } = options;
    let mut flags = Flags {
        db,
        attach,
        policy,
        audit_log,
        caller,
        set: Some(set),
        compat: compat.is_some(),
        ..Flags::default()
    };
    // `verify` and `policy init` apply none of the policy's rules, so they need no `--set` values.
    match command {
        Some(Command::Verify { .. }) => {
            flags.set = None;
            flags.serves_nothing = true;
        }
        Some(Command::Policy(PolicyCommand::Init { .. })) => flags.set = None,
        Some(Command::Policy(PolicyCommand::Check(check))) => flags.against = check.against.clone(),
        Some(Command::Policy(PolicyCommand::Diff { old_policy, against, .. })) => {
            flags.old_policy = Some(old_policy.clone());
            flags.against = against.clone();
        }
        Some(Command::Policy(PolicyCommand::Export { .. })) => flags.always_seal = true,
        _ => {}
    }
    let setup = Setup::load(&flags, SAMPLE_DATABASE)?;
    Ok(Box::leak(Box::new(setup)))
}

/// Makes this process the supervisor, with a front that runs `command`, or that serves MCP if there
/// is no command. Returns the front's exit status.
pub fn become_supervisor(
    setup: &'static Setup,
    command: Option<&Command>,
) -> Result<i32, StartError> {
    let purpose = purpose_of_command(command);
    let task = match command {
        Some(command) => RequestedTask::RunCommand(command),
        None => RequestedTask::ServeMcp,
    };
    let notice = match purpose {
        Purpose::Calls => UnnamedTablesNotice::Print,
        Purpose::Review => UnnamedTablesNotice::Omit,
    };
    let start_front: FrontCode =
        &|profile, descriptors| front_start::start_front(&setup.config, profile, descriptors, task);
    children::with_child_entry_points(&setup.config, purpose, notice, |children| {
        shop_sql_supervisor::launch(setup, purpose, start_front, children)
    })
}

/// Returns whether a command calls the agent's tools or reviews the policy. Only a review's workers
/// can get the database file under sealed hiding, so each command is listed by name.
fn purpose_of_command(command: Option<&Command>) -> Purpose {
    let Some(command) = command else { return Purpose::Calls };
    match command {
        Command::Query(_)
        | Command::Run { .. }
        | Command::Summarize
        | Command::Schema { .. }
        | Command::Profile { .. }
        | Command::Search { .. }
        | Command::Explain { .. } => Purpose::Calls,
        Command::Policy(_) => Purpose::Review,
        Command::Audit(_) | Command::Team(_) | Command::Connect { .. } | Command::Verify { .. } => {
            unreachable!("this command starts no supervisor")
        }
    }
}
