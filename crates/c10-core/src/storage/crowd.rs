//! Guards that are too many to search one by one.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use iset::IntervalMap;

use super::Access;
use super::claim::Claim;
use super::footprint::{Band, Gapped};
use crate::Result;

/// The period of a guard that has no [`Band`], and is listed by its span.
const NO_PERIOD: usize = 0;

#[derive(Default)]
pub(super) struct Crowd {
    guards: HashMap<u64, (Claim, Option<Box<Gapped>>)>,
    /// For whether they write and for each period, the guards by their bands.
    index: HashMap<(bool, usize), IntervalMap<usize, HashSet<u64>>>,
}

fn place(claim: &Claim, elements: Option<&Gapped>) -> ((bool, usize), Range<usize>) {
    let (writes, span) = claim.of_guard();
    match elements.and_then(Gapped::band) {
        Some(Band { period, bytes }) => ((writes, period), bytes),
        None => ((writes, NO_PERIOD), span.clone()),
    }
}

impl Crowd {
    pub fn is_empty(&self) -> bool {
        self.guards.is_empty()
    }

    #[inline(never)]
    pub fn add(&mut self, id: u64, claim: Claim, elements: Option<Box<Gapped>>) {
        let (key, bytes) = place(&claim, elements.as_deref());
        if !bytes.is_empty() {
            self.index.entry(key).or_default().entry(bytes).or_default().insert(id);
        }
        self.guards.insert(id, (claim, elements));
    }

    pub fn remove(&mut self, id: u64) -> Option<Claim> {
        let (claim, elements) = self.guards.remove(&id)?;
        let (key, bytes) = place(&claim, elements.as_deref());
        if let Some(bands) = self.index.get_mut(&key).filter(|_| !bytes.is_empty()) {
            if bands.get_mut(bytes.clone()).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                bands.remove(bytes);
            }
            if bands.is_empty() {
                self.index.remove(&key);
            }
        }
        Some(claim)
    }

    pub fn admit(&self, access: &Access<'_>) -> Result<()> {
        let (span, band) = (&access.region.bytes, Band::of(&access.region));
        let rivals = self.index.iter().filter(|((writes, _), _)| *writes || access.exclusive);
        for (&(_, period), bands) in rivals.filter(|_| !span.is_empty()) {
            let near = match &band {
                _ if period == NO_PERIOD => span.clone(),
                Some(band) if band.period == period => band.bytes.clone(),
                _ => 0..period,
            };
            for id in bands.values(near).flatten() {
                let (claim, elements) = &self.guards[id];
                claim.admit(elements.as_deref(), access)?;
            }
        }
        Ok(())
    }
}
