//! The team file with everything that it names, loaded and checked.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::SocketAddr,
    path::{Path, PathBuf},
    rc::Rc,
};

use sha2::{Digest, Sha256};
use shop_sql_config::path_variables::PathTemplate;
use shop_sql_console::text::to_hex;
use shop_sql_ipc::team::{CallerRefusal, HttpEndpoint, OAuthIssuer};
use shop_sql_supervisor::{absolute_path, open_key_file, path_identities, resolve_symlinks};

use crate::{
    accounts::UnixAccount,
    callers::{Admission, CallerEntry, Credential, CredentialMatcher, TokenHash},
    child::MonitorChild,
    child_init::{ChildKind, LandlockRequirement},
    claims::Judgement,
    file_access::{cannot_be_examined, user_can_read, user_can_replace, user_can_write},
    role::{KeyFileVersion, TeamRole},
    team_file::{
        CallerSection, HttpListenConfig, OAuthSection, RoleSection, TeamAuditSection, TeamFile,
        TeamLimits, read_config_file,
    },
    tenant_folders::{find_way_into_folder, hard_linked_files},
};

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
    /// The issuer whose signed tokens the service accepts, if there is one.
    pub(crate) oauth_issuer: Option<OAuthIssuer>,
    /// The paths of the team's audit log and of its key.
    pub audit: TeamAuditSection,
    /// The version of the audit key's file, by which a reload notices a new key.
    pub(crate) audit_key_version: Option<KeyFileVersion>,
    /// The bounds on what the whole service uses.
    pub(crate) limits: TeamLimits,
    /// The team's roles, by name.
    pub roles: BTreeMap<String, Rc<TeamRole>>,
    /// The `[[callers]]` entries, in the order in which they are tried.
    pub callers: Vec<CallerEntry>,
}

impl TeamConfig {
    /// Loads and checks the team file at `path`. In a reload, `earlier` is the configuration in
    /// use. A role that has not changed since then is not tested against its database again, so
    /// that one role's broken database cannot hold up the revocation of a caller.
    pub fn load(path: &Path, earlier: Option<&Self>) -> Result<Self, String> {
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
        let http = file.http_listen_config()?;
        let audit = TeamAuditSection {
            path: resolve_optional_path(file.audit.path.as_deref(), folder)?,
            key_file: resolve_optional_path(file.audit.key_file.as_deref(), folder)?,
        };
        if let Some(key_path) = &audit.key_file {
            open_key_file(key_path)?;
        }
        let mut roles = BTreeMap::new();
        for (name, section) in &file.roles {
            let earlier_role = earlier.and_then(|team| team.roles.get(name));
            let role = load_role(name, section, folder, &audit, earlier_role)
                .map_err(|cause| format!("roles.{name}: {cause}"))?;
            roles.insert(name.clone(), role);
        }
        let oauth_issuer = match (file.oauth, &http) {
            (Some(oauth), Some(http)) => Some(load_oauth_issuer(oauth, &http.endpoint, folder)?),
            _ => None,
        };
        let mut team = Self {
            team_file_path: path.into(),
            team_file_sha256: to_hex(&Sha256::digest(text)),
            socket_path: resolve_optional_path(file.listen.socket.as_deref(), folder)?,
            http,
            oauth_issuer,
            audit_key_version: audit.key_file.as_deref().and_then(KeyFileVersion::of_file),
            audit,
            limits: file.limits,
            roles,
            callers: Vec::new(),
        };
        let mut token_hashes = HashSet::new();
        for (index, section) in file.callers.iter().enumerate() {
            let entry = team
                .load_caller_entry(section, &mut token_hashes)
                .map_err(|cause| format!("caller {}: {cause}", index + 1))?;
            team.callers.push(entry);
        }
        team.check_audit_files_have_no_other_use()?;
        Ok(team)
    }

    /// Loads one `[[callers]]` entry, and checks that the service listens where such a caller would
    /// connect. `token_hashes` collects the entries' tokens, so that none is listed twice.
    fn load_caller_entry(
        &self,
        section: &CallerSection,
        token_hashes: &mut HashSet<TokenHash>,
    ) -> Result<CallerEntry, String> {
        let entry = CallerEntry::from_section(section, &self.roles)?;
        match &entry.matcher {
            CredentialMatcher::User(_) | CredentialMatcher::Group(_) => {
                if self.socket_path.is_none() {
                    return Err("it needs listen.socket.".into());
                }
            }
            CredentialMatcher::Token { hash, .. } => {
                if self.http.is_none() {
                    return Err("it needs listen.http.".into());
                }
                let is_new_token = token_hashes.insert(*hash);
                if !is_new_token {
                    return Err("an earlier caller has this token.".into());
                }
            }
            CredentialMatcher::Claims(_) => {
                if self.oauth_issuer.is_none() {
                    return Err("it needs [oauth].".into());
                }
            }
        }
        Ok(entry)
    }

    /// Lists the files that say who gets what: the policies, the team file and the OAuth keys.
    fn access_rule_files(&self) -> Vec<&Path> {
        let mut paths: Vec<&Path> =
            self.roles.values().map(|role| role.policy_path.as_path()).collect();
        paths.push(&self.team_file_path);
        if let Some(issuer) = &self.oauth_issuer {
            paths.push(&issuer.jwks_file);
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

    /// Fails if the audit log or the audit key is the same file as another of the service's files.
    fn check_audit_files_have_no_other_use(&self) -> Result<(), String> {
        let mut other_files = self.access_rule_files();
        other_files.extend(self.secret_files_of_roles());
        other_files.extend(self.socket_path.as_deref());
        // Stderr counts as another use, because every front can write to it.
        other_files.push(Path::new("/dev/stderr"));

        let mut identities_in_use: HashSet<_> =
            other_files.into_iter().flat_map(path_identities).collect();
        for path in self.audit.path.iter().chain(&self.audit.key_file) {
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

    /// Returns a sentence for each way in which file permissions would let a Unix caller bypass
    /// their role, such as reading a database directly or editing a policy. The sentences are
    /// sorted.
    pub fn find_role_bypasses(&self) -> Result<Vec<String>, String> {
        let linked_files: Vec<PathBuf> =
            self.path_templates().flat_map(hard_linked_files).collect();
        let mut bypasses = BTreeSet::new();
        for entry in &self.callers {
            let users = match &entry.matcher {
                CredentialMatcher::User(account) => vec![account.clone()],
                CredentialMatcher::Group(group) => group.member_accounts()?,
                CredentialMatcher::Token { .. } | CredentialMatcher::Claims(_) => continue,
            };
            for user in &users {
                bypasses.extend(self.find_bypasses_of_user(user, &linked_files));
            }
        }
        Ok(bypasses.into_iter().collect())
    }

    /// Returns a sentence for each of the service's files that `user` could read or change, and
    /// must not. A file that this process cannot examine is reported too. `linked_files` are the
    /// tenants' files that their folder does not protect, since they have a second hard link.
    fn find_bypasses_of_user(&self, user: &UnixAccount, linked_files: &[PathBuf]) -> Vec<String> {
        let mut must_not_read = self.secret_files_of_roles();
        must_not_read.extend(linked_files.iter().map(PathBuf::as_path));
        must_not_read.extend(self.audit.key_file.as_deref());
        let mut must_not_write = self.access_rule_files();
        must_not_write.extend(self.audit.path.as_deref());
        must_not_write.extend(&must_not_read);

        let sentence =
            |words: &str, path: &Path| format!("{} {words} {}.", user.name, path.display());
        let mut bypasses = Vec::new();
        for template in self.path_templates() {
            bypasses.extend(find_way_into_folder(user, template));
        }
        for path in must_not_read {
            if user_can_read(user, path) {
                bypasses.push(sentence("could read", path));
            }
        }
        for path in must_not_write {
            if user_can_write(user, path) {
                bypasses.push(sentence("could write or replace", path));
            }
            if cannot_be_examined(path) {
                bypasses.push(sentence(
                    "may have a way to a file that this user cannot examine:",
                    path,
                ));
            }
        }
        if let Some(socket_path) = &self.socket_path
            && user_can_replace(user, socket_path)
        {
            bypasses.push(sentence("could write or replace", socket_path));
        }
        bypasses
    }

    /// Decides what the holder of `credential` gets, by the first `[[callers]]` entry that matches
    /// the credential. Refuses the holder if no entry matches.
    pub(crate) fn admit_credential(
        &self,
        credential: &Credential,
    ) -> Result<Admission, CallerRefusal> {
        for entry in &self.callers {
            let caller_name = || entry.name_of_matching_caller(credential).unwrap_or_default();
            match entry.matcher.judge(credential) {
                Judgement::Matches => return entry.admit_caller(caller_name(), credential),
                Judgement::DoesNotMatch => {}
                Judgement::CannotBeJudged(doubt) => {
                    return Err(CallerRefusal::forbidden(doubt).with_caller_name(&caller_name()));
                }
            }
        }
        match credential.caller_name() {
            Some(name) => Err(CallerRefusal::forbidden("No caller in the team file matches.")
                .with_caller_name(&name)),
            None => Err(CallerRefusal::unauthenticated("The token is not known.")),
        }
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

/// Loads one role of the team file in `folder`, and tests its policy against its database. If the
/// role equals `earlier_role`, that one is returned without a new test.
fn load_role(
    name: &str,
    section: &RoleSection,
    folder: Option<&Path>,
    audit: &TeamAuditSection,
    earlier_role: Option<&Rc<TeamRole>>,
) -> Result<Rc<TeamRole>, String> {
    let role = TeamRole::load(name, absolute_path(&section.policy, folder)?, audit)?;
    if let Some(earlier_role) = earlier_role
        && **earlier_role == role
    {
        return Ok(Rc::clone(earlier_role));
    }
    role.check_policy_can_be_served()?;
    Ok(Rc::new(role))
}

/// Reads the OAuth issuer's file of public keys, and has a confined token checker test that the
/// keys can be used. The monitor itself does not parse them.
fn load_oauth_issuer(
    section: OAuthSection,
    endpoint: &HttpEndpoint,
    folder: Option<&Path>,
) -> Result<OAuthIssuer, String> {
    let jwks_file = absolute_path(&section.jwks_file, folder)?;
    let issuer = OAuthIssuer {
        name: section.issuer,
        audience: section.audience.unwrap_or(endpoint.url.clone()),
        jwks_text: read_config_file(&jwks_file)?,
        jwks_file,
    };
    let keys_are_usable = MonitorChild::exits_successfully(&ChildKind::Checker(issuer.clone()));
    if !keys_are_usable {
        return Err("oauth.jwks_file: it cannot be used, for the reason above.".into());
    }
    Ok(issuer)
}
