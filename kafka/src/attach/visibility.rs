//! Finds out whether a cluster shows floodmark all of its topics.
//!
//! Kafka leaves a topic that the user may not describe out of the metadata, with no sign of it. It
//! does refuse such a topic that is asked for by name, whether or not the topic exists. So
//! floodmark asks for one name under each ACL's pattern, and for one that only a wildcard can
//! match.

use anyhow::{Result, bail, ensure};
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::messages::describe_acls_response::DescribeAclsResource;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{DescribeAclsRequest, MetadataRequest, TopicName};

use crate::protocol::connection::{BrokerConnection, METADATA_VERSION, TIMEOUT, within};

/// These are the protocol's codes in a filter of ACLs.
const ANY: i8 = 1;
const TOPIC_RESOURCE: i8 = 2;
const PREFIXED_PATTERN: i8 = 4;
const WILDCARD: &str = "*";

/// Fails, with the reason, if some topics may be hidden. `unused_name` is a topic name that no ACL
/// mentions.
pub(super) async fn confirm_all_topics_show(
    broker: &mut BrokerConnection,
    unused_name: &str,
) -> Result<()> {
    let filter = DescribeAclsRequest::default()
        .with_resource_type_filter(TOPIC_RESOURCE)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let acls = within(TIMEOUT, broker.ask(&filter, 1)).await?;
    match acls.error_code.err() {
        None => {}
        Some(ResponseError::SecurityDisabled) => return Ok(()),
        Some(error) => bail!("its user cannot list the ACLs ({error})"),
    }
    let topics = samples(&acls.resources, unused_name)
        .into_iter()
        .map(|name| MetadataRequestTopic::default().with_name(Some(TopicName(name.into()))));
    let request = MetadataRequest::default()
        .with_topics(Some(topics.collect()))
        .with_allow_auto_topic_creation(false);
    let reply = within(TIMEOUT, broker.ask(&request, METADATA_VERSION)).await?;
    let refusal = ResponseError::TopicAuthorizationFailed.code();
    ensure!(
        reply.topics.iter().all(|topic| topic.error_code != refusal),
        "its user may not describe some topics"
    );
    Ok(())
}

/// Picks topic names so that any topic at all is under the same ACLs as one of them.
fn samples(patterns: &[DescribeAclsResource], unused_name: &str) -> Vec<String> {
    let named = patterns.iter().filter(|pattern| pattern.resource_name.as_str() != WILDCARD);
    let samples = named.map(|pattern| match pattern.pattern_type {
        PREFIXED_PATTERN => format!("{}{unused_name}", pattern.resource_name.as_str()),
        _ => pattern.resource_name.to_string(),
    });
    samples.chain([unused_name.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_has_a_sample_and_so_has_what_none_names() {
        let patterns =
            [("*", 3), ("payments", 3), ("team-", PREFIXED_PATTERN)].map(|(name, kind)| {
                DescribeAclsResource::default()
                    .with_resource_name(name.into())
                    .with_pattern_type(kind)
            });
        assert_eq!(samples(&patterns, "x1"), ["payments", "team-x1", "x1"]);
    }
}
