//! The source follows `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// A module's path below the crate, such as `["actors", "fetch", "pull"]`.
type Module = Vec<String>;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

fn module_of(file: &Path) -> Module {
    let path = file.strip_prefix(root().join("src")).unwrap().with_extension("");
    path.iter().map(|name| name.to_str().unwrap().to_owned()).filter(|name| name != "mod").collect()
}

/// Every path in the code that begins with `crate` or `super`, from the crate's root. Braces count one level deep.
fn mentions(module: &Module, source: &str) -> Vec<Module> {
    let code = source.split("#[cfg(test)]").next().unwrap();
    let code: String = code.lines().flat_map(|line| [line.split("//").next().unwrap(), " "]).collect();
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = Vec::new();
    for (start, base) in [("crate::", &module[..0]), ("super::", &module[..module.len() - 1])] {
        for rest in code.split(start).skip(1) {
            let (path, tail) = rest.split_at(rest.find(|c| !is_name(c) && c != ':').unwrap());
            let members = tail.strip_prefix('{').map_or("", |list| list.split('}').next().unwrap());
            for member in members.split(',') {
                let names = path.split("::").chain(member.trim().split("::")).filter(|name| !name.is_empty());
                found.push(base.iter().cloned().chain(names.map(str::to_owned)).collect());
            }
        }
    }
    found
}

/// For each module, the siblings that it or its children import.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for file in sources(&root().join("src")) {
        let from = module_of(&file);
        for to in mentions(&from, &fs::read_to_string(&file).unwrap()) {
            if let Some(depth) = from.iter().zip(&to).position(|(a, b)| a != b) {
                imports.entry(from[..=depth].to_vec()).or_default().insert(to[..=depth].to_vec());
            }
        }
    }
    imports
}

fn is_checked(module: &Module) -> bool {
    module.len() == 1 || ["actors", "listener", "report", "rules"].contains(&module[0].as_str())
}

#[test]
fn imports_run_in_no_circle() {
    let mut left = imports();
    left.retain(|module, _| is_checked(module));
    assert!(left.len() > 60, "only {} modules were read", left.len());
    while let Some(leaf) = left.iter().find(|(_, to)| to.iter().all(|it| !left.contains_key(it))) {
        left.remove(&leaf.0.clone());
    }
    assert!(left.is_empty(), "these are in a circle, or import one: {:?}", left.keys());
}

/// A name that a `mod.rs` re-exports would hide from the test above which sibling it comes from.
#[test]
fn actors_and_the_listener_import_siblings_by_their_own_path() {
    let modules: BTreeSet<_> = sources(&root().join("src")).iter().map(|file| module_of(file)).collect();
    for (from, imported) in
        imports().iter().filter(|(from, _)| ["actors", "listener"].contains(&from[0].as_str()))
    {
        for to in imported {
            assert!(modules.contains(to), "{from:?} imports {to:?} through its parent");
        }
    }
}

#[test]
fn the_architecture_names_files_that_exist_and_every_actor() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let named: Vec<_> = page.split('`').skip(1).step_by(2).filter(|code| code.ends_with(".rs")).collect();
    for file in &named {
        assert!(root().join("src").join(file).exists() || root().join(file).exists(), "there is no {file}");
    }
    let table: Vec<_> =
        page.split("\n## ").find(|part| part.starts_with("Actors")).unwrap().lines().collect();
    let mut actors = 0;
    for file in sources(&root().join("src/actors")) {
        let source = fs::read_to_string(&file).unwrap();
        if source.split("#[cfg(test)]").next().unwrap().contains("\nimpl Actor for ") {
            let name = format!("`{}`", file.strip_prefix(root().join("src")).unwrap().display());
            assert!(table.iter().any(|row| row.starts_with('|') && row.contains(&name)), "{name} has no row");
            actors += 1;
        }
    }
    assert_eq!(actors, 11);
}
