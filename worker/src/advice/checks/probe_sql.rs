//! Builds probes from the clauses of the checked query, so that a probe sees the rows that the
//! query saw.

use std::{ops::ControlFlow, ptr};

use shop_sql_syntax::{
    SqlPrinter,
    names::quote_name,
    tree::{Expr, ExprKind, SelectArm, SourceId},
};

use super::{
    context::{CheckContext, ExprReplacement, replacement_for},
    probes::ProbeResult,
    sites::{ExprSite, SelectSite, SqlClause, is_range_comparison},
};

/// If a table is too large for a probe to group all its rows, the probe groups this many of the
/// first.
const FALLBACK_GROUPED_ROWS: usize = 500;

/// A source of a `FROM` clause, and the SQL to print in its place. The source keeps its alias.
pub type SourceReplacement = (SourceId, String);

/// Returns SQL that turns the SQL expression `value` into a literal of at most 60 characters, which
/// a warning can quote.
pub fn short_literal_sql(value: &str) -> String {
    format!("substr(quote({value}), 1, 60)")
}

/// Returns a replacement that switches a condition off, by printing `1` in its place.
pub fn replace_with_true(condition: &Expr) -> ExprReplacement<'_> {
    (condition, "1".into())
}

/// Returns a statement that gives `value` for the first row or group of `clauses` that meets
/// `condition`.
fn first_example_sql(value: &str, condition: &str, clauses: &str) -> String {
    let candidates = format!("SELECT {value} AS its_value, {condition} AS is_wanted{clauses}");
    format!("SELECT its_value FROM ({candidates}) WHERE is_wanted LIMIT 1")
}

/// Returns replacements that switch off the condition in which `site` stands, so that a probe also
/// sees the rows which that condition wrongly drops.
fn without_own_condition<'a>(site: &ExprSite<'a>) -> Vec<ExprReplacement<'a>> {
    if !matches!(site.clause, SqlClause::OnOrWhere | SqlClause::Having) {
        return Vec::new();
    }
    let own = site.outermost_expr();
    let mut replacements = vec![replace_with_true(own)];
    // The two ends of a range that is wrong at both would hide each other's rows.
    for other in site.scope.select.conditions() {
        if is_range_comparison(own) && is_range_comparison(other) && other.args[0] == own.args[0] {
            replacements.push(replace_with_true(other));
        }
    }
    replacements
}

impl CheckContext<'_> {
    /// Prints the `FROM` and `WHERE` clauses of `select`, after a space. The text always has a
    /// `WHERE`, so the caller can append ` AND …`.
    pub fn row_source_sql(&self, select: &SelectArm) -> String {
        self.row_source_sql_replacing(select, &[], &[])
    }

    /// Prints the `FROM` and `WHERE` clauses of `select`, after a space, with other SQL in place of
    /// some expressions and some sources. The text always has a `WHERE`, so the caller can append
    /// ` AND …`.
    pub fn row_source_sql_replacing(
        &self,
        select: &SelectArm,
        replacements: &[ExprReplacement],
        sources: &[SourceReplacement],
    ) -> String {
        // A named query is also checked without its arguments.
        let is_unbound_parameter = |part: &Expr| {
            matches!(part.op, ExprKind::Variable(_)) && self.constant_value(part).is_none()
        };
        let unbound_conditions: Vec<&Expr> = select
            .conditions()
            .filter(|term| term.subexpressions().any(is_unbound_parameter))
            .collect();
        let replace = |part: &Expr| {
            if let Some(sql) = replacement_for(part, replacements) {
                return Some(sql);
            }
            if unbound_conditions.iter().any(|condition| ptr::eq(*condition, part)) {
                return Some(self.unbound_condition_substitute(part));
            }
            None
        };
        let printer = SqlPrinter {
            replace_expression: &replace,
            replaced_sources: sources,
            ..SqlPrinter::new(self.tree)
        };
        let filter = match &select.filter {
            Some(filter) => printer.operand(filter),
            None => "1".into(),
        };
        format!("{} WHERE {filter}", printer.joins_sql(select))
    }

    /// Returns SQL to stand in for a condition on a parameter that has no value.
    /// `column = :parameter` becomes a test for some value that the column holds, and any other
    /// condition becomes true.
    fn unbound_condition_substitute(&self, condition: &Expr) -> String {
        if condition.op == ExprKind::Infix("=") {
            for side in &condition.args {
                let Some(column) = self.table_column(side) else { continue };
                let name = quote_name(&column.declaration().name);
                let table = column.table.quoted_name();
                let any_value = format!("SELECT {name} FROM {table} WHERE {name} NOT NULL LIMIT 1");
                return format!("({} = ({any_value}))", self.sql_of(side));
            }
        }
        "1".into()
    }

    /// Prints the `GROUP BY` and `HAVING` clauses of `select`, each after a space, if it has them.
    /// `replacements` apply to `HAVING`.
    pub fn grouping_sql(&self, select: &SelectArm, replacements: &[ExprReplacement]) -> String {
        let mut sql = String::new();
        if !select.groups.is_empty() {
            sql += &format!(" GROUP BY {}", self.sql_list(&select.groups));
        }
        if let Some(having) = &select.having {
            sql += &format!(" HAVING {}", self.sql_replacing(having, replacements));
        }
        sql
    }

    /// Whether a `SELECT` reads a column of an outer query.
    pub fn is_correlated(&self, scope: &SelectSite) -> bool {
        !self.tree.outer_columns(scope.query).is_empty()
    }

    /// Runs the probe `sql`, which is built from the clauses of `scope`, and returns its first
    /// value. If `scope` is a correlated subquery, the probe is tried for each row of the outer
    /// query.
    pub fn probe_in_scope(&self, scope: &SelectSite, sql: &str) -> ProbeResult {
        match &scope.outer_site {
            Some(outer) if self.is_correlated(scope) => {
                if self.is_correlated(&outer.scope) {
                    // Each further level would double the probe's text.
                    return ProbeResult::NotFound;
                }
                self.find_example(outer, &format!("({sql})"), &format!("({sql}) IS NOT NULL"))
            }
            _ => self.probes.first_value(sql),
        }
    }

    /// Whether the probe `sql`, which is built from the clauses of `scope`, gives a row. The probe may
    /// cost as much as the query, so it also finds a NULL in a large table's last row.
    pub fn finds_row_anywhere(&self, scope: &SelectSite, sql: &str) -> bool {
        if self.is_correlated(scope) {
            return self.probe_in_scope(scope, sql).is_found();
        }
        let end = self.probes.scan_to_the_end(sql, |_| ControlFlow::Break(()));
        end.is_some_and(|end| end.is_found())
    }

    /// Probes for a row or a group that reaches the expression `site` and meets `condition`, and
    /// returns `value` for it. `value` and `condition` are SQL that could stand where `site` does.
    pub fn find_example(&self, site: &ExprSite, value: &str, condition: &str) -> ProbeResult {
        if self.probes.is_exhausted() {
            return ProbeResult::NotFound;
        }
        let needs_groups = |part: &Expr| {
            part.is_aggregate() || part.as_call().is_some_and(|call| call.window.is_some())
        };
        if site.is_evaluated_per_group() && site.expr.subexpressions().any(needs_groups) {
            return self.find_example_group(site, value, condition);
        }
        let replacements = without_own_condition(site);
        let rows = self.row_source_sql_replacing(site.scope.select, &replacements, &[]);
        self.probe_in_scope(&site.scope, &first_example_sql(value, condition, &rows))
    }

    /// Probes for a group of rows that reaches the expression `site` and meets `condition`, and
    /// returns `value` for it. If grouping all rows costs too much, only the first table's first
    /// rows are grouped.
    pub fn find_example_group(&self, site: &ExprSite, value: &str, condition: &str) -> ProbeResult {
        if self.probes.is_exhausted() {
            return ProbeResult::NotFound;
        }
        let select = site.scope.select;
        let replacements = without_own_condition(site);
        let grouping = self.grouping_sql(select, &replacements);
        let probe = |sources: &[SourceReplacement]| {
            let clauses = self.row_source_sql_replacing(select, &replacements, sources) + &grouping;
            self.probe_in_scope(&site.scope, &first_example_sql(value, condition, &clauses))
        };

        let among_all_rows = probe(&[]);
        let (ProbeResult::OutOfBudget, Some(first)) = (&among_all_rows, select.from.first()) else {
            return among_all_rows;
        };
        let table = SqlPrinter::new(self.tree).source_sql(first.source);
        let first_rows = format!("(SELECT * FROM {table} LIMIT {FALLBACK_GROUPED_ROWS})");
        match probe(&[(first.source, first_rows)]) {
            ProbeResult::Found(example) => {
                ProbeResult::Found(format!("{example} (in the first {FALLBACK_GROUPED_ROWS} rows)"))
            }
            ProbeResult::NotFound | ProbeResult::OutOfBudget => ProbeResult::OutOfBudget,
        }
    }
}
