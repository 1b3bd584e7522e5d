//! The one retry loop, which tries again until a deadline.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use crate::BadInput;

const PAUSE: Duration = Duration::from_millis(50);

/// Gives the last error if no attempt that began within `limit` succeeds. A user's mistake is not
/// tried again. Each attempt must bound its own wait.
pub async fn retry<T>(limit: Duration, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        match attempt().await {
            Err(error) if Instant::now() < deadline && !error.is::<BadInput>() => {
                sleep(PAUSE).await
            }
            result => return result,
        }
    }
}
