//! A table's columns, keys and indexes, as far as the plan lets the agent see them.

use std::collections::HashMap;

use shop_sql_messages::{
    replies::{ForeignKey, Index},
    review::Verdict,
};
use shop_sql_sqlite::{
    catalog::{Column, Kind},
    connection::Author,
    error::Result,
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::names::{mentioned, quote};

use super::{
    data::{Entry, Exposure},
    masks::type_of_mask,
    planned::{Planned, Table},
    rule_sql::{helper_name, query_name},
};

impl Planned {
    pub fn columns(&self, table: &Table) -> Result<Vec<Column>> {
        let mut columns = match table.kind {
            Kind::View
                if self.connection.is_attached()
                    || self.plan.restriction(&table.name).is_some() =>
            {
                self.view_columns(&table.name)?
            }
            _ => self.connection.stored_columns(&table.name)?,
        };
        if let Some(entry @ Entry { exposure: Exposure::Restricted(restriction), .. }) =
            self.plan.entry(&table.name)
        {
            let before_rules = columns.clone();
            columns.retain_mut(|column| match restriction.verdict(&column.name) {
                Some(Verdict::Visible) => true,
                Some(Verdict::Masked { mask }) => {
                    column.declared_type =
                        type_of_mask(self.relations(), entry, &before_rules, column, mask).0;
                    column.masked = true;
                    // A mask can give NULL, and a default is a value that it would have hidden.
                    column.not_null = false;
                    column.default = None;
                    column.foreign_collation = None;
                    column.may_be_encoded = false;
                    true
                }
                Some(Verdict::Hidden { .. }) | None => false,
            });
        }
        Ok(columns)
    }

    /// Before the view's own rules. One that is another table's masked column is marked as that is.
    fn view_columns(&self, view: &str) -> Result<Vec<Column>> {
        let has_rules = self.plan.restriction(view).is_some();
        let name = if has_rules { query_name(view) } else { view.to_owned() };
        let mut columns = self.connection.columns_in("temp", &name)?;
        let statement = self
            .connection
            .compile(Author::Server, &format!("SELECT * FROM temp.{}", quote(&name)))?;
        let mut described: HashMap<&str, Vec<Column>> = HashMap::new();
        for (column, origin) in columns.iter_mut().zip(statement.columns_with_metadata()) {
            let seen =
                origin.table_name().map(|name| name.strip_prefix(&helper_name("")).unwrap_or(name));
            let Some(table) = seen
                .and_then(|name| self.plan.entry(name))
                .filter(|entry| entry.kind == Kind::Table || entry.restriction().is_some())
            else {
                continue;
            };
            if !described.contains_key(table.name.as_str()) {
                described.insert(&table.name, self.columns(&table.into())?);
            }
            // A plain name leads to a gate or to the copy, and only there is a column masked.
            let is_real = origin.database_name() == Some(RESERVED_SCHEMA);
            let is_origin = |other: &&Column| {
                Some(other.name.as_str()) == origin.origin_name() && !(is_real && other.masked)
            };
            if let Some(original) = described[table.name.as_str()].iter().find(is_origin) {
                column.masked = original.masked;
                column.declared_type.clone_from(&original.declared_type);
            }
        }
        Ok(columns)
    }

    /// Each with an entry for each of its columns, in the order of declaration. A key that touches
    /// anything hidden is left out whole.
    pub fn foreign_keys(&self, table: &Table) -> Result<Vec<Vec<ForeignKey>>> {
        let Self { catalog, plan, .. } = self;
        let Some(stored) = catalog.find(&table.name) else { return Ok(Vec::new()) };
        let is_hidden = |part: &ForeignKey| {
            let parent = &part.references_table;
            plan.conceals(parent)
                || plan.hides_column(&table.name, &part.column)
                || part
                    .references_column
                    .as_ref()
                    .is_some_and(|column| plan.hides_column(parent, column))
        };
        let keys = self.connection.stored_foreign_keys(stored, catalog)?;
        let mut keys: Vec<_> = keys.into_iter().filter(|key| !key.iter().any(is_hidden)).collect();
        for (number, key) in (1..).zip(keys.iter_mut().filter(|key| key.len() > 1)) {
            key.iter_mut().for_each(|part| part.key = Some(number));
        }
        Ok(keys)
    }

    /// Sorted by name. An index that involves a hidden or masked column is left out.
    pub fn indexes(&self, table: &Table) -> Result<Vec<Index>> {
        let restriction = self.plan.restriction(&table.name);
        let mut indexes = self.connection.stored_indexes(&table.name)?;
        if let Some(restriction) = restriction.filter(|restriction| restriction.withholds_columns())
        {
            // An expression or a condition could name any column.
            let is_plain = |name: &Option<String>| {
                name.as_ref().is_some_and(|name| restriction.shows_as_is(name))
            };
            indexes.retain(|index| {
                !index.partial && index.columns.iter().all(|column| is_plain(&column.name))
            });
        }
        let described = indexes.into_iter().map(|index| {
            let columns = index
                .columns
                .into_iter()
                .map(|column| column.name.unwrap_or_else(|| "<expression>".into()));
            Index {
                name: index.name,
                columns: columns.collect(),
                unique: index.unique,
                partial: index.partial,
            }
        });
        Ok(described.collect())
    }

    /// The `CREATE` statement, unless it could name something withheld.
    pub fn statement(&self, table: &Table) -> Option<String> {
        let Self { catalog, plan, .. } = self;
        let stored = catalog.find(&table.name)?;
        let withholds_columns =
            plan.restriction(&table.name).is_some_and(|own| own.withholds_columns());
        let names_something_hidden = self.connection.is_attached()
            && mentioned(&stored.sql)
                .any(|name| plan.conceals(&name) || plan.is_name_of_hidden_column(&name));
        (!withholds_columns && !names_something_hidden).then(|| stored.sql.clone())
    }
}
