//! Prometheus metrics.

use std::time::Instant;

use prometheus_client::{
    encoding::text::{encode_eof, encode_registry},
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::failure::Code;

pub(crate) const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

/// Counters and histograms that are updated as events happen.
pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    proofs: Family<Labels, Counter>,
    stages: Family<Labels, Histogram>,
}

/// Values that are sampled at each scrape.
pub(crate) struct Readings(Registry);

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("proofmill");
        let (requests, proofs): (Family<_, _>, Family<_, _>) = Default::default();
        // From a millisecond to nine minutes.
        let stages: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 20)));
        registry.register("requests", "HTTP requests that were answered", requests.clone());
        registry.register("proofs", "Attempts at a proof on this machine", proofs.clone());
        registry.register(
            "stage_seconds",
            "The time that a request spent in a stage",
            stages.clone(),
        );
        Self { registry, requests, proofs, stages }
    }
}

impl Metrics {
    pub(crate) fn request(&self, route: &str, status: u16) {
        self.requests
            .get_or_create(&vec![("route", route.into()), ("status", status.to_string())])
            .inc();
    }

    /// Counts an attempt at a proof. `ending` is the device's name, or the failure's code.
    pub(crate) fn proof(&self, circuit: &str, ending: Result<String, Code>) {
        let outcome = ending.as_ref().map_or_else(|code| code.name(), |_| "succeeded".into());
        let labels = vec![
            ("circuit", circuit.into()),
            ("outcome", outcome),
            ("device", ending.unwrap_or_default()),
        ];
        self.proofs.get_or_create(&labels).inc();
    }

    /// Records a stage's duration. Returns the current time, which is the start of the next stage.
    pub(crate) fn stage(&self, stage: &str, started: Instant) -> Instant {
        let now = Instant::now();
        self.stages
            .get_or_create(&vec![("stage", stage.into())])
            .observe((now - started).as_secs_f64());
        now
    }

    pub(crate) fn text(&self, readings: &Readings) -> String {
        let mut text = String::new();
        encode_registry(&mut text, &self.registry)
            .and_then(|()| encode_registry(&mut text, &readings.0))
            .and_then(|()| encode_eof(&mut text))
            .expect("a string can be written");
        text
    }
}

impl Default for Readings {
    fn default() -> Self {
        Self(Registry::with_prefix("proofmill"))
    }
}

impl Readings {
    pub(crate) fn gauge(&mut self, name: &str, help: &str, value: u64) {
        let gauge = Gauge::<i64>::default();
        gauge.set(value as i64);
        self.0.register(name, help, gauge);
    }

    pub(crate) fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }
}
