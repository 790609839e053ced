//! The check `time`: dates are text to SQLite, so they compare and compute in ways that a calendar
//! does not.
//!
//! ```sql
//! -- Misses '2026-03-31 09:00:00', which sorts after '2026-03-31'.
//! SELECT * FROM orders WHERE created_at <= '2026-03-31';
//! -- Subtracts only the years.
//! SELECT shipped_at - created_at FROM orders;
//! -- Gives the text 'YYYY-MM'.
//! SELECT strftime('YYYY-MM', created_at) FROM orders;
//! ```

mod comparisons;
mod computations;
mod lost_times;
mod range_frames;
mod weeks;

use super::context::CheckContext;

/// Warns where a query compares, subtracts, casts or formats dates in a way that SQLite gets wrong.
pub fn check_dates_and_times(context: &CheckContext) {
    for site in context.sites_without_warning() {
        comparisons::check_date_comparison(context, site);
        computations::check_difference_of_other_dates(context, site);
        computations::check_date_arithmetic(context, site);
        computations::check_cast_to_date(context, site);
        computations::check_strftime_format(context, site);
        if !context.has_warning_about(site.expr) {
            lost_times::check_lost_times(context, site);
            weeks::check_weeks(context, site);
            range_frames::check_range_frame(context, site);
        }
    }
}
