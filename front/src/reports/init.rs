//! `policy init`: writes a worker's draft as a policy file. Names come from the database, so each is
//! quoted, in comments too.

use shop_sql_messages::{
    call::Call,
    findings::{Draft, DraftTable},
};
use shop_sql_syntax::names::{in_database, literal, typed};

use crate::{
    calls::Calls,
    output::{
        Printed, SUCCESS,
        inert::{inert, inert_json},
    },
};

const HEAD: &str = r#"# A starting policy. It shows only what it lists, so a new table or column starts hidden.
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

pub async fn run(calls: &Calls, tenant: &Option<String>) -> Result<Printed, String> {
    let call = || Call::DraftPolicy { tenant: tenant.clone() };
    let mut drafts: Vec<(Option<&str>, Draft)> = vec![(None, calls.ask_for_review(call()).await?)];
    for name in calls.config.attached.keys() {
        drafts.push((Some(name), calls.ask_for_review(call().about(name)).await?));
    }
    let mut text = HEAD.to_owned();
    if let Some(column) = tenant {
        let kind = drafts.iter().find_map(|(_, draft)| draft.tenant_type.as_ref());
        let kind = kind.ok_or_else(|| {
            format!("No table has a column {}. `schema` lists the columns.", inert(column))
        })?;
        text += &format!(
            "\n# Start the server with --set tenant=VALUE.\n[variables.tenant]\ntype = {}\n",
            string(kind)
        );
    }
    let largest = drafts.iter().map(|(_, draft)| draft.database_bytes).max().unwrap_or(0);
    // Indexes that are built anew can be a little larger.
    let mib = (largest >> 20) * 3 / 2;
    if mib > calls.config.policy.sealed.max_mib {
        text += &format!(
            "\n[sealed]\nmax_mib = {mib}  # the copy is kept in memory; or set access.hiding = \"live\"\n"
        );
    }
    let mut sampled = Vec::new();
    for (database, draft) in &drafts {
        let mut section = "tables".to_owned();
        if let Some(name) = *database {
            let path = calls.config.attached[name].path.to_string_lossy();
            text += &format!("\n[databases.{}]\npath = {}\n", key(name), string(&path));
            section = format!("databases.{}.tables", key(name));
        }
        for table in &draft.tables {
            text += "\n";
            text.extend(lines_of(&section, table).into_iter().map(|line| line + "\n"));
        }
        sampled.extend(draft.sampled.iter().map(|table| in_database(*database, table)));
    }
    let mut remarks = Vec::new();
    if !sampled.is_empty() {
        remarks.push(format!(
            "only a sample of the rows was looked at in: {}.",
            inert(&sampled.join(", "))
        ));
    }
    Ok(Printed { text, remarks, status: SUCCESS })
}

fn lines_of(section: &str, table: &DraftTable) -> Vec<String> {
    let mut lines = vec![format!("[{section}.{}]", key(&table.name))];
    lines.extend(table.rows.iter().map(|rows| format!("rows = {}", string(rows))));
    let parent = |(name, columns): &(String, Vec<String>)| match columns.is_empty() {
        true => string(name),
        false => {
            let columns: Vec<String> = columns.iter().map(|column| string(column)).collect();
            format!("{{ table = {}, columns = [{}] }}", string(name), columns.join(", "))
        }
    };
    match &Vec::from_iter(table.follows.iter().map(parent))[..] {
        [] => {}
        [only] => lines.push(format!("follows = {only}")),
        all => lines.push(format!("follows = [{}]", all.join(", "))),
    }
    if let Some(reason) = table.left_out.as_ref().filter(|_| table.is_followed) {
        lines.push(format!("hidden = true  # {}", inert(reason)));
        return lines;
    }
    let mut masks = Vec::new();
    if !table.columns.is_empty() {
        lines.push("columns = [".into());
        for column in &table.columns {
            let Some(reason) = &column.left_out else {
                lines.push(format!("  {},", string(&column.name)));
                continue;
            };
            lines.push(format!("  # {},  # {}", string(&column.name), inert(reason)));
            let mask =
                string(&format!("pseudonym({}, {})", typed(&column.name), literal(&column.kind)));
            masks.push(format!("# mask.{} = {mask}", key(&column.name)));
        }
        lines.push("]".into());
    }
    lines.extend(masks);
    if let Some(reason) = &table.left_out {
        lines = lines.into_iter().map(|line| format!("# {line}")).collect();
        lines.insert(0, format!("# Left out: {}.", inert(reason)));
    }
    lines
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.into() } else { string(name) }
}

/// TOML reads a JSON string as JSON does.
fn string(text: &str) -> String {
    inert_json(&serde_json::Value::from(text).to_string())
}
