//! The monitor's side of the clerk, which holds the log and the budgets.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::{
        memfd::{MFdFlags, memfd_create},
        socket::{SockFlag, SockType},
    },
};
use serde_json::{Value, json};
use shop_sql_supervisor::{open_key, open_log, open_log_to_read};

use crate::{
    callers::Admission,
    child::{Child, socket_pair},
    messages::{Orders, Refusal, ToClerk},
    team::Team,
};

const REFUSALS_PER_PERIOD: u64 = 20;
const PERIOD: Duration = Duration::from_secs(10);
const TIME_TO_CLOSE: Duration = Duration::from_secs(2);

pub struct Books {
    clerk: Option<Child>,
    /// Each caller's spent bytes. It is kept here so that it outlasts a clerk.
    ledger: OwnedFd,
    ledger_lines: HashMap<String, u32>,
    /// When the period began, and its refusals so far.
    refusals: (Instant, u64),
}

/// For appending, and then for reading if it can be read. Empty if there is no log.
fn open_logs(team: &Team) -> Result<Vec<File>, String> {
    let Some(path) = &team.audit.path else { return Ok(Vec::new()) };
    let log = open_log(path)?;
    let to_read = open_log_to_read(&log, path);
    Ok([log].into_iter().chain(to_read).collect())
}

impl Books {
    pub fn new() -> io::Result<Self> {
        let ledger = memfd_create(c"shop-sql-ledger", MFdFlags::MFD_CLOEXEC)?;
        Ok(Self {
            clerk: None,
            ledger,
            ledger_lines: HashMap::new(),
            refusals: (Instant::now(), 0),
        })
    }

    pub fn has_clerk(&mut self) -> bool {
        self.clerk.as_mut().is_some_and(|clerk| !clerk.has_ended())
    }

    pub fn start_clerk(&mut self, team: &Team) -> Result<(), String> {
        let (logs, key) =
            (open_logs(team)?, team.audit.key_file.as_deref().map(open_key).transpose()?);
        let handed: Vec<_> =
            [self.ledger.as_fd()].into_iter().chain(key.as_ref().map(File::as_fd)).collect();
        let clerk = Child::start(&Orders::Clerk, team.needs_landlock(), &handed);
        self.clerk = Some(clerk.map_err(|cause| format!("cannot start the clerk: {cause}"))?);
        self.go_on_in(&logs, "start", team);
        Ok(())
    }

    pub fn reopen_log(&mut self, event: &str, team: &Team) -> Result<(), String> {
        open_logs(team).map(|logs| self.go_on_in(&logs, event, team))
    }

    /// Every later record goes to this log.
    fn go_on_in(&mut self, logs: &[File], event: &str, team: &Team) {
        let logs: Vec<_> = logs.iter().map(File::as_fd).collect();
        let message =
            ToClerk::Log { bytes_per_caller: team.limits.log_mib.saturating_mul(1 << 20) };
        // A clerk that stayed with a rotated log would lose records.
        self.clerk.take_if(|clerk| clerk.send(&message, &logs).is_err());
        let (version, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
        self.note(
            event,
            None,
            json!({ "version": version, "team": team.path, "team_sha256": team.sha256, "pid": pid }),
        );
    }

    /// A number that stays the caller's for as long as the service runs.
    pub fn number_of(&mut self, caller: &str) -> u32 {
        let next = self.ledger_lines.len() as u32;
        *self.ledger_lines.entry(caller.into()).or_insert(next)
    }

    /// A new front's socket to the clerk.
    pub fn socket_for(
        &mut self,
        Admission { caller, role, .. }: &Admission,
    ) -> io::Result<OwnedFd> {
        let (fronts, clerks) = socket_pair(SockType::Stream, SockFlag::empty())?;
        fcntl(&clerks, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let message = ToClerk::Front {
            caller: caller.clone(),
            role: role.name.clone(),
            ledger_line: self.number_of(caller),
        };
        self.clerk
            .as_ref()
            .ok_or(io::Error::other("the audit log is not open"))?
            .send(&message, &[clerks.as_fd()])?;
        Ok(fronts)
    }

    pub fn note_refusal(&mut self, refusal: &Refusal) {
        self.refusals.1 += 1;
        if self.refusals.1 <= REFUSALS_PER_PERIOD {
            self.note("refusal", refusal.caller.clone(), json!({ "reason": refusal.reason }));
        }
    }

    pub fn tend(&mut self) {
        if self.refusals.0.elapsed() > PERIOD {
            self.end_period();
        }
    }

    fn end_period(&mut self) {
        let (_, count) = std::mem::replace(&mut self.refusals, (Instant::now(), 0));
        if count > REFUSALS_PER_PERIOD {
            let details = json!({ "reason": "There were too many to log each.", "count": count - REFUSALS_PER_PERIOD });
            self.note("refusal", None, details);
        }
    }

    fn note(&self, event: &str, caller: Option<String>, details: Value) {
        if let Some(clerk) = &self.clerk {
            let _ = clerk.offer(
                &ToClerk::Note { event: event.into(), caller, details: details.to_string() },
                &[],
            );
        }
    }

    /// Call once the fronts have ended, so that each of their sessions gets its last record.
    pub fn close(&mut self) {
        self.end_period();
        if let Some(mut clerk) = self.clerk.take() {
            clerk.hang_up();
            clerk.await_until(Instant::now() + TIME_TO_CLOSE);
        }
    }
}
