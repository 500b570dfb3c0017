//! What a process has used, as Linux tells it.

/// A line of `/proc/PID/status` in MiB, or "unknown": `VmHWM` is the peak, `VmRSS` what is resident now.
pub fn memory(pid: u32, field: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let amount =
        status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
    amount.map_or("unknown".into(), |kilobytes| format!("{:.1} MB", kilobytes / 1024.0))
}
