//! Finds a `LEFT JOIN` whose unmatched rows are dropped again by `WHERE`, or are counted by
//! `count(*)`.
//!
//! An *unmatched* row is a row of the left side for which the join finds no row of the right table.

use shop_sql_syntax::tree::{Expr, ExprKind, JoinedSource, SourceId};

use crate::advice::checks::{
    check_names::ODD_JOIN_CHECK,
    context::{CheckContext, ExprReplacement},
    probe_sql::replace_with_true,
    readings::OtherReading,
    sites::SelectSite,
};

/// One `LEFT JOIN` of a query, with what the checks need to know of it.
struct LeftJoin<'a> {
    /// The `SELECT` in which the join stands.
    scope: &'a SelectSite<'a>,
    /// The table or subquery on the right of `LEFT JOIN`.
    right_source: SourceId,
    /// The whole condition of the join's `ON` clause.
    on_condition: &'a Expr,
    /// The SQL for a column of the right side that `ON` compares with `=`. The column is NULL in
    /// exactly those rows for which the join found no match.
    right_join_column_sql: String,
    /// Whether the right side is a table whose keys allow at most one match for each row on the
    /// left.
    matches_at_most_one_row: bool,
}

/// Warns if `WHERE` drops the rows for which a `LEFT JOIN` finds no match, or if `count(*)` counts
/// them.
pub fn check_left_join(context: &CheckContext, scope: &SelectSite, join: &JoinedSource) {
    let select = scope.select;
    let Some(on_condition) = &join.on else { return };
    let equalities = on_condition
        .split_at_operator("AND")
        .into_iter()
        .filter(|term| term.op == ExprKind::Infix("="));
    let right_join_column =
        equalities.flat_map(|term| &term.args).find(|side| is_column_of(side, join.source));
    let Some(right_join_column) = right_join_column else { return };
    let mut other_sources: Vec<SourceId> = select.from.iter().map(|other| other.source).collect();
    other_sources.retain(|&source| source != join.source);
    let left_join = LeftJoin {
        scope,
        right_source: join.source,
        on_condition,
        right_join_column_sql: context.sql_of(right_join_column),
        matches_at_most_one_row: context.table_by_source[join.source].is_some()
            && context.multi_row_sources(select, &other_sources, &[]).is_empty(),
    };

    let mut filters_on_right: Vec<&Expr> =
        select.filter.iter().flat_map(|filter| filter.split_at_operator("AND")).collect();
    filters_on_right.retain(|term| context.sources_read_by(term).contains(&join.source));
    if filters_on_right.is_empty() {
        check_count_of_unmatched_rows(context, &left_join);
    } else {
        check_filter_on_right_side(context, &left_join, &filters_on_right);
    }
}

/// Whether `expr` is a plain column of the given source.
fn is_column_of(expr: &Expr, source: SourceId) -> bool {
    expr.as_column().is_some_and(|column| column.source == source)
}

/// Warns of a `count(*)` that counts 1 for a row to which a `LEFT JOIN` finds no match, where 0 was
/// meant.
fn check_count_of_unmatched_rows(context: &CheckContext, join: &LeftJoin) {
    let counts_all_rows = |node: &&Expr| {
        node.is_call_of(&["count"])
            && node.is_aggregate()
            && node.args.iter().all(|argument| context.constant_value(argument).is_some())
    };
    let results = join.scope.select.results.iter();
    let Some(count) = results.flat_map(|output| output.expr.subexpressions()).find(counts_all_rows)
    else {
        return;
    };
    // An author who also counts a column of the right side knows the difference.
    let counts_matches = |node: &Expr| {
        node.is_call_of(&["count"])
            && node.args.first().is_some_and(|counted| is_column_of(counted, join.right_source))
    };
    let also_counts_matches = context
        .tree
        .expressions(join.scope.query)
        .flat_map(Expr::subexpressions)
        .any(counts_matches);
    if join.matches_at_most_one_row || also_counts_matches {
        return;
    }
    if !probe_for_unmatched_row(context, join, &[]) {
        return;
    }
    let mut cure = format!("count({})", join.right_join_column_sql);
    if let Some(filter) = count.as_call().and_then(|call| call.filter.as_ref()) {
        cure += &format!(" FILTER (WHERE {})", context.sql_of(filter));
    }
    let reading = context.compare_with_reading(&[(count, cure.clone())]);
    if reading == OtherReading::Same {
        return;
    }
    let name = context.source_display_name(join.right_source);
    let evidence = format!("also counts the rows for which the LEFT JOIN finds no row of {name}");
    let fix = format!(
        "That is right if every row of the join should count. To count only the rows of {name}{}, write in its place: {cure}",
        reading.clause_with_value()
    );
    context.warn(ODD_JOIN_CHECK, count, &evidence, &fix);
}

/// Warns of `WHERE` terms on the right side of a `LEFT JOIN` that drop its unmatched rows, and so
/// turn it into an inner join. `filters` are those terms, of which there is at least one.
fn check_filter_on_right_side(context: &CheckContext, join: &LeftJoin, filters: &[&Expr]) {
    let mut filter_nodes = filters.iter().flat_map(|filter| filter.subexpressions());
    if filter_nodes.any(|node| allows_for_unmatched_rows(context, node, join.right_source)) {
        return;
    }
    let mut printed_filters = Vec::new();
    for filter in filters {
        let is_or = filter.op == ExprKind::Infix("OR");
        printed_filters.push(if is_or {
            context.operand_sql(filter)
        } else {
            context.sql_of(filter)
        });
    }
    let filters_sql = printed_filters.join(" AND ");

    let mut replacements: Vec<_> = filters.iter().copied().map(replace_with_true).collect();
    let mut other_reading: Vec<ExprReplacement>;
    let step = if join.matches_at_most_one_row {
        // To choose rows by what they look up is usual. Only a negation is expected to keep the
        // rows that find nothing.
        if !filters
            .iter()
            .any(|filter| matches!(filter.op, ExprKind::Infix("<>") | ExprKind::Prefix("NOT")))
        {
            return;
        }
        let cure = format!("({filters_sql} OR {} IS NULL)", join.right_join_column_sql);
        other_reading = filters[1..].iter().copied().map(replace_with_true).collect();
        other_reading.push((filters[0], cure.clone()));
        format!("in its place write: {cure}")
    } else {
        let on = join.on_condition;
        replacements.push((on, format!("({} AND {filters_sql})", context.operand_sql(on))));
        other_reading = replacements.clone();
        format!("take it out of WHERE, and join with: ON {} AND {filters_sql}", context.sql_of(on))
    };
    if !probe_for_unmatched_row(context, join, &replacements) {
        return;
    }
    let reading = context.compare_with_reading(&other_reading);
    if reading == OtherReading::Same {
        return;
    }
    let fix = format!(
        "That is right if only matched rows are wanted. To keep the others{}, {step}",
        reading.clause_with_value()
    );
    let name = context.source_display_name(join.right_source);
    let evidence = format!("drops the rows for which the LEFT JOIN finds no row of {name}");
    context.warn_with_label(ODD_JOIN_CHECK, filters[0], &filters_sql, &evidence, &fix);
}

/// Whether a part of a `WHERE` clause can be true for a row whose columns of `right_source` are all
/// NULL, as `IS NULL`, `coalesce` and an `OR` with another table can.
fn allows_for_unmatched_rows(context: &CheckContext, node: &Expr, right_source: SourceId) -> bool {
    match node.op {
        ExprKind::Infix("IS" | "IS NOT") | ExprKind::Case { .. } | ExprKind::Exists(_) => true,
        ExprKind::Infix("OR") => {
            node.args.iter().any(|side| !context.sources_read_by(side).contains(&right_source))
        }
        _ => node.is_call_of(&["coalesce", "ifnull", "iif", "if"]),
    }
}

/// Probes whether the query, changed by `replacements`, has a row for which the `LEFT JOIN` finds
/// no match.
fn probe_for_unmatched_row(
    context: &CheckContext,
    join: &LeftJoin,
    replacements: &[ExprReplacement],
) -> bool {
    let rows = context.row_source_sql_replacing(join.scope.select, replacements, &[]);
    let probe = format!("SELECT 1{rows} AND {} IS NULL LIMIT 1", join.right_join_column_sql);
    context.probe_in_scope(join.scope, &probe).is_found()
}
