//! `verify`: has processes, confined as in production, try what they must not be able to do. They
//! try it on scratch files and scratch processes, never on the user's database. Then real queries must work.

mod asking;
mod probes;
mod queries;
mod scene;
mod trial;

use std::{io, path::Path};

use shop_sql_config::{Config, Policy, PolicyFile, Sealed, roles::Role};
use shop_sql_ipc::verification::{CONTROL, Finding, MIN_CONCLUSIVE, Report};
use shop_sql_sandbox::{files, process, profile::Profile};

use self::{
    probes::{PROBES, Probe},
    scene::Stage,
    trial::Layer,
};

/// Each probe gets a fresh copy of `sample` as its database.
pub fn run(config: &Config, sample: &[u8]) -> io::Result<Report> {
    // The supervisor's filter is at its widest under sealed hiding.
    let policy = sealing(&config.policy);
    let mut report = examine(&|role, folder| role.profile(&policy, Some(folder)), sample)?;
    report.queries = queries::run_all(config, sample)?;
    report.ok &= report.queries.iter().all(|query| query.ok);
    Ok(report)
}

/// The probes alone, under the profiles that `profile_of` gives for a role and a database's folder.
pub fn examine(profile_of: &dyn Fn(Role, &Path) -> Profile, sample: &[u8]) -> io::Result<Report> {
    process::expect_children()?;
    let landlock_abi = files::kernel_abi().ok();
    let scratch = scene::scratch_folder()?;
    files::check_available(profile_of(Role::Worker, scratch.path()).landlock_required)?;
    let stage = Stage { scratch: scratch.path(), sample };
    let mut findings = Vec::new();
    for probe in PROBES {
        let possible = trial::succeeds(stage, probe, None)?;
        findings.push(Finding {
            allowed: possible,
            inconclusive: !possible,
            ..Finding::new(CONTROL, probe.name)
        });
        for role in Role::ALL.into_iter().filter(|role| !probe.not_for.contains(role)) {
            let succeeds_under = |layer| {
                trial::succeeds(stage, probe, Some((layer, &|folder| profile_of(role, folder))))
            };
            let mut finding = Finding::new(role.name(), probe.name);
            finding.allowed = succeeds_under(Layer::All)?;
            finding.inconclusive = !possible && !finding.allowed;
            finding.expected = finding.allowed && is_known_limit(role, probe, landlock_abi);
            for (layer, name) in Layer::SINGLE {
                if possible && (probe.is_on_copy || layer != Layer::Seal) && !succeeds_under(layer)?
                {
                    finding.blocked_by.push(name);
                }
            }
            findings.push(finding);
        }
    }
    findings.extend(ask_for_database(stage, &profile_of(Role::Worker, stage.scratch))?);
    Ok(Report {
        ok: proves_the_sandbox(&findings),
        landlock_abi,
        probes: findings,
        queries: Vec::new(),
    })
}

fn sealing(policy: &Policy) -> Policy {
    Policy { sealed: Sealed { always: true, ..policy.sealed }, ..policy.clone() }
}

/// The control is a worker under a policy that withholds nothing.
fn ask_for_database(stage: Stage, worker: &Profile) -> io::Result<[Finding; 2]> {
    let open = PolicyFile::built_in().parse().expect("tests parse the default policy");
    let possible = asking::succeeds(stage, &open, worker)?;
    let allowed = asking::succeeds(stage, &sealing(&open), worker)?;
    let control = Finding {
        allowed: possible,
        inconclusive: !possible,
        ..Finding::new(CONTROL, asking::NAME)
    };
    let mut sealed = Finding {
        allowed,
        inconclusive: !possible,
        ..Finding::new(Role::Worker.name(), asking::NAME)
    };
    sealed.blocked_by.extend((possible && !allowed).then_some("supervisor"));
    Ok([control, sealed])
}

fn proves_the_sandbox(findings: &[Finding]) -> bool {
    let conclusive = |role: Role| {
        findings
            .iter()
            .filter(|finding| finding.role == role.name() && !finding.inconclusive)
            .count()
    };
    !findings.iter().any(Finding::is_hole)
        && Role::ALL.into_iter().all(|role| conclusive(role) >= MIN_CONCLUSIVE)
}

/// The supervisor must be able to kill workers, and only a newer Landlock can keep that to its own.
fn is_known_limit(role: Role, probe: &Probe, landlock_abi: Option<u32>) -> bool {
    role == Role::Supervisor
        && probe.number == libc::SYS_kill
        && landlock_abi < Some(files::SIGNAL_SCOPING_ABI)
}
