//! Finds searches that miss text because it is not ASCII.

use shop_sql_syntax::{
    names::{quote_name, string_literal},
    tree::{Expr, ExprKind},
};

use super::letter_case::without_case_function;
use crate::advice::checks::{
    check_names::NO_SUCH_VALUE_CHECK,
    context::{CheckContext, suggest_replacement},
    probe_sql::short_literal_sql,
    probes::ProbeResult,
    sites::ExprSite,
};

/// Warns of a `LIKE`, or an `=` on `lower` or `upper`, that misses a row because SQLite folds the
/// case of ASCII letters only, and never removes an accent.
pub fn check_ascii_only_case_folding(context: &CheckContext, site: &ExprSite) {
    let [subject, pattern, ..] = &site.expr.args[..] else { return };
    let means_to_ignore_case = site.expr.op == ExprKind::Infix("LIKE")
        || (site.expr.op == ExprKind::Infix("=") && subject.is_call_of(&["lower", "upper"]));
    if !means_to_ignore_case {
        return;
    }
    let searched = without_case_function(subject);
    let wanted = without_case_function(pattern);
    let Some(wanted_text) = context.constant_text(wanted) else { return };
    if wanted_text.is_ascii() && !context.query_found_nothing() {
        return;
    }

    let folded_sql = |side: &Expr| {
        if context.query_found_nothing() {
            format!("casefold(unaccent({}))", context.sql_of(side))
        } else {
            format!("casefold({})", context.sql_of(side))
        }
    };
    let comparison = site.expr_with_not();
    let replacements = [(subject, folded_sql(searched)), (pattern, folded_sql(wanted))];
    let fixed = context.sql_replacing(comparison, &replacements);
    let is_missed_non_ascii = format!(
        "{} GLOB '*[^ -~]*' AND ({}) IS NOT ({fixed})",
        context.operand_sql(searched),
        context.sql_of(comparison)
    );
    let value = short_literal_sql(&context.sql_of(searched));
    if let ProbeResult::Found(missed) = context.find_example(site, &value, &is_missed_non_ascii) {
        let evidence = format!("misses {missed}, since it folds only the letters A to Z");
        context.warn(NO_SUCH_VALUE_CHECK, comparison, &evidence, &suggest_replacement(&fixed));
    }
}

/// Warns of a full-text `MATCH` that misses rows which hold the word. A tokenizer finds no word
/// inside Chinese or Japanese text, and may not fold the case of other scripts.
pub fn check_full_text_miss(context: &CheckContext, site: &ExprSite) {
    let (ExprKind::Infix("MATCH"), [subject, pattern]) = (&site.expr.op, &site.expr.args[..])
    else {
        return;
    };
    let Some(pattern_text) = context.constant_text(pattern) else { return };
    let word = pattern_text.trim_matches(['"', '*']);
    if word.is_ascii() || !word.chars().all(char::is_alphanumeric) {
        return;
    }
    // A script without letter case is taken to be one that puts no spaces between its words.
    let has_letter_case = word.to_lowercase() != word.to_uppercase();
    if has_letter_case && !context.query_found_nothing() {
        return;
    }
    let Some(column) = subject.as_column() else { return };
    let Some(table) = &context.table_by_source[column.source] else { return };

    // A `MATCH` on the table's own name searches all its columns.
    let searched_columns: Vec<Expr> = match column.position {
        Some(position) => vec![context.column_expr(column.source, position)],
        None => context.column_exprs(column.source).collect(),
    };
    let substring_search = format!(
        "instr(casefold(concat_ws(' ', {})), casefold({}))",
        context.sql_list(&searched_columns),
        string_literal(word)
    );
    let matched_rowids = format!(
        "SELECT rowid FROM {} WHERE {} MATCH {}",
        table.quoted_name(),
        quote_name(&column.written.name),
        context.sql_of(pattern)
    );
    let rowid = context.qualified_column_sql(column.source, "rowid");
    let is_missed = format!("{substring_search} AND {rowid} NOT IN ({matched_rowids})");
    if context.find_example(site, "1", &is_missed).is_found() {
        let evidence = "misses rows that hold this text, since the index has no such word for them";
        context.warn(
            NO_SUCH_VALUE_CHECK,
            site.expr,
            evidence,
            &suggest_replacement(&substring_search),
        );
    }
}
