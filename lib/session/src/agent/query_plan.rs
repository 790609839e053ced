//! Gives SQLite's plan for a query, without anything that would tell of withheld columns.

use std::collections::HashMap;

use rusqlite::Statement;
use shop_sql_sqlite::{
    connection::{SqlAuthor, list_same_program, lossy_text},
    error::Result,
    reserved::without_reserved_schema,
};
use shop_sql_syntax::admission::AdmittedQuery;

use super::view::{AgentVisibleDatabase, Enforcement};

/// In a row of `EXPLAIN QUERY PLAN`, the column that holds the step's id.
const STEP_ID_COLUMN: usize = 0;
/// In a row of `EXPLAIN QUERY PLAN`, the column that holds the id of the step's parent.
const PARENT_ID_COLUMN: usize = 1;
/// In a row of `EXPLAIN QUERY PLAN`, the column that describes the step in words.
const STEP_TEXT_COLUMN: usize = 3;

impl AgentVisibleDatabase {
    /// Returns a line for each step of SQLite's plan for `query`, indented by the step's depth.
    pub fn query_plan_lines(&self, query: &AdmittedQuery) -> Result<Vec<String>> {
        let mut statement = self.compile_after("EXPLAIN QUERY PLAN", query)?;
        let mut steps = statement.raw_query();
        let mut depth_by_id = HashMap::<i64, usize>::new();
        let mut lines = Vec::new();
        while let Some(step) = steps.next()? {
            let depth = match depth_by_id.get(&step.get(PARENT_ID_COLUMN)?) {
                Some(parent_depth) => parent_depth + 1,
                None => 0,
            };
            depth_by_id.insert(step.get(STEP_ID_COLUMN)?, depth);
            let step_text = lossy_text(step, STEP_TEXT_COLUMN).unwrap_or_default();
            lines.push("  ".repeat(depth) + &self.plan_step_for_agent(&step_text));
        }
        Ok(lines)
    }

    /// Returns whether SQLite compiles two queries into the same program. The programs themselves
    /// stay here, since they can show where withheld columns lie.
    pub fn have_same_program(&self, one: &AdmittedQuery, other: &AdmittedQuery) -> Result<bool> {
        let mut one = self.compile_after("EXPLAIN", one)?;
        let mut other = self.compile_after("EXPLAIN", other)?;
        Ok(list_same_program(&mut one, &mut other)?)
    }

    /// Compiles a query with `keywords`, which are a form of `EXPLAIN`, before it.
    fn compile_after(&self, keywords: &str, query: &AdmittedQuery) -> Result<Statement<'_>> {
        // The query is compiled as written first, so that it meets the same checks as when it runs.
        self.compile(query)??;
        let sql = format!("{keywords} {}", query.text());
        Ok(self.planned.connection.compile(SqlAuthor::Agent, &sql)?)
    }

    /// Rewords one step of a query plan, so that it names neither a filtering table nor the
    /// reserved schema.
    fn plan_step_for_agent(&self, step: &str) -> String {
        if let Enforcement::Live(_) = self.enforcement
            && let Some(reworded) = shop_sql_live::reword_filtering_table_step(step)
        {
            return reworded;
        }
        // A table that is read without a filtering table has no index that the agent may not know.
        without_reserved_schema(step)
    }
}
