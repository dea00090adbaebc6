//! Chooses loopback ports. A port can be taken between this choice and its server's start,
//! so the caller must be ready to choose again.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use super::StartError;
use super::data_dir::{DataDir, PORT};

#[derive(Debug, Clone, Copy)]
pub(super) struct Ports {
    pub api: u16,
    pub etcd: u16,
    pub etcd_peer: u16,
}

impl Ports {
    pub(super) fn choose(preferred_api: Option<u16>) -> io::Result<Self> {
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        // All three are held at once, so that they differ.
        let api = bind(preferred_api.unwrap_or(0)).or_else(|_| bind(0))?;
        let (etcd, etcd_peer) = (bind(0)?, bind(0)?);
        Ok(Self {
            api: api.local_addr()?.port(),
            etcd: etcd.local_addr()?.port(),
            etcd_peer: etcd_peer.local_addr()?.port(),
        })
    }
}

/// The API server's port at the last start, which copies of the kubeconfig still name.
pub(super) fn previous(dir: &DataDir) -> Option<u16> {
    std::fs::read_to_string(dir.path(PORT))
        .ok()?
        .trim()
        .parse()
        .ok()
}

pub(super) fn remember(dir: &DataDir, api: u16) -> Result<(), StartError> {
    dir.write(PORT, format!("{api}\n"))
}
