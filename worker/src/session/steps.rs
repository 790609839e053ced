//! A query's plan, without what would tell of withheld columns.

use std::collections::HashMap;

use shop_sql_lexer::gate::OneQuery;

use super::agent::Session;
use crate::{
    connection::{Author, text},
    error::{RESERVED_SCHEMA, Result, without_reserved_name},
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
            return Ok(without_reserved_name(step));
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
            // An index of a WITHOUT ROWID table ends in the primary key, which may be the withheld column.
            || self.indexes(table)?.iter().any(|index| uses(&index.name) && terms(detail) <= index.columns.len());
        Ok(format!("{verb}{}{}", table.name, if is_visible { detail } else { "" }))
    }
}

/// How many columns a step such as `USING INDEX i (a=? AND b>? AND b<?)` constrains.
fn terms(detail: &str) -> usize {
    let equalities = detail.matches("=?").count() + detail.matches("ANY(").count();
    let range = detail
        .split(" AND ")
        .filter(|term| term.contains(['<', '>']))
        .map(|term| term.matches('?').count())
        .max();
    equalities + range.unwrap_or(0)
}
