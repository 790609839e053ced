//! Looks up a name in an expression, in the order in which SQLite does.

use super::{
    parsing::ResolveResult,
    resolver::{NameResolver, NameScope},
};
use crate::{
    names::is_rowid_name,
    tree::{
        ColumnRef, Expr, ExprKind, JoinKind, JoinedSource, ResultColumn, ResultNaming,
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
            let searched = self.sources_fitting_qualifiers(database, &written, scope);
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

    /// The sources of `scope` that a column name's table and database qualifiers fit, as far as the
    /// name has any.
    fn sources_fitting_qualifiers<'s>(
        &self,
        database: Option<&str>,
        written: &WrittenName,
        scope: &NameScope<'s, '_>,
    ) -> Vec<&'s JoinedSource> {
        let has_table_name = |join: &&JoinedSource| {
            let name = &self.tree.sources[join.source].name;
            written.qualifier.as_ref().is_none_or(|qualifier| qualifier.eq_ignore_ascii_case(name))
        };
        let named_sources = scope.from.iter().filter(has_table_name);
        let Some(database) = database else { return named_sources.collect() };

        let table_of = |join: &JoinedSource| self.tree.sources[join.source].table.as_ref();
        let names_database = |join: &JoinedSource| {
            let own_database = table_of(join).and_then(|table| table.database.as_ref());
            own_database.is_some_and(|own| own.eq_ignore_ascii_case(database))
        };
        // A table that is written without its database may be in any. Beside a table that is written
        // as `old.orders`, a plain `orders` is taken to be the main database's.
        let scopes = std::iter::successors(Some(scope), |scope| scope.outer);
        let is_named_elsewhere =
            scopes.flat_map(|scope| scope.from).filter(has_table_name).any(names_database);
        let fits_plain_tables = !is_named_elsewhere || database.eq_ignore_ascii_case("main");
        let is_plain_table =
            |join: &JoinedSource| table_of(join).is_some_and(|table| table.database.is_none());
        named_sources
            .filter(|join| names_database(join) || fits_plain_tables && is_plain_table(join))
            .collect()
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

/// The position of the result column whose alias is `written`. A qualified name is never an alias.
fn position_of_alias(results: &[ResultColumn], written: &WrittenName) -> Option<usize> {
    if written.qualifier.is_some() {
        return None;
    }
    results.iter().position(|result| {
        result.naming == ResultNaming::Alias && result.name.eq_ignore_ascii_case(&written.name)
    })
}
