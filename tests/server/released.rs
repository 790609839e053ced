//! What each release promised still holds. `tests/released/README.md` describes the fixtures.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::support::*;

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(RELEASES).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

fn json_lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// What `binary` gives for one row of `calls.jsonl`, without the wording that is free to change.
fn outcome(binary: &Path, release: &Path, row: &Value) -> Value {
    let mut command = bare_command(binary);
    command.current_dir(release).args(["--db", "shop.db"]);
    command.args(row["words"].as_array().into_iter().flatten().map(|word| word.as_str().unwrap()));
    if let Some(tool) = row["tool"].as_str() {
        let mut reply = Server::start(&mut command).call(tool, row["arguments"].clone());
        reply.as_object_mut().unwrap().remove("warnings");
        if let Some(error) = reply.get_mut("error").and_then(Value::as_object_mut) {
            let keeps_its_words =
                ["SQL_ERROR", "TABLE_NOT_FOUND"].contains(&error["code"].as_str().unwrap());
            error.retain(|key, _| {
                key == "code" || key == "position" || (key == "message" && keeps_its_words)
            });
        }
        reply
    } else if row["list"] == true {
        let listed = Server::start(&mut command).request("tools/list", json!({}));
        let tools = listed["result"]["tools"].as_array().unwrap().iter();
        tools
            .map(|tool| (tool["name"].as_str().unwrap(), arguments_of(&tool["inputSchema"])))
            .collect()
    } else {
        let ran = run(&mut command);
        let is_query = row["words"].as_array().unwrap().contains(&json!("query"));
        if is_query {
            json!({ "status": ran.status, "stdout": ran.stdout })
        } else {
            json!({ "status": ran.status })
        }
    }
}

fn arguments_of(schema: &Value) -> Value {
    let properties = schema["properties"].as_object().unwrap().iter();
    let types: Value =
        properties.map(|(name, property)| (name.as_str(), property["type"].clone())).collect();
    json!({ "types": types, "required": schema["required"] })
}

/// Objects may gain keys. Everything else must be as it was.
fn still_holds(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| still_holds(then, now)))
        }
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len()
                && then.iter().zip(now).all(|(then, now)| still_holds(then, now))
        }
        _ => then == now,
    }
}

#[test]
fn only_a_new_key_counts_as_no_change() {
    let then = json!({ "a": [{ "b": null }] });
    assert!(still_holds(&then, &json!({ "a": [{ "b": null, "c": 1 }], "d": 2 })));
    for now in
        [json!({ "a": [{}] }), json!({ "a": [{ "b": 0 }] }), json!({ "a": [{ "b": null }, 1] })]
    {
        assert!(!still_holds(&then, &now), "{now}");
    }
}

#[test]
fn every_call_gives_the_keys_and_values_that_it_gave() {
    for release in releases() {
        for row in json_lines(&release.join("calls.jsonl")) {
            if is_strict_check_of_untied_example(&release, &row) {
                continue;
            }
            let now = outcome(BINARY.as_ref(), &release, &row);
            assert!(
                row["gave"].is_object() && still_holds(&row["gave"], &now),
                "{row}\nnow gives {now}"
            );
        }
    }
}

/// The releases whose example for tenants does not say which tables all tenants share.
const RELEASES_WITH_UNTIED_EXAMPLE: [&str; 2] = ["0.2.0", "0.3.0"];

/// Whether a call is the strict check of such an example, which has new findings.
fn is_strict_check_of_untied_example(release: &Path, row: &Value) -> bool {
    let words = row["words"].to_string();
    RELEASES_WITH_UNTIED_EXAMPLE.iter().any(|name| release.ends_with(name))
        && words.contains("shop-tenants.toml")
        && words.contains("--strict")
}

#[test]
fn the_example_for_tenants_passes_a_strict_check_after_the_changelogs_steps() {
    for release in RELEASES_WITH_UNTIED_EXAMPLE {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(release);
        let released = fs::read_to_string(folder.join("with-variables/shop-tenants.toml")).unwrap();
        let released = &released[released.find("version =").unwrap()..];
        let released = released.replace("path = \"../shop.db\"", "");
        let upgraded = released
            .replace("rows = \"order_id IN", "follows = 'orders'\n# \"")
            .replace("[tables.products]", "[tables.products]\nshared = true")
            .replace("[views.best_sellers]", "[views.best_sellers]\nshared = true")
            .replace(
                "[review.accept]",
                "[review.accept]\n'releases-withheld:best_sellers' = 'Public'",
            );
        let scratch = Scratch::shop();
        let check = |policy: &str| {
            scratch.run(policy, &["--set", "customer=7", "policy", "check", "--strict"])
        };
        assert_has(check(&released).stdout, "not-tied:products");
        let checked = check(&upgraded);
        assert_eq!(checked.status, 0, "{release}: {checked:?}");
    }
}

#[test]
fn every_example_policy_still_fits() {
    for release in releases() {
        for policy in fs::read_dir(release.join("policy")).unwrap() {
            let mut command = bare_command(BINARY);
            command
                .arg("--db")
                .arg(release.join("shop.db"))
                .arg("--policy")
                .arg(policy.unwrap().path());
            let ran = run(command.args(["policy", "check"]));
            assert_eq!(ran.status, 0, "{ran:?}");
        }
    }
}

#[test]
fn every_team_file_gives_each_caller_what_it_gave() {
    let folders =
        releases().into_iter().map(|release| release.join("team")).filter(|folder| folder.exists());
    let checked = folders.map(|folder| {
        // `team check` wants the socket's folder, which only a machine with the service has.
        let scratch = Scratch::new();
        let team = fs::read_to_string(folder.join("team.toml"))
            .unwrap()
            .replace("/run/shop-sql", scratch.root.to_str().unwrap())
            .replace("\"../", &format!("\"{}/../", folder.display()))
            .replace("\"jwks.json", &format!("\"{}/jwks.json", folder.display()));
        let team_file = scratch.root.join("team.toml");
        fs::write(&team_file, team).unwrap();
        let ran = run(bare_command(BINARY).args(["team", "check"]).arg(team_file));
        assert_eq!(ran.status, 0, "{ran:?}");
        let callers = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        fs::read_to_string(folder.join("callers.txt"))
            .unwrap()
            .lines()
            .for_each(|line| assert_has(&callers, line));
        assert_eq!(
            run(bare_command(BINARY).args(["audit", "verify"]).arg(folder.join("audit.jsonl")))
                .status,
            0
        );
    });
    assert!(checked.count() > 0);
}

#[test]
fn an_old_log_is_kept_whole_and_its_calls_are_recorded_as_they_were() {
    for release in releases() {
        let scratch = Scratch::new();
        let log = scratch.root.join("log");
        fs::copy(release.join("audit.jsonl"), &log).unwrap();
        let old_records = json_lines(&log);
        let mut command = bare_command(BINARY);
        let mut server = Server::start(
            command.arg("--db").arg(release.join("shop.db")).arg("--audit-log").arg(&log),
        );
        for call in old_records.iter().filter(|record| record["event"] == "call") {
            server.request(
                "tools/call",
                json!({ "name": call["tool"], "arguments": call["arguments"] }),
            );
        }
        drop(server);
        assert!(
            fs::read(&log).unwrap().starts_with(&fs::read(release.join("audit.jsonl")).unwrap())
        );
        let new_records = json_lines(&log).split_off(old_records.len());
        // The first release wrote no stop record.
        let before_the_stop =
            |records: &[Value]| records.iter().filter(|record| record["event"] != "stop").count();
        assert_eq!(before_the_stop(&new_records), before_the_stop(&old_records));
        for (then, now) in old_records.iter().zip(&new_records) {
            for (key, value) in then.as_object().unwrap() {
                let repeats =
                    ["event", "tool", "arguments", "outcome", "rows"].contains(&key.as_str());
                assert!(
                    now.get(key).is_some_and(|now| !repeats || now == value),
                    "{key} of {then}\nis now {now}"
                );
            }
        }
    }
}

#[test]
#[ignore = "writes a release's fixtures: see tests/released/README.md"]
fn record() {
    let binary = PathBuf::from(env::var_os("RELEASED_BINARY").unwrap());
    let release = Path::new(RELEASES).join(env::var_os("RELEASE").unwrap());
    let mut rows = json_lines(&release.join("calls.jsonl"));
    // On the built-in sample, so that the log names no path.
    let log = release.join("audit.jsonl");
    fs::write(&log, "").unwrap();
    let mut logging =
        Server::start(bare_command(&binary).current_dir("/").arg("--audit-log").arg(log));
    assert_has(logging.stderr(), "sample data");
    for row in &mut rows {
        row["gave"] = outcome(&binary, &release, row);
        if row["words"].is_null() && row["tool"].is_string() {
            logging.call(row["tool"].as_str().unwrap(), row["arguments"].clone());
        }
    }
    fs::write(
        release.join("calls.jsonl"),
        rows.iter().map(|row| format!("{row}\n")).collect::<String>(),
    )
    .unwrap();
}
