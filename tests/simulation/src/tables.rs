//! Generates one ordinary table: its key, its rules, and statements that change it.
//!
//! Every table has a serial number `n`, by which changes find their rows, a `tenant`, a `parent`
//! that holds an `n` of the table before it, a `body` and a `pin`. Tenant 1 is the agent's, rows
//! move between tenants 0 and 1, and the rows of tenant 2 stay there.

use fastrand::Rng;

/// Text that occurs only in withheld data.
pub const MARKER: &str = "SECRET";

/// A kind of primary key.
struct Key {
    /// The definitions of the columns `k` and `k2`.
    columns: &'static str,
    /// The table's constraint, with its leading comma.
    constraint: &'static str,
    /// The value of `k` for the number `#`.
    value: &'static str,
    /// Whether the table could be `WITHOUT ROWID`.
    is_never_null: bool,
}

const TEXT_VALUE: &str = "printf('%s%x', iif(# % 2, 'k', 'K'), # * 2654435761 % 65536)";
const MIXED_VALUE: &str = "CASE # % 4 WHEN 0 THEN # WHEN 1 THEN 'k' || # WHEN 2 THEN # + 0.5 ELSE unhex(printf('%08x', #)) END";

const fn key(columns: &'static str, constraint: &'static str, value: &'static str) -> Key {
    Key { columns, constraint, value, is_never_null: true }
}

const KEYS: &[Key] = &[
    key("k INTEGER PRIMARY KEY, k2", "", "#"),
    key("k INTEGER PRIMARY KEY, k2", "", "# * 7919 % 10007 - 5000"),
    key("k INTEGER PRIMARY KEY DESC, k2", "", "#"),
    key("k TEXT PRIMARY KEY, k2", "", TEXT_VALUE),
    key("k TEXT COLLATE NOCASE PRIMARY KEY, k2", "", TEXT_VALUE),
    key("k TEXT, k2", ", PRIMARY KEY (k COLLATE NOCASE DESC)", TEXT_VALUE),
    key("k REAL PRIMARY KEY, k2", "", "# * 0.25"),
    key("k PRIMARY KEY, k2", "", MIXED_VALUE),
    key("k INT, k2 TEXT", ", PRIMARY KEY (k, k2)", "# % 11"),
    key("k INT, k2 TEXT", ", PRIMARY KEY (k, k2 DESC)", "# % 11"),
    key("k INT, k2 TEXT", ", PRIMARY KEY (k2 DESC, k DESC)", "# % 11"),
    Key { is_never_null: false, ..key("k TEXT PRIMARY KEY, k2", "", "iif(# % 9, 'k' || #, NULL)") },
    Key { is_never_null: false, ..key("k, k2", "", "# % 11") },
];

pub struct Table {
    pub name: String,
    /// The statements that create the table and its indexes.
    pub create: String,
    /// The table's lines in the policy.
    pub rules: String,
    /// The query that gives the oracle what the agent should see.
    pub meaning: String,
    /// The columns of that query.
    pub visible_columns: String,
    /// Whether `k` is an integer rowid, and it and `body` are shown as they are.
    pub suits_full_text: bool,
    has_filter: bool,
    key_value: &'static str,
    /// The values of `body` and `pin` for the row number `i`.
    body: String,
    pin: String,
}

impl Table {
    /// The next table: `t0`, `t1` and so on. Without `may_have_rules` it is shown whole.
    pub fn generate(earlier_tables: &[Table], may_have_rules: bool, random: &mut Rng) -> Self {
        let (name, earlier) = (format!("t{}", earlier_tables.len()), earlier_tables.last());
        let key = &KEYS[random.usize(..KEYS.len())];
        let is_without_rowid = key.is_never_null && random.u8(..3) == 0;
        let generated = random.choice(["", "", "VIRTUAL", "STORED"]).unwrap();

        let reference =
            earlier.map_or(String::new(), |earlier| format!(" REFERENCES {} (n)", earlier.name));
        let mut create = format!(
            "CREATE TABLE {name} ({}, n INT UNIQUE, tenant INT, parent INT{reference}, body TEXT, pin TEXT",
            key.columns
        );
        if !generated.is_empty() {
            create += &format!(", twice INT AS (n * 2) {generated}");
        }
        create += &format!(
            "{}){};",
            key.constraint,
            if is_without_rowid { " WITHOUT ROWID" } else { "" }
        );
        for (suffix, definition) in [
            ("tenant", "(tenant)"),
            ("parent", "(parent, pin)"),
            ("partial", "(n DESC) WHERE tenant = 1"),
            ("expression", "(length(body))"),
        ] {
            if random.u8(..4) == 0 {
                create += &format!("CREATE INDEX {name}_{suffix} ON {name} {definition};");
            }
        }

        let is_restricted = may_have_rules && random.u8(..5) > 0;
        let rules =
            if is_restricted { Rules::generate(&name, earlier, random) } else { Rules::default() };
        let mut shown = vec!["k", "k2", "n", "tenant", "parent", "body", "pin"];
        if !generated.is_empty() {
            shown.push("twice");
        }
        shown.retain(|column| !rules.hidden.contains(column));
        let value_of = |column: &&str| match rules.masks.iter().find(|(masked, _)| masked == column)
        {
            Some((_, mask)) => format!("{} AS {column}", mask.for_oracle()),
            None => column.to_string(),
        };
        let values: Vec<String> = shown.iter().map(value_of).collect();
        let filter = rules.filter.as_ref().map_or("1".into(), Sql::for_oracle);

        let long_row = random.choice([0, 0, 700, 5000]).unwrap();
        let text = |word: &str| {
            format!("printf('{word} %d %.*c', i, iif(i % 23, 40, 40 + {long_row}), 'x')")
        };
        let body = if rules.withholds_other_tenants {
            format!("iif(i % 3 = 2, {}, {})", text(MARKER), text("public"))
        } else {
            text("public")
        };
        Self {
            create,
            rules: rules.in_policy(&name),
            meaning: format!("SELECT {} FROM {name} WHERE {filter}", values.join(", ")),
            visible_columns: shown.join(", "),
            suits_full_text: key.columns == KEYS[0].columns
                && !is_without_rowid
                && rules.masks.is_empty()
                && shown.contains(&"k"),
            has_filter: rules.filter.is_some(),
            key_value: key.value,
            body,
            pin: format!("'{}' || i", if is_restricted { MARKER } else { "plain" }),
            name,
        }
    }

    /// A statement that adds the rows with these numbers, unless they are there.
    pub fn insert(&self, first: u32, last: u32) -> String {
        let Self { name, body, pin, .. } = self;
        format!(
            "{} INSERT OR IGNORE INTO {name} (k, k2, n, tenant, parent, body, pin) \
             SELECT {}, 'b' || i, i, i % 3, i * 7 % 200, {body}, {pin} FROM numbers",
            numbers(first, last),
            self.key_value.replace('#', "i")
        )
    }

    /// A statement that changes some rows with numbers up to `most`.
    pub fn change(&self, most: u32, random: &mut Rng) -> String {
        let (name, n) = (&self.name, random.u32(1..=most));
        let last = n + random.choice([0, 3, 30, 120]).unwrap();
        match random.u8(..8) {
            0 | 1 => self.insert(n, last),
            2 => format!("DELETE FROM {name} WHERE n BETWEEN {n} AND {last}"),
            3 => {
                format!(
                    "UPDATE {name} SET tenant = 1 - tenant WHERE tenant < 2 AND n BETWEEN {n} AND {last}"
                )
            }
            4 => format!(
                "UPDATE {name} SET body = substr(body, 1, length(body) - 3) || '{n:03}' WHERE n % 23 = {n} % 2"
            ),
            5 => format!("UPDATE {name} SET parent = ({n} + n) % 200 WHERE n % 17 = {n} % 17"),
            6 => format!("UPDATE {name} SET pin = pin || '{n}' WHERE n BETWEEN {n} AND {last}"),
            _ => {
                let key = self.key_value.replace('#', &random.u32(1..=most * 2).to_string());
                format!("UPDATE OR IGNORE {name} SET k = {key} WHERE n = {n}")
            }
        }
    }
}

/// A `WITH` clause that defines the table `numbers (i)`.
pub fn numbers(first: u32, last: u32) -> String {
    format!(
        "WITH RECURSIVE numbers (i) AS (VALUES ({first}) UNION ALL SELECT i + 1 FROM numbers WHERE i < {last})"
    )
}

/// SQL in which `seen.` stands before a table as the agent sees it, and `unrestricted.` before a real one.
pub struct Sql(pub String);

impl Sql {
    pub fn for_policy(&self) -> String {
        self.0.replace("seen.", "")
    }

    pub fn for_oracle(&self) -> String {
        self.0.replace("seen.", "seen_").replace("unrestricted.", "main.")
    }
}

#[derive(Default)]
struct Rules {
    hidden: Vec<&'static str>,
    masks: Vec<(&'static str, Sql)>,
    filter: Option<Sql>,
    /// The table that the policy names in `follows`. The filter then only tells the oracle its meaning.
    follows: Option<String>,
    withholds_other_tenants: bool,
}

impl Rules {
    fn generate(name: &str, earlier: Option<&Table>, random: &mut Rng) -> Self {
        let mut rules = Self { hidden: vec!["pin"], ..Self::default() };
        match random.u8(..6) {
            0 => rules.hidden.push("k"),
            1 => rules.masks.push(("k", Sql("length(quote(k))".into()))),
            _ => {}
        }
        let body_mask = match random.u8(..8) {
            0 => Some("substr(body, 1, 12)".into()),
            1 => Some(format!("(SELECT count(*) FROM unrestricted.vault v WHERE v.n = {name}.n)")),
            2 => Some(format!(
                "(SELECT o.tenant FROM unrestricted.{name} o WHERE o.n = {name}.parent)"
            )),
            _ => None,
        };
        rules.masks.extend(body_mask.map(|mask| ("body", Sql(mask))));
        let can_follow = earlier.is_some_and(|earlier| earlier.has_filter);
        let filter = match (random.u8(..8), earlier.map(|earlier| &earlier.name)) {
            (0, _) => return rules,
            (1, Some(earlier)) => format!("parent IN (SELECT n FROM seen.{earlier})"),
            (2, Some(earlier)) => {
                format!("EXISTS (SELECT 1 FROM seen.{earlier} p WHERE p.n = {name}.parent)")
            }
            (3, Some(earlier)) if can_follow => {
                rules.follows = Some(earlier.into());
                format!("parent IN (SELECT n FROM seen.{earlier})")
            }
            (4, _) => {
                "tenant = 1 AND n NOT IN (SELECT n FROM unrestricted.vault WHERE n % 2)".into()
            }
            (5, _) => format!("tenant = 1 AND n > (SELECT count(*) % 9 FROM unrestricted.{name})"),
            _ => "tenant = 1".into(),
        };
        rules.withholds_other_tenants = filter.starts_with("tenant = 1");
        rules.filter = Some(Sql(filter));
        rules
    }

    fn in_policy(&self, name: &str) -> String {
        let mut lines = String::new();
        if !self.hidden.is_empty() {
            lines += &format!("tables.{name}.hide = {:?}\n", self.hidden);
        }
        for (column, mask) in &self.masks {
            lines += &format!("tables.{name}.mask.{column} = {:?}\n", mask.for_policy());
        }
        match (&self.follows, &self.filter) {
            (Some(parent), _) => lines += &format!("tables.{name}.follows = {parent:?}\n"),
            (None, Some(filter)) => {
                lines += &format!("tables.{name}.rows = {:?}\n", filter.for_policy())
            }
            (None, None) => {}
        }
        lines
    }
}
