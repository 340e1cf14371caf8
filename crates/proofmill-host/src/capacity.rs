//! How much memory the host has. Each function returns `None` if the system doesn't report the figure.

use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Reads a figure from the machine's memory and this process's.
fn measure(figure: impl FnOnce(&System, &Process) -> u64) -> Option<usize> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted);
    usize::try_from(figure(&system, system.process(own)?)).ok()
}

/// The most memory that this process may use: the machine's, or the lowest limit of its control groups.
pub fn total_bytes() -> Option<usize> {
    measure(|system, own| {
        own.cgroup_limits().map_or(system.total_memory(), |group| group.total_memory)
    })
}

/// The memory that this process could allocate now, without swapping.
pub fn available_bytes() -> Option<usize> {
    measure(|system, own| {
        // A group's own figure for free memory leaves out its page cache, which can be reclaimed.
        let in_group =
            own.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss));
        system.available_memory().min(in_group.unwrap_or(u64::MAX))
    })
}

/// This process's resident set size.
pub fn resident_bytes() -> Option<usize> {
    measure(|_, own| own.memory())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_in_bytes_and_agree() {
        let [total, available, resident] =
            [total_bytes, available_bytes, resident_bytes].map(|bytes| bytes().unwrap());
        assert!(resident > 1 << 19 && resident.max(available) <= total);
    }
}
