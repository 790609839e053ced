//! A query's plan, without what would tell of withheld columns.

use std::collections::HashMap;

use shop_sql_rules::plan::helper_name;
use shop_sql_sqlite::{
    connection::{Author, text},
    error::Result,
    reserved::without_reserved_name,
};
use shop_sql_syntax::admission::OneQuery;

use super::view::AgentView;

impl AgentView {
    /// A line for each step, indented by depth.
    pub fn steps(&self, query: &OneQuery) -> Result<Vec<String>> {
        // Compiled as written first, for the same checks as when it runs.
        self.compile(query)??;
        let mut statement = self
            .base
            .connection
            .compile(Author::Agent, &format!("EXPLAIN QUERY PLAN {}", query.text()))?;
        let mut steps = statement.raw_query();
        let mut depths = HashMap::<i64, usize>::new();
        let mut lines = Vec::new();
        while let Some(step) = steps.next()? {
            let depth = depths.get(&step.get(1)?).map_or(0, |parent| parent + 1);
            depths.insert(step.get(0)?, depth);
            // A table that is read without a gate has no index that the agent may not know.
            let words = text(step, 3).unwrap_or_default();
            lines.push(
                "  ".repeat(depth)
                    + &through_gate(&words).unwrap_or_else(|| without_reserved_name(&words)),
            );
        }
        Ok(lines)
    }
}

/// A gate's step, as SQLite would word it for a plain table. The gate has put the words after its number.
fn through_gate(step: &str) -> Option<String> {
    let (_, rest) = step.split_once(&format!(" {}", helper_name("")))?;
    let (table, rest) = rest.split_once(" VIRTUAL TABLE INDEX ")?;
    let (_, detail) = rest.split_once(':')?;
    let verb = if detail.contains("?)") { "SEARCH" } else { "SCAN" };
    Some(format!("{verb} {table}{detail}"))
}
