//! Notices a change of the issuer's keys, and works out which keys to trust from then on.
//!
//! The file is read by its path once a second, so it makes no difference whether it was rewritten,
//! renamed into place, or reached through a symlink that has changed. Each look runs on a thread of
//! its own, since it may wait for a disk or a child. The thread changes nothing.
//!
//! | The file has changed, and | The trusted keys become |
//! |---|---|
//! | a Unix caller could write or replace it | none |
//! | it is missing or is not a key set | the old keys |
//! | the Unix callers cannot be looked up | those of the old keys that it still has |
//! | all is well | its keys |

use std::{
    path::Path,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use shop_sql_console::diagnostics::print_message_without_blocking;

use crate::{
    accounts::UnixAccount, file_access::user_can_write, oauth::OAuthConfig, team_config::TeamConfig,
};

/// The time from the start of one look at the file of keys to the start of the next.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// The monitor's watch on the file of the issuer's keys.
#[derive(Default)]
pub struct KeyWatch {
    /// The look that is under way, if there is one.
    look: Option<Look>,
    /// When the last look started.
    last_started_at: Option<Instant>,
    /// What the last look had to say. A lasting fault is printed only once.
    last_message: Option<String>,
}

/// One look at the file of keys. Its thread returns `None` if the file has not changed.
struct Look {
    /// The configuration that was in force when the look started.
    based_on: OAuthConfig,
    thread: JoinHandle<Option<Finding>>,
}

/// What follows from a changed file of keys.
struct Finding {
    /// The configuration to use from now on.
    config: OAuthConfig,
    /// What the operator is told.
    message: String,
}

/// The Unix users whom the team file admits, as they were last looked up.
struct UnixCallers {
    users: Vec<UnixAccount>,
    /// Why some of them could not be looked up, if that is so.
    failed_look_up: Option<String>,
}

impl KeyWatch {
    /// Collects a finished look, or starts the next when it is due, and never waits. Returns the
    /// configuration that must replace the team's, if the trusted keys have changed.
    pub fn poll(&mut self, team: &TeamConfig) -> Option<OAuthConfig> {
        let current = team.oauth.as_ref()?;
        if self.look.is_none() {
            self.start_look_if_due(current, team);
        }
        let look = self.look.take_if(|look| look.thread.is_finished())?;
        if look.based_on != *current {
            // A reload has overtaken the look.
            return None;
        }
        let Ok(Some(Finding { config, message })) = look.thread.join() else {
            self.last_message = None;
            return None;
        };
        let has_changed = config != *current;
        if has_changed || self.last_message.as_ref() != Some(&message) {
            print_message_without_blocking(&message);
        }
        self.last_message = Some(message);
        has_changed.then_some(config)
    }

    fn start_look_if_due(&mut self, current: &OAuthConfig, team: &TeamConfig) {
        if self.last_started_at.is_some_and(|start| start.elapsed() < LOOK_INTERVAL) {
            return;
        }
        self.last_started_at = Some(Instant::now());
        let callers = UnixCallers::of_team(team);
        let config = current.clone();
        let spawned = thread::Builder::new().spawn(move || look_at_keys(config, &callers));
        self.look = spawned.ok().map(|thread| Look { based_on: current.clone(), thread });
    }
}

/// Reads the file of keys, and decides by the table above. A file that was not taken whole counts as
/// changed at the next look too, so mending it or its permissions is enough.
fn look_at_keys(mut config: OAuthConfig, callers: &UnixCallers) -> Option<Finding> {
    let text = config.read_key_file();
    if text.as_ref() == Ok(&config.issuer.jwks_text) && !config.trusted_keys.is_empty() {
        return None;
    }
    let path = config.issuer.jwks_file.display().to_string();
    let writer = callers.find_writer_of(&config.issuer.jwks_file);
    if let Ok(Some(name)) = &writer {
        config.trusted_keys.clear();
        let message =
            format!("no signed token is served, since {name} could write or replace {path}.");
        return Some(Finding { config, message });
    }
    let new = match text.and_then(|text| config.with_keys(text)) {
        Ok(new) => new,
        Err(cause) => {
            return Some(Finding { config, message: format!("the old keys stay in use. {cause}") });
        }
    };
    if let Err(cause) = writer {
        config.trusted_keys.retain(|key| new.trusted_keys.contains(key));
        let message =
            format!("no new key of {path} is used, since its writers are not known: {cause}");
        return Some(Finding { config, message });
    }
    let mut sentences = vec![format!("the keys in {path} have changed, and are in use.")];
    if new.trusted_keys.is_empty() {
        sentences.push("There is no signing key among them, so no signed token is served.".into());
    }
    sentences.extend(new.unusable_keys.iter().cloned());
    Some(Finding { config: new, message: sentences.join(" ") })
}

impl UnixCallers {
    fn of_team(team: &TeamConfig) -> Self {
        Self {
            users: team.unix_callers().into_iter().cloned().collect(),
            failed_look_up: team.accounts.failures.first().cloned(),
        }
    }

    /// Returns the name of a caller who could write or replace the file at `path`. Fails if no such
    /// caller is found, and a group's members could not be looked up.
    fn find_writer_of(&self, path: &Path) -> Result<Option<String>, String> {
        let writer = self.users.iter().find(|user| user_can_write(user, path));
        match (writer, &self.failed_look_up) {
            (Some(writer), _) => Ok(Some(writer.name.clone())),
            (None, Some(cause)) => Err(cause.clone()),
            (None, None) => Ok(None),
        }
    }
}
