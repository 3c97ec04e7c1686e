//! These run on a real device if there is one, and else on the stand-in driver.

mod faults;
mod guards;
mod kernels;
mod legacy;
mod memory;
mod streams;
mod support;
mod transfers;
