//! Downloads one file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Proxy, ProxyBuilder};

use crate::libc::archive::SizeLimit;
use crate::libc::tool;
use crate::support::clock::Stopwatch;

const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub fn download(address: &str, folder: &Path, limit: SizeLimit) -> Result<PathBuf> {
    let path = folder.join("download");
    let file = File::create(&path)?;
    let (done, outcome) = mpsc::channel();
    let address = address.to_owned();
    // A blocked read can be neither timed nor interrupted, so another thread makes it.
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
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which public packages do not need")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls =
        TlsConfig::builder().root_certs(trusted_roots()).unversioned_rustls_crypto_provider(provider).build();
    let agent = ureq::Agent::config_builder().tls_config(tls).proxy(proxy_for(address)?).build().new_agent();
    let response = agent.get(address).call().context("the download failed")?;
    limit.check(response.body().content_length().unwrap_or(0))?;
    let mut body = response.into_body().into_reader().take(limit.0.saturating_add(1));
    limit.check(io::copy(&mut body, &mut file).context("the download was truncated")?)
}

/// ureq's own reading of the variables takes any scheme's proxy for all, and keeps the spaces in `no_proxy`.
fn proxy_for(address: &str) -> Result<Option<Proxy>> {
    let variable = |name: String| {
        let mut values =
            [name.to_uppercase(), name].into_iter().rev().filter_map(|name| std::env::var(name).ok());
        values.find(|value| !value.is_empty())
    };
    let scheme = address.split(':').next().unwrap_or_default().to_lowercase();
    let Some(named) = variable(format!("{scheme}_proxy")).or_else(|| variable("all_proxy".into())) else {
        return Ok(None);
    };
    // The value may hold a password, so it is not shown.
    let named = Proxy::new(&named).ok().context("the proxy variable is not a proxy's address")?;
    let mut proxy = Proxy::builder(named.protocol()).host(named.host()).port(named.port());
    proxy = named.username().into_iter().fold(proxy, ProxyBuilder::username);
    proxy = named.password().into_iter().fold(proxy, ProxyBuilder::password);
    for host in
        variable("no_proxy".into()).unwrap_or_default().split([',', ' ']).filter(|host| !host.is_empty())
    {
        // A domain stands for its subdomains too.
        let domain = host.trim_start_matches('.');
        proxy = proxy.no_proxy(domain).no_proxy(&format!(".{domain}"));
    }
    Ok(Some(proxy.build()?))
}

/// The system's authorities, which include a company's own, or else the built-in ones.
fn trusted_roots() -> RootCerts {
    let named = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let usual = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"].map(PathBuf::from);
    let bundle = named.into_iter().chain(usual).find_map(|path| fs::read(path).ok()).unwrap_or_default();
    let certificate =
        |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    let roots: Vec<_> = ureq::tls::parse_pem(&bundle).filter_map(certificate).collect();
    if roots.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&roots) }
}
