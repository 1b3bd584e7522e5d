//! Each form of file must give the cluster that it states, however it was saved, or else be refused.

use std::collections::BTreeMap;

use super::*;

const BITNAMI: &str = "\
x-shared: &shared
  KAFKA_CFG_PROCESS_ROLES: broker,controller
  KAFKA_CFG_CONTROLLER_QUORUM_VOTERS: 1@one:9093,2@two:9093,3@${THIRD}:9093
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 3
  KAFKA_CFG_MIN_INSYNC_REPLICAS: ${LEAST:-2}
  KAFKA_INTER_BROKER_PASSWORD: FAKE-password
services:
  one:
    image: bitnami/kafka:3.7
    environment: { <<: *shared, KAFKA_CFG_BROKER_RACK: east }
  two:
    image: bitnami/kafka:3.7
    environment:
      <<: *shared
      KAFKA_CFG_BROKER_RACK: west
    deploy: { replicas: 2 }
  make-topics:
    image: bitnami/kafka:3.7
    command: kafka-topics.sh --create --topic orders
  shop:
    build: .
    env_file: not-kept.env
    environment: [KAFKA_BROKERS=one:9092]
";

const STRIMZI: &str = "\
apiVersion: kafka.strimzi.io/v1beta2
kind: Kafka
metadata: { name: shop }
spec:
  kafka:
    version: 4.0.1
    rack: { topologyKey: topology.kubernetes.io/zone }
    config: { default.replication.factor: 3, min.insync.replicas: '2' }
---
apiVersion: v1
kind: List
items:
  - apiVersion: kafka.strimzi.io/v1beta2
    kind: KafkaNodePool
    metadata: { name: brokers, labels: { strimzi.io/cluster: shop } }
    spec: { replicas: 5, roles: [broker], storage: { type: jbod, volumes: [{ type: ephemeral }] } }
  - apiVersion: kafka.strimzi.io/v1beta2
    kind: KafkaNodePool
    metadata: { name: voters, labels: { strimzi.io/cluster: shop } }
    spec: { replicas: 3, roles: [controller] }
  - apiVersion: kafka.strimzi.io/v1beta2
    kind: KafkaTopic
    metadata: { name: clicks, labels: { strimzi.io/cluster: shop } }
    spec: { topicName: Clicks, replicas: 2, config: { unclean.leader.election.enable: true } }
  - apiVersion: kafka.strimzi.io/v1beta2
    kind: KafkaTopic
    metadata: { name: theirs, labels: { strimzi.io/cluster: other } }
    spec: { replicas: 1 }
";

const CONFIGS: &str = "\
$ kafka-configs.sh --describe --all --entity-type=brokers
All configs for broker 4 are:
  min.insync.replicas=1 sensitive=false synonyms={DYNAMIC_BROKER_CONFIG:min.insync.replicas=1, STATIC_BROKER_CONFIG:min.insync.replicas=2}
  num.io.threads=8 sensitive=false synonyms={DEFAULT_CONFIG:num.io.threads=8}
  process.roles=broker sensitive=false synonyms={STATIC_BROKER_CONFIG:process.roles=broker}
  controller.quorum.bootstrap.servers= sensitive=false synonyms={DEFAULT_CONFIG:controller.quorum.bootstrap.servers=}
  zookeeper.session.timeout.ms=18000 sensitive=false synonyms={DEFAULT_CONFIG:zookeeper.session.timeout.ms=18000}
  inter.broker.protocol.version=3.8-IV0 sensitive=false synonyms={DEFAULT_CONFIG:inter.broker.protocol.version=3.8-IV0}
  sasl.jaas.config=null sensitive=true synonyms={STATIC_BROKER_CONFIG:sasl.jaas.config=null}
";

const TOPICS: &str = "\
Topic: __consumer_offsets\tPartitionCount: 1\tReplicationFactor: 1\tConfigs: cleanup.policy=compact
\tTopic: __consumer_offsets\tPartition: 0\tLeader: 1\tReplicas: 1\tIsr: 1
Topic:ledger\tPartitionCount:2\tReplicationFactor:3\tConfigs:cleanup.policy=compact,delete,min.insync.replicas=2
\tTopic: ledger\tPartition: 0\tLeader: 1\tReplicas: 1,2,3\tIsr: 1,2,3\tElr: \tLastKnownElr: 
\tTopic: ledger\tPartition: 1\tLeader: none\tReplicas: 4,2\tIsr: 
";

fn read(files: &[(&str, &[u8])]) -> Result<DescribedCluster, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        paths.extend((!name.ends_with(".env")).then(|| folder.path().join(name)));
    }
    DescribedCluster::read(&paths, &|_| None)
}

/// The cluster's settings and properties. One that cannot be known has the reason as its value.
fn settings(cluster: &DescribedCluster, has_elr: bool) -> BTreeMap<String, String> {
    let entries = cluster.node_settings(has_elr).entries.into_iter().map(|entry| {
        let doubt = entry.doubt.clone().filter(|_| entry.is_placeholder());
        let (key, value) = entry.setting().unwrap_or((&entry.name, entry.value.clone()));
        (key.to_owned(), doubt.unwrap_or(value))
    });
    entries.collect()
}

fn spelt(cluster: &DescribedCluster) -> String {
    let settings =
        settings(cluster, false).into_iter().map(|(key, value)| format!("{key}={value}"));
    let topics =
        cluster.topics.iter().map(|topic| format!("{}x{:?}", topic.name, topic.replication_factor));
    let release = match &cluster.release {
        DescribedRelease::Stated(release) => release.to_string(),
        other => format!("{other:?}"),
    };
    let head = format!("{release} {:?}/{}", cluster.broker_count(), cluster.least_brokers());
    Vec::from_iter([head].into_iter().chain(settings).chain(topics)).join(" ")
}

#[test]
fn each_form_gives_its_cluster_however_it_was_saved() {
    for (name, text, wanted) in [
        (
            "compose.yml",
            BITNAMI,
            "3.7.2 Some(3)/3 combined=true controllers=3 min-isr=2 offsets.topic.replication.factor=1 racks=2 \
             replication-factor=3 transaction.state.log.min.isr=1 transaction.state.log.replication.factor=1",
        ),
        (
            "kafka",
            STRIMZI,
            "4.0.1 Some(5)/5 broker.rack=${rack} combined=false controllers=3 min-isr=2 replication-factor=3 ClicksxSome(2)",
        ),
        ("configs.txt", CONFIGS, "3.8.1 None/1 combined=false min-isr=1"),
        (
            "topics.txt",
            TOPICS,
            "Unstated None/4 offsets.topic.replication.factor=1 __consumer_offsetsxSome(1) ledgerxSome(2)",
        ),
    ] {
        let utf_16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved: [Vec<u8>; 5] = [
            text.into(),
            format!("\u{feff}\n\n{}", text.replace('\n', " \r\n\r\n")).into(),
            text.replace('\n', "\r").into(),
            text.replace('\t', "    ").trim_end().into(),
            utf_16,
        ];
        for bytes in saved {
            assert_eq!(spelt(&read(&[(name, &bytes)]).unwrap()), wanted);
        }
    }
}

#[test]
fn what_a_cluster_would_not_act_on_is_listed() {
    let bitnami = read(&[("compose.yml", BITNAMI.as_bytes())]).unwrap();
    assert!(bitnami.left_out["KAFKA_MIN_INSYNC_REPLICAS"].contains("KAFKA_CFG_"));
    assert!(bitnami.assumptions.iter().any(|it| it.contains("make-topics makes topics")));
    let strimzi = read(&[("kafka.yaml", STRIMZI.as_bytes())]).unwrap();
    assert!(strimzi.left_out.contains_key("theirs") && strimzi.has_uncounted_racks());
    assert!(strimzi.assumptions[0].contains("brokers has ephemeral storage"));
}

#[test]
fn a_later_compose_file_and_its_env_files_are_applied_as_compose_does() {
    let base = "services:\n  a:\n    image: apache/kafka:${TAG}\n    env_file: [a.env]\n    environment:\n      - KAFKA_NUM_PARTITIONS=4\n";
    let over = "services:\n  a:\n    environment:\n      KAFKA_MIN_INSYNC_REPLICAS:\n";
    let variables = "KAFKA_PROCESS_ROLES=broker,controller\nKAFKA_NUM_PARTITIONS=9\nKAFKA_MIN_INSYNC_REPLICAS=1";
    let files = [("a.yml", base), ("b.yml", over), ("a.env", variables), (".env", "TAG=3.9.0")];
    let cluster = read(&files.map(|(name, text)| (name, text.as_bytes()))).unwrap();
    assert_eq!(
        spelt(&cluster),
        "3.9.0 Some(1)/1 combined=true controllers=1 \
         min-isr=the variable KAFKA_MIN_INSYNC_REPLICAS has no value partitions=4"
    );
}

#[test]
fn each_property_comes_from_the_nodes_that_act_on_it() {
    let broker = b"process.roles=broker\nmin.insync.replicas=2\nunclean.leader.election.enable=true\nnum.io.threads=4";
    let other = b"process.roles=broker\nmin.insync.replicas=2\ndefault.replication.factor=3\nnum.io.threads=8";
    let controller = b"process.roles=controller\nbroker.session.timeout.ms=4000\ncontroller.quorum.voters=1@a:1,2@b:1,3@c:1";
    let cluster = read(&[("b1", broker), ("b2", other), ("c1", controller)]).unwrap();
    let merged = settings(&cluster, false);
    assert!(merged.keys().eq([
        "combined",
        "controllers",
        "min-isr",
        "replication-factor",
        "session-timeout"
    ]));
    assert!(merged["replication-factor"].ends_with("b1 differ in it"), "{merged:?}");
    assert!(!settings(&cluster, true).contains_key("min-isr"));
}

#[test]
fn what_cannot_be_read_rightly_is_refused_with_the_cause_and_no_value() {
    let broker = |more: &str| {
        format!(
            "services:\n  a:\n    image: apache/kafka\n    environment: {{KAFKA_PROCESS_ROLES: broker, CLUSTER_ID: FAKE1}}\n{more}"
        )
    };
    for (text, wanted) in [
        (" \n".into(), "empty"),
        ("controller:\n  replicaCount: 3\n".into(), "kubectl get kafka"),
        ("labels:\n  topic: a\n  partition: b\n".into(), "kubectl get kafka"),
        ("apiVersion: v1\nmetadata:\n  name: {{ .Values.name }}\n".into(), "helm template"),
        ("services:\n  a:\n    x: 'FAKE\n  b: [".into(), "is not valid YAML"),
        (
            "services:\n  a: {x: FAKE}\n  a: {}\n".into(),
            "line 3 is not valid YAML: it repeats a key",
        ),
        ("services:\n  a: {image: redis}\n".into(), "no service runs a broker"),
        (broker("").replace("apache/", "someone/"), "the service a: floodmark knows what"),
        (broker("").replace("apache/kafka", "${IMAGE}"), "the variable IMAGE has no value"),
        (broker("").replace("ROLES: broker", "ROLES: $ROLES"), "the variable ROLES has no value"),
        (broker("").replace("KAFKA_", "KAFKA_CFG_"), "no variable that its image reads"),
        (broker("    volumes: [./FAKE:/mnt/shared/config]"), "mounts its own properties"),
        (broker("    command: kafka-server-start.sh --override a=FAKE"), "its command gives"),
        (broker("    env_file: missing.txt"), "cannot read"),
        (broker("    extends: b"), "docker compose config"),
        (
            broker(&broker("").replace("services:\n  a", "  b").replace("FAKE1", "FAKE2")),
            "different clusters",
        ),
        (STRIMZI.split("---").next().unwrap().into(), "no KafkaNodePool"),
        (format!("{STRIMZI}---\n{STRIMZI}"), "several Kafka resources"),
        (CONFIGS.replace("All configs", "Dynamic configs"), "--describe --all"),
        (CONFIGS.replace("broker 4", "topic orders"), "kafka-topics.sh"),
        (CONFIGS.replace(" synonyms={DYN", "\nsynonyms={DYN"), "line 3 is not one"),
        (TOPICS.replace("compact,delete,", "compact,delete,\n"), "line 4 is not one"),
        (TOPICS.lines().last().unwrap().into(), "a partition without its topic"),
        ("bootstrap.servers=FAKE:9092\nacks=1".into(), "--client-properties"),
    ] {
        let text: String = text;
        let error = read(&[("file", text.as_bytes())]).err().unwrap_or_default();
        assert!(error.contains(wanted) && !error.contains("FAKE"), "{wanted}: {error}");
    }
    let both = read(&[("a", b"node.id=1"), ("b", BITNAMI.as_bytes())]).err().unwrap();
    assert!(both.contains("both describe the cluster's nodes"), "{both}");
}
