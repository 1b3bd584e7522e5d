//! Measures how many records a second the built-in log acknowledges, beside an HTTP handler that
//! does nothing.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::routing::post;
use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Runtime};

use crate::support::{Spread, floodmark, spread};

const SAMPLE: Duration = Duration::from_secs(2);
const SAMPLES: usize = 5;
/// Each load to measure is a number of concurrent clients and a number of records in each send.
const LOADS: [(usize, usize); 3] = [(1, 1), (32, 1), (8, 100)];

/// A running `floodmark cluster` process, which is killed when this is dropped.
struct ClusterProcess(Child);

impl Drop for ClusterProcess {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub(crate) fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut cluster =
        ClusterProcess(floodmark(folder.path(), "cluster").stdout(Stdio::piped()).spawn()?);
    let mut lines = BufReader::new(cluster.0.stdout.as_mut().context("no output")?).lines();
    let leader = lines.find_map(|line| Some(line.ok()?.strip_prefix("n1 ")?.trim().to_owned()));
    let servers =
        [("3 replicas, acks=all", leader.context("no cluster")?), ("idle handler", idle_server()?)];

    let runtime = one_thread()?;
    for (clients, batch) in LOADS {
        for (name, url) in &servers {
            let rates = (0..SAMPLES).map(|_| runtime.block_on(rate(url, clients, batch)));
            let Spread { least, median, most } = spread(rates.collect::<Result<_>>()?);
            println!(
                "{clients} clients, batches of {batch}, {name}: {median:.0} records/s \
                 ({least:.0} to {most:.0})"
            );
        }
    }
    Ok(())
}

fn one_thread() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Starts the handler that does nothing, and returns its URL. Like a replica it has one thread,
/// which serves until the benchmark ends.
fn idle_server() -> Result<String> {
    let runtime = one_thread()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}", listener.local_addr()?);
    let routes = axum::Router::new().route("/produce", post(|_: axum::body::Bytes| async { "{}" }));
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, routes).await }));
    Ok(url)
}

/// Takes one sample of acknowledged records a second. It fails if any send is not acknowledged.
async fn rate(url: &str, clients: usize, batch: usize) -> Result<f64> {
    let http =
        reqwest::Client::builder().no_proxy().tcp_nodelay(true).timeout(SAMPLE * 5).build()?;
    let url: reqwest::Url = format!("{url}/produce").parse()?;
    let body = serde_json::json!({ "values": (1_000_000..).take(batch).collect::<Vec<u32>>() })
        .to_string();
    let began = Instant::now();
    let client = || async {
        let mut records = 0;
        while began.elapsed() < SAMPLE {
            http.post(url.clone())
                .body(body.clone())
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await?;
            records += batch;
        }
        anyhow::Ok(records)
    };
    let records: usize = try_join_all((0..clients).map(|_| client())).await?.iter().sum();
    Ok(records as f64 / began.elapsed().as_secs_f64())
}
