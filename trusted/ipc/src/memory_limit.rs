//! Names the limit that bounds a worker's memory, so that an error can say which limit to raise.

/// The limit on a worker's memory that is the lowest, and so is the one that a query meets.
#[derive(Clone, Copy, Debug)]
pub enum MemoryLimit {
    /// The policy's `limits.memory_mib`.
    Policy,
    /// The limit on the address space (`RLIMIT_AS`) that the server was started under.
    InheritedAddressSpace,
    /// The limit on the data segment (`RLIMIT_DATA`) that the server was started under.
    InheritedDataSegment,
}
