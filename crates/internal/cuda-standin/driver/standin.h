// What the parts of the stand-in share. One lock covers all of its state, and queued work runs on
// the thread that waits for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

// The values of `CUresult` that the stand-in gives.
enum Result : int {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NOT_INITIALIZED = 3,
  INVALID_DEVICE = 101,
  INVALID_CONTEXT = 201,
  INVALID_PTX = 218,
  INVALID_HANDLE = 400,
  NOT_FOUND = 500,
  NOT_READY = 600,
  NOT_SUPPORTED = 801,
  STREAM_CAPTURE_UNSUPPORTED = 900,
  UNKNOWN = 999,
};

using Address = uint64_t;
using Handle = uintptr_t;

constexpr int DEVICES = 2;
constexpr int NO_DEVICE = -1;
// Each byte of memory and of registers that nobody has written.
constexpr int POISON = 0xa5;

struct Counters {
  uint64_t live_objects, allocations, launches, host_waits, contexts, products, replays;
};

// Device memory `[start, end)`, and where the host keeps it.
struct Region {
  Address start, end;
  char* bytes;
};

// The stand-in for cuBLASLt is a library of its own, and uses these.
#pragma GCC visibility push(default)
extern std::mutex driver_lock;
extern Counters counters;
// The device of this thread's current context.
extern thread_local int current_device;

// Ends the process over something that a real device would get wrong or crash on.
[[noreturn]] void violation(const char* format, ...) __attribute__((format(printf, 1, 2)));
// Whether the call of this name may go ahead.
Result admit(const char* name);
int device_of_context(Handle context);
// The allocation on `device` that holds all of the given bytes. There must be one.
Region region_holding(Address address, size_t bytes, int device);
// Like that, and pinned memory too, which a kernel reaches at the host's address.
Region region_in_reach(Address address, size_t bytes, int device);
// Puts a module's table on the current device, for good.
Address add_table(const std::vector<char>& bytes);
// Queues `work` on a stream of the current context.
Result enqueue(Handle stream, std::function<void()> work);
// Runs all that is queued on a stream of the current context.
Result finish(Handle stream);
#pragma GCC visibility pop

#define EXPORT extern "C" __attribute__((visibility("default")))
#define TRY(call) \
  if (Result failure = (call)) return failure
#define ENTER()                                  \
  std::lock_guard<std::mutex> held(driver_lock); \
  TRY(admit(__func__))
#define ENTER_CONTEXT() \
  ENTER();              \
  if (current_device == NO_DEVICE) return INVALID_CONTEXT
