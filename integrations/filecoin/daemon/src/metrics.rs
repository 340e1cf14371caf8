//! Prometheus metrics.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{messages::Ending, queue::Queue};

pub const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = [(&'static str, &'static str); 2];

pub struct Metrics {
    /// How many jobs gave no proof, and how many gave one.
    pub totals: [AtomicU64; 2],
    pub refused: Counter,
    proofs: Family<Labels, Counter>,
    stages: Family<Labels, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        // From ten milliseconds to 44 minutes.
        let histogram = || Histogram::new(exponential_buckets(0.01, 2.0, 19));
        let (totals, refused, proofs) = Default::default();
        Self { totals, refused, proofs, stages: Family::new_with_constructor(histogram) }
    }
}

impl Metrics {
    pub fn count(&self, kind: &'static str, ending: Ending) {
        self.totals[usize::from(ending == Ending::Completed)].fetch_add(1, Relaxed);
        self.proofs.get_or_create(&[("kind", kind), ("outcome", ending.name())]).inc();
    }

    pub fn time(&self, kind: &'static str, stage: &'static str, time: Duration) {
        self.stages.get_or_create(&[("kind", kind), ("stage", stage)]).observe(time.as_secs_f64());
    }

    pub fn text(&self, queue: &Queue, key_bytes: usize, restarts: u64) -> String {
        let jobs = Family::<Labels, Gauge>::default();
        for (kind, counts) in queue.counts() {
            for (state, count) in ["waiting", "running"].into_iter().zip(counts) {
                jobs.get_or_create(&[("kind", kind.name()), ("state", state)]).set(count as i64);
            }
        }
        let (mut registry, gauge) =
            (Registry::with_prefix("proofmill_cuzk"), |value| ConstGauge::new(value as i64));
        registry.register("proofs", "Jobs that ended", self.proofs.clone());
        registry.register(
            "refused",
            "Requests that were refused unread or unqueued",
            self.refused.clone(),
        );
        registry.register(
            "stage_seconds",
            "The time that a completed job spent in a stage",
            self.stages.clone(),
        );
        registry.register("jobs", "Jobs in the queue", jobs);
        registry.register(
            "queue_bytes",
            "The size of the requests that are held",
            gauge(queue.bytes()),
        );
        registry.register("key_bytes", "What the loaded keys count for", gauge(key_bytes));
        registry.register(
            "restarts",
            "How often a GPU's fault has restarted the daemon",
            gauge(restarts as usize),
        );
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a string takes any text");
        page
    }
}
