//! `schema --format mermaid`: an entity-relationship diagram of what the agent sees.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::{SchemaColumn, TableDescription};
use shop_sql_syntax::names::in_database;

use super::asking::{call, remarks, whole};
use crate::{
    calls::{Calls, read_reply},
    output::{Printed, SUCCESS, inert::inert},
};

/// What the diagram needs of `get_database_schema`'s reply.
#[derive(Deserialize)]
struct Schema {
    tables: Vec<Entity>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Entity {
    name: String,
    database: Option<String>,
    columns: Vec<SchemaColumn>,
    primary_key: Vec<String>,
    foreign_keys: Vec<KeyPart>,
    #[serde(default)]
    truncated: bool,
}

#[derive(Deserialize)]
struct KeyPart {
    column: String,
    references_table: String,
    /// The parts of a key of several columns share it.
    key: Option<u64>,
}

/// With `centre`, only that table and those that a foreign key joins to it.
pub async fn run(calls: &Calls, centre: Option<&str>) -> Result<Printed, String> {
    let schema = Schema::deserialize(whole(calls, Tool::GetDatabaseSchema, json!({})).await?);
    let Schema { tables: mut entities, warnings } =
        schema.map_err(|cause| format!("unreadable reply: {cause}"))?;
    for entity in &mut entities {
        let database = entity.database.as_deref();
        entity.name = in_database(database, &entity.name);
        for part in &mut entity.foreign_keys {
            part.references_table = in_database(database, &part.references_table);
        }
    }
    if let Some(centre) = centre {
        let centre: TableDescription =
            read_reply(&call(calls, Tool::DescribeTable, json!({ "table": centre })).await?)?;
        keep_around(&mut entities, &in_database(centre.database.as_deref(), &centre.table));
    }
    let by_name: HashMap<String, &Entity> =
        entities.iter().map(|entity| (entity.name.to_ascii_lowercase(), entity)).collect();
    let mut text = String::from("erDiagram\n");
    text.extend(entities.iter().map(box_of));
    for child in &entities {
        for key in child.foreign_keys.chunk_by(|a, b| a.key.is_some() && a.key == b.key) {
            let parent = by_name.get(&key[0].references_table.to_ascii_lowercase());
            text.extend(parent.map(|parent| line_between(parent, child, key)));
        }
    }
    let cut = entities.iter().filter(|entity| entity.truncated);
    let mut remarks = remarks(&warnings);
    remarks.extend(cut.map(|entity| format!("columns of {} were left out.", inert(&entity.name))));
    Ok(Printed { text, remarks, status: SUCCESS })
}

fn keep_around(entities: &mut Vec<Entity>, centre: &str) {
    let mut near = HashSet::from([centre.to_ascii_lowercase()]);
    for entity in entities.iter() {
        for part in &entity.foreign_keys {
            let ends = [&entity.name, &part.references_table];
            if ends.iter().any(|end| end.eq_ignore_ascii_case(centre)) {
                near.extend(ends.map(|end| end.to_ascii_lowercase()));
            }
        }
    }
    entities.retain(|entity| near.contains(&entity.name.to_ascii_lowercase()));
}

fn box_of(entity: &Entity) -> String {
    let mut text = format!("    {} {{\n", quoted(&entity.name));
    for column in &entity.columns {
        let is_foreign = entity.foreign_keys.iter().any(|part| part.column == column.name);
        let keys = match (column.is_primary_key, is_foreign) {
            (true, true) => " PK, FK",
            (true, false) => " PK",
            (false, true) => " FK",
            (false, false) => "",
        };
        let declared = column.declared_type.split('(').next().unwrap_or_default().trim();
        let (kind, name) =
            (word(if declared.is_empty() { "ANY" } else { declared }), word(&column.name));
        // Markdown takes `_x_` for emphasis.
        let is_as_stored = name == column.name && !(name.starts_with('_') && name.ends_with('_'));
        let true_name =
            if is_as_stored { String::new() } else { format!(" {}", quoted(&column.name)) };
        text += &format!("        {kind} {name}{keys}{true_name}\n");
    }
    text + "    }\n"
}

fn line_between(parent: &Entity, child: &Entity, key: &[KeyPart]) -> String {
    let columns: Vec<&str> = key.iter().map(|part| part.column.as_str()).collect();
    let mut of_key = child.columns.iter().filter(|column| columns.contains(&column.name.as_str()));
    let parents =
        if of_key.all(|column| column.not_null || column.is_primary_key) { "||" } else { "|o" };
    let is_unique = !child.primary_key.is_empty()
        && child.primary_key.iter().all(|name| columns.contains(&name.as_str()));
    let children = if is_unique { "o|" } else { "o{" };
    let (parent, child, label) =
        (quoted(&parent.name), quoted(&child.name), quoted(&columns.join(", ")));
    format!("    {parent} {parents}--{children} {child} : {label}\n")
}

/// A type or a column's name, which Mermaid takes only as a bare word.
fn word(text: &str) -> String {
    let is_taken = |c: char| {
        c.is_ascii_alphanumeric() || c.is_alphabetic() && ('\u{c0}'..='\u{ffff}').contains(&c)
    };
    let word: String = text.chars().map(|c| if is_taken(c) { c } else { '_' }).collect();
    let first_ascii_run = word.split(|c: char| !c.is_ascii()).next().unwrap_or_default();
    let is_keyword =
        ["PK", "FK", "UK"].iter().any(|keyword| first_ascii_run.eq_ignore_ascii_case(keyword));
    if is_keyword || word.is_empty() || word.starts_with(|c: char| c.is_ascii_digit()) {
        format!("_{word}")
    } else {
        word
    }
}

/// Whatever could be Mermaid, Markdown or HTML becomes a character's number, so that a name stays text.
fn quoted(name: &str) -> String {
    let (name, mut text) = (inert(name), String::new());
    // Mermaid takes any line that holds `direction LR` for that statement.
    let may_have_spaces = !name.to_ascii_lowercase().contains("direction");
    for (at, character) in name.char_indices() {
        let is_inside_a_word = || name[..at].ends_with(char::is_alphanumeric);
        match character {
            '_' if is_inside_a_word() => text.push('_'),
            ' ' if may_have_spaces && at > 0 => text.push(' '),
            _ if character == ',' || character.is_alphanumeric() => text.push(character),
            _ => text += &format!("#{};", u32::from(character)),
        }
    }
    format!("\"{}\"", if text.is_empty() { "#8203;" } else { &text })
}
