//! The Markdown tables that the benchmark prints.

use crate::contender::Contender;

/// The bound that a figure must keep.
#[derive(Clone, Copy)]
pub enum Budget {
    AtLeast(f64),
    AtMost(f64),
    Above(f64),
}

pub fn print_head(label: &str, names: &[&str]) {
    println!();
    print_row(label, names.iter().map(|name| name.to_string()));
    println!("|---|{}", "---:|".repeat(names.len()));
}

pub fn print_row(label: &str, cells: impl IntoIterator<Item = String>) {
    let cells: Vec<String> = cells.into_iter().collect();
    println!("| {label} | {} |", cells.join(" | "));
}

/// Prints a row of `columns` cells, of which those past the last figure are empty.
pub fn print_figures(label: &str, figures: &[f64], columns: usize, cell: fn(f64) -> String) {
    let mut cells: Vec<String> = figures.iter().copied().map(cell).collect();
    cells.resize(columns, String::new());
    print_row(label, cells);
}

/// Starts a table for [`print_budget`].
pub fn print_budget_head(subject: &str, builds: &[Contender]) {
    let names = [vec!["budget"], Contender::names(builds)].concat();
    print_head(&format!("{subject}: budgets"), &names);
}

/// Prints the budget, and then each build's figure with its verdict.
pub fn print_budget(label: &str, budget: Budget, figures: impl IntoIterator<Item = f64>) {
    let mut cells = vec![match budget {
        Budget::AtLeast(bound) => format!("≥ {bound}"),
        Budget::AtMost(bound) => format!("≤ {bound}"),
        Budget::Above(bound) => format!("> {bound}"),
    }];
    for figure in figures {
        let is_met = match budget {
            Budget::AtLeast(bound) => figure >= bound,
            Budget::AtMost(bound) => figure <= bound,
            Budget::Above(bound) => figure > bound,
        };
        let rounded = (figure * 100.0).round() / 100.0;
        cells.push(format!("{rounded} {}", verdict(is_met)));
    }
    print_row(label, cells);
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

pub fn mebibytes(kib: u64) -> f64 {
    kib as f64 / 1024.0
}
