//! Closing, passing and inspecting descriptors. Landlock does not cover one that is already open.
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

/// Cleared in each child of `process::spawn`.
pub(crate) static HAS_CLOSED_ALL: AtomicBool = AtomicBool::new(false);

/// Closes every descriptor but these. Values that own a closed one must never be used or dropped,
/// so call it first thing in a program or in a child of `process::spawn`. It fails, and closes
/// nothing, if it is not the process's first such call, or if there are other threads.
pub fn close_all_except(keep: &[RawFd]) -> io::Result<()> {
    threads::check_alone("close inherited descriptors")?;
    if HAS_CLOSED_ALL.swap(true, Relaxed) {
        return Err(io::Error::other(
            "cannot close inherited descriptors twice: those open now have owners",
        ));
    }
    let mut keep: Vec<u32> = keep.iter().map(|&descriptor| descriptor as u32).collect();
    keep.sort_unstable();
    let mut first = 0;
    for kept in keep.into_iter().chain([u32::MAX]) {
        if first < kept {
            // SAFETY: the call takes no memory, and the caller answers for what it closes.
            let closed =
                Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) });
            closed.map_err(|cause| {
                io::Error::other(format!(
                    "cannot close inherited descriptors: {cause}. Use Linux 5.9 or later"
                ))
            })?;
        }
        first = kept.saturating_add(1);
    }
    Ok(())
}

/// Takes ownership of stdin and stdout, which nothing else in the program may then use. Panics the second time.
pub fn take_stdin_and_stdout() -> (OwnedFd, OwnedFd) {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    assert!(!TAKEN.swap(true, Relaxed), "stdin and stdout have an owner already");
    // SAFETY: Rust's runtime opens both before `main`, and never closes them.
    unsafe { (OwnedFd::from_raw_fd(libc::STDIN_FILENO), OwnedFd::from_raw_fd(libc::STDOUT_FILENO)) }
}

/// The real `fstat`. A libc may use `newfstatat` in its place, which can probe any path.
pub fn status(descriptor: impl AsFd) -> io::Result<libc::stat> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: on both supported architectures the kernel's structure is libc's, and success fills it.
    unsafe {
        Errno::result(libc::syscall(
            libc::SYS_fstat,
            descriptor.as_fd().as_raw_fd(),
            status.as_mut_ptr(),
        ))?;
        Ok(status.assume_init())
    }
}

/// Two connected sockets that keep message boundaries and can reach nothing else.
pub fn channel() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::empty())?)
}

/// Fails rather than waits if the peer is not reading.
pub fn send(channel: impl AsFd, message: &[u8], descriptors: &[RawFd]) -> io::Result<()> {
    let rights = [ControlMessage::ScmRights(descriptors)];
    let control = if descriptors.is_empty() { &[][..] } else { &rights };
    sendmsg::<()>(
        channel.as_fd().as_raw_fd(),
        &[IoSlice::new(message)],
        control,
        MsgFlags::MSG_DONTWAIT,
        None,
    )?;
    Ok(())
}

/// One message, and the descriptors (at most four) that came with it.
pub fn receive(channel: impl AsFd, buffer: &mut [u8]) -> io::Result<(&[u8], Vec<OwnedFd>)> {
    let mut control = nix::cmsg_space!([RawFd; 4]);
    let mut parts = [IoSliceMut::new(buffer)];
    let message = recvmsg::<()>(
        channel.as_fd().as_raw_fd(),
        &mut parts,
        Some(&mut control),
        MsgFlags::empty(),
    )?;
    let mut descriptors = Vec::new();
    for part in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(received) = part {
            // SAFETY: the kernel has just created these descriptors, and nothing else knows them.
            descriptors.extend(
                received.into_iter().map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }),
            );
        }
    }
    let length = message.bytes;
    Ok((&buffer[..length], descriptors))
}
