//! `floodmark compare`.

use serde_json::json;

use crate::support::{Sandbox, assert_has};

#[test]
fn a_surprise_either_way_fails_the_comparison() {
    let sandbox = Sandbox::new();
    let (steps, _) =
        include_str!("../../scenarios/double-failover.toml").split_once("[expect]").unwrap();
    let expect = "[expect]\nkip595 = [\"lost-write\"]\nleader-hw = [\"lost-write\", \"!inconsistent-offsets\"]";
    sandbox.write("<b>|wrong.toml", format!("{steps}{expect}"));

    let ran = sandbox.run("compare --scenario <b>|wrong.toml --out out", 1);
    assert_has(&ran.stdout, "3 of 6 runs did not come out as expected");
    let summary = sandbox.json("out/summary.json");
    let surprises =
        summary["cases"].as_array().unwrap().iter().filter(|case| case["as-expected"] == false);
    assert_eq!(
        surprises.map(|case| &case["variant"]).collect::<Vec<_>>(),
        [&json!("own-hw"), &json!("leader-hw"), &json!("kip595")]
    );
    assert_has(&sandbox.read("out/junit.xml"), r#"failures="3""#);
    assert_has(&sandbox.read("out/junit.xml"), "&lt;b&gt;|wrong");
    assert_has(&sandbox.read("out/summary.md"), r"\<b\>\|wrong");
}
