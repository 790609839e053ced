//! Which tables and columns a search reads, and in what order.

use shop_sql_rules::Table;
use shop_sql_sqlite::catalog::{Column, Kind};
use shop_sql_syntax::create::VirtualTable;

use crate::job::Job;

/// The modules whose rows only describe another table or the file.
const DERIVED_MODULES: [&str; 4] = ["dbstat", "fts3tokenize", "fts4aux", "fts5vocab"];

/// One reading of a table's rows. Each generated column has a pass of its own, since computing it can fail on
/// any row, and that would end the reading of the other columns too.
pub struct Pass<'a> {
    pub table: &'a Table,
    /// The generated column that it searches. None if it searches all the columns that are not generated.
    pub generated_column: Option<String>,
}

impl Pass<'_> {
    /// Whether this pass is the one for a column of its table.
    pub fn searches(&self, column: &Column) -> bool {
        match &self.generated_column {
            Some(name) => column.name == *name,
            None => !column.generated,
        }
    }

    /// Its table, or its generated column, as a warning names it.
    pub fn subject(&self, job: &Job) -> String {
        let table = job.full_name(&self.table.name);
        match &self.generated_column {
            Some(column) => format!("{table}.{column}"),
            None => table,
        }
    }
}

/// The passes that together search every column of a table.
pub fn passes_over<'a>(job: &Job, table: &'a Table) -> Vec<Pass<'a>> {
    let mut passes = vec![Pass { table, generated_column: None }];
    if table.kind == Kind::Table {
        // If the columns cannot be listed, the first pass meets the same error and reports it.
        for column in job.agent.columns(table).unwrap_or_default() {
            if column.generated {
                passes.push(Pass { table, generated_column: Some(column.name) });
            }
        }
    }
    passes
}

/// Whether a search of the whole database reads this table. A stored view, and a virtual table that derives
/// from another table, would only repeat what is found there.
pub fn has_values_of_its_own(job: &Job, table: &Table) -> bool {
    match &table.kind {
        Kind::Table => true,
        Kind::View => job.policy.views.contains_key(&table.name),
        Kind::Virtual(module) if DERIVED_MODULES.contains(&module.as_str()) => false,
        Kind::Virtual(_) => match full_text_content(job, table) {
            Some(content) => job.agent.table(&content).is_none(),
            None => true,
        },
        Kind::Shadow | Kind::System => false,
    }
}

/// Whether it is a full-text table that has an index of its text, but not the text.
pub fn is_contentless(job: &Job, table: &Table) -> bool {
    full_text_content(job, table).is_some_and(|content| content.is_empty())
}

/// The `content` setting of a full-text table, if it has one and the agent may see its statement.
fn full_text_content(job: &Job, table: &Table) -> Option<String> {
    let Kind::Virtual(module) = &table.kind else { return None };
    let statement = job.agent.statement(table).ok()??;
    VirtualTable::of(&statement).full_text(module)?.content
}
