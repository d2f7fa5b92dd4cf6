//! The supported architectures, and what others call them.

pub mod elf;

use std::path::PathBuf;

use crate::support::suggest::Unknown;

numbered! {
    /// A supported processor architecture.
    pub enum Arch {
        X86_64 = "x86_64",
        Aarch64 = "aarch64",
        Ppc64le = "ppc64le",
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

    /// The first part of a GNU triplet.
    pub const fn gnu_name(self) -> &'static str {
        match self {
            Self::Ppc64le => "powerpc64le",
            _ => self.name(),
        }
    }

    pub const fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
            Self::Ppc64le => "ppc64el",
        }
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

    /// The name that programs ask for glibc's loader by.
    pub const fn loader_name(self) -> &'static str {
        match self {
            Self::X86_64 => "ld-linux-x86-64.so.2",
            Self::Aarch64 => "ld-linux-aarch64.so.1",
            Self::Ppc64le => "ld64.so.2",
        }
    }
}
