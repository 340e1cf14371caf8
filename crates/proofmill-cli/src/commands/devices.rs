//! `devices`.

use std::{collections::BTreeMap, time::UNIX_EPOCH};

use proofmill::{Device, DeviceChoice, Engine, Result};
use proofmill_driver::{Compiler, DeviceInfo, Driver, OpenCl};
use proofmill_runtime::lease::{LockFolder, Role, Ticket};
use serde_json::{Value, json};

use super::Context;
use crate::{report::Report, size};

pub fn describe(gpu: &DeviceInfo) -> String {
    format!(
        "{}, {}, {} multiprocessors, {}",
        gpu.name,
        gpu.target,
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
        "arch": gpu.target.to_string(),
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

/// OpenCL's devices beside those that jobs would take: each one's name for `--device`, and its description.
pub fn other_opencl_devices(
    context: &Context<'_>,
    taken: &[(Device, DeviceInfo)],
) -> Vec<(String, DeviceInfo)> {
    if !matches!(context.options.device, DeviceChoice::Auto | DeviceChoice::OpenCl(_)) {
        return Vec::new();
    }
    let devices = OpenCl::new(Compiler::from_env().into()).and_then(|opencl| opencl.devices());
    let others =
        devices.into_iter().flatten().filter(|info| taken.iter().all(|(_, gpu)| gpu != info));
    others.map(|info| (format!("opencl:{}", info.ordinal), info)).collect()
}

/// The devices that the kernels can't run on, each with the reason.
pub fn left_out(
    context: &Context<'_>,
    opencl: &[(String, DeviceInfo)],
) -> BTreeMap<String, String> {
    let cards = context
        .engine
        .unsupported_gpus()
        .into_iter()
        .map(|(device, why)| (device.id().into(), why.to_string()));
    let others = opencl
        .iter()
        .filter_map(|(id, info)| Some((id.clone(), info.check_support().err()?.to_string())));
    cards.chain(others).collect()
}

pub fn run(context @ Context { engine, options, .. }: &Context<'_>) -> Result<Report> {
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
    let (opencl, mut others, mut skipped) =
        (other_opencl_devices(context, &gpus), Vec::new(), Vec::new());
    for (id, info) in opencl.iter().filter(|(_, info)| info.check_support().is_ok()) {
        lines.push(format!("{id:<11} {}, used only if named\n", describe(info)));
        others.push(json!({ "id": id, "name": info.name, "uuid": info.uuid }));
    }
    for (id, reason) in left_out(context, &opencl) {
        lines.push(format!("{id:<11} left out: {reason}\n"));
        skipped.push(json!({ "id": id, "reason": reason }));
    }
    lines.push(format!("{:<11} {}\n", cpu.id(), cpu.name()));
    let listed = json!({ "gpus": objects, "others": others, "unsupported": skipped });
    Ok(Report::new(lines.concat(), listed).on(&cpu))
}
