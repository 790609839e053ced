//! Finds a `rowid`, `oid` or `_rowid_` that could mean something else on the copy, or behind a gate.
//!
//! Where no table of a query has a column of such a name, SQLite takes the name for a rowid before it looks in the outer
//! query. So in `EXISTS (SELECT 1 FROM mine WHERE org = oid)`, `oid` is the outer table's column only for as long as
//! `mine` has no rowid. The copy gives one to a view with rules, and a stand-in takes a table's away.

use shop_sql_sqlite::catalog::Kind;
use shop_sql_syntax::tree::Tree;

use super::{data::Entry, relations::Relations, rule_sql::is_plain};

/// A name that SQLite could take for the rowid of `table`.
pub struct DoubtfulRowid {
    pub name: String,
    pub table: String,
}

/// The first name in `tree` whose meaning depends on a rowid that hiding can add or remove.
pub fn doubtful_rowid(relations: Relations, tree: &Tree) -> Option<DoubtfulRowid> {
    for candidate in &tree.rowid_candidates {
        let Some(table) = &tree.sources[candidate.source].table else { continue };
        let Some(entry) = relations.plan.entry(&table.name) else { continue };
        if is_plain(table) && may_gain_or_lose_rowid(relations, entry) {
            return Some(DoubtfulRowid { name: candidate.name.clone(), table: entry.name.clone() });
        }
    }
    None
}

fn may_gain_or_lose_rowid(relations: Relations, entry: &Entry) -> bool {
    if entry.restriction().is_some() {
        return true;
    }
    // A sealer copies a table without its primary key if the rows violate that key, and the copy then has a rowid.
    entry.kind == Kind::Table
        && relations.catalog.find(&entry.name).is_some_and(|table| table.has_option("WITHOUT"))
}
