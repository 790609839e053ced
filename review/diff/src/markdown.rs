//! Quotes names and SQL for the Markdown that `policy diff` prints.

use shop_sql_syntax::token::{without_comments, without_final_semicolons};

/// Wraps `text` in a Markdown code span, so that text from a policy or a database cannot add markup
/// to a review.
pub fn code_span(text: &str) -> String {
    let backtick_runs = text.split(|character| character != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Wraps SQL in a Markdown code span, after removing its comments and final semicolons.
pub fn sql_code_span(sql: &str) -> String {
    code_span(&without_comments(without_final_semicolons(sql)))
}

/// Lists names as Markdown code spans, separated by commas.
pub fn code_span_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let spans: Vec<String> = names.into_iter().map(|name| code_span(name)).collect();
    spans.join(", ")
}
