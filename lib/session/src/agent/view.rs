//! The database as the agent sees it, inside one read transaction.

use std::{
    any::{Any, TypeId},
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use shop_sql_config::{Policy, get_ignoring_case};
use shop_sql_live::FilteringTables;
use shop_sql_messages::replies::{DescribedIndex, SchemaForeignKey};
use shop_sql_rules::{
    manifest,
    manifest::StoredTableDescription,
    plan::{PlannedDatabase, VisibleTable, missing_decompressor},
};
use shop_sql_sqlite::{
    catalog::{ObjectKind, SchemaObject, TableColumn, rowid_name},
    error::{Result, catch_sql_error},
};
use shop_sql_syntax::names::quote_name;

use super::reviewer_views::ColumnsByView;

/// An open database as the policy lets the agent see it. Every tool reads schemas and runs SQL
/// through this type.
pub struct AgentVisibleDatabase {
    /// The connection, its catalog and the plan. For a sealed copy the plan is empty, since the
    /// sealer has applied it.
    pub(crate) planned: PlannedDatabase,
    /// How the connection enforces the policy.
    pub(super) enforcement: Enforcement,
    /// The visible tables and views, sorted by name.
    tables: Vec<VisibleTable>,
    /// Each visible table's position in `tables`, by the table's name in lower case.
    table_positions: HashMap<String, usize>,
    /// How many times the data may have changed since the connection was opened.
    data_change_count: Cell<u64>,
    /// What tools have worked out about this schema and want to keep, with one value for each Rust
    /// type.
    tool_caches: RefCell<HashMap<TypeId, Rc<dyn Any>>>,
}

/// How a connection makes SQL see only what the policy shows.
pub(super) enum Enforcement {
    /// The connection reads the file as it is, since the policy withholds nothing.
    NothingWithheld,
    /// The connection reads a sealed copy, which holds nothing that is withheld.
    SealedCopy,
    /// Plain views apply the rules for a reviewer. The value holds the views' columns, described in
    /// advance.
    ReviewerViews(ColumnsByView),
    /// The connection has the real file, and these filtering tables keep the agent from what is
    /// withheld.
    Live(FilteringTables),
}

impl AgentVisibleDatabase {
    /// Wraps a connection on which the policy is already enforced. `tables` are the visible tables
    /// and views.
    pub(super) fn new(
        planned: PlannedDatabase,
        enforcement: Enforcement,
        mut tables: Vec<VisibleTable>,
    ) -> Self {
        tables.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        let mut table_positions = HashMap::with_capacity(tables.len());
        for (position, table) in tables.iter().enumerate() {
            table_positions.insert(table.name.to_ascii_lowercase(), position);
        }
        Self {
            planned,
            enforcement,
            tables,
            table_positions,
            data_change_count: Cell::new(0),
            tool_caches: RefCell::default(),
        }
    }

    /// The policy that holds for this database.
    pub fn policy(&self) -> &Policy {
        &self.planned.policy
    }

    /// The visible tables and views, sorted by name.
    pub fn tables(&self) -> std::slice::Iter<'_, VisibleTable> {
        self.tables.iter()
    }

    /// Finds the visible table or view called `name`, in any letter case.
    pub fn table(&self, name: &str) -> Option<&VisibleTable> {
        let position = *self.table_positions.get(&name.to_ascii_lowercase())?;
        Some(&self.tables[position])
    }

    /// The names of all tables and views that the agent's SQL can read. Unlike `tables`, this
    /// includes any readable internal table, such as one in which a virtual table keeps its data.
    pub fn readable_names(&self) -> impl Iterator<Item = &str> {
        let listed = self.tables.iter().map(|table| table.name.as_str());
        let objects = self.planned.catalog.objects().iter();
        let internal = objects.filter(|object| self.is_readable_internal_table(object));
        listed.chain(internal.map(|object| object.name.as_str()))
    }

    /// The stored spelling of `name`, if the agent's SQL can read a table or view of that name in
    /// any letter case.
    pub fn readable_name(&self, name: &str) -> Option<&str> {
        if let Some(table) = self.table(name) {
            return Some(&table.name);
        }
        let object = self.planned.catalog.find(name)?;
        self.is_readable_internal_table(object).then_some(object.name.as_str())
    }

    /// Whether `object` is an internal table, such as a shadow table, that no tool lists but that
    /// SQL can read.
    fn is_readable_internal_table(&self, object: &SchemaObject) -> bool {
        object.kind.is_internal()
            && !self.has_withheld_data_attached()
            && object.name != manifest::MANIFEST_TABLE
    }

    /// Whether the tools treat `table` as an ordinary table. They also treat a view or a virtual
    /// table so if it has rules.
    pub fn is_served_as_table(&self, table: &VisibleTable) -> bool {
        let stored = self.planned.catalog.find(&table.name);
        let is_stored_as_table = stored.is_some_and(|stored| stored.kind == ObjectKind::Table);
        is_stored_as_table || self.planned.plan.restriction(&table.name).is_some()
    }

    /// Whether `name` is a stored table or view that the policy shows whole.
    pub fn has_no_rules(&self, name: &str) -> bool {
        let is_policy_view = get_ignoring_case(&self.policy().views, name).is_some();
        let is_stored = self.planned.catalog.find(name).is_some();
        is_stored && !is_policy_view && self.planned.plan.restriction(name).is_none()
    }

    /// Whether the connection reads a sealed copy, and not the database's own file.
    fn reads_sealed_copy(&self) -> bool {
        matches!(self.enforcement, Enforcement::SealedCopy)
    }

    /// The description of `table` that the sealer wrote into the copy, if the connection reads a
    /// sealed copy.
    fn description_in_manifest(
        &self,
        table: &VisibleTable,
    ) -> Result<Option<StoredTableDescription>> {
        if !self.reads_sealed_copy() {
            return Ok(None);
        }
        manifest::read_description(&self.planned.connection, &table.name)
    }

    /// The visible columns of `table`, in their order.
    pub fn columns(&self, table: &VisibleTable) -> Result<Vec<TableColumn>> {
        if let Enforcement::ReviewerViews(columns_by_view) = &self.enforcement
            && let Some(columns) = columns_by_view.get(&table.name)
        {
            return Ok(columns.clone());
        }
        match self.description_in_manifest(table)? {
            Some(description) => Ok(description.columns),
            None => self.planned.visible_columns(table),
        }
    }

    /// The visible columns of `table`. The list is empty for a broken view, or a virtual table
    /// whose module is missing.
    pub fn columns_if_readable(&self, table: &VisibleTable) -> Result<Vec<TableColumn>> {
        Ok(catch_sql_error(self.columns(table))?.unwrap_or_default())
    }

    /// The visible foreign keys of `table`, in the order of declaration. Each key is a list with an
    /// item for each column.
    pub fn foreign_keys(&self, table: &VisibleTable) -> Result<Vec<Vec<SchemaForeignKey>>> {
        match self.description_in_manifest(table)? {
            Some(description) => Ok(description.foreign_keys),
            None => self.planned.visible_foreign_keys(table),
        }
    }

    /// The visible indexes of `table`, sorted by name.
    pub fn indexes(&self, table: &VisibleTable) -> Result<Vec<DescribedIndex>> {
        match self.description_in_manifest(table)? {
            Some(description) => Ok(description.indexes),
            None => self.planned.visible_indexes(table),
        }
    }

    /// The `CREATE` statement of `table`, unless the statement could name something withheld.
    pub fn create_statement(&self, table: &VisibleTable) -> Result<Option<String>> {
        if !self.reads_sealed_copy() {
            return Ok(self.planned.visible_create_statement(table));
        }
        let description = self.description_in_manifest(table)?;
        Ok(description.and_then(|description| description.statement))
    }

    /// The `SELECT` that defines `table`, if that is a stored view without rules. Such a query
    /// reads only what the agent sees.
    pub fn view_query(&self, table: &VisibleTable) -> Option<String> {
        let stored = self.planned.catalog.find(&table.name)?;
        if stored.kind != ObjectKind::View || self.is_served_as_table(table) {
            return None;
        }
        match self.planned.plan.entry(&table.name).and_then(|entry| entry.view_query()) {
            Some(query) => Some(query.select.clone()),
            None => Some(stored.columns_and_query().1.into()),
        }
    }

    /// The quoted name by which the agent's SQL can read the rowid of `table`, if it can. `columns`
    /// are the table's.
    pub fn quoted_rowid_name(
        &self,
        table: &VisibleTable,
        columns: &[TableColumn],
    ) -> Option<String> {
        let stored = self.planned.catalog.find(&table.name)?;
        if stored.kind != ObjectKind::Table || stored.has_option("WITHOUT") {
            return None;
        }
        if let Some(alias) = columns.iter().find(|column| column.is_rowid) {
            return if alias.masked { None } else { Some(quote_name(&alias.name)) };
        }
        if self.planned.plan.restriction(&table.name).is_some() {
            return None;
        }
        rowid_name(columns).map(quote_name)
    }

    /// The error that reading `table` gives, if it is an FTS4 table that only the database's own
    /// program can uncompress.
    pub fn missing_decompressor(&self, table: &VisibleTable) -> Option<String> {
        missing_decompressor(self.planned.catalog.find(&table.name)?, &self.planned.connection)
    }

    /// The names of the SQL functions that the agent may call.
    pub fn function_names(&self) -> Result<Vec<String>> {
        let denied = &self.policy().access.deny_functions;
        let mut names = self.planned.connection.function_names()?;
        names.retain(|name| !denied.iter().any(|denied| denied.eq_ignore_ascii_case(name)));
        Ok(names)
    }

    /// Whether the read transaction is still open. SQLite ends it after some errors, such as
    /// running out of memory.
    pub fn is_in_transaction(&self) -> bool {
        self.planned.connection.is_in_transaction()
    }

    /// The cache of type `T` in which a tool keeps what it has worked out. The cache lasts as long
    /// as the schema does.
    pub fn tool_cache<T: Default + 'static>(&self) -> Rc<T> {
        let mut caches = self.tool_caches.borrow_mut();
        let cache = caches.entry(TypeId::of::<T>()).or_insert_with(|| Rc::new(T::default()));
        Rc::clone(cache).downcast().expect("it is stored under its own type")
    }

    /// A counter that grows whenever the database's data may have changed.
    pub fn data_change_count(&self) -> u64 {
        self.data_change_count.get()
    }

    /// Records that the database's data may have changed since the last call.
    pub(crate) fn count_data_change(&self) {
        self.data_change_count.set(self.data_change_count() + 1);
    }

    /// Frees what live hiding has kept for the length of one call. No statement of the agent's may
    /// be left.
    pub(crate) fn end_call(&self) {
        if let Enforcement::Live(filtering_tables) = &self.enforcement {
            filtering_tables.end_call();
        }
    }

    /// Whether the real tables are attached to this connection, with only temporary views in front
    /// of them.
    pub fn has_withheld_data_attached(&self) -> bool {
        self.planned.connection.is_attached()
    }
}
