//! Random bytes that no other process of the server knows.
//!
//! The standard library's `RandomState` will not do for a secret key. It draws its seed once, and a
//! fork inherits that seed, so every worker would know a sealer's keys.
#![allow(unsafe_code)]

use std::io;

/// Fills `bytes` from the kernel's generator, which gives up to 256 bytes in one call.
pub fn fill(bytes: &mut [u8]) -> io::Result<()> {
    // SAFETY: the kernel writes at most `bytes.len()` bytes, all within `bytes`.
    let written = unsafe { libc::syscall(libc::SYS_getrandom, bytes.as_mut_ptr(), bytes.len(), 0) };
    if usize::try_from(written) == Ok(bytes.len()) {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// A new secret key for a hash function.
pub fn key() -> io::Result<[u8; 16]> {
    let mut key = [0; 16];
    fill(&mut key)?;
    Ok(key)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write, pipe};

    use nix::{
        sys::wait::waitpid,
        unistd::{ForkResult, fork},
    };

    use super::*;

    #[test]
    fn a_fork_does_not_know_the_next_key() {
        key().unwrap();
        let (mut reader, mut writer) = pipe().unwrap();
        // SAFETY: the child makes only system calls, and then ends without running any destructor.
        match unsafe { fork() }.unwrap() {
            ForkResult::Child => {
                let sent = key().and_then(|key| writer.write_all(&key));
                // SAFETY: `_exit` ends the forked child without running any destructor.
                unsafe { libc::_exit(sent.is_err().into()) }
            }
            ForkResult::Parent { child } => {
                drop(writer);
                let mut childs_key = [0; 16];
                reader.read_exact(&mut childs_key).unwrap();
                waitpid(child, None).unwrap();
                assert_ne!(childs_key, key().unwrap());
            }
        }
    }
}
