//! The findings on views: `view-bypassed`, for a rule on a view that the agent can avoid by reading the
//! view's tables, and `open-to-new`, for a `*` in a view of the policy.

use shop_sql_messages::{findings::PolicyFindingKind, review::PolicyVisibility};
use shop_sql_rules::plan::{PlanEntry, Restriction, ViewExpansion, means_agents_table, rule_query};
use shop_sql_sqlite::{catalog::ObjectKind, connection::SqlAuthor, reserved::RESERVED_SCHEMA};
use shop_sql_syntax::{
    names::quote_name,
    tree::{QueryTree, ResultColumn, ResultNaming},
};

use super::finder::{FindingSubject, PolicyMistakeFinder, RuleKey, rule_expression};

impl PolicyMistakeFinder<'_> {
    /// Reports each column that the policy hides or masks in a view of the database, while the table
    /// that the column comes from shows it.
    pub fn check_for_view_column_visible_in_its_table(&mut self, entry: &PlanEntry) {
        let Some(restriction) = rules_if_stored_view(entry) else { return };
        let sql = format!("SELECT * FROM {RESERVED_SCHEMA}.{}", quote_name(&entry.name));
        let Ok(real_view) = self.real.connection.compile(SqlAuthor::Server, &sql) else { return };
        let origins = real_view.columns_with_metadata();
        for ((column, verdict), origin) in restriction.columns.iter().zip(origins) {
            let Some(table) = origin.table_name() else { continue };
            let Some(table_column) = origin.origin_name() else { continue };
            let is_visible_in_table = !self.plan.hides_table(table)
                && self
                    .plan
                    .restriction(table)
                    .is_none_or(|rules| rules.shows_column_unmasked(table_column));
            if *verdict != PolicyVisibility::Visible && is_visible_in_table {
                self.report_finding(
                    PolicyFindingKind::ViewBypassed,
                    FindingSubject::table_column(&entry.name, column),
                    format!("is withheld on the view, but visible as {table}.{table_column}"),
                    format!("Put the rule on {table}: its views then follow it."),
                );
            }
        }
    }

    /// Reports a view of the database that has a row filter, if a table behind the view lacks some
    /// condition of that filter and so shows the withheld rows.
    pub fn check_for_view_rows_visible_in_its_table(&mut self, entry: &PlanEntry) {
        let Some(restriction) = rules_if_stored_view(entry) else { return };
        let Some(filter) = &restriction.row_filter else { return };
        let Some(tables) = self.tables_behind_view_filter(entry, filter) else { return };
        let view_conditions = self.row_filter_conditions(&entry.name);
        for table in tables {
            let table_conditions = self.row_filter_conditions(&table);
            if view_conditions.iter().all(|condition| table_conditions.contains(condition)) {
                continue;
            }
            self.report_finding(
                PolicyFindingKind::ViewBypassed,
                FindingSubject::whole_table(&entry.name).caused_by_rule(RuleKey::RowFilter),
                format!("has a row filter, but {table} shows the rows that it withholds"),
                format!("Put the filter on {table}: its views then follow it."),
            );
            return;
        }
    }

    /// Names the tables behind a view whose columns the view's row filter tests. If the filter tests only
    /// values that the view computes, it could stand for rows of any of the view's tables, so all are
    /// named. Returns `None` if the filter cannot be parsed.
    fn tables_behind_view_filter(&self, view: &PlanEntry, filter: &str) -> Option<Vec<String>> {
        let query = rule_query(&view.source_before_rules(), filter);
        let tree = self.real.resolver().parse(&query, ViewExpansion::AllViews).ok()?;
        let mut tables = Vec::new();
        for view_column in tree.columns_within(rule_expression(&tree)?) {
            for table_column in tree.table_columns_behind(view_column) {
                let source = &tree.sources[table_column.source];
                if source.is_in_view
                    && let Some(table) = &source.table
                {
                    tables.push(table.name.clone());
                }
            }
        }
        Some(if tables.is_empty() { view.tables_read.clone() } else { tables })
    }

    /// Splits the row filter of a table or view at its `AND`s, and returns the SQL of each condition. The
    /// list is empty if there is no filter that can be parsed.
    fn row_filter_conditions(&self, table: &str) -> Vec<String> {
        let Some(entry) = self.plan.entry(table) else { return Vec::new() };
        let filter = entry.restriction().and_then(|restriction| restriction.row_filter.as_ref());
        let Some(filter) = filter else { return Vec::new() };
        let Some(tree) = self.parse_rule(entry, filter) else { return Vec::new() };
        tree.root().arms[0].conditions().map(|condition| tree.to_sql(condition)).collect()
    }

    /// Reports a view of the policy that selects `*` from a real table and has no list of visible
    /// columns, since it would show any column that is added to that table later.
    pub fn check_for_star_in_policy_view(&mut self, entry: &PlanEntry) {
        if self.policy.rules_for(&entry.name).is_some_and(|rules| rules.columns.is_some()) {
            return;
        }
        let Some(tree) = self.parse_policy_view(entry) else { return };
        let mut outputs = tree.root().arms.iter().flat_map(|select| &select.results);
        let has_star = outputs.any(|output| comes_from_star_on_real_table(&tree, output));
        if has_star {
            self.report_finding(
                PolicyFindingKind::OpenToNew,
                FindingSubject::whole_table(&entry.name),
                "has a *, so it would show any column that is added later",
                "Name its columns.",
            );
        }
    }
}

/// Returns the masks and the row filter of a view that is stored in the database. Returns `None` for a
/// table, for a view that the policy defines, and for a view without rules.
fn rules_if_stored_view(entry: &PlanEntry) -> Option<&Restriction> {
    if entry.kind != ObjectKind::View || entry.is_policy_view {
        return None;
    }
    entry.restriction()
}

/// Whether a result column comes from a `*` over a table under `unrestricted.`, directly or through
/// subqueries. A `*` over any other table gives only the columns that the agent sees anyway.
fn comes_from_star_on_real_table(tree: &QueryTree, output: &ResultColumn) -> bool {
    if output.naming != ResultNaming::Star {
        return false;
    }
    let Some(column) = output.expr.as_column() else { return false };
    let table = tree.sources[column.source].table.as_ref();
    table.is_some_and(|table| !means_agents_table(table))
        || tree.results_behind(column).any(|inner| comes_from_star_on_real_table(tree, inner))
}
