//! Embeds the files of `scenarios/` and `campaigns/` in the binary, so that adding one needs no code.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for folder in ["scenarios", "campaigns"] {
        println!("cargo::rerun-if-changed={folder}");
        let mut entries = Vec::new();
        for entry in fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(folder))? {
            let path = entry?.path();
            // A file that names another one works only where it lies.
            if path.is_dir() || fs::read_to_string(&path)?.contains(".toml\"") {
                continue;
            }
            if let Some(name) =
                path.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml"))
            {
                entries.push(format!("({name:?}, include_str!({path:?}))"));
            }
        }
        entries.sort();
        fs::write(
            Path::new(&env::var("OUT_DIR")?).join(format!("{folder}.rs")),
            format!("&[{}]", entries.join(",\n")),
        )?;
    }
    Ok(())
}
