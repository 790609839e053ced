//! The supervisor's loop: starts and ends workers for fronts, and answers workers and sealers. It
//! never waits for a child, and a child that sends anything unexpected is ended.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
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
use shop_sql_config::{Policy, roles::Role};
use shop_sql_ipc::supervision::{CopiesMib, FIRST_SLOT};
use shop_sql_sandbox::{descriptors, profile::Confined};

use crate::{
    child,
    children::Children,
    front::{Front, Outfit},
    provisions::Provisions,
    sealing::Sealing,
};

/// After a signal, the front has this long to log its open calls.
const PARTING_MS: u16 = 300;
/// While a sealer runs, the monitor is told this often how large its copy has grown.
const REPORT_MS: u16 = 50;

/// Whom the supervisor works for.
pub enum Employer {
    /// One front, which is its child. The program ends with it.
    Front { id: Pid, audit_log: Option<File> },
    /// The team's monitor, which sends a channel to each front that it has started.
    Monitor { channel: OwnedFd, reported: CopiesMib },
}

pub struct Supervisor<'a> {
    provisions: Provisions<'a>,
    outfit: Outfit<'a>,
    signals: SignalFd,
    employer: Employer,
    fronts: Vec<Front>,
}

#[derive(Clone, Copy)]
enum Sender {
    Kernel,
    Monitor,
    Front(usize),
    Worker { front: usize, slot: usize },
    Sealer(usize),
}

impl<'a> Supervisor<'a> {
    pub fn new(
        _: Confined,
        policy: &Policy,
        provisions: Provisions<'a>,
        children: &'a Children,
        signals: SignalFd,
        employer: Employer,
    ) -> Self {
        let (profile, key) =
            (Role::Worker.profile(policy, None), provisions.key.map(OwnedFd::as_fd));
        let outfit = Outfit { children, profile, key, slots: policy.limits.workers };
        Self { provisions, outfit, signals, employer, fronts: Vec::new() }
    }

    pub fn add_front(&mut self, channel: OwnedFd) -> io::Result<()> {
        let mut front = Front::new(channel, &self.outfit);
        match front.replace_worker(FIRST_SLOT.into(), &self.outfit) {
            Ok(()) => self.fronts.push(front),
            Err(_) => self.dismiss(front)?,
        }
        Ok(())
    }

    /// Returns the program's exit status. The children die with this process.
    pub fn serve(mut self) -> io::Result<i32> {
        loop {
            for sender in self.wait()? {
                match sender {
                    Sender::Worker { front, slot } => {
                        let worker = self.fronts[front].workers[slot].as_ref();
                        if worker.is_some_and(|worker| self.provisions.answer(worker).is_err()) {
                            self.fronts[front].stop_worker(slot);
                        }
                    }
                    Sender::Sealer(number) => self.provisions.sealings[number].answer_sealer(),
                    Sender::Front(front) => self.answer_front(front)?,
                    Sender::Monitor => match self.next_front()? {
                        Some(channel) => self.add_front(channel)?,
                        None => return Ok(0),
                    },
                    Sender::Kernel => {
                        if let Some(status) = self.handle_signal()? {
                            return Ok(status);
                        }
                    }
                }
            }
        }
    }

    /// Those with something to read. Each comes before those whose requests could replace or renumber it.
    fn wait(&mut self) -> io::Result<Vec<Sender>> {
        let patience = self.report_to_monitor();
        let mut sources = Vec::new();
        for (number, sealing) in self.provisions.sealings.iter().enumerate() {
            sources.extend(sealing.channel().map(|channel| (Sender::Sealer(number), channel)));
        }
        for (number, front) in self.fronts.iter().enumerate().rev() {
            for (slot, worker) in front.workers.iter().enumerate() {
                let sender = Sender::Worker { front: number, slot };
                sources.extend(worker.as_ref().map(|worker| (sender, worker.channel.as_fd())));
            }
            sources.push((Sender::Front(number), front.channel.as_fd()));
        }
        if let Employer::Monitor { channel, .. } = &self.employer {
            sources.push((Sender::Monitor, channel.as_fd()));
        }
        sources.push((Sender::Kernel, self.signals.as_fd()));
        let mut polled: Vec<_> =
            sources.iter().map(|&(_, fd)| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match poll(&mut polled, patience) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let ready = sources.iter().zip(&polled).filter(|(_, fd)| fd.any() != Some(false));
        Ok(ready.map(|(&(sender, _), _)| sender).collect())
    }

    /// Returns how soon the next report is due.
    fn report_to_monitor(&mut self) -> PollTimeout {
        let Employer::Monitor { channel, reported } = &mut self.employer else {
            return PollTimeout::NONE;
        };
        let sealings = &self.provisions.sealings;
        let now =
            CopiesMib(sealings.iter().map(Sealing::bytes_held).sum::<u64>().div_ceil(1 << 20));
        if now != *reported && child::send(channel, &now, &[]).is_ok() {
            *reported = now;
        }
        if sealings.iter().any(Sealing::is_running) { REPORT_MS.into() } else { PollTimeout::NONE }
    }

    /// None once the monitor has hung up.
    fn next_front(&self) -> io::Result<Option<OwnedFd>> {
        let Employer::Monitor { channel, .. } = &self.employer else { return Ok(None) };
        Ok(descriptors::receive(channel, &mut [0; 8])
            .ok()
            .and_then(|(_, mut attached)| attached.pop()))
    }

    fn answer_front(&mut self, number: usize) -> io::Result<()> {
        let audit_log = match &self.employer {
            Employer::Front { audit_log, .. } => audit_log.as_ref(),
            Employer::Monitor { .. } => None,
        };
        if self.fronts[number].answer(&self.outfit, audit_log).is_err() {
            let front = self.fronts.remove(number);
            self.dismiss(front)?;
        }
        Ok(())
    }

    /// Ends its workers. A child that has hung up is on its way out, and keeps its own exit status. Any other is killed.
    fn dismiss(&self, front: Front) -> io::Result<()> {
        if let Employer::Front { id, .. } = self.employer
            && !front.hangs_up_within(0)?
        {
            kill(id, Signal::SIGKILL)?;
            let _ = write(
                io::stderr(),
                b"shop-sql-mcp: the front broke the supervisor's protocol, and was ended\n",
            );
        }
        Ok(())
    }

    /// The exit status, if it is time to end.
    fn handle_signal(&mut self) -> io::Result<Option<i32>> {
        let Some(info) = self.signals.read_signal()? else { return Ok(None) };
        let signal = info.ssi_signo as i32;
        if signal != libc::SIGCHLD {
            if let (Employer::Front { id, .. }, [front]) = (&self.employer, &self.fronts[..]) {
                kill(*id, Signal::SIGTERM)?;
                front.hangs_up_within(PARTING_MS)?;
            }
            return Ok(Some(128 + signal));
        }
        loop {
            let (ended, status) = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(ended, status)) => (ended, status),
                Ok(WaitStatus::Signaled(ended, signal, _)) => (ended, 128 + signal as i32),
                Ok(_) | Err(Errno::ECHILD) => return Ok(None),
                Err(errno) => return Err(errno.into()),
            };
            if matches!(self.employer, Employer::Front { id, .. } if id == ended) {
                return Ok(Some(status));
            }
            for slot in self.fronts.iter_mut().flat_map(|front| &mut front.workers) {
                slot.take_if(|worker| worker.id == ended);
            }
            for sealing in &mut self.provisions.sealings {
                sealing.collected(ended);
            }
        }
    }
}
