//! Every pointwise function, with its formula for each kind of number that has one.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, PI};

use std::mem::MaybeUninit;

use c10_core::{Complex64, bf16, f16};

use crate::formulas::*;
use crate::number::Number;
use crate::vector::vectorized;
use crate::{Lane, Real};

/// Fills a whole slice from the operands' slices, which are at least as long.
pub type Tile<T> = fn(&mut [MaybeUninit<T>], &[&[T]]);

macro_rules! tile {
    (($($operand:ident),+) $formula:expr) => {
        Some(|out, operands| {
            let &[$($operand),+] = operands else { panic!("a function got other operands than it takes") };
            // Only `f32` is worth its code three times.
            vectorized!(if size_of::<T>() == 4 => {
                $(let $operand = &$operand[..out.len()];)+
                for index in 0..out.len() {
                    $(let $operand = $operand[index];)+
                    out[index].write($formula);
                }
            })
        })
    };
    ($operands:tt) => { None };
}

macro_rules! count {
    ($($operand:ident),+) => { [$(stringify!($operand)),+].len() };
}

macro_rules! functions {
    ($($name:ident $operands:tt [$($real:expr)?] [$($integer:expr)?] [$($complex:expr)?];)+) => {
        /// A function of the elements at one position. A truth value is 0 or 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "each is defined by its row")]
        pub enum Function {
            $($name),+
        }

        impl Function {
            /// Whether it takes much longer than an addition. Those are the rows from `Reciprocal`
            /// on.
            pub(crate) fn is_costly(self) -> bool {
                self as u8 >= Self::Reciprocal as u8 && self != Self::Relu
            }

            /// The name of its row.
            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),+ }
            }

            /// How many operands it takes.
            pub fn arity(self) -> usize {
                match self { $(Self::$name => count!$operands),+ }
            }
        }

        pub(crate) fn real<T: Real>(function: Function) -> Option<Tile<T>> {
            match function { $(Function::$name => tile!($operands $($real)?)),+ }
        }

        pub(crate) fn integer(function: Function) -> Option<Tile<i64>> {
            type T = i64;
            match function { $(Function::$name => tile!($operands $($integer)?)),+ }
        }

        pub(crate) fn complex(function: Function) -> Option<Tile<Complex64>> {
            type T = Complex64;
            match function { $(Function::$name => tile!($operands $($complex)?)),+ }
        }
    };
}

// Each row is a name, its operands, and its formula for floats, for integers and for complex
// numbers.
functions! {
    Add(a, b) [a + b] [a.wrapping_add(b)] [a + b];
    Sub(a, b) [a - b] [a.wrapping_sub(b)] [a - b];
    Mul(a, b) [a * b] [a.wrapping_mul(b)] [a * b];
    Div(a, b) [a / b] [] [a.fdiv(b)];
    AddScaled(a, b, scale) [scale.mul_add(b, a)] [a.plus(scale.times(b))] [a + scale * b];
    SubScaled(a, b, scale)
        [(-scale).mul_add(b, a)]
        [a.wrapping_sub(scale.times(b))]
        [a - scale * b];
    MulAdd(a, b, c) [a.mul_add(b, c)] [] [];
    AddProduct(a, b, c, scale)
        [a + scale * b * c]
        [a.plus(scale.times(b).times(c))]
        [a + scale * b * c];
    AddQuotient(a, b, c, scale) [a + scale * b / c] [] [a + scale * b / c];
    // An integer divisor of zero gives zero here, and is for the operator to refuse.
    TruncDiv(a, b) [(a / b).trunc()] [if b == 0 { 0 } else { a.wrapping_div(b) }] [];
    FloorDiv(a, b)
        [floor_div(a, b)]
        [if b == 0 { 0 } else { a.wrapping_div(b) - T::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)) }] [];
    Fmod(a, b) [a % b] [a.checked_rem(b).unwrap_or(0)] [];
    Remainder(a, b) [signed_like(a % b, b)] [signed_like(a.checked_rem(b).unwrap_or(0), b)] [];
    Pow(a, b) [a.powf(b)] [integer_power(a, b)] [complex_power(a, b)];
    Square(a) [a * a] [a.times(a)] [a * a];
    Cube(a) [a * a * a] [a.times(a).times(a)] [a * a * a];
    Atan2(a, b) [a.atan2(b)] [] [];
    Hypot(a, b) [a.hypot(b)] [] [];
    Copysign(a, b) [a.copysign(b)] [] [];
    Lerp(a, b, t)
        [if t.abs() < T::of(0.5) { a + t * (b - a) } else { b - (b - a) * (T::ONE - t) }] []
        [a + t * (b - a)];
    Maximum(a, b) [a.larger(b)] [a.max(b)] [];
    Minimum(a, b) [a.smaller(b)] [a.min(b)] [];
    Fmax(a, b) [a.max(b)] [a.max(b)] [];
    Fmin(a, b) [a.min(b)] [a.min(b)] [];
    Heaviside(a, b)
        [if a == T::ZERO { b } else { truth(a > T::ZERO) }]
        [if a == 0 { b } else { truth(a > 0) }] [];
    Gcd(a, b) [] [common_divisor(a, b)] [];
    Lcm(a, b) [] [a.checked_div(common_divisor(a, b)).unwrap_or(0).times(b)] [];
    LogAddExp(a, b) [log_add_exp(a, b)] [] [complex_log_add_exp(a, b)];
    LogAddExp2(a, b) [log_add_exp(a * T::of(LN_2), b * T::of(LN_2)) / T::of(LN_2)] [] [];
    Xlogy(a, b) [if a == T::ZERO && !b.is_nan() { T::ZERO } else { a * b.logarithm() }] [] [];
    Ldexp(a, b) [T::of(libm::ldexp(a.cast(), b.cast::<f64>() as i32))] [] [];
    Clamp(a, low, high) [a.larger(low).smaller(high)] [a.max(low).min(high)] [];
    Where(test, a, b)
        [if test != T::ZERO { a } else { b }]
        [if test != 0 { a } else { b }]
        [if test != T::ZERO { a } else { b }];

    Eq(a, b) [truth(a == b)] [truth(a == b)] [truth(a == b)];
    Ne(a, b) [truth(a != b)] [truth(a != b)] [truth(a != b)];
    Lt(a, b) [truth(a < b)] [truth(a < b)] [];
    Le(a, b) [truth(a <= b)] [truth(a <= b)] [];
    Gt(a, b) [truth(a > b)] [truth(a > b)] [];
    Ge(a, b) [truth(a >= b)] [truth(a >= b)] [];
    IsNan(a) [truth(a.is_nan())] [] [truth(a.is_nan())];
    IsInf(a) [truth(a.is_infinite())] [] [truth(a.re.is_infinite() || a.im.is_infinite())];
    IsFinite(a) [truth(a.is_finite())] [] [truth(a.is_finite())];
    SignBit(a) [truth(a.is_sign_negative())] [truth(a < 0)] [];
    And(a, b)
        [truth(a != T::ZERO && b != T::ZERO)]
        [truth(a != 0 && b != 0)]
        [truth(a != T::ZERO && b != T::ZERO)];
    Or(a, b)
        [truth(a != T::ZERO || b != T::ZERO)]
        [truth(a != 0 || b != 0)]
        [truth(a != T::ZERO || b != T::ZERO)];
    Xor(a, b)
        [truth((a == T::ZERO) != (b == T::ZERO))]
        [truth((a == 0) != (b == 0))]
        [truth((a == T::ZERO) != (b == T::ZERO))];
    Not(a) [truth(a == T::ZERO)] [truth(a == 0)] [truth(a == T::ZERO)];
    BitNot(a) [] [!a] [];
    BitAnd(a, b) [] [a & b] [];
    BitOr(a, b) [] [a | b] [];
    BitXor(a, b) [] [a ^ b] [];
    ShiftLeft(a, b) [] [if (0..64).contains(&b) { a << b } else { 0 }] [];
    ShiftRight(a, b) [] [a >> (b as u64).min(63)] [];

    ToBFloat16(a) [a.cast::<bf16>().cast()] [] [];
    ToHalf(a) [a.cast::<f16>().cast()] [] [];
    Neg(a) [-a] [a.wrapping_neg()] [-a];
    Abs(a) [a.abs()] [a.wrapping_abs()] [a.norm().into()];
    Sign(a)
        [truth::<T>(a > T::ZERO) - truth(a < T::ZERO)]
        [a.signum()]
        [if a == T::ZERO { a } else { a / a.norm() }];
    Angle(a) [if a.is_nan() { a } else { T::of(PI) * truth(a < T::ZERO) }] [] [a.arg().into()];
    Exponent(a) [T::of(libm::frexp(a.cast()).1.into())] [] [];
    Mantissa(a) [in_f64(a, |it| libm::frexp(it).0)] [] [];
    Floor(a) [a.floor()] [a] [];
    Ceil(a) [a.ceil()] [a] [];
    Trunc(a) [a.trunc()] [a] [];
    Round(a) [in_f64(a, f64::round_ties_even)] [a] [];
    RoundFine(a, scale) [in_f64(a * scale, f64::round_ties_even) / scale] [] [];
    RoundCoarse(a, step) [in_f64(a / step, f64::round_ties_even) * step] [] [];
    Frac(a) [a - a.trunc()] [] [];
    NanToNum(a, nan, high, low)
        [if a.is_nan() { nan } else if !a.is_infinite() { a } else if a > T::ZERO { high } else { low }] []
        [];
    Reciprocal(a) [a.recip()] [] [a.finv()];
    Sqrt(a) [a.sqrt()] [] [a.sqrt()];
    Rsqrt(a) [a.sqrt().recip()] [] [a.sqrt().finv()];
    Exp(a) [a.exponential()] [] [a.exp()];
    Exp2(a) [a.exp2()] [] [a.exp2()];
    Expm1(a) [a.exponential_m1()] [] [complex_exp_m1(a)];
    Log(a) [a.logarithm()] [] [a.ln()];
    Log2(a) [a.log2()] [] [a.log2()];
    Log10(a) [a.log10()] [] [a.log10()];
    Log1p(a) [a.logarithm_1p()] [] [complex_ln_1p(a)];
    Sin(a) [a.sin()] [] [a.sin()];
    Cos(a) [a.cos()] [] [a.cos()];
    Tan(a) [a.tan()] [] [complex_tanh(a * T::I) * -T::I];
    Sinc(a)
        [if a == T::ZERO { T::ONE } else { (a * T::of(PI)).sin() / (a * T::of(PI)) }] []
        [if a == T::ZERO { T::ONE } else { (a * PI).sin() / (a * PI) }];
    Asin(a) [a.asin()] [] [complex_asin(a)];
    Acos(a) [a.acos()] [] [complex_acos(a)];
    Atan(a) [a.atan()] [] [times_i(complex_atanh(times_i(a, 1.0)), -1.0)];
    Sinh(a) [a.sinh()] [] [a.sinh()];
    Cosh(a) [a.cosh()] [] [a.cosh()];
    Tanh(a) [a.hyperbolic_tangent()] [] [complex_tanh(a)];
    Asinh(a) [in_f64(a, libm::asinh)] [] [times_i(complex_asin(times_i(a, 1.0)), -1.0)];
    Acosh(a) [in_f64(a, libm::acosh)] [] [times_i(complex_acos(a), 1f64.copysign(a.im))];
    Atanh(a) [in_f64(a, libm::atanh)] [] [complex_atanh(a)];
    Erf(a) [a.error_function()] [] [];
    Erfc(a) [in_f64(a, libm::erfc)] [] [];
    Erfinv(a) [in_f64(a, inverse_erf)] [] [];
    Logit(a, low, high) [logit(if a < low { low } else if a > high { high } else { a })] [] [];
    Lgamma(a) [in_f64(a, libm::lgamma)] [] [];

    Relu(a) [a.larger(T::ZERO)] [a.max(0)] [];
    Sigmoid(a) [a.sigmoid()] [] [(T::ONE + (-a).exp()).finv()];
    LogSigmoid(a) [a.smaller(T::ZERO) - (-a.abs()).exponential().logarithm_1p()] [] [];
    Silu(a) [a / (T::ONE + (-a).exponential())] [] [a.fdiv(T::ONE + (-a).exp())];
    Gelu(a) [a * T::of(0.5) * (T::ONE + (a * T::of(FRAC_1_SQRT_2)).error_function())] [] [];
    GeluTanh(a)
        [a * (T::of(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2) * (a + T::of(0.044715) * a * a * a)).sigmoid()] []
        [];
    Mish(a) [a * a.exponential().logarithm_1p().hyperbolic_tangent()] [] [];
    HardSigmoid(a) [hard_sigmoid(a)] [] [];
    HardSwish(a) [a * hard_sigmoid(a)] [] [];
    LeakyRelu(a, slope) [if a > T::ZERO { a } else { a * slope }] [] [];
    Elu(a, alpha, scale, inner)
        [if a > T::ZERO { a * scale } else { (a * inner).exponential_m1() * alpha * scale }] []
        [];
    Softplus(a, beta, limit)
        [if a * beta > limit { a } else { (a * beta).exponential().logarithm_1p() / beta }] []
        [];
    HardShrink(a, limit) [if a.abs() <= limit { T::ZERO } else { a }] [] [];
    SoftShrink(a, limit) [if a.abs() <= limit { T::ZERO } else { a - limit.copysign(a) }] [] [];
    Threshold(a, limit, value)
        [if a <= limit { value } else { a }]
        [if a <= limit { value } else { a }] [];
}
