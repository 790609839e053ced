//! The part of the finding `sensitive-column` that judges a table's real values: keys, salts, and
//! copies of sensitive columns. It ignores row filters, so that it says the same for every tenant.

use std::collections::HashSet;

use shop_sql_rules::plan::PlanEntry;
use shop_sql_sqlite::{
    catalog::TableColumn,
    error::{Result, catch_sql_error},
};
use shop_sql_syntax::names::quote_name;

use super::{
    finder::PolicyMistakeFinder,
    sampling::{ROWS_SAMPLED_FOR_SENSITIVE_VALUES, RealTableSql},
};
use crate::{
    foreign_keys::ForeignKeyGraph,
    sensitive::{
        CopyFinder, KeySuspicion, SampledColumn, VALUES_PER_CANDIDATE, ValueProfile,
        is_about_users, is_key_column, sensitive_kind_of_column_name,
    },
};

/// The name of a column of a real table.
pub struct ColumnName {
    table: String,
    column: String,
}

/// What a sample of all of an ordinary table's rows says of its columns, hidden ones too.
pub struct RealTableProfile {
    columns: Vec<RealColumnProfile>,
    /// Whether the table was too large to read whole.
    is_partial: bool,
}

/// What a sample says of one column of a real table.
struct RealColumnProfile {
    name: String,
    has_sensitive_name: bool,
    /// Why the column seems to hold keys or salts, if it does.
    key_reason: Option<&'static str>,
    /// A column that can only be a candidate for a copy has just its first different values here.
    values: ValueProfile,
}

impl RealTableProfile {
    /// About how many bytes of memory the profile takes.
    pub fn memory_bytes(&self) -> usize {
        let values = self.columns.iter().map(|column| size_of_val(&column.values.fingerprints[..]));
        size_of_val(&self.columns[..]) + values.sum::<usize>()
    }
}

impl PolicyMistakeFinder<'_> {
    /// Reports each visible column of an ordinary table that seems to hold keys or salts, and tells
    /// `copies` of the table's columns. `reported` names those that are known to look sensitive.
    pub(super) fn check_for_keys(
        &mut self,
        entry: &PlanEntry,
        profile: &RealTableProfile,
        shown_as_stored: &HashSet<&str>,
        reported: &HashSet<String>,
        copies: &mut CopyFinder<ColumnName>,
    ) {
        if profile.is_partial {
            self.sampled_tables.insert(entry.name.clone());
        }
        for column in &profile.columns {
            let name = ColumnName { table: entry.name.clone(), column: column.name.clone() };
            let is_shown = shown_as_stored.contains(column.name.as_str());
            if reported.contains(&column.name) {
                copies.add_source(name, &column.values);
            } else if let Some(reason) = column.key_reason {
                if is_shown {
                    self.report_sensitive_column(&entry.name, &column.name, reason);
                }
                copies.add_source(name, &column.values);
            } else if is_shown {
                copies.add_candidate(name, &column.values);
            } else if column.has_sensitive_name {
                copies.add_source(name, &column.values);
            }
        }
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

    /// Samples all of an ordinary table's real rows. `reported` names the columns that are known to
    /// look sensitive. Returns `None` if the table's columns cannot be read.
    pub(super) fn profile_real_table(
        &mut self,
        table_sql: &RealTableSql,
        foreign_key_columns: &[String],
        reported: &HashSet<String>,
    ) -> Result<Option<RealTableProfile>> {
        let table = table_sql.table_name;
        let Ok(mut columns) = catch_sql_error(self.real.connection.stored_columns(table))? else {
            return Ok(None);
        };
        // Computing a generated column can fail, and SQL cannot spell a name that is not UTF-8.
        columns.retain(|column| {
            !column.generated && !column.name.contains(char::REPLACEMENT_CHARACTER)
        });
        let is_about_users = is_about_users(table);
        let mut samplers = Vec::new();
        for column in &columns {
            let is_key = is_key_column(column, foreign_key_columns);
            let sampled = SampledColumn { table, column, is_key };
            let suspicion = KeySuspicion::of(sampled, &columns, is_about_users);
            let has_sensitive_name = sensitive_kind_of_column_name(table, &column.name).is_some();
            let may_be_source =
                has_sensitive_name || suspicion.is_possible() || reported.contains(&column.name);
            let values = ValueProfile::default();
            samplers.push(ColumnSampler {
                column,
                suspicion,
                has_sensitive_name,
                may_be_source,
                values,
            });
        }
        let visited_all = self.sample_real_values(table_sql, &mut samplers)?;
        let columns = samplers.into_iter().map(ColumnSampler::into_profile).collect();
        Ok(Some(RealTableProfile { columns, is_partial: !visited_all }))
    }

    /// Gives each sampler the values of its column. Returns whether all rows were visited.
    fn sample_real_values(
        &mut self,
        table: &RealTableSql,
        samplers: &mut [ColumnSampler],
    ) -> Result<bool> {
        if samplers.is_empty() {
            return Ok(true);
        }
        let select_list: Vec<String> =
            samplers.iter().map(|sampler| quote_name(&sampler.column.name)).collect();
        self.visit_sample_of_rows(
            table,
            &select_list.join(", "),
            "1",
            ROWS_SAMPLED_FOR_SENSITIVE_VALUES,
            &mut |row| {
                for (index, sampler) in samplers.iter_mut().enumerate() {
                    if sampler.needs_more_values() {
                        sampler.values.add_value(row.get_ref_unwrap(index));
                    }
                }
            },
        )
    }
}

/// A column of a real table while its values are being sampled.
struct ColumnSampler<'a> {
    column: &'a TableColumn,
    suspicion: KeySuspicion,
    has_sensitive_name: bool,
    /// Whether the column may turn out to be sensitive, so that all its sampled values matter.
    may_be_source: bool,
    values: ValueProfile,
}

impl ColumnSampler<'_> {
    fn needs_more_values(&self) -> bool {
        self.may_be_source || self.values.fingerprints.len() < VALUES_PER_CANDIDATE
    }

    fn into_profile(mut self) -> RealColumnProfile {
        self.values.finish();
        RealColumnProfile {
            name: self.column.name.clone(),
            has_sensitive_name: self.has_sensitive_name,
            key_reason: self.suspicion.reason(&self.values),
            values: self.values,
        }
    }
}
