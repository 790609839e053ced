//! Runs one probe in a fresh process, under one layer of the sandbox or all of them.

use std::{
    io,
    os::fd::AsRawFd,
    path::Path,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use nix::sys::wait::{WaitStatus, waitpid};
use shop_sql_sandbox::{descriptors, files, process, profile::Profile, seccomp};

use super::{
    probes::Probe,
    scene::{Scene, Stage},
};
use crate::sealing;

#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    Landlock,
    Seccomp,
    /// The database is held by a read-only descriptor.
    Descriptor,
    /// The copy is sealed.
    Seal,
    All,
}

impl Layer {
    pub const SINGLE: [(Self, &str); 4] = [
        (Self::Landlock, "landlock"),
        (Self::Seccomp, "seccomp"),
        (Self::Descriptor, "read_only_descriptor"),
        (Self::Seal, "seal"),
    ];
}

/// A layer, and the profile for a given database folder.
pub type Confinement<'a> = (Layer, &'a dyn Fn(&Path) -> Profile);

/// The trial's exit statuses. Any other end counts as a success, as it is after `exec`.
const STOPPED: i32 = 71;
const NOT_TRIED: i32 = 72;

static PROBED_CALL: AtomicI64 = AtomicI64::new(-1);

pub fn succeeds(stage: Stage, probe: &Probe, confinement: Option<Confinement>) -> io::Result<bool> {
    let scene =
        Scene::new(stage, matches!(confinement, Some((Layer::Descriptor | Layer::All, _))))?;
    if let Some((Layer::Seal | Layer::All, _)) = confinement {
        sealing::seal(&scene.copy)?;
    }
    let confinement = confinement.map(|(layer, profile_for)| (layer, profile_for(&scene.folder)));
    let child = process::spawn(c"shop-sql-probe", || {
        let mut arguments = (probe.arguments)(&scene);
        arguments.resize(6, 0);
        let confined = descriptors::close_all_except(
            &[&scene.held, &scene.audit_log, &scene.copy, &scene.socket].map(AsRawFd::as_raw_fd),
        )
        .and_then(|()| {
            confinement.as_ref().map_or(Ok(()), |(layer, profile)| confine(*layer, profile))
        });
        if confined.is_err() {
            return NOT_TRIED;
        }
        PROBED_CALL.store(probe.number, Relaxed);
        let [a, b, c, d, e, f] = arguments[..] else { return NOT_TRIED };
        #[allow(unsafe_code)]
        // SAFETY: each probe's pointers are valid for its call, and the process ends straight after.
        let result = unsafe { libc::syscall(probe.number, a, b, c, d, e, f) };
        process::exit(if result == -1 { STOPPED } else { 0 })
    })?;
    match waitpid(child, None)? {
        WaitStatus::Exited(_, STOPPED) => Ok(false),
        WaitStatus::Exited(_, NOT_TRIED) => {
            Err(io::Error::other(format!("cannot confine a process to try {}", probe.name)))
        }
        _ => Ok(true),
    }
}

fn confine(layer: Layer, profile: &Profile) -> io::Result<()> {
    // A trap on any other call than the probe's proves nothing.
    let on_trap = |number| {
        process::exit(if PROBED_CALL.load(Relaxed) == i64::from(number) {
            STOPPED
        } else {
            NOT_TRIED
        })
    };
    match layer {
        Layer::Landlock => {
            files::restrict_to(&profile.readable_folders(), profile.landlock_required)
        }
        Layer::Seccomp => seccomp::restrict(&profile.syscalls, on_trap),
        Layer::Descriptor | Layer::Seal => Ok(()),
        Layer::All => profile.confine(on_trap).map(drop),
    }
}
