// A stand-in for cuBLASLt. It ends the process over any argument that NVIDIA's reference forbids or
// leaves undefined, and multiplies on the host. Its algorithms are as demanding as they are allowed
// to be: they need the alignment that the caller claimed, and a workspace.
#include <algorithm>
#include <cstring>

#include "half.h"
#include "standin.h"

namespace {

enum Status : int { DONE = 0, EXECUTION_FAILED = 13, UNSUPPORTED = 15 };
enum Type : int { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum Compute : int { IN_F32 = 68, IN_F64 = 70, IN_TF32 = 77 };
constexpr uint32_t PLAIN = 1, WITH_BIAS = 4, WORKSPACE_ALIGNMENT = 256;

struct Library {
  int device;
};

struct Operation {
  int compute, scale;
  int32_t transposes[2] = {};
  uint32_t epilogue = PLAIN;
  Address bias = 0;
};

// Column-major.
struct Layout {
  int type;
  uint64_t rows, columns;
  int64_t leading, stride = 0;
  int32_t count = 1;

  size_t item() const { return type == F64 ? 8 : type == F32 ? 4 : 2; }
  size_t bytes() const { return ((count - 1) * stride + (columns - 1) * leading + rows) * item(); }
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = 7, alignments[4] = {256, 256, 256, 256};
};

struct Algorithm {
  uint64_t workspace, alignments[4], bias_alignment, epilogue, spare;
};

struct Heuristic {
  Algorithm algorithm;
  size_t workspace;
  int state;
  float waves;
  int reserved[4];
};

void require(bool holds, const char* rule) {
  if (!holds) violation("cuBLASLt needs %s", rule);
}

template <class T>
Status set(T& attribute, const void* value, size_t size) {
  require(size == sizeof(T), "an attribute to have the size of its type");
  memcpy(&attribute, value, size);
  return DONE;
}

void check(const Library& library, const Operation& operation, const Layout* const (&layouts)[4]) {
  auto [a, b, c, d] = layouts;
  require(library.device == current_device, "the context in which its handle was made");
  for (const Layout* it : layouts) {
    require(it->type == d->type && it->count == d->count, "one type and one batch for all matrices");
    require(it->rows > 0 && it->columns > 0 && it->count > 0 && it->stride >= 0, "positive sizes");
    require(it->leading >= int64_t(it->rows), "a leading dimension of at least the rows");
    require(std::max<uint64_t>(it->leading, it->columns) <= INT32_MAX, "sizes that fit 32 bits");
  }
  int type = d->type, compute = operation.compute;
  require(type == F64 ? compute == IN_F64 && operation.scale == F64
                      : (compute == IN_F32 || (compute == IN_TF32 && type == F32)) && operation.scale == F32,
          "a compute type and a scale type from its table");
  auto [a_turned, b_turned] = operation.transposes;
  require((a_turned | b_turned) >> 1 == 0, "operations for real matrices");
  require((a_turned ? a->columns : a->rows) == d->rows && (b_turned ? b->rows : b->columns) == d->columns &&
              (a_turned ? a->rows : a->columns) == (b_turned ? b->columns : b->rows) &&
              c->rows == d->rows && c->columns == d->columns,
          "sizes that make a product");
  require(d->count == 1 || d->stride >= d->leading * int64_t(d->columns), "results that do not overlap");
  require(operation.epilogue == PLAIN || (operation.epilogue == WITH_BIAS && operation.bias), "a bias for its epilogue");
}

template <class T>
T element(const char* bytes, int type, size_t at) {
  if (type == F64 || type == F32) return reinterpret_cast<const T*>(bytes)[at];
  uint16_t bits = reinterpret_cast<const uint16_t*>(bytes)[at];
  if (type == F16) return half_value(bits);
  float value;
  return memcpy(&value, &static_cast<const uint32_t&>(uint32_t(bits) << 16), 4), value;
}

template <class T>
void put(char* bytes, int type, size_t at, T value) {
  if (type == F64 || type == F32) return void(reinterpret_cast<T*>(bytes)[at] = value);
  uint32_t bits;
  memcpy(&bits, &value, 4);
  uint16_t brain = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  reinterpret_cast<uint16_t*>(bytes)[at] = type == F16 ? round_to_half(value) : brain;
}

char* on_host(Address address, size_t bytes, int device) {
  Region region = region_holding(address, bytes, device);
  return region.bytes + (address - region.start);
}

struct Product {
  int device;
  Operation operation;
  Layout layouts[4];
  Address addresses[4];
  double alpha, beta;

  template <class T>
  void run() const {
    const Layout& d = layouts[3];
    char* data[4];
    for (int it = 0; it < 4; ++it) data[it] = on_host(addresses[it], layouts[it].bytes(), device);
    char* bias = operation.epilogue == WITH_BIAS ? on_host(operation.bias, d.rows * d.item(), device) : nullptr;
    size_t depth = operation.transposes[0] ? layouts[0].rows : layouts[0].columns;
    std::vector<T> left(d.rows * depth), sums(d.rows);
    for (int32_t batch = 0; batch < d.count; ++batch) {
      auto at = [&](int which, size_t row, size_t column) {
        if (which < 2 && operation.transposes[which]) std::swap(row, column);
        T value = element<T>(data[which], d.type, batch * layouts[which].stride + column * layouts[which].leading + row);
        // TF32 keeps ten bits of a factor's fraction.
        if (which < 2 && operation.compute == IN_TF32) *reinterpret_cast<uint32_t*>(&value) &= ~0x1fffu;
        return value;
      };
      for (size_t step = 0; step < depth; ++step)
        for (size_t row = 0; row < d.rows; ++row) left[step * d.rows + row] = at(0, row, step);
      for (size_t column = 0; column < d.columns; ++column) {
        std::fill(sums.begin(), sums.end(), 0);
        for (size_t step = 0; step < depth; ++step) {
          T factor = at(1, step, column), *__restrict to = sums.data(), *__restrict from = &left[step * d.rows];
          for (size_t row = 0, rows = d.rows; row < rows; ++row) to[row] += from[row] * factor;
        }
        for (size_t row = 0; row < d.rows; ++row) {
          T sum = T(alpha) * sums[row] + (beta == 0 ? 0 : T(beta) * at(2, row, column));
          put<T>(data[3], d.type, batch * d.stride + column * d.leading + row, bias ? sum + element<T>(bias, d.type, row) : sum);
        }
      }
    }
  }
};

}  // namespace

#define ENTER_LIBRARY()                          \
  std::lock_guard<std::mutex> held(driver_lock); \
  if (admit(__func__)) return EXECUTION_FAILED

EXPORT Status cublasLtCreate(Library** library) {
  ENTER_LIBRARY();
  require(current_device != NO_DEVICE, "a context, or else it starts device 0");
  *library = new Library{current_device};
  return DONE;
}

EXPORT Status cublasLtMatmulDescCreate(Operation** operation, int compute, int scale) {
  ENTER_LIBRARY();
  *operation = new Operation{compute, scale};
  return DONE;
}

EXPORT Status cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns, int64_t leading) {
  ENTER_LIBRARY();
  require(type == F32 || type == F64 || type == F16 || type == BF16, "a type of float");
  *layout = new Layout{type, rows, columns, leading};
  return DONE;
}

EXPORT Status cublasLtMatmulPreferenceCreate(Preference** preference) {
  ENTER_LIBRARY();
  *preference = new Preference;
  return DONE;
}

EXPORT Status cublasLtMatmulDescDestroy(Operation* operation) { return delete operation, DONE; }
EXPORT Status cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, DONE; }
EXPORT Status cublasLtMatmulPreferenceDestroy(Preference* preference) { return delete preference, DONE; }

EXPORT Status cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value, size_t size) {
  ENTER_LIBRARY();
  if (attribute == 3 || attribute == 4) return set(operation->transposes[attribute - 3], value, size);
  if (attribute == 7) return set(operation->epilogue, value, size);
  require(attribute == 8, "an attribute of an operation");
  return set(operation->bias, value, size);
}

EXPORT Status cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t size) {
  ENTER_LIBRARY();
  require(attribute == 5 || attribute == 6, "an attribute of a layout");
  return attribute == 5 ? set(layout->count, value, size) : set(layout->stride, value, size);
}

EXPORT Status cublasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute, const void* value, size_t size) {
  ENTER_LIBRARY();
  if (attribute == 1) return set(preference->workspace, value, size);
  if (attribute == 3) return set(preference->reductions, value, size);
  require(attribute >= 5 && attribute <= 8, "an attribute of a preference");
  return set(preference->alignments[attribute - 5], value, size);
}

EXPORT Status cublasLtMatmulAlgoGetHeuristic(const Library* library, const Operation* operation, const Layout* a,
                                             const Layout* b, const Layout* c, const Layout* d,
                                             const Preference* preference, int wanted, Heuristic* results, int* count) {
  ENTER_LIBRARY();
  check(*library, *operation, {a, b, c, d});
  require(wanted > 0, "room for a result");
  // Real versions have had no algorithm for some epilogues, so a caller must cope with that.
  if (operation->epilogue != PLAIN && d->rows % 3 == 0) return *count = 0, UNSUPPORTED;
  Algorithm algorithm = {std::min<uint64_t>(preference->workspace, 1024)};
  std::copy_n(preference->alignments, 4, algorithm.alignments);
  algorithm.bias_alignment = std::min<uint64_t>(256, operation->bias & -operation->bias);
  algorithm.epilogue = operation->epilogue;
  *results = {algorithm, algorithm.workspace, DONE, 1, {}}, *count = 1;
  return DONE;
}

EXPORT Status cublasLtMatmul(const Library* library, const Operation* operation, const void* alpha, Address a,
                             const Layout* a_layout, Address b, const Layout* b_layout, const void* beta, Address c,
                             const Layout* c_layout, Address d, const Layout* d_layout, const Algorithm* algorithm,
                             Address workspace, size_t workspace_size, Handle stream) {
  ENTER_LIBRARY();
  check(*library, *operation, {a_layout, b_layout, c_layout, d_layout});
  auto scalar = [&](const void* it) {
    return operation->scale == F64 ? *static_cast<const double*>(it) : *static_cast<const float*>(it);
  };
  Product product = {current_device, *operation, {*a_layout, *b_layout, *c_layout, *d_layout}, {a, b, c, d}, scalar(alpha), scalar(beta)};
  for (int it = 0; it < 4; ++it) {
    const Layout& layout = product.layouts[it];
    uint64_t starts = product.addresses[it] | (layout.count > 1 ? layout.stride * layout.item() : 0);
    require(starts % std::max(layout.item(), algorithm->alignments[it]) == 0, "each matrix to be aligned as was claimed");
    require(it > 1 || product.addresses[it] >= d + d_layout->bytes() || d >= product.addresses[it] + layout.bytes(),
            "factors that are apart from the result");
  }
  require(c != d || c_layout == d_layout, "one layout for a product in place");
  require(algorithm->epilogue == operation->epilogue, "the algorithm that it chose for this operation");
  require(operation->epilogue == PLAIN || operation->bias % algorithm->bias_alignment == 0, "the bias to stay as aligned");
  require(workspace_size >= algorithm->workspace && workspace % WORKSPACE_ALIGNMENT == 0, "an aligned workspace of its algorithm's size");
  ++counters.products;
  Result queued = enqueue(stream, [=] {
    if (workspace_size > 0) memset(on_host(workspace, workspace_size, product.device), POISON, workspace_size);
    product.layouts[3].type == F64 ? product.run<double>() : product.run<float>();
  });
  return queued == SUCCESS ? DONE : EXECUTION_FAILED;
}
