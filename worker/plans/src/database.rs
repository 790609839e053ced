//! All that a plan may do with a database.

use std::rc::Rc;

use rusqlite::Statement;
use shop_sql_sqlite::connection::{ColumnDeclaration, TemporaryTable, TemporaryTableDefinition};
use shop_sql_syntax::{RelationSchema, tree::TableName};

/// A database as the agent sees it. Each method gives `None` where it fails, since a plan has only
/// one answer to any failure: the query runs as written.
pub trait VisibleDatabase {
    /// Compiles a query with the rights of the agent's own.
    fn compile(&self, sql: &str) -> Option<Statement<'_>>;

    /// Returns the lines of SQLite's plan for a query, each indented by its depth.
    fn plan_lines(&self, sql: &str) -> Option<Vec<String>>;

    /// Returns whether SQLite compiles two queries into the same program.
    fn have_same_program(&self, sql: &str, other_sql: &str) -> Option<bool>;

    /// Looks up an ordinary table, or a view whose query is known. A virtual table gives `None`.
    fn find_relation(&self, name: &TableName) -> Option<Relation>;

    /// Looks up the table's column that a statement's first result passes on unchanged.
    fn declaration_of_first_result(&self, statement: &Statement) -> Option<ColumnDeclaration>;

    /// Adds a table in memory that lasts until its guard is dropped.
    fn add_temporary_table(
        &self,
        definition: TemporaryTableDefinition,
    ) -> Option<TemporaryTable<'_>>;
}

/// The columns of a table or a view, and a view's query.
pub type Relation = Rc<RelationSchema>;
