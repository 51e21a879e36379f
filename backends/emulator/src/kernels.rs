//! Compiles kernels with the host's C++ compiler, and runs them.

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use wengert_core::{Result, ensure, error};
use wengert_cuda::driver::BLOCK;
use wengert_cuda::nvidia::Nvrtc;

/// A misaligned access stops the process, as it would stop a GPU.
const FLAGS: &[&str] = &[
    "-std=c++17",
    "-O1",
    "-w",
    "-pipe",
    "-shared",
    "-fPIC",
    "-nostartfiles",
    "-nodefaultlibs",
    "-fno-exceptions",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-U_FORTIFY_SOURCE",
    "-fsanitize=alignment",
    "-fsanitize-undefined-trap-on-error",
];

pub(crate) type Kernel = unsafe extern "C" fn(*const u64);
type RunGrid = unsafe extern "C" fn(Kernel, *const u64, u32, bool) -> bool;

/// There is one set of fibers, so one grid runs at a time.
static THREADS: Mutex<Option<RunGrid>> = Mutex::new(None);

/// The file that `make` writes for `key`. It is cached in cargo's profile directory, so a second run compiles nothing.
fn cached(key: impl Hash, make: impl FnOnce(&std::path::Path) -> Result<()>) -> Result<PathBuf> {
    let (mut hasher, mut folder) = (DefaultHasher::new(), std::env::current_exe()?);
    folder.pop();
    // Tests lie a level below the programs.
    if folder.ends_with("deps") {
        folder.pop();
    }
    folder.push("emulated-kernels");
    key.hash(&mut hasher);
    let path = folder.join(format!("{:016x}", hasher.finish()));
    if !path.exists() {
        std::fs::create_dir_all(&folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        make(&draft)?;
        draft.persist(&path).map_err(|failure| failure.error)?;
    }
    Ok(path)
}

/// Compiles `source` and returns its function `name`. The library is never unloaded.
///
/// # Safety
/// `F` is the type of that function.
unsafe fn load<F: Copy>(source: &str, libraries: &[&str], scope: i32, name: &str) -> Result<F> {
    let path = cached((source, FLAGS), |path| {
        let file = tempfile::Builder::new().suffix(".cpp").tempfile()?;
        std::fs::write(&file, source)?;
        let run = Command::new("g++").args(FLAGS).arg(file.path()).args(libraries).arg("-o").arg(path).output();
        let output = run.map_err(|cause| error!(Device, "the emulator cannot run g++: {cause}"))?;
        ensure!(output.status.success(), Device, "g++ failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    })?;
    // SAFETY: the library has no initialisers, and the caller knows the type.
    let function = unsafe {
        Library::open(Some(&path), RTLD_NOW | scope)
            .and_then(|library| Box::leak(Box::new(library)).get::<F>(name).map(|symbol| *symbol))
    };
    function.map_err(|cause| error!(Device, "{cause:?}"))
}

pub(crate) fn compile(program: &str) -> Result<Kernel> {
    if let threads @ None = &mut *THREADS.lock() {
        let source = format!("constexpr unsigned BLOCK = {BLOCK};\n{}", include_str!("threads.cpp"));
        // SAFETY: `run_grid` has the type `RunGrid`. Its library links what the kernels use, so that they need not.
        *threads = Some(unsafe { load(&source, &["-Wl,--no-as-needed", "-lm", "-lc"], RTLD_GLOBAL, "run_grid") }?);
    }
    if std::env::var_os("EMULATOR_NVRTC").is_some() {
        let oldest = if program.contains("mma.sync") { 80 } else { 75 };
        for (major, capability) in [(13, 90), (12, oldest)] {
            cached((major, program), |path| {
                Ok(std::fs::write(path, Nvrtc::load(&[major])?.compile(program, capability)?)?)
            })?;
        }
    }
    let prelude = concat!(include_str!("cuda.h"), include_str!("mma.h"));
    let source = format!(r#"{prelude}{program}extern "C" void run_thread(const Kernel* kernel) {{ kernel->run(); }}"#);
    // SAFETY: `run_thread` has the type `Kernel`.
    unsafe { load(&source, &["-lgcc"], RTLD_LOCAL, "run_thread") }
}

pub(crate) fn run(kernel: Kernel, blocks: u32, arguments: &[u64], backward: bool) -> Result<()> {
    let threads = THREADS.lock();
    // SAFETY: the back end's addresses are trusted, and checking them is what the emulator is for. The lock is held.
    let converged = unsafe { threads.expect("a kernel was compiled")(kernel, arguments.as_ptr(), blocks, backward) };
    ensure!(converged, Device, "some threads waited at a barrier or a shuffle that others did not reach");
    Ok(())
}
