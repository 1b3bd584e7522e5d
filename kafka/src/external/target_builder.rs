//! Builds the system for a target file that says `protocol = "kafka"`. A target file is a user's
//! description of how to start a system's nodes.

use std::sync::Arc;

use anyhow::Result;
use floodmark_kafka_install::{Release, TruncationStrategy};
use floodmark_system::{
    Deployment, Description, Exposure, Parts, Promise, Protocol, ProtocolBuilder, Setting,
    WorkloadKind,
};

use super::{ClusterKind, ExternalBuilder, ExternalKafka, TopicDefaults};
use crate::catalog::TopicCatalog;
use crate::config::settings::Settings;
use crate::config::user_settings::Origin;
use crate::config::{Baseline, IdempotenceSupport};
use crate::proxy::Proxy;

/// A target file with `protocol = "kafka"`, while its settings are being given.
pub(crate) struct TargetFileBuilder(ExternalBuilder);

impl TargetFileBuilder {
    pub(crate) fn new(is_leaderless: bool) -> Self {
        let kind = if is_leaderless { ClusterKind::Leaderless } else { ClusterKind::Replicated };
        TargetFileBuilder(ExternalBuilder::new(kind))
    }
}

impl ProtocolBuilder for TargetFileBuilder {
    fn settings(&self) -> Vec<Setting> {
        ExternalBuilder::settings()
    }

    fn set(&mut self, key: &str, value: &str) -> Option<Result<(), String>> {
        ExternalBuilder::knows(key).then(|| self.0.set(Origin::Flag, key, value))
    }

    fn set_stored(&mut self, key: &str, value: &str) -> Option<Result<(), String>> {
        ExternalBuilder::knows(key).then(|| self.0.set(Origin::Stored, key, value))
    }

    fn take_workload(&mut self, kind: WorkloadKind) -> bool {
        self.0.config.workload.kind = kind;
        true
    }

    fn build(self: Box<Self>, description: &mut Description) -> Result<Arc<dyn Protocol>> {
        let is_leaderless = self.0.kind == ClusterKind::Leaderless;
        let (copies, defaults) = match is_leaderless {
            true => (1, TopicDefaults::Inherited { unknown: Vec::new() }),
            false => (description.topology.replicas().len(), TopicDefaults::Overridden),
        };
        let baseline = Baseline {
            settings: Settings {
                partitions: description.logs.count(),
                ..Settings::new(&Release::newest(), copies)
            },
            strategy: TruncationStrategy::Kip595,
            idempotence: IdempotenceSupport::ByDefault,
        };
        let system = self.0.build(baseline, &defaults, Arc::default(), description)?;
        if is_leaderless {
            description.logs.replication_factor = None;
        }
        Ok(Arc::new(system))
    }
}

impl Protocol for ExternalKafka {
    fn promise(&self, exposure: &Exposure) -> Promise {
        self.config.promise(exposure)
    }

    fn parts(self: Arc<Self>, deployment: Arc<dyn Deployment>) -> Parts {
        let catalog = TopicCatalog::new(&self.config.logs());
        let mut parts = self.parts_with(deployment, &catalog);
        let proxy = Arc::new(Proxy::new(catalog));
        parts.observers.push(proxy.clone());
        Parts { requests: Some(proxy), ..parts }
    }
}
