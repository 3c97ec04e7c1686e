//! Progress on standard error: a bar on a terminal, and a line now and then in a log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use aten_native::NestedLayout;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::lines::Line;

const LOG_INTERVAL: Duration = Duration::from_secs(2);

pub struct Progress {
    bar: ProgressBar,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    tokens: u64,
    /// What the batches would have taken, each padded to its longest text.
    slots: u64,
    blank_lines: usize,
    logged: Option<Instant>,
}

impl Progress {
    pub fn new(texts: Option<usize>) -> Result<Self> {
        let (bar, template) = match texts {
            Some(texts) => {
                (ProgressBar::new(texts as u64), "{wide_bar} {pos}/{len} texts, {eta} left")
            }
            None => (ProgressBar::no_length(), "{spinner} {pos} texts"),
        };
        let bar = bar.with_style(ProgressStyle::with_template(template)?);
        bar.tick();
        Ok(Self { bar: bar.with_finish(ProgressFinish::AndClear), tally: Mutex::default() })
    }

    /// Counts a finished batch: its lines, and the layout of their tokens.
    pub fn advance(&self, lines: &[Line], batch: &NestedLayout) {
        let mut tally = self.tally.lock().expect("no thread panics");
        let texts = batch.count() as u64;
        tally.blank_lines += lines.iter().filter(|line| line.text.trim().is_empty()).count();
        tally.tokens += batch.numel() as u64;
        tally.slots += texts * batch.lengths().max().unwrap_or(0) as u64;
        self.bar.inc(texts);
        if self.bar.is_hidden() && tally.logged.is_none_or(|time| time.elapsed() >= LOG_INTERVAL) {
            tally.logged = Some(Instant::now());
            let total = self.bar.length().map(|total| format!("/{total}")).unwrap_or_default();
            eprintln!("{}{total} texts", self.bar.position());
        }
    }

    pub fn finish(self) {
        self.bar.finish_and_clear();
        let tally = self.tally.into_inner().expect("no thread panics");
        if tally.blank_lines > 0 {
            eprintln!("note: blank lines have rows too, and the file has {}", tally.blank_lines);
        }
        eprintln!(
            "embedded {} texts in {:.2} s: {} tokens, which padding would have made {}",
            HumanCount(self.bar.position()),
            self.bar.elapsed().as_secs_f64(),
            HumanCount(tally.tokens),
            HumanCount(tally.slots)
        );
    }
}
