//! The check `odd-join`: a join without a condition, on the wrong key or on half of one, and a
//! `LEFT JOIN` whose unmatched rows are dropped or counted.
//!
//! ```sql
//! -- Every order meets every customer.
//! SELECT * FROM orders, customers;
//! -- The foreign key is o.customer_id.
//! SELECT * FROM orders o JOIN customers c ON c.id = o.id;
//! -- WHERE drops the customers without an order, whom the LEFT JOIN was meant to keep.
//! SELECT * FROM customers c LEFT JOIN orders o ON o.customer_id = c.id WHERE o.status = 'paid';
//! ```

mod key_pairs;
mod left_join;
mod missing_condition;
mod wrong_key;

use shop_sql_syntax::tree::JoinKind;

use super::{context::CheckContext, keys::equality_conditions};

/// A join of more tables than this is not examined, since that takes time for each pair of its
/// tables.
const MAX_JOINED_TABLES: usize = 16;

/// Warns of joins that have no condition or the wrong one, and of `LEFT JOIN`s whose unmatched rows
/// are dropped or counted.
pub fn check_joins(context: &CheckContext) {
    for scope in &context.sites.selects {
        let joins = &scope.select.from;
        if !(2..=MAX_JOINED_TABLES).contains(&joins.len()) {
            continue;
        }
        missing_condition::check_missing_join_condition(context, scope);
        for equality in equality_conditions(scope.select) {
            wrong_key::check_join_columns(context, scope, &equality);
        }
        for join in joins.iter().filter(|join| join.is_natural) {
            wrong_key::check_natural_join(context, scope, join);
        }
        for join in joins.iter().filter(|join| join.kind == JoinKind::Left) {
            left_join::check_left_join(context, scope, join);
        }
    }
}
