// What a kernel that is compiled for the host needs from the stand-in.
#pragma once

#include <vector>

#include "standin.h"

struct Dim3 {
  unsigned x, y, z;
};

extern Dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();

// The host's view of an access by the running kernel.
char* checked_access(Address address, size_t bytes, size_t alignment);

struct Kernel {
  std::vector<size_t> parameter_sizes;
  // Runs one thread, given a pointer to each parameter.
  void (*run)(void* const* parameters);
};

bool add_kernel(const char* name, Kernel kernel);
