//! Describes a table's columns, keys and indexes, as far as the plan lets the agent see them.

use std::collections::HashMap;

use shop_sql_messages::{
    replies::{DescribedIndex, SchemaForeignKey},
    review::PolicyVisibility,
};
use shop_sql_sqlite::{
    catalog::{ObjectKind, StoredIndex, TableColumn},
    connection::SqlAuthor,
    error::Result,
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::names::{mentioned_names, quote_name};

use super::{
    entry::{PlanEntry, Restriction},
    masks::masked_column_type,
    planned::{PlannedDatabase, VisibleTable},
    rule_sql::{name_of_view_before_rules, reserved_name_for},
};

impl PlannedDatabase {
    /// The visible and the masked columns of `table`, in their order. For a view, the plan must
    /// already be enforced.
    pub fn visible_columns(&self, table: &VisibleTable) -> Result<Vec<TableColumn>> {
        let entry = self.plan.entry(&table.name);
        let restriction = entry.and_then(PlanEntry::restriction);
        let is_temporary_view = table.kind == ObjectKind::View
            && (self.connection.is_attached() || restriction.is_some());
        let before_rules = if is_temporary_view {
            self.view_columns_before_rules(&table.name)?
        } else {
            self.connection.stored_columns(&table.name)?
        };
        let (Some(entry), Some(restriction)) = (entry, restriction) else {
            return Ok(before_rules);
        };
        let mut columns = Vec::new();
        for (position, column) in before_rules.iter().enumerate() {
            match restriction.column_verdict_at(position, &column.name) {
                Some(PolicyVisibility::Visible) => columns.push(column.clone()),
                Some(PolicyVisibility::Masked { mask }) => {
                    let masked_type =
                        masked_column_type(self.resolver(), entry, &before_rules, column, mask);
                    columns.push(describe_as_masked(column, masked_type.declared_type));
                }
                Some(PolicyVisibility::Hidden { .. }) | None => {}
            }
        }
        Ok(columns)
    }

    /// The columns that the query of `view` gives, before the view's own rules apply. If the view
    /// passes on a masked column of a table, the view's column is marked as masked too.
    fn view_columns_before_rules(&self, view: &str) -> Result<Vec<TableColumn>> {
        let has_rules = self.plan.restriction(view).is_some();
        let name = if has_rules { name_of_view_before_rules(view) } else { view.to_owned() };
        let mut columns = self.connection.columns_in_schema("temp", &name)?;
        let select_all = format!("SELECT * FROM temp.{}", quote_name(&name));
        let statement = self.connection.compile(SqlAuthor::Server, &select_all)?;
        let mut columns_by_table: HashMap<&str, Vec<TableColumn>> = HashMap::new();
        for (column, origin) in columns.iter_mut().zip(statement.columns_with_metadata()) {
            let Some(table) = origin.table_name().and_then(|name| self.origin_entry(name)) else {
                continue;
            };
            if !columns_by_table.contains_key(table.name.as_str()) {
                columns_by_table.insert(&table.name, self.visible_columns(&table.into())?);
            }
            let table_columns = &columns_by_table[table.name.as_str()];
            let Some(original) = table_columns
                .iter()
                .find(|other| Some(other.name.as_str()) == origin.origin_name())
            else {
                continue;
            };
            // A column is masked only in a filtering table or in the copy, and not where the view
            // reads the real table.
            let reads_real_table = origin.database_name() == Some(RESERVED_SCHEMA);
            if !(reads_real_table && original.masked) {
                column.masked = original.masked;
                column.declared_type.clone_from(&original.declared_type);
            }
        }
        Ok(columns)
    }

    /// The plan's entry for what SQLite names as the origin of a view's column, if that entry is
    /// served as a table.
    fn origin_entry(&self, origin_table: &str) -> Option<&PlanEntry> {
        // A filtering table has its table's name after a prefix.
        let name = origin_table.strip_prefix(&reserved_name_for("")).unwrap_or(origin_table);
        let entry = self.plan.entry(name)?;
        let is_served_as_table = entry.kind == ObjectKind::Table || entry.restriction().is_some();
        is_served_as_table.then_some(entry)
    }

    /// The foreign keys of `table`, in the order of declaration. Each key is a list with an item
    /// for each of its columns. A key that involves a hidden table or column is left out whole.
    pub fn visible_foreign_keys(&self, table: &VisibleTable) -> Result<Vec<Vec<SchemaForeignKey>>> {
        let Some(stored) = self.catalog.find(&table.name) else { return Ok(Vec::new()) };
        let mut keys = Vec::new();
        let mut composite_key_count = 0;
        for mut key in self.connection.stored_foreign_keys(stored, &self.catalog)? {
            if key.iter().any(|part| self.involves_anything_hidden(table, part)) {
                continue;
            }
            // The columns of one composite key share a number.
            if key.len() > 1 {
                composite_key_count += 1;
                for part in &mut key {
                    part.key = Some(composite_key_count);
                }
            }
            keys.push(key);
        }
        Ok(keys)
    }

    /// Whether one column of a foreign key of `table` is hidden, or refers to a hidden table or
    /// column.
    fn involves_anything_hidden(
        &self,
        table: &VisibleTable,
        key_column: &SchemaForeignKey,
    ) -> bool {
        let parent = &key_column.references_table;
        let parent_column = key_column.references_column.as_ref();
        self.plan.hides_table(parent)
            || self.plan.rules_hide_column(&table.name, &key_column.column)
            || parent_column.is_some_and(|column| self.plan.rules_hide_column(parent, column))
    }

    /// The indexes of `table`, sorted by name. An index that could involve a hidden or masked
    /// column is left out.
    pub fn visible_indexes(&self, table: &VisibleTable) -> Result<Vec<DescribedIndex>> {
        let restriction = self.plan.restriction(&table.name);
        let mut indexes = Vec::new();
        for index in self.connection.stored_indexes(&table.name)? {
            if restriction.is_some_and(|rules| may_involve_withheld_column(&index, rules)) {
                continue;
            }
            let mut columns = Vec::new();
            for column in index.columns {
                columns.push(column.name.unwrap_or_else(|| "<expression>".into()));
            }
            let StoredIndex { name, unique, partial, .. } = index;
            indexes.push(DescribedIndex { name, columns, unique, partial });
        }
        Ok(indexes)
    }

    /// The `CREATE` statement of `table`, unless the statement could name something withheld.
    pub fn visible_create_statement(&self, table: &VisibleTable) -> Option<String> {
        let stored = self.catalog.find(&table.name)?;
        if self.plan.restriction(&table.name).is_some_and(Restriction::withholds_columns) {
            return None;
        }
        if self.connection.is_attached() {
            for name in mentioned_names(&stored.sql) {
                if self.plan.hides_table(&name) || self.plan.is_name_of_hidden_column(&name) {
                    return None;
                }
            }
        }
        Some(stored.sql.clone())
    }
}

/// Describes `column` as the agent sees it under a mask whose result has the type `declared_type`.
fn describe_as_masked(column: &TableColumn, declared_type: String) -> TableColumn {
    TableColumn {
        declared_type,
        masked: true,
        // A mask can give NULL, and a default is a value that the mask would have hidden.
        not_null: false,
        default: None,
        foreign_collation: None,
        may_be_encoded: false,
        ..column.clone()
    }
}

/// Whether `index` could involve a column that `restriction` hides or masks. An expression or a
/// `WHERE` clause in the index could name any column.
fn may_involve_withheld_column(index: &StoredIndex, restriction: &Restriction) -> bool {
    if !restriction.withholds_columns() {
        return false;
    }
    let is_unmasked = |name: &str| restriction.shows_column_unmasked(name);
    index.partial || !index.columns.iter().all(|part| part.name.as_deref().is_some_and(is_unmasked))
}
