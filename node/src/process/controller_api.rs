//! Serves the controller's HTTP routes, for operators, replicas and the runner of a lockstep
//! scenario.

use std::collections::BTreeMap;

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use serde::{Deserialize, Serialize};

use super::controller::ControllerProcess;
use super::http::{self, ApiError, ApiResult, AssignmentView, Body, Json, MetadataView};
use super::peers::CONTROLLER_ROUTE;
use crate::controller::Order;
use crate::ids::{Offset, PartitionId};
use crate::protocol::{ControllerReply, ControllerRequest};

pub(super) const ROUTES: &str = "GET /metadata or POST /transfer";

/// The state that the controller's HTTP handlers share.
type Api = http::Api<ControllerProcess>;

pub(super) fn router(api: Api) -> Router {
    let mut router = Router::new()
        .route("/metadata", get(metadata))
        .route("/transfer", post(transfer))
        .route(CONTROLLER_ROUTE, post(internal));
    if !api.config.is_live() {
        router =
            router.route("/lockstep/order", post(order)).route("/lockstep/progress", get(progress));
    }
    router.with_state(api)
}

async fn metadata(State(api): State<Api>) -> ApiResult<MetadataView> {
    api.node
        .inspect(move |node| MetadataView::of(&api.config, node.core.metadata()))
        .await
        .map(Json)
}

/// The body of `POST /transfer`, which moves a partition's leadership to the replica `to`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object such as {"to": "n2"}"#)]
struct TransferBody {
    #[serde(default)]
    partition: PartitionId,
    to: String,
}

async fn transfer(
    State(api): State<Api>,
    Body(transfer): Body<TransferBody>,
) -> ApiResult<AssignmentView> {
    let partition = api.partition(transfer.partition)?;
    give(&api, Order::Elect(partition, api.replica(&transfer.to)?)).await?;
    api.node
        .inspect(move |node| AssignmentView::of(&api.config, node.core.metadata(), partition))
        .await
        .map(Json)
}

async fn give(api: &Api, order: Order) -> Result<(), ApiError> {
    api.node.ask(|node, outcome| node.order(order, outcome)).await?.map_err(ApiError::refused)
}

async fn internal(
    State(api): State<Api>,
    Body(request): Body<ControllerRequest>,
) -> ApiResult<ControllerReply> {
    api.node.ask(|node, reply| node.request(request, reply)).await.map(Json)
}

/// The body of `POST /lockstep/order`: an [`Order`] for the controller that gives replicas by name.
/// Its elections are for partition 0.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum NamedOrder {
    Elect(String),
    ElectUnclean(String),
    ElectAmong(BTreeMap<String, Offset>),
    Evict(String),
    Expire(String),
}

/// The controller's reply on its lockstep routes, which tells the runner how many of its printed
/// events to wait for.
#[derive(Serialize)]
struct ControllerProgress {
    /// The number of the last printed event that belongs in a history.
    seq: u64,
}

async fn order(
    State(api): State<Api>,
    Body(named): Body<NamedOrder>,
) -> ApiResult<ControllerProgress> {
    let order = match named {
        NamedOrder::Elect(name) => Order::Elect(PartitionId(0), api.replica(&name)?),
        NamedOrder::ElectUnclean(name) => Order::ElectUnclean(PartitionId(0), api.replica(&name)?),
        NamedOrder::ElectAmong(leos) => {
            let candidates = leos.iter().map(|(name, leo)| Ok((api.replica(name)?, *leo)));
            Order::ElectAmong(PartitionId(0), candidates.collect::<Result<_, ApiError>>()?)
        }
        NamedOrder::Evict(name) => Order::Evict(api.replica(&name)?),
        NamedOrder::Expire(name) => Order::Expire(api.replica(&name)?),
    };
    give(&api, order).await?;
    progress(State(api)).await
}

async fn progress(State(api): State<Api>) -> ApiResult<ControllerProgress> {
    api.node
        .inspect(|node| ControllerProgress { seq: node.output.last_observation() })
        .await
        .map(Json)
}
