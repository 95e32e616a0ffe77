#include "packed_conv.hpp"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/mkldnn_reorder_conv2d_weight.h>

#include <mutex>
#include <unordered_map>

namespace kiln::detail::libtorch::packed_conv {
namespace {

/// For the whole process, so that a large model does not take twice its size.
constexpr std::size_t most_packed_bytes = 128 << 20;

class PackedWeights {
 public:
  static PackedWeights& instance() {
    static auto* const weights = new PackedWeights;  // never destroyed, since static objects may still compute
    return *weights;
  }

  /// The result of `pack`, from the second use of `weight` on. In training, a write follows the first.
  template <class Pack>
  std::optional<at::Tensor> find(const at::Tensor& weight, const Pack& pack) {
    // Whoever else sees the memory may write to it, as after `from_aten`.
    if (weight.storage().use_count() != 1 || !weight.storage().resizable()) return std::nullopt;
    const View view{weight.storage_offset(), weight.sizes().vec(), weight.strides().vec()};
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
    if (!entry.packed && total_bytes() + weight.nbytes() <= most_packed_bytes) entry.packed = pack();
    return entry.packed;
  }

  void forget(const c10::Storage& storage) {
    if (!is_in_use_) return;
    const std::scoped_lock lock(mutex_);
    entries_.erase(storage.unsafeGetStorageImpl());
  }

 private:
  /// The offset, the sizes and the strides.
  using View = std::tuple<std::int64_t, std::vector<std::int64_t>, std::vector<std::int64_t>>;

  struct Entry {
    /// Also keeps the key's address from being reused.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    View view;
    std::optional<at::Tensor> packed = {};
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

bool pays(const ConvGeometry& conv, const at::Tensor& x) {
  constexpr std::int64_t most_pixels = 1 << 10;
  constexpr std::int64_t smallest_weight = 1 << 14;
  return at::hasMKLDNN() && x.is_cpu() && x.scalar_type() == at::kFloat && conv.window.rank == 2 && conv.groups == 1 &&
         conv.window.each(&WindowAxis::before) == conv.window.each(&WindowAxis::after) &&
         conv.output().numel() <= most_pixels * conv.out_channels && conv.weight().numel() >= smallest_weight;
}

at::Tensor forward(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& weight,
                   const std::optional<at::Tensor>& bias) {
  static const c10::OperatorHandle convolution =
      c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_convolution_pointwise", "");
  const auto padding = sizes_of(conv.window.each(&WindowAxis::before));
  const auto stride = sizes_of(conv.window.each(&WindowAxis::stride));
  const auto dilation = sizes_of(conv.window.each(&WindowAxis::dilation));
  const std::optional<at::Tensor> packed = PackedWeights::instance().find(weight, [&] {
    return at::mkldnn_reorder_conv2d_weight(lifted(weight).to_mkldnn(), padding, stride, dilation, 1, x.sizes());
  });
  // A weight that is not packed goes to the same kernel, so that every call gives the same bits.
  c10::Stack arguments{x,
                       packed ? *packed : channels_last(lifted(weight)),
                       bias ? std::optional(bias->contiguous()) : std::nullopt,
                       padding,
                       stride,
                       dilation,
                       conv.groups,
                       "none",  // no activation, and no settings for one
                       c10::List<std::optional<at::Scalar>>(),
                       c10::IValue()};
  convolution.callBoxed(arguments);
  return std::move(arguments[0]).toTensor();
}

void forget(const c10::Storage& storage) { PackedWeights::instance().forget(storage); }

}  // namespace kiln::detail::libtorch::packed_conv
