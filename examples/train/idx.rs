//! Reads MNIST's format.
//!
//! An IDX file has two zero bytes, a byte for the type of its elements, a byte for the number of its dims, the size of
//! each dim as a big-endian `u32`, and then the elements.

use crate::data::{CLASSES, Examples};
use flate2::read::MultiGzDecoder;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use wengert::ErrorKind;
use wengert::prelude::*;

/// The type byte of `u8` elements.
const UNSIGNED_BYTES: u8 = 0x08;

/// The training and the test examples in `folder`.
pub fn load(folder: &Path) -> Result<(Examples, Examples)> {
    let paths = |set| Ok::<_, Error>([find(folder, set, "images", 3)?, find(folder, set, "labels", 1)?]);
    let (train_paths, test_paths) = (paths("train")?, paths("t10k")?);
    let ((train, train_size), (test, test_size)) = (read_set(&train_paths)?, read_set(&test_paths)?);
    if test_size != train_size {
        let problem = format!("its images are {test_size:?}, but {} has {train_size:?}", train_paths[0].display());
        return Err(fault(&test_paths[0], problem));
    }
    Ok((train, test))
}

/// The file under any of its usual names.
fn find(folder: &Path, set: &str, content: &str, dims: u8) -> Result<PathBuf> {
    let [dashed, dotted] = ['-', '.'].map(|joint| format!("{set}-{content}{joint}idx{dims}-ubyte"));
    let names = [&dashed, &dotted, &format!("{dashed}.gz"), &format!("{dotted}.gz")];
    let found = names.into_iter().map(|name| folder.join(name)).find(|path| path.is_file());
    found.ok_or_else(|| fault(&folder.join(&dashed), format!("no such file, nor {dotted}, nor either with .gz")))
}

/// The examples in a pair of files, and the height and width of their images.
fn read_set([images_path, labels_path]: &[PathBuf; 2]) -> Result<(Examples, [usize; 2])> {
    let (images, labels) = (read(images_path, 3)?, read(labels_path, 1)?);
    let ([count, height, width], [label_count]) = (images.dims()?, labels.dims()?);
    if label_count != count {
        let problem = format!("it has {label_count} labels, but {} has {count} images", images_path.display());
        return Err(fault(labels_path, problem));
    }
    let largest = labels.max(..)?.item::<u8>()?;
    if usize::from(largest) >= CLASSES {
        return Err(fault(labels_path, format!("it has the label {largest}, but labels must be below {CLASSES}")));
    }
    Ok((Examples { images: images.flatten(1..)?.div(u8::MAX)?, labels: labels.to(DType::I64)? }, [height, width]))
}

/// The `u8` tensor with `dims` dims that a file holds.
fn read(path: &Path, dims: u8) -> Result<Tensor> {
    let gzipped = path.extension().is_some_and(|extension| extension == "gz");
    let parse_file = |file| if gzipped { parse(MultiGzDecoder::new(file), dims) } else { parse(file, dims) };
    let (bytes, shape) = File::open(path).and_then(parse_file).map_err(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => fault(path, "the file is cut off"),
        _ => fault(path, cause),
    })?;
    Tensor::from_vec(bytes, shape)
}

fn parse(mut source: impl Read, dims: u8) -> io::Result<(Vec<u8>, Vec<usize>)> {
    let mut next_word = || {
        let mut word = [0; 4];
        source.read_exact(&mut word).map(|()| u32::from_be_bytes(word))
    };
    let (magic, expected) = (next_word()?, u32::from_be_bytes([0, 0, UNSIGNED_BYTES, dims]));
    if magic != expected {
        let problem = format!("not a {dims}-d IDX file of bytes: it begins with {magic:#010x}, not {expected:#010x}");
        return Err(io::Error::other(problem));
    }
    let shape = (0..dims).map(|_| next_word().map(|size| size as usize)).collect::<io::Result<Vec<_>>>()?;
    let promised = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64));

    // Memory grows with what the file holds, whatever its header says. One more byte shows whether the file ends.
    let mut bytes = Vec::new();
    let held = source.take(promised.saturating_add(1)).read_to_end(&mut bytes)? as u64;
    let problem = if held < promised {
        format!("the file is cut off: its header gives the shape {shape:?}, but only {held} bytes follow")
    } else if held > promised {
        format!("the file has more bytes than the shape in its header, {shape:?}")
    } else if held == 0 {
        format!("the file is empty: its shape is {shape:?}")
    } else {
        return Ok((bytes, shape));
    };
    Err(io::Error::other(problem))
}

fn fault(path: &Path, problem: impl Display) -> Error {
    Error::new(ErrorKind::Io, format!("{}: {problem}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::{Compression, read::GzEncoder};
    use std::fs;

    const IMAGES: &str = "t10k-images-idx3-ubyte";
    const LABELS: &str = "t10k-labels-idx1-ubyte";

    fn idx(shape: &[u32], elements: &[u8]) -> Vec<u8> {
        let sizes: Vec<u8> = shape.iter().flat_map(|size| size.to_be_bytes()).collect();
        [&[0, 0, UNSIGNED_BYTES, shape.len() as u8], &sizes[..], elements].concat()
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        GzEncoder::new(bytes, Compression::default()).read_to_end(&mut packed).unwrap();
        packed
    }

    fn images() -> Vec<u8> {
        idx(&[2, 1, 2], &[0, 255, 51, 102])
    }

    /// A good data set, with a file in each spelling. It is removed when dropped.
    struct Folder(PathBuf);

    impl Folder {
        fn new(name: &str) -> Self {
            let path = std::env::temp_dir().join(format!("wengert-idx-{name}-{}", std::process::id()));
            fs::create_dir_all(&path).unwrap();
            fs::write(path.join("train-images.idx3-ubyte"), images()).unwrap();
            fs::write(path.join("train-labels.idx1-ubyte.gz"), gzip(&idx(&[2], &[9, 0]))).unwrap();
            fs::write(path.join(format!("{IMAGES}.gz")), gzip(&images())).unwrap();
            fs::write(path.join(LABELS), idx(&[2], &[3, 4])).unwrap();
            Self(path)
        }

        /// Loading fails, and the error has the path of `file` and the `problem`.
        #[track_caller]
        fn assert_refused(&self, file: &str, problem: &str) {
            let message = load(&self.0).unwrap_err().to_string();
            let path = self.0.join(file).display().to_string();
            assert!(message.starts_with(&path) && message.contains(problem), "{message}");
        }
    }

    impl Drop for Folder {
        fn drop(&mut self) {
            fs::remove_dir_all(&self.0).unwrap();
        }
    }

    #[test]
    fn every_spelling_is_read() -> Result<()> {
        let (train, test) = load(&Folder::new("good").0)?;
        wengert::approx::assert_abs_diff_eq!(train.images, Tensor::new([[0.0f32, 1.0], [0.2, 0.4]]), epsilon = 1e-7);
        assert_eq!(test.images, train.images);
        assert_eq!((train.labels, test.labels), (Tensor::new([9i64, 0]), Tensor::new([3i64, 4])));
        Ok(())
    }

    #[test]
    fn a_missing_file_is_named() {
        let folder = Folder::new("missing");
        fs::remove_file(folder.0.join(LABELS)).unwrap();
        folder.assert_refused(LABELS, "no such file");
    }

    #[test]
    fn a_bad_file_is_named_with_its_fault() {
        let mut floats = images();
        floats[2] = 0x0d;
        for (file, bytes, problem) in [
            (IMAGES, idx(&[2], &[3, 4]), "not a 3-d IDX file"),
            (IMAGES, floats, "not a 3-d IDX file of bytes"),
            (IMAGES, idx(&[u32::MAX; 3], &[0; 4]), "only 4 bytes follow"),
            (IMAGES, idx(&[2, 1, 2], &[0; 5]), "more bytes"),
            (IMAGES, idx(&[0, 1, 2], &[]), "empty"),
            (IMAGES, idx(&[2, 2, 1], &[0; 4]), "its images are [2, 1]"),
            (LABELS, idx(&[3], &[0; 3]), "3 labels"),
            (LABELS, idx(&[2], &[3, 10]), "the label 10"),
        ] {
            let folder = Folder::new("bad");
            fs::write(folder.0.join(file), bytes).unwrap();
            folder.assert_refused(file, problem);
        }
    }

    #[test]
    fn a_file_cut_off_anywhere_is_refused() {
        let folder = Folder::new("cut");
        for (file, bytes) in [(format!("{IMAGES}.gz"), gzip(&images())), (IMAGES.to_owned(), images())] {
            for len in 0..bytes.len() {
                fs::write(folder.0.join(&file), &bytes[..len]).unwrap();
                folder.assert_refused(&file, "cut off");
            }
        }
    }

    #[test]
    fn a_wrong_gzip_checksum_is_refused() {
        let (folder, file, mut bytes) = (Folder::new("checksum"), format!("{IMAGES}.gz"), gzip(&images()));
        let checksum = bytes.len() - 8;
        bytes[checksum] ^= 1;
        fs::write(folder.0.join(&file), bytes).unwrap();
        folder.assert_refused(&file, "checksum");
    }
}
