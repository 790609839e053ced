//! Finds joins whose columns are not those of the key: too few of them, too many, or other ones.

use std::rc::Rc;

use shop_sql_syntax::tree::{Expr, JoinedSource, SourceId};

use super::different_things::{KeyMismatch, find_key_mismatch};
use super::key_pairs::{
    ColumnJoin, JoinColumnPair, JoinSide, declared_joins, join_condition_sql, using_clause_sql,
};
use crate::advice::checks::{
    check_names::ODD_JOIN_CHECK,
    context::{CheckContext, suggest_replacement},
    keys::equality_conditions,
    probe_sql::replace_with_true,
    sites::SelectSite,
};

/// Warns of a `NATURAL JOIN` that joins on a foreign key and also on a column that merely has the
/// same name in both tables, if that column drops rows.
pub fn check_natural_join(context: &CheckContext, scope: &SelectSite, join: &JoinedSource) {
    let earlier_joins = scope.select.from.iter().take_while(|other| other.source != join.source);
    let mut foreign_keys =
        earlier_joins.flat_map(|other| declared_joins(context, other.source, join.source));
    let first_foreign_key = foreign_keys.next();
    let (Some(key_pairs), Some(on)) = (first_foreign_key, &join.on) else { return };
    let compares_key_column =
        |term: &&Expr| key_pairs.iter().flatten().any(|column| term.args.contains(column));
    let (key_terms, extra_terms): (Vec<&Expr>, Vec<&Expr>) =
        on.split_at_operator("AND").into_iter().partition(compares_key_column);
    let Some(&extra_term) = extra_terms.first() else { return };
    if key_terms.len() != key_pairs.len() {
        return;
    }

    let without_extra_terms: Vec<_> = extra_terms.into_iter().map(replace_with_true).collect();
    let rows = context.row_source_sql_replacing(scope.select, &without_extra_terms, &[]);
    let extra_sql = context.sql_of(extra_term);
    let dropped_row = format!("SELECT 1{rows} AND ({extra_sql}) IS NOT TRUE LIMIT 1");
    if !context.probe_in_scope(scope, &dropped_row).is_found() {
        return;
    }
    context.warn_with_label(
        ODD_JOIN_CHECK,
        extra_term,
        &format!("NATURAL JOIN {}", context.source_display_name(join.source)),
        &format!("also demands {extra_sql}, and so drops rows that the key joins"),
        &format!("Write a plain JOIN with: {}", using_clause_sql(context, &key_pairs)),
    );
}

/// Warns of an equality that joins two tables on only a part of a key, or on columns that the
/// keys show to identify different things.
pub fn check_join_columns(context: &CheckContext, scope: &SelectSite, join: &ColumnJoin) {
    let ColumnJoin { comparison, referring, key } = join;
    if Rc::ptr_eq(&referring.column.table, &key.column.table) {
        return;
    }
    let is_equated = |[left, right]: &JoinColumnPair| {
        equality_conditions(scope.select)
            .any(|other| other.this_side == left && other.other_side == right)
    };
    let declared = declared_joins(context, referring.source, key.source);
    if declared.iter().any(|pairs| pairs.iter().all(is_equated)) {
        return;
    }

    let implied = join_implied_by_names(context, referring, key);
    let is_this_equality =
        |pair: &JoinColumnPair| pair.contains(referring.operand) && pair.contains(key.operand);
    match declared.iter().chain(&implied).find(|pairs| pairs.iter().any(is_this_equality)) {
        Some(key_pairs) => {
            let sources = [referring.source, key.source];
            check_partial_key(context, scope, comparison, sources, key_pairs);
        }
        None => check_unrelated_key(context, scope, join, &declared),
    }
}

/// Returns the join that a primary key of several columns implies, if the referring table has a
/// column of the same name for each of them. Such a join stands in for a foreign key that is not
/// declared.
fn join_implied_by_names(
    context: &CheckContext,
    referring: &JoinSide,
    key: &JoinSide,
) -> Option<Vec<JoinColumnPair>> {
    let is_subquery = |side: &JoinSide| context.tree.sources[side.source].query.is_some();
    let primary_key = key.column.table.unique_keys.first()?;
    if is_subquery(referring) || is_subquery(key) || primary_key.len() <= 1 {
        return None;
    }
    let mut pairs = Vec::new();
    for &key_position in primary_key {
        let name = &key.column.table.columns[key_position].name;
        let referring_position = referring.column.table.column_position(name)?;
        pairs.push([
            context.column_expr(referring.source, referring_position),
            context.column_expr(key.source, key_position),
        ]);
    }
    Some(pairs)
}

/// Warns if a join compares only some of a key's columns, and so pairs rows that differ in the
/// others.
fn check_partial_key(
    context: &CheckContext,
    scope: &SelectSite,
    comparison: &Expr,
    joined_sources: [SourceId; 2],
    key_pairs: &[JoinColumnPair],
) {
    let select = scope.select;
    let is_in_some_condition = |column: &Expr| {
        select.conditions().flat_map(Expr::columns).any(|read| Some(read) == column.as_column())
    };
    let missing_pairs: Vec<JoinColumnPair> =
        key_pairs.iter().filter(|pair| !pair.iter().all(is_in_some_condition)).cloned().collect();
    if missing_pairs.is_empty() {
        return;
    }
    let missing_sql = join_condition_sql(context, &missing_pairs);
    let rows = context.row_source_sql(select);
    let mismatched_row = format!("SELECT 1{rows} AND NOT ({missing_sql}) LIMIT 1");
    if !context.probe_in_scope(scope, &mismatched_row).is_found() {
        return;
    }

    let is_joined_by_using = |join: &JoinedSource| {
        !join.merged_columns.is_empty() && joined_sources.contains(&join.source)
    };
    let fix = if select.from.iter().any(is_joined_by_using) {
        format!("Join on all of it: {}", using_clause_sql(context, key_pairs))
    } else {
        suggest_replacement(&format!("{} AND {missing_sql}", context.sql_of(comparison)))
    };
    let evidence = "joins on only a part of a key, so it also pairs rows whose keys differ";
    context.warn(ODD_JOIN_CHECK, comparison, evidence, &fix);
}

/// Warns if the two columns of a join identify different things, as an order's id and a customer's
/// id do. `declared` are the foreign keys between their two tables.
fn check_unrelated_key(
    context: &CheckContext,
    scope: &SelectSite,
    join: &ColumnJoin,
    declared: &[Vec<JoinColumnPair>],
) {
    if context.has_warning_about(join.comparison) {
        return;
    }
    let (referring, key) = (&join.referring.column, &join.key.column);
    let Some(mismatch) = find_key_mismatch(context, referring, key) else { return };
    let evidence = format!(
        "takes a value of {} for one of {}, which no declared key does",
        referring.display_name(),
        key.display_name()
    );
    let fix = match (declared.last(), mismatch) {
        (Some(pairs), _) => {
            join.replacement_step(context, scope, &join_condition_sql(context, pairs))
        }
        (None, KeyMismatch::LinkedThrough(link)) => {
            format!("Unless the two tables share their ids, join them through {link}.")
        }
        (None, KeyMismatch::ByNames) => "Unless the two tables share their ids, join on a column by which one refers to the other.".into(),
        (None, KeyMismatch::ByForeignKeys) => {
            "Join along the foreign keys that the schema lists.".into()
        }
    };
    context.warn(ODD_JOIN_CHECK, join.comparison, &evidence, &fix);
}
