//! Queries, their sources and their results.

use std::{collections::HashSet, ptr, rc::Rc};

use sqlite3_parser::ast::{
    self, CompoundOperator, JoinConstraint, JoinOperator, JoinType, OneSelect, ResultColumn,
    SelectTable,
};

use super::scope::{Clauses, Reader, Scope, Unreadable, name_of};
use crate::tree::{
    Column, Expr, Join, JoinKind, Naming, Op, Output, Query, QueryId, Role, Select, Sort, Source,
    SourceId, TableName, Written,
};

type Read<T> = Result<T, Unreadable>;

/// A source whose `ON` has yet to be read, and the sources that this can see.
struct Pending<'b> {
    at: usize,
    on: &'b ast::Expr<'b>,
    /// None for all of the query's.
    sees: Option<std::ops::Range<usize>>,
}

impl<'b> Reader<'_, 'b> {
    pub fn query(
        &mut self,
        select: &'b ast::Select<'b>,
        outer: Scope<'_, 'b>,
        role: Role,
    ) -> Read<QueryId> {
        self.nested(|reader| {
            let first_source = reader.tree.sources.len();
            let clauses =
                select.with.as_ref().map(|with| Clauses { own: with.ctes, outer: outer.clauses });
            let scope = Scope {
                outer: Some(&outer),
                clauses: clauses.as_ref().or(outer.clauses),
                ..Scope::default()
            };
            let mut arms = reader.arms(&select.body.select, scope)?;
            if let Some((_, columns)) =
                reader.open_clauses.last_mut().filter(|(open, _)| ptr::eq(*open, select))
            {
                *columns = columns.take().or_else(|| column_names(&arms[0]));
            }
            for compound in select.body.compounds.iter().flatten() {
                let at = arms.len();
                arms.extend(reader.arms(&compound.select, scope)?);
                arms[at].operator = match compound.operator {
                    CompoundOperator::Union => "UNION",
                    CompoundOperator::UnionAll => "UNION ALL",
                    CompoundOperator::Except => "EXCEPT",
                    CompoundOperator::Intersect => "INTERSECT",
                };
            }
            let scope = Scope { windows: windows_of(&select.body.select), ..scope };
            let order = select
                .order_by
                .unwrap_or_default()
                .iter()
                .map(|term| reader.order_term(term, &arms, scope))
                .collect::<Read<_>>()?;
            let bounds = select
                .limit
                .into_iter()
                .flat_map(|limit| [&limit.expr].into_iter().chain(&limit.offset));
            let limit = reader.exprs(bounds, Scope { outer: None, ..scope })?;
            Ok(reader.add_query(role, arms, order, limit, first_source))
        })
    }

    /// What `IN table` stands for.
    pub fn all_of(
        &mut self,
        table: &ast::QualifiedName,
        arguments: Option<&'b [ast::Expr<'b>]>,
        scope: Scope<'_, 'b>,
    ) -> Read<QueryId> {
        let first_source = self.tree.sources.len();
        let source = self.named_source(table, None, scope)?;
        self.tree.sources[source].arguments =
            arguments.map(|all| self.exprs(all, scope)).transpose()?;
        let from = vec![Join {
            source,
            kind: JoinKind::Inner,
            on: None,
            merged: Vec::new(),
            is_natural: false,
        }];
        let results = self.star(&from, None)?;
        Ok(self.add_query(
            Role::Values,
            vec![Select { results, from, ..Select::default() }],
            Vec::new(),
            Vec::new(),
            first_source,
        ))
    }

    fn add_query(
        &mut self,
        role: Role,
        arms: Vec<Select>,
        order: Vec<Sort>,
        limit: Vec<Expr>,
        first_source: SourceId,
    ) -> QueryId {
        let (sources, is_in_view) =
            (first_source..self.tree.sources.len(), !self.open_views.is_empty());
        self.tree.queries.push(Query { role, arms, order, limit, sources, is_in_view });
        self.tree.queries.len() - 1
    }

    /// One, or one for each row of a `VALUES` list.
    fn arms(&mut self, arm: &'b OneSelect<'b>, scope: Scope<'_, 'b>) -> Read<Vec<Select>> {
        let OneSelect::Select {
            distinctness,
            columns,
            from: written,
            where_clause,
            group_by,
            having,
            ..
        } = arm
        else {
            let rows = if let OneSelect::Values(rows) = arm { &rows[..] } else { &[] };
            return (rows.iter().enumerate())
                .map(|(at, row)| {
                    let named = |(expr, number): (Expr, usize)| {
                        let name = implied_name(&expr).unwrap_or_else(|| format!("column{number}"));
                        Output { expr, name, naming: Naming::Implied }
                    };
                    let results = self.exprs(row, scope)?.into_iter().zip(1..).map(named).collect();
                    Ok(Select {
                        operator: if at == 0 { "" } else { "UNION ALL" },
                        results,
                        ..Select::default()
                    })
                })
                .collect();
        };
        let (mut from, mut pending) = (Vec::new(), Vec::new());
        let mut calls = Vec::new();
        if let Some(written) = written {
            self.joins(written, scope, &mut from, &mut pending, &mut calls)?;
        }
        let scope = Scope { from: &from, windows: windows_of(arm), ..scope };
        let mut results = Vec::new();
        for column in *columns {
            match column {
                ResultColumn::Star => results.extend(self.star(&from, None)?),
                ResultColumn::TableStar(table) => {
                    results.extend(self.star(&from, Some(&name_of(table.0)))?)
                }
                ResultColumn::Expr(written, alias) => {
                    let expr = self.expr(written, scope)?;
                    let (name, naming) = match alias {
                        Some(alias) => (alias_of(alias), Naming::Alias),
                        None => (implied_name(&expr).unwrap_or_default(), Naming::Implied),
                    };
                    results.push(Output { expr, name, naming });
                }
            }
        }
        let scope = Scope { results: &results, ..scope };
        for (source, arguments) in calls {
            self.tree.sources[source].arguments = Some(self.exprs(arguments, scope)?);
        }
        let conditions = pending.into_iter().map(|Pending { at, on, sees }| {
            Ok((
                at,
                self.expr(on, Scope { from: sees.map_or(&from, |some| &from[some]), ..scope })?,
            ))
        });
        let conditions: Vec<(usize, Expr)> = conditions.collect::<Read<_>>()?;
        let filter = where_clause.map(|filter| self.expr(filter, scope)).transpose()?;
        let groups = group_by
            .unwrap_or_default()
            .iter()
            .map(|term| self.numbered(term, scope))
            .collect::<Read<_>>()?;
        let having = having.map(|having| self.expr(having, scope)).transpose()?;
        for (at, on) in conditions {
            add_condition(&mut from[at], on);
        }
        let is_distinct = *distinctness == Some(ast::Distinctness::Distinct);
        Ok(vec![Select { operator: "", is_distinct, results, from, filter, groups, having }])
    }

    fn joins(
        &mut self,
        written: &'b ast::FromClause<'b>,
        scope: Scope<'_, 'b>,
        from: &mut Vec<Join>,
        pending: &mut Vec<Pending<'b>>,
        calls: &mut Vec<(SourceId, &'b [ast::Expr<'b>])>,
    ) -> Read<()> {
        let start = from.len();
        let later = written
            .joins
            .iter()
            .flatten()
            .map(|join| (&join.table, Some(&join.operator), join.constraint.as_ref()));
        for (table, operator, constraint) in
            written.select.map(|first| (first, None, None)).into_iter().chain(later)
        {
            let flags = if let Some(JoinOperator::TypedJoin(Some(flags))) = operator {
                *flags
            } else {
                JoinType::INNER
            };
            let kind = match (flags.contains(JoinType::LEFT), flags.contains(JoinType::RIGHT)) {
                (true, true) => JoinKind::Full,
                (true, false) => JoinKind::Left,
                (false, true) => JoinKind::Right,
                (false, false) if flags.contains(JoinType::CROSS) => JoinKind::Cross,
                (false, false) => JoinKind::Inner,
            };
            let (before, first_pending, is_natural) =
                (from.len(), pending.len(), flags.contains(JoinType::NATURAL));
            let mut add =
                |source| from.push(Join { source, kind, on: None, merged: Vec::new(), is_natural });
            match table {
                SelectTable::Table(name, alias, _) => {
                    add(self.named_source(name, alias.as_ref(), scope)?)
                }
                SelectTable::TableCall(name, arguments, alias) => {
                    let source = self.named_source(name, alias.as_ref(), scope)?;
                    calls.push((source, arguments.unwrap_or_default()));
                    add(source);
                }
                SelectTable::Select(select, alias) => {
                    let query = self.query(select, scope, Role::Table)?;
                    add(self.add_source(
                        Source {
                            name: alias.as_ref().map(alias_of).unwrap_or_default(),
                            ..self.source_of(query)
                        },
                        None,
                    ));
                }
                SelectTable::Sub(group, alias) => {
                    self.nested(|reader| reader.joins(group, scope, from, pending, calls))?;
                    match (&mut from[before..], alias) {
                        ([only], _) => {
                            (only.kind, only.is_natural) = (kind, is_natural);
                            alias.iter().for_each(|alias| {
                                self.tree.sources[only.source].name = alias_of(alias)
                            });
                        }
                        (_, Some(_)) => self.tree.is_approximate = true,
                        _ if operator.is_none() => {}
                        (members, None) => {
                            let is_inner = |kind| matches!(kind, JoinKind::Inner | JoinKind::Cross);
                            if !is_inner(kind)
                                || members.iter().any(|member| !is_inner(member.kind))
                            {
                                members
                                    .iter_mut()
                                    .for_each(|member| member.kind = JoinKind::Nested);
                            }
                            for own in &mut pending[first_pending..] {
                                own.sees.get_or_insert(before..from.len());
                            }
                        }
                    }
                }
            }
            let at = from.len() - 1;
            let names: Vec<String> = match constraint {
                Some(JoinConstraint::Using(names)) => {
                    names.iter().map(|name| name_of(name.0)).collect()
                }
                Some(JoinConstraint::On(on)) => {
                    pending.push(Pending { at, on, sees: None });
                    continue;
                }
                None if is_natural => self.tree.sources[from[at].source]
                    .columns
                    .as_deref()
                    .unwrap_or_default()
                    .to_vec(),
                None => continue,
            };
            // There SQLite gives the columns of `*` in another order.
            self.tree.is_approximate |= start > 0 || at > before;
            self.merge(from, names)?;
        }
        Ok(())
    }

    /// Joins the last source to the first earlier one that has each name.
    fn merge(&mut self, from: &mut [Join], names: Vec<String>) -> Read<()> {
        let Some((right, earlier)) = from.split_last_mut() else { return Ok(()) };
        for name in names {
            self.spend(earlier.len())?;
            let column = |source: SourceId| {
                let written = Written {
                    qualifier: Some(self.tree.sources[source].name.clone()),
                    name: name.clone(),
                };
                self.position(source, &name).map(|at| Column { source, at: Some(at), written })
            };
            let sides = [earlier.iter().find_map(|left| column(left.source)), column(right.source)];
            if sides[0].is_some() || !right.is_natural {
                right.merged.extend(sides[1].as_ref().and_then(|column| column.at));
                let unknown = || Op::Unknown(Written { qualifier: None, name: name.clone() });
                add_condition(
                    right,
                    Expr::new(
                        Op::Infix("="),
                        sides.map(|side| Expr::new(side.map_or_else(unknown, Op::Column), [])),
                    ),
                );
            }
        }
        Ok(())
    }

    /// A `WITH` clause, or else a table or view.
    fn named_source(
        &mut self,
        written: &ast::QualifiedName,
        alias: Option<&ast::As>,
        scope: Scope<'_, 'b>,
    ) -> Read<SourceId> {
        let own_name = name_of(written.name.0);
        let name = alias.map_or_else(|| own_name.clone(), alias_of);
        let mut all_clauses = std::iter::successors(scope.clauses, |clauses| clauses.outer)
            .filter(|_| written.db_name.is_none());
        let is_it = |clause: &&ast::CommonTableExpr| {
            name_of(clause.tbl_name.0).eq_ignore_ascii_case(&own_name)
        };
        if let Some((clauses, clause)) =
            all_clauses.find_map(|clauses| Some((clauses, clauses.own.iter().find(is_it)?)))
        {
            let source = self.clause(clause, Scope { clauses: Some(clauses), ..scope })?;
            return Ok(self.add_source(Source { name, is_clause: true, ..source }, None));
        }
        // In a view, a bare name means the view's own database.
        let database = written.db_name.as_ref().map(|database| name_of(database.0));
        let table = TableName {
            database: self.open_views.last().map_or(database, |view| view.database.clone()),
            name: own_name,
        };
        let relation = (self.schema)(&table);
        let query = match relation.as_ref().and_then(|relation| relation.definition.as_deref()) {
            Some(definition) => self.view(&table, definition)?,
            None => None,
        };
        let columns = relation.as_ref().map(|relation| Rc::clone(&relation.columns));
        Ok(self.add_source(
            Source { name, table: Some(table), query, columns, ..Source::default() },
            relation,
        ))
    }

    fn clause(
        &mut self,
        clause: &'b ast::CommonTableExpr<'b>,
        scope: Scope<'_, 'b>,
    ) -> Read<Source> {
        if let Some((_, columns)) =
            self.open_clauses.iter().find(|(open, _)| ptr::eq(*open, clause.select))
        {
            return Ok(Source { columns: columns.clone(), ..Source::default() });
        }
        let listed: Option<Rc<[String]>> =
            clause.columns.map(|all| all.iter().map(|column| name_of(column.col_name.0)).collect());
        self.open_clauses.push((clause.select, listed.clone()));
        let query = self.query(
            clause.select,
            scope,
            if listed.is_some() { Role::RenamedTable } else { Role::Table },
        );
        self.open_clauses.pop();
        let source = self.source_of(query?);
        Ok(Source { columns: listed.or(source.columns), ..source })
    }

    /// None for a view that the parser refuses, or that is defined on itself.
    fn view(&mut self, view: &TableName, definition: &str) -> Read<Option<QueryId>> {
        let Ok(ast::Stmt::Select(select)) = (self.parse)(self.bump, definition) else {
            return Ok(None);
        };
        if self.open_views.contains(view) {
            return Ok(None);
        }
        self.open_views.push(view.clone());
        let query = self.query(select, Scope::default(), Role::Table);
        self.open_views.pop();
        query.map(Some)
    }

    fn source_of(&self, query: QueryId) -> Source {
        Source {
            query: Some(query),
            columns: column_names(&self.tree.queries[query].arms[0]),
            ..Source::default()
        }
    }

    fn add_source(
        &mut self,
        source: Source,
        relation: Option<Rc<super::scope::Relation>>,
    ) -> SourceId {
        self.relations.push(relation);
        self.tree.sources.push(Source { is_in_view: !self.open_views.is_empty(), ..source });
        self.tree.sources.len() - 1
    }

    /// A source whose columns are not known gives one result without a name.
    fn star(&mut self, from: &[Join], table: Option<&str>) -> Read<Vec<Output>> {
        let mut results = Vec::new();
        for (place, join) in from.iter().enumerate() {
            let Source { name: qualifier, columns, .. } = &self.tree.sources[join.source];
            if table.is_some_and(|table| !table.eq_ignore_ascii_case(qualifier)) {
                continue;
            }
            let written =
                |name: &str| Written { qualifier: Some(qualifier.clone()), name: name.into() };
            let Some(columns) = columns else {
                results.push(Output {
                    expr: Expr::new(Op::Unknown(written("*")), []),
                    name: String::new(),
                    naming: Naming::Star,
                });
                continue;
            };
            for (at, name) in columns
                .iter()
                .enumerate()
                .filter(|(at, _)| table.is_some() || !join.merged.contains(at))
            {
                let mut column =
                    Column { source: join.source, at: Some(at), written: written(name) };
                // A `RIGHT JOIN` gives its own value for a column that it merges.
                for later in from[place + 1..]
                    .iter()
                    .filter(|later| later.kind == JoinKind::Right && table.is_none())
                {
                    if let Some(at) =
                        self.position(later.source, name).filter(|at| later.merged.contains(at))
                    {
                        let qualifier = Some(self.tree.sources[later.source].name.clone());
                        column = Column {
                            source: later.source,
                            at: Some(at),
                            written: Written { qualifier, ..column.written },
                        };
                    }
                }
                results.push(Output {
                    expr: Expr::new(Op::Column(column), []),
                    name: name.clone(),
                    naming: Naming::Star,
                });
            }
        }
        self.spend(results.len()).map(|()| results)
    }

    /// Here, unlike anywhere else, a result's name comes before a column's.
    fn order_term(
        &mut self,
        term: &'b ast::SortedColumn<'b>,
        arms: &[Select],
        scope: Scope<'_, 'b>,
    ) -> Read<Sort> {
        let mut first = None;
        for arm in arms {
            let earlier_candidates = self.tree.rowid_candidates.len();
            let mut expr = self
                .numbered(&term.expr, Scope { from: &arm.from, results: &arm.results, ..scope })?;
            let inner = uncollated_mut(&mut expr);
            let bare_name = match &inner.op {
                Op::Column(Column { written, .. }) if written.qualifier.is_none() => {
                    Some(&written.name)
                }
                _ => None,
            };
            let is_named = |output: &Output| {
                output.naming != Naming::Implied
                    && bare_name.is_some_and(|name| name.eq_ignore_ascii_case(&output.name))
            };
            let repeated = || {
                arm.results
                    .iter()
                    .position(|output| arms.len() > 1 && uncollated(&output.expr) == inner)
            };
            let named = arm.results.iter().position(is_named);
            // A term that is a result's name means no rowid.
            if named.is_some() || matches!(inner.op, Op::Result { .. }) {
                self.tree.rowid_candidates.truncate(earlier_candidates);
            }
            if let Some(at) = named.or_else(repeated) {
                *inner = self.result(&arm.results, at, false)?;
            }
            if matches!(inner.op, Op::Result { .. }) {
                return Ok(super::expressions::sorted(term, expr));
            }
            first.get_or_insert(expr);
        }
        Ok(super::expressions::sorted(term, first.expect("a query has an arm")))
    }

    /// A term of `GROUP BY` or `ORDER BY`, where a whole number means a result.
    fn numbered(&mut self, written: &'b ast::Expr<'b>, scope: Scope<'_, 'b>) -> Read<Expr> {
        let mut expr = self.expr(written, scope)?;
        let inner = uncollated_mut(&mut expr);
        if let Some(at) = whole_number(inner)
            .and_then(|number| usize::try_from(number - 1).ok())
            .filter(|&at| at < scope.results.len())
        {
            *inner = self.result(scope.results, at, true)?;
        }
        Ok(expr)
    }
}

fn add_condition(join: &mut Join, condition: Expr) {
    join.on = Some(match join.on.take() {
        Some(earlier) => Expr::new(Op::Infix("AND"), [earlier, condition]),
        None => condition,
    });
}

fn whole_number(expr: &Expr) -> Option<i64> {
    match &expr.op {
        Op::Prefix("+") => whole_number(&expr.args[0]),
        Op::Prefix("-") => whole_number(&expr.args[0]).map(|number| -number),
        Op::Number(text) => {
            let plain = text.to_ascii_lowercase().replace('_', "");
            plain
                .strip_prefix("0x")
                .map_or(plain.parse::<u32>(), |digits| u32::from_str_radix(digits, 16))
                .ok()
                .map(i64::from)
        }
        _ => None,
    }
}

fn uncollated(expr: &Expr) -> &Expr {
    if let Op::Collate(_) = expr.op { uncollated(&expr.args[0]) } else { expr }
}

fn uncollated_mut(expr: &mut Expr) -> &mut Expr {
    if let Op::Collate(_) = expr.op { uncollated_mut(&mut expr.args[0]) } else { expr }
}

fn implied_name(expr: &Expr) -> Option<String> {
    match &uncollated(expr).op {
        Op::Column(Column { written, .. }) | Op::Unknown(written) => Some(written.name.clone()),
        _ => None,
    }
}

fn alias_of(alias: &ast::As) -> String {
    let (ast::As::As(name) | ast::As::Elided(name)) = alias;
    name_of(name.0)
}

fn windows_of<'b>(arm: &'b OneSelect<'b>) -> &'b [ast::WindowDef<'b>] {
    if let OneSelect::Select { window_clause: Some(windows), .. } = arm { windows } else { &[] }
}

/// As SQLite names them: a second `id` becomes `id:1`. None if a `*` stands for columns that are not known.
fn column_names(arm: &Select) -> Option<Rc<[String]>> {
    let mut taken = HashSet::new();
    let name = |output: &Output| {
        let numbered = (1..).map(|number| format!("{}:{number}", output.name));
        let mut names = [output.name.clone()].into_iter().chain(numbered);
        let is_known = output.naming != Naming::Star || output.expr.column().is_some();
        names
            .find(|name| name.is_empty() || taken.insert(name.to_ascii_lowercase()))
            .filter(|_| is_known)
    };
    arm.results.iter().map(name).collect()
}
