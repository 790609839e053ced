//! Finds text that a query reads as a number, and that is not wholly one.
//!
//! ```sql
//! -- 'NA' counts as 0, and '1,200' as 1.
//! SELECT avg(CAST(delay AS REAL)) FROM flights;
//! -- '5+' is left out, which the query may not have meant.
//! SELECT avg(to_number(rooms)) FROM flats;
//! ```

use std::ptr;

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_syntax::{names::string_literal, tree::Expr};

use super::number_use::NumberUse;
use crate::advice::checks::{
    check_names::STORED_AS_CHECK,
    context::{CheckContext, suggest_replacement},
    lost_values::{LossTest, LostValue, LostValues, describe_cure, nulls_last_if_sorted},
    readings::OtherReading,
};

/// At most this many readings of text as a number are examined in one query.
const MAX_EXAMINED_USES: usize = 20;
/// A number that stands in for the lost values, to see whether their rows reach the result.
const STAND_IN_NUMBER: &str = "987654321";

/// A way to read text as a number: it takes the SQL for the text, and gives the SQL for the number.
type Conversion<'c> = Box<dyn Fn(&str) -> String + 'c>;

/// The values that one reading of text as a number loses, and the conversion that would cure it.
struct Loss<'a> {
    /// Where the query reads the text.
    usage: &'a NumberUse<'a>,
    /// The values that are lost there.
    lost: LostValues,
    /// The conversion that reads the most of those values.
    conversion: Conversion<'a>,
}

/// Warns of each computation that reads text as a number, where some of that text is not wholly one.
pub fn check_text_read_as_numbers(context: &CheckContext) {
    let mut uses: Vec<NumberUse> = Vec::new();
    for site in context.sites_without_warning() {
        if uses.len() >= MAX_EXAMINED_USES {
            break;
        }
        let found = NumberUse::all_at(site, |operand| may_be_stray_text(context, operand));
        uses.extend(found.into_iter().filter(|usage| !usage.expects_other_text(context)));
    }
    for (index, usage) in uses.iter().enumerate() {
        let computation = usage.computation.expr;
        let is_in_computation = |other: &&NumberUse| ptr::eq(other.computation.expr, computation);
        let is_first_use = !uses[..index].iter().any(|other| is_in_computation(&other));
        if is_first_use && !context.has_warning_about(computation) {
            let own_uses = uses.iter().filter(is_in_computation);
            let losses: Vec<Loss> = own_uses.filter_map(|it| find_loss(context, it)).collect();
            warn_of_losses(context, &losses);
        }
    }
}

/// Whether the samples of the columns behind `operand` leave room for text that is no number. Dates
/// and booleans that are read as numbers are other mistakes, with other cures.
fn may_be_stray_text(context: &CheckContext, operand: &Expr) -> bool {
    let is_plain_column = context.table_column(operand).is_some();
    context.columns_passed_on_by(operand).iter().any(|column| {
        let traits = context.column_traits(column);
        let kind = traits.storage.as_ref().map(|storage| storage.kind);
        let is_other_mistake = traits.value_kind.is_date_or_time()
            || matches!(kind, Some(ColumnEncodingKind::BooleanText | ColumnEncodingKind::DateText));
        if is_plain_column && is_other_mistake {
            return false;
        }
        let contents = &traits.contents;
        let has_seen_all = is_plain_column && contents.covers_whole_column;
        contents.has_other_text
            || contents.has_missing_markers
            || (contents.has_text && !contents.has_iso_dates && !has_seen_all)
    })
}

/// Probes for the values that one reading of text as a number loses. Returns `None` if no loss can
/// change the result.
fn find_loss<'a>(context: &'a CheckContext, usage: &'a NumberUse<'a>) -> Option<Loss<'a>> {
    let probe_with = |conversion: Conversion<'a>| {
        let lost = probe_for_lost_numbers(context, usage, &conversion);
        Loss { usage, lost, conversion }
    };
    let mut loss = probe_with(usual_conversion(context, usage));
    let unread: Vec<&LostValue> = loss.lost.left_out().filter(|it| it.has_digit()).collect();

    if let Some(unit) = unit_of_all_values(context, usage, &unread) {
        let letters = string_literal(&format!(" {unit}s"));
        loss = probe_with(Box::new(move |text| format!("to_number(rtrim({text}, {letters}))")));
    } else if unread.iter().any(|value| value.text().contains([',', '.'])) {
        let mark = if (loss.conversion)("x").ends_with("',')") { "" } else { ", ','" };
        let other = probe_with(Box::new(move |text| format!("to_number({text}{mark})")));
        let still_unread: Vec<&LostValue> =
            other.lost.left_out().filter(|value| value.has_digit()).collect();
        let was_unread = |value: &&LostValue| unread.iter().any(|it| it.literal == value.literal);
        let reads_more = still_unread.len() < unread.len() && still_unread.iter().all(was_unread);
        if reads_more && other.lost.has_harmful() {
            loss = other;
        }
    }
    loss.lost.has_harmful().then_some(loss)
}

/// Returns the conversion that the column's storage calls for, or else `to_number` as the query has it
/// or in its plain form.
fn usual_conversion<'a>(context: &'a CheckContext, usage: &'a NumberUse<'a>) -> Conversion<'a> {
    Box::new(move |text| {
        match context
            .storage_of_kind(usage.operand, ColumnEncodingKind::NumberText, text)
            .and_then(|storage| storage.sql)
        {
            Some(sql) => sql,
            None if usage.is_by_to_number() => {
                context.sql_replacing(usage.reader.expr, &[(usage.operand, text.into())])
            }
            None => format!("to_number({text})"),
        }
    })
}

/// Returns the SQL condition that the SQL `value` has a digit.
fn has_digit_sql(value: &str) -> String {
    format!("{value} GLOB '*[0-9]*'")
}

/// Returns the SQL condition that a use of text as a number loses its row's value.
fn is_lost_sql(context: &CheckContext, usage: &NumberUse) -> String {
    let value = context.operand_sql(usage.operand);
    if usage.is_by_to_number() {
        format!("{} IS NULL AND {value} IS NOT NULL", context.sql_of(usage.reader.expr))
    } else {
        // The comparison turns a text into a number only if all of it is one.
        format!("{value} <> CAST({value} AS NUMERIC)")
    }
}

/// Probes for the values that a use of text as a number loses, and for what `conversion` makes of them.
fn probe_for_lost_numbers(
    context: &CheckContext,
    usage: &NumberUse,
    conversion: &Conversion,
) -> LostValues {
    let value = context.operand_sql(usage.operand);
    let as_cured = conversion(&value);
    let as_written = if usage.is_by_to_number() {
        context.sql_of(usage.reader.expr)
    } else {
        format!("CAST({value} AS NUMERIC)")
    };
    let is_misread = format!(
        "coalesce(abs({as_written} - {as_cured}) > 1e-9 * abs({as_cured}), {})",
        has_digit_sql(&value)
    );
    let mut is_lost = is_lost_sql(context, usage);
    if as_cured.contains("','") {
        // Under a decimal comma, even a plain number such as 1.200 means something else.
        is_lost += &format!(" OR {is_misread}");
    }
    let is_harmful = format!(
        "iif({}, {is_misread}, {})",
        has_digit_sql(&value),
        usage.word_matters_sql(context)
    );
    let test = LossTest {
        value: &value,
        is_lost: &is_lost,
        is_harmful: &is_harmful,
        as_written: &usage.reading_sql(context),
        as_cured: &as_cured,
    };
    context.find_lost_values(usage.reader, usage.operand, &test)
}

/// If every number has the same unit after it, as in `90 min`, returns that unit without a plural's
/// `s`. Reading only the number then loses nothing.
fn unit_of_all_values(
    context: &CheckContext,
    usage: &NumberUse,
    unread: &[&LostValue],
) -> Option<String> {
    let unit_of = |value: &LostValue| {
        let is_in_number = |letter: char| letter.is_ascii_digit() || "-.,$ ".contains(letter);
        let unit = value.text().trim_start_matches(is_in_number);
        let unit = unit.strip_suffix('s').filter(|rest| rest.len() > 1).unwrap_or(unit);
        let is_unit = unit.chars().all(|letter| letter.is_alphabetic() || "%°/".contains(letter));
        (is_unit && !unit.is_empty()).then(|| unit.to_owned())
    };
    let unit = unit_of(unread.first()?)?;
    if unread.iter().any(|value| unit_of(value).as_ref() != Some(&unit)) {
        return None;
    }
    let value = context.operand_sql(usage.operand);
    let lacks_unit =
        format!("{} AND NOT instr({value}, {})", has_digit_sql(&value), string_literal(&unit));
    let test = LossTest {
        value: &value,
        is_lost: &lacks_unit,
        is_harmful: "1",
        as_written: "NULL",
        as_cured: "NULL",
    };
    let without_unit = context.find_lost_values(usage.reader, usage.operand, &test);
    without_unit.values.is_empty().then_some(unit)
}

/// Warns of the `losses` of one computation, unless the result is seen not to depend on them.
fn warn_of_losses(context: &CheckContext, losses: &[Loss]) {
    let Some(first) = losses.first() else { return };
    let computation = first.usage.computation;
    let mut replacements = Vec::new();
    let mut findings = Vec::new();
    let mut left_out = Vec::new();
    let mut notes = String::new();
    for Loss { usage, lost, conversion } in losses {
        let value = context.operand_sql(usage.operand);
        // A probe that met many values which the cure reads may have stopped before one that it does not.
        let further_probe =
            (!lost.is_complete && lost.harmful().any(|it| !it.is_left_out)).then(|| {
                context.find_values_left_out(usage.reader, usage.operand, &conversion(&value))
            });
        let unread = further_probe.as_ref().unwrap_or(lost);
        let number = unread.conversion_with_consent(&value, conversion, LostValue::has_digit);
        replacements.push(usage.replacement(number));
        findings.push(format!("{} in {value}", lost.describe_losses()));
        left_out.extend(unread.describe_left_out());
        // The note tells of a decimal mark that is in doubt, or of mixed currencies. Of values that
        // are left out, the probe has told more exactly.
        if let Some(ColumnEncoding { sql, note: Some(note), .. }) =
            context.storage_of_kind(usage.operand, ColumnEncodingKind::NumberText, &value)
            && (sql.is_none() || unread.left_out().next().is_none())
        {
            notes += &format!("{note} ");
        }
    }
    left_out.dedup();
    let mut fixed = context.sql_replacing(computation.expr, &replacements);
    if !left_out.is_empty() {
        fixed = nulls_last_if_sorted(computation, fixed);
    }

    let in_place = if computation.parent.is_some() { format!("({fixed})") } else { fixed.clone() };
    let reading = context.compare_with_reading(&[(computation.expr, in_place)]);
    let is_harmful = match reading {
        OtherReading::Differs { .. } => true,
        OtherReading::Same => losses.iter().any(|loss| drops_a_figure(context, loss)),
        OtherReading::Unknown => losses.iter().any(|loss| is_likely_to_matter(context, loss)),
    };
    if is_harmful {
        let left_out = (!left_out.is_empty()).then(|| left_out.join(", and "));
        let evidence =
            format!("reads {}{}", findings.join(", and "), describe_cure(left_out, &reading));
        let mut harmful = losses.iter().flat_map(|loss| loss.lost.harmful());
        if harmful.any(|value| value.is_left_out && value.has_digit()) {
            notes +=
                "If such a value should count, first make a number of it with replace() or CASE. ";
        }
        let fix = notes + &suggest_replacement(&fixed);
        context.warn(STORED_AS_CHECK, computation.expr, &evidence, &fix);
    }
}

/// Whether a text such as `'<5'` counts for nothing, both as the query reads it and under the cure.
/// The two results are then the same, and both lack what that text says.
fn drops_a_figure(context: &CheckContext, loss: &Loss) -> bool {
    let is_dropped = |value: &LostValue| {
        value.is_left_out && value.has_digit() && ["NULL", "0", "0.0"].contains(&&*value.becomes)
    };
    if !loss.lost.harmful().any(is_dropped) {
        return false;
    }
    let usage = loss.usage;
    let has_digit = has_digit_sql(&context.operand_sql(usage.operand));
    let is_lost = format!("{} AND {has_digit}", is_lost_sql(context, usage));
    usage.reader.expr.is_aggregate()
        || !context.lost_rows_are_unused(usage.reader, &is_lost, STAND_IN_NUMBER)
}

/// Whether the lost values alone justify a warning, where the cured query is too dear to run.
fn is_likely_to_matter(context: &CheckContext, loss: &Loss) -> bool {
    let loses_figures = loss.lost.harmful().any(LostValue::has_digit);
    loses_figures
        || !(loss.usage.seeks_greatest() || context.rows_may_be_dropped_later(loss.usage.reader))
}
