//! The finding `not-tied`: under row filters that were written by hand, a table for which nothing
//! proves that it shows only the tenant's rows.
//!
//! The proof is the one that refuses a start under the key `tenant`. The cure is the rule that
//! `policy init --tenant` would write.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_config::{Policy, TENANT_VARIABLE};
use shop_sql_messages::findings::PolicyFindingKind;
use shop_sql_rules::tenants::{Tie, Ties, UntiedTable, variable_name};
use shop_sql_sqlite::error::Result;
use shop_sql_syntax::{
    token::{TokenKind, tokens},
    tree::{ExprKind, QueryTree},
};

use super::{
    children::is_generic_column_name,
    finder::{FindingSubject, PolicyMistakeFinder, RULES_OWN_TABLE, RuleKey},
};
use crate::{
    foreign_keys::ForeignKeyGraph,
    tenants::{ProposedTie, TieProposals, propose_ties},
};

/// The cure for a table to which no rule can be proposed.
const CURE_WITHOUT_PROPOSAL: &str = "Tie it with `tenant`, `follows` or `referenced_by`. If every \
    tenant may see the same rows, write shared = true.";

impl PolicyMistakeFinder<'_> {
    /// Reports each visible table that is neither tied nor shared, if the policy's row filters read
    /// a variable. A policy that requires ties does not start with such a table.
    pub fn check_for_tables_that_are_not_tied(
        &mut self,
        foreign_keys: &ForeignKeyGraph,
        ties: &Ties,
    ) -> Result<()> {
        if !has_row_filter_that_reads_variable(self.policy) {
            return Ok(());
        }
        let untied = ties.untied_tables();
        if untied.is_empty() {
            return Ok(());
        }
        let column = self.likely_name_of_tenant_column(foreign_keys, ties);
        let proposals = propose_ties(self.real, foreign_keys, &column)?;
        for UntiedTable { name, reason } in &untied {
            let mut cure = self.cure_for_untied_table(name, &proposals, ties);
            if self.policy.tenant_variable().is_none() {
                cure = format!("Call the tenant's variable `{TENANT_VARIABLE}`. {cure}");
            }
            self.report_finding(
                PolicyFindingKind::NotTied,
                FindingSubject::whole_table(name).caused_by_rule(RuleKey::RowFilter),
                format!("could show another tenant's rows, since {reason}"),
                cure,
            );
        }
        Ok(())
    }

    /// Guesses what the schema calls the column that holds a tenant's id. Each column that ties a
    /// table, or that a filter compares with a variable, votes for its name. A column such as
    /// `orgs.id` votes for the names of the foreign keys that refer to it.
    fn likely_name_of_tenant_column(&self, foreign_keys: &ForeignKeyGraph, ties: &Ties) -> String {
        let mut votes: BTreeMap<String, usize> = BTreeMap::new();
        for table in self.policy.tables.keys() {
            let columns = match ties.tie_of(table) {
                Some(Tie::Column { name, .. }) => vec![name.clone()],
                _ => self.columns_compared_with_variable(table),
            };
            for column in columns {
                if !is_generic_column_name(&column) {
                    *votes.entry(column.to_ascii_lowercase()).or_default() += 1;
                    continue;
                }
                let to_table = foreign_keys
                    .keys
                    .iter()
                    .filter(|key| key.parent_table.eq_ignore_ascii_case(table));
                for pair in to_table.flat_map(|key| &key.column_pairs) {
                    if pair.parent_column.eq_ignore_ascii_case(&column) {
                        *votes.entry(pair.child_column.to_ascii_lowercase()).or_default() += 1;
                    }
                }
            }
        }
        let winner = votes.into_iter().max_by_key(|(_, count)| *count);
        winner.map_or_else(|| format!("{TENANT_VARIABLE}_id"), |(name, _)| name)
    }

    /// The columns of `table` that an operator in its `rows` compares with a variable, in any way.
    fn columns_compared_with_variable(&self, table: &str) -> Vec<String> {
        let Some(tree) = self.parse_stated_filter(table) else { return Vec::new() };
        let mut columns = Vec::new();
        for node in tree.all_subexpressions() {
            let reads_variable = node.subexpressions().any(|part| variable_name(part).is_some());
            for column in node.args.iter().filter_map(|operand| operand.as_column()) {
                if reads_variable && column.source == RULES_OWN_TABLE {
                    columns.push(tree.declared_name(column).to_owned());
                }
            }
        }
        columns
    }

    /// Whether the `rows` of `table` has `column IS NULL` as one side of an `OR`.
    fn filter_tests_for_null(&self, table: &str, column: &str) -> bool {
        let Some(tree) = self.parse_stated_filter(table) else { return false };
        let alternatives =
            tree.all_subexpressions().filter(|node| node.op == ExprKind::Infix("OR"));
        alternatives.flat_map(|node| &node.args).any(|test| {
            test.op == ExprKind::Infix("IS")
                && test.args[1].op == ExprKind::Null
                && test.args[0].as_column().is_some_and(|read| tree.declared_name(read) == column)
        })
    }

    /// Parses the `rows` of `table` as the policy states it, if it has one.
    fn parse_stated_filter(&self, table: &str) -> Option<QueryTree> {
        let filter = self.policy.rules_for(table)?.stated_row_filter()?;
        self.parse_rule(self.plan.entry(table)?, filter)
    }

    /// Words the keys that would tie `table`, with those that other tables then need.
    fn cure_for_untied_table(&self, table: &str, proposals: &TieProposals, ties: &Ties) -> String {
        let Some(setting) = proposals.by_table.get(table).and_then(ProposedTie::as_setting) else {
            return CURE_WITHOUT_PROPOSAL.into();
        };
        let mut cure = match &proposals.by_table[table] {
            ProposedTie::Column(column) if self.filter_tests_for_null(table, column) => {
                format!("Write tenant = {{ column = {column:?}, null = \"shared\" }}")
            }
            _ => format!("Write {setting}"),
        };
        let filter = self.policy.rules_for(table).and_then(|rules| rules.stated_row_filter());
        if filter.is_some_and(|filter| reads_variable(filter)) {
            cure += ", and take every test of the tenant out of `rows`";
        }
        cure += ".";

        // A table that shows gets a finding and a cure of its own.
        let mut pending = proposals.by_table[table].related_tables();
        let mut seen = BTreeSet::new();
        loop {
            let Some(other) = pending.pop() else { return cure };
            let is_new = seen.insert(other);
            if !is_new || ties.tie_of(other).is_some() || !self.plan.hides_table(other) {
                continue;
            }
            let Some(proposal) = proposals.by_table.get(other) else { continue };
            if let Some(setting) = proposal.as_setting() {
                cure += &format!(" Also add tables.{other:?} = {{ hidden = true, {setting} }}.");
            }
            pending.extend(proposal.related_tables());
        }
    }
}

/// Whether the row filter of any table, in any of the policy's databases, reads a variable.
fn has_row_filter_that_reads_variable(policy: &Policy) -> bool {
    let mut filters = policy.rules_of_all_databases().filter_map(|rules| rules.stated_row_filter());
    filters.any(|filter| reads_variable(filter))
}

/// Whether a rule's text has a `:variable`.
fn reads_variable(rule: &str) -> bool {
    tokens(rule).any(|token| token.kind == TokenKind::Placeholder)
}
