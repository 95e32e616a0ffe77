#pragma once

#include "kiln/tensor/index_put.hpp"

namespace kiln::detail {

/// What Python's `x[...]` names. It is built from the first axis to the last. As in PyTorch, numbers and slices make a
/// view first, and tensors then index that.
template <class B>
class Selection {
 public:
  explicit Selection(const Shape& shape) : shape_(shape) {}

  void add_entry(SymInt index) {
    const SymInt size = shape_.sym_size(dim_);
    // The slice would be empty at a size that lacks the entry, which `viewed_` then refuses, so no size is fixed here.
    require(index.example() >= -size.example() && index.example() < size.example(), "dim {} of {} has no entry {}",
            dim_, shape_, index);
    ranges_.push_back({dim_++, index, index == -1 ? SymInt(INT64_MAX) : index + 1});
  }

  void add_slice(SymInt start, SymInt stop, SymInt step) {
    if (start.is_identical(0) && stop.is_identical(INT64_MAX) && step.is_identical(1)) return skip(1);
    ranges_.push_back({dim_, start, stop, step});
    add_viewed_axis(ranges_.back().infer({shape_}).shape.sym_size(dim_++));
  }

  void add_new_axis() { add_viewed_axis(1); }

  /// Takes the next axes whole.
  void skip(std::size_t axes) {
    for (; axes > 0; --axes) add_viewed_axis(shape_.sym_size(dim_++));
  }

  void add_tensor(const Value<B>& indices) {
    const bool is_mask = indices.dtype() == DType::boolean;
    tensors_.emplace_back(is_mask ? indices : indices.cast(DType::i64));
    has_tensors_ = true;
    for (std::size_t axes = is_mask ? indices.rank() : 1; axes > 0; --axes) viewed_.push_back(shape_.sym_size(dim_++));
  }

  Value<B> read(Value<B> x) const {
    for (const op::Slice& range : ranges_) x = apply<B>(range, std::move(x));
    x = std::move(x).reshape(viewed_);
    return has_tensors_ ? Indexing<B>(viewed_, tensors_).read(x) : x;
  }

  /// `values` broadcast to what `read` gives. If they do not, `x` stays as it was.
  void write(Primitive<B>& x, Value<B> values) const {
    std::vector<Value<B>> nested{x};
    for (const op::Slice& range : ranges_) nested.push_back(apply<B>(range, nested.back()));
    const Shape sliced = nested.back().shape();
    if (has_tensors_)
      values =
          Indexing<B>(viewed_, tensors_).write(nested.back().reshape(viewed_), values, false, GradientTo::last_value);
    values = broadcast_for_writing(values, viewed_).reshape(sliced);
    // With `x` gone, the last kernel may write into its storage. Only a watcher, or a lack of memory, can still throw.
    if (Watcher::active() == nullptr) x = {};
    for (auto range = ranges_.rbegin(); range != ranges_.rend(); ++range) {
      nested.pop_back();
      values = apply<B>(op::SliceAssign{*range}, std::move(nested.back()), std::move(values));
    }
    x = std::move(values);
  }

 private:
  void add_viewed_axis(SymInt size) {
    viewed_.push_back(size);
    tensors_.emplace_back();
  }

  Shape shape_;
  std::int64_t dim_ = 0;
  std::vector<op::Slice> ranges_;
  /// The shape after `ranges_`, without the axes that a number picks from, and with the new ones.
  Dims viewed_;
  typename Indexing<B>::Indices tensors_;
  bool has_tensors_ = false;
};

}  // namespace kiln::detail
