//! The entry points of a supervisor's workers and sealers. The supervisor knows nothing of SQL, so
//! it is handed these two functions to call in its forks.
//!
//! A fork inherits the supervisor's Landlock rules and seccomp filter. The worker's and the
//! sealer's crates then close the inherited descriptors and narrow that sandbox before they read
//! anything.

use shop_sql_config::Config;
use shop_sql_console::diagnostics::note;
use shop_sql_front::policy_text;
use shop_sql_rules::Source;
use shop_sql_sandbox::profile::Profile;
use shop_sql_sealer::{Complaint, SealerConfig};
use shop_sql_supervisor::{Children, Purpose, SealerDescriptors, WorkerDescriptors};
use shop_sql_worker::{Channels, Settings};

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
    config: &Config,
    purpose: Purpose,
    notice: UnnamedTablesNotice,
    supervise: impl FnOnce(&Children) -> T,
) -> T {
    supervise(&Children {
        worker: &|profile, handed| run_worker(config, purpose, profile, handed),
        sealer: &|profile, handed| run_sealer(config, purpose, notice, profile, handed),
    })
}

/// Runs a worker in a new fork of the supervisor, and returns the worker's exit status.
fn run_worker(
    config: &Config,
    purpose: Purpose,
    profile: &Profile,
    handed: WorkerDescriptors,
) -> i32 {
    let WorkerDescriptors { requests, replies, supervisor, key } = handed;
    let settings = settings_for_all_databases(config, purpose);
    shop_sql_worker::run(&settings, profile, Channels { requests, replies, supervisor }, key)
}

/// Runs a sealer in a new fork of the supervisor, and returns the sealer's exit status.
fn run_sealer(
    config: &Config,
    purpose: Purpose,
    notice: UnnamedTablesNotice,
    profile: &Profile,
    handed: SealerDescriptors,
) -> i32 {
    let SealerDescriptors { supervisor, key, database, is_first } = handed;
    let settings = settings_for_all_databases(config, purpose);
    let Settings { source, policy, variables, reviewing, .. } = settings.of_database(database);
    let sealer_config = SealerConfig { source, policy, variables, reviewing: *reviewing };
    let prints_unnamed_tables = is_first && notice == UnnamedTablesNotice::Print;
    shop_sql_sealer::seal(&sealer_config, profile, supervisor, key, &|complaint| match complaint {
        Complaint::Misfit(problems) => note(&policy_text::describe(&config.policy_file, problems)),
        Complaint::Unnamed(table_count) => {
            let text = policy_text::on_unnamed_tables(table_count, policy.attached_as.as_deref());
            if prints_unnamed_tables && let Some(text) = text {
                note(&text);
            }
        }
        Complaint::Other(cause) => note(&cause),
    })
}

/// Builds a worker's settings for the main database and each attached one. For `policy diff`, the
/// result also holds the settings under the old policy.
fn settings_for_all_databases(config: &Config, purpose: Purpose) -> Settings {
    let mut settings = settings_for_main_database(config, config, purpose);
    if let Some(old_config) = &config.old {
        settings.old = Some(Box::new(settings_for_main_database(config, old_config, purpose)));
    }
    let attached = config.attached.iter().map(|(name, file)| (name.as_str(), file.path.clone()));
    settings.with_attached(attached)
}

/// Builds a worker's settings for the main database of `config`, under the policy and the variables
/// of `policy_config`.
fn settings_for_main_database(
    config: &Config,
    policy_config: &Config,
    purpose: Purpose,
) -> Settings {
    let source = match &config.database {
        Some(path) => Source::File(path.clone()),
        None => Source::Sample(SAMPLE_DATABASE),
    };
    Settings {
        source,
        policy: policy_config.policy.clone(),
        compat: config.compat,
        reviewing: purpose == Purpose::Review,
        variables: policy_config.variables.clone(),
        reports_reads: purpose == Purpose::Calls && config.audit_log.is_some(),
        old: None,
        attached: Vec::new(),
    }
}
