//! The command `policy init`: asks a worker to draft a policy, and prints the draft as a TOML file.
//!
//! Names come from the database and could hold any character. So each name is quoted or escaped,
//! also where it stands in a TOML comment.

use shop_sql_config::path_variables::variables_in_path;
use shop_sql_messages::{
    call::WorkerCall,
    findings::{DraftTable, DraftedPolicy, related_tables_toml},
};
use shop_sql_syntax::names::{qualified_name, quote_if_needed, string_literal};

use crate::{
    calls::CallDispatcher,
    output::{
        CommandResult, EXIT_SUCCESS,
        inert::{escape_for_terminal, escape_json_for_terminal},
    },
};

/// The opening comment and the first settings of every policy file that `policy init` writes.
const POLICY_FILE_HEADER: &str = r#"# A starting policy. It shows only what it lists, so a new table or column starts hidden.
# What looks sensitive is left out, judged by names and by a sample of values. That is a net, not a
# proof: read every line, and then run `shop-sql-mcp --policy THIS_FILE policy check --strict`.
#
# To show a column as a pseudonym, which can still be joined and counted, uncomment its two lines and
# the key below. Only pseudonyms of one kind can be joined.
# Make the key with: (umask 077; head -c 32 /dev/urandom > shop.key)
version = 2

# [secrets]
# key_file = "shop.key"

[access]
tables = "listed"
"#;

/// The number of bytes in a mebibyte.
const BYTES_PER_MIB: u64 = 1 << 20;

/// The drafted rules for the tables of one database.
struct DatabaseDraft<'a> {
    /// The name under which the database is attached, or `None` for the main database.
    attached_name: Option<&'a str>,
    /// The worker's proposal of which tables, columns and rows to show.
    draft: DraftedPolicy,
}

/// Runs `policy init`. With a `tenant_column`, the policy shows only the rows of one tenant, such as
/// one customer, whose id is given when the server starts.
pub async fn run_policy_init(
    calls: &CallDispatcher,
    tenant_column: Option<&str>,
) -> Result<CommandResult, String> {
    let policy = &calls.config.policy;
    let attached_paths = policy.databases.values().map(|database| &database.path);
    let mut paths = policy.database.path.iter().chain(attached_paths);
    if paths.any(|path| !variables_in_path(policy, path).is_empty()) {
        return Err(
            "a draft would lose the variable in this policy's path. Name one tenant's file \
                    with --db and no --policy, and then put the variable into the draft."
                .into(),
        );
    }
    let drafts = draft_every_database(calls, tenant_column).await?;
    let mut text = POLICY_FILE_HEADER.to_owned();
    if let Some(column) = tenant_column {
        text += &tenant_variable_section(&drafts, column)?;
    }
    let needed_mib = mib_for_largest_copy(&drafts);
    if needed_mib > calls.config.policy.sealed.max_mib {
        text += &format!(
            "\n[sealed]\nmax_mib = {needed_mib}  # the copy is kept in memory; or set access.hiding = \"live\"\n"
        );
    }
    let mut sampled_tables = Vec::new();
    for DatabaseDraft { attached_name, draft } in &drafts {
        let mut section = "tables".to_owned();
        if let Some(name) = *attached_name {
            let path = calls.config.attached[name].path.to_string_lossy();
            text += &format!("\n[databases.{}]\npath = {}\n", toml_key(name), toml_string(&path));
            section = format!("databases.{}.tables", toml_key(name));
        }
        for table in &draft.tables {
            text += &format!("\n{}\n", table_section_lines(&section, table).join("\n"));
        }
        for table in &draft.sampled {
            sampled_tables.push(qualified_name(*attached_name, table));
        }
    }
    let mut remarks = Vec::new();
    if !sampled_tables.is_empty() {
        let names = escape_for_terminal(&sampled_tables.join(", "));
        remarks.push(format!("only a sample of the rows was looked at in: {names}."));
    }
    Ok(CommandResult { text, remarks, status: EXIT_SUCCESS })
}

/// Asks a worker to draft rules for the main database, and then for each attached database.
async fn draft_every_database<'a>(
    calls: &'a CallDispatcher,
    tenant_column: Option<&str>,
) -> Result<Vec<DatabaseDraft<'a>>, String> {
    let call = || WorkerCall::DraftPolicy { tenant_column: tenant_column.map(String::from) };
    let draft = calls.run_review_call_and_parse(call()).await?;
    let mut drafts = vec![DatabaseDraft { attached_name: None, draft }];
    for name in calls.config.attached.keys() {
        let draft = calls.run_review_call_and_parse(call().for_database(name)).await?;
        drafts.push(DatabaseDraft { attached_name: Some(name), draft });
    }
    Ok(drafts)
}

/// Writes the TOML section that declares the variable `tenant`. Fails if no database has a table
/// with the tenant column.
fn tenant_variable_section(
    drafts: &[DatabaseDraft],
    tenant_column: &str,
) -> Result<String, String> {
    let variable_type = drafts.iter().find_map(|database| database.draft.tenant_type.as_ref());
    let Some(variable_type) = variable_type else {
        let column = escape_for_terminal(tenant_column);
        return Err(format!("No table has a column {column}. `schema` lists the columns."));
    };
    Ok(format!(
        "\n# Start the server with --set tenant=VALUE.\n[variables.tenant]\ntype = {}\n",
        toml_string(variable_type)
    ))
}

/// Estimates how many MiB of memory a copy of the largest database needs. The estimate is one and a
/// half times the database's size, since the copy's indexes are built anew and can be larger.
fn mib_for_largest_copy(drafts: &[DatabaseDraft]) -> u64 {
    let largest_bytes = drafts.iter().map(|database| database.draft.database_bytes).max();
    largest_bytes.unwrap_or(0) / BYTES_PER_MIB * 3 / 2
}

/// Writes one table's section of the policy file. A table that the draft leaves out is commented
/// out, or is marked `hidden` if another table's row filter depends on it.
fn table_section_lines(parent_section: &str, table: &DraftTable) -> Vec<String> {
    let mut lines = vec![format!("[{parent_section}.{}]", toml_key(&table.name))];
    lines.extend(row_rule_lines(table));
    if let Some(reason) = &table.left_out
        && table.is_needed_by_other_rules
    {
        lines.push(format!("hidden = true  # {}", escape_for_terminal(reason)));
        return lines;
    }
    lines.extend(column_list_lines(table));
    let Some(reason) = &table.left_out else { return lines };
    let mut commented_out = vec![format!("# Left out: {}.", escape_for_terminal(reason))];
    for line in lines {
        commented_out.push(format!("# {line}"));
    }
    commented_out
}

/// Writes the lines that say which of a table's rows show, after the draft's notes on them.
fn row_rule_lines(table: &DraftTable) -> Vec<String> {
    let mut lines = Vec::new();
    for note in &table.notes {
        lines.push(format!("# {}", escape_for_terminal(note)));
    }
    if let Some(column) = &table.tenant {
        lines.push(format!("tenant = {}", toml_string(column)));
    }
    for (key, relations) in [("follows", &table.follows), ("referenced_by", &table.referenced_by)] {
        if !relations.is_empty() {
            let value = escape_json_for_terminal(&related_tables_toml(relations));
            lines.push(format!("{key} = {value}"));
        }
    }
    if let Some(filter) = &table.rows {
        lines.push(format!("rows = {}", toml_string(filter)));
    }
    if table.shared {
        lines.push("shared = true".into());
    }
    lines
}

/// Writes a table's `columns = […]` list. A column that the draft leaves out is commented out, and
/// gets a commented-out mask that would show it as a pseudonym.
fn column_list_lines(table: &DraftTable) -> Vec<String> {
    if table.columns.is_empty() {
        return Vec::new();
    }
    let mut lines = vec!["columns = [".to_owned()];
    let mut mask_lines = Vec::new();
    for column in &table.columns {
        let name = toml_string(&column.name);
        if let Some(reason) = &column.left_out {
            lines.push(format!("  # {name},  # {}", escape_for_terminal(reason)));
            let mask = format!(
                "pseudonym({}, {})",
                quote_if_needed(&column.name),
                string_literal(&column.kind)
            );
            mask_lines.push(format!("# mask.{} = {}", toml_key(&column.name), toml_string(&mask)));
        } else {
            lines.push(format!("  {name},"));
        }
    }
    lines.push("]".into());
    lines.extend(mask_lines);
    lines
}

/// Writes a name as a TOML key: bare if TOML allows that, and otherwise in quotes.
fn toml_key(name: &str) -> String {
    let is_bare = !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.into() } else { toml_string(name) }
}

/// Writes text as a quoted TOML string. JSON's escapes are used, which mean the same in TOML.
fn toml_string(text: &str) -> String {
    escape_json_for_terminal(&serde_json::Value::from(text).to_string())
}
