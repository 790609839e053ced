//! Closes, passes and inspects file descriptors. Which descriptors a process holds matters, because
//! Landlock does not restrict a descriptor that is already open.
#![allow(unsafe_code)]

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use nix::{
    errno::Errno,
    sys::socket::{
        AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
        sendmsg, socketpair,
    },
};

use crate::threads;

/// The most descriptors that can be received with one message.
const MAX_DESCRIPTORS_PER_MESSAGE: usize = 4;

/// Whether this process has called `close_all_except`. A newly forked child resets the flag.
pub(crate) static HAS_CLOSED_INHERITED_DESCRIPTORS: AtomicBool = AtomicBool::new(false);

/// Closes every descriptor of this process except those in `keep`.
///
/// A value that owns a closed descriptor must never be used or dropped. So call this function first
/// thing in a program or in a forked child. It fails, and closes nothing, if the process has called
/// it before or has other threads.
pub fn close_all_except(keep: &[RawFd]) -> io::Result<()> {
    threads::require_single_thread("close inherited descriptors")?;
    let was_called_before = HAS_CLOSED_INHERITED_DESCRIPTORS.swap(true, Relaxed);
    if was_called_before {
        return Err(io::Error::other(
            "cannot close inherited descriptors twice: those open now have owners",
        ));
    }
    let mut keep: Vec<u32> = keep.iter().map(|&descriptor| descriptor as u32).collect();
    keep.sort_unstable();
    // The loop closes the gap below each kept number. No descriptor has the number `u32::MAX`, so
    // keeping that number closes everything above the last real one.
    keep.push(u32::MAX);
    let mut gap_start = 0;
    for kept in keep {
        if gap_start < kept {
            close_descriptor_range(gap_start, kept - 1)?;
        }
        gap_start = kept.saturating_add(1);
    }
    Ok(())
}

/// Closes the descriptors numbered from `first` to `last`, both included.
fn close_descriptor_range(first: u32, last: u32) -> io::Result<()> {
    // SAFETY: `close_range` takes no memory, and the caller of `close_all_except` promises not to
    // use the closed descriptors.
    let result = unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    match Errno::result(result) {
        Ok(_) => Ok(()),
        Err(cause) => Err(io::Error::other(format!(
            "cannot close inherited descriptors: {cause}. Use Linux 5.9 or later"
        ))),
    }
}

/// Takes ownership of stdin and stdout, which nothing else in the program may then use. Panics if
/// it is called a second time.
pub fn take_stdin_and_stdout() -> (OwnedFd, OwnedFd) {
    /// Whether stdin and stdout have been given an owner already.
    static ARE_STDIN_AND_STDOUT_TAKEN: AtomicBool = AtomicBool::new(false);
    let were_taken = ARE_STDIN_AND_STDOUT_TAKEN.swap(true, Relaxed);
    assert!(!were_taken, "stdin and stdout have an owner already");
    // SAFETY: Rust's runtime opens stdin and stdout before `main`, and never closes them.
    unsafe { (OwnedFd::from_raw_fd(libc::STDIN_FILENO), OwnedFd::from_raw_fd(libc::STDOUT_FILENO)) }
}

/// Reads an open file's metadata with the `fstat` system call itself. The C library's `fstat` may
/// use `newfstatat`, which most seccomp lists forbid because it can probe any path.
pub fn fstat(descriptor: impl AsFd) -> io::Result<libc::stat> {
    let mut metadata = MaybeUninit::<libc::stat>::uninit();
    let descriptor = descriptor.as_fd().as_raw_fd();
    // SAFETY: on both supported architectures the kernel's `stat` structure is the same as libc's,
    // and a successful `fstat` fills it.
    unsafe {
        Errno::result(libc::syscall(libc::SYS_fstat, descriptor, metadata.as_mut_ptr()))?;
        Ok(metadata.assume_init())
    }
}

/// Creates two connected Unix sockets that keep message boundaries and can reach nothing else.
pub fn message_socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::empty())?)
}

/// Sends one message on a Unix socket, with `descriptors` attached. If the peer is not reading and
/// the socket is full, the function fails instead of waiting.
pub fn send_with_descriptors(
    socket: impl AsFd,
    message: &[u8],
    descriptors: &[RawFd],
) -> io::Result<()> {
    let rights = [ControlMessage::ScmRights(descriptors)];
    let control: &[ControlMessage] = if descriptors.is_empty() { &[] } else { &rights };
    sendmsg::<()>(
        socket.as_fd().as_raw_fd(),
        &[IoSlice::new(message)],
        control,
        MsgFlags::MSG_DONTWAIT,
        None,
    )?;
    Ok(())
}

/// Receives one message from a Unix socket into `buffer`. Returns the message, and the descriptors
/// (at most four) that were attached to it.
pub fn receive_with_descriptors(
    socket: impl AsFd,
    buffer: &mut [u8],
) -> io::Result<(&[u8], Vec<OwnedFd>)> {
    let mut control = nix::cmsg_space!([RawFd; MAX_DESCRIPTORS_PER_MESSAGE]);
    let mut buffers = [IoSliceMut::new(buffer)];
    let message = recvmsg::<()>(
        socket.as_fd().as_raw_fd(),
        &mut buffers,
        Some(&mut control),
        MsgFlags::empty(),
    )?;
    let mut descriptors = Vec::new();
    for control_message in message.cmsgs()? {
        let ControlMessageOwned::ScmRights(received) = control_message else { continue };
        for descriptor in received {
            // SAFETY: the kernel has just created this descriptor, and nothing else knows it.
            descriptors.push(unsafe { OwnedFd::from_raw_fd(descriptor) });
        }
    }
    let length = message.bytes;
    Ok((&buffer[..length], descriptors))
}
