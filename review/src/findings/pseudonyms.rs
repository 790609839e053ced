//! The finding `shared-pseudonyms`: unrelated columns whose pseudonyms can be joined.
//!
//! `pseudonym(value, kind)` gives equal results for equal values of the same kind. If a salary and a
//! visible order number have pseudonyms of one kind, a join of the two can reveal the salary.

use std::collections::BTreeMap;

use shop_sql_messages::findings::PolicyFindingKind;
use shop_sql_rules::plan::PlanEntry;
use shop_sql_syntax::{
    names::{string_literal, words_of_name},
    tree::{Expr, ExprKind, QueryTree},
};

use super::finder::{FindingSubject, PolicyMistakeFinder, RuleKey, masked_columns};
use crate::foreign_keys::ForeignKeyGraph;

/// Words that say that a column holds an identifier, without saying of what.
const IDENTIFIER_WORDS: [&str; 7] = ["id", "number", "no", "code", "key", "ref", "uuid"];

/// One call of the SQL function `pseudonym()` in a mask or in a view of the policy.
struct PseudonymCall<'a> {
    /// The name of the table or view that shows the pseudonym.
    table: &'a str,
    /// The name of the column that shows the pseudonym.
    column: String,
    /// The SQL of the call's first argument: the value that the pseudonym replaces.
    value_sql: String,
    /// The SQL of the call's second argument, or empty if it has none. Only pseudonyms of the same kind
    /// can be joined.
    kind_sql: String,
    /// The `table.column` that the replaced value comes from, after following any foreign keys to their end.
    root_column: String,
}

impl PolicyMistakeFinder<'_> {
    /// Reports each column whose pseudonyms can be joined with those of an unrelated column, because both
    /// calls of `pseudonym()` give the same kind.
    pub fn check_for_unrelated_columns_sharing_pseudonyms(
        &mut self,
        foreign_keys: &ForeignKeyGraph,
    ) {
        let mut calls_by_kind: BTreeMap<String, Vec<PseudonymCall>> = BTreeMap::new();
        for entry in self.plan.shown_entries() {
            for call in self.pseudonym_calls_of_table(entry, foreign_keys) {
                calls_by_kind.entry(call.kind_sql.clone()).or_default().push(call);
            }
        }
        for calls in calls_by_kind.values() {
            for call in calls {
                let unrelated = calls
                    .iter()
                    .find(|other| !columns_seem_related(&other.root_column, &call.root_column));
                let Some(other) = unrelated else { continue };
                self.report_finding(
                    PolicyFindingKind::SharedPseudonyms,
                    FindingSubject::table_column(call.table, &call.column)
                        .caused_by_rule(RuleKey::MaskOfColumn(&call.column)),
                    format!(
                        "has pseudonyms of one kind with {}.{}, so a join of the two tells which values are equal",
                        other.table, other.column
                    ),
                    format!(
                        "Give it a kind of its own: pseudonym({}, {}).",
                        call.value_sql,
                        string_literal(&call.root_column)
                    ),
                );
            }
        }
    }

    /// Lists the calls of `pseudonym()` in a table's masks, and in its query if it is a policy view.
    fn pseudonym_calls_of_table<'e>(
        &self,
        entry: &'e PlanEntry,
        foreign_keys: &ForeignKeyGraph,
    ) -> Vec<PseudonymCall<'e>> {
        let mut calls = Vec::new();
        for (column, mask) in masked_columns(entry) {
            let Some(tree) = self.parse_rule(entry, mask) else { continue };
            for node in tree.all_subexpressions() {
                calls.extend(as_pseudonym_call(&tree, node, entry, column, foreign_keys));
            }
        }
        if let Some(tree) = self.parse_policy_view(entry) {
            let selects = tree.queries.iter().flat_map(|query| &query.arms);
            for output in selects.flat_map(|select| &select.results) {
                for node in output.expr.subexpressions() {
                    calls.extend(as_pseudonym_call(&tree, node, entry, &output.name, foreign_keys));
                }
            }
        }
        calls
    }
}

/// Describes `expr`, which is part of the SQL for `column` of `entry`, if it is a call of `pseudonym()`.
/// Returns `None` too if the call's kind is computed, since it is then unknown what it can be joined with.
fn as_pseudonym_call<'e>(
    tree: &QueryTree,
    expr: &Expr,
    entry: &'e PlanEntry,
    column: &str,
    foreign_keys: &ForeignKeyGraph,
) -> Option<PseudonymCall<'e>> {
    if !expr.is_call_of(&["pseudonym"]) {
        return None;
    }
    let value = expr.args.first()?;
    let kind_sql = match expr.args.get(1) {
        None => String::new(),
        Some(kind) if matches!(kind.op, ExprKind::Text(_) | ExprKind::Number(_)) => {
            tree.to_sql(kind)
        }
        Some(_) => return None,
    };
    let root_column = if entry.is_policy_view
        && let Some((table, real_column)) =
            value.subexpressions().find_map(|part| tree.origin_column(part))
    {
        foreign_keys.root_column(&table.name, tree.declared_name(real_column))
    } else {
        foreign_keys.root_column(&entry.name, column)
    };
    let value_sql = tree.to_sql(value);
    Some(PseudonymCall {
        table: &entry.name,
        column: column.into(),
        value_sql,
        kind_sql,
        root_column,
    })
}

/// Whether two columns, each written as `table.column`, are the same or hold the same thing by their
/// names. So `users.id` is related to `posts.user_id`, and any `email` to any other.
fn columns_seem_related(one: &str, other: &str) -> bool {
    one == other || words_for_column_content(one) == words_for_column_content(other)
}

/// Reduces a `table.column` to the one or two words that say what it holds, in the singular. Both
/// `users.id` and `posts.user_id` give "user" and "id", and `staff.work_email` gives "email".
fn words_for_column_content(qualified_column: &str) -> Vec<String> {
    let (table, column) = qualified_column.rsplit_once('.').unwrap_or_default();
    let mut column_words = words_of_name(column);
    let is_identifier =
        column_words.last().is_some_and(|last| IDENTIFIER_WORDS.contains(&last.as_str()));
    if is_identifier
        && column_words.len() == 1
        && let Some(table_word) = words_of_name(table).last()
    {
        column_words.insert(0, table_word.clone());
    }
    let kept_count = if is_identifier { 2 } else { 1 };
    let kept = &column_words[column_words.len().saturating_sub(kept_count)..];
    kept.iter().map(|word| word.trim_end_matches(['s', 'e']).to_owned()).collect()
}
