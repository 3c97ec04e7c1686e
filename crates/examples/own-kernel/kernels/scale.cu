// `thc_cuda::TensorInfo<u32>`, for elements of type float.
struct TensorInfo {
  float* data;
  unsigned numel, rank, sizes[25], strides[25];
};

// Multiplies each element by `factor`, whatever the strides.
extern "C" __global__ void scale(const TensorInfo tensor, float factor) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x, position = 0;
  if (index >= tensor.numel) return;
  for (unsigned dim = tensor.rank; dim--; index /= tensor.sizes[dim]) {
    position += index % tensor.sizes[dim] * tensor.strides[dim];
  }
  tensor.data[position] *= factor;
}
