//! The supervisors and the fronts that serve the team's callers.
//!
//! A *group* is the callers who have one role and the same values for its variables. They may see
//! exactly the same data, so they share one supervisor, and with it one sealed copy.
//!
//! Each connection to the Unix socket gets a front of its own. All HTTP requests with one admission
//! share a front, to which the monitor sends a new socket for each token that it accepts.
//!
//! | A front is | while | It exits |
//! |---|---|---|
//! | open | the monitor's channel to it is open. Only a front for HTTP stays so | |
//! | finishing | that channel is closed, and it still has a connection or requests | when those end |
//! | terminating | it has been sent SIGTERM, after a revocation or at shutdown | within `EXIT_TIMEOUT`, or is killed |
//!
//! A group starts with its first front. It ends when it has had no front for `limits.idle_seconds`,
//! when its supervisor dies, when its role changes, when there is no memory for its copy, when
//! its tenant's folder appears, or when its last front makes way for another caller.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use nix::sys::{
    resource::{Resource, getrlimit},
    signal::Signal,
    socket::{SockFlag, SockType},
};
use shop_sql_config::variables::VariableValues;
use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_ipc::team::CallerRefusal;

use super::clerk_client::ClerkClient;
use crate::{
    callers::{Admission, Credential},
    child::{MonitorChild, unix_socket_pair},
    child_init::{ChildKind, PolicyAssignment},
    role::TeamRole,
    team_config::{RoleState, TeamConfig},
};

/// The most front processes that one caller may have at once.
const MAX_FRONTS_PER_CALLER: usize = 16;
/// The most fronts of one caller that take HTTP requests at once. Tokens with different labels need
/// different fronts, and those of a caller's earlier tokens must not use up the caller's limit.
const MAX_OPEN_FRONTS_PER_CALLER: usize = 4;
/// The most different tokens that one front serves. The next token gets a new front, which keeps
/// the monitor's list of each front's credentials short.
const MAX_CREDENTIALS_PER_FRONT: usize = 64;
/// How long a child has after SIGTERM before the monitor kills it. A front uses the time to log its
/// open calls.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a group's callers are refused after the group was ended for lack of memory for its
/// copy.
const RETRY_DELAY_AFTER_EVICTION: Duration = Duration::from_secs(10);

/// Why a client has not got a front. Each reason has the refusal that the client gets if it cannot
/// wait.
pub enum NotServed {
    /// The client is refused.
    Refused(CallerRefusal),
    /// The answer depends on a look-up or a trial that has not ended.
    NotYet(CallerRefusal),
    /// The service has as many fronts as `limits.callers` allows.
    NoRoom(CallerRefusal),
}

impl From<CallerRefusal> for NotServed {
    fn from(refusal: CallerRefusal) -> Self {
        Self::Refused(refusal)
    }
}

/// All the supervisors and fronts that the monitor has started for callers.
#[derive(Default)]
pub struct CallerGroups {
    /// The groups that are being served, oldest first.
    running_groups: Vec<CallerGroup>,
    /// The supervisors and fronts that have been sent SIGTERM, and have not been seen to exit yet.
    terminating: Vec<TerminatingChild>,
    /// The groups that were ended lately because their sealed copies took too much memory.
    evicted: Vec<EvictedGroup>,
}

/// What the callers of one group have in common: a role, and values for its policy's variables.
struct CallerGroupKey {
    role: Rc<TeamRole>,
    variables: VariableValues,
}

/// The processes that serve the callers who have one role and the same variables.
pub struct CallerGroup {
    /// The role and the variables that the group's callers share.
    key: CallerGroupKey,
    /// The group's supervisor, which starts the workers and holds the sealed copies.
    pub supervisor: MonitorChild,
    /// The memory, in MiB, that the group's sealed copies take, as its supervisor last reported.
    pub copies_mib: u64,
    /// The front processes of the group's callers.
    fronts: Vec<CallerFront>,
    /// The tenant's folders that were missing when the supervisor fixed its sandbox. Only a new
    /// supervisor can read them.
    missing_folders: Vec<PathBuf>,
    /// The last time at which the group was seen to have a front.
    last_used_at: Instant,
}

/// A front process that serves one caller, as the monitor holds it.
struct CallerFront {
    /// The front process. Its channel stays open for as long as the front takes new HTTP requests.
    process: MonitorChild,
    /// The caller's name, role and variables, which never change during the front's life.
    admission: Admission,
    /// The number that identifies the caller to the HTTP process, or `None` for a Unix connection.
    http_caller_id: Option<u32>,
    /// Every credential that has been let through to this front. The monitor ends the front when
    /// any of them is revoked.
    credentials: Vec<Credential>,
    /// When the front was started, or was last sent a socket for HTTP requests.
    last_used_at: Instant,
}

/// A child process that has been sent SIGTERM.
struct TerminatingChild {
    process: MonitorChild,
    /// The time at which the monitor kills the process, if it has not exited by then.
    kill_at: Instant,
}

/// A group of callers that was ended because all sealed copies together took too much memory.
struct EvictedGroup {
    /// The role and the variables of the ended group.
    key: CallerGroupKey,
    /// When the group was ended.
    evicted_at: Instant,
}

/// A socket on which a caller's front takes HTTP requests, for the monitor to give to the HTTP
/// process.
pub struct SocketToFront {
    /// The number that identifies the front's caller.
    pub caller_id: u32,
    /// The HTTP process's end of the socket.
    pub socket: OwnedFd,
}

impl CallerGroupKey {
    /// Returns whether a caller with this admission belongs to the group.
    fn includes(&self, admission: &Admission) -> bool {
        self.role == admission.role && self.variables == admission.variables
    }
}

impl TerminatingChild {
    /// Sends a child SIGTERM.
    fn terminate(mut process: MonitorChild) -> Self {
        process.send_signal(Signal::SIGTERM);
        Self { process, kill_at: Instant::now() + EXIT_TIMEOUT }
    }
}

/// Makes the refusal for a caller whose supervisor or front could not be started or reached.
fn refusal_for_process_error(error: io::Error, caller_name: &str) -> CallerRefusal {
    CallerRefusal::unavailable(format!("The caller's processes cannot take the request: {error}."))
        .with_caller_name(caller_name)
}

/// Returns how many callers fit in the monitor's limit on open descriptors. The monitor keeps a
/// channel to each front and each supervisor, and needs more to start a child and to reload.
fn callers_within_descriptor_limit() -> usize {
    const RESERVED: usize = 40;
    const PER_CALLER: usize = 3;
    let Ok((limit, _hard_limit)) = getrlimit(Resource::RLIMIT_NOFILE) else { return usize::MAX };
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    (limit.saturating_sub(RESERVED) / PER_CALLER).max(1)
}

/// Returns the policy and the variables for the supervisor and the front of an admitted caller.
fn policy_assignment_for(team: &TeamConfig, admission: &Admission) -> PolicyAssignment {
    PolicyAssignment {
        policy: admission.role.policy.clone(),
        variables: admission.variables.clone(),
        audit_log: team.audit.path.clone(),
    }
}

impl CallerGroups {
    /// Starts a front that serves one connection to the Unix socket, if the team file admits the
    /// connection's user.
    pub fn serve_unix_connection(
        &mut self,
        team: &TeamConfig,
        clerk: &mut ClerkClient,
        credential: Credential,
        connection: BorrowedFd,
    ) -> Result<(), NotServed> {
        let admission = team.admit_credential(&credential)?;
        let front = self.start_front(team, clerk, admission, credential, Some(connection))?;
        // A front with a Unix connection takes no HTTP requests, so it needs no channel to the
        // monitor.
        front.process.close_channel();
        Ok(())
    }

    /// Returns a new socket to the front that serves the HTTP requests of `credential`'s holder, if
    /// the team file admits the holder. A front is started if the caller has none that takes
    /// requests.
    pub fn open_socket_to_http_front(
        &mut self,
        team: &TeamConfig,
        clerk: &mut ClerkClient,
        credential: Credential,
    ) -> Result<SocketToFront, NotServed> {
        let admission = team.admit_credential(&credential)?;
        let caller_name = admission.caller_name.clone();
        let to_refusal = |error| refusal_for_process_error(error, &caller_name);
        let (http_end, front_end) =
            unix_socket_pair(SockType::Stream, SockFlag::SOCK_NONBLOCK).map_err(to_refusal)?;

        let was_taken = self
            .send_socket_to_open_front(&admission, &credential, &front_end)
            .map_err(to_refusal)?;
        if !was_taken {
            self.close_stale_fronts_of(&caller_name);
            let front = self.start_front(team, clerk, admission, credential, None)?;
            front.process.try_send(&(), &[front_end.as_fd()]).map_err(to_refusal)?;
        }
        Ok(SocketToFront { caller_id: clerk.id_of_caller(&caller_name), socket: http_end })
    }

    /// Lets a caller's least recently used fronts finish, to leave room for one more open front.
    fn close_stale_fronts_of(&mut self, caller_name: &str) {
        let mut open_fronts: Vec<&mut CallerFront> = self
            .fronts_mut()
            .filter(|front| front.process.channel().is_some())
            .filter(|front| front.admission.caller_name == caller_name)
            .collect();
        open_fronts.sort_by_key(|front| front.last_used_at);
        for front in open_fronts.into_iter().rev().skip(MAX_OPEN_FRONTS_PER_CALLER - 1) {
            front.process.close_channel();
        }
    }

    /// Sends `socket` to a running front that takes HTTP requests under this admission. Returns
    /// whether such a front has taken the socket. Fails if the front is there and its channel is
    /// full.
    fn send_socket_to_open_front(
        &mut self,
        admission: &Admission,
        credential: &Credential,
        socket: &OwnedFd,
    ) -> io::Result<bool> {
        let open_front = self
            .fronts_mut()
            .find(|front| front.process.channel().is_some() && front.admission == *admission);
        let Some(front) = open_front else { return Ok(false) };
        front.last_used_at = Instant::now();
        if !front.credentials.contains(credential) {
            front.credentials.push(credential.clone());
        }
        if front.credentials.len() > MAX_CREDENTIALS_PER_FRONT {
            front.process.close_channel();
            return Ok(false);
        }
        let sent = front.process.try_send(&(), &[socket.as_fd()]);
        match sent {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(error),
            Err(_) => {
                front.process.close_channel();
                Ok(false)
            }
        }
    }

    /// Starts a front for an admitted caller, within the service's limits. The front serves
    /// `connection`, or HTTP requests if there is no connection.
    fn start_front(
        &mut self,
        team: &TeamConfig,
        clerk: &mut ClerkClient,
        admission: Admission,
        credential: Credential,
        connection: Option<BorrowedFd>,
    ) -> Result<&mut CallerFront, NotServed> {
        let caller_name = &admission.caller_name;
        self.check_limits_allow_new_front(&admission)
            .map_err(|reason| CallerRefusal::unavailable(reason).with_caller_name(caller_name))?;
        let unavailable = |reason| CallerRefusal::unavailable(reason).with_caller_name(caller_name);
        if team.role_states.get(&admission.role.name) != Some(&RoleState::Up) {
            return Err(NotServed::NotYet(unavailable("The role's policy is still being tested.")));
        }
        if self.fronts().count() >= team.limits.callers {
            let reason = "The service has as many callers as limits.callers allows.";
            return Err(NotServed::NoRoom(unavailable(reason)));
        }
        if self.fronts().count() >= callers_within_descriptor_limit() {
            let reason = "The service has as many callers as its limit on open files allows.";
            return Err(NotServed::NoRoom(unavailable(reason)));
        }
        let http_caller_id = connection.is_none().then(|| clerk.id_of_caller(caller_name));
        let to_refusal = |error| refusal_for_process_error(error, caller_name);
        let group = self.find_or_start_group(team, &admission).map_err(to_refusal)?;
        let process =
            group.start_front_process(team, clerk, &admission, connection).map_err(to_refusal)?;
        group.fronts.push(CallerFront {
            process,
            admission,
            http_caller_id,
            credentials: vec![credential],
            last_used_at: Instant::now(),
        });
        Ok(group.fronts.last_mut().expect("one has just been added"))
    }

    /// Fails, with a sentence for the caller, if another front would pass a limit of the service.
    fn check_limits_allow_new_front(&self, admission: &Admission) -> Result<(), String> {
        let fronts_of_caller = self
            .fronts()
            .filter(|front| front.admission.caller_name == admission.caller_name)
            .count();
        if fronts_of_caller >= MAX_FRONTS_PER_CALLER {
            return Err(format!("The caller has {MAX_FRONTS_PER_CALLER} connections already."));
        }
        if self.evicted.iter().any(|group| group.key.includes(admission)) {
            return Err("The sealed copies take as much memory as limits.copies_mib allows.".into());
        }
        Ok(())
    }

    /// Returns the group that an admitted caller belongs to. If that group is not running, starts
    /// its supervisor first.
    fn find_or_start_group(
        &mut self,
        team: &TeamConfig,
        admission: &Admission,
    ) -> io::Result<&mut CallerGroup> {
        if let Some(index) =
            self.running_groups.iter().position(|group| group.key.includes(admission))
        {
            return Ok(&mut self.running_groups[index]);
        }
        let kind = ChildKind::Supervisor(policy_assignment_for(team, admission));
        let missing_folders = admission.role.missing_tenant_folders(&admission.variables);
        let supervisor = MonitorChild::start(&kind, admission.role.landlock, &[])?;
        self.running_groups.push(CallerGroup {
            key: CallerGroupKey {
                role: Rc::clone(&admission.role),
                variables: admission.variables.clone(),
            },
            supervisor,
            copies_mib: 0,
            fronts: Vec::new(),
            missing_folders,
            last_used_at: Instant::now(),
        });
        Ok(self.running_groups.last_mut().expect("one has just been added"))
    }

    /// Returns how many fronts are running.
    pub fn front_count(&self) -> usize {
        self.fronts().count()
    }

    /// Iterates over the fronts of all running groups.
    fn fronts(&self) -> impl Iterator<Item = &CallerFront> {
        self.running_groups.iter().flat_map(|group| &group.fronts)
    }

    /// Iterates over the fronts of all running groups, and lets the caller change them.
    fn fronts_mut(&mut self) -> impl Iterator<Item = &mut CallerFront> {
        self.running_groups.iter_mut().flat_map(|group| &mut group.fronts)
    }

    /// Lists the open channel of each group's supervisor, together with the group's index.
    pub fn supervisor_channels(&self) -> Vec<(usize, BorrowedFd<'_>)> {
        let mut channels = Vec::new();
        for (group_index, group) in self.running_groups.iter().enumerate() {
            if let Some(channel) = group.supervisor.channel() {
                channels.push((group_index, channel));
            }
        }
        channels
    }

    /// Returns the running group with this index, as `supervisor_channels` has given it.
    pub fn group_mut(&mut self, group_index: usize) -> &mut CallerGroup {
        &mut self.running_groups[group_index]
    }

    /// Ends each group whose supervisor has died, or has had its channel closed by the monitor.
    pub fn end_groups_without_supervisor(&mut self) {
        self.end_groups_where(|group| group.supervisor.channel().is_none());
    }

    /// Ends groups until all sealed copies together fit in `limits.copies_mib`.
    pub fn enforce_copy_memory_limit(&mut self, team: &TeamConfig) {
        while self.total_copies_mib() > team.limits.copies_mib {
            let Some(index) = self.choose_group_to_evict() else { return };
            let group = &mut self.running_groups[index];
            if !group.fronts.is_empty() {
                print_message_without_blocking(&format!(
                    "a copy for the role {} was ended, since all copies together passed limits.copies_mib.",
                    group.key.role.name
                ));
                let key = CallerGroupKey {
                    role: Rc::clone(&group.key.role),
                    variables: group.key.variables.clone(),
                };
                self.evicted.push(EvictedGroup { key, evicted_at: Instant::now() });
            }
            group.supervisor.close_channel();
            self.end_groups_without_supervisor();
        }
    }

    /// Returns the memory, in MiB, that the sealed copies of all groups take together.
    pub fn total_copies_mib(&self) -> u64 {
        self.running_groups.iter().map(|group| group.copies_mib).fold(0, u64::saturating_add)
    }

    /// Returns the index of the group whose sealed copy should be dropped to free memory. A group
    /// without callers goes first. Otherwise the newest goes, so that a newcomer never costs the
    /// other groups their copies.
    fn choose_group_to_evict(&self) -> Option<usize> {
        let newest_unused = self
            .running_groups
            .iter()
            .rposition(|group| group.copies_mib > 0 && group.fronts.is_empty());
        let newest = self.running_groups.iter().rposition(|group| group.copies_mib > 0);
        newest_unused.or(newest)
    }

    /// Forgets the children that have exited, ends the idle fronts and groups and the groups whose
    /// tenant's folder has appeared, and kills the children that have outlived their SIGTERM.
    pub fn remove_exited_and_idle(&mut self, team: &TeamConfig) {
        let idle_limit = Duration::from_secs(team.limits.idle_seconds);
        for group in &mut self.running_groups {
            if !group.fronts.is_empty() {
                group.last_used_at = Instant::now();
            }
            group.fronts.retain_mut(|front| !front.process.has_exited());
            for front in &mut group.fronts {
                if front.last_used_at.elapsed() > idle_limit {
                    front.process.close_channel();
                }
            }
        }
        self.end_groups_where(|group| {
            group.fronts.is_empty() && group.last_used_at.elapsed() > idle_limit
        });
        self.end_groups_where(|group| group.missing_folders.iter().any(|folder| folder.is_dir()));
        self.evicted.retain(|group| group.evicted_at.elapsed() < RETRY_DELAY_AFTER_EVICTION);
        // Dropping a child from the list kills the child if it is still running.
        self.terminating
            .retain_mut(|child| !child.process.has_exited() && Instant::now() < child.kill_at);
    }

    /// Lists the user ids of the callers who are connected to the Unix socket, each once.
    pub fn connected_uids(&self) -> Vec<u32> {
        let mut uids = Vec::new();
        for credential in self.fronts().flat_map(|front| &front.credentials) {
            if let Credential::User(user) = credential
                && !uids.contains(&user.uid)
            {
                uids.push(user.uid);
            }
        }
        uids
    }

    /// Ends the HTTP front that has been idle longest, and its group if that has no other front.
    /// Returns whether there was one. A front is idle if its caller is not among `busy_caller_ids`,
    /// and it has got no request since the monitor asked for that list, at `asked_at`.
    pub fn end_longest_idle_front(&mut self, busy_caller_ids: &[u32], asked_at: Instant) -> bool {
        let mut idle_fronts = Vec::new();
        for (group_index, group) in self.running_groups.iter().enumerate() {
            for (front_index, front) in group.fronts.iter().enumerate() {
                let Some(caller_id) = front.http_caller_id else { continue };
                if front.last_used_at < asked_at && !busy_caller_ids.contains(&caller_id) {
                    idle_fronts.push((front.last_used_at, group_index, front_index));
                }
            }
        }
        let Some((_, group_index, front_index)) = idle_fronts.into_iter().min() else {
            return false;
        };
        let front = self.running_groups[group_index].fronts.remove(front_index);
        self.terminating.push(TerminatingChild::terminate(front.process));
        if self.running_groups[group_index].fronts.is_empty() {
            let group = self.running_groups.remove(group_index);
            self.terminating.push(TerminatingChild::terminate(group.supervisor));
        }
        true
    }

    /// Ends each front whose caller would not get the same admission under `team`, and each group
    /// whose role has changed. `refresh_credential` returns a credential as it stands at present,
    /// such as a user with their present groups, or `None` if the credential is void.
    pub fn end_revoked_callers(
        &mut self,
        team: &TeamConfig,
        mut refresh_credential: impl FnMut(&Credential) -> Option<Credential>,
    ) {
        for group in &mut self.running_groups {
            let fronts = std::mem::take(&mut group.fronts);
            for front in fronts {
                let is_still_admitted = front.is_still_admitted(team, &mut refresh_credential);
                if is_still_admitted {
                    group.fronts.push(front);
                } else {
                    self.terminating.push(TerminatingChild::terminate(front.process));
                }
            }
        }
        self.end_groups_where(|group| {
            let name = &group.key.role.name;
            team.roles.get(name) != Some(&group.key.role) || !team.is_role_up(name)
        });
    }

    /// Ends every group. Returns once each front has logged its open calls and exited, or has been
    /// killed after `EXIT_TIMEOUT`.
    pub fn end_all_and_wait(&mut self) {
        self.end_groups_where(|_| true);
        for child in self.terminating.drain(..) {
            child.process.wait_or_kill(child.kill_at);
        }
    }

    /// Sends SIGTERM to the fronts and the supervisor of each group for which `should_end` is true,
    /// and takes those groups out of the list of running ones.
    fn end_groups_where(&mut self, should_end: impl Fn(&CallerGroup) -> bool) {
        for group in self.running_groups.extract_if(.., |group| should_end(group)) {
            for front in group.fronts {
                self.terminating.push(TerminatingChild::terminate(front.process));
            }
            self.terminating.push(TerminatingChild::terminate(group.supervisor));
        }
    }
}

impl CallerGroup {
    /// Starts a front process with a channel to this group's supervisor, a socket to the clerk, and
    /// the caller's `connection` if there is one.
    fn start_front_process(
        &self,
        team: &TeamConfig,
        clerk: &mut ClerkClient,
        admission: &Admission,
        connection: Option<BorrowedFd>,
    ) -> io::Result<MonitorChild> {
        let (front_end, supervisor_end) = unix_socket_pair(SockType::SeqPacket, SockFlag::empty())?;
        self.supervisor.try_send(&(), &[supervisor_end.as_fd()])?;
        let clerk_socket = clerk.open_socket_for_front(admission)?;
        let mut handed = vec![front_end.as_fd(), clerk_socket.as_fd()];
        if let Some(connection) = connection {
            handed.push(connection);
        }
        let kind = ChildKind::Front(policy_assignment_for(team, admission));
        MonitorChild::start(&kind, admission.role.landlock, &handed)
    }
}

impl CallerFront {
    /// Returns whether this MCP process may go on serving its caller under the team file `team`.
    /// Every credential that has reached the process must get the same admission as before, once
    /// `refresh_credential` has brought the credential up to date.
    fn is_still_admitted(
        &self,
        team: &TeamConfig,
        refresh_credential: &mut impl FnMut(&Credential) -> Option<Credential>,
    ) -> bool {
        for credential in &self.credentials {
            let Some(refreshed) = refresh_credential(credential) else { return false };
            let Ok(admission) = team.admit_credential(&refreshed) else { return false };
            if admission != self.admission {
                return false;
            }
        }
        true
    }
}
