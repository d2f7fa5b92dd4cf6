//! Packages and trees made from this machine's libc.

use std::fs;
use std::io::Write;
use std::path::Path;

use lockrattle::libc::Libc;
use tar::EntryType;

#[derive(Clone)]
pub enum Member {
    File(String, Vec<u8>),
    Link(String, String),
    HardLink(String, String),
}

/// A root as packages lay it out, with absolute links. Builds with different marks have different ids.
pub fn root(mark: &str) -> Vec<Member> {
    let host = Libc::host().unwrap();
    let read = |path: &Path| fs::read(path).unwrap();
    let mut members = vec![
        Member::File("opt/real/libc-2.so".into(), [read(host.main_library()), mark.into()].concat()),
        Member::Link("lib/libc.so.6".into(), "/opt/real/libc-2.so".into()),
        Member::File("opt/real/loader".into(), read(&host.loader)),
        Member::Link(format!("lib64/{}", host.arch.loader_name()), "/opt/real/loader".into()),
    ];
    for name in ["libpthread.so.0", "libdl.so.2"] {
        members.extend(host.library(name).map(|path| Member::File(format!("lib/{name}"), read(path))));
    }
    members
}

pub fn lay_out(members: &[Member], folder: &Path) {
    for member in members {
        let (Member::File(name, _) | Member::Link(name, _) | Member::HardLink(name, _)) = member;
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match member {
            Member::File(_, bytes) => fs::write(&path, bytes).and_then(|()| {
                fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            }),
            Member::Link(_, target) => std::os::unix::fs::symlink(target, path),
            Member::HardLink(_, target) => fs::hard_link(folder.join(target), path),
        }
        .unwrap();
    }
}

/// Writes the names as they are, which the tar crate's own setters refuse to do for bad ones.
pub fn tar(members: &[Member]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for member in members {
        let (name, kind, target, bytes) = match member {
            Member::File(name, bytes) => (name, EntryType::Regular, "", &bytes[..]),
            Member::Link(name, target) => (name, EntryType::Symlink, target.as_str(), &[][..]),
            Member::HardLink(name, target) => (name, EntryType::Link, target.as_str(), &[][..]),
        };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn compress(format: &str, bytes: &[u8]) -> Vec<u8> {
    fn through<W: Write>(mut encoder: W, bytes: &[u8]) -> W {
        encoder.write_all(bytes).unwrap();
        encoder
    }
    match format {
        "gz" => through(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()), bytes)
            .finish()
            .unwrap(),
        "bz2" => through(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast()), bytes)
            .finish()
            .unwrap(),
        "lz4" => through(lz4_flex::frame::FrameEncoder::new(Vec::new()), bytes).finish().unwrap(),
        "xz" => liblzma::encode_all(bytes, 0).unwrap(),
        "zst" => zstd::encode_all(bytes, 1).unwrap(),
        _ => bytes.into(),
    }
}

pub fn deb(name: &str, version: &str, members: &[Member]) -> Vec<u8> {
    let arch = lockrattle::libc::Arch::HOST.debian_name();
    let control =
        format!("Package: {name}\nVersion: {version}\nArchitecture: {arch}\nDescription: made for a test\n");
    let control = compress("gz", &tar(&[Member::File("./control".into(), control.into())]));
    let data = compress("zst", &tar(members));
    let mut archive = ar::Builder::new(Vec::new());
    for (name, bytes) in
        [("debian-binary", &b"2.0\n"[..]), ("control.tar.gz", &control), ("data.tar.zst", &data)]
    {
        archive.append(&ar::Header::new(name.into(), bytes.len() as u64), bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn rpm(version: &str, release: &str, members: &[Member]) -> Vec<u8> {
    let mut builder = rpm::PackageBuilder::new("glibc", version, "LGPL", "x86_64", "made for a test");
    builder
        .release(release)
        .using_config(rpm::BuildConfig::v4().compression(rpm::CompressionWithLevel::Zstd(1)));
    for member in members {
        match member {
            Member::File(name, bytes) => {
                builder.with_file_contents(bytes.clone(), rpm::FileOptions::new(format!("/{name}")))
            }
            Member::Link(name, target) | Member::HardLink(name, target) => {
                builder.with_symlink(rpm::FileOptions::symlink(format!("/{name}"), target))
            }
        }
        .unwrap();
    }
    let mut bytes = Vec::new();
    builder.build().unwrap().write(&mut bytes).unwrap();
    bytes
}

/// Two gzip streams in a row, the first a tar file without its end.
pub fn apk(version: &str, members: &[Member]) -> Vec<u8> {
    let info = format!("pkgname = libc\npkgver = {version}\narch = x86_64\n");
    let control = tar(&[Member::File(".PKGINFO".into(), info.into())]);
    [compress("gz", &control[..control.len() - 1024]), compress("gz", &tar(members))].concat()
}

pub fn conda(version: &str, members: &[Member]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive
        .start_file(
            format!("pkg-sysroot_linux-64-{version}-h0_1.tar.zst"),
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
    archive.write_all(&compress("zst", &tar(members))).unwrap();
    archive.finish().unwrap().into_inner()
}
