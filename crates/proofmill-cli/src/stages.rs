//! How long each stage of a job took.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Map, Value};

#[derive(Clone, Default)]
pub struct Stages(Arc<Mutex<Vec<(&'static str, Instant)>>>);

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

impl Stages {
    pub fn enter(&self, stage: &'static str) {
        let mut entered = self.0.lock();
        if entered.last().is_none_or(|&(last, _)| last != stage) {
            entered.push((stage, Instant::now()));
        }
    }

    /// The milliseconds in each until now, in the order of their first starts.
    pub fn times(&self) -> Map<String, Value> {
        let (entered, mut times) = (self.0.lock(), Map::new());
        let ends = entered.iter().skip(1).map(|&(_, start)| start).chain([Instant::now()]);
        for (&(stage, start), end) in entered.iter().zip(ends) {
            let earlier = times.get(stage).and_then(Value::as_f64).unwrap_or(0.0);
            times.insert(stage.into(), (earlier + milliseconds(end - start)).into());
        }
        times
    }
}
