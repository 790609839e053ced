//! A connection with the plan in force, inside one read transaction.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Instant,
};

use serde::{Deserialize, Serialize};
use shop_sql_engine::{
    catalog::{Catalog, Column, Kind},
    connection::Connection,
    error::Result,
};
use shop_sql_policy::Policy;
use shop_sql_wire::replies::Storage;

use super::{live::StandIns, manifest};
use crate::{
    plan::{
        Entry, Plan, {self},
    },
    stored_as::Spelling,
};

pub struct Session {
    pub(super) connection: Connection,
    pub(super) policy: Rc<Policy>,
    /// Its database is a sealed copy, which holds nothing that is withheld.
    pub(super) is_sealed: bool,
    pub(super) stand_ins: StandIns,
    /// Read when first needed, which a plain query under no rules never does.
    pub(super) schema: OnceCell<Schema>,
    pub(super) judgements: Judgements,
    /// Row counts, kept until the data changes. None where counting was too slow.
    pub counts: RefCell<HashMap<String, Option<u64>>>,
}

pub(super) struct Schema {
    pub catalog: Catalog,
    pub plan: Plan,
    /// What the agent may know of, sorted by name.
    tables: Vec<Table>,
    by_name: HashMap<String, usize>,
}

/// A table or view that the agent may see.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub kind: Kind,
}

impl From<&Entry> for Table {
    fn from(entry: &Entry) -> Self {
        Self { name: entry.name.clone(), kind: entry.kind.clone() }
    }
}

/// What has been said of each table's columns, and until when it outlasts a commit.
#[derive(Default)]
pub(super) struct Judgements {
    pub by_table: RefCell<HashMap<String, (Rc<Judged>, Instant)>>,
    /// When those that outlasted a commit must go, even if no other follows.
    overdue_at: Cell<Option<Instant>>,
}

pub struct Judged {
    pub columns: Vec<Column>,
    /// For each column, None until it has been sampled.
    pub(super) storage: RefCell<Vec<Option<Option<Storage>>>>,
    /// Of the sampled columns that have one, and no `storage`.
    pub spellings: RefCell<HashMap<String, Spelling>>,
    /// For a view: the columns that it passes on as they are, each with its table and its name there.
    pub(super) origins: Vec<(Column, Table, String)>,
}

impl Judgements {
    fn age(&self) {
        let mut all = self.by_table.borrow_mut();
        all.retain(|_, (_, good_until)| Instant::now() < *good_until);
        self.overdue_at.set(all.values().map(|&(_, good_until)| good_until).max());
    }

    pub fn drop_the_overdue(&self) {
        if self.overdue_at.get().is_some_and(|moment| Instant::now() >= moment) {
            self.overdue_at.set(None);
            self.by_table.take();
        }
    }
}

impl Schema {
    pub fn read(connection: &Connection, policy: &Policy) -> Result<Self> {
        let catalog = Catalog::load(connection)?;
        let plan = plan::compute(connection, &catalog, policy)?;
        let tables = plan.shown().map(Table::from).collect();
        Ok(Self::new(catalog, plan, tables))
    }

    /// The sealer has applied the plan, so this one is empty.
    fn of_copy(connection: &Connection) -> Result<Self> {
        let tables =
            manifest::names_and_kinds(connection)?.into_iter().map(|(name, kind)| Table { name, kind });
        Ok(Self::new(Catalog::load(connection)?, Plan::default(), tables.collect()))
    }

    fn new(catalog: Catalog, plan: Plan, mut tables: Vec<Table>) -> Self {
        tables.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let by_name =
            tables.iter().enumerate().map(|(at, table)| (table.name.to_ascii_lowercase(), at)).collect();
        Self { catalog, plan, tables, by_name }
    }
}

impl Session {
    pub(super) fn new(connection: Connection, policy: &Rc<Policy>) -> Self {
        Self {
            connection,
            policy: Rc::clone(policy),
            is_sealed: false,
            stand_ins: StandIns::default(),
            schema: OnceCell::new(),
            judgements: Judgements::default(),
            counts: RefCell::default(),
        }
    }

    pub(super) fn schema(&self) -> Result<&Schema> {
        if let Some(schema) = self.schema.get() {
            return Ok(schema);
        }
        let schema = match self.is_sealed {
            true => Schema::of_copy(&self.connection)?,
            false => Schema::read(&self.connection, &self.policy)?,
        };
        Ok(self.schema.get_or_init(|| schema))
    }

    /// Sorted by name.
    pub fn visible_tables(&self) -> Result<std::slice::Iter<'_, Table>> {
        Ok(self.schema()?.tables.iter())
    }

    pub fn visible_table(&self, name: &str) -> Result<Option<&Table>> {
        let schema = self.schema()?;
        Ok(schema.by_name.get(&name.to_ascii_lowercase()).map(|&at| &schema.tables[at]))
    }

    /// For the operator alone.
    pub fn unnamed_tables(&self) -> Result<usize> {
        Ok(self.schema()?.plan.unnamed_tables)
    }

    /// Whether SQL finds anything under this name, listed or not.
    pub fn knows(&self, name: &str) -> Result<bool> {
        Ok(self.visible_table(name)?.is_some() || self.schema()?.catalog.find(name).is_some())
    }

    /// Whether SQL finds a plain table under its name. So it does for a view or a virtual table with rules.
    pub(super) fn stands_as_a_table(&self, table: &Table) -> Result<bool> {
        let Schema { catalog, plan, .. } = self.schema()?;
        let is_stored_so = catalog.find(&table.name).is_some_and(|stored| stored.kind == Kind::Table);
        Ok(is_stored_so || plan.restriction(&table.name).is_some())
    }

    pub(super) fn forget_the_data(&self) {
        self.counts.take();
        self.judgements.age();
    }

    /// False once SQLite has ended the transaction, as it does after running out of memory.
    pub fn holds_its_snapshot(&self) -> bool {
        self.connection.holds_its_snapshot()
    }

    /// Whether the real tables are on this connection, behind the rules.
    pub(super) fn is_restricted(&self) -> bool {
        self.connection.is_attached()
    }
}
