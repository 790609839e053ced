//! The tool `export_query`.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
    process::Command,
};

use nix::sys::signal::Signal;

use crate::support::*;

const ON: &str = "exports.path = 'out'\n";
/// Gives a row every few milliseconds, for ever.
const SLOW_ROWS: &str =
    "SELECT value FROM generate_series(1, 1e18) WHERE value % 20000 = 0 OR value < 0";

fn shop_with_folder() -> Scratch {
    let scratch = Scratch::shop();
    fs::create_dir(scratch.root.join("out")).unwrap();
    scratch
}

/// A query whose CSV has `count` rows of 1,000 bytes, after a header of 2.
fn kilobytes(count: u64) -> String {
    format!("SELECT printf('%.999c', 'x') AS t FROM generate_series(1, {count})")
}

fn export(server: &mut Server, sql: &str) -> Value {
    server.call("export_query", json!({ "sql": sql }))
}

fn start_export(server: &mut Server, sql: &str) -> u64 {
    let meta = json!({ "progressToken": "p" });
    let call = json!({ "name": "export_query", "arguments": { "sql": sql }, "_meta": meta });
    server.send("tools/call", call)
}

fn file_sizes(scratch: &Scratch) -> Vec<u64> {
    let files = fs::read_dir(scratch.root.join("out")).unwrap();
    let mut sizes: Vec<u64> = files.map(|file| file.unwrap().metadata().unwrap().len()).collect();
    sizes.sort();
    sizes
}

fn listed_export_tool(server: &mut Server) -> Option<Value> {
    let list = server.request("tools/list", json!({}));
    let tools = list["result"]["tools"].as_array().unwrap();
    tools.iter().find(|tool| tool["name"] == "export_query").cloned()
}

fn without_policy(scratch: &Scratch, folder: &str) -> Command {
    let mut command = bare_command(BINARY);
    command.arg("--db").arg(&scratch.db).args(["--export-dir", folder]).current_dir(&scratch.root);
    command
}

#[test]
fn the_file_is_what_query_all_prints_and_the_call_is_logged() {
    let scratch = shop_with_folder();
    let before = scratch.fingerprint();
    let sql = "SELECT *, '=1' AS f, CAST(x'ff' AS TEXT) AS t FROM customers WHERE id > :id";
    for policy in both_kinds("exports.path = 'out'\ntables.customers.hide = ['email']") {
        let words = ["query", sql, "--all", "--format", "csv", "--param", "id=3"];
        let printed = scratch.run(&policy, &words).stdout;
        let mut server = Server::start(scratch.command(&policy).args(["--audit-log", "log"]));
        let reply = server.ok("export_query", json!({ "sql": sql, "params": { "id": 3 } }));
        let file = Path::new(reply["file"].as_str().unwrap());
        assert_eq!(fs::read_to_string(file).unwrap(), printed);
        assert!(!printed.contains("email"));
        assert_eq!(file.parent().unwrap(), scratch.root.join("out"));
        assert_eq!(fs::metadata(file).unwrap().mode() & 0o777, 0o600);
        assert_eq!(reply["rows"], printed.lines().count() - 1);
        assert_eq!(reply["bytes"], printed.len());
        let warnings = reply["warnings"].to_string();
        assert!(warnings.contains("formula") && warnings.contains("UTF-8"), "{warnings}");
        assert!(!warnings.contains("--raw"), "{warnings}");

        let log = fs::read_to_string(scratch.root.join("log")).unwrap();
        let records: Vec<Value> =
            log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let [.., announced, call] = &records[..] else { panic!("{log}") };
        assert_eq!([&announced["event"], &call["tool"]], ["export", "export_query"]);
        assert_eq!(call["rows"], reply["rows"]);
        assert_eq!(call["bytes"], printed.len() + server.text.len());
    }
    assert_eq!(scratch.fingerprint(), before);
}

#[test]
fn it_is_offered_only_with_a_folder_and_query_database_and_yields_to_a_named_query() {
    let scratch = shop_with_folder();
    assert_eq!(listed_export_tool(&mut scratch.serve("")), None);
    let no_queries = format!("{ON}access.tools = ['list_tables']");
    assert_eq!(listed_export_tool(&mut scratch.serve(&no_queries)), None);
    let tool = listed_export_tool(&mut Server::start(&mut without_policy(&scratch, "out")));
    let hints = json!({ "readOnlyHint": false, "destructiveHint": false, "openWorldHint": false });
    assert_eq!(tool.unwrap()["annotations"], hints);

    let named = format!("{ON}queries.export_query = {{ description = 'd', sql = 'SELECT 7' }}");
    assert_eq!(scratch.serve(&named).ok("export_query", json!({}))["rows"], json!([[7]]));
    assert!(file_sizes(&scratch).is_empty());
}

#[test]
fn a_failed_export_leaves_no_rows_and_gives_its_bytes_back() {
    let scratch = shop_with_folder();
    let mut server = scratch.serve(&format!("{ON}exports.max_mib = 1"));
    assert_has(export(&mut server, "SELECT nothing_here"), "SQL_ERROR");
    assert_has(export(&mut server, "DELETE FROM orders"), "READ_ONLY_VIOLATION");
    assert!(file_sizes(&scratch).is_empty());
    let fails_late = kilobytes(900) + " WHERE json(iif(value = 900, '{', 1))";
    assert_has(export(&mut server, &fails_late), "SQL_ERROR");
    assert_eq!(file_sizes(&scratch), [0]);

    assert_eq!(export(&mut server, &kilobytes(600))["bytes"], 600_002);
    assert_has(export(&mut server, &kilobytes(600)), "exports.max_mib");
    assert_eq!(export(&mut server, &kilobytes(400))["rows"], 400);
    assert_eq!(file_sizes(&scratch), [0, 0, 400_002, 600_002]);
}

#[test]
fn exports_at_once_share_the_limit() {
    let scratch = shop_with_folder();
    let mut server = scratch.serve(&format!("{ON}exports.max_mib = 2\nlimits.workers = 4"));
    let calls = [(); 12].map(|()| start_export(&mut server, &kilobytes(600)));
    let replies = calls.map(|id| server.body(id));
    let (kept, failed): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply["rows"] == 600);
    assert!((1..=3).contains(&kept.len()), "{replies:?}");
    for reply in failed {
        assert_has(reply, "exports.max_mib");
    }
    assert_eq!(file_sizes(&scratch).iter().sum::<u64>(), 600_002 * kept.len() as u64);
}

#[test]
fn the_session_limit_a_failed_write_and_a_lost_log_leave_no_rows() {
    let scratch = shop_with_folder();
    // With the second limit the rows fit, and the reply does not.
    for limit in [300_000, 600_010] {
        let mut server = scratch.serve(&format!("{ON}limits.session_bytes = {limit}"));
        assert_has(export(&mut server, &kilobytes(600)), "POLICY_DENIED");
    }
    let mut limited = bare_command("sh");
    limited.args(["-c", r#"ulimit -f 200 && exec "$@""#, "sh", BINARY, "--export-dir", "out"]);
    let mut server = Server::start(limited.arg("--db").arg(&scratch.db).current_dir(&scratch.root));
    assert_has(export(&mut server, &kilobytes(600)), "File too large");
    assert_eq!(file_sizes(&scratch), [0, 0, 0]);

    // The `export` record still fits under the limit on a file's size, and the `call` record does not.
    let mut server = Server::start(limited.args(["--audit-log", "log"]));
    let padded = format!("SELECT 1 -- {}", "x".repeat(60_000));
    assert_has(export(&mut server, &padded), "audit log");
    assert_eq!(file_sizes(&scratch), [0, 0, 0, 0]);
}

#[test]
fn however_a_running_export_is_stopped_only_finished_files_keep_their_rows() {
    type Stop = fn(&mut Server, u64);
    let stops: [Stop; 6] = [
        |server, id| server.cancel(id),
        |server, _| signal(server.process.id(), Signal::SIGTERM),
        |server, _| signal(server.process.id(), Signal::SIGQUIT),
        |server, _| signal(server.front(), Signal::SIGTERM),
        |server, _| signal(server.front(), Signal::SIGKILL),
        |server, _| signal(server.busy_worker(), Signal::SIGKILL),
    ];
    for stop in stops {
        let scratch = shop_with_folder();
        let mut server = scratch.serve(ON);
        assert_eq!(export(&mut server, "SELECT 1 AS a")["bytes"], 4);
        let id = start_export(&mut server, SLOW_ROWS);
        eventually("rows are written", || file_sizes(&scratch).iter().any(|&size| size > 4));
        stop(&mut server, id);
        eventually("the file is emptied", || file_sizes(&scratch) == [0, 4]);
    }
}

#[test]
fn progress_counts_the_rows() {
    let scratch = shop_with_folder();
    let mut server = scratch.serve(ON);
    start_export(&mut server, SLOW_ROWS);
    eventually("rows are reported", || {
        server.read_one();
        server.notifications.last().unwrap().to_string().contains("rows so far")
    });
}

#[test]
fn memory_does_not_grow_with_the_rows() {
    let scratch = shop_with_folder();
    let mut server = scratch.serve(ON);
    let [few, many] = [1_000, 40_000].map(|rows| {
        assert_eq!(export(&mut server, &kilobytes(rows))["rows"], rows);
        server.processes().into_iter().map(|pid| kibibytes(pid, "VmHWM")).sum::<u64>()
    });
    assert!(many < few + 4096, "{few} KiB, then {many} KiB");
}

#[test]
fn warnings_are_left_out_to_keep_the_reply_within_its_limit() {
    let scratch = shop_with_folder();
    let mut server = scratch.serve(&format!("{ON}limits.max_reply_bytes = 256"));
    let reply = export(&mut server, "VALUES ('=1'), (NULL), (CAST(x'ff' AS TEXT))");
    assert_eq!(reply["rows"], 3);
    assert!(server.text.len() <= 256);
    assert_has(&reply["warnings"], "did not fit");
}

#[test]
fn the_start_is_refused_for_a_folder_near_the_servers_files_or_against_the_policy() {
    let scratch = shop_with_folder();
    let root = &scratch.root;
    for folder in ["out/deep", "other", "tenants/a", "tenants/t-b", "data/below"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    fs::copy(&scratch.db, root.join("out/deep/more.db")).unwrap();
    fs::copy(&scratch.db, root.join("other/more.db")).unwrap();
    symlink("data", root.join("to-data")).unwrap();
    symlink("out/deep/more.db", root.join("into-out.db")).unwrap();
    symlink("../other/more.db", root.join("out/away.db")).unwrap();
    scratch.key("out/key", &[7; 32]);
    let per_tenant = |folder: &str, path: &str| {
        format!(
            "version = 2\naccess.tables = 'listed'\nexports.path = '{folder}'\ndatabases.t.path = '{path}'\n\
             variables.org = {{ type = 'string', default = 'b' }}"
        )
    };
    let refused: &[(&str, &[&str], &str)] = &[
        ("exports.path = 'data'", &[], "folder of the database"),
        ("exports.path = 'to-data'", &[], "folder of the database"),
        ("exports.path = '.'", &[], "folder of the database"),
        ("exports.path = '/'", &[], "folder of the database"),
        (ON, &["--attach", "out/deep/more.db"], "folder of the database"),
        (ON, &["--attach", "x=into-out.db"], "folder of the database"),
        (ON, &["--attach", "out/away.db"], "folder of the database"),
        (ON, &["--audit-log", "out/deep/log"], "folder of the audit log"),
        ("exports.path = 'out'\nsecrets.key_file = 'out/key'", &[], "folder of the key"),
        ("exports.path = 'out'\naudit.key_file = 'out/key'", &[], "folder of the audit key"),
        (&per_tenant("tenants/a", "tenants/{org}/x.db"), &[], "a tenant's database"),
        (&per_tenant("tenants", "tenants/{org}.db"), &[], "folder of the database"),
        ("exports.path = 'missing'", &[], "cannot use the export folder"),
        ("exports.path = 'other/more.db'", &[], "Not a directory"),
        ("exports.path = ''", &[], "is empty"),
        ("exports.max_mib = 0", &[], "must be from 1"),
        ("access.tools = ['export_query']", &[], "needs both"),
        ("", &["--export-dir", "out"], "never overridden"),
        (ON, &["--export-dir", "other"], "never overridden"),
    ];
    for (policy, words, cause) in refused {
        let ran = scratch.run(policy, words);
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{policy} {words:?}: {ran:?}");
    }
    let allowed: &[(&str, &[&str])] = &[
        (ON, &["--export-dir", "out/"]),
        (ON, &["--attach", "out/../other/more.db"]),
        ("exports.path = 'data/below'", &[]),
        (&per_tenant("tenants/a", "tenants/t-{org}/x.db"), &[]),
        ("exports.path = 'missing'", &["policy", "explain"]),
    ];
    for (policy, words) in allowed {
        let ran = scratch.run(policy, words);
        assert_eq!(ran.status, 0, "{policy} {words:?}: {ran:?}");
    }

    fs::write(root.join("out/own.toml"), "version = 2\nexports.path = '.'").unwrap();
    let ran = run(without_policy(&scratch, "out").args(["--policy", "out/own.toml"]));
    assert_has(ran.stderr, "folder of the policy");
    let mut lenient = scratch.command(&format!("{ON}sandbox.landlock = 'best-effort'"));
    let ran = run(faking(&mut lenient, libc::SYS_landlock_create_ruleset, vec![], libc::ENOSYS));
    assert!(ran.status == 2 && ran.stderr.contains("exports need Landlock"), "{ran:?}");
}

#[test]
fn only_the_supervisors_sandbox_is_widened_and_verify_finds_no_hole() {
    let scratch = shop_with_folder();
    let report = |policy: &str, words: &[&str]| -> Value {
        serde_json::from_str(&scratch.run(policy, words).stdout).unwrap()
    };
    let [off, on] = ["", ON].map(|policy| report(policy, &["policy", "explain", "--json"]));
    assert_eq!(on["exports"], json!({ "path": scratch.root.join("out"), "max_mib": 1024 }));
    assert!(!off["roles"].to_string().contains("O_CREAT") && off.get("exports").is_none());
    assert_eq!(on["roles"][0]["export_folder"], on["exports"]["path"]);
    assert_eq!(on["roles"][1]["syscalls"], off["roles"][1]["syscalls"]);
    assert_eq!(on["roles"][2], off["roles"][2]);
    assert_has(scratch.run(ON, &["policy", "explain"]).stdout, "new files only, under");

    let verified = report(ON, &["verify", "--json"]);
    assert_eq!(verified["ok"], true);
    for (operation, layers) in [
        ("export_elsewhere", json!(["landlock"])),
        ("export_as_side_file", json!(["landlock"])),
        ("export_through_symlink", json!(["landlock"])),
        ("overwrite_export", json!(["seccomp"])),
        ("unlink_export", json!(["landlock", "seccomp"])),
        ("truncate_descriptor", json!(["read_only_descriptor"])),
    ] {
        let mut probes = verified["probes"].as_array().unwrap().iter();
        let probe =
            probes.find(|probe| probe["role"] == "supervisor" && probe["operation"] == operation);
        assert_eq!(probe.unwrap()["blocked_by"], layers, "{operation}");
    }
}
