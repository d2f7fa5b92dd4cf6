//! Downloads one file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Certificate;
use reqwest::blocking::{Client, Response};

use crate::libc::archive::SizeLimit;
use crate::libc::tool;
use crate::support::clock::Stopwatch;

const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub fn download(address: &str, folder: &Path, limit: SizeLimit) -> Result<PathBuf> {
    let path = folder.join("download");
    let file = File::create(&path)?;
    let (done, outcome) = mpsc::channel();
    let address = address.to_owned();
    // A blocked read cannot be interrupted, so another thread makes it.
    std::thread::spawn(move || done.send(transfer(&address, file, limit)));
    let (mut length, mut silence) = (0, Stopwatch::start());
    loop {
        match outcome.recv_timeout(Duration::from_millis(100)) {
            Ok(outcome) => return outcome.map(|()| path),
            Err(RecvTimeoutError::Disconnected) => bail!("the download failed"),
            Err(RecvTimeoutError::Timeout) => tool::check_interrupt()?,
        }
        let now = path.metadata()?.len();
        if now != length {
            (length, silence) = (now, Stopwatch::start());
        }
        ensure!(silence.elapsed() < LONGEST_SILENCE, "the server sent nothing for {LONGEST_SILENCE:?}");
    }
}

fn transfer(address: &str, mut file: File, limit: SizeLimit) -> Result<()> {
    // This fails only if an earlier download has installed it.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which public packages do not need")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A container may have no authorities of its own.
    let built_in = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().flat_map(|der| Certificate::from_der(der));
    let agent = concat!("lockrattle/", env!("CARGO_PKG_VERSION"));
    let client = Client::builder().tls_certs_merge(built_in).user_agent(agent).timeout(None).build()?;
    // The address may hold a token, so no error shows it.
    let response = (client.get(address).send().and_then(Response::error_for_status))
        .map_err(reqwest::Error::without_url)
        .context("the download failed")?;
    limit.check(response.content_length().unwrap_or(0))?;
    let mut body = response.take(limit.0.saturating_add(1));
    limit.check(io::copy(&mut body, &mut file).context("the download was truncated")?)
}
