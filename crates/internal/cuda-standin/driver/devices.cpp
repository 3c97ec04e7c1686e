// Start-up, devices, contexts, errors, and the controls that tests use.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "standin.h"

std::mutex driver_lock;
Counters counters;
thread_local int current_device = NO_DEVICE;

namespace {

constexpr Handle FIRST_CONTEXT = 0xc0de00;

bool initialized, is_active[DEVICES];
thread_local uint64_t calls_until_failure;
thread_local const char* failed_call;

bool exists(int device) { return device >= 0 && device < DEVICES; }

const char* name_of(Result result) {
#define NAME(code) \
  case code:       \
    return "CUDA_ERROR_" #code
  switch (result) {
    NAME(INVALID_VALUE);
    NAME(OUT_OF_MEMORY);
    NAME(NOT_INITIALIZED);
    NAME(INVALID_DEVICE);
    NAME(INVALID_CONTEXT);
    NAME(INVALID_PTX);
    NAME(INVALID_HANDLE);
    NAME(NOT_FOUND);
    NAME(NOT_READY);
    NAME(NOT_SUPPORTED);
    NAME(STREAM_CAPTURE_UNSUPPORTED);
    NAME(UNKNOWN);
    default:
      return "CUDA_SUCCESS";
  }
}

}  // namespace

void violation(const char* format, ...) {
  va_list values;
  va_start(values, format);
  fputs("CUDA stand-in: ", stderr);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  abort();
}

Result admit(const char* name) {
  if (calls_until_failure != 0 && --calls_until_failure == 0) {
    failed_call = name;
    return UNKNOWN;
  }
  return initialized || strcmp(name, "cuInit") == 0 ? SUCCESS : NOT_INITIALIZED;
}

int device_of_context(Handle context) {
  return context - FIRST_CONTEXT < DEVICES ? int(context - FIRST_CONTEXT) : NO_DEVICE;
}

EXPORT Counters standin_counters() {
  std::lock_guard<std::mutex> held(driver_lock);
  return counters;
}

EXPORT uint64_t standin_fail_call(uint64_t nth) { return std::exchange(calls_until_failure, nth); }

EXPORT const char* standin_failed_call() { return failed_call; }

EXPORT Result cuGetErrorName(Result result, const char** name) {
  *name = name_of(result);
  return SUCCESS;
}

EXPORT Result cuGetErrorString(Result, const char** text) {
  *text = "reported by the stand-in driver";
  return SUCCESS;
}

EXPORT Result cuInit(unsigned flags) {
  ENTER();
  if (flags != 0) return INVALID_VALUE;
  initialized = true;
  return SUCCESS;
}

EXPORT Result cuDriverGetVersion(int* version) {
  ENTER();
  *version = 11080;
  return SUCCESS;
}

EXPORT Result cuDeviceGetCount(int* count) {
  ENTER();
  *count = DEVICES;
  return SUCCESS;
}

EXPORT Result cuDeviceGet(int* device, int ordinal) {
  ENTER();
  if (!exists(ordinal)) return INVALID_DEVICE;
  *device = ordinal;
  return SUCCESS;
}

EXPORT Result cuDeviceGetName(char* name, int length, int device) {
  ENTER();
  if (!exists(device)) return INVALID_DEVICE;
  snprintf(name, length, "stand-in (not a GPU)");
  return SUCCESS;
}

// It has no optional feature, such as memory pools.
EXPORT Result cuDeviceGetAttribute(int* value, int, int device) {
  ENTER();
  if (!exists(device)) return INVALID_DEVICE;
  *value = 0;
  return SUCCESS;
}

EXPORT Result cuDeviceCanAccessPeer(int* can, int device, int peer) {
  ENTER();
  if (!exists(device) || !exists(peer)) return INVALID_DEVICE;
  *can = device != peer;
  return SUCCESS;
}

// Kernels are still held to their own device, since not every machine has peer access.
EXPORT Result cuCtxEnablePeerAccess(Handle peer, unsigned flags) {
  ENTER_CONTEXT();
  int device = device_of_context(peer);
  if (device == NO_DEVICE || device == current_device) return INVALID_CONTEXT;
  return flags == 0 ? SUCCESS : INVALID_VALUE;
}

EXPORT Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
  ENTER();
  if (!exists(device)) return INVALID_DEVICE;
  *context = FIRST_CONTEXT + device;
  counters.contexts += !std::exchange(is_active[device], true);
  return SUCCESS;
}

EXPORT Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  ENTER();
  if (!exists(device)) return INVALID_DEVICE;
  *flags = 0;
  *active = is_active[device];
  return SUCCESS;
}

EXPORT Result cuDevicePrimaryCtxRelease_v2(int device) {
  ENTER();
  return exists(device) ? SUCCESS : INVALID_DEVICE;
}

EXPORT Result cuCtxGetCurrent(Handle* context) {
  ENTER();
  *context = current_device == NO_DEVICE ? 0 : FIRST_CONTEXT + current_device;
  return SUCCESS;
}

EXPORT Result cuCtxSetCurrent(Handle context) {
  ENTER();
  if (context != 0 && device_of_context(context) == NO_DEVICE) return INVALID_CONTEXT;
  current_device = device_of_context(context);
  return SUCCESS;
}
