//! Finds a test for NULL on a column that spells a missing value as text, as one from a CSV file does.
//!
//! ```sql
//! -- 0, because the missing delays are 'NA'.
//! SELECT count(*) FROM flights WHERE delay IS NULL;
//! -- Counts the 'NA's too.
//! SELECT count(delay) FROM flights;
//! ```

use shop_sql_syntax::{
    names::string_literal,
    tree::{Expr, ExprKind, JoinKind},
};

use crate::advice::checks::{
    check_names::STORED_AS_CHECK,
    context::{CheckContext, suggest_replacement},
    lost_values::{LossTest, describe_cure, is_null_test, list_in_words, null_for_sql},
    readings::OtherReading,
    sites::ExprSite,
    values::TableColumn,
};

/// The texts that stand for a missing value in any column, in lower case.
const MARKERS: &[&str] = &["", "n/a", "#n/a", "null", "\\n"];
/// The texts that stand for a missing value among numbers or dates, in lower case. Among words they
/// can be values like any other.
const MARKERS_AMONG_FIGURES: &[&str] = &["nan", "none", "nil", "-", "--", "?", "unknown"];
/// At most this many tests for NULL are examined in one query.
const MAX_EXAMINED_TESTS: usize = 10;

/// Warns of each `IS NULL`, `IS NOT NULL`, `count` and `coalesce` that takes a text such as `'NA'` for
/// a value.
pub fn check_tests_for_null(context: &CheckContext) {
    let mut examined_tests = 0;
    for site in context.sites_without_warning() {
        let Some(operand) = operand_tested_for_null(context, site.expr) else { continue };
        let [column] = &context.columns_passed_on_by(operand)[..] else { continue };
        if examined_tests < MAX_EXAMINED_TESTS && is_suspect(context, site, operand, column) {
            examined_tests += 1;
            check_test_for_null(context, site, operand, column);
        }
    }
}

/// If an expression treats NULL otherwise than any value, returns the operand that it tests. A
/// `coalesce` with 0 is left out, since SQLite computes with a marker as with 0.
fn operand_tested_for_null<'e>(context: &CheckContext, expr: &'e Expr) -> Option<&'e Expr> {
    let operand = expr.args.first()?;
    let has_fallback = expr.is_call_of(&["coalesce", "ifnull"])
        && expr.args.last().and_then(|last| context.constant_number(last)) != Some(0.0);
    (is_null_test(expr) || expr.is_call_of(&["count"]) || has_fallback).then_some(operand)
}

/// Whether a test for NULL deserves a probe: the column's sample has a marker, or the query found
/// nothing and the sample may have missed one. A test of an outer join's column asks for something
/// else, namely whether the join found a row.
fn is_suspect(
    context: &CheckContext,
    site: &ExprSite,
    operand: &Expr,
    column: &TableColumn,
) -> bool {
    let is_outer_joined = site.scope.select.from.iter().any(|join| {
        !matches!(join.kind, JoinKind::Inner | JoinKind::Cross)
            && operand.columns().any(|read| read.source == join.source)
    });
    if is_outer_joined || column.is_primary_key() {
        return false;
    }
    let contents = &context.column_traits(column).contents;
    let may_have_rare_marker = contents.has_text && !contents.covers_whole_column;
    contents.has_missing_markers
        || (may_have_rare_marker && is_null_test(site.expr) && context.query_found_nothing())
}

/// Returns the texts that stand for a missing value in `column`, in lower case. Those that the query
/// itself names beside that column are left out, since its author knows of them.
fn unnoticed_markers(context: &CheckContext, column: &TableColumn) -> Vec<&'static str> {
    let traits = context.column_traits(column);
    let mut markers = MARKERS.to_vec();
    if !traits.contents.has_short_codes {
        markers.push("na");
    }
    if !traits.contents.has_other_text || traits.storage.is_some() {
        markers.extend(MARKERS_AMONG_FIGURES);
    }
    for site in &context.sites.expressions {
        let names_values = site.expr.is_comparison()
            || site.expr.op == (ExprKind::Case { has_base: true })
            || site.expr.is_call_of(&["nullif", "coalesce", "ifnull"]);
        let is_column = |part: &Expr| context.columns_passed_on_by(part).contains(column);
        if names_values && site.expr.args.iter().take(2).any(is_column) {
            for text in site.expr.args.iter().filter_map(|part| context.constant_text(part)) {
                markers.retain(|marker| !marker.eq_ignore_ascii_case(text.trim()));
            }
        }
    }
    markers
}

/// Probes for markers among the values that one test for NULL sees, and warns if they change the
/// result.
fn check_test_for_null(
    context: &CheckContext,
    site: &ExprSite,
    operand: &Expr,
    column: &TableColumn,
) {
    let markers: Vec<String> =
        unnoticed_markers(context, column).into_iter().map(string_literal).collect();
    let value = context.operand_sql(operand);
    let test = LossTest {
        value: &value,
        is_lost: &format!("trim({value}) COLLATE NOCASE IN ({})", markers.join(", ")),
        is_harmful: "1",
        as_written: "NULL",
        as_cured: "NULL",
    };
    let found = context.find_lost_values(site, operand, &test);
    if found.values.is_empty() {
        return;
    }

    let fixed = context.sql_replacing(site.expr, &[(operand, null_for_sql(&value, &found.values))]);
    let reading = context.compare_with_reading(&[(site.expr, format!("({fixed})"))]);
    let is_harmful = match reading {
        OtherReading::Differs { .. } => true,
        OtherReading::Same => false,
        OtherReading::Unknown => !may_be_dealt_with_elsewhere(context, site, operand),
    };
    if is_harmful {
        let literals = found.values.iter().map(|marker| marker.literal.clone()).collect();
        let evidence = format!(
            "takes {} in {} for a value, since only NULL is missing to SQLite{}",
            list_in_words(literals, true),
            column.display_name(),
            describe_cure(None, &reading)
        );
        let fix =
            format!("It is right if such text means no value. {}", suggest_replacement(&fixed));
        context.warn(STORED_AS_CHECK, site.expr, &evidence, &fix);
    }
}

/// Whether the markers' rows may drop out in another way than by this test: a later clause drops them,
/// or the query only converts the column, which gives NULL for them.
fn may_be_dealt_with_elsewhere(context: &CheckContext, site: &ExprSite, operand: &Expr) -> bool {
    let converts_operand = |node: &Expr| {
        node.is_call_of(&["to_number", "strptime", "date", "datetime", "julianday", "strftime"])
            && node.args.contains(operand)
    };
    context.rows_may_be_dropped_later(site)
        || (site.expr.op == ExprKind::Infix("IS NOT")
            && context.tree.all_subexpressions().any(converts_operand))
}
