//! A query's tree in a form that can be changed and printed without changing what a name means.
//!
//! Each source has the alias `s` and its number, each result is named as a column of `VALUES` is,
//! and every column is qualified. Views are written out as subqueries.
//!
//! A tree can misread a query, and a printer can miswrite one. So there is a draft only if SQLite
//! compiles it, before any change, into the same program as the query.

mod rewritable;
mod with_clauses;

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use shop_sql_syntax::{
    RelationSchema, SqlPrinter, SubqueryWrapper,
    names::quote_name,
    resolve_query,
    token::tokens,
    tree::{
        Expr, ExprKind, QueryId, QueryRole, QueryTree, ResultNaming, RowSource, SourceId,
        TableName, WrittenName,
    },
};

use self::{
    rewritable::is_rewritable,
    with_clauses::{WithClause, find_with_clauses, with_clause_name},
};
use crate::{
    editing::{children_mut, expressions_mut},
    session::Session,
    steps::alias_of,
};

/// A query that is being rewritten.
pub struct Draft {
    /// The query's tree, with the changes so far.
    pub tree: QueryTree,
    /// The name that the query's author would know for each source, by the source's number.
    pub written_names: Vec<String>,
    /// The SQL that is printed in place of some sources.
    pub replaced_sources: Vec<(SourceId, String)>,
    /// The SQL that is printed around the subqueries whose results are cached.
    pub wrapped_subqueries: Vec<SubqueryWrapper>,
    /// The columns of each source that has become a temporary table.
    pub temporary_columns: HashMap<SourceId, Vec<TemporaryColumn>>,
    /// The tables whose rowids are looked up in a private index. SQLite may use no other index of theirs.
    pub indexed_sources: Vec<SourceId>,
    /// The queries that are printed as `WITH` clauses. Any other `WITH` clause becomes a subquery.
    pub with_clauses: BTreeMap<QueryId, WithClause>,
}

/// A column of a temporary table.
#[derive(Clone)]
pub struct TemporaryColumn {
    pub name: String,
    pub declared: DeclaredColumn,
}

/// What a column's definition says about how its values compare.
#[derive(Clone, Copy, PartialEq)]
pub struct DeclaredColumn {
    /// `INTEGER`, `REAL`, `NUMERIC`, `TEXT` or `BLOB`.
    pub affinity: &'static str,
    pub collation: Collation,
}

impl TemporaryColumn {
    /// Writes the column's definition, as in `CREATE TABLE`.
    pub fn definition_sql(&self) -> String {
        let DeclaredColumn { affinity, collation } = self.declared;
        format!("{} {affinity} COLLATE {}", quote_name(&self.name), collation.name())
    }
}

/// One of SQLite's built-in collations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collation {
    Binary,
    NoCase,
    RTrim,
}

impl Collation {
    /// Returns the built-in collation with this name.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Binary, Self::NoCase, Self::RTrim]
            .into_iter()
            .find(|collation| collation.name().eq_ignore_ascii_case(name))
    }

    /// Returns the collation's name in SQL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "BINARY",
            Self::NoCase => "NOCASE",
            Self::RTrim => "RTRIM",
        }
    }
}

impl Draft {
    /// Makes a draft of the query `sql`, unless its tree could mean something else than the query.
    pub fn from_query(session: &Session, sql: &str) -> Option<Self> {
        // A tree does not keep `INDEXED BY` and `NOT INDEXED`, by which a query's author chooses its plan.
        let chooses_its_plan = |text: &str| tokens(text).any(|token| token.is("INDEXED"));
        let find_relation = |name: &TableName| match session.database.find_relation(name) {
            Some(view) if view.view_query.as_deref().is_some_and(chooses_its_plan) => None,
            Some(relation) => Some(relation),
            None => RelationSchema::of_table_function(&name.name).map(Rc::new),
        };
        if chooses_its_plan(sql) || sql.to_ascii_lowercase().contains("shop_sql_") {
            return None;
        }
        let tree = resolve_query(sql, &find_relation).ok()?;
        // A stored virtual table can have the name of a table-valued function.
        let is_stored_or_called = |source: &RowSource| match (&source.table, &source.arguments) {
            (Some(name), None) => session.database.find_relation(name).is_some(),
            _ => true,
        };
        if !is_rewritable(&tree) || !tree.sources.iter().all(is_stored_or_called) {
            return None;
        }
        // In UTF-16, texts sort in another order than their UTF-8 forms, which Rust is given.
        if !session.is_utf8() {
            return None;
        }
        let written_name = |source: &RowSource| match source.name.as_str() {
            "" => "(subquery)".to_owned(),
            name => name.to_owned(),
        };
        let mut draft = Self {
            written_names: tree.sources.iter().map(written_name).collect(),
            tree,
            replaced_sources: Vec::new(),
            wrapped_subqueries: Vec::new(),
            temporary_columns: HashMap::new(),
            indexed_sources: Vec::new(),
            with_clauses: BTreeMap::new(),
        };
        (draft.with_clauses, draft.replaced_sources) = find_with_clauses(&mut draft.tree)?;
        draft.rename_everything();
        if !session.database.have_same_program(sql, &draft.whole_statement())? {
            return None;
        }
        draft.drop_unused_results_of_exists();
        Some(draft)
    }

    /// Turns `EXISTS (SELECT * …)` into `EXISTS (SELECT 1 …)`, so that no plan keeps those columns.
    fn drop_unused_results_of_exists(&mut self) {
        for query in &mut self.tree.queries {
            let [arm] = &mut query.arms[..] else { continue };
            let has_unused_results = query.role == QueryRole::Exists
                && query.order.is_empty()
                && !arm.is_distinct
                && !arm.is_grouped()
                && arm.results.iter().all(|result| result.expr.as_column().is_some());
            if has_unused_results {
                arm.results.truncate(1);
                arm.results[0].expr = Expr::new(ExprKind::Number("1".into()), []);
            }
        }
    }

    /// Gives each source and each result its alias, and qualifies every column.
    fn rename_everything(&mut self) {
        let mut column_names = Vec::new();
        for (id, source) in self.tree.sources.iter_mut().enumerate() {
            source.name = alias_of(id);
            if source.query.is_some() || source.is_with_clause {
                source.table = None;
                let count = source.columns.as_ref().map_or(0, |columns| columns.len());
                source.columns = Some((0..count).map(result_name).collect());
            }
            column_names.push(source.columns.clone().unwrap_or_default());
        }
        for source in &mut self.tree.sources {
            for argument in source.arguments.iter_mut().flatten() {
                rename_columns(argument, &column_names);
            }
        }
        for query in &mut self.tree.queries {
            if query.role == QueryRole::RenamedTable {
                query.role = QueryRole::Table;
            }
            for expr in expressions_mut(query) {
                rename_columns(expr, &column_names);
            }
            for arm in &mut query.arms {
                for join in &mut arm.from {
                    join.is_natural = false;
                }
                for (position, result) in arm.results.iter_mut().enumerate() {
                    result.name = result_name(position);
                    result.naming = ResultNaming::Alias;
                }
            }
        }
    }

    /// Returns the number of the statement's own query.
    pub fn root_id(&self) -> QueryId {
        self.tree.queries.len() - 1
    }

    /// Returns whether a query reads a column of a query around it.
    pub fn is_correlated(&self, query: QueryId) -> bool {
        !self.tree.outer_columns(&self.tree.queries[query]).is_empty()
    }

    /// Returns the name and the columns of a source that is a stored table.
    pub fn stored_table(&self, source: SourceId) -> Option<(&TableName, &[String])> {
        let source = &self.tree.sources[source];
        if source.arguments.is_some() {
            return None;
        }
        Some((source.table.as_ref()?, source.columns.as_deref()?))
    }

    /// Makes a source stand for the temporary table `table`, whatever it stood for before.
    pub fn replace_by_temporary_table(
        &mut self,
        source: SourceId,
        table: &str,
        columns: Vec<TemporaryColumn>,
    ) {
        self.tree.sources[source] = RowSource { name: alias_of(source), ..RowSource::default() };
        self.replaced_sources.retain(|(replaced, _)| *replaced != source);
        self.replaced_sources.push((source, table.into()));
        self.written_names[source] = table.into();
        self.temporary_columns.insert(source, columns);
    }

    /// Returns a printer that writes parts of the draft as they now stand.
    pub fn printer(&self) -> SqlPrinter<'_> {
        SqlPrinter {
            replaced_sources: &self.replaced_sources,
            wrapped_subqueries: &self.wrapped_subqueries,
            unindexed_sources: &self.indexed_sources,
            ..SqlPrinter::new(&self.tree)
        }
    }

    /// Writes a `WHERE` clause with a space before it, or nothing if there are no conditions.
    pub fn where_sql<'a>(&self, conditions: impl IntoIterator<Item = &'a Expr>) -> String {
        let printer = self.printer();
        let all: Vec<String> = conditions.into_iter().map(|part| printer.operand(part)).collect();
        if all.is_empty() { String::new() } else { format!(" WHERE {}", all.join(" AND ")) }
    }

    /// Makes a statement of a query that has been printed from this draft, by putting the draft's
    /// `WITH` clauses before it.
    pub fn statement_around(&self, query_sql: &str) -> String {
        let mut clauses = Vec::new();
        for (&query, clause) in &self.with_clauses {
            let sql = self.printer().query_sql(&self.tree.queries[query]);
            let keyword = if clause.is_materialized { "MATERIALIZED " } else { "" };
            clauses.push(format!("{} AS {keyword}({sql})", with_clause_name(query)));
        }
        if clauses.is_empty() {
            return query_sql.into();
        }
        format!("WITH {} {query_sql}", clauses.join(", "))
    }

    /// Writes the whole statement as it now stands.
    pub fn whole_statement(&self) -> String {
        self.statement_around(&self.printer().query_sql(self.tree.root()))
    }
}

/// Returns the alias of the result, or the name of the column of groups, at this position. It is the
/// name that SQLite gives to a column of a `VALUES` list, which cannot have an alias.
pub fn result_name(position: usize) -> String {
    format!("column{}", position + 1)
}

/// Qualifies each column in `expr`. `column_names` has the names of each source's columns.
fn rename_columns(expr: &mut Expr, column_names: &[Rc<[String]>]) {
    if let ExprKind::Column(column) = &mut expr.op {
        let name = match column.position {
            Some(position) => column_names[column.source][position].clone(),
            None => column.written.name.clone(),
        };
        column.written = WrittenName { qualifier: Some(alias_of(column.source)), name };
    }
    for child in children_mut(expr) {
        rename_columns(child, column_names);
    }
}
