//! The columns by which rules look rows up in other tables. Without an index in the copy, each row of one table would
//! cost a scan of the other.

use std::collections::BTreeSet;

use shop_sql_rules::plan::{Expand, Relations};
use shop_sql_syntax::{
    Use,
    tree::{Op, Role},
};

/// Each an entry's name and a column's.
pub fn looked_up_columns(relations: Relations) -> BTreeSet<(String, String)> {
    let mut found = BTreeSet::new();
    for entry in relations
        .plan
        .shown()
        .filter(|entry| entry.restriction().is_some() && !entry.reads.is_empty())
    {
        for tree in
            entry.queries().filter_map(|query| relations.tree(&query, Expand::PlainViews).ok())
        {
            let is_a_lookup = |used: &Use| {
                let query = &tree.queries[used.query];
                let is_outer = |column: &shop_sql_syntax::tree::Column| {
                    !query.sources.contains(&column.source)
                };
                query.role != Role::Statement
                    && query.sources.contains(&used.column.source)
                    && used.by.is_some_and(|by| {
                        matches!(by.op, Op::Infix("=" | "IS")) && by.columns().any(is_outer)
                    })
            };
            for Use { column, .. } in tree.uses().into_iter().filter(is_a_lookup) {
                let other =
                    relations.seen(&tree, column).filter(|other| other.restriction().is_some());
                found.extend(
                    other.map(|other| (other.name.clone(), tree.name_of(column).to_owned())),
                );
            }
        }
    }
    found
}
