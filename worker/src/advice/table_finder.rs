//! Finds the tables that a query names, in one database or in several.

use std::rc::Rc;

use shop_sql_config::MAIN_DATABASE_NAME;
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_syntax::tree::TableName;

use super::table_facts::TableFacts;

/// Finds the columns and keys of a table that the agent may see, by the table's name.
#[derive(Clone, Copy)]
pub struct TableFinder<'a> {
    /// The database as the agent sees it under the policy.
    pub agent: &'a AgentVisibleDatabase,
    /// The tables that a query across several databases reads. For any other query the list is
    /// empty.
    pub cross_database_tables: &'a [Rc<TableFacts>],
}

impl TableFinder<'_> {
    /// Returns the columns and keys of the named table or view, or `None` if the agent sees no such
    /// one.
    pub fn find(&self, name: &TableName) -> Option<Rc<TableFacts>> {
        let wanted_database = name.database.as_deref().unwrap_or(MAIN_DATABASE_NAME);
        let is_wanted_database = |database: &Option<String>| {
            database.as_deref().unwrap_or(MAIN_DATABASE_NAME).eq_ignore_ascii_case(wanted_database)
        };
        for facts in self.cross_database_tables {
            if is_wanted_database(&facts.database)
                && facts.table.name.eq_ignore_ascii_case(&name.name)
            {
                return Some(Rc::clone(facts));
            }
        }
        if !is_wanted_database(&self.agent.policy().attached_as) {
            return None;
        }
        TableFacts::for_table(self.agent, self.agent.table(&name.name)?).ok()
    }
}
