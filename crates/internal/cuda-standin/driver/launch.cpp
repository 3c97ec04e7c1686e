// Modules and launches. A block's threads are coroutines, so that `__syncthreads` works.
#include "launch.h"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <map>
#include <string>

Dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned MAX_THREADS = 1024, MAX_GRID_X = 0x7fffffff, MAX_GRID_YZ = 65535;
constexpr size_t MAX_PARAMETER_BYTES = 4096, STACK_BYTES = 64 << 10;

struct Module {
  int device;
  std::string ptx;
};

struct Function {
  int device;
  const Kernel* kernel;
};

struct Coroutine {
  jmp_buf resume_point;
  bool created, at_barrier;
};

std::map<std::string, Kernel>& kernels() {
  static auto& kernels = *new std::map<std::string, Kernel>;
  return kernels;
}

Function running;
void* const* running_parameters;
Region recent_regions[4];
Coroutine coroutines[MAX_THREADS];
Coroutine* running_coroutine;
jmp_buf scheduler;

// `swapcontext` makes a system call each time, so a context only starts a coroutine.
void yield() {
  if (!_setjmp(running_coroutine->resume_point)) _longjmp(scheduler, 1);
}

void coroutine_body() {
  for (;;) {
    running.kernel->run(running_parameters);
    running_coroutine->at_barrier = false;
    yield();
  }
}

void select_thread(unsigned thread) {
  threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
               thread / blockDim.x / blockDim.y};
}

// Runs a thread to its next barrier or its end, and says whether that was a barrier.
bool advance(unsigned thread) {
  select_thread(thread);
  running_coroutine = &coroutines[thread];
  if (!_setjmp(scheduler)) {
    if (running_coroutine->created) _longjmp(running_coroutine->resume_point, 1);
    running_coroutine->created = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, coroutine_body, 0);
    setcontext(&context);
  }
  return running_coroutine->at_barrier;
}

void run_block(unsigned threads) {
  bool barrier = advance(0);
  if (!barrier) {
    running_coroutine = nullptr;
    for (unsigned thread = 1; thread < threads; ++thread) {
      select_thread(thread);
      running.kernel->run(running_parameters);
    }
    return;
  }
  for (;; barrier = advance(0)) {
    for (unsigned thread = 1; thread < threads; ++thread) {
      if (advance(thread) != barrier) violation("only some threads of a block reach a barrier");
    }
    if (!barrier) return;
  }
}

void run_grid(Function function, Dim3 grid, Dim3 block, void* const* parameters) {
  running = function;
  running_parameters = parameters;
  gridDim = grid;
  blockDim = block;
  std::fill(std::begin(recent_regions), std::end(recent_regions), Region{});
  // Backwards, so that a kernel that counts on the order of its blocks goes wrong.
  for (blockIdx.z = grid.z; blockIdx.z--;)
    for (blockIdx.y = grid.y; blockIdx.y--;)
      for (blockIdx.x = grid.x; blockIdx.x--;) run_block(block.x * block.y * block.z);
}

// The size of each parameter of the entry whose list starts at `position`. One is written as
// `.param .u64 name` or as `.param .align 8 .b8 name[24]`.
std::vector<size_t> parameter_sizes(const std::string& ptx, size_t position) {
  std::string list = ptx.substr(position, ptx.find(')', position) - position);
  std::vector<size_t> sizes;
  for (size_t at = 0; (at = list.find(".param .", at)) != std::string::npos; ++at) {
    bool array = list[at + 8] == 'a';
    sizes.push_back(array ? atoi(&list[list.find('[', at) + 1]) : atoi(&list[at + 9]) / 8);
  }
  return sizes;
}

}  // namespace

bool add_kernel(const char* name, Kernel kernel) { return kernels().emplace(name, kernel).second; }

void __syncthreads() {
  if (!running_coroutine) violation("only some threads of a block reach a barrier");
  running_coroutine->at_barrier = true;
  yield();
}

char* checked_access(Address address, size_t bytes, size_t alignment) {
  if (address & (alignment - 1)) {
    violation("%zu bytes at %#" PRIx64 " are misaligned", bytes, address);
  }
  for (const Region& region : recent_regions) {
    if (address >= region.start && address + bytes <= region.end) {
      return region.bytes + (address - region.start);
    }
  }
  std::copy_backward(recent_regions, std::end(recent_regions) - 1, std::end(recent_regions));
  recent_regions[0] = region_holding(address, bytes, running.device);
  return checked_access(address, bytes, alignment);
}

EXPORT Result cuModuleLoadData(Module** module, const char* ptx) {
  ENTER_CONTEXT();
  std::string text = ptx;
  if (text.find(".version") == std::string::npos) return INVALID_PTX;
  *module = new Module{current_device, std::move(text)};
  return SUCCESS;
}

EXPORT Result cuModuleUnload(Module* module) {
  ENTER_CONTEXT();
  delete module;
  return SUCCESS;
}

// The PTX is not run, but it must have the entry, with the parameters of the host's build.
EXPORT Result cuModuleGetFunction(Function** function, const Module* module, const char* name) {
  ENTER_CONTEXT();
  size_t entry = module->ptx.find(std::string(".entry ") + name + "(");
  auto kernel = kernels().find(name);
  if (entry == std::string::npos || kernel == kernels().end()) return NOT_FOUND;
  if (parameter_sizes(module->ptx, entry) != kernel->second.parameter_sizes) {
    violation("the PTX of %s is stale; run `cargo xtask ptx`", name);
  }
  *function = new Function{module->device, &kernel->second};
  return SUCCESS;
}

EXPORT Result cuLaunchKernel(const Function* function, unsigned grid_x, unsigned grid_y,
                             unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned shared_bytes, Handle stream, char** parameters,
                             void** extra) {
  ENTER_CONTEXT();
  if (function->device != current_device) return INVALID_HANDLE;
  if (shared_bytes != 0 || extra) return NOT_SUPPORTED;
  if (grid_x - 1 >= MAX_GRID_X || grid_y - 1 >= MAX_GRID_YZ || grid_z - 1 >= MAX_GRID_YZ ||
      uint64_t(block_x) * block_y * block_z - 1 >= MAX_THREADS) {
    return INVALID_VALUE;
  }
  std::vector<std::vector<char>> values;
  size_t total = 0;
  for (size_t size : function->kernel->parameter_sizes) {
    values.emplace_back(*parameters, *parameters + size);
    ++parameters;
    total += size;
  }
  if (total > MAX_PARAMETER_BYTES) return INVALID_VALUE;
  ++counters.launches;
  return enqueue(stream, [=, function = *function]() mutable {
    std::vector<void*> pointers;
    for (auto& value : values) pointers.push_back(value.data());
    run_grid(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, pointers.data());
  });
}
