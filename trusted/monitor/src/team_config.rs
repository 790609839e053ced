//! The team file with everything that it names, loaded and checked.

use std::{
    collections::{BTreeMap, HashSet},
    net::SocketAddr,
    path::{Path, PathBuf},
    rc::Rc,
    thread,
    time::Duration,
};

use sha2::{Digest, Sha256};
use shop_sql_config::path_variables::PathTemplate;
use shop_sql_console::text::to_hex;
use shop_sql_ipc::team::CallerRefusal;
use shop_sql_supervisor::{absolute_path, open_key_file, path_identities, resolve_symlinks};

use crate::{
    accounts::{AccountDirectory, AccountNames, UnixAccount},
    callers::{
        Admission, CallerEntry, Credential, CredentialMatcher, Grant, LoadedRoles, TokenHash,
    },
    child_init::LandlockRequirement,
    claims::Judgement,
    exposure::{Exposures, ServiceFiles},
    file_access::user_can_write,
    oauth::{LoadOccasion, OAuthConfig},
    role::{KeyFileVersion, RoleError, TeamRole},
    team_file::{
        CallerSection, HttpListenConfig, TeamAuditSection, TeamFile, TeamLimits, read_config_file,
    },
    trials::Trials,
};

/// Whether a role's policy loads and fits its database.
#[derive(Clone, PartialEq)]
pub enum RoleState {
    /// A trial is testing the policy, and the role's callers wait.
    OnTrial,
    /// The policy has passed its trial.
    Up,
    /// The policy cannot be served, for this reason. The role's callers are refused.
    Down(String),
}

/// The configuration of the team service: the team file and the files that it names, all loaded and
/// checked. Every path in it is absolute.
pub struct TeamConfig {
    /// The path of the team file.
    pub(crate) team_file_path: PathBuf,
    /// The SHA-256 hash of the team file's text, in hexadecimal, for the audit log.
    pub(crate) team_file_sha256: String,
    /// The path of the Unix socket to listen on, if there is one.
    pub(crate) socket_path: Option<PathBuf>,
    /// The address and the URL at which HTTP is served, if it is served.
    pub(crate) http: Option<HttpListenConfig>,
    /// The IP address and port on which metrics are served, if they are served.
    pub(crate) metrics_address: Option<SocketAddr>,
    /// The issuer whose signed tokens the service accepts, if there is one.
    pub oauth: Option<OAuthConfig>,
    /// The paths of the team's audit log and of its key.
    pub audit: TeamAuditSection,
    /// The version of the audit key's file, by which a reload notices a new key.
    pub(crate) audit_key_version: Option<KeyFileVersion>,
    /// The bounds on what the whole service uses.
    pub(crate) limits: TeamLimits,
    /// The roles whose policy has loaded, by name.
    pub roles: BTreeMap<String, Rc<TeamRole>>,
    /// The `[[callers]]` entries, in the order in which they are tried.
    pub callers: Vec<CallerEntry>,
    /// The state of every role in the team file, by name.
    pub(crate) role_states: BTreeMap<String, RoleState>,
    /// The path of every role's policy, by the role's name.
    pub(crate) policy_paths: BTreeMap<String, PathBuf>,
    /// What the system last said about the entries' users and groups.
    pub(crate) accounts: AccountDirectory,
    /// The ways that were last found for a Unix caller to bypass their role.
    pub(crate) exposures: Exposures,
    /// The Unix callers of earlier configurations who could write the team file. They still count
    /// as callers while they can, so that they cannot lift the refusal by editing themselves out.
    pub(crate) former_writers: Vec<UnixAccount>,
    /// The tests of policies that have no result yet.
    pub(crate) trials: Trials,
    /// A sentence for each mistake in the team file itself. The service does not start with one. In
    /// a reload, it stops only the callers whom it concerns.
    pub(crate) mistakes: Vec<String>,
}

impl TeamConfig {
    /// Loads the team file at `path`, and waits for every look-up and trial. Fails if the team file
    /// has a mistake, or if no role's policy can be served.
    pub fn load_and_test(path: &Path) -> Result<Self, String> {
        let mut team = Self::load(path, None)?;
        team.collect_trials();
        team.accounts = AccountDirectory::look_up(&team.account_names());
        while !team.trials.are_finished() {
            thread::sleep(Duration::from_millis(1));
            team.collect_trials();
        }
        team.find_exposures();
        let path = team.team_file_path.display();
        if !team.mistakes.is_empty() {
            return Err(format!("{path}: {}", team.mistakes.join("\n")));
        }
        if !team.role_states.values().any(|state| *state == RoleState::Up) {
            return Err(format!("{path}: no role works.\n{}", team.faults().join("\n")));
        }
        Ok(team)
    }

    /// Reads the team file at `path` and the files that it names, and queues their trials. Fails
    /// only if the team file does not parse. In a reload, `earlier` is the configuration in use.
    pub(crate) fn load(path: &Path, earlier: Option<&Self>) -> Result<Self, String> {
        let path = absolute_path(path, None)?;
        let text = read_config_file(&path)?;
        Self::from_text(&path, &text, earlier)
            .map_err(|cause| format!("{}: {cause}", path.display()))
    }

    /// Builds the configuration from the `text` of the team file at `path`.
    fn from_text(path: &Path, text: &str, earlier: Option<&Self>) -> Result<Self, String> {
        if path.to_str().is_none() {
            return Err("its path must be UTF-8.".into());
        }
        let folder = path.parent();
        let file = TeamFile::parse(text)?;
        let mut mistakes = Vec::new();
        let http = file.http_listen_config().unwrap_or_else(|mistake| {
            mistakes.push(mistake);
            earlier.and_then(|team| team.http.clone())
        });
        let metrics_address = file.listen.metrics_address().unwrap_or_else(|mistake| {
            mistakes.push(mistake);
            earlier.and_then(|team| team.metrics_address)
        });
        let limits = file.checked_limits().unwrap_or_else(|mistake| {
            mistakes.push(mistake);
            earlier.map(|team| team.limits).unwrap_or_default()
        });
        let audit = TeamAuditSection {
            path: match file.audit.log_file() {
                Some(log_file) => Some(absolute_path(log_file, folder)?),
                None => file.audit.path.clone(),
            },
            key_file: resolve_optional_path(file.audit.key_file.as_deref(), folder)?,
        };
        let mut team = Self {
            team_file_path: path.into(),
            team_file_sha256: to_hex(&Sha256::digest(text)),
            socket_path: resolve_optional_path(file.listen.socket.as_deref(), folder)?,
            http,
            metrics_address,
            oauth: None,
            audit_key_version: audit.key_file.as_deref().and_then(KeyFileVersion::of_file),
            audit,
            limits,
            roles: BTreeMap::new(),
            callers: Vec::new(),
            role_states: BTreeMap::new(),
            policy_paths: BTreeMap::new(),
            accounts: earlier.map(|team| team.accounts.clone()).unwrap_or_default(),
            exposures: Exposures::default(),
            former_writers: earlier.map(Self::writers_of_team_file).unwrap_or_default(),
            trials: Trials::default(),
            mistakes,
        };
        let mut loaded_roles = LoadedRoles::new();
        for (name, section) in &file.roles {
            team.add_role(name, absolute_path(&section.policy, folder)?, earlier);
            loaded_roles.insert(name.clone(), team.roles.get(name).cloned());
        }
        if let (Some(oauth), Some(http)) = (file.oauth, &team.http) {
            let occasion = earlier
                .map_or(LoadOccasion::Start, |team| LoadOccasion::Reload(team.oauth.as_ref()));
            match OAuthConfig::load(oauth, &http.endpoint, folder, occasion) {
                Ok(oauth) => {
                    if oauth.read_key_file().as_ref() != Ok(&oauth.issuer.jwks_text) {
                        team.mistakes.push("oauth.jwks_file: its keys did not take effect.".into());
                    } else if oauth.trusted_keys.is_empty() {
                        team.mistakes.push("oauth.jwks_file: it has 0 signing keys.".into());
                    }
                    team.oauth = Some(oauth);
                }
                Err(mistake) => team.mistakes.push(mistake),
            }
        }
        let mut token_hashes = HashSet::new();
        for section in &file.callers {
            team.add_caller_entry(section, &loaded_roles, &mut token_hashes);
        }
        if let Err(mistake) = team.check_audit_files() {
            team.mistakes.push(mistake);
            if let Some(earlier) = earlier {
                team.keep_audit_of(earlier);
            }
        }
        Ok(team)
    }

    /// Goes on with the audit log and the key of an `earlier` configuration.
    pub(crate) fn keep_audit_of(&mut self, earlier: &Self) {
        self.audit = earlier.audit.clone();
        self.audit_key_version = earlier.audit_key_version;
    }

    /// Returns the path of the audit log, if the log is a file.
    pub(crate) fn audit_log_file(&self) -> Option<&Path> {
        self.audit.log_file()
    }

    /// Loads one role, and queues its trial. A role that was up under `earlier`, and has not changed,
    /// is not tested again.
    fn add_role(&mut self, name: &str, policy_path: PathBuf, earlier: Option<&Self>) {
        self.policy_paths.insert(name.into(), policy_path.clone());
        let working_role = earlier
            .filter(|team| team.role_states.get(name) == Some(&RoleState::Up))
            .and_then(|team| team.roles.get(name));
        let state = match (TeamRole::load(name, policy_path, &self.audit), working_role) {
            (Ok(role), Some(working_role)) if role == **working_role => {
                self.roles.insert(name.into(), Rc::clone(working_role));
                RoleState::Up
            }
            (Ok(role), _) => {
                self.trials.add(name.into(), role.trial());
                self.roles.insert(name.into(), Rc::new(role));
                RoleState::OnTrial
            }
            (Err(RoleError::ExplainedBy(trial)), _) => {
                self.trials.add(name.into(), *trial);
                RoleState::Down("its policy has a mistake.".into())
            }
            (Err(RoleError::Message(cause)), _) => RoleState::Down(cause),
        };
        self.role_states.insert(name.into(), state);
    }

    /// Takes in the results of the trials that have ended, and starts others.
    pub(crate) fn collect_trials(&mut self) {
        for (name, result) in self.trials.collect_results() {
            let state = match result {
                Ok(()) if self.roles.contains_key(&name) => RoleState::Up,
                Ok(()) => continue,
                Err(clause) => RoleState::Down(format!("its policy {clause}")),
            };
            self.role_states.insert(name, state);
        }
    }

    /// Loads one `[[callers]]` entry, and checks that the service listens where such a caller would
    /// connect. `token_hashes` collects the tokens that have a role, so that none has two.
    fn add_caller_entry(
        &mut self,
        section: &CallerSection,
        roles: &LoadedRoles,
        token_hashes: &mut HashSet<TokenHash>,
    ) {
        let mut mistakes = Vec::new();
        let entry = CallerEntry::from_section(section, roles, &mut mistakes);
        match &entry.matcher {
            CredentialMatcher::User(_) | CredentialMatcher::Group(_)
                if self.socket_path.is_none() =>
            {
                mistakes.push("it needs listen.socket.".into());
            }
            CredentialMatcher::Token { .. } if self.http.is_none() => {
                mistakes.push("it needs listen.http.".into());
            }
            CredentialMatcher::Token { hash, .. } => {
                if token_hashes.contains(hash) {
                    mistakes.push("an earlier caller has this token.".into());
                }
                if !section.deny {
                    token_hashes.insert(*hash);
                }
            }
            CredentialMatcher::Claims(_) if self.oauth.is_none() => {
                mistakes.push("it needs [oauth].".into());
            }
            _ => {}
        }
        self.callers.push(entry);
        if let Some(mistake) = mistakes.first() {
            self.mistakes.push(format!("caller {}: {mistake}", self.callers.len()));
        }
    }

    /// Lists the users and the groups that the entries name.
    pub(crate) fn account_names(&self) -> AccountNames {
        let mut names = AccountNames::default();
        for entry in &self.callers {
            match &entry.matcher {
                CredentialMatcher::User(name) => drop(names.users.insert(name.clone())),
                CredentialMatcher::Group(name) => drop(names.groups.insert(name.clone())),
                _ => {}
            }
        }
        names
    }

    /// Returns whether the system has been asked about every user and group that the entries name.
    pub(crate) fn has_looked_up_all_names(&self) -> bool {
        self.callers.iter().all(|entry| match &entry.matcher {
            CredentialMatcher::User(name) => self.accounts.users.contains_key(name),
            CredentialMatcher::Group(name) => self.accounts.groups.contains_key(name),
            _ => true,
        })
    }

    /// Returns whether a look-up has failed or has found nothing. `getent` gives a directory that
    /// cannot be reached as either.
    pub(crate) fn has_failed_look_up(&self) -> bool {
        !self.accounts.failures.is_empty()
            || self.accounts.users.values().any(|user| *user == Ok(None))
            || self.accounts.groups.values().any(|group| *group == Ok(None))
    }

    /// Lists the Unix users whom the entries name, directly or by a group, and do not deny.
    pub(crate) fn unix_callers(&self) -> Vec<&UnixAccount> {
        let mut users = Vec::new();
        for entry in &self.callers {
            match &entry.matcher {
                CredentialMatcher::User(name) => users.extend(self.accounts.found_user(name)),
                CredentialMatcher::Group(name) => {
                    users.extend(self.accounts.members.get(name).into_iter().flatten());
                }
                _ => {}
            }
        }
        users.retain(|&user| {
            let credential = Credential::User(user.clone());
            let matches = |entry: &&CallerEntry| {
                entry.judge(&credential, &self.accounts) == Judgement::Matches
            };
            !self
                .callers
                .iter()
                .find(matches)
                .is_some_and(|entry| matches!(entry.grant, Grant::Deny))
        });
        users
    }

    /// Lists the present and former Unix callers who could write or replace the team file.
    fn writers_of_team_file(&self) -> Vec<UnixAccount> {
        let mut writers: Vec<UnixAccount> = Vec::new();
        for user in self.unix_callers().into_iter().chain(&self.former_writers) {
            if user_can_write(user, &self.team_file_path) && !writers.contains(user) {
                writers.push(user.clone());
            }
        }
        writers
    }

    /// Examines the service's files again for ways in which a Unix caller could bypass their role.
    pub(crate) fn find_exposures(&mut self) {
        let mut users = self.unix_callers();
        users.extend(&self.former_writers);
        self.exposures = Exposures::find(self.files(), users);
    }

    /// Returns the paths of the files on which the service depends.
    fn files(&self) -> ServiceFiles<'_> {
        ServiceFiles {
            team_file: &self.team_file_path,
            policies: &self.policy_paths,
            roles: &self.roles,
            issuer_keys: self.oauth.as_ref().map(|oauth| oauth.issuer.jwks_file.as_path()),
            audit_log: self.audit_log_file(),
            audit_key: self.audit.key_file.as_deref(),
            socket: self.socket_path.as_deref(),
        }
    }

    /// Returns whether the callers of the role with this name are being served.
    pub(crate) fn is_role_up(&self, name: &str) -> bool {
        self.role_states.get(name) == Some(&RoleState::Up) && !self.exposures.stop_role(name)
    }

    /// Returns a sentence for each fault outside the team file that stops some callers: a policy
    /// that cannot be served, a user or group that is not found, or a file's permissions.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for (name, state) in &self.role_states {
            if let RoleState::Down(cause) = state {
                faults.push(format!("roles.{name}: {cause}"));
            }
        }
        for (index, entry) in self.callers.iter().enumerate() {
            let missing = match &entry.matcher {
                CredentialMatcher::User(name)
                    if self.accounts.users.get(name) == Some(&Ok(None)) =>
                {
                    format!("user {name}")
                }
                CredentialMatcher::Group(name)
                    if self.accounts.groups.get(name) == Some(&Ok(None)) =>
                {
                    format!("group {name}")
                }
                _ => continue,
            };
            faults.push(format!("caller {}: this machine has no {missing}.", index + 1));
        }
        faults.extend(self.accounts.failures.iter().cloned());
        faults.extend(self.exposures.sentences());
        faults
    }

    /// Lists the files that say who gets what: the policies, the team file and the OAuth keys.
    fn access_rule_files(&self) -> Vec<&Path> {
        let mut paths: Vec<&Path> = self.policy_paths.values().map(PathBuf::as_path).collect();
        paths.push(&self.team_file_path);
        if let Some(oauth) = &self.oauth {
            paths.push(&oauth.issuer.jwks_file);
        }
        paths
    }

    /// Lists the databases and the keys of all roles, which no caller may read directly.
    fn secret_files_of_roles(&self) -> Vec<&Path> {
        self.roles.values().flat_map(|role| &role.secret_files).map(PathBuf::as_path).collect()
    }

    /// Iterates over the paths of all roles' databases that hold a variable.
    fn path_templates(&self) -> impl Iterator<Item = &PathTemplate> {
        self.roles.values().flat_map(|role| &role.path_templates)
    }

    /// Fails if the audit key cannot be used, or if it or the audit log is the same file as another
    /// of the service's files.
    fn check_audit_files(&self) -> Result<(), String> {
        if let Some(key_path) = &self.audit.key_file {
            if self.audit.path.is_none() {
                return Err("audit.key_file: it needs audit.path.".into());
            }
            open_key_file(key_path)?;
        }
        let mut other_files = self.access_rule_files();
        other_files.extend(self.secret_files_of_roles());
        other_files.extend(self.socket_path.as_deref());
        // Stderr counts as another use, because every front can write to it.
        other_files.push(Path::new("/dev/stderr"));

        let mut identities_in_use: HashSet<_> =
            other_files.into_iter().flat_map(path_identities).collect();
        for path in self.audit.log_file().into_iter().chain(self.audit.key_file.as_deref()) {
            let real_path = resolve_symlinks(path);
            if self.path_templates().any(|template| template.can_name(&real_path)) {
                return Err(format!(
                    "audit: {} could be a tenant's database. Choose a file of its own.",
                    path.display()
                ));
            }
            for identity in path_identities(path) {
                let was_unused = identities_in_use.insert(identity);
                if !was_unused {
                    return Err(format!(
                        "audit: {} has another job, or is stderr. Choose a file of its own.",
                        path.display()
                    ));
                }
            }
        }
        Ok(())
    }

    /// Returns the name of the holder of a plain token, if an entry lists the token.
    pub(crate) fn name_of_listed_token(&self, token: &Credential) -> Option<String> {
        let lists_token =
            |entry: &&CallerEntry| entry.judge(token, &self.accounts) == Judgement::Matches;
        self.callers.iter().find(lists_token)?.name_of_matching_caller(token)
    }

    /// Decides what the holder of `credential` gets, by the first `[[callers]]` entry that matches
    /// the credential. Refuses the holder if no entry matches, or on reaching an entry that cannot
    /// be judged.
    pub(crate) fn admit_credential(
        &self,
        credential: &Credential,
    ) -> Result<Admission, CallerRefusal> {
        let name = credential.caller_name().or_else(|| self.name_of_listed_token(credential));
        let Some(name) = name else {
            return Err(CallerRefusal::unauthenticated("The token is not known."));
        };
        for entry in &self.callers {
            match entry.judge(credential, &self.accounts) {
                Judgement::Matches => {
                    let admission = entry.admit_caller(name.clone(), credential)?;
                    self.check_files_can_serve(credential, &admission.role.name)
                        .map_err(|refusal| refusal.with_caller_name(&name))?;
                    return Ok(admission);
                }
                Judgement::DoesNotMatch => {}
                Judgement::CannotBeJudged(doubt) => {
                    return Err(CallerRefusal::forbidden(doubt).with_caller_name(&name));
                }
            }
        }
        Err(CallerRefusal::forbidden("No caller in the team file matches.").with_caller_name(&name))
    }

    /// Refuses a caller whose role is down, who depends on a file that a Unix caller could change,
    /// or who could read a database or a key.
    fn check_files_can_serve(
        &self,
        credential: &Credential,
        role_name: &str,
    ) -> Result<(), CallerRefusal> {
        if let Some(RoleState::Down(_)) = self.role_states.get(role_name) {
            return Err(CallerRefusal::unavailable(
                "The policy of the caller's role cannot be served.",
            ));
        }
        if self.exposures.stop_role(role_name) || self.exposures.stop_credential(credential) {
            return Err(CallerRefusal::unavailable(
                "The permissions of the service's files are not safe.",
            ));
        }
        if let Credential::User(user) = credential
            && !self.exposures.find_readable_secrets(self.files(), user).is_empty()
        {
            return Err(CallerRefusal::forbidden(
                "The caller could read a database or a key directly.",
            ));
        }
        Ok(())
    }

    /// Returns whether the processes that serve all roles (the HTTP process, the token checker and
    /// the clerk) require Landlock. They do if any role's policy does.
    pub(crate) fn strictest_landlock_requirement(&self) -> LandlockRequirement {
        if self.roles.values().any(|role| role.landlock == LandlockRequirement::Required) {
            LandlockRequirement::Required
        } else {
            LandlockRequirement::Optional
        }
    }

    /// Returns the IP address and port on which the service listens for HTTP, if it serves HTTP.
    pub(crate) fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref().map(|http| http.address)
    }
}

/// Makes a path from the team file absolute, if the path is given. A relative path starts at
/// `folder`.
fn resolve_optional_path(
    path: Option<&Path>,
    folder: Option<&Path>,
) -> Result<Option<PathBuf>, String> {
    match path {
        Some(path) => Ok(Some(absolute_path(path, folder)?)),
        None => Ok(None),
    }
}
