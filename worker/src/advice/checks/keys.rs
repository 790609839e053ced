//! Works out what unique keys and foreign keys prove about a join, without reading a row.

use shop_sql_messages::replies::SchemaForeignKey;
use shop_sql_syntax::{
    names::qualified_name_for_sql,
    tree::{ColumnRef, Expr, ExprKind, SelectArm, SourceId, TableName, WrittenName},
};

use super::{context::CheckContext, values::TableColumn};

/// One column of a foreign key, and the column of the parent table that it refers to.
pub struct ColumnReference {
    /// The column that refers to another, such as `orders.customer_id`.
    pub child: TableColumn,
    /// The column that is referred to, such as `customers.id`.
    pub parent: TableColumn,
}

/// An `=` or an `IS` among the conditions of a `SELECT`, seen from one of its two sides.
pub struct EqualityCondition<'a> {
    /// The whole comparison, such as `a.id = b.a_id`.
    pub comparison: &'a Expr,
    /// The operand from which the comparison is seen.
    pub this_side: &'a Expr,
    /// The operand that `this_side` must be equal to.
    pub other_side: &'a Expr,
}

/// Iterates over the equalities that the `ON` and `WHERE` clauses of `select` demand. Each equality
/// comes twice, once from each of its sides.
pub fn equality_conditions(select: &SelectArm) -> impl Iterator<Item = EqualityCondition<'_>> {
    let equalities = select.conditions().flat_map(equalities_demanded_by);
    equalities.flat_map(|comparison| {
        let left = &comparison.args[0];
        let right = &comparison.args[1];
        [
            EqualityCondition { comparison, this_side: left, other_side: right },
            EqualityCondition { comparison, this_side: right, other_side: left },
        ]
    })
}

/// Returns the equalities that hold whenever `condition` does. An `OR` demands those that each of
/// its alternatives repeats.
fn equalities_demanded_by(condition: &Expr) -> Vec<&Expr> {
    match condition.op {
        ExprKind::Infix("=" | "IS") => vec![condition],
        ExprKind::Infix("AND") => condition
            .split_at_operator("AND")
            .into_iter()
            .flat_map(equalities_demanded_by)
            .collect(),
        ExprKind::Infix("OR") => {
            let alternatives = condition.split_at_operator("OR");
            let mut common = equalities_demanded_by(alternatives[0]);
            for alternative in &alternatives[1..] {
                let demanded = equalities_demanded_by(alternative);
                common.retain(|one| {
                    demanded.iter().any(|other| {
                        one.args == other.args || one.args.iter().eq(other.args.iter().rev())
                    })
                });
            }
            common
        }
        _ => Vec::new(),
    }
}

impl CheckContext<'_> {
    /// Builds the expression `source.column` for the column at `position` in a source of the query.
    pub fn column_expr(&self, source: SourceId, position: usize) -> Expr {
        let entry = &self.tree.sources[source];
        let name = entry.columns.as_ref().map(|names| names[position].clone()).unwrap_or_default();
        let written = WrittenName { qualifier: Some(entry.name.clone()), name };
        Expr::new(ExprKind::Column(ColumnRef { source, position: Some(position), written }), [])
    }

    /// Builds the expression `source.column` for each column of a source of the query. A source
    /// whose columns are unknown gives none.
    pub fn column_exprs(&self, source: SourceId) -> impl Iterator<Item = Expr> {
        let count = self.tree.sources[source].columns.as_ref().map_or(0, |names| names.len());
        (0..count).map(move |position| self.column_expr(source, position))
    }

    /// Builds the expression for the column of `source` that passes on the table's column `wanted`
    /// unchanged, if `source` has such a column.
    pub fn column_passing_on(&self, source: SourceId, wanted: &TableColumn) -> Option<Expr> {
        self.column_exprs(source).find(|column| self.table_column(column).as_ref() == Some(wanted))
    }

    /// Returns the SQL `source.name`, for a column that the parsed query does not list, such as
    /// `rowid`.
    pub fn qualified_column_sql(&self, source: SourceId, name: &str) -> String {
        let qualifier = self.tree.sources[source].name.as_str();
        if qualifier.is_empty() {
            qualified_name_for_sql(None, name)
        } else {
            qualified_name_for_sql(Some(qualifier), name)
        }
    }

    /// Returns what a warning calls a source of the query: its table's name, or else its alias.
    pub fn source_display_name(&self, source: SourceId) -> String {
        let alias = &self.tree.sources[source].name;
        match &self.table_by_source[source] {
            Some(table) => table.display_name(),
            None if alias.is_empty() => "a subquery".into(),
            None => alias.clone(),
        }
    }

    /// Returns each set of columns, by position, that tells the rows of a table or a subquery
    /// apart. An empty set means that the source has at most one row.
    pub fn unique_keys(&self, source: SourceId) -> Vec<Vec<usize>> {
        let Some(subquery) = self.tree.sources[source].query else {
            let table = self.table_by_source[source].as_ref();
            return table.map(|table| table.unique_keys.clone()).unwrap_or_default();
        };
        let subquery = &self.tree.queries[subquery];
        let [select] = &subquery.arms[..] else { return Vec::new() };

        let row_limit = subquery.limit.first().and_then(|limit| self.constant_number(limit));
        if select.from.is_empty() || row_limit == Some(1.0) {
            return vec![Vec::new()];
        }
        if select.is_grouped() {
            // The terms of `GROUP BY` are a key, if the subquery returns them all.
            let position_among_results = |term: &Expr| {
                select
                    .results
                    .iter()
                    .position(|output| output.expr.without_wrappers() == term.without_wrappers())
            };
            return match select.groups.iter().map(position_among_results).collect() {
                Some(key) => vec![key],
                None => Vec::new(),
            };
        }
        if select.is_distinct {
            return vec![(0..select.results.len()).collect()];
        }
        // A subquery that only filters one source keeps each key of which it returns all columns.
        let [only] = &select.from[..] else { return Vec::new() };
        let position_among_results = |&inner_position: &usize| {
            let column = self.column_expr(only.source, inner_position);
            select.results.iter().position(|output| output.expr == column)
        };
        let inner_keys = self.unique_keys(only.source);
        inner_keys
            .iter()
            .filter_map(|key| key.iter().map(position_among_results).collect())
            .collect()
    }

    /// Returns the sources of `select` that can still give several rows, once one row is chosen
    /// from each of `fixed_sources` and one value for each of `fixed_values`.
    ///
    /// A source gives at most one row if the conditions fix all columns of one of its unique keys.
    /// That row can in turn fix the key of another source.
    pub fn multi_row_sources(
        &self,
        select: &SelectArm,
        fixed_sources: &[SourceId],
        fixed_values: &[Expr],
    ) -> Vec<SourceId> {
        let mut unfixed: Vec<SourceId> = select.from.iter().map(|join| join.source).collect();
        unfixed.retain(|source| !fixed_sources.contains(source));
        while let Some(index) = unfixed
            .iter()
            .position(|&source| self.has_fixed_key(select, source, &unfixed, fixed_values))
        {
            unfixed.remove(index);
        }
        unfixed
    }

    /// Whether all columns of some unique key of `source` have one value. A column has one value if
    /// it is among `fixed_values`, or if `select` equates it to an expression that reads only fixed
    /// columns.
    fn has_fixed_key(
        &self,
        select: &SelectArm,
        source: SourceId,
        unfixed_sources: &[SourceId],
        fixed_values: &[Expr],
    ) -> bool {
        let is_given = |column: &ColumnRef| {
            fixed_values.iter().any(|value| value.without_wrappers().as_column() == Some(column))
        };
        let reads_only_fixed_columns = |expr: &Expr| {
            let columns = self.tree.columns_within(expr);
            columns
                .iter()
                .all(|column| !unfixed_sources.contains(&column.source) || is_given(column))
        };
        let has_one_value = |&position: &usize| {
            let column = self.column_expr(source, position);
            column.as_column().is_some_and(is_given)
                || equality_conditions(select).any(|equality| {
                    *equality.this_side.without_wrappers() == column
                        && reads_only_fixed_columns(equality.other_side)
                })
        };
        self.unique_keys(source).iter().any(|key| key.iter().all(has_one_value))
    }

    /// Returns the foreign keys that are declared by the table to which `column` belongs. A key is
    /// left out if the agent cannot see its parent table or one of its columns.
    pub fn foreign_keys_of_table(&self, column: &TableColumn) -> Vec<Vec<ColumnReference>> {
        let child_table = &column.table;
        let resolve = |key: &Vec<SchemaForeignKey>| {
            let parent_table = self.tables.find(&TableName {
                database: child_table.database.clone(),
                name: key[0].references_table.clone(),
            })?;
            let mut references = Vec::new();
            for (index, part) in key.iter().enumerate() {
                let parent_position = match &part.references_column {
                    Some(name) => parent_table.column_position(name)?,
                    // A foreign key that names no column refers to the primary key.
                    None => *parent_table.unique_keys.first()?.get(index)?,
                };
                let child_position = child_table.column_position(&part.column)?;
                references.push(ColumnReference {
                    child: TableColumn { table: child_table.clone(), position: child_position },
                    parent: TableColumn { table: parent_table.clone(), position: parent_position },
                });
            }
            Some(references)
        };
        child_table.foreign_keys.iter().filter_map(resolve).collect()
    }

    /// Returns the column to which a declared foreign key makes `column` refer, if there is one.
    pub fn referenced_column(&self, column: &TableColumn) -> Option<TableColumn> {
        let mut references = self.foreign_keys_of_table(column).into_iter().flatten();
        Some(references.find(|reference| reference.child == *column)?.parent)
    }
}
