//! Queries on a `World`, with the comparisons and joins that lead SQLite to an index.

use fastrand::Rng;

use super::world::{VALUES, pick};

const SOURCES: &[&str] = &["t0", "t1", "t2", "t0", "t1", "t2", "joined", "ruled"];
const COLUMNS: &[&str] = &["id", "a", "a", "b", "c", "m"];
const OPERATORS: &[&str] = &["=", "=", "=", "IS", "<", "<=", ">", ">=", "<>"];

pub struct Queries(pub Rng);

impl Queries {
    fn pick(&mut self, items: &[&'static str]) -> &'static str {
        pick(&mut self.0, items)
    }

    fn column(&mut self, table: &str) -> String {
        format!("{table}.{}", self.pick(COLUMNS))
    }

    fn condition(&mut self, table: &str) -> String {
        let (column, operator) = (self.column(table), self.pick(OPERATORS));
        let [value, other] = [0; 2].map(|_| self.pick(VALUES));
        match self.0.u8(..13) {
            0 => format!("{column} IN ({value}, {other}, 6)"),
            1 => format!("{column} IN (SELECT {} FROM {} z)", self.column("z"), self.pick(SOURCES)),
            2 => format!("{column} BETWEEN {value} AND {other}"),
            3 => format!(
                "{column} {}",
                self.pick(&["LIKE 'a%'", "GLOB 'a*'", "LIKE '5%'", "IS NULL", "NOTNULL"])
            ),
            4 => format!("({} OR {})", self.condition(table), self.condition(table)),
            5 => format!("{} AND {}", self.condition(table), self.condition(table)),
            6 => {
                format!("{column} {operator} {value} COLLATE {}", self.pick(&["NOCASE", "BINARY"]))
            }
            7 => {
                format!(
                    "{column} {operator} CAST({value} AS {})",
                    self.pick(&["INTEGER", "TEXT", "NUMERIC"])
                )
            }
            8 => format!("{table}.id > 4"),
            9 => {
                let (other, source) = (self.column("z"), self.pick(SOURCES));
                format!(
                    "({column}, {table}.m) IN (SELECT {other} {}, z.m FROM {source} z)",
                    self.pick(&["", "COLLATE NOCASE"])
                )
            }
            _ => format!("{column} {operator} {value}"),
        }
    }

    fn link(&mut self) -> String {
        let link = format!("{} {} {}", self.column("y"), self.pick(OPERATORS), self.column("x"));
        match self.0.u8(..6) {
            0 => format!("{link} AND {}", self.link()),
            1 => format!("({link} OR {})", self.link()),
            2 => format!("{link} AND {}", self.condition("y")),
            _ => link,
        }
    }

    /// What it selects, and the rest up to an `ORDER BY`.
    fn body(&mut self) -> (&'static str, String) {
        let (x, y) = (self.pick(SOURCES), self.pick(SOURCES));
        let filter = if self.0.u8(..3) == 0 { "1".into() } else { self.condition("x") };
        match self.0.u8(..5) {
            0 | 1 => ("x.id", format!("FROM {x} x WHERE {filter}")),
            2 => (
                "x.id",
                format!(
                    "FROM {x} x WHERE {filter} AND EXISTS (SELECT 1 FROM {y} y WHERE {})",
                    self.link()
                ),
            ),
            _ => {
                let join = self.pick(&["", "CROSS", "CROSS", "LEFT", "RIGHT", "FULL"]);
                (
                    "x.id, y.id",
                    format!("FROM {x} x {join} JOIN {y} y ON {} WHERE {filter}", self.link()),
                )
            }
        }
    }

    /// Its rows and their order are settled by SQL alone.
    pub fn with_one_answer(&mut self) -> String {
        let (ids, body) = self.body();
        let (column, direction) = (self.column("x"), self.pick(&["", "DESC"]));
        match self.0.u8(..4) {
            0 => format!("SELECT count(*), min(x.id) {body} GROUP BY {column} ORDER BY 2"),
            1 => format!(
                "SELECT {ids}, quote({}) {body} ORDER BY {column} {direction}, {ids} LIMIT 5",
                self.column("x")
            ),
            _ => format!("SELECT {ids}, x.m {body} ORDER BY {ids}"),
        }
    }

    /// Its answer shows the order in which SQLite met the rows, or fails on a row and quotes it.
    pub fn showing_order(&mut self) -> String {
        let (ids, body) = self.body();
        let column = self.column("x");
        match self.0.u8(..8) {
            0 => format!("SELECT group_concat(x.id) {body} GROUP BY {column}"),
            1 => format!(
                "SELECT {ids} {body} ORDER BY {column} {}",
                self.pick(&["", "DESC", "LIMIT 3"])
            ),
            2 => format!("SELECT DISTINCT quote({column}) {body}"),
            3 => format!("SELECT x.id, {}({column}) {body}", self.pick(&["min", "max"])),
            5 => format!("SELECT json_extract('{{}}', x.id) {body} ORDER BY -x.id, x.id"),
            4 => format!("SELECT 1 {body} AND json_extract('{{}}', x.id || quote({column}))"),
            _ => format!("SELECT {ids}, x.m {body}"),
        }
    }
}
