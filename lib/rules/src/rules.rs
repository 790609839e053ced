//! A policy together with its variables and its key, and the ways to open a database under it.
//!
//! A connection has the file in one of two places. As `main`, SQL reads the file's tables by their own names. Or the
//! file is **attached apart**, under a reserved schema name, so that other objects can take the names of its tables.

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
    time::Duration,
};

use shop_sql_config::Policy;
use shop_sql_ipc::argument::Argument;
use shop_sql_sqlite::{
    allowance::Deadline,
    catalog::{Catalog, Placement},
    connection::Connection,
    error::Result,
    storage::{Files, ReadLimits, WritableFile},
};

use crate::{
    functions::{IN_VIEW_PREFIX, RuleInputs, register_rule_functions},
    plan::{Plan, Planned, compute_plan, with_follows_resolved},
};

/// A policy together with all that its rules need to run: the values of its variables, and the key for pseudonyms.
// RENAME: PolicyWithInputs
pub struct Rules {
    /// The policy for one database.
    pub policy: Rc<Policy>,
    /// The values of the policy's variables, and the key for pseudonyms.
    inputs: RuleInputs,
}

impl Rules {
    /// Joins a policy with the values of its variables and, if there is one, the key for pseudonyms.
    pub fn new(policy: Policy, variables: &BTreeMap<String, Argument>, key: Option<&[u8]>) -> Self {
        Self { policy: Rc::new(policy), inputs: RuleInputs::new(variables, key) }
    }

    /// Joins another `policy` with these same variables and key. A variable that only that policy declares is NULL.
    pub fn with_policy(&self, policy: Policy) -> Self {
        let inputs = self.inputs.with_missing_variables_null(policy.variables.keys());
        Self { policy: Rc::new(policy), inputs }
    }

    /// Opens a sealed copy, or a file of which nothing is withheld, as `main`. The result's plan is empty.
    pub fn open_as_main(&self, files: &Rc<Files>) -> Result<Planned> {
        let placement = Placement::Main(self.policy.attached_as.as_deref());
        let mut connection = Connection::open(files, placement)?;
        connection.allow_agent(HashSet::new(), self.policy.access.deny_functions.clone())?;
        let catalog = Catalog::load(&connection)?;
        Ok(Planned { connection, policy: Rc::clone(&self.policy), catalog, plan: Plan::default() })
    }

    /// Opens the file as `main`, and computes the plan of a policy that withholds nothing but may add `[views]`.
    pub fn plan_with_nothing_withheld(&self, files: &Rc<Files>) -> Result<Planned> {
        let mut planned = self.open_as_main(files)?;
        if !self.policy.views.is_empty() {
            let (db, _) = planned.connection.for_module();
            register_rule_functions(db, &self.inputs, "")?;
            register_rule_functions(db, &self.inputs, IN_VIEW_PREFIX)?;
        }
        planned.plan = compute_plan(&planned.connection, &planned.catalog, &planned.policy)?;
        Ok(planned)
    }

    /// Opens a connection that has the file under the reserved schema name, and the functions that rules may call.
    /// A sealer passes the `copy` that it is writing, which becomes `main`.
    // RENAME: connect_under_reserved_schema
    pub fn connect_apart(
        &self,
        files: &Rc<Files>,
        copy: Option<&Rc<dyn WritableFile>>,
    ) -> Result<Connection> {
        let placement = match copy {
            Some(copy) => Placement::BesideCopy(copy),
            None => Placement::Apart,
        };
        let connection = Connection::open(files, placement)?;
        let (db, _) = connection.for_module();
        register_rule_functions(db, &self.inputs, "")?;
        Ok(connection)
    }

    /// Opens the file under the reserved schema name, and computes what the policy shows of it. The connection hides
    /// nothing yet: the caller must enforce the plan. A sealer passes the `copy` that it is writing, which becomes `main`.
    // RENAME: plan_under_reserved_schema
    pub fn plan_apart(
        &self,
        files: &Rc<Files>,
        copy: Option<&Rc<dyn WritableFile>>,
    ) -> Result<Planned> {
        let mut connection = self.connect_apart(files, copy)?;
        let catalog = Catalog::load(&connection)?;
        let policy = with_follows_resolved(&self.policy, &connection, &catalog)?;
        // Every table starts out readable, since only the policy's own SQL is compiled until the plan is enforced.
        // Live hiding narrows these rights before it compiles any SQL of the agent's.
        let every_table = catalog.objects().iter().map(|object| object.name.to_ascii_lowercase());
        connection.allow_agent(every_table.collect(), policy.access.deny_functions.clone())?;
        let plan = compute_plan(&connection, &catalog, &policy)?;
        Ok(Planned { connection, policy, catalog, plan })
    }

    /// The time, the locking and the memory that the policy allows one read of the file. `streams` says whether the
    /// call sends rows while it is still reading.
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
