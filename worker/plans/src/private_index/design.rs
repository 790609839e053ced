//! What an index would consist of, where one is safe. `payoff` and `hash_join` say where one pays.

use std::collections::BTreeSet;

use shop_sql_sqlite::connection::ROW_COLLECTOR;
use shop_sql_syntax::{
    SqlPrinter,
    names::quote_name,
    tree::{ColumnRef, Expr, ExprKind, QueryId, QueryTree, SelectArm, SourceId},
};

use super::keys::{Alternatives, Key, KeyFinder, split_off_bounds};
use crate::{
    comparison::Comparison,
    editing::{keeps_unmatched_right_rows, position_in_from, selecting_conditions, sources_of},
    failure::{can_fail_or_reads_failing_result, has_failing_subquery},
    outer_rows::{OuterRows, RepeatedWork},
    planner::Planner,
    sampling::ROWID,
    steps::{Access, Loop, Plan},
};

/// An index that has yet to be built, and the place in the draft that will read it.
pub struct IndexDesign {
    /// The query that reads the indexed rows.
    pub query: QueryId,
    /// The position of the arm that does so.
    pub arm: usize,
    /// The sources whose rows are indexed: one source of that arm, or all of them.
    pub sources: Vec<SourceId>,
    /// The keys. Each list gets an index, and a row is found if any of those has it.
    pub alternatives: Alternatives,
    /// The conditions that a row must meet to be indexed.
    pub filter: Vec<Expr>,
    /// Conditions that can fail, and that SQLite would test on rows which the index skips. They are
    /// evaluated for every row while the index is filled, so that no error is hidden.
    pub tried_conditions: Vec<Expr>,
    /// The columns that the index holds, or `None` if it holds rowids.
    pub copied_columns: Option<Vec<CopiedColumn>>,
    /// Whether there are so few outer rows that only their matches need to be indexed. An index with
    /// bounds always has all the rows.
    pub has_few_outer_rows: bool,
    /// The order in which the arm's sources must be read. It is empty if SQLite may choose.
    pub order_of_loops: Vec<SourceId>,
    /// About how many rows a look-up finds.
    pub rows_per_look_up: f64,
    /// The estimated cost of building the index and of all its look-ups, in SQLite's instructions.
    pub cost: f64,
}

/// A column that an index holds a copy of.
#[derive(Clone)]
pub struct CopiedColumn {
    pub original: ColumnRef,
    /// The column's name in the copy.
    pub name: String,
    pub comparison: Comparison,
}

impl IndexDesign {
    /// Designs an index of rowids for some sources of an arm, with the keys `alternatives`. Returns
    /// `None` if it could hide an error. `access` is how SQLite now reads the first of those sources.
    pub fn find(
        finder: &KeyFinder,
        alternatives: Alternatives,
        query: QueryId,
        arm_position: usize,
        access: &Access,
    ) -> Option<Self> {
        let tree = &finder.planner.draft.tree;
        let arm = &tree.queries[query].arms[arm_position];
        let position = position_in_from(arm, finder.sources[0])?;
        let conditions = selecting_conditions(arm, position);
        let can_fail = |expr: &Expr| can_fail_or_reads_failing_result(tree, expr);
        let keys: Vec<&Key> = alternatives.iter().flatten().collect();
        let mut tried_conditions = Vec::new();
        for condition in conditions_tested_on_skipped_rows(finder, arm, &alternatives, access) {
            let is_key = keys.iter().any(|key| key.condition == *condition);
            if is_key || !can_fail(condition) {
                continue;
            }
            if !finder.reads_only_own_rows(condition) {
                return None;
            }
            tried_conditions.push(condition.clone());
        }
        // The filter would keep rows from whatever can fail, and a `RIGHT JOIN` needs all the rows.
        let can_filter = !has_failing_subquery(tree, finder.sources)
            && !arm.conditions().any(can_fail)
            && !keeps_unmatched_right_rows(&arm.from[position]);
        let own_conditions = conditions.into_iter().filter(|part| finder.reads_only_own_rows(part));
        let filter = if can_filter { own_conditions.cloned().collect() } else { Vec::new() };
        if finder.sources.len() > 1 && !can_filter {
            return None;
        }
        Some(Self {
            query,
            arm: arm_position,
            sources: finder.sources.to_vec(),
            alternatives,
            filter,
            tried_conditions,
            copied_columns: None,
            has_few_outer_rows: false,
            order_of_loops: Vec::new(),
            rows_per_look_up: 1.0,
            cost: 0.0,
        })
    }

    /// Returns the arm that reads the indexed rows.
    pub fn arm<'a>(&self, planner: &'a Planner) -> &'a SelectArm {
        &planner.draft.tree.queries[self.query].arms[self.arm]
    }

    /// Returns the index's two bounds, if it has them. It then has only one list of keys.
    pub fn bounds(&self) -> Option<&[Key; 2]> {
        split_off_bounds(&self.alternatives[0]).1
    }

    /// Returns whether one of SQLite's loops already finds the rows by their rowid, by a stored index on
    /// all the keys, or by an automatic index on any of them. An automatic index never serves bounds.
    pub fn is_served_by(&self, tree: &QueryTree, table_loop: &Loop) -> bool {
        if table_loop.is_full_scan() || table_loop.is_open_range {
            return false;
        }
        let is_used =
            |key: &Key| table_loop.key_columns.iter().any(|used| key.is_on_column(tree, used));
        match (&table_loop.access, &self.alternatives[..]) {
            (Access::AutomaticIndex, [keys]) if self.bounds().is_none() => keys.iter().any(is_used),
            (Access::AutomaticIndex, _) => false,
            (Access::Index { .. } | Access::Other, [keys]) => keys.iter().all(is_used),
            _ => true,
        }
    }

    /// Writes a subquery that counts the indexed sources' rows that meet some conditions.
    pub fn counting_sql<'a>(
        &self,
        planner: &Planner,
        conditions: impl IntoIterator<Item = &'a Expr>,
    ) -> String {
        let printer = planner.draft.printer();
        let sources: Vec<String> =
            self.sources.iter().map(|&source| printer.aliased_source_sql(source)).collect();
        let where_sql = planner.draft.where_sql(conditions);
        format!("(SELECT count(*) FROM {}{where_sql})", sources.join(" CROSS JOIN "))
    }

    /// Returns the sources that the keys' values come from.
    pub fn value_sources(&self) -> BTreeSet<SourceId> {
        self.alternatives.iter().flatten().flat_map(|key| sources_of(&key.value)).collect()
    }

    /// Finds the rows for each of which SQLite's `plan` reads the indexed rows.
    pub fn find_outer_rows<'a>(&self, planner: &'a Planner, plan: &Plan) -> Option<OuterRows<'a>> {
        let value_sources = self.value_sources();
        let work = RepeatedWork {
            query: self.query,
            source: Some(self.sources[0]),
            value_sources: &value_sources,
        };
        OuterRows::find(planner, plan, &work)
    }

    /// Writes the query that fills the index for `keys` with `columns`, or else with rowids.
    ///
    /// A single source is called `alias`. Under a fixed one, equal indexes have equal queries.
    pub fn filling_sql(
        &self,
        planner: &Planner,
        keys: &[Key],
        columns: Option<&[CopiedColumn]>,
        alias: &str,
    ) -> String {
        let draft = &planner.draft;
        let first_source = self.sources[0];
        let under_alias = |node: &Expr| {
            let ExprKind::Column(column) = &node.op else { return None };
            let name = quote_name(&column.written.name);
            (column.source == first_source).then(|| format!("{alias}.{name}"))
        };
        let printer = SqlPrinter { replace_expression: &under_alias, ..draft.printer() };

        let mut arguments: Vec<String> =
            keys.iter().map(|key| key.converted_sql(&printer.operand(&key.own))).collect();
        match columns {
            Some(columns) => arguments.extend(columns.iter().map(|copied| {
                printer.operand(&Expr::new(ExprKind::Column(copied.original.clone()), []))
            })),
            None => arguments.push(format!("{alias}.{ROWID}")),
        }
        arguments.extend(self.tried_conditions.iter().map(|condition| printer.operand(condition)));

        let first_sql = draft.printer().source_sql_named(first_source, alias);
        let mut sql = format!("SELECT {ROW_COLLECTOR}({}) FROM {first_sql}", arguments.join(", "));
        for &source in &self.sources[1..] {
            sql += &format!(" CROSS JOIN {}", printer.aliased_source_sql(source));
        }
        let filter: Vec<String> = self.filter.iter().map(|part| printer.operand(part)).collect();
        if !filter.is_empty() {
            sql += &format!(" WHERE {}", filter.join(" AND "));
        }
        sql
    }
}

/// Lists the conditions of an arm that SQLite might test on rows which fail the keys.
fn conditions_tested_on_skipped_rows<'a>(
    finder: &KeyFinder,
    arm: &'a SelectArm,
    alternatives: &[Vec<Key>],
    access: &Access,
) -> Vec<&'a Expr> {
    let mut conditions: Vec<&Expr> = arm.conditions().collect();
    // SQLite tests the conditions on a single table in their order, so those after the last key meet
    // only the matching rows anyway. It tests a condition earlier if it can move it into a subquery, or
    // if an index has the condition's columns but not all the others.
    let keeps_order = finder.planner.draft.stored_table(finder.sources[0]).is_some()
        && matches!(access, Access::Table | Access::Index { is_covering: true, .. });
    if let ([_], [keys], true) = (&arm.from[..], alternatives, keeps_order) {
        let is_key = |condition: &&Expr| keys.iter().any(|key| key.condition == **condition);
        conditions.truncate(conditions.iter().rposition(is_key).unwrap_or(conditions.len()));
    }
    conditions
}
