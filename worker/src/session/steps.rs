//! A query's plan, without what would tell of withheld columns.

use std::collections::HashMap;

use shop_sql_lexer::gate::OneQuery;

use super::agent::Session;
use crate::{
    connection::{Author, text},
    error::{RESERVED_SCHEMA, Result, without_reserved_name},
    plan::helper_name,
};

impl Session {
    /// A line for each step, indented by depth.
    pub fn steps(&self, query: &OneQuery) -> Result<Vec<String>> {
        // Compiled as written first, for the same checks and errors as when it runs.
        self.prepare(query)?;
        let mut statement =
            self.connection.compile(Author::Agent, &format!("EXPLAIN QUERY PLAN {}", query.text()))?;
        let mut steps = statement.raw_query();
        let mut depths = HashMap::<i64, usize>::new();
        let mut lines = Vec::new();
        while let Some(step) = steps.next()? {
            let depth = depths.get(&step.get(1)?).map_or(0, |parent| parent + 1);
            depths.insert(step.get(0)?, depth);
            lines.push("  ".repeat(depth) + &self.visible_part(&text(step, 3).unwrap_or_default())?);
        }
        Ok(lines)
    }

    /// A step on a restricted table keeps its index and terms only where the agent may see that index.
    fn visible_part(&self, step: &str) -> Result<String> {
        let Some((verb, rest)) = step.split_once(&format!("{RESERVED_SCHEMA}.")) else {
            return Ok(through_gate(step).unwrap_or_else(|| without_reserved_name(step)));
        };
        // Names can hold spaces, so the longest one that matches is the table's.
        let named = self.visible_tables()?.filter_map(|table| {
            let (name, detail) = rest.split_at_checked(table.name.len())?;
            (name.eq_ignore_ascii_case(&table.name) && (detail.is_empty() || detail.starts_with(' ')))
                .then_some((table, detail))
        });
        let Some((table, detail)) = named.min_by_key(|(_, detail)| detail.len()) else {
            return Ok(verb.trim_end().into());
        };
        let uses = |index: &str| {
            detail.contains(&format!("INDEX {index} (")) || detail.ends_with(&format!("INDEX {index}"))
        };
        let restriction = self.schema()?.plan.restriction(&table.name);
        let is_visible = restriction.is_none_or(|restriction| !restriction.withholds_columns())
            || detail.starts_with(" USING INTEGER PRIMARY KEY")
            || detail.starts_with(" USING PRIMARY KEY")
            || self.indexes(table)?.iter().any(|index| uses(&index.name));
        Ok(format!("{verb}{}{}", table.name, if is_visible { detail } else { "" }))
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
