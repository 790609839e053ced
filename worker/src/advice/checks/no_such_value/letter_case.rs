//! Finds a text that some rows hold, while others hold it in another letter case, or with
//! spaces around it.
//!
//! ```sql
//! -- Misses the rows that say 'EShop'.
//! SELECT count(*) FROM sales WHERE channel = 'eShop';
//! ```
//!
//! Nothing is probed unless the column's sample has one text in two spellings, or has the compared
//! text in another.

use std::{collections::HashMap, ops::ControlFlow};

use shop_sql_sqlite::{catalog::Affinity, connection::lossy_text};
use shop_sql_syntax::{
    names::{quote_name, string_literal},
    tree::{Expr, ExprKind},
};

use crate::advice::checks::{
    check_names::NO_SUCH_VALUE_CHECK,
    context::{CheckContext, ExprReplacement},
    probe_sql::short_literal_sql,
    probes::ProbeResult,
    sites::{ExprSite, SqlClause, is_range_comparison},
    values::{TableColumn, compared_pairs},
};
use crate::advice::stored_as::plain_spelling;

/// The most different texts that are read in search of two that differ only in letter case.
const MAX_TEXTS_READ: usize = 5000;

/// Warns if `=`, `<>`, `IN` or `CASE` compares a column with a text, and some row that reaches the
/// comparison holds that text in another letter case.
pub fn check_compared_letter_case(context: &CheckContext, site: &ExprSite) {
    if is_range_comparison(site.expr) || context.has_warning_about(site.expr_with_not()) {
        return;
    }
    let mut compared_column = None;
    let mut constants: Vec<(&Expr, String)> = Vec::new();
    for (subject, constant) in compared_pairs(site.expr) {
        if let (Some(text), Some(_)) =
            (context.constant_text(constant), without_case_function(subject).as_column())
        {
            compared_column = Some(subject);
            constants.push((constant, text));
        }
    }
    let Some(subject) = compared_column else { return };
    let Some(column) = text_column(context, without_case_function(subject)) else { return };
    let spellings = &context.column_traits(&column).spellings;
    let is_suspect = |text: &str| {
        text.contains(char::is_alphabetic)
            && (spellings.mixes_spellings() || spellings.other_spellings_of(text).next().is_some())
    };
    if !constants.iter().any(|(_, text)| is_suspect(text)) {
        return;
    }

    let value = context.sql_of(subject);
    let seeks_spaces = constants.iter().any(|(_, text)| text.trim_matches(' ') != text);
    let trimmed = if spellings.has_outer_spaces() && !seeks_spaces {
        format!("trim({value})")
    } else {
        value.clone()
    };
    let mut replacements: Vec<ExprReplacement> = Vec::new();
    if subject.as_column().is_none() {
        replacements.push((subject, trimmed));
    } else if constants.iter().all(|(_, text)| text.is_ascii()) {
        replacements.push((subject, format!("{trimmed} COLLATE NOCASE")));
    } else {
        replacements.push((subject, format!("casefold({trimmed})")));
        for (constant, _) in &constants {
            replacements.push((constant, format!("casefold({})", context.sql_of(constant))));
        }
    }
    let comparison = site.expr_with_not();
    let fixed = context.sql_replacing(comparison, &replacements);
    let written = context.sql_of(comparison);
    if fixed == written {
        return;
    }
    let differs = format!("({written}) IS NOT ({fixed})");
    let stored = short_literal_sql(&context.sql_of(without_case_function(subject)));
    let other = match context.find_example(site, &stored, &differs) {
        ProbeResult::Found(other) => Some(other),
        ProbeResult::NotFound => None,
        // In a table that is too large for the probe, the sample is the evidence.
        ProbeResult::OutOfBudget => {
            let ignores_case = context.probes.first_value(&ignores_case_probe(&column)).is_found();
            let is_listed = |spelling: &&str| constants.iter().any(|(_, text)| text == spelling);
            let sampled = constants.iter().flat_map(|(_, text)| spellings.other_spellings_of(text));
            let mut missed = sampled.filter(|spelling| {
                !is_listed(spelling) && subject.as_column().is_some() && !ignores_case
            });
            missed.next().map(string_literal)
        }
    };
    let Some(other) = other else { return };
    let evidence = format!(
        "takes {other}, which some rows of {} hold, for another value. That is right only if that \
         spelling means something else",
        column.display_name()
    );
    context.warn_unless_result_is_same(NO_SUCH_VALUE_CHECK, comparison, &evidence, &fixed);
}

/// Warns if a column is grouped by or counted with `DISTINCT`, and the query's rows hold one of its
/// texts in two letter cases.
pub fn check_grouped_letter_case(context: &CheckContext, site: &ExprSite) {
    let is_counted = site.parent_expr().is_some_and(|parent| {
        parent.is_call_of(&["count"]) && parent.as_call().is_some_and(|call| call.is_distinct)
    });
    let is_group_key = site.clause == SqlClause::GroupBy && site.parent.is_none();
    if !(is_counted || is_group_key) || site.expr.as_column().is_none() {
        return;
    }
    let Some(column) = text_column(context, site.expr) else { return };
    if !context.column_traits(&column).spellings.mixes_spellings()
        || context.is_correlated(&site.scope)
    {
        return;
    }

    let value = context.sql_of(site.expr);
    let rows = context.row_source_sql(site.scope.select);
    let probe = format!("SELECT DISTINCT {value}{rows} LIMIT {MAX_TEXTS_READ}");
    let mut first_spellings: HashMap<String, String> = HashMap::new();
    let outcome = context.probes.scan_rows(&probe, |row| {
        let Some(text) = lossy_text(row, 0) else { return ControlFlow::Continue(()) };
        match first_spellings.insert(plain_spelling(&text), text.clone()) {
            Some(earlier) if earlier != text => ControlFlow::Break([earlier, text]),
            _ => ControlFlow::Continue(()),
        }
    });
    let ProbeResult::Found([one, other]) = outcome else { return };
    let evidence = format!(
        "takes {} and {} for two values. That is right only if that spelling means something else",
        string_literal(&one),
        string_literal(&other)
    );
    let folded = if context.column_traits(&column).spellings.has_outer_spaces() {
        format!("casefold(trim({value}))")
    } else {
        format!("casefold({value})")
    };
    match site.parent_expr() {
        Some(count) => {
            let fixed = context.sql_replacing(count, &[(site.expr, folded)]);
            context.warn_unless_result_is_same(NO_SUCH_VALUE_CHECK, count, &evidence, &fixed);
        }
        None => {
            let label = format!("GROUP BY {value}");
            let fix = format!("Otherwise group by: {folded}");
            context.warn_with_label(NO_SUCH_VALUE_CHECK, site.expr, &label, &evidence, &fix);
        }
    }
}

/// Writes a probe that gives a row if a column's collation ignores letter case. The column of a
/// compound query has the collation of its first arm.
fn ignores_case_probe(column: &TableColumn) -> String {
    let name = quote_name(&column.declaration().name);
    let table = column.table.quoted_name();
    format!(
        "SELECT count(*) FROM (SELECT {name} AS v FROM {table} WHERE 0 UNION SELECT 'a' UNION SELECT 'A') HAVING count(*) = 1"
    )
}

/// Returns `x` for `lower(x)` and `upper(x)`, and any other expression as it is.
pub fn without_case_function(expr: &Expr) -> &Expr {
    match expr.args.first() {
        Some(argument) if expr.is_call_of(&["lower", "upper"]) => argument,
        _ => expr,
    }
}

/// The table's column that `expr` passes on, if it can hold text and is not the table's key.
fn text_column(context: &CheckContext, expr: &Expr) -> Option<TableColumn> {
    if !matches!(expr.without_alias().op, ExprKind::Column(_)) {
        return None;
    }
    let column = context.table_column(expr)?;
    if column.affinity() == Affinity::Numeric || column.is_primary_key() {
        None
    } else {
        Some(column)
    }
}
