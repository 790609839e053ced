//! Callers on the socket. Only root can be several users, so those tests are ignored unless asked for.

use std::{
    fs,
    os::unix::{
        fs::{PermissionsExt, chown, symlink},
        process::CommandExt,
    },
    process::Command,
};

use nix::unistd::{Group, User, geteuid};

use super::service::*;
use crate::support::*;

fn entry(key: &str, name: &str, tenant: u64) -> String {
    format!("[[callers]]\n{key} = '{name}'\nrole = 'support'\nset.tenant = {tenant}\n")
}

fn user(name: &str) -> User {
    User::from_name(name).unwrap().unwrap()
}

#[track_caller]
fn assert_root() {
    assert!(geteuid().is_root(), "this test acts as several users, so it must be run as root");
}

#[test]
fn the_service_refuses_its_own_user_as_a_caller() {
    let service = Service::prepare(SALES, &entry("user", &geteuid().to_string(), 1), "");
    let [check, serve] = ["check", "serve"].map(|verb| run(&mut service.command(verb)));
    assert!(check.status == 1 && check.stdout.contains("could read"), "{check:?}");
    assert!(serve.status == 2 && serve.stderr.contains("could read"), "{serve:?}");
}

fn connect_as(name: &str, service: &Service) -> Command {
    let (binary, user) = (service.scratch.root.join("binary"), user(name));
    if !binary.exists() {
        // A file that this process had open for writing could be busy, through another test's fork.
        assert!(Command::new("cp").arg(BINARY).arg(&binary).status().unwrap().success());
    }
    let mut command = bare_command(binary);
    command
        .uid(user.uid.as_raw())
        .gid(user.gid.as_raw())
        .arg("connect")
        .arg(service.scratch.root.join("mcp.sock"));
    command
}

#[test]
#[ignore = "needs root"]
fn the_kernel_names_each_user_and_a_reload_ends_only_the_revoked() {
    assert_root();
    let by_group = entry("group", &Group::from_gid(user("daemon").gid).unwrap().unwrap().name, 2);
    let mut service = Service::start(&(entry("user", "nobody", 1) + &by_group), "");
    let [mut one, mut two] =
        ["nobody", "daemon"].map(|name| Server::start(&mut connect_as(name, &service)));
    assert_eq!([one.rows(LABELS), two.rows(LABELS)], [json!([["one"]]), json!([["two"]])]);
    assert_eq!(
        pluck(&service.records("call").into(), "caller"),
        json!(["user:nobody", "user:daemon"])
    );
    let stranger = run(&mut connect_as("bin", &service));
    assert!(
        stranger.status == 1
            && stranger.stdout.is_empty()
            && stranger.stderr.contains("user:bin is refused"),
        "{stranger:?}"
    );
    assert_eq!(run(&mut connect_as("nobody", &service)).status, 0);

    service.write(&by_group, "");
    service.reload();
    eventually("it has ended", || !is_alive(one.process.id()));
    assert_eq!(one.process.wait().unwrap().code(), Some(1));
    assert_has(one.stderr(), "rules have changed");
    assert_eq!(two.rows(LABELS), json!([["two"]]));
    let more: Vec<Server> =
        (1..16).map(|_| Server::start(&mut connect_as("daemon", &service))).collect();
    assert_has(
        run(&mut connect_as("daemon", &service)).stderr,
        &format!("{} connections already", more.len() + 1),
    );
    service.stop();
    eventually("it has ended", || !is_alive(two.process.id()));
    assert!(
        two.process.wait().unwrap().code() == Some(1)
            && !service.scratch.root.join("mcp.sock").exists()
    );
}

#[test]
#[ignore = "needs root"]
fn check_finds_each_way_to_a_file() {
    assert_root();
    let service = Service::prepare(SALES, &entry("user", "nobody", 1), "");
    let mut blind = bare_command(connect_as("daemon", &service).get_program());
    let ran = run(blind.uid(user("daemon").uid.as_raw()).args(service.command("check").get_args()));
    assert!(ran.status == 1 && ran.stdout.contains("cannot examine"), "{ran:?}");

    let nobody = user("nobody");
    // An access list that lets that user read and search. Each entry is a tag, its rights and an id.
    let entries = [
        (1u16, 7u16, u32::MAX),
        (2, 5, nobody.uid.as_raw()),
        (4, 0, u32::MAX),
        (16, 5, u32::MAX),
        (32, 0, u32::MAX),
    ];
    let entries = entries.map(|(tag, rights, id)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    });
    let list = [2u32.to_le_bytes().to_vec(), entries.concat()].concat();
    for (change, name, exposure) in [
        ("755", "data", Some("could read")),
        ("744", "data", None),
        ("666", "support.toml", Some("could write or replace")),
        ("666", "team.toml", Some("could write or replace")),
        ("777", "", Some("could write or replace")),
        ("1777", "", None),
        ("1777", "data", Some("test.db-wal")),
        ("second name", "data/test.db", Some("could read")),
        ("owner", "data", Some("could read")),
        ("group", "data", Some("could read")),
        ("list", "data", Some("could read")),
        ("link", "support.toml", Some("could write or replace")),
    ] {
        let service = Service::prepare(SALES, &entry("user", "nobody", 1), "");
        let path = service.scratch.root.join(name);
        let set_mode = |path: &std::path::Path, mode| {
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap()
        };
        set_mode(&service.scratch.db, 0o644);
        match change {
            "second name" => fs::hard_link(&path, service.scratch.root.join("other")).unwrap(),
            "owner" => chown(&path, Some(nobody.uid.as_raw()), None).unwrap(),
            "group" => chown(&path, None, Some(nobody.gid.as_raw()))
                .map(|()| set_mode(&path, 0o710))
                .unwrap(),
            "list" => rustix::fs::setxattr(
                &path,
                "system.posix_acl_access",
                &list,
                rustix::fs::XattrFlags::empty(),
            )
            .unwrap(),
            // The path leads through a link in a folder that anyone can write.
            "link" => {
                let [open, real] =
                    ["open", "real.toml"].map(|name| service.scratch.root.join(name));
                fs::create_dir(&open).and_then(|()| fs::rename(&path, &real)).unwrap();
                set_mode(&open, 0o777);
                symlink(&real, open.join("link"))
                    .and_then(|()| symlink("open/link", &path))
                    .unwrap();
            }
            mode => set_mode(&path, u32::from_str_radix(mode, 8).unwrap()),
        }
        let ran = run(&mut service.command("check"));
        assert!(
            ran.status == i32::from(exposure.is_some())
                && ran.stdout.contains(exposure.unwrap_or("OK")),
            "{change} {name}: {ran:?}"
        );
    }
}
