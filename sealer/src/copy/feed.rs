//! The SQL by which one table of the copy gets its rows, for any range of their key.

use std::time::Duration;

use shop_sql_rules::plan::Shape;
use shop_sql_sqlite::{
    allowance, connection::Connection, error::Result, reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::names::quote;

/// The copy's table has the real one's name, so in a query with both it goes by this.
const HELD: &str = "shop_sql_source_held";

pub struct Feed {
    /// The table of the copy, as SQL.
    pub target: String,
    /// Those that are written, as SQL.
    pub columns: Vec<String>,
    pub rows: Rows,
}

pub enum Rows {
    /// They have no visible key, so this query gives all of them, and they are replaced together.
    Together(String),
    ByKey(Box<Keyed>),
}

#[derive(Clone)]
pub struct Keyed {
    pub values: String,
    /// The real table.
    pub source: String,
    pub filter: String,
    /// It tells the copy's rows apart.
    pub key: Key,
    /// The real table is read in its order, and slices are ranges of it.
    pub order: Key,
    pub cutting: Cutting,
    /// It only finds the rows whose keys are gone, for a table that is read in another order than its key's.
    pub only_removes: bool,
}

/// How the end of a slice is found.
#[derive(Clone, Copy, PartialEq)]
pub enum Cutting {
    /// By counting the real rows.
    RealRows,
    /// By counting those that pass the filter, which an index finds in order.
    VisibleRows,
    /// There is one slice.
    Never,
}

#[derive(Clone, PartialEq)]
pub struct Key(pub Vec<KeyPart>);

#[derive(Clone, PartialEq)]
pub struct KeyPart {
    /// As SQL.
    pub name: String,
    /// ` COLLATE …`, or nothing for a rowid.
    pub collate: String,
    pub descending: bool,
}

/// The keys past `after` and up to `up_to`, each as its encoded values. A query takes them as its parameters, in that order.
#[derive(Clone, Copy, Default)]
pub struct Range<'a> {
    pub after: Option<&'a [u8]>,
    pub up_to: Option<&'a [u8]>,
}

impl Key {
    pub fn rowid(name: &str) -> Self {
        Self(vec![KeyPart { name: quote(name), collate: String::new(), descending: false }])
    }

    fn join(&self, part: impl Fn(&KeyPart) -> String) -> String {
        self.0.iter().map(part).collect::<Vec<_>>().join(", ")
    }

    fn is_in_one_direction(&self) -> bool {
        self.0.iter().all(|part| part.descending == self.0[0].descending)
    }

    fn names(&self) -> String {
        self.join(|part| part.name.clone())
    }

    fn order(&self) -> String {
        self.join(|part| {
            format!("{}{}{}", part.name, part.collate, if part.descending { " DESC" } else { "" })
        })
    }

    /// Compares it with parameters.
    pub fn compared(&self, operator: &str) -> String {
        format!(
            "({}) {operator} ({})",
            self.names(),
            self.join(|part| format!("?{}", part.collate))
        )
    }

    fn within(&self, range: Range) -> String {
        let operators = if self.0[0].descending { ["<", ">="] } else { [">", "<="] };
        let bounds = [range.after, range.up_to]
            .into_iter()
            .zip(operators)
            .filter(|(bound, _)| bound.is_some());
        bounds.fold("1".to_owned(), |condition, (_, operator)| {
            format!("{condition} AND {}", self.compared(operator))
        })
    }
}

impl Keyed {
    pub fn new(shape: &Shape, values: String, key: Key, order: Key) -> Self {
        let (source, filter) =
            (shape.source.clone(), shape.filter.clone().unwrap_or_else(|| "1".into()));
        Self { values, source, filter, key, order, cutting: Cutting::RealRows, only_removes: false }
    }

    /// Chooses how to read and to cut the table, by how SQLite would find its visible rows.
    pub fn choose_cutting(&mut self, connection: &Connection) -> Result<()> {
        let mut steps = Vec::new();
        if self.filter != "1" {
            let Self { values, source, filter, order, .. } = self;
            let sql = format!(
                "EXPLAIN QUERY PLAN SELECT {values} FROM {source} WHERE {filter} ORDER BY {}",
                order.order()
            );
            steps = connection.own_rows(&sql, |step| {
                Ok((step.get::<_, i64>(1)?, step.get::<_, String>(3).unwrap_or_default()))
            })?;
            steps.retain(|(parent, _)| *parent == 0);
        }
        let first_loop = steps
            .iter()
            .map(|(_, step)| step)
            .find(|step| step.starts_with("SEARCH") || step.starts_with("SCAN"));
        let searches = first_loop.is_some_and(|step| step.starts_with("SEARCH"));
        let sorts = steps.iter().any(|(_, step)| step.contains("TEMP B-TREE"));
        if !self.order.is_in_one_direction() || searches && self.is_quickly_read(connection)? {
            self.cutting = Cutting::Never;
        } else if searches && !sorts {
            self.cutting = Cutting::VisibleRows;
        }
        Ok(())
    }

    /// Whether all the visible rows cost less than a hundredth of a scan of the file, as for a small tenant.
    fn is_quickly_read(&self, connection: &Connection) -> Result<bool> {
        let ticks = 20
            + connection.own_number(&format!("PRAGMA {RESERVED_SCHEMA}.page_count"))? as u64 / 250;
        let sql = format!("SELECT count(*) FROM {} WHERE {}", self.source, self.filter);
        Ok(allowance::within_ticks(Duration::from_secs(60), ticks, || connection.own_number(&sql))
            .is_ok())
    }

    /// The feed that must run beside this one, if this one cannot tell which keys are gone.
    pub fn remover(&self) -> Option<Self> {
        let cutting =
            if self.key.is_in_one_direction() { Cutting::RealRows } else { Cutting::Never };
        (self.key != self.order && self.cutting != Cutting::Never).then(|| Self {
            order: self.key.clone(),
            cutting,
            only_removes: true,
            ..self.clone()
        })
    }

    fn select(&self, values: &str, range: Range, condition: &str) -> String {
        // Any other index would have each slice read and sort the whole table.
        let access = if self.cutting == Cutting::RealRows && !self.only_removes {
            " NOT INDEXED"
        } else {
            ""
        };
        format!(
            "SELECT {values} FROM {}{access} WHERE {} AND {condition} ORDER BY {}",
            self.source,
            self.order.within(range),
            self.order.order()
        )
    }
}

impl Feed {
    pub fn keyed(&self) -> Option<&Keyed> {
        if let Rows::ByKey(keyed) = &self.rows { Some(keyed) } else { None }
    }

    /// A query for the keys of the range's row number `rows` and of the next. With `reads_all`, it reads every value on the way.
    pub fn cut(&self, range: Range, rows: u32, reads_all: bool) -> Option<String> {
        let keyed = self
            .keyed()
            .filter(|keyed| keyed.cutting != Cutting::Never || keyed.only_removes || reads_all)?;
        let mut condition =
            if keyed.cutting == Cutting::VisibleRows { keyed.filter.clone() } else { "1".into() };
        for some in self.columns.chunks(100).filter(|_| reads_all) {
            condition += &format!(" AND max(NULL, {}) IS NULL", some.join(", "));
        }
        let skipped = if keyed.cutting == Cutting::Never { i64::MAX } else { i64::from(rows) - 1 };
        Some(format!(
            "{} LIMIT 2 OFFSET {skipped}",
            keyed.select(&keyed.order.names(), range, &condition)
        ))
    }

    /// A query for what the range should hold.
    pub fn wanted(&self, range: Range) -> Option<String> {
        match &self.rows {
            Rows::Together(select) => Some(select.clone()),
            Rows::ByKey(keyed) => {
                (!keyed.only_removes).then(|| keyed.select(&keyed.values, range, &keyed.filter))
            }
        }
    }

    /// A query for the copy's rows that must go, unless they are wanted as they are.
    pub fn held(&self, range: Range) -> String {
        let select = format!("SELECT {} FROM {} AS {HELD}", self.columns.join(", "), self.target);
        let Some(Keyed { source, filter, key, order, only_removes, cutting, .. }) = self.keyed()
        else {
            return select + " NOT INDEXED";
        };
        let (names, within) = (key.names(), order.within(range));
        let condition = if *only_removes {
            let held = key.join(|part| format!("{HELD}.{}", part.name));
            format!(
                "{within} AND NOT EXISTS (SELECT 1 FROM {source} WHERE ({names}) = ({held}) AND {filter})"
            )
        } else if key != order && *cutting != Cutting::Never {
            format!("({names}) IN (SELECT {names} FROM {source} WHERE {within})")
        } else {
            within
        };
        format!("{select} WHERE {condition} ORDER BY {}", key.order())
    }
}
