//! The report of the `verify` command, which tests the sandbox on the running kernel.
//!
//! A **probe** is a forbidden operation, such as writing the database. It is tried by a process
//! confined as each role, and by an unconfined process, the **control**.

use std::ops::Not;

use serde::Serialize;

/// The role name, in the report of `verify`, of the unconfined process that also tries each
/// forbidden operation.
pub const CONTROL_ROLE_NAME: &str = "control";
/// How many forbidden operations `verify` must test conclusively for each role. If an unconfined
/// process can do fewer, the machine itself is too restricted for the run to prove much.
pub const MIN_CONCLUSIVE_PROBES: usize = 20;

/// Everything that the `verify` command found out about the sandbox.
#[derive(Serialize)]
pub struct SandboxReport {
    /// Whether the sandbox passed: no hole, enough conclusive probes, and every query worked.
    pub ok: bool,
    /// The version of Landlock that the kernel has, or `None` if it has no Landlock.
    pub landlock_abi: Option<u32>,
    /// The outcome of each forbidden operation, for each role that tried it.
    pub probes: Vec<ProbeOutcome>,
    /// The outcome of each real query that was run to show that the sandbox permits normal work.
    pub queries: Vec<TestQueryOutcome>,
}

/// The outcome of a real query that `verify` ran through the confined processes. It must work.
#[derive(Serialize)]
pub struct TestQueryOutcome {
    /// The query's label in the report, such as `live`, `sealed` or `database`.
    pub name: String,
    /// Whether the query gave the expected answer.
    pub ok: bool,
    /// Why the query failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What happened when a process of one role tried one forbidden operation.
#[derive(Serialize)]
pub struct ProbeOutcome {
    /// The name of the role whose confinement the process had, or `control` for no confinement.
    pub role: &'static str,
    /// The name of the forbidden operation, such as `open_for_write`.
    pub operation: &'static str,
    /// Whether the forbidden operation succeeded under the role's whole confinement.
    pub allowed: bool,
    /// The layers of the sandbox, such as `seccomp`, each of which stops the operation by itself.
    pub blocked_by: Vec<&'static str>,
    /// Whether the operation fails without the sandbox too, so that its failure proves nothing.
    #[serde(skip_serializing_if = "Not::not")]
    pub inconclusive: bool,
    /// Whether the operation succeeded because of a documented limit of this kernel's Landlock.
    #[serde(skip_serializing_if = "Not::not")]
    pub expected: bool,
}

impl ProbeOutcome {
    /// Makes the outcome of a role's attempt at an operation, with every flag false and no layer.
    pub fn new(role: &'static str, operation: &'static str) -> Self {
        Self {
            role,
            operation,
            allowed: false,
            blocked_by: Vec::new(),
            inconclusive: false,
            expected: false,
        }
    }

    /// Whether this outcome shows a hole in the sandbox: a confined process did a forbidden
    /// operation, and no documented limit of the kernel explains that.
    pub fn is_sandbox_hole(&self) -> bool {
        self.role != CONTROL_ROLE_NAME && self.allowed && !self.expected
    }
}
