#include "packed_weights.hpp"

#include <mutex>
#include <unordered_map>

namespace kiln::detail::libtorch {
namespace {

/// For the whole process, so that a large model does not take twice its size.
constexpr std::size_t most_packed_bytes = 128 << 20;

class PackedWeights {
 public:
  static PackedWeights& instance() {
    static auto* const weights = new PackedWeights;  // never destroyed, since static objects may still compute
    return *weights;
  }

  std::optional<at::Tensor> find(const at::Tensor& weight, const std::function<at::Tensor()>& pack, int layout) {
    // Whoever else sees the memory may write to it, as after `from_aten`.
    if (weight.storage().use_count() != 1 || !weight.storage().resizable()) return std::nullopt;
    const View view{weight.storage_offset(), weight.sizes().vec(), weight.strides().vec(), layout};
    const c10::StorageImpl* key = weight.storage().unsafeGetStorageImpl();
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end() || found->second.view != view) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.storage.expired(); });
      entries_.insert_or_assign(key, Entry{weight.storage().getWeakStorageImpl(), view});
      is_in_use_ = true;
      return std::nullopt;
    }
    Entry& entry = found->second;
    if (!entry.was_tried && total_bytes() + weight.nbytes() <= most_packed_bytes) {
      entry.was_tried = true;
      // Any other result may be the weight itself, which the entry would then keep alive.
      if (const at::Tensor packed = pack(); packed.is_mkldnn()) entry.packed = packed;
    }
    return entry.packed;
  }

  void forget(const c10::Storage& storage) {
    if (!is_in_use_) return;
    const std::scoped_lock lock(mutex_);
    entries_.erase(storage.unsafeGetStorageImpl());
  }

 private:
  /// The offset, the sizes, the strides and the layout.
  using View = std::tuple<std::int64_t, std::vector<std::int64_t>, std::vector<std::int64_t>, int>;

  struct Entry {
    /// Also keeps the key's address from being reused.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    View view;
    std::optional<at::Tensor> packed = {};
    bool was_tried = false;
  };

  std::size_t total_bytes() const {
    std::size_t total = 0;
    for (const auto& [key, entry] : entries_) total += entry.packed ? entry.packed->nbytes() : 0;
    return total;
  }

  std::atomic<bool> is_in_use_ = false;
  std::mutex mutex_;
  std::unordered_map<const c10::StorageImpl*, Entry> entries_;
};

}  // namespace

std::optional<at::Tensor> packed_weight(const at::Tensor& weight, const std::function<at::Tensor()>& pack, int layout) {
  return PackedWeights::instance().find(weight, pack, layout);
}

void forget_packed_weight(const c10::Storage& storage) { PackedWeights::instance().forget(storage); }

}  // namespace kiln::detail::libtorch
