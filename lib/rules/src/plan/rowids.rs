//! Finds a `rowid`, `oid` or `_rowid_` that could mean something else on the copy, or behind a
//! filtering table.
//!
//! Where no table of a query has a column of such a name, SQLite takes the name for a rowid before
//! it looks in the outer query. So in `EXISTS (SELECT 1 FROM mine WHERE org = oid)`, `oid` is the
//! outer table's column only for as long as `mine` has no rowid. The copy gives one to a view with
//! rules, and a stand-in takes a table's away.

use shop_sql_sqlite::catalog::ObjectKind;
use shop_sql_syntax::tree::QueryTree;

use super::{entry::PlanEntry, resolver::RuleResolver, rule_sql::means_agents_table};

/// A name in a rule or a view that SQLite could take either for a column or for a table's rowid.
pub struct AmbiguousRowidName {
    /// The name as the query writes it: `rowid`, `oid` or `_rowid_`.
    pub name: String,
    /// The table or view whose rowid the name could mean.
    pub table: String,
}

/// Finds the first name in `tree` whose meaning depends on a rowid that hiding can add or remove.
pub fn find_ambiguous_rowid(
    resolver: RuleResolver,
    tree: &QueryTree,
) -> Option<AmbiguousRowidName> {
    for candidate in &tree.rowid_candidates {
        let Some(table) = &tree.sources[candidate.source].table else { continue };
        let Some(entry) = resolver.plan.entry(&table.name) else { continue };
        if means_agents_table(table) && may_gain_or_lose_rowid(resolver, entry) {
            let name = candidate.name.clone();
            return Some(AmbiguousRowidName { name, table: entry.name.clone() });
        }
    }
    None
}

/// Whether hiding could give a rowid to a table or view that has none, or take its rowid away.
fn may_gain_or_lose_rowid(resolver: RuleResolver, entry: &PlanEntry) -> bool {
    if entry.restriction().is_some() {
        return true;
    }
    // A sealer copies a table without its primary key if the rows violate that key, and the copy
    // then has a rowid.
    entry.kind == ObjectKind::Table
        && resolver.catalog.find(&entry.name).is_some_and(|table| table.has_option("WITHOUT"))
}
