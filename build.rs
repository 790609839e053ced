//! Has the linker put the functions of `hot-functions.txt` together. Scattered, they make a server map nearly all of its
//! binary. The list changes only where code lies, so a stale one costs only memory and time.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-functions.txt");
    // GNU ld and lld read such a script, and gold and mold do not.
    let chosen = ["RUSTC_LINKER", "CARGO_ENCODED_RUSTFLAGS"].map(|name| env::var(name).unwrap_or_default());
    let has_usual_linker =
        (chosen[0].is_empty() || chosen[0].ends_with("gcc")) && !chosen[1].contains("link");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") && has_usual_linker {
        let functions = fs::read_to_string("hot-functions.txt")?;
        let sections: String =
            functions.lines().map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")).collect();
        let script = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join("hot.ld");
        fs::write(&script, format!("SECTIONS {{ .text.hot : {{ {sections} }} }} INSERT BEFORE .text;\n"))?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}
