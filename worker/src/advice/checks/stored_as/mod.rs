//! The check `stored-as`: a column that is not what it seems, where the query computes, compares or
//! sorts with it as it is stored.
//!
//! ```sql
//! -- price holds text, so '9.5' ranks above '120'.
//! SELECT max(price) FROM products;
//! -- created holds milliseconds since 1970, so this is NULL.
//! SELECT date(created, 'unixepoch') FROM events;
//! ```
//!
//! `advice::stored_as` tells from a sample how a column is stored, and gives its *conversion*: the
//! SQL that reads the column rightly. Here `column_use` tells what the query does with the column,
//! and `harm` whether that storage can spoil that use. A probe then compares the query's reading
//! with the conversion.
//!
//! Two mistakes need no such storage, since one stray value is enough: `lost_numbers` finds text that
//! is read as a number and is none, and `missing_markers` a test for NULL that misses `'NA'`.

mod column_use;
mod harm;
mod lost_numbers;
mod missing_markers;
mod number_use;

use std::ptr;

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_sqlite::catalog::nearest_built_in_collation;
use shop_sql_syntax::tree::Expr;

use self::column_use::{ColumnOperation, ColumnUse};
use super::{
    check_names::{STORED_AS_CHECK, TIME_CHECK},
    context::{CheckContext, suggest_replacement},
    lost_values::{LostValue, describe_cure, nulls_last_if_sorted},
    probe_sql::short_literal_sql,
    probes::ProbeResult,
    readings::OtherReading,
    sites::{ExprSite, SqlClause},
    values::{TableColumn, is_time_unit_modifier, time_argument_index},
};
use crate::advice::{stored_as::ValueKind, table_facts::storage_with_column_replaced};

/// Warns where a query uses a column as it is stored, although the column needs converting first,
/// or has a collation or a type that only the database's own program has.
pub fn check_column_storage(context: &CheckContext) {
    lost_numbers::check_text_read_as_numbers(context);
    missing_markers::check_tests_for_null(context);
    // The columns that are only returned come last. A reply has room for few warnings, and those
    // about the query's logic matter more.
    for site in context.sites_without_warning().chain(&context.sites.plain_result_columns) {
        let Some(column) = context.table_column(site.expr) else { continue };
        if column.declaration().is_rowid {
            continue;
        }
        let usage = ColumnUse::classify(site);
        check_foreign_collation_or_type(context, site, &column, usage.as_ref());
        if let Some(usage) = usage
            && !usage.is_safe_for_any_storage(context)
        {
            check_use_against_storage(context, &usage, &column);
        }
    }
}

/// Warns of a column whose collation or type only the database's own program has. The collation
/// matters only where the query compares, sorts or groups by the column.
fn check_foreign_collation_or_type(
    context: &CheckContext,
    site: &ExprSite,
    column: &TableColumn,
    usage: Option<&ColumnUse>,
) {
    use ColumnOperation::{EqualityComparison, MinOrMax, RangeComparison, Sort};
    let declaration = column.declaration();
    let operation = usage.map(|usage| usage.operation);
    let uses_collation = site.clause == SqlClause::GroupBy
        || matches!(operation, Some(RangeComparison | EqualityComparison | Sort | MinOrMax));
    let warn = |feature: String, fix: &str| {
        let evidence = format!("has {feature}, which only the database's own program has");
        context.warn_with_label(STORED_AS_CHECK, site.expr, &column.display_name(), &evidence, fix);
    };
    if let Some(collation) = &declaration.foreign_collation
        && uses_collation
    {
        let substitute = nearest_built_in_collation(collation);
        let fix = format!(
            "{substitute} stands in for it, so the order can differ. If that will do, write: {} COLLATE {substitute}",
            context.sql_of(site.expr)
        );
        warn(format!("the collation {collation}"), &fix);
    } else if declaration.may_be_encoded {
        let fix = "These are its values as stored, which that program may decode to others.";
        warn(format!("the type {}", declaration.declared_type), fix);
    }
}

/// Warns if the way that `column` is stored spoils this use of it.
fn check_use_against_storage(context: &CheckContext, usage: &ColumnUse, column: &TableColumn) {
    let traits = context.column_traits(column);
    let Some(storage) = &traits.storage else { return };
    let Some(contents) = harm::describe_harmful_storage(context, usage, storage, &traits.contents)
    else {
        return;
    };
    let check_name =
        if storage.kind == ColumnEncodingKind::MixedTimes { TIME_CHECK } else { STORED_AS_CHECK };
    let site = usage.operation_site;
    let about = site.expr_with_not();
    let cause =
        format!("uses {} as it is stored, and that holds {contents}", column.display_name());

    let storage_for =
        |value: &str| storage_with_column_replaced(storage, &column.declaration().name, value);
    let value = context.operand_sql(usage.column_site.expr);
    let ColumnEncoding { sql: converted_column, note, .. } = storage_for(&value);
    let Some(converted_column) = converted_column else {
        // The column can be read in several ways, which the note lists. An author who names a unit
        // has chosen one of them.
        if !site.expr.args.iter().any(is_time_unit_modifier) {
            context.warn(check_name, about, &cause, &note.unwrap_or_default());
        }
        return;
    };
    let convert = |value: &str| storage_for(value).sql.unwrap_or_default();
    let cure_with = |converted_column: &str| {
        if usage.operation == ColumnOperation::DateFunction {
            date_call_on_converted_column(context, site.expr, converted_column)
        } else {
            operation_on_converted_column(context, usage, storage.kind, converted_column, &convert)
        }
    };

    let example = find_spoiled_example(context, usage, &convert, &cure_with(&converted_column));
    if example == ProbeResult::NotFound {
        return;
    }
    let unread = context.find_values_left_out(site, usage.column_site.expr, &converted_column);
    let needs_consent =
        if holds_numbers(storage.kind) { LostValue::has_digit } else { LostValue::may_be_time };
    let mut fixed = cure_with(&unread.conversion_with_consent(&value, &convert, needs_consent));
    if !unread.values.is_empty() {
        fixed = nulls_last_if_sorted(site, fixed);
    }
    let in_place = if site.parent.is_some() { format!("({fixed})") } else { fixed.clone() };
    let reading = context.compare_with_reading(&[(about, in_place)]);
    let is_harmful = match reading {
        OtherReading::Differs { .. } => true,
        OtherReading::Same => false,
        OtherReading::Unknown => {
            example.is_found() || sample_is_evidence_enough(usage, storage.kind)
        }
    };
    if !is_harmful {
        return;
    }

    let mut evidence = cause;
    // An aggregate's example may be that of one group, or of the table's first rows.
    if let ProbeResult::Found(value) = example
        && !site.expr.is_aggregate()
    {
        evidence += &format!(", such as {value}");
    }
    evidence += &describe_cure(unread.describe_left_out(), &reading);
    let fix = match note {
        // The probe has named the values that are left out more exactly than the note does.
        Some(note) if unread.values.is_empty() => {
            format!("{note} {}", suggest_replacement(&fixed))
        }
        _ => suggest_replacement(&fixed),
    };
    let is_sort_term = site.clause == SqlClause::OrderBy && site.parent.is_none();
    let place = if is_sort_term { " in ORDER BY" } else { "" };
    context.warn_with_label(
        check_name,
        about,
        &format!("{}{place}", context.sql_of(about)),
        &evidence,
        &fix,
    );
}

/// Whether a kind of storage is one of quantities, and not of times or booleans.
fn holds_numbers(kind: ColumnEncodingKind) -> bool {
    matches!(kind, ColumnEncodingKind::NumberText | ColumnEncodingKind::Mixed)
}

/// Returns SQL for the day of the SQL `time`. If that is a call of `datetime` or `date`, the day is
/// taken from the same arguments.
fn day_of_sql(time: &str) -> String {
    match time.strip_prefix("datetime(").or_else(|| time.strip_prefix("date(")) {
        Some(arguments_and_end) => format!("date({arguments_and_end}"),
        None => format!("date({time})"),
    }
}

/// Prints a call of a date function with `converted_column` as its time. Modifiers such as
/// `'unixepoch'` are dropped, since the conversion already gives ISO text.
fn date_call_on_converted_column(
    context: &CheckContext,
    call: &Expr,
    converted_column: &str,
) -> String {
    let mut arguments = Vec::new();
    for (index, argument) in call.args.iter().enumerate() {
        if Some(index) == time_argument_index(call) {
            arguments.push(converted_column.to_owned());
        } else if !is_time_unit_modifier(argument) {
            arguments.push(context.sql_of(argument));
        }
    }
    let function = call.as_call().map_or("", |call| &call.name);
    if function == "date" && arguments.len() == 1 {
        return day_of_sql(converted_column);
    }
    format!("{function}({})", arguments.join(", "))
}

/// Writes the SQL that a warning suggests for the operator or call in `usage`, whose column is stored
/// in a form that needs converting, such as times in milliseconds.
///
/// `converted_column` is the SQL that converts the column, and takes the column's place. Operands that
/// the column is compared with are brought to the same form, for which `convert` wraps any SQL in
/// that conversion.
fn operation_on_converted_column(
    context: &CheckContext,
    usage: &ColumnUse,
    storage_kind: ColumnEncodingKind,
    converted_column: &str,
    convert: &dyn Fn(&str) -> String,
) -> String {
    let holds_times =
        !holds_numbers(storage_kind) && storage_kind != ColumnEncodingKind::BooleanText;
    let mut replacements = Vec::new();
    let mut column_sql = converted_column.to_owned();
    for other in usage.compared_operands() {
        let other_sql = context.operand_sql(other);
        let starts_like_iso_date = context.constant_text(other).is_some_and(|text| {
            matches!(text.as_bytes(), [b'1' | b'2', _, _, _] | [b'1' | b'2', _, _, _, b'-', _, _])
        });
        match context.value_kind(other) {
            ValueKind::Number | ValueKind::Text
                if holds_times && harm::gives_unix_seconds(context, other) =>
            {
                replacements.push((other, format!("datetime({other_sql}, 'unixepoch')")));
            }
            ValueKind::IsoDateTime { .. } => {
                replacements.push((other, format!("datetime({other_sql})")));
                // A day sorts before its own midnight.
                if column_sql.starts_with("date(") || column_sql.starts_with("strptime(") {
                    column_sql = format!("datetime({column_sql})");
                }
            }
            ValueKind::IsoDate => column_sql = day_of_sql(&column_sql),
            ValueKind::Text if holds_times && starts_like_iso_date => {}
            // Anything else is taken to be written as the column's own values are.
            ValueKind::Text => replacements.push((other, convert(&other_sql))),
            ValueKind::Number if holds_times => replacements.push((other, convert(&other_sql))),
            ValueKind::Number | ValueKind::Real | ValueKind::Unknown => {}
        }
    }
    replacements.push((usage.column_with_cast(), column_sql));
    context.sql_replacing(usage.operation_site.expr_with_not(), &replacements)
}

/// Probes for a value on which an operation gives another result than its corrected SQL, `fixed`,
/// does. `convert` applies the column's conversion to other SQL.
fn find_spoiled_example(
    context: &CheckContext,
    usage: &ColumnUse,
    convert: &dyn Fn(&str) -> String,
    fixed: &str,
) -> ProbeResult {
    let site = usage.operation_site;
    let column = usage.column_site.expr;
    let converted_column = convert(&context.operand_sql(column));
    let (quoted_value, is_spoiled) = match usage.operation {
        // No one row shows that an order is wrong, so a sort is treated as too dear to probe.
        ColumnOperation::Sort => return ProbeResult::OutOfBudget,
        ColumnOperation::DateFunction => {
            let as_read = time_with_its_unit_sql(context, site.expr);
            let is_days_off = format!(
                "{converted_column} NOT NULL AND (abs(julianday({as_read}) - julianday({converted_column})) < 2) IS NOT TRUE"
            );
            (column, is_days_off)
        }
        ColumnOperation::MinOrMax => {
            (site.expr, format!("{} IS NOT {fixed}", convert(&context.operand_sql(site.expr))))
        }
        ColumnOperation::TruthTest => {
            let as_tested = context.sql_of(usage.column_with_cast());
            (column, format!("{converted_column} AND NOT {as_tested}"))
        }
        _ if site.expr.is_aggregate() => {
            (site.expr, format!("abs({} - {fixed}) > 1e-9", context.sql_of(site.expr)))
        }
        _ => {
            let as_written = context.sql_of(site.expr_with_not());
            (column, format!("coalesce({as_written}, 0) <> coalesce({fixed}, 0)"))
        }
    };
    context.find_example(site, &short_literal_sql(&context.sql_of(quoted_value)), &is_spoiled)
}

/// Prints those arguments of a date function that say which time it starts from: the time, and any
/// modifier such as `'unixepoch'` that names its unit.
fn time_with_its_unit_sql(context: &CheckContext, call: &Expr) -> String {
    let time_index = time_argument_index(call).unwrap_or_default();
    let units = call.args[time_index..].iter().filter(|argument| is_time_unit_modifier(argument));
    context.sql_list([&call.args[time_index]].into_iter().chain(units))
}

/// Whether the column's sample alone justifies a warning, where no probe has found a row that goes
/// wrong. It does not if the query may already deal with the storage, by a modifier, a `CAST` or a
/// condition.
fn sample_is_evidence_enough(usage: &ColumnUse, storage_kind: ColumnEncodingKind) -> bool {
    if usage.operation == ColumnOperation::DateFunction {
        return false;
    }
    if usage.operation == ColumnOperation::Sort && usage.is_cast() {
        return false;
    }
    let own_term = usage.column_site.outermost_expr();
    let mut conditions = usage.operation_site.scope.select.conditions();
    let has_other_condition_on_column =
        conditions.any(|term| !ptr::eq(term, own_term) && usage.same_column_is_read_by(term));
    let filter_could_suffice = storage_kind == ColumnEncodingKind::Mixed || usage.is_cast();
    !(has_other_condition_on_column && filter_could_suffice)
}
