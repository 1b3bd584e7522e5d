//! Embeds every file of `scenarios/` in the binary, so that adding one needs no code.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=scenarios");
    let mut entries = Vec::new();
    for entry in fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("scenarios"))? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml")) {
            entries.push(format!("({name:?}, include_str!({path:?}))"));
        }
    }
    entries.sort();
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("scenarios.rs"),
        format!("&[{}]", entries.join(",\n")),
    )?)
}
