//! The findings `weak-mask` and `filter-passes-all`: rules that withhold less than their author meant,
//! as trying them on the real rows shows.

use shop_sql_messages::findings::PolicyFindingKind;
use shop_sql_rules::{
    plan::{PlanEntry, parenthesized_rule_sql},
    tenants::variable_name,
};
use shop_sql_sqlite::error::Result;
use shop_sql_syntax::{
    names::quote_name,
    tree::{Expr, ExprKind},
};

use super::{
    finder::{FindingSubject, PolicyMistakeFinder, RuleKey, masked_columns, rule_expression},
    sampling::RowSearchOutcome,
};

impl PolicyMistakeFinder<'_> {
    /// Reports each mask of a table whose result, in some visible row, still holds the whole original
    /// value.
    pub fn check_for_weak_masks(&mut self, entry: &PlanEntry) -> Result<()> {
        for (column, mask) in masked_columns(entry) {
            let Some(tree) = self.parse_rule(entry, mask) else { continue };
            if !rule_expression(&tree).is_some_and(mask_could_leak_by_mistake) {
                continue;
            }
            let Some(table) = self.real_table_sql(entry)? else { continue };
            let leaks = sql_mask_holds_original(&entry.name, column, mask);
            let condition = format!("{} AND {leaks}", table.visible_row_condition());
            let outcome = self.search_for_row(&table, &condition)?;
            if outcome == RowSearchOutcome::Found {
                self.report_finding(
                    PolicyFindingKind::WeakMask,
                    FindingSubject::table_column(&entry.name, column)
                        .caused_by_rule(RuleKey::MaskOfColumn(column)),
                    "is masked, but for some row the masked value still holds the whole original",
                    "Make the mask cover odd values too, such as one without the separator that it looks for.",
                );
            }
        }
        Ok(())
    }

    /// Reports a table's row filter if the table has rows and the filter withholds none of them.
    pub fn check_for_filter_that_passes_all_rows(&mut self, entry: &PlanEntry) -> Result<()> {
        if entry.restriction().is_none_or(|rules| rules.row_filter.is_none())
            || self.has_standard_tenant_filter(entry)
        {
            return Ok(());
        }
        let Some(table) = self.real_table_sql(entry)? else { return Ok(()) };
        let Some(filter) = &table.row_filter else { return Ok(()) };
        let is_withheld = format!("CASE WHEN {filter} THEN 0 ELSE 1 END");
        let withheld_row = self.search_for_row(&table, &is_withheld)?;
        let risk = match withheld_row {
            RowSearchOutcome::Found => return Ok(()),
            RowSearchOutcome::NoneInSample => {
                "has a row filter that withholds no row of a large sample"
            }
            RowSearchOutcome::NoneInTable => {
                if self.unreadable_tables.contains(table.table_name) {
                    return Ok(());
                }
                let any_row = self.search_for_row(&table, "1")?;
                if any_row == RowSearchOutcome::NoneInTable {
                    return Ok(());
                }
                "has a row filter that withholds no row"
            }
        };
        self.report_finding(
            PolicyFindingKind::FilterPassesAll,
            FindingSubject::whole_table(&entry.name).caused_by_rule(RuleKey::RowFilter),
            risk,
            "Check where each OR binds, and that a column in a subquery belongs to the subquery's own table.",
        );
        Ok(())
    }

    /// Whether a table is filtered by `tenant`, `follows` or `referenced_by`, or by just
    /// `column = :variable`. Such a filter is sound even if it withholds nothing, since a small table may well hold only one tenant's rows.
    fn has_standard_tenant_filter(&self, entry: &PlanEntry) -> bool {
        let Some(rules) = self.policy.rules_for(&entry.name) else { return false };
        if rules.has_key_conditions() {
            return true;
        }
        let Some(filter_sql) = &rules.rows else { return false };
        let Some(tree) = self.parse_rule(entry, filter_sql) else { return false };
        let Some(filter) = rule_expression(&tree) else { return false };
        filter.op == ExprKind::Infix("=")
            && filter.args[0].as_column().is_some()
            && variable_name(&filter.args[1]).is_some()
    }
}

/// Whether a mask reads data other than through `pseudonym()` or `redact()`, and so could show an
/// original value by mistake. A pseudonym's digits can spell any short id by chance, and `redact()` is
/// meant to leave harmless text whole.
fn mask_could_leak_by_mistake(mask: &Expr) -> bool {
    if mask.as_column().is_some() || mask.subquery().is_some() {
        return true;
    }
    !mask.is_call_of(&["pseudonym", "redact"]) && mask.children().any(mask_could_leak_by_mistake)
}

/// Writes the SQL condition that a column's masked value contains the whole original value, in any
/// letter case.
fn sql_mask_holds_original(table: &str, column: &str, mask: &str) -> String {
    let original = format!("lower(CAST({}.{} AS TEXT))", quote_name(table), quote_name(column));
    let masked = format!("lower(CAST({} AS TEXT))", parenthesized_rule_sql(mask));
    // A letter or two can turn up anywhere by chance, so such a short value counts only at either end.
    let is_at_an_end = format!(
        "{original} IN (substr({masked}, 1, length({original})), substr({masked}, -length({original})))"
    );
    format!(
        "{original} <> '' AND instr({masked}, {original}) AND (length({original}) > 2 OR {is_at_an_end})"
    )
}
