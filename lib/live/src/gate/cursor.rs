//! Runs a gate's own queries, and hands their rows on.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ops::Range,
    rc::Rc,
};

use rusqlite::{ffi, types::ValueRef};
use shop_sql_rules::plan::{MAX_COLUMNS, Shape, helper_name};
use shop_sql_sqlite::{
    catalog::Affinity,
    connection::{Coded, RawValue, RuleStatement, encode},
};
use shop_sql_syntax::names::quote;

use super::{
    access::{self, Access, Choice, Demand, Path, can_be_compared},
    condition::{Condition, Form, Operator},
    lookup::{self, Lookup},
};

/// Between calls, so that a repeated look-up compiles nothing anew.
const ACCESSES_KEPT: usize = 64;
const STATEMENTS_KEPT: usize = 16;

pub type Compile<'a> = &'a dyn Fn(&str) -> Coded<RuleStatement>;

/// An access, and the values of its constants.
type LookupKey = (usize, Vec<u8>);

#[derive(Clone)]
enum Probed {
    /// It has been probed once and may never be again, so no lookup table has been built.
    Once,
    Built(Rc<Lookup>),
    /// The rows do not fit a lookup table, so every probe scans.
    TooLarge,
}

pub struct Gate {
    pub shape: Shape,
    paths: Vec<Path>,
    affinities: Vec<Affinity>,
    estimated_rows: f64,
    max_lookup_bytes: usize,
    /// SQLite names one by its position.
    accesses: RefCell<Vec<Rc<Access>>>,
    idle: RefCell<Vec<Query>>,
    lookups: RefCell<HashMap<LookupKey, Probed>>,
    /// Its own query is being compiled or run, so a rule that gets here again is defined on itself.
    is_busy: Cell<bool>,
    /// SQLite offers each part of `(a, b) IN (…)` as a plain equality, and tells nothing of a `COLLATE` in a list. While a
    /// query may have either, no list is taken, and no equality with a value that varies.
    may_meet_odd_lists: Rc<Cell<bool>>,
}

struct Query {
    access: usize,
    forms: Vec<Form>,
    statement: RuleStatement,
}

impl Gate {
    pub fn new(
        mut shape: Shape,
        estimated_rows: f64,
        max_lookup_bytes: usize,
        may_meet_odd_lists: Rc<Cell<bool>>,
    ) -> Self {
        // Only of the first 63 does SQLite say whether a query uses them. The stand-in has the real order.
        shape.columns.sort_by_key(|column| column.failure.is_none());
        if shape.columns.len() + shape.key.len() > MAX_COLUMNS {
            // There is no room for the key, so rows are counted as a view's are.
            (shape.key, shape.is_sorted_by_values) = (Vec::new(), true);
        }
        Self {
            paths: access::paths(&shape),
            affinities: shape
                .columns
                .iter()
                .map(|column| Affinity::of(&column.affinity_type))
                .collect(),
            shape,
            estimated_rows,
            max_lookup_bytes,
            accesses: RefCell::default(),
            idle: RefCell::default(),
            lookups: RefCell::default(),
            is_busy: Cell::new(false),
            may_meet_odd_lists,
        }
    }

    /// The key's columns have names that the agent cannot write, and no stand-in selects them.
    /// SQLite needs them to tell rows apart, for `OR` and `RIGHT JOIN`.
    pub(super) fn declaration(&self) -> String {
        let mut columns = Vec::new();
        for column in &self.shape.columns {
            // SQLite would take the word in a type for a virtual table's own mark.
            let declared =
                column.affinity_type.split(' ').filter(|word| !word.eq_ignore_ascii_case("hidden"));
            let declared = match declared.collect::<Vec<_>>().join(" ") {
                _ if column.affinity_type.is_empty() => String::new(),
                rest if rest.is_empty() => "NUMERIC".into(),
                rest => quote(&rest),
            };
            let not_null =
                if column.stored.not_null && !column.is_masked { "NOT NULL" } else { "" };
            columns.push(format!(
                "{} {declared} {not_null} COLLATE {}",
                quote(&column.stored.name),
                column.collation
            ));
        }
        if self.shape.key.is_empty() {
            return format!("CREATE TABLE x ({})", columns.join(", "));
        }
        let key: Vec<String> =
            (0..self.shape.key.len()).map(|at| quote(&helper_name(&at.to_string()))).collect();
        columns.extend(key.iter().map(|name| format!("{name} HIDDEN")));
        format!(
            "CREATE TABLE x ({}, PRIMARY KEY ({})) WITHOUT ROWID",
            columns.join(", "),
            key.join(", ")
        )
    }

    pub(super) fn may_take(&self, condition: &Condition) -> bool {
        let could_be_of_a_list = condition.operator == Operator::In
            || condition.operator == Operator::Equal && !condition.is_constant;
        !(could_be_of_a_list && self.may_meet_odd_lists.get())
    }

    /// SQLite's own words, if the query uses a column that cannot be computed. No rule is to blame for that.
    pub(super) fn objection(&self, demand: &Demand) -> Option<&str> {
        let mut used = self.shape.columns.iter().enumerate().filter(|&(at, _)| demand.uses(at));
        used.find_map(|(_, column)| column.failure.as_deref())
    }

    /// The choice, and the number by which `Cursor::start` finds it.
    pub(super) fn choose(&self, demand: &Demand) -> (Choice, usize) {
        let choice = access::choose(&self.shape, &self.paths, self.estimated_rows, demand);
        let mut accesses = self.accesses.borrow_mut();
        let number =
            accesses.iter().position(|known| *known == choice.access).unwrap_or(accesses.len());
        if number == accesses.len() {
            accesses.push(Rc::clone(&choice.access));
        }
        (choice, number)
    }

    /// Call when no statement of the agent's is left. Returns whether it has too many accesses to keep.
    pub fn end_call(&self) -> bool {
        self.lookups.take();
        self.accesses.borrow().len() > ACCESSES_KEPT
    }

    /// Call on all gates or none: one gate's statement can hold the number of another's access.
    pub fn forget_accesses(&self) {
        self.accesses.take();
        self.forget_statements();
    }

    pub(super) fn forget_statements(&self) {
        self.idle.take();
    }

    fn guarded<T>(&self, work: impl FnOnce() -> Coded<T>) -> Coded<T> {
        if self.is_busy.replace(true) {
            return Err(ffi::SQLITE_ERROR);
        }
        let result = work();
        self.is_busy.set(false);
        result
    }

    fn query(
        &self,
        number: usize,
        access: &Access,
        forms: &[Form],
        compile: Compile,
    ) -> Coded<Query> {
        let found = self
            .idle
            .borrow()
            .iter()
            .position(|query| query.access == number && query.forms == forms);
        if let Some(at) = found {
            return Ok(self.idle.borrow_mut().remove(at));
        }
        let sql_of = |((condition, _), &form): (&(Condition, bool), &Form)| {
            condition.sql(&self.shape.columns[condition.column].value, form)
        };
        let conditions: Vec<String> =
            access.conditions.iter().zip(forms).filter_map(sql_of).collect();
        let mut values: Vec<&str> = access.values.iter().map(String::as_str).collect();
        if values.is_empty() {
            values.push("1");
        }
        let statement =
            self.guarded(|| compile(&self.shape.select(&values, &conditions, &access.order)))?;
        Ok(Query { access: number, forms: forms.into(), statement })
    }

    fn put_back(&self, mut query: Query) {
        query.statement.reset();
        let mut idle = self.idle.borrow_mut();
        let oldest = (idle.len() == STATEMENTS_KEPT).then(|| idle.remove(0));
        idle.push(query);
        // Ending a statement can call back into a gate.
        drop(idle);
        drop(oldest);
    }
}

/// One loop of the agent's query.
pub struct Cursor {
    gate: Rc<Gate>,
    access: Option<Rc<Access>>,
    forms: Vec<Form>,
    query: Option<Query>,
    /// If the rows come from a lookup table rather than from `query`: those that are left.
    found: Option<(Rc<Lookup>, Range<usize>)>,
    /// Of the current row in `query`, from 1. It is the rowid where there is no key.
    ordinal: i64,
    pub is_at_end: bool,
}

impl Cursor {
    pub fn new(gate: Rc<Gate>) -> Self {
        Self {
            gate,
            access: None,
            forms: Vec::new(),
            query: None,
            found: None,
            ordinal: 0,
            is_at_end: true,
        }
    }

    /// Goes to the first row. `values` has one for each of the access's conditions.
    pub fn start(&mut self, number: usize, values: &[RawValue], compile: Compile) -> Coded<()> {
        let access =
            self.gate.accesses.borrow().get(number).cloned().ok_or(ffi::SQLITE_INTERNAL)?;
        self.access = Some(Rc::clone(&access));
        self.found = None;
        self.forms.clear();
        let mut seeks = false;
        for ((condition, is_served), &value) in access.conditions.iter().zip(values) {
            let form = match can_be_compared(&self.gate.shape, condition.column) {
                true => condition.form(self.gate.affinities[condition.column], value)?,
                false => Form::Left,
            };
            seeks |= *is_served && is_probe(condition) && form != Form::Left;
            self.forms.push(form);
        }
        let probes = || {
            access.conditions.iter().zip(values).filter(|((condition, _), _)| is_probe(condition))
        };
        if !seeks
            && probes().next().is_some()
            && let Some(lookup) = self.lookup(number, &access, values, compile)?
        {
            let rows = lookup.find(lookup::hash(probes().map(|(_, &value)| value))?);
            self.is_at_end = rows.is_empty();
            self.found = Some((lookup, rows));
            return Ok(());
        }
        self.run(number, &access, values, compile)
    }

    /// The lookup table for this access, from its second probe on.
    fn lookup(
        &mut self,
        number: usize,
        access: &Access,
        values: &[RawValue],
        compile: Compile,
    ) -> Coded<Option<Rc<Lookup>>> {
        let mut key = (number, Vec::new());
        for (_, value) in
            access.conditions.iter().zip(values).filter(|((condition, _), _)| condition.is_constant)
        {
            encode(value.read()?, &mut key.1);
        }
        let known = self.gate.lookups.borrow().get(&key).cloned();
        let probed = match known {
            Some(Probed::Built(built)) => return Ok(Some(built)),
            Some(Probed::TooLarge) => return Ok(None),
            Some(Probed::Once) => {
                let forms = self.forms.clone();
                let built = self.build_lookup(number, access, values, compile)?;
                self.forms = forms;
                built
            }
            None => Probed::Once,
        };
        self.gate.lookups.borrow_mut().insert(key, probed.clone());
        Ok(if let Probed::Built(built) = probed { Some(built) } else { None })
    }

    fn build_lookup(
        &mut self,
        number: usize,
        access: &Access,
        values: &[RawValue],
        compile: Compile,
    ) -> Coded<Probed> {
        let mut probed = Vec::new();
        for ((condition, _), form) in access.conditions.iter().zip(&mut self.forms) {
            if !condition.is_constant {
                *form = Form::Left;
            }
            if is_probe(condition) {
                probed.push(access.slots[condition.column].ok_or(ffi::SQLITE_INTERNAL)?);
            }
        }
        let mut lookup = Lookup::default();
        self.run(number, access, values, compile)?;
        while let Some(Query { statement, .. }) = self.query.as_ref().filter(|_| !self.is_at_end) {
            lookup.start_row(lookup::hash(probed.iter().map(|&slot| statement.column(slot)))?);
            for slot in 0..access.values.len() {
                lookup.add(statement.column(slot).read()?);
            }
            if self.gate.shape.key.is_empty() {
                lookup.add(ValueRef::Integer(self.ordinal));
            }
            if lookup.bytes() > self.gate.max_lookup_bytes {
                return Ok(Probed::TooLarge);
            }
            self.advance()?;
        }
        lookup.finish();
        Ok(Probed::Built(Rc::new(lookup)))
    }

    fn run(
        &mut self,
        number: usize,
        access: &Access,
        values: &[RawValue],
        compile: Compile,
    ) -> Coded<()> {
        if let Some(other) =
            self.query.take_if(|query| query.access != number || query.forms != self.forms)
        {
            self.gate.put_back(other);
        }
        let query = match &mut self.query {
            Some(query) => query,
            none => none.insert(self.gate.query(number, access, &self.forms, compile)?),
        };
        query.statement.reset();
        let mut parameter = 0;
        let mut bind = |value: RawValue| {
            parameter += 1;
            query.statement.bind(parameter, value)
        };
        for (form, &value) in self.forms.iter().zip(values) {
            match form {
                Form::Left => {}
                Form::List(_) => value.each_in_list(&mut bind)?,
                Form::Exact | Form::OrAnyText | Form::OrAnyBlob => bind(value)?,
            }
        }
        self.ordinal = 0;
        self.advance()
    }

    pub fn advance(&mut self) -> Coded<()> {
        if let Some((_, rows)) = &mut self.found {
            rows.start += 1;
            self.is_at_end = Range::is_empty(rows);
        } else if let Some(query) = &mut self.query {
            self.ordinal += 1;
            self.is_at_end = !self.gate.guarded(|| query.statement.step())?;
        }
        Ok(())
    }

    pub fn rowid(&self) -> i64 {
        match (&self.found, &self.access) {
            (Some((lookup, rows)), Some(access)) => {
                lookup.value(rows.start, access.values.len()).as_i64().unwrap_or_default()
            }
            _ => self.ordinal,
        }
    }

    /// With its subtype, or 0.
    pub fn value(&self, column: usize) -> Coded<(ValueRef<'_>, u32)> {
        let access = self.access.as_ref().ok_or(ffi::SQLITE_INTERNAL)?;
        let read = |slot: usize| match (&self.found, &self.query) {
            (Some((lookup, rows)), _) => Ok(lookup.value(rows.start, slot)),
            (None, Some(query)) => query.statement.column(slot).read(),
            (None, None) => Err(ffi::SQLITE_INTERNAL),
        };
        // If SQLite said that it would not use this column, a NULL could be a wrong answer.
        let value = read(access.slots.get(column).copied().flatten().ok_or(ffi::SQLITE_INTERNAL)?)?;
        let subtype = access
            .subtype_slots
            .iter()
            .find(|(at, _)| *at == column)
            .map(|&(_, slot)| read(slot))
            .transpose()?;
        Ok((value, subtype.and_then(|subtype| subtype.as_i64().ok()).unwrap_or(0) as u32))
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        if let Some(query) = self.query.take() {
            self.gate.put_back(query);
        }
    }
}

/// An equality whose value can differ from one run of the loop to the next.
fn is_probe(condition: &Condition) -> bool {
    matches!(condition.operator, Operator::Equal | Operator::Is) && !condition.is_constant
}
