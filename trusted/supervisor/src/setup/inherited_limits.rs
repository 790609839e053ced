//! Reads the resource limits that the server was started under. Where such a limit is lower than
//! the policy's, it is the one that holds.

use nix::sys::resource::{Resource, getrlimit};
use shop_sql_config::{InheritedMemoryLimit, Policy, PolicyLimits};

/// How many descriptors a process of the server must be able to open, before any are counted for
/// workers and for attached databases.
const BASE_DESCRIPTORS_NEEDED: usize = 16;
/// How many more descriptors a process of the server must be able to open for each worker.
const DESCRIPTORS_NEEDED_PER_WORKER: usize = 2;
/// How many more descriptors a process of the server must be able to open for each attached
/// database.
const DESCRIPTORS_NEEDED_PER_ATTACHED_DATABASE: usize = 3;

/// Records the inherited limits on memory and on a file's size among the policy's limits, so that
/// an error message can name the limit that was really met.
pub fn record_inherited_limits(limits: &mut PolicyLimits) {
    let data_mib = soft_resource_limit(Resource::RLIMIT_DATA) >> 20;
    let address_space_mib = soft_resource_limit(Resource::RLIMIT_AS) >> 20;
    let mib = data_mib.min(address_space_mib);
    if mib < limits.memory_mib {
        let is_address_space = address_space_mib < data_mib;
        limits.inherited_memory = Some(InheritedMemoryLimit { mib, is_address_space });
    }
    limits.inherited_file_bytes = soft_resource_limit(Resource::RLIMIT_FSIZE);
}

/// Fails if the inherited limit on open descriptors is too low for the policy. The limit is checked
/// at the start, because the kernel silently drops a descriptor that is passed to a process which
/// has no room for it.
pub fn check_descriptor_limit(policy: &Policy) -> Result<(), String> {
    let allowed = soft_resource_limit(Resource::RLIMIT_NOFILE);
    let needed = BASE_DESCRIPTORS_NEEDED
        + DESCRIPTORS_NEEDED_PER_WORKER * policy.limits.workers
        + DESCRIPTORS_NEEDED_PER_ATTACHED_DATABASE * policy.databases.len();
    if allowed < needed as u64 {
        return Err(format!(
            "the limit on open file descriptors, RLIMIT_NOFILE, is {allowed}, and the server needs \
             {needed}. Raise it with ulimit -n."
        ));
    }
    Ok(())
}

/// This process's soft limit on a resource, or `u64::MAX` if the limit cannot be read.
fn soft_resource_limit(resource: Resource) -> u64 {
    match getrlimit(resource) {
        Ok((soft_limit, _)) => soft_limit,
        Err(_) => u64::MAX,
    }
}
