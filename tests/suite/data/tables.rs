//! CSV files as spreadsheets save them.

use crate::support::assert_refused;
use wengert::ErrorKind;
use wengert::data::{DecimalMark, Table, TableOptions};
use wengert::prelude::*;

fn read(file: impl AsRef<[u8]>) -> Result<Table> {
    Table::from_bytes(file)
}

fn column(file: &str) -> Result<Vec<f64>> {
    read(file)?.numbers(["x"], DType::F64)?.to_vec()
}

#[test]
fn every_way_to_save_a_table_gives_the_same_one() -> Result<()> {
    let plain = "x,y,kind\n1.5,1234.5,\"a, b\"\n-2,0.25,c\n";
    let utf16 = Vec::from_iter("\u{feff}".encode_utf16().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes));
    let files = [
        plain,
        "\u{feff}x,y,kind\r\n1.5,\"1,234.50\",\"a, b\"\r\n-2,2.5E-01,c",
        "x;y;kind\r1,5;1.234,5;a, b\r\u{2212}2;0,25;c\r",
        "sep=;\nx;y;kind\n1,5;1\u{a0}234,5;a, b\n-2;,25;c\n",
        "x\ty\tkind\t\n 1.5 \t1'234.5\ta, b\t\n\t\t\t\n\n-2\t0.25\tc\t\n",
        "Results of May\n\nx|y|kind\n1.5|1234.5|a, b\n-2|0.25|c\n",
        "Results,,\nSaved,2026-05-01,\n,,\nx,y,kind\n\"1,5\",\"1234,5\",\"a, b\"\n-2,\"0,25\",c\n,,\n",
        ";Results;;\n;x;y;kind\n;1,5;1234,5;a, b\n;-2;0,25;c\n",
    ];
    for file in files.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let table = read(file)?;
        assert_eq!(table.columns(), ["x", "y", "kind"], "{}", file.escape_ascii());
        assert_eq!(table.numbers(0..2, DType::F64)?, Tensor::new([[1.5, 1234.5], [-2.0, 0.25]]));
        assert_eq!(table.texts("kind")?, ["a, b", "c"]);
    }
    Ok(())
}

#[test]
fn odd_shapes_keep_their_columns() -> Result<()> {
    assert_eq!(column("x\n1.5\n2\n")?, [1.5, 2.0]);
    assert_eq!(column("x\n1,5\n2\n3,25\n")?, [1.5, 2.0, 3.25]);
    assert_eq!(read("text\nred; green\nblue\nblack\n")?.texts(0)?, ["red; green", "blue", "black"]);
    assert_eq!((column("X,y\n1,2\n")?, column("X,x\n1,2\n")?), (vec![1.0], vec![2.0]));
    assert_eq!(read("kind\ncaf\u{e9}\ncafe\u{301}\n")?.classes(0)?, ["caf\u{e9}"]);
    assert_eq!(read(",x\n0,5\n1,6\n")?.columns(), ["", "x"]);
    assert_eq!(read("x,note\n1,\n2,\n")?.columns(), ["x", "note"]);
    assert_eq!(Table::from_bytes_with("a,\nb,1\nc,2\n", TableOptions::new().header(false))?.len(), 3);
    let bare = Table::from_bytes_with("5,\n6,7\n8,9\n", TableOptions::new().header(false).missing(-1))?;
    assert_eq!(bare.numbers(0..2, DType::I8)?, Tensor::new([[5i8, -1], [6, 7], [8, 9]]));
    Ok(())
}

#[test]
fn a_number_that_could_be_two_is_settled_by_the_others_or_refused() -> Result<()> {
    assert_eq!(column("x;y\n1,234;0,5\n")?, [1.234]);
    assert_eq!(column("x;y\n1,234;0.5\n")?, [1234.0]);
    assert_eq!(column("x,y\n1.234,2\n")?, [1.234]);
    assert_eq!(column("x,tags\n1.234,\"1,2\"\n2.500,a\n")?, [1.234, 2.5]);
    assert_refused(column("x;y\n1.234;2\n"), ErrorKind::Value, &["line 2", "1.234", "`decimal`"]);
    let stated = Table::from_bytes_with("x;y\n1.234;2\n", TableOptions::new().decimal(DecimalMark::Comma))?;
    assert_eq!(stated.numbers([0], DType::I32)?, Tensor::new([[1234]]));
    Ok(())
}

#[test]
fn what_cannot_be_read_is_named_with_its_line() -> Result<()> {
    let cases: [(&str, &[&str]); 11] = [
        ("x,y,\n1,5,late\n2,6,ok\n", &["line 1", "a title or the header"]),
        ("rank;x\n1.;3.645\n", &["3.645", "`decimal`"]),
        ("x,y\n1,2\n\n\n12 kg,3\n", &["line 5", "\"x\"", "12 kg", "not a number"]),
        ("x,y\n1,2\n,3\n", &["line 3", "`missing`"]),
        ("x;y\n1,5;2\n2.5;3\n", &["line 3", "another decimal mark"]),
        ("x,y\n1,2\n3,4,5\n6,7\n", &["line 3", "3 cells", "2 columns"]),
        ("x,y\n1,2\n3\n", &["line 3", "1 cells"]),
        ("x,y\n1,\"open\n3,4\n", &["quote on line 2"]),
        ("5.1,a\n4.9,b\n", &["line 1", "`header`"]),
        ("a,b\n1,2\n", &["no column \"x\"", "[\"a\", \"b\"]"]),
        ("\n,,\n", &["no rows"]),
    ];
    cases.into_iter().for_each(|(file, words)| assert_refused(column(file), ErrorKind::Value, words));
    assert_refused(read(b"x\ncaf\xe9\n"), ErrorKind::Value, &["UTF-8"]);
    assert_refused(read("x\n300\n")?.numbers([0], DType::U8), ErrorKind::Value, &["line 2", "does not fit u8"]);
    assert_refused(read("x\n1\n-1\n")?.numbers([0], DType::Bool), ErrorKind::Value, &["line 3", "bool"]);
    assert_refused(read("x\n1e5\n")?.numbers([0], DType::F16), ErrorKind::Value, &["does not fit f16"]);
    assert_refused(read("x\nb\n")?.labels(0, &["a"]), ErrorKind::Value, &["line 2", "\"b\""]);
    Ok(())
}

#[test]
fn long_ids_stay_exact_and_numbered_classes_are_in_order() -> Result<()> {
    let table = read("id,class\n9007199254740993,10\n1,9\n")?;
    assert_eq!(table.numbers(["id"], DType::I64)?, Tensor::new([[9_007_199_254_740_993i64], [1]]));
    assert_eq!(table.classes("class")?, ["9", "10"]);
    Ok(())
}
