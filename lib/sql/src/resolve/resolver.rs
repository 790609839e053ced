//! The resolver's state, the scopes of names, and what the caller tells the resolver about tables.

use std::rc::Rc;

use sqlite3_parser::{Bump, ast};

use super::parsing::{MAX_NESTING_DEPTH, ResolveError, ResolveResult};
use crate::tree::{JoinedSource, QueryTree, ResultColumn, TableName};

/// The most nodes that the resolver may make or visit for one statement. Without a bound, views and
/// `WITH` clauses that each use the previous one twice would double the work at every step.
const MAX_TREE_NODES: usize = 500_000;

/// The columns of a table or a view, as the resolver needs them to look up names.
#[derive(Debug, Default)]
pub struct RelationSchema {
    /// The names of the columns that `SELECT *` gives.
    pub columns: Rc<[String]>,
    /// The column names that a query can use but `SELECT *` leaves out: the names of the rowid, and
    /// a virtual table's hidden columns.
    pub implicit_columns: Vec<String>,
    /// A view's query, if the resolver is to expand the view into the tree.
    pub view_query: Option<String>,
}

impl RelationSchema {
    /// Returns the columns of a table-valued function, such as `json_each`, if it is a known one.
    pub fn of_table_function(name: &str) -> Option<Self> {
        let columns = match name.to_ascii_lowercase().as_str() {
            "generate_series" => "value",
            "json_each" | "json_tree" => "key value type atom id parent fullkey path",
            _ => return None,
        };
        Some(Self { columns: columns.split(' ').map(String::from).collect(), ..Self::default() })
    }
}

/// A function that gives the columns of a table or a view, or `None` if it does not know the name.
pub type SchemaLookup<'a> = &'a dyn Fn(&TableName) -> Option<Rc<RelationSchema>>;

/// A schema lookup that knows no table. It suits a caller that needs only the shape of a query and
/// the tables that the query names.
pub fn no_schema(_: &TableName) -> Option<Rc<RelationSchema>> {
    None
}

/// Builds the tree of one statement from the parser's syntax nodes, which live for `'b`.
pub(super) struct NameResolver<'a, 'b> {
    /// The tree as far as it is built.
    pub tree: QueryTree,
    /// For each of the tree's sources, what the schema lookup said about it.
    pub source_schemas: Vec<Option<Rc<RelationSchema>>>,
    /// The caller's function that gives the columns of a table or a view.
    pub schema_lookup: SchemaLookup<'a>,
    /// The memory for the syntax nodes of the statement and of the views that it reads.
    pub arena: &'b Bump,
    /// The `WITH` clauses whose queries are being resolved, the innermost last.
    pub open_with_clauses: Vec<OpenWithClause<'b>>,
    /// The views whose queries are being resolved, the innermost last.
    pub open_views: Vec<TableName>,
    /// How many expressions and queries enclose the one that is being resolved.
    nesting_depth: usize,
    /// How many nodes have been made or visited so far, to compare with `MAX_TREE_NODES`.
    node_count: usize,
}

/// A `WITH` clause whose query is being resolved, and which that query may refer to recursively.
pub(super) struct OpenWithClause<'b> {
    /// The clause's query. Its address identifies the clause.
    pub select: &'b ast::Select<'b>,
    /// The clause's column names, once its list of names or its first `SELECT` has given them.
    pub columns: Option<Rc<[String]>>,
}

/// What names can refer to at one place in a statement.
#[derive(Clone, Copy, Default)]
pub(super) struct NameScope<'s, 'b> {
    /// The entries of the `FROM` clause whose columns can be used here.
    pub from: &'s [JoinedSource],
    /// The result columns whose aliases can be used here.
    pub results: &'s [ResultColumn],
    /// The windows that the `WINDOW` clause of this `SELECT` defines.
    pub windows: &'b [ast::WindowDef<'b>],
    /// The scope of the enclosing query, which is searched for a name that this scope lacks.
    pub outer: Option<&'s NameScope<'s, 'b>>,
    /// The `WITH` clauses that a `FROM` clause can name here.
    pub with_clauses: Option<&'s WithScope<'s, 'b>>,
}

/// The clauses after one `WITH` keyword, linked to those of the enclosing queries.
pub(super) struct WithScope<'s, 'b> {
    /// The clauses that follow this `WITH` keyword.
    pub clauses: &'b [ast::CommonTableExpr<'b>],
    /// The clauses of the nearest enclosing query that has a `WITH`.
    pub outer: Option<&'s WithScope<'s, 'b>>,
}

impl<'a, 'b> NameResolver<'a, 'b> {
    /// Makes a resolver with an empty tree.
    pub fn new(schema_lookup: SchemaLookup<'a>, arena: &'b Bump) -> Self {
        Self {
            tree: QueryTree::default(),
            source_schemas: Vec::new(),
            schema_lookup,
            arena,
            open_with_clauses: Vec::new(),
            open_views: Vec::new(),
            nesting_depth: 0,
            node_count: 0,
        }
    }

    /// Runs `resolve` one level of nesting deeper, or fails if the statement is too deep or long.
    pub fn one_level_deeper<T>(
        &mut self,
        resolve: impl FnOnce(&mut Self) -> ResolveResult<T>,
    ) -> ResolveResult<T> {
        self.nesting_depth += 1;
        let result = match self.count_nodes(1) {
            Ok(()) => resolve(self),
            Err(too_large) => Err(too_large),
        };
        self.nesting_depth -= 1;
        result
    }

    /// Counts `nodes` more nodes of work, and fails if the statement is too deep or too long.
    pub fn count_nodes(&mut self, nodes: usize) -> ResolveResult<()> {
        self.node_count += nodes;
        if self.nesting_depth > MAX_NESTING_DEPTH || self.node_count > MAX_TREE_NODES {
            return Err(ResolveError("it is too deep or too long".into()));
        }
        Ok(())
    }
}
