//! Plans how a filtering table answers one loop of a query: which conditions it takes, in what
//! order its rows come, and what that costs. Only visible columns, and the indexes that start with
//! them, play a part.

use std::rc::Rc;

use shop_sql_rules::plan::{MAX_COLUMNS, SortTerm, VisibleTableSql};
use shop_sql_sqlite::catalog::is_built_in_collation;

use super::{
    condition::{ConditionOperator, OfferedCondition},
    request::{ScanRequest, can_push_down},
    seek::{
        IndexSeek, ROWS_PER_EQUALITY, SHARE_OF_ROWS_PER_BOUND, VisibleIndex, push_unless_sorted_by,
    },
};

/// The cost of reading one row through a filtering table, in the units of SQLite's planner. One row
/// of a plain table costs about 3.
const COST_PER_ROW: f64 = 4.0;
/// The cost of starting a filtering table's own query, in the units of SQLite's planner.
const COST_PER_START: f64 = 25.0;

/// What a filtering table's own query selects, tests and sorts by, to answer one loop of the
/// agent's query.
#[derive(PartialEq)]
pub struct FilteringTableScan {
    /// The agent's conditions that the filtering table has taken, in the order in which SQLite
    /// passes their values.
    pub conditions: Vec<TakenCondition>,
    /// The results of the filtering table's query.
    pub results: FilteringTableResults,
    /// The query's `ORDER BY`. It is a total order, so that no index that SQLite picks can show in
    /// it.
    pub order: Vec<SortTerm>,
}

/// A condition of the agent's query whose value SQLite will pass to the filtering table.
#[derive(PartialEq)]
pub struct TakenCondition {
    /// The condition as SQLite offered it to the filtering table.
    pub condition: OfferedCondition,
    /// Whether a real index can narrow the filtering table's query by this condition.
    pub is_served_by_index: bool,
}

/// The result columns of a filtering table's own query, and which of them holds each of the
/// filtering table's columns.
#[derive(Default, PartialEq)]
pub struct FilteringTableResults {
    /// The SQL expression of each result column.
    pub expressions: Vec<String>,
    /// For each of the filtering table's columns, and then each part of its key, the position of
    /// the result that holds its value. That is `None` for a column that the agent's query does not
    /// use.
    pub value_positions: Vec<Option<usize>>,
    /// Pairs of a generated column's position and the position of the result that holds its
    /// subtype. SQLite's functions tell JSON from text by the subtype.
    pub subtype_positions: Vec<(usize, usize)>,
}

/// A filtering table's answer to SQLite's planner: how it would serve one loop of the agent's
/// query, and at what cost.
pub struct ScanProposal {
    /// What the filtering table's own query would select, test and sort by.
    pub scan: Rc<FilteringTableScan>,
    /// For each condition of `scan`, its position among the request's conditions.
    pub taken_positions: Vec<usize>,
    /// Whether the rows will come in the order that SQLite asked for.
    pub gives_requested_order: bool,
    /// How many rows the scan is expected to give.
    pub estimated_rows: f64,
    /// The expected cost of the scan, in the units of SQLite's planner.
    pub estimated_cost: f64,
    /// The text that follows the table's name in the reply of `explain_query`.
    pub query_plan_text: String,
}

/// Plans how a filtering table answers `request`, for a table with this `shape`, these `indexes`
/// and about `table_rows` rows.
pub fn propose_scan(
    shape: &VisibleTableSql,
    indexes: &[VisibleIndex],
    table_rows: f64,
    request: &ScanRequest,
) -> ScanProposal {
    let seek = best_seek(shape, indexes, table_rows, request);
    let seek = seek.as_ref();
    let mut taken_positions = Vec::new();
    let mut conditions = Vec::new();
    for (position, condition) in request.conditions.iter().enumerate() {
        let is_served_by_index = seek.is_some_and(|seek| seek.conditions_used.contains(&position));
        let taken = TakenCondition { condition: condition.clone(), is_served_by_index };
        if is_worth_taking(&taken, shape) {
            taken_positions.push(position);
            conditions.push(taken);
        }
    }
    let rows_visited = seek.map_or(table_rows, |seek| seek.estimated_rows);
    ScanProposal {
        taken_positions,
        gives_requested_order: seek.is_some_and(|seek| seek.direction_for_order.is_some()),
        estimated_rows: estimate_rows_given(&conditions, rows_visited),
        estimated_cost: estimate_cost(&conditions, rows_visited),
        query_plan_text: seek.map(|seek| seek.query_plan_text(shape, request)).unwrap_or_default(),
        scan: Rc::new(FilteringTableScan {
            conditions,
            results: choose_results(shape, request),
            order: total_order(shape, request, seek),
        }),
    }
}

/// Finds the index that narrows `request` to the fewest rows. Among equally narrow ones, the first
/// that also gives the requested order wins. Returns `None` if no index helps with either the
/// conditions or the order.
fn best_seek<'a>(
    shape: &VisibleTableSql,
    indexes: &'a [VisibleIndex],
    table_rows: f64,
    request: &ScanRequest,
) -> Option<IndexSeek<'a>> {
    let mut best: Option<IndexSeek> = None;
    for index in indexes {
        let seek = IndexSeek::new(index, request, shape, table_rows);
        let gives_order = seek.direction_for_order.is_some();
        if seek.conditions_used.is_empty() && !gives_order {
            continue;
        }
        let is_better = match &best {
            None => true,
            Some(best) if seek.estimated_rows == best.estimated_rows => {
                gives_order && best.direction_for_order.is_none()
            }
            Some(best) => seek.estimated_rows < best.estimated_rows,
        };
        if is_better {
            best = Some(seek);
        }
    }
    best
}

/// Whether a filtering table has a use for the value of a condition, either in its own query or to
/// probe a join index.
fn is_worth_taking(taken: &TakenCondition, shape: &VisibleTableSql) -> bool {
    let condition = &taken.condition;
    if !is_built_in_collation(&condition.collation) {
        return false;
    }
    // A list costs a parameter for each value, which only a seek in an index repays.
    if condition.operator == ConditionOperator::In {
        return taken.is_served_by_index;
    }
    condition.is_probe() || can_push_down(shape, condition.column)
}

/// Whether a condition is an equality with a varying value that no real index serves, so that a
/// join index will.
fn needs_join_index(taken: &TakenCondition) -> bool {
    !taken.is_served_by_index && taken.condition.is_probe()
}

/// Estimates how many of `rows_visited` pass those `conditions` that no index serves.
fn estimate_rows_given(conditions: &[TakenCondition], rows_visited: f64) -> f64 {
    let mut rows = rows_visited;
    for taken in conditions.iter().filter(|taken| !taken.is_served_by_index) {
        if taken.condition.operator.is_equality() {
            rows *= SHARE_OF_ROWS_PER_BOUND;
        } else {
            rows *= 1.0 - SHARE_OF_ROWS_PER_BOUND;
        }
        if needs_join_index(taken) {
            rows = rows.min(ROWS_PER_EQUALITY);
        }
    }
    rows.max(1.0)
}

/// Estimates the cost of a scan that has these `conditions` and visits this many rows, in the units
/// of SQLite's planner.
fn estimate_cost(conditions: &[TakenCondition], rows_visited: f64) -> f64 {
    let mut cost_of_rows = rows_visited * COST_PER_ROW;
    // A join index makes repeated probes cheap, but a real index on the other table is better
    // still.
    if conditions.iter().any(needs_join_index) {
        cost_of_rows /= 2.0;
    }
    COST_PER_START + cost_of_rows
}

/// Chooses what a filtering table's query selects: the columns that the agent's query uses, then
/// the key, which SQLite may ask for unannounced, and then the subtypes of generated columns.
fn choose_results(shape: &VisibleTableSql, request: &ScanRequest) -> FilteringTableResults {
    let mut results = FilteringTableResults::default();
    for (position, column) in shape.columns.iter().enumerate() {
        if request.uses_column(position) {
            results.value_positions.push(Some(results.expressions.len()));
            results.expressions.push(column.value_sql.clone());
        } else {
            results.value_positions.push(None);
        }
    }
    for term in &shape.stored_key {
        results.value_positions.push(Some(results.expressions.len()));
        results.expressions.push(term.expression.clone());
    }
    for (position, column) in shape.columns.iter().enumerate() {
        let may_have_subtype = column.declaration.generated && !column.is_masked;
        let has_room = results.expressions.len() < MAX_COLUMNS;
        if may_have_subtype && request.uses_column(position) && has_room {
            results.subtype_positions.push((position, results.expressions.len()));
            results.expressions.push(format!("subtype({})", column.value_sql));
        }
    }
    results
}

/// The `ORDER BY` of a filtering table's query, which leaves no two distinguishable rows tied. The
/// order of `seek` comes first. Ties are broken by the table's key, or by the visible values if the
/// key is withheld.
fn total_order(
    shape: &VisibleTableSql,
    request: &ScanRequest,
    seek: Option<&IndexSeek>,
) -> Vec<SortTerm> {
    let mut order = seek.map(|seek| seek.sort_terms(shape, request)).unwrap_or_default();
    if shape.is_sorted_by_values {
        // Rows that agree in every column that the query uses cannot be told apart.
        let mut used_columns = Vec::new();
        for (position, column) in shape.columns.iter().enumerate() {
            if request.uses_column(position) {
                used_columns.push((position, column.value_sql.as_str()));
            }
        }
        for term in shape.sort_terms_by_values(&used_columns) {
            push_unless_sorted_by(&mut order, term);
        }
    } else {
        let is_backwards = seek.is_some_and(IndexSeek::is_backwards);
        for term in &shape.stored_key {
            let descending = term.descending != is_backwards;
            push_unless_sorted_by(&mut order, SortTerm { descending, ..term.clone() });
        }
    }
    order
}
