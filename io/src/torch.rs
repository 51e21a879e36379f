//! The files of `torch.save`: a pickle that describes tensors as views of storages, and the elements of the storages.
//!
//! Since PyTorch 1.6 these are entries of a zip archive. Before, they followed each other in a plain file.
//!
//! - `pickle` runs the instructions of a pickle.
//! - `objects` defines what those instructions can build, which is only data.
//! - `flatten` finds the tensors in the result, and names them.

mod flatten;
mod objects;
mod pickle;

use crate::archive::{Archive, MAX_EXPANSION};
use crate::contents::Contents;
use crate::disk::{FileReader, about};
use crate::elements::{self, ByteOrder};
use objects::{Storage, View};
use pickle::Pickle;
use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;
use wengert_core::{Layout, Result, bail, ensure, error};
use wengert_ops::options::AsStridedOptions;
use wengert_ops::{Tensor, raw};

/// The magic number in the first pickle of a legacy file.
const LEGACY_MAGIC: [u8; 10] = [0x6c, 0xfc, 0x9c, 0x46, 0xf9, 0x20, 0x6a, 0xa8, 0x50, 0x19];

/// The total tensor size that any file may expand to, however small the file is.
const FREE_EXPANSION: u64 = 256 << 20;

/// The folder in which an archive has its pickle, if it is PyTorch's.
pub(crate) fn root(archive: &Archive) -> Option<String> {
    let mut roots = archive.names().iter().filter_map(|name| name.strip_suffix("data.pkl"));
    roots.find(|root| root.ends_with('/') && root.matches('/').count() == 1).map(str::to_owned)
}

/// Reads the archive of a file of `len` bytes.
pub(crate) fn read_archive(mut archive: Archive, root: &str, len: u64) -> Result<Contents> {
    let find = |archive: &Archive, name: &str| archive.find(&format!("{root}{name}"));
    let entry = |archive: &Archive, name: &str| find(archive, name).ok_or_else(|| error!(Io, "`{name}` is missing"));
    ensure!(find(&archive, "constants.pkl").is_none(), Io, "this is a TorchScript program; save its `state_dict()`");
    let order = match find(&archive, "byteorder") {
        Some(index) if archive.read(index, |text, _| Ok(io::read_to_string(text.take(8))?))? == "big" => ByteOrder::Big,
        _ => ByteOrder::Little,
    };
    let pickle =
        archive.read(entry(&archive, "data.pkl")?, |bytes, _| Pickle::read(&mut BufReader::new(bytes), len))?;
    let plan = LoadPlan::new(&pickle, len)?;

    let mut storages = plan.arrays(&pickle)?;
    for (_, View { storage, .. }) in &plan.views {
        if !storages.contains_key(&storage.key) {
            let index = entry(&archive, &format!("data/{}", storage.key))?;
            let elements = archive.read(index, |source, size| read_storage(source, size, storage, order))?;
            storages.insert(storage.key.clone(), elements);
        }
    }
    plan.assemble(&storages)
}

/// Reads a file of `len` bytes in the format before PyTorch 1.6: five pickles, and each storage after its length.
pub(crate) fn read_legacy(mut source: FileReader, len: u64) -> Result<Contents> {
    let is_marked = source.fill_buf()?.windows(LEGACY_MAGIC.len()).take(16).any(|bytes| bytes == LEGACY_MAGIC);
    let mut source = source.take(len);
    let mut next = || Pickle::read(&mut source, len);
    next()?;
    ensure!(is_marked, Io, "this is a Python pickle that `torch.save` did not write");
    let (_version, _system, pickle, keys) = (next()?, next()?, next()?, next()?);
    let plan = LoadPlan::new(&pickle, len)?;
    let used: HashMap<_, _> = plan.views.iter().map(|(_, view)| (&view.storage.key, &view.storage)).collect();

    let mut storages = plan.arrays(&pickle)?;
    for key in keys.objects.items(keys.root)? {
        let key = keys.objects.key(*key)?;
        let Some(storage) = used.get(&key).copied().or(pickle.objects.storages.get(&key)) else {
            bail!(Io, "the file lists a storage `{key}` that nothing describes")
        };
        let size = storage.bytes as u64;
        ensure!(size.saturating_add(8) <= source.limit(), Io, "the file is cut short in the storage `{key}`");
        source.read_exact(&mut [0; 8])?;
        storages.insert(key, read_storage(&mut source, size, storage, ByteOrder::Little)?);
    }
    plan.assemble(&storages)
}

fn read_storage(source: &mut dyn Read, size: u64, storage: &Storage, order: ByteOrder) -> Result<Tensor> {
    let layout = Layout::contiguous(&[storage.bytes / storage.dtype.size()])?;
    elements::read(source, size, layout, storage.dtype, order).map(raw::tensor)
}

/// The names and layouts of a file's tensors, before any element is read.
struct LoadPlan<'a> {
    views: Vec<(String, &'a View)>,
    is_one_tensor: bool,
}

impl<'a> LoadPlan<'a> {
    fn new(pickle: &'a Pickle, len: u64) -> Result<Self> {
        let views = flatten::named_views(pickle)?;
        // Expanded views are free to load, but copying or saving them allocates every element, so their size is
        // bounded.
        let limit = len.saturating_mul(MAX_EXPANSION).max(FREE_EXPANSION);
        let mut shown = 0;
        for (name, View { layout, storage, .. }) in &views {
            shown += layout.numel() as u128 * storage.dtype.size() as u128;
            ensure!(
                shown <= limit.into(),
                Io,
                "with `{name}` of shape {:?}, the tensors expand to {shown} bytes; the limit for this file is {limit}",
                layout.shape()
            );
        }
        Ok(Self { views, is_one_tensor: pickle.objects.view(pickle.root).is_some() })
    }

    /// The storages of the NumPy arrays, whose elements lie in the pickle itself.
    fn arrays(&self, pickle: &Pickle) -> Result<HashMap<Rc<str>, Tensor>> {
        let mut storages = HashMap::new();
        for (name, View { storage, .. }) in &self.views {
            if let Some((data, order)) = storage.inline.filter(|_| !storages.contains_key(&storage.key)) {
                let bytes = pickle.objects.bytes(data)?;
                let elements = read_storage(&mut &bytes[..], bytes.len() as u64, storage, order);
                storages.insert(storage.key.clone(), elements.map_err(about(format_args!("`{name}`")))?);
            }
        }
        Ok(storages)
    }

    /// Makes each tensor a view of its storage, so that tensors which shared memory still do.
    fn assemble(&self, storages: &HashMap<Rc<str>, Tensor>) -> Result<Contents> {
        // A lazy conjugate or negation, or 8-bit floats, are materialised once however many tensors view them.
        let mut resolved = HashMap::new();
        let mut tensor = |view: &View| {
            let Storage { key, dtype, .. } = &view.storage;
            let stored = storages.get(key).ok_or_else(|| error!(Io, "the storage `{key}` is missing"))?;
            ensure!(stored.dtype() == *dtype, Io, "the storage `{key}` is both {} and {dtype}", stored.dtype());
            let variant = (key.clone(), view.conjugated, view.negated, view.float8);
            if !resolved.contains_key(&variant) {
                let elements = view.float8.map_or_else(|| Ok(stored.clone()), |format| format.widen(stored))?;
                let elements = if view.conjugated { elements.conj()? } else { elements };
                resolved.insert(variant.clone(), if view.negated { elements.neg()? } else { elements });
            }
            let (layout, start) = (&view.layout, AsStridedOptions::new().storage_offset(view.layout.offset()));
            Ok(resolved[&variant].as_strided_with(layout.shape(), layout.strides(), start)?.detach())
        };
        if let (true, [(_, view)]) = (self.is_one_tensor, &self.views[..]) {
            return tensor(view).map(Contents::Tensor);
        }
        // A dict that mirrors its items as attributes lists each tensor twice under one name.
        let (mut state, mut listed) = (crate::StateDict::new(), HashSet::new());
        for (name, view) in self.views.iter().filter(|(name, view)| listed.insert((name, std::ptr::from_ref(*view)))) {
            let earlier = state.insert(name, tensor(view).map_err(about(format_args!("`{name}`")))?);
            ensure!(earlier.is_none(), Io, "two tensors are called `{name}` once the dicts are flattened");
        }
        Ok(Contents::State(state))
    }
}
