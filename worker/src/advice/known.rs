//! What is known of a table that the agent sees: its columns and keys, and how its values are stored.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};

use shop_sql_messages::replies::{ForeignKey, Storage};
use shop_sql_rules::Table;
use shop_sql_session::AgentView;
use shop_sql_sqlite::{
    allowance::Deadline,
    catalog::{Column, Kind, primary_key},
    error::{Result, or_sql_error},
};
use shop_sql_syntax::{
    Relation,
    names::{in_database, quote, typed},
    token::{Kind as TokenKind, Token, rewrite},
};

use super::{
    samples::sample,
    stored_as::{Judgement, judgement},
};

/// After a commit, a judgement of a table with more rows than this is kept for a while.
const FEW_ROWS: usize = 30;
const LIFETIME: Duration = Duration::from_secs(5);

#[derive(Default)]
struct ByName(RefCell<HashMap<String, Rc<Known>>>);

/// It can be used on any connection that has its database.
pub struct Known {
    /// None for `main`.
    pub database: Option<String>,
    pub table: Table,
    pub columns: Vec<Column>,
    /// The positions of the columns of each unique key, with the primary one first.
    pub keys: Vec<Vec<usize>>,
    pub foreign_keys: Vec<Vec<ForeignKey>>,
    /// The SQL for its rowid, if the agent can use that.
    pub integer_key: Option<String>,
    pub relation: Rc<Relation>,
    /// A view could take any time, so the tables behind it are judged, unless rules keep them out of sight.
    is_sampled: bool,
    /// For each column, None until it has been sampled.
    judgements: RefCell<Vec<Option<Rc<Judgement>>>>,
    /// They hold for as long as `AgentView::changes` gives this, and in any case until the deadline.
    validity: Cell<(u64, Deadline)>,
}

impl Known {
    pub fn of(agent: &AgentView, table: &Table) -> Result<Rc<Self>> {
        let all = agent.notes::<ByName>();
        let earlier = all.0.borrow().get(&table.name).cloned();
        let Some(known) = earlier else {
            let known = Rc::new(Self::read(agent, table)?);
            all.0.borrow_mut().insert(table.name.clone(), Rc::clone(&known));
            return Ok(known);
        };
        let (changes, expiry) = known.validity.get();
        if changes != agent.changes() && expiry.has_passed() {
            known.judgements.borrow_mut().fill(None);
            known.validity.set((agent.changes(), Deadline::after(LIFETIME)));
        }
        Ok(known)
    }

    fn read(agent: &AgentView, table: &Table) -> Result<Self> {
        let columns = agent.columns_if_readable(table)?;
        let position = |name: &String| {
            columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
        };
        let indexes = or_sql_error(agent.indexes(table))?.unwrap_or_default();
        let unique = indexes
            .into_iter()
            .filter(|index| index.unique && !index.partial)
            .map(|index| index.columns);
        let keys = [primary_key(&columns)].into_iter().chain(unique).filter(|key| !key.is_empty());
        let mut keys: Vec<Vec<usize>> =
            keys.filter_map(|key| key.iter().map(position).collect()).collect();
        // A mask can make two values alike.
        keys.retain(|key| key.iter().all(|&at| !columns[at].masked));
        let of_module = [&table.name, "rank", "docid"]
            .into_iter()
            .filter(|_| matches!(table.kind, Kind::Virtual(_)));
        let relation = Relation {
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            implicit: of_module.chain(["rowid", "oid", "_rowid_"]).map(String::from).collect(),
            definition: agent.definition(table),
        };
        Ok(Self {
            database: agent.policy().attached_as.clone(),
            table: table.clone(),
            keys,
            foreign_keys: or_sql_error(agent.foreign_keys(table))?.unwrap_or_default(),
            integer_key: agent.integer_key(table, &columns),
            relation: Rc::new(relation),
            is_sampled: matches!(table.kind, Kind::Table | Kind::View)
                && agent.stands_as_a_table(table),
            judgements: vec![None; columns.len()].into(),
            validity: (agent.changes(), Deadline::after(LIFETIME)).into(),
            columns,
        })
    }

    /// As replies give it in running text.
    pub fn name(&self) -> String {
        in_database(self.database.as_deref(), &self.table.name)
    }

    pub fn sql(&self) -> String {
        self.database.iter().map(|name| quote(name) + ".").collect::<String>()
            + &quote(&self.table.name)
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|own| own.name.eq_ignore_ascii_case(column))
    }

    /// One for each of the `wanted` positions.
    pub fn judge(&self, agent: &AgentView, wanted: &[usize]) -> Result<Vec<Rc<Judgement>>> {
        let is_due = |&at: &usize| {
            self.is_sampled && !self.columns[at].is_rowid && self.judgements.borrow()[at].is_none()
        };
        let due: Vec<usize> = wanted.iter().copied().filter(is_due).collect();
        if !due.is_empty() {
            let (samples, rows) =
                sample(agent, &self.sql(), self.integer_key.as_deref(), &self.columns, &due)?;
            for (&at, sample) in due.iter().zip(&samples) {
                self.judgements.borrow_mut()[at] = Some(Rc::new(judgement(sample, rows)));
            }
            if rows <= FEW_ROWS {
                self.validity.set((self.validity.get().0, Deadline::after(Duration::ZERO)));
            }
        }
        Ok(wanted
            .iter()
            .map(|&at| self.judgements.borrow()[at].clone().unwrap_or_default())
            .collect())
    }
}

/// How the odd ones among a table's columns are stored, by name.
pub fn storage(agent: &AgentView, table: &Table) -> Result<HashMap<String, Storage>> {
    let known = Known::of(agent, table)?;
    let judged = known.judge(agent, &Vec::from_iter(0..known.columns.len()))?;
    let named = known.columns.iter().zip(judged);
    let mut all: HashMap<_, _> = named
        .filter_map(|(column, judged)| Some((column.name.clone(), judged.storage.clone()?)))
        .collect();
    if table.kind == Kind::View && !known.is_sampled {
        for (column, table, name) in or_sql_error(agent.origins(table))?.unwrap_or_default() {
            let behind = Known::of(agent, &table)?;
            let judged = behind.judge(agent, &Vec::from_iter(behind.position(&name)))?;
            let stored = judged.first().and_then(|judged| judged.storage.as_ref());
            all.extend(
                stored.map(|stored| {
                    (column.name.clone(), applied(stored, &name, &typed(&column.name)))
                }),
            );
        }
    }
    Ok(all)
}

/// The same storage, with `value` where its SQL names the column.
pub fn applied(storage: &Storage, column: &str, value: &str) -> Storage {
    let renamed = |sql: &str| {
        let is_column = |token: &Token| {
            token.kind != TokenKind::String
                && token.names(column)
                && !sql[token.end()..].starts_with('(')
        };
        rewrite(sql, |token| is_column(token).then(|| value.into()))
    };
    // A note spells out SQL only where there is more than one reading.
    let note =
        storage.note.as_ref().map(|note| match note.find('(').filter(|_| storage.sql.is_none()) {
            Some(at) => format!("{}{}", &note[..at], renamed(&note[at..])),
            None => note.clone(),
        });
    Storage { kind: storage.kind, sql: storage.sql.as_deref().map(renamed), note }
}
