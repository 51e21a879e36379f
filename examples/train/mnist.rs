//! A folder with the four files of MNIST, or of a set like it.

use crate::models::CLASSES;
use std::path::{Path, PathBuf};
use wengert::ErrorKind;
use wengert::data::{TensorDataset, read_idx};
use wengert::prelude::*;

/// The training and the test examples in `folder`.
pub fn load(folder: &Path) -> Result<(TensorDataset, TensorDataset)> {
    let (train, test) = (read_set(folder, "train")?, read_set(folder, "t10k")?);
    let [train_size, test_size] = [&train, &test].map(|set| &set.tensors().0.shape()[2..]);
    if train_size != test_size {
        return Err(fault(
            folder,
            format!("its training images are {train_size:?}, but its test images {test_size:?}"),
        ));
    }
    Ok((train, test))
}

fn read_set(folder: &Path, set: &str) -> Result<TensorDataset> {
    let (images_path, labels_path) = (find(folder, set, "images", 3)?, find(folder, set, "labels", 1)?);
    let (images, labels) = (read_bytes(&images_path, 3)?, read_bytes(&labels_path, 1)?);
    let (count, label_count, largest) = (images.size(0)?, labels.size(0)?, labels.max(..)?.item::<u8>()?);
    if label_count != count {
        let problem = format!("it has {label_count} labels, but {} has {count} images", images_path.display());
        return Err(fault(&labels_path, problem));
    }
    if usize::from(largest) >= CLASSES {
        return Err(fault(&labels_path, format!("it has the label {largest}, but labels must be below {CLASSES}")));
    }
    TensorDataset::new(images.unsqueeze(1)?.div(u8::MAX)?, labels.to(DType::I64)?)
}

/// The file under any of its usual names.
fn find(folder: &Path, set: &str, content: &str, dims: usize) -> Result<PathBuf> {
    let [dashed, dotted] = ['-', '.'].map(|joint| format!("{set}-{content}{joint}idx{dims}-ubyte"));
    let names = [&dashed, &dotted, &format!("{dashed}.gz"), &format!("{dotted}.gz")];
    let found = names.into_iter().map(|name| folder.join(name)).find(|path| path.is_file());
    found.ok_or_else(|| fault(&folder.join(&dashed), format!("no such file, nor {dotted}, nor either with .gz")))
}

fn read_bytes(path: &Path, dims: usize) -> Result<Tensor> {
    let tensor = read_idx(path)?;
    if tensor.dtype() != DType::U8 || tensor.ndim() != dims || tensor.numel() == 0 {
        let held = format!("{} {:?}", tensor.dtype(), tensor.shape());
        return Err(fault(path, format!("it holds {held}, but should be {dims}-d, of u8 and not empty")));
    }
    Ok(tensor)
}

fn fault(path: &Path, problem: String) -> Error {
    Error::new(ErrorKind::Io, format!("{}: {problem}", path.display()))
}
