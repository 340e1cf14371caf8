//! Health probes for the database and the store. Both still answer reads when their disk is full or
//! read-only, so a probe has to write.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;

use crate::{failure::Outcome, system::joined};

/// How long a result is cached. `/readyz` needs no token, so the writes that it causes are rate-limited.
const CACHE_TTL: Duration = Duration::from_secs(1);

/// The last result, and its time.
#[derive(Default)]
pub(crate) struct Probe(Arc<Mutex<Option<(bool, Instant)>>>);

impl Probe {
    /// `write` is spawned, so that it finishes and cleans up even if the caller is dropped.
    pub(crate) async fn succeeds(
        &self,
        write: impl Future<Output = Outcome<()>> + Send + 'static,
    ) -> bool {
        let mut last = self.0.clone().lock_owned().await;
        match *last {
            Some((result, made)) if made.elapsed() < CACHE_TTL => result,
            _ => {
                joined(tokio::spawn(
                    async move { last.insert((write.await.is_ok(), Instant::now())).0 },
                ))
                .await
            }
        }
    }
}
