//! Finds the ways in which file permissions would let a Unix caller bypass their role, and says
//! whom the service must stop serving because of each.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use crate::{
    accounts::UnixAccount,
    callers::Credential,
    file_access::{
        cannot_be_examined, user_can_enter, user_can_read, user_can_replace, user_can_write,
    },
    role::TeamRole,
    tenant_folders::hard_linked_files,
};

/// The files on which the service depends.
#[derive(Clone, Copy)]
pub struct ServiceFiles<'a> {
    pub team_file: &'a Path,
    /// The path of every role's policy, by the role's name.
    pub policies: &'a BTreeMap<String, PathBuf>,
    /// The roles that have loaded, with their databases and keys.
    pub roles: &'a BTreeMap<String, Rc<TeamRole>>,
    pub issuer_keys: Option<&'a Path>,
    pub audit_log: Option<&'a Path>,
    pub audit_key: Option<&'a Path>,
    pub socket: Option<&'a Path>,
}

/// The callers who are served by means of one of the service's files.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Dependents {
    Everyone,
    Role(String),
    SignedTokens,
    UnixCallers,
}

/// What a Unix caller could do to a file, and must not.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    /// They could read it. Only that caller is refused.
    Read,
    /// They could write or replace it. The service does not start, and after a reload it refuses
    /// the file's dependents.
    Write(Dependents),
    /// The file cannot be examined. Its dependents are refused.
    Unknown(Dependents),
}

/// Every way that was found for a Unix caller to bypass their role.
#[derive(Default)]
pub struct Exposures {
    /// Each way, with a sentence for the operator.
    found: BTreeSet<(String, Access)>,
    /// The callers who are refused because of a file that they depend on.
    stopped: BTreeSet<Dependents>,
    /// The tenants' files that their folder does not protect, since they have a second hard link.
    linked_files: Vec<(PathBuf, Dependents)>,
}

impl Exposures {
    /// Examines the files, as they are now, for each of the Unix `users`.
    pub(crate) fn find(service: ServiceFiles, users: Vec<&UnixAccount>) -> Self {
        let mut exposures = Self::default();
        if users.is_empty() {
            return exposures;
        }
        for role in service.roles.values() {
            for path in role.path_templates.iter().flat_map(hard_linked_files) {
                exposures.linked_files.push((path, Dependents::Role(role.name.clone())));
            }
        }
        for user in users {
            for sentence in exposures.find_readable_secrets(service, user) {
                exposures.found.insert((sentence, Access::Read));
            }
            for (sentence, access) in exposures.find_writable_files(service, user) {
                if let Access::Write(dependents) | Access::Unknown(dependents) = &access {
                    exposures.stopped.insert(dependents.clone());
                }
                exposures.found.insert((sentence, access));
            }
        }
        exposures
    }

    /// Returns a sentence for each way, in sorted order.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let mut sentences: Vec<_> = self.found.iter().map(|(text, _)| text.clone()).collect();
        sentences.dedup();
        sentences
    }

    /// Returns whether a caller could write or replace one of the service's files.
    pub(crate) fn include_writable_file(&self) -> bool {
        self.found.iter().any(|(_, access)| matches!(access, Access::Write(_)))
    }

    /// Returns whether nobody may be served under this role.
    pub(crate) fn stop_role(&self, role_name: &str) -> bool {
        self.stopped.contains(&Dependents::Everyone)
            || self.stopped.contains(&Dependents::Role(role_name.into()))
    }

    /// Returns whether nobody may be served by a credential of this kind.
    pub(crate) fn stop_credential(&self, credential: &Credential) -> bool {
        match credential {
            Credential::User(_) => self.stopped.contains(&Dependents::UnixCallers),
            Credential::SignedToken(_) => self.stopped.contains(&Dependents::SignedTokens),
            Credential::PlainToken(_) => false,
        }
    }

    /// Returns a sentence for each database or key that `user` could read.
    pub(crate) fn find_readable_secrets(
        &self,
        service: ServiceFiles,
        user: &UnixAccount,
    ) -> Vec<String> {
        let mut sentences = Vec::new();
        for (path, _) in self.secret_files(service) {
            if user_can_read(user, path) {
                sentences.push(sentence(user, "could read", path));
            }
        }
        for (folder, _) in tenant_folders(service) {
            if user_can_enter(user, folder) {
                let words = "could read tenants' files, now or later, by entering";
                sentences.push(sentence(user, words, folder));
            }
        }
        sentences
    }

    /// Lists the files and folders that `user` could write or replace, or that cannot be examined.
    fn find_writable_files(
        &self,
        service: ServiceFiles,
        user: &UnixAccount,
    ) -> Vec<(String, Access)> {
        let mut found = Vec::new();
        for (path, dependents) in [self.secret_files(service), rule_files_and_log(service)].concat()
        {
            if user_can_write(user, path) {
                let text = sentence(user, "could write or replace", path);
                found.push((text, Access::Write(dependents)));
            } else if cannot_be_examined(path) {
                let words = "may have a way to a file that this user cannot examine:";
                found.push((sentence(user, words, path), Access::Unknown(dependents)));
            }
        }
        for (folder, dependents) in tenant_folders(service) {
            if user_can_write(user, folder) {
                let text = sentence(user, "could write or replace the tenants' files in", folder);
                found.push((text, Access::Write(dependents)));
            } else if !folder.is_dir() {
                let words =
                    "may have a way to a folder that is missing, or that this user cannot examine:";
                found.push((sentence(user, words, folder), Access::Unknown(dependents)));
            }
        }
        if let Some(socket) = service.socket
            && user_can_replace(user, socket)
        {
            let text = sentence(user, "could write or replace", socket);
            found.push((text, Access::Write(Dependents::UnixCallers)));
        }
        found
    }

    /// Lists the databases and the keys, which no caller may read.
    fn secret_files<'a>(&'a self, service: ServiceFiles<'a>) -> Vec<(&'a Path, Dependents)> {
        let mut files = Vec::new();
        for role in service.roles.values() {
            for path in &role.secret_files {
                files.push((path.as_path(), Dependents::Role(role.name.clone())));
            }
        }
        for (path, dependents) in &self.linked_files {
            files.push((path, dependents.clone()));
        }
        if let Some(key) = service.audit_key {
            files.push((key, Dependents::Everyone));
        }
        files
    }
}

/// Lists the files that say who gets what, and the audit log.
fn rule_files_and_log(service: ServiceFiles<'_>) -> Vec<(&Path, Dependents)> {
    let mut files = vec![(service.team_file, Dependents::Everyone)];
    for (name, path) in service.policies {
        files.push((path, Dependents::Role(name.clone())));
    }
    if let Some(keys) = service.issuer_keys {
        files.push((keys, Dependents::SignedTokens));
    }
    if let Some(log) = service.audit_log {
        files.push((log, Dependents::Everyone));
    }
    files
}

/// Lists the folders that hold a file for each tenant. Such files come and go without a reload, so
/// the test is on the folder: a user who cannot enter it can reach them only by a hard link.
fn tenant_folders(service: ServiceFiles<'_>) -> Vec<(&Path, Dependents)> {
    let mut folders = Vec::new();
    for role in service.roles.values() {
        for template in &role.path_templates {
            folders.push((template.fixed_folder.as_path(), Dependents::Role(role.name.clone())));
        }
    }
    folders
}

fn sentence(user: &UnixAccount, words: &str, path: &Path) -> String {
    format!("{} {words} {}.", user.name, path.display())
}
