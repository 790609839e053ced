//! The tree of a resolved query, in which each name is linked to what it refers to.
//!
//! # Terms
//!
//! - A **query** is the statement itself, a subquery, one use of a `WITH` clause, or one use of an
//!   expanded view. Each use is a query of its own, as it is to SQLite.
//! - An **arm** is one `SELECT` of a query. A compound such as `a UNION b` has several, and a
//!   `VALUES` list has one for each row.
//! - A **source** is one entry of a `FROM` clause: a table, a view, a table-valued function, a
//!   subquery or a `WITH` clause.
//! - A **result** is one column of an arm's output.
//! - A view is **expanded** if the caller gave its definition, so that the tree holds its query.
//!   Otherwise the view is a source like a table.
//!
//! # What always holds
//!
//! 1. Queries and sources are kept in two flat lists, and refer to each other by position.
//! 2. A query comes after all the queries inside it, so the statement's own is the last.
//! 3. The sources of a query and of its subqueries are next to each other in their list.
//! 4. Shorthands are spelt out. `NOT IN` and the like are a `NOT` around the plain form, `IN table`
//!    is `IN (SELECT * FROM table)`, a `*` is its columns, and `USING` and `NATURAL` are the
//!    equalities that they stand for.
//!
//! # An example
//!
//! ```text
//! SELECT n FROM (SELECT name AS n FROM customers) c
//!
//! sources[0]  the table customers
//! queries[0]  one arm, from source 0. Its result n is the column name of source 0
//! sources[1]  c, which stands for query 0
//! queries[1]  one arm, from source 1. Its result is column 0 of source 1
//! ```
//!
//! `origin_column` follows that last result back to `customers.name`.

use std::{ops::Range, rc::Rc};

use crate::functions::find_function;

/// The position of a row source, such as a table in `FROM`, in a tree's list of sources.
pub type SourceId = usize;
/// The position of a query or subquery in a tree's list of queries.
pub type QueryId = usize;

/// A parsed `SELECT` statement in which each name is linked to what it refers to.
#[derive(Debug, Default)]
pub struct QueryTree {
    /// The statement's query and all its subqueries. Each comes after the queries inside it, so the
    /// last is the statement's own.
    pub queries: Vec<ResolvedQuery>,
    /// The entries of all the `FROM` clauses, in the statement and in its subqueries.
    pub sources: Vec<RowSource>,
    /// Whether the statement has a join in parentheses with an alias, `USING` or `NATURAL`. The
    /// tree then has the right tables, but may link a name to the wrong column.
    pub is_approximate: bool,
    /// The sources whose rowid a name in the statement refers to, or would refer to if the source
    /// had a rowid.
    pub rowid_candidates: Vec<RowidCandidate>,
}

/// A source that was searched for a rowid name such as `oid`, in a query where no source has a
/// column of that name.
#[derive(Debug)]
pub struct RowidCandidate {
    /// The source that was searched for the rowid name.
    pub source: SourceId,
    /// The rowid name as the statement spells it: `rowid`, `_rowid_` or `oid`.
    pub name: String,
}

/// One query in a tree: the statement itself, a subquery, or one use of a `WITH` clause or a view.
#[derive(Debug)]
pub struct ResolvedQuery {
    /// How the statement uses this query.
    pub role: QueryRole,
    /// The query's `SELECT`s. A compound query such as `a UNION b` has several, and a `VALUES` list
    /// has one for each row.
    pub arms: Vec<SelectArm>,
    /// The terms of the query's `ORDER BY` clause.
    pub order: Vec<SortTerm>,
    /// The expression after `LIMIT` and then the one after `OFFSET`, as far as the query has them.
    pub limit: Vec<Expr>,
    /// The sources that this query and its subqueries read. A column of any other source belongs to
    /// an outer query.
    pub sources: Range<SourceId>,
    /// Whether the query is written in a view's definition, and not in the statement itself.
    pub is_in_view: bool,
}

/// How a statement uses one of its queries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueryRole {
    /// The query is the statement itself.
    Statement,
    /// The query is read like a table: it is a subquery in `FROM`, a `WITH` clause or a view.
    Table,
    /// The query is a `WITH` clause with a list that names its columns by position, as in `WITH
    /// t(a, b)`.
    RenamedTable,
    /// The query follows `EXISTS`, so the values of its results do not matter.
    Exists,
    /// The query gives values to an expression: it follows `IN`, or is a scalar subquery.
    Values,
}

/// One `SELECT` of a query with its clauses, or one row of a `VALUES` list.
#[derive(Clone, Debug, Default)]
pub struct SelectArm {
    /// The compound operator before this `SELECT`, such as `UNION ALL`. The text is empty for a
    /// query's first `SELECT`.
    pub operator: &'static str,
    /// The row's position in its list, if this is a row of a `VALUES` list.
    pub values_row: Option<usize>,
    /// Whether this is a `SELECT DISTINCT`.
    pub is_distinct: bool,
    /// The result columns, with each `*` replaced by the columns that it stands for.
    pub results: Vec<ResultColumn>,
    /// The entries of the `FROM` clause, in order.
    pub from: Vec<JoinedSource>,
    /// The condition of the `WHERE` clause.
    pub filter: Option<Expr>,
    /// The terms of the `GROUP BY` clause.
    pub groups: Vec<Expr>,
    /// The condition of the `HAVING` clause.
    pub having: Option<Expr>,
}

/// One result column of a `SELECT`.
#[derive(Clone, Debug)]
pub struct ResultColumn {
    /// The expression that computes the result column.
    pub expr: Expr,
    /// The result's alias, or else the name of the column that it selects. The text is empty for
    /// any other expression in a `SELECT`.
    pub name: String,
    /// Where the result column's name comes from.
    pub naming: ResultNaming,
}

/// Where the name of a result column comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResultNaming {
    /// The result has an alias, as in `total AS revenue`.
    Alias,
    /// The result is one of the columns that a `*` stands for, and has that column's name.
    Star,
    /// The result has no alias, so SQLite names it after its column or its text.
    Implied,
}

/// One entry of a `FROM` clause, and how it is joined to the entries before it.
#[derive(Clone, Debug)]
pub struct JoinedSource {
    /// The table, view, function or subquery that this entry of `FROM` reads.
    pub source: SourceId,
    /// The kind of join between this source and the earlier ones.
    pub kind: JoinKind,
    /// The join's condition: its `ON` clause, or the equalities that `USING` or `NATURAL` stands
    /// for.
    pub on: Option<Expr>,
    /// The positions of this source's columns that `USING` or `NATURAL` merges with an earlier
    /// source's.
    pub merged_columns: Vec<usize>,
    /// Whether this is a `NATURAL` join.
    pub is_natural: bool,
}

/// How an entry of a `FROM` clause is joined to the entries before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    /// A plain `JOIN`. The first source of a `FROM` clause, and a source after a comma, count as
    /// this too.
    Inner,
    /// A `CROSS JOIN`.
    Cross,
    /// A `LEFT JOIN`.
    Left,
    /// A `RIGHT JOIN`.
    Right,
    /// A `FULL JOIN`.
    Full,
    /// The source is in a parenthesized group of joins that involves an outer join. The tree does
    /// not keep the nesting of such a group.
    Nested,
}

/// Something that a `FROM` clause reads rows from: a table, a view, a table-valued function, a
/// subquery or a `WITH` clause.
#[derive(Debug, Default)]
pub struct RowSource {
    /// The name that qualifies the source's columns: its alias, or else its own name.
    pub name: String,
    /// The table, view or function that the source names. A subquery and a `WITH` clause have none.
    pub table: Option<TableName>,
    /// The query that gives the source's rows. A table has none, nor has a view that is not
    /// expanded, or a recursive `WITH` clause where it refers to itself.
    pub query: Option<QueryId>,
    /// The arguments, if the source is a call of a table-valued function.
    pub arguments: Option<Vec<Expr>>,
    /// The names of the columns that `SELECT *` gives from the source, if they are known.
    pub columns: Option<Rc<[String]>>,
    /// Whether the source refers to a `WITH` clause.
    pub is_with_clause: bool,
    /// `Some(true)` if the source's `WITH` clause says `MATERIALIZED`, `Some(false)` if it says `NOT
    /// MATERIALIZED`, and otherwise `None`.
    pub is_materialized: Option<bool>,
    /// Whether the source is written in a view's definition, and not in the statement itself.
    pub is_in_view: bool,
}

/// The name of a table, a view or a table-valued function, without quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    /// The database that qualifies the table's name, such as `crm` in `crm.people`.
    pub database: Option<String>,
    /// The table's own name, such as `people` in `crm.people`.
    pub name: String,
}

/// One term of an `ORDER BY` clause.
#[derive(Clone, Debug, PartialEq)]
pub struct SortTerm {
    /// The expression that the rows are sorted by.
    pub expr: Expr,
    /// Whether the term says `DESC`.
    pub descending: bool,
    /// `Some(true)` for `NULLS FIRST`, `Some(false)` for `NULLS LAST`, and `None` if the term says
    /// neither.
    pub nulls_first: Option<bool>,
}

/// A SQL expression: an operation and its operands.
#[derive(Clone, Debug)]
pub struct Expr {
    /// The kind of the expression, such as a column, a literal or an operator.
    pub op: ExprKind,
    /// The operands of the operator, or the arguments of the function call.
    pub args: Vec<Expr>,
    /// Whether the statement has parentheses directly around the expression. They show what its
    /// author meant, and do not count when two expressions are compared.
    pub is_parenthesized: bool,
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.op == other.op && self.args == other.args
    }
}

/// The kind of a SQL expression. The operands are in the expression's `args`.
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// A column of one of the tree's sources.
    Column(ColumnRef),
    /// A name that matches no known column. SQLite takes such a name for a string, or reports an
    /// error.
    Unknown(WrittenName),
    /// A reference to one of the query's result columns, by its alias or its number. The only
    /// operand is a copy of that result's expression.
    Result {
        /// The position of the result column, counted from 0.
        at: usize,
        /// Whether the result column is referred to by its number, as in `ORDER BY 2`.
        is_number: bool,
    },
    /// The literal `NULL`.
    Null,
    /// The literal `TRUE` or `FALSE`.
    Truth(bool),
    /// A numeric literal, as it is written.
    Number(String),
    /// A string literal's value, without its quotes.
    Text(String),
    /// A BLOB literal, or a keyword such as `CURRENT_DATE`, as it is written.
    Literal(String),
    /// A placeholder such as `:tenant`, with its leading `:`.
    Variable(String),
    /// A function call. The operands are the function's arguments.
    Call(Box<FunctionCall>),
    /// A unary operator: `NOT`, `-`, `+` or `~`.
    Prefix(&'static str),
    /// A binary operator in its usual spelling, such as `<>` or `IS NOT`. A third operand is the
    /// `ESCAPE` of a `LIKE`.
    Infix(&'static str),
    /// `a BETWEEN b AND c`, with those three operands.
    Between,
    /// `a IN (b, c, …)`. The first operand is looked for among the others.
    InList,
    /// `a IN (SELECT …)`. The only operand is looked for among the rows of this subquery.
    InQuery(QueryId),
    /// `EXISTS (SELECT …)`, with this subquery.
    Exists(QueryId),
    /// A subquery that is used as a value.
    Scalar(QueryId),
    /// A `CASE` expression. The operands are the base if there is one, then each `WHEN` followed by
    /// its `THEN`, and last the `ELSE` if there is one.
    Case {
        /// Whether an expression stands between `CASE` and the first `WHEN`.
        has_base: bool,
    },
    /// A `CAST` of the operand to this type.
    Cast(String),
    /// A `COLLATE` that gives the operand this collation.
    Collate(String),
    /// A row value such as `(a, b)`.
    Row,
}

/// A reference in an expression to a column of one of the tree's sources.
#[derive(Clone, Debug)]
pub struct ColumnRef {
    /// The source that the column belongs to.
    pub source: SourceId,
    /// The column's position among its source's columns. A rowid has none, nor has a virtual
    /// table's hidden column, which `*` leaves out.
    pub position: Option<usize>,
    /// The column's name as the statement writes it.
    pub written: WrittenName,
}

/// A column's name as a statement writes it, but without quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenName {
    /// The table or alias before the column's name, such as `o` in `o.total`.
    pub qualifier: Option<String>,
    /// The column's own name, such as `total` in `o.total`.
    pub name: String,
}

/// A call of a SQL function, apart from its arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FunctionCall {
    /// The function's name, in lower case.
    pub name: String,
    /// Whether the call says `DISTINCT`, as in `count(DISTINCT x)`.
    pub is_distinct: bool,
    /// The `ORDER BY` terms inside the call's parentheses, as in `group_concat(x ORDER BY y)`.
    pub order: Vec<SortTerm>,
    /// The condition of the call's `FILTER (WHERE …)` clause.
    pub filter: Option<Expr>,
    /// The call's `OVER` clause, if it is a call of a window function.
    pub window: Option<WindowClause>,
}

/// The `OVER` clause of a window function's call, with any named window filled in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WindowClause {
    /// The terms of the window's `PARTITION BY`.
    pub partition: Vec<Expr>,
    /// The terms of the window's `ORDER BY`.
    pub order: Vec<SortTerm>,
    /// The SQL of the window's frame, such as `ROWS 3 PRECEDING`. The text is empty if the window
    /// gives none.
    pub frame: String,
}

/// Two references are equal if they mean the same column, however each is written.
impl PartialEq for ColumnRef {
    fn eq(&self, other: &Self) -> bool {
        (self.source, self.position) == (other.source, other.position)
            && (self.position.is_some()
                || self.written.name.eq_ignore_ascii_case(&other.written.name))
    }
}

impl QueryTree {
    /// The statement's own query, which holds all the others.
    pub fn root(&self) -> &ResolvedQuery {
        self.queries.last().expect("a tree has its statement")
    }

    /// The tables, views and table-valued functions that the statement itself names.
    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.sources
            .iter()
            .filter(|source| !source.is_in_view)
            .filter_map(|source| source.table.as_ref())
    }

    /// Every expression in every query of the tree, with all its subexpressions.
    pub fn all_subexpressions(&self) -> impl Iterator<Item = &Expr> {
        self.queries.iter().flat_map(|query| self.expressions(query)).flat_map(Expr::subexpressions)
    }

    /// The top-level expressions of a query's results and clauses. Those of its subqueries are left
    /// out.
    pub fn expressions<'a>(&'a self, query: &'a ResolvedQuery) -> impl Iterator<Item = &'a Expr> {
        let results = query.arms.iter().flat_map(|arm| &arm.results).map(|output| &output.expr);
        results.chain(self.clause_expressions(query))
    }

    /// The top-level expressions of a query's clauses, from `FROM` to `LIMIT`. Its results and the
    /// expressions of its subqueries are left out.
    pub fn clause_expressions<'a>(
        &'a self,
        query: &'a ResolvedQuery,
    ) -> impl Iterator<Item = &'a Expr> {
        let mut expressions: Vec<&Expr> = Vec::new();
        for arm in &query.arms {
            for join in &arm.from {
                expressions.extend(self.sources[join.source].arguments.iter().flatten());
                expressions.extend(&join.on);
            }
            expressions.extend(&arm.filter);
            expressions.extend(&arm.groups);
            expressions.extend(&arm.having);
        }
        expressions.extend(query.order.iter().map(|term| &term.expr));
        expressions.extend(&query.limit);
        expressions.into_iter()
    }

    /// The columns that `expr` reads directly, and those that its subqueries read from outside
    /// themselves.
    pub fn columns_within<'a>(&'a self, expr: &'a Expr) -> Vec<&'a ColumnRef> {
        let inner = expr
            .subexpressions()
            .filter_map(Expr::subquery)
            .flat_map(|query| self.outer_columns(&self.queries[query]));
        expr.columns().chain(inner).collect()
    }

    /// The columns of outer queries that `query` reads, which make it a correlated subquery.
    pub fn outer_columns<'a>(&'a self, query: &'a ResolvedQuery) -> Vec<&'a ColumnRef> {
        let mut columns = Vec::new();
        for expr in self.expressions(query) {
            columns.extend(self.columns_within(expr));
        }
        for join in query.arms.iter().flat_map(|arm| &arm.from) {
            if let Some(subquery) = self.sources[join.source].query {
                columns.extend(self.outer_columns(&self.queries[subquery]));
            }
        }
        columns.retain(|column| !query.sources.contains(&column.source));
        columns
    }

    /// The results that give a column of a subquery, a `WITH` clause or an expanded view its
    /// values: one from each `SELECT` of that query. A table's column has none.
    pub fn results_behind(
        &self,
        column: &ColumnRef,
    ) -> impl Iterator<Item = &ResultColumn> + use<'_> {
        let arms: &[SelectArm] = match self.sources[column.source].query {
            Some(query) => &self.queries[query].arms,
            None => &[],
        };
        let position = column.position;
        arms.iter().filter_map(move |arm| arm.results.get(position?))
    }

    /// The table and column whose value `expr` passes on unchanged, through any number of
    /// subqueries and expanded views. A computed value has none, nor has a column of a compound
    /// query.
    pub fn origin_column<'a>(
        &'a self,
        mut expr: &'a Expr,
    ) -> Option<(&'a TableName, &'a ColumnRef)> {
        loop {
            let column = expr.as_column()?;
            let source = &self.sources[column.source];
            match source.query.map(|query| &self.queries[query].arms[..]) {
                None => return Some((source.table.as_ref()?, column)),
                Some([only]) => expr = &only.results.get(column.position?)?.expr,
                Some(_) => return None,
            }
        }
    }

    /// A column's name as its source declares it, which may differ in letter case from how the
    /// statement writes it.
    pub fn declared_name<'a>(&'a self, column: &'a ColumnRef) -> &'a str {
        let declared = self.sources[column.source].columns.as_deref().zip(column.position);
        declared.map_or(&column.written.name, |(columns, at)| &columns[at])
    }
}

impl Expr {
    /// Makes an expression of the kind `op` with the operands `args`.
    pub fn new(op: ExprKind, args: impl Into<Vec<Self>>) -> Self {
        Self { op, args: args.into(), is_parenthesized: false }
    }

    /// The expression's direct subexpressions: its operands and, for a function call, the
    /// expressions in the call's `FILTER`, `ORDER BY` and `OVER` clauses.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let mut in_clauses: Vec<&Self> = Vec::new();
        if let Some(call) = self.as_call() {
            in_clauses.extend(&call.filter);
            if let Some(window) = &call.window {
                in_clauses.extend(&window.partition);
            }
            in_clauses.extend(call.order.iter().map(|term| &term.expr));
            if let Some(window) = &call.window {
                in_clauses.extend(window.order.iter().map(|term| &term.expr));
            }
        }
        self.args.iter().chain(in_clauses)
    }

    /// The expression itself and its subexpressions at every depth, but not those inside its
    /// subqueries.
    pub fn subexpressions(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let expr = pending.pop()?;
            pending.extend(expr.children());
            Some(expr)
        })
    }

    /// The column references in the expression at every depth, but not those inside its subqueries.
    pub fn columns(&self) -> impl Iterator<Item = &ColumnRef> {
        self.subexpressions().filter_map(|node| {
            if let ExprKind::Column(column) = &node.op { Some(column) } else { None }
        })
    }

    /// For a reference to a result column by alias or number, the result's expression. Any other
    /// expression is returned as it is.
    pub fn without_alias(&self) -> &Self {
        if let ExprKind::Result { .. } = self.op { &self.args[0] } else { self }
    }

    /// The expression without any `COLLATE` or unary `+` around it, and with a reference to a
    /// result column replaced by that result's expression.
    pub fn without_wrappers(&self) -> &Self {
        match self.op {
            ExprKind::Result { .. } | ExprKind::Collate(_) | ExprKind::Prefix("+") => {
                self.args[0].without_wrappers()
            }
            _ => self,
        }
    }

    /// The column that the expression consists of, either directly or through a result's alias or
    /// number.
    pub fn as_column(&self) -> Option<&ColumnRef> {
        if let ExprKind::Column(column) = &self.without_alias().op { Some(column) } else { None }
    }

    /// The function call that the expression consists of, if it is a call.
    pub fn as_call(&self) -> Option<&FunctionCall> {
        if let ExprKind::Call(call) = &self.op { Some(call) } else { None }
    }

    /// Whether the expression is a call of one of the functions in `names`, which are in lower
    /// case.
    pub fn is_call_of(&self, names: &[&str]) -> bool {
        self.as_call().is_some_and(|call| names.contains(&call.name.as_str()))
    }

    /// The subquery of an `IN (SELECT …)`, an `EXISTS` or a scalar subquery. Other expressions have
    /// none.
    pub fn subquery(&self) -> Option<QueryId> {
        if let ExprKind::InQuery(query) | ExprKind::Exists(query) | ExprKind::Scalar(query) =
            self.op
        {
            Some(query)
        } else {
            None
        }
    }

    /// Whether the expression compares its first operand with the other operands, or with the rows
    /// of its subquery. A comparison with a literal `NULL` on the right does not count.
    pub fn is_comparison(&self) -> bool {
        match self.op {
            ExprKind::Between | ExprKind::InList | ExprKind::InQuery(_) => true,
            ExprKind::Infix("=" | "<>" | "<" | "<=" | ">" | ">=" | "IS" | "IS NOT") => {
                self.args[1].op != ExprKind::Null
            }
            _ => false,
        }
    }

    /// Splits the expression at one binary operator: for `AND`, `a AND b AND c` gives `a`, `b` and
    /// `c`. An expression of any other kind gives just itself.
    pub fn split_at_operator(&self, operator: &str) -> Vec<&Self> {
        match self.op {
            ExprKind::Infix(own) if own == operator => {
                self.args.iter().flat_map(|part| part.split_at_operator(operator)).collect()
            }
            _ => vec![self],
        }
    }

    /// Whether the expression calls an aggregate function, such as `sum(x)`, without `OVER`.
    pub fn is_aggregate(&self) -> bool {
        let Some(call) = self.as_call() else { return false };
        let is_scalar_form = self.is_call_of(&["min", "max"]) && self.args.len() != 1;
        if call.window.is_some() || is_scalar_form {
            return false;
        }
        find_function(&call.name).is_some_and(|function| function.is_aggregate)
    }
}

impl SelectArm {
    /// The conditions of the `ON` and `WHERE` clauses of this `SELECT`, split at each `AND`.
    pub fn conditions(&self) -> impl Iterator<Item = &Expr> {
        self.from
            .iter()
            .flat_map(|join| &join.on)
            .chain(&self.filter)
            .flat_map(|all| all.split_at_operator("AND"))
    }

    /// Whether this `SELECT` aggregates rows: it has `GROUP BY`, or a result that calls an
    /// aggregate function.
    pub fn is_grouped(&self) -> bool {
        !self.groups.is_empty()
            || self
                .results
                .iter()
                .flat_map(|output| output.expr.subexpressions())
                .any(Expr::is_aggregate)
    }
}
