//! A query's tree in a form that can be changed and printed without changing what a name means.
//!
//! Each source has the alias `s` and its number, each result has the alias `c` and its position,
//! and every column is qualified. Views are written out as subqueries.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use shop_sql_syntax::{
    RelationSchema, SqlPrinter, resolve_query,
    token::tokens,
    tree::{
        Expr, ExprKind, JoinKind, QueryId, QueryRole, QueryTree, ResolvedQuery, ResultNaming,
        RowSource, SourceId, TableName, WrittenName,
    },
};

use crate::{
    editing::{children_mut, expressions_mut},
    session::Session,
    steps::alias_of,
};

/// A statement with more subqueries than this runs as written.
const MAX_QUERIES: usize = 200;
/// The words that a tree does not keep, and with which a query's author has chosen its plan.
const WORDS_THAT_CHOOSE_A_PLAN: [&str; 2] = ["INDEXED", "MATERIALIZED"];
/// The functions whose result depends on how often they are called, or that change how their
/// argument compares.
const UNPLANNED_FUNCTIONS: [&str; 5] = ["random", "randomblob", "likely", "unlikely", "likelihood"];

/// A query that is being rewritten.
pub struct Draft {
    pub tree: QueryTree,
    /// The name that the query's author would know for each source, by the source's number.
    pub written_names: Vec<String>,
    /// The SQL that is printed in place of some sources.
    pub replaced_sources: Vec<(SourceId, String)>,
    /// The declared type and collation of each column of the sources that are tables of groups.
    pub group_columns: HashMap<SourceId, Vec<DeclaredColumn>>,
    /// The tables that are read through a private index.
    pub indexed_sources: BTreeSet<SourceId>,
    /// The `WITH` clauses that are used more than once. They are printed as `WITH` clauses again,
    /// so that SQLite still computes each once.
    pub shared_queries: BTreeSet<QueryId>,
}

/// What a column's definition says about how its values compare.
#[derive(Clone, PartialEq)]
pub struct DeclaredColumn {
    /// `INTEGER`, `REAL`, `NUMERIC`, `TEXT` or `BLOB`.
    pub affinity: &'static str,
    pub collation: Collation,
}

/// One of SQLite's built-in collations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collation {
    Binary,
    NoCase,
    RTrim,
}

impl Draft {
    /// Makes a draft of the query `sql`, unless its tree could mean something else than the query.
    pub fn from_query(session: &Session, sql: &str) -> Option<Self> {
        let chooses_its_plan = |text: &str| {
            tokens(text).any(|token| WORDS_THAT_CHOOSE_A_PLAN.iter().any(|word| token.is(word)))
        };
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
        if !is_faithful(&tree) || !tree.sources.iter().all(is_stored_or_called) {
            return None;
        }
        // In UTF-16, texts sort in another order than their UTF-8 forms, which Rust is given.
        if session.sample_integers("SELECT length(CAST('a' AS BLOB))")? != [1] {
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
            group_columns: HashMap::new(),
            indexed_sources: BTreeSet::new(),
            shared_queries: BTreeSet::new(),
        };
        draft.share_repeated_with_clauses();
        draft.rename_everything();
        Some(draft)
    }

    /// Makes all uses of one `WITH` clause refer to one query. The tree has a copy for each use.
    fn share_repeated_with_clauses(&mut self) {
        let mut query_by_sql: HashMap<String, QueryId> = HashMap::new();
        for id in 0..self.tree.sources.len() {
            let source = &self.tree.sources[id];
            let Some(query) = source.query.filter(|_| source.is_with_clause) else { continue };
            if self.is_correlated(query) {
                continue;
            }
            let sql = self.printer().query_sql(&self.tree.queries[query]);
            self.tree.sources[id].query = Some(*query_by_sql.entry(sql).or_insert(query));
        }
        let mut uses: BTreeMap<QueryId, Vec<SourceId>> = BTreeMap::new();
        for query in self.queries_in_use() {
            for join in self.tree.queries[query].arms.iter().flat_map(|arm| &arm.from) {
                if let Some(read) = self.tree.sources[join.source].query {
                    uses.entry(read).or_default().push(join.source);
                }
            }
        }
        for (query, sources) in uses.into_iter().filter(|(_, sources)| sources.len() > 1) {
            self.shared_queries.insert(query);
            for source in sources {
                self.replaced_sources.push((source, with_clause_name(query)));
            }
        }
    }

    /// Gives each source and each result its alias, and qualifies every column.
    fn rename_everything(&mut self) {
        let mut column_names = Vec::new();
        for (id, source) in self.tree.sources.iter_mut().enumerate() {
            source.name = alias_of(id);
            if source.query.is_some() {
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

    /// Lists the queries that the statement reaches, each after the queries inside it.
    pub fn queries_in_use(&self) -> BTreeSet<QueryId> {
        let mut in_use = BTreeSet::from([self.root_id()]);
        for (id, query) in self.tree.queries.iter().enumerate().rev() {
            if !in_use.contains(&id) {
                continue;
            }
            let nodes = self.tree.expressions(query).flat_map(Expr::subexpressions);
            in_use.extend(nodes.filter_map(Expr::subquery));
            let joins = query.arms.iter().flat_map(|arm| &arm.from);
            in_use.extend(joins.filter_map(|join| self.tree.sources[join.source].query));
        }
        in_use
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

    pub fn printer(&self) -> SqlPrinter<'_> {
        SqlPrinter { replaced_sources: &self.replaced_sources, ..SqlPrinter::new(&self.tree) }
    }

    /// Writes a `WHERE` clause with a space before it, or nothing if there are no conditions.
    pub fn where_sql<'a>(&self, conditions: impl IntoIterator<Item = &'a Expr>) -> String {
        let printer = self.printer();
        let all: Vec<String> = conditions.into_iter().map(|part| printer.operand(part)).collect();
        if all.is_empty() { String::new() } else { format!(" WHERE {}", all.join(" AND ")) }
    }

    /// Makes a statement of a query that has been printed from this draft, by putting the shared
    /// `WITH` clauses before it.
    pub fn statement_around(&self, query_sql: &str) -> String {
        let mut clauses = Vec::new();
        for &query in &self.shared_queries {
            let sql = self.printer().query_sql(&self.tree.queries[query]);
            clauses.push(format!("{} AS ({sql})", with_clause_name(query)));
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

/// Returns the alias of the result, or the name of the column of groups, at this position.
pub fn result_name(position: usize) -> String {
    format!("c{position}")
}

fn with_clause_name(query: QueryId) -> String {
    format!("shop_sql_with_{query}")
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

/// Returns whether the tree, when it is printed, is sure to mean what the query meant.
fn is_faithful(tree: &QueryTree) -> bool {
    if tree.is_approximate || tree.queries.len() > MAX_QUERIES {
        return false;
    }
    let is_unknown_or_recursive = |source: &RowSource| {
        source.columns.is_none() || source.table.is_none() && source.query.is_none()
    };
    if tree.sources.iter().any(is_unknown_or_recursive) {
        return false;
    }
    let is_unplanned = |node: &Expr| match &node.op {
        ExprKind::Unknown(_) => true,
        ExprKind::Column(column) => {
            column.position.is_none() && tree.sources[column.source].query.is_some()
        }
        _ => node.is_call_of(&UNPLANNED_FUNCTIONS),
    };
    !tree.all_subexpressions().any(is_unplanned)
        && tree.queries.iter().all(|query| is_faithful_query(tree, query))
}

fn is_faithful_query(tree: &QueryTree, query: &ResolvedQuery) -> bool {
    let has_plain_joins = query
        .arms
        .iter()
        .flat_map(|arm| &arm.from)
        .all(|join| matches!(join.kind, JoinKind::Inner | JoinKind::Cross | JoinKind::Left));
    // The rows of `a EXCEPT VALUES (1), (2)` would be printed as `a EXCEPT … UNION ALL …`.
    let may_regroup_values = query.arms.windows(2).any(|pair| {
        pair[0].from.is_empty()
            && pair[1].from.is_empty()
            && !matches!(pair[0].operator, "" | "UNION ALL")
    });
    // An aggregate of an outer query's columns belongs to that outer query.
    let has_outer_aggregate = tree
        .expressions(query)
        .flat_map(Expr::subexpressions)
        .filter(|node| node.is_aggregate())
        .any(|aggregate| {
            let columns = tree.columns_within(aggregate);
            !columns.is_empty()
                && columns.iter().all(|column| !query.sources.contains(&column.source))
        });
    has_plain_joins && !may_regroup_values && !has_outer_aggregate
}
