//! `devices`.

use std::time::UNIX_EPOCH;

use proofmill::{Device, Engine, Result};
use proofmill_driver::DeviceInfo;
use proofmill_runtime::lease::{LockFolder, Role, Ticket};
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
fn look() -> Option<(LockFolder, Vec<Ticket>)> {
    let folder =
        LockFolder::open(Some(LockFolder::default_path()).filter(|folder| folder.exists())?);
    let seen = folder.and_then(|folder| folder.tickets().map(|tickets| (folder, tickets)));
    seen.inspect_err(|error| tracing::warn!("{error}")).ok()
}

fn gpu_json(device: &Device, gpu: &DeviceInfo, tickets: &[&Ticket], fault: Option<&str>) -> Value {
    let those = |role| tickets.iter().filter(move |ticket| ticket.role == role);
    let kept = |keeper: &&Ticket| json!({ "pid": keeper.pid, "job": keeper.job, "bytes": keeper.bytes_on(&gpu.uuid) });
    json!({
        "id": device.id(),
        "name": gpu.name,
        "uuid": gpu.uuid,
        "arch": gpu.arch.to_string(),
        "multiprocessors": gpu.multiprocessors,
        "memory_bytes": gpu.total_bytes,
        "kept": Vec::from_iter(those(Role::Keeps).map(kept)),
        "holders": Vec::from_iter(those(Role::Holds).copied().map(ticket_json)),
        "waiters": Vec::from_iter(those(Role::Waits).copied().map(ticket_json)),
        "set_aside": fault,
    })
}

fn ticket_line(ticket: &Ticket, gpu: &DeviceInfo) -> Option<String> {
    match ticket.role {
        Role::Holds => Some(format!("held by {ticket}")),
        Role::Waits => Some(format!("awaited by {ticket}")),
        Role::Keeps => {
            let bytes = size::show(ticket.bytes_on(&gpu.uuid) as u64);
            Some(format!("{bytes} kept by pid {} ({:?})", ticket.pid, ticket.job))
        }
        _ => None,
    }
}

pub fn run(Context { engine, options, .. }: &Context<'_>) -> Result<Report> {
    let gpus = engine.gpus().unwrap_or_else(|error| {
        tracing::info!("{error}");
        Vec::new()
    });
    let ((folder, tickets), cpu) = (look().unzip(), Engine::cpu());
    let (mut lines, mut objects) = (Vec::new(), Vec::new());
    for (device, gpu) in &gpus {
        let own: Vec<_> =
            tickets.iter().flatten().filter(|ticket| ticket.gpus.contains(&gpu.uuid)).collect();
        let fault = folder
            .as_ref()
            .and_then(|folder| folder.recent_fault(&gpu.uuid, options.set_aside_for));
        lines.push(format!("{:<11} {}, {}\n", device.id(), describe(gpu), gpu.uuid));
        let notes = own.iter().filter_map(|ticket| ticket_line(ticket, gpu));
        let notes = notes.chain(fault.iter().map(|cause| format!("set aside, because {cause}")));
        lines.extend(notes.map(|note| format!("{:<11} {note}\n", "")));
        objects.push(gpu_json(device, gpu, &own, fault.as_deref()));
    }
    let mut skipped = Vec::new();
    for (device, reason) in engine.unsupported_gpus() {
        lines.push(format!("{:<11} left out: {reason}\n", device.id()));
        skipped.push(json!({ "id": device.id(), "reason": reason.to_string() }));
    }
    lines.push(format!("{:<11} {}\n", cpu.id(), cpu.name()));
    Ok(Report::new(lines.concat(), json!({ "gpus": objects, "unsupported": skipped })).on(&cpu))
}
