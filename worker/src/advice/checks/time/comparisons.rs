//! Finds a date or a time that is compared with a value in another form.

use std::{ops::Range, ptr};

use shop_sql_sqlite::catalog::Affinity;
use shop_sql_syntax::{
    names::string_literal,
    tree::{Expr, ExprKind},
};

use crate::advice::{
    checks::{
        check_names::TIME_CHECK,
        context::{CheckContext, ExprReplacement, suggest_replacement},
        probe_sql::short_literal_sql,
        probes::ProbeResult,
        sites::ExprSite,
        values::compared_pairs,
    },
    stored_as::ValueKind,
};

/// A number in this range that is compared with a date is taken for a year, such as 2026.
const YEAR_NUMBERS: Range<f64> = 1e3..1e4;
/// A number in this range that is compared with a date is taken for a day, such as 20260304.
const YYYYMMDD_NUMBERS: Range<f64> = 1e7..1e8;
/// A number in this range that is compared with a date is taken for seconds since 1970.
const UNIX_SECONDS_NUMBERS: Range<f64> = 1e8..1e10;

/// Two operands that a comparison compares, each with the kind of value that it gives.
struct ComparedOperands<'a> {
    /// The whole comparison, and where it stands in the query.
    comparison: &'a ExprSite<'a>,
    /// The operand that is examined, and that a fix usually converts. It may stand on either side.
    subject: &'a Expr,
    /// Whether the examined operand gives numbers, text, dates or times.
    subject_kind: ValueKind,
    /// The operand with which the examined one is compared.
    other_operand: &'a Expr,
    /// Whether the other operand gives numbers, text, dates or times.
    other_kind: ValueKind,
    /// The other operand's text, if that operand is a constant string with a digit in it.
    other_text_with_digit: Option<String>,
}

/// A comparison of dates that looks wrong, and how to correct it.
struct SuspectComparison<'a> {
    /// The words for the warning, which say what the comparison does wrong.
    cause: &'static str,
    /// The changes to the comparison's operands that correct it.
    replacements: Vec<ExprReplacement<'a>>,
    /// Whether to warn even if the table is too large for a probe to find a row that goes wrong.
    /// The column's sample is evidence enough for most of these mistakes.
    warns_without_example: bool,
}

/// Warns of a comparison between a date or a time and a value in another form, such as a time with
/// a day, or a date with a number. Only the first suspect pair of operands is examined.
pub fn check_date_comparison(context: &CheckContext, site: &ExprSite) {
    for (subject, other) in compared_pairs(site.expr) {
        let Some(operands) = classify_operands(context, site, subject, other) else { continue };
        if operands.subject_kind.is_date_or_time()
            && operands.other_kind == ValueKind::Text
            && context.constant_number(other).is_none()
        {
            check_non_iso_text(context, &operands);
            return;
        }
        if let Some(suspect) = suspect_comparison(context, &operands) {
            confirm_and_warn(context, &operands, &suspect);
            return;
        }
    }
}

/// Infers the kinds of two compared operands. Returns `None` if no mistake with dates is possible:
/// when `other` is no date, no number and no text with a digit, or when both are numbers.
fn classify_operands<'a>(
    context: &CheckContext,
    comparison: &'a ExprSite<'a>,
    subject: &'a Expr,
    other: &'a Expr,
) -> Option<ComparedOperands<'a>> {
    let has_digit = |text: &String| text.contains(|letter: char| letter.is_ascii_digit());
    let other_text_with_digit = context.constant_text(other).filter(has_digit);
    // Ruling out `other` first spares most comparisons a sample of the subject's column.
    let other_kind = context.value_kind(other);
    if !other_kind.is_date_or_time() && !other_kind.is_number() && other_text_with_digit.is_none() {
        return None;
    }
    let subject_kind = context.value_kind(subject);
    if subject_kind.is_number() && other_kind.is_number() {
        return None;
    }
    Some(ComparedOperands {
        comparison,
        subject,
        subject_kind,
        other_operand: other,
        other_kind,
        other_text_with_digit,
    })
}

/// Warns if ISO dates are compared with a text such as `'03/04/2026'`. The start of an ISO date,
/// such as `'2026-03'`, compares soundly.
fn check_non_iso_text(context: &CheckContext, operands: &ComparedOperands) {
    let Some(text) = &operands.other_text_with_digit else { return };
    let starts_like_iso_date = text
        .bytes()
        .zip("0000-00-00".bytes())
        .all(|(byte, pattern)| byte == pattern || (byte.is_ascii_digit() && pattern == b'0'));
    if !starts_like_iso_date && context.constant_value(operands.subject).is_none() {
        context.warn(
            TIME_CHECK,
            operands.comparison.expr_with_not(),
            "compares ISO dates with text in another form",
            "Write the date as in '2026-03-04'.",
        );
    }
}

/// Decides from the kinds of two compared operands whether their comparison looks wrong.
fn suspect_comparison<'a>(
    context: &CheckContext,
    operands: &ComparedOperands<'a>,
) -> Option<SuspectComparison<'a>> {
    use ValueKind::{IsoDate, IsoDateTime, Number, Text};
    match (operands.subject_kind, operands.other_kind) {
        (IsoDateTime { .. }, IsoDate) => suspect_time_against_day(context, operands),
        (IsoDateTime { .. }, IsoDateTime { .. }) => suspect_time_against_time(context, operands),
        (Number, IsoDate) => suspect_number_against_date(context, operands, "date"),
        (Number, IsoDateTime { .. }) => suspect_number_against_date(context, operands, "datetime"),
        (IsoDate | IsoDateTime { .. }, other_kind) if !other_kind.is_date_or_time() => {
            suspect_unquoted_date(context, operands)
                .or_else(|| suspect_date_against_number(context, operands))
        }
        (Text, _) => suspect_strftime_against_number(context, operands),
        _ => None,
    }
}

/// Suspects a time that is compared with a day, as in `created_at <= '2026-03-31'`.
fn suspect_time_against_day<'a>(
    context: &CheckContext,
    operands: &ComparedOperands<'a>,
) -> Option<SuspectComparison<'a>> {
    let ComparedOperands { comparison, subject: time, other_operand: day, .. } = *operands;
    // A day sorts before each of its times, which is right for where a range starts.
    let time_is_first = comparison.has_first_operand(time);
    let day_starts_the_range = match comparison.expr.op {
        ExprKind::Infix("<" | ">=") => time_is_first,
        ExprKind::Infix(">" | "<=") => !time_is_first,
        ExprKind::Between => {
            let day_is_lower_bound = ptr::eq(day, &comparison.expr.args[1]);
            let time_is_upper_bound = ptr::eq(time, &comparison.expr.args[2]);
            (time_is_first && day_is_lower_bound) || time_is_upper_bound
        }
        _ => false,
    };
    if day_starts_the_range {
        return None;
    }
    Some(SuspectComparison {
        cause: "compares a time with a day, which ends at its midnight",
        replacements: vec![(time, format!("date({})", context.sql_of(time)))],
        warns_without_example: true,
    })
}

/// Suspects two times that are written differently: one with a `T` and one with a space, or any two
/// whose `=` matched no row.
fn suspect_time_against_time<'a>(
    context: &CheckContext,
    operands: &ComparedOperands<'a>,
) -> Option<SuspectComparison<'a>> {
    let comparison = operands.comparison.expr;
    let separators_differ = operands.subject_kind != operands.other_kind;
    let cause = if separators_differ {
        "compares a time that has a T with one that has a space"
    } else if context.query_found_nothing() && comparison.op == ExprKind::Infix("=") {
        "compares times that are written differently"
    } else {
        return None;
    };
    // Midnight with a space sorts before every time of its day, whichever separator that time has.
    let is_midnight =
        |side: &Expr| context.constant_text(side).is_some_and(|time| time.ends_with(" 00:00:00"));
    let in_datetime = |side| (side, format!("datetime({})", context.sql_of(side)));
    Some(SuspectComparison {
        cause,
        replacements: comparison.args.iter().map(in_datetime).collect(),
        warns_without_example: separators_differ && !comparison.args.iter().any(is_midnight),
    })
}

/// Suspects a column of numbers that is compared with a date's text. The fix reads the numbers as
/// Unix seconds, with the SQL function `date_function`.
fn suspect_number_against_date<'a>(
    context: &CheckContext,
    operands: &ComparedOperands<'a>,
    date_function: &str,
) -> Option<SuspectComparison<'a>> {
    operands.subject.as_column()?;
    let as_date = format!("{date_function}({}, 'unixepoch')", context.sql_of(operands.subject));
    Some(SuspectComparison {
        cause: "compares a number with a date's text",
        replacements: vec![(operands.subject, as_date)],
        warns_without_example: false,
    })
}

/// Suspects a date that is written without quotes, as in `day > 2026-03-04`, which is a
/// subtraction.
fn suspect_unquoted_date<'a>(
    context: &CheckContext,
    operands: &ComparedOperands<'a>,
) -> Option<SuspectComparison<'a>> {
    let in_quotes = |side: &'a Expr| {
        let day = context.sql_of(side).replace(' ', "");
        if ValueKind::of_text(&day) == ValueKind::IsoDate {
            Some((side, string_literal(&day)))
        } else {
            None
        }
    };
    in_quotes(operands.other_operand)?;
    let mut replacements = vec![(operands.subject, context.sql_of(operands.subject))];
    replacements.extend(operands.comparison.expr.args.iter().filter_map(in_quotes));
    Some(SuspectComparison {
        cause: "subtracts, since the date has no quotes",
        replacements,
        warns_without_example: true,
    })
}

/// Suspects a date's text that is compared with a number: a year, a day such as 20260304, or Unix
/// seconds.
fn suspect_date_against_number<'a>(
    context: &CheckContext,
    operands: &ComparedOperands<'a>,
) -> Option<SuspectComparison<'a>> {
    let ComparedOperands { comparison, subject, other_operand: other, .. } = *operands;
    // Text that spells a number becomes one only beside a column of a numeric type.
    let is_numeric_column =
        context.table_column(subject).is_some_and(|column| column.affinity() == Affinity::Numeric);
    let compares_as_number = is_numeric_column || operands.other_kind.is_number();
    let other_is_in = |range: Range<f64>| {
        compares_as_number
            && context.constant_number(other).is_some_and(|number| range.contains(&number))
    };

    let date = context.sql_of(subject);
    let as_number = if other_is_in(YEAR_NUMBERS) {
        format!("CAST(strftime('%Y', {date}) AS INTEGER)")
    } else if other_is_in(YYYYMMDD_NUMBERS) {
        format!("CAST(strftime('%Y%m%d', {date}) AS INTEGER)")
    } else if other_is_in(UNIX_SECONDS_NUMBERS)
        || other.subexpressions().any(|node| node.is_call_of(&["unixepoch"]))
    {
        format!("unixepoch({date})")
    } else {
        return None;
    };
    Some(SuspectComparison {
        cause: "compares a date's text with a number",
        replacements: vec![(subject, as_number)],
        // Beside a column of text, `>= 2026` compares as text, and happens to be right.
        warns_without_example: is_numeric_column
            || !matches!(comparison.expr.op, ExprKind::Infix("<" | ">=")),
    })
}

/// Suspects `strftime(…)`, which gives text such as `'01'`, where it is compared with `1` or `'1'`.
fn suspect_strftime_against_number<'a>(
    context: &CheckContext,
    operands: &ComparedOperands<'a>,
) -> Option<SuspectComparison<'a>> {
    let other_is_number = operands.other_kind.is_number();
    let other_is_one_digit =
        operands.other_text_with_digit.as_ref().is_some_and(|text| text.len() == 1);
    if !operands.subject.without_wrappers().is_call_of(&["strftime"])
        || !(other_is_number || other_is_one_digit)
    {
        return None;
    }
    let as_integer = format!("CAST({} AS INTEGER)", context.sql_of(operands.subject));
    Some(SuspectComparison {
        cause: "compares text such as '01' with something that is never equal to it",
        replacements: vec![(operands.subject, as_integer)],
        warns_without_example: other_is_number,
    })
}

/// Probes for a row on which a suspect comparison and its corrected form disagree, and warns if
/// there is one.
fn confirm_and_warn(
    context: &CheckContext,
    operands: &ComparedOperands,
    suspect: &SuspectComparison,
) {
    let comparison = operands.comparison.expr_with_not();
    let fixed = context.sql_replacing(comparison, &suspect.replacements);
    let value = short_literal_sql(&context.sql_of(operands.subject));
    let disagree = format!("({}) <> ({fixed})", context.sql_of(comparison));
    let evidence = match context.find_example(operands.comparison, &value, &disagree) {
        ProbeResult::Found(example) => format!("{}, and goes wrong for {example}", suspect.cause),
        ProbeResult::OutOfBudget if suspect.warns_without_example => suspect.cause.into(),
        ProbeResult::OutOfBudget | ProbeResult::NotFound => return,
    };
    context.warn(TIME_CHECK, comparison, &evidence, &suggest_replacement(&fixed));
}
