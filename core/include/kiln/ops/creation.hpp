#pragma once

#include "kiln/ops/op.hpp"

namespace kiln {

/// The distributions of `op::Random`.
enum class Distribution : std::uint8_t { uniform, normal, integers };
constexpr auto names_of(Distribution) { return names("uniform", "normal", "integers"); }

namespace op {

/// Makes a tensor from host values, like `torch.tensor`.
struct Constant {
  static constexpr std::string_view name = "constant";
  static constexpr Gradient gradient = Gradient::none;
  TensorData data;     ///< The values, with their shape and dtype.
  Device device = {};  ///< The result's device.

  TensorMeta infer() const { return {data.shape(), data.dtype(), device}; }
};

/// `torch.arange`: `start`, `start + step` and so on, up to but excluding `stop`.
struct Arange {
  static constexpr std::string_view name = "arange";
  static constexpr Gradient gradient = Gradient::none;
  SymInt start = 0;          ///< The first value.
  SymInt stop = 0;           ///< The end, which is not included.
  std::int64_t step = 1;     ///< May be negative.
  DType dtype = DType::i64;  ///< The result's dtype.
  Device device = {};        ///< The result's device.

  TensorMeta infer() const;
  /// The values on the host.
  TensorData generate() const;

  template <class B>
  Result<B, Arange> decompose() const {
    return Value<B>::from(generate(), device);
  }
};

/// A tensor filled with one value, like `torch.full`.
struct Full {
  static constexpr std::string_view name = "full";
  static constexpr Gradient gradient = Gradient::none;
  Shape shape;               ///< The result's shape.
  Scalar value = 0;          ///< The value of every element.
  DType dtype = DType::f32;  ///< The result's dtype.
  Device device = {};        ///< The result's device.

  TensorMeta infer() const;
};

/// `Full` with the shape, dtype and device of `x`, like `torch.full_like`.
struct FullLike {
  static constexpr std::string_view name = "full_like";
  static constexpr Gradient gradient = Gradient::none;
  Scalar value = 0;  ///< The value of every element.

  TensorMeta infer(const TensorMeta& x) const { return Full{x.shape, value, x.dtype, x.device}.infer(); }

  template <class B>
  Result<B, FullLike> decompose(const Value<B>& x) const {
    return Value<B>::full(x.meta(), value);
  }
};

/// Uniform in [a, b), normal with mean `a` and standard deviation `b`, or integers in [a, b).
struct Random {
  static constexpr std::string_view name = "random";
  static constexpr Gradient gradient = Gradient::none;
  Distribution distribution = Distribution::uniform;  ///< Which of the three.
  Scalar a = 0;                                       ///< The lower bound, or the mean.
  Scalar b = 1;                                       ///< The upper bound, or the standard deviation.
  std::uint64_t seed = 0;                             ///< The same seed gives the same values.
  Shape shape = {};                                   ///< The result's shape.
  DType dtype = DType::f32;                           ///< The result's dtype.
  Device device = {};                                 ///< The result's device.

  TensorMeta infer() const;
  /// Draws the values on the host.
  TensorData generate() const;

  template <class B>
  Result<B, Random> decompose() const {
    return Value<B>::from(generate(), device);
  }
};

/// What dropout multiplies `x` by: 0 with probability `p`, else 1 / (1 - p).
struct DropoutMask {
  static constexpr std::string_view name = "dropout_mask";
  static constexpr Gradient gradient = Gradient::none;
  double p = 0.5;           ///< The probability of a zero.
  bool by_channel = false;  ///< One draw for each channel, as in `F.dropout2d`: the mask is [N, C, 1, ...].
  std::uint64_t seed = 0;   ///< The same seed gives the same mask on a given device.

  TensorMeta infer(const TensorMeta& x) const;
  /// Draws the mask on the host.
  TensorData generate(const TensorMeta& x) const;

  template <class B>
  Result<B, DropoutMask> decompose(const Value<B>& x) const {
    return Value<B>::from(generate(x.meta()), x.device());
  }
};

/// Converts the elements, like `x.to(dtype)`.
struct Cast {
  static constexpr std::string_view name = "cast";
  static constexpr Gradient gradient = Gradient::rule;
  DType dtype = DType::f32;  ///< The result's dtype.

  TensorMeta infer(const TensorMeta& x) const { return x.with(dtype); }
};

/// Moves a tensor, like `x.to(device)`.
struct ToDevice {
  static constexpr std::string_view name = "to_device";
  static constexpr Gradient gradient = Gradient::rule;
  Device device = {};  ///< The result's device.

  TensorMeta infer(const TensorMeta& x) const { return {x.shape, x.dtype, device}; }

  template <class B>
  Result<B, ToDevice> decompose(Value<B> x) const {
    return x.device() == device ? x : Value<B>::from(B::read(x), device);
  }
};

/// The same values, through which no gradient passes, like `x.detach()`.
struct Detach {
  static constexpr std::string_view name = "detach";
  static constexpr Gradient gradient = Gradient::none;

  static TensorMeta infer(const TensorMeta& x) { return x; }

  template <class B>
  Result<B, Detach> decompose(Primitive<B> x) const {
    return x;
  }
};

}  // namespace op
}  // namespace kiln
