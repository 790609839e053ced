//! `verify`: has processes, confined as in production, try what they must not be able to do. They
//! try it on scratch files and scratch processes, never on the user's database.

mod probes;
mod report;
mod scene;
mod trial;

use std::{io, path::Path};

use shop_sql_sandbox::{files, process, profile::Profile};
use shop_sql_wire::policy::Policy;

use self::{
    probes::{PROBES, Probe},
    report::{Finding, Report},
    trial::Layer,
};
use crate::{
    cli::{self, FAILURE, SUCCESS, Stop},
    roles::Role,
};

pub fn run(policy: &Policy, as_json: bool) -> Result<i32, Stop> {
    process::expect_children()?;
    let report = examine(&|role, folder| role.profile(policy, Some(folder)))?;
    let text = if as_json { report.to_json() } else { report.for_people() };
    Ok(cli::print(io::stdout(), &text, if report.ok { SUCCESS } else { FAILURE }))
}

fn examine(profile_of: &dyn Fn(Role, &Path) -> Profile) -> io::Result<Report> {
    let landlock_abi = files::kernel_abi().ok();
    let scratch = tempfile::Builder::new().prefix("shop-sql-verify-").tempdir();
    let scratch = scratch
        .map_err(|cause| io::Error::other(format!("cannot make a scratch folder (set TMPDIR): {cause}")))?;
    files::check_available(profile_of(Role::Worker, scratch.path()).landlock_required)?;
    let mut findings = Vec::new();
    for probe in PROBES {
        let possible = trial::succeeds(scratch.path(), probe, None)?;
        findings.push(Finding {
            allowed: possible,
            inconclusive: !possible,
            ..Finding::new("control", probe.name)
        });
        for role in Role::ALL.into_iter().filter(|role| !probe.not_for.contains(role)) {
            let under = |layer| {
                trial::succeeds(scratch.path(), probe, Some((layer, &|folder| profile_of(role, folder))))
            };
            let mut finding = Finding::new(role.name(), probe.name);
            finding.allowed = under(Layer::All)?;
            finding.inconclusive = !possible && !finding.allowed;
            finding.expected = finding.allowed && is_known_limit(role, probe, landlock_abi);
            for (layer, name) in Layer::SINGLE.into_iter().filter(|_| possible) {
                finding.blocked_by.extend((!under(layer)?).then_some(name));
            }
            findings.push(finding);
        }
    }
    Ok(Report::new(landlock_abi, findings))
}

/// The supervisor must be able to kill workers, and only a newer Landlock can keep that to its own.
fn is_known_limit(role: Role, probe: &Probe, landlock_abi: Option<u32>) -> bool {
    role == Role::Supervisor
        && probe.number == libc::SYS_kill
        && landlock_abi < Some(files::SIGNAL_SCOPING_ABI)
}

#[cfg(test)]
mod tests;
