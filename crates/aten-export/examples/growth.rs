//! Runs a text model 10,000 times on varying sizes, and prints the memory that Linux counts.

use aten_export::{Program, Tensor};

fn resident_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split("VmRSS:").nth(1)?.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let program = Program::load(std::env::args_os().nth(1).ok_or("usage: growth MODEL.pt2")?)?;
    let mut readings = Vec::new();
    for run in 1..=10_000 {
        // Mostly short queries, with a batch of long texts now and then.
        let sizes = if run % 101 == 0 { [1 + run % 8, 16 + run % 113] } else { [1, 2 + run % 11] };
        program.run([(program.inputs()[0].name(), Tensor::randint(1000, 5000, sizes)?)])?;
        if run % 2500 == 0 {
            readings.push(format!("{} MiB after {run} runs", resident_mib().ok_or("no /proc")?));
        }
    }
    println!("{}", readings.join(", "));
    Ok(())
}
