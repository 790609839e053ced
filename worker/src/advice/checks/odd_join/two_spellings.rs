//! Finds a join that matches nothing because its two columns spell the same ids differently.
//!
//! The first few values of each column show its *spelling*, such as upper case with dashes. Where the
//! spellings differ, one probe shows that the values do not meet as they are, and another that they do
//! once they are *respelt*.

use std::{ops::ControlFlow, ptr};

use rusqlite::types::ValueRef;
use shop_sql_sqlite::catalog::Affinity;
use shop_sql_syntax::{names::quote_name, tree::JoinKind};

use super::key_pairs::ColumnJoin;
use crate::advice::checks::{
    check_names::ODD_JOIN_CHECK, context::CheckContext, probe_sql::short_literal_sql,
    probes::ProbeResult, readings::OtherReading, sites::SelectSite, values::TableColumn,
};

/// A column's spelling is taken from this many of its table's first rows.
const SPELLING_ROWS: usize = 50;
/// This many of one table's first rows are looked up in the other table.
const LOOKED_UP_ROWS: usize = 200;
/// A longer value than this is taken to be no id.
const MAX_ID_BYTES: usize = 100;

/// What some of a column's first values have in their spelling.
#[derive(Clone, Default, PartialEq)]
struct Spelling {
    /// Some value is a blob.
    has_blob: bool,
    /// Some value is stored as a number.
    has_number: bool,
    /// Some value is a text that spells a number.
    has_number_text: bool,
    /// Some value is a text that spells no number.
    has_other_text: bool,
    /// Some text spells a number with a zero that adds nothing, as `007` and `7.0` do.
    has_idle_zero: bool,
    /// Some text has a capital letter.
    has_upper_case: bool,
    /// Some text has a small letter.
    has_lower_case: bool,
    /// Some text has a dash.
    has_dash: bool,
    /// Some text starts or ends with a space.
    has_padding: bool,
    /// Some text stands in braces.
    has_braces: bool,
}

impl Spelling {
    /// Probes the spelling of a column's first values.
    fn of_column(context: &CheckContext, column: &TableColumn) -> Self {
        let mut spelling = Self::default();
        let probe = format!("SELECT v FROM {}", first_values_sql(column, SPELLING_ROWS));
        context.probes.scan_rows(
            &format!("{probe} WHERE octet_length(v) <= {MAX_ID_BYTES}"),
            |row| {
                match row.get_ref_unwrap(0) {
                    ValueRef::Null | ValueRef::Text(b"") => {}
                    ValueRef::Integer(_) | ValueRef::Real(_) => spelling.has_number = true,
                    ValueRef::Blob(_) => spelling.has_blob = true,
                    ValueRef::Text(bytes) => spelling.add_text(&String::from_utf8_lossy(bytes)),
                }
                ControlFlow::<()>::Continue(())
            },
        );
        spelling
    }

    /// Takes note of how one text is spelt.
    fn add_text(&mut self, text: &str) {
        let trimmed = text.trim_matches(' ');
        let digits = trimmed.strip_suffix(".0").unwrap_or(trimmed);
        if digits.parse::<i64>().is_ok() {
            self.has_number_text = true;
            self.has_idle_zero |=
                digits != trimmed || (digits.len() > 1 && digits.starts_with('0'));
        } else {
            self.has_other_text = true;
        }
        self.has_upper_case |= text.contains(|letter: char| letter.is_ascii_uppercase());
        self.has_lower_case |= text.contains(|letter: char| letter.is_ascii_lowercase());
        self.has_dash |= text.contains('-');
        self.has_padding |= trimmed != text;
        self.has_braces |= trimmed.starts_with('{');
    }

    /// Whether every value is a number or spells one.
    fn is_numeric(&self) -> bool {
        (self.has_number || self.has_number_text) && !self.has_other_text && !self.has_blob
    }
}

/// The SQL functions that respell one column, the innermost first. Each is the text before its
/// argument and the text after it.
#[derive(Default)]
struct Respelling(Vec<(&'static str, &'static str)>);

impl Respelling {
    /// Returns the steps that rid `own` of what `other` does not have, apart from letter case.
    fn towards(own: &Spelling, other: &Spelling) -> Self {
        let mut steps = Vec::new();
        if own.is_numeric() && other.is_numeric() {
            if own.has_number_text && (other.has_number || own.has_idle_zero || own.has_padding) {
                steps.push(("CAST(", " AS INTEGER)"));
            }
            return Self(steps);
        }
        if own.has_blob && !other.has_blob {
            steps.push(("hex(", ")"));
        }
        if own.has_padding {
            steps.push(("trim(", ")"));
        }
        if own.has_braces && !other.has_braces {
            steps.push(("trim(", ", '{}')"));
        }
        if own.has_dash && !other.has_dash {
            steps.push(("replace(", ", '-', '')"));
        }
        Self(steps)
    }

    /// Returns the steps that give two columns one spelling. As far as can be, only one column is
    /// changed, so that SQLite can still look values up in the other.
    fn for_both(spellings: &[Spelling; 2]) -> [Self; 2] {
        let [first, second] = spellings;
        let mut both = [Self::towards(first, second), Self::towards(second, first)];
        // `hex` writes capital letters.
        let cases = spellings
            .each_ref()
            .map(|own| (own.has_upper_case || own.has_blob, own.has_lower_case));
        if cases[0] == cases[1] || cases.contains(&(false, false)) {
            return both;
        }
        let changed = if both[0].0.is_empty() && !both[1].0.is_empty() { 1 } else { 0 };
        let kept = 1 - changed;
        match cases[kept] {
            (true, false) => both[changed].0.push(("upper(", ")")),
            (false, true) => both[changed].0.push(("lower(", ")")),
            _ => both.iter_mut().for_each(|steps| steps.0.push(("lower(", ")"))),
        }
        both
    }

    /// Wraps the SQL expression `value` in the functions.
    fn apply(&self, value: &str) -> String {
        self.0.iter().fold(value.into(), |sql, (before, after)| format!("{before}{sql}{after}"))
    }
}

/// Warns if the two columns of a join hold the same ids in different spellings, and so do not match.
pub fn check_spellings(context: &CheckContext, scope: &SelectSite, join: &ColumnJoin) {
    let is_as_written = ptr::eq(join.referring.operand, &join.comparison.args[0]);
    if !is_as_written || !may_match_nothing(context, scope, join) {
        return;
    }
    // A primary key goes second, which is the column that is left as it is where there is a choice.
    let mut sides = [&join.referring, &join.key];
    let is_swapped = join.referring.column.is_primary_key();
    if is_swapped {
        sides.reverse();
    }
    let spellings = sides.map(|side| Spelling::of_column(context, &side.column));
    if spellings[0] == spellings[1] || spellings.contains(&Spelling::default()) {
        return;
    }
    let respellings = Respelling::for_both(&spellings);
    let Some(changed) = respellings.iter().position(|steps| !steps.0.is_empty()) else { return };
    let (subject, target) = (&sides[changed].column, &sides[1 - changed].column);

    // The operands keep their order, since the left one's collation decides.
    let subjects = first_values_sql(subject, LOOKED_UP_ROWS);
    let targets = format!("{} AS target", target.table.quoted_name());
    let target_value = format!("target.{}", quote_name(&target.declaration().name));
    let equality = if ptr::eq(sides[changed], &join.referring) {
        format!("subject.v = {target_value}")
    } else {
        format!("{target_value} = subject.v")
    };
    let plain_match =
        format!("SELECT 1 FROM {subjects} AS subject, {targets} WHERE {equality} LIMIT 1");
    if context.probes.first_value(&plain_match) != ProbeResult::NotFound {
        return;
    }
    let respelt_match = format!(
        "SELECT {} FROM {targets} WHERE {} IN (SELECT {} FROM {subjects}) LIMIT 1",
        short_literal_sql(&target_value),
        respellings[1 - changed].apply(&target_value),
        respellings[changed].apply("v")
    );
    let ProbeResult::Found(example) = context.probes.first_value(&respelt_match) else { return };

    let mut operands =
        [0, 1].map(|side| respellings[side].apply(&context.sql_of(sides[side].operand)));
    if is_swapped {
        operands.reverse();
    }
    let cure = operands.join(" = ");
    let reading = context.compare_with_reading(&[(join.comparison, cure.clone())]);
    if reading == OtherReading::Same {
        return;
    }
    let evidence = format!(
        "finds no match for the first values of {0}, because one id has two spellings: {1} holds {example}, and {0} spells that otherwise. They match once they are spelt alike{2}",
        subject.display_name(),
        target.display_name(),
        reading.clause_with_value()
    );
    context.warn(
        ODD_JOIN_CHECK,
        join.comparison,
        &evidence,
        &join.replacement_step(context, scope, &cure),
    );
}

/// Whether the query's result and the columns' declarations leave room for a join that matches
/// nothing because of its spellings.
fn may_match_nothing(context: &CheckContext, scope: &SelectSite, join: &ColumnJoin) -> bool {
    let (left, right) = (&join.referring.column, &join.key.column);
    // A column of numeric affinity makes SQLite compare text as a number. But a type such as `UUID`
    // has that affinity too.
    let is_integer = |column: &TableColumn| {
        column.affinity() == Affinity::Numeric
            && column.declaration().declared_type.to_ascii_uppercase().contains("INT")
    };
    if left == right
        || is_integer(left)
        || is_integer(right)
        || context.has_warning_about(join.comparison)
    {
        return false;
    }
    if context.query_found_nothing() {
        return true;
    }
    // An outer join or a subquery can match nothing in a query that still gives rows.
    let has_outer_join = scope
        .select
        .from
        .iter()
        .any(|joined| !matches!(joined.kind, JoinKind::Inner | JoinKind::Cross));
    let is_declared = context.referenced_column(left).as_ref() == Some(right)
        || context.referenced_column(right).as_ref() == Some(left);
    !is_declared && (has_outer_join || !ptr::eq(scope.query, context.tree.root()))
}

/// Returns a subquery that gives a column's values in its table's first `rows`, under the name `v`.
fn first_values_sql(column: &TableColumn, rows: usize) -> String {
    let name = quote_name(&column.declaration().name);
    format!("(SELECT {name} AS v FROM {} LIMIT {rows})", column.table.quoted_name())
}
