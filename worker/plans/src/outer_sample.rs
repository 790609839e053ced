//! Runs a correlated subquery, or an inner loop of a join, for a few outer rows to measure it.

use shop_sql_syntax::tree::{QueryId, QueryRole};

use crate::{costs::ticks_of, editing::is_list, planner::Planner};

/// The most ticks that reading the sample's own rows may take, apart from the expression that is tried.
const MAX_FINDING_TICKS: u64 = 2000;

/// A few of the rows for each of which SQLite runs a correlated subquery or an inner loop.
pub struct OuterSample<'a> {
    pub planner: &'a Planner<'a>,
    /// The clauses that give the rows, from `FROM` on.
    pub rows_sql: String,
    /// How many rows those give.
    pub row_count: u64,
}

impl OuterSample<'_> {
    /// Writes a statement that selects `result_sql` for each row.
    pub fn statement(&self, result_sql: &str) -> String {
        self.planner.draft.statement_around(&format!("SELECT {result_sql}{}", self.rows_sql))
    }

    /// Returns the average of an integer expression over the sample's rows. The query may take
    /// `MAX_FINDING_TICKS`, plus `max_instructions` for each row. Returns `None` if it takes longer.
    pub fn average_of(&self, integer_sql: &str, max_instructions: f64) -> Option<f64> {
        let ticks = MAX_FINDING_TICKS + self.ticks_for(max_instructions);
        let values = self.planner.session.sample_within(&self.statement(integer_sql), ticks)?;
        Some(values.iter().sum::<i64>() as f64 / values.len().max(1) as f64)
    }

    /// Returns how many of SQLite's instructions an expression takes for each row. It stops counting a
    /// little above `max_instructions`.
    pub fn instructions_of(&self, expression_sql: &str, max_instructions: f64) -> Option<f64> {
        let session = &self.planner.session;
        let finding = session.count_instructions(&self.statement("1"), MAX_FINDING_TICKS)?;
        let ticks = 2 + ticks_of(finding as f64) + self.ticks_for(max_instructions);
        let all = session.count_instructions(&self.statement(expression_sql), ticks)?;
        Some(all.saturating_sub(finding) as f64 / self.row_count as f64)
    }

    /// Returns the ticks that allow this many instructions for each row.
    fn ticks_for(&self, instructions: f64) -> u64 {
        ticks_of(instructions * self.row_count as f64)
    }
}

/// Writes a subquery as an expression that a trial can select. It does the same work as in the
/// statement: `EXISTS` and a single value stop at the first row, and anything else reads all its rows.
pub fn subquery_as_expression(planner: &Planner, subquery: QueryId) -> String {
    let tree = &planner.draft.tree;
    let sql = planner.draft.printer().query_sql(&tree.queries[subquery]);
    match tree.queries[subquery].role {
        QueryRole::Exists => format!("EXISTS ({sql})"),
        QueryRole::Values if !is_list(tree, subquery) => format!("({sql})"),
        _ => format!("(SELECT count(*) FROM ({sql}))"),
    }
}
