//! A connection, with what its file holds and what the policy shows of that.

use std::rc::Rc;

use shop_sql_config::Policy;
use shop_sql_sqlite::{
    catalog::{Catalog, Kind},
    connection::Connection,
};

use super::{
    data::{Entry, Plan},
    relations::Relations,
};

pub struct Planned {
    pub connection: Connection,
    pub policy: Rc<Policy>,
    pub catalog: Catalog,
    pub plan: Plan,
}

impl Planned {
    pub fn relations(&self) -> Relations<'_> {
        Relations { connection: &self.connection, catalog: &self.catalog, plan: &self.plan }
    }
}

/// A table or view that the agent may see.
#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub kind: Kind,
}

impl From<&Entry> for Table {
    fn from(entry: &Entry) -> Self {
        Self { name: entry.name.clone(), kind: entry.kind.clone() }
    }
}
