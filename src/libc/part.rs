//! Tells the files of a C library among those that a process has mapped.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Libc,
    Libpthread,
    Libdl,
    GlibcLoader,
    /// It is the whole library too.
    MuslLoader,
}

/// How each one's name begins. Before glibc 2.34 the files themselves were named after the release.
const NAMES: [(Part, &[&str]); 5] = [
    (Part::Libc, &["libc.so", "libc-2."]),
    (Part::Libpthread, &["libpthread.so", "libpthread-2."]),
    (Part::Libdl, &["libdl.so", "libdl-2."]),
    (Part::GlibcLoader, &["ld-linux", "ld-2.", "ld64.so", "ld.so"]),
    (Part::MuslLoader, &["ld-musl-"]),
];

impl Part {
    pub fn named(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        let known = NAMES.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start)));
        known.map(|(part, _)| *part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_only_starts_alike_is_no_part() {
        assert_eq!(Part::named(Path::new("/lib64/libpthread-2.17.so")), Some(Part::Libpthread));
        assert_eq!(Part::named(Path::new("/lib/libc.so.6 (deleted)")), Some(Part::Libc));
        for other in ["libcrypt.so.1", "libc-client.so", "libc++.so.1", "libc.so.6/libm.so.6"] {
            assert_eq!(Part::named(Path::new(other)), None, "{other}");
        }
    }
}
