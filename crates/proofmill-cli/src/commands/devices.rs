//! `devices`.

use proofmill::{Device, Engine, Result};
use proofmill_driver::DeviceInfo;
use serde_json::{Value, json};

use super::Context;
use crate::{report::Report, size};

pub fn describe(gpu: &DeviceInfo) -> String {
    format!(
        "{}, {}, {} multiprocessors, {}",
        gpu.name,
        gpu.arch,
        gpu.multiprocessors,
        size::show(gpu.total_bytes as u64)
    )
}

pub fn gpu_json(device: &Device, gpu: &DeviceInfo) -> Value {
    json!({
        "id": device.id(),
        "name": gpu.name,
        "uuid": gpu.uuid,
        "arch": gpu.arch.to_string(),
        "multiprocessors": gpu.multiprocessors,
        "memory_bytes": gpu.total_bytes,
    })
}

pub fn run(context: &Context<'_>) -> Result<Report> {
    let gpus = context.engine.gpus().unwrap_or_else(|error| {
        tracing::info!("{error}");
        Vec::new()
    });
    let cpu = Engine::cpu();
    let mut lines: Vec<_> = gpus
        .iter()
        .map(|(device, gpu)| format!("{:<11} {}, {}\n", device.id(), describe(gpu), gpu.uuid))
        .collect();
    lines.push(format!("{:<11} {}\n", cpu.id(), cpu.name()));
    let gpus: Vec<_> = gpus.iter().map(|(device, gpu)| gpu_json(device, gpu)).collect();
    Ok(Report::new(lines.concat(), json!({ "gpus": gpus })).on(&cpu))
}
