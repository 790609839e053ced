//! The part of the finding `sensitive-column` that judges a table's real values: keys, salts, and
//! copies of sensitive columns. It ignores row filters, so that it says the same for every tenant.

use std::collections::HashSet;

use shop_sql_sqlite::{
    catalog::{ObjectKind, TableColumn},
    error::{Result, catch_sql_error},
};
use shop_sql_syntax::names::quote_name;

use super::{
    finder::PolicyMistakeFinder,
    sampling::RealTableSql,
    sensitive_columns::{ROWS_SAMPLED_FOR_SENSITIVE_VALUES, ShownTable},
};
use crate::{
    foreign_keys::ForeignKeyGraph,
    sensitive::{
        CopyFinder, SampledColumn, ValueProfile, reason_to_suspect_keys,
        sensitive_kind_of_column_name,
    },
};

/// A column of a real table.
pub struct ColumnName {
    table: String,
    column: String,
}

impl PolicyMistakeFinder<'_> {
    /// Reports each visible column of an ordinary table that seems to hold keys or salts, and tells
    /// `copies` of the table's columns. `reported` names those that are known to look sensitive.
    pub(super) fn check_for_keys(
        &mut self,
        shown: &ShownTable,
        reported: &[String],
        copies: &mut CopyFinder<ColumnName>,
    ) -> Result<()> {
        let entry = shown.entry;
        if entry.kind != ObjectKind::Table || entry.is_policy_view {
            return Ok(());
        }
        let Ok(mut columns) = catch_sql_error(self.real.connection.stored_columns(&entry.name))?
        else {
            return Ok(());
        };
        // Computing a generated column can fail, and SQL cannot spell a name that is not UTF-8.
        columns.retain(|column| {
            !column.generated && !column.name.contains(char::REPLACEMENT_CHARACTER)
        });
        let profiles = self.profile_real_values(&shown.sql, &columns)?;
        let unmasked = shown.columns.iter().filter(|column| !column.masked);
        let shown_as_stored: HashSet<&String> = unmasked.map(|column| &column.name).collect();
        let foreign_key_parts = self.real.agent.foreign_keys(&entry.into())?.concat();
        for (column, profile) in columns.iter().zip(&profiles) {
            let is_key = column.key_position > 0
                || foreign_key_parts
                    .iter()
                    .any(|part| part.column.eq_ignore_ascii_case(&column.name));
            let sampled = SampledColumn { table: &entry.name, column, is_key };
            let key_reason = reason_to_suspect_keys(sampled, &columns, profile);
            let name = ColumnName { table: entry.name.clone(), column: column.name.clone() };
            let is_shown = shown_as_stored.contains(&column.name);
            if reported.contains(&column.name) {
                copies.add_source(name, profile);
            } else if let Some(reason) = key_reason {
                if is_shown {
                    self.report_sensitive_column(&entry.name, &column.name, reason);
                }
                copies.add_source(name, profile);
            } else if is_shown {
                copies.add_candidate(name, profile);
            } else if sensitive_kind_of_column_name(&entry.name, &column.name).is_some() {
                copies.add_source(name, profile);
            }
        }
        Ok(())
    }

    /// Reports each visible column that holds the values of a sensitive one. Columns that a foreign
    /// key joins are left to the finding `key-withheld-on-one-side`.
    pub(super) fn report_copies(
        &mut self,
        copies: &CopyFinder<ColumnName>,
        foreign_keys: &ForeignKeyGraph,
    ) {
        for (copy, source) in copies.copies_with_sources() {
            let copy_root = foreign_keys.root_column(&copy.table, &copy.column);
            if copy_root != foreign_keys.root_column(&source.table, &source.column) {
                let reason = format!("it holds the values of {}.{}", source.table, source.column);
                self.report_sensitive_column(&copy.table, &copy.column, &reason);
            }
        }
    }

    /// Samples all of a table's real rows, and returns a profile for each of `columns`.
    fn profile_real_values(
        &mut self,
        table: &RealTableSql,
        columns: &[TableColumn],
    ) -> Result<Vec<ValueProfile>> {
        let mut profiles = Vec::new();
        profiles.resize_with(columns.len(), ValueProfile::default);
        if columns.is_empty() {
            return Ok(profiles);
        }
        let select_list: Vec<String> =
            columns.iter().map(|column| quote_name(&column.name)).collect();
        let visited_all = self.visit_sample_of_rows(
            table,
            &select_list.join(", "),
            "1",
            ROWS_SAMPLED_FOR_SENSITIVE_VALUES,
            &mut |row| {
                for (index, profile) in profiles.iter_mut().enumerate() {
                    profile.add_value(row.get_ref_unwrap(index));
                }
            },
        )?;
        if !visited_all {
            self.sampled_tables.insert(table.table_name.into());
        }
        Ok(profiles)
    }
}
