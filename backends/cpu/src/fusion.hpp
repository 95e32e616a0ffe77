#pragma once

#include "deferred.hpp"
#include "simd/kernels.hpp"

/// Recipes for f32 tensors that work piece by piece, so that a piece stays in the cache from one op to the next.
namespace kiln::detail::cpu {

/// A line is the pixels along the last axis of a channels-last tensor [N, C, ...].
struct Lines {
  explicit Lines(const Shape& shape)
      : channels(shape[1]),
        pixels(shape.rank() > 2 ? shape.size(-1) : 1),
        per_sample(shape.from(2).numel() / pixels),
        count(shape[0] * per_sample) {}

  Index floats() const { return pixels * channels; }

  Index channels;
  Index pixels;
  Index per_sample;
  Index count;
};

inline bool can_fuse(const TensorMeta& x) {
  return x.dtype == DType::f32 && x.shape.rank() >= 2 && x.shape.numel() > 0;
}

/// A recipe that can compute a piece of its result by itself.
class PieceRecipe : public Recipe {
 public:
  /// Those of the result, which are dense.
  virtual const Dims& strides() const = 0;
  /// Computes `count` floats from offset `first` on. `scratch` has room for as many. Any recipe takes one whole line,
  /// and some take nothing else.
  virtual void produce(Index first, Index count, float* out, float* scratch) const = 0;
  virtual bool needs_scratch() const { return false; }
  /// Materializes the operands that cannot be read in pieces. Call it before `produce`, outside parallel code.
  virtual void prepare() const {}

 protected:
  /// Fills `out` in pieces of `size`. `work` is one element's cost.
  void produce_all(const Array& out, Index size, Index work) const;
};

/// Reads the pieces of a tensor as `strides` lay it out, from memory or through its recipe.
class PieceSource {
 public:
  /// Without scratch, a recipe that has further steps is materialized.
  PieceSource(Handle x, const Dims& strides, bool has_scratch);

  /// Points into the tensor or into `buffer`.
  const float* read(Index first, Index count, float* buffer, float* scratch) const;
  /// Null unless the pieces come from memory.
  const Array* array() const { return recipe_ == nullptr ? &array_ : nullptr; }

 private:
  std::shared_ptr<const PieceRecipe> recipe_;
  Array array_;
};

/// The same for the lines of a tensor.
class LineSource {
 public:
  LineSource(Handle x, bool has_scratch) : LineSource(Shape(Cpu::meta(x).shape), x, has_scratch) {}

  /// Both `buffer` and `scratch` have room for a line.
  const float* read(Index line, float* buffer, float* scratch) const {
    return pieces_.read(line * floats_, floats_, buffer, scratch);
  }
  const Array* array() const { return pieces_.array(); }

 private:
  LineSource(const Shape& shape, Handle& x, bool has_scratch)
      : floats_(Lines(shape).floats()), pieces_(std::move(x), channels_last_strides(shape), has_scratch) {}

  Index floats_;
  PieceSource pieces_;
};

/// What a norm or bias, a residual connection and an activation do: activation(x * scale + shift + residual).
struct Epilogue {
  /// One value for each channel, or for each sample and channel. Both are empty, or neither.
  std::vector<float> scale = {};
  std::vector<float> shift = {};
  /// Laid out like the result.
  std::optional<Array> residual = {};
  Nonlinearity activation = {};

  bool is_empty() const { return scale.empty() && !residual && !activation; }
  Index kept_bytes() const { return residual ? residual->storage->bytes : 0; }
  /// Pointers for a SIMD kernel that starts at element `offset`, a pixel's first, and at `first_coefficient`.
  Finish finish_at(Index offset, Index first_coefficient = 0) const;
};

/// The values of an f32 bias or scale.
std::vector<float> coefficients_of(Handle x);
/// `epilogue` for a layer's result before its `bias`, which may be empty, is added.
Epilogue with_bias(Epilogue epilogue, const std::vector<float>& bias);

/// A conv's recipe or a linear layer's, which applies an epilogue with one scale for each channel as it writes its
/// result.
class EpilogueHost : public Recipe {
 public:
  Array make(const TensorMeta& meta) const override { return make_with(meta, {}); }
  virtual Array make_with(const TensorMeta& meta, const Epilogue& epilogue) const = 0;
  /// Whether its channels are the last axis of a contiguous result, and not axis 1 of a channels-last one.
  virtual bool is_linear() const { return false; }
};

}  // namespace kiln::detail::cpu
