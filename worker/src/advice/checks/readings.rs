//! Compares two readings of a query: the one that was written, and another that a check proposes.
//!
//! The other reading is the same statement with some expressions replaced, and is run as a probe.
//! If it gives the same result, the suspected mistake has done no harm and the check stays silent.
//! Otherwise the check's cure has been seen to run, and the warning can quote what it gives.
//!
//! The other reading costs about as much as the query. So a check should propose one only after the
//! keys, a sample or a small probe have made a mistake likely.

use std::ops::ControlFlow;

use rusqlite::Row;
use serde_json::Value;
use shop_sql_messages::{failure::truncate_with_mark, json::to_json};
use shop_sql_syntax::{SqlPrinter, tree::Expr};

use super::{
    context::{CheckContext, ExprReplacement, replacement_for, suggest_replacement},
    probe_sql::SourceReplacement,
    probes::{FetchedRows, ProbeResult},
};
use crate::reply::cells::{CellWarnings, value_to_cell};

/// The most rows of a result that are compared.
pub const MAX_COMPARED_ROWS: usize = 2000;
/// Two real numbers count as the same if they differ by less than this share, since a sum's last
/// digits depend on the order of its rows.
const RELATIVE_TOLERANCE: f64 = 1e-11;
/// The most bytes of the other reading's result that a warning quotes.
const MAX_QUOTED_VALUE_BYTES: usize = 120;

/// How the result of another reading of the query compares with the result as written.
#[derive(PartialEq)]
pub enum OtherReading {
    /// Both readings give the same rows.
    Same,
    /// The readings give different rows.
    Differs {
        /// If each reading gives one row, those values of the other reading that differ, as a reply
        /// would write them.
        value: Option<String>,
    },
    /// The other reading is too dear or cannot be run, or the result is too long to compare.
    Unknown,
}

impl OtherReading {
    /// A clause such as `, which gives 1234` if the other reading's value is known, or else nothing.
    pub fn clause_with_value(&self) -> String {
        match self {
            Self::Differs { value: Some(value) } => format!(", which gives {value}"),
            _ => String::new(),
        }
    }
}

impl CheckContext<'_> {
    /// Warns that the expression `about` should be `fixed`, unless the query is seen to give the same
    /// result with that cure. The warning says what the cure gives, if that is one row.
    pub fn warn_unless_result_is_same(
        &self,
        check: &'static str,
        about: &Expr,
        evidence: &str,
        fixed: &str,
    ) {
        let evidence = match self.compare_with_reading(&[(about, format!("({fixed})"))]) {
            OtherReading::Same => return,
            OtherReading::Differs { value: Some(value) } => {
                format!("{evidence}. The other reading gives {value}")
            }
            OtherReading::Differs { value: None } | OtherReading::Unknown => evidence.into(),
        };
        self.warn(check, about, &evidence, &suggest_replacement(fixed));
    }

    /// Runs the statement with other SQL in place of some expressions, and compares the results. No
    /// parentheses are added around that SQL.
    pub fn compare_with_reading(&self, replacements: &[ExprReplacement]) -> OtherReading {
        self.compare_with_reading_of_sources(replacements, &[])
    }

    /// Runs the statement with other SQL in place of some expressions and some sources, and compares
    /// the results.
    pub fn compare_with_reading_of_sources(
        &self,
        replacements: &[ExprReplacement],
        sources: &[SourceReplacement],
    ) -> OtherReading {
        let is_random = |node: &Expr| node.is_call_of(&["random", "randomblob"]);
        if self.probes.is_exhausted() || self.tree.all_subexpressions().any(is_random) {
            return OtherReading::Unknown;
        }
        let Some(written) = self.rows_as_written() else { return OtherReading::Unknown };
        let root = self.tree.root();
        let has_set_order = !root.order.is_empty();
        if !written.is_whole_result && !has_set_order && root.arms[0].groups.is_empty() {
            return OtherReading::Unknown;
        }
        // One row more than was written shows whether the other reading goes on.
        let row_limit = written.rows.len() + usize::from(written.is_whole_result);
        let Some(other) = self.fetch_rows(&self.statement_sql(replacements, sources), row_limit)
        else {
            return OtherReading::Unknown;
        };
        compare_results(written, other.rows, has_set_order)
    }

    /// Prints the whole statement with the `replacements`. A replaced expression with operands is
    /// also replaced wherever else it is written or reached by an alias, as whoever pastes the cure
    /// would do.
    fn statement_sql(
        &self,
        replacements: &[ExprReplacement],
        sources: &[SourceReplacement],
    ) -> String {
        let replace = |part: &Expr| {
            if let Some(sql) = replacement_for(part, replacements) {
                return Some(sql);
            }
            let is_copy =
                |(replaced, _): &&ExprReplacement| !part.args.is_empty() && *replaced == part;
            replacements.iter().find(is_copy).map(|(_, sql)| sql.clone())
        };
        SqlPrinter {
            replace_expression: &replace,
            replaced_sources: sources,
            ..SqlPrinter::new(self.tree)
        }
        .query_sql(self.tree.root())
    }

    /// The first rows of the statement as it is written. If the call has none, as when a policy's
    /// SQL is checked, the statement is run as a probe.
    fn rows_as_written(&self) -> Option<&FetchedRows> {
        let rows = self.written_rows.get_or_init(|| {
            (self.probes.query_outcome.fetched_rows)()
                .or_else(|| self.fetch_rows(&self.statement_sql(&[], &[]), MAX_COMPARED_ROWS))
        });
        rows.as_ref()
    }

    /// Runs `sql` as a probe, and returns up to `row_limit` of its rows. Returns `None` if the probe
    /// fails or uses up the budget.
    fn fetch_rows(&self, sql: &str, row_limit: usize) -> Option<FetchedRows> {
        let max_cell_bytes = self.probes.database.policy().limits.max_cell_bytes;
        let mut rows = Vec::new();
        let outcome = self.probes.scan_whole_reading(sql, |row| {
            rows.push(row_as_json(row, max_cell_bytes));
            if rows.len() < row_limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        match outcome? {
            ProbeResult::Found(()) => Some(FetchedRows { rows, is_whole_result: false }),
            ProbeResult::NotFound => Some(FetchedRows { rows, is_whole_result: true }),
            ProbeResult::OutOfBudget => None,
        }
    }
}

/// A row's values as a reply would hold them.
fn row_as_json(row: &Row, max_cell_bytes: usize) -> Vec<Value> {
    let mut values = Vec::new();
    for column in 0..row.as_ref().column_count() {
        let cell =
            value_to_cell(row.get_ref_unwrap(column), max_cell_bytes, &mut CellWarnings::default());
        values.push(serde_json::from_str(&to_json(&cell)).unwrap_or(Value::Null));
    }
    values
}

/// Compares the rows as `written` with the `other` reading's. Unless the statement `has_set_order`,
/// the same rows in another order count as the same result.
fn compare_results(
    written: &FetchedRows,
    mut other: Vec<Vec<Value>>,
    has_set_order: bool,
) -> OtherReading {
    if let ([written_row], [other_row], true) =
        (&written.rows[..], &other[..], written.is_whole_result)
    {
        let mut changed = Vec::new();
        for (before, after) in written_row.iter().zip(other_row) {
            if !is_same_value(before, after) {
                changed.push(after.to_string());
            }
        }
        if changed.is_empty() {
            return OtherReading::Same;
        }
        let value = truncate_with_mark(&changed.join(", "), MAX_QUOTED_VALUE_BYTES);
        return OtherReading::Differs { value: Some(value) };
    }

    let mut rows = written.rows.clone();
    if !has_set_order {
        rows.sort_by_cached_key(to_json);
        other.sort_by_cached_key(to_json);
    }
    let mut value_pairs = rows.iter().flatten().zip(other.iter().flatten());
    if rows.len() != other.len() || !value_pairs.all(|(before, after)| is_same_value(before, after))
    {
        return OtherReading::Differs { value: None };
    }
    if written.is_whole_result { OtherReading::Same } else { OtherReading::Unknown }
}

/// Whether two values of a result mean the same. An integer is the same as an equal real number.
fn is_same_value(one: &Value, other: &Value) -> bool {
    let has_real = one.is_f64() || other.is_f64();
    match (one.as_f64(), other.as_f64()) {
        (Some(one), Some(other)) if has_real => {
            (one - other).abs() <= RELATIVE_TOLERANCE * one.abs().max(other.abs())
        }
        _ => one == other,
    }
}
