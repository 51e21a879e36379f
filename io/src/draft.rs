//! Atomic replacement of a file.
//!
//! A draft is written under a temporary name beside its target, and renamed once it is synced to disk. The process
//! holds a lock on the draft meanwhile, which the system releases however the process ends. So a temporary file that
//! can be locked was left by a killed save, and each save removes such files from its folder.

use crate::disk::ensure_regular;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use wengert_core::{Result, bail, ensure};

/// The most symbolic links that are followed, as in Linux.
const MAX_LINKS: usize = 40;
/// The start of the name of each draft. Sixteen hexadecimal digits follow.
const DRAFT_PREFIX: &str = ".wengert-saving-";

/// A buffered writer into a draft.
pub type Sink<'a> = BufWriter<&'a File>;

/// A file that is removed when this is dropped, unless it is kept.
pub struct Temporary(Option<PathBuf>);

impl Temporary {
    /// A name that starts with `prefix` and that no other file has.
    fn new(prefix: &Path) -> Self {
        let mut path = prefix.as_os_str().to_owned();
        path.push(format!("{:016x}", RandomState::new().hash_one(0)));
        Self(Some(path.into()))
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        self.0.as_deref().expect("only `keep` takes the path")
    }

    /// Leaves the file for [`clear_leftovers`] to remove.
    pub fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.0.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

/// New contents for a file, synced to disk but not yet renamed to the target.
pub struct Draft {
    /// Kept open to hold the lock.
    file: File,
    temporary: Temporary,
    target: PathBuf,
}

impl Draft {
    /// Drafts what `write` writes for `path`.
    pub fn write(path: &Path, write: impl FnOnce(&mut Sink) -> Result<()>) -> Result<Self> {
        // A rename would replace a link, a device or a read-only file, which a plain write does not.
        let target = follow_links(path)?;
        let earlier = fs::metadata(&target).ok();
        if let Some(earlier) = &earlier {
            ensure_regular(earlier)?;
            ensure!(!earlier.permissions().readonly(), Io, "the file is read-only");
        }
        let prefix = target.with_file_name(DRAFT_PREFIX);
        clear_leftovers(&prefix);
        let (file, temporary) = loop {
            let temporary = Temporary::new(&prefix);
            let file = create_locked(temporary.path())?;
            // Another save may have removed the file before it was locked.
            if temporary.path().exists() {
                break (file, temporary);
            }
        };
        if let Some(earlier) = earlier {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // This may fail, since only root can change a file's owner.
                _ = fchown(&file, Some(earlier.uid()), Some(earlier.gid()));
            }
            file.set_permissions(earlier.permissions())?;
        }
        let mut sink = BufWriter::new(&file);
        write(&mut sink)?;
        sink.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        Ok(Self { file, temporary, target })
    }

    /// A second file with these contents, whose name starts with `prefix`.
    pub fn duplicate(&self, prefix: &Path) -> Result<Temporary> {
        let (source, second) = (self.temporary.path(), Temporary::new(prefix));
        // FAT has no hard links, and a hard link cannot cross file systems.
        if fs::hard_link(source, second.path()).is_err() {
            let mut copy = File::create_new(second.path())?;
            copy.set_permissions(self.file.metadata()?.permissions())?;
            std::io::copy(&mut File::open(source)?, &mut copy)?;
            copy.sync_all()?;
        }
        Ok(second)
    }

    /// Puts the draft in the place of its target.
    pub fn commit(&mut self) -> Result<()> {
        fs::rename(self.temporary.path(), &self.target)?;
        // A rename is durable only once its folder is synced, which not every system supports.
        _ = File::open(folder_of(&self.target)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

/// A new file that [`clear_leftovers`] leaves alone while it is open.
#[cfg(not(windows))]
fn create_locked(path: &Path) -> std::io::Result<File> {
    // Failure to lock is harmless: without locks in the file system, no other save can lock this file either.
    File::create_new(path).inspect(|file| _ = file.lock())
}

/// A new file that [`clear_leftovers`] cannot open for writing while it is open. A lock would keep readers out too,
/// even after the file has been renamed.
#[cfg(windows)]
fn create_locked(path: &Path) -> std::io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_SHARE_READ: u32 = 1;
    const FILE_SHARE_DELETE: u32 = 4;
    File::options().write(true).create_new(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path)
}

/// Atomically replaces `path` with what `write` writes, once that is synced to disk.
pub fn replace(path: &Path, write: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
    Draft::write(path, write)?.commit()
}

/// Removes the temporary files whose paths start with `prefix`, except those that a running save has locked. A file
/// that cannot be removed, such as another user's, is ignored.
pub fn clear_leftovers(prefix: &Path) {
    let start = prefix.file_name().unwrap_or_default().as_encoded_bytes();
    for entry in fs::read_dir(folder_of(prefix)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let digits = name.as_encoded_bytes().strip_prefix(start);
        if digits.is_some_and(|digits| digits.len() == 16 && digits.iter().all(u8::is_ascii_hexdigit))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Follows the symbolic links from `path`, whether or not a file exists at the end.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = path.read_link() else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    bail!(Io, "there are more than {MAX_LINKS} symbolic links in a row")
}
