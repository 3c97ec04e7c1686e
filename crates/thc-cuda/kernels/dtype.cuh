// The codes of `ScalarType`.
#pragma once

#include "device.cuh"

enum Dtype : u32 {
  U8 = 0, I8 = 1, I16 = 2, I32 = 3, I64 = 4, F16 = 5, F32 = 6, F64 = 7, C64 = 9, C128 = 10,
  BOOL = 11, BF16 = 15, F8E5M2 = 23, F8E4M3FN = 24, F8E5M2FNUZ = 25, F8E4M3FNUZ = 26,
  U16 = 27, U32 = 28, U64 = 29,
};
