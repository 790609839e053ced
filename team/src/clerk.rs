//! The clerk: the one process that holds the team's audit log, its key and the budgets. The socket that a record
//! comes on says whose it is, so no front can write under another's name.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    os::{fd::OwnedFd, unix::fs::FileExt},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use shop_sql_front::{
    audit::{Chain, FRONTS_KEYS, LogFile, Session},
    output::{SUCCESS, diagnostics::note, io_cause},
    start,
};
use shop_sql_ipc::{frame, frame::MAX_FRAME_BYTES};
use shop_sql_messages::json::is_one_line;
use shop_sql_monitor::messages::{MAX_MESSAGE_BYTES, ToClerk};
use shop_sql_sandbox::{process, profile::Profile};
use shop_sql_supervisor::{StartError, ends_midline};
use tokio::task::JoinSet;

use super::link::Link;

const SECONDS_PER_DAY: u64 = 24 * 3600;

/// Front to clerk.
#[derive(Serialize, Deserialize)]
pub enum Errand {
    Record { event: String, details: String },
    Spend(u64),
}

/// The caller's total of this UTC day, in bytes of replies or of records.
type Done = Result<u64, String>;

/// A front's socket to the clerk. Each errand blocks until it is done.
pub struct ClerkLink(pub File);

impl ClerkLink {
    pub fn ask(&self, errand: &Errand) -> io::Result<u64> {
        (&self.0).write_all(&frame::encode(errand))?;
        frame::read::<Done>(&self.0, MAX_FRAME_BYTES)?.map_err(io::Error::other)
    }
}

struct Desk {
    log: Mutex<Option<LogFile>>,
    chain: Chain,
    /// Each caller has a line for their replies and one for their records. A line holds a day, and the bytes spent on it.
    ledger: File,
    log_bytes_per_caller: AtomicU64,
}

pub fn run(profile: &Profile, monitor: OwnedFd, handed: Vec<OwnedFd>) -> Result<i32, StartError> {
    let runtime = start::event_loop()?;
    let _inside = runtime.enter();
    let monitor = Link::to_monitor(monitor)?;
    process::survive_full_files()?;
    start::confine(profile)?;
    let mut files = handed.into_iter().map(File::from);
    let ledger = files.next().expect("the monitor hands it over");
    let desk = Desk {
        log: Mutex::default(),
        chain: Chain::new(files.next().as_ref())?,
        ledger,
        log_bytes_per_caller: 0.into(),
    };
    let served = runtime.block_on(Arc::new(desk).serve(&monitor));
    process::exit(served.map_or_else(
        |cause| shop_sql_front::output::cannot_start(&cause.to_string()),
        |()| SUCCESS,
    ))
}

impl Desk {
    async fn serve(self: Arc<Self>, monitor: &Link) -> io::Result<()> {
        let (mut own, mut fronts) = (Session::of_team(None, None)?, JoinSet::new());
        let mut buffer = vec![0; MAX_MESSAGE_BYTES];
        while let Some((message, attached)) = monitor.message(&mut buffer).await {
            let mut attached = attached.into_iter();
            match message {
                ToClerk::Log { bytes_per_caller } => {
                    self.log_bytes_per_caller.store(bytes_per_caller, Relaxed);
                    let (log, to_read) =
                        (attached.next().map(File::from), attached.next().map(File::from));
                    let finds_half_a_line =
                        Box::new(move || Ok(to_read.as_ref().is_some_and(ends_midline)));
                    *self.log() = log.map(|log| LogFile::new(log, finds_half_a_line));
                }
                ToClerk::Front { caller, role, ledger_line } => {
                    let Some(Ok(link)) = attached.next().map(Link::new) else { continue };
                    let session = Session::of_team(Some(&caller), Some(&role))?;
                    fronts.spawn(Arc::clone(&self).attend(link, session, ledger_line));
                    while fronts.try_join_next().is_some() {}
                }
                ToClerk::Note { event, caller, details } => {
                    own.stamp_as(caller.as_deref(), None);
                    self.append_or_complain(&mut own, &event, &details);
                }
            }
        }
        fronts.join_all().await;
        own.stamp_as(None, None);
        self.append_or_complain(&mut own, "stop", "{}");
        Ok(())
    }

    /// Until the front hangs up, or sends what is no errand.
    async fn attend(self: Arc<Self>, front: Link, mut session: Session, ledger_line: u32) {
        while let Ok(errand) = front.frame(MAX_FRAME_BYTES).await {
            let done = match errand {
                Errand::Spend(bytes) => self.spend(2 * ledger_line, bytes),
                Errand::Record { event, details }
                    if is_a_fronts_record(&session, &event, &details) =>
                {
                    self.append_within_share(&mut session, 2 * ledger_line + 1, &event, &details)
                }
                Errand::Record { .. } => break,
            };
            let done: Done = done.map_err(|cause| io_cause(&cause));
            if front.send(&done).await.is_err() {
                break;
            }
        }
        if session.has_started() {
            self.append_or_complain(&mut session, "stop", "{}");
        }
    }

    fn spend(&self, line: u32, bytes: u64) -> io::Result<u64> {
        let today = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / SECONDS_PER_DAY;
        spend_on(today, &self.ledger, line, bytes)
    }

    /// A full disk would stop every caller. The record that passes the share is still written.
    fn append_within_share(
        &self,
        session: &mut Session,
        line: u32,
        event: &str,
        details: &str,
    ) -> io::Result<u64> {
        if self.spend(line, 0)? > self.log_bytes_per_caller.load(Relaxed) {
            return Err(io::Error::other(
                "this caller's records of today have passed the team's limits.log_mib",
            ));
        }
        self.spend(line, self.append(session, event, details)? as u64)
    }

    fn append(&self, session: &mut Session, event: &str, details: &str) -> io::Result<usize> {
        self.log().as_mut().map_or(Ok(0), |log| log.append(&self.chain, session, event, details))
    }

    fn append_or_complain(&self, session: &mut Session, event: &str, details: &str) {
        if let Err(cause) = self.append(session, event, details) {
            note(&format!("cannot write the audit log's {event} record: {}", io_cause(&cause)));
        }
    }

    fn log(&self) -> MutexGuard<'_, Option<LogFile>> {
        self.log.lock().expect("nothing panics while it is held")
    }
}

fn spend_on(today: u64, ledger: &File, line: u32, bytes: u64) -> io::Result<u64> {
    let mut numbers = [[0; 8]; 2];
    let place = u64::from(line) * size_of_val(&numbers) as u64;
    ledger.read_at(numbers.as_flattened_mut(), place)?;
    let [day, spent] = numbers.map(u64::from_le_bytes);
    let total = if day == today { spent.saturating_add(bytes) } else { bytes };
    ledger.write_all_at([today, total].map(u64::to_le_bytes).as_flattened(), place).map(|()| total)
}

/// Anything else could add a line, or a second `caller`.
fn is_a_fronts_record(session: &Session, event: &str, details: &str) -> bool {
    let is_allowed = |key: &String| FRONTS_KEYS.split(' ').any(|allowed| allowed == key);
    event == if session.has_started() { "call" } else { "start" }
        && is_one_line(details)
        && details.trim_ascii() == details
        && serde_json::from_str::<BTreeMap<String, IgnoredAny>>(details)
            .is_ok_and(|all| all.keys().all(is_allowed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_front_cannot_write_a_name_a_second_line_or_another_event() {
        let session = Session::of_team(Some("token:a"), Some("r")).unwrap();
        assert!(is_a_fronts_record(&session, "start", r#"{"variables":{"caller":1}}"#));
        for (event, details) in [
            ("start", r#"{"caller":"token:b"}"#),
            ("start", r#"{"\u0063aller":"token:b"}"#),
            ("start", r#"{"Role":"admin"}"#),
            ("start", "{\"tool\":\n1}"),
            ("start", r#"{"tool":1},"caller":{}"#),
            ("start", " {}"),
            ("start", "[]"),
            ("call", "{}"),
            ("refusal", "{}"),
        ] {
            assert!(!is_a_fronts_record(&session, event, details), "{event} {details}");
        }
    }

    #[test]
    fn each_caller_has_a_total_for_each_day() {
        let ledger = tempfile::tempfile().unwrap();
        let spent = [(7, 3, 10), (7, 0, 1), (7, 3, 5), (7, 3, u64::MAX), (8, 3, 2)]
            .map(|(day, line, bytes)| spend_on(day, &ledger, line, bytes).unwrap());
        assert_eq!(spent, [10, 1, 15, u64::MAX, 2]);
    }
}
