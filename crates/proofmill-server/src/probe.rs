//! Whether the database and the store take writes. Both go on answering reads when their disk is full or
//! read-only, so only a write can tell.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;

use crate::{failure::Outcome, system::joined};

/// How long a finding serves. Anyone may ask for one, and this bounds the writes that they cause.
const SHELF_LIFE: Duration = Duration::from_secs(1);

/// The last finding, and when it was made.
#[derive(Default)]
pub(crate) struct Probe(Arc<Mutex<Option<(bool, Instant)>>>);

impl Probe {
    /// A `write` that has begun runs to its end even if the caller leaves, since it cleans up after itself.
    pub(crate) async fn succeeds(
        &self,
        write: impl Future<Output = Outcome<()>> + Send + 'static,
    ) -> bool {
        let mut last = self.0.clone().lock_owned().await;
        match *last {
            Some((finding, made)) if made.elapsed() < SHELF_LIFE => finding,
            _ => {
                joined(tokio::spawn(
                    async move { last.insert((write.await.is_ok(), Instant::now())).0 },
                ))
                .await
            }
        }
    }
}
