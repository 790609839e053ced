//! The tables, columns, values and rows that the agent gains and loses.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_config::{Policy, TableRules, Tool, lookup};
use shop_sql_messages::{comparison::RowCounts, review::Verdict};
use shop_sql_syntax::{
    token::{Kind, tokens},
    tree::{Expr, Op},
};

use super::{
    change::{Changes, code, sql},
    condition::{is_same_sql, tree_of},
    drift::{Drift, Rows},
    sight::{Sight, Table, shown},
};

pub fn compare(
    policies: [&Policy; 2],
    had_pseudonyms: bool,
    sights: &[Sight; 2],
    counts: &BTreeMap<String, RowCounts>,
    changes: &mut Changes,
) {
    let mut comparison =
        Comparison { policies, had_pseudonyms, drift: Drift::between(policies, sights), changes };
    let [old, new] = sights;
    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let found = comparison.changes.0.len();
        match (shown(old, key), shown(new, key)) {
            (Some(old), Some(new)) => comparison.table(old, new, counts.get(key)),
            (None, Some(table)) => comparison.gained(table, old.get(key)),
            (Some(table), None) => {
                let message = match new.get(key).map(|table| &table.verdict) {
                    Some(Verdict::Hidden { reason }) => {
                        format!("It is now hidden ({}).", code(reason))
                    }
                    _ => "It is removed.".into(),
                };
                comparison.changes.add(&table.name, false, message);
            }
            (None, None) => {}
        }
        let is_shown = shown(new, key).is_some();
        if comparison.changes.0.len() == found && !are_written_alike(policies, key, is_shown) {
            let name = new.get(key).or(old.get(key)).map_or(key, |table| &table.name);
            let effect = if is_shown { "they show the same" } else { "it stays hidden" };
            comparison.changes.add(name, false, format!("Its rules changed, but {effect}."));
        }
    }
    comparison.named_queries();
}

struct Comparison<'a> {
    policies: [&'a Policy; 2],
    /// The old policy made some, in any of its databases.
    had_pseudonyms: bool,
    drift: Drift,
    changes: &'a mut Changes,
}

impl Comparison<'_> {
    fn gained(&mut self, table: &Table, before: Option<&Table>) {
        let mut message = match (
            lookup(&self.policies[1].views, &table.name),
            before.map(|table| &table.verdict),
        ) {
            (Some(view), _) => format!("The agent gains the view {}.", sql(&view.sql)),
            (_, Some(Verdict::Hidden { reason })) => {
                format!("This {} was hidden ({}), and is now visible.", kind(table), code(reason))
            }
            _ => "It is now visible.".into(),
        };
        let columns = table.columns.values().filter_map(|(name, verdict)| match verdict {
            Verdict::Visible => Some(code(name)),
            Verdict::Masked { mask } => Some(format!("{} as {}", code(name), sql(mask))),
            Verdict::Hidden { .. } => None,
        });
        let columns: Vec<String> = columns.collect();
        if !columns.is_empty() {
            message += &format!(" Columns: {}.", columns.join(", "));
        }
        message.extend(table.rows.as_deref().map(|rows| format!(" Rows: {}.", sql(rows))));
        self.changes.add(&table.name, true, message);
    }

    fn table(&mut self, old: &Table, new: &Table, counts: Option<&RowCounts>) {
        self.definition(old, new);
        self.rows(old, new, counts);
        for (key, (name, _)) in old.columns.iter().chain(&new.columns).collect::<BTreeMap<_, _>>() {
            if let Some((widens, message)) =
                self.column(old, old.shown_column(key), new.shown_column(key))
            {
                self.changes.add(format!("{}.{name}", new.name), widens, message);
            }
        }
        match self
            .policies
            .map(|policy| policy.rules_for(&new.name).is_some_and(|rules| rules.columns.is_some()))
        {
            [true, false] => self.changes.add(
                &new.name,
                true,
                "It no longer has `columns`, so a column that is added later will be visible.",
            ),
            [false, true] => self.changes.add(
                &new.name,
                false,
                "It now has `columns`, so a column that is added later will be hidden.",
            ),
            _ => {}
        }
    }

    fn definition(&mut self, old: &Table, new: &Table) {
        let (widens, message) = match self.policies.map(|policy| lookup(&policy.views, &new.name)) {
            [Some(old), Some(new)] if !is_same_sql(&old.sql, &new.sql) => {
                (true, format!("The view was {}, and is now {}.", sql(&old.sql), sql(&new.sql)))
            }
            [Some(_), Some(view)] => {
                let Some(cause) = reading(self.drift.causes(&view.sql)) else { return };
                (
                    !self.could_be_worked_out(new) || reads_what_the_agent_cannot(&view.sql),
                    format!("The view {cause}."),
                )
            }
            [None, None] => {
                let Some(cause) = reading(self.drift.behind(old, new)) else { return };
                (!self.could_be_worked_out(new), format!("This {} {cause}.", kind(new)))
            }
            _ => (true, "The name now means something else.".into()),
        };
        self.changes.add(&new.name, widens, message);
    }

    fn rows(&mut self, old: &Table, new: &Table, counts: Option<&RowCounts>) {
        let rows = self.drift.rows(old, new);
        let mut message = match (&old.rows, &new.rows) {
            (None, None) => return,
            (None, Some(new)) => format!("Its rows are now filtered by {}.", sql(new)),
            (Some(old), None) => format!("Its row filter {} is removed.", sql(old)),
            (Some(old), Some(new)) => {
                let cause = reading(self.drift.causes(new));
                match (is_same_sql(old, new), cause) {
                    (true, None) => return,
                    (true, Some(cause)) => format!("Its row filter {} {cause}.", sql(new)),
                    (false, cause) => {
                        let cause = cause.map(|cause| format!(" It {cause}.")).unwrap_or_default();
                        format!("Its row filter was {}, and is now {}.{cause}", sql(old), sql(new))
                    }
                }
            }
        };
        message += &match counts {
            Some(RowCounts { gained, lost, examined, complete }) => {
                let first = if *complete { "" } else { "first " };
                format!(
                    " Of today's {first}{examined} rows, the agent gains {gained} and loses {lost}."
                )
            }
            None => " Its rows could not be counted.".into(),
        };
        self.changes.add(&new.name, rows == Rows::Other, message);
    }

    fn column(
        &self,
        before: &Table,
        old: Option<&Verdict>,
        new: Option<&Verdict>,
    ) -> Option<(bool, String)> {
        use Verdict::{Masked, Visible};
        Some(match (old, new) {
            (Some(_), None) => (false, "It is now hidden.".into()),
            (None, Some(Visible)) => (true, "It was hidden, and is now visible.".into()),
            (None, Some(Masked { mask })) => {
                (true, format!("It was hidden, and now shows as {}.", sql(mask)))
            }
            (Some(Masked { mask }), Some(Visible)) => {
                (true, format!("Its mask {} is removed.", sql(mask)))
            }
            (Some(Visible), Some(Masked { mask })) => match self.tells_nothing_new(mask, before) {
                true => (false, format!("It is now masked by {}.", sql(mask))),
                false => (
                    true,
                    format!("It is now masked by {}, which may read what was withheld.", sql(mask)),
                ),
            },
            (Some(Masked { mask: old }), Some(Masked { mask: new })) if is_same_sql(old, new) => {
                (true, format!("Its mask {} {}.", sql(new), reading(self.drift.causes(new))?))
            }
            (Some(Masked { mask: old }), Some(Masked { mask: new })) => (
                !self.tells_nothing_new(new, before),
                format!("Its mask was {}, and is now {}.", sql(old), sql(new)),
            ),
            _ => return None,
        })
    }

    /// A new pseudonym links its value to those that the old policy showed as pseudonyms.
    fn tells_nothing_new(&self, mask: &str, before: &Table) -> bool {
        reads_only_what_was_visible(mask, before)
            && !(self.had_pseudonyms && makes_a_pseudonym(mask))
    }

    /// Whether the agent could apply a view's own rules itself, to the tables that it sees.
    fn could_be_worked_out(&self, view: &Table) -> bool {
        let rules = self.policies[1].rules_for(&view.name);
        let mut rules = rules.into_iter().flat_map(|rules| rules.mask.values()).chain(&view.rows);
        self.offers_any_query() && !rules.any(|rule| reads_what_the_agent_cannot(rule))
    }

    fn offers_any_query(&self) -> bool {
        self.policies[0].offers(Tool::QueryDatabase)
    }

    /// Where these are the only way to the data, fewer rows in one table can mean more in an answer.
    fn named_queries(&mut self) {
        let [old, new] = self.policies;
        if self.offers_any_query() {
            return;
        }
        for (name, query) in new.queries.iter().filter(|(name, _)| old.queries.contains_key(*name))
        {
            if let Some(cause) = reading(self.drift.causes(&query.sql)) {
                self.changes.add(format!("queries.{name}"), true, format!("It {cause}."));
            }
        }
    }
}

fn makes_a_pseudonym(sql: &str) -> bool {
    tokens(sql).any(|token| token.names("pseudonym"))
}

pub fn has_pseudonyms(policy: &Policy) -> bool {
    let attached = policy.databases.values().flat_map(|database| database.tables.values());
    let masks = policy.tables.values().chain(attached).flat_map(|rules| rules.mask.values());
    masks.chain(policy.views.values().map(|view| &view.sql)).any(|sql| makes_a_pseudonym(sql))
}

fn reads_what_the_agent_cannot(sql: &str) -> bool {
    tokens(sql).any(|token| {
        token.kind == Kind::Placeholder || token.names("unrestricted") || token.names("pseudonym")
    })
}

fn kind(table: &Table) -> &'static str {
    if table.kind == "view" { "view" } else { "table" }
}

fn reading(changed: BTreeSet<String>) -> Option<String> {
    let names: Vec<String> = changed.iter().map(|name| code(name)).collect();
    (!names.is_empty())
        .then(|| format!("reads {}, which the agent now sees differently", names.join(", ")))
}

fn reads_only_what_was_visible(mask: &str, before: &Table) -> bool {
    // Any other name could be a rowid, or a column of a virtual table that `*` leaves out.
    let is_harmless = |node: &Expr| match &node.op {
        Op::Unknown(written) => before
            .columns
            .get(&written.name.to_ascii_lowercase())
            .is_some_and(|(_, own)| *own == Verdict::Visible),
        other => !matches!(other, Op::Variable(_)),
    };
    tree_of(mask).is_some_and(|tree| tree.sources.is_empty() && tree.nodes().all(is_harmless))
}

/// Of a shown table, the masks and the filter have been compared already.
fn are_written_alike(policies: [&Policy; 2], table: &str, is_shown: bool) -> bool {
    let [old, new] = policies.map(|policy| {
        let TableRules {
            description: _,
            notes: _,
            hidden,
            hide,
            columns,
            mask,
            rows,
            follows,
            resolved: _,
        } = policy.rules_for(table).cloned().unwrap_or_default();
        let set = |names: Vec<String>| {
            names.iter().map(|name| name.to_ascii_lowercase()).collect::<BTreeSet<_>>()
        };
        let view = lookup(&policy.views, table).map(|view| &view.sql);
        (hidden, set(hide), columns.map(set), (!is_shown).then_some((mask, rows, follows, view)))
    });
    old == new
}
