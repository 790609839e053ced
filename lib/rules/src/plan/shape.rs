//! A table or view as the agent sees it, in the pieces from which a gate and a sealer write SQL.

use shop_sql_messages::review::Verdict;
use shop_sql_sqlite::{
    catalog::{Affinity, Column, IndexOrigin, Kind, Object, StoredIndex, rowid_name},
    connection::{Author, Connection},
    error::{Error, Result, or_sql_error},
};
use shop_sql_syntax::names::quote;

use super::{
    data::{Entry, SortTerm, ViewOrder},
    masks::type_of_mask,
    relations::Relations,
    rule_sql::{enclosed, query_name},
    virtual_tables::full_text,
};

/// SQLite's limit on the columns of a table or a result, and on the terms of an `ORDER BY`.
pub const MAX_COLUMNS: usize = 2000;

pub struct Shape {
    pub name: String,
    /// The `FROM` clause that reads all of it.
    pub source: String,
    /// The row filter, as SQL.
    pub filter: Option<String>,
    pub columns: Vec<ShownColumn>,
    /// What tells rows apart and orders them when nothing else does. It may be withheld. Empty for a view.
    pub key: Vec<SortTerm>,
    /// The stored order could follow something withheld, so rows come in the order of their visible values.
    pub is_sorted_by_values: bool,
    /// What is kept of a view's `ORDER BY`, which comes before the values.
    pub first_terms: Vec<SortTerm>,
    pub without_rowid: bool,
    /// A name for the real table's rowid, if it has one.
    pub rowid: Option<String>,
    /// Some column of the primary key is hidden or masked.
    pub withholds_key: bool,
    /// As stored, so they can name withheld columns.
    pub indexes: Vec<StoredIndex>,
}

pub struct ShownColumn {
    /// Its original declaration.
    pub stored: Column,
    /// The SQL that reads it from `source`.
    pub value: String,
    pub is_masked: bool,
    /// A type that gives it its affinity.
    pub affinity_type: String,
    pub collation: String,
    /// Why it cannot be computed: it needs something that only the database's own program has.
    pub failure: Option<String>,
}

/// Why no column of an FTS4 table can be read, if only the database's own program can uncompress them.
pub fn missing_decompressor(table: &Object, connection: &Connection) -> Option<String> {
    let function = full_text(table)?.uncompress?;
    let is_missing =
        connection.compile(Author::Server, &format!("SELECT {}(NULL)", quote(&function))).is_err();
    is_missing.then(|| format!("unknown function: {function}()"))
}

impl Shape {
    /// Of a restricted entry or a whole table. A view's needs the stand-ins of what it reads.
    pub fn of(entry: &Entry, relations: Relations) -> Result<Self> {
        let Relations { connection, catalog, .. } = relations;
        let restriction = entry.restriction();
        let stored = match entry.kind {
            Kind::View => connection.columns_in("temp", &query_name(&entry.name))?,
            _ => connection.stored_columns(&entry.name)?,
        };
        let has_option =
            |word| catalog.find(&entry.name).is_some_and(|table| table.has_option(word));
        let mut shape = Self {
            name: entry.name.clone(),
            source: if connection.is_attached() { entry.source() } else { quote(&entry.name) },
            filter: restriction.and_then(|restriction| restriction.rows.as_deref()).map(enclosed),
            columns: Vec::new(),
            key: Vec::new(),
            is_sorted_by_values: false,
            first_terms: Vec::new(),
            without_rowid: has_option("WITHOUT"),
            rowid: None,
            withholds_key: false,
            indexes: Vec::new(),
        };
        if entry.kind == Kind::Table {
            shape.indexes = connection.stored_indexes(&entry.name)?;
            shape.rowid = rowid_name(&stored).filter(|_| !shape.without_rowid).map(String::from);
            shape.key = shape.stored_key();
            if shape.key.is_empty() {
                // Columns have taken every name of the rowid, so only this keeps to its order.
                shape.source += " NOT INDEXED";
            }
        } else if matches!(entry.kind, Kind::Virtual(_)) && restriction.is_none() {
            // A full-text table that cannot be built again is copied as a plain table, and rules can read its rowids.
            shape.rowid = rowid_name(&stored).map(String::from);
        }
        let is_strict = has_option("STRICT");
        let undecodable =
            catalog.find(&entry.name).and_then(|table| missing_decompressor(table, connection));
        for column in stored.iter().cloned() {
            let verdict =
                restriction.map_or(Some(&Verdict::Visible), |rules| rules.verdict(&column.name));
            shape.withholds_key |= column.key_position > 0 && verdict != Some(&Verdict::Visible);
            let mut shown = match verdict {
                Some(Verdict::Visible) => shape.as_stored(column, entry, is_strict, connection)?,
                Some(Verdict::Masked { mask }) => {
                    let (affinity_type, stated) =
                        type_of_mask(relations, entry, &stored, &column, mask);
                    let collation = stated
                        .map_or_else(|| shape.collation_of(&column, entry, connection), Ok)?;
                    ShownColumn {
                        stored: column,
                        value: enclosed(mask),
                        is_masked: true,
                        affinity_type,
                        collation,
                        failure: None,
                    }
                }
                Some(Verdict::Hidden { .. }) | None => continue,
            };
            shown.failure = shown.failure.or_else(|| undecodable.clone());
            shape.columns.push(shown);
        }
        if let Some(ViewOrder::ByValuesAfter(terms)) =
            restriction.map(|restriction| &restriction.order)
        {
            shape.is_sorted_by_values = shape.withholds_key || shape.key.is_empty();
            shape.first_terms.clone_from(terms);
        }
        Ok(shape)
    }

    fn as_stored(
        &self,
        column: Column,
        entry: &Entry,
        is_strict: bool,
        connection: &Connection,
    ) -> Result<ShownColumn> {
        let collation = self.collation_of(&column, entry, connection)?;
        let value = self.qualified(&column.name);
        // Outside a STRICT table, the same word would turn '5' into 5.
        let is_untyped = is_strict && column.declared_type.eq_ignore_ascii_case("ANY");
        let affinity_type = if is_untyped { String::new() } else { column.declared_type.clone() };
        let failure = if column.generated { self.failure_of(&value, connection)? } else { None };
        Ok(ShownColumn {
            stored: column,
            value,
            is_masked: false,
            affinity_type,
            collation,
            failure,
        })
    }

    fn collation_of(
        &self,
        column: &Column,
        entry: &Entry,
        connection: &Connection,
    ) -> Result<String> {
        match entry.kind {
            Kind::View => connection.probed_collation(&self.source, &column.name),
            _ => Ok(connection
                .declared_collation(&self.name, &column.name)
                .unwrap_or_else(|| "BINARY".into())),
        }
    }

    fn failure_of(&self, value: &str, connection: &Connection) -> Result<Option<String>> {
        let compiled =
            connection.compile(Author::Server, &format!("SELECT {value} FROM {}", self.source));
        Ok(or_sql_error(compiled.map_err(Error::from))?.err())
    }

    fn stored_key(&self) -> Vec<SortTerm> {
        if !self.without_rowid {
            return self
                .rowid
                .iter()
                .map(|name| SortTerm { value: self.qualified(name), descending: false })
                .collect();
        }
        let primary = self.indexes.iter().filter(|index| index.origin == IndexOrigin::PrimaryKey);
        let terms = primary.flat_map(|index| &index.columns).map(|column| {
            let name = self.qualified(column.name.as_deref().unwrap_or_default());
            SortTerm {
                value: format!("{name} COLLATE {}", quote(&column.collation)),
                descending: column.descending,
            }
        });
        terms.collect()
    }

    fn qualified(&self, column: &str) -> String {
        format!("{}.{}", quote(&self.name), quote(column))
    }

    /// Where a column is among those shown.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.stored.name.eq_ignore_ascii_case(name))
    }

    /// The same, unless it is masked.
    pub fn position_as_is(&self, name: Option<&str>) -> Option<usize> {
        self.position(name?).filter(|&at| !self.columns[at].is_masked)
    }

    /// Whether an index consists of unmasked, visible columns and nothing else.
    pub fn shows_index(&self, index: &StoredIndex) -> bool {
        !index.partial
            && index
                .columns
                .iter()
                .all(|column| self.position_as_is(column.name.as_deref()).is_some())
    }

    /// An order that only visible values decide, for a query whose results are these columns. Each comes with the SQL for its value.
    pub fn by_values(&self, results: &[(usize, &str)]) -> Vec<SortTerm> {
        const PLAIN_TERMS: usize = MAX_COLUMNS / 4;
        let (plain, rest) = results.split_at(results.len().min(PLAIN_TERMS));
        let mut terms: Vec<String> =
            (1..=plain.len()).map(|place| format!("{place} COLLATE BINARY")).collect();
        // Otherwise a tie of 1 with 1.0 would keep the stored order.
        let may_tie = |at: usize| {
            let column = &self.columns[at];
            self.key.is_empty()
                || column.is_masked
                || Affinity::of(&column.affinity_type) == Affinity::None
        };
        terms.extend(
            plain
                .iter()
                .filter(|(at, _)| may_tie(*at))
                .map(|(_, value)| format!("typeof({value})")),
        );
        // SQLite limits the number of terms, so further columns share them.
        for some in rest.chunks(100) {
            let spelt: Vec<String> =
                some.iter().map(|(_, value)| format!("typeof({value}), hex({value})")).collect();
            terms.push(format!("concat_ws(' ', {})", spelt.join(", ")));
        }
        self.first_terms
            .iter()
            .cloned()
            .chain(terms.into_iter().map(|value| SortTerm { value, descending: false }))
            .collect()
    }

    /// The visible rows that meet `conditions`.
    pub fn select(&self, values: &[&str], conditions: &[String], order: &[SortTerm]) -> String {
        let mut sql = format!("SELECT {} FROM {}", values.join(", "), self.source);
        let conditions: Vec<&str> =
            self.filter.iter().chain(conditions).map(String::as_str).collect();
        if !conditions.is_empty() {
            sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        sql + &order_by(order)
    }
}

pub fn order_by(order: &[SortTerm]) -> String {
    let terms: Vec<String> = order
        .iter()
        .map(|term| format!("{}{}", term.value, if term.descending { " DESC" } else { "" }))
        .collect();
    if terms.is_empty() { String::new() } else { format!(" ORDER BY {}", terms.join(", ")) }
}
