//! The findings that need the data.

use rusqlite::types::ValueRef;
use shop_sql_messages::{findings::FindingId, review::Verdict};
use shop_sql_rules::plan::{Entry, enclosed};
use shop_sql_sqlite::{
    catalog::{Column, Kind},
    connection::Author,
    error::{Result, or_sql_error},
    reserved::VARIABLE_FUNCTION,
};
use shop_sql_syntax::{
    names::quote,
    tree::{Expr, Op},
};

use super::{
    examiner::{Examiner, Place},
    rows::Rows,
};
use crate::sensitive::{About, Evidence, names, names::suggested_by_name};

const SAMPLE_ROWS: usize = 5000;
/// Only this much of each value is looked at.
const SAMPLE_BYTES: usize = 8 << 10;

impl Examiner<'_> {
    /// Reports each column of the entry that looks sensitive, by its name or by a sample of its values.
    pub fn sensitive_columns(&mut self, entry: &Entry) -> Result<()> {
        let Some(rows) = self.rows_of(entry)?.filter(|rows| !rows.columns.is_empty()) else {
            return Ok(());
        };
        let table = entry.into();
        let columns = self.agent.columns_if_readable(&table)?;
        let evidence = self.evidence_of(&rows, &columns)?;
        let repeated = self.columns_shown_elsewhere(entry)?;
        let keys = self.agent.foreign_keys(&table)?.concat();
        let naming = columns
            .iter()
            .zip(&evidence)
            .filter(|(column, _)| names::may_name_a_setting(&column.name));
        let named_in_rows = naming.into_iter().find_map(|(_, evidence)| evidence.names);
        for (column, evidence) in columns.iter().zip(&evidence) {
            let is_key = column.key_position > 0
                || keys.iter().any(|key| key.column.eq_ignore_ascii_case(&column.name));
            let is_flag = column.declared_type.to_ascii_uppercase().starts_with("BOOL");
            let by_name = self
                .names_behind(entry, column)
                .into_iter()
                .find_map(|(table, column)| suggested_by_name(&table, &column));
            let by_name = by_name.filter(|_| !is_flag);
            let reason =
                match (by_name, evidence.suggests(About { table: &entry.name, column, is_key })) {
                    _ if repeated.contains(&column.name) => continue,
                    (Some(kind), _) => format!("its name suggests {kind}"),
                    (None, Some(kind)) => format!("some value seems to hold {kind}"),
                    (None, None) => match named_in_rows
                        .filter(|_| !column.masked && names::may_hold_a_setting(&column.name))
                    {
                        Some(kind) => format!("the name in some row suggests {kind}"),
                        None => continue,
                    },
                };
            let cure =
                "Hide it, or mask it: with pseudonym(), or with redact() if it is free text.";
            self.report(
                FindingId::SensitiveColumn,
                Place::column(&entry.name, &column.name, &[]),
                format!("may be sensitive: {reason}"),
                cure,
            );
        }
        Ok(())
    }

    /// What a sample of the rows says of each of `columns`. It is empty for one that cannot be computed.
    fn evidence_of(&mut self, rows: &Rows, columns: &[Column]) -> Result<Vec<Evidence>> {
        // Computing a generated column can fail on any row, so each is sampled apart from the other columns.
        let mut not_generated = Vec::new();
        let mut groups = Vec::new();
        for (at, column) in columns.iter().enumerate() {
            let Some((_, value)) = rows.columns.iter().find(|(name, _)| *name == column.name)
            else {
                continue;
            };
            if column.generated {
                groups.push(vec![(at, value)]);
            } else {
                not_generated.push((at, value));
            }
        }
        if !not_generated.is_empty() {
            groups.push(not_generated);
        }

        let mut evidence: Vec<Evidence> = columns.iter().map(|_| Evidence::default()).collect();
        let filter = rows.filter.as_deref().unwrap_or("1");
        for group in groups {
            let values: Vec<String> =
                group.iter().map(|(_, value)| with_jsonb_as_text(value)).collect();
            let saw_all = self.look(rows, &values.join(", "), filter, SAMPLE_ROWS, &mut |row| {
                for (in_row, &(at, _)) in group.iter().enumerate() {
                    add_value(&mut evidence[at], row.get_ref_unwrap(in_row));
                }
            })?;
            if !saw_all {
                self.sampled.insert(rows.name.into());
            }
        }
        Ok(evidence)
    }

    /// The names by which a column is judged: its own, unless a mask changes it, and that of a real
    /// column which a mask or a view passes on as it is. `redact()` leaves a password or a name whole.
    fn names_behind(&self, entry: &Entry, column: &Column) -> Vec<(String, String)> {
        let mut names =
            Vec::from_iter((!column.masked).then(|| (entry.name.clone(), column.name.clone())));
        if let Some(Verdict::Masked { mask }) =
            entry.restriction().and_then(|rules| rules.verdict(&column.name))
        {
            let Some(tree) = self.tree_of(entry, mask) else { return names };
            let passed_on = tree.root().arms[0]
                .filter
                .iter()
                .map(|mask| if mask.calls(&["redact"]) { &mask.args[0] } else { mask });
            names.extend(
                passed_on
                    .filter_map(Expr::column)
                    .map(|column| (entry.name.clone(), tree.name_of(column).into())),
            );
        } else if entry.is_policy_view {
            let connection = self.connection;
            let sql = format!("SELECT {} FROM {}", quote(&column.name), entry.source());
            let Ok(statement) = connection.compile(Author::Policy, &sql) else { return names };
            let real = statement
                .columns_with_metadata()
                .filter(|origin| origin.database_name() == Some(connection.schema));
            names.extend(real.filter_map(|origin| {
                Some((origin.table_name()?.into(), origin.origin_name()?.into()))
            }));
        }
        names
    }

    /// The columns of a stored view that are just another table's, where they are judged.
    fn columns_shown_elsewhere(&self, entry: &Entry) -> Result<Vec<String>> {
        if entry.kind != Kind::View || entry.restriction().is_some() {
            return Ok(Vec::new());
        }
        let compiled = self
            .connection
            .compile(Author::Policy, &format!("SELECT * FROM {}", quote(&entry.name)));
        let Ok(statement) = or_sql_error(compiled.map_err(Into::into))? else {
            return Ok(Vec::new());
        };
        let plain =
            statement.columns_with_metadata().filter(|column| column.origin_name().is_some());
        Ok(plain.map(|column| column.name().to_owned()).collect())
    }

    pub fn weak_masks(&mut self, entry: &Entry) -> Result<()> {
        for (column, verdict) in
            entry.restriction().iter().flat_map(|restriction| &restriction.columns)
        {
            let Verdict::Masked { mask } = verdict else { continue };
            let could_keep = self
                .tree_of(entry, mask)
                .is_some_and(|tree| tree.root().arms[0].filter.iter().any(could_keep_a_value));
            let Some(rows) = self.rows_of(entry)?.filter(|_| could_keep) else { continue };
            let as_text = |value: &str| format!("lower(CAST({value} AS TEXT))");
            let (original, masked) = (
                as_text(&format!("{}.{}", quote(&entry.name), quote(column))),
                as_text(&enclosed(mask)),
            );
            // A letter or two can turn up anywhere by chance.
            let at_an_end = format!(
                "{original} IN (substr({masked}, 1, length({original})), substr({masked}, -length({original})))"
            );
            let holds = format!(
                "{original} <> '' AND instr({masked}, {original}) AND (length({original}) > 2 OR {at_an_end})"
            );
            if self
                .any_row(&rows, &format!("{} AND {holds}", rows.filter.as_deref().unwrap_or("1")))?
                == Some(true)
            {
                let risk =
                    "is masked, but for some row the masked value still holds the whole original";
                let cure = "Make the mask cover odd values too, such as one without the separator that it looks for.";
                self.report(
                    FindingId::WeakMask,
                    Place::column(&entry.name, column, &["mask", column]),
                    risk,
                    cure,
                );
            }
        }
        Ok(())
    }

    /// A small table may well hold only one tenant's rows, and `follows` or `column = :variable` is sound all the same.
    fn cannot_be_mistaken(&self, entry: &Entry) -> bool {
        let Some(rules) = self.policy.rules_for(&entry.name) else { return false };
        let is_plain = |filter: &Expr| {
            filter.op == Op::Infix("=")
                && filter.args[0].column().is_some()
                && filter.args[1].calls(&[VARIABLE_FUNCTION])
        };
        let tree = rules.rows.as_ref().and_then(|rows| self.tree_of(entry, rows));
        !rules.follows.0.is_empty()
            || tree.is_some_and(|tree| tree.root().arms[0].filter.as_ref().is_some_and(is_plain))
    }

    pub fn idle_filter(&mut self, entry: &Entry) -> Result<()> {
        let Some(rows) = self.rows_of(entry)? else { return Ok(()) };
        let Some(filter) = rows.filter.as_ref().filter(|_| !self.cannot_be_mistaken(entry)) else {
            return Ok(());
        };
        let risk = match self.any_row(&rows, &format!("CASE WHEN {filter} THEN 0 ELSE 1 END"))? {
            Some(true) => return Ok(()),
            Some(false)
                if self.failing.contains(rows.name) || self.any_row(&rows, "1")? == Some(false) =>
            {
                return Ok(());
            }
            Some(false) => "has a row filter that withholds no row",
            None => "has a row filter that withholds no row of a large sample",
        };
        let cure = "Check where each OR binds, and that a column in a subquery belongs to the subquery's own table.";
        self.report(FindingId::FilterPassesAll, Place::table(&entry.name, &["rows"]), risk, cure);
        Ok(())
    }
}

/// SQL for the same value, but as text if it is JSONB.
fn with_jsonb_as_text(value: &str) -> String {
    format!(
        "CASE WHEN typeof({value}) = 'blob' AND json_valid({value}, 8) THEN json({value}) ELSE {value} END"
    )
}

/// A BLOB counts as far as it is text.
fn add_value(evidence: &mut Evidence, value: ValueRef) {
    match value {
        ValueRef::Integer(integer) => evidence.add(&integer.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            evidence.add(&String::from_utf8_lossy(&bytes[..bytes.len().min(SAMPLE_BYTES)]));
        }
        ValueRef::Null | ValueRef::Real(_) => {}
    }
}

/// False where a match would be chance or design: a mask of constants and pseudonyms, whose digits can
/// spell any short id, or `redact()`, which is meant to leave harmless text whole.
fn could_keep_a_value(mask: &Expr) -> bool {
    mask.column().is_some()
        || mask.subquery().is_some()
        || !mask.calls(&["pseudonym", "redact"]) && mask.parts().any(could_keep_a_value)
}
