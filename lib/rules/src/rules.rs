//! A policy with its variables and its key, and the first steps on a database: plan, and check the fit.

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
    time::Duration,
};

use shop_sql_config::Policy;
use shop_sql_ipc::{argument::Argument, problem::Problem};
use shop_sql_sqlite::{
    allowance::Deadline,
    catalog::{Catalog, Placement},
    connection::Connection,
    error::{Error, Result},
    storage::{Broker, Files, ReadLimits, Snapshot, WritableFile},
};

use crate::{
    fit,
    functions::{IN_VIEW_PREFIX, RuleInputs, register_rule_functions},
    plan::{Plan, Planned, compute, with_follows_resolved},
};

pub struct Rules {
    pub policy: Rc<Policy>,
    inputs: RuleInputs,
}

impl Rules {
    pub fn new(policy: Policy, variables: &BTreeMap<String, Argument>, key: Option<&[u8]>) -> Self {
        Self { policy: Rc::new(policy), inputs: RuleInputs::new(variables, key) }
    }

    /// Another policy, with the same variables and key. A variable that only it declares is NULL.
    pub fn with_policy(&self, policy: Policy) -> Self {
        Self { inputs: self.inputs.declaring(policy.variables.keys()), policy: Rc::new(policy) }
    }

    /// With the file as `main`, for a copy or where nothing is withheld. The plan is yet to be made.
    pub fn open_directly(&self, files: &Rc<Files>) -> Result<Planned> {
        let mut connection =
            Connection::open(files, Placement::Main(self.policy.attached_as.as_deref()))?;
        connection.allow_agent(HashSet::new(), self.policy.access.deny_functions.clone())?;
        let catalog = Catalog::load(&connection)?;
        Ok(Planned { connection, policy: Rc::clone(&self.policy), catalog, plan: Plan::default() })
    }

    /// Opens the file as `main`, and plans it for a policy that withholds nothing but may add `[views]`.
    pub fn plan_with_nothing_withheld(&self, files: &Rc<Files>) -> Result<Planned> {
        let mut planned = self.open_directly(files)?;
        if !self.policy.views.is_empty() {
            let (db, _) = planned.connection.for_module();
            register_rule_functions(db, &self.inputs, "")?;
            register_rule_functions(db, &self.inputs, IN_VIEW_PREFIX)?;
        }
        planned.plan = compute(&planned.connection, &planned.catalog, &planned.policy)?;
        Ok(planned)
    }

    /// With the file under the reserved name, and the rules' functions.
    pub fn connect_apart(
        &self,
        files: &Rc<Files>,
        copy: Option<&Rc<dyn WritableFile>>,
    ) -> Result<Connection> {
        let connection =
            Connection::open(files, copy.map_or(Placement::Apart, Placement::BesideCopy))?;
        register_rule_functions(connection.for_module().0, &self.inputs, "")?;
        Ok(connection)
    }

    /// The same, with the plan. The caller must put stand-ins in force.
    pub fn plan_apart(
        &self,
        files: &Rc<Files>,
        copy: Option<&Rc<dyn WritableFile>>,
    ) -> Result<Planned> {
        let mut connection = self.connect_apart(files, copy)?;
        let catalog = Catalog::load(&connection)?;
        let policy = with_follows_resolved(&self.policy, &connection, &catalog)?;
        // Only the policy's own SQL is compiled before the stand-ins are in force, and that narrows these rights.
        let every_table = catalog.objects().iter().map(|object| object.name.to_ascii_lowercase());
        connection.allow_agent(every_table.collect(), policy.access.deny_functions.clone())?;
        let plan = compute(&connection, &catalog, &policy)?;
        Ok(Planned { connection, policy, catalog, plan })
    }

    /// What the policy lets one read cost.
    pub fn read_limits(&self, deadline: Deadline, streams: bool) -> ReadLimits {
        let limits = &self.policy.limits;
        ReadLimits {
            deadline,
            lock_time: Duration::from_millis(limits.lock_ms),
            spare_bytes: limits.memory_bytes() / 2,
            streams,
        }
    }
}

/// A snapshot of the database that serves the agent, and the channel to its supervisor.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub snapshot: &'a Snapshot,
    pub broker: &'a Broker,
}

/// Fails unless the policy fits. For a database that is `served`, it also fails if a name in a rule
/// has come to mean another column since the server started: the rule was reviewed for its first meaning.
pub fn check_fit(planned: &Planned, served: Option<Served>) -> Result<()> {
    let (Some(bindings), Some(Served { snapshot, broker })) = (fit::check(planned)?, served) else {
        return Ok(());
    };
    // The supervisor keeps the first meaning for good, so that must not come from a torn read.
    snapshot.confirm(broker)?;
    let has_first_meaning = broker.pin(bindings)?;
    if !has_first_meaning {
        let message = "a migration has changed what a name in a rule refers to. Check the rules, and restart the server.";
        let key = planned.policy.key_in_file(vec!["tables".into()]);
        return Err(Error::Misfit(vec![Problem { key, message: message.into() }]));
    }
    Ok(())
}
