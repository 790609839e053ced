//! The finding `sensitive-column`: a visible column that seems to hold secrets or personal data.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use rusqlite::types::ValueRef;
use shop_sql_messages::{
    findings::PolicyFindingKind,
    review::{PolicyVisibility, ReviewProgress},
};
use shop_sql_rules::plan::PlanEntry;
use shop_sql_sqlite::{
    catalog::{ObjectKind, TableColumn},
    connection::SqlAuthor,
    error::{Result, catch_sql_error},
};
use shop_sql_syntax::names::quote_name;

use super::{
    earlier_samples::{TableSample, TableSamples},
    finder::{FindingSubject, PolicyMistakeFinder, rule_expression},
    keys_and_copies::ColumnName,
    sampling::{ROWS_SAMPLED_FOR_SENSITIVE_VALUES, RealTableSql},
};
use crate::{
    foreign_keys::ForeignKeyGraph,
    sensitive::{
        CopyFinder, SampledColumn, SensitiveValueTally, is_key_column, may_hold_setting_names,
        may_hold_setting_values, sensitive_kind_of_column_name,
    },
};

/// How many bytes at the start of each value are searched for sensitive data.
const BYTES_SEARCHED_PER_VALUE: usize = 8 << 10;

/// A table or view that the agent sees, with what the checks of its values all need.
struct ShownTable<'a> {
    /// What the policy does to the table.
    entry: &'a PlanEntry,
    /// The SQL that reads the table's real rows.
    sql: RealTableSql<'a>,
    /// The columns that the agent sees.
    columns: Vec<TableColumn>,
    /// The names of the columns that are in a visible foreign key.
    foreign_key_columns: Vec<String>,
}

impl PolicyMistakeFinder<'_> {
    /// Reports each visible column that looks sensitive, or holds the values of one that does. This is
    /// most of the work of a review, so `on_progress` is told of each table that is done.
    ///
    /// A table is not read if its sample in `earlier` says all that is needed. The samples go to `kept`.
    pub fn check_for_sensitive_columns(
        &mut self,
        foreign_keys: &ForeignKeyGraph,
        earlier: &TableSamples,
        kept: &mut TableSamples,
        on_progress: fn(ReviewProgress),
    ) -> Result<()> {
        let mut copies = CopyFinder::new();
        let mut progress =
            ReviewProgress { checked_tables: 0, total_tables: self.plan.shown_entries().count() };
        on_progress(progress);
        for entry in self.plan.shown_entries() {
            if let Some(sample) = self.check_table(entry, earlier, &mut copies)?
                && !self.unreadable_tables.contains(&entry.name)
            {
                kept.keep(&entry.name, sample);
            }
            progress.checked_tables += 1;
            on_progress(progress);
        }
        self.report_copies(&copies, foreign_keys);
        Ok(())
    }

    /// Reports the sensitive columns of one table or view, and tells `copies` of its columns. Returns
    /// the sample of an ordinary table that a later search can use.
    fn check_table(
        &mut self,
        entry: &PlanEntry,
        earlier: &TableSamples,
        copies: &mut CopyFinder<ColumnName>,
    ) -> Result<Option<Rc<TableSample>>> {
        let foreign_keys = catch_sql_error(self.real.agent.foreign_keys(&entry.into()))?;
        let key_parts = foreign_keys.unwrap_or_default().into_iter().flatten();
        let foreign_key_columns: Vec<String> = key_parts.map(|part| part.column).collect();
        let earlier_sample = earlier.find(&entry.name, &foreign_key_columns);
        if let Some(sample) = earlier_sample
            && let Some(rules) = entry.restriction()
            && sample.clears_all_shown_by(rules)
        {
            if sample.is_partial {
                self.sampled_tables.insert(entry.name.clone());
            }
            let shown_as_stored = rules.shown_columns().map(|(name, _)| name.as_str()).collect();
            self.check_for_keys(entry, &sample.profile, &shown_as_stored, &HashSet::new(), copies);
            return Ok(Some(Rc::clone(sample)));
        }

        let Some(sql) = self.real_table_sql(entry)? else { return Ok(None) };
        let columns = self.real.agent.columns_if_readable(&entry.into())?;
        let shown = ShownTable { entry, sql, columns, foreign_key_columns };
        let reported = self.check_visible_names_and_values(&shown)?;
        if entry.kind != ObjectKind::Table || entry.is_policy_view {
            return Ok(None);
        }
        let unmasked = shown.columns.iter().filter(|column| !column.masked);
        let shown_as_stored: HashSet<&str> = unmasked.map(|column| column.name.as_str()).collect();
        // A column that has just been reported may lack most of its values in the earlier profile.
        if let Some(sample) = earlier_sample
            && reported.is_empty()
        {
            self.check_for_keys(entry, &sample.profile, &shown_as_stored, &reported, copies);
            return Ok(Some(Rc::clone(sample)));
        }

        let is_partial = self.sampled_tables.contains(&entry.name);
        let profile = self.profile_real_table(&shown.sql, &shown.foreign_key_columns, &reported)?;
        let Some(profile) = profile else { return Ok(None) };
        self.check_for_keys(entry, &profile, &shown_as_stored, &reported, copies);
        let mut cleared_columns = HashSet::new();
        if entry.restriction().is_some_and(|rules| rules.masks_and_filter().count() == 0) {
            let cleared = shown_as_stored.iter().filter(|&&name| !reported.contains(name));
            cleared_columns.extend(cleared.map(|&name| name.to_owned()));
        }
        Ok(Some(Rc::new(TableSample {
            foreign_key_columns: shown.foreign_key_columns,
            cleared_columns,
            shown_column_count: shown.columns.len(),
            is_partial,
            profile,
        })))
    }

    /// Reports that a column looks sensitive. `reason` is a clause, and quotes no value.
    pub(super) fn report_sensitive_column(&mut self, table: &str, column: &str, reason: &str) {
        self.report_finding(
            PolicyFindingKind::SensitiveColumn,
            FindingSubject::table_column(table, column),
            format!("may be sensitive: {reason}"),
            "Hide it, or mask it: with pseudonym(), or with redact() if it is free text.",
        );
    }

    /// Reports each visible column of a table that looks sensitive, by its name or by a sample of the
    /// values that the agent would see. Returns the names of those columns.
    fn check_visible_names_and_values(&mut self, shown: &ShownTable) -> Result<HashSet<String>> {
        let ShownTable { entry, sql: table_sql, columns, foreign_key_columns } = shown;
        let mut reported = HashSet::new();
        if table_sql.shown_column_sql.is_empty() {
            return Ok(reported);
        }
        let tallies = self.tally_sampled_values(table_sql, columns)?;
        let judged_elsewhere = self.view_columns_taken_straight_from_tables(entry)?;
        let kind_of_setting = tallies.iter().find_map(|tally| tally.sensitive_kind_as_setting_name);
        for (column, tally) in columns.iter().zip(&tallies) {
            if judged_elsewhere.contains(&column.name) {
                continue;
            }
            let is_key = is_key_column(column, foreign_key_columns);
            let sampled = SampledColumn { table: &entry.name, column, is_key };
            let reason = if let Some(kind) = self.sensitive_kind_by_name(entry, column) {
                format!("its name suggests {kind}")
            } else if let Some(kind) = tally.sensitive_kind(sampled) {
                format!("some value seems to hold {kind}")
            } else if let Some(kind) = kind_of_setting
                && !column.masked
                && may_hold_setting_values(&column.name)
            {
                format!("the name in some row suggests {kind}")
            } else {
                continue;
            };
            self.report_sensitive_column(&entry.name, &column.name, &reason);
            reported.insert(column.name.clone());
        }
        Ok(reported)
    }

    /// Samples a table's visible rows, and counts the signs of sensitive data in each of `columns`. The
    /// tally stays empty for a column whose values cannot be computed.
    fn tally_sampled_values(
        &mut self,
        table: &RealTableSql,
        columns: &[TableColumn],
    ) -> Result<Vec<SensitiveValueTally>> {
        // Each query is a list of the columns that it reads, as their positions and their SQL. Computing
        // a generated column can fail on any row, so each of those gets a query of its own.
        let mut queries = Vec::new();
        let mut ordinary_columns = Vec::new();
        let sql_by_column: HashMap<&String, &String> =
            table.shown_column_sql.iter().map(|(name, sql)| (name, sql)).collect();
        for (position, column) in columns.iter().enumerate() {
            let Some(&value_sql) = sql_by_column.get(&column.name) else { continue };
            if column.generated {
                queries.push(vec![(position, value_sql)]);
            } else {
                ordinary_columns.push((position, value_sql));
            }
        }
        if !ordinary_columns.is_empty() {
            queries.push(ordinary_columns);
        }

        let has_setting_values = columns.iter().any(|column| may_hold_setting_values(&column.name));
        let mut tallies = Vec::new();
        for column in columns {
            if has_setting_values && may_hold_setting_names(&column.name) {
                tallies.push(SensitiveValueTally::for_setting_names());
            } else {
                tallies.push(SensitiveValueTally::default());
            }
        }
        for query_columns in queries {
            let select_list: Vec<String> =
                query_columns.iter().map(|(_, value_sql)| sql_jsonb_as_text(value_sql)).collect();
            let visited_all = self.visit_sample_of_rows(
                table,
                &select_list.join(", "),
                table.visible_row_condition(),
                ROWS_SAMPLED_FOR_SENSITIVE_VALUES,
                &mut |row| {
                    for (index_in_row, &(position, _)) in query_columns.iter().enumerate() {
                        tally_value_as_text(
                            &mut tallies[position],
                            row.get_ref_unwrap(index_in_row),
                        );
                    }
                },
            )?;
            if !visited_all {
                self.sampled_tables.insert(table.table_name.into());
            }
        }
        Ok(tallies)
    }

    /// Returns the kind of sensitive data that a column's name suggests. A masked column is judged by
    /// the name of any real column that its mask passes on. A policy view's column is judged by its own
    /// name and by that of the real column behind it. A boolean column is never sensitive by name.
    fn sensitive_kind_by_name(
        &self,
        entry: &PlanEntry,
        column: &TableColumn,
    ) -> Option<&'static str> {
        if column.declared_type.to_ascii_uppercase().starts_with("BOOL") {
            return None;
        }
        if !column.masked
            && let Some(kind) = sensitive_kind_of_column_name(&entry.name, &column.name)
        {
            return Some(kind);
        }
        if column.masked
            && let Some(restriction) = entry.restriction()
            && let Some(PolicyVisibility::Masked { mask }) =
                restriction.column_verdict(&column.name)
        {
            return self.sensitive_kind_of_column_behind_mask(entry, mask);
        }
        if entry.is_policy_view {
            return self.sensitive_kind_of_column_behind_view(entry, &column.name);
        }
        None
    }

    /// If a mask is just a column, or `redact()` of a column, returns the kind of sensitive data that
    /// this column's name suggests. `redact()` leaves a password or a person's name whole.
    fn sensitive_kind_of_column_behind_mask(
        &self,
        entry: &PlanEntry,
        mask: &str,
    ) -> Option<&'static str> {
        let tree = self.parse_rule(entry, mask)?;
        let mask = rule_expression(&tree)?;
        let passed_on = if mask.is_call_of(&["redact"]) { &mask.args[0] } else { mask };
        sensitive_kind_of_column_name(&entry.name, tree.declared_name(passed_on.as_column()?))
    }

    /// If a policy view's column passes on a real table's column unchanged, returns the kind of sensitive
    /// data that the real column's name suggests.
    fn sensitive_kind_of_column_behind_view(
        &self,
        view: &PlanEntry,
        column: &str,
    ) -> Option<&'static str> {
        let connection = self.real.connection;
        let sql = format!("SELECT {} FROM {}", quote_name(column), view.source_before_rules());
        let statement = connection.compile(SqlAuthor::Policy, &sql).ok()?;
        let origin = statement.columns_with_metadata().next()?;
        if origin.database_name() != Some(connection.schema_name) {
            return None;
        }
        sensitive_kind_of_column_name(origin.table_name()?, origin.origin_name()?)
    }

    /// For a stored view without rules, names the columns that only pass on a table's column. Those are
    /// judged in their table, and need no second finding.
    fn view_columns_taken_straight_from_tables(
        &self,
        entry: &PlanEntry,
    ) -> Result<HashSet<String>> {
        if entry.kind != ObjectKind::View || entry.restriction().is_some() {
            return Ok(HashSet::new());
        }
        let sql = format!("SELECT * FROM {}", quote_name(&entry.name));
        let compiled = self.real.connection.compile(SqlAuthor::Policy, &sql);
        let Ok(statement) = catch_sql_error(compiled.map_err(Into::into))? else {
            return Ok(HashSet::new());
        };
        let passed_on =
            statement.columns_with_metadata().filter(|column| column.origin_name().is_some());
        Ok(passed_on.map(|column| column.name().to_owned()).collect())
    }
}

/// Wraps an SQL expression so that a JSONB value becomes JSON text, and any other value stays as it is.
fn sql_jsonb_as_text(value: &str) -> String {
    format!(
        "CASE WHEN typeof({value}) = 'blob' AND json_valid({value}, 8) THEN json({value}) ELSE {value} END"
    )
}

/// Adds one SQLite value to a column's tally of sensitive data. A BLOB is read as text, as far as it is
/// valid UTF-8. NULL and real numbers are skipped.
fn tally_value_as_text(tally: &mut SensitiveValueTally, value: ValueRef) {
    match value {
        ValueRef::Integer(integer) => tally.add_sampled_value(&integer.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            let start = &bytes[..bytes.len().min(BYTES_SEARCHED_PER_VALUE)];
            // The strict conversion is much the quicker one.
            match str::from_utf8(start) {
                Ok(text) => tally.add_sampled_value(text),
                Err(_) => tally.add_sampled_value(&String::from_utf8_lossy(start)),
            }
        }
        ValueRef::Null | ValueRef::Real(_) => {}
    }
}
