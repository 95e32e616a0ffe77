#pragma once

#include <string>
#include <string_view>

#include "kiln/base/dtype.hpp"
#include "kiln/base/shape.hpp"

namespace kiln {

/// A `meta` device tracks shapes and holds no values.
enum class DeviceType : std::uint8_t { cpu, cuda, meta };
constexpr auto names_of(DeviceType) { return names("cpu", "cuda", "meta"); }

struct Device {
  DeviceType type = DeviceType::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {DeviceType::cuda, index}; }
  static constexpr Device meta() { return {DeviceType::meta, 0}; }
  /// Reads "cpu", "cuda", "cuda:1" or "meta".
  static Device parse(std::string_view text);

  bool operator==(const Device&) const = default;
};

/// Where new tensors and layers are made unless told otherwise. It starts as the CPU, and holds for all threads.
Device default_device();
void set_default_device(Device device);

/// All that is known of a tensor without its values.
struct TensorMeta {
  Shape shape;
  DType dtype = DType::f32;
  Device device = {};

  TensorMeta with(const Shape& other) const { return {other, dtype, device}; }
  TensorMeta with(DType other) const { return {shape, other, device}; }
  std::size_t byte_count() const { return static_cast<std::size_t>(shape.numel()) * size_of(dtype); }

  bool operator==(const TensorMeta&) const = default;
};

std::string to_string(const Device& device);
std::string to_string(const TensorMeta& meta);

}  // namespace kiln

template <>
struct fmt::formatter<kiln::Device> : kiln::detail::TextFormatter {};
template <>
struct fmt::formatter<kiln::TensorMeta> : kiln::detail::TextFormatter {};
