//! Tar streams under any usual compression. Every format but RPM holds one.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use liblzma::stream::Stream;
use tar::EntryType;

use super::sink::{DAMAGED, Sink};

const BLOCK: u64 = 512;
/// The most that headers and padding may take between two members. The tar crate holds headers in memory.
const MAX_GAP: u64 = 16 << 20;
/// As from `zstd --long=31`.
const LARGEST_WINDOW_LOG: u32 = 31;
const MAX_METADATA: u64 = 1 << 20;

/// Up to `length` bytes from the start of `stream`, and the whole stream again.
fn peek<'a>(mut stream: impl Read + 'a, length: u64) -> io::Result<(Vec<u8>, impl Read + 'a)> {
    let mut head = Vec::new();
    stream.by_ref().take(length).read_to_end(&mut head)?;
    Ok((head.clone(), io::Cursor::new(head).chain(stream)))
}

/// Undoes whichever compression the first bytes announce.
fn decompress<'a>(stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (magic, stream) = peek(stream, 6)?;
    let stream = BufReader::with_capacity(1 << 16, stream);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(stream)?;
            decoder.window_log_max(LARGEST_WINDOW_LOG)?;
            Box::new(decoder)
        }
        [0x04, 0x22, 0x4d, 0x18, ..] => Box::new(lz4_flex::frame::FrameDecoder::new(stream)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] | [0x5d, 0, 0, ..] | [b'L', b'Z', b'I', b'P', ..] => {
            let decoder = Stream::new_auto_decoder(u64::MAX, liblzma::stream::CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(stream, decoder))
        }
        _ => Box::new(stream),
    })
}

/// A stream that counts what is read from it, and stops at a mark that its owner moves.
struct Metered<'a, R> {
    inner: R,
    position: &'a Cell<u64>,
    mark: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position.get() > self.mark.get() {
            return Err(io::Error::other("its headers or padding expand past the limit of 16 MiB"));
        }
        let count = self.inner.read(buffer)?;
        self.position.set(self.position.get() + count as u64);
        Ok(count)
    }
}

/// Unpacks `stream` to its very end, so that checksums are checked. A member called `metadata` is
/// returned instead of written.
pub(super) fn unpack(stream: impl Read, sink: &mut Sink<'_>, metadata: &str) -> Result<Option<String>> {
    let (head, stream) = decompress(stream).and_then(|stream| peek(stream, BLOCK)).context(DAMAGED)?;
    ensure!(is_header(&head), "it is not a .deb, .rpm, .apk, .conda or tar file, or it is truncated");

    let (position, mark) = (Cell::new(0), Cell::new(MAX_GAP));
    let mut archive = tar::Archive::new(Metered { inner: stream, position: &position, mark: &mark });
    // An .apk is several archives in a row.
    archive.set_ignore_zeros(true);
    let (mut found, mut members_end) = (None, 0);
    for member in archive.entries()? {
        let mut member = member.context(DAMAGED)?;
        let size = member.size();
        sink.charge(position.get() - members_end)?;
        mark.set(position.get().saturating_add(size).saturating_add(MAX_GAP));
        let name = member.path().context(DAMAGED)?.into_owned();
        let target = member.link_name().context(DAMAGED)?.unwrap_or_default().into_owned();
        match member.header().entry_type() {
            _ if name.strip_prefix(".").unwrap_or(&name) == Path::new(metadata) && !metadata.is_empty() => {
                sink.charge(size)?;
                let mut text = Vec::new();
                member.by_ref().take(MAX_METADATA).read_to_end(&mut text).context(DAMAGED)?;
                found = Some(String::from_utf8_lossy(&text).into_owned());
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let executable = member.header().mode().is_ok_and(|mode| mode & 0o100 != 0);
                sink.file(&name, size, executable, &mut member)?;
            }
            EntryType::Directory => sink.charge(size).and_then(|()| sink.folder(&name))?,
            EntryType::Symlink => sink.charge(size).and_then(|()| sink.symlink(&name, &target))?,
            EntryType::Link => sink.charge(size).and_then(|()| sink.hard_link(&name, &target))?,
            // Devices, pipes and global headers.
            _ => sink.charge(size)?,
        }
        io::copy(&mut member, &mut io::sink()).context(DAMAGED)?;
        members_end = position.get();
    }
    // Only an Alpine package's parts may lack the blocks that end an archive.
    let ended = position.get() >= members_end.next_multiple_of(BLOCK) + BLOCK;
    ensure!(ended || found.is_some(), "it is truncated: the end of the archive is missing");
    Ok(found)
}

/// Whether `block` is a tar header, or the zeros of an empty archive.
fn is_header(block: &[u8]) -> bool {
    if block.len() != BLOCK as usize {
        return false;
    }
    let mut header = tar::Header::from_byte_slice(block).clone();
    let stated = header.cksum().ok();
    header.set_cksum();
    stated == header.cksum().ok() || block.iter().all(|&byte| byte == 0)
}
