//! Collects the facts that `policy explain` reports.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use shop_sql_config::{
    HidingMode, LandlockSetting, ParameterDeclaration, Policy, PolicyLimits, SealedCopySection,
    ServerConfig, TableAccess,
    path_variables::{database_paths, variables_in_path},
    roles::ProcessRole,
};
use shop_sql_messages::review::{PolicyReview, PolicyVisibility, ReviewedTable};

use crate::{
    policy_text,
    reports::findings::PolicyFindings,
    tools::{self, OfferedTool},
};

/// Everything that `policy explain` reports about a policy, in the form that `--json` prints.
#[derive(Serialize)]
pub struct PolicyExplanation<'a> {
    /// The name of the policy file.
    #[serde(rename = "policy")]
    pub policy_file_name: String,
    /// The SHA-256 hash of the policy file's text.
    pub policy_sha256: String,
    /// The main database's path, as it is shown to people.
    #[serde(rename = "database")]
    pub main_database_path: String,
    /// The path of each attached database, by the database's name.
    #[serde(rename = "databases", skip_serializing_if = "BTreeMap::is_empty")]
    pub attached_database_paths: BTreeMap<&'a str, String>,
    /// Each database's path that holds a variable, as the policy states it, by the policy's key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub path_templates: BTreeMap<String, String>,
    /// The path of the audit log, if calls are logged.
    #[serde(rename = "audit_log")]
    pub audit_log_path: Option<String>,
    /// Where the agent's exports go, if `export_query` is offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exports: Option<ExplainedExports>,
    /// How withheld data is kept from the agent, or `None` if the policy withholds nothing.
    #[serde(rename = "hiding")]
    pub hiding_mode: Option<HidingMode>,
    /// Sentences that say which of the policy's promises the kernel enforces.
    #[serde(rename = "kernel_guards")]
    pub kernel_guarantees: &'static str,
    /// The messages of the findings that the policy does not accept, and any other warnings.
    pub warnings: Vec<String>,
    /// Two sentences that count the visible, masked and hidden tables and columns.
    pub summary: String,
    /// The warnings of likely mistakes in the policy, with their details.
    #[serde(flatten)]
    pub policy_findings: PolicyFindings,
    /// The value of each of the policy's variables, by the variable's name.
    pub variables: BTreeMap<&'a str, Value>,
    /// The SQL of each view that the policy defines, by the view's name.
    #[serde(rename = "views")]
    pub policy_view_sql: BTreeMap<&'a str, &'a str>,
    /// The limits on the sealed copy of the visible data, if the policy uses such a copy.
    #[serde(rename = "sealed", skip_serializing_if = "Option::is_none")]
    pub sealed_copy_limits: Option<SealedCopySection>,
    /// The names of the tools that the agent is offered.
    pub tools: Vec<&'a str>,
    /// The queries that the policy offers to the agent as tools.
    #[serde(rename = "queries")]
    pub named_queries: Vec<ExplainedNamedQuery<'a>>,
    /// The names of the SQL functions that the policy forbids.
    pub deny_functions: &'a [String],
    /// The limits on each call, such as its time and its number of rows.
    pub limits: PolicyLimits,
    /// Whether a table that the policy does not list is visible.
    pub table_access: TableAccess,
    /// What the policy does to each table, view and column.
    pub tables: Vec<ReviewedTable>,
    /// Whether the server requires Landlock, or may run without it.
    #[serde(rename = "landlock")]
    pub landlock_need: LandlockSetting,
    /// The version of Landlock that this kernel has, or `None` if it has none.
    pub landlock_abi: Option<u32>,
    /// What the sandbox allows each kind of process that the server starts under this policy.
    #[serde(rename = "roles")]
    pub process_permissions: Vec<ProcessPermissions>,
    /// What the sandbox allows each further kind of process that runs only under `team serve`.
    #[serde(rename = "team_roles")]
    pub team_process_permissions: Vec<ProcessPermissions>,
}

/// The folder and the limit of exports, as `policy explain` reports them.
#[derive(Serialize)]
pub struct ExplainedExports {
    /// The absolute path of the export folder.
    pub path: String,
    /// The most MiB that all the exports of one launch may have together.
    pub max_mib: u64,
}

/// A query that the policy offers to the agent as a tool, as `policy explain` lists it.
#[derive(Serialize)]
pub struct ExplainedNamedQuery<'a> {
    /// The name of the tool that runs the query.
    pub name: &'a str,
    /// The query's SQL, as the policy states it.
    pub sql: &'a str,
    /// The parameters that the agent can give to the query, by name.
    pub params: &'a BTreeMap<String, ParameterDeclaration>,
}

/// What the sandbox allows one kind of process to do.
#[derive(Serialize)]
pub struct ProcessPermissions {
    /// The kind of process, such as `worker`.
    pub role: &'static str,
    /// The folder under which the process may open files for reading, if there is one.
    pub readable_folder: Option<String>,
    /// Further folders under which the process may read files, because attached databases are there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_readable_folders: Vec<String>,
    /// The folder under which the process may create new files, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub export_folder: Option<String>,
    /// A description of each open file descriptor that the process holds.
    pub descriptors: Vec<&'static str>,
    /// The value of each Unix resource limit on the process, by a name such as `RLIMIT_AS`.
    pub resource_limits: BTreeMap<String, u64>,
    /// The system calls that the process's seccomp filter lists.
    pub syscalls: Vec<ExplainedSyscall>,
}

/// One rule of a seccomp filter, with the reason for it.
#[derive(Serialize)]
pub struct ExplainedSyscall {
    /// The system call's name, with any conditions on its arguments.
    pub rule: String,
    /// Why the filter has this rule.
    pub reason: &'static str,
}

impl<'a> PolicyExplanation<'a> {
    /// Assembles the report from the configuration, a worker's verdicts on the tables, and the
    /// policy's findings.
    pub fn new(
        config: &'a ServerConfig,
        verdicts: PolicyReview,
        policy_findings: PolicyFindings,
        landlock_abi: Option<u32>,
    ) -> Self {
        let policy = &config.policy;
        let mut warnings: Vec<String> =
            policy_findings.unaccepted_findings().map(|finding| finding.message.clone()).collect();
        warnings.extend(verdicts.warnings);
        let variables =
            config.variables.iter().map(|(name, value)| (name.as_str(), value.to_json()));
        let views = policy.views.iter().map(|(name, view)| (name.as_str(), view.sql.as_str()));
        let mut named_queries = Vec::new();
        for (name, query) in &policy.queries {
            named_queries.push(ExplainedNamedQuery {
                name,
                sql: &query.sql,
                params: &query.params,
            });
        }
        let mut path_templates = BTreeMap::new();
        for (key, path) in database_paths(policy) {
            if !variables_in_path(policy, path).is_empty() {
                path_templates.insert(key.join("."), path.display().to_string());
            }
        }
        let permissions_of = |role| ProcessPermissions::for_role(role, config);
        Self {
            policy_file_name: policy_text::policy_display_name(&config.policy_file),
            policy_sha256: policy_text::policy_file_sha256(&config.policy_file),
            main_database_path: config.database_name(),
            attached_database_paths: config.attached_paths(),
            path_templates,
            audit_log_path: config.audit_log.as_ref().map(|path| path.display().to_string()),
            exports: config.export_folder.as_ref().map(|folder| ExplainedExports {
                path: folder.display().to_string(),
                max_mib: policy.exports.max_mib,
            }),
            hiding_mode: policy.restricts_data().then_some(policy.access.hiding),
            kernel_guarantees: describe_kernel_guarantees(policy),
            warnings,
            summary: summarize_visibility(&verdicts.tables),
            policy_findings,
            variables: variables.collect(),
            policy_view_sql: views.collect(),
            sealed_copy_limits: policy.uses_sealed_copy().then_some(policy.sealed),
            tools: tools::offered_tools(policy).map(OfferedTool::name).collect(),
            named_queries,
            deny_functions: &policy.access.deny_functions,
            limits: policy.limits,
            table_access: policy.table_access(),
            tables: verdicts.tables,
            landlock_need: policy.sandbox.landlock,
            landlock_abi,
            process_permissions: ProcessRole::launched_under_policy(policy)
                .map(permissions_of)
                .collect(),
            team_process_permissions: ProcessRole::TEAM_ONLY.map(permissions_of).into(),
        }
    }
}

impl ProcessPermissions {
    /// Describes the sandbox that a process of this role gets under the given configuration.
    fn for_role(role: ProcessRole, config: &ServerConfig) -> Self {
        let profile = config.sandbox_profile_of(role);
        let other_folders = profile.other_readable_folders.iter();
        let descriptors = role.allowed_descriptors(&config.policy);
        let mut resource_limits = BTreeMap::new();
        for (resource, limit) in &profile.limits {
            resource_limits.insert(format!("{resource:?}"), *limit);
        }
        let mut syscalls = Vec::new();
        for rule in &profile.syscalls {
            syscalls.push(ExplainedSyscall { rule: rule.to_string(), reason: rule.reason });
        }
        Self {
            role: role.name(),
            readable_folder: profile.readable_folder.map(|path| path.display().to_string()),
            other_readable_folders: other_folders.map(|path| path.display().to_string()).collect(),
            export_folder: profile.export_folder.map(|path| path.display().to_string()),
            descriptors: descriptors.iter().map(|descriptor| descriptor.description).collect(),
            resource_limits,
            syscalls,
        }
    }
}

/// Says which of the policy's promises the kernel enforces, even if a process is taken over.
fn describe_kernel_guarantees(policy: &Policy) -> &'static str {
    if policy.uses_sealed_copy() {
        "No process can change the database. Neither the front nor a worker can read what is \
         withheld, even if it is taken over: the agent's SQL runs on a copy of what is visible, \
         and only the sealer gets the file."
    } else if policy.restricts_data() {
        "No process can change the database. What is withheld is guarded by the worker's code \
         alone, not by the kernel: a worker that is taken over can read everything."
    } else {
        "No process can change the database."
    }
}

/// Writes two sentences that count the visible tables, and their visible, masked and hidden columns.
/// SQLite's internal tables are not counted.
fn summarize_visibility(all_tables: &[ReviewedTable]) -> String {
    let is_internal = |table: &ReviewedTable| table.kind == "shadow" || table.kind == "system";
    let tables: Vec<_> = all_tables.iter().filter(|table| !is_internal(table)).collect();
    let shown: Vec<_> = tables.iter().filter(|table| !table.verdict.is_hidden()).collect();
    let filtered = shown.iter().filter(|table| table.rows.is_some()).count();
    let mut visible = 0;
    let mut masked = 0;
    let mut hidden = 0;
    for column in shown.iter().flat_map(|table| &table.columns) {
        match column.verdict {
            PolicyVisibility::Visible => visible += 1,
            PolicyVisibility::Masked { .. } => masked += 1,
            PolicyVisibility::Hidden { .. } => hidden += 1,
        }
    }
    format!(
        "{} of {} tables and views are visible, {filtered} of them under a row filter. Of their \
         columns, {visible} are visible, {masked} masked and {hidden} hidden.",
        shown.len(),
        tables.len(),
    )
}
