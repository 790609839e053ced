//! `time`: dates are text to SQLite, so they compare and compute in ways that a calendar does not.

use shop_sql_sqlite::catalog::Affinity;
use shop_sql_syntax::{
    names::literal,
    tree::{Expr, Op},
};

use super::{
    exam::{Exam, instead, shown},
    probes::Evidence,
    sites::Site,
    values::{compared, time_argument},
};
use crate::advice::stored_as::Shape;

const CHECK: &str = "time";
/// Other dialects' codes, the longest first.
const CODES: [(&str, &str); 10] = [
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
];

pub fn check(exam: &Exam) {
    for site in exam.sites() {
        compared(site.expr).find_map(|(own, other)| comparison(exam, site, own, other));
        arithmetic(exam, site);
        cast(exam, site);
        format_without_codes(exam, site).or_else(|| gives_null(exam, site));
    }
}

/// Some if it has been probed.
fn comparison(exam: &Exam, site: &Site, own: &Expr, other: &Expr) -> Option<()> {
    // Looking at the cheaper side first spares most comparisons a sample.
    let number = exam.constant_number(other);
    let text = exam
        .constant_text(other)
        .filter(|text| text.contains(|letter: char| letter.is_ascii_digit()));
    let other_shape = Some(exam.shape(other))
        .filter(|shape| shape.is_a_date() || shape.is_a_number() || text.is_some())?;
    // The sample shows most of these mistakes, where the table is too large to find a row for one.
    let mut is_plain = true;
    let is_first = site.is_first(own);
    let own_shape =
        Some(exam.shape(own)).filter(|shape| !shape.is_a_number() || !other_shape.is_a_number())?;
    let value = exam.text(own);
    let in_datetime = |side| (side, format!("datetime({})", exam.text(side)));
    let (cause, edits) = match (own_shape, other_shape) {
        (Shape::Time(_), Shape::Day) => {
            // A day sorts before each of its times, which is right for where a range starts.
            let starts_a_range = match site.expr.op {
                Op::Infix("<" | ">=") => is_first,
                Op::Infix(">" | "<=") => !is_first,
                Op::Between => {
                    is_first && std::ptr::eq(other, &site.expr.args[1])
                        || std::ptr::eq(own, &site.expr.args[2])
                }
                _ => false,
            };
            let as_a_day = (own, format!("date({value})"));
            (!starts_a_range).then(|| {
                ("compares a time with a day, which ends at its midnight", vec![as_a_day])
            })?
        }
        (Shape::Time(one), Shape::Time(two))
            if one != two || exam.probes.ran.is_a_miss && site.expr.op == Op::Infix("=") =>
        {
            is_plain = one != two
                && !site.expr.args.iter().any(|side| {
                    exam.constant_text(side).is_some_and(|time| time.ends_with(" 00:00:00"))
                });
            let cause = if one == two {
                "compares times that are written differently"
            } else {
                "compares a time that has a T with one that has a space"
            };
            (cause, site.expr.args.iter().map(in_datetime).collect())
        }
        (Shape::Number, Shape::Day | Shape::Time(_)) if own.column().is_some() => {
            is_plain = false;
            let function = if other_shape == Shape::Day { "date" } else { "datetime" };
            (
                "compares a number with a date's text",
                vec![(own, format!("{function}({value}, 'unixepoch')"))],
            )
        }
        (Shape::Day | Shape::Time(_), Shape::Text) if number.is_none() => {
            let text = text?;
            let is_the_start_of_iso = text
                .bytes()
                .zip("0000-00-00".bytes())
                .all(|(own, iso)| own == iso || own.is_ascii_digit() && iso == b'0');
            if !is_the_start_of_iso && exam.constant(own).is_none() {
                exam.doubt(
                    CHECK,
                    site.whole(),
                    "compares ISO dates with text in another form",
                    "Write the date as in '2026-03-04'.",
                );
            }
            return Some(());
        }
        (Shape::Day | Shape::Time(_), _) if !other_shape.is_a_date() => {
            let in_quotes = |side| {
                let day = exam.text(side).replace(' ', "");
                (Shape::of_text(&day) == Shape::Day).then(|| (side, literal(&day)))
            };
            if in_quotes(other).is_some() {
                let edits = site.expr.args.iter().filter_map(in_quotes);
                (
                    "subtracts, since the date has no quotes",
                    [(own, value)].into_iter().chain(edits).collect(),
                )
            } else {
                // Text that spells a number becomes one only beside a column of a numeric type.
                let is_numeric = exam.origin(own).is_some_and(|own| {
                    Affinity::of(&own.column().declared_type) == Affinity::Numeric
                });
                is_plain = is_numeric || !matches!(site.expr.op, Op::Infix("<" | ">="));
                let as_a_number = match number.filter(|_| is_numeric || other_shape.is_a_number()) {
                    Some(1e3..1e4) => format!("CAST(strftime('%Y', {value}) AS INTEGER)"),
                    Some(1e7..1e8) => format!("CAST(strftime('%Y%m%d', {value}) AS INTEGER)"),
                    Some(1e8..1e10) => format!("unixepoch({value})"),
                    _ => other
                        .nodes()
                        .any(|node| node.calls(&["unixepoch"]))
                        .then(|| format!("unixepoch({value})"))?,
                };
                ("compares a date's text with a number", vec![(own, as_a_number)])
            }
        }
        (Shape::Text, _)
            if own.bare().calls(&["strftime"])
                && (other_shape.is_a_number() || text.is_some_and(|text| text.len() == 1)) =>
        {
            is_plain = other_shape.is_a_number();
            (
                "compares text such as '01' with something that is never equal to it",
                vec![(own, format!("CAST({value} AS INTEGER)"))],
            )
        }
        _ => return None,
    };
    let (whole, cure) = (exam.text(site.whole()), exam.edited(site.whole(), &edits));
    match exam.example(site, &shown(&exam.text(own)), &format!("({whole}) <> ({cure})")) {
        Evidence::Found(value) => exam.doubt(
            CHECK,
            site.whole(),
            &format!("{cause}, and goes wrong for {value}"),
            &instead(&cure),
        ),
        Evidence::Unsettled if is_plain => exam.doubt(CHECK, site.whole(), cause, &instead(&cure)),
        _ => {}
    }
    Some(())
}

fn arithmetic(exam: &Exam, site: &Site) -> Option<()> {
    let is_computed = matches!(site.expr.op, Op::Infix("+" | "-")) || site.expr.calls(&["avg"]);
    let date =
        site.expr.args.first().filter(|first| is_computed && exam.shape(first).is_a_date())?;
    let (value, function) =
        (exam.text(date), if exam.shape(date) == Shape::Day { "date" } else { "datetime" });
    let cure = match (&site.expr.op, site.expr.args.get(1)) {
        (Op::Infix("-"), Some(other)) if exam.shape(other).is_a_date() => {
            format!("(julianday({value}) - julianday({}))", exam.text(other))
        }
        (Op::Infix(sign), Some(days))
            if exam.shape(days).is_a_number() && exam.constant_number(days) != Some(0.0) =>
        {
            format!("{function}(julianday({value}) {sign} {})", exam.operand(days))
        }
        (_, None) => format!("{function}(avg(julianday({value})))"),
        _ => return None,
    };
    exam.doubt(
        CHECK,
        site.expr,
        "computes with a date's text, of which SQLite reads only the year",
        &format!("To count in days, write: {cure}"),
    );
    None
}

fn cast(exam: &Exam, site: &Site) -> Option<()> {
    let Op::Cast(declared) = &site.expr.op else { return None };
    let function = match declared.to_ascii_uppercase().split([' ', '(']).next()? {
        "DATE" => "date",
        "TIME" => "time",
        "DATETIME" | "TIMESTAMP" | "TIMESTAMPTZ" => "datetime",
        _ => return None,
    };
    let cure = format!("{function}({})", exam.text(&site.expr.args[0]));
    let value = exam
        .example(site, &shown(&exam.text(site.expr)), &format!("{cure} IS NOT NULL"))
        .found()?;
    exam.doubt(
        CHECK,
        site.expr,
        &format!("gives the number {value}, since SQLite has no such type"),
        &instead(&cure),
    );
    None
}

/// Some if it is doubted.
fn format_without_codes(exam: &Exam, site: &Site) -> Option<()> {
    let format = site.expr.args.first().filter(|_| site.expr.calls(&["strftime"]))?;
    if let Some(second) = site
        .expr
        .args
        .get(1)
        .filter(|second| exam.constant_text(second).is_some_and(|text| text.contains('%')))
    {
        let cure =
            exam.edited(site.expr, &[(format, exam.text(second)), (second, exam.text(format))]);
        exam.doubt(
            CHECK,
            site.expr,
            "gives NULL, since the format must come first",
            &instead(&cure),
        );
        return Some(());
    }
    let text = exam.constant_text(format).filter(|text| !text.contains('%'))?;
    let coded = CODES
        .iter()
        .fold(text.replace(":mm", ":%M"), |text, (other, own)| text.replace(other, own))
        .replace("mm", "%m");
    let cure = match coded.contains('%') {
        true => instead(&exam.edited(site.expr, &[(format, literal(&coded))])),
        false => "The format comes first, with codes such as '%Y-%m-%d'.".into(),
    };
    exam.doubt(CHECK, site.expr, "gives its format back as it is, since that has no % code", &cure);
    Some(())
}

fn gives_null(exam: &Exam, site: &Site) -> Option<()> {
    let time = &site.expr.args[time_argument(site.expr)?];
    let expects_null = |outer: &Site| {
        matches!(outer.expr.op, Op::Infix("IS" | "IS NOT") | Op::Case { .. })
            || outer.expr.calls(&["coalesce", "ifnull", "iif"])
    };
    if site.around().any(expects_null) {
        return None;
    }
    let (ran, call) = (exam.probes.ran, exam.text(site.expr));
    let mut others = site.expr.args.iter().filter(|other| !std::ptr::eq(*other, time));
    let is_sound =
        exam.shape(time).is_a_date() || exam.constant_text(time).as_deref() == Some("now");
    if is_sound && others.clone().all(|other| exam.constant_text(other).is_some()) {
        let on_any_day = exam.edited(site.expr, &[(time, "'2000-01-01'".into())]);
        if others.next().is_some()
            && exam.probes.first(&format!("SELECT 1 WHERE {on_any_day} IS NULL")).found().is_some()
        {
            let cure = "Modifiers are like '-7 days', '+1 month', 'start of month' and 'weekday 0', and there is none for weeks or quarters. \
                For the Monday of a week, write: '-6 days', 'weekday 1'";
            exam.doubt(
                CHECK,
                site.expr,
                "gives NULL, since SQLite lacks this modifier or format code",
                cure,
            );
        }
        if !(ran.has_null)() && !ran.is_a_miss {
            return None;
        }
    }
    let given: String =
        site.expr.args.iter().map(|part| format!(" AND {} <> ''", exam.operand(part))).collect();
    let value =
        exam.example(site, &shown(&exam.text(time)), &format!("{call} IS NULL{given}")).found()?;
    let cure = "It reads ISO text such as '2026-03-14 15:09:26', and Unix seconds, but not milliseconds, with 'unixepoch'. strptime(x, format) reads other text.";
    exam.doubt(CHECK, site.expr, &format!("gives NULL for {value}, so that row drops out"), cure);
    None
}
