//! How a gate answers one loop of a query: which conditions it takes, in what order its rows come,
//! and what that costs. Only visible columns, and the indexes that start with them, play a part.

use std::rc::Rc;

use shop_sql_rules::plan::{MAX_COLUMNS, Shape, SortTerm};
use shop_sql_sqlite::catalog::{IndexOrigin, StoredIndex, is_built_in};

use super::condition::{Condition, Operator};

/// SQLite's own guesses, where it has no statistics.
const ROWS_PER_EQUALITY: f64 = 10.0;
const SHARE_PER_BOUND: f64 = 0.2;
/// In the units of SQLite's planner, where scanning one row of a plain table costs about 3.
const COST_PER_ROW: f64 = 4.0;
const COST_PER_SEEK: f64 = 25.0;

/// What SQLite asks of a gate.
pub struct Demand {
    pub conditions: Vec<Condition>,
    /// Columns, and whether each descends.
    pub order: Vec<(usize, bool)>,
    /// A bit for each column that the query uses. The last stands for all further ones.
    pub used: u64,
}

impl Demand {
    pub fn uses(&self, column: usize) -> bool {
        self.used >> column.min(63) & 1 == 1
    }
}

#[derive(PartialEq)]
pub struct Access {
    /// In the order of their values, each with whether an index serves it.
    pub conditions: Vec<(Condition, bool)>,
    /// For each of the gate's columns, where its query gives it.
    pub slots: Vec<Option<usize>>,
    /// For a generated column, where its query gives the subtype by which SQLite's functions know JSON from text.
    pub subtype_slots: Vec<(usize, usize)>,
    pub values: Vec<String>,
    /// Total, so that no index that SQLite picks can show in it.
    pub order: Vec<SortTerm>,
}

pub struct Choice {
    pub access: Rc<Access>,
    /// Which of the demand's conditions `access` has.
    pub taken: Vec<usize>,
    pub keeps_order: bool,
    pub rows: f64,
    pub cost: f64,
    /// What follows the table's name in `explain_query`.
    pub step: String,
}

/// The visible start of an index, or a visible rowid.
pub struct Path {
    columns: Vec<PathColumn>,
    /// Equalities on all of `columns` find at most one row.
    is_unique: bool,
    /// None where the index's name could tell of a withheld column.
    name: Option<String>,
}

struct PathColumn {
    column: usize,
    collation: String,
    descending: bool,
}

pub fn paths(shape: &Shape) -> Vec<Path> {
    let mut paths = Vec::new();
    if let Some(column) =
        shape.columns.iter().position(|column| column.stored.is_rowid && !column.is_masked)
    {
        let columns = vec![PathColumn { column, collation: "BINARY".into(), descending: false }];
        paths.push(Path { columns, is_unique: true, name: Some("INTEGER PRIMARY KEY".into()) });
    }
    let whole_indexes =
        shape.indexes.iter().filter(|index| !index.partial && !shape.key.is_empty());
    paths.extend(whole_indexes.filter_map(|index| path_of(index, shape)));
    paths
}

fn path_of(index: &StoredIndex, shape: &Shape) -> Option<Path> {
    if !index.columns.iter().all(|part| is_built_in(&part.collation)) {
        return None;
    }
    let visible = index.columns.iter().map_while(|part| {
        let column =
            shape.position_as_is(part.name.as_deref()).filter(|&at| can_be_compared(shape, at))?;
        Some(PathColumn { column, collation: part.collation.clone(), descending: part.descending })
    });
    let columns: Vec<PathColumn> = visible.collect();
    let is_whole = columns.len() == index.columns.len();
    let name = match index.origin {
        IndexOrigin::PrimaryKey if shape.without_rowid => "PRIMARY KEY".into(),
        _ => format!("INDEX {}", index.name),
    };
    (!columns.is_empty()).then(|| Path {
        columns,
        is_unique: is_whole && index.unique,
        name: is_whole.then_some(name),
    })
}

/// Whether a condition on this column can go into the gate's query.
pub fn can_be_compared(shape: &Shape, column: usize) -> bool {
    let column = &shape.columns[column];
    // A generated column is an expression, which could fail on a withheld row. A view's rows are
    // told apart by counting, so all of them must be read.
    let could_fail = column.stored.generated && shape.filter.is_some();
    !(column.is_masked || could_fail || shape.key.is_empty())
}

pub fn choose(shape: &Shape, paths: &[Path], table_rows: f64, demand: &Demand) -> Choice {
    let conditions = &demand.conditions;
    let seeks = paths.iter().map(|path| Seek::along(path, demand, shape, table_rows));
    let useful = seeks.filter(|seek| !seek.served.is_empty() || seek.reversal.is_some());
    // Among equally narrow ones, the first that also gives the order.
    let seek = useful.min_by(|a, b| {
        a.rows.total_cmp(&b.rows).then(b.reversal.is_some().cmp(&a.reversal.is_some()))
    });
    let served = seek.as_ref().map_or(&[][..], |seek| &seek.served);

    let is_taken = |&at: &usize| {
        let condition = &conditions[at];
        let is_used = match condition.operator {
            // Each list costs a parameter for each value, which only a seek repays.
            Operator::In => served.contains(&at),
            Operator::Equal | Operator::Is if !condition.is_constant => true,
            _ => can_be_compared(shape, condition.column),
        };
        is_used && is_built_in(&condition.collation)
    };
    let taken: Vec<usize> = (0..conditions.len()).filter(is_taken).collect();

    let visited = seek.as_ref().map_or(table_rows, |seek| seek.rows);
    let mut rows = visited;
    let mut cost = COST_PER_SEEK + visited * COST_PER_ROW;
    for condition in taken.iter().filter(|at| !served.contains(at)).map(|&at| &conditions[at]) {
        rows *=
            if condition.operator.is_equality() { SHARE_PER_BOUND } else { 1.0 - SHARE_PER_BOUND };
        if condition.operator.is_equality() && !condition.is_constant {
            // A lookup table makes repeated probes cheap, but a real index elsewhere is better still.
            rows = rows.min(ROWS_PER_EQUALITY);
            cost = COST_PER_SEEK + visited * COST_PER_ROW / 2.0;
        }
    }

    let (slots, mut values) = selected(shape, demand);
    let mut subtype_slots = Vec::new();
    for (at, column) in shape.columns.iter().enumerate() {
        if column.stored.generated
            && !column.is_masked
            && demand.uses(at)
            && values.len() < MAX_COLUMNS
        {
            subtype_slots.push((at, values.len()));
            values.push(format!("subtype({})", column.value));
        }
    }
    let mut order = seek.as_ref().map(|seek| seek.order(shape, demand)).unwrap_or_default();
    let last_terms = if shape.is_sorted_by_values {
        // Rows that agree in every column that the query uses cannot be told apart.
        let used = (0..shape.columns.len()).filter(|&at| demand.uses(at));
        shape.by_values(&used.map(|at| (at, shape.columns[at].value.as_str())).collect::<Vec<_>>())
    } else {
        let reversed = seek.as_ref().is_some_and(|seek| seek.reversal == Some(true));
        shape
            .key
            .iter()
            .map(|key| SortTerm { descending: key.descending != reversed, ..key.clone() })
            .collect()
    };
    for term in last_terms {
        if !order.iter().any(|earlier| earlier.value == term.value) {
            order.push(term);
        }
    }
    let with_service = taken.iter().map(|at| (conditions[*at].clone(), served.contains(at)));
    Choice {
        access: Rc::new(Access {
            conditions: with_service.collect(),
            slots,
            subtype_slots,
            values,
            order,
        }),
        keeps_order: seek.as_ref().is_some_and(|seek| seek.reversal.is_some()),
        step: seek.map(|seek| seek.step(shape, demand)).unwrap_or_default(),
        taken,
        rows: rows.max(1.0),
        cost,
    }
}

/// The columns that the query uses, and then the key, which SQLite may ask for unannounced.
fn selected(shape: &Shape, demand: &Demand) -> (Vec<Option<usize>>, Vec<String>) {
    let shown =
        shape.columns.iter().enumerate().map(|(at, column)| (demand.uses(at), &column.value));
    let (mut slots, mut values) = (Vec::new(), Vec::new());
    for (is_wanted, value) in shown.chain(shape.key.iter().map(|term| (true, &term.value))) {
        slots.push(is_wanted.then_some(values.len()));
        values.extend(is_wanted.then(|| value.clone()));
    }
    (slots, values)
}

/// What one path can do for a demand.
struct Seek<'a> {
    path: &'a Path,
    /// The conditions that narrow it.
    served: Vec<usize>,
    /// How many of its columns are held to one value.
    fixed: usize,
    rows: f64,
    /// If it gives the demanded order, whether it is walked backwards for that.
    reversal: Option<bool>,
}

impl<'a> Seek<'a> {
    fn along(path: &'a Path, demand: &Demand, shape: &Shape, table_rows: f64) -> Self {
        let mut seek =
            Self { path, served: Vec::new(), fixed: 0, rows: table_rows, reversal: None };
        let mut values = 1.0;
        for (depth, part) in path.columns.iter().enumerate() {
            let find = |wanted: fn(Operator) -> bool| {
                demand.conditions.iter().position(|condition| {
                    condition.column == part.column
                        && wanted(condition.operator)
                        && condition.collation.eq_ignore_ascii_case(&part.collation)
                })
            };
            let single = find(|operator| matches!(operator, Operator::Equal | Operator::Is));
            let Some(equality) = single.or_else(|| find(Operator::is_equality)) else {
                let lower =
                    find(|operator| matches!(operator, Operator::Above | Operator::AtLeast));
                for bound in lower.into_iter().chain(find(Operator::is_upper_bound)) {
                    seek.served.push(bound);
                    seek.rows *= SHARE_PER_BOUND;
                }
                break;
            };
            seek.served.push(equality);
            seek.fixed += usize::from(single.is_some() && seek.fixed == depth);
            values *= if single.is_some() { 1.0 } else { ROWS_PER_EQUALITY };
            let is_one_row = path.is_unique && depth + 1 == path.columns.len();
            let per_value =
                if is_one_row { 1.0 } else { 1.0 + ROWS_PER_EQUALITY / (depth + 1) as f64 };
            seek.rows = (values * per_value).min(table_rows / 2.0);
        }
        seek.reversal = seek.reversal_for(&demand.order, shape);
        seek
    }

    fn reversal_for(&self, order: &[(usize, bool)], shape: &Shape) -> Option<bool> {
        if order.is_empty()
            || !order
                .iter()
                .all(|&(column, _)| column < shape.columns.len() && can_be_compared(shape, column))
        {
            return None;
        }
        let (fixed, free) = self.path.columns.split_at(self.fixed);
        let is_fixed = |column: usize| fixed.iter().any(|part| part.column == column);
        let Some(&(column, descending)) = order.iter().find(|&&(column, _)| !is_fixed(column))
        else {
            return Some(false);
        };
        // SQLite sorts by the further terms within each run of the first. Every index ends in the rowid.
        match free.first() {
            Some(part) => {
                let is_same = part.column == column
                    && part.collation.eq_ignore_ascii_case(&shape.columns[column].collation);
                is_same.then_some(descending != part.descending)
            }
            None => shape.columns[column].stored.is_rowid.then_some(descending),
        }
    }

    /// The demanded order, if it is kept, then the index's as far as it is visible.
    fn order(&self, shape: &Shape, demand: &Demand) -> Vec<SortTerm> {
        let reversed = self.reversal == Some(true);
        let term = |column: usize, collation: &str, descending: bool| SortTerm {
            value: format!("{} COLLATE {collation}", shape.columns[column].value),
            descending,
        };
        let mut order = Vec::new();
        if self.reversal.is_some() {
            let demanded = demand.order.iter();
            order.extend(
                demanded
                    .map(|&(at, descending)| term(at, &shape.columns[at].collation, descending)),
            );
        }
        let parts = self.path.columns.iter().skip(self.fixed);
        let indexed =
            parts.map(|part| term(part.column, &part.collation, part.descending != reversed));
        for next in indexed {
            if !order.iter().any(|earlier| earlier.value == next.value) {
                order.push(next);
            }
        }
        order
    }

    fn step(&self, shape: &Shape, demand: &Demand) -> String {
        let using =
            self.path.name.as_ref().map(|name| format!(" USING {name}")).unwrap_or_default();
        let shown = |&at: &usize| {
            let condition = &demand.conditions[at];
            condition.shown(&shape.columns[condition.column].stored.name)
        };
        let terms: Vec<String> = self.served.iter().map(shown).collect();
        if terms.is_empty() { using } else { format!("{using} ({})", terms.join(" AND ")) }
    }
}
