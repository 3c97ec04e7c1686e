//! One notation and one width for all the numbers of a tensor.

use c10_core::Scalar;

use crate::kernels::scalars::parts;

#[derive(Clone, Copy)]
enum Notation {
    Whole,
    Fixed(usize),
    Scientific(usize),
}

impl Notation {
    /// Chooses by PyTorch's thresholds, from the finite values that are not zero.
    fn suiting(values: impl Iterator<Item = f64>, precision: usize) -> Self {
        let (mut least, mut most, mut are_whole) = (f64::INFINITY, 0f64, true);
        for value in values.filter(|value| value.is_finite() && *value != 0.0) {
            (least, most) = (least.min(value.abs()), most.max(value.abs()));
            are_whole &= value.fract() == 0.0;
        }
        if most / least > 1e3 || most > 1e8 || least < 1e-4 {
            Self::Scientific(precision)
        } else if are_whole {
            Self::Whole
        } else {
            Self::Fixed(precision)
        }
    }

    fn write(self, value: f64) -> String {
        match self {
            _ if !value.is_finite() => value.to_string().to_lowercase(),
            Self::Whole => format!("{value:.0}."),
            Self::Fixed(precision) => format!("{value:.precision$}"),
            Self::Scientific(precision) => {
                let text = format!("{value:.precision$e}");
                let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
                let (sign, exponent) =
                    exponent.strip_prefix('-').map_or(('+', exponent), |rest| ('-', rest));
                format!("{digits}e{sign}{exponent:0>2}")
            }
        }
    }
}

/// Each value as text, aligned to the right in one width.
pub(super) fn cells(values: &[Scalar], precision: usize) -> Vec<String> {
    let real = Notation::suiting(values.iter().map(|&value| parts(value).0), precision);
    let imaginary = Notation::suiting(values.iter().map(|&value| parts(value).1), precision);
    let write = |value: &Scalar| match *value {
        Scalar::Float(number) => real.write(number),
        Scalar::Complex(number) => {
            let sign = if number.im.is_sign_negative() { '-' } else { '+' };
            format!("{}{sign}{}j", real.write(number.re), imaginary.write(number.im.abs()))
        }
        _ => value.to_string(),
    };
    let cells: Vec<_> = values.iter().map(write).collect();
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    cells.iter().map(|cell| " ".repeat(width - cell.len()) + cell).collect()
}
