//! Over generated schemas, data and policies: under a policy that starts, changing only another
//! tenant's own rows changes nothing that this tenant sees.
//!
//! The generator knows who owns each row, without reading the policy. The policy's author knows the
//! schema, and is careless: a rule may be missing, wrong, or written by hand. The other tenant's
//! rows come from a second seed, so two databases differ in those rows alone.

use fastrand::Rng;

use super::*;

/// How many tables a generated schema has, beside `users` and `memberships`.
const TABLE_COUNT: usize = 4;
/// Row filters that a careless author might write. Some can fail on another tenant's row.
const FILTERS: &[&str] = &[
    "v > 2",
    "v = 1 OR v > 3",
    "1 OR 1 -- any row",
    "v < 5 /* ) */",
    "NOT v = 3",
    "v IS NOT NULL OR :tenant",
    "json_extract(meta, '$.on')",
    "abs(v) < 6",
];
/// Ways to filter by a tenant column by hand. Only the first can be right.
const FILTERS_BY_HAND: &[&str] = &[
    "org = :tenant",
    "org = :tenant AND v > 1 OR v = 0",
    "org <> :tenant",
    "org LIKE :tenant",
    "org = :tenant OR org IS NULL OR v = 1",
];

/// How the rows of a generated table come to have an owner.
#[derive(Clone, Copy)]
enum Ownership {
    /// By the column `org`, which has this declared type. Some rows have a NULL, and are nobody's.
    Column(&'static str),
    /// By a declared key to the earlier table with this number.
    Parent(usize),
    /// By `target_type` and `target_id`. The type `a` is the earlier table with this number, and
    /// the other types are tables whose ids overlap with its ids.
    Generic(usize),
    /// By nothing that the schema shows, although each row refers to a user.
    OnlyUser,
}

/// A generated schema, with the ids of its two tenants as SQL.
struct Application {
    tables: Vec<Ownership>,
    is_string: bool,
    our_id: &'static str,
    their_id: &'static str,
}

fn pick<'a>(random: &mut Rng, items: &[&'a str]) -> &'a str {
    items[random.usize(..items.len())]
}

impl Application {
    fn new(random: &mut Rng) -> Self {
        let (our_id, their_id, types): (_, _, &[&str]) = match random.u8(..4) {
            0 => ("'ab'", "'AB'", &["TEXT", "TEXT COLLATE NOCASE", ""]),
            1 => ("'07'", "'7'", &["TEXT", "TEXT COLLATE RTRIM", ""]),
            _ => ("1", "2", &["INT", "TEXT", "REAL", ""]),
        };
        let mut tables = vec![Ownership::Column(pick(random, types))];
        for number in 1..TABLE_COUNT {
            tables.push(match random.u8(..8) {
                0 | 1 => Ownership::Column(pick(random, types)),
                2 => Ownership::Generic(random.usize(..number)),
                3 => Ownership::OnlyUser,
                _ => Ownership::Parent(random.usize(..number)),
            });
        }
        Self { tables, is_string: our_id.starts_with('\''), our_id, their_id }
    }

    /// The script for the schema and the rows. Ids 1 to 9 are ours, 11 to 19 theirs, and 21 nobody's.
    fn script(&self, our_seed: u64, their_seed: u64) -> String {
        let mut script = "CREATE TABLE users (id INTEGER PRIMARY KEY, v, meta);
            CREATE TABLE memberships (org, user_id REFERENCES users, v, meta); INSERT INTO users VALUES (21, 1, '{}');"
            .to_owned();
        for (number, ownership) in self.tables.iter().enumerate() {
            let owner = match ownership {
                Ownership::Column(declared) => format!("org {declared}"),
                Ownership::Parent(parent) => format!("parent_id INT REFERENCES t{parent}"),
                Ownership::Generic(_) => "target_type, target_id INT".into(),
                Ownership::OnlyUser => "spare".into(),
            };
            script += &format!(
                "CREATE TABLE t{number} (id INTEGER PRIMARY KEY, user_id INT REFERENCES users, v, meta, {owner});"
            );
            if let Ownership::Column(_) = ownership {
                script += &format!(
                    "CREATE INDEX i{number} ON t{number} (org); INSERT INTO t{number} VALUES (21, 21, 1, '{{}}', NULL);"
                );
            }
        }
        script + &self.rows_of_tenant(true, our_seed) + &self.rows_of_tenant(false, their_seed)
    }

    /// The script that inserts one tenant's rows. User 21 is a member of both tenants.
    fn rows_of_tenant(&self, is_ours: bool, seed: u64) -> String {
        let mut random = Rng::with_seed(seed);
        let (tenant, base) = if is_ours { (self.our_id, 0) } else { (self.their_id, 10) };
        let values = |random: &mut Rng| {
            let number = random.u8(..7).to_string();
            if is_ours {
                format!("{number}, '{{\"on\":{}}}'", random.u8(..2))
            } else {
                format!(
                    "{}, {}",
                    pick(random, &[&number, "-9223372036854775808"]),
                    pick(random, &["'{\"on\":1}'", "'not JSON'"])
                )
            }
        };
        let mut script =
            format!("INSERT INTO memberships VALUES ({tenant}, 21, {});", values(&mut random));
        for id in base + 1..base + random.u8(6..10) {
            script += &format!("INSERT INTO users VALUES ({id}, {});", values(&mut random));
            script += &format!(
                "INSERT INTO memberships VALUES ({tenant}, {id}, {});",
                values(&mut random)
            );
            for (number, ownership) in self.tables.iter().enumerate() {
                let own_parent = base + random.u8(1..6);
                let owner = match ownership {
                    Ownership::Column(_) => tenant.to_owned(),
                    // A row under a parent that is nobody's still belongs to the tenant who made it.
                    Ownership::Parent(_) if random.u8(..4) == 0 => "21".into(),
                    Ownership::Parent(_) => own_parent.to_string(),
                    Ownership::Generic(_) if random.bool() => format!("'a', {own_parent}"),
                    Ownership::Generic(_) => format!("'b', {}", random.u8(1..16)),
                    Ownership::OnlyUser => "NULL".into(),
                };
                let user = if random.bool() { 21 } else { base + 1 };
                script += &format!(
                    "INSERT INTO t{number} VALUES ({id}, {user}, {}, {owner});",
                    values(&mut random)
                );
            }
        }
        script
    }

    /// A policy by a careless author. It marks no table as shared, and reads no `unrestricted.` table.
    fn policy(&self, random: &mut Rng) -> String {
        let kind = if self.is_string { "string" } else { "integer" };
        let mut policy = format!(
            "access.tables = 'listed'\nvariables.tenant = {{ type = '{kind}', default = {} }}\n[tables.memberships]\ntenant = 'org'\n",
            self.our_id
        );
        let mut add_table =
            |random: &mut Rng, header: String, key: String, mut filter: Vec<&str>| {
                if random.u8(..3) == 0 {
                    filter.push(pick(random, FILTERS));
                }
                policy += &format!("{header}\n{key}\n");
                if !filter.is_empty() {
                    policy += &format!("rows = '''{}\n'''\n", filter.join(" AND "));
                }
                if random.u8(..8) == 0 {
                    policy += "hidden = true\n";
                }
            };
        add_table(random, String::new(), String::new(), Vec::new());
        let referrers =
            pick(random, &["'memberships'", "'memberships'", "['memberships', 't0']", "'t1'"]);
        add_table(
            random,
            "[tables.users]".into(),
            format!("referenced_by = {referrers}"),
            Vec::new(),
        );
        for (number, ownership) in self.tables.iter().enumerate() {
            let mut filter = Vec::new();
            let key = match (ownership, random.u8(..10)) {
                (Ownership::OnlyUser, 0..7) => "hidden = true".into(),
                (_, 0) if random.bool() => String::new(),
                (Ownership::OnlyUser, _) => "follows = 'users'".into(),
                (Ownership::Column(_), 1 | 2) => {
                    filter.push(pick(random, FILTERS_BY_HAND));
                    String::new()
                }
                (Ownership::Column(_), 3 | 4) => {
                    "tenant = { column = 'org', null = 'shared' }".into()
                }
                (Ownership::Column(_), _) => "tenant = 'org'".into(),
                (Ownership::Parent(parent), 1) => format!("follows = ['users', 't{parent}']"),
                (Ownership::Parent(parent), _) => format!("follows = 't{parent}'"),
                (Ownership::Generic(parent), choice) => {
                    if choice > 2 {
                        filter.push("target_type = 'a'");
                    }
                    format!("follows = {{ table = 't{parent}', columns = ['target_id'] }}")
                }
            };
            if key != "hidden = true" {
                add_table(random, format!("[tables.t{number}]"), key, filter);
            }
        }
        policy
    }
}

/// Every reply that the agent gets about the tables and their rows.
fn all_that_shows(scratch: &Scratch, policy: &str) -> Vec<Value> {
    let mut server = scratch.serve(policy);
    let mut replies =
        vec![server.call("list_tables", json!({})), server.call("summarize_database", json!({}))];
    for table in ["users", "memberships", "t0", "t1", "t2", "t3"] {
        replies.push(
            server.call("query_database", json!({ "sql": format!("SELECT * FROM {table}") })),
        );
    }
    replies
}

#[test]
fn another_tenants_rows_change_nothing_under_any_policy_that_starts() {
    let (mut started, mut refused, mut rows_seen) = (0, 0, 0);
    for seed in 0..seeds(160) {
        let mut random = Rng::with_seed(seed);
        let application = Application::new(&mut random);
        let rules = application.policy(&mut random);
        let one = Scratch::with(&format!(
            "PRAGMA foreign_keys = 0; BEGIN; {} COMMIT",
            application.script(seed, 2 * seed)
        ));
        let trial = one.run(&rules, &["query", "SELECT 1"]);
        if trial.status != 0 {
            assert_eq!(trial.status, 2, "seed {seed}: {rules}\n{trial:?}");
            refused += 1;
            continue;
        }
        started += 1;
        let other = Scratch::with(&format!(
            "PRAGMA foreign_keys = 0; BEGIN; {} COMMIT",
            application.script(seed, 2 * seed + 1)
        ));
        let [live, sealed] = both_kinds(&rules).map(|policy| {
            let shown = all_that_shows(&one, &policy);
            assert_eq!(shown, all_that_shows(&other, &policy), "seed {seed}: {policy}");
            Vec::from_iter(shown.iter().map(|reply| reply["rows"].clone()))
        });
        assert_eq!(live, sealed, "seed {seed}: {rules}");
        rows_seen += live.iter().filter_map(Value::as_array).map(Vec::len).sum::<usize>();
    }
    println!(
        "{started} policies started, {refused} were refused, and {rows_seen} rows were compared"
    );
    assert!(
        started >= 30 && refused >= 30 && rows_seen >= 500,
        "{started}, {refused}, {rows_seen}"
    );
}
