//! TensorBoard's logs as files. Their bytes, and the progress bar's screen, are tested in the `watch` crate.

use crate::support::*;
use std::fs;
use std::path::Path;
use wengert::watch::SummaryWriter;
use wengert::{ErrorKind, Result};

/// The messages in each file of `folder`, in the order of the files' names.
fn logs(folder: &Path) -> Result<Vec<Vec<Vec<u8>>>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let messages = |path: &Path| {
        assert!(path.file_name().unwrap().to_string_lossy().starts_with("events.out.tfevents."));
        let (mut rest, mut messages) = (&fs::read(path)?[..], Vec::new());
        while let Some(len) = rest.first_chunk().map(|&len| u64::from_le_bytes(len) as usize) {
            messages.push(rest[12..12 + len].to_vec());
            rest = &rest[16 + len..];
        }
        Ok(messages)
    };
    paths.iter().map(|path| messages(path)).collect()
}

#[test]
fn a_scalar_is_in_the_file_while_the_writer_lives() -> Result<()> {
    let root = tempfile::tempdir()?;
    let folder = root.path().join("runs/first");
    let mut writer = SummaryWriter::new(&folder)?;
    let tag = "../損失 <b>\"x\"\n\0".repeat(20);
    writer.add_scalar(&tag, 0.25, 3)?;
    let [log] = &logs(&folder)?[..] else { panic!("there should be one file") };
    assert_eq!(log.len(), 2);
    assert!(log[0].ends_with(b"brain.Event:2"));
    assert!(log[1].ends_with(&[tag.as_bytes(), &[0x15], &0.25f32.to_le_bytes()].concat()));
    Ok(())
}

#[test]
fn later_writers_add_files_that_sort_later() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for scalars in 0..12 {
        let mut writer = SummaryWriter::new(&folder)?;
        (0..scalars).try_for_each(|step| writer.add_scalar("loss", 1.0, step))?;
    }
    assert!(logs(folder.path())?.iter().map(Vec::len).eq(1..=12));
    Ok(())
}

#[test]
fn refusals_name_their_cause_and_write_nothing() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut writer = SummaryWriter::new(&folder)?;
    assert_refused(writer.add_scalar("", 1.0, 0), ErrorKind::Value, &["add_scalar", "empty"]);
    assert_refused(writer.add_scalar("loss", 1.0, usize::MAX), ErrorKind::Value, &["step"]);
    assert_eq!(logs(folder.path())?[0].len(), 1);

    fs::write(folder.path().join("taken"), "")?;
    assert_refused(SummaryWriter::new(folder.path().join("taken")), ErrorKind::Io, &["SummaryWriter", "taken"]);
    Ok(())
}
