//! The entry points of a supervisor's workers and sealers. The supervisor knows nothing of SQL, so
//! it is handed these two functions to call in its forks.
//!
//! A fork inherits the supervisor's Landlock rules and seccomp filter. The worker's and the
//! sealer's crates then close the inherited descriptors and narrow that sandbox before they read
//! anything.

use shop_sql_config::ServerConfig;
use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_front::policy_text;
use shop_sql_rules::DatabaseSource;
use shop_sql_sandbox::profile::SandboxProfile;
use shop_sql_sealer::{OperatorNotice, SealerConfig};
use shop_sql_supervisor::{
    ChildMainFunctions, LaunchPurpose, SealerDescriptors, WorkerDescriptors,
};
use shop_sql_worker::{WorkerChannels, WorkerSettings};

/// The bytes of the sample shop's database, which is served when no other database is configured.
pub const SAMPLE_DATABASE: &[u8] = include_bytes!("../shop.db");

/// Whether a database's first sealer prints how many tables the policy leaves out by not naming
/// them.
#[derive(Clone, Copy, PartialEq)]
pub enum UnnamedTablesNotice {
    /// Print the number of left-out tables on stderr.
    Print,
    /// Print nothing about left-out tables.
    Omit,
}

/// Calls `supervise` with the functions that a supervisor runs in a new worker and in a new sealer.
pub fn with_child_entry_points<T>(
    config: &ServerConfig,
    purpose: LaunchPurpose,
    notice: UnnamedTablesNotice,
    supervise: impl FnOnce(&ChildMainFunctions) -> T,
) -> T {
    supervise(&ChildMainFunctions {
        worker: &|profile, handed| run_worker(config, purpose, profile, handed),
        sealer: &|profile, handed| run_sealer(config, purpose, notice, profile, handed),
    })
}

/// Runs a worker in a new fork of the supervisor, and returns the worker's exit status.
fn run_worker(
    config: &ServerConfig,
    purpose: LaunchPurpose,
    profile: &SandboxProfile,
    handed: WorkerDescriptors,
) -> i32 {
    let WorkerDescriptors { request_pipe, reply_pipe, supervisor_socket, pseudonym_key } = handed;
    let settings = settings_for_all_databases(config, purpose);
    shop_sql_worker::run_worker(
        &settings,
        profile,
        WorkerChannels { request_pipe, reply_pipe, supervisor_socket },
        pseudonym_key,
    )
}

/// Runs a sealer in a new fork of the supervisor, and returns the sealer's exit status.
fn run_sealer(
    config: &ServerConfig,
    purpose: LaunchPurpose,
    notice: UnnamedTablesNotice,
    profile: &SandboxProfile,
    handed: SealerDescriptors,
) -> i32 {
    let SealerDescriptors {
        supervisor_socket,
        pseudonym_key,
        database_number,
        is_first_policy_check,
    } = handed;
    let settings = settings_for_all_databases(config, purpose);
    let WorkerSettings { source, policy, variables, serves_reviewer: reviewing, .. } =
        settings.for_database_number(database_number);
    let sealer_config =
        SealerConfig { source, policy, policy_variables: variables, is_for_reviewer: *reviewing };
    let prints_unnamed_tables = is_first_policy_check && notice == UnnamedTablesNotice::Print;
    shop_sql_sealer::run_sealer(
        &sealer_config,
        profile,
        supervisor_socket,
        pseudonym_key,
        &|complaint| match complaint {
            OperatorNotice::PolicyDoesNotFit(problems)
            | OperatorNotice::MissingColumns(problems) => print_message_without_blocking(
                &policy_text::describe_policy_problems(&config.policy_file, problems),
            ),
            OperatorNotice::UnnamedTables(table_count) => {
                let text =
                    policy_text::unnamed_tables_notice(table_count, policy.attached_as.as_deref());
                if prints_unnamed_tables && let Some(text) = text {
                    print_message_without_blocking(&text);
                }
            }
            OperatorNotice::SealingFailed(cause) => print_message_without_blocking(&cause),
        },
    )
}

/// Builds a worker's settings for the main database and each attached one. For `policy diff`, the
/// result also holds the settings under the old policy.
fn settings_for_all_databases(config: &ServerConfig, purpose: LaunchPurpose) -> WorkerSettings {
    let mut settings = settings_for_main_database(config, config, purpose);
    if let Some(old_config) = &config.old_policy_config {
        settings.under_old_policy =
            Some(Box::new(settings_for_main_database(config, old_config, purpose)));
    }
    let attached = config.attached.iter().map(|(name, file)| (name.as_str(), file.path.clone()));
    settings.with_attached_databases(attached)
}

/// Builds a worker's settings for the main database of `config`, under the policy and the variables
/// of `policy_config`.
fn settings_for_main_database(
    config: &ServerConfig,
    policy_config: &ServerConfig,
    purpose: LaunchPurpose,
) -> WorkerSettings {
    let source = match &config.database {
        Some(path) => DatabaseSource::File(path.clone()),
        None => DatabaseSource::Sample(SAMPLE_DATABASE),
    };
    WorkerSettings {
        source,
        policy: policy_config.policy.clone(),
        uses_compat_keys: config.compat,
        serves_reviewer: purpose == LaunchPurpose::PolicyReview,
        variables: policy_config.variables.clone(),
        reports_tables_read: purpose == LaunchPurpose::ToolCalls && config.audit_log.is_some(),
        under_old_policy: None,
        attached: Vec::new(),
    }
}
