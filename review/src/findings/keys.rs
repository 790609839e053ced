//! The finding `key-withheld-on-one-side`: a foreign key whose two columns hold the same values, and
//! which the policy does not withhold alike.

use shop_sql_messages::{findings::PolicyFindingKind, review::PolicyVisibility};
use shop_sql_rules::plan::PlanEntry;
use shop_sql_sqlite::{error::Result, reserved::RESERVED_SCHEMA};
use shop_sql_syntax::{
    names::{quote_if_needed, quote_name},
    tree::Expr,
};

use super::{
    finder::{FindingSubject, PolicyMistakeFinder, rule_expression},
    sampling::RowSearchOutcome,
};
use crate::foreign_keys::ForeignKeyGraph;

/// How a policy shows a column, in a form that can be compared between two columns.
#[derive(PartialEq)]
enum ColumnVisibility {
    /// The agent does not see the column at all.
    Hidden,
    /// The agent sees the result of a mask.
    Masked {
        /// The mask's SQL with `?` in place of the column's own name, as in `pseudonym(?)`.
        mask_template: String,
    },
    /// The agent sees the column's real values.
    Visible,
}

/// The column at one end of a foreign key: the referring column, or the column referred to.
struct ForeignKeyEnd<'a> {
    /// The table that has the column.
    table: &'a PlanEntry,
    /// The column's name.
    column: &'a str,
    /// Whether the policy shows, masks or hides the column.
    visibility: ColumnVisibility,
}

impl PolicyMistakeFinder<'_> {
    /// Reports each foreign key between two visible tables that is hidden or masked at one end and not
    /// alike at the other, or whose pseudonyms fail to match although its values do.
    pub fn check_for_foreign_keys_withheld_on_one_side(
        &mut self,
        foreign_keys: &ForeignKeyGraph,
    ) -> Result<()> {
        for key in &foreign_keys.keys {
            let Some(child_table) = self.plan.entry(&key.child_table) else { continue };
            let Some(parent_table) = self.plan.entry(&key.parent_table) else { continue };
            if !child_table.is_shown() || !parent_table.is_shown() {
                continue;
            }
            for pair in &key.column_pairs {
                let child = self.describe_key_end(child_table, &pair.child_column);
                let parent = self.describe_key_end(parent_table, &pair.parent_column);
                if child.visibility == parent.visibility {
                    self.report_if_pseudonyms_break_join(&child, &parent)?;
                } else if child.visibility == ColumnVisibility::Hidden
                    || parent.visibility == ColumnVisibility::Visible
                {
                    self.report_exposed_key_end(&parent, &child);
                } else {
                    self.report_exposed_key_end(&child, &parent);
                }
            }
        }
        Ok(())
    }

    /// Looks up how the policy shows the column at one end of a foreign key.
    fn describe_key_end<'e>(&self, table: &'e PlanEntry, column: &'e str) -> ForeignKeyEnd<'e> {
        let visibility = match table.restriction().and_then(|rules| rules.column_verdict(column)) {
            Some(PolicyVisibility::Hidden { .. }) => ColumnVisibility::Hidden,
            Some(PolicyVisibility::Masked { mask }) => {
                let template = self.mask_with_placeholder(table, column, mask);
                ColumnVisibility::Masked { mask_template: template.unwrap_or(mask.clone()) }
            }
            Some(PolicyVisibility::Visible) | None => ColumnVisibility::Visible,
        };
        ForeignKeyEnd { table, column, visibility }
    }

    /// Prints a column's mask with `?` in place of the column's name, so that the masks of two columns
    /// can be compared. Returns `None` if the mask cannot be parsed.
    fn mask_with_placeholder(&self, table: &PlanEntry, column: &str, mask: &str) -> Option<String> {
        let tree = self.parse_rule(table, mask)?;
        let replace_column = |part: &Expr| {
            let name = tree.declared_name(part.as_column()?);
            if name.eq_ignore_ascii_case(column) { Some("?".into()) } else { None }
        };
        Some(tree.to_sql_replacing(rule_expression(&tree)?, &replace_column))
    }

    /// Reports that the `exposed` end of a foreign key shows values which the policy hides, or masks in
    /// another way, at the `withheld` end.
    fn report_exposed_key_end(&mut self, exposed: &ForeignKeyEnd, withheld: &ForeignKeyEnd) {
        let subject = FindingSubject::table_column(&exposed.table.name, exposed.column);
        let other = format!("{}.{}", withheld.table.name, withheld.column);
        if let ColumnVisibility::Masked { mask_template } = &withheld.visibility {
            self.report_finding(
                PolicyFindingKind::KeyWithheldOnOneSide,
                subject,
                format!(
                    "holds the values of {other}, which is masked otherwise, so the original can show and their join is empty"
                ),
                format!("Mask it alike: {}.", mask_setting_toml(exposed.column, mask_template)),
            );
        } else {
            self.report_finding(
                PolicyFindingKind::KeyWithheldOnOneSide,
                subject,
                format!("holds the values of {other}, which is hidden"),
                "Hide both sides, or mask both alike.",
            );
        }
    }

    /// Reports a foreign key with the same `pseudonym()` mask at both ends, if some child's value is spelt
    /// differently from its parent's, as `ann` and `Ann` can be. The two get different pseudonyms.
    fn report_if_pseudonyms_break_join(
        &mut self,
        child: &ForeignKeyEnd,
        parent: &ForeignKeyEnd,
    ) -> Result<()> {
        let ColumnVisibility::Masked { mask_template } = &child.visibility else { return Ok(()) };
        if !mask_template.starts_with("pseudonym(?") {
            return Ok(());
        }
        let Some(child_table) = self.real_table_sql(child.table)? else { return Ok(()) };
        let outcome =
            self.search_for_row(&child_table, &sql_parent_is_spelt_otherwise(child, parent))?;
        if outcome != RowSearchOutcome::Found {
            return Ok(());
        }
        let other = format!("{}.{}", parent.table.name, parent.column);
        let better_template = mask_template.replacen('?', "lower(trim(?))", 1);
        let better_mask = mask_setting_toml(child.column, &better_template);
        self.report_finding(
            PolicyFindingKind::KeyWithheldOnOneSide,
            FindingSubject::table_column(&child.table.name, child.column),
            format!(
                "has values that its key takes as equal to those of {other}, but that get other pseudonyms"
            ),
            format!("Mask both sides alike, with one spelling: {better_mask}."),
        );
        Ok(())
    }
}

/// Writes the SQL condition that a child row's foreign key matches a parent row whose value is not the
/// same text, byte for byte.
fn sql_parent_is_spelt_otherwise(child: &ForeignKeyEnd, parent: &ForeignKeyEnd) -> String {
    let child_value = format!("{}.{}", quote_name(&child.table.name), quote_name(child.column));
    let parent_value = format!("its_parent.{}", quote_name(parent.column));
    let parent_table = quote_name(&parent.table.name);
    format!(
        "EXISTS (SELECT 1 FROM {RESERVED_SCHEMA}.{parent_table} AS its_parent \
         WHERE {parent_value} = +{child_value} \
         AND CAST({parent_value} AS TEXT) <> CAST({child_value} AS TEXT) COLLATE BINARY)"
    )
}

/// Writes the line of a policy file that masks `column`, from a mask that has `?` for the column.
fn mask_setting_toml(column: &str, mask_template: &str) -> String {
    format!("mask.{column:?} = {:?}", mask_template.replace('?', &quote_if_needed(column)))
}
