//! The monitor's loop: it learns who is calling, from the kernel or from a token, and joins them to a front of their own.

mod books;
mod groups;
mod listeners;
mod signatures;

use std::{
    collections::HashMap,
    io::{self, Write},
    net::TcpListener,
    os::fd::AsFd,
    path::Path,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::Signal,
        signalfd::SignalFd,
        socket::{getsockopt, sockopt::PeerCredentials},
    },
};
use shop_sql_sandbox::process;
use shop_sql_supervisor::open_log;

use self::{books::Books, groups::Groups, listeners::Socket, signatures::Signatures};
use crate::{
    accounts::Account,
    callers::{Credential, hash_of},
    child::Child,
    messages::{FromHttp, Grounds, LEASE, Orders, Refusal, ToHttp, Verdict},
    team::Team,
};

/// A helper that has died is replaced at the next tick, which keeps one that always dies from spinning.
const TICK_MS: u16 = 200;

struct Monitor {
    team: Team,
    socket: Option<Socket>,
    port: Option<TcpListener>,
    http: Option<Child>,
    signatures: Signatures,
    books: Books,
    groups: Groups,
    /// By uid. A reload empties it.
    accounts: HashMap<u32, Account>,
    say: fn(&str),
    last_complaint: Option<String>,
}

#[derive(Clone, Copy)]
enum Sender {
    Supervisor(usize),
    Kernel,
    Checker,
    Http,
    Socket,
}

/// Serves until SIGTERM or SIGINT. `say` tells the operator.
pub fn serve(file: &Path, say: fn(&str)) -> Result<(), String> {
    let prepare = || -> io::Result<_> {
        // Its memory holds tokens.
        prctl::set_dumpable(false)?;
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        process::expect_children()?;
        Ok((
            process::take_signals(&[
                Signal::SIGCHLD,
                Signal::SIGTERM,
                Signal::SIGINT,
                Signal::SIGHUP,
            ])?,
            Books::new()?,
        ))
    };
    let (signals, mut books) = prepare().map_err(|cause| cause.to_string())?;
    let team = load(file, None)?;
    let socket = team.socket.as_deref().map(Socket::bind).transpose()?;
    let port = team.http.as_ref().map(|(address, _)| listeners::bind_port(*address)).transpose()?;
    books.start_clerk(&team)?;
    let places = team.socket.iter().map(|path| path.display().to_string());
    let places: Vec<String> =
        places.chain(team.http.iter().map(|(_, door)| door.url.clone())).collect();
    say(&format!("serving {}", places.join(" and ")));
    let (http, signatures, groups, accounts, last_complaint) = Default::default();
    let mut monitor = Monitor {
        team,
        socket,
        port,
        http,
        signatures,
        books,
        groups,
        accounts,
        say,
        last_complaint,
    };
    monitor.run(&signals);
    (monitor.socket, monitor.port) = (None, None);
    monitor.groups.end_all();
    monitor.books.close();
    Ok(())
}

fn load(file: &Path, earlier: Option<&Team>) -> Result<Team, String> {
    let team = Team::load(file, earlier)?;
    match &team.exposures()?[..] {
        [] => Ok(team),
        all => Err(format!(
            "a caller could get round their role. Change these files' owners or modes:\n{}",
            all.join("\n")
        )),
    }
}

impl Monitor {
    fn run(&mut self, signals: &SignalFd) {
        let mut next_tick = Instant::now();
        loop {
            if next_tick <= Instant::now() {
                next_tick = Instant::now() + Duration::from_millis(TICK_MS.into());
                self.tend();
            }
            for sender in self.wait(signals) {
                match sender {
                    Sender::Supervisor(at) => self.groups.hear_supervisor(at),
                    Sender::Checker => self.hear_checker(),
                    Sender::Http => self.hear_http(),
                    Sender::Socket => self.accept(),
                    Sender::Kernel => {
                        match signals
                            .read_signal()
                            .ok()
                            .flatten()
                            .and_then(|info| Signal::try_from(info.ssi_signo as i32).ok())
                        {
                            Some(Signal::SIGTERM | Signal::SIGINT) => return,
                            Some(Signal::SIGHUP) => self.reload(),
                            _ => self.groups.tend(&self.team),
                        }
                        // The others' channels may have been replaced.
                        break;
                    }
                }
            }
            self.groups.trim(&self.team, self.say);
            if self.signatures.gives_up() {
                self.hear_checker();
            }
            self.signatures.ask(&self.team);
        }
    }

    /// Those with something to read. A reload comes before any caller.
    fn wait(&self, signals: &SignalFd) -> Vec<Sender> {
        let mut sources: Vec<_> = self
            .groups
            .supervisors()
            .map(|(at, channel)| (Sender::Supervisor(at), channel))
            .collect();
        sources.push((Sender::Kernel, signals.as_fd()));
        sources.extend(self.signatures.channel().map(|channel| (Sender::Checker, channel)));
        sources
            .extend(self.socket.as_ref().map(|socket| (Sender::Socket, socket.listener.as_fd())));
        sources.extend(
            self.http.as_ref().and_then(Child::channel).map(|channel| (Sender::Http, channel)),
        );
        let mut polled: Vec<_> =
            sources.iter().map(|&(_, fd)| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = poll(&mut polled, TICK_MS);
        sources
            .iter()
            .zip(&polled)
            .filter(|(_, fd)| fd.any() != Some(false))
            .map(|(&(sender, _), _)| sender)
            .collect()
    }

    fn tend(&mut self) {
        self.groups.tend(&self.team);
        self.books.tend();
        let complaint = self.replace_helpers().err();
        complaint
            .iter()
            .filter(|_| complaint != self.last_complaint)
            .for_each(|cause| (self.say)(cause));
        self.last_complaint = complaint;
    }

    fn replace_helpers(&mut self) -> Result<(), String> {
        if let (None, Some(port), Some((_, door))) = (&self.http, &self.port, &self.team.http) {
            // A new process numbers its requests anew, so it must get no verdict that was meant for the old one.
            self.signatures = Signatures::default();
            let started = Child::start(
                &Orders::Http(door.clone()),
                self.team.needs_landlock(),
                &[port.as_fd()],
            );
            self.http =
                Some(started.map_err(|cause| format!("cannot start the HTTP process: {cause}"))?);
        }
        if !self.books.has_clerk() {
            // Their sockets lead to the old one.
            self.groups.revoke(&self.team, |_| None);
            self.books.start_clerk(&self.team)?;
        }
        Ok(())
    }

    fn hear_http(&mut self) {
        match self.http.as_ref().map(Child::receive) {
            Some(Ok(FromHttp::TurnedAway(fault))) => self.books.note_refusal(&fault.refusal()),
            Some(Ok(FromHttp::Gone { number })) => self.signatures.withdraw(number),
            Some(Ok(FromHttp::Token { number, token })) => {
                let hash = hash_of(&token);
                let credential =
                    self.signatures.remembered(&hash).unwrap_or(Credential::Token(hash));
                let is_unknown =
                    credential.name().is_none() && self.team.admit(&credential).is_err();
                if !is_unknown || self.team.issuer.is_none() {
                    self.give_verdict(number, Ok(credential));
                } else if let Err(refusal) = self.signatures.enqueue(number, token) {
                    self.give_verdict(number, Err(refusal));
                }
            }
            _ => self.http = None,
        }
    }

    fn hear_checker(&mut self) {
        if let Some((number, credential)) = self.signatures.answer() {
            self.give_verdict(number, credential);
        }
    }

    fn give_verdict(&mut self, number: u64, credential: Result<Credential, Refusal>) {
        let is_leased = credential.as_ref().is_ok_and(|own| own.is_good_for(LEASE));
        let (caller, socket) = match credential
            .and_then(|own| self.groups.request(&self.team, &mut self.books, own))
        {
            Ok((caller, socket)) => (Ok(caller), Some(socket)),
            Err(refusal) => {
                self.books.note_refusal(&refusal);
                (Err(refusal), None)
            }
        };
        let attached = Vec::from_iter(socket.as_ref().map(AsFd::as_fd));
        self.http.take_if(|http| {
            http.send(&ToHttp::Verdict(Verdict { number, caller, is_leased }), &attached).is_err()
        });
    }

    fn accept(&mut self) {
        let Some(Ok((mut connection, _))) =
            self.socket.as_ref().map(|socket| socket.listener.accept())
        else {
            return;
        };
        let uid = getsockopt(&connection, PeerCredentials)
            .map(|peer| peer.uid())
            .map_err(|cause| cause.to_string());
        let account = uid.and_then(|uid| account_of(&mut self.accounts, uid));
        let served = account.map_err(|cause| Refusal::new(Grounds::Unavailable, cause)).and_then(
            |account| {
                self.groups.connect(
                    &self.team,
                    &mut self.books,
                    Credential::User(account),
                    connection.as_fd(),
                )
            },
        );
        if let Err(refusal) = served {
            self.books.note_refusal(&refusal);
            // A new socket has room for one line, so this never waits.
            let _ = writeln!(
                connection,
                "{} is refused. {}",
                refusal.caller.unwrap_or("The caller".into()),
                refusal.reason
            );
        }
    }

    fn reload(&mut self) {
        self.http.take_if(|http| http.send(&ToHttp::EndLeases, &[]).is_err());
        // Loading takes a moment, in which no call may start under the old rules.
        self.groups.signal_fronts(Signal::SIGSTOP);
        let outcome = self.take_new_files();
        self.groups.signal_fronts(Signal::SIGCONT);
        // Also under the old files, since the signal may mean that the log has been rotated.
        let reopened = self
            .books
            .reopen_log(if outcome.is_ok() { "reload" } else { "failed_reload" }, &self.team);
        self.tend();
        (self.say)(&match (outcome, reopened) {
            (Ok(()), Ok(())) => format!("reloaded {}", self.team.path.display()),
            (Err(cause), _) => format!("the reload changed nothing. {cause}"),
            (_, Err(cause)) => format!("the reload kept the old log. {cause}"),
        });
    }

    /// Everything that can fail comes before the first change.
    fn take_new_files(&mut self) -> Result<(), String> {
        let (old, new) = (&self.team, load(&self.team.path, Some(&self.team))?);
        let address = |team: &Team| team.http.as_ref().map(|(address, _)| *address);
        new.audit.path.as_deref().map(open_log).transpose()?;
        let socket = (new.socket != old.socket)
            .then(|| new.socket.as_deref().map(Socket::bind).transpose())
            .transpose()?;
        let port = (address(&new) != address(old))
            .then(|| address(&new).map(listeners::bind_port).transpose())
            .transpose()?;

        let has_other_keys = new.issuer != old.issuer;
        let has_other_books = (new.audit.path.is_some(), new.audit_key_stamp)
            != (old.audit.path.is_some(), old.audit_key_stamp);
        self.http.take_if(|_| new.http != old.http);
        socket.into_iter().for_each(|socket| self.socket = socket);
        port.into_iter().for_each(|port| self.port = port);
        self.team = new;
        if has_other_keys {
            self.signatures.forget();
        }
        self.accounts.clear();
        self.groups.revoke(&self.team, |credential| match credential {
            Credential::User(old) => {
                account_of(&mut self.accounts, old.uid).ok().map(Credential::User)
            }
            Credential::Signed(_) if has_other_keys => None,
            other => Some(other.clone()),
        });
        if has_other_books {
            self.groups.end_all();
            self.books.close();
        }
        Ok(())
    }
}

fn account_of(known: &mut HashMap<u32, Account>, uid: u32) -> Result<Account, String> {
    if let Some(account) = known.get(&uid) {
        return Ok(account.clone());
    }
    let nameless = Account { name: uid.to_string(), uid, groups: Vec::new() };
    Ok(known
        .entry(uid)
        .insert_entry(Account::find(&nameless.name)?.unwrap_or(nameless))
        .get()
        .clone())
}
