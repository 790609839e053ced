//! The findings `rule-reads-restricted`, `view-on-masked` and `bare-outer-name`: SQL in which a name
//! may not mean what its author thinks.
//!
//! A rule or a view reads other tables as the agent sees them, with their masks and row filters. Its
//! author may have meant the real tables.

use shop_sql_messages::{findings::PolicyFindingKind, review::PolicyVisibility};
use shop_sql_rules::plan::{PlanEntry, ViewExpansion, rule_query};
use shop_sql_syntax::{names::quote_if_needed, tree::QueryTree};

use super::{
    finder::{FindingSubject, PolicyMistakeFinder, RULES_OWN_TABLE, RuleKey, masked_columns},
    negation::find_negated_table,
};

/// A masked column that some SQL reads.
struct MaskedColumnName {
    /// The name of the table that has the masked column.
    table: String,
    /// The name of the masked column.
    column: String,
}

impl PolicyMistakeFinder<'_> {
    /// Reports a table's row filter, mask or view definition if it computes with another table's masked
    /// values, or negates a filtered table, as in `NOT IN (SELECT …)`.
    pub fn check_for_rules_that_read_restricted_data(&mut self, entry: &PlanEntry) {
        if entry.restriction().is_none() {
            return;
        }
        let table = FindingSubject::whole_table(&entry.name);
        let rules = self.policy.rules_for(&entry.name);
        if let Some(filter) = rules.and_then(|rules| rules.stated_row_filter()) {
            let subject = table.caused_by_rule(RuleKey::RowFilter);
            self.report_if_query_reads_restricted_data(
                &rule_query(&entry.source_before_rules(), filter),
                subject,
            );
        }
        for (column, mask) in masked_columns(entry) {
            let subject = table.caused_by_rule(RuleKey::MaskOfColumn(column));
            self.report_if_query_reads_restricted_data(
                &rule_query(&entry.source_before_rules(), mask),
                subject,
            );
        }
        if entry.is_policy_view
            && let Some(definition) = entry.view_query()
        {
            self.report_if_query_reads_restricted_data(&definition.select, table);
        }
    }

    /// Reports a finding on `subject` if the query computes with masked values, or negates a table that
    /// has a row filter.
    fn report_if_query_reads_restricted_data(&mut self, query: &str, subject: FindingSubject) {
        let Ok(tree) = self.real.resolver().parse(query, ViewExpansion::ViewsWithoutRules) else {
            return;
        };
        let negated = find_negated_table(&tree, &|source| self.is_read_through_row_filter(source));
        let restricted_table;
        let risk;
        if let Some(MaskedColumnName { table, column }) = self.masked_column_computed_with(&tree) {
            risk = format!("has a rule that reads {table}.{column}, and so gets its masked values");
            restricted_table = table;
        } else if let Some(table) = negated {
            risk = format!(
                "has a rule that negates {table}, and so overlooks the rows that its filter withholds"
            );
            restricted_table = table.into();
        } else {
            return;
        }
        let cure = format!("To read the real table, write unrestricted.{restricted_table}.");
        self.report_finding(PolicyFindingKind::RuleReadsRestricted, subject, risk, cure);
    }

    /// Reports a view in the database that computes with masked values, so that the agent gets other
    /// rows from it than the database's owner does.
    pub fn check_for_view_on_masked_values(&mut self, entry: &PlanEntry) {
        if entry.is_policy_view || entry.restricted_sources.is_empty() {
            return;
        }
        let Some(definition) = entry.view_query() else { return };
        let Ok(tree) =
            self.real.resolver().parse(&definition.select, ViewExpansion::ViewsWithoutRules)
        else {
            return;
        };
        if let Some(MaskedColumnName { table, column }) = self.masked_column_computed_with(&tree) {
            self.report_finding(
                PolicyFindingKind::ViewOnMasked,
                FindingSubject::whole_table(&entry.name),
                format!(
                    "computes with the masked values of {table}.{column}, so its rows can differ from the owner's"
                ),
                "Hide it, or define it under [views] from the unrestricted tables.",
            );
        }
    }

    /// Finds a masked column that a query does more with than return, such as compare or sort by it.
    fn masked_column_computed_with(&self, tree: &QueryTree) -> Option<MaskedColumnName> {
        for column_use in tree.column_uses() {
            let Some(entry) = self.real.resolver().entry_of_column(tree, column_use.column) else {
                continue;
            };
            let column = tree.declared_name(column_use.column);
            let verdict =
                entry.restriction().and_then(|restriction| restriction.column_verdict(column));
            if let Some(PolicyVisibility::Masked { .. }) = verdict {
                return Some(MaskedColumnName { table: entry.name.clone(), column: column.into() });
            }
        }
        None
    }

    /// Reports each mask or row filter with a subquery that names a column of the outer row without its
    /// table. The rules of hidden tables are checked too, since a visible table can inherit their filter.
    pub fn check_for_unqualified_outer_columns(&mut self) {
        for (name, rules) in &self.policy.tables {
            let Some(entry) = self.plan.entry(name) else { continue };
            if let Some(filter) = rules.stated_row_filter() {
                self.report_if_outer_column_is_unqualified(entry, filter, RuleKey::RowFilter);
            }
            for (column, mask) in &rules.mask {
                self.report_if_outer_column_is_unqualified(
                    entry,
                    mask,
                    RuleKey::MaskOfColumn(column),
                );
            }
        }
    }

    /// Reports a rule if a subquery in it names a column of the rule's own table without that table. A
    /// column that is later added to the subquery's table would silently take its place.
    fn report_if_outer_column_is_unqualified(
        &mut self,
        entry: &PlanEntry,
        rule: &str,
        key: RuleKey,
    ) {
        let Some(tree) = self.parse_rule(entry, rule) else { return };
        let queries_with_tables = tree.queries.iter().filter(|query| !query.sources.is_empty());
        let unqualified = queries_with_tables
            .flat_map(|query| tree.outer_columns(query))
            .find(|column| column.source == RULES_OWN_TABLE && column.written.qualifier.is_none());
        let Some(column) = unqualified else { return };
        let column = quote_if_needed(tree.declared_name(column));
        self.report_finding(
            PolicyFindingKind::BareOuterName,
            FindingSubject::whole_table(&entry.name).caused_by_rule(key),
            format!(
                "has a rule whose subquery names its own {column} without its table, so a new column there could take its place"
            ),
            format!("Write {}.{column}.", quote_if_needed(&entry.name)),
        );
    }
}
