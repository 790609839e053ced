//! Looks up Unix users and groups by running `getent` and `id`. A static binary cannot load the C
//! library's modules for LDAP and similar directories, so it cannot look them up by itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read, Seek},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::sys::memfd::{MFdFlags, memfd_create};

/// How long `getent` or `id` may take before the look-up counts as failed.
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(10);
/// The exit status with which `getent` says that it has no such user or group.
const GETENT_NOT_FOUND: i32 = 2;
/// The exit status with which `getent` says that it cannot list all users.
const GETENT_CANNOT_LIST: i32 = 3;

/// The result of looking up one name: what was found, `None` if the system says that there is no
/// such user or group, or why the system did not say.
pub type LookUp<T> = Result<Option<T>, String>;

/// The names of the users and the groups in a team file.
#[derive(Default)]
pub struct AccountNames {
    /// The values of the entries' `user` keys.
    pub users: BTreeSet<String>,
    /// The values of the entries' `group` keys.
    pub groups: BTreeSet<String>,
}

/// What the system has said about the users and the groups in a team file.
#[derive(Clone, Default)]
pub struct AccountDirectory {
    /// Each user, by the name in the team file.
    pub users: BTreeMap<String, LookUp<UnixAccount>>,
    /// Each group, by the name in the team file.
    pub groups: BTreeMap<String, LookUp<UnixGroup>>,
    /// The members of each group that was found, by the name in the team file.
    pub members: BTreeMap<String, Vec<UnixAccount>>,
    /// A sentence for each look-up that failed.
    pub failures: BTreeSet<String>,
}

impl AccountDirectory {
    /// Looks up each of the `names`, and the members of each group. This can take long.
    pub fn look_up(names: &AccountNames) -> Self {
        let mut directory = Self::default();
        for name in &names.users {
            let user = UnixAccount::look_up(name);
            directory.failures.extend(user.clone().err());
            directory.users.insert(name.clone(), user);
        }
        for name in &names.groups {
            let group = UnixGroup::look_up(name);
            if let Ok(Some(group)) = &group {
                let members = group.member_accounts(&mut directory.failures);
                directory.members.insert(name.clone(), members);
            }
            directory.failures.extend(group.clone().err());
            directory.groups.insert(name.clone(), group);
        }
        directory
    }

    /// Returns the user with this name in the team file, if that user was found.
    pub fn found_user(&self, name: &str) -> Option<&UnixAccount> {
        self.users.get(name)?.as_ref().ok()?.as_ref()
    }

    /// Returns the group with this name in the team file, if that group was found.
    pub fn found_group(&self, name: &str) -> Option<&UnixGroup> {
        self.groups.get(name)?.as_ref().ok()?.as_ref()
    }
}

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

/// Runs `getent` or `id` and returns what it prints, or `None` if it exits with `status_of_none`.
/// Any other failure is an error, since it does not show that a user or a group is missing.
fn run_lookup_program(command: &[&str], status_of_none: Option<i32>) -> LookUp<String> {
    try_lookup_program(command, status_of_none)
        .map_err(|cause| format!("`{}` failed: {cause}.", command.join(" ")))
}

fn try_lookup_program(command: &[&str], status_of_none: Option<i32>) -> io::Result<Option<String>> {
    // A file takes the output, since reading a pipe could outlast the timeout.
    let mut output = File::from(memfd_create(c"shop-sql-look-up", MFdFlags::MFD_CLOEXEC)?);
    let mut program = Command::new(command[0])
        .args(&command[1..])
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(Stdio::null())
        .spawn()?;
    let deadline = Instant::now() + LOOK_UP_TIMEOUT;
    while program.try_wait()?.is_none() {
        if Instant::now() > deadline {
            program.kill()?;
            program.wait()?;
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(Duration::from_millis(1));
    }
    let status = program.wait()?;
    if status_of_none.is_some() && status.code() == status_of_none {
        return Ok(None);
    }
    if !status.success() {
        return Err(io::Error::other(status.to_string()));
    }
    let mut bytes = Vec::new();
    output.rewind()?;
    output.read_to_end(&mut bytes)?;
    Ok(Some(String::from_utf8_lossy(&bytes).trim_end().into()))
}

impl UnixAccount {
    /// Looks up a Unix user by login name or by numeric id.
    fn look_up(name_or_uid: &str) -> LookUp<Self> {
        let command = ["getent", "passwd", "--", name_or_uid];
        let Some(line) = run_lookup_program(&command, Some(GETENT_NOT_FOUND))? else {
            return Ok(None);
        };
        let garbled = || format!("the answer about the user {name_or_uid} cannot be read.");
        let fields: Vec<&str> = line.split(':').collect();
        let [name, _password, uid, ..] = fields[..] else { return Err(garbled()) };
        let group_list = run_lookup_program(&["id", "-G", "--", name], None)?.unwrap_or_default();
        let group_ids: Result<_, _> = group_list.split(' ').map(str::parse).collect();
        let (Ok(uid), Ok(group_ids)) = (uid.parse(), group_ids) else { return Err(garbled()) };
        Ok(Some(Self { name: name.into(), uid, group_ids }))
    }

    /// Looks up the user with this id. A user whom the system does not know gets the id as a name,
    /// and no groups.
    pub fn of_uid(uid: u32) -> Result<Self, String> {
        let name = uid.to_string();
        Ok(Self::look_up(&name)?.unwrap_or(Self { name, uid, group_ids: Vec::new() }))
    }
}

impl UnixGroup {
    /// Looks up a Unix group by name or by numeric id.
    fn look_up(name_or_gid: &str) -> LookUp<Self> {
        let command = ["getent", "group", "--", name_or_gid];
        let Some(line) = run_lookup_program(&command, Some(GETENT_NOT_FOUND))? else {
            return Ok(None);
        };
        let garbled = || format!("the answer about the group {name_or_gid} cannot be read.");
        let fields: Vec<&str> = line.split(':').collect();
        let [name, _password, gid, members] = fields[..] else { return Err(garbled()) };
        let Ok(gid) = gid.parse() else { return Err(garbled()) };
        let listed_members = members.split_terminator(',').map(String::from).collect();
        Ok(Some(Self { name: name.into(), gid, listed_members }))
    }

    /// Returns the accounts of the group's members that the system lists, and one made-up account
    /// that stands for any other member. Each look-up that fails is added to `failures`.
    fn member_accounts(&self, failures: &mut BTreeSet<String>) -> Vec<UnixAccount> {
        let all_users = run_lookup_program(&["getent", "passwd"], Some(GETENT_CANNOT_LIST));
        failures.extend(all_users.clone().err());
        let passwd_lines = all_users.ok().flatten().unwrap_or_default();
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
            match UnixAccount::look_up(name) {
                Ok(account) => accounts.extend(account),
                Err(cause) => drop(failures.insert(cause)),
            }
        }
        accounts.push(UnixAccount {
            name: format!("any member of {}", self.name),
            uid: u32::MAX,
            group_ids: vec![self.gid],
        });
        accounts
    }
}
