//! `policy explain`: what the agent and each process may do, from the values that are enforced.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use shop_sql_config::{
    Config, Hiding, LandlockNeed, Limits, Parameter, Policy, Sealed, TableAccess, roles::Role,
};
use shop_sql_messages::{
    call::Call,
    review::{Review, TableVerdict, Verdict},
};
use shop_sql_syntax::{names::in_database, token::without_comments};

use super::findings::{self, Judged};
use crate::{
    calls::Calls,
    output::{
        Printed, SUCCESS,
        inert::{inert, inert_json},
        table::Table,
    },
    policy_text,
    tools::{self, Offered},
};

#[derive(Serialize)]
struct Explanation<'a> {
    policy: String,
    policy_sha256: String,
    database: String,
    /// The attached ones' paths, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    databases: BTreeMap<&'a str, String>,
    audit_log: Option<String>,
    /// None if the policy withholds nothing.
    hiding: Option<Hiding>,
    kernel_guards: &'static str,
    warnings: Vec<String>,
    summary: String,
    #[serde(flatten)]
    judged: Judged,
    variables: BTreeMap<&'a str, Value>,
    /// The SQL of each that the policy adds.
    views: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sealed: Option<Sealed>,
    tools: Vec<&'a str>,
    queries: Vec<Query<'a>>,
    deny_functions: &'a [String],
    limits: Limits,
    table_access: TableAccess,
    tables: Vec<TableVerdict>,
    landlock: LandlockNeed,
    landlock_abi: Option<u32>,
    roles: Vec<Rights>,
    /// The processes that the team service adds.
    team_roles: Vec<Rights>,
}

#[derive(Serialize)]
struct Query<'a> {
    name: &'a str,
    sql: &'a str,
    params: &'a BTreeMap<String, Parameter>,
}

#[derive(Serialize)]
struct Rights {
    role: &'static str,
    /// It may open files under these folders, for reading, and no others.
    readable_folder: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_readable_folders: Vec<String>,
    descriptors: Vec<&'static str>,
    resource_limits: BTreeMap<String, u64>,
    syscalls: Vec<Syscall>,
}

#[derive(Serialize)]
struct Syscall {
    rule: String,
    reason: &'static str,
}

pub async fn run(
    calls: &Calls,
    as_json: bool,
    landlock_abi: Option<u32>,
) -> Result<Printed, String> {
    let config = calls.config;
    let policy = &config.policy;
    let Review { tables, warnings } = of_every_database(calls).await?;
    let judged = findings::find(calls).await?;
    let mut opening = judged.lines(calls);
    opening.extend(warnings.iter().map(|warning| format!("Warning: {warning}")));
    let explanation = Explanation {
        policy: policy_text::name(&config.policy_file),
        policy_sha256: policy_text::sha256(&config.policy_file),
        database: config.database_name(),
        databases: config.attached_paths(),
        audit_log: config.audit_log.as_ref().map(|path| path.display().to_string()),
        hiding: policy.restricts_data().then_some(policy.access.hiding),
        kernel_guards: kernel_guards(policy),
        warnings: judged.open().map(|finding| finding.message.clone()).chain(warnings).collect(),
        summary: summary(&tables),
        judged,
        variables: config
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.to_json()))
            .collect(),
        views: policy.views.iter().map(|(name, view)| (name.as_str(), view.sql.as_str())).collect(),
        sealed: policy.seals().then_some(policy.sealed),
        tools: tools::offered(policy).map(Offered::name).collect(),
        queries: policy
            .queries
            .iter()
            .map(|(name, query)| Query { name, sql: &query.sql, params: &query.params })
            .collect(),
        deny_functions: &policy.access.deny_functions,
        limits: policy.limits,
        table_access: policy.table_access(),
        tables,
        landlock: policy.sandbox.landlock,
        landlock_abi,
        roles: Role::under(policy).map(|role| rights(role, config)).collect(),
        team_roles: Role::OF_TEAM.map(|role| rights(role, config)).into(),
    };
    let text = match as_json {
        true => {
            inert_json(
                &serde_json::to_string_pretty(&explanation).expect("it has only string keys"),
            ) + "\n"
        }
        false => for_people(&explanation, opening),
    };
    Ok(Printed { text, remarks: Vec::new(), status: SUCCESS })
}

async fn of_every_database(calls: &Calls) -> Result<Review, String> {
    let mut all: Review = calls.ask_for_review(Call::ReviewPolicy).await?;
    for name in calls.config.attached.keys() {
        let own: Review = calls.ask_for_review(Call::ReviewPolicy.about(name)).await?;
        all.warnings.extend(own.warnings.iter().map(|warning| format!("In {name}: {warning}")));
        for table in own.tables {
            all.tables.push(TableVerdict { name: in_database(Some(name), &table.name), ..table });
        }
    }
    Ok(all)
}

fn kernel_guards(policy: &Policy) -> &'static str {
    if policy.seals() {
        "No process can change the database. Neither the front nor a worker can read what is withheld, even if it \
         is taken over: the agent's SQL runs on a copy of what is visible, and only the sealer gets the file."
    } else if policy.restricts_data() {
        "No process can change the database. What is withheld is guarded by the worker's code alone, not by the \
         kernel: a worker that is taken over can read everything."
    } else {
        "No process can change the database."
    }
}

fn rights(role: Role, config: &Config) -> Rights {
    let profile = config.profile_of(role);
    Rights {
        role: role.name(),
        readable_folder: profile.readable_folder.map(|folder| folder.display().to_string()),
        other_readable_folders: profile
            .other_readable_folders
            .iter()
            .map(|folder| folder.display().to_string())
            .collect(),
        descriptors: role.holdings(&config.policy).iter().map(|holding| holding.words).collect(),
        resource_limits: profile
            .limits
            .iter()
            .map(|(resource, limit)| (format!("{resource:?}"), *limit))
            .collect(),
        syscalls: profile
            .syscalls
            .iter()
            .map(|rule| Syscall { rule: rule.to_string(), reason: rule.reason })
            .collect(),
    }
}

/// How much is shown, in a sentence.
fn summary(tables: &[TableVerdict]) -> String {
    let own = tables.iter().filter(|table| !["shadow", "system"].contains(&table.kind.as_str()));
    let (hidden, shown): (Vec<_>, Vec<_>) = own.partition(|table| table.verdict.is_hidden());
    let columns = |wanted: fn(&Verdict) -> bool| {
        shown
            .iter()
            .flat_map(|table| &table.columns)
            .filter(|column| wanted(&column.verdict))
            .count()
    };
    format!(
        "{} of {} tables and views are visible, {} of them under a row filter. Of their columns, {} are visible, {} masked and {} hidden.",
        shown.len(),
        shown.len() + hidden.len(),
        shown.iter().filter(|table| table.rows.is_some()).count(),
        columns(|verdict| *verdict == Verdict::Visible),
        columns(|verdict| matches!(verdict, Verdict::Masked { .. })),
        columns(Verdict::is_hidden),
    )
}

/// One fact a line and no padding that depends on other lines' data, so that two outputs diff well.
fn for_people(all: &Explanation, findings: Vec<String>) -> String {
    let or_none = |joined: String| if joined.is_empty() { "none".into() } else { joined };
    let verdict = |verdict: &Verdict| match verdict {
        Verdict::Visible => "visible".to_owned(),
        Verdict::Masked { mask } => format!("masked as {mask}"),
        Verdict::Hidden { reason } => format!("hidden: {reason}"),
    };
    let mut lines = vec![
        format!("Policy: {}", all.policy),
        format!("SHA-256: {}", all.policy_sha256),
        format!("Database: {}", all.database),
    ];
    lines.extend(all.databases.iter().map(|(name, path)| format!("Database {name}: {path}")));
    lines.extend([
        format!("Audit log: {}", or_none(all.audit_log.clone().unwrap_or_default())),
        match all.hiding {
            Some(Hiding::Sealed) => "Hiding: sealed".into(),
            Some(Hiding::Live) => "Hiding: live".into(),
            None => "Hiding: none, since nothing is withheld".into(),
        },
        format!("What the kernel guards: {}", all.kernel_guards),
    ]);
    lines.push(format!("Summary: {}", all.summary));
    lines.extend(all.variables.iter().map(|(name, value)| format!("Variable: {name} = {value}")));
    lines.extend(findings);
    lines.extend([String::new(), format!("Tools: {}", or_none(all.tools.join(", ")))]);
    for Query { name, sql, params } in &all.queries {
        lines.push(format!("  {name} runs"));
        lines.extend(sql.lines().map(|line| format!("    | {line}")));
        lines.extend(
            params.iter().map(|(name, parameter)| format!("    :{name} is {}", json!(parameter))),
        );
    }
    lines.extend([
        format!("Denied functions: {}", or_none(all.deny_functions.join(", "))),
        "Limits:".into(),
    ]);
    lines.extend(
        json!(all.limits)
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| format!("  {name} = {value}")),
    );
    if let Some(Sealed { max_age_ms, max_mib, .. }) = all.sealed {
        lines.extend([
            format!("  sealed.max_age_ms = {max_age_ms}"),
            format!("  sealed.max_mib = {max_mib}"),
        ]);
    }
    let new_tables = if all.table_access == TableAccess::All { "visible" } else { "hidden" };
    lines.extend([String::new(), format!("Tables (one that is added later starts {new_tables}):")]);
    for table in &all.tables {
        lines.push(format!("  {} ({}): {}", table.name, table.kind, verdict(&table.verdict)));
        let own_sql = all.views.get(table.name.as_str()).into_iter().flat_map(|sql| sql.lines());
        lines.extend(own_sql.map(|line| format!("    | {line}")));
        lines.extend(
            table
                .restricted_by
                .iter()
                .map(|other| format!("    reads {other} through its masks and row filter")),
        );
        for (parent, columns) in &table.follows {
            lines.push(format!("    follows {parent}, by {}", columns.join(", ")));
        }
        lines.extend(
            table.rows.iter().map(|rows| format!("    only rows where {}", without_comments(rows))),
        );
        lines.extend(table.columns.iter().map(|column| {
            format!("    {}.{}: {}", table.name, column.name, verdict(&column.verdict))
        }));
    }
    let in_kernel = all
        .landlock_abi
        .map_or("this kernel has none".into(), |abi| format!("this kernel has ABI {abi}"));
    let need = match all.landlock {
        LandlockNeed::Required => "required",
        LandlockNeed::BestEffort => "best-effort",
    };
    lines.extend([String::new(), format!("Landlock: {need}; {in_kernel}")]);
    let mut out: String = lines.iter().map(|line| inert(line) + "\n").collect();
    let of_team = all.team_roles.iter().map(|rights| (rights, ", only under `team serve`"));
    for (rights, when) in all.roles.iter().map(|rights| (rights, "")).chain(of_team) {
        let folders = rights.readable_folder.iter().chain(&rights.other_readable_folders);
        let folders: Vec<String> =
            folders.map(|folder| format!("read-only, under {}", inert(folder))).collect();
        let files = or_none(folders.join("; "));
        let limits: Vec<String> = rights
            .resource_limits
            .iter()
            .map(|(name, limit)| format!("{name} = {limit}"))
            .collect();
        let mut syscalls = Table::new(["system call", "reason"]);
        rights
            .syscalls
            .iter()
            .for_each(|syscall| syscalls.row([syscall.rule.as_str(), syscall.reason]));
        let role = rights.role;
        let descriptors = rights.descriptors.join("; ");
        let limits = limits.join(", ");
        out += &format!(
            "\nProcess: {role}{when}\nFiles: {files}\nDescriptors: {descriptors}\nResource limits: {limits}\n{syscalls}"
        );
    }
    out
}
