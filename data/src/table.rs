//! CSV tables of numbers and labels.

mod numbers;
mod rows;

pub use numbers::DecimalMark;

use crate::file_error;
use numbers::{is_missing, readings};
use rows::{Row, Sheet};
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use wengert_core::{DType, Error, Result, Scalar, error};
use wengert_ops::Tensor;

wengert_ops::options! {
    /// Options of [`Table::read_with`].
    TableOptions {
        /// The ASCII character between cells. By default it is whichever of tab, `;`, `|` and `,` splits the rows
        /// evenly.
        #[doc(alias = "delimiter", alias = "sep")]
        separator: Option<char> = None, from |separator: char| Some(separator);
        /// Whether the first row is a header. By default a header is expected, and a first row that looks like data is
        /// an error.
        header: Option<bool> = None, from |header: bool| Some(header);
        /// The decimal mark. By default it is inferred from the numbers; if they do not settle it, an ambiguous number
        /// such as `1,234` is an error.
        decimal: Option<DecimalMark> = None, from |mark: DecimalMark| Some(mark);
        /// The number for a cell that is empty, `NA`, `N/A`, `#N/A`, `NaN` or `null`. By default such a cell is an
        /// error.
        missing: Option<f64> = None, from |value: impl Into<f64>| Some(value.into());
    }
}

/// A column of a [`Table`]: its position from 0, or its name. A name is matched exactly if possible, and otherwise
/// ignoring case.
pub trait Column: sealed::Column {}

mod sealed {
    pub trait Column: std::fmt::Debug {
        /// Whether this is the column with that position and name, where `same` compares names.
        fn is(&self, position: usize, name: &str, same: fn(&str, &str) -> bool) -> bool;
    }
}

macro_rules! columns {
    ($($type:ty => |$this:ident, $position:pat, $name:pat, $same:pat_param| $is:expr;)*) => {$(
        impl Column for $type {}

        impl sealed::Column for $type {
            fn is(&self, $position: usize, $name: &str, $same: fn(&str, &str) -> bool) -> bool {
                let $this = self;
                $is
            }
        }
    )*};
}

columns! {
    usize => |this, position, _, _| *this == position;
    &str => |this, _, name, same| same(this, name);
    String => |this, _, name, same| same(this, name);
    &String => |this, _, name, same| same(this, name);
}

/// A CSV file in memory, whose columns can be taken as numbers, labels or texts.
///
/// It is read as spreadsheets save it: in UTF-8, or UTF-16 with a byte order mark; with any usual separator; with
/// decimal commas and separators of thousands; with a title above the header; and with empty rows and columns, which
/// are left out. Space around a cell is dropped. An error names the line and the column.
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// let file = "Irises;;\nlength;width;species\n5,1;3,5;setosa\n;;\n7;3,2;versicolor\n";
/// let table = Table::from_bytes(file)?;
/// assert_eq!(table.numbers(["length", "width"], DType::F32)?, Tensor::new([[5.1f32, 3.5], [7.0, 3.2]]));
/// let classes = table.classes("species")?;
/// assert_eq!(classes, ["setosa", "versicolor"]);
/// assert_eq!(table.labels("species", &classes)?, Tensor::new([0i64, 1]));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "read_csv", alias = "csv")]
#[derive(Clone)]
pub struct Table {
    sheet: Sheet,
    options: TableOptions,
    path: Option<PathBuf>,
}

impl Table {
    /// Reads a file whose first row, below any title, names the columns.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_with(path, TableOptions::new())
    }

    /// [`read`](Self::read) with options.
    pub fn read_with(path: impl AsRef<Path>, options: TableOptions) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| file_error("Table", path, cause))?;
        let sheet = Sheet::parse(&bytes, &options).map_err(|problem| refusal(Some(path), problem))?;
        Ok(Self { sheet, options, path: Some(path.to_owned()) })
    }

    /// Parses the bytes of a CSV file.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::from_bytes_with(bytes, TableOptions::new())
    }

    /// [`from_bytes`](Self::from_bytes) with options.
    pub fn from_bytes_with(bytes: impl AsRef<[u8]>, options: TableOptions) -> Result<Self> {
        let sheet = Sheet::parse(bytes.as_ref(), &options).map_err(|problem| refusal(None, problem))?;
        Ok(Self { sheet, options, path: None })
    }

    /// The names of the columns. Without a header they are `"0"`, `"1"` and so on.
    pub fn columns(&self) -> &[String] {
        &self.sheet.names
    }

    /// The number of rows, without the header.
    pub fn len(&self) -> usize {
        self.sheet.rows.len()
    }

    /// Whether there are no rows below the header.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The cells of a column.
    pub fn texts(&self, column: impl Column) -> Result<Vec<&str>> {
        let column = self.find(&column)?;
        Ok(self.sheet.rows.iter().map(|row| row.cell(column)).collect())
    }

    /// The distinct non-empty texts in a column, sorted. If all are integers they are sorted numerically, so that the
    /// class `10` follows `9`.
    pub fn classes(&self, column: impl Column) -> Result<Vec<String>> {
        let texts = BTreeSet::from_iter(self.texts(column)?);
        let mut classes = Vec::from_iter(texts.into_iter().filter(|text| !text.is_empty()).map(str::to_owned));
        if classes.iter().all(|class| class.parse::<i64>().is_ok()) {
            classes.sort_by_key(|class| class.parse::<i64>().ok());
        }
        Ok(classes)
    }

    /// The index in `classes` of each cell of a column, as `i64`. For a test file, pass the classes of the training
    /// file.
    pub fn labels(&self, column: impl Column, classes: &[impl AsRef<str>]) -> Result<Tensor> {
        let (column, labels) = (self.find(&column)?, classes.iter().map(AsRef::as_ref).zip(0i64..));
        let labels: HashMap<_, _> = labels.collect();
        let label = |row: &Row| {
            let unknown = || self.bad_cell(row, column, format_args!("is not one of the {} classes", classes.len()));
            labels.get(row.cell(column)).copied().ok_or_else(unknown)
        };
        Tensor::from_vec(self.sheet.rows.iter().map(label).collect::<Result<_>>()?, self.len())
    }

    /// The numbers in `columns`, as a tensor of shape `[rows, columns]`. A number that `dtype` cannot hold is an error.
    pub fn numbers(&self, columns: impl IntoIterator<Item: Column>, dtype: DType) -> Result<Tensor> {
        let columns = columns.into_iter().map(|column| self.column_numbers(self.find(&column)?, dtype));
        match columns.collect::<Result<Vec<_>>>()? {
            columns if columns.is_empty() => Tensor::zeros([self.len(), 0], dtype),
            columns => Tensor::stack(columns, 1),
        }
    }

    fn column_numbers(&self, column: usize, dtype: DType) -> Result<Tensor> {
        let cells = self.sheet.rows.iter().map(|row| row.cell(column));
        let mark = self.options.decimal.or_else(|| DecimalMark::shown_by(cells)).or_else(|| self.sheet.decimal_mark());
        let largest = numbers::largest(dtype);
        let number = |row: &Row| {
            let number = self.number(row.cell(column), mark).map_err(|problem| self.bad_cell(row, column, problem))?;
            let fits = match number {
                _ if dtype == DType::Bool => matches!(number, Scalar::Int(0 | 1) | Scalar::Float(0.0 | 1.0)),
                Scalar::Float(value) if !dtype.is_integer() => value.abs() <= largest || !value.is_finite(),
                Scalar::Int(value) if !dtype.is_integer() => value.abs() as f64 <= largest,
                _ => number.fits(dtype),
            };
            if fits { Ok(number) } else { Err(self.bad_cell(row, column, format_args!("does not fit {dtype}"))) }
        };
        numbers::to_tensor(&self.sheet.rows.iter().map(number).collect::<Result<Vec<_>>>()?, dtype)
    }

    fn number(&self, cell: &str, mark: Option<DecimalMark>) -> Result<Scalar, &'static str> {
        if is_missing(cell) {
            return self.options.missing.map(Scalar::Float).ok_or("is missing; the option `missing` gives it a value");
        }
        match (mark, readings(cell)) {
            (_, [None, None]) => Err("is not a number"),
            (Some(mark), readings) => readings[mark as usize].ok_or("has another decimal mark than the other numbers"),
            (None, [Some(point), Some(comma)]) if point == comma => Ok(point),
            // Programs that separate cells with commas write decimal points.
            (None, [Some(point), Some(_)]) if self.sheet.separator == b',' && cell.contains('.') => Ok(point),
            (None, [Some(_), Some(_)]) => {
                Err("may have a decimal mark or a mark of thousands; set the option `decimal`")
            }
            (None, [Some(only), None] | [None, Some(only)]) => Ok(only),
        }
    }

    fn find(&self, column: &impl Column) -> Result<usize> {
        let names = self.columns();
        let matching = |same| (0..names.len()).filter(move |&position| column.is(position, &names[position], same));
        let is_exact = matching(|a, b| a == b).next().is_some();
        let mut found = matching(if is_exact { |a, b| a == b } else { |a, b| a.to_lowercase() == b.to_lowercase() });
        let problem = match (found.next(), found.next()) {
            (Some(position), None) => return Ok(position),
            (Some(first), Some(second)) => format!("columns {first} and {second} are both {column:?}; give a position"),
            (None, _) => format!(
                "there is no column {column:?} among the {} columns {:?}",
                names.len(),
                &names[..names.len().min(50)]
            ),
        };
        Err(refusal(self.path.as_deref(), problem))
    }

    fn bad_cell(&self, row: &Row, column: usize, problem: impl fmt::Display) -> Error {
        let (name, cell) = (&self.columns()[column], row.cell(column));
        refusal(self.path.as_deref(), format!("line {}, column {name:?}: \"{cell:.60}\" {problem}", row.line))
    }
}

fn refusal(path: Option<&Path>, problem: String) -> Error {
    let file = path.map(|path| format!("{}: ", path.display())).unwrap_or_default();
    error!(Value, "{file}{problem}").in_op("Table")
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Table").field("columns", &self.columns()).field("rows", &self.len()).finish_non_exhaustive()
    }
}
