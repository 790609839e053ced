//! The finding `releases-withheld`: a view or a mask that gives the agent something computed from
//! withheld data.
//!
//! No check can tell that such a result is safe. Two sums that differ by one person give that
//! person's value away, and so does one sum that is read before and after a change. So each such
//! rule needs a reviewer's reason.

use shop_sql_messages::findings::PolicyFindingKind;
use shop_sql_rules::plan::{Exposure, PlanEntry, ViewExpansion, means_agents_table, rule_query};
use shop_sql_syntax::tree::{QueryTree, SourceId};

use super::finder::{
    FindingSubject, PolicyMistakeFinder, RULES_OWN_TABLE, RuleKey, masked_columns,
};

impl PolicyMistakeFinder<'_> {
    /// Reports a view of the policy, and each mask of a table, that reads withheld data under
    /// `unrestricted.`.
    pub fn check_for_released_data(&mut self, entry: &PlanEntry) {
        if let Some(tree) = self.parse_policy_view(entry) {
            self.report_if_withheld_data_is_read(
                &tree,
                0,
                FindingSubject::whole_table(&entry.name),
            );
        }
        for (column, mask) in masked_columns(entry) {
            let query = rule_query(&entry.source_before_rules(), mask);
            let Ok(tree) = self.real.resolver().parse(&query, ViewExpansion::NoViews) else {
                continue;
            };
            let subject = FindingSubject::table_column(&entry.name, column)
                .caused_by_rule(RuleKey::MaskOfColumn(column));
            // A mask is there to read its own row, so only the other tables count.
            self.report_if_withheld_data_is_read(&tree, RULES_OWN_TABLE + 1, subject);
        }
    }

    /// Reports `subject` if a table of `tree`, from the source `first_source` on, gives withheld data.
    fn report_if_withheld_data_is_read(
        &mut self,
        tree: &QueryTree,
        first_source: SourceId,
        subject: FindingSubject,
    ) {
        let mut sources = first_source..tree.sources.len();
        let Some(table) = sources.find_map(|source| self.withheld_table_read_as(tree, source))
        else {
            return;
        };
        self.report_finding(
            PolicyFindingKind::ReleasesWithheld,
            subject,
            format!(
                "reads data of unrestricted.{table} that the policy withholds. Even an aggregate is \
                 not safe, since differences between aggregates, also over time, can give single \
                 values away"
            ),
            "Read the table without `unrestricted.`, or accept this finding with the reason why all \
             that follows from the result may be known.",
        );
    }

    /// The name of the table that `source` stands for, if it is a real table of which `tree` reads
    /// rows or columns that the agent does not see.
    fn withheld_table_read_as(&self, tree: &QueryTree, source: SourceId) -> Option<String> {
        let table =
            tree.sources[source].table.as_ref().filter(|table| !means_agents_table(table))?;
        let Some(entry) = self.plan.entry(&table.name) else { return Some(table.name.clone()) };
        let reads_withheld_data = match &entry.exposure {
            Exposure::Whole => false,
            Exposure::Hidden(_) | Exposure::Rebuilt => true,
            Exposure::View(_) => false,
            Exposure::Restricted(restriction) => {
                let columns = tree.all_subexpressions().filter_map(|node| node.as_column());
                let mut own_columns = columns.filter(|column| column.source == source);
                restriction.row_filter.is_some()
                    || own_columns.any(|column| {
                        !restriction.shows_column_unmasked(tree.declared_name(column))
                    })
            }
        };
        let mut behind_view = entry.restricted_sources.iter();
        let is_withheld =
            reads_withheld_data || behind_view.any(|name| self.withholds_any_of(name));
        is_withheld.then(|| entry.name.clone())
    }

    /// Whether the agent sees less than all the rows and columns of a table that has rules.
    fn withholds_any_of(&self, table: &str) -> bool {
        self.plan
            .restriction(table)
            .is_none_or(|rules| rules.row_filter.is_some() || rules.withholds_columns())
    }
}
