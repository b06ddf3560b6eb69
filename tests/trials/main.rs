//! The real process under SIGKILL, on disks that are full or read-only, behind a stalled sink, and for a long time.

mod disks;
mod kills;
mod soak;
mod stalls;
