//! Finds a date function or a `strptime` that gives NULL, and tells why: a modifier or a format code
//! that SQLite lacks, or a value that the function cannot read.

use shop_sql_messages::replies::ColumnEncodingKind;
use shop_sql_syntax::tree::Expr;

use crate::advice::{
    checks::{
        check_names::TIME_CHECK,
        context::{CheckContext, suggest_replacement},
        lost_values::{LossTest, LostValue, LostValues, describe_cure},
        probe_sql::short_literal_sql,
        probes::ProbeResult,
        readings::OtherReading,
        sites::ExprSite,
        values::{is_time_unit_modifier, time_argument_index},
    },
    stored_as::missing_marker_list_sql,
};

/// A time that every date function reads, on which a modifier or a format is tried.
const VALID_TIME: &str = "'2000-01-01'";
/// The start of the year 1 as a Julian day. A number below it is not meant as one.
const FIRST_JULIAN_DAY: &str = "1721425.5";
/// The letters that may follow `%` in a format of `strftime`.
const FORMAT_CODES: &str = "deFfGgHIjJklmMpPRsSTUuVwWYy%";
/// The units of a modifier such as `'-7 days'`.
const COMMON_UNITS: [&str; 6] = ["second", "minute", "hour", "day", "month", "year"];
/// The fix for a modifier that SQLite lacks.
const MODIFIER_ADVICE: &str = "Modifiers are like '-7 days', '+1 month', 'start of month' and \
    'weekday 0', and there is none for weeks or quarters, which date_trunc(unit, x) has. For the \
    Monday of a week, write: '-6 days', 'weekday 1'";

/// Warns of a call of a date function or of `strptime` that loses its time.
pub fn check_lost_times(context: &CheckContext, site: &ExprSite) {
    if site.expr.is_call_of(&["strptime"]) && site.expr.args.len() == 2 {
        check_strptime(context, site);
    } else if let Some(time_index) = time_argument_index(site.expr) {
        if site.expr.is_call_of(&["strftime"]) {
            check_format_codes(context, site.expr);
        }
        for modifier in &site.expr.args[time_index + 1..] {
            check_modifier(context, site, modifier);
        }
        if !context.has_warning_about(site.expr) {
            check_time_argument(context, site, time_index);
        }
    }
}

/// Warns of a code in the format of `strftime` that SQLite lacks, such as `%b`.
fn check_format_codes(context: &CheckContext, call: &Expr) {
    let Some(format) = context.constant_text(&call.args[0]) else { return };
    let mut characters = format.chars();
    while characters.any(|character| character == '%') {
        let code = characters.next().unwrap_or(' ');
        if FORMAT_CODES.contains(code) {
            continue;
        }
        let on_valid_time = format!("strftime({}, {VALID_TIME})", context.sql_of(&call.args[0]));
        if context.probes.first_value(&format!("SELECT 1 WHERE {on_valid_time} IS NULL")).is_found()
        {
            let evidence = format!("gives NULL, since SQLite lacks the format code %{code}");
            let fix = "Its codes give numbers, as %Y, %m, %d, %H, %M and %w do. There is none for a \
                quarter, or for the name of a month or a day.";
            context.warn(TIME_CHECK, call, &evidence, fix);
        }
        return;
    }
}

/// Whether a modifier is one of the commonest, which SQLite is known to have.
fn is_common_modifier(modifier: &str) -> bool {
    match modifier.split(' ').collect::<Vec<_>>()[..] {
        ["localtime" | "utc"] | ["start", "of", "day" | "month" | "year"] => true,
        ["weekday", day] => day.parse().is_ok_and(|day: u8| day < 7),
        [count, unit] => {
            count.parse::<i16>().is_ok()
                && COMMON_UNITS.contains(&unit.strip_suffix('s').unwrap_or(unit))
        }
        _ => false,
    }
}

/// Warns if a modifier makes even a valid time NULL. A modifier may be computed for each row.
fn check_modifier(context: &CheckContext, site: &ExprSite, modifier: &Expr) {
    let constant = context.constant_text(modifier);
    if is_time_unit_modifier(modifier) || constant.as_deref().is_some_and(is_common_modifier) {
        return;
    }
    let sql = context.operand_sql(modifier);
    let is_unknown = format!("{sql} IS NOT NULL AND julianday({VALID_TIME}, {sql}) IS NULL");
    let literal = short_literal_sql(&sql);
    let example = if modifier.columns().next().is_none() {
        context.probes.first_value(&format!("SELECT {literal} WHERE {is_unknown}"))
    } else {
        context.find_example(site, &literal, &is_unknown)
    };
    if let ProbeResult::Found(unknown) = example {
        let evidence = format!("gives NULL, since SQLite lacks the modifier {unknown}");
        context.warn(TIME_CHECK, site.expr, &evidence, MODIFIER_ADVICE);
    }
}

/// Whether a date function's time may be a value that it cannot read. For an ISO time that takes a
/// stray value in the column's sample, or a result that hints at one.
fn may_be_unreadable(context: &CheckContext, time: &Expr) -> bool {
    if context.constant_text(time).as_deref() == Some("now") || time.is_call_of(&["strptime"]) {
        return false;
    }
    let has_stray_value = context.columns_passed_on_by(time).iter().any(|column| {
        let contents = &context.column_traits(column).contents;
        contents.has_other_text || contents.has_numbers
    });
    !context.value_kind(time).is_date_or_time()
        || has_stray_value
        || context.result_may_have_null()
        || context.query_found_nothing()
}

/// Warns of the values that a date function cannot read as a time.
fn check_time_argument(context: &CheckContext, site: &ExprSite, time_index: usize) {
    let time = &site.expr.args[time_index];
    if context.allows_for_null(site) || !may_be_unreadable(context, time) {
        return;
    }
    let units: Vec<&Expr> =
        site.expr.args[time_index + 1..].iter().filter(|it| is_time_unit_modifier(it)).collect();
    let arguments = context.sql_list([time].into_iter().chain(units.iter().copied()));
    let is_unread = if units.is_empty() && time.as_column().is_some() {
        // SQLite takes a year or a spreadsheet's day number for a Julian day, thousands of years ago.
        format!("(julianday({arguments}) >= {FIRST_JULIAN_DAY}) IS NOT TRUE")
    } else {
        format!("julianday({arguments}) IS NULL")
    };
    let Some(lost) = find_lost_times(context, site, time, &is_unread, "NULL") else { return };
    let fix = "It reads ISO text such as '2026-03-14 15:09:26', and Unix seconds, but not \
        milliseconds, with 'unixepoch'. strptime(x, format) reads other text.";
    context.warn(TIME_CHECK, site.expr, &format!("reads {}", lost.describe_losses()), fix);
}

/// Warns of the values that do not match the format of a `strptime`. If the column's sample shows
/// another format, that is the cure.
fn check_strptime(context: &CheckContext, site: &ExprSite) {
    if context.allows_for_null(site) {
        return;
    }
    let text = &site.expr.args[0];
    let value = context.operand_sql(text);
    let as_written = context.sql_of(site.expr);
    let convert = |value: &str| {
        let storage = context.storage_of_kind(text, ColumnEncodingKind::DateText, value);
        storage.and_then(|storage| storage.sql).unwrap_or_else(|| "NULL".into())
    };
    let is_unread = format!("{as_written} IS NULL");
    let Some(lost) = find_lost_times(context, site, text, &is_unread, &convert(&value)) else {
        return;
    };

    let evidence = format!("reads {}, since the format does not match", lost.describe_losses());
    if lost.harmful().all(|value| value.is_left_out) {
        let fix = format!(
            "Mend the format, or try several as in coalesce(strptime(x, f), strptime(x, g)). To leave \
            such values out on purpose, add the condition {as_written} IS NOT NULL."
        );
        context.warn(TIME_CHECK, site.expr, &evidence, &fix);
        return;
    }
    // The other format may fail on values that this one reads.
    let left_out = context.find_values_left_out(site, text, &convert(&value));
    let fixed = left_out.conversion_with_consent(&value, &convert, LostValue::may_be_time);
    let reading = context.compare_with_reading(&[(site.expr, fixed.clone())]);
    if reading != OtherReading::Same {
        let evidence = evidence + &describe_cure(left_out.describe_left_out(), &reading);
        context.warn(TIME_CHECK, site.expr, &evidence, &suggest_replacement(&fixed));
    }
}

/// Probes for the values of `time` that the call at `site` leaves unread, apart from those such as
/// `'NA'` that say that there is no time. Returns `None` if the result depends on no such value.
fn find_lost_times(
    context: &CheckContext,
    site: &ExprSite,
    time: &Expr,
    is_unread: &str,
    as_cured: &str,
) -> Option<LostValues> {
    let value = context.operand_sql(time);
    let is_lost = format!(
        "{is_unread} AND trim({value}) COLLATE NOCASE NOT IN ({})",
        missing_marker_list_sql()
    );
    let test = LossTest {
        value: &value,
        is_lost: &is_lost,
        is_harmful: "1",
        as_written: &context.sql_of(site.expr),
        as_cured,
    };
    let lost = context.find_lost_values(site, time, &test);
    if !lost.has_harmful() || context.lost_rows_are_unused(site, &is_lost, "'9999-12-31'") {
        return None;
    }
    Some(lost)
}
