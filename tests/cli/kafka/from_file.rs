//! Kafka itself, as a target file with `protocol = "kafka"`.

use crate::support::{Sandbox, assert_has};

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn it_loses_what_the_kafka_target_loses() {
    let sandbox = Sandbox::with_fixtures("../../examples/kafka");
    let flags = format!("--target target.toml --set libs={}", super::jars());
    let ran = sandbox.run(&format!("run {flags} --scenario live-isr-of-one --out run"), 1);
    assert_has(&ran.stdout, "3 acknowledged records lost");
    assert_eq!(sandbox.events("run", "replica-log").len(), 3);
    assert_eq!(sandbox.events("run", "election")[0]["leader"], "n1");
}
