//! The progress bar.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressState, ProgressStyle};
use std::fmt::{Display, Write};

const TEMPLATE: &str = "{prefix} {wide_bar} {pos}/{len}  {msg}  {rate}  {eta} left";

/// A line on standard error with the steps done, the loss, the rate and the time left.
///
/// The bar is drawn only on a terminal, so logs stay clean, and is erased when dropped.
///
/// ```text
/// epoch 1 ███████████░░░░░░░░░ 258/469  loss 0.4127  31.6 steps/s  7s left
/// ```
///
/// ```
/// let progress = wengert::watch::Progress::new("epoch 1", 100);
/// for step in 1..=100 {
///     let loss = 1.0 / f64::from(step);
///     progress.step(loss);
/// }
/// ```
#[doc(alias = "tqdm")]
#[derive(Debug)]
pub struct Progress(ProgressBar);

impl Progress {
    /// A bar for a loop of `steps` steps.
    pub fn new(label: impl Display, steps: usize) -> Self {
        Self::drawn_on(ProgressDrawTarget::stderr(), &label.to_string(), steps)
    }

    fn drawn_on(target: ProgressDrawTarget, label: &str, steps: usize) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let write_rate = |state: &ProgressState, line: &mut dyn Write| _ = line.write_str(&rate(state.per_sec()));
        let bar = ProgressBar::with_draw_target(Some(steps as u64), target)
            .with_style(style.with_key("rate", write_rate))
            .with_prefix(printable(label))
            .with_finish(ProgressFinish::AndClear);
        bar.tick();
        Self(bar)
    }

    /// Counts one step, and shows its loss.
    pub fn step(&self, loss: f64) {
        self.step_showing(&[("loss", loss)]);
    }

    /// Counts one step, and shows these figures.
    ///
    /// ```
    /// # let progress = wengert::watch::Progress::new("epoch 1", 100);
    /// progress.step_showing(&[("loss", 0.41), ("lr", 3e-4)]);
    /// ```
    #[doc(alias = "set_postfix")]
    pub fn step_showing(&self, figures: &[(&str, f64)]) {
        self.0.inc(1);
        if !self.0.is_hidden() {
            let figures: Vec<_> = figures.iter().map(|&(name, value)| figure(name, value)).collect();
            self.0.set_message(printable(&figures.join("  ")));
        }
    }

    /// Takes the bar off the screen while `print` runs, so that its lines do not mix with the bar.
    ///
    /// ```
    /// # let progress = wengert::watch::Progress::new("epoch 1", 100);
    /// progress.suspend(|| println!("saved a checkpoint"));
    /// ```
    ///
    /// `print` must not use this bar, which is locked meanwhile.
    pub fn suspend<R>(&self, print: impl FnOnce() -> R) -> R {
        self.0.suspend(print)
    }
}

fn rate(steps_per_second: f64) -> String {
    if steps_per_second > 0.0 && steps_per_second < 1.0 {
        format!("{:.1} s/step", steps_per_second.recip())
    } else {
        format!("{steps_per_second:.1} steps/s")
    }
}

fn figure(name: &str, value: f64) -> String {
    if value == 0.0 || (1e-2..1e5).contains(&value.abs()) {
        format!("{name} {value:.4}")
    } else {
        format!("{name} {value:.2e}")
    }
}

/// Replaces control characters, which a terminal would obey.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use indicatif::InMemoryTerm;

    fn on_screen(label: &str) -> (Progress, InMemoryTerm) {
        let screen = InMemoryTerm::new(5, 120);
        (Progress::drawn_on(ProgressDrawTarget::term_like(Box::new(screen.clone())), label, 4), screen)
    }

    #[test]
    fn the_line_has_the_latest_figures_until_it_is_dropped() {
        let (progress, screen) = on_screen("epoch 1");
        assert!(screen.contents().contains("0/4"), "{}", screen.contents());
        progress.step(2.5);
        assert!(screen.contents().contains("1/4  loss 2.5000"), "{}", screen.contents());
        progress.step_showing(&[("loss", f64::NAN), ("lr", 3e-4)]);
        let line = screen.contents();
        assert!(line.starts_with("epoch 1 █") && line.contains("2/4  loss NaN  lr 3.00e-4"), "{line}");
        assert!(line.contains("step") && line.ends_with(" left") && !line.contains('\n'), "{line}");
        assert_eq!(progress.suspend(|| screen.contents()), "");
        drop(progress);
        assert_eq!(screen.contents(), "");
    }

    #[test]
    fn labels_stay_text() {
        let (progress, screen) = on_screen("{pos}\n\x1b[2J");
        progress.step_showing(&[("a\rb", 0.0)]);
        let line = screen.contents();
        assert!(line.starts_with("{pos}  [2J") && line.contains("a b 0.0000"), "{line}");
    }

    #[test]
    fn slow_steps_are_shown_in_seconds() {
        assert_eq!([0.0, 0.25, 31.62].map(rate), ["0.0 steps/s", "4.0 s/step", "31.6 steps/s"]);
    }
}
