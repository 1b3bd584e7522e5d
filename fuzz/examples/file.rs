//! What a user writes: the text of a TOML file in any encoding, and the templates of a target file.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/exit.rs"]
mod exit;
#[path = "../../src/source.rs"]
mod source;
#[path = "../../src/system/file/template.rs"]
mod template;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use exit::Exit;
use source::{Scalar, Source};
use tempfile::NamedTempFile;
use template::{Node, Role, Scope, Template};

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Layout {
    format: Option<u32>,
    settings: BTreeMap<String, Scalar>,
}

/// Whatever is wrong with a file is blamed on the file, by name.
fn toml(data: &[u8]) {
    std::fs::write(FILE.path(), data).unwrap();
    if let Err(error) = Source::read(FILE.path()).and_then(|text| text.parse_up_to::<Layout>(1)) {
        assert_eq!(Exit::from(&error), Exit::BadInput, "{error}");
        assert!(error.to_string().starts_with(FILE.path().to_str().unwrap()), "{error}");
    }
}

/// A mistake points into the template, and text with no tag stands for itself.
fn template(text: &str) {
    let node = |name: &str, number: usize, role| Node {
        name: name.into(),
        number,
        role,
        address: ([127, 0, 0, 1], 7000 + number as u16).into(),
    };
    let nodes = [
        node("n1", 1, Role::Replica),
        node("n2", 2, Role::Replica),
        node("c1", 1, Role::Controller),
    ];
    let values = BTreeMap::from([("set.x".into(), "{{name}}".into())]);
    for me in &nodes[1..] {
        let scope = Scope { values: &values, nodes: &nodes, me: Some(me), it: None };
        match Template::parse(text).and_then(|template| template.arguments(scope)) {
            Ok(arguments) => assert!(text.contains("{{") || arguments == [text]),
            Err(mistake) => assert!(mistake.at < text.len(), "{mistake:?}"),
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    toml(data);
    template(&String::from_utf8_lossy(data));
});
