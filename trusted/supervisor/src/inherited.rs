//! The resource limits that the server was started under. They hold in place of the policy's where they are lower.

use nix::sys::resource::{Resource, getrlimit};
use shop_sql_config::{InheritedLimit, Policy};

/// Notes them in the policy, so that an error can name the limit that was met.
pub fn note_limits(policy: &mut Policy) -> Result<(), String> {
    let soft = |resource| getrlimit(resource).map_or(u64::MAX, |(soft, _)| soft);
    let (data, address_space) =
        (soft(Resource::RLIMIT_DATA) >> 20, soft(Resource::RLIMIT_AS) >> 20);
    let memory =
        InheritedLimit { mib: data.min(address_space), is_address_space: address_space < data };
    policy.limits.inherited_memory = (memory.mib < policy.limits.memory_mib).then_some(memory);
    policy.limits.inherited_file_bytes = soft(Resource::RLIMIT_FSIZE);

    // The kernel drops a descriptor that is passed to a process without room, and gives no error.
    let (allowed, needed) = (
        soft(Resource::RLIMIT_NOFILE),
        (16 + 2 * policy.limits.workers + 3 * policy.databases.len()) as u64,
    );
    if allowed < needed {
        return Err(format!(
            "the limit on open file descriptors, RLIMIT_NOFILE, is {allowed}, and the server needs {needed}. Raise it with ulimit -n."
        ));
    }
    Ok(())
}
