//! A table's columns, keys and indexes, as far as the plan lets the agent see them.

use shop_sql_lexer::names::{mentioned, quote};
use shop_sql_wire::{
    replies::{ForeignKey, Index},
    review::Verdict,
};

use super::agent::{Schema, Session, Table};
use crate::{
    catalog::{Column, Kind},
    error::{Result, or_sql_error},
};

impl Session {
    pub fn columns(&self, table: &Table) -> Result<Vec<Column>> {
        let mut columns = match table.kind {
            Kind::View if self.is_restricted() => self.connection.columns_in("temp", &table.name)?,
            _ => self.connection.stored_columns(&table.name)?,
        };
        if let Some(restriction) = self.schema()?.plan.restriction(&table.name) {
            columns.retain_mut(|column| match restriction.verdict(&column.name) {
                Some(Verdict::Visible) => true,
                Some(Verdict::Masked { .. }) => {
                    column.masked = true;
                    // A mask can give NULL, and a default is a value that it would have hidden.
                    column.not_null = false;
                    column.default = None;
                    true
                }
                Some(Verdict::Hidden { .. }) | None => false,
            });
        }
        Ok(columns)
    }

    /// Nothing for a broken view or a virtual table whose module is missing.
    pub fn columns_if_readable(&self, table: &Table) -> Result<Vec<Column>> {
        Ok(or_sql_error(self.columns(table))?.unwrap_or_default())
    }

    /// A visible column as an expression that can be compared.
    pub fn comparable(&self, table: &Table, column: &str) -> String {
        self.connection.comparable(&quote(&table.name), column)
    }

    /// One entry a column, in the order of declaration. A key that touches anything hidden is left out whole.
    pub fn foreign_keys(&self, table: &Table) -> Result<Vec<ForeignKey>> {
        let Schema { catalog, plan, .. } = self.schema()?;
        let Some(stored) = catalog.find(&table.name) else { return Ok(Vec::new()) };
        let is_hidden = |part: &ForeignKey| {
            let parent = &part.references_table;
            plan.conceals(parent)
                || plan.hides_column(&table.name, &part.column)
                || part.references_column.as_ref().is_some_and(|column| plan.hides_column(parent, column))
        };
        let keys = self.connection.stored_foreign_keys(stored, catalog)?;
        Ok(keys.into_iter().filter(|key| !key.iter().any(is_hidden)).flatten().collect())
    }

    /// Sorted by name. An index that involves a hidden or masked column is left out.
    pub fn indexes(&self, table: &Table) -> Result<Vec<Index>> {
        let restriction = self.schema()?.plan.restriction(&table.name);
        let mut indexes = self.connection.stored_indexes(&table.name)?;
        if let Some(restriction) = restriction.filter(|restriction| restriction.withholds_columns()) {
            // An expression or a condition could name any column.
            let is_plain =
                |name: &Option<String>| name.as_ref().is_some_and(|name| restriction.shows_as_is(name));
            indexes
                .retain(|index| !index.partial && index.columns.iter().all(|column| is_plain(&column.name)));
        }
        let described = indexes.into_iter().map(|index| {
            let columns =
                index.columns.into_iter().map(|column| column.name.unwrap_or_else(|| "<expression>".into()));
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
    pub fn statement(&self, table: &Table) -> Result<Option<String>> {
        let Schema { catalog, plan, .. } = self.schema()?;
        let Some(stored) = catalog.find(&table.name) else { return Ok(None) };
        let withholds_columns = plan.restriction(&table.name).is_some_and(|own| own.withholds_columns());
        let names_something_hidden = self.is_restricted()
            && mentioned(&stored.sql)
                .any(|name| plan.conceals(&name) || plan.is_name_of_hidden_column(&name));
        Ok((!withholds_columns && !names_something_hidden).then(|| stored.sql.clone()))
    }
}
