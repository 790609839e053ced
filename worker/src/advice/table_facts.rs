//! Keeps the facts about each table that the agent sees: its columns, its keys, and how its values
//! are stored.
//!
//! The columns and keys come from the schema, and are kept for as long as the schema stays the
//! same. A column's *traits* come from a sample of its values, which is read when they are first
//! needed. They are kept until the data changes, and for a table of more than a few rows at least
//! five seconds, so that a database that is written all the time is not sampled on every call.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};

use shop_sql_messages::replies::{ColumnEncoding, SchemaForeignKey};
use shop_sql_rules::VisibleTable;
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::{
    allowance::Deadline,
    catalog::{ObjectKind, TableColumn, primary_key},
    error::{Result, catch_sql_error},
};
use shop_sql_syntax::{
    RelationSchema,
    names::{qualified_name, quote_if_needed, quote_name},
    token::{Token, TokenKind, replace_tokens},
};

use super::{samples::sample_columns, stored_as::ColumnTraits};

/// What a sample has shown of a table's columns is kept for this long, even if the data changes.
const MIN_TRAITS_LIFETIME: Duration = Duration::from_secs(5);
/// A table with at most this many rows is sampled again after every change to the data.
const MAX_ROWS_FOR_PROMPT_RESAMPLING: usize = 30;

/// The facts about each table that has been looked at so far, by the table's name.
#[derive(Default)]
struct TableFactsCache(RefCell<HashMap<String, Rc<TableFacts>>>);

/// The columns and keys of one table or view as the agent sees it, and what samples have shown of
/// its values. The facts can be used on any connection that has the table's database.
pub struct TableFacts {
    /// The name under which the table's database is attached, or `None` for the main database.
    pub database: Option<String>,
    /// The table's name, and whether it is a plain table, a view or a virtual table.
    pub table: VisibleTable,
    /// The table's columns that the agent may see.
    pub columns: Vec<TableColumn>,
    /// The positions of the columns of each unique key, with the primary key first.
    pub unique_keys: Vec<Vec<usize>>,
    /// The table's foreign keys, each as a list with one entry for each of its columns.
    pub foreign_keys: Vec<Vec<SchemaForeignKey>>,
    /// The SQL name for the table's rowid, if the agent may use the rowid.
    pub rowid_sql: Option<String>,
    /// The table's column names, and a view's SQL, in the form that the parser needs to resolve a
    /// query.
    pub relation: Rc<RelationSchema>,
    /// Whether samples are read from this object itself. A view could take any time, so the tables
    /// behind it are sampled instead, unless the policy's rules make the view stand as a plain
    /// table.
    can_be_sampled: bool,
    /// What a sample has shown of each column, by position. A column that has not been sampled has
    /// `None`.
    traits_by_column: RefCell<Vec<Option<Rc<ColumnTraits>>>>,
    /// The value of `AgentVisibleDatabase::changes` when the columns' traits were last cleared. The traits
    /// hold for as long as that counter stays the same.
    traits_data_version: Cell<u64>,
    /// The time until which the columns' traits are kept even if the data changes.
    traits_kept_until: Cell<Deadline>,
}

impl TableFacts {
    /// Returns the facts about a table, from the cache or else from the schema. What samples have
    /// shown is forgotten here once it is out of date.
    pub fn for_table(agent: &AgentVisibleDatabase, table: &VisibleTable) -> Result<Rc<Self>> {
        let cache = agent.tool_cache::<TableFactsCache>();
        let cached = cache.0.borrow().get(&table.name).cloned();
        if let Some(facts) = cached {
            facts.forget_stale_traits(agent.data_change_count());
            return Ok(facts);
        }
        let facts = Rc::new(Self::read_from_schema(agent, table)?);
        cache.0.borrow_mut().insert(table.name.clone(), Rc::clone(&facts));
        Ok(facts)
    }

    /// Forgets what samples have shown of the columns, if the data has changed since and the
    /// traits' shortest lifetime is over.
    fn forget_stale_traits(&self, data_version: u64) {
        if self.traits_data_version.get() != data_version
            && self.traits_kept_until.get().has_passed()
        {
            self.traits_by_column.borrow_mut().fill(None);
            self.traits_data_version.set(data_version);
            self.traits_kept_until.set(Deadline::after(MIN_TRAITS_LIFETIME));
        }
    }

    /// Reads a table's columns and keys from the schema that the agent sees. No row is read.
    fn read_from_schema(agent: &AgentVisibleDatabase, table: &VisibleTable) -> Result<Self> {
        let columns = agent.columns_if_readable(table)?;
        let unique_keys = read_unique_keys(agent, table, &columns)?;
        // A query can name these columns, although `*` leaves them out.
        let mut implicit_columns: Vec<&str> = Vec::new();
        if matches!(table.kind, ObjectKind::Virtual(_)) {
            implicit_columns.extend([&table.name, "rank", "docid"]);
        }
        implicit_columns.extend(["rowid", "oid", "_rowid_"]);
        let relation = RelationSchema {
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            implicit_columns: implicit_columns.into_iter().map(String::from).collect(),
            view_query: agent.view_query(table),
        };
        Ok(Self {
            database: agent.policy().attached_as.clone(),
            table: table.clone(),
            unique_keys,
            foreign_keys: catch_sql_error(agent.foreign_keys(table))?.unwrap_or_default(),
            rowid_sql: agent.quoted_rowid_name(table, &columns),
            relation: Rc::new(relation),
            can_be_sampled: matches!(table.kind, ObjectKind::Table | ObjectKind::View)
                && agent.is_served_as_table(table),
            traits_by_column: RefCell::new(vec![None; columns.len()]),
            traits_data_version: Cell::new(agent.data_change_count()),
            traits_kept_until: Cell::new(Deadline::after(MIN_TRAITS_LIFETIME)),
            columns,
        })
    }

    /// Returns the table's name for the running text of a reply: without quotes, and after its
    /// database's name unless that is the main database.
    pub fn display_name(&self) -> String {
        qualified_name(self.database.as_deref(), &self.table.name)
    }

    /// Returns the table's name for use in SQL: in quotes, and after its database's name unless
    /// that is the main database.
    pub fn quoted_name(&self) -> String {
        match &self.database {
            Some(database) => format!("{}.{}", quote_name(database), quote_name(&self.table.name)),
            None => quote_name(&self.table.name),
        }
    }

    /// Returns the index of the column with this name, in any letter case, among the table's
    /// columns.
    pub fn column_position(&self, name: &str) -> Option<usize> {
        position_of_column(&self.columns, name)
    }

    /// Returns what a sample shows of each column at the given `positions`, and first samples those
    /// that have no sample yet. A rowid, and a column of an object that is not sampled, get empty
    /// traits.
    pub fn column_traits(
        &self,
        agent: &AgentVisibleDatabase,
        positions: &[usize],
    ) -> Result<Vec<Rc<ColumnTraits>>> {
        let needs_sample = |&position: &usize| {
            !self.columns[position].is_rowid && self.traits_by_column.borrow()[position].is_none()
        };
        let unsampled: Vec<usize> = positions.iter().copied().filter(needs_sample).collect();
        if self.can_be_sampled && !unsampled.is_empty() {
            self.sample_and_store_traits(agent, &unsampled)?;
        }
        let traits = self.traits_by_column.borrow();
        Ok(positions.iter().map(|&position| traits[position].clone().unwrap_or_default()).collect())
    }

    /// Samples the columns at `positions` in one pass over the table, and stores their traits.
    fn sample_and_store_traits(
        &self,
        agent: &AgentVisibleDatabase,
        positions: &[usize],
    ) -> Result<()> {
        let rowid_sql = self.rowid_sql.as_deref();
        let sample =
            sample_columns(agent, &self.quoted_name(), rowid_sql, &self.columns, positions)?;
        for (&position, column_sample) in positions.iter().zip(&sample.columns) {
            let traits = ColumnTraits::from_sample(column_sample, sample.rows_read);
            self.traits_by_column.borrow_mut()[position] = Some(Rc::new(traits));
        }
        if sample.rows_read <= MAX_ROWS_FOR_PROMPT_RESAMPLING {
            self.traits_kept_until.set(Deadline::after(Duration::ZERO));
        }
        Ok(())
    }
}

/// Returns the index of the column with this name, in any letter case, among `columns`.
fn position_of_column(columns: &[TableColumn], name: &str) -> Option<usize> {
    columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
}

/// Returns a table's primary key and its unique indexes, each as positions among the visible
/// `columns`. A key with a masked column is left out, because a mask can make two values alike.
fn read_unique_keys(
    agent: &AgentVisibleDatabase,
    table: &VisibleTable,
    columns: &[TableColumn],
) -> Result<Vec<Vec<usize>>> {
    let mut keys_by_name = vec![primary_key(columns)];
    for index in catch_sql_error(agent.indexes(table))?.unwrap_or_default() {
        if index.unique && !index.partial {
            keys_by_name.push(index.columns);
        }
    }
    let mut keys = Vec::new();
    for names in keys_by_name {
        let positions: Option<Vec<usize>> =
            names.iter().map(|name| position_of_column(columns, name)).collect();
        let Some(key) = positions else { continue };
        if !key.is_empty() && key.iter().all(|&position| !columns[position].masked) {
            keys.push(key);
        }
    }
    Ok(keys)
}

/// Returns how each column of a table or view is stored, by the column's name. Only the columns
/// that are not what they seem have an entry, such as times in milliseconds or numbers as text.
pub fn storage_by_column(
    agent: &AgentVisibleDatabase,
    table: &VisibleTable,
) -> Result<HashMap<String, ColumnEncoding>> {
    let facts = TableFacts::for_table(agent, table)?;
    let all_positions = Vec::from_iter(0..facts.columns.len());
    let mut storage_by_name = HashMap::new();
    for (column, traits) in facts.columns.iter().zip(facts.column_traits(agent, &all_positions)?) {
        if let Some(storage) = &traits.storage {
            storage_by_name.insert(column.name.clone(), storage.clone());
        }
    }
    if table.kind != ObjectKind::View || facts.can_be_sampled {
        return Ok(storage_by_name);
    }
    // A view's column is stored as the table's column is that it passes on.
    for (view_column, base_table, base_name) in
        catch_sql_error(agent.column_origins(table))?.unwrap_or_default()
    {
        let base_facts = TableFacts::for_table(agent, &base_table)?;
        let Some(position) = base_facts.column_position(&base_name) else { continue };
        let traits = base_facts.column_traits(agent, &[position])?;
        if let Some(storage) = &traits[0].storage {
            let renamed = storage_with_column_replaced(
                storage,
                &base_name,
                &quote_if_needed(&view_column.name),
            );
            storage_by_name.insert(view_column.name, renamed);
        }
    }
    Ok(storage_by_name)
}

/// Returns a copy of a column's storage note, in whose SQL `value_sql` stands wherever the column
/// called `column_name` did.
pub fn storage_with_column_replaced(
    storage: &ColumnEncoding,
    column_name: &str,
    value_sql: &str,
) -> ColumnEncoding {
    let replace_column = |sql: &str| {
        // A conversion has the column inside a call. A note's words outside any are prose.
        let mut depth = 0;
        replace_tokens(sql, |token: &Token| {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            let is_function_name = sql[token.end()..].starts_with('(');
            let is_column =
                token.kind != TokenKind::String && token.is_name(column_name) && !is_function_name;
            (is_column && depth > 0).then(|| value_sql.into())
        })
    };
    let mut note = storage.note.clone();
    // A note spells out SQL only where there is more than one reading, and so no single conversion.
    // The words before its first parenthesis can hold an apostrophe, which would start a string.
    if storage.sql.is_none()
        && let Some(text) = &storage.note
        && let Some(parenthesis) = text.find('(')
    {
        let (prose, sql) = text.split_at(parenthesis);
        note = Some(format!("{prose}{}", replace_column(sql)));
    }
    ColumnEncoding { kind: storage.kind, sql: storage.sql.as_deref().map(replace_column), note }
}
