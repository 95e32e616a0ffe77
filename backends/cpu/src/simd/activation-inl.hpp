// Included once per target by dispatch.cpp. Activation functions and their gradients.

namespace kiln::detail::cpu::HWY_NAMESPACE {

/// The standard normal distribution at `x`.
struct Normal {
  HWY_INLINE explicit Normal(Vec x) {
    const Vec bell = decay(x * x * splat(-0.5F));
    const Vec tail = scaled_erfc(hn::Abs(x) * splat(std::numbers::sqrt2_v<float> / 2)) * bell * splat(0.5F);
    cumulative = hn::IfThenElse(hn::Lt(x, splat(0)), tail, splat(1) - tail);
    density = bell * splat(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>);
  }

  Vec cumulative;
  Vec density;
};

constexpr auto gelu_linear = static_cast<float>(op::GeluTanh::linear);
constexpr auto gelu_cubic = static_cast<float>(op::GeluTanh::cubic);

HWY_INLINE Vec gelu_gate(Vec x) { return logistic(x * polynomial(x * x, gelu_cubic, gelu_linear)); }
HWY_INLINE Vec logistic_slope(Vec y) { return y * (splat(1) - y); }
HWY_INLINE Vec where_positive(Vec x, Vec yes, Vec no) { return hn::IfThenElse(hn::Gt(x, splat(0)), yes, no); }

void activate(const Nonlinearity& function, Index count, const float* x, float* y) {
  using Kind = Nonlinearity::Kind;
  const auto each = [&](const auto& of_vector) { map_vectors(count, x, y, of_vector); };
  const Nonlinearity f = function;  // a copy, which no store can alias
  switch (f.kind) {
    case Kind::none: return each([](Vec v) { return v; });
    case Kind::clamp: return each([=](Vec v) { return clamp(v, f.low, f.high); });
    case Kind::leaky_relu: return each([=](Vec v) { return where_positive(v, v, v * splat(f.slope)); });
    case Kind::elu:
      return each([=](Vec v) {
        return hn::IfThenElse(hn::Le(v, splat(0)), hn::Expm1(tag, clamp(v, -80, 0)) * splat(f.slope), v);
      });
    case Kind::gelu: return each([](Vec v) { return v * Normal(v).cumulative; });
    case Kind::gelu_tanh: return each([](Vec v) { return v * gelu_gate(v); });
    case Kind::silu: return each([](Vec v) { return v * logistic(v); });
    case Kind::softplus: return each([](Vec v) { return relu(v) + hn::Log1p(tag, exponential(hn::Neg(hn::Abs(v)))); });
  }
}

void activate_backward(const Nonlinearity& function, Index count, const float* x, const float* grad, float* dx) {
  using Kind = Nonlinearity::Kind;
  const auto each = [&](const auto& of_vectors) {
    for_each_vector(count, [=](Index i, Index n) { store(of_vectors(load(x + i, n), load(grad + i, n)), dx + i, n); });
  };
  const Nonlinearity f = function;
  switch (f.kind) {
    case Kind::none: return each([](Vec, Vec g) { return g; });
    case Kind::clamp:
      return each([=](Vec v, Vec g) {
        return hn::IfThenZeroElse(hn::Or(hn::Le(v, splat(f.low)), hn::Ge(v, splat(f.high))), g);
      });
    case Kind::leaky_relu: return each([=](Vec v, Vec g) { return where_positive(v, g, g * splat(f.slope)); });
    case Kind::elu:
      return each([=](Vec v, Vec g) { return where_positive(v, g, g * exponential(v) * splat(f.slope)); });
    case Kind::gelu:
      return each([](Vec v, Vec g) {
        const Normal normal(v);
        return g * hn::MulAdd(v, normal.density, normal.cumulative);
      });
    case Kind::gelu_tanh:
      return each([](Vec v, Vec g) {
        const Vec gate = gelu_gate(v);
        return g * hn::MulAdd(logistic_slope(gate) * v, polynomial(v * v, 3 * gelu_cubic, gelu_linear), gate);
      });
    case Kind::silu:
      return each([](Vec v, Vec g) {
        const Vec gate = logistic(v);
        return g * hn::MulAdd(logistic_slope(gate), v, gate);
      });
    case Kind::softplus: return each([](Vec v, Vec g) { return g * logistic(v); });
  }
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
