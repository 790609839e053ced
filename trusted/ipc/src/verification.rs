//! What `verify` found.

use std::ops::Not;

use serde::Serialize;

/// The role of the unconfined process that tries each probe too.
pub const CONTROL: &str = "control";
/// If the control can do fewer, the machine itself is too restricted for the run to prove much.
pub const MIN_CONCLUSIVE: usize = 20;

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    pub landlock_abi: Option<u32>,
    pub probes: Vec<Finding>,
    pub queries: Vec<Query>,
}

/// A real query through the real roles, which must work.
#[derive(Serialize)]
pub struct Query {
    pub name: String,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Finding {
    pub role: &'static str,
    pub operation: &'static str,
    pub allowed: bool,
    pub blocked_by: Vec<&'static str>,
    /// It fails without the sandbox too.
    #[serde(skip_serializing_if = "Not::not")]
    pub inconclusive: bool,
    /// Allowed, as documented for this kernel.
    #[serde(skip_serializing_if = "Not::not")]
    pub expected: bool,
}

impl Finding {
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

    pub fn is_hole(&self) -> bool {
        self.role != CONTROL && self.allowed && !self.expected
    }
}
