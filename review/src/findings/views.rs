//! The findings on views: a rule that their tables undo, a `*`, and an aggregate of few rows.

use shop_sql_messages::{findings::FindingId, review::Verdict};
use shop_sql_rules::plan::{Entry, Expand, Exposure, is_plain, rule_query};
use shop_sql_sqlite::{
    allowance,
    catalog::Kind,
    connection::Author,
    error::{Error, Result},
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::{
    Printer,
    names::quote,
    tree::{Call, Expr, Naming, Op, Output, Query, Tree},
};

use super::{
    examiner::{Examiner, Place},
    rows::EFFORT,
};

const FEWEST_ROWS: usize = 5;

impl Examiner<'_> {
    pub fn bypassed_view(&mut self, entry: &Entry) -> Result<()> {
        let Some(restriction) =
            entry.restriction().filter(|_| entry.kind == Kind::View && !entry.is_policy_view)
        else {
            return Ok(());
        };
        let sql = format!("SELECT * FROM {RESERVED_SCHEMA}.{}", quote(&entry.name));
        let Ok(stored) = self.connection.compile(Author::Server, &sql) else { return Ok(()) };
        for ((column, verdict), origin) in
            restriction.columns.iter().zip(stored.columns_with_metadata())
        {
            let (Some(table), Some(original)) = (origin.table_name(), origin.origin_name()) else {
                continue;
            };
            let is_visible_there = !self.plan.conceals(table)
                && self.plan.restriction(table).is_none_or(|rules| rules.shows_as_is(original));
            if *verdict != Verdict::Visible && is_visible_there {
                let risk = format!("is withheld on the view, but visible as {table}.{original}");
                let cure = format!("Put the rule on {table}: its views then follow it.");
                self.report(
                    FindingId::ViewBypassed,
                    Place::column(&entry.name, column, &[]),
                    risk,
                    cure,
                );
            }
        }
        Ok(())
    }

    pub fn bypassed_filter(&mut self, entry: &Entry) -> Option<()> {
        let rows = entry
            .restriction()
            .filter(|_| entry.kind == Kind::View && !entry.is_policy_view)?
            .rows
            .as_ref()?;
        let tree = self
            .real
            .relations()
            .tree(&rule_query(&entry.source(), rows), Expand::AllViews)
            .ok()?;
        let read = tree
            .columns_within(tree.root().arms[0].filter.as_ref()?)
            .into_iter()
            .flat_map(|column| tree.stored(column));
        let terms = |entry: &Entry| -> Vec<String> {
            let tree = entry.restriction().and_then(|own| self.tree_of(entry, own.rows.as_ref()?));
            let of =
                |tree: Tree| tree.root().arms[0].conditions().map(|term| tree.text(term)).collect();
            tree.map(of).unwrap_or_default()
        };
        let shows_more = |table: &&str| {
            let own = self.plan.entry(table).map(terms).unwrap_or_default();
            !terms(entry).iter().all(|term| own.contains(term))
        };
        let is_behind = |&source: &usize| tree.sources[source].is_in_view;
        let mut tables = read
            .map(|column| column.source)
            .filter(is_behind)
            .filter_map(|source| Some(tree.sources[source].table.as_ref()?.name.as_str()));
        // A filter on what the view computes could stand for rows of any of its tables.
        let table = tables.clone().next().map_or_else(
            || entry.reads.iter().map(String::as_str).find(shows_more),
            |_| tables.find(shows_more),
        )?;
        let risk = format!("has a row filter, but {table} shows the rows that it withholds");
        let cure = format!("Put the filter on {table}: its views then follow it.");
        self.report(FindingId::ViewBypassed, Place::table(&entry.name, &["rows"]), risk, cure);
        None
    }

    pub fn policy_view_tree(&self, entry: &Entry) -> Option<Tree> {
        let query =
            entry.query().filter(|_| entry.is_policy_view && self.policy.restricts_data())?;
        self.real.relations().tree(&query.select, Expand::Nothing).ok()
    }

    pub fn star_in_view(&mut self, entry: &Entry) {
        let is_listed =
            self.policy.rules_for(&entry.name).is_some_and(|rules| rules.columns.is_some());
        let Some(tree) = self.policy_view_tree(entry).filter(|_| !is_listed) else { return };
        if tree
            .root()
            .arms
            .iter()
            .flat_map(|arm| &arm.results)
            .any(|output| is_of_a_real_star(&tree, output))
        {
            let risk = "has a *, so it would show any column that is added later";
            self.report(
                FindingId::OpenToNew,
                Place::table(&entry.name, &[]),
                risk,
                "Name its columns.",
            );
        }
    }

    pub fn small_group(&mut self, entry: &Entry) -> Result<()> {
        let Some(tree) = self.policy_view_tree(entry) else { return Ok(()) };
        let reads_the_withheld = |query: &Query| {
            let mut real = tree.sources[query.sources.clone()]
                .iter()
                .filter_map(|source| source.table.as_ref())
                .filter(|table| !is_plain(table));
            real.any(|table| {
                self.plan
                    .entry(&table.name)
                    .is_some_and(|own| !matches!(own.exposure, Exposure::Whole))
            })
        };
        for sql in of_small_groups(&tree, tree.root(), &reads_the_withheld) {
            let exists = || -> Result<bool> {
                Ok(self.connection.compile(Author::Policy, &sql)?.exists([])?)
            };
            match allowance::within_ticks(EFFORT.time, 10 * EFFORT.ticks, exists) {
                Ok(true) => {
                    let risk = format!(
                        "aggregates withheld data in a group of fewer than {FEWEST_ROWS} rows, which can show one row's values"
                    );
                    let cure = format!(
                        "Leave such groups out: HAVING count(*) >= {FEWEST_ROWS}. If an aggregate skips rows, count those that it takes."
                    );
                    self.report(FindingId::SmallGroup, Place::table(&entry.name, &[]), risk, cure);
                }
                Err(Error::AllowanceSpent) => drop(self.sampled.insert(entry.name.clone())),
                Ok(false) | Err(Error::Failed(_)) => {}
                Err(other) => return Err(other),
            }
        }
        Ok(())
    }
}

/// Under a plain name, a `*` gives only what is shown anyway.
fn is_of_a_real_star(tree: &Tree, output: &Output) -> bool {
    output.naming == Naming::Star
        && output.expr.column().is_some_and(|column| {
            tree.sources[column.source].table.as_ref().is_some_and(|table| !is_plain(table))
                || tree.behind(column).any(|inner| is_of_a_real_star(tree, inner))
        })
}

/// For an aggregate of values, also over a window, the count of the values that it takes.
fn count_of_its_rows(node: &Expr) -> Option<Expr> {
    let call = node.call().filter(|call| call.name != "count")?;
    let alone = Call { window: None, ..call.clone() };
    let count =
        Call { name: "count".into(), is_distinct: false, order: Vec::new(), ..call.clone() };
    Expr::new(Op::Call(alone.into()), node.args.clone())
        .is_aggregate()
        .then(|| Expr::new(Op::Call(count.into()), Vec::from_iter(node.args.first().cloned())))
}

/// Forms of `query` that give only the rows which come from a small group of one of its outermost aggregates.
fn of_small_groups(tree: &Tree, query: &Query, is_wanted: &dyn Fn(&Query) -> bool) -> Vec<String> {
    let mut all = Vec::new();
    for arm in query.arms.iter().filter(|_| is_wanted(query)) {
        let list = |terms: &mut dyn Iterator<Item = String>| terms.collect::<Vec<_>>().join(", ");
        let results = list(
            &mut arm
                .results
                .iter()
                .map(|output| format!("{} AS {}", tree.text(&output.expr), quote(&output.name))),
        );
        let plain = Printer::of(tree);
        let [filter, having] = [&arm.filter, &arm.having]
            .map(|clause| clause.as_ref().map_or("1".into(), |clause| plain.operand(clause)));
        let rows =
            |printer: &Printer| format!("SELECT {results}{} WHERE {filter}", printer.from(arm));
        let is_small = |count: String| format!("{count} BETWEEN 1 AND {FEWEST_ROWS} - 1");
        let nodes = || arm.results.iter().flat_map(|output| output.expr.nodes());
        let counts = |over_a_window: bool| {
            let has_window = |count: &Expr| count.call().is_some_and(|call| call.window.is_some());
            let own = nodes()
                .filter_map(count_of_its_rows)
                .filter(|count| has_window(count) == over_a_window);
            own.map(|count| is_small(tree.text(&count))).collect::<Vec<_>>()
        };
        if arm.is_grouped() {
            let groups = list(&mut arm.groups.iter().map(|term| tree.text(term)));
            let group_by = if groups.is_empty() { "" } else { " GROUP BY " };
            let any = [counts(false), vec![is_small("count(*)".into())]].concat().join(" OR ");
            all.push(format!("{}{group_by}{groups} HAVING {having} AND ({any})", rows(&plain)));
            continue;
        }
        for small in counts(true) {
            let names = list(&mut arm.results.iter().map(|output| quote(&output.name)));
            let from = plain.from(arm);
            all.push(format!(
                "SELECT {names} FROM (SELECT {results}, {small} AS is_a_small_group{from} WHERE {filter}) WHERE is_a_small_group"
            ));
        }
        for (source, inner) in
            arm.from.iter().filter_map(|join| Some((join.source, tree.sources[join.source].query?)))
        {
            for small in of_small_groups(tree, &tree.queries[inner], is_wanted) {
                // An outer join would keep the rows that find no small group.
                let any = tree.sources[source]
                    .columns
                    .iter()
                    .flat_map(|all| all.first())
                    .map(|first| quote(first))
                    .collect::<String>();
                let name = Some(&tree.sources[source].name)
                    .filter(|name| !name.is_empty())
                    .map(|name| quote(name) + ".")
                    .unwrap_or_default();
                let sources = [(source, format!("({small})"))];
                all.push(format!(
                    "{} AND {name}{any} IS NOT NULL",
                    rows(&Printer { sources: &sources, ..Printer::of(tree) })
                ));
            }
        }
        for node in arm.results.iter().flat_map(|output| Expr::nodes(&output.expr)) {
            if let Op::Scalar(inner) = node.op {
                let small = of_small_groups(tree, &tree.queries[inner], is_wanted);
                all.extend(
                    small.iter().map(|small| format!("{} AND EXISTS ({small})", rows(&plain))),
                );
            }
        }
    }
    all
}
