#pragma once

#include "kiln/ops/value.hpp"

namespace kiln {

/// The options of `rope`. Pair `i` of a head of width E turns by `base ^ (-2 i / E)` radians for each position.
struct RopeOptions {
  static constexpr std::string_view type_name = "RopeOptions";
  double base = 10'000;  ///< transformers calls it `rope_theta`.
  /// Whether a pair is two neighbours, as in GPT-J. Otherwise it is entries `i` and `i + E / 2`, as in Llama.
  bool interleaved = false;
  double factor = 1;  ///< Slows the rotation by this much, for a longer context.
  /// If set, Llama 3's scaling: `factor` applies only to pairs that turn slowly within this many positions.
  std::optional<std::int64_t> original_context = {};
  double low_freq_factor = 1;   ///< Pairs with fewer turns within `original_context` are slowed in full.
  double high_freq_factor = 4;  ///< Pairs with more turns are not slowed. Those in between are blended.
};

namespace op {

/// Rotary position embedding: turns the pairs in the last axis of `x` [..., E] by angles that grow with the i64
/// `positions`, which broadcast to the other axes.
struct Rope {
  static constexpr std::string_view name = "rope";
  static constexpr Gradient gradient = Gradient::rule;
  RopeOptions options;   ///< The frequencies and the pairing.
  bool inverse = false;  ///< Turns the other way, which is also the gradient.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& positions) const;
  /// The radians for each position, f64 [width / 2].
  TensorData frequencies(std::int64_t width) const;

  /// The angles [positions..., E / 2] for `x`, in the dtype for sums.
  template <class B>
  Value<B> angles(const TensorMeta& x, const Value<B>& positions) const {
    const DType dtype = accumulator_of(x.dtype);
    return positions.cast(dtype).unsqueeze(-1) * Value<B>::from(frequencies(x.shape.size(-1)).cast(dtype), x.device);
  }

  template <class B>
  Result<B, Rope> decompose(const Value<B>& x, const Value<B>& positions) const {
    const std::int64_t half = x.size(-1) / 2;
    const std::int64_t axis = options.interleaved ? -1 : -2;
    const Value<B> pairs =
        x.widened().reshape(x.shape().before(x.rank() - 1) + (options.interleaved ? Shape{half, 2} : Shape{2, half}));
    const Value<B> angle = angles(x.meta(), positions).unsqueeze(axis);
    const Value<B> cosine = cos(angle);
    const Value<B> sine = sin(angle);
    const Value<B> a = pairs.slice(axis, 0, 1);
    const Value<B> b = pairs.slice(axis, 1, 2);
    const std::vector<Primitive<B>> turned{a * cosine - b * sine, b * cosine + a * sine};
    return Value<B>(apply<B>(Concat{axis}, turned)).reshape(x.shape()).cast(x.dtype());
  }
};

}  // namespace op
}  // namespace kiln
