//! Estimates facts about a table from a few of its rows. The same data gives the same samples.

use shop_sql_syntax::{
    names::{qualified_name_for_sql, quote_name},
    tree::TableName,
};

use crate::session::Session;

/// The name by which plans read a table's rowid.
pub const ROWID: &str = "_rowid_";
/// The unit in which SQL gives a share, since a sample's results are integers.
pub const MILLION: f64 = 1e6;
/// How many rows, from all over a table, a sample has.
pub const SAMPLE_ROWS: u32 = 200;
/// The most rows of the sample from which the number of groups is estimated.
const MAX_RANDOM_SAMPLE_ROWS: f64 = 10_000.0;
/// At how many places the gaps between a table's rowids are measured.
const DENSITY_PLACES: u32 = 8;
/// How many neighbouring rows, or entries of an index, are read at one place.
const RUN_ROWS: usize = 64;
/// How many entries of an index are read to find how many share a key.
const FAN_OUT_ENTRIES: u32 = 1500;
/// Rows whose rowids differ by at most this much are likely to be on one page.
const NEARBY_ROWIDS: u64 = 16;

/// A stored table that has a rowid.
pub struct SampledTable<'a> {
    session: &'a Session<'a>,
    /// The table's name, as SQL.
    pub name_sql: String,
    first_rowid: i64,
    last_rowid: i64,
}

impl<'a> SampledTable<'a> {
    /// Finds the range of a table's rowids. Returns `None` if SQL cannot read them.
    pub fn open(session: &'a Session<'a>, name: &TableName, columns: &[String]) -> Option<Self> {
        if columns.iter().any(|column| column.eq_ignore_ascii_case(ROWID)) {
            return None;
        }
        let name_sql = qualified_name_for_sql(name.database.as_deref(), &name.name);
        let bound = |function| format!("ifnull((SELECT {function}({ROWID}) FROM {name_sql}), 0)");
        let bounds =
            session.sample_integers(&format!("SELECT {}, {}", bound("min"), bound("max")))?;
        Some(Self { session, name_sql, first_rowid: bounds[0], last_rowid: bounds[1] })
    }

    /// Returns how many rows the table would have if its rowids had no gaps.
    pub fn rowid_span(&self) -> f64 {
        self.last_rowid.abs_diff(self.first_rowid) as f64 + 1.0
    }

    /// Writes a source whose column `value` has `count` rowids from all over the table's range.
    /// Steps of the golden ratio spread them evenly, and fall in with no period that data has.
    fn places_sql(&self, count: u32) -> String {
        let mut places = Vec::new();
        for number in 0..count {
            let fraction = (f64::from(number) * 0.618_033_988_749_895).fract();
            let offset = (fraction * self.rowid_span()) as u64;
            places.push(self.first_rowid.saturating_add_unsigned(offset).to_string());
        }
        format!("json_each('[{}]') AS place", places.join(","))
    }

    /// Writes a subquery for the rowid that comes `skipped` rows after a place.
    fn rowid_after_place_sql(&self, skipped: usize) -> String {
        format!(
            "(SELECT {ROWID} FROM {} AS t WHERE t.{ROWID} >= place.value ORDER BY 1 LIMIT 1 OFFSET {skipped})",
            self.name_sql
        )
    }

    /// Estimates the number of the table's rows.
    pub fn row_count(&self) -> Option<f64> {
        let spans = self.session.sample_integers(&format!(
            "SELECT span FROM (SELECT {} - place.value AS span FROM {}) WHERE typeof(span) = 'integer'",
            self.rowid_after_place_sql(RUN_ROWS),
            self.places_sql(DENSITY_PLACES)
        ))?;
        if spans.is_empty() {
            return Some(self.rowid_span().min(RUN_ROWS as f64));
        }
        let densities: f64 = spans.iter().map(|&span| RUN_ROWS as f64 / span as f64).sum();
        Some(self.rowid_span() * densities / spans.len() as f64)
    }

    /// Writes the `FROM` and `WHERE` clauses that read a sample of the table under `alias`.
    fn sample_sql(&self, alias: &str) -> String {
        let is_sampled = self.is_sampled_sql(alias, SAMPLE_ROWS);
        format!("FROM {} AS {alias} NOT INDEXED WHERE {is_sampled}", self.name_sql)
    }

    /// Writes a condition that about `count` rows from all over the table meet. It calls the table `alias`.
    pub fn is_sampled_sql(&self, alias: &str, count: u32) -> String {
        let rowid_sql = self.rowid_after_place_sql(0);
        format!("{alias}.{ROWID} IN (SELECT {rowid_sql} FROM {})", self.places_sql(count))
    }

    /// Estimates the share of the rows that meet a condition, which calls the table `alias`.
    pub fn share_meeting(&self, alias: &str, condition_sql: &str) -> Option<f64> {
        let millionths =
            self.session.sample_integers(&self.millionths_meeting_sql(alias, condition_sql))?;
        Some(millionths[0] as f64 / MILLION)
    }

    /// Writes a query for the estimate of `share_meeting`, as a whole number of millionths. Its
    /// condition may read outer rows.
    pub fn millionths_meeting_sql(&self, alias: &str, condition_sql: &str) -> String {
        format!(
            "SELECT count(*) FILTER (WHERE {condition_sql}) * {MILLION} / max(count(*), 1) {}",
            self.sample_sql(alias)
        )
    }

    /// Estimates the average of an integer expression, which calls the table `alias`.
    pub fn average_of(&self, alias: &str, value_sql: &str) -> Option<f64> {
        let sql = format!(
            "SELECT CAST(ifnull(avg({value_sql}), 0) AS INTEGER) {}",
            self.sample_sql(alias)
        );
        Some(self.session.sample_integers(&sql)?[0] as f64)
    }

    /// Estimates the share of the rows that meet a condition and have the same `values_sql` as a given
    /// row. The list and the condition call the table `alias`.
    pub fn share_with_equal_values(
        &self,
        alias: &str,
        values_sql: &str,
        condition_sql: &str,
    ) -> Option<f64> {
        let sql = format!(
            "SELECT count(*) FILTER (WHERE {condition_sql}) {} GROUP BY {values_sql}",
            self.sample_sql(alias)
        );
        let sizes = self.session.sample_integers(&sql)?;
        let pairs_among = |count: i64| (count * (count - 1)) as f64;
        let equal_pairs: f64 = sizes.iter().map(|&size| pairs_among(size)).sum();
        let sample_rows = self.rowid_span().min(SAMPLE_ROWS.into());
        Some(equal_pairs / pairs_among(sample_rows as i64).max(1.0))
    }

    /// Estimates how many groups the table's `rows` make under the `GROUP BY` terms `keys_sql`, which
    /// call the table `alias`.
    ///
    /// This is Chao's estimate, from how many groups have one row in a random sample and how many have
    /// two. The sample is just large enough to have some pairs if a group has a few rows.
    pub fn group_count(&self, alias: &str, keys_sql: &str, rows: f64) -> Option<f64> {
        const MODULUS: u32 = (1 << 31) - 1;
        let sample_rows = (3.0 * rows.sqrt()).min(MAX_RANDOM_SAMPLE_ROWS) as u32;
        let counts = self.session.sample_integers(&format!(
            "WITH RECURSIVE shop_sql_random(number) AS (SELECT 1234567 UNION ALL \
               SELECT number * 48271 % {MODULUS} FROM shop_sql_random LIMIT {sample_rows}) \
             SELECT count(*), count(*) FILTER (WHERE size = 1), count(*) FILTER (WHERE size = 2) \
             FROM (SELECT count(*) AS size FROM {} AS {alias} NOT INDEXED WHERE {alias}.{ROWID} IN \
               (SELECT {} + CAST(number * {:e} AS INTEGER) FROM shop_sql_random) GROUP BY {keys_sql})",
            self.name_sql,
            self.first_rowid,
            self.rowid_span() / f64::from(MODULUS),
        ))?;
        let [seen, singles, pairs] = [0, 1, 2].map(|position| counts[position] as f64);
        Some(rows.min(seen + singles * singles / (2.0 * pairs).max(1.0)))
    }

    /// Estimates how many rows a look-up by the first `columns` of an index finds.
    pub fn rows_per_key(&self, index: &str, columns: &[String]) -> Option<f64> {
        let list = quoted_list(columns);
        let counts = self.session.sample_integers(&format!(
            "SELECT count(*) FROM (SELECT {list} FROM {} INDEXED BY {} WHERE {} IS NOT NULL \
             LIMIT {FAN_OUT_ENTRIES}) GROUP BY {list}",
            self.name_sql,
            quote_name(index),
            quote_name(columns.first()?)
        ))?;
        Some(counts.iter().sum::<i64>() as f64 / counts.len().max(1) as f64)
    }

    /// Returns whether neighbouring entries of an index mostly point to neighbouring rows.
    pub fn is_clustered_by(&self, index: &str) -> Option<bool> {
        let rowids = self.session.sample_integers(&format!(
            "SELECT {ROWID} FROM {} INDEXED BY {} LIMIT {RUN_ROWS}",
            self.name_sql,
            quote_name(index)
        ))?;
        let near = rowids.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) <= NEARBY_ROWIDS);
        Some(near.count() * 2 >= rowids.len())
    }

    /// Returns whether an integer column mostly grows from one row to the next, so that look-ups by
    /// its values visit another table in order.
    pub fn ascends_by(&self, column: &str) -> bool {
        let middle = self.first_rowid.midpoint(self.last_rowid);
        let sql = format!(
            "SELECT {} FROM {} NOT INDEXED WHERE {ROWID} >= {middle} LIMIT {RUN_ROWS}",
            quote_name(column),
            self.name_sql
        );
        let Some(values) = self.session.sample_integers(&sql) else { return false };
        let small_steps =
            values.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) <= NEARBY_ROWIDS);
        small_steps.count() * 4 >= values.len() * 3
    }
}

fn quoted_list(columns: &[String]) -> String {
    columns.iter().map(|column| quote_name(column)).collect::<Vec<_>>().join(", ")
}
