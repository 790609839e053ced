//! Traces an aggregated value back to the rows that it comes from, through subqueries, views and
//! `UNION ALL`.

use shop_sql_syntax::{
    SqlPrinter,
    names::quote_name,
    tree::{ColumnRef, Expr, ExprKind, SelectArm, SourceId},
};

use crate::advice::checks::{
    context::CheckContext, probe_sql::SourceReplacement, views::subquery_with_column_names,
};

/// Returns the columns whose values an aggregate of `expr` adds up. A column that stands only in a
/// condition is left out, since a condition only chooses rows.
pub fn summed_columns(expr: &Expr) -> Vec<&ColumnRef> {
    match &expr.op {
        ExprKind::Column(column) => vec![column],
        ExprKind::Case { has_base: true } => summed_columns_of_branches(&expr.args[1..]),
        ExprKind::Case { has_base: false } => summed_columns_of_branches(&expr.args),
        ExprKind::Call(_) if expr.is_call_of(&["if", "iif"]) => {
            summed_columns_of_branches(&expr.args)
        }
        ExprKind::Infix("AND" | "OR" | "IS" | "IS NOT" | "LIKE") | ExprKind::Prefix("NOT") => {
            Vec::new()
        }
        _ if expr.is_comparison() || expr.is_aggregate() => Vec::new(),
        _ => expr.args.iter().flat_map(summed_columns).collect(),
    }
}

/// Returns the columns that are added up in the `THEN` and `ELSE` values of a `CASE` or an `iif`.
/// `branches` are each condition followed by its value, and then any `ELSE` value.
fn summed_columns_of_branches(branches: &[Expr]) -> Vec<&ColumnRef> {
    branches.chunks(2).filter_map(<[Expr]>::last).flat_map(summed_columns).collect()
}

/// The table rows whose values an aggregate takes: how to tell them apart, and which joins may
/// repeat them.
pub struct CountedRows {
    /// SQL expressions that together tell the counted rows apart, in a probe that applies
    /// `source_replacements`.
    pub identity_sql: Vec<String>,
    /// Other SQL for some of the query's sources, which adds the columns that `identity_sql` reads.
    pub source_replacements: Vec<SourceReplacement>,
    /// Expressions that tell the counted rows apart in the query as it is written, if it can name
    /// any.
    pub key_in_query: Option<Vec<Expr>>,
    /// The tables or subqueries whose rows are counted.
    pub counted_sources: Vec<SourceId>,
    /// The sources of which the keys let one counted row meet several rows.
    pub repeating_sources: Vec<SourceId>,
}

impl CountedRows {
    /// Finds the rows that `columns` come from in `select`, and the sources that may repeat those
    /// rows within one group of `group_terms`.
    pub fn trace(
        context: &CheckContext,
        select: &SelectArm,
        columns: &[&ColumnRef],
        group_terms: &[Expr],
    ) -> Self {
        let mut counted_sources: Vec<SourceId> =
            select.from.iter().map(|join| join.source).collect();
        counted_sources.retain(|&source| columns.iter().any(|column| column.source == source));
        let mut all = Self {
            identity_sql: Vec::new(),
            source_replacements: Vec::new(),
            key_in_query: Some(Vec::new()),
            counted_sources: Vec::new(),
            repeating_sources: context.multi_row_sources(select, &counted_sources, group_terms),
        };
        for source in counted_sources {
            let rows = match Self::inside_subquery(context, source, columns) {
                Some(rows) => rows,
                None => Self::of_whole_source(context, source),
            };
            all.identity_sql.extend(rows.identity_sql);
            all.source_replacements.extend(rows.source_replacements);
            all.key_in_query = match (all.key_in_query, rows.key_in_query) {
                (Some(earlier), Some(key)) => Some([earlier, key].concat()),
                _ => None,
            };
            all.counted_sources.extend(rows.counted_sources);
            all.repeating_sources.extend(rows.repeating_sources);
        }
        all
    }

    /// Traces `columns` into the subquery or view `source`, which passes their values on from rows
    /// of its own tables. Returns `None` if `source` is a table, or if the subquery's own rows are
    /// what is counted.
    fn inside_subquery(
        context: &CheckContext,
        source: SourceId,
        columns: &[&ColumnRef],
    ) -> Option<Self> {
        let entry = &context.tree.sources[source];
        let subquery = &context.tree.queries[entry.query?];
        if !subquery.limit.is_empty() {
            return None;
        }
        let own_columns = columns.iter().filter(|column| column.source == source);
        let positions: Vec<usize> = own_columns.filter_map(|column| column.position).collect();
        let [select] = &subquery.arms[..] else {
            return Self::inside_union(context, source, &subquery.arms, &positions);
        };
        let inner = Self::inside_select(context, select, &positions)?;
        let widened =
            widened_select_sql(context, select, &inner.identity_sql, &inner.source_replacements);
        let as_outer_column = |key_part: &Expr| {
            let position = select.results.iter().position(|output| output.expr == *key_part)?;
            Some(context.column_expr(source, position))
        };
        Some(Self {
            key_in_query: inner
                .key_in_query
                .and_then(|key| key.iter().map(as_outer_column).collect()),
            counted_sources: inner.counted_sources,
            repeating_sources: inner.repeating_sources,
            ..Self::of_widened_subquery(context, source, &widened, inner.identity_sql.len())?
        })
    }

    /// Traces the result columns at `positions` to the rows of the tables of `select`. Returns `None`
    /// if the rows of `select` itself are what is counted.
    fn inside_select(
        context: &CheckContext,
        select: &SelectArm,
        positions: &[usize],
    ) -> Option<Self> {
        let outputs = positions.iter().filter_map(|&position| select.results.get(position));
        let columns: Vec<&ColumnRef> =
            outputs.flat_map(|output| summed_columns(&output.expr)).collect();
        let inner = Self::trace(context, select, &columns, &[]);
        if merges_repeated_rows(select, &inner.repeating_sources) || inner.identity_sql.is_empty() {
            return None;
        }
        Some(inner)
    }

    /// Traces the result columns at `positions` into each `SELECT` of a `UNION ALL` that may
    /// repeat rows. Returns `None` if there is none.
    ///
    /// A row is told apart by the number of its `SELECT` and by its identity there. So a row that two
    /// `SELECT`s both give is not taken for a repeat.
    fn inside_union(
        context: &CheckContext,
        source: SourceId,
        arms: &[SelectArm],
        positions: &[usize],
    ) -> Option<Self> {
        if arms[1..].iter().any(|arm| arm.operator != "UNION ALL") {
            return None;
        }
        let mut traced_arms = Vec::new();
        for arm in arms {
            let rows = Self::inside_select(context, arm, positions);
            traced_arms.push(rows.filter(|rows| !rows.repeating_sources.is_empty()));
        }
        let width = traced_arms.iter().flatten().map(|rows| rows.identity_sql.len()).max()? + 1;

        let mut widened_arms = Vec::new();
        for (number, (arm, rows)) in arms.iter().zip(&traced_arms).enumerate() {
            let mut identity = vec![number.to_string()];
            match rows {
                Some(rows) => identity.extend(rows.identity_sql.iter().cloned()),
                None => identity.push("row_number() OVER ()".into()),
            }
            identity.resize(width, "NULL".into());
            widened_arms.push(match rows {
                Some(rows) => {
                    widened_select_sql(context, arm, &identity, &rows.source_replacements)
                }
                None => format!(
                    "SELECT *, {} FROM ({})",
                    identity.join(", "),
                    widened_select_sql(context, arm, &[], &[])
                ),
            });
        }
        let mut all =
            Self::of_widened_subquery(context, source, &widened_arms.join(" UNION ALL "), width)?;
        for rows in traced_arms.into_iter().flatten() {
            all.counted_sources.extend(rows.counted_sources);
            all.repeating_sources.extend(rows.repeating_sources);
        }
        Some(all)
    }

    /// Describes rows that a probe tells apart by reading `widened_sql` in place of the subquery
    /// `source`. That SQL gives the subquery's columns, and then `identity_width` further ones.
    fn of_widened_subquery(
        context: &CheckContext,
        source: SourceId,
        widened_sql: &str,
        identity_width: usize,
    ) -> Option<Self> {
        let mut names = context.tree.sources[source].columns.as_ref()?.to_vec();
        let mut identity_sql = Vec::new();
        for index in 0..identity_width {
            let name = format!("row {source} {index}");
            identity_sql.push(context.qualified_column_sql(source, &name));
            names.push(name);
        }
        Some(Self {
            identity_sql,
            source_replacements: vec![(source, subquery_with_column_names(widened_sql, &names))],
            key_in_query: None,
            counted_sources: Vec::new(),
            repeating_sources: Vec::new(),
        })
    }

    /// Describes the rows of `source` itself as the counted ones. A key tells them apart, and if
    /// there is none, a probe numbers them.
    fn of_whole_source(context: &CheckContext, source: SourceId) -> Self {
        let key_in_query = non_null_key(context, source);
        let mut source_replacements = Vec::new();
        let identity_sql = match &key_in_query {
            Some(key) => key.iter().map(|part| context.sql_of(part)).collect(),
            None => {
                let number_column = format!("row {source}");
                let numbered_rows = format!(
                    "(SELECT *, row_number() OVER () AS {} FROM {})",
                    quote_name(&number_column),
                    SqlPrinter::new(context.tree).source_sql(source)
                );
                source_replacements.push((source, numbered_rows));
                vec![context.qualified_column_sql(source, &number_column)]
            }
        };
        Self {
            identity_sql,
            source_replacements,
            key_in_query,
            counted_sources: vec![source],
            repeating_sources: Vec::new(),
        }
    }
}

/// Prints `select` with `further_results` after its own, and with other SQL for some `sources`.
fn widened_select_sql(
    context: &CheckContext,
    select: &SelectArm,
    further_results: &[String],
    sources: &[SourceReplacement],
) -> String {
    let mut results: Vec<String> =
        select.results.iter().map(|output| context.sql_of(&output.expr)).collect();
    results.extend_from_slice(further_results);
    format!(
        "SELECT {}{}{}{}",
        if select.is_distinct { "DISTINCT " } else { "" },
        results.join(", "),
        context.row_source_sql_replacing(select, &[], sources),
        context.grouping_sql(select, &[])
    )
}

/// Whether the `DISTINCT` or the grouping of a subquery undoes the repetition that its joins cause.
/// It does if it merges rows by no column of a repeating source.
fn merges_repeated_rows(select: &SelectArm, repeating_sources: &[SourceId]) -> bool {
    let reads_repeating_source =
        |term: &Expr| term.columns().any(|column| repeating_sources.contains(&column.source));
    if select.is_distinct {
        !select.results.iter().any(|output| reads_repeating_source(&output.expr))
    } else {
        select.is_grouped() && !select.groups.iter().any(reads_repeating_source)
    }
}

/// Returns expressions that tell the rows of a source apart: a unique key that cannot be NULL, or
/// else the rowid. Any number of rows can have NULL in a unique column, so such a column will not
/// do.
fn non_null_key(context: &CheckContext, source: SourceId) -> Option<Vec<Expr>> {
    let table = context.table_by_source[source].as_ref();
    let subquery = context.tree.sources[source].query.map(|query| &context.tree.queries[query]);
    let merges_nulls =
        subquery.is_some_and(|query| query.arms[0].is_distinct || query.arms[0].is_grouped());
    let is_never_null =
        |&position: &usize| match context.table_column(&context.column_expr(source, position)) {
            Some(column) if !merges_nulls => {
                column.declaration().not_null || column.declaration().key_position > 0
            }
            _ => true,
        };
    if let Some(key) = context.unique_keys(source).iter().find(|key| key.iter().all(is_never_null))
    {
        return Some(key.iter().map(|&position| context.column_expr(source, position)).collect());
    }
    if table?.rowid_sql == Some(quote_name("rowid")) {
        let rowid = context.qualified_column_sql(source, "rowid");
        return Some(vec![Expr::new(ExprKind::Literal(rowid), [])]);
    }
    None
}
