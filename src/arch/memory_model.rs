//! Which reorderings of memory accesses an architecture allows.

/// An architecture's own memory model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryModel {
    /// Total store order: only a load can overtake an earlier store.
    Tso,
    Armv8,
    Power,
    Rvwmo,
}

impl MemoryModel {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Tso => "TSO",
            Self::Armv8 => "Armv8",
            Self::Power => "POWER",
            Self::Rvwmo => "RVWMO",
        }
    }
}
