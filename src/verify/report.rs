//! What `verify` found, for people and as JSON.

use std::ops::Not;

use serde::Serialize;

use crate::{cli::table::Table, roles::Role};

/// If the control can do fewer, the machine itself is too restricted for the run to prove much.
const MIN_CONCLUSIVE: usize = 20;

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    landlock_abi: Option<u32>,
    pub probes: Vec<Finding>,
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
        Self { role, operation, allowed: false, blocked_by: Vec::new(), inconclusive: false, expected: false }
    }

    pub fn is_hole(&self) -> bool {
        self.role != "control" && self.allowed && !self.expected
    }

    fn in_words(&self) -> String {
        match self {
            Self { inconclusive: true, .. } => "inconclusive".into(),
            Self { expected: true, .. } => "allowed (old Landlock)".into(),
            Self { allowed: true, .. } => if self.is_hole() { "HOLE" } else { "succeeds" }.into(),
            Self { blocked_by, .. } if blocked_by.is_empty() => "all together".into(),
            Self { blocked_by, .. } => blocked_by.join(", ").replace("read_only_", ""),
        }
    }
}

impl Report {
    pub fn new(landlock_abi: Option<u32>, probes: Vec<Finding>) -> Self {
        let conclusive = |role: Role| {
            probes.iter().filter(|probe| probe.role == role.name() && !probe.inconclusive).count()
        };
        let ok = !probes.iter().any(Finding::is_hole)
            && Role::ALL.into_iter().all(|role| conclusive(role) >= MIN_CONCLUSIVE);
        Self { ok, landlock_abi, probes }
    }

    pub fn to_json(&self) -> String {
        shop_sql_wire::replies::to_json(self) + "\n"
    }

    pub fn for_people(&self) -> String {
        let roles = ["control"].into_iter().chain(Role::ALL.map(Role::name));
        let mut table = Table::new(["operation"].into_iter().chain(roles.clone()));
        for findings in self.probes.chunk_by(|one, next| one.operation == next.operation) {
            let cell = |role| {
                findings.iter().find(|finding| finding.role == role).map_or("-".into(), Finding::in_words)
            };
            table.row([findings[0].operation.to_owned()].into_iter().chain(roles.clone().map(cell)));
        }
        let verdict = match self.probes.iter().filter(|probe| probe.is_hole()).count() {
            0 if self.ok => "OK: the sandbox has no hole.".into(),
            0 => format!("FAILED: fewer than {MIN_CONCLUSIVE} probes are conclusive. Try another TMPDIR."),
            holes => format!("FAILED: {holes} probes got through the sandbox."),
        };
        format!(
            "{table}\nA role's cell names each layer that stops the operation when applied alone; the control has none.\n\
             A dash: the role needs the operation, or never holds that file.\nLandlock ABI: {}\n{verdict}\n",
            self.landlock_abi.map_or("none".into(), |abi| abi.to_string()),
        )
    }
}
