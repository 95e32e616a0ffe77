#pragma once

#include <string>
#include <string_view>

#include "kiln/base/dtype.hpp"
#include "kiln/base/shape.hpp"

namespace kiln {

/// The kind of a device. As in PyTorch, a `meta` device tracks shapes and holds no values.
enum class DeviceType : std::uint8_t { cpu, cuda, meta };
constexpr auto names_of(DeviceType) { return names("cpu", "cuda", "meta"); }

/// Where a tensor's memory is, like `torch.device`.
struct Device {
  DeviceType type = DeviceType::cpu;  ///< CPU, CUDA or meta.
  int index = 0;                      ///< The GPU's number, for CUDA.

  /// The host.
  static constexpr Device cpu() { return {}; }
  /// GPU number `index`.
  static constexpr Device cuda(int index = 0) { return {DeviceType::cuda, index}; }
  /// The device that tracks shapes only.
  static constexpr Device meta() { return {DeviceType::meta, 0}; }
  /// Reads "cpu", "cuda", "cuda:1" or "meta".
  static Device parse(std::string_view text);

  bool operator==(const Device&) const = default;
};

/// The device of new tensors and layers, unless they are given one. It starts as the CPU.
Device default_device();
/// Sets `default_device()` for all threads, like `torch.set_default_device`.
void set_default_device(Device device);

/// A tensor's shape, dtype and device, without its values.
struct TensorMeta {
  Shape shape;               ///< The size of each axis.
  DType dtype = DType::f32;  ///< The type of the elements.
  Device device = {};        ///< Where the elements are.

  /// A copy with another shape.
  TensorMeta with(const Shape& other) const { return {other, dtype, device}; }
  /// A copy with another dtype.
  TensorMeta with(DType other) const { return {shape, other, device}; }
  /// A copy with the `Shape::example`. It is for the checks of an op, which a graph repeats when it runs.
  TensorMeta example() const { return with(shape.example()); }
  /// The bytes that a contiguous tensor of this shape and dtype takes.
  std::size_t byte_count() const { return static_cast<std::size_t>(shape.numel()) * size_of(dtype); }

  bool operator==(const TensorMeta&) const = default;
};

/// "cpu", "cuda:0" or "meta".
std::string to_string(const Device& device);
/// For example "f32 [2, 3]", or "f32 [2, 3] on cuda:0".
std::string to_string(const TensorMeta& meta);

}  // namespace kiln

template <>
struct fmt::formatter<kiln::Device> : kiln::detail::TextFormatter {};
template <>
struct fmt::formatter<kiln::TensorMeta> : kiln::detail::TextFormatter {};
