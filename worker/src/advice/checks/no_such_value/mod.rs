//! The check `no-such-value`: a query that looks for a value which no row holds in that form.
//!
//! ```sql
//! -- The rows say 'shipped'.
//! SELECT * FROM orders WHERE status = 'Shipped';
//! -- The JSON key is 'colour', so this is always NULL.
//! SELECT details ->> '$.color' FROM products;
//! -- Misses 'Émile', because LIKE ignores the case of ASCII letters only.
//! SELECT * FROM customers WHERE name LIKE 'émile%';
//! ```

mod absent_value;
mod always_null;
mod letter_case;
mod non_ascii;
mod one_column;

use super::context::CheckContext;

/// Warns where a query looks for a value that no row holds in that spelling, or uses a column or a
/// JSON path that is always NULL.
pub fn check_absent_values(context: &CheckContext) {
    for site in context.sites_without_warning() {
        always_null::check_always_null(context, site);
        non_ascii::check_ascii_only_case_folding(context, site);
        non_ascii::check_full_text_miss(context, site);
        absent_value::check_compared_constants(context, site);
        letter_case::check_compared_letter_case(context, site);
        letter_case::check_grouped_letter_case(context, site);
    }
}
