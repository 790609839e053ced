//! What a process says when a forbidden call or a failed allocation ends it. It works in a signal
//! handler and without a heap.

use std::{fs::File, io::Write, sync::OnceLock};

use shop_sql_ipc::{
    frame,
    supervision::{Addressed, SealingFault, WorkerRequest},
};
use shop_sql_messages::call::Reply;

#[derive(Clone, Copy)]
pub enum Listener {
    /// It listens to a worker.
    Front(&'static File),
    /// It listens to a sealer.
    Supervisor(&'static File),
}

static LISTENER: OnceLock<Listener> = OnceLock::new();

pub fn send_to(listener: Listener) {
    LISTENER.get_or_init(|| listener);
}

pub fn have_a_listener() -> bool {
    LISTENER.get().is_some()
}

pub fn out_of_memory() {
    say(&Reply::OutOfMemory, SealingFault::OutOfMemory);
}

pub fn blocked_syscall(number: i32) {
    say(&Reply::BlockedSyscall(number), SealingFault::BlockedSyscall(number));
}

fn say(reply: &Reply, fault: SealingFault) {
    let mut buffer = [0; 32];
    let (mut channel, frame) = match LISTENER.get() {
        Some(&Listener::Front(pipe)) => (pipe, frame::encode_small(reply, &mut buffer)),
        Some(&Listener::Supervisor(channel)) => (
            channel,
            frame::encode_small(
                &Addressed { request: WorkerRequest::Finished(Err(fault)), database: 0 },
                &mut buffer,
            ),
        ),
        None => return,
    };
    // If this fails, the listener sees the channel close and reports a death without its cause.
    let _ = channel.write_all(frame);
}
