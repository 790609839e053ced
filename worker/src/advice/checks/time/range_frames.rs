//! Finds a window's `RANGE` frame that counts over text. SQLite can measure a distance only between
//! numbers, so over text such a frame holds just the rows that tie with the current one.
//!
//! ```sql
//! -- Each day's own total, and not that of seven days.
//! SELECT sum(amount) OVER (ORDER BY day RANGE 6 PRECEDING) FROM sales;
//! ```

use shop_sql_messages::replies::ColumnEncodingKind;
use shop_sql_syntax::tree::Expr;

use crate::advice::{
    checks::{
        check_names::TIME_CHECK, context::CheckContext, sites::ExprSite, values::range_frame_order,
    },
    stored_as::ValueKind,
};

/// Warns of a call of a window function whose `RANGE` frame has a distance, and is sorted by text.
pub fn check_range_frame(context: &CheckContext, site: &ExprSite) {
    let Some(order) = range_frame_order(site.expr) else { return };
    let cause = "has a RANGE over text, where SQLite takes in only the rows that tie";
    let (number, unit) = if let Some(reading) = reading_as_number(context, order) {
        reading
    } else if context.value_kind(order) == ValueKind::Text {
        let fix =
            "Sort the window by a number, such as julianday(x) for days, or year * 12 + month.";
        context.warn(TIME_CHECK, site.expr, cause, fix);
        return;
    } else {
        return;
    };
    let fixed = context.sql_replacing(site.expr, &[(order, number)]);
    context.warn_unless_result_is_same(TIME_CHECK, site.expr, &format!("{cause}{unit}"), &fixed);
}

/// If `order` gives dates or numbers as text, returns the SQL that makes numbers of them, and the
/// words that say what those count.
fn reading_as_number(context: &CheckContext, order: &Expr) -> Option<(String, &'static str)> {
    let in_days = |time: &str| {
        Some((format!("julianday({time})"), ". julianday() counts days, and unixepoch() seconds"))
    };
    if context.value_kind(order).is_date_or_time() || order.is_call_of(&["strptime"]) {
        return in_days(&context.sql_of(order));
    }
    let converted = |kind| context.storage_of_kind(order, kind, &context.operand_sql(order))?.sql;
    match converted(ColumnEncodingKind::DateText) {
        Some(time) => in_days(&time),
        None => Some((converted(ColumnEncodingKind::NumberText)?, "")),
    }
}
