//! Finds the `WITH` clauses that must be printed as such. A tree has a copy of a clause's query for
//! each use, which is otherwise printed as a subquery.

use std::collections::{BTreeMap, HashMap};

use shop_sql_syntax::{
    SqlPrinter,
    tree::{QueryId, QueryTree, SourceId},
};

use crate::editing::{queries_in_use, sources_of_query};

/// A `WITH` clause that is recursive, says `MATERIALIZED`, is used more than once, or is in a statement
/// with a `VALUES` list. SQLite compiles such a list in another way after a `WITH`.
pub struct WithClause {
    /// Whether the clause says `MATERIALIZED`.
    pub is_materialized: bool,
    /// Whether the clause is used more than once. SQLite then computes it only once.
    pub is_shared: bool,
}

/// The clauses by their queries, and the name that is printed for each source that reads one.
type ClausesAndSources = (BTreeMap<QueryId, WithClause>, Vec<(SourceId, String)>);

/// Finds the clauses, and makes all uses of one clause refer to one query. Fails if such a clause
/// reads a column of a query around it, since it could not be moved to the statement's start.
pub fn find_with_clauses(tree: &mut QueryTree) -> Option<ClausesAndSources> {
    merge_copies_of_clauses(tree);
    let mut uses: BTreeMap<QueryId, Vec<SourceId>> = BTreeMap::new();
    for query in queries_in_use(tree) {
        for source in sources_of_query(&tree.queries[query]) {
            if let Some(read) = tree.sources[source].query {
                uses.entry(read).or_default().push(source);
            }
        }
    }
    let has_values =
        tree.queries.iter().flat_map(|query| &query.arms).any(|arm| arm.values_row.is_some());
    let mut clauses = BTreeMap::new();
    let mut replaced_sources = Vec::new();
    for (query, sources) in uses {
        // SQLite allows a recursive use only directly in a `FROM` clause of the clause's own query.
        let recursive_uses: Vec<SourceId> = sources_of_query(&tree.queries[query])
            .filter(|&source| tree.sources[source].is_with_clause)
            .filter(|&source| tree.sources[source].query.is_none())
            .collect();
        let is_materialized = tree.sources[sources[0]].is_materialized == Some(true);
        let is_shared = sources.len() > 1;
        let is_beside_values = has_values && tree.sources[sources[0]].is_with_clause;
        if recursive_uses.is_empty() && !is_materialized && !is_shared && !is_beside_values {
            continue;
        }
        if !tree.outer_columns(&tree.queries[query]).is_empty() {
            return None;
        }
        clauses.insert(query, WithClause { is_materialized, is_shared });
        for source in sources.into_iter().chain(recursive_uses) {
            replaced_sources.push((source, with_clause_name(query)));
        }
    }
    Some((clauses, replaced_sources))
}

/// Makes the uses of `WITH` clauses that have the same SQL refer to one query, unless a clause is
/// correlated or says `NOT MATERIALIZED`.
fn merge_copies_of_clauses(tree: &mut QueryTree) {
    let mut query_by_sql: HashMap<(String, Option<bool>), QueryId> = HashMap::new();
    for id in 0..tree.sources.len() {
        let source = &tree.sources[id];
        let Some(query) = source.query.filter(|_| source.is_with_clause) else { continue };
        let is_correlated = !tree.outer_columns(&tree.queries[query]).is_empty();
        if is_correlated || source.is_materialized == Some(false) {
            continue;
        }
        let sql = SqlPrinter::new(tree).source_sql(id);
        let merged = *query_by_sql.entry((sql, source.is_materialized)).or_insert(query);
        tree.sources[id].query = Some(merged);
    }
}

/// Returns the name under which a draft prints the `WITH` clause with this query.
pub fn with_clause_name(query: QueryId) -> String {
    format!("shop_sql_with_{query}")
}
