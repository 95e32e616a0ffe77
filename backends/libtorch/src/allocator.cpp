#include <c10/core/CPUAllocator.h>

#include "kiln/base/buffer_pool.hpp"

namespace kiln::detail::libtorch {
namespace {

/// LibTorch's own CPU allocator hands large blocks back to the system, and each training step faults them in again.
class PooledAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    void* block = bytes == 0 ? nullptr : buffer_pool::allocate(bytes);
    return {block, block, raw_deleter(), c10::DeviceType::CPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return buffer_pool::release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }
};

// Installed at load time, before any block exists that one allocator made and the other would free. With the lowest
// priority, it does not replace a program's own allocator.
const bool is_installed = (c10::SetCPUAllocator(new PooledAllocator, 0), true);

}  // namespace
}  // namespace kiln::detail::libtorch
