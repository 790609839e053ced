//! Connects, puts the plan in force, and checks that the policy fits.

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use shop_sql_engine::{
    catalog::{Catalog, Placement},
    connection::Connection,
    error::{DatabaseFault, Result},
    storage::Files,
};
use shop_sql_policy::Policy;
use shop_sql_wire::call::Argument;

use super::view::AgentView;
use crate::{
    fit::check,
    functions::{RuleInputs, register_rule_functions},
    live::{StandIns, apply},
    plan::{Plan, Planned, compute},
};

/// A policy, with its variables and its key.
pub struct Rules {
    pub(crate) policy: Rc<Policy>,
    inputs: RuleInputs,
}

impl Rules {
    pub fn new(policy: Policy, variables: &BTreeMap<String, Argument>, key: Option<&[u8]>) -> Self {
        Self { policy: Rc::new(policy), inputs: RuleInputs::new(variables, key) }
    }

    /// Another policy, with the same variables and key.
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self { policy: Rc::new(policy), inputs: self.inputs.clone() }
    }

    /// On the database itself.
    pub(crate) fn on_database(&self, files: &Rc<Files>) -> Result<AgentView> {
        let agent = self.unlocked(files, false)?;
        agent.base.connection.lock_down()?;
        check(&agent.base)?;
        Ok(agent)
    }

    /// On a database or its copy, joined by `others`. Each has been opened alone or sealed, so the policy fits.
    pub(crate) fn on_checked(&self, first: &Rc<Files>, others: &[(&str, Rc<Files>)]) -> Result<AgentView> {
        let agent = self.unlocked(first, self.policy.seals())?;
        others.iter().try_for_each(|(name, files)| agent.base.connection.join(name, files))?;
        agent.base.connection.lock_down()?;
        Ok(agent)
    }

    /// On the database itself, and able to write a copy.
    pub fn for_sealing(&self, files: &Rc<Files>) -> Result<AgentView> {
        let agent = self.behind_rules(files)?;
        check(&agent.base)?;
        Ok(agent)
    }

    fn unlocked(&self, files: &Rc<Files>, is_copy: bool) -> Result<AgentView> {
        if self.policy.has_rules() && !is_copy {
            return self.behind_rules(files);
        }
        let policy = Rc::clone(&self.policy);
        let mut connection = Connection::open(files, Placement::Main(policy.attached_as.as_deref()))?;
        connection.allow_agent(HashSet::new(), policy.access.deny_functions.clone())?;
        let catalog = Catalog::load(&connection)?;
        if is_copy {
            return AgentView::on_copy(Planned { connection, policy, catalog, plan: Plan::default() });
        }
        let plan = compute(&connection, &catalog, &policy)?;
        Ok(AgentView::on_file(Planned { connection, policy, catalog, plan }, StandIns::default()))
    }

    fn behind_rules(&self, files: &Rc<Files>) -> Result<AgentView> {
        let policy = Rc::clone(&self.policy);
        let mut connection = Connection::open(files, Placement::Apart)?;
        register_rule_functions(connection.for_module().0, &self.inputs)?;
        let schema_version =
            connection.own_number(&format!("PRAGMA {}.schema_version", connection.schema))?;
        let catalog = Catalog::load(&connection)?;
        let plan = compute(&connection, &catalog, &policy)?;
        let stand_ins = apply(&mut connection, &catalog, &plan, &policy)?;
        // Committed, since SQLite rolls back after some errors and the views must outlive that.
        connection.own_sql("COMMIT")?;
        if connection.begin()? != schema_version {
            return Err(DatabaseFault::Changed.into());
        }
        Ok(AgentView::on_file(Planned { connection, policy, catalog, plan }, stand_ins))
    }
}
