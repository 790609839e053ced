//! The check `odd-join`: a join without a condition, on the wrong key or on half of one, on an id
//! with two spellings or without a generic relation's type, and a `LEFT JOIN` whose unmatched rows
//! are dropped or counted.
//!
//! ```sql
//! -- Every order meets every customer.
//! SELECT * FROM orders, customers;
//! -- The foreign key is o.customer_id.
//! SELECT * FROM orders o JOIN customers c ON c.id = o.id;
//! -- WHERE drops the customers without an order, whom the LEFT JOIN was meant to keep.
//! SELECT * FROM customers c LEFT JOIN orders o ON o.customer_id = c.id WHERE o.status = 'paid';
//! ```

mod different_things;
mod generic_relation;
mod key_pairs;
mod left_join;
mod missing_condition;
mod two_spellings;
mod wrong_key;

use shop_sql_syntax::tree::JoinKind;

use self::key_pairs::ColumnJoin;
use super::{context::CheckContext, keys::equality_conditions};

/// A join of more tables than this is not examined, since that takes time for each pair of its
/// tables.
const MAX_JOINED_TABLES: usize = 16;
/// The most equalities of two columns that are examined in one `SELECT`, counted from both sides.
const MAX_EXAMINED_EQUALITIES: usize = 64;

/// Warns of joins that have no condition or the wrong one, and of `LEFT JOIN`s whose unmatched rows
/// are dropped or counted.
pub fn check_joins(context: &CheckContext) {
    for scope in &context.sites.selects {
        let joins = &scope.select.from;
        // A subquery of one table may be joined to a table of the outer query.
        let fewest_tables = if scope.outer_site.is_some() { 1 } else { 2 };
        if !(fewest_tables..=MAX_JOINED_TABLES).contains(&joins.len()) {
            continue;
        }
        if joins.len() > 1 {
            missing_condition::check_missing_join_condition(context, scope);
        }
        let column_joins = equality_conditions(scope.select)
            .filter_map(|equality| ColumnJoin::from_equality(context, equality));
        for join in column_joins.take(MAX_EXAMINED_EQUALITIES) {
            wrong_key::check_join_columns(context, scope, &join);
            generic_relation::check_generic_relation(context, scope, &join);
            two_spellings::check_spellings(context, scope, &join);
        }
        for join in joins.iter().filter(|join| join.is_natural) {
            wrong_key::check_natural_join(context, scope, join);
        }
        for join in joins.iter().filter(|join| join.kind == JoinKind::Left) {
            left_join::check_left_join(context, scope, join);
        }
    }
}
