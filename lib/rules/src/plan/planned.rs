//! A connection, together with what its file holds and what the policy shows of that.

use std::rc::Rc;

use shop_sql_config::Policy;
use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind},
    connection::GuardedConnection,
};

use super::{entries::VisibilityPlan, entry::PlanEntry, resolver::RuleResolver};

/// An open database, together with its catalog and the plan of what the policy shows of it.
pub struct PlannedDatabase {
    /// The connection to the database, inside its read transaction.
    pub connection: GuardedConnection,
    /// The policy for this database, in which each table's `rows` is its whole row filter.
    pub policy: Rc<Policy>,
    /// Every table, view and trigger in the file, hidden ones too.
    pub catalog: Catalog,
    /// What the policy lets the agent see of each table and view.
    pub plan: VisibilityPlan,
}

impl PlannedDatabase {
    /// The resolver that says which table and column each name in a rule or a view means.
    pub fn resolver(&self) -> RuleResolver<'_> {
        RuleResolver { connection: &self.connection, catalog: &self.catalog, plan: &self.plan }
    }
}

/// A table or view that the agent may see.
#[derive(Clone, Debug)]
pub struct VisibleTable {
    /// The name of the table or view, as the database or the policy spells it.
    pub name: String,
    /// Whether this is a table, a view or a virtual table.
    pub kind: ObjectKind,
}

impl From<&PlanEntry> for VisibleTable {
    fn from(entry: &PlanEntry) -> Self {
        Self { name: entry.name.clone(), kind: entry.kind.clone() }
    }
}
