//! Finds arithmetic, casts and calls of date functions that do not do with a date what they seem
//! to.

use shop_sql_messages::replies::ColumnEncodingKind;
use shop_sql_syntax::{
    names::string_literal,
    tree::{Expr, ExprKind},
};

use crate::advice::{
    checks::{
        check_names::TIME_CHECK,
        context::{CheckContext, suggest_replacement},
        probe_sql::short_literal_sql,
        probes::ProbeResult,
        sites::ExprSite,
    },
    stored_as::ValueKind,
};

/// The date format codes of other SQL dialects, each with its `strftime` code. They are replaced in
/// this order, so `HH24` comes before `HH`, and the minutes of `:mm` before the month of `mm`.
const FOREIGN_FORMAT_CODES: [(&str, &str); 12] = [
    (":mm", ":%M"),
    ("YYYY", "%Y"),
    ("yyyy", "%Y"),
    ("HH24", "%H"),
    ("MM", "%m"),
    ("DD", "%d"),
    ("dd", "%d"),
    ("HH", "%H"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("ss", "%S"),
    ("mm", "%m"),
];

/// Warns of `+`, `-` or `avg` on a date's text. SQLite takes such text for the number that it
/// starts with, which is the year.
pub fn check_date_arithmetic(context: &CheckContext, site: &ExprSite) {
    if !matches!(site.expr.op, ExprKind::Infix("+" | "-")) && !site.expr.is_call_of(&["avg"]) {
        return;
    }
    let Some(date) = site.expr.args.first() else { return };
    let date_function = match context.value_kind(date) {
        ValueKind::IsoDate => "date",
        ValueKind::IsoDateTime { .. } => "datetime",
        _ => return,
    };
    let date = context.sql_of(date);
    let fixed = match (&site.expr.op, site.expr.args.get(1)) {
        (ExprKind::Infix("-"), Some(other)) if context.value_kind(other).is_date_or_time() => {
            format!("(julianday({date}) - julianday({}))", context.sql_of(other))
        }
        (ExprKind::Infix(sign), Some(days))
            if context.value_kind(days).is_number()
                && context.constant_number(days) != Some(0.0) =>
        {
            format!("{date_function}(julianday({date}) {sign} {})", context.operand_sql(days))
        }
        (_, None) => format!("{date_function}(avg(julianday({date})))"),
        _ => return,
    };
    let evidence = "computes with a date's text, of which SQLite reads only the year";
    context.warn(TIME_CHECK, site.expr, evidence, &format!("To count in days, write: {fixed}"));
}

/// Warns of the difference of two dates, of which one or both are in a form such as `3/14/2026`.
pub fn check_difference_of_other_dates(context: &CheckContext, site: &ExprSite) {
    let (ExprKind::Infix("-"), [later, earlier]) = (&site.expr.op, &site.expr.args[..]) else {
        return;
    };
    let converted = |date: &Expr| {
        context.storage_of_kind(date, ColumnEncodingKind::DateText, &context.operand_sql(date))?.sql
    };
    let as_iso = |date: &Expr| {
        converted(date)
            .or_else(|| context.value_kind(date).is_date_or_time().then(|| context.sql_of(date)))
    };
    if converted(later).is_none() && converted(earlier).is_none() {
        return;
    }
    if let (Some(later), Some(earlier)) = (as_iso(later), as_iso(earlier)) {
        let evidence = "subtracts the numbers that two dates start with";
        let fix = format!("To count in days, write: (julianday({later}) - julianday({earlier}))");
        context.warn(TIME_CHECK, site.expr, evidence, &fix);
    }
}

/// Warns of `CAST(x AS DATE)` and its like. SQLite has no such type, and casts to a number.
pub fn check_cast_to_date(context: &CheckContext, site: &ExprSite) {
    let ExprKind::Cast(type_name) = &site.expr.op else { return };
    let type_name = type_name.to_ascii_uppercase();
    let first_word = type_name.split([' ', '(']).next();
    let date_function = match first_word {
        Some("DATE") => "date",
        Some("TIME") => "time",
        Some("DATETIME" | "TIMESTAMP" | "TIMESTAMPTZ") => "datetime",
        _ => return,
    };
    let fixed = format!("{date_function}({})", context.sql_of(&site.expr.args[0]));
    let value = short_literal_sql(&context.sql_of(site.expr));
    let example = context.find_example(site, &value, &format!("{fixed} IS NOT NULL"));
    if let ProbeResult::Found(number) = example {
        let evidence = format!("gives the number {number}, since SQLite has no such type");
        context.warn(TIME_CHECK, site.expr, &evidence, &suggest_replacement(&fixed));
    }
}

/// Warns of a call of `strftime` whose format is misplaced or has no `%` code.
pub fn check_strftime_format(context: &CheckContext, site: &ExprSite) {
    if site.expr.is_call_of(&["strftime"])
        && let Some(format) = site.expr.args.first()
    {
        if let Some(second) = site.expr.args.get(1)
            && context.constant_text(second).is_some_and(|text| text.contains('%'))
        {
            warn_of_swapped_arguments(context, site.expr, format, second);
            return;
        }
        if let Some(format_text) = context.constant_text(format)
            && !format_text.contains('%')
        {
            warn_of_format_without_codes(context, site.expr, format, format_text);
        }
    }
}

/// Warns that a call of `strftime` has its time first and its format second.
fn warn_of_swapped_arguments(context: &CheckContext, call: &Expr, time: &Expr, format: &Expr) {
    let swap = [(time, context.sql_of(format)), (format, context.sql_of(time))];
    let fix = suggest_replacement(&context.sql_replacing(call, &swap));
    context.warn(TIME_CHECK, call, "gives NULL, since the format must come first", &fix);
}

/// Warns that the format of a call of `strftime` has no `%` code. The fix translates the codes of
/// other dialects, such as `YYYY`.
fn warn_of_format_without_codes(
    context: &CheckContext,
    call: &Expr,
    format: &Expr,
    format_text: String,
) {
    let mut translated = format_text;
    for (foreign_code, strftime_code) in FOREIGN_FORMAT_CODES {
        translated = translated.replace(foreign_code, strftime_code);
    }
    let fix = if translated.contains('%') {
        suggest_replacement(&context.sql_replacing(call, &[(format, string_literal(&translated))]))
    } else {
        "The format comes first, with codes such as '%Y-%m-%d'.".into()
    };
    context.warn(
        TIME_CHECK,
        call,
        "gives its format back as it is, since that has no % code",
        &fix,
    );
}
