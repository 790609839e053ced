//! Decides whether a rule or a view means the same on what the agent sees as on the real tables.
//!
//! SQLite does not fail on a name that is gone. It looks in the outer query, joins on fewer columns or counts
//! other results, and a row filter could then let every row through. So a query must pass all of these checks,
//! and any doubt is an objection:
//!
//! 1. SQLite compiles it without the hidden tables (`trial_compile.rs`).
//! 2. The server's own parser can trace each of its names to a table.
//! 3. It needs no hidden column (`hidden_columns.rs`).
//! 4. No name in it could mean a rowid that hiding adds or takes away (`rowids.rs`).
//! 5. Its comparisons convert their operands as they would on the real tables (`comparisons.rs`).

use shop_sql_sqlite::error::{Result, catch_sql_error};
use shop_sql_syntax::{
    ResolveError,
    tree::{ExprKind, QueryTree},
};

use super::{
    affinity::ComparisonOperand,
    comparisons::find_changed_comparison,
    hidden_columns::{
        hidden_column_in_authorizer_log, hidden_column_in_tree, hidden_column_passed_on,
    },
    objection::QueryObjection,
    operands::OperandInference,
    resolver::{RuleResolver, ViewExpansion},
    rowids::find_ambiguous_rowid,
    trial_compile::{QueryToCheck, TrialCompilation},
};

/// A rule or a view that has been found to mean the same on what the agent sees as on the real tables.
pub struct CheckedQuery {
    /// The parsed query, with each name resolved.
    pub tree: QueryTree,
    /// The result columns that the query has on the real tables.
    pub(super) results: Vec<RealResultColumn>,
    /// How each of `results` behaves in a comparison.
    pub(super) operands: Vec<ComparisonOperand>,
}

/// A result column that a query has on the real tables.
pub struct RealResultColumn {
    /// The name of the result column.
    pub name: String,
    /// Whether the result is a hidden column that a `*` stands for, so that the agent's version of the query lacks it.
    pub is_hidden: bool,
}

impl RuleResolver<'_> {
    /// Checks that `query` means the same on what the agent sees as on the real tables. The inner error says why it
    /// might not. The outer error is a failure to read the database.
    pub(crate) fn check_meaning(
        self,
        query: QueryToCheck,
    ) -> Result<std::result::Result<CheckedQuery, QueryObjection>> {
        Ok(match catch_sql_error(self.trial_compile(query))? {
            Ok(trial) => self.check_compiled_query(query, trial),
            Err(cause) => Err(QueryObjection::DoesNotCompile(cause)),
        })
    }

    /// Checks the names, the rowids and the comparisons of a query that SQLite has compiled as `trial`.
    fn check_compiled_query(
        self,
        query: QueryToCheck,
        trial: TrialCompilation,
    ) -> std::result::Result<CheckedQuery, QueryObjection> {
        let tree = match self.parse(query.sql, ViewExpansion::NoViews) {
            Ok(tree) => tree,
            Err(ResolveError(cause)) => return Err(QueryObjection::CannotBeAnalysed(cause)),
        };
        if let Some(reason) = reason_to_distrust_tree(&tree, trial.result_names.len()) {
            return Err(QueryObjection::CannotBeAnalysed(reason.into()));
        }
        let has_column_list = !query.column_list.trim().is_empty();
        if let Some(column) = hidden_column_in_tree(self, &tree, has_column_list) {
            return Err(QueryObjection::NeedsHiddenColumn(column));
        }
        if let Some(column) = hidden_column_in_authorizer_log(self, &tree, trial.columns_read) {
            return Err(QueryObjection::NeedsHiddenColumn(column));
        }
        if let Some(ambiguous) = find_ambiguous_rowid(self, &tree) {
            return Err(QueryObjection::MayMeanRowid(ambiguous));
        }
        let inference = OperandInference::new(self, &tree);
        if let Some(column) = find_changed_comparison(&tree, &inference) {
            return Err(QueryObjection::ComparesDifferently(column));
        }
        let operands = inference.statement_operands().to_vec();
        let mut results = Vec::new();
        for (name, output) in trial.result_names.into_iter().zip(&tree.root().arms[0].results) {
            let is_hidden = hidden_column_passed_on(self, &tree, &output.expr).is_some();
            results.push(RealResultColumn { name, is_hidden });
        }
        Ok(CheckedQuery { tree, results, operands })
    }
}

/// Returns why the server's tree of a query may differ from SQLite's reading of it, or `None` if they agree.
/// `result_count` is the number of result columns that SQLite found.
fn reason_to_distrust_tree(tree: &QueryTree, result_count: usize) -> Option<&'static str> {
    if tree.is_approximate {
        return Some("it has a join in parentheses with an alias, USING or NATURAL");
    }
    let has_untraced_name = tree
        .all_subexpressions()
        .any(|node| matches!(&node.op, ExprKind::Unknown(name) if name.qualifier.is_some()));
    if has_untraced_name || tree.root().arms[0].results.len() != result_count {
        return Some("not all of its names could be traced to their tables");
    }
    None
}
