//! Finds the queries whose rows may be read only in part, where SQLite can give them one by one.

use shop_sql_syntax::tree::{QueryId, QueryTree};

use crate::{
    editing::has_window,
    planner::{Demand, Planner},
};

/// How many of a query's rows are read.
#[derive(PartialEq)]
pub enum RowsRead {
    All,
    /// A page of rows, and those that the server reads ahead.
    Page,
    /// As many as a `LIMIT` asks for, in the query itself or around it.
    UpToLimit,
}

/// Returns how many of a query's rows are read, if the query itself sorts nothing.
pub fn rows_read_of(planner: &Planner, query: QueryId) -> RowsRead {
    let tree = &planner.draft.tree;
    if !tree.queries[query].limit.is_empty() {
        return RowsRead::UpToLimit;
    }
    if query == planner.draft.root_id() && planner.options.demand == Demand::FirstRows {
        return RowsRead::Page;
    }
    match query_that_passes_rows_on(tree, query) {
        Some(outer) => rows_read_of(planner, outer),
        None => RowsRead::All,
    }
}

/// Returns the query that reads only `inner`, and gives a row as soon as it has read one.
fn query_that_passes_rows_on(tree: &QueryTree, inner: QueryId) -> Option<QueryId> {
    tree.queries.iter().position(|query| {
        let [arm] = &query.arms[..] else { return false };
        let [join] = &arm.from[..] else { return false };
        tree.sources[join.source].query == Some(inner)
            && query.order.is_empty()
            && !arm.is_grouped()
            && !tree.expressions(query).any(has_window)
    })
}
