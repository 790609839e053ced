//! Measures what an index would replace: how often SQLite reads the rows, and what each reading costs.

use shop_sql_syntax::tree::QueryRole;

use super::design::IndexDesign;
use crate::{
    costs::{SCANNED_ROW_COST, ticks_of},
    editing::{is_list, position_in_from, selecting_conditions, sources_of},
    outer_rows::{OuterRows, is_plain_condition},
    outer_sample::subquery_as_expression,
    planner::{Demand, Planner},
    session::run_trial,
    steps::Plan,
};

/// The most outer rows that are counted one by one. A larger number of them is estimated from samples.
pub const MAX_COUNTED_ROWS: u64 = 2000;
/// Counting the outer rows may take as long as half a scan, and at least this many ticks.
const MIN_COUNTING_TICKS: u64 = 200;
/// The number by which some work is divided to give the limit for a trial of that work, so that the
/// trial adds little to it.
const TRIAL_DIVISOR: u64 = 6;
/// The most outer rows for which a trial runs the subquery or the inner loop.
const MAX_TRIED_ROWS: u64 = 16;
/// How many rows `gives_rows_before_index_is_built` takes for a page. The number ignores the real
/// page's size and offset, so that every page gets the same plan.
const ROWS_OF_PAGE: u64 = 100;

/// The reading of the indexed rows that SQLite now repeats for each outer row.
pub struct RepeatedScan<'a> {
    planner: &'a Planner<'a>,
    outer_rows: &'a OuterRows<'a>,
    /// Whether SQLite's loops ignore the outer values.
    reads_all_rows: bool,
    /// About how many outer rows there are.
    pub outer_count: f64,
    /// How many outer rows were really counted. It is `None` if `outer_count` is only a guess.
    counted_rows: Option<u64>,
}

impl<'a> RepeatedScan<'a> {
    /// Counts the outer rows, for each of which SQLite reads a source that has about `rows` rows.
    /// Returns `None` if there are fewer than `min_runs`, or if they can be neither counted nor
    /// guessed.
    pub fn count(
        planner: &'a Planner<'a>,
        outer_rows: &'a OuterRows<'a>,
        rows: f64,
        reads_all_rows: bool,
        min_runs: u64,
    ) -> Option<Self> {
        let half_a_scan = rows * SCANNED_ROW_COST / 2.0;
        let counting_ticks = ticks_of(half_a_scan).max(MIN_COUNTING_TICKS);
        let with_count = |outer_count, counted_rows| Self {
            planner,
            outer_rows,
            reads_all_rows,
            outer_count,
            counted_rows,
        };
        let guess = reads_all_rows.then(|| with_count(MAX_COUNTED_ROWS as f64, None));
        // Outer rows that cannot be counted depend on a query further out, which repeats them.
        let Some(counted) = outer_rows.count(MAX_COUNTED_ROWS, counting_ticks) else {
            return guess;
        };
        if counted.rows < min_runs {
            // Outer rows that are slow to find are likely to be more than those that were found.
            let are_likely_many = counted.ran_out_of_ticks
                && (counted.rows >= 2
                    || outer_rows.come_from_subquery()
                    || outer_rows.estimate_from_samples() >= min_runs as f64);
            return guess.filter(|_| are_likely_many);
        }
        let mut outer_count = counted.rows as f64;
        if counted.rows == MAX_COUNTED_ROWS || counted.ran_out_of_ticks {
            outer_count = outer_rows.estimate_from_samples().max(MAX_COUNTED_ROWS as f64);
        }
        Some(with_count(outer_count, Some(counted.rows)))
    }

    /// Returns whether `outer_count` is only a guess.
    pub fn is_guessed(&self) -> bool {
        self.counted_rows.is_none()
    }

    /// Returns whether SQLite takes more than `instructions` for each outer row. A scan of all the rows
    /// is taken to do so, and anything else is tried.
    pub fn costs_more_than(&self, design: &IndexDesign, instructions: f64) -> bool {
        let Some(counted_rows) = self.counted_rows else { return true };
        if self.reads_all_rows && !can_stop_early(self.planner, design) {
            return true;
        }
        let work_sql = if self.outer_rows.are_around_subquery {
            subquery_as_expression(self.planner, design.query)
        } else {
            self.loop_as_expression(design)
        };
        let tried_rows = (counted_rows / TRIAL_DIVISOR).min(MAX_TRIED_ROWS);
        let sample = self.outer_rows.typical_rows(tried_rows, counted_rows - tried_rows);
        sample.instructions_of(&work_sql, instructions).is_none_or(|cost| cost > instructions)
    }

    /// Writes an expression that reads the indexed rows as SQLite's inner loop of a join does.
    fn loop_as_expression(&self, design: &IndexDesign) -> String {
        let arm = design.arm(self.planner);
        let position = position_in_from(arm, design.sources[0]).expect("the design is of this arm");
        let is_known =
            |source| design.sources.contains(&source) || self.outer_rows.sources.contains(&source);
        let mut conditions = selecting_conditions(arm, position);
        conditions.retain(|condition| {
            is_plain_condition(condition) && sources_of(condition).into_iter().all(is_known)
        });
        design.counting_sql(self.planner, conditions)
    }
}

/// Returns whether the arm that reads an index is a subquery that can end before its last row.
fn can_stop_early(planner: &Planner, design: &IndexDesign) -> bool {
    let tree = &planner.draft.tree;
    let query = &tree.queries[design.query];
    let gives_one_row = query.role == QueryRole::Values && !is_list(tree, design.query);
    let takes_first_rows =
        query.role != QueryRole::Statement && !query.limit.is_empty() && query.order.is_empty();
    query.role == QueryRole::Exists
        || (gives_one_row || takes_first_rows) && !design.arm(planner).is_grouped()
}

/// Returns whether the query as written gives a page of rows, or reaches its `LIMIT`, long before an
/// index would be built. That happens in a join where each outer row has many matches. `build_cost` is
/// the cost of building the index, in instructions, and `plan` is SQLite's plan for the query.
pub fn gives_rows_before_index_is_built(
    planner: &Planner,
    plan: &Plan,
    design: &IndexDesign,
    build_cost: f64,
) -> bool {
    let draft = &planner.draft;
    let wanted_rows = match planner.options.demand {
        Demand::FirstRows => ROWS_OF_PAGE,
        Demand::AllRows if !draft.tree.root().limit.is_empty() => u64::MAX,
        Demand::AllRows => return false,
    };
    if design.query != draft.root_id() || design.arm(planner).is_grouped() || plan.sorts_result {
        return false;
    }
    let ticks = ticks_of(build_cost) / TRIAL_DIVISOR;
    let Some(mut statement) = planner.session.compile(&draft.whole_statement()) else {
        return false;
    };
    !run_trial(&mut statement, wanted_rows, ticks).ran_out_of_ticks
}
