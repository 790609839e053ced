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

mod column_use;
mod harm;

use std::ptr;

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_sqlite::catalog::nearest_built_in_collation;
use shop_sql_syntax::tree::{Expr, ExprKind};

use self::column_use::{ColumnOperation, ColumnUse};
use super::{
    check_names::{STORED_AS_CHECK, TIME_CHECK},
    context::{CheckContext, suggest_replacement},
    probe_sql::short_literal_sql,
    probes::ProbeResult,
    sites::{ExprSite, SqlClause},
    values::{TableColumn, time_argument_index},
};
use crate::advice::{stored_as::ValueKind, table_facts::storage_with_column_replaced};

/// Warns where a query uses a column as it is stored, although the column needs converting first,
/// or has a collation or a type that only the database's own program has.
pub fn check_column_storage(context: &CheckContext) {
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
    let Some(contents) = harm::describe_harmful_storage(context, usage, storage) else { return };
    let check_name =
        if storage.kind == ColumnEncodingKind::MixedTimes { TIME_CHECK } else { STORED_AS_CHECK };
    let operation = usage.operation_site.expr;
    let about = usage.operation_site.expr_with_not();
    let cause =
        format!("uses {} as it is stored, and that holds {contents}", column.display_name());

    let storage_for = |value: &Expr| {
        storage_with_column_replaced(
            storage,
            &column.declaration().name,
            &context.operand_sql(value),
        )
    };
    let ColumnEncoding { sql: converted_column, note, .. } = storage_for(usage.column_site.expr);
    let Some(converted_column) = converted_column else {
        // The column can be read in several ways, which the note lists. An author who names a unit
        // has chosen one of them.
        if !operation.args.iter().any(is_time_unit_modifier) {
            context.warn(check_name, about, &cause, &note.unwrap_or_default());
        }
        return;
    };
    let convert = |value: &Expr| storage_for(value).sql.unwrap_or_default();
    let fixed = if usage.operation == ColumnOperation::DateFunction {
        date_call_on_converted_column(context, operation, &converted_column)
    } else {
        operation_on_converted_column(context, usage, &convert)
    };

    let evidence = match find_spoiled_example(context, usage, &convert, &fixed) {
        ProbeResult::Found(value) if operation.is_aggregate() => {
            format!("{cause}, so it gives {value}")
        }
        ProbeResult::Found(value) => format!("{cause}, such as {value}"),
        ProbeResult::OutOfBudget if sample_is_evidence_enough(usage, storage.kind) => cause,
        ProbeResult::OutOfBudget | ProbeResult::NotFound => return,
    };
    let fix = match note {
        Some(note) => format!("{note} {}", suggest_replacement(&fixed)),
        None => suggest_replacement(&fixed),
    };
    context.warn(check_name, about, &evidence, &fix);
}

/// Whether an argument of a date function names the unit of a numeric time, as `'unixepoch'` does.
fn is_time_unit_modifier(argument: &Expr) -> bool {
    matches!(&argument.op, ExprKind::Text(word) if ["unixepoch", "auto", "julianday"].contains(&word.as_str()))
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
    format!("{function}({})", arguments.join(", "))
}

/// Prints an operation on a column with the column converted, and with any compared operands
/// brought to the same form. `convert` gives the SQL that applies the column's conversion to an
/// expression.
fn operation_on_converted_column(
    context: &CheckContext,
    usage: &ColumnUse,
    convert: &dyn Fn(&Expr) -> String,
) -> String {
    let mut replacements = Vec::new();
    let mut is_compared_with_day = false;
    for other in usage.compared_operands() {
        let other_sql = context.sql_of(other);
        match context.value_kind(other) {
            ValueKind::Number | ValueKind::Text if harm::gives_unix_seconds(context, other) => {
                replacements.push((other, format!("datetime({other_sql}, 'unixepoch')")));
            }
            ValueKind::IsoDateTime { .. } => {
                replacements.push((other, format!("datetime({other_sql})")))
            }
            ValueKind::IsoDate => is_compared_with_day = true,
            // Other text is taken to be written as the column's own values are.
            ValueKind::Text => replacements.push((other, convert(other))),
            ValueKind::Number | ValueKind::Real | ValueKind::Unknown => {}
        }
    }
    let mut converted_column = convert(usage.column_site.expr);
    if is_compared_with_day {
        converted_column = format!("date({converted_column})");
    }
    replacements.push((usage.column_with_cast(), converted_column));
    context.sql_replacing(usage.operation_site.expr_with_not(), &replacements)
}

/// Probes for a value on which an operation gives another result than its corrected SQL, `fixed`,
/// does. `convert` gives the SQL that applies the column's conversion to an expression.
fn find_spoiled_example(
    context: &CheckContext,
    usage: &ColumnUse,
    convert: &dyn Fn(&Expr) -> String,
    fixed: &str,
) -> ProbeResult {
    let site = usage.operation_site;
    let column = usage.column_site.expr;
    let converted_column = convert(column);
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
        ColumnOperation::MinOrMax => (site.expr, format!("{} IS NOT {fixed}", convert(site.expr))),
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
