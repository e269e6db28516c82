//! Reads how much memory is available: the machine's, or the cgroup's if that is less.

use std::fs::read_to_string;
use std::path::Path;

/// The total and available memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryStatus {
    pub total: u64,
    pub available: u64,
}

impl MemoryStatus {
    /// Returns `None` where the system does not report its memory, as outside Linux.
    pub fn now() -> Option<Self> {
        Self::read(Path::new("/"))
    }

    /// Returns the share of its usual concurrency that a run gets: all of it while half the memory
    /// is free, and at least 15%.
    pub fn share(self) -> f64 {
        (2.0 * self.available as f64 / self.total.max(1) as f64).clamp(0.15, 1.0)
    }

    fn read(root: &Path) -> Option<Self> {
        let machine = read_to_string(root.join("proc/meminfo")).ok()?;
        let mut memory = Self {
            total: field(&machine, "MemTotal:")? * 1024,
            available: field(&machine, "MemAvailable:")? * 1024,
        };
        for line in read_to_string(root.join("proc/self/cgroup"))
            .unwrap_or_default()
            .lines()
        {
            // A line without a controller belongs to cgroup v2, and one for `memory` to cgroup v1.
            let (mount, [limit, usage, cache], group) =
                match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                    [_, "", group] => (
                        "sys/fs/cgroup",
                        ["memory.max", "memory.current", "inactive_file"],
                        group,
                    ),
                    [_, "memory", group] => (
                        "sys/fs/cgroup/memory",
                        [
                            "memory.limit_in_bytes",
                            "memory.usage_in_bytes",
                            "total_inactive_file",
                        ],
                        group,
                    ),
                    _ => continue,
                };
            for folder in Path::new(group.trim_start_matches('/'))
                .ancestors()
                .map(|group| root.join(mount).join(group))
            {
                let file = |name: &str| read_to_string(folder.join(name)).unwrap_or_default();
                let (Ok(limit), Ok(usage)) = (
                    file(limit).trim().parse::<u64>(),
                    file(usage).trim().parse::<u64>(),
                ) else {
                    continue;
                };
                // The kernel gives idle page cache back on demand.
                let used = usage.saturating_sub(field(&file("memory.stat"), cache).unwrap_or(0));
                memory = Self {
                    total: memory.total.min(limit),
                    available: memory.available.min(limit.saturating_sub(used)),
                };
            }
        }
        Some(memory)
    }
}

/// Returns the number that follows `name` at the start of a line.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines()
        .map(str::split_whitespace)
        .find_map(|mut words| {
            words
                .next()
                .filter(|first| *first == name)
                .and(words.next())
        })?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)]) -> MemoryStatus {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [("proc/meminfo", "MemTotal: 8000 kB\nMemAvailable: 6000 kB\n")]
            .iter()
            .chain(files)
        {
            std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(path), text).unwrap();
        }
        MemoryStatus::read(root.path()).unwrap()
    }

    #[test]
    fn the_tightest_control_group_above_the_process_counts() {
        assert_eq!(
            read(&[]),
            MemoryStatus {
                total: 8_192_000,
                available: 6_144_000
            }
        );
        let second = read(&[
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "1000\n"),
            ("sys/fs/cgroup/pod/memory.current", "900\n"),
            (
                "sys/fs/cgroup/pod/memory.stat",
                "active_file 7\ninactive_file 100\n",
            ),
        ]);
        assert_eq!(
            (second, second.share()),
            (
                MemoryStatus {
                    total: 1000,
                    available: 200
                },
                0.4
            )
        );
        let first = read(&[
            ("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "990\n"),
        ]);
        assert_eq!((first.available, first.share()), (10, 0.15));
    }
}
