//! Looks up a name in an expression, in the order in which SQLite does.

use super::{
    parsing::ResolveResult,
    resolver::{NameResolver, NameScope},
};
use crate::{
    names::is_rowid_name,
    tree::{
        ColumnRef, Expr, ExprKind, JoinKind, JoinedSource, ResultColumn, ResultNaming, RowSource,
        RowidCandidate, SourceId, WrittenName,
    },
};

impl NameResolver<'_, '_> {
    /// Resolves a name in an expression. Each query from the innermost outwards is searched for a
    /// column, then for a rowid or a hidden column, and then for a result's alias.
    pub fn resolve_name(
        &mut self,
        database: Option<&str>,
        written: WrittenName,
        innermost: NameScope,
    ) -> ResolveResult<Expr> {
        let scopes = std::iter::successors(Some(&innermost), |scope| scope.outer);
        for (levels_out, scope) in scopes.enumerate() {
            let searched: Vec<&JoinedSource> = scope
                .from
                .iter()
                .filter(|join| {
                    matches_qualifiers(&self.tree.sources[join.source], database, &written)
                })
                .collect();
            if let Some((source, at)) = self.find_declared_column(&searched, &written.name) {
                return Ok(Expr::new(
                    ExprKind::Column(ColumnRef { source, position: Some(at), written }),
                    [],
                ));
            }
            if is_rowid_name(&written.name) {
                for join in &searched {
                    let candidate =
                        RowidCandidate { source: join.source, name: written.name.clone() };
                    self.tree.rowid_candidates.push(candidate);
                }
            }
            if let Some(source) = self.find_implicit_column(&searched, &written.name) {
                return Ok(Expr::new(
                    ExprKind::Column(ColumnRef { source, position: None, written }),
                    [],
                ));
            }
            if let Some(at) = position_of_alias(scope.results, &written) {
                let mut reference =
                    self.result_reference(scope.results, at, ResultNamedBy::Name)?;
                if levels_out == 0 {
                    return Ok(reference);
                }
                // In a subquery the position would mean one of the subquery's own results, so the
                // outer result's expression takes the alias's place.
                return Ok(reference.args.remove(0));
            }
        }
        Ok(Expr::new(ExprKind::Unknown(written), []))
    }

    /// The source and the position of the column `name` among the `searched` sources. The first
    /// source that has the column wins, unless a later `RIGHT JOIN` merges that column.
    fn find_declared_column(
        &self,
        searched: &[&JoinedSource],
        name: &str,
    ) -> Option<(SourceId, usize)> {
        let mut found = None;
        for join in searched {
            let Some(at) = self.column_position(join.source, name) else { continue };
            let is_merged_by_right_join =
                join.kind == JoinKind::Right && join.merged_columns.contains(&at);
            if found.is_none() || is_merged_by_right_join {
                found = Some((join.source, at));
            }
        }
        found
    }

    /// The first of the `searched` sources that has a rowid or a hidden column called `name`.
    fn find_implicit_column(&self, searched: &[&JoinedSource], name: &str) -> Option<SourceId> {
        for join in searched {
            if let Some(schema) = &self.source_schemas[join.source]
                && schema
                    .implicit_columns
                    .iter()
                    .any(|implicit| implicit.eq_ignore_ascii_case(name))
            {
                return Some(join.source);
            }
        }
        None
    }

    /// The position of the column `name` among the columns that `SELECT *` gives from `source`.
    pub fn column_position(&self, source: SourceId, name: &str) -> Option<usize> {
        let columns = self.tree.sources[source].columns.as_ref()?;
        columns.iter().position(|column| column.eq_ignore_ascii_case(name))
    }

    /// Makes an expression that refers to the result column `results[at]`, and holds a copy of that
    /// result's expression.
    pub fn result_reference(
        &mut self,
        results: &[ResultColumn],
        at: usize,
        named_by: ResultNamedBy,
    ) -> ResolveResult<Expr> {
        self.count_nodes(results[at].expr.subexpressions().count())?;
        let is_number = named_by == ResultNamedBy::Number;
        Ok(Expr::new(ExprKind::Result { at, is_number }, [results[at].expr.clone()]))
    }
}

/// How a clause refers to one of its query's result columns.
#[derive(PartialEq)]
pub(super) enum ResultNamedBy {
    /// The clause gives the result's alias or name, or repeats its expression.
    Name,
    /// The clause gives the result's number, as in `ORDER BY 2`.
    Number,
}

/// Whether a column name's table and database qualifiers, as far as it has any, fit `source`.
fn matches_qualifiers(source: &RowSource, database: Option<&str>, written: &WrittenName) -> bool {
    if let Some(qualifier) = &written.qualifier
        && !qualifier.eq_ignore_ascii_case(&source.name)
    {
        return false;
    }
    let Some(database) = database else { return true };
    let Some(table) = &source.table else { return false };
    table.database.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(database))
}

/// The position of the result column whose alias is `written`. A qualified name is never an alias.
fn position_of_alias(results: &[ResultColumn], written: &WrittenName) -> Option<usize> {
    if written.qualifier.is_some() {
        return None;
    }
    results.iter().position(|result| {
        result.naming == ResultNaming::Alias && result.name.eq_ignore_ascii_case(&written.name)
    })
}
