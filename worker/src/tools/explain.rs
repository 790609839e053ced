//! `explain_query`.

use std::collections::HashMap;

use shop_sql_lexer::gate::OneQuery;
use shop_sql_wire::{
    call::Answer,
    failure::CUT_MARK,
    replies::{Plan, to_json},
};

use super::{
    Job,
    fitting::{largest_fit, nothing_fits},
};
use crate::{
    error::Result,
    exposure::{RESERVED_SCHEMA, without_reserved_name},
    sql::catalog::text,
};

pub fn plan(job: &Job, query: &OneQuery) -> Result<Answer> {
    // Compiled as written first, for the same checks and errors as when it runs.
    job.session.prepare(query)?;
    let mut statement = job.session.db.prepare(&format!("EXPLAIN QUERY PLAN {}", query.text()))?;
    let (mut steps, mut depths, mut lines) =
        (statement.raw_query(), HashMap::<i64, usize>::new(), Vec::new());
    while let Some(step) = steps.next()? {
        let depth = depths.get(&step.get(1)?).map_or(0, |parent| parent + 1);
        depths.insert(step.get(0)?, depth);
        lines.push("  ".repeat(depth) + &visible_part(job, &text(step, 3).unwrap_or_default())?);
    }
    let render = |count: usize| {
        let mark = (count < lines.len()).then(|| CUT_MARK.to_owned());
        to_json(&Plan { plan: lines[..count].iter().cloned().chain(mark).collect() })
    };
    largest_fit(0..=lines.len(), job.budget(), render).ok_or_else(|| nothing_fits("step", job.budget()))
}

/// A step on a restricted table keeps its index and terms only where the agent may see that index.
fn visible_part(job: &Job, step: &str) -> Result<String> {
    let Some((verb, rest)) = step.split_once(&format!("{RESERVED_SCHEMA}.")) else {
        return Ok(without_reserved_name(step));
    };
    // Names can hold spaces, so the longest one that matches is the table's.
    let named = job.session.visible_tables()?.filter_map(|table| {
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
    let is_visible = !job.session.exposure.withholds_columns_of(&table.name)
        || detail.starts_with(" USING INTEGER PRIMARY KEY")
        // An index of a WITHOUT ROWID table ends in the primary key, which may be the withheld column.
        || job.session.indexes(table)?.iter().any(|index| uses(&index.name) && terms(detail) <= index.columns.len());
    Ok(format!("{verb}{}{}", table.name, if is_visible { detail } else { "" }))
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
