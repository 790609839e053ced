//! The database as the agent sees it, inside one read transaction.

use std::{
    any::{Any, TypeId},
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use shop_sql_config::Policy;
use shop_sql_live::Gates;
use shop_sql_messages::replies::{ForeignKey, Index};
use shop_sql_rules::{
    manifest,
    manifest::Description,
    plan::{Planned, Table, missing_decompressor},
};
use shop_sql_sqlite::{
    catalog::{Column, Kind, Object, rowid_name},
    error::{Result, or_sql_error},
};
use shop_sql_syntax::names::quote;

pub struct AgentView {
    /// For a sealed copy, whose sealer has applied the plan, this plan is empty.
    pub(crate) base: Planned,
    pub(crate) gates: Gates,
    is_sealed: bool,
    /// Sorted by name.
    tables: Vec<Table>,
    by_name: HashMap<String, usize>,
    changes: Cell<u64>,
    notes: RefCell<HashMap<TypeId, Rc<dyn Any>>>,
}

impl AgentView {
    pub(crate) fn on_file(base: Planned, gates: Gates) -> Self {
        let tables = base.plan.shown().map(Table::from).collect();
        Self::new(base, gates, false, tables)
    }

    pub(crate) fn on_copy(base: Planned) -> Result<Self> {
        let tables = manifest::tables(&base.connection)?;
        Ok(Self::new(base, Gates::default(), true, tables))
    }

    fn new(base: Planned, gates: Gates, is_sealed: bool, mut tables: Vec<Table>) -> Self {
        tables.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let by_name = tables
            .iter()
            .enumerate()
            .map(|(at, table)| (table.name.to_ascii_lowercase(), at))
            .collect();
        Self {
            base,
            gates,
            is_sealed,
            tables,
            by_name,
            changes: Cell::new(0),
            notes: RefCell::default(),
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.base.policy
    }

    /// Sorted by name.
    pub fn tables(&self) -> std::slice::Iter<'_, Table> {
        self.tables.iter()
    }

    pub fn table(&self, name: &str) -> Option<&Table> {
        self.by_name.get(&name.to_ascii_lowercase()).map(|&at| &self.tables[at])
    }

    /// The tables that SQL can read, with those in which a virtual table keeps its data.
    pub fn readable_names(&self) -> impl Iterator<Item = &str> {
        let internal =
            self.base.catalog.objects().iter().filter(|object| self.reads_internal(object));
        self.tables
            .iter()
            .map(|table| &table.name)
            .chain(internal.map(|object| &object.name))
            .map(String::as_str)
    }

    /// The same, for one name in any letter case.
    pub fn readable_name(&self, name: &str) -> Option<&str> {
        let internal = || self.base.catalog.find(name).filter(|object| self.reads_internal(object));
        self.table(name)
            .map(|table| &table.name)
            .or_else(|| Some(&internal()?.name))
            .map(String::as_str)
    }

    fn reads_internal(&self, object: &Object) -> bool {
        object.kind.is_internal() && !self.is_restricted() && object.name != manifest::MANIFEST
    }

    /// Whether SQL finds a plain table under its name. So it does for a view or a virtual table with rules.
    pub fn stands_as_a_table(&self, table: &Table) -> bool {
        let is_stored_so =
            self.base.catalog.find(&table.name).is_some_and(|stored| stored.kind == Kind::Table);
        is_stored_so || self.base.plan.restriction(&table.name).is_some()
    }

    fn stored_description(&self, table: &Table) -> Result<Option<Description>> {
        if self.is_sealed {
            manifest::description(&self.base.connection, &table.name)
        } else {
            Ok(None)
        }
    }

    pub fn columns(&self, table: &Table) -> Result<Vec<Column>> {
        self.stored_description(table)?
            .map_or_else(|| self.base.columns(table), |stored| Ok(stored.columns))
    }

    /// Nothing for a broken view or a virtual table whose module is missing.
    pub fn columns_if_readable(&self, table: &Table) -> Result<Vec<Column>> {
        Ok(or_sql_error(self.columns(table))?.unwrap_or_default())
    }

    /// Each with an entry for each of its columns, in the order of declaration.
    pub fn foreign_keys(&self, table: &Table) -> Result<Vec<Vec<ForeignKey>>> {
        self.stored_description(table)?
            .map_or_else(|| self.base.foreign_keys(table), |stored| Ok(stored.foreign_keys))
    }

    /// Sorted by name.
    pub fn indexes(&self, table: &Table) -> Result<Vec<Index>> {
        self.stored_description(table)?
            .map_or_else(|| self.base.indexes(table), |stored| Ok(stored.indexes))
    }

    /// The `CREATE` statement, unless it could name something withheld.
    pub fn statement(&self, table: &Table) -> Result<Option<String>> {
        let stored = self.stored_description(table)?.and_then(|stored| stored.statement);
        Ok(if self.is_sealed { stored } else { self.base.statement(table) })
    }

    /// The query of a view without rules. It reads only what the agent sees.
    pub fn definition(&self, table: &Table) -> Option<String> {
        let stored = self.base.catalog.find(&table.name).filter(|view| view.kind == Kind::View)?;
        let planned = self.base.plan.entry(&table.name).and_then(|entry| entry.query());
        let query = planned.map_or(stored.columns_and_query().1, |query| &query.select);
        (!self.stands_as_a_table(table)).then(|| query.into())
    }

    /// The name, as SQL, by which the agent can seek along a table's rowid.
    pub fn integer_key(&self, table: &Table, columns: &[Column]) -> Option<String> {
        self.base
            .catalog
            .find(&table.name)
            .filter(|stored| stored.kind == Kind::Table && !stored.has_option("WITHOUT"))?;
        match columns.iter().find(|column| column.is_rowid) {
            Some(alias) => (!alias.masked).then(|| quote(&alias.name)),
            None => rowid_name(columns)
                .filter(|_| self.base.plan.restriction(&table.name).is_none())
                .map(quote),
        }
    }

    /// Why no column of an FTS4 table can be read, if only the database's own program can uncompress them.
    pub fn missing_decompressor(&self, table: &Table) -> Option<String> {
        missing_decompressor(self.base.catalog.find(&table.name)?, &self.base.connection)
    }

    /// Those that the agent may call.
    pub fn function_names(&self) -> Result<Vec<String>> {
        let mut names = self.base.connection.function_names()?;
        names.retain(|name| {
            !self
                .policy()
                .access
                .deny_functions
                .iter()
                .any(|denied| denied.eq_ignore_ascii_case(name))
        });
        Ok(names)
    }

    /// False once SQLite has ended the transaction, as it does after running out of memory.
    pub fn holds_its_snapshot(&self) -> bool {
        self.base.connection.holds_its_snapshot()
    }

    /// What a tool has worked out. It lasts as long as the schema does.
    pub fn notes<T: Default + 'static>(&self) -> Rc<T> {
        let mut notes = self.notes.borrow_mut();
        let own = notes.entry(TypeId::of::<T>()).or_insert_with(|| Rc::new(T::default()));
        Rc::clone(own).downcast().expect("it is stored under its own type")
    }

    /// Grows whenever the data may have changed.
    pub fn changes(&self) -> u64 {
        self.changes.get()
    }

    pub(crate) fn count_a_change(&self) {
        self.changes.set(self.changes() + 1);
    }

    /// Whether the real tables are on this connection, behind the rules.
    pub(crate) fn is_restricted(&self) -> bool {
        self.base.connection.is_attached()
    }
}
