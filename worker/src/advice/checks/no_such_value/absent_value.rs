//! Finds a text or a boolean that no row of a column holds, while the column holds a similar value
//! or another column of the table holds this one.

use std::{collections::BTreeMap, ops::ControlFlow, ptr, rc::Rc};

use shop_sql_ipc::argument::ParameterValue;
use shop_sql_sqlite::{
    catalog::Affinity, connection::lossy_text, functions::text::fold_case_and_accents,
};
use shop_sql_syntax::{
    names::{quote_name, string_literal},
    tree::{Expr, ExprKind},
};

use super::one_column::{SingleColumnExpr, is_about_one_row, rows_to_search};
use crate::advice::{
    checks::{
        check_names::NO_SUCH_VALUE_CHECK,
        context::{CheckContext, ExprReplacement},
        probes::ProbeResult,
        sites::{ExprSite, is_range_comparison},
        values::{TableColumn, compared_pairs},
    },
    stored_as::parse_boolean_word,
};

/// A compared text that is longer than this many bytes is not looked for in the table.
const MAX_SEARCHED_TEXT_BYTES: usize = 200;
/// The most similar values that a warning offers in place of one absent value.
const MAX_SUGGESTED_VALUES: usize = 5;
/// In a table that is too large to read whole, similar values must be seen in this many rows to
/// count as the usual spelling of an absent value.
const MIN_ROWS_FOR_USUAL_SPELLING: usize = 20;
/// The search for similar values stops once it has seen them in more than this many rows.
const MAX_SIMILAR_ROWS_COUNTED: usize = 1000;
/// A stored value is compared with the absent one only if their lengths differ by at most this many
/// characters.
const MAX_LENGTH_DIFFERENCE: usize = 4;

/// A compared constant that no row holds, and what the query's author probably meant.
struct AbsentValue<'a> {
    /// The operand that the fix replaces: the constant, or else the column that it is compared
    /// with.
    wrong_operand: &'a Expr,
    /// The SQL that could stand in place of the wrong operand. There is at least one alternative.
    alternatives: Vec<String>,
    /// The words for the warning, which say that the value is absent and what was found instead.
    evidence: String,
}

/// Warns if `=`, `<>`, `IN` or the like compares a column with a constant that no row holds, and
/// the table shows what was probably meant.
pub fn check_compared_constants(context: &CheckContext, site: &ExprSite) {
    let pairs = compared_pairs(site.expr);
    if pairs.is_empty() || context.probes.is_exhausted() || is_range_comparison(site.expr) {
        return;
    }
    if is_proven_by_result(context, site) {
        return;
    }
    let mut absent_values = Vec::new();
    for (subject, constant) in pairs {
        absent_values.extend(find_absent_value(context, site, subject, constant));
    }
    if absent_values.is_empty() {
        return;
    }
    let evidence: Vec<&str> = absent_values.iter().map(|absent| absent.evidence.as_str()).collect();
    let evidence = format!("misses: {}", evidence.join("; "));
    let fix = describe_fix(context, site, &absent_values);
    context.warn(NO_SUCH_VALUE_CHECK, site.expr_with_not(), &evidence, &fix);
}

/// Whether an equality is known to hold for some row, because it is a term of the statement's own
/// `WHERE` and the statement gave rows.
fn is_proven_by_result(context: &CheckContext, site: &ExprSite) -> bool {
    let query = site.scope.query;
    if context.query_found_nothing() || site.expr.op != ExprKind::Infix("=") {
        return false;
    }
    if !ptr::eq(query, context.tree.root()) || query.arms.len() != 1 {
        return false;
    }
    let Some(filter) = &site.scope.select.filter else { return false };
    filter.split_at_operator("AND").into_iter().any(|term| site.is_same_node(term))
}

/// Words the fix for a comparison that has one or more absent values.
fn describe_fix(context: &CheckContext, site: &ExprSite, absent_values: &[AbsentValue]) -> String {
    let first = &absent_values[0];
    if let ExprKind::Variable(parameter) = &first.wrong_operand.op {
        return format!("If you meant that, give {parameter} the value {}.", first.alternatives[0]);
    }
    if let ExprKind::Infix(operator) = site.expr.op
        && first.alternatives.len() > 1
    {
        let subject_index = if site.has_first_operand(first.wrong_operand) { 1 } else { 0 };
        let subject = context.operand_sql(&site.expr.args[subject_index]);
        let is_inequality = matches!(operator, "<>" | "IS NOT");
        let membership = if is_inequality == site.is_negated() { "IN" } else { "NOT IN" };
        let list = first.alternatives.join(", ");
        return format!("If you meant those, write in its place: {subject} {membership} ({list})");
    }
    let mut replacements: Vec<ExprReplacement> = Vec::new();
    for absent in absent_values {
        let sql = if site.expr.op == ExprKind::InList {
            absent.alternatives.join(", ")
        } else {
            absent.alternatives[0].clone()
        };
        replacements.push((absent.wrong_operand, sql));
    }
    let fixed = context.sql_replacing(site.expr_with_not(), &replacements);
    format!("If you meant that, write in its place: {fixed}")
}

/// Probes whether `subject` equals `constant` in any row of its table. If it does in none, looks
/// for what was meant: a similar value, or else another column that holds the constant.
fn find_absent_value<'a>(
    context: &CheckContext,
    site: &ExprSite,
    subject: &'a Expr,
    constant: &'a Expr,
) -> Option<AbsentValue<'a>> {
    let wanted = match context.constant_value(constant)? {
        ParameterValue::String(text)
            if !text.is_empty() && text.len() <= MAX_SEARCHED_TEXT_BYTES =>
        {
            text
        }
        ParameterValue::Boolean(truth) => truth.to_string(),
        _ => return None,
    };
    let searched = SingleColumnExpr::from_expr(context, subject)?;
    if context.probes.is_exhausted() || is_in_sample(context, subject, &searched, &wanted) {
        return None;
    }
    if is_about_one_row(context, site) && !searched.is_in_small_table(context) {
        return None;
    }
    let table = searched.column.table.quoted_name();
    let constant_sql = context.sql_of(constant);
    let probe = format!("SELECT 1 FROM {table} WHERE {} = {constant_sql} LIMIT 1", searched.sql);
    let is_surely_absent = match context.probes.first_value(&probe) {
        ProbeResult::Found(_) => return None,
        ProbeResult::NotFound => true,
        ProbeResult::OutOfBudget => false,
    };

    // A look-up that ended within its budget may have used an index.
    let may_have_index = is_surely_absent;
    let rows_by_similar_value = find_similar_values(context, &searched, &wanted, may_have_index);
    let subject_name = match subject.as_column() {
        Some(_) => searched.column.display_name(),
        None => context.sql_of(subject),
    };
    let extent = if is_surely_absent { "" } else { " that was read" };
    let absence = format!("{subject_name} is {} in no row{extent}", string_literal(&wanted));

    if rows_by_similar_value.is_empty() {
        if !is_surely_absent {
            return None;
        }
        let other_column = find_column_holding(context, subject, &searched.column, &constant_sql)?;
        let other_column = context.sql_of(&other_column);
        let evidence = format!("{absence}, but {other_column} is");
        return Some(AbsentValue {
            wrong_operand: subject,
            alternatives: vec![other_column],
            evidence,
        });
    }

    let is_common = rows_by_similar_value.values().sum::<usize>() >= MIN_ROWS_FOR_USUAL_SPELLING;
    if !is_surely_absent && !context.query_found_nothing() && !is_common {
        return None;
    }
    let alternatives: Vec<String> =
        rows_by_similar_value.into_keys().take(MAX_SUGGESTED_VALUES).collect();
    // In `IN ('shipped', 'Shipped')` the author has allowed for both spellings.
    let mut listed_texts =
        site.expr.args.iter().filter_map(|operand| context.constant_text(operand));
    if listed_texts.any(|text| alternatives.contains(&string_literal(&text))) {
        return None;
    }
    let evidence = format!("{absence}, but in some it is {}", alternatives.join(" or "));
    Some(AbsentValue { wrong_operand: constant, alternatives, evidence })
}

/// Whether `subject` is a column whose sample has the text `wanted`, so that no probe need look for it.
fn is_in_sample(
    context: &CheckContext,
    subject: &Expr,
    searched: &SingleColumnExpr,
    wanted: &str,
) -> bool {
    subject.as_column().is_some() && context.column_traits(&searched.column).spellings.has(wanted)
}

/// Searches a table for the values of `searched` that are most similar to the text `wanted`.
/// Returns each such value as an SQL literal, with the number of rows in which it was seen.
fn find_similar_values(
    context: &CheckContext,
    searched: &SingleColumnExpr,
    wanted: &str,
    may_have_index: bool,
) -> BTreeMap<String, usize> {
    let value = &searched.sql;
    let table = searched.column.table.quoted_name();
    let matcher = SpellingMatcher::new(wanted);
    let length = wanted.trim().chars().count();
    let shortest = length.saturating_sub(MAX_LENGTH_DIFFERENCE);
    let longest = length + MAX_LENGTH_DIFFERENCE;
    let rows = rows_to_search(context, &searched.column);
    let reads_all_rows = rows == table;
    let mut searches =
        vec![format!("{rows} WHERE length(trim({value})) BETWEEN {shortest} AND {longest}")];
    if may_have_index {
        // If the scan stops early, an index can still find the usual variants of case.
        let variants = case_variants(wanted).map(|variant| string_literal(&variant));
        searches.push(format!("{table} WHERE {value} IN ({})", variants.join(", ")));
    }

    let mut rows_by_value: BTreeMap<String, usize> = BTreeMap::new();
    let mut fewest_edits = usize::MAX;
    for search in searches {
        let probe = format!("SELECT CAST({value} AS TEXT), quote({value}) FROM {search}");
        let end = context.probes.scan_rows(&probe, |row| {
            let edits = lossy_text(row, 0).and_then(|stored| matcher.edits_if_similar(&stored));
            let Some(edits) = edits else { return ControlFlow::Continue(()) };
            if edits < fewest_edits {
                fewest_edits = edits;
                rows_by_value.clear();
            }
            if edits == fewest_edits
                && let Some(stored_literal) = lossy_text(row, 1)
            {
                *rows_by_value.entry(stored_literal).or_default() += 1;
                if rows_by_value.values().sum::<usize>() > MAX_SIMILAR_ROWS_COUNTED {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        });
        if (reads_all_rows && end != ProbeResult::OutOfBudget) || fewest_edits == 0 {
            break;
        }
    }
    rows_by_value
}

/// Returns a text, without its outer spaces, in upper case, in lower case and with a capital first
/// letter.
fn case_variants(text: &str) -> [String; 3] {
    let lower = text.trim().to_lowercase();
    let first_letter = lower.chars().take(1).flat_map(char::to_uppercase);
    let capitalized = first_letter.chain(lower.chars().skip(1)).collect();
    [lower.to_uppercase(), lower, capitalized]
}

/// Tells which stored texts could be what a query's author meant by one text.
struct SpellingMatcher {
    /// The author's text without case, accents, spaces or punctuation.
    normalized_text: String,
    /// The boolean that the author's text spells, if it is a word such as `yes` or `false`.
    as_boolean: Option<bool>,
    /// How many typing mistakes may separate a stored text from the author's. A longer text may
    /// have more.
    max_typos: usize,
}

impl SpellingMatcher {
    /// Prepares to compare stored texts with the text `wanted`.
    fn new(wanted: &str) -> Self {
        let max_typos = match wanted.trim().chars().count() {
            0..5 => 0,
            5..10 => 1,
            10.. => 2,
        };
        let as_boolean = parse_boolean_word(wanted);
        Self { normalized_text: letters_and_digits(wanted), as_boolean, max_typos }
    }

    /// Returns how many edits turn a stored text into the wanted one, or `None` if the two are not
    /// similar. Case, accents, punctuation and another spelling of the same boolean count as no
    /// edit.
    fn edits_if_similar(&self, stored: &str) -> Option<usize> {
        let normalized = letters_and_digits(stored);
        if normalized == self.normalized_text && !normalized.is_empty() {
            return Some(0);
        }
        if self.as_boolean.is_some() && parse_stored_boolean(stored) == self.as_boolean {
            return Some(0);
        }
        // Numbers and dates that differ by a digit are other values, and not typing mistakes.
        let digits = |text: &str| text.replace(|letter: char| !letter.is_ascii_digit(), "");
        if digits(&normalized) != digits(&self.normalized_text) {
            return None;
        }
        let edits = strsim::osa_distance(&self.normalized_text, &normalized);
        (1..=self.max_typos).contains(&edits).then_some(edits)
    }
}

/// Returns only the letters and digits of a text, without their case and their accents.
fn letters_and_digits(text: &str) -> String {
    fold_case_and_accents(text).replace(|letter: char| !letter.is_alphanumeric(), "")
}

/// Reads a stored text as a boolean: a word such as `yes`, or the number 0 or 1.
fn parse_stored_boolean(text: &str) -> Option<bool> {
    match text.parse::<u8>() {
        Ok(0) => Some(false),
        Ok(1) => Some(true),
        _ => parse_boolean_word(text),
    }
}

/// Looks for another text column of the same table that holds the constant which the column
/// `subject` lacks. A column that the query already compares with that constant is not returned.
fn find_column_holding(
    context: &CheckContext,
    subject: &Expr,
    subject_column: &TableColumn,
    constant_sql: &str,
) -> Option<Expr> {
    let source = subject.as_column()?.source;
    if !is_distinctive_constant(constant_sql) {
        return None;
    }
    let mut candidates = Vec::new();
    let mut when_clauses = String::new();
    for candidate in context.column_exprs(source) {
        let Some(column) = context.table_column(&candidate) else { continue };
        if Rc::ptr_eq(&column.table, &subject_column.table)
            && column.affinity() != Affinity::Numeric
        {
            let name = quote_name(&column.declaration().name);
            when_clauses += &format!(" WHEN {name} THEN '{}'", candidates.len());
            candidates.push(candidate);
        }
    }
    let probe = format!(
        "SELECT at FROM (SELECT CASE {constant_sql}{when_clauses} END AS at FROM {}) WHERE at NOT NULL LIMIT 1",
        rows_to_search(context, subject_column)
    );
    let ProbeResult::Found(index) = context.probes.first_value(&probe) else { return None };
    let holder = &candidates[index.parse::<usize>().ok()?];

    let is_already_compared = context.tree.all_subexpressions().any(|node| {
        node.is_comparison()
            && node.args.contains(holder)
            && node.args.iter().any(|operand| context.sql_of(operand) == constant_sql)
    });
    if is_already_compared { None } else { Some(holder.clone()) }
}

/// Whether finding a constant in another column says something. A one-letter code, a number or a
/// boolean is in many columns by chance. Any parameter counts as distinctive.
fn is_distinctive_constant(constant_sql: &str) -> bool {
    if constant_sql.starts_with(':') {
        return true;
    }
    constant_sql.len() > "'x'".len()
        && constant_sql.contains(char::is_alphabetic)
        && parse_boolean_word(constant_sql.trim_matches('\'')).is_none()
}
