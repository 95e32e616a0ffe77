#pragma once

#include <algorithm>

#include "kiln/ops/value.hpp"

namespace kiln::detail::autodiff {

/// The gradients that one node has got so far in a backward pass.
template <class B>
class GradientSum {
 public:
  void add(Value<B> gradient) {
    add_part(std::move(gradient), [](std::optional<Value<B>> sum, Value<B> whole) {
      return sum ? std::move(*sum) + std::move(whole) : std::move(whole);
    });
  }

  /// As `Sink::give_part`.
  template <class Add>
  void add_part(Value<B> part, const Add& add) {
    // 16-bit gradients are added in f32, since a weight used in a loop gets very many.
    if (total_ && is_half_width(part.dtype())) {
      narrow_ = part.dtype();
      total_ = total_->widened();
      part = part.widened();
    }
    total_ = add(std::exchange(total_, std::nullopt), std::move(part));
  }

  /// The parts of a `split` come back from the last to the first. They wait for each other, since one `concat` costs
  /// much less than adding each to zeros.
  void add_slice(const op::Slice& given, const TensorMeta& whole, Value<B> part) {
    const bool is_open = whole.shape.sym_size(given.dim).is_open() || given.start.is_open() || given.stop.is_open();
    if (is_open || !given.step.is_identical(1)) {
      add_in_place(given, whole, std::move(part));
      return;
    }
    const op::Slice slice = given.clipped_to(whole.shape);
    if (waiting_ && (slice.dim != waiting_->covered.dim || slice.stop != waiting_->covered.start)) add_waiting();
    if (!waiting_) waiting_ = Neighbours{whole, slice, {}};
    waiting_->covered.start = slice.start;
    waiting_->parts.push_back(std::move(part));
  }

  Value<B> total() {
    if (waiting_) add_waiting();
    return narrow_ ? total_->cast(*narrow_) : *total_;
  }

  /// The total, after which this is empty again.
  Value<B> take() {
    Value<B> taken = total();
    total_.reset();
    narrow_.reset();
    return taken;
  }

 private:
  /// The gradients of adjacent slices, with the first slice's at the end.
  struct Neighbours {
    TensorMeta whole;
    op::Slice covered;
    std::vector<Value<B>> parts;
  };

  void add_waiting() {
    auto [whole, covered, parts] = *std::exchange(waiting_, std::nullopt);
    std::ranges::reverse(parts);
    Value<B> joined = Value<B>::concat(std::exchange(parts, {}), covered.dim);
    if (covered.stop - covered.start == whole.shape.sym_size(covered.dim))
      add(std::move(joined));
    else
      add_in_place(covered, whole, std::move(joined));
  }

  void add_in_place(const op::Slice& slice, const TensorMeta& whole, Value<B> gradient) {
    add_part(std::move(gradient), [&](std::optional<Value<B>> sum, Value<B> part) -> Value<B> {
      if (sum) part = std::move(part) + Value<B>(apply<B>(slice, *sum));
      return apply<B>(op::SliceAssign{slice}, sum ? std::move(*sum) : Value<B>::full(whole, 0), std::move(part));
    });
  }

  std::optional<Value<B>> total_;
  /// The dtype of the gradients, if `total_` is wider.
  std::optional<DType> narrow_;
  std::optional<Neighbours> waiting_;
};

}  // namespace kiln::detail::autodiff
