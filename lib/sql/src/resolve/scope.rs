//! What names can mean at one place in a statement.

use std::{fmt, rc::Rc};

use sqlite3_parser::{
    Bump,
    ast::{self, fmt::ToTokens},
};

use crate::{
    names::is_rowid_name,
    token::tokens,
    tree::{
        Column, Expr, Join, JoinKind, Naming, Op, Output, RowidCandidate, SourceId, TableName,
        Tree, Written,
    },
};

/// SQLite's own limit on the depth of an expression.
pub(super) const MAX_DEPTH: usize = 1000;
/// Views and `WITH` clauses that each use the last one twice would otherwise double the work at every step.
const MAX_PARTS: usize = 500_000;

/// What the caller knows of a table or a view.
#[derive(Debug, Default)]
pub struct Relation {
    /// Those of `*`.
    pub columns: Rc<[String]>,
    /// The names of its rowid, and the columns of a virtual table that `*` leaves out.
    pub implicit: Vec<String>,
    /// A view's query, if the tree is to hold it.
    pub definition: Option<String>,
}

pub type Schema<'a> = &'a dyn Fn(&TableName) -> Option<Rc<Relation>>;

/// Why there is no tree.
#[derive(Debug)]
pub struct Unreadable(pub String);

pub(super) type Parse = for<'b> fn(&'b Bump, &str) -> Result<&'b ast::Stmt<'b>, Unreadable>;

pub(super) struct Reader<'a, 'b> {
    pub tree: Tree,
    /// This has an entry for each of the tree's sources.
    pub relations: Vec<Option<Rc<Relation>>>,
    pub schema: Schema<'a>,
    pub bump: &'b Bump,
    pub parse: Parse,
    /// The `WITH` clauses that are being read, each with its columns once its first arm has given them.
    pub open_clauses: Vec<(&'b ast::Select<'b>, Option<Rc<[String]>>)>,
    /// The views that are being read.
    pub open_views: Vec<TableName>,
    depth: usize,
    parts: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'s, 'b> {
    pub from: &'s [Join],
    /// The query's results, in the clauses where their aliases can be used.
    pub results: &'s [Output],
    pub windows: &'b [ast::WindowDef<'b>],
    pub outer: Option<&'s Scope<'s, 'b>>,
    pub clauses: Option<&'s Clauses<'s, 'b>>,
}

/// One `WITH`, and those around it.
pub(super) struct Clauses<'s, 'b> {
    pub own: &'b [ast::CommonTableExpr<'b>],
    pub outer: Option<&'s Clauses<'s, 'b>>,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(schema: Schema<'a>, bump: &'b Bump, parse: Parse) -> Self {
        let (tree, relations, open_clauses, open_views) = Default::default();
        Self { tree, relations, schema, bump, parse, open_clauses, open_views, depth: 0, parts: 0 }
    }

    /// Runs `read` one level deeper.
    pub fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Unreadable>,
    ) -> Result<T, Unreadable> {
        self.depth += 1;
        let result = self.spend(1).and_then(|()| read(self));
        self.depth -= 1;
        result
    }

    pub fn spend(&mut self, parts: usize) -> Result<(), Unreadable> {
        self.parts += parts;
        if self.depth > MAX_DEPTH || self.parts > MAX_PARTS {
            Err(Unreadable("it is too deep or too long".into()))
        } else {
            Ok(())
        }
    }

    pub fn position(&self, source: SourceId, name: &str) -> Option<usize> {
        self.tree.sources[source]
            .columns
            .as_ref()?
            .iter()
            .position(|column| column.eq_ignore_ascii_case(name))
    }

    /// In each query from the innermost outwards: a column, a rowid, and then a result's alias.
    pub fn look_up(
        &mut self,
        database: Option<&str>,
        written: Written,
        scope: Scope,
    ) -> Result<Expr, Unreadable> {
        for (depth, scope) in std::iter::successors(Some(&scope), |scope| scope.outer).enumerate() {
            let is_meant = |join: &&Join| {
                let source = &self.tree.sources[join.source];
                let is_in = |database: &str| {
                    source.table.as_ref().is_some_and(|table| {
                        table.database.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(database))
                    })
                };
                written
                    .qualifier
                    .as_ref()
                    .is_none_or(|name| name.eq_ignore_ascii_case(&source.name))
                    && database.is_none_or(is_in)
            };
            let searched: Vec<&Join> = scope.from.iter().filter(is_meant).collect();
            let mut found = None;
            for join in &searched {
                let Some(at) = self.position(join.source, &written.name) else { continue };
                if found.is_none() || join.kind == JoinKind::Right && join.merged.contains(&at) {
                    found = Some((join.source, Some(at)));
                }
            }
            if found.is_none() && is_rowid_name(&written.name) {
                for join in &searched {
                    self.tree
                        .rowid_candidates
                        .push(RowidCandidate { source: join.source, name: written.name.clone() });
                }
            }
            let has_it_implicitly = |join: &&Join| {
                self.relations[join.source]
                    .iter()
                    .flat_map(|relation| &relation.implicit)
                    .any(|name| name.eq_ignore_ascii_case(&written.name))
            };
            let implicit =
                || searched.iter().copied().find(has_it_implicitly).map(|join| (join.source, None));
            if let Some((source, at)) = found.or_else(implicit) {
                return Ok(Expr::new(Op::Column(Column { source, at, written }), []));
            }
            let is_alias = |output: &Output| {
                output.naming == Naming::Alias && output.name.eq_ignore_ascii_case(&written.name)
            };
            if let Some(at) =
                scope.results.iter().position(is_alias).filter(|_| written.qualifier.is_none())
            {
                let mut result = self.result(scope.results, at, false)?;
                return Ok(if depth == 0 { result } else { result.args.remove(0) });
            }
        }
        Ok(Expr::new(Op::Unknown(written), []))
    }

    pub fn result(
        &mut self,
        results: &[Output],
        at: usize,
        is_number: bool,
    ) -> Result<Expr, Unreadable> {
        self.spend(results[at].expr.nodes().count())?;
        Ok(Expr::new(Op::Result { at, is_number }, [results[at].expr.clone()]))
    }
}

/// Without its quotes.
pub(super) fn name_of(written: &str) -> String {
    tokens(written)
        .next()
        .and_then(|token| token.name())
        .map_or_else(|| written.into(), String::from)
}

pub(super) fn text_of(part: &impl ToTokens) -> String {
    struct Shown<'a, T>(&'a T);
    impl<T: ToTokens> fmt::Display for Shown<'_, T> {
        fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
            self.0.to_fmt(out)
        }
    }
    Shown(part).to_string()
}
