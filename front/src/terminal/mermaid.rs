//! The command `schema --format mermaid`, which prints an entity-relationship diagram of the tables
//! that the agent sees, in the Mermaid language.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::{SchemaColumn, TableDescription};
use shop_sql_syntax::names::qualified_name;

use super::tool_calls::{call_tool_for_json, fetch_all_pages};
use crate::{
    calls::{CallDispatcher, parse_reply_json},
    output::{CommandResult, EXIT_SUCCESS, inert::escape_for_terminal},
};

/// The words with which a Mermaid diagram marks a column as a primary, foreign or unique key. A
/// column's name or type must not be taken for one.
const MERMAID_KEY_KEYWORDS: [&str; 3] = ["PK", "FK", "UK"];
/// Mermaid's escape for a zero-width space. It stands in for an empty name, since Mermaid does not
/// take `""`.
const MERMAID_EMPTY_NAME: &str = "#8203;";

/// The part of one page of `get_database_schema`'s reply that the diagram needs.
#[derive(Deserialize)]
struct DiagramSchemaPage {
    tables: Vec<DiagramTable>,
}

/// One table or view of the entity-relationship diagram, as `get_database_schema` describes it.
#[derive(Deserialize)]
struct DiagramTable {
    name: String,
    /// The name of the attached database that holds the table, or `None` for the main database.
    database: Option<String>,
    columns: Vec<SchemaColumn>,
    /// The names of the columns that make up the table's primary key.
    primary_key: Vec<String>,
    /// The table's foreign keys, with one entry for each column of a key.
    foreign_keys: Vec<DiagramForeignKeyColumn>,
    /// Whether the reply left out some of the table's columns.
    #[serde(default)]
    truncated: bool,
}

/// One column of a foreign key, and the table that the key refers to.
#[derive(Deserialize)]
struct DiagramForeignKeyColumn {
    column: String,
    references_table: String,
    /// A number that all the columns of one composite foreign key share. `None` for a key of one
    /// column.
    #[serde(rename = "key")]
    composite_key_number: Option<u64>,
}

/// Runs `schema --format mermaid`, and returns the diagram's source. With a `central_table`, the
/// diagram has only that table and those that a foreign key joins to it.
pub async fn show_schema_diagram(
    calls: &CallDispatcher,
    central_table: Option<&str>,
) -> Result<CommandResult, String> {
    let reply =
        fetch_all_pages::<DiagramSchemaPage>(calls, Tool::GetDatabaseSchema, json!({})).await?;
    let mut tables: Vec<DiagramTable> =
        reply.pages.into_iter().flat_map(|page| page.tables).collect();
    for table in &mut tables {
        qualify_table_names(table);
    }
    if let Some(typed_name) = central_table {
        // `describe_table` resolves the name as the person typed it, or says that there is no such
        // table.
        let json =
            call_tool_for_json(calls, Tool::DescribeTable, json!({ "table": typed_name })).await?;
        let described: TableDescription = parse_reply_json(&json)?;
        let name = qualified_name(described.database.as_deref(), &described.table);
        keep_table_and_its_neighbours(&mut tables, &name);
    }

    let mut remarks = reply.warnings;
    for table in &tables {
        if table.truncated {
            remarks.push(format!("columns of {} were left out.", escape_for_terminal(&table.name)));
        }
    }
    Ok(CommandResult { text: format_diagram(&tables), remarks, status: EXIT_SUCCESS })
}

/// Puts the name of a table's attached database before the table's name, and before the names of
/// the tables that its foreign keys refer to.
fn qualify_table_names(table: &mut DiagramTable) {
    let database = table.database.as_deref();
    table.name = qualified_name(database, &table.name);
    for key_column in &mut table.foreign_keys {
        key_column.references_table = qualified_name(database, &key_column.references_table);
    }
}

/// Removes every table but `central_table` and those that a foreign key joins to it, in either
/// direction.
fn keep_table_and_its_neighbours(tables: &mut Vec<DiagramTable>, central_table: &str) {
    let mut kept_names = HashSet::from([central_table.to_ascii_lowercase()]);
    for table in tables.iter() {
        for key_column in &table.foreign_keys {
            let child = &table.name;
            let parent = &key_column.references_table;
            if child.eq_ignore_ascii_case(central_table)
                || parent.eq_ignore_ascii_case(central_table)
            {
                kept_names.insert(child.to_ascii_lowercase());
                kept_names.insert(parent.to_ascii_lowercase());
            }
        }
    }
    tables.retain(|table| kept_names.contains(&table.name.to_ascii_lowercase()));
}

/// Returns the Mermaid source of a diagram with a box for each table, and a line for each foreign
/// key between two of those tables.
fn format_diagram(tables: &[DiagramTable]) -> String {
    let tables_by_lower_case_name: HashMap<String, &DiagramTable> =
        tables.iter().map(|table| (table.name.to_ascii_lowercase(), table)).collect();
    let mut text = String::from("erDiagram\n");
    for table in tables {
        text += &format_table_box(table);
    }
    for child in tables {
        for foreign_key in child.foreign_keys.chunk_by(are_in_same_foreign_key) {
            let parent_name = foreign_key[0].references_table.to_ascii_lowercase();
            if let Some(parent) = tables_by_lower_case_name.get(&parent_name) {
                text += &format_relationship_line(parent, child, foreign_key);
            }
        }
    }
    text
}

/// Whether two columns belong to the same composite foreign key.
fn are_in_same_foreign_key(a: &DiagramForeignKeyColumn, b: &DiagramForeignKeyColumn) -> bool {
    a.composite_key_number.is_some() && a.composite_key_number == b.composite_key_number
}

/// Returns the Mermaid source of one table's box, with a line for each column.
fn format_table_box(table: &DiagramTable) -> String {
    let mut text = format!("    {} {{\n", to_mermaid_string(&table.name));
    for column in &table.columns {
        text += &format_column_line(table, column);
    }
    text + "    }\n"
}

/// Returns a column's line in a Mermaid box: its type, its name and its key marks. If Mermaid
/// cannot show the name as it is stored, the stored name follows in quotes.
fn format_column_line(table: &DiagramTable, column: &SchemaColumn) -> String {
    let is_foreign_key =
        table.foreign_keys.iter().any(|key_column| key_column.column == column.name);
    let key_marks = match (column.is_primary_key, is_foreign_key) {
        (true, true) => " PK, FK",
        (true, false) => " PK",
        (false, true) => " FK",
        (false, false) => "",
    };
    let type_without_size = column.declared_type.split('(').next().unwrap_or_default().trim();
    let type_word =
        to_mermaid_word(if type_without_size.is_empty() { "ANY" } else { type_without_size });
    let name_word = to_mermaid_word(&column.name);

    let mut line = format!("        {type_word} {name_word}{key_marks}");
    // Mermaid renders Markdown, which would show a name such as `_x_` as an emphasized `x`.
    let looks_like_emphasis = name_word.starts_with('_') && name_word.ends_with('_');
    if name_word != column.name || looks_like_emphasis {
        line += &format!(" {}", to_mermaid_string(&column.name));
    }
    line + "\n"
}

/// Returns the Mermaid source of the line that a foreign key draws from its `parent` table to its
/// `child` table, with the cardinality at each end.
fn format_relationship_line(
    parent: &DiagramTable,
    child: &DiagramTable,
    foreign_key: &[DiagramForeignKeyColumn],
) -> String {
    let key_names: Vec<&str> = foreign_key.iter().map(|part| part.column.as_str()).collect();
    let every_child_has_a_parent = child
        .columns
        .iter()
        .filter(|column| key_names.contains(&column.name.as_str()))
        .all(|column| column.not_null || column.is_primary_key);
    let parent_has_at_most_one_child = !child.primary_key.is_empty()
        && child.primary_key.iter().all(|name| key_names.contains(&name.as_str()));
    // In Mermaid, `||` is exactly one, `|o` and `o|` are zero or one, and `o{` is zero or more.
    let parent_end = if every_child_has_a_parent { "||" } else { "|o" };
    let child_end = if parent_has_at_most_one_child { "o|" } else { "o{" };

    let parent_name = to_mermaid_string(&parent.name);
    let child_name = to_mermaid_string(&child.name);
    let label = to_mermaid_string(&key_names.join(", "));
    format!("    {parent_name} {parent_end}--{child_end} {child_name} : {label}\n")
}

/// Turns a column's name or type into a bare word, the only form in which Mermaid takes them. Each
/// character that a word cannot hold becomes `_`, and a word that Mermaid would misread gets a
/// leading `_`.
fn to_mermaid_word(text: &str) -> String {
    let word: String =
        text.chars().map(|c| if is_allowed_in_mermaid_word(c) { c } else { '_' }).collect();
    let leading_ascii = word.split(|c: char| !c.is_ascii()).next().unwrap_or_default();
    let is_keyword =
        MERMAID_KEY_KEYWORDS.iter().any(|keyword| leading_ascii.eq_ignore_ascii_case(keyword));
    if is_keyword || word.is_empty() || word.starts_with(|c: char| c.is_ascii_digit()) {
        format!("_{word}")
    } else {
        word
    }
}

/// Whether a character is a letter or a digit that Mermaid accepts in a bare word.
fn is_allowed_in_mermaid_word(character: char) -> bool {
    let is_accepted_non_ascii_letter =
        character.is_alphabetic() && ('\u{c0}'..='\u{ffff}').contains(&character);
    character.is_ascii_alphanumeric() || is_accepted_non_ascii_letter
}

/// Returns a name as a quoted Mermaid string. Each character that could be read as Mermaid,
/// Markdown or HTML becomes a numeric escape such as `#60;`, so that the name stays plain text.
fn to_mermaid_string(name: &str) -> String {
    let name = escape_for_terminal(name);
    // Mermaid takes any line that holds `direction LR` for its `direction` statement. So the spaces
    // in a name with that word are escaped.
    let may_keep_spaces = !name.to_ascii_lowercase().contains("direction");
    let mut text = String::new();
    for (position, character) in name.char_indices() {
        let is_harmless = match character {
            '_' => name[..position].ends_with(char::is_alphanumeric),
            ' ' => may_keep_spaces && position > 0,
            ',' => true,
            _ => character.is_alphanumeric(),
        };
        if is_harmless {
            text.push(character);
        } else {
            text += &format!("#{};", u32::from(character));
        }
    }
    format!("\"{}\"", if text.is_empty() { MERMAID_EMPTY_NAME } else { &text })
}
