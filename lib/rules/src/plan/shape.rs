//! A table or view as the agent sees it, in the pieces of SQL from which a sealer or a filtering
//! table writes its queries.

use shop_sql_messages::review::PolicyVisibility;
use shop_sql_sqlite::{
    catalog::{Affinity, IndexOrigin, ObjectKind, StoredIndex, TableColumn, rowid_name},
    connection::SqlAuthor,
    error::{Error, Result, catch_sql_error},
};
use shop_sql_syntax::names::quote_name;

use super::{
    entry::{PlanEntry, RestrictedRowOrder, SortTerm},
    masks::masked_column_type,
    resolver::RuleResolver,
    rule_sql::{name_of_view_before_rules, parenthesized_rule_sql},
    virtual_tables::missing_decompressor,
};

/// SQLite's limit on the columns of a table or a result, and on the terms of an `ORDER BY`.
pub const MAX_COLUMNS: usize = 2000;
/// How many columns get sort terms of their own when rows are sorted by all their values. Each can
/// need two terms.
const MAX_COLUMNS_SORTED_SINGLY: usize = MAX_COLUMNS / 4;
/// How many further columns share one sort term, so that an `ORDER BY` stays within SQLite's limit
/// on terms.
const COLUMNS_PER_SHARED_SORT_TERM: usize = 100;

/// The pieces of SQL that select the visible rows and columns of one table or view, with its key
/// and its indexes.
pub struct VisibleTableSql {
    /// The name of the table or view.
    pub name: String,
    /// The SQL after `FROM` that reads all its rows and columns, before its rules apply.
    pub from_clause: String,
    /// The row filter, as an SQL condition in parentheses.
    pub row_filter: Option<String>,
    /// The visible and the masked columns, in their order.
    pub columns: Vec<ShownColumn>,
    /// The real table's rowid or primary key, which tells rows apart and orders them when nothing
    /// else does. The key may be withheld from the agent. A view has none.
    pub stored_key: Vec<SortTerm>,
    /// Whether rows must come in the order of their visible values, because the stored order could
    /// follow something withheld.
    pub is_sorted_by_values: bool,
    /// The terms of a view's `ORDER BY` that use only visible columns. They sort the rows before
    /// the rows' values do.
    kept_order_terms: Vec<SortTerm>,
    /// Whether the real table is declared `WITHOUT ROWID`.
    pub without_rowid: bool,
    /// A name by which SQL can read the real table's rowid, if there is one.
    pub rowid_name: Option<String>,
    /// Whether some column of the primary key is hidden or masked.
    pub withholds_key: bool,
    /// All the real table's indexes, including those on withheld columns.
    pub indexes: Vec<StoredIndex>,
}

/// A column that the agent sees, masked or not, with the SQL that gives its value.
pub struct ShownColumn {
    /// The column as the real table or view declares it.
    pub declaration: TableColumn,
    /// The SQL expression for what the agent sees: the column's qualified name, or its mask.
    pub value_sql: String,
    /// Whether the agent sees a mask's result in place of the real value.
    pub is_masked: bool,
    /// A type name that gives the agent's column the right affinity. It is empty for a column
    /// without a type.
    pub affinity_type: String,
    /// The name of the collation under which the agent's column compares.
    pub collation: String,
    /// SQLite's error for reading the column, if computing it needs something that only the
    /// database's own program has.
    pub read_error: Option<String>,
}

impl VisibleTableSql {
    /// Works out the SQL pieces for a restricted table or view, or for a table that is shown whole.
    /// For a view, the temporary views that stand in for what it reads must already exist.
    pub fn for_entry(entry: &PlanEntry, resolver: RuleResolver) -> Result<Self> {
        let RuleResolver { connection, catalog, .. } = resolver;
        let restriction = entry.restriction();
        let real_columns = match entry.kind {
            ObjectKind::View => {
                connection.columns_in_schema("temp", &name_of_view_before_rules(&entry.name))?
            }
            _ => connection.stored_columns(&entry.name)?,
        };
        let stored = catalog.find(&entry.name);
        let mut shape = Self {
            name: entry.name.clone(),
            from_clause: if connection.is_attached() {
                entry.source_before_rules()
            } else {
                quote_name(&entry.name)
            },
            row_filter: restriction
                .and_then(|restriction| restriction.row_filter.as_deref())
                .map(parenthesized_rule_sql),
            columns: Vec::new(),
            stored_key: Vec::new(),
            is_sorted_by_values: false,
            kept_order_terms: Vec::new(),
            without_rowid: stored.is_some_and(|table| table.has_option("WITHOUT")),
            rowid_name: None,
            withholds_key: false,
            indexes: Vec::new(),
        };
        if entry.kind == ObjectKind::Table {
            shape.indexes = connection.stored_indexes(&entry.name)?;
            shape.set_key_of_table(&real_columns);
        } else if matches!(entry.kind, ObjectKind::Virtual(_)) && restriction.is_none() {
            // A full-text table that cannot be built again is copied as a plain table, and rules
            // can read its rowids.
            shape.rowid_name = rowid_name(&real_columns).map(String::from);
        }
        shape.add_shown_columns(entry, resolver, &real_columns)?;
        if let Some(restriction) = restriction
            && let RestrictedRowOrder::ByTermsThenValues(terms) = &restriction.row_order
        {
            shape.is_sorted_by_values = shape.withholds_key || shape.stored_key.is_empty();
            shape.kept_order_terms.clone_from(terms);
        }
        Ok(shape)
    }

    /// Sets the key of an ordinary table with these columns: its rowid, or its primary key if it
    /// has no rowid.
    fn set_key_of_table(&mut self, real_columns: &[TableColumn]) {
        if self.without_rowid {
            self.stored_key = self.primary_key_terms();
        } else if let Some(rowid) = rowid_name(real_columns) {
            self.rowid_name = Some(rowid.into());
            self.stored_key =
                vec![SortTerm { expression: self.qualified_column(rowid), descending: false }];
        }
        if self.stored_key.is_empty() {
            // Columns have taken every name of the rowid, so only a scan without an index keeps to
            // the rowid's order.
            self.from_clause += " NOT INDEXED";
        }
    }

    /// The sort terms that give the order of a `WITHOUT ROWID` table's primary key.
    fn primary_key_terms(&self) -> Vec<SortTerm> {
        let mut terms = Vec::new();
        for index in self.indexes.iter().filter(|index| index.origin == IndexOrigin::PrimaryKey) {
            for column in &index.columns {
                let name = self.qualified_column(column.name.as_deref().unwrap_or_default());
                let value = format!("{name} COLLATE {}", quote_name(&column.collation));
                terms.push(SortTerm { expression: value, descending: column.descending });
            }
        }
        terms
    }

    /// Adds each of `real_columns` that is visible or masked, and notes whether any column of the
    /// primary key is withheld.
    fn add_shown_columns(
        &mut self,
        entry: &PlanEntry,
        resolver: RuleResolver,
        real_columns: &[TableColumn],
    ) -> Result<()> {
        let stored = resolver.catalog.find(&entry.name);
        let is_strict_table = stored.is_some_and(|table| table.has_option("STRICT"));
        let table_error = stored.and_then(|table| missing_decompressor(table, resolver.connection));
        for (position, column) in real_columns.iter().enumerate() {
            let verdict = match entry.restriction() {
                Some(restriction) => restriction.column_verdict_at(position, &column.name),
                None => Some(&PolicyVisibility::Visible),
            };
            if column.key_position > 0 && verdict != Some(&PolicyVisibility::Visible) {
                self.withholds_key = true;
            }
            let mut shown = match verdict {
                Some(PolicyVisibility::Visible) => self.unmasked_column(entry, resolver, column)?,
                Some(PolicyVisibility::Masked { mask }) => {
                    self.masked_column(entry, resolver, real_columns, column, mask)?
                }
                Some(PolicyVisibility::Hidden { .. }) | None => continue,
            };
            // A STRICT table's ANY converts nothing, but in any other table the same word would
            // turn '5' into 5.
            if is_strict_table
                && !shown.is_masked
                && shown.affinity_type.eq_ignore_ascii_case("ANY")
            {
                shown.affinity_type.clear();
            }
            if shown.read_error.is_none() {
                shown.read_error.clone_from(&table_error);
            }
            self.columns.push(shown);
        }
        Ok(())
    }

    /// Describes a column whose real values the agent sees.
    fn unmasked_column(
        &self,
        entry: &PlanEntry,
        resolver: RuleResolver,
        column: &TableColumn,
    ) -> Result<ShownColumn> {
        let collation = self.real_collation(entry, resolver, column)?;
        let value = self.qualified_column(&column.name);
        let mut failure = None;
        if column.generated {
            let sql = format!("SELECT {value} FROM {}", self.from_clause);
            let compiled = resolver.connection.compile(SqlAuthor::Server, &sql);
            failure = catch_sql_error(compiled.map_err(Error::from))?.err();
        }
        Ok(ShownColumn {
            declaration: column.clone(),
            value_sql: value,
            is_masked: false,
            affinity_type: column.declared_type.clone(),
            collation,
            read_error: failure,
        })
    }

    /// Describes a column of which the agent sees the result of `mask`. `real_columns` are all the
    /// entry's columns.
    fn masked_column(
        &self,
        entry: &PlanEntry,
        resolver: RuleResolver,
        real_columns: &[TableColumn],
        column: &TableColumn,
        mask: &str,
    ) -> Result<ShownColumn> {
        let masked_type = masked_column_type(resolver, entry, real_columns, column, mask);
        let collation = match masked_type.collation {
            Some(stated) => stated,
            None => self.real_collation(entry, resolver, column)?,
        };
        Ok(ShownColumn {
            declaration: column.clone(),
            value_sql: parenthesized_rule_sql(mask),
            is_masked: true,
            affinity_type: masked_type.declared_type,
            collation,
            read_error: None,
        })
    }

    /// The name of the collation that `column` has before any rule applies.
    fn real_collation(
        &self,
        entry: &PlanEntry,
        resolver: RuleResolver,
        column: &TableColumn,
    ) -> Result<String> {
        let connection = resolver.connection;
        if entry.kind == ObjectKind::View {
            return connection.probed_collation(&self.from_clause, &column.name);
        }
        let declared = connection.declared_collation(&self.name, &column.name);
        Ok(declared.unwrap_or_else(|| "BINARY".into()))
    }

    /// The SQL that names `column` with this table's name before it, both quoted.
    fn qualified_column(&self, column: &str) -> String {
        format!("{}.{}", quote_name(&self.name), quote_name(column))
    }

    /// The position of the column called `name` among the visible and the masked columns.
    pub fn column_position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.declaration.name.eq_ignore_ascii_case(name))
    }

    /// The position of the column called `name` among the shown columns, unless that column is
    /// masked. `name` is `None` for a part of an index that is an expression.
    pub fn unmasked_column_position(&self, name: Option<&str>) -> Option<usize> {
        let position = self.column_position(name?)?;
        if self.columns[position].is_masked { None } else { Some(position) }
    }

    /// Whether `index` consists of visible, unmasked columns and nothing else, and has no `WHERE`
    /// clause.
    pub fn is_index_visible(&self, index: &StoredIndex) -> bool {
        let mut names = index.columns.iter().map(|column| column.name.as_deref());
        !index.partial && names.all(|name| self.unmasked_column_position(name).is_some())
    }

    /// The sort terms for an order that only visible values decide. `results` are the result
    /// columns of the query to sort, each as its position in `columns` and the SQL for its value.
    pub fn sort_terms_by_values(&self, results: &[(usize, &str)]) -> Vec<SortTerm> {
        let (sorted_singly, further) =
            results.split_at(results.len().min(MAX_COLUMNS_SORTED_SINGLY));
        let mut expressions = Vec::new();
        for result_number in 1..=sorted_singly.len() {
            expressions.push(format!("{result_number} COLLATE BINARY"));
        }
        for &(position, value) in sorted_singly {
            // Without the type, a tie of 1 with 1.0 would keep the stored order.
            if self.may_hold_integers_and_reals(position) {
                expressions.push(format!("typeof({value})"));
            }
        }
        for group in further.chunks(COLUMNS_PER_SHARED_SORT_TERM) {
            let as_text: Vec<String> =
                group.iter().map(|(_, value)| format!("typeof({value}), hex({value})")).collect();
            expressions.push(format!("concat_ws(' ', {})", as_text.join(", ")));
        }
        let mut terms = self.kept_order_terms.clone();
        for value in expressions {
            terms.push(SortTerm { expression: value, descending: false });
        }
        terms
    }

    /// Whether the column at `position` could hold both 1 and 1.0. Only a table's stored column
    /// with a type cannot.
    fn may_hold_integers_and_reals(&self, position: usize) -> bool {
        let column = &self.columns[position];
        self.stored_key.is_empty()
            || column.is_masked
            || Affinity::from_declared_type(&column.affinity_type) == Affinity::None
    }

    /// Writes the query that selects `values` from the visible rows that meet all `conditions`, in
    /// this `order`.
    pub fn select_visible_rows(
        &self,
        values: &[&str],
        conditions: &[String],
        order: &[SortTerm],
    ) -> String {
        let mut sql = format!("SELECT {} FROM {}", values.join(", "), self.from_clause);
        let conditions: Vec<&str> =
            self.row_filter.iter().chain(conditions).map(String::as_str).collect();
        if !conditions.is_empty() {
            sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        sql + &order_by_clause(order)
    }
}

/// Writes an `ORDER BY` clause with a space before it, or an empty string if there are no terms.
pub fn order_by_clause(order: &[SortTerm]) -> String {
    if order.is_empty() {
        return String::new();
    }
    let mut terms = Vec::new();
    for term in order {
        let direction = if term.descending { " DESC" } else { "" };
        terms.push(format!("{}{direction}", term.expression));
    }
    format!(" ORDER BY {}", terms.join(", "))
}
