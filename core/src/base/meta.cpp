#include "kiln/base/meta.hpp"

#include <atomic>
#include <charconv>

namespace kiln {
namespace {
alignas(8) std::atomic<Device> chosen_device;
}

Device default_device() { return chosen_device.load(std::memory_order_relaxed); }
void set_default_device(Device device) { chosen_device.store(device, std::memory_order_relaxed); }

Device Device::parse(std::string_view text) {
  if (text == "cpu") return cpu();
  if (text == "meta") return meta();
  if (text == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    int index = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + prefix.size(), end, index).ptr == end && index >= 0) return cuda(index);
  }
  detail::fail("'{}' is not a device; expected cpu, cuda, cuda:N or meta", text);
}

std::string to_string(const Device& device) {
  if (device.type == DeviceType::cuda) return detail::text("cuda:{}", device.index);
  return std::string(to_string(device.type));
}

std::string to_string(const TensorMeta& meta) {
  if (meta.device == Device::cpu()) return detail::text("{} {}", meta.dtype, meta.shape);
  return detail::text("{} {} on {}", meta.dtype, meta.shape, meta.device);
}

}  // namespace kiln
