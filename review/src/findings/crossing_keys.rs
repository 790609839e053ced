//! The finding `crosses-tenants`: a visible row that refers to another tenant's row.
//!
//! Either the data is wrong, or the table is tied by the wrong column and the row is not this
//! tenant's at all.

use shop_sql_messages::findings::PolicyFindingKind;
use shop_sql_rules::{plan::parenthesized_rule_sql, tenants::Ties};
use shop_sql_sqlite::error::Result;

use super::{
    finder::{FindingSubject, PolicyMistakeFinder},
    sampling::RowSearchOutcome,
};
use crate::{foreign_keys::ForeignKeyGraph, ownership::OwnershipSql};

impl PolicyMistakeFinder<'_> {
    /// Reports each declared foreign key by which a visible row refers to a row of a tied table that
    /// is another tenant's.
    pub fn check_for_keys_that_cross_tenants(
        &mut self,
        foreign_keys: &ForeignKeyGraph,
        ties: &Ties,
    ) -> Result<()> {
        let ownership = OwnershipSql { real: self.real, ties };
        for key in &foreign_keys.keys {
            let Some(child) = self.plan.entry(&key.child_table) else { continue };
            if !child.is_shown() {
                continue;
            }
            let Some(is_anothers) = ownership.belongs_to_another_tenant(&key.parent_table) else {
                continue;
            };
            let Some(link) = key.to_link(self.real)? else { continue };
            let Some(table) = self.real_table_sql(child)? else { continue };
            let crosses = link.parent_row_meets(&is_anothers);
            let search = format!(
                "{} AND {}",
                table.visible_row_condition(),
                parenthesized_rule_sql(&crosses)
            );
            let outcome = self.search_for_row(&table, &search)?;
            if outcome != RowSearchOutcome::Found {
                continue;
            }
            let mut filter = format!("NOT {}", crosses.replace("\n)", ")"));
            let rules = self.policy.rules_for(&child.name);
            if let Some(stated) = rules.and_then(|rules| rules.stated_row_filter()) {
                filter += &format!(" AND ({stated}\n)");
            }
            self.report_finding(
                PolicyFindingKind::CrossesTenants,
                FindingSubject::table_column(&child.name, &key.column_pairs[0].child_column),
                format!(
                    "refers, in a visible row, to another tenant's row of {}",
                    key.parent_table
                ),
                format!(
                    "Check that the right column ties {}, and that its rows are right. To withhold \
                     such rows, write rows = {filter:?}.",
                    child.name
                ),
            );
        }
        Ok(())
    }
}
