//! The supervisor's loop: it waits until a descriptor has input, and handles one event from each.
//!
//! | Input from | The supervisor then |
//! |---|---|
//! | A sealer | Opens a file for it, or seals what it has written (`sealing/`) |
//! | A worker | Gives it a database's file or a sealed copy (`provisions.rs`) |
//! | A front | Starts or kills a worker for it (`front.rs`), or creates or closes an export (`exports.rs`) |
//! | The team's monitor | Begins to serve another front |
//! | The kernel | Reaps the children that have ended, or ends the program |
//!
//! Between events it starts the background runs that keep sealed copies warm (`sealing/`).
//!
//! The supervisor never blocks on a child while it serves. A child that sends anything unexpected,
//! or does not take its reply, is killed.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{Signal, kill},
        signalfd::SignalFd,
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, write},
};
use shop_sql_config::{Policy, roles::ProcessRole};
use shop_sql_ipc::supervision::{FIRST_WORKER_SLOT, SealedCopiesMib};
use shop_sql_sandbox::{descriptors, profile::Confined};

use crate::{
    child,
    children::ChildMainFunctions,
    exports::ExportFolder,
    front::{ServedFront, WorkerSpawnConfig},
    provisions::WorkerResources,
    sealing::SealedCopyManager,
};

/// How long the front has to log its open calls, after a signal has told the program to end.
const FRONT_SHUTDOWN_GRACE_MS: u16 = 300;
/// How often the team's monitor is told the size of the sealed copies, while a sealer is running.
const COPY_SIZE_REPORT_INTERVAL: Duration = Duration::from_millis(50);
/// What a shell adds to a signal's number to get the exit status of a process that the signal
/// ended.
const SIGNAL_EXIT_STATUS_BASE: i32 = 128;
/// The size of the buffer for the monitor's message that brings a new front's channel. Only the
/// attached descriptor matters, and the message's bytes are ignored.
const MONITOR_MESSAGE_BUFFER_BYTES: usize = 8;

/// Whether the supervisor serves one front of its own, or the fronts of the team service.
pub enum SupervisorMode {
    /// The supervisor serves one front, which is its child. The program ends when that front does.
    SingleFront {
        /// The process id of the supervisor's one front.
        front_pid: Pid,
        /// The audit log, open for reading, so that the supervisor can tell the front how it ends.
        audit_log_to_read: Option<File>,
        /// The folder in which the front may have files created, if exports are on.
        exports: Option<ExportFolder>,
    },
    /// The supervisor serves the fronts that the team's monitor starts.
    Team {
        /// The socket to the team service's main process, the monitor. For each new caller's MCP
        /// process (a front), the monitor passes over it a socket that leads to that process.
        monitor: OwnedFd,
        /// The size of the sealed copies that was last reported to the team's monitor.
        last_report: SealedCopiesMib,
    },
}

/// The state of the confined supervisor process, which answers its fronts, workers and sealers.
pub struct Supervisor<'a> {
    /// The databases, the key and the sealed copies that workers may be given.
    worker_resources: WorkerResources<'a>,
    /// What every new worker is started with.
    worker_spawn_config: WorkerSpawnConfig<'a>,
    /// The descriptor from which the supervisor reads its signals.
    signals: SignalFd,
    /// Whether the supervisor serves one front of its own, or the fronts of the team service.
    mode: SupervisorMode,
    /// The fronts that the supervisor serves, each with its workers.
    fronts: Vec<ServedFront>,
}

/// Who is at the other end of a descriptor that the supervisor polls.
#[derive(Clone, Copy)]
enum InputSource {
    /// The kernel, which delivers the supervisor's signals on a descriptor.
    Signals,
    /// The team's monitor, which sends a channel to each new front.
    Monitor,
    /// The front with this index in the supervisor's list of fronts.
    Front { front_index: usize },
    /// The worker in one slot of the front with this index.
    Worker { front_index: usize, slot: usize },
    /// The sealer of the database with this number.
    Sealer { database_number: usize },
}

/// Whether the supervisor's loop goes on after it has handled an event.
enum LoopControl {
    /// The supervisor goes on serving.
    KeepServing,
    /// The program ends with this exit status.
    Exit(i32),
}

impl<'a> Supervisor<'a> {
    /// Makes a supervisor that has no front yet. The caller must prove that the process is
    /// confined.
    pub fn new(
        _: Confined,
        policy: &Policy,
        worker_resources: WorkerResources<'a>,
        children: &'a ChildMainFunctions,
        signals: SignalFd,
        mode: SupervisorMode,
    ) -> Self {
        let worker_spawn_config = WorkerSpawnConfig {
            worker_main: children.worker,
            profile: ProcessRole::Worker.sandbox_profile(policy, None),
            pseudonym_key: worker_resources.pseudonym_key.map(OwnedFd::as_fd),
            slots_per_front: policy.limits.workers,
        };
        Self { worker_resources, worker_spawn_config, signals, mode, fronts: Vec::new() }
    }

    /// Begins to serve the front at the other end of `channel`, and starts its first worker.
    pub fn add_front(&mut self, channel: OwnedFd) -> io::Result<()> {
        let mut front = ServedFront::new(channel, self.worker_spawn_config.slots_per_front);
        let outcome = front.replace_worker(FIRST_WORKER_SLOT.into(), &self.worker_spawn_config);
        match outcome {
            Ok(()) => self.fronts.push(front),
            Err(_) => self.disconnect_front(front)?,
        }
        Ok(())
    }

    /// Handles requests and signals until the program must end, and returns the program's exit
    /// status. The supervisor's children die when this process does.
    pub fn serve(mut self) -> io::Result<i32> {
        let outcome = self.handle_input_until_exit();
        self.discard_unfinished_exports();
        outcome
    }

    /// Empties the file of each export that the front has not finished. The front is ended first,
    /// so that it cannot write to a file after that.
    fn discard_unfinished_exports(&mut self) {
        let SupervisorMode::SingleFront { front_pid, exports: Some(exports), .. } = &mut self.mode
        else {
            return;
        };
        if !exports.has_unfinished_files() {
            return;
        }
        // A front that has been reaped gives an error here, so a reused process id is not killed.
        let front_status = waitpid(*front_pid, Some(WaitPidFlag::WNOHANG));
        if front_status == Ok(WaitStatus::StillAlive) {
            let _ = kill(*front_pid, Signal::SIGKILL);
            let _ = waitpid(*front_pid, None);
        }
        exports.discard_unfinished_files();
    }

    /// Handles requests and signals until one ends the program, and returns the exit status.
    fn handle_input_until_exit(&mut self) -> io::Result<i32> {
        loop {
            self.report_copy_size_to_monitor();
            let until_next_look = self.keep_copies_warm();
            let timeout =
                [until_next_look, self.time_until_next_report()].into_iter().flatten().min();
            let ready_sources = self.wait_for_input(timeout)?;
            for source in ready_sources {
                let control = self.handle_input(source)?;
                if let LoopControl::Exit(status) = control {
                    return Ok(status);
                }
            }
        }
    }

    /// Reads and handles one request or signal, from a source that has input.
    fn handle_input(&mut self, source: InputSource) -> io::Result<LoopControl> {
        match source {
            InputSource::Sealer { database_number } => {
                self.worker_resources.copy_managers[database_number].answer_sealer();
            }
            InputSource::Worker { front_index, slot } => self.answer_worker(front_index, slot),
            InputSource::Front { front_index } => self.answer_front(front_index)?,
            InputSource::Monitor => return self.accept_front_from_monitor(),
            InputSource::Signals => return self.handle_signal(),
        }
        Ok(LoopControl::KeepServing)
    }

    /// Starts every background run that is due. Returns the time until this must be done again, if
    /// any sealed copy is waiting for that.
    fn keep_copies_warm(&mut self) -> Option<Duration> {
        let managers = &mut self.worker_resources.copy_managers;
        let now = Instant::now();
        let warm_copies = managers.iter().filter(|manager| manager.is_warm_at(now)).count() as u32;
        let mut next_looks = Vec::new();
        for manager in managers {
            next_looks.extend(manager.keep_copy_warm(now, warm_copies));
        }
        Some(next_looks.into_iter().min()? - now)
    }

    /// Waits until a source has input or has hung up, or any `timeout` has passed. Returns the
    /// sources that are ready, in the order in which they must be handled.
    fn wait_for_input(&self, timeout: Option<Duration>) -> io::Result<Vec<InputSource>> {
        let sources = self.input_sources();
        let mut polled: Vec<PollFd> =
            sources.iter().map(|&(_, channel)| PollFd::new(channel, PollFlags::POLLIN)).collect();
        // The time is rounded up, since a wait that ended early would be followed by a busy loop.
        let timeout_ms =
            timeout.map(|time| u16::try_from(time.as_millis() + 1).unwrap_or(u16::MAX));
        let outcome = poll(&mut polled, PollTimeout::from(timeout_ms));
        match outcome {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let mut ready_sources = Vec::new();
        for (&(source, _), descriptor) in sources.iter().zip(&polled) {
            // `any` returns `None` for an event that the nix crate does not know, which counts too.
            let has_event = descriptor.any().unwrap_or(true);
            if has_event {
                ready_sources.push(source);
            }
        }
        Ok(ready_sources)
    }

    /// Lists every descriptor that the supervisor polls, with who is at its other end.
    ///
    /// Each source comes before those whose input could replace or renumber it. A worker's request
    /// can replace a sealer, a front's request can replace its workers, and removing a front
    /// renumbers the fronts after it.
    fn input_sources(&self) -> Vec<(InputSource, BorrowedFd<'_>)> {
        let mut sources = Vec::new();
        for (database_number, manager) in self.worker_resources.copy_managers.iter().enumerate() {
            if let Some(channel) = manager.sealer_channel() {
                sources.push((InputSource::Sealer { database_number }, channel));
            }
        }
        for (front_index, front) in self.fronts.iter().enumerate().rev() {
            for (slot, worker) in front.workers.iter().enumerate() {
                if let Some(worker) = worker {
                    let source = InputSource::Worker { front_index, slot };
                    sources.push((source, worker.channel.as_fd()));
                }
            }
            sources.push((InputSource::Front { front_index }, front.channel.as_fd()));
        }
        if let SupervisorMode::Team { monitor, .. } = &self.mode {
            sources.push((InputSource::Monitor, monitor.as_fd()));
        }
        sources.push((InputSource::Signals, self.signals.as_fd()));
        sources
    }

    /// In the team service, tells the monitor how much memory the sealed copies take, if that has
    /// changed since the last report. A report that cannot be sent is tried again the next time.
    fn report_copy_size_to_monitor(&mut self) {
        let SupervisorMode::Team { monitor, last_report } = &mut self.mode else { return };
        let managers = &self.worker_resources.copy_managers;
        let bytes: u64 = managers.iter().map(SealedCopyManager::total_copy_bytes).sum();
        let report = SealedCopiesMib(bytes.div_ceil(1 << 20));
        if report == *last_report {
            return;
        }
        let sent = child::send_message(monitor, &report, &[]);
        if sent.is_ok() {
            *last_report = report;
        }
    }

    /// How long the supervisor may wait for input before it must report to the team's monitor
    /// again. There is a limit only in the team service, and only while a copy is growing.
    fn time_until_next_report(&self) -> Option<Duration> {
        let has_monitor = matches!(self.mode, SupervisorMode::Team { .. });
        let managers = &self.worker_resources.copy_managers;
        if has_monitor && managers.iter().any(SealedCopyManager::has_run_in_progress) {
            return Some(COPY_SIZE_REPORT_INTERVAL);
        }
        None
    }

    /// Answers one request from a worker, and kills the worker if it has broken the protocol.
    fn answer_worker(&mut self, front_index: usize, slot: usize) {
        let front = &mut self.fronts[front_index];
        let Some(worker) = &front.workers[slot] else { return };
        let outcome = self.worker_resources.answer_worker(worker);
        if outcome.is_err() {
            front.kill_worker(slot);
        }
    }

    /// Answers one request from a front. The supervisor stops serving a front that has hung up or
    /// has broken the protocol.
    fn answer_front(&mut self, front_index: usize) -> io::Result<()> {
        let (audit_log, exports) = match &mut self.mode {
            SupervisorMode::SingleFront { audit_log_to_read, exports, .. } => {
                (audit_log_to_read.as_ref(), exports.as_mut())
            }
            SupervisorMode::Team { .. } => (None, None),
        };
        let outcome =
            self.fronts[front_index].answer_request(&self.worker_spawn_config, audit_log, exports);
        if outcome.is_err() {
            let front = self.fronts.remove(front_index);
            self.disconnect_front(front)?;
        }
        Ok(())
    }

    /// Stops serving a front: dropping `front` closes its channel and kills its workers.
    ///
    /// If the front is the supervisor's own child, it is killed too, unless it has hung up. A front
    /// that has hung up is ending by itself, and keeps its own exit status.
    fn disconnect_front(&self, front: ServedFront) -> io::Result<()> {
        let SupervisorMode::SingleFront { front_pid, .. } = self.mode else { return Ok(()) };
        let has_hung_up = front.wait_for_hang_up(0)?;
        if !has_hung_up {
            kill(front_pid, Signal::SIGKILL)?;
            let _ = write(
                io::stderr(),
                b"shop-sql-mcp: the front broke the supervisor's protocol, and was ended\n",
            );
        }
        Ok(())
    }

    /// Receives a new front's channel from the team's monitor, and begins to serve that front. If
    /// no channel comes, the monitor has hung up, and the program ends.
    fn accept_front_from_monitor(&mut self) -> io::Result<LoopControl> {
        let SupervisorMode::Team { monitor, .. } = &self.mode else {
            return Ok(LoopControl::Exit(0));
        };
        let mut buffer = [0; MONITOR_MESSAGE_BUFFER_BYTES];
        let received = descriptors::receive_with_descriptors(monitor, &mut buffer);
        let channel = received.ok().and_then(|(_, attached)| attached.into_iter().last());
        let Some(channel) = channel else { return Ok(LoopControl::Exit(0)) };
        self.add_front(channel)?;
        Ok(LoopControl::KeepServing)
    }

    /// Reads one signal. On `SIGCHLD` the supervisor reaps its ended children, and on any other
    /// signal the program ends.
    fn handle_signal(&mut self) -> io::Result<LoopControl> {
        let pending = self.signals.read_signal()?;
        let Some(info) = pending else { return Ok(LoopControl::KeepServing) };
        let signal = info.ssi_signo as i32;
        if signal == libc::SIGCHLD {
            return self.reap_ended_children();
        }
        self.ask_own_front_to_end()?;
        Ok(LoopControl::Exit(SIGNAL_EXIT_STATUS_BASE + signal))
    }

    /// If the supervisor serves a front of its own, sends it `SIGTERM`, and waits a short while so
    /// that the front can log its open calls.
    fn ask_own_front_to_end(&self) -> io::Result<()> {
        let SupervisorMode::SingleFront { front_pid, .. } = self.mode else { return Ok(()) };
        let [front] = &self.fronts[..] else { return Ok(()) };
        kill(front_pid, Signal::SIGTERM)?;
        front.wait_for_hang_up(FRONT_SHUTDOWN_GRACE_MS)?;
        Ok(())
    }

    /// Reaps every child that has ended, and forgets its process id, which the kernel may then give
    /// to another process. If the supervisor's own front has ended, the program ends with the
    /// front's exit status.
    fn reap_ended_children(&mut self) -> io::Result<LoopControl> {
        loop {
            let outcome = waitpid(None, Some(WaitPidFlag::WNOHANG));
            let (pid, exit_status) = match outcome {
                Ok(WaitStatus::Exited(pid, status)) => (pid, status),
                Ok(WaitStatus::Signaled(pid, signal, _)) => {
                    (pid, SIGNAL_EXIT_STATUS_BASE + signal as i32)
                }
                Ok(_) | Err(Errno::ECHILD) => return Ok(LoopControl::KeepServing),
                Err(errno) => return Err(errno.into()),
            };
            if let SupervisorMode::SingleFront { front_pid, .. } = self.mode
                && front_pid == pid
            {
                return Ok(LoopControl::Exit(exit_status));
            }
            for front in &mut self.fronts {
                front.forget_reaped_worker(pid);
            }
            for manager in &mut self.worker_resources.copy_managers {
                manager.note_reaped_child(pid);
            }
        }
    }
}
