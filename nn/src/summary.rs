//! A module as a table.

use crate::visit::{Found, Role, Visit, walk};
use std::collections::HashSet;

/// The line of one module.
struct Row {
    name: String,
    title: &'static str,
    /// The names and shapes of the module's own parameters.
    shapes: Vec<String>,
    /// The number of parameter elements in the module and its children. A tied tensor counts only where it first
    /// appears.
    count: usize,
}

impl Row {
    /// The rest of `name`, if that lies in this row's module.
    fn inner<'a>(&self, name: &'a str) -> Option<&'a str> {
        let rest = name.strip_prefix(&self.name)?;
        if self.name.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
    }
}

#[derive(Default)]
struct Table {
    rows: Vec<Row>,
    /// The rows of the modules around the place that the walk has reached, outermost first.
    open: Vec<usize>,
    seen: HashSet<usize>,
    trainable: usize,
    frozen: usize,
    buffered: usize,
}

impl Table {
    fn note(&mut self, name: &str, found: Found) {
        self.open.retain(|&row| self.rows[row].inner(name).is_some());
        let innermost = self.open.last().map(|&row| &mut self.rows[row]);
        match found {
            // A wrapper and the module that it holds have the same name, and only the wrapper gets a row.
            Found::Module(title) if innermost.as_ref().is_none_or(|row| row.name != name) => {
                self.open.push(self.rows.len());
                self.rows.push(Row { name: name.to_owned(), title, shapes: Vec::new(), count: 0 });
            }
            Found::Tensor(Role::Parameter, tensor, _) => {
                let is_new = self.seen.insert(tensor.id());
                let (count, tied) = if is_new { (tensor.numel(), "") } else { (0, " (tied)") };
                if let Some(row) = innermost {
                    let shape = format!("{} {:?}{tied}", row.inner(name).unwrap_or(name), tensor.shape());
                    row.shapes.push(shape.trim_start().to_owned());
                }
                self.open.iter().for_each(|&row| self.rows[row].count += count);
                *if tensor.requires_grad() { &mut self.trainable } else { &mut self.frozen } += count;
            }
            Found::Tensor(_, tensor, _) if self.seen.insert(tensor.id()) => self.buffered += tensor.numel(),
            _ => {}
        }
    }
}

pub(crate) fn of(module: &(impl Visit + ?Sized)) -> String {
    let mut table = Table::default();
    walk(module, |name, found| table.note(name, found));
    let cells: Vec<_> = table.rows.iter().map(|row| [row.name.clone(), row.title.into(), grouped(row.count)]).collect();
    let width = |column: usize| cells.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let [names, titles, counts] = [0, 1, 2].map(width);
    let line = |([name, title, count], row): (&[String; 3], &Row)| {
        let name = if names == 0 { String::new() } else { format!("{name:names$}  ") };
        format!("{name}{title:titles$}  {count:>counts$}  {}", row.shapes.join(", ")).trim_end().to_owned() + "\n"
    };
    let Table { trainable, frozen, buffered, .. } = table;
    let [all, trainable, frozen, buffered] = [trainable + frozen, trainable, frozen, buffered].map(grouped);
    let lines: String = cells.iter().zip(&table.rows).map(line).collect();
    format!("{lines}{all} parameters ({trainable} trainable, {frozen} frozen) and {buffered} values in buffers")
}

/// `1234567` as `1,234,567`.
fn grouped(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
