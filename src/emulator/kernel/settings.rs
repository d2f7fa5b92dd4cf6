//! Where the kernel treats a user's program otherwise than a library under a workload.

pub(super) const SECOND: u64 = 1_000_000_000;

/// Times are in nanoseconds.
#[derive(Debug)]
pub struct Settings {
    /// Whether the guest sees the host's files, may write to an overlay, and has all of its output kept.
    pub is_program: bool,
    pub stack_size: u64,
    /// How much time passes when a clock is read, so that a loop which waits for the clock ends.
    pub(super) reading_takes: u64,
    /// A wait that is longer than this counts as lasting for ever.
    pub(super) longest_wait: u64,
}

impl Settings {
    pub const LIBRARY: Self =
        Self { is_program: false, stack_size: 1 << 20, reading_takes: 10_000, longest_wait: 60 * SECOND };

    pub const PROGRAM: Self =
        Self { is_program: true, stack_size: 8 << 20, reading_takes: 1000, longest_wait: 86_400 * SECOND };
}
