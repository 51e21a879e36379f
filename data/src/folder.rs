//! Images that are sorted into a folder for each class.

use crate::dataset::check_index;
use crate::{Dataset, file_error, read_image};
use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;
use wengert_core::{Error, Result};
use wengert_ops::Tensor;

const READABLE: &[&str] =
    &["jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "bmp", "gif", "pbm", "pgm", "ppm", "pnm"];
/// Image formats that cannot be read. They are refused, since skipping them would silently lose examples.
const UNREADABLE: &[&str] = &["heic", "heif", "avif", "jxl", "jp2", "tga", "exr"];

/// The images in a folder that has a subfolder for each class, such as `pets/cat/1.jpg` and `pets/dog/2019/rex.PNG`.
///
/// An item is an image from [`read_image`], at its own size, and the position of its class in
/// [`classes`](Self::classes). Files are read as their items are fetched, and an error names the file.
///
/// This needs the feature `image`.
///
/// ```no_run
/// # use wengert::{data::*, prelude::*};
/// let folder = ImageFolder::new("pets")?;
/// println!("{} images of {:?}", folder.len(), folder.classes());
/// let resize = transforms::Compose::new().resize_to([64, 64]);
/// let resized = folder.map(move |(image, label)| Ok((resize.apply(image)?, label)));
/// let loader = DataLoader::new(resized, 32)?.shuffle(true).num_workers(2);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct ImageFolder {
    classes: Vec<String>,
    samples: Vec<(PathBuf, i64)>,
}

impl ImageFolder {
    /// Lists the images below each subfolder of `root`, following links.
    ///
    /// Skips hidden files and folders, files in `root` itself, and files without an image extension in upper or lower
    /// case. Refuses a class with no images, and an image in a format that cannot be read, such as HEIC.
    pub fn new(root: impl AsRef<Path>) -> Result<Self> {
        let (root, mut classes, mut samples) = (root.as_ref(), Vec::new(), Vec::new());
        for (label, folder) in (0..).zip(class_folders(root).map_err(|cause| refusal(root, cause))?) {
            samples.extend(images_below(&folder)?.into_iter().map(|path| (path, label)));
            classes.push(folder.file_name().unwrap_or_default().to_string_lossy().into_owned());
        }
        if classes.is_empty() {
            return Err(refusal(root, "it has no subfolders; put the images of each class in a folder of their own"));
        }
        Ok(Self { classes, samples })
    }

    /// The names of the subfolders, sorted as torchvision sorts them: by code point, so `10` comes before `9`.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The path and label of each item, sorted by class and then by name.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = (&Path, i64)> {
        self.samples.iter().map(|(path, label)| (path.as_path(), *label))
    }
}

fn class_folders(root: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in root.read_dir()? {
        let path = entry?.path();
        // A broken link is an error: skipping a class would shift the labels of all later ones.
        let named = |cause: std::io::Error| std::io::Error::other(format!("{}: {cause}", path.display()));
        if !path.file_name().is_some_and(is_hidden) && path.metadata().map_err(named)?.is_dir() {
            folders.push(path);
        }
    }
    folders.sort();
    Ok(folders)
}

fn images_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut images = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| !is_hidden(entry.file_name())) {
        let entry = entry.map_err(|cause| refusal(folder, cause))?;
        let extension = entry.path().extension().filter(|_| entry.file_type().is_file()).unwrap_or_default();
        let is_among = |list: &[&str]| list.iter().any(|known| extension.eq_ignore_ascii_case(known));
        if is_among(UNREADABLE) {
            return Err(refusal(entry.path(), "images in this format cannot be read; convert it to JPEG or PNG"));
        } else if is_among(READABLE) {
            images.push(entry.into_path());
        }
    }
    if images.is_empty() {
        return Err(refusal(folder, format!("this class has no images ({}); remove the folder", READABLE.join(", "))));
    }
    Ok(images)
}

/// Whether `name` is a dot file, the folder that macOS adds to archives, or Synology's thumbnail folder.
fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX" || name == "@eaDir"
}

fn refusal(path: &Path, problem: impl Display) -> Error {
    file_error("ImageFolder", path, problem)
}

impl Dataset for ImageFolder {
    type Item = (Tensor, i64);

    fn len(&self) -> usize {
        self.samples.len()
    }

    fn get(&self, index: usize) -> Result<Self::Item> {
        let (path, label) = &self.samples[check_index(index, self.len())?];
        Ok((read_image(path)?, *label))
    }
}

impl fmt::Debug for ImageFolder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ImageFolder").field("classes", &self.classes).field("len", &self.len()).finish()
    }
}
