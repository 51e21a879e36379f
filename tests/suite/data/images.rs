//! Image files and folders of them.
//!
//! Pillow saved each file in `images/` from one picture: 32 pixels wide and 16 high, with a colour in each quarter. The
//! `grey` ones hold its red channel, and the `exif` ones lie on their side with a tag that turns them back.

use crate::support::*;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use wengert::ErrorKind;
use wengert::data::{DataLoader, Dataset, ImageFolder, read_image};
use wengert::prelude::*;

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/data/images")
}

fn sample(name: &str) -> Vec<u8> {
    fs::read(samples().join(name)).unwrap()
}

fn folder_of(files: &[(&str, &[u8])]) -> Result<TempDir> {
    let root = tempfile::tempdir()?;
    for (name, bytes) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, bytes)?;
    }
    Ok(root)
}

fn read(bytes: &[u8]) -> Result<Tensor> {
    read_image(folder_of(&[("photo.jpg", bytes)])?.path().join("photo.jpg"))
}

#[test]
fn every_encoding_gives_the_same_picture() -> Result<()> {
    let quarters = Tensor::new([[[200u8, 40], [40, 200]], [[40, 200], [40, 200]], [[40, 40], [200, 40]]]);
    let colour = quarters.unsqueeze(0)?.interpolate([16, 32])?.squeeze(0)?;
    let grey = colour.narrow(0, 0, 1)?.expand([3, 16, 32])?;
    let names = fs::read_dir(samples())?.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in names {
        // Under a JPEG's name, since downloads are often misnamed.
        let (image, expected) = (read(&sample(&name))?, if name.starts_with("grey") { &grey } else { &colour });
        assert_eq!(image.dtype(), DType::U8);
        assert_eq!(difference(&image, expected, if name.ends_with("jpg") { 0.011 } else { 0.0 }), None, "{name}");
    }
    Ok(())
}

#[test]
fn a_file_cut_off_is_never_a_wrong_picture() -> Result<()> {
    for entry in fs::read_dir(samples())? {
        let bytes = fs::read(entry?.path())?;
        let whole = read(&bytes)?;
        for len in (0..bytes.len()).step_by(11) {
            match read(&bytes[..len]) {
                Ok(image) => assert_eq!(image, whole, "{len} of {} bytes", bytes.len()),
                refused => assert_refused(refused, ErrorKind::Io, &["photo.jpg"]),
            }
        }
    }
    Ok(())
}

#[test]
fn a_jpeg_ends_at_its_own_marker() -> Result<()> {
    let jpeg = sample("rgb.jpg");
    let with_thumbnail = [&jpeg[..2], &[0xff, 0xe5, 0, 6, 0xff, 0xd8, 0xff, 0xd9], &jpeg[2..]].concat();
    assert_eq!(read(&[&with_thumbnail, &b"a phone's video \xff\xda"[..]].concat())?, read(&jpeg)?);
    assert_refused(read(&with_thumbnail[..with_thumbnail.len() - 9]), ErrorKind::Io, &["cut off"]);
    Ok(())
}

#[test]
fn what_is_no_image_or_too_large_is_refused() {
    assert_refused(read(b""), ErrorKind::Io, &["read_image", "photo.jpg", "empty"]);
    assert_refused(read(b"<!DOCTYPE html>"), ErrorKind::Io, &["not an image", "<!DOCTYPE"]);
    assert_refused(read(b"P6 30000 30000 255 "), ErrorKind::Io, &["30000 x 30000", "512 MiB"]);
}

#[test]
fn a_folder_lists_its_images_and_nothing_else() -> Result<()> {
    let (jpeg, dot) = (&sample("rgb.jpg")[..], &b"P6 1 1 255 abc"[..]);
    let images = [("Zebra/z.jpeg", jpeg), ("cat/2019.jpg/a.ppm", dot), ("cat/b.JPG", jpeg), ("élan/c d.Jpg", jpeg)];
    let strays = [".DS_Store", "cover.jpg", "cat/._b.JPG", "cat/Thumbs.db", "cat/notes.txt", "cat/.cache/b.jpg"];
    let stray_folders = ["__MACOSX/cat/._b.JPG", ".ipynb_checkpoints/a.jpg", "cat/@eaDir/b.JPG/small.jpg"];
    let junk = strays.into_iter().chain(stray_folders).map(|name| (name, &b"junk"[..]));
    let root = folder_of(&Vec::from_iter(junk.chain(images)))?;

    let folder = ImageFolder::new(&root)?;
    assert_eq!(folder.classes(), ["Zebra", "cat", "élan"]);
    let listed = folder.samples().map(|(path, label)| (path.strip_prefix(&root).unwrap(), label));
    assert!(listed.eq(images.iter().map(|(name, _)| Path::new(name)).zip([0, 1, 1, 2])));
    assert_eq!(folder.get(1)?, (Tensor::new([[[b'a']], [[b'b']], [[b'c']]]), 1));
    assert_refused(folder.get_batch(&[0, 1]), ErrorKind::Shape, &["[3, 1, 1]", "[3, 16, 32]", "Dataset::map"]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() -> Result<()> {
    use std::os::unix::fs::symlink;
    let root = folder_of(&[(".store/a.jpg", &sample("rgb.jpg"))])?;
    symlink(".store", root.path().join("cat"))?;
    symlink("a.jpg", root.path().join("cat/b.jpg"))?;
    assert_eq!(ImageFolder::new(&root)?.len(), 2);
    symlink(".", root.path().join("cat/again"))?;
    assert_refused(ImageFolder::new(&root), ErrorKind::Io, &["again"]);
    Ok(())
}

#[test]
fn a_folder_that_would_lose_examples_is_refused() -> Result<()> {
    for (names, words) in [
        (["a.jpg", "b.jpg"], ["ImageFolder", "no subfolders"]),
        (["cat/a.jpg", "dog/notes.txt"], ["dog", "no images"]),
        (["cat/a.jpg", "cat/IMG_1.HEIC"], ["IMG_1.HEIC", "convert"]),
    ] {
        assert_refused(ImageFolder::new(folder_of(&names.map(|name| (name, &[][..])))?), ErrorKind::Io, &words);
    }
    assert_refused(ImageFolder::new("no/such/folder"), ErrorKind::Io, &["no/such/folder"]);
    Ok(())
}

#[test]
fn a_loader_names_a_damaged_image() -> Result<()> {
    let png = sample("rgba.png");
    let root = folder_of(&[("cat/a.png", &png), ("cat/b.png", &png[..60])])?;
    let mut batches = DataLoader::new(ImageFolder::new(&root)?, 1)?.num_workers(2).iter();
    assert_eq!(batches.next().unwrap()?.0.shape(), [1, 3, 16, 32]);
    assert_refused(batches.next().unwrap(), ErrorKind::Io, &["b.png"]);
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_class_whose_link_is_broken_is_not_passed_over() -> Result<()> {
    let root = tempfile::tempdir()?;
    std::os::unix::fs::symlink(root.path().join("gone"), root.path().join("cats"))?;
    assert_refused(ImageFolder::new(root.path()).map(drop), ErrorKind::Io, &["cats"]);
    Ok(())
}

#[test]
fn a_palette_tiff_is_refused_by_its_kind() -> Result<()> {
    // One pixel of 8 bits, whose photometric interpretation (tag 262) is a palette.
    let tags = [(256u16, 1u32), (257, 1), (258, 8), (262, 3), (273, 8), (279, 1)];
    let entry = |(tag, value): (u16, u32)| [&tag.to_le_bytes()[..], &[3, 0, 1, 0, 0, 0], &value.to_le_bytes()].concat();
    let folder =
        folder_of(&[("a.tif", &[&b"II*\0\x0a\0\0\0\0\0\x06\0"[..], &tags.map(entry).concat(), &[0; 4]].concat())])?;
    assert_refused(read_image(folder.path().join("a.tif")), ErrorKind::Io, &["a.tif", "Palette"]);
    Ok(())
}
