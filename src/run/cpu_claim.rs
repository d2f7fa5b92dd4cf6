//! Keeps the shards of one run from competing for the same CPUs.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::host::Host;
use crate::record::Shard;
use crate::support::clock;

/// The use of this process's CPUs, until it is dropped. It is a name in the abstract socket namespace, which
/// needs no folder and which the kernel frees however the process ends. Nothing is ever sent or received.
pub struct CpuClaim {
    _name: Option<UnixDatagram>,
}

impl CpuClaim {
    /// Waits for any other shard of the same cells that has the same CPUs, and calls `waiting` if there is one.
    pub fn wait(shard: &Shard, host: &Host, waiting: impl FnOnce()) -> Self {
        let cpus: Vec<usize> = host.topology.cpus.iter().map(|cpu| cpu.id).collect();
        let name = format!("lockrattle-{}-{:016x}", shard.matrix, xxh3_64(format!("{cpus:?}").as_bytes()));
        let mut waiting = Some(waiting);
        loop {
            match SocketAddr::from_abstract_name(&name).and_then(|address| UnixDatagram::bind_addr(&address))
            {
                Err(error) if error.kind() == ErrorKind::AddrInUse && !clock::interrupted() => {
                    waiting.take().into_iter().for_each(|waiting| waiting());
                    std::thread::sleep(Duration::from_millis(50));
                }
                // Where sockets are forbidden, the scheduler has to keep shards apart.
                bound => return Self { _name: bound.ok() },
            }
        }
    }
}
