//! Looks up Unix users and groups by running `getent` and `id`. A static binary cannot load the C
//! library's modules for LDAP and similar directories, so it cannot look them up by itself.

use std::process::{Command, Stdio};

/// A Unix user, with the groups that the user belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct UnixAccount {
    /// The user's login name.
    pub name: String,
    /// The user's numeric id.
    pub uid: u32,
    /// The numeric ids of all the groups that the user belongs to.
    pub group_ids: Vec<u32>,
}

/// A Unix group, as the system's group database gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct UnixGroup {
    /// The group's name.
    pub name: String,
    /// The group's numeric id.
    pub gid: u32,
    /// The names of the users whom the group's entry lists. Users who have the group as their
    /// primary group need not be among them.
    listed_members: Vec<String>,
}

/// Runs `getent` or `id` and returns what it prints. The text is empty if the user or the group
/// that was asked for does not exist.
fn run_lookup_program(program: &str, arguments: &[&str]) -> Result<String, String> {
    let output =
        Command::new(program).args(arguments).stdin(Stdio::null()).output().map_err(|cause| {
            format!("cannot run {program}, which names users and groups: {cause}")
        })?;
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
}

impl UnixAccount {
    /// Looks up a Unix user by login name or by numeric id. Returns `None` if there is no such
    /// user.
    pub fn look_up(name_or_uid: &str) -> Result<Option<Self>, String> {
        let passwd_line = run_lookup_program("getent", &["passwd", "--", name_or_uid])?;
        let fields: Vec<&str> = passwd_line.split(':').collect();
        let [name, _password, uid, ..] = fields[..] else { return Ok(None) };
        let group_list = run_lookup_program("id", &["-G", "--", name])?;
        let group_ids = group_list.split(' ').filter_map(|gid| gid.parse().ok()).collect();
        let Ok(uid) = uid.parse() else { return Ok(None) };
        Ok(Some(Self { name: name.into(), uid, group_ids }))
    }
}

impl UnixGroup {
    /// Looks up a Unix group by name or by numeric id. Returns `None` if there is no such group.
    pub fn look_up(name_or_gid: &str) -> Result<Option<Self>, String> {
        let group_line = run_lookup_program("getent", &["group", "--", name_or_gid])?;
        let fields: Vec<&str> = group_line.split(':').collect();
        let [name, _password, gid, members] = fields[..] else { return Ok(None) };
        let Ok(gid) = gid.parse() else { return Ok(None) };
        let listed_members = members.split_terminator(',').map(String::from).collect();
        Ok(Some(Self { name: name.into(), gid, listed_members }))
    }

    /// Returns the accounts of the group's members that the system lists, and one made-up account
    /// that stands for any member whom the system does not list.
    pub fn member_accounts(&self) -> Result<Vec<UnixAccount>, String> {
        let passwd_lines = run_lookup_program("getent", &["passwd"])?;
        let gid = self.gid.to_string();
        let mut member_names = Vec::new();
        for line in passwd_lines.lines() {
            let fields: Vec<&str> = line.split(':').collect();
            if let [name, _password, _uid, primary_gid, ..] = fields[..]
                && primary_gid == gid
            {
                member_names.push(name);
            }
        }
        member_names.extend(self.listed_members.iter().map(String::as_str));

        let mut accounts = Vec::new();
        for name in member_names {
            if let Some(account) = UnixAccount::look_up(name)? {
                accounts.push(account);
            }
        }
        accounts.push(UnixAccount {
            name: format!("any member of {}", self.name),
            uid: u32::MAX,
            group_ids: vec![self.gid],
        });
        Ok(accounts)
    }
}
