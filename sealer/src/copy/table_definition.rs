//! Writes the `CREATE TABLE` statements of one table of the copy, from its visible columns alone.

use shop_sql_messages::replies::SchemaForeignKey;
use shop_sql_rules::plan::{
    PlanEntry, PlannedDatabase, Restriction, ShownColumn, VisibilityPlan, VisibleTableSql,
};
use shop_sql_sqlite::{
    catalog::{
        IndexColumn, IndexOrigin, ObjectKind, StoredIndex, failing_expression, has_real_affinity,
        is_built_in_collation,
    },
    error::Result,
};
use shop_sql_syntax::{
    create,
    names::quote_name,
    token::{tokens, without_comments},
};

use super::row_key::{RowKey, RowKeyColumn};

/// What the copy's table for one entry of the plan looks like.
pub struct TableDefinition<'a> {
    /// The table's visible columns that can be computed, and its stored indexes.
    pub visible_table: &'a VisibleTableSql,
    /// The table's rules, if it has any.
    pub restriction: Option<&'a Restriction>,
    /// Whether the table is created without anything that a row could violate or fail to compute.
    pub omits_constraints: bool,
    /// The primary key, if the copy's table is `WITHOUT ROWID`.
    pub without_rowid_key: Option<RowKey>,
    /// The visible foreign keys, each with an element for each of its columns.
    foreign_keys: Vec<Vec<SchemaForeignKey>>,
    /// Whether the table holds the rows of a view with rules.
    is_view: bool,
    /// Whether a view's REAL column may also hold integers, as a compound select's column can.
    may_mix_numbers: bool,
    /// The name and the expression of each virtual generated column.
    virtual_columns: Vec<(String, &'a str)>,
}

/// A visible column that cannot be computed, because it needs a function of the database's own program.
pub struct UncomputableColumn {
    /// The column's place among the visible columns.
    column_position: usize,
    /// The definition of a virtual column that fails as the real one does, and that no row stores.
    definition: String,
}

/// Removes from `shape` the columns that cannot be computed, and returns them. The copy still
/// declares them, since otherwise `SELECT *` would lack them in silence.
pub fn take_uncomputable_columns(shape: &mut VisibleTableSql) -> Vec<UncomputableColumn> {
    let mut uncomputable = Vec::new();
    for (place, column) in shape.columns.iter().enumerate() {
        if let Some(cause) = &column.read_error {
            let definition = format!(
                "{} AS {}",
                quote_name(&column.declaration.name),
                failing_expression(cause)
            );
            uncomputable.push(UncomputableColumn { column_position: place, definition });
        }
    }
    shape.columns.retain(|column| column.read_error.is_none());
    uncomputable
}

impl<'a> TableDefinition<'a> {
    /// Defines the copy's table for an entry of the plan, whose visible columns are in `shape`.
    pub fn new(
        shape: &'a VisibleTableSql,
        entry: &'a PlanEntry,
        planned: &'a PlannedDatabase,
        omits_constraints: bool,
        may_mix_numbers: bool,
    ) -> Result<Self> {
        let mut without_rowid_key = None;
        let mut virtual_columns = Vec::new();
        if !omits_constraints {
            without_rowid_key = key_in_place_of_rowid(shape, entry, &planned.plan);
            if let Some(table) = planned.catalog.find(&entry.name)
                && table.kind == ObjectKind::Table
            {
                virtual_columns =
                    create::CreateTable::parse(&table.sql).virtual_generated_columns();
            }
        }
        Ok(Self {
            visible_table: shape,
            restriction: entry.restriction(),
            omits_constraints,
            without_rowid_key,
            foreign_keys: planned.visible_foreign_keys(&entry.into())?,
            is_view: entry.kind == ObjectKind::View,
            may_mix_numbers,
            virtual_columns,
        })
    }

    /// The expression of a virtual generated column that is not masked. Such a column stays generated
    /// in the copy, since a stored value would no longer count as JSON to SQLite's functions.
    pub fn generating_expression(&self, column: &ShownColumn) -> Option<&str> {
        if column.is_masked {
            return None;
        }
        let (_, expression) =
            self.virtual_columns.iter().find(|(name, _)| *name == column.declaration.name)?;
        Some(expression)
    }

    /// The `CREATE TABLE` statement under which the rows are written. A mask's or a view's column has
    /// no type there, since a type would convert its values, as from 2.0 to 2.
    pub fn statement_for_loading(&self) -> String {
        let columns = self.visible_table.columns.iter();
        self.create_table(
            columns
                .map(|column| self.column_definition(column, !self.is_computed(column)))
                .collect(),
        )
    }

    /// The final `CREATE TABLE` statement, with every column's type and with the uncomputable columns.
    pub fn statement_for_reading(&self, uncomputable: &[UncomputableColumn]) -> String {
        let mut columns: Vec<String> = self
            .visible_table
            .columns
            .iter()
            .map(|column| self.column_definition(column, true))
            .collect();
        for column in uncomputable {
            columns.insert(column.column_position, column.definition.clone());
        }
        self.create_table(columns)
    }

    /// Whether a stored index becomes a `PRIMARY KEY` or `UNIQUE` constraint of the copy's table.
    pub fn keeps_as_constraint(&self, index: &StoredIndex) -> bool {
        index.origin != IndexOrigin::CreateIndex
            && self.visible_table.is_index_visible(index)
            && !self.omits_constraints
    }

    /// One column of an index as SQL, with its collation and direction. None if the column is hidden.
    pub fn indexed_column(&self, part: &IndexColumn) -> Option<String> {
        let column = &self.visible_table.columns
            [self.visible_table.column_position(part.name.as_deref()?)?];
        let mut sql = quote_name(&column.declaration.name);
        let has_own_collation = !part.collation.eq_ignore_ascii_case(&column.collation);
        if has_own_collation && is_built_in_collation(&part.collation) && !column.is_masked {
            sql += &format!(" COLLATE {}", part.collation);
        }
        if part.descending {
            sql += " DESC";
        }
        Some(sql)
    }

    /// A `CREATE TABLE` statement with these column definitions and the visible constraints.
    fn create_table(&self, mut definitions: Vec<String>) -> String {
        for index in
            self.visible_table.indexes.iter().filter(|index| self.keeps_as_constraint(index))
        {
            let kind =
                if index.origin == IndexOrigin::PrimaryKey { "PRIMARY KEY" } else { "UNIQUE" };
            let columns: Vec<String> =
                index.columns.iter().filter_map(|part| self.indexed_column(part)).collect();
            definitions.push(format!("{kind} ({})", columns.join(", ")));
        }
        definitions
            .extend(self.foreign_keys.iter().filter_map(|key| self.foreign_key_constraint(key)));
        let options = if self.without_rowid_key.is_some() { " WITHOUT ROWID" } else { "" };
        format!(
            "CREATE TABLE {} ({}){options}",
            quote_name(&self.visible_table.name),
            definitions.join(", ")
        )
    }

    /// Whether a column's values come from a mask or a view, and not straight from a stored column.
    fn is_computed(&self, column: &ShownColumn) -> bool {
        column.is_masked || self.is_view
    }

    fn column_definition(&self, column: &ShownColumn, declares_type: bool) -> String {
        let stored = &column.declaration;
        let mut sql = quote_name(&stored.name);
        if declares_type && !column.affinity_type.is_empty() {
            sql += &format!(" {}", self.declared_type(column));
        }
        if !self.is_computed(column) {
            if stored.is_rowid {
                sql += " PRIMARY KEY";
            } else if stored.not_null && !self.omits_constraints {
                sql += " NOT NULL";
            }
        }
        if column.collation != "BINARY" {
            sql += &format!(" COLLATE {}", column.collation);
        }
        if let Some(expression) = self.generating_expression(column) {
            return sql + " AS " + &without_comments(expression);
        }
        // SQLite copies a b-tree whole only between tables with the same defaults.
        if let Some(default) = &stored.default
            && self.restriction.is_none()
            && !self.omits_constraints
        {
            let value = without_comments(default);
            let is_one_token = tokens(default).count() == 1;
            sql += &if is_one_token {
                format!(" DEFAULT {value}")
            } else {
                format!(" DEFAULT ({value})")
            };
        }
        sql
    }

    /// The type that gives a column of the copy the affinity that it should have.
    fn declared_type(&self, column: &ShownColumn) -> String {
        let type_name = column.affinity_type.as_str();
        if self.is_view && self.may_mix_numbers && has_real_affinity(type_name) {
            // SQLite would turn the integers in a REAL column into real numbers when it reads them.
            "NUMERIC".into()
        } else if column.declaration.is_integer_key_beside_rowid()
            && !self.visible_table.without_rowid
        {
            // With the type INTEGER, this primary key would become the rowid, which it is not in the source.
            "INT".into()
        } else if ["INTEGER", "TEXT", "REAL", "BLOB"].contains(&type_name) {
            type_name.into()
        } else {
            quote_name(type_name)
        }
    }

    /// A `FOREIGN KEY` constraint as SQL. None if one of its columns is hidden or masked.
    fn foreign_key_constraint(&self, key: &[SchemaForeignKey]) -> Option<String> {
        let mut columns = Vec::new();
        let mut referenced = Vec::new();
        for part in key {
            self.visible_table.unmasked_column_position(Some(&part.column))?;
            columns.push(quote_name(&part.column));
            referenced.push(quote_name(part.references_column.as_ref()?));
        }
        let parent = quote_name(&key.first()?.references_table);
        Some(format!(
            "FOREIGN KEY ({}) REFERENCES {parent} ({})",
            columns.join(", "),
            referenced.join(", ")
        ))
    }
}

/// The visible primary key by which the copy stores a table `WITHOUT ROWID`, if it does so.
///
/// A table with rules gets new rowids in the copy, and one new row could renumber them all. So such a
/// table is stored by its visible key, unless a full-text table needs its rowids.
fn key_in_place_of_rowid(
    shape: &VisibleTableSql,
    entry: &PlanEntry,
    plan: &VisibilityPlan,
) -> Option<RowKey> {
    if shape.withholds_key {
        return None;
    }
    let index = shape.indexes.iter().find(|index| index.origin == IndexOrigin::PrimaryKey)?;
    let has_collation_of_its_column = |part: &IndexColumn| {
        let place = shape.unmasked_column_position(part.name.as_deref());
        place.is_some_and(|place| {
            shape.columns[place].collation.eq_ignore_ascii_case(&part.collation)
        })
    };
    let can_lose_its_rowid = entry.restriction().is_some()
        && shape.rowid_name.is_some()
        && index.columns.iter().all(has_collation_of_its_column)
        && !plan.rebuilds_full_text_from(&entry.name);
    if !shape.without_rowid && !can_lose_its_rowid {
        return None;
    }
    let mut parts = Vec::new();
    for part in &index.columns {
        let column = &shape.columns[shape.column_position(part.name.as_deref()?)?];
        parts.push(RowKeyColumn {
            name: quote_name(&column.declaration.name),
            collate_clause: format!(" COLLATE {}", part.collation),
            is_descending: part.descending,
        });
    }
    Some(RowKey { parts })
}
