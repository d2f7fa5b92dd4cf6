//! The supported architectures. Each has a file with its row of `Facts`.

mod aarch64;
pub mod elf;
mod facts;
pub mod image;
mod memory_model;
mod ppc64le;
mod riscv64;
mod tls_library;
mod x86_64;

use std::path::PathBuf;

use crate::support::suggest::Unknown;
pub use facts::{Encoding, Facts, Fault, FrameChain, RegisterLayout, SleighFacts, Window};
pub use memory_model::MemoryModel;
pub use riscv64::NAMES as RISCV_REGISTERS;
pub use tls_library::tls_library;

numbered! {
    /// A supported processor architecture.
    pub enum Arch {
        X86_64 = "x86_64",
        Aarch64 = "aarch64",
        Ppc64le = "ppc64le",
        Riscv64 = "riscv64",
    }
}

impl Arch {
    /// The architecture that this program was compiled for.
    pub const HOST: Self = if cfg!(target_arch = "x86_64") {
        Self::X86_64
    } else if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
        Self::Ppc64le
    } else {
        panic!("lockrattle runs on x86_64, aarch64 and ppc64le")
    };

    pub const fn facts(self) -> &'static Facts {
        match self {
            Self::X86_64 => &x86_64::FACTS,
            Self::Aarch64 => &aarch64::FACTS,
            Self::Ppc64le => &ppc64le::FACTS,
            Self::Riscv64 => &riscv64::FACTS,
        }
    }

    pub const fn gnu_name(self) -> &'static str {
        self.facts().gnu_name
    }

    pub const fn debian_name(self) -> &'static str {
        self.facts().debian_name
    }

    pub const fn loader_name(self) -> &'static str {
        self.facts().loader_name
    }

    /// Whether some CPUs have transactional memory, with which glibc can elide locks.
    pub const fn has_transactions(self) -> bool {
        self.facts().transactions.is_some()
    }

    /// Accepts the kernel's, GNU's and Debian's names.
    pub fn from_any_name(name: &str) -> Result<Self, Unknown> {
        let known =
            Self::ALL.iter().find(|arch| [arch.name(), arch.gnu_name(), arch.debian_name()].contains(&name));
        known.copied().ok_or_else(|| Unknown::new("architecture", name, Self::NAMES))
    }

    /// Where this host may keep shared libraries for the architecture.
    pub fn system_folders(self) -> impl Iterator<Item = PathBuf> {
        let triplet = format!("{}-linux-gnu", self.gnu_name());
        let own = [format!("/usr/lib/{triplet}"), format!("/lib/{triplet}"), format!("/usr/{triplet}/lib")];
        let common = ["/usr/lib64", "/usr/lib", "/usr/local/lib", "/usr/local/lib64"];
        own.into_iter().map(PathBuf::from).chain(common.map(PathBuf::from))
    }

    pub fn musl_loader_name(self) -> String {
        format!("ld-musl-{}.so.1", self.gnu_name())
    }
}
