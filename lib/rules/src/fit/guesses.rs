//! Finds a rule that would go by a collation or a type that only the database's own program has, and so could
//! show what it is meant to withhold.

use std::collections::HashSet;

use shop_sql_sqlite::{catalog::Kind, reserved::RESERVED_SCHEMA};
use shop_sql_syntax::{
    Use, create,
    names::quote,
    tree::{Expr, Op, QueryId, Tree},
};

use crate::plan::{Expand, Relations, query_name};

/// Why the rule in `query` cannot be trusted, if it, or a view or a generated column that it reads, rests on a guess.
pub fn guess_behind(relations: Relations, query: &str) -> Option<String> {
    let mut pending = vec![(query.to_owned(), None::<String>)];
    let mut seen = HashSet::new();
    while let Some((query, generated)) =
        pending.pop().filter(|_| relations.connection.has_foreign_columns())
    {
        let Ok(tree) = relations.tree(&query, Expand::AllViews) else {
            return Some("the server cannot tell what it compares. Write it more plainly.".into());
        };
        for found in tree.uses() {
            let definition = generated.as_deref().or(view_around(&tree, found.query));
            // What the rule's own view selects would show without the rule too.
            if definition.is_some_and(|view| view.starts_with(&query_name(""))) {
                continue;
            }
            if let Some(guess) = guess_in(relations, &tree, &found, definition.is_some()) {
                let reading = definition.map(|name| {
                    format!("the rule reads {name}, and has to spell out its definition. There, ")
                });
                return Some(reading.unwrap_or_default() + &guess);
            }
        }
        for column in tree.needed() {
            let table = tree.sources[column.source]
                .table
                .as_ref()
                .and_then(|table| relations.catalog.find(&table.name));
            let Some(table) = table.filter(|table| table.kind == Kind::Table) else { continue };
            for (name, expression) in create::Table::of(&table.sql).computed_on_reading() {
                if name == tree.name_of(column) && seen.insert((&table.name, name.clone())) {
                    pending.push((
                        format!(
                            "SELECT 1 FROM {RESERVED_SCHEMA}.{} WHERE {expression}",
                            quote(&table.name)
                        ),
                        Some(name),
                    ));
                }
            }
        }
    }
    None
}

/// The view that the rule itself names, and whose definition holds this query.
fn view_around(tree: &Tree, query: QueryId) -> Option<&str> {
    let views =
        tree.sources.iter().filter(|source| !source.is_in_view && tree.queries[query].is_in_view);
    let mut named = views.filter_map(|source| Some((source.query?, &source.table.as_ref()?.name)));
    named.find(|(last, _)| query <= *last).map(|(_, name)| name.as_str())
}

fn guess_in(relations: Relations, tree: &Tree, found: &Use, is_stored: bool) -> Option<String> {
    let (table, name) =
        (&tree.sources[found.column.source].table.as_ref()?.name, tree.name_of(found.column));
    let tests_for_null = |by: &Expr| matches!(by.op, Op::Infix("IS" | "IS NOT")) && !by.compares();
    let ignores_the_value =
        found.by.is_some_and(|by| tests_for_null(by) || by.calls(&["pseudonym", "redact"]));
    if relations.connection.may_be_encoded(table, name) && !ignores_the_value {
        return Some(format!(
            "{name} has a type whose values only the database's own program can decode, so no rule can go by them. \
             Hide the column, or use another."
        ));
    }
    let collation = relations.connection.foreign_collation(table, name)?;
    let compares =
        |by: &Expr| by.compares() || matches!(by.op, Op::Row | Op::Case { has_base: true });
    let may_keep_the_collation = |by: &Expr| {
        matches!(by.op, Op::Cast(_) | Op::Prefix("+"))
            || by.calls(&["min", "max", "nullif"])
            || by.call().is_some_and(|call| {
                call.is_distinct || call.window.is_some() || !call.order.is_empty()
            })
    };
    let states_another = |by: &Expr| {
        let deciding = if matches!(by.op, Op::Infix(_)) { 2 } else { 1 };
        by.compares() && by.args[..deciding].iter().any(|side| matches!(side.op, Op::Collate(_)))
    };
    // The policy's author cannot add COLLATE to a stored definition, and an order alone lets no row through.
    let query = &tree.queries[found.query];
    let only_sorts = query.limit.is_empty()
        && matches!(&query.arms[..], [only] if !only.is_distinct && only.groups.is_empty());
    let is_compared = found.by.map_or(!(is_stored && only_sorts), |by| {
        (compares(by) || may_keep_the_collation(by)) && !states_another(by)
    });
    is_compared.then(|| {
        format!(
            "{name} has the collation {collation}, which only the database's own program has. Say how to compare it: \
             write {name} COLLATE BINARY or {name} COLLATE NOCASE."
        )
    })
}
