//! The real process under SIGKILL, on disks that are full or read-only, behind a stalled sink, and for a long time.

mod disks;
mod kills;
mod soak;
mod stalls;

/// The size of a trial, which an environment variable may change.
fn size(variable: &str, default: u64) -> u64 {
    std::env::var(variable)
        .ok()
        .filter(|text| !text.is_empty())
        .map_or(default, |text| text.parse().expect(variable))
}

fn resident_bytes(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("the process has ended");
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}
