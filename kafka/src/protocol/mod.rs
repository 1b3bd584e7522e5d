//! The bytes that Kafka and ZooKeeper send and store: connections, requests and record batches.

pub(crate) mod codecs;
pub(crate) mod connection;
pub(crate) mod fetch;
pub(crate) mod fields;
pub(crate) mod records;
pub(crate) mod zookeeper;
