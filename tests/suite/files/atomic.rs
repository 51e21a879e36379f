//! A save replaces the earlier file whole, or not at all.

use super::*;
use crate::support::this_test;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;
use wengert::onnx;

const TARGET: &str = "WENGERT_TEST_SAVE_TO";

/// A checkpoint of 8 MB in which every element is `step`.
fn checkpoint(step: i64) -> Result<StateDict> {
    let part = Tensor::full([1 << 16], step, DType::I64)?;
    Ok((0..16).map(|index| (index.to_string(), part.clone())).collect())
}

/// Two things to save, and how to save one and to load it.
struct Saves {
    states: [StateDict; 2],
    save: fn(&StateDict, &Path) -> Result<()>,
    load: fn(&Path) -> Result<StateDict>,
}

impl Saves {
    /// Kills a process that saves the states by turns to `name`, at many moments. It gives the names in the folder
    /// after one more save.
    fn kill_repeatedly(&self, name: &str) -> Result<Vec<String>> {
        if let Some(path) = std::env::var_os(TARGET) {
            // This ends by itself only if the parent has gone.
            for state in self.states.iter().cycle().take(1000) {
                eprintln!("saving");
                (self.save)(state, path.as_ref())?;
            }
        }
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name);
        for sixteenths in 0..=16 {
            let mut command = Command::new(std::env::current_exe()?);
            let command = this_test(&mut command).env(TARGET, &path).stdout(Stdio::null()).stderr(Stdio::piped());
            let mut child = command.spawn()?;
            let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
            let mut next_save = || lines.next().map(|line| (line.unwrap(), Instant::now())).unwrap();
            let [(_, start), (line, end)] = [next_save(), next_save()];
            assert_eq!(line, "saving");
            // One save is complete, and tells how long the next will take.
            std::thread::sleep((end - start) * sixteenths / 16);
            child.kill()?;
            assert!(!child.wait()?.success());
            assert!(self.states.contains(&(self.load)(&path)?));
        }
        (self.save)(&self.states[0], &path)?;
        names_in(folder.path())
    }
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().into_string().unwrap()));
    Ok(Vec::from_iter(names.collect::<Result<BTreeSet<_>>>()?))
}

#[test]
fn a_process_that_is_killed_while_it_saves_leaves_a_whole_checkpoint() -> Result<()> {
    let states = [checkpoint(1)?, checkpoint(2)?];
    let saves = Saves { states, save: |state, path| state.save(path), load: |path| StateDict::load(path) };
    assert_eq!(saves.kill_repeatedly("run.safetensors")?, ["run.safetensors"]);
    Ok(())
}

/// Its bias stays in the model's own file, and its weight goes to the external data.
fn linear(value: i64) -> Result<StateDict> {
    let full = |shape: &[usize]| Tensor::full(shape, value, DType::F32);
    Ok(StateDict::from_iter([("weight", full(&[16, 1 << 12])?), ("bias", full(&[16])?)]))
}

fn save_model(state: &StateDict, path: &Path) -> Result<()> {
    let layer = nn::Linear::from_tensors(state.get("weight").unwrap(), state.get("bias"))?;
    let options = TraceOptions::new().module(&layer);
    let graph = Graph::trace_with(|x| layer.forward(&x[0]), [("x", layer.weight().select(0, 0)?)], options)?;
    onnx::save_with(&graph, path, onnx::SaveOptions::new().external_data(true))
}

#[test]
fn a_process_that_is_killed_while_it_saves_leaves_a_model_with_its_own_external_data() -> Result<()> {
    let load = |path: &Path| Ok(onnx::load(path)?.state_dict());
    let saves = Saves { states: [linear(1)?, linear(2)?], save: save_model, load };
    assert_eq!(saves.kill_repeatedly("model.onnx")?, ["model.onnx", "model.onnx.data"]);
    Ok(())
}

#[test]
fn saves_to_one_folder_at_once_leave_each_other_alone() -> Result<()> {
    let (folder, state) = (tempfile::tempdir()?, &linear(1)?);
    let names = ["a.npz", "b.safetensors", "c.safetensors"];
    std::thread::scope(|scope| {
        for path in names.map(|name| folder.path().join(name)) {
            scope.spawn(move || (0..20).for_each(|_| state.save(&path).unwrap()));
        }
    });
    assert_eq!(names_in(folder.path())?, names);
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
        let mut shell = Command::new("sh");
        let child =
            this_test(shell.args(["-c", &script, "sh"]).arg(std::env::current_exe()?)).env(TARGET, &path).output()?;
        assert_eq!(child.status.code(), survives.then_some(0), "{child:?}");
        assert_eq!(StateDict::load(&path)?, checkpoint(1)?);
        if !survives {
            StateDict::new().save(folder.path().join(name))?;
        }
        assert_eq!(names_in(folder.path())?, [name]);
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
