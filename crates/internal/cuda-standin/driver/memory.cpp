// Device and pinned memory, and the copies between them.
#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <cstring>
#include <map>
#include <utility>

#include "standin.h"

namespace {

constexpr int PINNED = DEVICES;
constexpr size_t CAPACITY = size_t(16) << 30;
constexpr size_t SPARSE_ABOVE = size_t(256) << 20;
constexpr size_t ALIGNMENT = 256;

struct Allocation {
  size_t size;
  char* bytes;
  // A device, or `PINNED`.
  int place;
};

auto& allocations = *new std::map<Address, Allocation>;
size_t used[DEVICES + 1];
// No host pointer is this large, so the host faults if it follows a device pointer.
Address next_address = Address(0xde) << 48;

const std::pair<const Address, Allocation>* find(Address address, size_t bytes, int place) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  auto& found = *--after;
  size_t offset = address - found.first, size = found.second.size;
  return found.second.place == place && offset < size && bytes <= size - offset ? &found : nullptr;
}

char* resolve(Address address, size_t bytes, int place) {
  Region region = region_holding(address, bytes, place);
  return region.bytes + (address - region.start);
}

Result allocate(Address* address, size_t size, int place) {
  if (size == 0) return INVALID_VALUE;
  if (size > CAPACITY - used[place]) return OUT_OF_MEMORY;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (bytes == MAP_FAILED) return OUT_OF_MEMORY;
  if (size <= SPARSE_ABOVE) memset(bytes, POISON, size);
  *address = place == PINNED ? Address(bytes) : next_address;
  // The gap keeps an overrun from landing in the next allocation.
  next_address += (size / ALIGNMENT + 4097) * ALIGNMENT;
  allocations[*address] = Allocation{size, static_cast<char*>(bytes), place};
  used[place] += size;
  ++counters.live_objects;
  ++counters.allocations;
  return SUCCESS;
}

// Runs no queued work first: what still needs the memory is a violation when it does run.
Result release(Address address, int place) {
  auto found = allocations.find(address);
  if (found == allocations.end() || found->second.place != place) return INVALID_VALUE;
  munmap(found->second.bytes, found->second.size);
  used[place] -= found->second.size;
  allocations.erase(found);
  --counters.live_objects;
  return SUCCESS;
}

Result copy(Address dst, int to, Address src, int from, size_t size, Handle stream) {
  if (!find(dst, size, to) || !find(src, size, from)) return INVALID_VALUE;
  if (dst < src + size && src < dst + size) violation("a copy's two sides overlap");
  return enqueue(stream, [=] { memcpy(resolve(dst, size, to), resolve(src, size, from), size); });
}

// Keeps a large mapping sparse.
void set_bytes(char* bytes, int value, size_t size) {
  if (value == 0 && size > SPARSE_ABOVE) {
    size_t page = sysconf(_SC_PAGESIZE);
    size_t head = -Address(bytes) % page, whole = (size - head) / page * page;
    memset(bytes, 0, head);
    madvise(bytes + head, whole, MADV_DONTNEED);
    bytes += head + whole;
    size -= head + whole;
  }
  memset(bytes, value, size);
}

}  // namespace

Region region_holding(Address address, size_t bytes, int device) {
  auto* found = find(address, bytes, device);
  if (!found) {
    violation("%zu bytes at %#" PRIx64 " are in no live allocation of %s %d", bytes, address,
              device == PINNED ? "the host, place" : "device", device);
  }
  return Region{found->first, found->first + found->second.size, found->second.bytes};
}

Region region_in_reach(Address address, size_t bytes, int device) {
  return region_holding(address, bytes, find(address, bytes, PINNED) ? PINNED : device);
}

Address add_table(const std::vector<char>& bytes) {
  Address address = std::exchange(next_address, next_address + (bytes.size() / ALIGNMENT + 4097) * ALIGNMENT);
  allocations[address] = Allocation{bytes.size(), (new std::vector<char>(bytes))->data(), current_device};
  return address;
}

EXPORT Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  ENTER_CONTEXT();
  *free = CAPACITY - used[current_device];
  *total = CAPACITY;
  return SUCCESS;
}

EXPORT Result cuMemAlloc_v2(Address* address, size_t size) {
  ENTER_CONTEXT();
  return allocate(address, size, current_device);
}

EXPORT Result cuMemFree_v2(Address address) {
  ENTER_CONTEXT();
  return release(address, current_device);
}

EXPORT Result cuMemHostAlloc(Address* address, size_t size, unsigned) {
  ENTER_CONTEXT();
  return allocate(address, size, PINNED);
}

EXPORT Result cuMemFreeHost(Address address) {
  ENTER_CONTEXT();
  return release(address, PINNED);
}

EXPORT Result cuMemHostRegister_v2(char* bytes, size_t size, unsigned) {
  ENTER_CONTEXT();
  if (!allocations.emplace(Address(bytes), Allocation{size, bytes, PINNED}).second) {
    return INVALID_VALUE;
  }
  ++counters.live_objects;
  return SUCCESS;
}

EXPORT Result cuMemHostUnregister(Address address) {
  ENTER_CONTEXT();
  if (allocations.erase(address) == 0) return INVALID_VALUE;
  --counters.live_objects;
  return SUCCESS;
}

EXPORT Result cuMemsetD8Async(Address dst, unsigned char value, size_t size, Handle stream) {
  ENTER_CONTEXT();
  int device = current_device;
  if (!find(dst, size, device)) return INVALID_VALUE;
  return enqueue(stream, [=] { set_bytes(resolve(dst, size, device), value, size); });
}

// As on a real driver, pageable memory is read before the call returns.
EXPORT Result cuMemcpyHtoDAsync_v2(Address dst, const char* src, size_t size, Handle stream) {
  ENTER_CONTEXT();
  int device = current_device;
  if (find(Address(src), 1, PINNED)) return copy(dst, device, Address(src), PINNED, size, stream);
  if (!find(dst, size, device)) return INVALID_VALUE;
  return enqueue(stream, [=, staged = std::vector<char>(src, src + size)] {
    memcpy(resolve(dst, size, device), staged.data(), size);
  });
}

// As on a real driver, pageable memory is written before the call returns.
EXPORT Result cuMemcpyDtoHAsync_v2(char* dst, Address src, size_t size, Handle stream) {
  ENTER_CONTEXT();
  int device = current_device;
  if (find(Address(dst), 1, PINNED)) return copy(Address(dst), PINNED, src, device, size, stream);
  if (!find(src, size, device)) return INVALID_VALUE;
  TRY(finish(stream));
  memcpy(dst, resolve(src, size, device), size);
  return SUCCESS;
}

EXPORT Result cuMemcpyDtoDAsync_v2(Address dst, Address src, size_t size, Handle stream) {
  ENTER_CONTEXT();
  return copy(dst, current_device, src, current_device, size, stream);
}

EXPORT Result cuMemcpyPeerAsync(Address dst, Handle dst_context, Address src, Handle src_context,
                                size_t size, Handle stream) {
  ENTER_CONTEXT();
  int to = device_of_context(dst_context), from = device_of_context(src_context);
  if (to == NO_DEVICE || from == NO_DEVICE) return INVALID_CONTEXT;
  return copy(dst, to, src, from, size, stream);
}
