//! Connects `shop-sql-plans` to the database as the agent sees it.

use std::rc::Rc;

use rusqlite::Statement;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_plans::{
    Demand, PlanOptions, QuickerPlan, Relation, VisibleDatabase, explain_quicker_plan,
    prepare_quicker_plan,
};
use shop_sql_sqlite::{
    catalog::ObjectKind,
    connection::{TemporaryTable, TemporaryTableDefinition},
    error::{Error, Result},
};
use shop_sql_syntax::{admission, tree::TableName};

use super::table_finder::TableFinder;

/// A plan's tables may take the worker's memory limit divided by this number. A growing list can
/// briefly take three times its contents, and SQLite needs memory too.
const MEMORY_DIVISOR: u64 = 5;

/// The database that a query runs on, as a plan may use it.
pub struct PlannableDatabase<'a>(pub TableFinder<'a>);

impl PlannableDatabase<'_> {
    /// Prepares a quicker plan for the query `sql`, if there is one.
    pub fn prepare<'a>(
        &'a self,
        sql: &str,
        arguments: &'a [(String, ParameterValue)],
        as_written: &mut Statement,
        demand: Demand,
    ) -> Option<QuickerPlan<'a>> {
        prepare_quicker_plan(self, sql, arguments, as_written, self.options(demand)?)
    }

    /// Returns the steps of the quicker plan that a page of the query `sql` would get, if there is one.
    pub fn explain(&self, sql: &str, as_written: &mut Statement) -> Option<Vec<String>> {
        explain_quicker_plan(self, sql, as_written, self.options(Demand::FirstRows)?)
    }

    /// Fails if a plan has run SQLite out of memory, which ends the read transaction. Call this
    /// before the query runs as written.
    pub fn check_read_survived(&self) -> Result<()> {
        if self.0.agent.is_in_transaction() { Ok(()) } else { Err(Error::OutOfMemory) }
    }

    /// Returns the options for a plan, or `None` under live hiding. There the work of a trial counts
    /// withheld rows too, so the choice of a plan, and the last digits of a sum, could tell of them.
    fn options(&self, demand: Demand) -> Option<PlanOptions> {
        if self.0.agent.has_withheld_data_attached() {
            return None;
        }
        let max_bytes = self.0.agent.policy().limits.memory_bytes() / MEMORY_DIVISOR;
        Some(PlanOptions { demand, max_bytes: max_bytes as usize, is_forced: false })
    }
}

impl VisibleDatabase for PlannableDatabase<'_> {
    fn compile(&self, sql: &str) -> Option<Statement<'_>> {
        self.0.agent.compile_for_tool(sql).ok()
    }

    fn plan_lines(&self, sql: &str) -> Option<Vec<String>> {
        self.0.agent.query_plan_lines(&admission::admit_with_placeholders(sql).ok()?).ok()
    }

    fn find_relation(&self, name: &TableName) -> Option<Relation> {
        let facts = self.0.find(name)?;
        let is_known = facts.table.kind == ObjectKind::Table || facts.relation.view_query.is_some();
        is_known.then(|| Rc::clone(&facts.relation))
    }

    fn add_temporary_table(
        &self,
        definition: TemporaryTableDefinition,
    ) -> Option<TemporaryTable<'_>> {
        self.0.agent.add_temporary_table(definition).ok()
    }
}
