//! Resolves a `FROM` clause: its tables, views, `WITH` clauses and subqueries, and their joins.

use std::{ops::Range, ptr, rc::Rc};

use sqlite3_parser::ast::{self, JoinConstraint, JoinOperator, JoinType, SelectTable};

use super::{
    parsing::{ResolveResult, alias_name, parse_statement, unquote},
    resolver::{NameResolver, NameScope, OpenWithClause, RelationSchema, WithScope},
    results::subquery_column_names,
};
use crate::tree::{
    ColumnRef, Expr, ExprKind, JoinKind, JoinedSource, QueryId, QueryRole, RowSource, SourceId,
    TableName, WrittenName,
};

/// A `FROM` clause whose sources are resolved. Its expressions wait until the results are resolved
/// too, because they can use a later source or a result's alias.
#[derive(Default)]
pub(super) struct PartlyResolvedFrom<'b> {
    /// The clause's entries in order, with any parenthesized group of joins flattened.
    pub joins: Vec<JoinedSource>,
    /// The `ON` conditions that have yet to be resolved.
    pending_conditions: Vec<PendingCondition<'b>>,
    /// Each table-valued function's source, with its arguments, which have yet to be resolved.
    pending_arguments: Vec<(SourceId, &'b [ast::Expr<'b>])>,
}

/// An `ON` condition that has yet to be resolved.
struct PendingCondition<'b> {
    /// The position in the `FROM` clause of the entry that the condition belongs to.
    join_position: usize,
    /// The parsed expression after `ON`.
    condition: &'b ast::Expr<'b>,
    /// The entries of the `FROM` clause that the condition can refer to, if it is inside a
    /// parenthesized group. Any other condition can refer to all of them.
    visible_joins: Option<Range<usize>>,
}

impl<'b> NameResolver<'_, 'b> {
    /// Adds the entries of a parsed `FROM` clause, or of a parenthesized group in one, to `from`.
    pub fn add_joins(
        &mut self,
        parsed: &'b ast::FromClause<'b>,
        scope: NameScope<'_, 'b>,
        from: &mut PartlyResolvedFrom<'b>,
    ) -> ResolveResult<()> {
        let follows_other_sources = !from.joins.is_empty();
        if let Some(first) = parsed.select {
            self.add_joined_table(first, None, scope, from)?;
        }
        for join in parsed.joins.iter().flatten() {
            let first_new = from.joins.len();
            self.add_joined_table(&join.table, Some(&join.operator), scope, from)?;
            let last = from.joins.len() - 1;
            let merged_names: Vec<String> = match &join.constraint {
                Some(JoinConstraint::On(condition)) => {
                    from.pending_conditions.push(PendingCondition {
                        join_position: last,
                        condition,
                        visible_joins: None,
                    });
                    continue;
                }
                Some(JoinConstraint::Using(names)) => {
                    names.iter().map(|name| unquote(name.0)).collect()
                }
                None if join_keywords(Some(&join.operator)).contains(JoinType::NATURAL) => {
                    let source = &self.tree.sources[from.joins[last].source];
                    // A computed column without an alias has no name in the tree.
                    let names = source.columns.as_deref().unwrap_or_default().iter();
                    names.filter(|name| !name.is_empty()).cloned().collect()
                }
                None => continue,
            };
            // If `USING` or `NATURAL` is inside a parenthesized group or joins one, SQLite gives
            // the columns of `*` in another order.
            if follows_other_sources || last > first_new {
                self.tree.is_approximate = true;
            }
            self.merge_columns(&mut from.joins, merged_names)?;
        }
        Ok(())
    }

    /// Adds to `from` a table, a function call, a subquery or a parenthesized group of joins.
    /// `operator` is the join operator before it, which the first entry of a clause lacks.
    fn add_joined_table(
        &mut self,
        table: &'b SelectTable<'b>,
        operator: Option<&JoinOperator>,
        scope: NameScope<'_, 'b>,
        from: &mut PartlyResolvedFrom<'b>,
    ) -> ResolveResult<()> {
        let source = match table {
            SelectTable::Table(name, alias, _) => {
                self.add_named_source(name, alias.as_ref(), scope)?
            }
            SelectTable::TableCall(name, arguments, alias) => {
                let source = self.add_named_source(name, alias.as_ref(), scope)?;
                from.pending_arguments.push((source, arguments.unwrap_or_default()));
                source
            }
            SelectTable::Select(select, alias) => {
                let query = self.resolve_select(select, scope, QueryRole::Table)?;
                let name = alias.as_ref().map(alias_name).unwrap_or_default();
                self.add_source(RowSource { name, ..self.source_for_query(query) }, None)
            }
            SelectTable::Sub(group, alias) => {
                return self.add_join_group(group, alias.as_ref(), operator, scope, from);
            }
        };
        let keywords = join_keywords(operator);
        let mut join = joined_without_condition(source, join_kind(keywords));
        join.is_natural = keywords.contains(JoinType::NATURAL);
        from.joins.push(join);
        Ok(())
    }

    /// Adds the members of a parenthesized group of joins to `from`, without their nesting.
    fn add_join_group(
        &mut self,
        group: &'b ast::FromClause<'b>,
        alias: Option<&ast::As>,
        operator: Option<&JoinOperator>,
        scope: NameScope<'_, 'b>,
        from: &mut PartlyResolvedFrom<'b>,
    ) -> ResolveResult<()> {
        let first_member = from.joins.len();
        let first_condition = from.pending_conditions.len();
        self.one_level_deeper(|resolver| resolver.add_joins(group, scope, from))?;
        let member_positions = first_member..from.joins.len();
        let members = &mut from.joins[first_member..];
        let keywords = join_keywords(operator);
        let kind = join_kind(keywords);

        if let [only] = members {
            only.kind = kind;
            only.is_natural = keywords.contains(JoinType::NATURAL);
            if let Some(alias) = alias {
                self.tree.sources[only.source].name = alias_name(alias);
            }
            return Ok(());
        }
        if alias.is_some() {
            self.tree.is_approximate = true;
            return Ok(());
        }
        // Parentheses around the first joins of a clause change nothing.
        if operator.is_none() {
            return Ok(());
        }
        let is_inner = |kind| matches!(kind, JoinKind::Inner | JoinKind::Cross);
        if !is_inner(kind) || members.iter().any(|member| !is_inner(member.kind)) {
            for member in members {
                member.kind = JoinKind::Nested;
            }
        }
        for pending in &mut from.pending_conditions[first_condition..] {
            if pending.visible_joins.is_none() {
                pending.visible_joins = Some(member_positions.clone());
            }
        }
        Ok(())
    }

    /// Applies `USING (names)` or `NATURAL` to the last entry of `from`: for each name, that entry
    /// gets an equality with the first earlier source that has such a column.
    fn merge_columns(
        &mut self,
        from: &mut [JoinedSource],
        names: Vec<String>,
    ) -> ResolveResult<()> {
        let Some((right, earlier)) = from.split_last_mut() else { return Ok(()) };
        for name in names {
            self.count_nodes(earlier.len())?;
            let left_column =
                earlier.iter().find_map(|left| self.column_of_source(left.source, &name));
            if left_column.is_none() && right.is_natural {
                continue;
            }
            let right_column = self.column_of_source(right.source, &name);
            if let Some(column) = &right_column {
                right.merged_columns.extend(column.position);
            }
            let operands = [left_column, right_column].map(|column| match column {
                Some(column) => Expr::new(ExprKind::Column(column), []),
                None => Expr::new(
                    ExprKind::Unknown(WrittenName { qualifier: None, name: name.clone() }),
                    [],
                ),
            });
            add_join_condition(right, Expr::new(ExprKind::Infix("="), operands));
        }
        Ok(())
    }

    /// Resolves the function arguments and the `ON` conditions of a `FROM` clause. Returns each
    /// condition with the position of the entry that it belongs to.
    pub fn resolve_expressions_in_from(
        &mut self,
        from: &PartlyResolvedFrom<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<Vec<(usize, Expr)>> {
        for &(source, arguments) in &from.pending_arguments {
            self.tree.sources[source].arguments = Some(self.resolve_exprs(arguments, scope)?);
        }
        let mut conditions = Vec::new();
        for pending in &from.pending_conditions {
            let visible = match &pending.visible_joins {
                Some(positions) => &from.joins[positions.clone()],
                None => &from.joins[..],
            };
            let condition =
                self.resolve_expr(pending.condition, NameScope { from: visible, ..scope })?;
            conditions.push((pending.join_position, condition));
        }
        Ok(conditions)
    }

    /// Adds to the tree the source that a name in `FROM` refers to: a `WITH` clause if one has that
    /// name, and otherwise a table, a view or a table-valued function.
    pub fn add_named_source(
        &mut self,
        parsed: &ast::QualifiedName,
        alias: Option<&ast::As>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<SourceId> {
        let own_name = unquote(parsed.name.0);
        let name = alias.map_or_else(|| own_name.clone(), alias_name);
        if parsed.db_name.is_none()
            && let Some((with, clause)) = find_with_clause(scope, &own_name)
        {
            let source = self
                .source_for_with_clause(clause, NameScope { with_clauses: Some(with), ..scope })?;
            return Ok(self.add_source(RowSource { name, is_with_clause: true, ..source }, None));
        }
        let database = match self.open_views.last() {
            // A view can read only the tables of its own database.
            Some(view) => view.database.clone(),
            None => parsed.db_name.as_ref().map(|database| unquote(database.0)),
        };
        let table = TableName { database, name: own_name };
        let schema = (self.schema_lookup)(&table);
        let mut source = RowSource { name, ..RowSource::default() };
        if let Some(schema) = &schema {
            source.columns = Some(Rc::clone(&schema.columns));
            if let Some(view_query) = &schema.view_query {
                source.query = self.expand_view(&table, view_query)?;
            }
        }
        source.table = Some(table);
        Ok(self.add_source(source, schema))
    }

    /// Resolves one use of a `WITH` clause. A recursive use, inside the clause itself, gives a
    /// source with the clause's columns and no query.
    fn source_for_with_clause(
        &mut self,
        clause: &'b ast::CommonTableExpr<'b>,
        scope: NameScope<'_, 'b>,
    ) -> ResolveResult<RowSource> {
        if let Some(open) =
            self.open_with_clauses.iter().find(|open| ptr::eq(open.select, clause.select))
        {
            return Ok(RowSource { columns: open.columns.clone(), ..RowSource::default() });
        }
        let listed_names: Option<Rc<[String]>> =
            clause.columns.map(|all| all.iter().map(|column| unquote(column.col_name.0)).collect());
        let role = if listed_names.is_some() { QueryRole::RenamedTable } else { QueryRole::Table };
        self.open_with_clauses
            .push(OpenWithClause { select: clause.select, columns: listed_names.clone() });
        let query = self.resolve_select(clause.select, scope, role);
        self.open_with_clauses.pop();
        let source = self.source_for_query(query?);
        let is_materialized = match clause.materialized {
            ast::Materialized::Yes => Some(true),
            ast::Materialized::No => Some(false),
            ast::Materialized::Any => None,
        };
        Ok(RowSource { columns: listed_names.or(source.columns), is_materialized, ..source })
    }

    /// Adds a view's query to the tree. Returns `None`, and leaves the view unexpanded, if the
    /// parser refuses the query or the view is defined in terms of itself.
    fn expand_view(
        &mut self,
        view: &TableName,
        view_query: &str,
    ) -> ResolveResult<Option<QueryId>> {
        let Ok(ast::Stmt::Select(select)) = parse_statement(self.arena, view_query) else {
            return Ok(None);
        };
        if self.open_views.contains(view) {
            return Ok(None);
        }
        self.open_views.push(view.clone());
        let query = self.resolve_select(select, NameScope::default(), QueryRole::Table);
        self.open_views.pop();
        query.map(Some)
    }

    /// Makes a nameless source whose rows and column names are those of a resolved query.
    fn source_for_query(&self, query: QueryId) -> RowSource {
        RowSource {
            query: Some(query),
            columns: subquery_column_names(&self.tree.queries[query].arms[0]),
            ..RowSource::default()
        }
    }

    /// Adds a source to the tree, together with what the schema lookup said about it.
    fn add_source(&mut self, source: RowSource, schema: Option<Rc<RelationSchema>>) -> SourceId {
        self.source_schemas.push(schema);
        self.tree.sources.push(RowSource { is_in_view: !self.open_views.is_empty(), ..source });
        self.tree.sources.len() - 1
    }

    /// A reference to the column `name` of `source`, qualified by the source's name, if the source
    /// has such a column.
    pub fn column_of_source(&self, source: SourceId, name: &str) -> Option<ColumnRef> {
        let at = self.column_position(source, name)?;
        let qualifier = Some(self.tree.sources[source].name.clone());
        Some(ColumnRef {
            source,
            position: Some(at),
            written: WrittenName { qualifier, name: name.into() },
        })
    }
}

/// Finds the innermost `WITH` clause called `name`, and the `WITH` keyword that it follows.
fn find_with_clause<'s, 'b>(
    scope: NameScope<'s, 'b>,
    name: &str,
) -> Option<(&'s WithScope<'s, 'b>, &'b ast::CommonTableExpr<'b>)> {
    for with in std::iter::successors(scope.with_clauses, |with| with.outer) {
        for clause in with.clauses {
            if unquote(clause.tbl_name.0).eq_ignore_ascii_case(name) {
                return Some((with, clause));
            }
        }
    }
    None
}

/// The keywords of a join operator, such as `LEFT` and `NATURAL`. A comma, a plain `JOIN` and the
/// start of a `FROM` clause all count as `INNER`.
fn join_keywords(operator: Option<&JoinOperator>) -> JoinType {
    match operator {
        Some(JoinOperator::TypedJoin(Some(keywords))) => *keywords,
        _ => JoinType::INNER,
    }
}

/// The kind of join that the keywords ask for. The parser gives `FULL` as `LEFT` with `RIGHT`.
fn join_kind(keywords: JoinType) -> JoinKind {
    if keywords.contains(JoinType::LEFT | JoinType::RIGHT) {
        JoinKind::Full
    } else if keywords.contains(JoinType::LEFT) {
        JoinKind::Left
    } else if keywords.contains(JoinType::RIGHT) {
        JoinKind::Right
    } else if keywords.contains(JoinType::CROSS) {
        JoinKind::Cross
    } else {
        JoinKind::Inner
    }
}

/// Makes an entry of a `FROM` clause that has no `ON`, `USING` or `NATURAL`.
pub(super) fn joined_without_condition(source: SourceId, kind: JoinKind) -> JoinedSource {
    JoinedSource { source, kind, on: None, merged_columns: Vec::new(), is_natural: false }
}

/// Adds `condition` to a join's `ON` clause, with `AND` if the join already has one.
pub(super) fn add_join_condition(join: &mut JoinedSource, condition: Expr) {
    let earlier = join.on.take();
    join.on = Some(match earlier {
        Some(earlier) => Expr::new(ExprKind::Infix("AND"), [earlier, condition]),
        None => condition,
    });
}
