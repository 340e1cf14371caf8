//! How much memory the host has. Each function returns `None` if Linux doesn't report the figure.

use std::{fs, path::Path};

/// The number after a field's name, in a file that has one field to a line.
fn field(file: impl AsRef<Path>, name: &str) -> Option<usize> {
    let text = fs::read_to_string(file).ok()?;
    let line = text.lines().find_map(|line| line.strip_prefix(name))?;
    line.split_whitespace().next()?.parse().ok()
}

/// Where one version of control groups keeps its memory figures.
struct Hierarchy {
    /// As `/proc/self/cgroup` lists it, and the name of its folder under `/sys/fs/cgroup`.
    controller: &'static str,
    limit_file: &'static str,
    /// The field of `memory.stat` for what can't be reclaimed without swapping.
    used_field: &'static str,
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "memory",
        limit_file: "memory.limit_in_bytes",
        used_field: "total_rss ",
    },
    Hierarchy { controller: "", limit_file: "memory.max", used_field: "anon " },
];

/// The limit and usage of each of this process's control groups and their ancestors, in versions 1
/// and 2. A container may see its own group as the root, in which case the path's folders are
/// missing.
fn group_limits(root: &Path) -> Vec<(usize, usize)> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let mut limits = Vec::new();
    for Hierarchy { controller, limit_file, used_field } in HIERARCHIES {
        let own = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == controller).then_some(path)
        });
        limits.extend(Path::new(own.unwrap_or_default()).ancestors().filter_map(|group| {
            let folder = root.join("sys/fs/cgroup").join(controller).join(group);
            let used = field(folder.join("memory.stat"), used_field).unwrap_or(0);
            Some((field(folder.join(limit_file), "")?, used))
        }));
    }
    limits
}

/// The minimum of a field of `/proc/meminfo` and of the same figure for each control group.
fn min_over_groups(name: &str, of_group: impl Fn((usize, usize)) -> usize) -> Option<usize> {
    let machine = field("/proc/meminfo", name).map(|kibibytes| kibibytes << 10);
    group_limits(Path::new("/")).into_iter().map(of_group).chain(machine).min()
}

/// The most memory that this process may use.
pub fn total_bytes() -> Option<usize> {
    min_over_groups("MemTotal:", |(limit, _)| limit)
}

/// The memory that this process could allocate now, without swapping.
pub fn available_bytes() -> Option<usize> {
    min_over_groups("MemAvailable:", |(limit, used)| limit.saturating_sub(used))
}

/// This process's resident set size.
pub fn resident_bytes() -> Option<usize> {
    Some(field("/proc/self/status", "VmRSS:")? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(files: &[(&str, &str)]) -> Vec<(usize, usize)> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        group_limits(root.path())
    }

    #[test]
    fn nested_groups_of_both_versions_count() {
        let version_1 = [
            ("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/slurm/job\n0::/\n"),
            ("sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes", "900\n"),
            (
                "sys/fs/cgroup/memory/slurm/job/memory.stat",
                "rss 1\ntotal_rss_huge 2\ntotal_rss 30\n",
            ),
            ("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "500\n"),
        ];
        assert_eq!(limits(&version_1), [(900, 30), (500, 0)]);
        let container = [
            ("proc/self/cgroup", "4:memory:/docker/1729\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"),
        ];
        assert_eq!(limits(&container), [(700, 0)]);
        let version_2 = [
            ("proc/self/cgroup", "0::/system.slice/unit\n"),
            ("sys/fs/cgroup/system.slice/unit/memory.max", "max\n"),
            ("sys/fs/cgroup/system.slice/memory.max", "800\n"),
            ("sys/fs/cgroup/system.slice/memory.stat", "anon 40\nfile 9\n"),
        ];
        assert_eq!(limits(&version_2), [(800, 40)]);
    }

    #[test]
    fn the_figures_are_in_bytes_and_agree() {
        let [total, available, resident] =
            [total_bytes, available_bytes, resident_bytes].map(|bytes| bytes().unwrap());
        assert!(resident > 1 << 19 && resident.max(available) <= total);
    }
}
