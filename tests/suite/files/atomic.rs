//! A save replaces the earlier file whole, or not at all.

use super::*;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const TARGET: &str = "WENGERT_TEST_SAVE_TO";

/// A checkpoint of 8 MB in which every element is `step`.
fn checkpoint(step: i64) -> Result<StateDict> {
    let part = Tensor::full([1 << 16], step, DType::I64)?;
    Ok((0..16).map(|index| (index.to_string(), part.clone())).collect())
}

/// Makes `command`, which ends in this binary, run the calling test with a path to save to.
fn saving_to<'a>(command: &'a mut Command, path: &Path) -> &'a mut Command {
    let thread = std::thread::current();
    command.args([thread.name().expect("a test's thread has its name"), "--exact", "--nocapture"]).env(TARGET, path)
}

#[test]
fn a_process_that_is_killed_while_it_saves_leaves_a_whole_checkpoint() -> Result<()> {
    if let Some(path) = std::env::var_os(TARGET) {
        let states = [checkpoint(1)?, checkpoint(2)?];
        // This ends by itself only if the parent has gone.
        return states.iter().cycle().take(1000).try_for_each(|state| {
            eprintln!("saving");
            state.save(&path)
        });
    }
    let (folder, whole) = (tempfile::tempdir()?, [checkpoint(1)?, checkpoint(2)?]);
    let path = folder.path().join("run.safetensors");
    for delay in [0, 1, 2, 4, 8, 16] {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = saving_to(&mut command, &path).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        // By the second line one save is complete, and the next is starting.
        assert_eq!(lines.nth(1).transpose()?.as_deref(), Some("saving"));
        std::thread::sleep(std::time::Duration::from_millis(delay));
        child.kill()?;
        assert!(!child.wait()?.success());
        assert!(whole.contains(&StateDict::load(&path)?));
    }
    Ok(())
}

/// A limit on the size of files stops the save at a known byte: by a signal, or else as a full disk does.
#[test]
#[cfg(unix)]
fn a_save_that_stops_halfway_leaves_the_earlier_file() -> Result<()> {
    if let Some(path) = std::env::var_os(TARGET) {
        assert_refused(checkpoint(2)?.save(path), ErrorKind::Io, &["save: ", "run.", "too large"]);
        return Ok(());
    }
    for (name, survives) in [("run.safetensors", true), ("run.npz", true), ("run.safetensors", false)] {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name);
        checkpoint(1)?.save(&path)?;
        let script =
            format!("{} ulimit -c 0; ulimit -f 2048; exec \"$@\"", if survives { "trap '' XFSZ;" } else { "" });
        let child =
            saving_to(Command::new("sh").args(["-c", &script, "sh"]).arg(std::env::current_exe()?), &path).output()?;
        assert_eq!(child.status.code(), survives.then_some(0), "{child:?}");
        assert_eq!(StateDict::load(&path)?, checkpoint(1)?);
        if survives {
            assert_eq!(fs::read_dir(&folder)?.count(), 1);
        }
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn permissions_and_links_fare_as_in_a_plain_write() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir()?;
    let [path, plain, link] = ["a.safetensors", "plain", "link"].map(|name| folder.path().join(name));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let state = StateDict::from_iter([("w", Tensor::new(1))]);

    fs::write(&plain, "")?;
    StateDict::new().save(&path)?;
    assert_eq!(mode(&path), mode(&plain));

    fs::set_permissions(&path, PermissionsExt::from_mode(0o640))?;
    symlink(&path, &link)?;
    state.save(&link)?;
    assert!(link.is_symlink() && mode(&path) == 0o640);

    fs::set_permissions(&path, PermissionsExt::from_mode(0o440))?;
    assert_refused(StateDict::new().save(&path), ErrorKind::Io, &["read-only"]);
    assert_eq!(StateDict::load(&path)?, state);
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_link_is_followed_before_its_file_exists() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [path, link, circle] = ["a.safetensors", "link", "circle"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink("a.safetensors", &link)?;
    StateDict::new().save(&link)?;
    assert!(link.is_symlink() && path.is_file());

    std::os::unix::fs::symlink("circle", &circle)?;
    assert_refused(StateDict::new().save(&circle), ErrorKind::Io, &["links"]);
    Ok(())
}

#[test]
fn a_path_that_cannot_be_a_file_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    assert_refused(StateDict::new().save(&folder), ErrorKind::Io, &["folder"]);
    assert_refused(StateDict::new().save(folder.path().join("absent/a.npz")), ErrorKind::Io, &["absent"]);
    assert_refused(StateDict::new().save(folder.path().join("a.ckpt")), ErrorKind::Value, &[".ckpt"]);
    assert_eq!(fs::read_dir(&folder)?.count(), 0);
    Ok(())
}
