//! Finds the rows that SQLite would read again and again, and the indexes on them that are safe.

use shop_sql_syntax::tree::{QueryId, SelectArm, SourceId};

use super::{
    copying::columns_to_copy,
    design::{CopiedColumn, IndexDesign},
    key_choice::key_choices,
    keys::{Alternatives, KeyFinder},
    order::{ignores_order_of_rows, only_orders_the_result},
    payoff::{SafeForms, keep_if_it_pays},
};
use crate::{
    editing::{
        has_subquery, is_inner_join, position_in_from, queries_in_use, queries_within,
        sources_of_query,
    },
    failure::has_failing_subquery,
    outer_rows::is_outer_loop,
    planner::{Choice, Planner},
    steps::{Access, Loop, Plan, alias_of},
};

/// Designs an index wherever one is safe and pays. `plan` is SQLite's plan for the whole statement.
pub fn design_indexes(planner: &Planner, plan: &Plan) -> Vec<IndexDesign> {
    let mut designs = Vec::new();
    for query in queries_in_use(&planner.draft.tree) {
        for (position, arm) in planner.draft.tree.queries[query].arms.iter().enumerate() {
            let place = ArmInPlan { planner, plan, query, position, arm };
            let earlier_designs = designs.len();
            for join in &arm.from {
                designs.extend(place.design_for(&[join.source]));
            }
            if designs.len() == earlier_designs {
                designs.extend(place.design_for_whole_join());
            }
        }
    }
    designs
}

/// One arm of the draft, and SQLite's plan for the whole statement.
struct ArmInPlan<'a> {
    planner: &'a Planner<'a>,
    plan: &'a Plan,
    query: QueryId,
    /// The arm's position in its query.
    position: usize,
    arm: &'a SelectArm,
}

impl ArmInPlan<'_> {
    /// Designs one index for all the rows of a join in a correlated subquery. That helps where only an
    /// inner loop of the join depends on the outer row.
    fn design_for_whole_join(&self) -> Option<IndexDesign> {
        let tree = &self.planner.draft.tree;
        let is_plain_join = self.arm.from.len() > 1
            && self.arm.from.iter().all(is_inner_join)
            && !tree.expressions(&tree.queries[self.query]).any(has_subquery);
        if !is_plain_join || !self.planner.draft.is_correlated(self.query) {
            return None;
        }
        let sources = self.sources_in_order_of_loops()?;
        // Without the outer row's conditions, a second scan could multiply the rows.
        let is_looked_up =
            |&source: &SourceId| self.loops_of(source).iter().all(|read| !read.is_full_scan());
        if !sources[1..].iter().all(is_looked_up) && !self.planner.is_forced() {
            return None;
        }
        self.design_for(&sources)
    }

    /// Designs an index for the rows of these sources, which are in the order of their loops.
    fn design_for(&self, sources: &[SourceId]) -> Option<IndexDesign> {
        let (planner, first_source) = (self.planner, sources[0]);
        let tree = &planner.draft.tree;
        let first_loop = *self.loops_of(first_source).first()?;
        let can_be_read_alone = |&source: &SourceId| match tree.sources[source].query {
            Some(subquery) => !planner.draft.is_correlated(subquery),
            None => planner.draft.stored_table(source).is_some(),
        };
        if !sources.iter().all(can_be_read_alone) {
            return None;
        }
        let is_outer = |other: SourceId| {
            position_in_from(self.arm, other).is_none()
                || is_outer_loop(planner, self.plan, other, first_source)
        };
        let finder = KeyFinder { planner, sources, is_outer: &is_outer };
        let designs = key_choices(&finder, self.arm)
            .into_iter()
            .filter_map(|keys| self.design_with_keys(&finder, keys, first_loop));
        designs.min_by(|one, other| one.cost.total_cmp(&other.cost))
    }

    /// Designs an index with these keys. `first_loop` is how SQLite now reads the first indexed source.
    fn design_with_keys(
        &self,
        finder: &KeyFinder,
        keys: Alternatives,
        first_loop: &Loop,
    ) -> Option<IndexDesign> {
        let (planner, sources, first_source) = (self.planner, finder.sources, finder.sources[0]);
        let mut design =
            IndexDesign::find(finder, keys, self.query, self.position, &first_loop.access)?;
        if design.is_served_by(&planner.draft.tree, first_loop) {
            return None;
        }

        let ignores_order = ignores_order_of_rows(planner, self.query, self.arm);
        let mut forms = self.safe_forms(&design, first_loop, ignores_order);
        // SQLite's order of the rows is given up only where no form of the index can keep it.
        if forms.is_none() && only_orders_the_result(planner, self.query, self.arm) {
            forms = self.safe_forms(&design, first_loop, true);
        }
        let forms = forms?;
        if !ignores_order && sources.len() == 1 && self.arm.from.len() > 1 {
            design.order_of_loops = self.order_of_loops_around(&design);
        }

        let outer_rows = design.find_outer_rows(planner, self.plan)?;
        let Choice::Forced { prefers_copies } = planner.options.choice else {
            return keep_if_it_pays(planner, self.plan, design, forms, first_loop, &outer_rows);
        };
        design.copied_columns =
            forms.copied_columns.filter(|_| prefers_copies || !forms.can_hold_rowids);
        // Both ways to fill an index are tested so.
        design.has_few_outer_rows = first_source.is_multiple_of(2) && design.bounds().is_none();
        Some(design)
    }

    /// Returns the forms of an index that keep the query's result, or `None` if neither does.
    /// `ignores_order` is whether the indexed rows may come in any order.
    fn safe_forms(
        &self,
        design: &IndexDesign,
        first_loop: &Loop,
        ignores_order: bool,
    ) -> Option<SafeForms<'_>> {
        let planner = self.planner;
        let table = match design.sources[..] {
            [source] => planner.sampled_table(source),
            _ => None,
        };
        let can_hold_rowids =
            table.is_some() && (ignores_order || first_loop.access == Access::Table);

        let columns = columns_to_copy(planner, design);
        let is_filled_alike =
            columns.as_deref().is_some_and(|columns| self.is_filled_alike(design, columns));
        let can_be_filled_otherwise =
            ignores_order && !has_failing_subquery(&planner.draft.tree, &design.sources);
        let copied_columns = columns.filter(|_| is_filled_alike || can_be_filled_otherwise);
        if !can_hold_rowids && copied_columns.is_none() {
            return None;
        }
        Some(SafeForms { table, can_hold_rowids, copied_columns, is_filled_alike })
    }

    /// Returns the loops that give a source's rows to this arm.
    fn loops_of(&self, source: SourceId) -> Vec<&Loop> {
        let positions = self.plan.positions_for(&self.planner.draft.tree, source);
        positions.into_iter().map(|position| &self.plan.loops[position]).collect()
    }

    /// Lists the arm's sources in the order of their loops. Returns `None` if one has no loop.
    fn sources_in_order_of_loops(&self) -> Option<Vec<SourceId>> {
        let mut positioned = Vec::new();
        for join in &self.arm.from {
            let positions = self.plan.positions_for(&self.planner.draft.tree, join.source);
            positioned.push((*positions.first()?, join.source));
        }
        positioned.sort_unstable();
        Some(positioned.into_iter().map(|(_, source)| source).collect())
    }

    /// Lists the arm's sources in the order of their loops, unless an index would have to come before
    /// a list that gives its values.
    fn order_of_loops_around(&self, design: &IndexDesign) -> Vec<SourceId> {
        let order = self.sources_in_order_of_loops().unwrap_or_default();
        let value_sources = design.value_sources();
        let mut later = order.iter().skip_while(|&&source| source != design.sources[0]);
        if later.any(|source| value_sources.contains(source)) { Vec::new() } else { order }
    }

    /// Returns whether a copy would be filled by the loops that SQLite now runs for each outer row. The
    /// copy then has the rows in the same order, and SQLite gains nothing from the outer row's values.
    fn is_filled_alike(&self, design: &IndexDesign, columns: &[CopiedColumn]) -> bool {
        let tree = &self.planner.draft.tree;
        let mut read_sources = Vec::new();
        for &source in &design.sources {
            match tree.sources[source].query {
                None => read_sources.push(source),
                Some(subquery) => {
                    for inner in queries_within(tree, subquery) {
                        read_sources.extend(sources_of_query(&tree.queries[inner]));
                    }
                    // SQLite may build an index on a subquery's rows, which has an order of its own.
                    let own_loop = self.plan.position_of(source).map(|at| &self.plan.loops[at]);
                    if own_loop.is_some_and(|own_loop| !own_loop.is_full_scan()) {
                        return false;
                    }
                }
            }
        }
        let alias = alias_of(design.sources[0]);
        let sql = design.filling_sql(self.planner, &design.alternatives[0], Some(columns), &alias);
        let Some(filling) = self.planner.sqlite_plan(&sql) else { return false };
        read_sources.retain(|&source| tree.sources[source].query.is_none());
        let (now, then) =
            (self.plan.first_loops_over(&read_sources), filling.first_loops_over(&read_sources));
        now.len() == then.len() && now.iter().zip(then).all(|(now, then)| now.reads_like(then))
    }
}
