//! Writes a part of a query's tree back as SQL.

use crate::{
    names::{qualified_name_for_sql, quote_if_needed, string_literal},
    tree::{
        Expr, ExprKind, FunctionCall, JoinKind, QueryId, QueryRole, QueryTree, ResolvedQuery,
        ResultNaming, SelectArm, SortTerm, SourceId, WrittenName,
    },
};

/// SQL's operators in groups of equal precedence, from the loosest to the tightest. An operator's
/// precedence is the position of its group.
const OPERATORS_BY_PRECEDENCE: [&[&str]; 9] = [
    &["OR"],
    &["AND"],
    &["NOT"],
    &["="],
    &["<", "<=", ">", ">="],
    &["&", "|", "<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
    &["||", "->", "->>"],
];
/// The precedence of `=`, which `IN`, `BETWEEN`, `LIKE` and the other keyword operators share.
const EQUALITY_PRECEDENCE: usize = 3;
/// The lowest precedence. Where it is asked for, no expression needs parentheses.
const LOOSEST_PRECEDENCE: usize = 0;
/// The precedence of a name, a literal or a function call, which never needs parentheses.
const ATOM_PRECEDENCE: usize = usize::MAX;

/// Writes parts of a query's tree as SQL, optionally with other SQL in place of some expressions
/// and sources.
pub struct SqlPrinter<'a> {
    /// The tree that the printed expressions and queries belong to.
    pub tree: &'a QueryTree,
    /// Gives the SQL to print in place of an expression, or `None` to print the expression itself.
    /// No parentheses are added around that SQL.
    pub replace_expression: &'a dyn Fn(&Expr) -> Option<String>,
    /// The SQL to print in place of some sources. Each source keeps its alias.
    pub replaced_sources: &'a [(SourceId, String)],
    /// The SQL to print around some subqueries of expressions.
    pub wrapped_subqueries: &'a [SubqueryWrapper],
    /// The tables that are printed with `NOT INDEXED`.
    pub unindexed_sources: &'a [SourceId],
}

/// The SQL that is printed around one subquery of an expression.
pub struct SubqueryWrapper {
    /// The subquery.
    pub query: QueryId,
    /// The SQL before the subquery's opening parenthesis, or before its `EXISTS`.
    pub before: String,
    /// The SQL after the subquery's closing parenthesis.
    pub after: String,
}

impl QueryTree {
    /// Writes `expr` as SQL. Names are kept as the statement writes them, and `WITH` clauses become
    /// subqueries.
    pub fn to_sql(&self, expr: &Expr) -> String {
        self.to_sql_replacing(expr, &|_| None)
    }

    /// Writes `expr` as SQL, but with other SQL for each subexpression for which `replace` gives
    /// some. No parentheses are added around a replacement.
    pub fn to_sql_replacing(
        &self,
        expr: &Expr,
        replace: &dyn Fn(&Expr) -> Option<String>,
    ) -> String {
        SqlPrinter { replace_expression: replace, ..SqlPrinter::new(self) }.unparenthesized(expr)
    }
}

impl<'a> SqlPrinter<'a> {
    /// Makes a printer for `tree` that replaces nothing.
    pub fn new(tree: &'a QueryTree) -> Self {
        Self {
            tree,
            replace_expression: &|_| None,
            replaced_sources: &[],
            wrapped_subqueries: &[],
            unindexed_sources: &[],
        }
    }

    /// Writes `expr` as SQL that can be any operator's operand: in parentheses, unless it is a
    /// name, a literal, a function call or the like.
    pub fn operand(&self, expr: &Expr) -> String {
        self.expression(expr, ATOM_PRECEDENCE)
    }

    /// Writes `expr` as SQL without parentheses around it.
    fn unparenthesized(&self, expr: &Expr) -> String {
        self.expression(expr, LOOSEST_PRECEDENCE)
    }

    /// Writes `expr` as SQL, in parentheses if its precedence is lower than `min_precedence`.
    fn expression(&self, expr: &Expr, min_precedence: usize) -> String {
        if let Some(replacement) = (self.replace_expression)(expr) {
            return replacement;
        }
        let (not, plain) = match negated_predicate(expr) {
            Some(predicate) => ("NOT ", predicate),
            None => ("", expr),
        };
        let precedence = precedence_of(plain);
        let args = &plain.args;
        let left = || self.expression(&args[0], precedence);
        let right = |at: usize| self.expression(&args[at], precedence + 1);
        let text = match &plain.op {
            ExprKind::Column(column) => column_name_sql(&column.written),
            ExprKind::Unknown(name) => column_name_sql(name),
            ExprKind::Result { .. } => return self.expression(&args[0], min_precedence),
            ExprKind::Null => "NULL".into(),
            ExprKind::Truth(truth) => truth.to_string().to_ascii_uppercase(),
            ExprKind::Text(text) => string_literal(text),
            ExprKind::Number(text) | ExprKind::Literal(text) | ExprKind::Variable(text) => {
                text.clone()
            }
            ExprKind::Call(call) => self.function_call(call, args),
            ExprKind::Prefix("NOT") => format!("NOT {}", left()),
            ExprKind::Prefix(sign) => format!("{sign}{}", right(0)),
            ExprKind::Infix(operator) => {
                let escape = match args.get(2) {
                    Some(escape) => format!(" ESCAPE {}", self.operand(escape)),
                    None => String::new(),
                };
                format!("{} {not}{operator} {}{escape}", left(), right(1))
            }
            ExprKind::Between => format!("{} {not}BETWEEN {} AND {}", left(), right(1), right(2)),
            ExprKind::InList => format!("{} {not}IN ({})", left(), self.comma_list(&args[1..])),
            ExprKind::InQuery(query) => {
                format!("{} {not}IN {}", left(), self.subquery("", *query))
            }
            ExprKind::Exists(query) => self.subquery("EXISTS ", *query),
            ExprKind::Scalar(query) => self.subquery("", *query),
            ExprKind::Case { has_base: true } => self.case_expression(Some(&args[0]), &args[1..]),
            ExprKind::Case { has_base: false } => self.case_expression(None, args),
            ExprKind::Cast(declared) => format!("CAST({} AS {declared})", self.comma_list(args)),
            ExprKind::Collate(collation) => {
                format!("{} COLLATE {}", left(), quote_if_needed(collation))
            }
            ExprKind::Row => format!("({})", self.comma_list(args)),
        };
        if precedence < min_precedence { format!("({text})") } else { text }
    }

    /// Writes a subquery as SQL: in parentheses after `keyword`, and inside its wrapper if it has one.
    fn subquery(&self, keyword: &str, query: QueryId) -> String {
        let text = format!("{keyword}({})", self.query_sql(&self.tree.queries[query]));
        match self.wrapped_subqueries.iter().find(|wrapper| wrapper.query == query) {
            Some(wrapper) => format!("{}{text}{}", wrapper.before, wrapper.after),
            None => text,
        }
    }

    /// Writes a function call as SQL, with its `FILTER` and `OVER` clauses.
    fn function_call(&self, call: &FunctionCall, args: &[Expr]) -> String {
        let distinct = if call.is_distinct { "DISTINCT " } else { "" };
        let arguments = if args.is_empty() && call.name == "count" {
            "*".into()
        } else {
            self.comma_list(args)
        };
        let order = self.order_by_in_call(&call.order);
        let mut text = format!("{}({distinct}{arguments}{order})", quote_if_needed(&call.name));
        if let Some(filter) = &call.filter {
            text += &format!(" FILTER (WHERE {})", self.unparenthesized(filter));
        }
        if let Some(window) = &call.window {
            let partition =
                clause_unless_empty(" PARTITION BY ", self.comma_list(&window.partition));
            let order = self.order_by_in_call(&window.order);
            let definition = format!("{partition}{order} {}", window.frame);
            text += &format!(" OVER ({})", definition.trim());
        }
        text
    }

    /// Writes a `CASE` expression as SQL. `branches` holds each `WHEN` followed by its `THEN`, and
    /// last the `ELSE` if there is one.
    fn case_expression(&self, base: Option<&Expr>, branches: &[Expr]) -> String {
        let mut text = String::from("CASE");
        if let Some(base) = base {
            text += &format!(" {}", self.unparenthesized(base));
        }
        for branch in branches.chunks(2) {
            text += &match branch {
                [when, then] => {
                    format!(
                        " WHEN {} THEN {}",
                        self.unparenthesized(when),
                        self.unparenthesized(then)
                    )
                }
                otherwise => format!(" ELSE {}", self.comma_list(otherwise)),
            };
        }
        text + " END"
    }

    /// Writes expressions as SQL, with commas between them.
    fn comma_list(&self, all: &[Expr]) -> String {
        all.iter().map(|expr| self.unparenthesized(expr)).collect::<Vec<_>>().join(", ")
    }

    /// Writes a term of a query's `ORDER BY` or `GROUP BY`. A reference to a result column is
    /// written as that result's number, since a constant result would itself be taken for a number.
    fn sort_or_group_term(&self, expr: &Expr) -> String {
        if let Some(replacement) = (self.replace_expression)(expr) {
            return replacement;
        }
        match &expr.op {
            ExprKind::Result { at, .. } => (at + 1).to_string(),
            ExprKind::Collate(collation) => {
                format!(
                    "{} COLLATE {}",
                    self.sort_or_group_term(&expr.args[0]),
                    quote_if_needed(collation)
                )
            }
            _ => self.unparenthesized(expr),
        }
    }

    /// Writes the `ORDER BY` clause inside a function call or its window, if it has any terms.
    fn order_by_in_call(&self, terms: &[SortTerm]) -> String {
        order_by_clause(terms, |expr| self.unparenthesized(expr))
    }

    /// Writes a whole query as SQL, with its `ORDER BY` and `LIMIT` clauses.
    pub fn query_sql(&self, query: &ResolvedQuery) -> String {
        let mut text = String::new();
        for arm in &query.arms {
            text += &match arm.values_row {
                None => format!(" {} {}", arm.operator, self.select_arm(arm)),
                Some(0) => format!(" {} VALUES {}", arm.operator, self.values_row(arm)),
                Some(_) => format!(", {}", self.values_row(arm)),
            };
        }
        text += &order_by_clause(&query.order, |expr| self.sort_or_group_term(expr));
        for (keyword, bound) in ["LIMIT", "OFFSET"].into_iter().zip(&query.limit) {
            text += &format!(" {keyword} {}", self.unparenthesized(bound));
        }
        text.trim_start().to_owned()
    }

    /// Writes one row of a `VALUES` list as SQL, in parentheses.
    fn values_row(&self, row: &SelectArm) -> String {
        let values: Vec<String> =
            row.results.iter().map(|result| self.unparenthesized(&result.expr)).collect();
        format!("({})", values.join(", "))
    }

    /// Writes the results of a `SELECT` as SQL, with their aliases and with commas between them.
    pub fn results_sql(&self, arm: &SelectArm) -> String {
        let mut results = Vec::new();
        for result in &arm.results {
            let mut text = self.unparenthesized(&result.expr);
            if result.naming == ResultNaming::Alias {
                text += &format!(" AS {}", quote_if_needed(&result.name));
            }
            results.push(text);
        }
        results.join(", ")
    }

    /// Writes one `SELECT` as SQL, from its results to its `HAVING` clause.
    pub fn select_arm(&self, arm: &SelectArm) -> String {
        let distinct = if arm.is_distinct { "DISTINCT " } else { "" };
        let mut text = format!("SELECT {distinct}{}{}", self.results_sql(arm), self.joins_sql(arm));
        if let Some(filter) = &arm.filter {
            text += &format!(" WHERE {}", self.unparenthesized(filter));
        }
        let groups: Vec<String> =
            arm.groups.iter().map(|term| self.sort_or_group_term(term)).collect();
        text += &clause_unless_empty(" GROUP BY ", groups.join(", "));
        if let Some(having) = &arm.having {
            text += &format!(" HAVING {}", self.unparenthesized(having));
        }
        text
    }

    /// Writes the `FROM` clause of a `SELECT` as SQL, with a space before it. The text is empty if
    /// the `SELECT` has no such clause.
    pub fn joins_sql(&self, arm: &SelectArm) -> String {
        let mut text = String::new();
        for (at, join) in arm.from.iter().enumerate() {
            if join.is_natural && join.on.is_none() {
                text += " NATURAL";
            }
            text += match join.kind {
                _ if at == 0 => " FROM ",
                JoinKind::Inner => " JOIN ",
                JoinKind::Cross => " CROSS JOIN ",
                JoinKind::Left => " LEFT JOIN ",
                JoinKind::Right => " RIGHT JOIN ",
                JoinKind::Full => " FULL JOIN ",
                // This is invalid SQL on purpose, so that no query runs with the wrong nesting.
                JoinKind::Nested => " (JOIN) ",
            };
            text += &self.aliased_source_sql(join.source);
            if let Some(on) = &join.on {
                text += &format!(" ON {}", self.unparenthesized(on));
            }
        }
        text
    }

    /// Writes a table, a function call or a subquery of a `FROM` clause as SQL, without its alias.
    pub fn source_sql(&self, id: SourceId) -> String {
        let source = &self.tree.sources[id];
        let mut text = match (&source.table, source.query.map(|query| &self.tree.queries[query])) {
            (Some(table), _) => qualified_name_for_sql(table.database.as_deref(), &table.name),
            (None, Some(query)) if query.role == QueryRole::RenamedTable => {
                let names: Vec<String> = source
                    .columns
                    .iter()
                    .flat_map(|all| all.iter())
                    .map(|name| quote_if_needed(name))
                    .collect();
                format!(
                    "(WITH renamed({}) AS ({}) SELECT * FROM renamed)",
                    names.join(", "),
                    self.query_sql(query)
                )
            }
            (None, Some(query)) => format!("({})", self.query_sql(query)),
            (None, None) => quote_if_needed(&source.name),
        };
        if let Some(arguments) = &source.arguments {
            text += &format!("({})", self.comma_list(arguments));
        }
        text
    }

    /// Writes a source of a `FROM` clause, or its replacement, as SQL with any alias that it needs.
    pub fn aliased_source_sql(&self, id: SourceId) -> String {
        self.source_sql_named(id, &self.tree.sources[id].name)
    }

    /// Writes a source of a `FROM` clause, or its replacement, as SQL that gives it the name `name`.
    pub fn source_sql_named(&self, id: SourceId, name: &str) -> String {
        let text = match self.replaced_sources.iter().find(|(source, _)| *source == id) {
            Some((_, replacement)) => replacement.clone(),
            None => self.source_sql(id),
        };
        let clause = if self.unindexed_sources.contains(&id) { " NOT INDEXED" } else { "" };
        if name.is_empty() || text == quote_if_needed(name) {
            text + clause
        } else {
            format!("{text} AS {}{clause}", quote_if_needed(name))
        }
    }
}

impl SortTerm {
    /// The SQL that follows the expression of this `ORDER BY` term, such as ` DESC`. Keywords that
    /// only repeat the default are left out.
    pub fn direction_sql(&self) -> &'static str {
        match (self.descending, self.nulls_first) {
            (false, None | Some(true)) => "",
            (false, Some(false)) => " NULLS LAST",
            (true, None | Some(false)) => " DESC",
            (true, Some(true)) => " DESC NULLS FIRST",
        }
    }
}

/// The precedence of an expression's outermost operator. A higher number binds more tightly.
fn precedence_of(expr: &Expr) -> usize {
    match expr.op {
        ExprKind::Prefix(operator @ "NOT") | ExprKind::Infix(operator) => OPERATORS_BY_PRECEDENCE
            .iter()
            .position(|level| level.contains(&operator))
            .unwrap_or(EQUALITY_PRECEDENCE),
        ExprKind::Between | ExprKind::InList | ExprKind::InQuery(_) => EQUALITY_PRECEDENCE,
        ExprKind::Collate(_) => OPERATORS_BY_PRECEDENCE.len(),
        ExprKind::Prefix(_) => OPERATORS_BY_PRECEDENCE.len() + 1,
        _ => ATOM_PRECEDENCE,
    }
}

/// For a `NOT` around `BETWEEN`, `IN` or `LIKE`, the predicate inside it. Such an expression is
/// printed in the usual way, as `a NOT IN (…)`.
fn negated_predicate(expr: &Expr) -> Option<&Expr> {
    let (ExprKind::Prefix("NOT"), [operand]) = (&expr.op, &expr.args[..]) else { return None };
    match operand.op {
        ExprKind::Between | ExprKind::InList | ExprKind::InQuery(_) | ExprKind::Infix("LIKE") => {
            Some(operand)
        }
        _ => None,
    }
}

/// Writes a column's name as SQL, with its qualifier if it has one.
fn column_name_sql(WrittenName { qualifier, name }: &WrittenName) -> String {
    qualified_name_for_sql(qualifier.as_deref().filter(|qualifier| !qualifier.is_empty()), name)
}

/// Writes an `ORDER BY` clause with a space before it, or nothing if there are no terms.
fn order_by_clause(terms: &[SortTerm], expression_sql: impl Fn(&Expr) -> String) -> String {
    let terms: Vec<String> =
        terms.iter().map(|term| expression_sql(&term.expr) + term.direction_sql()).collect();
    clause_unless_empty(" ORDER BY ", terms.join(", "))
}

/// Puts a clause's `opening` keywords before `text`, unless `text` is empty.
fn clause_unless_empty(opening: &str, text: String) -> String {
    if text.is_empty() { text } else { format!("{opening}{text}") }
}
