//! The phases of a graceful shutdown.

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Serving,
    /// No new work is taken.
    Draining,
    /// The remaining work is abandoned.
    Stopping,
}

#[derive(Clone, Default)]
pub(crate) struct Lifetime(watch::Sender<Phase>);

impl Lifetime {
    pub(crate) fn enter(&self, phase: Phase) {
        self.0.send_replace(phase);
    }

    pub(crate) fn is_serving(&self) -> bool {
        *self.0.borrow() == Phase::Serving
    }

    pub(crate) async fn reached(&self, phase: Phase) {
        // `self` owns the sender, so the wait can't fail.
        let _ = self.0.subscribe().wait_for(|&now| now >= phase).await;
    }
}
