// The libtorch contestant (see WORKLOADS.md): libtorch [--inference] --threads N WORKLOAD...

#include <ATen/ATen.h>
#include <ATen/NestedTensorImpl.h>
#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/Logging.h>
#include <torch/library.h>

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace {

using at::Tensor;
using Sizes = std::vector<int64_t>;

constexpr double kMinBatchNs = 1e6;
constexpr double kBudgetNs = 100e6;
constexpr size_t kMaxSamples = 15;
constexpr uint64_t kCheckBase = 0x9E3779B97F4A7C15;
constexpr double kPadding = -1;
constexpr int64_t kHeads = 6;

struct Reading {
  double ns;
  uint64_t check;
};

Tensor input(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat, int64_t start = 0) {
  const auto hash = [start](int64_t i) { return static_cast<uint32_t>(start + i) * 2654435761u; };
  const Tensor out = at::empty(shape, dtype == at::kFloat ? at::kFloat : at::kByte);
  const int64_t count = out.numel();
  if (dtype == at::kFloat) {
    float* data = out.data_ptr<float>();
    for (int64_t i = 0; i < count; ++i) data[i] = (32768 + (hash(i) >> 9)) / 32768.0f;
  } else {
    uint8_t* data = out.data_ptr<uint8_t>();
    for (int64_t i = 0; i < count; ++i) data[i] = 1 + (hash(i) >> 24) % 255;
  }
  return out.to(dtype);
}

template <typename Word>
uint64_t fold(uint64_t check, const void* words, int64_t count) {
  for (int64_t i = 0; i < count; ++i) check = check * kCheckBase + static_cast<const Word*>(words)[i];
  return check;
}

uint64_t check_layouts(at::TensorList parts) {
  Sizes words;
  for (const Tensor& part : parts) {
    words.insert(words.end(), part.sizes().begin(), part.sizes().end());
    for (int64_t d = 0; d < part.dim(); ++d) words.push_back(part.size(d) == 1 ? 0 : part.stride(d));
  }
  return fold<uint64_t>(0, words.data(), words.size());
}

uint64_t checksum(const std::vector<Tensor>& parts) {
  uint64_t check = check_layouts(parts);
  for (const Tensor& part : parts) {
    const Tensor dense = part.contiguous();
    const size_t bytes = dense.itemsize();
    const auto fold_bits = bytes == 1 ? fold<uint8_t> : bytes == 2 ? fold<uint16_t> : fold<uint32_t>;
    check = fold_bits(check, dense.const_data_ptr(), dense.numel());
  }
  return check;
}

uint64_t checksum(const Tensor& result) {
  return checksum(result.is_nested() ? result.unbind() : std::vector<Tensor>{result});
}

// Median nanoseconds per call of `op`, destroying its result included.
template <typename Op>
double time_ns(Op op) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> samples;
  int64_t batch = 1;
  for (double spent = 0; spent < kBudgetNs && samples.size() < kMaxSamples;) {
    const auto start = Clock::now();
    for (int64_t i = 0; i < batch; ++i) {
      const auto& result = op();
      asm volatile("" : : "r"(&result) : "memory");
    }
    const double elapsed = std::chrono::duration<double, std::nano>(Clock::now() - start).count();
    if (elapsed < kMinBatchNs) {
      batch *= 2;
    } else {
      samples.push_back(elapsed / batch);
      spent += elapsed;
    }
  }
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

template <typename Op>
Reading measure(Op op) {
  const uint64_t check = checksum(op());
  return {time_ns(op), check};
}

// For results whose elements are unspecified.
template <typename Op>
Reading measure_layout(Op op) {
  const uint64_t check = check_layouts({op()});
  return {time_ns(op), check};
}

Reading measure_copy_into(const Tensor& src, at::ScalarType dtype) {
  const Tensor dst = at::zeros(src.sizes(), dtype);
  return measure([&]() -> const Tensor& { return dst.copy_(src); });
}

Tensor identity(const Tensor& x) { return x; }

std::optional<Reading> run_meta(const std::string& op) {
  const Tensor x = input({4, 6, 8});
  const Tensor x4 = input({2, 4, 6, 8});
  const Tensor thin = input({4, 1, 8});
  const Tensor tiny = input({4, 4}).t();
  if (op == "empty") return measure_layout([] { return at::empty({2, 3}, at::kFloat); });
  if (op == "transpose") return measure([&] { return x.transpose(0, 2); });
  if (op == "narrow") return measure([&] { return x.narrow(1, 1, 4); });
  if (op == "select") return measure([&] { return x.select(1, 2); });
  if (op == "permute") return measure([&] { return x4.permute({0, 2, 3, 1}); });
  if (op == "view") return measure([&] { return x.view({24, 8}); });
  if (op == "unsqueeze") return measure([&] { return x.unsqueeze(1); });
  if (op == "expand") return measure([&] { return thin.expand({4, 6, 8}); });
  if (op == "detach") return measure([&] { return x.detach(); });
  if (op == "chain") {
    return measure(
        [&] { return x4.view({8, 6, 8}).transpose(0, 1).narrow(1, 2, 4).select(2, 3).unsqueeze(0); });
  }
  if (op == "resize_pair") {
    return measure_layout([&]() -> const Tensor& { return x.resize_({2, 3}).resize_({4, 6, 8}); });
  }
  if (op == "dispatch") {
    const auto handle = c10::Dispatcher::singleton()
                            .findSchemaOrThrow("peers::identity", "")
                            .typed<Tensor(const Tensor&)>();
    return measure([&] { return handle.call(x); });
  }
  if (op == "add_16") {
    const Tensor a = input({16}, at::kFloat, 0), b = input({16}, at::kFloat, 16);
    return measure([&] { return a.add(b); });
  }
  if (op == "copy_4x4") return measure_copy_into(tiny, at::kFloat);
  if (op == "contiguous_4x4") return measure([&] { return tiny.contiguous(); });
  return std::nullopt;
}

std::optional<Reading> run_copy(const std::string& op) {
  struct Case {
    at::ScalarType from, to;
    Sizes shape, order;
  };
  constexpr auto u8 = at::kByte, f16 = at::kHalf, bf16 = at::kBFloat16, f32 = at::kFloat;
  const Sizes square = {4096, 4096}, image = {1080, 1920, 3};
  const std::map<std::string, Case> cases = {
      {"contiguous", {f32, f32, square, {0, 1}}},
      {"transpose_4096", {f32, f32, square, {1, 0}}},
      {"transpose_4000x3001", {f32, f32, {4000, 3001}, {1, 0}}},
      {"transpose_512", {f32, f32, {512, 512}, {1, 0}}},
      {"transpose_f16", {f16, f16, square, {1, 0}}},
      {"nchw_to_nhwc", {f32, f32, {32, 64, 56, 56}, {0, 2, 3, 1}}},
      {"nhwc_to_nchw", {f32, f32, {32, 56, 56, 64}, {0, 3, 1, 2}}},
      {"hwc_to_chw_u8", {u8, u8, image, {2, 0, 1}}},
      {"heads", {f32, f32, {32, 512, 12, 64}, {0, 2, 1, 3}}},
      {"rank6", {f32, f32, {8, 12, 16, 10, 14, 18}, {4, 1, 5, 0, 3, 2}}},
      {"cast_f32_bf16", {f32, bf16, square, {0, 1}}},
      {"cast_f32_f16", {f32, f16, square, {0, 1}}},
      {"cast_bf16_f32", {bf16, f32, square, {0, 1}}},
      {"fused_chw_u8_f32", {u8, f32, image, {2, 0, 1}}},
      {"fused_transpose_bf16", {f32, bf16, square, {1, 0}}},
  };
  if (const auto found = cases.find(op); found != cases.end()) {
    const Case& c = found->second;
    return measure_copy_into(input(c.shape, c.from).permute(c.order), c.to);
  }
  if (op == "step2") return measure_copy_into(input(square).slice(1, 0, 4096, 2), f32);
  if (op == "broadcast_row") return measure_copy_into(input({4096}).expand(square), f32);
  return std::nullopt;
}

Sizes parse_numbers(const std::string& text, char separator) {
  Sizes numbers;
  std::istringstream stream(text);
  for (std::string number; std::getline(stream, number, separator);) numbers.push_back(std::stoll(number));
  return numbers;
}

// `layout` spells out a permutation, such as 5x7x9:2,0,1.
Reading run_random(const std::string& layout) {
  const size_t colon = layout.find(':');
  const Tensor base = input(parse_numbers(layout.substr(0, colon), 'x'));
  return measure_copy_into(base.permute(parse_numbers(layout.substr(colon + 1), ',')), at::kFloat);
}

std::optional<Reading> run_alloc(const std::string& op) {
  if (op == "contiguous") {
    const Tensor src = input({4096, 4096}).t();
    return measure([&] { return src.contiguous(); });
  }
  if (op == "cat") {
    std::vector<Tensor> parts;
    for (int64_t i = 0; i < 8; ++i) parts.push_back(input({64, 128, 64}, at::kFloat, i * 64 * 128 * 64));
    return measure([&] { return at::cat(parts, 2); });
  }
  return std::nullopt;
}

// The shape of a ragged batch whose component `i` is [lengths[i], width].
struct Ragged {
  Sizes lengths;
  int64_t width;

  int64_t count() const { return lengths.size(); }
  Tensor buffer() const { return input({at::tensor(lengths).sum().item<int64_t>() * width}); }
  Tensor sizes() const { return at::stack({at::tensor(lengths), at::full({count()}, width, at::kLong)}, 1); }
};

Ragged seq_batch() {
  Ragged batch{{}, 384};
  for (int64_t i = 0; i < 256; ++i) {
    const int64_t b = 167 * i % 256;
    batch.lengths.push_back(8 + 504 * b * b * b / (255 * 255 * 255));
  }
  return batch;
}

Ragged many_batch() {
  Ragged batch{{}, 4};
  for (int64_t i = 0; i < 100000; ++i) batch.lengths.push_back(1 + 7 * i % 16);
  return batch;
}

Tensor wrap(const Tensor& buffer, const Tensor& sizes) {
  return at::detail::make_tensor<at::native::NestedTensorImpl>(buffer, sizes);
}

std::optional<Reading> run_ragged(const Ragged& batch, const std::string& op) {
  if (op == "from_padded") {
    const Tensor padded = input({batch.count(), std::ranges::max(batch.lengths), batch.width});
    // Faster on the CPU than at::_nested_from_padded, which goes through a mask.
    return measure([&] {
      std::vector<Tensor> parts;
      for (int64_t i = 0; i < batch.count(); ++i) parts.push_back(padded[i].narrow(0, 0, batch.lengths[i]));
      return at::_nested_tensor_from_tensor_list(parts);
    });
  }
  const Tensor buffer = batch.buffer();
  const Tensor sizes = batch.sizes();
  const Tensor nested = wrap(buffer, sizes);
  if (op == "construct") return measure([&] { return wrap(buffer, sizes); });
  if (op == "unbind") return measure([&] { return nested.unbind(); });
  if (op == "to_padded") return measure([&] { return nested.to_padded_tensor(kPadding); });
  if (op == "pack") {
    std::vector<Tensor> list;
    for (const Tensor& part : nested.unbind()) list.push_back(part.clone());
    return measure([&] { return at::_nested_tensor_from_tensor_list(list); });
  }
  if (op == "heads") {
    const Tensor view = nested.view({batch.count(), -1, kHeads, batch.width / kHeads}).transpose(1, 2);
    return measure([&] { return view.contiguous(); });
  }
  return std::nullopt;
}

std::optional<Reading> run(const std::string& name) {
  const auto after = [&](char separator) { return name.substr(name.find(separator) + 1); };
  if (name.starts_with("meta.")) return run_meta(after('.'));
  if (name.starts_with("copy.")) return run_copy(after('.'));
  if (name.starts_with("random.")) return run_random(after('.'));
  if (name.starts_with("alloc.")) return run_alloc(after('.'));
  if (name.starts_with("nested.seq_")) return run_ragged(seq_batch(), after('_'));
  if (name.starts_with("nested.many_")) return run_ragged(many_batch(), after('_'));
  return std::nullopt;
}

}  // namespace

TORCH_LIBRARY(peers, m) {
  m.def("identity(Tensor(a) x) -> Tensor(a)");
  m.impl("identity", c10::DispatchKey::CPU, TORCH_FN(identity));
  // Without this the call would pay for the boxed autograd fallback.
  m.impl("identity", c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
}

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const bool inference = !args.empty() && args[0] == "--inference";
  const size_t first = inference ? 1 : 0;
  if (args.size() < first + 2 || args[first] != "--threads") {
    std::fputs("usage: libtorch [--inference] --threads N WORKLOAD...\n", stderr);
    return 2;
  }
  FLAGS_caffe2_log_level = c10::GLOG_ERROR;  // Nested tensors warn that they are a prototype.
  at::set_num_threads(std::stoi(args[first + 1]));
  std::optional<c10::InferenceMode> mode;
  if (inference) mode.emplace();
  for (size_t i = first + 2; i < args.size(); ++i) {
    if (const auto reading = run(args[i])) {
      std::printf("{\"workload\": \"%s\", \"ns\": %.2f, \"check\": %" PRIu64 "}\n", args[i].c_str(),
                  reading->ns, reading->check);
      std::fflush(stdout);
    }
  }
}
