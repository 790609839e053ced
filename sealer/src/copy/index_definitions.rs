//! Writes the `CREATE INDEX` statements of one table of the copy.
//!
//! A stored index keeps its name and definition only if those tell nothing about withheld data. Any
//! other index is reduced to its visible and masked columns, and gets a neutral name.

use std::collections::BTreeSet;

use shop_sql_messages::review::PolicyVisibility;
use shop_sql_rules::plan::{VisibleTableSql, reserved_name_for};
use shop_sql_sqlite::catalog::{Catalog, IndexOrigin, StoredIndex};
use shop_sql_syntax::{
    create::{self, ListItem},
    names::quote_name,
    token::{TokenKind, without_comments},
};

use super::table_definition::TableDefinition;

/// The `CREATE INDEX` statements for a table of the copy: one for each stored index that has a shown
/// column, and one for each of `looked_up_columns` that no shown index starts with.
pub fn index_statements<'a>(
    table: &TableDefinition,
    catalog: &Catalog,
    looked_up_columns: impl Iterator<Item = &'a String>,
) -> Vec<String> {
    let shape = table.visible_table;
    let mut statements = Vec::new();
    // These are sorted, since the stored indexes' order could tell of the columns that were left out.
    let mut neutral_column_lists = BTreeSet::new();
    if let Some(masked_rowid) =
        shape.columns.iter().find(|column| column.declaration.is_rowid && column.is_masked)
    {
        neutral_column_lists.insert(quote_name(&masked_rowid.declaration.name));
    }
    for index in shape.indexes.iter().filter(|index| !table.keeps_as_constraint(index)) {
        let stored =
            create::CreateIndex::parse(catalog.index_statement(&index.name).unwrap_or_default());
        let mut shown_terms = Vec::new();
        for (place, part) in index.columns.iter().enumerate() {
            shown_terms.extend(match part.name {
                Some(_) => table.indexed_column(part),
                None => stored.terms.get(place).and_then(|term| shown_expression(table, term)),
            });
        }
        let column_list = shown_terms.join(", ");
        if can_keep_as_stored(table, index, shown_terms.len()) {
            let statement = create_index(shape, &index.name, &column_list, index.unique);
            statements.push(statement + &without_comments(stored.condition));
        } else if !shown_terms.is_empty() {
            neutral_column_lists.insert(column_list);
        }
    }
    for place in looked_up_columns.filter_map(|name| shape.column_position(name)) {
        let column = &shape.columns[place].declaration;
        let starts_with_column = |index: &StoredIndex| {
            shape.is_index_visible(index) && index.columns[0].name.as_ref() == Some(&column.name)
        };
        if !column.is_rowid && !shape.indexes.iter().any(starts_with_column) {
            neutral_column_lists.insert(quote_name(&column.name));
        }
    }
    for (number, column_list) in (1..).zip(&neutral_column_lists) {
        let name = reserved_name_for(&format!("{}_visible_{number}", shape.name));
        statements.push(create_index(shape, &name, column_list, false));
    }
    statements
}

/// Whether the copy can have a stored index under its own name and with its own `WHERE` clause.
fn can_keep_as_stored(
    table: &TableDefinition,
    index: &StoredIndex,
    shown_term_count: usize,
) -> bool {
    if table.omits_constraints || index.origin != IndexOrigin::CreateIndex {
        return false;
    }
    let shows_every_term = shown_term_count == index.columns.len();
    match table.restriction {
        Some(restriction) if restriction.withholds_columns() => {
            table.visible_table.is_index_visible(index)
        }
        // A partial index's condition can hold a withheld row's values.
        Some(_) => shows_every_term && !index.partial,
        None => shows_every_term,
    }
}

/// An indexed expression as SQL. None if it uses a hidden column, or could tell a masked value.
fn shown_expression(table: &TableDefinition, term: &ListItem) -> Option<String> {
    if table.omits_constraints {
        return None;
    }
    if let Some(restriction) = table.restriction {
        // A constant beside a masked column is likely to be one of that column's real values.
        let has_constant = term
            .tokens()
            .iter()
            .any(|token| matches!(token.kind, TokenKind::String | TokenKind::Literal));
        for name in term.tokens().iter().filter_map(|token| token.as_name()) {
            let Some(verdict) = restriction.column_verdict(&name) else { continue };
            if verdict.is_hidden() || (*verdict != PolicyVisibility::Visible && has_constant) {
                return None;
            }
        }
    }
    Some(without_comments(term.text()))
}

fn create_index(table: &VisibleTableSql, name: &str, column_list: &str, is_unique: bool) -> String {
    let unique = if is_unique { "UNIQUE " } else { "" };
    format!(
        "CREATE {unique}INDEX main.{} ON {} ({column_list}) ",
        quote_name(name),
        quote_name(&table.name)
    )
}
