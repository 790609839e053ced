//! Formats the report of `policy explain` as text for a person to read.
//!
//! Each line holds one fact, and has no padding that depends on the data of other lines. So `diff`
//! shows well how two reports differ.

use serde_json::{Value, json};
use shop_sql_config::{HidingMode, LandlockSetting, SealedCopySection, TableAccess};
use shop_sql_messages::review::{PolicyVisibility, ReviewedTable};
use shop_sql_syntax::token::without_comments;

use super::explanation::{ExplainedExports, PolicyExplanation, ProcessPermissions};
use crate::output::{inert::escape_for_terminal, table::TextTable};

/// Formats the whole report of `policy explain`, escaped for a terminal. `warning_lines` come right
/// after the opening summary.
pub fn explanation_text(explanation: &PolicyExplanation, warning_lines: Vec<String>) -> String {
    let mut lines = overview_lines(explanation);
    lines.extend(warning_lines);
    lines.push(String::new());
    lines.extend(offered_tool_lines(explanation));
    lines.extend(limit_setting_lines(explanation));
    lines.push(String::new());
    let new_tables =
        if explanation.table_access == TableAccess::All { "visible" } else { "hidden" };
    lines.push(format!("Tables (one that is added later starts {new_tables}):"));
    for table in &explanation.tables {
        let view_sql = explanation.policy_view_sql.get(table.name.as_str()).copied();
        lines.extend(table_verdict_lines(table, view_sql));
    }
    lines.push(String::new());
    lines.push(landlock_status_line(explanation));

    let mut text: String = lines.iter().map(|line| escape_for_terminal(line) + "\n").collect();
    for process in &explanation.process_permissions {
        text += &format!("\nProcess: {}\n", process.role);
        text += &process_permissions_text(process);
    }
    for process in &explanation.team_process_permissions {
        text += &format!("\nProcess: {}, only under `team serve`\n", process.role);
        text += &process_permissions_text(process);
    }
    text
}

/// Formats the report's opening lines: the files in use, the kind of hiding, a summary of what is
/// visible, and the policy's variables.
fn overview_lines(explanation: &PolicyExplanation) -> Vec<String> {
    let mut lines = vec![
        format!("Policy: {}", explanation.policy_file_name),
        format!("SHA-256: {}", explanation.policy_sha256),
        format!("Database: {}", explanation.main_database_path),
    ];
    for (name, path) in &explanation.attached_database_paths {
        lines.push(format!("Database {name}: {path}"));
    }
    for (key, template) in &explanation.path_templates {
        lines.push(format!("A file for each value of a variable: {key} = {template}"));
    }
    let audit_log = explanation.audit_log_path.clone().unwrap_or_default();
    lines.push(format!("Audit log: {}", word_none_if_empty(audit_log)));
    if let Some(ExplainedExports { path, max_mib }) = &explanation.exports {
        lines.push(format!(
            "Exports: the agent can write all that it sees to new CSV files in {path}, up to \
             {max_mib} MiB in one launch. Only the supervisor can create a file, and only there."
        ));
    }
    let hiding = match explanation.hiding_mode {
        Some(HidingMode::Sealed) => "sealed",
        Some(HidingMode::Live) => "live",
        None => "none, since nothing is withheld",
    };
    lines.push(format!("Hiding: {hiding}"));
    lines.push(format!("What the kernel guards: {}", explanation.kernel_guarantees));
    lines.push(format!("Summary: {}", explanation.summary));
    for (name, value) in &explanation.variables {
        lines.push(format!("Variable: {name} = {value}"));
    }
    lines
}

/// Formats the list of the agent's tools, the SQL of each named query, and the denied functions.
fn offered_tool_lines(explanation: &PolicyExplanation) -> Vec<String> {
    let mut lines = vec![format!("Tools: {}", word_none_if_empty(explanation.tools.join(", ")))];
    for query in &explanation.named_queries {
        lines.push(format!("  {} runs", query.name));
        lines.extend(indented_sql_lines(query.sql));
        for (name, parameter) in query.params {
            lines.push(format!("    :{name} is {}", json!(parameter)));
        }
    }
    let denied = word_none_if_empty(explanation.deny_functions.join(", "));
    lines.push(format!("Denied functions: {denied}"));
    lines
}

/// Formats the policy's limits on each call, and on the sealed copy if there is one.
fn limit_setting_lines(explanation: &PolicyExplanation) -> Vec<String> {
    let mut lines = vec!["Limits:".to_owned()];
    if let Value::Object(limits) = json!(explanation.limits) {
        for (name, value) in limits {
            lines.push(format!("  {name} = {value}"));
        }
    }
    if let Some(SealedCopySection { max_age_ms, max_mib, .. }) = explanation.sealed_copy_limits {
        lines.push(format!("  sealed.max_age_ms = {max_age_ms}"));
        lines.push(format!("  sealed.max_mib = {max_mib}"));
    }
    lines
}

/// Formats what the policy does to one table and to each of its columns. `view_sql` is the table's
/// definition, if it is a view that the policy defines.
fn table_verdict_lines(table: &ReviewedTable, view_sql: Option<&str>) -> Vec<String> {
    let name = &table.name;
    let mut lines =
        vec![format!("  {name} ({}): {}", table.kind, describe_verdict(&table.verdict))];
    if let Some(sql) = view_sql {
        lines.extend(indented_sql_lines(sql));
    }
    for base_table in &table.restricted_by {
        lines.push(format!("    reads {base_table} through its masks and row filter"));
    }
    if let Some(tenancy) = &table.tenancy {
        lines.push(format!("    {tenancy}"));
    }
    for (parent, columns) in &table.follows {
        lines.push(format!("    follows {parent}, by {}", columns.join(", ")));
    }
    for (referrer, columns) in &table.referenced_by {
        lines.push(format!("    referenced by {referrer}, by its {}", columns.join(", ")));
    }
    if let Some(filter) = &table.rows {
        lines.push(format!("    only rows where {}", without_comments(filter)));
    }
    for column in &table.columns {
        lines.push(format!("    {name}.{}: {}", column.name, describe_verdict(&column.verdict)));
    }
    lines
}

/// Says in words whether a table or column is visible, masked or hidden, with the mask or the reason.
fn describe_verdict(verdict: &PolicyVisibility) -> String {
    match verdict {
        PolicyVisibility::Visible => "visible".into(),
        PolicyVisibility::Masked { mask } => format!("masked as {mask}"),
        PolicyVisibility::Hidden { reason } => format!("hidden: {reason}"),
    }
}

/// Splits SQL into lines, and sets each off with an indent and a vertical bar.
fn indented_sql_lines(sql: &str) -> impl Iterator<Item = String> {
    sql.lines().map(|line| format!("    | {line}"))
}

/// Formats the line that says whether the policy requires Landlock, and whether this kernel has it.
fn landlock_status_line(explanation: &PolicyExplanation) -> String {
    let need = match explanation.landlock_need {
        LandlockSetting::Required => "required",
        LandlockSetting::BestEffort => "best-effort",
    };
    match explanation.landlock_abi {
        Some(abi) => format!("Landlock: {need}; this kernel has ABI {abi}"),
        None => format!("Landlock: {need}; this kernel has none"),
    }
}

/// Formats the files, descriptors, resource limits and system calls that one process is allowed.
fn process_permissions_text(process: &ProcessPermissions) -> String {
    let mut folders = Vec::new();
    for folder in process.readable_folder.iter().chain(&process.other_readable_folders) {
        folders.push(format!("read-only, under {}", escape_for_terminal(folder)));
    }
    if let Some(folder) = &process.export_folder {
        folders.push(format!("new files only, under {}", escape_for_terminal(folder)));
    }
    let mut limits = Vec::new();
    for (name, limit) in &process.resource_limits {
        limits.push(format!("{name} = {limit}"));
    }
    let mut syscalls = TextTable::new(["system call", "reason"]);
    for syscall in &process.syscalls {
        syscalls.add_row([syscall.rule.as_str(), syscall.reason]);
    }
    format!(
        "Files: {}\nDescriptors: {}\nResource limits: {}\n{syscalls}",
        word_none_if_empty(folders.join("; ")),
        process.descriptors.join("; "),
        limits.join(", "),
    )
}

/// Returns the word "none" in place of an empty text, and any other text as it is.
fn word_none_if_empty(text: String) -> String {
    if text.is_empty() { "none".into() } else { text }
}
