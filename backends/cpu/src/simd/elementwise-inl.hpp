// Included once per target by dispatch.cpp. Loops over flat arrays.

namespace kiln::detail::cpu::HWY_NAMESPACE {

template <class Function>
HWY_INLINE bool map_vectors(Index count, const float* x, float* y, const Function& function) {
  for_each_vector(count, [&](Index i, Index n) { store(function(load(x + i, n)), y + i, n); });
  return true;
}

/// False for NaN.
bool all_within(Index count, const float* x, float low, float high) {
  bool holds = true;
  for_each_vector(count, [&](Index i, Index n) {
    const Vec v = load(x + i, n);
    holds &= hn::AllTrue(tag, hn::Or(hn::And(hn::Ge(v, splat(low)), hn::Le(v, splat(high))),
                                     hn::Not(hn::FirstN(tag, static_cast<std::size_t>(n)))));
  });
  return holds;
}

/// For an approximation that is valid from `low` to `high`. Only the other lanes take `exact`, so that no value's bits
/// depend on its neighbours.
template <class Function>
HWY_INLINE bool map_within(Index count, const float* x, float* y, float low, float high, const Function& function,
                           float (*exact)(float)) {
  for_each_vector(count, [&](Index i, Index n) {
    const Vec given = load(x + i, n);
    const auto is_within = hn::And(hn::Ge(given, splat(low)), hn::Le(given, splat(high)));
    store(hn::IfThenElse(is_within, function(hn::IfThenElse(is_within, given, splat(1))), given), y + i, n);
    if (hn::AllTrue(tag, is_within)) return;
    std::array<float, lanes> values;
    store(given, values.data());
    for (Index lane = 0; lane < n; ++lane) {
      if (!(values[lane] >= low && values[lane] <= high)) y[i + lane] = exact(values[lane]);
    }
  });
  return true;
}

/// Highway's `Exp` goes wrong for extreme inputs, so they are clamped to where f32 already gives 0 or infinity.
HWY_INLINE Vec exponential(Vec x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(tag, hn::Clamp(x, splat(-200), splat(100))));
}

/// exp(x) for x from -87 to 89, in half the steps of `exponential`. It overflows from 88.4 on.
HWY_INLINE Vec bounded_exponential(Vec x) {
  // Adding 1.5 * 2^23 rounds to an integer, which ends up in the low bits. 127 is the bias of an f32's exponent.
  constexpr float rounder = 0x1.8p23F + 127;
  constexpr float ln2_high = 0x1.62e4p-1F;  // short, so that its multiples are exact
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
  const Vec biased = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(rounder));
  const Vec twos = biased - splat(rounder);
  const Vec rest = hn::NegMulAdd(twos, splat(ln2_low), hn::NegMulAdd(twos, splat(ln2_high), x));
  return polynomial(rest, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F) *
         hn::BitCast(tag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), biased)));
}

/// exp(x) for x up to 0. Below 4e-31 it gives 0, since denormals would slow the products that follow many times over.
HWY_INLINE Vec decay(Vec x) {
  const auto is_negligible = hn::Lt(x, splat(-70));
  return hn::IfThenZeroElse(is_negligible, bounded_exponential(hn::IfThenZeroElse(is_negligible, x)));
}

HWY_INLINE Vec logistic(Vec x) { return splat(1) / (splat(1) + bounded_exponential(clamp(hn::Neg(x), -80, 89))); }

/// erfc(x) * exp(x^2) for x from 0 on, by Abramowitz and Stegun's formula 7.1.26. It gives erfc within 2e-7.
HWY_INLINE Vec scaled_erfc(Vec x) {
  const Vec t = splat(1) / hn::MulAdd(x, splat(0.3275911F), splat(1));
  return t * polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F);
}

/// Near 0 the series keeps the relative error small.
HWY_INLINE Vec error_function(Vec x) {
  const Vec size = hn::Min(hn::Abs(x), splat(6));
  const Vec square = size * size;
  const Vec series = polynomial(square, -1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F);
  const Vec far = hn::NegMulAdd(scaled_erfc(size), bounded_exponential(hn::Neg(square)), splat(1));
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(0.5F)), series * size * splat(1.1283791671F), far), x);
}

bool unary(UnaryKind kind, Index count, const float* x, float* y) {
  constexpr float most = std::numeric_limits<float>::max();
  const auto each = [&](const auto& function) { return map_vectors(count, x, y, function); };
  const auto within = [&](float low, float high, const auto& function, float (*exact)(float)) {
    return map_within(count, x, y, low, high, function, exact);
  };
  switch (kind) {
    case UnaryKind::neg: return each([](Vec v) { return hn::Neg(v); });
    case UnaryKind::abs: return each([](Vec v) { return hn::Abs(v); });
    case UnaryKind::sqrt: return each([](Vec v) { return hn::Sqrt(v); });
    case UnaryKind::rsqrt: return each([](Vec v) { return splat(1) / hn::Sqrt(v); });
    case UnaryKind::floor: return each([](Vec v) { return hn::Floor(v); });
    case UnaryKind::ceil: return each([](Vec v) { return hn::Ceil(v); });
    case UnaryKind::round: return each([](Vec v) { return hn::Round(v); });
    case UnaryKind::exp: return each([](Vec v) { return exponential(v); });
    case UnaryKind::expm1: return within(-80, 80, [](Vec v) { return hn::Expm1(tag, v); }, expm1f);
    case UnaryKind::log: return within(1e-37F, most, [](Vec v) { return hn::Log(tag, v); }, logf);
    case UnaryKind::log1p: return within(-0.99F, 1e30F, [](Vec v) { return hn::Log1p(tag, v); }, log1pf);
    case UnaryKind::sin: return within(-1000, 1000, [](Vec v) { return hn::Sin(tag, v); }, sinf);
    case UnaryKind::cos: return within(-1000, 1000, [](Vec v) { return hn::Cos(tag, v); }, cosf);
    case UnaryKind::tanh: return within(-most, most, [](Vec v) { return hn::Tanh(tag, v); }, tanhf);
    case UnaryKind::erf: return within(-most, most, [](Vec v) { return error_function(v); }, erff);
    case UnaryKind::sigmoid: return each([](Vec v) { return logistic(v); });
    default: return false;
  }
}

HWY_INLINE Vec greater(Vec a, Vec b) { return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a); }
HWY_INLINE Vec lesser(Vec a, Vec b) { return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a); }

bool binary(BinaryKind kind, Index count, const float* a, const float* b, float* y) {
  const auto each = [&](const auto& function) {
    for_each_vector(count, [&](Index i, Index n) { store(function(load(a + i, n), load(b + i, n)), y + i, n); });
    return true;
  };
  switch (kind) {
    case BinaryKind::add: return each([](Vec u, Vec v) { return u + v; });
    case BinaryKind::sub: return each([](Vec u, Vec v) { return u - v; });
    case BinaryKind::mul: return each([](Vec u, Vec v) { return u * v; });
    case BinaryKind::div: return each([](Vec u, Vec v) { return u / v; });
    case BinaryKind::maximum: return each([](Vec u, Vec v) { return greater(u, v); });
    case BinaryKind::minimum: return each([](Vec u, Vec v) { return lesser(u, v); });
    case BinaryKind::pow: return all_within(count, b, 2, 2) && each([](Vec u, Vec) { return u * u; });
    default: return false;
  }
}

void add_scaled(Index count, const float* a, float scale, const float* b, float* y) {
  for_each_vector(count,
                  [=](Index i, Index n) { store(hn::MulAdd(load(b + i, n), splat(scale), load(a + i, n)), y + i, n); });
}

float sum(Index count, const float* x) {
  std::array<Vec, 4> sums{splat(0), splat(0), splat(0), splat(0)};
  for (; count >= 4 * lanes; count -= 4 * lanes) {
    HWY_UNROLL(4)
    for (Vec& part : sums) part = part + load(std::exchange(x, x + lanes));
  }
  for_each_vector(count, [&](Index i, Index n) { sums[0] = sums[0] + load(x + i, n); });
  return hn::ReduceSum(tag, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

float extreme(bool greatest, Index count, const float* x) {
  const Vec first = splat(x[0]);
  Vec best = first;
  for_each_vector(count, [&](Index i, Index n) {
    const Vec next = hn::IfThenElse(hn::FirstN(tag, static_cast<std::size_t>(n)), load(x + i, n), first);
    best = greatest ? greater(best, next) : lesser(best, next);
  });
  if (!hn::AllFalse(tag, hn::IsNaN(best))) return std::numeric_limits<float>::quiet_NaN();
  return greatest ? hn::ReduceMax(tag, best) : hn::ReduceMin(tag, best);
}

void adam(const AdamCoefficients& with, Index count, const float* parameter, const float* grad, float* mean,
          float* square, float* updated) {
  for_each_vector(count, [=](Index i, Index n) {
    const Vec p = load(parameter + i, n);
    const Vec g = hn::MulAdd(p, splat(with.gradient_decay), load(grad + i, n));
    const Vec m = hn::MulAdd(load(mean + i, n), splat(with.beta1), g * splat(with.share1));
    const Vec v = hn::MulAdd(load(square + i, n), splat(with.beta2), g * g * splat(with.share2));
    const Vec direction = m / hn::MulAdd(hn::Sqrt(v), splat(with.inverse_root_correction), splat(with.eps));
    store(m, mean + i, n);
    store(v, square + i, n);
    store(hn::NegMulAdd(direction, splat(with.step_size), p * splat(with.shrink)), updated + i, n);
  });
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
