//! Finds the separator, the header and the rows of a CSV file.

use super::numbers::{is_missing, readings};
use super::{DecimalMark, TableOptions};
use csv::{ReaderBuilder, StringRecord, Trim};
use std::collections::BTreeMap;
use std::sync::OnceLock;
use unicode_normalization::UnicodeNormalization;

/// A later separator wins a tie: decimal commas can split the rows as evenly as the real separator does.
const SEPARATORS: [u8; 4] = *b",|;\t";
/// Keeps each line whole: the unit separator of ASCII, which text does not hold.
const NO_SEPARATOR: u8 = 0x1f;
/// The rows from which the separator and the width are judged.
const SAMPLE: usize = 200;
/// A last line that the reader adds. If it is not read as a row, a quote was never closed.
const END: &str = "\0";

/// A row that has a cell with some text.
#[derive(Clone)]
pub(super) struct Row {
    pub line: u64,
    cells: StringRecord,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells up to the last one with text.
    fn extent(&self) -> usize {
        (0..self.cells.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    fn has_number(&self, column: usize) -> bool {
        readings(self.cell(column)) != [None, None]
    }
}

#[derive(Clone)]
pub(super) struct Sheet {
    pub names: Vec<String>,
    pub rows: Vec<Row>,
    pub separator: u8,
    decimal_mark: OnceLock<Option<DecimalMark>>,
}

impl Sheet {
    pub fn parse(bytes: &[u8], options: &TableOptions) -> Result<Self, String> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed || text.contains('\0') {
            return Err("this is not UTF-8 text; in a spreadsheet, save it as \"CSV UTF-8\"".into());
        }
        // Composed accents keep a class in one piece, whichever system typed its name.
        let text = text.nfc().collect::<String>().replace("\r\n", "\n").replace('\r', "\n") + "\n" + END;
        // Excel's first line `sep=;` names the separator. Its line end stays, so that the lines keep their numbers.
        let (stated, text) = match text.as_bytes() {
            [b's', b'e', b'p', b'=', separator, b'\n', ..] => (Some(char::from(*separator)), &text[5..]),
            _ => (None, &text[..]),
        };
        let separator = match options.separator.or(stated) {
            Some(separator) if separator.is_ascii() && !"\"\r\n\0".contains(separator) => separator as u8,
            Some(separator) => return Err(format!("{separator:?} cannot be the separator")),
            None => find_separator(text, options),
        };
        let mut rows = Vec::from_iter(split(text, separator));
        if let Some(open) = rows.pop().filter(|last| last.cell(0) != END) {
            return Err(format!("a quote on line {} is never closed", open.line));
        }
        rows.drain(..titles(&rows, options)?);
        drop_empty_columns(&mut rows);
        let width = rows.first().ok_or("the file has no rows")?.cells.len();
        let names = match options.header {
            Some(false) => Vec::from_iter((0..width).map(|column| column.to_string())),
            stated => header(&mut rows, stated.is_some())?,
        };
        if let Some(row) = rows.iter().find(|row| row.extent() > names.len() || row.cells.len() < names.len()) {
            let (line, cells, width, separator) = (row.line, row.cells.len(), names.len(), char::from(separator));
            return Err(format!(
                "line {line} has {cells} cells, but the table has {width} columns separated by {separator:?}"
            ));
        }
        Ok(Self { names, rows, separator, decimal_mark: OnceLock::new() })
    }

    /// The decimal mark that the first column of numbers shows, if any does.
    pub fn decimal_mark(&self) -> Option<DecimalMark> {
        let is_numeric =
            |&column: &usize| self.rows.iter().all(|row| row.has_number(column) || is_missing(row.cell(column)));
        let shown = |column| DecimalMark::shown_by(self.rows.iter().map(|row| row.cell(column)));
        *self.decimal_mark.get_or_init(|| (0..self.names.len()).filter(is_numeric).find_map(shown))
    }
}

fn split(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // Reading cannot fail: the text is UTF-8 in memory, and rows may have any length.
    let rows = reader.from_reader(text.as_bytes()).into_records().flatten().map(|cells| {
        let (byte, line) = cells.position().map_or((0, 1), |start| (start.byte() as usize, start.line()));
        let blank_lines = text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count();
        Row { line: line + blank_lines as u64, cells }
    });
    rows.filter(|row| row.filled() > 0)
}

/// The most frequent of the first [`SAMPLE`] `widths` and its count. The greater width wins a tie.
fn commonest(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    widths.take(SAMPLE).for_each(|width| *counts.entry(width).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or((0, 0))
}

fn find_separator(text: &str, options: &TableOptions) -> u8 {
    let scores = SEPARATORS.map(|separator| (evenness(text, separator), separator));
    let (score, best) = scores.into_iter().max_by_key(|&(score, _)| score).unwrap_or_default();
    // One name above numbers with decimal commas is one column, and no title above two.
    let is_column_of_numbers = || {
        let mut below = split(text, NO_SEPARATOR).skip(1).filter(|row| row.cell(0) != END);
        split(text, b',').next().is_some_and(|first| first.cells.len() == 1) && below.all(|row| row.has_number(0))
    };
    match (score, best) {
        (0, _) if split(text, b',').all(|row| row.cells.len() == 1) => b',',
        (0, _) => NO_SEPARATOR,
        (_, b',') if options.header != Some(false) && is_column_of_numbers() => NO_SEPARATOR,
        _ => best,
    }
}

/// The number of rows that `separator` splits into one number of cells, or 0 if most rows stay whole.
fn evenness(text: &str, separator: u8) -> usize {
    let rows = split(text, separator).filter(|row| row.cell(0) != END);
    match commonest(rows.map(|row| row.cells.len())) {
        (2.., count) => count,
        _ => 0,
    }
}

/// The number of rows above the table: each is a title, or a name and a value such as the date of the export.
fn titles(rows: &[Row], options: &TableOptions) -> Result<usize, String> {
    let (width, _) = commonest(rows.iter().map(Row::extent));
    let (filled, _) = commonest(rows.iter().map(Row::filled));
    let is_sparse = |row: &&Row| row.filled() <= 2 && row.filled() < filled && row.extent() < width;
    if options.header == Some(false) {
        // A sparse row may be data with missing values, unless it lacks the separators too.
        return Ok(rows.iter().take_while(|row| is_sparse(row) && row.cells.len() == 1).count());
    }
    let count = rows.iter().take_while(is_sparse).count();
    if let [last, next, below @ ..] = &rows[count.saturating_sub(1)..]
        && count > 0
        && (next.line, next.cells.len()) == (last.line + 1, last.cells.len())
        && number_above_number(next, below.first()).is_some()
    {
        return Err(format!("line {} may be a title or the header; remove the title, or name every column", last.line));
    }
    Ok(count)
}

/// The first cell of `row` that suggests data: a number, with no other text below it.
fn number_above_number<'a>(row: &'a Row, below: Option<&Row>) -> Option<&'a str> {
    let is_data = |&column: &usize| row.has_number(column) && below.is_none_or(|below| below.has_number(column));
    (0..row.cells.len()).find(is_data).map(|column| row.cell(column))
}

fn drop_empty_columns(rows: &mut [Row]) {
    let mut used = Vec::new();
    for row in rows.iter() {
        used.resize(used.len().max(row.cells.len()), false);
        row.cells.iter().zip(&mut used).for_each(|(cell, used)| *used |= !cell.is_empty());
    }
    if used.contains(&false) {
        for row in rows {
            row.cells = row.cells.iter().zip(&used).filter(|(_, used)| **used).map(|(cell, _)| cell).collect();
        }
    }
}

/// Takes the first row as the names of the columns. Unless the user has `stated` that it is, it must not look like
/// data.
fn header(rows: &mut Vec<Row>, stated: bool) -> Result<Vec<String>, String> {
    let header = rows.remove(0);
    if let Some(cell) = number_above_number(&header, rows.first()).filter(|_| !stated) {
        let line = header.line;
        return Err(format!(
            "line {line} should name the columns, but holds the number {cell}; set the option `header`"
        ));
    }
    Ok(header.cells.iter().map(str::to_owned).collect())
}
