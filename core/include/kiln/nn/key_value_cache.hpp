#pragma once

#include <algorithm>

#include "kiln/tensor/index.hpp"
#include "kiln/tensor/view.hpp"

namespace kiln::nn {

/// The keys and values that one attention layer has seen of a sequence. It grows in place, and a copy is independent.
template <class B>
class KeyValueCache {
 public:
  /// How many positions it holds.
  std::int64_t size() const { return size_; }

  /// Adds `keys` [N, H, T, E] and `values` [N, H, T, V], and returns all so far, [N, H, size(), ...]. Drop the results
  /// before the next call, or that call has to copy the cache.
  std::pair<Tensor<B, 4>, Tensor<B, 4>> append(Tensor<B, 4> keys, Tensor<B, 4> values) {
    const std::int64_t end = size_ + keys.size(2);
    detail::require(keys.shape().before(3) == values.shape().before(3),
                    "KeyValueCache: the keys {} and the values {} may differ only in their last size", keys.shape(),
                    values.shape());
    detail::require(size_ == 0 || (continues(keys_, keys) && continues(values_, values)),
                    "KeyValueCache: it holds keys {} and values {}, which {} and {} do not continue",
                    keys_.meta().with(keys_.shape().with(2, size_)), values_.shape().with(2, size_), keys.meta(),
                    values.shape());
    write(keys_, std::move(keys), end);
    write(values_, std::move(values), end);
    size_ = end;
    return {slice(keys_, 2, 0, end), slice(values_, 2, 0, end)};
  }

  /// Keeps these `rows` of the batch, in this order. A beam search calls it when some beams take the place of others.
  void select_rows(const Tensor<B, 1, Int>& rows) {
    if (size_ == 0) return;
    keys_ = index_select(keys_, 0, rows);
    values_ = index_select(values_, 0, rows);
  }

 private:
  static bool continues(const Tensor<B, 4>& stored, const Tensor<B, 4>& fresh) {
    return stored.meta() == fresh.meta().with(fresh.shape().with(2, stored.size(2)));
  }

  void write(Tensor<B, 4>& stored, Tensor<B, 4> fresh, std::int64_t end) const {
    if (size_ == 0 || end > stored.size(2)) {
      // Doubling keeps the copying linear in the length.
      auto larger = Tensor<B, 4>::zeros(fresh.shape().with(2, std::max(end, 2 * size_)), fresh.options());
      stored = size_ == 0 ? std::move(larger)
                          : slice_assign(std::move(larger), {2, 0, size_}, slice(std::move(stored), 2, 0, size_));
    }
    stored = slice_assign(std::move(stored), {2, size_, end}, std::move(fresh));
  }

  Tensor<B, 4> keys_;
  Tensor<B, 4> values_;
  std::int64_t size_ = 0;
};

}  // namespace kiln::nn
