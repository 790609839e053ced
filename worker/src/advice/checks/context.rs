//! The state that all checks share while they examine one query, and the warnings that they give.

use std::{
    cell::{OnceCell, RefCell},
    fmt, ptr,
    rc::Rc,
};

use shop_sql_messages::failure::truncate_with_mark;
use shop_sql_syntax::{
    SqlPrinter,
    tree::{Expr, QueryTree, SourceId},
};

use super::{
    probes::{FetchedRows, ProbeRunner},
    sites::{ExprSite, StatementSites},
};
use crate::advice::{table_facts::TableFacts, table_finder::TableFinder};

/// A warning quotes at most this many bytes of the part of the query that it is about.
const MAX_QUOTED_SQL_BYTES: usize = 200;

/// An expression of the query, and the SQL to print in its place. The expression is matched by its
/// address, so another that only looks the same is left alone.
pub type ExprReplacement<'e> = (&'e Expr, String);

/// Everything that a check needs to examine one query, and the warnings given so far.
pub struct CheckContext<'a> {
    /// The parsed query, with its names resolved.
    pub tree: &'a QueryTree,
    /// Every expression and every `SELECT` of the query, each with where it stands.
    pub sites: StatementSites<'a>,
    /// The table or view that each source of the tree names, by the source's id. A subquery has
    /// `None`.
    pub table_by_source: Vec<Option<Rc<TableFacts>>>,
    /// Looks up tables by name, also those that the query does not read.
    pub tables: TableFinder<'a>,
    /// Runs the checks' own small queries, within one budget.
    pub probes: ProbeRunner<'a>,
    /// The first rows of the query as it is written, once another reading has needed them.
    pub written_rows: OnceCell<Option<FetchedRows>>,
    /// The warnings given so far, each with the address of the expression that it is about.
    warnings: RefCell<Vec<(*const Expr, CheckWarning)>>,
}

/// A warning that one part of a query probably makes its result wrong.
#[derive(PartialEq)]
pub struct CheckWarning {
    /// The name of the check that gives the warning, such as `fan-out`.
    pub check_name: &'static str,
    /// The part of the query that the warning is about. This text quotes no value from the
    /// database.
    pub query_part: String,
    /// The rest of the warning's text: the evidence, which may quote values, and then the fix.
    evidence_and_fix: String,
}

impl fmt::Display for CheckWarning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {} {}", self.check_name, self.query_part, self.evidence_and_fix)
    }
}

/// Words the fix of a warning that tells the agent to replace the faulty expression with `sql`.
pub fn suggest_replacement(sql: &str) -> String {
    format!("In its place write: {sql}")
}

/// Returns the SQL that `replacements` gives for this very expression, if they give any.
pub fn replacement_for(expr: &Expr, replacements: &[ExprReplacement]) -> Option<String> {
    let (_, sql) = replacements.iter().find(|(replaced, _)| ptr::eq(*replaced, expr))?;
    Some(sql.clone())
}

impl<'a> CheckContext<'a> {
    /// Prepares to check the query `tree`: lists its expressions, and looks up the tables that it
    /// reads.
    pub fn new(tree: &'a QueryTree, tables: TableFinder<'a>, probes: ProbeRunner<'a>) -> Self {
        let table_by_source =
            tree.sources.iter().map(|source| tables.find(source.table.as_ref()?)).collect();
        let sites = StatementSites::collect(tree);
        Self {
            tree,
            sites,
            table_by_source,
            tables,
            probes,
            written_rows: OnceCell::new(),
            warnings: RefCell::default(),
        }
    }

    /// Iterates over the query's expressions that have no warning yet. A warning that is given
    /// during the iteration also counts.
    pub fn sites_without_warning(&self) -> impl Iterator<Item = &ExprSite<'a>> {
        let sites = self.sites.expressions.iter().map(Rc::as_ref);
        sites.filter(|site| !self.has_warning_about(site.expr_with_not()))
    }

    /// Whether the checked query gave no row, or one row of nothing but zeros and NULLs.
    pub fn query_found_nothing(&self) -> bool {
        self.probes.query_outcome.found_nothing
    }

    /// Whether the rows that the checked query gave may hold a NULL.
    pub fn result_may_have_null(&self) -> bool {
        (self.probes.query_outcome.may_have_null)()
    }

    /// Whether some check has already warned about this very expression.
    pub fn has_warning_about(&self, expr: &Expr) -> bool {
        self.warnings.borrow().iter().any(|(about, _)| ptr::eq(*about, expr))
    }

    /// Records a warning about the expression `about`. The warning starts by quoting that
    /// expression.
    pub fn warn(&self, check: &'static str, about: &Expr, evidence: &str, fix: &str) {
        self.warn_with_label(check, about, &self.sql_of(about), evidence, fix);
    }

    /// Records a warning about the expression `about`, which the warning's text calls `label`.
    /// Nothing is recorded if the expression has a warning, or if the same text was given before.
    pub fn warn_with_label(
        &self,
        check: &'static str,
        about: &Expr,
        label: &str,
        evidence: &str,
        fix: &str,
    ) {
        let warning = CheckWarning {
            check_name: check,
            query_part: truncate_with_mark(label, MAX_QUOTED_SQL_BYTES),
            evidence_and_fix: format!("{evidence}. {fix}"),
        };
        let is_repeat = self.warnings.borrow().iter().any(|(_, earlier)| *earlier == warning);
        if !is_repeat && !self.has_warning_about(about) {
            self.warnings.borrow_mut().push((about, warning));
        }
    }

    /// Returns how many warnings the checks have given so far.
    pub fn warning_count(&self) -> usize {
        self.warnings.borrow().len()
    }

    /// Returns the checks' warnings, in the order in which they were given.
    pub fn into_warnings(self) -> Vec<CheckWarning> {
        self.warnings.into_inner().into_iter().map(|(_, warning)| warning).collect()
    }

    /// Returns the source of each column that `expr` reads, also inside its subqueries.
    pub fn sources_read_by(&self, expr: &Expr) -> Vec<SourceId> {
        self.tree.columns_within(expr).iter().map(|column| column.source).collect()
    }

    /// Prints an expression of the query as SQL.
    pub fn sql_of(&self, expr: &Expr) -> String {
        self.tree.to_sql(expr)
    }

    /// Prints expressions of the query as SQL, separated by commas.
    pub fn sql_list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        exprs.into_iter().map(|expr| self.sql_of(expr)).collect::<Vec<_>>().join(", ")
    }

    /// Prints an expression as SQL that can stand beside any operator: in parentheses, unless it
    /// binds as tightly as a name does.
    pub fn operand_sql(&self, expr: &Expr) -> String {
        SqlPrinter::new(self.tree).operand(expr)
    }

    /// Prints an expression as SQL, with other SQL in place of some of its parts.
    pub fn sql_replacing(&self, expr: &Expr, replacements: &[ExprReplacement]) -> String {
        self.tree.to_sql_replacing(expr, &|part| replacement_for(part, replacements))
    }
}
