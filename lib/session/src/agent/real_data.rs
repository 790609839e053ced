//! Access to the real tables, for a reviewer's commands.

use shop_sql_config::Policy;
use shop_sql_rules::plan::{PlannedDatabase, RuleResolver, VisibilityPlan};
use shop_sql_sqlite::{catalog::Catalog, connection::GuardedConnection};

use super::view::AgentVisibleDatabase;

/// A reviewer's access to a database: the real tables, and beside them what the policy shows the agent.
#[derive(Clone, Copy)]
pub struct RealData<'a> {
    /// The tables and columns as the agent would be told of them.
    pub agent: &'a AgentVisibleDatabase,
    /// A connection that can read the real tables. A plain table name on it means what the agent sees, as in a rule.
    pub connection: &'a GuardedConnection,
    /// Every table, view and trigger in the file, hidden ones too.
    pub catalog: &'a Catalog,
    /// What the policy shows of each table and view.
    pub plan: &'a VisibilityPlan,
    /// The policy under review, with each `follows` written out as a row filter.
    pub policy: &'a Policy,
}

impl<'a> RealData<'a> {
    /// Gives access to the real tables on the connection of `agent`.
    pub(crate) fn behind(agent: &'a AgentVisibleDatabase) -> Self {
        let PlannedDatabase { connection, policy, catalog, plan } = &agent.planned;
        Self { agent, connection, catalog, plan, policy }
    }

    /// The resolver that says which table and column each name in a rule or a view means.
    pub fn resolver(&self) -> RuleResolver<'a> {
        self.agent.planned.resolver()
    }
}
