// The formulas of pointwise functions that are too long for their rows.
#pragma once

#include "lanes.cuh"

constexpr double PI = 3.141592653589793, LN_2 = 0.6931471805599453;

template <class T>
DEVICE T sigmoid(T a) { return 1 / (1 + exp(-a)); }

template <class T>
DEVICE T hard_sigmoid(T a) { return smaller(larger(a + 3, T(0)), T(6)) / 6; }

template <class T>
DEVICE T logit(T share) { return log(share / (1 - share)); }

template <class T>
DEVICE T log_add_exp(T a, T b) {
  return fabs(a) == INFINITE && a == b ? a : larger(a, b) + log1p(exp(-fabs(a - b)));
}

// Turns the rest of a truncating division into one with the divisor's sign.
template <class T>
DEVICE T signed_like(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

// As Python divides.
template <class T>
DEVICE T floor_div(T a, T b) {
  T rest = fmod(a, b), quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  return b == 0 ? a / b : quotient == 0 ? copysign(T(0), a / b) : round(quotient);
}

// A divisor of zero gives zero, and is for the operator to refuse.
DEVICE i64 quotient(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? -u64(a) : a / b; }

DEVICE i64 rest(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }

DEVICE u64 magnitude(i64 a) { return a < 0 ? -u64(a) : a; }

DEVICE i64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0 && magnitude(base) != 1) return 0;
  u64 result = 1, power = base;
  for (u64 left = magnitude(exponent); left > 0; left /= 2, power *= power) {
    if (left % 2 == 1) result *= power;
  }
  return result;
}

DEVICE i64 common_divisor(i64 a, i64 b) {
  u64 x = magnitude(a), y = magnitude(b);
  while (y != 0) {
    u64 next = x % y;
    x = y, y = next;
  }
  return x;
}
