//! Finds weeks that are cut wrongly.
//!
//! ```sql
//! -- 2025-12-29 is in week 1 of 2026, and joins the first week of 2025.
//! SELECT strftime('%Y-%V', day), count(*) FROM sales GROUP BY 1;
//! -- The week of New Year becomes two.
//! SELECT strftime('%Y-%W', day), count(*) FROM sales GROUP BY 1;
//! -- A Monday goes to the week before.
//! SELECT date(day, 'weekday 1', '-7 days'), count(*) FROM sales GROUP BY 1;
//! ```

use std::ptr;

use shop_sql_syntax::{names::string_literal, tree::Expr};

use crate::advice::checks::{
    check_names::TIME_CHECK,
    context::{CheckContext, suggest_replacement},
    probe_sql::short_literal_sql,
    probes::ProbeResult,
    sites::ExprSite,
    values::time_argument_index,
};

/// Warns of a call of a date function that puts some day into the wrong week.
pub fn check_weeks(context: &CheckContext, site: &ExprSite) {
    let Some(time_index) = time_argument_index(site.expr) else { return };
    check_step_back_to_weekday(context, site, time_index);
    let Some(format) = format_of(context, site.expr) else { return };
    // A format that also names the day labels days, and not weeks.
    if ["%d", "%e", "%j", "%F"].iter().any(|code| format.contains(code)) {
        return;
    }
    let has_calendar_week = format.contains("%W") || format.contains("%U");
    if format.contains("%Y") && (format.contains("%V") || is_beside_iso_week(context, site)) {
        let cause = "pairs the calendar's year %Y with the ISO week %V, whose year is %G";
        warn_if_some_day_moves(context, site, cause, &format.replace("%Y", "%G"));
    } else if format.contains("%G") && has_calendar_week {
        let cause = "pairs the ISO year %G with a week of the calendar's year, and not with %V";
        warn_if_some_day_moves(
            context,
            site,
            cause,
            &format.replace("%W", "%V").replace("%U", "%V"),
        );
    } else if format.contains("%Y") && has_calendar_week && !format.contains("%m") {
        check_week_split_at_new_year(context, site, &format);
    }
}

/// Returns the constant format of a call of `strftime`.
fn format_of(context: &CheckContext, call: &Expr) -> Option<String> {
    if call.is_call_of(&["strftime"]) { context.constant_text(call.args.first()?) } else { None }
}

/// Whether a call of `strftime` labels a week together with another that gives the ISO week of the
/// same time: in one expression, or in a `SELECT` that groups by that week.
fn is_beside_iso_week(context: &CheckContext, site: &ExprSite) -> bool {
    let gives_week_alone = |node: &Expr| {
        format_of(context, node)
            .is_some_and(|format| format.contains("%V") && !format.contains("%G"))
            && node.args[1..] == site.expr.args[1..]
    };
    let mut terms = site.scope.select.groups.iter().chain([site.outermost_expr()]);
    terms.any(|term| term.subexpressions().any(gives_week_alone))
}

/// Prints the call of `strftime` at `site` with another format.
fn with_format(context: &CheckContext, site: &ExprSite, format: &str) -> String {
    context.sql_replacing(site.expr, &[(&site.expr.args[0], string_literal(format))])
}

/// Warns if the call of `strftime` at `site` labels some row otherwise than `right_format` does.
fn warn_if_some_day_moves(
    context: &CheckContext,
    site: &ExprSite,
    cause: &str,
    right_format: &str,
) {
    let fixed = with_format(context, site, right_format);
    warn_if_some_row_differs(context, site, &site.expr.args[1], cause, &fixed);
}

/// Probes for a row for which the call at `site` differs from `fixed`, and warns with its `time`.
fn warn_if_some_row_differs(
    context: &CheckContext,
    site: &ExprSite,
    time: &Expr,
    cause: &str,
    fixed: &str,
) {
    let as_written = context.sql_of(site.expr);
    let example = format!(
        "{} || ' for ' || {}",
        short_literal_sql(&as_written),
        short_literal_sql(&context.sql_of(time))
    );
    let evidence = match context.find_example(site, &example, &format!("{as_written} <> {fixed}")) {
        ProbeResult::Found(example) => format!("{cause}. So it gives {example}"),
        ProbeResult::OutOfBudget => cause.into(),
        ProbeResult::NotFound => return,
    };
    context.warn_unless_result_is_same(TIME_CHECK, site.expr, &evidence, fixed);
}

/// Warns of `'weekday 1', '-7 days'` in either order. `weekday` leaves a day that is that weekday
/// where it is, so such a day goes back a whole week.
fn check_step_back_to_weekday(context: &CheckContext, site: &ExprSite, time_index: usize) {
    let [time, .., first, second] = &site.expr.args[time_index..] else { return };
    let (Some(first_text), Some(second_text)) =
        (context.constant_text(first), context.constant_text(second))
    else {
        return;
    };
    let is_week_back = |text: &str| text == "-7 days" || text == "-7 day";
    let weekday = if first_text.starts_with("weekday ") && is_week_back(&second_text) {
        first
    } else if is_week_back(&first_text) && second_text.starts_with("weekday ") {
        second
    } else {
        return;
    };
    // From 'now', the query may well mean the last such day before today.
    if time.columns().next().is_none() {
        return;
    }
    let modifiers = [(first, "'-6 days'".into()), (second, context.sql_of(weekday))];
    let fixed = context.sql_replacing(site.expr, &modifiers);
    let cause = "puts the first day of each week into the week before";
    warn_if_some_row_differs(context, site, time, cause, &fixed);
}

/// Warns of groups by `%Y` and `%W` or `%U`, if the rows of one week fall on both sides of New Year.
fn check_week_split_at_new_year(context: &CheckContext, site: &ExprSite, format: &str) {
    let select = site.scope.select;
    let is_group = select.groups.iter().any(|term| term.without_alias() == site.expr);
    let is_passed_on = !ptr::eq(site.scope.query, context.tree.root()) && site.parent.is_none();
    if !(is_group || is_passed_on) || context.probes.is_exhausted() {
        return;
    }
    let time = context.sql_list(&site.expr.args[1..]);
    let first_weekday = if format.contains("%U") { 0 } else { 1 };
    let week_start = format!("date({time}, '-6 days', 'weekday {first_weekday}')");
    let label = context.sql_of(site.expr);
    let probe = format!(
        "SELECT {week_start} || ' into ' || quote(min({label})) || ' and ' || quote(max({label})){} \
        AND strftime('%m-%d', {time}) NOT BETWEEN '01-07' AND '12-25' \
        GROUP BY {week_start} HAVING min({label}) <> max({label}) LIMIT 1",
        context.row_source_sql(select)
    );
    if let ProbeResult::Found(split) = context.probe_in_scope(&site.scope, &probe) {
        let evidence = format!("cuts the week of {split}");
        let fix = format!(
            "That is right only if a week should end with its year. {}",
            suggest_replacement(&week_start)
        );
        context.warn(TIME_CHECK, site.expr, &evidence, &fix);
    }
}
