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
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_sqlite::{
    allowance::Deadline,
    catalog::{Catalog, FilePlacement},
    connection::GuardedConnection,
    error::Result,
    storage::{DatabaseFiles, ReadLimits, WritableFile},
};

use crate::{
    functions::{RULE_FUNCTION_ALIAS_PREFIX, RuleInputs, register_rule_functions},
    plan::{PlannedDatabase, VisibilityPlan, compute_plan, with_row_filters_resolved},
};

/// A policy together with all that its rules need to run: the values of its variables, and the key for pseudonyms.
pub struct PolicyWithInputs {
    /// The policy for one database.
    pub policy: Rc<Policy>,
    /// The values of the policy's variables, and the key for pseudonyms.
    inputs: RuleInputs,
}

impl PolicyWithInputs {
    /// Joins a policy with the values of its variables and, if there is one, the key for pseudonyms.
    pub fn new(
        policy: Policy,
        variables: &BTreeMap<String, ParameterValue>,
        key: Option<&[u8]>,
    ) -> Self {
        Self { policy: Rc::new(policy), inputs: RuleInputs::new(variables, key) }
    }

    /// Joins another `policy` with these same variables and key. A variable that only that policy declares is NULL.
    pub fn with_policy(&self, policy: Policy) -> Self {
        let inputs = self.inputs.with_missing_variables_null(policy.variables.keys());
        Self { policy: Rc::new(policy), inputs }
    }

    /// Opens a sealed copy, or a file of which nothing is withheld, as `main`. The result's plan is empty.
    pub fn open_as_main(&self, files: &Rc<DatabaseFiles>) -> Result<PlannedDatabase> {
        let placement = FilePlacement::Main(self.policy.attached_as.as_deref());
        let mut connection = GuardedConnection::open(files, placement)?;
        connection.install_authorizer(HashSet::new(), self.policy.access.deny_functions.clone())?;
        let catalog = Catalog::load(&connection)?;
        Ok(PlannedDatabase {
            connection,
            policy: Rc::clone(&self.policy),
            catalog,
            plan: VisibilityPlan::default(),
        })
    }

    /// Opens the file as `main`, and computes the plan of a policy that withholds nothing but may add `[views]`.
    pub fn plan_with_nothing_withheld(&self, files: &Rc<DatabaseFiles>) -> Result<PlannedDatabase> {
        let mut planned = self.open_as_main(files)?;
        if !self.policy.views.is_empty() {
            let (db, _) = planned.connection.for_registration();
            register_rule_functions(db, &self.inputs, "")?;
            register_rule_functions(db, &self.inputs, RULE_FUNCTION_ALIAS_PREFIX)?;
        }
        planned.plan = compute_plan(&planned.connection, &planned.catalog, &planned.policy)?;
        Ok(planned)
    }

    /// Opens a connection that has the file under the reserved schema name, and the functions that rules may call.
    /// A sealer passes the `copy` that it is writing, which becomes `main`.
    pub fn connect_under_reserved_schema(
        &self,
        files: &Rc<DatabaseFiles>,
        copy: Option<&Rc<dyn WritableFile>>,
    ) -> Result<GuardedConnection> {
        let placement = match copy {
            Some(copy) => FilePlacement::AttachedToCopy(copy),
            None => FilePlacement::Attached,
        };
        let connection = GuardedConnection::open(files, placement)?;
        let (db, _) = connection.for_registration();
        register_rule_functions(db, &self.inputs, "")?;
        Ok(connection)
    }

    /// Opens the file under the reserved schema name, and computes what the policy shows of it. The connection hides
    /// nothing yet: the caller must enforce the plan. A sealer passes the `copy` that it is writing, which becomes `main`.
    pub fn plan_under_reserved_schema(
        &self,
        files: &Rc<DatabaseFiles>,
        copy: Option<&Rc<dyn WritableFile>>,
    ) -> Result<PlannedDatabase> {
        let mut connection = self.connect_under_reserved_schema(files, copy)?;
        let catalog = Catalog::load(&connection)?;
        let policy = with_row_filters_resolved(&self.policy, &connection, &catalog)?;
        // Every table starts out readable, since only the policy's own SQL is compiled until the plan is enforced.
        // Live hiding narrows these rights before it compiles any SQL of the agent's.
        let every_table = catalog.objects().iter().map(|object| object.name.to_ascii_lowercase());
        connection
            .install_authorizer(every_table.collect(), policy.access.deny_functions.clone())?;
        let plan = compute_plan(&connection, &catalog, &policy)?;
        Ok(PlannedDatabase { connection, policy, catalog, plan })
    }

    /// The time, the locking and the memory that the policy allows one read of the file. `streams` says whether the
    /// call sends rows while it is still reading.
    pub fn read_limits(&self, deadline: Deadline, streams: bool) -> ReadLimits {
        let limits = &self.policy.limits;
        ReadLimits {
            deadline,
            lock_time: Duration::from_millis(limits.lock_ms),
            spare_bytes: limits.memory_bytes() / 2,
            streams_rows: streams,
        }
    }
}
