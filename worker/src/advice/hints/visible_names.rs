//! Collects the names of the tables and columns that the agent may see, and lists them for a hint.

use shop_sql_rules::VisibleTable;
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_syntax::{names::quote_if_needed, token::tokens};

/// A list of names in a hint shows at most this many, and then says how many more there are.
const MAX_LISTED_NAMES: usize = 40;
/// The most tables that one hint describes, or offers as the owner of a column.
pub const MAX_TABLES_IN_HINT: usize = 6;

/// A table or view that the agent may see, with the names of its visible columns.
pub struct TableWithColumnNames<'a> {
    /// The table's name, and whether it is a plain table, a view or a virtual table.
    pub table: &'a VisibleTable,
    /// The names of the table's columns that the agent may see.
    pub column_names: Vec<String>,
}

impl<'a> TableWithColumnNames<'a> {
    /// Reads the names of a table's visible columns. If they cannot be read, the list is empty.
    pub fn read(agent: &AgentVisibleDatabase, table: &'a VisibleTable) -> Self {
        let columns = agent.columns(table).unwrap_or_default();
        Self { table, column_names: columns.into_iter().map(|column| column.name).collect() }
    }

    /// Whether the table has a visible column of this name, in any letter case.
    pub fn has_column(&self, name: &str) -> bool {
        self.column_names.iter().any(|column| column.eq_ignore_ascii_case(name))
    }

    /// Lists the table's visible columns for the text of a hint.
    pub fn format_column_list(&self) -> String {
        format_name_list(self.column_names.iter().map(String::as_str))
    }
}

/// Returns the first few visible tables whose names occur in `sql`, with their columns. Only tokens
/// are looked at, so this works on SQL that does not parse.
pub fn tables_mentioned_in<'a>(
    agent: &'a AgentVisibleDatabase,
    sql: &str,
) -> Vec<TableWithColumnNames<'a>> {
    let mut mentioned: Vec<TableWithColumnNames> = Vec::new();
    for table in tokens(sql).filter_map(|token| agent.table(&token.as_name()?)) {
        let is_new = mentioned.iter().all(|earlier| earlier.table.name != table.name);
        if is_new && mentioned.len() < MAX_TABLES_IN_HINT {
            mentioned.push(TableWithColumnNames::read(agent, table));
        }
    }
    mentioned
}

/// Returns the last part of a dotted name, such as `total` for `orders.total`.
pub fn without_qualifier(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, last)| last)
}

/// Joins names with commas, each as it is typed in SQL. A long list ends in words such as "and 12
/// more".
pub fn format_name_list<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let listed: Vec<String> = names.by_ref().take(MAX_LISTED_NAMES).map(quote_if_needed).collect();
    let listed = listed.join(", ");
    let left_out = names.count();
    if left_out == 0 { listed } else { format!("{listed} and {left_out} more") }
}
