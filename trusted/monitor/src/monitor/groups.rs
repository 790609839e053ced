//! The callers who are being served. Those with one role and the same variables form a group, with one supervisor and so one copy.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    rc::Rc,
    time::{Duration, Instant},
};

use nix::sys::{
    signal::Signal,
    socket::{SockFlag, SockType},
};
use shop_sql_config::variables::Variables;
use shop_sql_ipc::supervision::CopiesMib;

use super::books::Books;
use crate::{
    callers::{Admission, Credential},
    child::{Child, socket_pair},
    messages::{Assignment, Grounds, Orders, Refusal},
    role::Role,
    team::Team,
};

const MAX_FRONTS_PER_CALLER: usize = 16;
/// A front that has served so many tokens makes way for a new one.
const MAX_CREDENTIALS: usize = 64;
/// A front that is told to end has this long to log its open calls.
const TIME_TO_END: Duration = Duration::from_secs(1);
/// A copy that was ended for lack of memory is not begun again for this long.
const TIME_BEFORE_RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Groups {
    /// The oldest comes first.
    all: Vec<Group>,
    /// The children that were told to end, and when.
    leaving: Vec<(Child, Instant)>,
    /// The copies for which there was no room, and when.
    without_room: Vec<(Rc<Role>, Variables, Instant)>,
}

struct Group {
    role: Rc<Role>,
    variables: Variables,
    supervisor: Child,
    copies_mib: u64,
    fronts: Vec<Front>,
    /// When it last had a front.
    used: Instant,
}

struct Front {
    /// Its channel is open for as long as it takes HTTP requests.
    child: Child,
    admission: Admission,
    /// It ends when any of these is revoked.
    credentials: Vec<Credential>,
    used: Instant,
}

fn unavailable(reason: impl Into<String>) -> Refusal {
    Refusal::new(Grounds::Unavailable, reason)
}

fn not_started(cause: io::Error) -> Refusal {
    unavailable(format!("The caller's processes cannot take the request: {cause}."))
}

impl Groups {
    /// Gives the connection a front of its own.
    pub fn connect(
        &mut self,
        team: &Team,
        books: &mut Books,
        credential: Credential,
        connection: BorrowedFd,
    ) -> Result<(), Refusal> {
        let admission = team.admit(&credential)?;
        self.start_front(team, books, admission, credential, Some(connection))
            .map(|front| front.child.hang_up())
    }

    /// The caller's number, and a socket on which their front takes HTTP requests.
    pub fn request(
        &mut self,
        team: &Team,
        books: &mut Books,
        credential: Credential,
    ) -> Result<(u32, OwnedFd), Refusal> {
        let admission = team.admit(&credential)?;
        let caller = admission.caller.clone();
        let failed = |cause| not_started(cause).of(&caller);
        let (ours, its) = socket_pair(SockType::Stream, SockFlag::SOCK_NONBLOCK).map_err(failed)?;
        let mut fronts = self.all.iter_mut().flat_map(|group| &mut group.fronts);
        if let Some(front) =
            fronts.find(|front| front.child.channel().is_some() && front.admission == admission)
        {
            front.used = Instant::now();
            if !front.credentials.contains(&credential) {
                front.credentials.push(credential.clone());
            }
            if front.credentials.len() > MAX_CREDENTIALS {
                front.child.hang_up();
            }
            match front.child.offer(&(), &[its.as_fd()]) {
                Ok(()) => return Ok((books.number_of(&caller), ours)),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    return Err(failed(cause));
                }
                Err(_) => front.child.hang_up(),
            }
        }
        let front = self.start_front(team, books, admission, credential, None)?;
        front.child.offer(&(), &[its.as_fd()]).map_err(failed)?;
        Ok((books.number_of(&caller), ours))
    }

    fn start_front(
        &mut self,
        team: &Team,
        books: &mut Books,
        admission: Admission,
        credential: Credential,
        connection: Option<BorrowedFd>,
    ) -> Result<&mut Front, Refusal> {
        let Admission { caller, role, variables } = &admission;
        let fronts = || self.all.iter().flat_map(|group| &group.fronts);
        let known =
            self.all.iter().position(|group| (&group.role, &group.variables) == (role, variables));
        if fronts().filter(|front| front.admission.caller == *caller).count()
            >= MAX_FRONTS_PER_CALLER
        {
            return Err(unavailable(format!(
                "The caller has {MAX_FRONTS_PER_CALLER} connections already."
            ))
            .of(caller));
        } else if fronts().count() >= team.limits.callers {
            return Err(
                unavailable("The service has as many callers as limits.callers allows.").of(caller)
            );
        } else if self
            .without_room
            .iter()
            .any(|(own, values, _)| (own, values) == (role, variables))
        {
            return Err(unavailable(
                "The sealed copies take as much memory as limits.copies_mib allows.",
            )
            .of(caller));
        }
        let assignment = || Assignment {
            policy: role.policy.clone(),
            variables: variables.clone(),
            audit_log: team.audit.path.clone(),
        };
        let mut start = || {
            if known.is_none() {
                let supervisor =
                    Child::start(&Orders::Supervisor(assignment()), role.needs_landlock, &[])?;
                let (role, variables) = (Rc::clone(role), variables.clone());
                self.all.push(Group {
                    role,
                    variables,
                    supervisor,
                    copies_mib: 0,
                    fronts: Vec::new(),
                    used: Instant::now(),
                });
            }
            let at = known.unwrap_or(self.all.len() - 1);
            let (to_supervisor, to_front) = socket_pair(SockType::SeqPacket, SockFlag::empty())?;
            self.all[at].supervisor.offer(&(), &[to_front.as_fd()])?;
            let to_clerk = books.socket_for(&admission)?;
            let handed: Vec<_> =
                [to_supervisor.as_fd(), to_clerk.as_fd()].into_iter().chain(connection).collect();
            Ok((at, Child::start(&Orders::Front(assignment()), role.needs_landlock, &handed)?))
        };
        let (at, child) = start().map_err(|cause| not_started(cause).of(caller))?;
        let fronts = &mut self.all[at].fronts;
        fronts.push(Front {
            child,
            admission,
            credentials: vec![credential],
            used: Instant::now(),
        });
        Ok(fronts.last_mut().expect("one has just been added"))
    }

    /// By the group's place.
    pub fn supervisors(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        self.all
            .iter()
            .enumerate()
            .filter_map(|(at, group)| Some((at, group.supervisor.channel()?)))
    }

    pub fn hear_supervisor(&mut self, at: usize) {
        let group = &mut self.all[at];
        match group.supervisor.receive() {
            Ok(CopiesMib(mib)) => group.copies_mib = mib,
            Err(_) => group.supervisor.hang_up(),
        }
    }

    /// Ends the groups whose supervisor has died, and those for whose copy there is no room.
    pub fn trim(&mut self, team: &Team, say: fn(&str)) {
        self.end_groups(|group| group.supervisor.channel().is_none());
        while self.all.iter().map(|group| group.copies_mib).fold(0, u64::saturating_add)
            > team.limits.copies_mib
        {
            // An unused copy goes first. Then the newest does, so that a newcomer never costs the others theirs.
            let with_copies = self.all.iter().enumerate().filter(|(_, group)| group.copies_mib > 0);
            let Some((at, group)) = with_copies.max_by_key(|(_, group)| group.fronts.is_empty())
            else {
                return;
            };
            if !group.fronts.is_empty() {
                say(&format!(
                    "a copy for the role {} was ended, since all copies together passed limits.copies_mib.",
                    group.role.name
                ));
                self.without_room.push((
                    Rc::clone(&group.role),
                    group.variables.clone(),
                    Instant::now(),
                ));
            }
            self.all[at].supervisor.hang_up();
            self.end_groups(|group| group.supervisor.channel().is_none());
        }
    }

    /// Collects the children that have ended, and ends the idle ones.
    pub fn tend(&mut self, team: &Team) {
        let idle = Duration::from_secs(team.limits.idle_seconds);
        for group in &mut self.all {
            if !group.fronts.is_empty() {
                group.used = Instant::now();
            }
            group.fronts.retain_mut(|front| !front.child.has_ended());
            group
                .fronts
                .iter_mut()
                .filter(|front| front.used.elapsed() > idle)
                .for_each(|front| front.child.hang_up());
        }
        self.end_groups(|group| group.fronts.is_empty() && group.used.elapsed() > idle);
        self.without_room.retain(|(.., since)| since.elapsed() < TIME_BEFORE_RETRY);
        self.leaving
            .retain_mut(|(child, since)| !child.has_ended() && since.elapsed() < TIME_TO_END);
    }

    pub fn signal_fronts(&mut self, signal: Signal) {
        self.all
            .iter_mut()
            .flat_map(|group| &mut group.fronts)
            .for_each(|front| front.child.signal(signal));
    }

    /// Ends whoever would not get the same under `team`. `renewed` gives a credential as it stands now.
    pub fn revoke(
        &mut self,
        team: &Team,
        mut renewed: impl FnMut(&Credential) -> Option<Credential>,
    ) {
        for group in &mut self.all {
            let is_revoked = |front: &mut Front| {
                let mut now = front.credentials.iter().map(&mut renewed);
                !now.all(|own| {
                    own.is_some_and(|own| team.admit(&own).as_ref() == Ok(&front.admission))
                })
            };
            self.leaving.extend(
                group.fronts.extract_if(.., is_revoked).map(|front| told_to_end(front.child)),
            );
        }
        self.end_groups(|group| team.roles.get(&group.role.name) != Some(&group.role));
    }

    /// Returns once every front has logged its open calls, or has had its time.
    pub fn end_all(&mut self) {
        self.end_groups(|_| true);
        self.leaving.drain(..).for_each(|(child, since)| child.await_until(since + TIME_TO_END));
    }

    fn end_groups(&mut self, is_over: impl FnMut(&mut Group) -> bool) {
        for group in self.all.extract_if(.., is_over) {
            let fronts = group.fronts.into_iter().map(|front| front.child);
            self.leaving.extend(fronts.chain([group.supervisor]).map(told_to_end));
        }
    }
}

fn told_to_end(mut child: Child) -> (Child, Instant) {
    child.signal(Signal::SIGTERM);
    child.signal(Signal::SIGCONT);
    (child, Instant::now())
}
