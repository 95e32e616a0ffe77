#pragma once

#include "deferred.hpp"
#include "simd/kernels.hpp"

/// Recipes for f32 activations [N, C, ...]. They work line by line: a line is the pixels along the last axis of a
/// channels-last tensor, which is short enough to stay in the cache from one step of a chain to the next.
namespace kiln::detail::cpu {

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

class LineRecipe : public Recipe {
 public:
  Array make(const TensorMeta& meta) const override;

  /// `scratch` has room for one more line.
  virtual void produce(Index line, float* out, float* scratch) const = 0;
  /// Materializes the operands that cannot be read line by line. Call it before `produce`, outside parallel code.
  virtual void prepare() const {}
};

/// Reads the lines of a tensor, from memory or through its recipe.
class LineSource {
 public:
  explicit LineSource(Handle x);

  /// Points into the tensor or into `buffer`. Both `buffer` and `scratch` have room for a line.
  const float* read(Index line, float* buffer, float* scratch) const;
  /// Null unless the lines come from memory.
  const Array* array() const { return recipe_ == nullptr ? &array_ : nullptr; }

 private:
  Index floats_;
  std::shared_ptr<const LineRecipe> recipe_;
  Array array_;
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

/// A recipe, such as a conv's, that can apply an epilogue with one scale for each channel as it writes its result.
class EpilogueHost : public Recipe {
 public:
  Array make(const TensorMeta&) const override { return make_with({}); }
  virtual Array make_with(const Epilogue& epilogue) const = 0;
};

/// The host that would compute `x`, and the epilogue that it would apply. The host is null if there is none, or if
/// another handle needs its result.
std::pair<std::shared_ptr<const EpilogueHost>, Epilogue> host_of(const Handle& x);

Handle defer_epilogue(Handle x, Epilogue epilogue);

/// These return `nullopt`, and leave their operands valid, if there is nothing to fuse with.
std::optional<Handle> fuse_activation(Handle& x, const Nonlinearity& function);
std::optional<Handle> fuse_add(Handle& a, Handle& b);
std::optional<Handle> fuse_clamp_backward(const Nonlinearity& clamp, Handle& y, Handle& grad);

}  // namespace kiln::detail::cpu
