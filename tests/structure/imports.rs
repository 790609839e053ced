use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::{ROOT, workspace::crates};

/// The names that lead to a module or an item. A crate's root has none.
type Names = Vec<String>;
/// Each module, and its file's text.
type Crate = BTreeMap<Names, String>;
type Graph = BTreeMap<Names, BTreeSet<Names>>;

fn read_crate(folder: &Path, outer: &[String], modules: &mut Crate) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let inner = [outer, &[stem.to_owned()]].concat();
        match stem {
            "tests" => {}
            _ if path.join("Cargo.toml").exists() => {}
            _ if path.is_dir() => read_crate(&path, &inner, modules),
            _ if path.extension().is_none_or(|extension| extension != "rs") => {}
            "lib" | "main" | "mod" => {
                drop(modules.insert(outer.to_vec(), fs::read_to_string(path).unwrap()))
            }
            _ => drop(modules.insert(inner, fs::read_to_string(path).unwrap())),
        }
    }
}

/// Every `a::b` in the tokens, in macros too, with `a::{b, c}` spelt out. Test code is left out.
fn paths_in(tokens: TokenStream, prefix: &[String], found: &mut Vec<Names>) {
    let mut path = prefix.to_vec();
    let mut after_colons = 0;
    let mut in_test_item = false;
    for token in tokens {
        let text = token.to_string().replace(' ', "");
        if in_test_item || text == "[cfg(test)]" {
            in_test_item = text != ";" && !text.starts_with('{');
            continue;
        }
        if text == ":" {
            after_colons += 1;
            continue;
        }
        let goes_on = after_colons == 2;
        after_colons = 0;
        match token {
            TokenTree::Group(list) if goes_on && list.delimiter() == Delimiter::Brace => {
                paths_in(list.stream(), &path, found);
                path = prefix.to_vec();
            }
            TokenTree::Ident(_) if goes_on => path.push(text),
            other => {
                if path.len() > prefix.len().max(1) {
                    found.push(path);
                }
                path = prefix.to_vec();
                match other {
                    TokenTree::Ident(_) => path.push(text),
                    TokenTree::Group(group) => paths_in(group.stream(), &[], found),
                    _ => {}
                }
            }
        }
    }
    if path.len() > prefix.len().max(1) {
        found.push(path);
    }
}

/// The innermost module that `path` names, as written in `file`. None if it leads out of the crate.
fn resolve(
    path: &[String],
    file: &Names,
    imported: &BTreeSet<Names>,
    modules: &Crate,
) -> Option<Names> {
    let child = |module: &Names, name: &String| {
        Some([&module[..], std::slice::from_ref(name)].concat())
            .filter(|child| modules.contains_key(child))
    };
    let mut module = match path[0].as_str() {
        "crate" => Vec::new(),
        "self" => file.clone(),
        "super" => file[..file.len() - 1].to_vec(),
        _ => child(file, &path[0])
            .or_else(|| imported.iter().find(|module| module.last() == Some(&path[0])).cloned())?,
    };
    for name in &path[1..] {
        match child(&module, name) {
            Some(inner) => module = inner,
            None if name == "super" => drop(module.pop()),
            None => break,
        }
    }
    Some(module)
}

/// Who uses whom, with each module counted as its ancestor at `depth`.
fn graph(modules: &Crate, depth: usize) -> Graph {
    let cut = |module: &Names| module[..module.len().min(depth)].to_vec();
    let mut graph = Graph::new();
    for (file, text) in modules {
        let mut paths = Vec::new();
        paths_in(text.parse().unwrap(), &[], &mut paths);
        let mut used = BTreeSet::new();
        for path in paths {
            used.extend(resolve(&path, file, &used, modules));
        }
        graph
            .entry(cut(file))
            .or_default()
            .extend(used.iter().map(cut).filter(|other| *other != cut(file)));
    }
    graph
}

/// The modules that lie on a circle, of files or else of top-level folders.
fn circle(modules: &Crate) -> Vec<String> {
    for depth in [usize::MAX, 1] {
        let mut graph = graph(modules, depth);
        // What uses nothing that is left, or is used by nothing that is left, is on no circle.
        while let Some(end) = graph.keys().find(|&module| {
            !graph[module].iter().any(|used| graph.contains_key(used))
                || !graph.values().any(|used| used.contains(module))
        }) {
            graph.remove(&end.clone());
        }
        if !graph.is_empty() {
            return graph.keys().map(|module| module.join("::")).collect();
        }
    }
    Vec::new()
}

#[test]
fn imports_run_one_way_in_every_crate() {
    let mut circles = BTreeMap::new();
    for one in crates() {
        let mut modules = Crate::new();
        read_crate(one.root_file.parent().unwrap(), &[], &mut modules);
        circles.insert(one.name, circle(&modules));
    }
    circles.retain(|_, circle| !circle.is_empty());
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    for (a, b_c, expected) in [
        ("use crate::b::c::Thing;", "use crate::{a::{self, X}, b};", &["a", "b::c"][..]),
        (
            "use crate::b; fn f() { vec![b::c::g()] }",
            "fn g(x: super::super::a::X) {}",
            &["a", "b::c"],
        ),
        ("use crate::b::Thing;", "use crate::a::X;", &["a", "b"]),
        (
            "use crate::b::c::Thing;",
            "#[cfg(test)] mod tests { use crate::a::X; } // crate::a::X",
            &[],
        ),
    ] {
        let files = [(&["a"][..], a), (&["b"], "pub mod c;"), (&["b", "c"], b_c)];
        let modules = files
            .map(|(names, text)| (names.iter().map(|&name| name.into()).collect(), text.into()));
        assert_eq!(circle(&modules.into()), expected, "{a} {b_c}");
    }
}

/// Cargo keeps one crate from another. This is the one fence within a crate.
#[test]
fn only_the_workers_dispatch_can_name_the_real_data() {
    let forbidden = ["RealData", "Reader", "Rules", "plan", "shop_sql_review", "shop_sql_live"];
    let mut modules = Crate::new();
    read_crate(&Path::new(ROOT).join("worker/src"), &[], &mut modules);
    modules.retain(|module, _| {
        module.first().is_some_and(|top| !["serve", "settings"].contains(&top.as_str()))
    });
    assert!(modules.len() > 40);
    for (module, text) in modules {
        let mut paths = Vec::new();
        paths_in(text.parse().unwrap(), &[], &mut paths);
        let imported = paths.iter().filter(|path| path[0].starts_with("shop_sql_")).flatten();
        let named: Vec<_> = imported.filter(|name| forbidden.contains(&name.as_str())).collect();
        assert!(named.is_empty(), "{module:?} names {named:?}");
    }
}
