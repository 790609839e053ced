//! The monitor's look-ups of Unix users and groups. Each runs on a thread of its own, since a
//! directory on the network can take any time to answer. The threads share nothing with the monitor.

use std::{
    collections::HashMap,
    thread::{self, JoinHandle},
};

use crate::accounts::{AccountDirectory, AccountNames, UnixAccount};

/// The most connecting users who are looked up at once. Others wait for their turn.
const MAX_PEER_LOOK_UPS: usize = 16;

/// The look-ups that are under way, and the accounts of the users who have connected.
#[derive(Default)]
pub struct NameService {
    /// The accounts of the users who have connected since the last reload, by user id.
    peers: HashMap<u32, UnixAccount>,
    /// The look-ups of connecting users, by user id.
    peer_look_ups: HashMap<u32, Background<Result<UnixAccount, String>>>,
    /// The users whose look-up has just failed.
    failed_peers: HashMap<u32, String>,
    /// The look-up of the team file's users and groups.
    refresh: Option<Background<RefreshedAccounts>>,
}

/// The team file's users and groups, and the connected users, as the system now gives them.
pub struct RefreshedAccounts {
    /// The users and the groups that the team file names.
    pub directory: AccountDirectory,
    /// The account of each user who was connected, or why it could not be looked up.
    pub peers: HashMap<u32, Result<UnixAccount, String>>,
}

/// Work on another thread, or `None` if no thread could be started.
struct Background<T>(Option<JoinHandle<T>>);

impl<T: Send + 'static> Background<T> {
    fn start(work: impl FnOnce() -> T + Send + 'static) -> Self {
        Self(thread::Builder::new().spawn(work).ok())
    }

    fn is_finished(&self) -> bool {
        self.0.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn into_result(self) -> Option<T> {
        self.0?.join().ok()
    }
}

impl NameService {
    /// Starts to look up the team file's `names` and the `connected_uids` again, in place of any
    /// such look-up that is under way. Each user who connects from now on is looked up afresh.
    pub fn start_refresh(&mut self, names: AccountNames, connected_uids: Vec<u32>) {
        let refresh = Background::start(move || RefreshedAccounts {
            directory: AccountDirectory::look_up(&names),
            peers: connected_uids.into_iter().map(|uid| (uid, UnixAccount::of_uid(uid))).collect(),
        });
        *self = Self { refresh: Some(refresh), ..Self::default() };
    }

    /// Returns whether the team file's users and groups are being looked up.
    pub fn is_refreshing(&self) -> bool {
        self.refresh.is_some()
    }

    /// Returns the result of `start_refresh` once, when it is ready.
    pub fn take_refreshed(&mut self) -> Option<RefreshedAccounts> {
        self.refresh.take_if(|refresh| refresh.is_finished())?.into_result()
    }

    /// Takes in the look-ups of connecting users that have ended. A failure is kept only until the
    /// next call, so that a later connection gets a new look-up.
    pub fn collect_peers(&mut self) {
        self.failed_peers.clear();
        for (uid, look_up) in self.peer_look_ups.extract_if(|_, look_up| look_up.is_finished()) {
            match look_up.into_result().unwrap_or(Err("no thread could be started".into())) {
                Ok(account) => drop(self.peers.insert(uid, account)),
                Err(cause) => drop(self.failed_peers.insert(uid, cause)),
            }
        }
    }

    /// Returns the account of a connecting user, or why it cannot be looked up. Returns `None`, and
    /// starts a look-up, if the answer is not known yet.
    pub fn account_of_peer(&mut self, uid: u32) -> Option<Result<UnixAccount, String>> {
        if let Some(account) = self.peers.get(&uid) {
            return Some(Ok(account.clone()));
        }
        if let Some(cause) = self.failed_peers.get(&uid) {
            return Some(Err(cause.clone()));
        }
        if self.peer_look_ups.len() < MAX_PEER_LOOK_UPS {
            let start = || Background::start(move || UnixAccount::of_uid(uid));
            self.peer_look_ups.entry(uid).or_insert_with(start);
        }
        None
    }
}
