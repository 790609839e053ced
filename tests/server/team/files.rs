//! The team file's mistakes, and the commands that need no service.

use std::fs;

use sha2::{Digest, Sha256};

use super::service::*;
use crate::support::*;

#[test]
#[rustfmt::skip]
fn check_and_serve_name_each_mistake() {
    let service = Service::prepare(SALES, &with_tokens([("a", 1)]), "");
    let files = ["team.toml", "support.toml"].map(|name| service.scratch.root.join(name));
    let sound = files.each_ref().map(|file| fs::read_to_string(file).unwrap());
    let twice = with_tokens([("a", 2)]) + "[[callers]]";
    for (old, new, cause) in [
        ("version = 1", "version = 2", "`version = 1`"),
        ("set.tenant", "sett.tenant", "line 11: unknown field `sett`"),
        ("set.tenant = 1", "", "caller 1: the policy's variable tenant needs set.tenant"),
        ("set.tenant = 1", "set.tenant = '1'", "set.tenant is not of the type"),
        ("set.tenant", "set.tenent", "has no variable tenent"),
        ("set.tenant = 1", "set_from_claims.tenant = 'org'", "needs claims"),
        ("role = 'support'", "role = 'suport'", "no [roles.suport]"),
        ("name = 'a'", "user = 'root'", "exactly one of"),
        ("token_sha256 = '", "token_sha256 = 'pasted-secret", "64 hex digits"),
        ("[[callers]]", &twice, "caller 2: an earlier caller has this token"),
        ("[[callers]]", "[[callers]]\nclaims = {}\nrole = 'support'\n[[callers]]", "give each claim"),
        ("[[callers]]", "[[callers]]\nclaims.a = 1\nrole = 'support'\nset.tenant = 1\n[[callers]]", "needs [oauth]"),
        ("'127.0.0.1:", "'0.0.0.0:1' #", "in the clear"),
        ("'https://data", "'data", "listen.url"),
        ("audit.path", "listen.origins = ['*']\naudit.path", "listen.origins"),
        ("data/log", "data/test.db-wal", "has another job"),
        ("data/log", "team.toml", "has another job"),
        ("audit.path", "audit.key_file = 'none'\naudit.path", "cannot use the key"),
        ("database.path = 'data/test.db'", "", "must name its database"),
        ("variables.", "exports.path = 'out'\nvariables.", "turns on exports"),
        ("variables.", "audit.path = 'own'\nvariables.", "Move it to the team file"),
        ("tenant = :tenant", "tenent = :tenant", "support.toml:4: tables.sales.rows"),
    ] {
        for (file, text) in files.iter().zip(&sound) {
            let text = text.replacen(old, new, 1);
            fs::write(file, if cause == "in the clear" { text.replace("https", "http") } else { text }).unwrap();
        }
        for verb in ["check", "serve"] {
            let ran = run(&mut service.command(verb));
            assert!(ran.status == 2 && ran.stderr.contains(cause) && !ran.stderr.contains("pasted-secret"), "{new}: {ran:?}");
        }
    }
    // As Windows' editors save it.
    files.iter().zip(&sound).for_each(|(file, text)| fs::write(file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap());
    let ran = run(&mut service.command("check"));
    assert!(ran.status == 0 && ran.stdout.contains("token:a  support  tenant = 1"), "{ran:?}");
    assert!(!service.scratch.root.join("data/log").exists());
}

#[test]
fn a_new_token_comes_with_its_line() {
    let [one, other] = [(); 2].map(|()| run(bare_command(BINARY).args(["team", "token"])).stdout);
    let (token, line) = one.split_once('\n').unwrap();
    let hash: String = Sha256::digest(token).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!((token.len(), line), (64, &*format!("token_sha256 = \"{hash}\"\n")));
    assert_ne!(one, other);
}

#[test]
fn a_launcher_names_the_caller_and_a_caller_chooses_nothing() {
    let scratch = Scratch::shop();
    scratch.run("audit.path = 'log'", &["--caller", "ssh:\"a\"\n", "query", "SELECT 1"]);
    let log = fs::read_to_string(scratch.root.join("log")).unwrap();
    assert_eq!(
        pluck(&log.lines().flat_map(str::parse::<Value>).collect(), "caller"),
        json!(vec!["ssh:\"a\"\n"; 3])
    );
    let ran = run(bare_command(BINARY).args(["connect", "mcp.sock", "--set", "tenant=2"]));
    assert!(ran.status == 2 && ran.stderr.contains("takes no option"), "{ran:?}");
    assert_has(
        run(bare_command(BINARY).args(["connect", "/no/mcp.sock"])).stderr,
        "Is the team service running?",
    );
}
