//! What runs when there is no file.

use std::io::{self, Write};

use anyhow::Result;
use aten_native::Tensor;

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
    let cosines = embeddings.matmul(&embeddings.t()?)?;
    cosines.diagonal(0, 0, 1)?.fill_(-2)?;
    let (cosines, places) = cosines.max_dim(1)?;
    let mut out = io::stdout().lock();
    for ((sentence, cosine), &place) in
        SENTENCES.iter().zip(&cosines.read::<f32>()?).zip(&places.read::<i64>()?)
    {
        writeln!(out, "{sentence}\n    closest ({cosine:.2}): {}", SENTENCES[place as usize])?;
    }
    Ok(())
}
