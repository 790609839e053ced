//! The finding `small-group`: a view of the policy that aggregates withheld data over so few rows that
//! one row's values show, as in the average salary of a department of one.
//!
//! The check rewrites the view's query into *probes*: queries that return only those of the view's rows
//! which come from a small group. If a probe returns a row, the view has such a group. For example,
//!
//! ```sql
//! SELECT dept, avg(pay) FROM unrestricted.staff GROUP BY dept
//! ```
//!
//! gets the added clause `HAVING count(pay) BETWEEN 1 AND 4 OR count(*) BETWEEN 1 AND 4`.

use shop_sql_messages::findings::PolicyFindingKind;
use shop_sql_rules::plan::{Exposure, PlanEntry, VisibilityPlan, means_agents_table};
use shop_sql_sqlite::{
    allowance,
    connection::SqlAuthor,
    error::{Error, Result},
};
use shop_sql_syntax::{
    SqlPrinter,
    names::quote_name,
    tree::{Expr, ExprKind, FunctionCall, QueryTree, ResolvedQuery, RowSource, SelectArm},
};

use super::{
    finder::{FindingSubject, PolicyMistakeFinder},
    sampling::{MAX_TICKS_PER_SCAN, MAX_TIME_PER_SCAN},
};

/// The fewest rows that an aggregate of withheld data must cover, so that it shows no single row's values.
const MIN_SAFE_GROUP_SIZE: usize = 5;
/// How much work one search for small groups may do, in ticks of 1,000 SQLite instructions.
const MAX_TICKS_PER_GROUP_SEARCH: u64 = 10 * MAX_TICKS_PER_SCAN;

impl PolicyMistakeFinder<'_> {
    /// Reports a view of the policy that aggregates withheld data, if some group in today's data has so
    /// few rows that the aggregate can show one row's values.
    pub fn check_for_aggregates_of_small_groups(&mut self, entry: &PlanEntry) -> Result<()> {
        let Some(tree) = self.parse_policy_view(entry) else { return Ok(()) };
        let writer = SmallGroupProbeWriter { tree: &tree, plan: self.plan };
        for probe in writer.probes_for_query(tree.root()) {
            let returns_a_row = allowance::run_with_time_and_tick_limit(
                MAX_TIME_PER_SCAN,
                MAX_TICKS_PER_GROUP_SEARCH,
                || Ok(self.real.connection.compile(SqlAuthor::Policy, &probe)?.exists([])?),
            );
            match returns_a_row {
                Ok(true) => self.report_finding(
                    PolicyFindingKind::SmallGroup,
                    FindingSubject::whole_table(&entry.name),
                    format!(
                        "aggregates withheld data in a group of fewer than {MIN_SAFE_GROUP_SIZE} rows, which can show one row's values"
                    ),
                    format!(
                        "Leave such groups out: HAVING count(*) >= {MIN_SAFE_GROUP_SIZE}. If an aggregate skips rows, count those that it takes."
                    ),
                ),
                Err(Error::AllowanceSpent) => {
                    self.sampled_tables.insert(entry.name.clone());
                }
                Ok(false) | Err(Error::Failed(_)) => {}
                Err(other) => return Err(other),
            }
        }
        Ok(())
    }
}

/// Rewrites a view's query into probes: queries that return only those of the view's rows which are
/// aggregated from too few rows.
struct SmallGroupProbeWriter<'a> {
    /// The syntax tree of the view's query.
    tree: &'a QueryTree,
    /// What the policy does to each table, which tells whether an aggregate reads withheld data.
    plan: &'a VisibilityPlan,
}

impl SmallGroupProbeWriter<'_> {
    /// Writes forms of `query` that return only the rows which come from a small group of one of its
    /// outermost aggregates. Writes none if the query reads no withheld data.
    fn probes_for_query(&self, query: &ResolvedQuery) -> Vec<String> {
        let mut probes = Vec::new();
        if !self.reads_withheld_data(query) {
            return probes;
        }
        for select in &query.arms {
            if select.is_grouped() {
                probes.push(self.probe_for_grouped_select(select));
            } else {
                probes.extend(self.probes_for_window_aggregates(select));
                probes.extend(self.probes_for_subqueries_in_from(select));
                probes.extend(self.probes_for_subqueries_in_results(select));
            }
        }
        probes
    }

    /// Whether a query or one of its subqueries reads, under `unrestricted.`, a table that the agent does
    /// not see whole.
    fn reads_withheld_data(&self, query: &ResolvedQuery) -> bool {
        let sources = &self.tree.sources[query.sources.clone()];
        let tables = sources.iter().filter_map(|source| source.table.as_ref());
        let real_tables = tables.filter(|table| !means_agents_table(table));
        real_tables
            .filter_map(|table| self.plan.entry(&table.name))
            .any(|entry| !matches!(entry.exposure, Exposure::Whole))
    }

    /// Writes a form of an aggregating `SELECT` whose `HAVING` clause keeps only the groups with too few
    /// rows, or with too few values for one of the aggregates.
    fn probe_for_grouped_select(&self, select: &SelectArm) -> String {
        let printer = SqlPrinter::new(self.tree);
        let mut sql = self.sql_up_to_where_clause(select, &printer);
        if !select.groups.is_empty() {
            let terms: Vec<String> =
                select.groups.iter().map(|term| self.tree.to_sql(term)).collect();
            sql += &format!(" GROUP BY {}", terms.join(", "));
        }
        let mut is_small = Vec::new();
        for count in counts_of_aggregated_values(select) {
            if !is_window_call(&count) {
                is_small.push(sql_count_is_too_small(&self.tree.to_sql(&count)));
            }
        }
        is_small.push(sql_count_is_too_small("count(*)"));
        let having = self.sql_condition_or_true(select.having.as_ref());
        format!("{sql} HAVING {having} AND ({})", is_small.join(" OR "))
    }

    /// For each aggregate over a window in a `SELECT`, writes a query that keeps only the rows whose
    /// window has too few values.
    fn probes_for_window_aggregates(&self, select: &SelectArm) -> Vec<String> {
        let names: Vec<String> =
            select.results.iter().map(|output| quote_name(&output.name)).collect();
        let names = names.join(", ");
        let results = self.sql_result_list(select);
        let from = SqlPrinter::new(self.tree).joins_sql(select);
        let filter = self.sql_condition_or_true(select.filter.as_ref());
        let mut probes = Vec::new();
        for count in counts_of_aggregated_values(select) {
            if is_window_call(&count) {
                let is_small = sql_count_is_too_small(&self.tree.to_sql(&count));
                probes.push(format!(
                    "SELECT {names} FROM (SELECT {results}, {is_small} AS is_a_small_group{from} \
                     WHERE {filter}) WHERE is_a_small_group"
                ));
            }
        }
        probes
    }

    /// Writes forms of a `SELECT` in which a subquery in `FROM` is replaced by a query for only that
    /// subquery's small groups.
    fn probes_for_subqueries_in_from(&self, select: &SelectArm) -> Vec<String> {
        let mut probes = Vec::new();
        for join in &select.from {
            let source = &self.tree.sources[join.source];
            let Some(subquery) = source.query else { continue };
            for inner_probe in self.probes_for_query(&self.tree.queries[subquery]) {
                let replacement = [(join.source, format!("({inner_probe})"))];
                let printer =
                    SqlPrinter { replaced_sources: &replacement, ..SqlPrinter::new(self.tree) };
                let sql = self.sql_up_to_where_clause(select, &printer);
                // Without this condition, an outer join would keep the rows that match no small group.
                probes.push(format!("{sql} AND {} IS NOT NULL", sql_first_column_of(source)));
            }
        }
        probes
    }

    /// Writes forms of a `SELECT` that keep only the rows for which a subquery among the results
    /// aggregates a small group.
    fn probes_for_subqueries_in_results(&self, select: &SelectArm) -> Vec<String> {
        let mut probes = Vec::new();
        for node in select.results.iter().flat_map(|output| output.expr.subexpressions()) {
            let ExprKind::Scalar(subquery) = node.op else { continue };
            for inner_probe in self.probes_for_query(&self.tree.queries[subquery]) {
                let sql = self.sql_up_to_where_clause(select, &SqlPrinter::new(self.tree));
                probes.push(format!("{sql} AND EXISTS ({inner_probe})"));
            }
        }
        probes
    }

    /// Prints a `SELECT` as far as the end of its `WHERE` clause, which is always there so that more
    /// conditions can follow. `from_printer` prints the `FROM` clause.
    fn sql_up_to_where_clause(&self, select: &SelectArm, from_printer: &SqlPrinter) -> String {
        let results = self.sql_result_list(select);
        let filter = self.sql_condition_or_true(select.filter.as_ref());
        format!("SELECT {results}{} WHERE {filter}", from_printer.joins_sql(select))
    }

    /// Prints the result columns of a `SELECT`, each with `AS` and its name.
    fn sql_result_list(&self, select: &SelectArm) -> String {
        let mut results = Vec::new();
        for output in &select.results {
            results.push(format!(
                "{} AS {}",
                self.tree.to_sql(&output.expr),
                quote_name(&output.name)
            ));
        }
        results.join(", ")
    }

    /// Prints a `WHERE` or `HAVING` condition so that `AND` can follow it, or `1` if there is none.
    fn sql_condition_or_true(&self, condition: Option<&Expr>) -> String {
        match condition {
            Some(condition) => SqlPrinter::new(self.tree).operand(condition),
            None => "1".into(),
        }
    }
}

/// For each aggregate other than `count` among the results of a `SELECT`, makes the call that counts
/// its values. So `avg(pay)` gives `count(pay)`, with the same `FILTER` and `OVER` clauses.
fn counts_of_aggregated_values(select: &SelectArm) -> Vec<Expr> {
    let mut counts = Vec::new();
    for node in select.results.iter().flat_map(|output| output.expr.subexpressions()) {
        let Some(call) = node.as_call() else { continue };
        let without_window = FunctionCall { window: None, ..call.clone() };
        let is_aggregate =
            Expr::new(ExprKind::Call(without_window.into()), node.args.clone()).is_aggregate();
        if call.name == "count" || !is_aggregate {
            continue;
        }
        let count = FunctionCall {
            name: "count".into(),
            is_distinct: false,
            order: Vec::new(),
            ..call.clone()
        };
        let first_argument = Vec::from_iter(node.args.first().cloned());
        counts.push(Expr::new(ExprKind::Call(count.into()), first_argument));
    }
    counts
}

/// Whether an expression is a function call with an `OVER` clause.
fn is_window_call(expr: &Expr) -> bool {
    expr.as_call().is_some_and(|call| call.window.is_some())
}

/// Writes the SQL condition that a count is above zero and below the smallest safe size of a group.
fn sql_count_is_too_small(count_sql: &str) -> String {
    format!("{count_sql} BETWEEN 1 AND {MIN_SAFE_GROUP_SIZE} - 1")
}

/// Writes the SQL name of the first column of a subquery in `FROM`, with the subquery's alias if it has
/// one.
fn sql_first_column_of(source: &RowSource) -> String {
    let first_column = source.columns.as_deref().and_then(|columns| columns.first());
    let column = first_column.map(|name| quote_name(name)).unwrap_or_default();
    if source.name.is_empty() { column } else { format!("{}.{column}", quote_name(&source.name)) }
}
