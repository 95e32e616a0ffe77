#pragma once

#include "kiln/ops/op.hpp"

namespace kiln {

enum class Distribution : std::uint8_t { uniform, normal, integers };
constexpr auto names_of(Distribution) { return names("uniform", "normal", "integers"); }

namespace op {

/// Brings host values to a backend.
struct Constant {
  static constexpr std::string_view name = "constant";
  static constexpr Gradient gradient = Gradient::none;
  TensorData data;
  Device device = {};

  TensorMeta infer() const { return {data.shape(), data.dtype(), device}; }
};

struct Full {
  static constexpr std::string_view name = "full";
  static constexpr Gradient gradient = Gradient::none;
  Shape shape;
  Scalar value = 0;
  DType dtype = DType::f32;
  Device device = {};

  TensorMeta infer() const;
};

/// `Full` with the shape, dtype and device of `x`.
struct FullLike {
  static constexpr std::string_view name = "full_like";
  static constexpr Gradient gradient = Gradient::none;
  Scalar value = 0;

  TensorMeta infer(const TensorMeta& x) const { return Full{x.shape, value, x.dtype, x.device}.infer(); }

  template <class B>
  Result<B, FullLike> decompose(const Value<B>& x) const {
    return Value<B>::full(x.meta(), value);
  }
};

/// Uniform in [a, b), normal with mean `a` and deviation `b`, or integers in [a, b). The seed decides the values.
struct Random {
  static constexpr std::string_view name = "random";
  static constexpr Gradient gradient = Gradient::none;
  Distribution distribution = Distribution::uniform;
  Scalar a = 0;
  Scalar b = 1;
  std::uint64_t seed = 0;
  Shape shape = {};
  DType dtype = DType::f32;
  Device device = {};

  TensorMeta infer() const;
  TensorData generate() const;

  template <class B>
  Result<B, Random> decompose() const {
    return Value<B>::from(generate(), device);
  }
};

/// What dropout multiplies `x` by: 0 with probability `p`, else 1 / (1 - p). `by_channel` draws once per [N, C].
struct DropoutMask {
  static constexpr std::string_view name = "dropout_mask";
  static constexpr Gradient gradient = Gradient::none;
  double p = 0.5;
  bool by_channel = false;
  std::uint64_t seed = 0;

  TensorMeta infer(const TensorMeta& x) const;
  TensorData generate(const TensorMeta& x) const;

  template <class B>
  Result<B, DropoutMask> decompose(const Value<B>& x) const {
    return Value<B>::from(generate(x.meta()), x.device());
  }
};

struct Cast {
  static constexpr std::string_view name = "cast";
  static constexpr Gradient gradient = Gradient::rule;
  DType dtype = DType::f32;

  TensorMeta infer(const TensorMeta& x) const { return x.with(dtype); }
};

struct ToDevice {
  static constexpr std::string_view name = "to_device";
  static constexpr Gradient gradient = Gradient::rule;
  Device device = {};

  TensorMeta infer(const TensorMeta& x) const { return {x.shape, x.dtype, device}; }

  template <class B>
  Result<B, ToDevice> decompose(Value<B> x) const {
    return x.device() == device ? x : Value<B>::from(B::read(x), device);
  }
};

/// The same values, through which no gradient passes.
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
