//! Connects `shop-sql-plans` to the database as the agent sees it.

use std::rc::Rc;

use rusqlite::Statement;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_plans::{
    Choice, Demand, PlanOptions, QuickerPlan, Relation, VisibleDatabase, explain_quicker_plan,
    prepare_quicker_plan,
};
use shop_sql_sqlite::{
    catalog::ObjectKind,
    connection::{ColumnDeclaration, TemporaryTable, TemporaryTableDefinition},
    error::{Error, Result},
};
use shop_sql_syntax::{admission, possible_table_names, tree::TableName};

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
        prepare_quicker_plan(self, sql, arguments, as_written, self.options(sql, demand))
    }

    /// Returns the steps of the quicker plan that a page of the query `sql` would get, if there is one.
    pub fn explain(&self, sql: &str, as_written: &mut Statement) -> Option<Vec<String>> {
        explain_quicker_plan(self, sql, as_written, self.options(sql, Demand::FirstRows))
    }

    /// Fails if a plan has run SQLite out of memory, which ends the read transaction. Call this
    /// before the query runs as written.
    pub fn check_read_survived(&self) -> Result<()> {
        if self.0.agent.is_in_transaction() { Ok(()) } else { Err(Error::OutOfMemory) }
    }

    /// Returns the options for the plan of the query `sql`.
    fn options(&self, sql: &str, demand: Demand) -> PlanOptions {
        let max_bytes = self.0.agent.policy().limits.memory_bytes() / MEMORY_DIVISOR;
        // The work of a trial would count withheld rows too, so the choice of a plan, and with it the
        // last digits of a sum, could tell of them.
        let choice =
            if self.may_pass_withheld_data(sql) { Choice::ByShape } else { Choice::Measured };
        PlanOptions { demand, max_bytes: max_bytes as usize, choice }
    }

    /// Returns whether SQLite may read withheld data while it runs the query `sql`, as under live hiding.
    fn may_pass_withheld_data(&self, sql: &str) -> bool {
        let agent = self.0.agent;
        if !agent.has_withheld_data_attached() {
            return false;
        }
        let names = possible_table_names(sql).into_iter().map(|table| table.name).collect();
        !self.0.cross_database_tables.is_empty()
            || !agent.tables_and_their_sources(names).iter().all(|name| agent.has_no_rules(name))
    }
}

impl VisibleDatabase for PlannableDatabase<'_> {
    fn compile(&self, sql: &str) -> Option<Statement<'_>> {
        self.0.agent.compile_for_tool(sql).ok()
    }

    fn plan_lines(&self, sql: &str) -> Option<Vec<String>> {
        self.0.agent.query_plan_lines(&admission::admit_with_placeholders(sql).ok()?).ok()
    }

    fn have_same_program(&self, sql: &str, other_sql: &str) -> Option<bool> {
        let admit = |text| admission::admit_with_placeholders(text).ok();
        self.0.agent.have_same_program(&admit(sql)?, &admit(other_sql)?).ok()
    }

    fn find_relation(&self, name: &TableName) -> Option<Relation> {
        let facts = self.0.find(name)?;
        let is_known = facts.table.kind == ObjectKind::Table || facts.relation.view_query.is_some();
        is_known.then(|| Rc::clone(&facts.relation))
    }

    fn declaration_of_first_result(&self, statement: &Statement) -> Option<ColumnDeclaration> {
        self.0.agent.declaration_of_first_result(statement)
    }

    fn add_temporary_table(
        &self,
        definition: TemporaryTableDefinition,
    ) -> Option<TemporaryTable<'_>> {
        self.0.agent.add_temporary_table(definition).ok()
    }
}
