//! Decides which kinds of storage spoil which operations on a column.

use std::ops::Range;

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_syntax::tree::{Expr, ExprKind};

use super::column_use::{ColumnOperation, ColumnUse};
use crate::advice::{
    checks::context::CheckContext,
    stored_as::{SampleContents, counts_in_several_units, holds_formatted_amounts},
};

/// A constant in this range is taken for a Unix time in seconds. The range runs from 2001 to 2065.
const LIKELY_UNIX_SECONDS: Range<f64> = 1e9..3e9;

/// If the way that a column is stored can spoil this use of it, returns the words with which a
/// warning says what the column holds, such as "booleans as text".
pub fn describe_harmful_storage(
    context: &CheckContext,
    usage: &ColumnUse,
    storage: &ColumnEncoding,
    contents: &SampleContents,
) -> Option<String> {
    use ColumnOperation::{
        Arithmetic, Average, DateFunction, EqualityComparison, RangeComparison, TruthTest,
    };
    let operation = usage.operation;
    let conversion_sql = storage.sql.as_deref().unwrap_or_default();
    let others = usage.compared_operands();
    let meets_date = others.iter().any(|other| context.value_kind(other).is_date_or_time());
    let meets_number = others.iter().any(|other| {
        context.value_kind(other).is_number() || context.constant_number(other).is_some()
    });
    let depends_on_order = usage.ranks_values() || operation == RangeComparison;
    let depends_on_magnitude = operation == RangeComparison && meets_number;

    let (is_harmed, description) = match storage.kind {
        ColumnEncodingKind::Json | ColumnEncodingKind::Jsonb => return None,
        ColumnEncodingKind::BooleanText => (
            meets_number || matches!(operation, TruthTest | Arithmetic | Average),
            "booleans as text",
        ),
        ColumnEncodingKind::MixedTimes if contents.has_numbers_among_iso_dates() => {
            (depends_on_order, "numbers among ISO dates, which SQLite does not sort together")
        }
        ColumnEncodingKind::MixedTimes if contents.has_missing_markers => (
            depends_on_order,
            "dates among other text or in several spellings, which compare as text",
        ),
        ColumnEncodingKind::MixedTimes => {
            (depends_on_order, "times with different offsets or separators, which compare as text")
        }
        ColumnEncodingKind::DateText => {
            // Dates that start with the year sort rightly as text.
            let sorts_rightly = conversion_sql.contains("'%Y") && !contents.has_iso_dates;
            let sorts_wrongly = depends_on_order && !sorts_rightly;
            let is_harmed = sorts_wrongly || meets_date || operation == DateFunction;
            (is_harmed, "dates in a form that SQLite neither reads nor sorts")
        }
        // `lost_numbers` examines every use that reads such a column as a number.
        ColumnEncodingKind::NumberText | ColumnEncodingKind::Mixed
            if usage.is_cast() || matches!(operation, Arithmetic | Average) =>
        {
            return None;
        }
        ColumnEncodingKind::NumberText => {
            // An amount such as `$1,200.50` equals no number, while a plain one equals its own.
            let misses_equal_number =
                operation == EqualityComparison && meets_number && holds_formatted_amounts(storage);
            let is_harmed = usage.ranks_values() || depends_on_magnitude || misses_equal_number;
            (is_harmed, "numbers as text, which compares and sorts as text")
        }
        ColumnEncodingKind::Mixed => {
            // Text sorts after numbers, so an ascending order still starts with the least number.
            let column = usage.column_site;
            let mut order = column.scope.query.order.iter();
            let is_ascending =
                order.any(|sort| column.is_same_node(&sort.expr) && !sort.descending);
            let is_harmed = (usage.ranks_values() && !is_ascending) || depends_on_magnitude;
            (is_harmed, "text among its numbers, which ranks above every number")
        }
        _ if depends_on_order && contents.has_numbers_among_iso_dates() => {
            (true, "times as numbers among times as ISO text, which SQLite does not sort together")
        }
        // Every other kind is a time that is stored as a number.
        time_kind => {
            let mixes_units = counts_in_several_units(storage);
            let is_plain_seconds = time_kind == ColumnEncodingKind::UnixSeconds && !mixes_units;
            let meets_seconds = others.iter().any(|other| gives_unix_seconds(context, other));
            let is_harmed = operation == DateFunction
                || meets_date
                || (meets_seconds && !is_plain_seconds)
                || (usage.ranks_values() && mixes_units);
            return is_harmed.then(|| format!("a time as {}", time_kind.name()));
        }
    };
    is_harmed.then(|| description.into())
}

/// Whether `expr` gives a Unix time in seconds: `unixepoch(…)`, `strftime('%s', …)` or a constant
/// of that size, alone or as a term of a sum or a difference.
pub fn gives_unix_seconds(context: &CheckContext, expr: &Expr) -> bool {
    let is_unix_seconds = |term: &Expr| {
        let has_seconds_format =
            term.args.first().is_some_and(|format| format.op == ExprKind::Text("%s".into()));
        term.is_call_of(&["unixepoch"])
            || (term.is_call_of(&["strftime"]) && has_seconds_format)
            || context
                .constant_number(term)
                .is_some_and(|number| LIKELY_UNIX_SECONDS.contains(&number))
    };
    expr.split_at_operator("-")
        .into_iter()
        .flat_map(|term| term.split_at_operator("+"))
        .any(is_unix_seconds)
}
