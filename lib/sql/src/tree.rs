//! A query, with what each name in it refers to.
//!
//! Each use of a `WITH` clause or of an expanded view is a query of its own, as it is to SQLite. Negations such as
//! `NOT IN` are a `NOT` around the plain form, `IN table` is `IN (SELECT * FROM table)`, a `*` is its columns, and
//! `USING` and `NATURAL` are the equalities that they stand for.

use std::{ops::Range, rc::Rc};

pub type SourceId = usize;
pub type QueryId = usize;

#[derive(Debug, Default)]
pub struct Tree {
    /// Each after the queries inside it, so the last is the statement's own.
    pub queries: Vec<Query>,
    pub sources: Vec<Source>,
    /// It has a join in parentheses with an alias, `USING` or `NATURAL`. Its tables are right, but its columns may not be.
    pub is_approximate: bool,
    /// Each source whose rowid some name means, or would mean if the source had one.
    pub rowid_candidates: Vec<RowidCandidate>,
}

/// A source that was searched for a name such as `oid`, in a query where no source has a column of that name.
#[derive(Debug)]
pub struct RowidCandidate {
    pub source: SourceId,
    pub name: String,
}

#[derive(Debug)]
pub struct Query {
    pub role: Role,
    /// More than one for a compound query or a `VALUES` list.
    pub arms: Vec<Select>,
    pub order: Vec<Sort>,
    /// The `LIMIT`, and then the `OFFSET`.
    pub limit: Vec<Expr>,
    /// Those that it and its subqueries read. A column of any other is an outer query's.
    pub sources: Range<SourceId>,
    /// It is written in a view's definition, and not in the statement.
    pub is_in_view: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Statement,
    /// A subquery in `FROM`, a `WITH` clause or a view.
    Table,
    /// The same, with a list that names its columns by position.
    RenamedTable,
    Exists,
    /// After `IN`, or as a value.
    Values,
}

#[derive(Debug, Default)]
pub struct Select {
    /// Such as `UNION ALL`. Empty for the first arm.
    pub operator: &'static str,
    pub is_distinct: bool,
    pub results: Vec<Output>,
    pub from: Vec<Join>,
    pub filter: Option<Expr>,
    pub groups: Vec<Expr>,
    pub having: Option<Expr>,
}

#[derive(Debug)]
pub struct Output {
    pub expr: Expr,
    pub name: String,
    pub naming: Naming,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    Alias,
    Star,
    /// The result is named after its column or its text.
    Implied,
}

#[derive(Debug)]
pub struct Join {
    pub source: SourceId,
    pub kind: JoinKind,
    pub on: Option<Expr>,
    /// The positions of its columns that `USING` or `NATURAL` merges with an earlier source's.
    pub merged: Vec<usize>,
    pub is_natural: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    /// Also the first source, and one after a comma.
    Inner,
    Cross,
    Left,
    Right,
    Full,
    /// A member of a group in parentheses that has an outer join, whose nesting the tree does not keep.
    Nested,
}

#[derive(Debug, Default)]
pub struct Source {
    /// What qualifies its columns: its alias, or else its name.
    pub name: String,
    /// None for a subquery or a `WITH` clause.
    pub table: Option<TableName>,
    /// None for a table, a view that is not expanded, and a recursive clause inside itself.
    pub query: Option<QueryId>,
    /// Only a table-valued function has these.
    pub arguments: Option<Vec<Expr>>,
    /// Those of `*`. None where the schema does not know it.
    pub columns: Option<Rc<[String]>>,
    pub is_clause: bool,
    pub is_in_view: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sort {
    pub expr: Expr,
    pub descending: bool,
    /// If `NULLS` says so.
    pub nulls_first: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Column(Column),
    /// A name that no known source has. To SQLite it is a string or an error.
    Unknown(Written),
    /// A result, meant by its alias or its number. The argument is the result's expression.
    Result {
        at: usize,
        is_number: bool,
    },
    Null,
    Truth(bool),
    Number(String),
    Text(String),
    /// A BLOB, or a word such as `CURRENT_DATE`.
    Literal(String),
    /// With its `:`.
    Variable(String),
    Call(Box<Call>),
    /// `NOT`, `-`, `+` or `~`.
    Prefix(&'static str),
    /// In its usual spelling, such as `<>` and `IS NOT`. A third argument is `LIKE`'s `ESCAPE`.
    Infix(&'static str),
    Between,
    /// The first argument is looked for among the others.
    InList,
    InQuery(QueryId),
    Exists(QueryId),
    Scalar(QueryId),
    /// The base if it has one, each `WHEN` and its `THEN`, and the `ELSE` if that leaves one over.
    Case {
        has_base: bool,
    },
    Cast(String),
    Collate(String),
    Row,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub source: SourceId,
    /// Among the source's columns. None for a rowid, and for a column of a virtual table that `*` leaves out.
    pub at: Option<usize>,
    pub written: Written,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    pub qualifier: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub is_distinct: bool,
    pub order: Vec<Sort>,
    pub filter: Option<Expr>,
    pub window: Option<Window>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<Sort>,
    pub frame: String,
}

/// The same column, however it is written.
impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        (self.source, self.at) == (other.source, other.at)
            && (self.at.is_some() || self.written.name.eq_ignore_ascii_case(&other.written.name))
    }
}

impl Tree {
    pub fn root(&self) -> &Query {
        self.queries.last().expect("a tree has its statement")
    }

    /// The tables, views and table-valued functions that the statement itself names.
    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.sources
            .iter()
            .filter(|source| !source.is_in_view)
            .filter_map(|source| source.table.as_ref())
    }

    /// Every expression and each of its parts, in every query.
    pub fn nodes(&self) -> impl Iterator<Item = &Expr> {
        self.queries.iter().flat_map(|query| self.expressions(query)).flat_map(Expr::nodes)
    }

    /// Those that stand in this query, and not in one inside it.
    pub fn expressions<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a Expr> {
        let results = query.arms.iter().flat_map(|arm| &arm.results).map(|output| &output.expr);
        results.chain(self.clauses(query))
    }

    /// The same, without its results.
    pub fn clauses<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a Expr> {
        let of_join =
            |join: &'a Join| self.sources[join.source].arguments.iter().flatten().chain(&join.on);
        let of_arm = move |arm: &'a Select| {
            arm.from
                .iter()
                .flat_map(of_join)
                .chain(&arm.filter)
                .chain(&arm.groups)
                .chain(&arm.having)
        };
        query
            .arms
            .iter()
            .flat_map(of_arm)
            .chain(query.order.iter().map(|sort| &sort.expr))
            .chain(&query.limit)
    }

    /// The columns that `expr` reads, also in its subqueries.
    pub fn columns_within<'a>(&'a self, expr: &'a Expr) -> Vec<&'a Column> {
        let inner = expr
            .nodes()
            .filter_map(Expr::subquery)
            .flat_map(|query| self.outer_columns(&self.queries[query]));
        expr.columns().chain(inner).collect()
    }

    /// The columns of outer queries that `query` reads.
    pub fn outer_columns<'a>(&'a self, query: &'a Query) -> Vec<&'a Column> {
        let joins = query.arms.iter().flat_map(|arm| &arm.from);
        let inner = joins
            .filter_map(|join| self.sources[join.source].query)
            .map(|inner| &self.queries[inner]);
        let mut all: Vec<&Column> =
            self.expressions(query).flat_map(|expr| self.columns_within(expr)).collect();
        all.extend(inner.flat_map(|inner| self.outer_columns(inner)));
        all.retain(|column| !query.sources.contains(&column.source));
        all
    }

    /// The results that a column of a subquery, a `WITH` clause or an expanded view stands for: one in each arm.
    pub fn behind(&self, column: &Column) -> impl Iterator<Item = &Output> + use<'_> {
        let (query, at) = (self.sources[column.source].query, column.at);
        query
            .into_iter()
            .flat_map(|query| &self.queries[query].arms)
            .filter_map(move |arm| arm.results.get(at?))
    }

    /// The stored column that `expr` passes on as it is, through any number of subqueries and expanded views.
    pub fn origin<'a>(&'a self, mut expr: &'a Expr) -> Option<(&'a TableName, &'a Column)> {
        loop {
            let column = expr.column()?;
            let source = &self.sources[column.source];
            match source.query.map(|query| &self.queries[query].arms[..]) {
                None => return Some((source.table.as_ref()?, column)),
                Some([only]) => expr = &only.results.get(column.at?)?.expr,
                Some(_) => return None,
            }
        }
    }

    /// As its source spells it.
    pub fn name_of<'a>(&'a self, column: &'a Column) -> &'a str {
        let declared = self.sources[column.source].columns.as_deref().zip(column.at);
        declared.map_or(&column.written.name, |(columns, at)| &columns[at])
    }
}

impl Expr {
    pub fn new(op: Op, args: impl Into<Vec<Self>>) -> Self {
        Self { op, args: args.into() }
    }

    /// Its arguments, and a call's other clauses.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let call = self.call();
        let window = call.and_then(|call| call.window.as_ref());
        let sorts = call
            .into_iter()
            .flat_map(|call| &call.order)
            .chain(window.into_iter().flat_map(|window| &window.order));
        (self.args.iter().chain(call.and_then(|call| call.filter.as_ref())))
            .chain(window.into_iter().flat_map(|window| &window.partition))
            .chain(sorts.map(|sort| &sort.expr))
    }

    /// Itself and all its parts, but not what its subqueries hold.
    pub fn nodes(&self) -> impl Iterator<Item = &Self> {
        let (mut next, mut pending) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            let expr = next.take().or_else(|| pending.pop())?;
            pending.extend(expr.parts());
            Some(expr)
        })
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.nodes()
            .filter_map(|node| if let Op::Column(column) = &node.op { Some(column) } else { None })
    }

    /// Itself, or the result that it refers to.
    pub fn meant(&self) -> &Self {
        if let Op::Result { .. } = self.op { &self.args[0] } else { self }
    }

    /// The same, without any `COLLATE` or unary `+` around it.
    pub fn bare(&self) -> &Self {
        match self.op {
            Op::Result { .. } | Op::Collate(_) | Op::Prefix("+") => self.args[0].bare(),
            _ => self,
        }
    }

    pub fn column(&self) -> Option<&Column> {
        if let Op::Column(column) = &self.meant().op { Some(column) } else { None }
    }

    pub fn call(&self) -> Option<&Call> {
        if let Op::Call(call) = &self.op { Some(call) } else { None }
    }

    pub fn calls(&self, names: &[&str]) -> bool {
        self.call().is_some_and(|call| names.contains(&call.name.as_str()))
    }

    pub fn subquery(&self) -> Option<QueryId> {
        if let Op::InQuery(query) | Op::Exists(query) | Op::Scalar(query) = self.op {
            Some(query)
        } else {
            None
        }
    }

    /// Whether it compares its first argument with the others, or with the results of its subquery.
    pub fn compares(&self) -> bool {
        matches!(self.op, Op::Between | Op::InList | Op::InQuery(_))
            || matches!(self.op, Op::Infix("=" | "<>" | "<" | "<=" | ">" | ">=" | "IS" | "IS NOT"))
                && self.args[1].op != Op::Null
    }

    /// The operands of a run of one operator, such as `AND`. Itself, if it is no such run.
    pub fn terms(&self, operator: &str) -> Vec<&Self> {
        match self.op {
            Op::Infix(own) if own == operator => {
                self.args.iter().flat_map(|part| part.terms(operator)).collect()
            }
            _ => vec![self],
        }
    }

    /// Whether it is a call that makes one value of a group's rows.
    pub fn is_aggregate(&self) -> bool {
        const NAMES: [&str; 26] = [
            "avg",
            "avg_once",
            "corr",
            "count",
            "group_concat",
            "json_group_array",
            "json_group_object",
            "jsonb_group_array",
            "jsonb_group_object",
            "median",
            "mode",
            "percentile",
            "percentile_cont",
            "percentile_disc",
            "regr_intercept",
            "regr_slope",
            "stddev",
            "stddev_pop",
            "stddev_samp",
            "string_agg",
            "sum",
            "sum_once",
            "total",
            "var_pop",
            "var_samp",
            "variance",
        ];
        self.call().is_some_and(|call| call.window.is_none())
            && (self.calls(&NAMES) || self.calls(&["min", "max"]) && self.args.len() == 1)
    }
}

impl Select {
    /// The terms that its `ON` and `WHERE` clauses join with `AND`.
    pub fn conditions(&self) -> impl Iterator<Item = &Expr> {
        self.from
            .iter()
            .flat_map(|join| &join.on)
            .chain(&self.filter)
            .flat_map(|all| all.terms("AND"))
    }
    pub fn is_grouped(&self) -> bool {
        !self.groups.is_empty()
            || self.results.iter().flat_map(|output| output.expr.nodes()).any(Expr::is_aggregate)
    }
}
