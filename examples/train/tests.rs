//! Runs the example on tiny sets.

use super::*;
use std::fs;
use tempfile::TempDir;

const IMAGES: &str = "t10k-images-idx3-ubyte";
const LABELS: &str = "t10k-labels-idx1-ubyte";

fn idx(shape: &[u32], element: impl Fn(u32) -> u32) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
    let elements = (0..shape.iter().product()).map(|position| element(position) as u8);
    [0, 0, 8, shape.len() as u8].into_iter().chain(sizes).chain(elements).collect()
}

/// A good data set, with a file in each spelling.
fn folder() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("train-images.idx3-ubyte"), idx(&[10, 4, 9], |position| position * 51))?;
    fs::write(folder.path().join("train-labels.idx1-ubyte.gz"), idx(&[10], |position| position))?;
    fs::write(folder.path().join(format!("{IMAGES}.gz")), idx(&[2, 4, 9], |position| position))?;
    fs::write(folder.path().join(LABELS), idx(&[2], |position| position))?;
    Ok(folder)
}

/// In `line`, `@` stands for the folder.
fn run(folder: &TempDir, line: &str) -> Result<()> {
    let line = format!("train --data @ --width 4 --batch-size 4 {line}");
    train(&Arguments::parse_from(line.split(' ').map(|word| word.replace('@', &folder.path().to_string_lossy()))))
}

#[test]
fn a_resumed_run_equals_an_unbroken_one() -> Result<()> {
    let folder = folder()?;
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    for model in ["mlp", "cnn"] {
        run(&folder, &format!("--model {model} --lr 0.01 --epochs 3 --save @/whole --curve @/whole.svg"))?;
        run(&folder, &format!("--model {model} --lr 0.01 --epochs 1 --save @/parts"))?;
        assert!(read("parts") != read("whole"));
        run(
            &folder,
            &format!("--model {model} --seed 9 --epochs 3 --resume @/parts --save @/parts --curve @/parts.svg"),
        )?;
        assert!(read("parts") == read("whole") && read("parts.svg") == read("whole.svg"));
    }
    assert!(run(&folder, "--model mlp --resume @/whole").unwrap_err().to_string().contains("0.weight"));
    Ok(())
}

#[test]
fn a_curve_is_drawn_of_any_losses() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("loss.svg");
    for losses in [vec![], vec![vec![0.0]], vec![vec![2.0, 1e30], vec![f32::INFINITY, f32::NAN]]] {
        curve::draw(&losses, &path)?;
        assert!(fs::read_to_string(&path)?.contains("training loss"));
    }
    Ok(())
}

#[test]
fn pixels_are_scaled_and_faulty_sets_are_named() -> Result<()> {
    let (image, label) = wengert::data::Dataset::get(&mnist::load(folder()?.path())?.0, 0)?;
    assert_eq!((image.index(s![0, 0, 5])?, label), (Tensor::new(1.0f32), Tensor::new(0i64)));
    for (file, bytes, problem) in [
        (IMAGES, Some(idx(&[2], |_| 0)), "ubyte: it holds u8 [2], but should be 3-d"),
        (IMAGES, Some(idx(&[0, 4, 9], |_| 0)), "not empty"),
        (IMAGES, Some(idx(&[2, 9, 4], |_| 0)), "test images [9, 4]"),
        (LABELS, Some(idx(&[3], |_| 0)), "ubyte: it has 3 labels"),
        (LABELS, Some(idx(&[2], |_| 10)), "ubyte: it has the label 10"),
        (LABELS, None, "t10k-labels-idx1-ubyte: no such file"),
    ] {
        let folder = folder()?;
        let path = folder.path().join(file);
        bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))?;
        let message = mnist::load(folder.path()).unwrap_err().to_string();
        assert!(message.contains(problem), "{message}");
    }
    Ok(())
}
