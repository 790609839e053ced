//! The parts of the command line from which the server's configuration is worked out.

use std::{ffi::OsString, path::PathBuf};

use shop_sql_config::{PolicyFile, variables::VariableValues};

/// Where the variables in a database's path get their values.
#[derive(Default)]
pub enum PathValues {
    /// No tenant is served, as in `verify`. A path keeps its braces, and so names no tenant's file.
    #[default]
    Unknown,
    /// From the `NAME=VALUE` of each `--set`, and from the defaults.
    FromSettings(Vec<String>),
    /// From the team's monitor, which has decided them for a caller.
    Assigned(VariableValues),
}

/// The command line's options that decide the server's configuration, with paths as they were
/// typed.
#[derive(Default)]
pub struct SetupFlags {
    /// The path of the main database, from `--db`.
    pub db: Option<PathBuf>,
    /// The `[NAME=]PATH` of each further database, from `--attach`.
    pub attach: Vec<OsString>,
    /// The path of the policy file, from `--policy`.
    pub policy: Option<PathBuf>,
    /// A policy file that has been read already. It is used if no path of a policy is given.
    pub policy_file: Option<PolicyFile>,
    /// The path of the audit log, from `--audit-log`.
    pub audit_log: Option<PathBuf>,
    /// The folder for exports, from `--export-dir`.
    pub export_dir: Option<PathBuf>,
    /// The name of the person or agent who makes the calls, from `--caller`.
    pub caller: Option<String>,
    /// Whether `--compat` was given, so that pages of rows use the JSON keys of `shop-mcp`.
    pub compat: bool,
    /// The `NAME=VALUE` of each `--set`, which gives a variable of the policy its value. The field
    /// is `None` for a command that applies no rule, and so needs no variable.
    pub variable_settings: Option<Vec<String>>,
    /// The values for the variables in the paths of the policy's databases.
    pub path_values: PathValues,
    /// Whether the command needs a sealed copy of the database, whatever the policy says.
    pub always_seal: bool,
    /// The path of the older policy that `policy diff` compares with.
    pub old_policy: Option<PathBuf>,
    /// The database from `--against`, which only `policy check` and `policy diff` take. It is used
    /// whatever database the policy or the other flags name.
    pub against_database: Option<PathBuf>,
    /// Whether the command, such as `verify`, gives no answer that could be mistaken for data from
    /// the user's own database.
    pub serves_no_data: bool,
}
