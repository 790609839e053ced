//! The start of a launched server, which is one that a host or a person has started, outside the
//! team service. The process loads its configuration and becomes the supervisor.

use shop_sql_flags::{CliCommand, PolicyCommand, SharedOptions};
use shop_sql_supervisor::{
    FrontMain, LaunchPurpose, PathValues, SetupFlags, StartError, SupervisorSetup,
};

use crate::{
    children::{self, SAMPLE_DATABASE, UnnamedTablesNotice},
    front_start::{self, RequestedTask},
};

/// Reads the policy and resolves the paths that the command line names. The result is leaked, since
/// the front's async tasks need it for as long as the process lives.
pub fn load_setup(
    options: SharedOptions,
    command: Option<&CliCommand>,
) -> Result<&'static SupervisorSetup, StartError> {
    let SharedOptions { db, attach, policy, audit_log, export_dir, caller, set, compat } = options;
    let mut flags = SetupFlags {
        db,
        attach,
        policy,
        audit_log,
        export_dir,
        caller,
        path_values: PathValues::FromSettings(set.clone()),
        variable_settings: Some(set),
        compat: compat.is_some(),
        ..SetupFlags::default()
    };
    // `verify` and `policy init` apply none of the policy's rules, so they need no `--set` values.
    // Only `policy init` opens the databases, and needs the values that their paths hold.
    match command {
        Some(CliCommand::Verify { .. }) => {
            flags.variable_settings = None;
            flags.path_values = PathValues::Unknown;
            flags.serves_no_data = true;
        }
        Some(CliCommand::Policy(PolicyCommand::Init { .. })) => flags.variable_settings = None,
        Some(CliCommand::Policy(PolicyCommand::Check(check))) => {
            flags.against_database = check.against.clone()
        }
        Some(CliCommand::Policy(PolicyCommand::Diff { old_policy, against, .. })) => {
            flags.old_policy = Some(old_policy.clone());
            flags.against_database = against.clone();
        }
        Some(CliCommand::Policy(PolicyCommand::Export { .. })) => flags.always_seal = true,
        _ => {}
    }
    let setup = SupervisorSetup::load(&flags, SAMPLE_DATABASE)?;
    Ok(Box::leak(Box::new(setup)))
}

/// Makes this process the supervisor, with a front that runs `command`, or that serves MCP if there
/// is no command. Returns the front's exit status.
pub fn become_supervisor(
    setup: &'static SupervisorSetup,
    command: Option<&CliCommand>,
) -> Result<i32, StartError> {
    let purpose = purpose_of_command(command);
    let task = match command {
        Some(command) => RequestedTask::RunCommand(command),
        None => RequestedTask::ServeMcp,
    };
    let notice = match purpose {
        LaunchPurpose::ToolCalls => UnnamedTablesNotice::Print,
        LaunchPurpose::PolicyReview => UnnamedTablesNotice::Omit,
    };
    let start_front: FrontMain =
        &|profile, descriptors| front_start::start_front(&setup.config, profile, descriptors, task);
    children::with_child_entry_points(&setup.config, purpose, notice, |children| {
        shop_sql_supervisor::launch_supervisor(setup, purpose, start_front, children)
    })
}

/// Returns whether a command calls the agent's tools or reviews the policy. Only a review's workers
/// can get the database file under sealed hiding, so each command is listed by name.
fn purpose_of_command(command: Option<&CliCommand>) -> LaunchPurpose {
    let Some(command) = command else { return LaunchPurpose::ToolCalls };
    match command {
        CliCommand::Query(_)
        | CliCommand::Run { .. }
        | CliCommand::Summarize
        | CliCommand::Schema { .. }
        | CliCommand::Profile { .. }
        | CliCommand::Search { .. }
        | CliCommand::Explain { .. } => LaunchPurpose::ToolCalls,
        CliCommand::Policy(_) => LaunchPurpose::PolicyReview,
        CliCommand::Audit(_)
        | CliCommand::Team(_)
        | CliCommand::Connect { .. }
        | CliCommand::Verify { .. } => {
            unreachable!("this command starts no supervisor")
        }
    }
}
