//! The `verify` command, which tests the sandbox on the running kernel.
//!
//! # Terms
//!
//! - A **probe** is a forbidden operation, such as truncating the database (`probes.rs`).
//! - A **fixture** is the scratch files and the idle process that one probe is tried on
//!   (`fixture.rs`). No probe touches the user's database.
//! - A **layer** is one of the protections: Landlock, seccomp, a read-only descriptor, or the seal
//!   on a copy.
//! - The **control** is an unconfined process. A probe that fails there too is **inconclusive**.
//! - A **hole** is a probe that succeeds in a process which is confined as in production.
//!
//! Each probe is tried by the control, and then for each role: under all layers together, and under
//! each layer alone. Each attempt has a new process and a new fixture (`attempt.rs`). The sandbox
//! passes if there is no hole, enough probes are conclusive, and real queries work (`queries.rs`).

mod attempt;
mod database_request;
mod fixture;
mod probes;
mod queries;

use std::{io, path::Path};

use shop_sql_config::{
    Policy, PolicyFile, ServerConfig,
    roles::{ProcessRole, allow_exports},
};
use shop_sql_ipc::verification::{
    CONTROL_ROLE_NAME, MIN_CONCLUSIVE_PROBES, ProbeOutcome, SandboxReport,
};
use shop_sql_sandbox::{files, process, profile::SandboxProfile};

use self::{
    attempt::{ProbeConfinement, SandboxLayer, attempt_probe},
    database_request::{DATABASE_REQUEST_PROBE_NAME, attempt_database_request},
    fixture::{FixtureFactory, create_scratch_folder, export_folder_beside},
    probes::{SYSCALL_PROBES, SyscallProbe},
};
use crate::exports::check_exports_can_work;

/// Tests the sandbox under the configured policy: forbidden operations must fail, and real queries
/// must work. Each forbidden operation gets a fresh copy of `sample` as its database.
pub fn verify_sandbox(config: &ServerConfig, sample: &[u8]) -> io::Result<SandboxReport> {
    // Sealed hiding is what is tested, because the supervisor's seccomp filter is then widest.
    let policy = with_sealing_forced(&config.policy);
    if let Some(folder) = &config.export_folder {
        check_exports_can_work(folder).map_err(io::Error::other)?;
    }
    let profile_of = |role: ProcessRole, database_folder: &Path| {
        let mut profile = role.sandbox_profile(&policy, Some(database_folder));
        if role == ProcessRole::Supervisor && config.export_folder.is_some() {
            allow_exports(&mut profile, &export_folder_beside(database_folder));
        }
        profile
    };
    let mut report = run_probes(&profile_of, sample)?;
    report.queries = queries::run_test_queries(config, sample)?;
    if report.queries.iter().any(|query| !query.ok) {
        report.ok = false;
    }
    Ok(report)
}

/// Tries every forbidden operation for every role, and runs no real query. `profile_of` gives the
/// sandbox profile to test, for a role and for the folder of a scratch database.
pub fn run_probes(
    profile_of: &dyn Fn(ProcessRole, &Path) -> SandboxProfile,
    sample: &[u8],
) -> io::Result<SandboxReport> {
    process::restore_default_sigchld()?;
    let landlock_abi = files::kernel_landlock_abi().ok();
    let scratch_folder = create_scratch_folder()?;
    let worker_profile = profile_of(ProcessRole::Worker, scratch_folder.path());
    files::check_landlock_available(worker_profile.landlock_required)?;
    let fixtures = FixtureFactory { scratch_folder: scratch_folder.path(), sample };

    let mut outcomes = Vec::new();
    for probe in SYSCALL_PROBES {
        let works_unconfined = attempt_probe(fixtures, probe, None)?;
        outcomes.push(control_outcome(probe.name, works_unconfined));
        for role in ProcessRole::ALL {
            if probe.skipped_roles.contains(&role) {
                continue;
            }
            let profile_for_folder = |folder: &Path| profile_of(role, folder);
            let confinement = ProbeConfinement {
                layer: SandboxLayer::All,
                profile_for_folder: &profile_for_folder,
            };
            let mut outcome = ProbeOutcome::new(role.name(), probe.name);
            outcome.allowed = attempt_probe(fixtures, probe, Some(confinement))?;
            outcome.inconclusive = !works_unconfined && !outcome.allowed;
            outcome.expected = outcome.allowed && is_known_kernel_limit(role, probe, landlock_abi);
            if works_unconfined {
                outcome.blocked_by = layers_that_block_alone(fixtures, probe, &profile_for_folder)?;
            }
            outcomes.push(outcome);
        }
    }
    outcomes.extend(probe_asking_for_database(fixtures, &worker_profile)?);
    let ok = probes_prove_the_sandbox(&outcomes);
    Ok(SandboxReport { ok, landlock_abi, probes: outcomes, queries: Vec::new() })
}

/// Tries a forbidden operation under each layer of the sandbox alone, and returns the names of the
/// layers that stop it.
fn layers_that_block_alone(
    fixtures: FixtureFactory,
    probe: &SyscallProbe,
    profile_for_folder: &dyn Fn(&Path) -> SandboxProfile,
) -> io::Result<Vec<&'static str>> {
    let mut blocking_layers = Vec::new();
    for (layer, name) in SandboxLayer::SINGLE_LAYERS_WITH_NAMES {
        if layer == SandboxLayer::SealedCopy && !probe.targets_sealed_copy {
            continue;
        }
        let confinement = ProbeConfinement { layer, profile_for_folder };
        let succeeded = attempt_probe(fixtures, probe, Some(confinement))?;
        if !succeeded {
            blocking_layers.push(name);
        }
    }
    Ok(blocking_layers)
}

/// Tests that the supervisor refuses the database to a worker under sealed hiding. Returns two
/// outcomes: first the control's, which is a worker under a policy that withholds nothing.
fn probe_asking_for_database(
    fixtures: FixtureFactory,
    worker_profile: &SandboxProfile,
) -> io::Result<[ProbeOutcome; 2]> {
    let open_policy = PolicyFile::built_in().parse().expect("tests parse the default policy");
    let sealed_policy = with_sealing_forced(&open_policy);
    let works_unsealed = attempt_database_request(fixtures, &open_policy, worker_profile)?;
    let works_sealed = attempt_database_request(fixtures, &sealed_policy, worker_profile)?;

    let mut sealed_outcome =
        ProbeOutcome::new(ProcessRole::Worker.name(), DATABASE_REQUEST_PROBE_NAME);
    sealed_outcome.allowed = works_sealed;
    sealed_outcome.inconclusive = !works_unsealed;
    if works_unsealed && !works_sealed {
        sealed_outcome.blocked_by.push("supervisor");
    }
    Ok([control_outcome(DATABASE_REQUEST_PROBE_NAME, works_unsealed), sealed_outcome])
}

/// The report's entry for an operation that was tried without the protection under test. If the
/// operation failed even then, the entry is marked as inconclusive.
fn control_outcome(operation: &'static str, succeeded: bool) -> ProbeOutcome {
    ProbeOutcome {
        allowed: succeeded,
        inconclusive: !succeeded,
        ..ProbeOutcome::new(CONTROL_ROLE_NAME, operation)
    }
}

/// Copies a policy, and makes the copy use sealed hiding even if it withholds nothing.
fn with_sealing_forced(policy: &Policy) -> Policy {
    let mut policy = policy.clone();
    policy.sealed.always_seal = true;
    policy
}

/// Whether the outcomes of the forbidden operations show that the sandbox works: none is a hole,
/// and each role has enough conclusive ones.
fn probes_prove_the_sandbox(outcomes: &[ProbeOutcome]) -> bool {
    if outcomes.iter().any(ProbeOutcome::is_sandbox_hole) {
        return false;
    }
    ProcessRole::ALL.into_iter().all(|role| {
        let conclusive_outcomes =
            outcomes.iter().filter(|outcome| outcome.role == role.name() && !outcome.inconclusive);
        conclusive_outcomes.count() >= MIN_CONCLUSIVE_PROBES
    })
}

/// Whether this kernel is known to be unable to stop this role from this forbidden operation. The
/// supervisor must be able to kill its workers, and only a newer Landlock can keep it from
/// signalling other processes too.
fn is_known_kernel_limit(
    role: ProcessRole,
    probe: &SyscallProbe,
    landlock_abi: Option<u32>,
) -> bool {
    let can_scope_signals = landlock_abi.is_some_and(|abi| abi >= files::SIGNAL_SCOPING_ABI);
    role == ProcessRole::Supervisor && probe.syscall_number == libc::SYS_kill && !can_scope_signals
}
