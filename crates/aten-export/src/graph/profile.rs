//! Where a run's time goes.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::time::{Duration, Instant};

use aten_native::prepared::host_trips;
use aten_native::{Device, Result};

use super::Node;
use crate::text::Shown;

/// Where a run's time went. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    times: HashMap<&'static str, (u64, Duration)>,
    on_host: BTreeSet<(&'static str, String)>,
}

impl Profile {
    /// Each operator with its number of calls and their time, the largest first.
    pub fn rows(&self) -> Vec<(&'static str, u64, Duration)> {
        let mut rows: Vec<_> =
            self.times.iter().map(|(&name, &(calls, time))| (name, calls, time)).collect();
        rows.sort_by_key(|&(name, _, time)| (std::cmp::Reverse(time), name));
        rows
    }

    /// The operator and the name of each node that needed the host, in a run on a GPU. It had no
    /// kernel there, drew random numbers, or read a value.
    pub fn nodes_on_host(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.on_host.iter().map(|(operator, name)| (*operator, name.as_str()))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: Duration = self.times.values().map(|it| it.1).sum();
        write!(f, "{:>10} {:>6} {:>7}  operator", "ms", "share", "calls")?;
        self.rows().into_iter().try_for_each(|(operator, calls, time)| {
            let share = 100.0 * time.div_duration_f64(total);
            write!(f, "\n{:10.3} {share:5.1}% {calls:7}  {operator}", time.as_secs_f64() * 1e3)?;
            let mut nodes = self.nodes_on_host().filter(|it| it.0 == operator).enumerate();
            nodes.try_for_each(|(index, (_, name))| {
                write!(f, "{}{}", if index == 0 { "  on the host: " } else { ", " }, Shown(name))
            })
        })
    }
}

/// Adds one node after another to a profile.
pub(crate) struct Stopwatch<'a> {
    profile: &'a mut Profile,
    device: Device,
    start: (Instant, u64),
}

impl<'a> Stopwatch<'a> {
    pub fn new(profile: &'a mut Profile, device: Device) -> Self {
        Self { profile, device, start: (Instant::now(), 0) }
    }

    /// The time at which the device is done, and the thread's trips to the host so far.
    fn read(&self) -> Result<(Instant, u64)> {
        #[cfg(feature = "cuda")]
        if self.device.is_cuda() {
            aten_native::cuda::Stream::current(self.device)?.synchronize()?;
        }
        Ok((Instant::now(), host_trips()))
    }

    pub fn start(&mut self) -> Result<()> {
        self.read().map(|now| self.start = now)
    }

    pub fn stop(&mut self, node: &Node) -> Result<()> {
        let (now, trips) = self.read()?;
        let (calls, time) = self.profile.times.entry(node.operator()).or_default();
        (*calls, *time) = (*calls + 1, *time + (now - self.start.0));
        if self.device.is_cuda() && trips != self.start.1 {
            self.profile.on_host.insert((node.operator(), node.name.clone()));
        }
        Ok(())
    }
}
