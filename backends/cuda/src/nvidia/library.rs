//! Finding and loading NVIDIA's libraries.

use libloading::Library;
use std::env;
use std::path::{Path, PathBuf};
use wengert_core::{Result, error};

/// Declares a struct of the functions of a library, under their names in C, with a constructor `bind`.
macro_rules! functions {
    ($(#[$doc:meta])* $name:ident { $(fn $function:ident($($argument:ty),* $(,)?) -> $result:ty;)* }) => {
        $(#[$doc])*
        #[allow(non_snake_case, reason = "the names are NVIDIA's")]
        #[derive(Clone, Copy)]
        pub(in crate::nvidia) struct $name {
            $(pub $function: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $name {
            fn bind(library: &'static libloading::Library) -> wengert_core::Result<Self> {
                let missing = |cause| wengert_core::error!(Device, "one of NVIDIA's libraries is too old: {cause:?}");
                // SAFETY: the signatures are those of NVIDIA's headers, and the library is never unloaded.
                Ok(unsafe { Self { $($function: *library.get(stringify!($function)).map_err(missing)?,)* } })
            }
        }
    };
}

pub(super) use functions;

/// One of NVIDIA's libraries.
pub(super) struct Package {
    /// Its name in the docs, and that of its wheel.
    pub title: &'static str,
    pub wheel: &'static str,
    /// The name of its file without a version, such as `nvrtc`.
    pub stem: &'static str,
}

impl Package {
    fn file_name(&self, major: i32) -> String {
        match (cfg!(windows), self.stem) {
            (true, "nvrtc") => format!("nvrtc64_{major}0_0.dll"),
            (true, stem) => format!("{stem}64_{major}.dll"),
            (false, stem) => format!("lib{stem}.so.{major}"),
        }
    }

    /// Loads the first of these major versions that can be found.
    pub(super) fn load(&self, majors: &[i32]) -> Result<&'static Library> {
        let names = Vec::from_iter(majors.iter().map(|&major| self.file_name(major)));
        find(&names).ok_or_else(|| {
            let (Self { title, wheel, .. }, names) = (self, names.join(" or "));
            error!(
                Device,
                "cannot load {title} ({names}); install the CUDA toolkit or the wheel `{wheel}`, or put its folder on \
                 the library path"
            )
        })
    }
}

/// Loads, for good, the first of these files that is on the system's library path, or else in one of [`folders`].
pub(super) fn find(names: &[String]) -> Option<&'static Library> {
    let folders = [PathBuf::new()].into_iter().chain(folders());
    let mut paths = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    paths.find_map(|path| open(&path).ok()).map(|library| &*Box::leak(Box::new(library)))
}

fn open(path: &Path) -> std::result::Result<Library, libloading::Error> {
    #[cfg(windows)]
    if path.is_absolute() {
        use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
        // Without the flag, Windows does not look beside a library for those that it needs. The flag takes only
        // backslashes, which collecting the components gives.
        let path = PathBuf::from_iter(path.components());
        // SAFETY: as below.
        return unsafe { Library::load_with_flags(path, LOAD_WITH_ALTERED_SEARCH_PATH) }.map(Into::into);
    }
    // SAFETY: the initialisers of NVIDIA's libraries are trusted.
    unsafe { Library::new(path) }
}

/// The folders of CUDA toolkits, and those of NVIDIA's wheels in each Python environment on `PATH`.
fn folders() -> Vec<PathBuf> {
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let programs = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let environments = programs.iter().filter(|folder| folder.is_absolute()).filter_map(|folder| folder.parent());
    let wheels = environments.flat_map(wheels_in);
    let roots = toolkits.chain(wheels).chain(cfg!(unix).then(|| "/usr/local/cuda".into()));
    roots
        .flat_map(|root| ["lib", "lib64", "bin", "bin/x64", "bin/x86_64"].map(|inner| root.join(inner)))
        .filter(|it| it.is_dir())
        .collect()
}

/// `site-packages/nvidia/*` of the Python environment at `root`.
fn wheels_in(root: &Path) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| {
        let mut paths = Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        paths.sort();
        paths
    };
    let is_python =
        |folder: &PathBuf| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"));
    let libraries = inside(root.join("lib")).into_iter().filter(is_python).chain([root.join("Lib")]);
    libraries.flat_map(|library| inside(library.join("site-packages/nvidia"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wheels_are_found_in_environments_of_unix_and_of_windows() -> Result<()> {
        let root = tempfile::tempdir()?;
        let wheels = [
            "lib/python3.12/site-packages/nvidia/cu13",
            "lib/python3.12/site-packages/nvidia/cudnn",
            "Lib/site-packages/nvidia/cublas",
        ];
        let wheels = wheels.map(|wheel| root.path().join(wheel));
        wheels
            .iter()
            .chain([&root.path().join("lib/perl/site-packages/nvidia/other")])
            .try_for_each(std::fs::create_dir_all)?;
        assert_eq!(wheels_in(root.path()), wheels);
        Ok(())
    }

    #[test]
    fn a_missing_library_is_named_with_its_versions_and_its_wheel() {
        let message =
            Package { title: "cuNone", wheel: "nvidia-none", stem: "none" }.load(&[13, 12]).unwrap_err().to_string();
        assert!(["cuNone", "13", "12", "`nvidia-none`"].iter().all(|part| message.contains(part)), "{message}");
    }
}
