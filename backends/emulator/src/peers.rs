//! NCCL's collectives between the processes of one machine, through files in a temporary folder.

use std::ops::AddAssign;
use std::path::PathBuf;
use std::time::Duration;
use wengert_core::accelerator::{Collective, GroupId};
use wengert_core::{DType, Result, bail};

pub(crate) struct Peers {
    folder: PathBuf,
    rank: usize,
    size: usize,
    calls: usize,
}

fn sum<T: bytemuck::Pod + AddAssign>(parts: &[Vec<u8>]) -> Vec<u8> {
    let mut total = bytemuck::pod_collect_to_vec::<u8, T>(&parts[0]);
    for part in &parts[1..] {
        total.iter_mut().zip(bytemuck::pod_collect_to_vec(part)).for_each(|(total, term)| *total += term);
    }
    bytemuck::cast_slice(&total).to_vec()
}

impl Peers {
    /// The name of a new folder among the temporary files, padded with zeros.
    pub(crate) fn new_id() -> Result<GroupId> {
        let folder = tempfile::tempdir()?.keep();
        let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
        Ok(std::array::from_fn(|position| name.get(position).copied().unwrap_or(0)))
    }

    pub(crate) fn new(id: &GroupId, rank: usize, size: usize) -> Self {
        Self {
            folder: std::env::temp_dir().join(String::from_utf8_lossy(id).trim_end_matches('\0')),
            rank,
            size,
            calls: 0,
        }
    }

    /// Sends `own` to each rank, waits for the bytes of each, and combines them.
    pub(crate) fn run(&mut self, collective: Collective, own: &[u8]) -> Result<Vec<u8>> {
        self.calls += 1;
        let message = |from: usize, to: usize| self.folder.join(format!("{}-{from}-{to}", self.calls));
        for to in 0..self.size {
            let draft = message(self.rank, to).with_extension("draft");
            std::fs::write(&draft, own)?;
            std::fs::rename(draft, message(self.rank, to))?;
        }
        let receive = |from: usize| {
            let path = message(from, self.rank);
            while !path.exists() {
                std::thread::sleep(Duration::from_micros(200));
            }
            std::fs::read(&path).and_then(|bytes| std::fs::remove_file(path).map(|()| bytes))
        };
        let mut parts = (0..self.size).map(receive).collect::<std::io::Result<Vec<_>>>()?;
        Ok(match collective {
            _ if parts.iter().any(|part| part.len() != own.len()) => bail!(Device, "NCCL would hang on unequal counts"),
            Collective::Broadcast(root) => parts.swap_remove(root),
            Collective::AllGather => parts.concat(),
            Collective::Sum(DType::F32) => sum::<f32>(&parts),
            Collective::Sum(DType::F64) => sum::<f64>(&parts),
            Collective::Sum(dtype) => bail!(Device, "the driver does not sum {dtype}"),
        })
    }
}
