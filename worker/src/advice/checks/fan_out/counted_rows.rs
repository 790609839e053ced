//! Traces an aggregated value back to the rows that it comes from, through subqueries and views.

use shop_sql_syntax::{
    SqlPrinter,
    names::quote_name,
    tree::{ColumnRef, Expr, ExprKind, SelectArm, SourceId},
};

use crate::advice::checks::{context::CheckContext, probe_sql::SourceReplacement};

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
    /// The first table or subquery whose rows are counted. A warning names this source.
    pub first_counted_source: Option<SourceId>,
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
            first_counted_source: None,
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
            all.first_counted_source = all.first_counted_source.or(rows.first_counted_source);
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
        let column_names = entry.columns.as_ref()?;
        let [select] = &subquery.arms[..] else { return None };
        let mut inner_columns = Vec::new();
        for column in columns.iter().filter(|column| column.source == source) {
            for output in context.tree.results_behind(column) {
                inner_columns.extend(summed_columns(&output.expr));
            }
        }
        let inner = Self::trace(context, select, &inner_columns, &[]);
        if !subquery.limit.is_empty()
            || merges_repeated_rows(select, &inner.repeating_sources)
            || inner.identity_sql.is_empty()
        {
            return None;
        }

        // A probe reads a copy of the subquery, with further result columns that tell the rows
        // apart.
        let identity_names: Vec<String> =
            (0..inner.identity_sql.len()).map(|index| format!("row {source} {index}")).collect();
        let values = select.results.iter().map(|output| context.sql_of(&output.expr));
        let names = column_names.iter().chain(&identity_names);
        let mut results = Vec::new();
        for (value, name) in values.chain(inner.identity_sql).zip(names) {
            results.push(format!("{value} AS {}", quote_name(name)));
        }
        let widened_subquery = format!(
            "(SELECT {}{}{}{})",
            if select.is_distinct { "DISTINCT " } else { "" },
            results.join(", "),
            context.row_source_sql_replacing(select, &[], &inner.source_replacements),
            context.grouping_sql(select, &[])
        );

        let as_outer_column = |key_part: &Expr| {
            let position = select.results.iter().position(|output| output.expr == *key_part)?;
            Some(context.column_expr(source, position))
        };
        Some(Self {
            identity_sql: identity_names
                .iter()
                .map(|name| context.qualified_column_sql(source, name))
                .collect(),
            source_replacements: vec![(source, widened_subquery)],
            key_in_query: inner
                .key_in_query
                .and_then(|key| key.iter().map(as_outer_column).collect()),
            first_counted_source: inner.first_counted_source,
            repeating_sources: inner.repeating_sources,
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
            first_counted_source: Some(source),
            repeating_sources: Vec::new(),
        }
    }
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
    let is_subquery = context.tree.sources[source].query.is_some();
    let is_never_null = |&position: &usize| match table {
        Some(table) if !is_subquery => {
            let column = &table.columns[position];
            column.not_null || column.key_position > 0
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
