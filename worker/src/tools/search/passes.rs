//! Which tables and columns a search reads, and in what order.

use std::{cell::RefCell, collections::HashMap};

use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::catalog::{ObjectKind, TableColumn};
use shop_sql_syntax::create::CreateVirtualTable;

use crate::context::ToolContext;

/// The virtual table modules whose rows only describe another table or the database file.
const DERIVED_TABLE_MODULES: [&str; 4] = ["dbstat", "fts3tokenize", "fts4aux", "fts5vocab"];

/// One reading of a table's rows during a search, for some of its columns. Each generated column
/// has a pass of its own, since computing it can fail on any row, and that would end the reading of
/// the other columns too.
pub struct SearchPass<'a> {
    /// The table whose rows this pass reads.
    pub table: &'a VisibleTable,
    /// The name of the one generated column that this pass searches. `None` means that it searches
    /// all the columns that are not generated.
    pub generated_column: Option<String>,
}

impl SearchPass<'_> {
    /// Whether this pass searches the given column of its table.
    pub fn searches_column(&self, column: &TableColumn) -> bool {
        match &self.generated_column {
            Some(name) => column.name == *name,
            None => !column.generated,
        }
    }

    /// The name by which a warning refers to what this pass searches: `table`, or `table.column`
    /// for a generated column.
    pub fn name_for_warning(&self, context: &ToolContext) -> String {
        let table = context.qualified_table_name(&self.table.name);
        match &self.generated_column {
            Some(column) => format!("{table}.{column}"),
            None => table,
        }
    }
}

/// The passes of a search that together cover every column of a table.
pub fn passes_over_table<'a>(
    context: &ToolContext,
    table: &'a VisibleTable,
) -> Vec<SearchPass<'a>> {
    let mut passes = vec![SearchPass { table, generated_column: None }];
    if table.kind == ObjectKind::Table {
        for name in generated_columns(context, table) {
            passes.push(SearchPass { table, generated_column: Some(name) });
        }
    }
    passes
}

/// The names of the generated columns of each table that a search has come to. Each page of a search
/// counts the passes of all the tables before its own.
#[derive(Default)]
struct GeneratedColumnsByTable(RefCell<HashMap<String, Vec<String>>>);

/// The names of a table's visible generated columns.
fn generated_columns(context: &ToolContext, table: &VisibleTable) -> Vec<String> {
    let cache = context.agent_view.tool_cache::<GeneratedColumnsByTable>();
    if let Some(names) = cache.0.borrow().get(&table.name) {
        return names.clone();
    }
    // If the columns cannot be listed, the table's first pass meets the same error and reports it.
    let Ok(columns) = context.agent_view.columns(table) else { return Vec::new() };
    let generated = columns.iter().filter(|column| column.generated);
    let names: Vec<String> = generated.map(|column| column.name.clone()).collect();
    cache.0.borrow_mut().insert(table.name.clone(), names.clone());
    names
}

/// Whether a table has values that no other visible table has, so that a search of the whole
/// database must read it. A stored view, or a virtual table that derives from another table, would
/// only repeat what is found elsewhere.
pub fn has_values_of_its_own(context: &ToolContext, table: &VisibleTable) -> bool {
    match &table.kind {
        ObjectKind::Table => true,
        ObjectKind::View => context.policy.views.contains_key(&table.name),
        ObjectKind::Virtual(module) if DERIVED_TABLE_MODULES.contains(&module.as_str()) => false,
        ObjectKind::Virtual(_) => match full_text_content_setting(context, table) {
            Some(content) => context.agent_view.table(&content).is_none(),
            None => true,
        },
        ObjectKind::Shadow | ObjectKind::System => false,
    }
}

/// Whether a table is a full-text table that keeps an index of its text, but not the text itself.
pub fn is_contentless_index(context: &ToolContext, table: &VisibleTable) -> bool {
    full_text_content_setting(context, table).is_some_and(|content| content.is_empty())
}

/// The `content` setting of a full-text table, which names the table that holds its text. Returns
/// `None` if there is no such setting, or if the agent may not see the table's `CREATE` statement.
fn full_text_content_setting(context: &ToolContext, table: &VisibleTable) -> Option<String> {
    let ObjectKind::Virtual(module) = &table.kind else { return None };
    let statement = context.agent_view.create_statement(table).ok()??;
    CreateVirtualTable::parse(&statement).full_text_options(module)?.content
}
