//! The findings `unexpectedly-hidden`, `missing-column` and `open-to-new`, which need only the policy
//! and the schema.

use shop_sql_config::TableAccess;
use shop_sql_messages::findings::PolicyFindingKind;
use shop_sql_rules::{MissingColumn, find_missing_columns, plan::Exposure};
use shop_sql_sqlite::catalog::ObjectKind;

use super::finder::{ALL_TABLES, FindingSubject, PolicyMistakeFinder};

impl PolicyMistakeFinder<'_> {
    /// Reports each table or view that the policy lists as visible but that ends up hidden, such as a
    /// view on a hidden table.
    pub fn check_for_unexpectedly_hidden_tables(&mut self) {
        for (name, rules) in &self.policy.tables {
            if rules.hidden {
                continue;
            }
            let Some(entry) = self.plan.entry(name) else { continue };
            if let Exposure::Hidden(reason) = &entry.exposure {
                self.report_finding(
                    PolicyFindingKind::UnexpectedlyHidden,
                    FindingSubject::whole_table(&entry.name),
                    format!("cannot be shown: {reason}"),
                    "Show what it needs, define it anew under [views], or say hidden = true.",
                );
            }
        }
    }

    /// Reports each name in a table's `columns` that the table lacks.
    pub fn check_for_missing_columns(&mut self) {
        for MissingColumn { table, column } in
            find_missing_columns(self.real.resolver(), self.policy)
        {
            self.report_finding(
                PolicyFindingKind::MissingColumn,
                FindingSubject::table_column(&table, &column),
                "is listed in `columns`, but the table has no such column. One that is added under that name would be visible",
                "Correct the name, or remove it and its mask once the migration is over.",
            );
        }
    }

    /// Reports where a table or column that is added to the database later would be visible at once,
    /// although the policy withholds other data.
    pub fn check_for_future_tables_and_columns_being_visible(&mut self) {
        if !self.policy.restricts_data() {
            return;
        }
        if self.policy.table_access() == TableAccess::All {
            self.report_finding(
                PolicyFindingKind::OpenToNew,
                FindingSubject::whole_table(ALL_TABLES),
                "stands for any table that is added later, which would be visible",
                "Set access.tables = \"listed\".",
            );
        }
        for (name, rules) in &self.policy.tables {
            if rules.columns.is_some() {
                continue;
            }
            let Some(entry) = self.plan.entry(name) else { continue };
            if entry.is_shown() && entry.kind == ObjectKind::Table {
                self.report_finding(
                    PolicyFindingKind::OpenToNew,
                    FindingSubject::whole_table(&entry.name),
                    "would show any column that is added later",
                    "List the visible ones in `columns`.",
                );
            }
        }
    }
}
