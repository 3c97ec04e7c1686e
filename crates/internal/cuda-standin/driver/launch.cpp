// Modules and launches. A thread runs alone up to a barrier or a shuffle, so a missing one gives
// a wrong answer.
#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "ptx.h"

namespace {

constexpr unsigned WARP = 32, MAX_THREADS = 1024, MAX_GRID_X = 0x7fffffff, MAX_GRID_YZ = 65535;
constexpr size_t MAX_PARAMETER_BYTES = 4096, MAX_SHARED_BYTES = 48 << 10, FINISHED = ~size_t(0);

struct Dim3 {
  unsigned x, y, z;
};

struct Module {
  int device;
  std::string ptx;
};

struct Kernel {
  int device;
  std::unique_ptr<Function> function;
};

int running_device;
Region recent_regions[4];

void call(Function& caller, const Call& call);

// Runs a thread from `start` to its end, a barrier or a shuffle, and gives where it is to go on.
size_t advance(Function& function, Word* slots, size_t start) {
  for (const Instruction *first = function.code.data(), *next = first + start;;) {
    const Instruction& it = *next++;
    if ((slots[it.guard] & 1) != it.expected) continue;
    if (it.flow == Instruction::NEXT) it.step(it, slots, function);
    else if (it.flow == Instruction::BRANCH) next = first + it.number;
    else if (it.flow == Instruction::CALL) call(function, function.calls[it.number]);
    else return it.flow == Instruction::RETURN ? FINISHED : next - first;
  }
}

void pass(Function& to, const std::vector<Parameter>& places, const Function& from,
          const std::vector<Parameter>& values) {
  for (size_t at = 0; at < values.size(); ++at) {
    memcpy(&to.parameters[places.at(at).offset], &from.parameters[values[at].offset], places[at].size);
  }
}

void call(Function& caller, const Call& call) {
  Function& callee = *call.callee;
  pass(callee, callee.arguments, caller, call.arguments);
  advance(callee, callee.slots.data(), 0);
  pass(caller, call.results, callee, callee.results);
}

void set(Word* slots, Dim3 value) { slots[0] = value.x, slots[1] = value.y, slots[2] = value.z; }

// Its operands are the result, a predicate, the value, the distance, a bound and the members.
void shuffle(const Instruction& it, std::vector<Word>* files, unsigned lanes) {
  auto operand = [&](unsigned lane, int which) -> Word& { return files[lane][it.operands[which]]; };
  uint32_t values[WARP];
  for (unsigned lane = 0; lane < WARP; ++lane) {
    bool is_whole = lanes == WARP && it.count == 6 && operand(lane, 4) == WARP - 1;
    if (!is_whole || uint32_t(operand(lane, 5)) != ~0u) violation("a shuffle is not of a whole warp");
    values[lane] = operand(lane ^ (operand(lane, 3) % WARP), 2);
  }
  for (unsigned lane = 0; lane < WARP; ++lane) operand(lane, 0) = values[lane], operand(lane, 1) = 1;
}

void run_grid(const Kernel& kernel, Dim3 grid, Dim3 block, size_t shared_bytes,
              const std::vector<char>& parameters) {
  Function& function = *kernel.function;
  running_device = kernel.device;
  std::fill(std::begin(recent_regions), std::end(recent_regions), Region{});
  function.parameters = parameters;
  set(&function.slots[NTID], block);
  set(&function.slots[NCTAID], grid);
  unsigned threads = block.x * block.y * block.z;
  // Without a barrier, each thread ends before the next starts, and they can share a file.
  std::vector<std::vector<Word>> files(function.has_barrier ? threads : 1, function.slots);

  function.shared.resize(function.static_shared + shared_bytes);

  // Runs a warp from `start` to its end or a barrier.
  auto run_warp = [&](Dim3 index, unsigned first, size_t start) {
    for (size_t stop = 0;; start = stop) {
      for (unsigned thread = first; thread < std::min(threads, first + WARP); ++thread) {
        Word* slots = files[function.has_barrier ? thread : 0].data();
        set(slots + TID, {thread % block.x, thread / block.x % block.y, thread / block.x / block.y});
        set(slots + CTAID, index);
        size_t reached = advance(function, slots, start);
        if (thread > first && reached != stop) violation("only some threads of a warp meet");
        stop = reached;
      }
      if (stop == FINISHED || function.code[stop - 1].flow == Instruction::BARRIER) return stop;
      shuffle(function.code[stop - 1], &files[first], std::min(WARP, threads - first));
    }
  };
  auto run_block = [&](Dim3 index) {
    std::fill(function.shared.begin(), function.shared.end(), POISON);
    for (size_t start = 0, stop = 0; start != FINISHED; start = stop) {
      for (unsigned first = 0; first < threads; first += WARP) {
        size_t reached = run_warp(index, first, start);
        if (first > 0 && reached != stop) violation("only some warps of a block reach a barrier");
        stop = reached;
      }
    }
  };
  // Backwards, so that a kernel that counts on the order of its blocks goes wrong.
  for (unsigned z = grid.z; z--;)
    for (unsigned y = grid.y; y--;)
      for (unsigned x = grid.x; x--;) run_block({x, y, z});
}

}  // namespace

char* global_access(Address address, size_t bytes) {
  if (address & (bytes - 1)) violation("%zu bytes at %#" PRIx64 " are misaligned", bytes, address);
  for (const Region& region : recent_regions) {
    if (address >= region.start && address < region.end && bytes <= region.end - address) {
      return region.bytes + (address - region.start);
    }
  }
  std::copy_backward(recent_regions, std::end(recent_regions) - 1, std::end(recent_regions));
  recent_regions[0] = region_in_reach(address, bytes, running_device);
  return global_access(address, bytes);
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

EXPORT Result cuModuleGetFunction(Kernel** kernel, const Module* module, const char* name) {
  ENTER_CONTEXT();
  auto function = decode(module->ptx, name);
  if (!function) return NOT_FOUND;
  *kernel = new Kernel{module->device, std::move(function)};
  return SUCCESS;
}

EXPORT Result cuLaunchKernel(const Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned shared_bytes, Handle stream, char** arguments, void** extra) {
  ENTER_CONTEXT();
  if (kernel->device != current_device) return INVALID_HANDLE;
  if (extra) return NOT_SUPPORTED;
  if (kernel->function->static_shared + shared_bytes > MAX_SHARED_BYTES) return INVALID_VALUE;
  if (grid_x - 1 >= MAX_GRID_X || grid_y - 1 >= MAX_GRID_YZ || grid_z - 1 >= MAX_GRID_YZ ||
      uint64_t(block_x) * block_y * block_z - 1 >= MAX_THREADS) {
    return INVALID_VALUE;
  }
  std::vector<char> parameters(kernel->function->parameters.size());
  for (auto [offset, size] : kernel->function->arguments) {
    if (offset + size > MAX_PARAMETER_BYTES) return INVALID_VALUE;
    memcpy(&parameters[offset], *arguments++, size);
  }
  ++counters.launches;
  return enqueue(stream, [=] {
    run_grid(*kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters);
  });
}
