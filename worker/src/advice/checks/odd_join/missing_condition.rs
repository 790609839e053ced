//! Finds two tables of one `FROM` clause that no condition joins, so that each row of one meets
//! every row of the other.

use shop_sql_syntax::{
    SqlPrinter,
    tree::{Expr, ExprKind, JoinKind, JoinedSource, SelectArm, SourceId},
};

use super::key_pairs::{declared_joins, join_condition_sql};
use crate::advice::checks::{
    check_names::ODD_JOIN_CHECK, context::CheckContext, sites::SelectSite,
};

/// Warns if no chain of conditions connects two tables of a `SELECT`, and both give several rows.
pub fn check_missing_join_condition(context: &CheckContext, scope: &SelectSite) {
    let select = scope.select;
    let is_explicit_product = |join: &JoinedSource| {
        join.kind == JoinKind::Cross
            || join.on.as_ref().is_some_and(|on| context.constant_value(on).is_some())
    };
    // A name that the parser could not resolve may be the column that joins the tables.
    let has_unresolved_name =
        |term: &Expr| term.subexpressions().any(|node| matches!(node.op, ExprKind::Unknown(_)));
    if select.from.iter().any(is_explicit_product) || select.conditions().any(has_unresolved_name) {
        return;
    }

    // A product with a subquery or a list of values is taken to be meant.
    let mut tables = context.multi_row_sources(select, &[], &[]);
    tables.retain(|&source| context.table_by_source[source].is_some());
    let Some(&first) = tables.first() else { return };
    let connected = sources_connected_to(context, select, first);
    let Some(&unjoined) = tables.iter().find(|source| !connected.contains(source)) else { return };
    for source in [first, unjoined] {
        let has_several_rows = probe_for_second_row(context, select, source);
        if !has_several_rows {
            return;
        }
    }

    let evidence = format!(
        "has no condition that joins it to {}, so each of its rows meets every row there",
        context.source_display_name(first)
    );
    let foreign_key = connected
        .iter()
        .find_map(|&source| declared_joins(context, source, unjoined).into_iter().next_back());
    let fix = match foreign_key {
        Some(pairs) => format!("Add this condition: {}", join_condition_sql(context, &pairs)),
        None => "Add a condition that joins them, or write CROSS JOIN if that is meant.".into(),
    };
    // A missing condition has no expression, so the warning is filed under the first result column.
    let label = context.source_display_name(unjoined);
    context.warn_with_label(ODD_JOIN_CHECK, &select.results[0].expr, &label, &evidence, &fix);
}

/// Returns the source `start` and every source that a chain of the conditions of `select` connects
/// to it.
fn sources_connected_to(
    context: &CheckContext,
    select: &SelectArm,
    start: SourceId,
) -> Vec<SourceId> {
    let sources_by_condition: Vec<Vec<SourceId>> =
        select.conditions().map(|condition| context.sources_read_by(condition)).collect();
    let mut connected = vec![start];
    loop {
        let reaches_new_source = |sources: &&Vec<SourceId>| {
            sources.iter().any(|source| connected.contains(source))
                && sources.iter().any(|source| !connected.contains(source))
        };
        match sources_by_condition.iter().find(reaches_new_source) {
            Some(sources) => connected.extend(sources),
            None => return connected,
        }
    }
}

/// Probes whether at least two rows of a table pass those conditions of `select` that read no other
/// table.
fn probe_for_second_row(context: &CheckContext, select: &SelectArm, source: SourceId) -> bool {
    let mut filter = String::new();
    for condition in select.conditions() {
        if context.sources_read_by(condition).iter().all(|&read| read == source) {
            filter += &format!(" AND {}", context.operand_sql(condition));
        }
    }
    let table = SqlPrinter::new(context.tree).aliased_source_sql(source);
    let probe = format!("SELECT 1 FROM {table} WHERE 1{filter} LIMIT 1 OFFSET 1");
    context.probes.first_value(&probe).is_found()
}
