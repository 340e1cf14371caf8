//! `devices`.

use std::time::UNIX_EPOCH;

use proofmill::{Device, Engine, Result};
use proofmill_driver::DeviceInfo;
use proofmill_runtime::lease::{LockFolder, Ticket};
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

fn ticket_json(ticket: &Ticket) -> Value {
    json!({
        "pid": ticket.pid,
        "job": ticket.job,
        "priority": ticket.priority.to_string(),
        "since": ticket.since.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        "preemptible": ticket.preemptible,
    })
}

/// Looking makes no folder, and one that can't be read is only a warning.
fn tickets() -> Vec<Ticket> {
    let folder = Some(LockFolder::default_path()).filter(|folder| folder.exists());
    let tickets = folder.map_or(Ok(Vec::new()), |folder| LockFolder::open(folder)?.tickets());
    tickets.inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
}

fn gpu_json(device: &Device, gpu: &DeviceInfo, tickets: &[&Ticket]) -> Value {
    let those = |holds| {
        tickets.iter().filter(move |ticket| ticket.holds == holds).map(|ticket| ticket_json(ticket))
    };
    json!({
        "id": device.id(),
        "name": gpu.name,
        "uuid": gpu.uuid,
        "arch": gpu.arch.to_string(),
        "multiprocessors": gpu.multiprocessors,
        "memory_bytes": gpu.total_bytes,
    "holders": Vec::from_iter(those(true)),
    "waiters": Vec::from_iter(those(false)),
    })
}

pub fn run(context: &Context<'_>) -> Result<Report> {
    let gpus = context.engine.gpus().unwrap_or_else(|error| {
        tracing::info!("{error}");
        Vec::new()
    });
    let cpu = Engine::cpu();
    let (tickets, mut lines, mut objects) = (tickets(), Vec::new(), Vec::new());
    for (device, gpu) in &gpus {
        let own: Vec<_> = tickets.iter().filter(|ticket| ticket.gpus.contains(&gpu.uuid)).collect();
        lines.push(format!("{:<11} {}, {}\n", device.id(), describe(gpu), gpu.uuid));
        lines.extend(own.iter().map(|ticket| {
            format!("{:<11} {} by {ticket}\n", "", if ticket.holds { "held" } else { "awaited" })
        }));
        objects.push(gpu_json(device, gpu, &own));
    }
    lines.push(format!("{:<11} {}\n", cpu.id(), cpu.name()));
    Ok(Report::new(lines.concat(), json!({ "gpus": objects })).on(&cpu))
}
