//! What runs when there is no file.

use std::io::{self, Write};

use anyhow::Result;
use aten_native::{Device, ScalarType, Tensor};

use crate::kernels::{Product, matmul};
use crate::lines::Line;

pub const SENTENCES: [&str; 6] = [
    "A cat is asleep on the sofa.",
    "The central bank raised interest rates again this quarter.",
    "Boil the pasta, then stir in the tomato sauce.",
    "The kitten naps on the couch.",
    "Borrowing is getting more expensive as monetary policy tightens.",
    "How do I cook spaghetti?",
];

pub fn lines() -> impl Iterator<Item = Result<Line>> {
    let line = |(number, text): (_, &str)| Ok(Line { number, text: text.into(), is_cut: false });
    (1..).zip(SENTENCES).map(line)
}

/// Prints each sentence with the one that is closest to it, and their cosine similarity.
pub fn print_closest(embeddings: &Tensor) -> Result<()> {
    let sizes = [SENTENCES.len() as i64; 2];
    let mut cosines = Tensor::empty(sizes, ScalarType::Float, Device::CPU)?.write_strided()?;
    let (rows, columns) = (embeddings.read_strided()?, embeddings.t()?.read_strided()?);
    matmul(&mut cosines, Product::Replaces, 1.0, &rows, &columns)?;
    let mut out = io::stdout().lock();
    for (sentence, row) in SENTENCES.iter().zip(cosines.rows()?) {
        let others = SENTENCES.iter().zip(row).filter(|&(other, _)| other != sentence);
        if let Some((closest, cosine)) = others.max_by(|a, b| a.1.total_cmp(b.1)) {
            writeln!(out, "{sentence}\n    closest ({cosine:.2}): {closest}")?;
        }
    }
    Ok(())
}
