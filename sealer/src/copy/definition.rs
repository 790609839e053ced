//! The statements that make one table of the copy, and its indexes.

use shop_sql_messages::{replies::ForeignKey, review::Verdict};
use shop_sql_rules::plan::{Entry, Plan, Planned, Restriction, Shape, ShownColumn, helper_name};
use shop_sql_sqlite::{
    catalog::{
        Catalog, IndexColumn, IndexOrigin, Kind, StoredIndex, failing_expression,
        has_real_affinity, is_built_in,
    },
    error::Result,
};
use shop_sql_syntax::{
    create::{self, Item},
    names::quote,
    token::{Kind as TokenKind, tokens, without_comments},
};

use super::feed::{Key, KeyPart};

pub struct Definition<'a> {
    pub shape: &'a Shape,
    pub restriction: Option<&'a Restriction>,
    pub foreign_keys: Vec<Vec<ForeignKey>>,
    /// Without anything that a row could violate, or an expression that it could fail.
    pub is_bare: bool,
    /// If the table is stored by this key, and has no rowid.
    pub primary_key: Option<Key>,
    is_view: bool,
    /// A column of real numbers may also hold integers, which SQLite would convert when they are read.
    may_mix_numbers: bool,
    /// The name and the expression of each generated column that is not stored.
    computed: Vec<(String, &'a str)>,
}

/// For each column that cannot be computed, its position and a definition that fails as it does on the
/// file. Without it `SELECT *` would lack the column in silence. It is virtual, so no row holds it.
pub fn failing_columns(shape: &Shape) -> Vec<(usize, String)> {
    let mut failing = Vec::new();
    for (position, column) in shape.columns.iter().enumerate() {
        if let Some(cause) = &column.failure {
            failing.push((
                position,
                format!("{} AS {}", quote(&column.stored.name), failing_expression(cause)),
            ));
        }
    }
    failing
}

impl<'a> Definition<'a> {
    pub fn new(
        shape: &'a Shape,
        entry: &'a Entry,
        planned: &'a Planned,
        is_bare: bool,
        may_mix_numbers: bool,
    ) -> Result<Self> {
        let table =
            planned.catalog.find(&entry.name).filter(|table| table.kind == Kind::Table && !is_bare);
        Ok(Self {
            shape,
            restriction: entry.restriction(),
            foreign_keys: planned.foreign_keys(&entry.into())?,
            is_bare,
            primary_key: key_in_place_of_rowid(shape, entry, &planned.plan).filter(|_| !is_bare),
            is_view: entry.kind == Kind::View,
            may_mix_numbers,
            computed: table
                .map(|table| create::Table::of(&table.sql).computed_on_reading())
                .unwrap_or_default(),
        })
    }

    /// Such a column stays generated, since a stored value would no longer be JSON to SQLite's functions.
    pub fn expression_of(&self, column: &ShownColumn) -> Option<&str> {
        self.computed
            .iter()
            .find(|(name, _)| *name == column.stored.name && !column.is_masked)
            .map(|(_, expression)| *expression)
    }

    /// With its failing columns it is the final statement, and without them the one under which rows are written.
    pub fn create_table(&self, failing_columns: Option<&[(usize, String)]>) -> String {
        let mut parts: Vec<String> = self
            .shape
            .columns
            .iter()
            .map(|column| self.column(column, failing_columns.is_some()))
            .collect();
        for (position, column) in failing_columns.unwrap_or_default() {
            parts.insert(*position, column.clone());
        }
        for index in self.shape.indexes.iter().filter(|index| self.is_constraint(index)) {
            let kind =
                if index.origin == IndexOrigin::PrimaryKey { "PRIMARY KEY" } else { "UNIQUE" };
            let columns: Vec<String> =
                index.columns.iter().filter_map(|part| self.indexed_column(part)).collect();
            parts.push(format!("{kind} ({})", columns.join(", ")));
        }
        parts.extend(self.foreign_keys.iter().filter_map(|key| self.foreign_key(key)));
        let options = if self.primary_key.is_some() { " WITHOUT ROWID" } else { "" };
        format!("CREATE TABLE {} ({}){options}", quote(&self.shape.name), parts.join(", "))
    }

    fn is_constraint(&self, index: &StoredIndex) -> bool {
        index.origin != IndexOrigin::CreateIndex && self.shape.shows_index(index) && !self.is_bare
    }

    fn column(&self, column: &ShownColumn, is_final: bool) -> String {
        let (stored, mut sql) = (&column.stored, quote(&column.stored.name));
        // A type would convert what a mask or a view gives, as 2.0 to 2. So it is declared once the rows are in.
        let is_computed = column.is_masked || self.is_view;
        match column.affinity_type.as_str() {
            "" => {}
            _ if is_computed && !is_final => {}
            real if self.is_view && self.may_mix_numbers && has_real_affinity(real) => {
                sql += " NUMERIC"
            }
            _ if stored.is_integer_key_beside_rowid() && !self.shape.without_rowid => sql += " INT",
            plain if ["INTEGER", "TEXT", "REAL", "BLOB"].contains(&plain) => {
                sql += &format!(" {plain}")
            }
            other => sql += &format!(" {}", quote(other)),
        }
        if stored.is_rowid && !is_computed {
            sql += " PRIMARY KEY";
        } else if stored.not_null && !self.is_bare && !is_computed {
            sql += " NOT NULL";
        }
        if column.collation != "BINARY" {
            sql += &format!(" COLLATE {}", column.collation);
        }
        if let Some(expression) = self.expression_of(column) {
            return sql + " AS " + &without_comments(expression);
        }
        // SQLite copies a b-tree whole only between tables with the same defaults.
        match stored.default.as_deref().filter(|_| self.restriction.is_none() && !self.is_bare) {
            Some(default) if tokens(default).count() == 1 => {
                sql + " DEFAULT " + &without_comments(default)
            }
            Some(default) => sql + &format!(" DEFAULT ({})", without_comments(default)),
            None => sql,
        }
    }

    fn foreign_key(&self, key: &[ForeignKey]) -> Option<String> {
        let (mut columns, mut referenced) = (Vec::new(), Vec::new());
        for part in key {
            self.shape.position_as_is(Some(&part.column))?;
            columns.push(quote(&part.column));
            referenced.push(quote(part.references_column.as_ref()?));
        }
        let parent = quote(&key.first()?.references_table);
        Some(format!(
            "FOREIGN KEY ({}) REFERENCES {parent} ({})",
            columns.join(", "),
            referenced.join(", ")
        ))
    }

    /// Each stored index, reduced to what it has of the visible and masked columns, and one for each of `looked_up`.
    pub fn create_indexes<'c>(
        &self,
        catalog: &Catalog,
        looked_up: impl Iterator<Item = &'c str>,
    ) -> Vec<String> {
        let mut statements = Vec::new();
        let mut reduced: Vec<String> = Vec::new();
        let masked_rowid =
            self.shape.columns.iter().find(|column| column.stored.is_rowid && column.is_masked);
        reduced.extend(masked_rowid.map(|column| quote(&column.stored.name)));
        for index in self.shape.indexes.iter().filter(|index| !self.is_constraint(index)) {
            let stored =
                create::Index::of(catalog.index_statement(&index.name).unwrap_or_default());
            let term = |(at, part): (usize, &IndexColumn)| match part.name {
                Some(_) => self.indexed_column(part),
                None => self.indexed_expression(stored.terms.get(at)?),
            };
            let kept: Vec<String> = index.columns.iter().enumerate().filter_map(term).collect();
            let list = kept.join(", ");
            // A condition can hold a withheld row's values, so only a whole table's is kept.
            let is_faithful = match self.restriction {
                _ if self.is_bare || index.origin != IndexOrigin::CreateIndex => false,
                Some(restriction) if restriction.withholds_columns() => {
                    self.shape.shows_index(index)
                }
                Some(_) => !index.partial && kept.len() == index.columns.len(),
                None => kept.len() == index.columns.len(),
            };
            if is_faithful {
                let condition = without_comments(stored.condition);
                statements.push(self.create_index(index.unique, &index.name, &list) + &condition);
            } else if !kept.is_empty() && !reduced.contains(&list) {
                reduced.push(list);
            }
        }
        for column in looked_up
            .filter_map(|name| self.shape.position(name))
            .map(|at| &self.shape.columns[at].stored)
        {
            let starts_with_it = |index: &StoredIndex| {
                self.shape.shows_index(index)
                    && index.columns[0].name.as_ref() == Some(&column.name)
            };
            let list = quote(&column.name);
            if !column.is_rowid
                && !self.shape.indexes.iter().any(starts_with_it)
                && !reduced.contains(&list)
            {
                reduced.push(list);
            }
        }
        // The stored names, and their order, could tell of the columns that were left out.
        reduced.sort();
        for (at, list) in reduced.iter().enumerate() {
            statements.push(self.create_index(
                false,
                &helper_name(&format!("{}_visible_{}", self.shape.name, at + 1)),
                list,
            ));
        }
        statements
    }

    fn create_index(&self, unique: bool, name: &str, list: &str) -> String {
        let unique = if unique { "UNIQUE " } else { "" };
        format!(
            "CREATE {unique}INDEX main.{} ON {} ({list}) ",
            quote(name),
            quote(&self.shape.name)
        )
    }

    fn indexed_column(&self, part: &IndexColumn) -> Option<String> {
        let column = &self.shape.columns[self.shape.position(part.name.as_deref()?)?];
        let mut sql = quote(&column.stored.name);
        let differs = !part.collation.eq_ignore_ascii_case(&column.collation);
        if differs && is_built_in(&part.collation) && !column.is_masked {
            sql += &format!(" COLLATE {}", part.collation);
        }
        Some(if part.descending { sql + " DESC" } else { sql })
    }

    fn indexed_expression(&self, term: &Item) -> Option<String> {
        let verdicts =
            term.tokens().iter().filter_map(|token| self.restriction?.verdict(&token.name()?));
        // A constant beside a masked column is likely one of its real values.
        let has_constant = term
            .tokens()
            .iter()
            .any(|token| matches!(token.kind, TokenKind::String | TokenKind::Literal));
        let mut withheld = verdicts.filter(|verdict| **verdict != Verdict::Visible);
        if self.is_bare || withheld.any(|verdict| verdict.is_hidden() || has_constant) {
            return None;
        }
        Some(without_comments(term.text()))
    }
}

/// A table with rules would get new rowids, which one new row could renumber. So it is stored by its visible key, unless
/// a full-text table needs its rowids.
fn key_in_place_of_rowid(shape: &Shape, entry: &Entry, plan: &Plan) -> Option<Key> {
    let index = shape
        .indexes
        .iter()
        .find(|index| index.origin == IndexOrigin::PrimaryKey)
        .filter(|_| !shape.withholds_key)?;
    let has_own_collation = |part: &IndexColumn| {
        shape
            .position_as_is(part.name.as_deref())
            .is_some_and(|at| shape.columns[at].collation.eq_ignore_ascii_case(&part.collation))
    };
    let can_lose_its_rowid = entry.restriction().is_some()
        && shape.rowid.is_some()
        && index.columns.iter().all(has_own_collation)
        && !plan.rebuilds_from(&entry.name);
    let part = |part: &IndexColumn| {
        let name = quote(&shape.columns[shape.position(part.name.as_deref()?)?].stored.name);
        Some(KeyPart {
            name,
            collate: format!(" COLLATE {}", part.collation),
            descending: part.descending,
        })
    };
    index
        .columns
        .iter()
        .map(part)
        .collect::<Option<_>>()
        .map(Key)
        .filter(|_| shape.without_rowid || can_lose_its_rowid)
}
