// Included once per target by dispatch.cpp. The transforms of Winograd's F(4x4, 3x3), on vectors of channels.

namespace kiln::detail::cpu::HWY_NAMESPACE {

// The interpolation points are 0, +p, -p, +q, -q and infinity. These p and q give less rounding error than 1 and 2.
constexpr float p1 = 0.625F;
constexpr float q1 = 1.5F;
constexpr float p2 = p1 * p1;
constexpr float q2 = q1 * q1;
// One over the product of each point's distances to the others.
constexpr float zero_share = 1 / (p2 * q2);
constexpr float p_share = 1 / (2 * p2 * (p2 - q2));
constexpr float q_share = 1 / (2 * q2 * (q2 - p2));

template <std::size_t N>
using Vecs = std::array<Vec, N>;

/// `a * factor + b`.
HWY_INLINE Vec fused(Vec a, float factor, Vec b) { return hn::MulAdd(a, splat(factor), b); }

struct InputRule {
  HWY_INLINE static Vecs<6> apply(const Vecs<6>& d) {
    const Vec p_even = fused(d[2], -q2, d[4]);
    const Vec p_odd = fused(d[1], -q2, d[3]);
    const Vec q_even = fused(d[2], -p2, d[4]);
    const Vec q_odd = fused(d[1], -p2, d[3]);
    return {fused(d[0], p2 * q2, fused(d[2], -p2, p_even)),
            fused(p_odd, p1, p_even),
            fused(p_odd, -p1, p_even),
            fused(q_odd, q1, q_even),
            fused(q_odd, -q1, q_even),
            fused(p_odd, -p2, fused(d[3], -q2, d[5]))};
  }
};

struct WeightRule {
  HWY_INLINE static Vecs<6> apply(const Vecs<3>& g) {
    const Vec p_even = fused(g[2], p2, g[0]) * splat(p_share);
    const Vec q_even = fused(g[2], q2, g[0]) * splat(q_share);
    return {g[0] * splat(zero_share),          fused(g[1], p1 * p_share, p_even),  fused(g[1], -p1 * p_share, p_even),
            fused(g[1], q1 * q_share, q_even), fused(g[1], -q1 * q_share, q_even), g[2]};
  }
};

struct OutputRule {
  HWY_INLINE static Vecs<4> apply(const Vecs<6>& m) {
    const Vec p_sum = m[1] + m[2];
    const Vec p_gap = m[1] - m[2];
    const Vec q_sum = m[3] + m[4];
    const Vec q_gap = m[3] - m[4];
    return {m[0] + p_sum + q_sum, fused(p_gap, p1, q_gap * splat(q1)), fused(p_sum, p2, q_sum * splat(q2)),
            fused(p_gap, p1 * p2, fused(q_gap, q1 * q2, m[5]))};
  }
};

/// The transpose of `OutputRule`.
struct GradientRule {
  HWY_INLINE static Vecs<6> apply(const Vecs<4>& y) {
    const Vec p_even = fused(y[2], p2, y[0]);
    const Vec p_odd = fused(y[3], p2, y[1]);
    const Vec q_even = fused(y[2], q2, y[0]);
    const Vec q_odd = fused(y[3], q2, y[1]);
    return {
        y[0], fused(p_odd, p1, p_even), fused(p_odd, -p1, p_even), fused(q_odd, q1, q_even), fused(q_odd, -q1, q_even),
        y[3]};
  }
};

/// The transpose of `WeightRule`.
struct WeightGradientRule {
  HWY_INLINE static Vecs<3> apply(const Vecs<6>& u) {
    const Vec p_sum = (u[1] + u[2]) * splat(p_share);
    const Vec q_sum = (u[3] + u[4]) * splat(q_share);
    return {fused(u[0], zero_share, p_sum + q_sum),
            fused(u[1] - u[2], p1 * p_share, (u[3] - u[4]) * splat(q1 * q_share)),
            fused(p_sum, p2, fused(q_sum, q2, u[5]))};
  }
};

/// Applies a rule down the columns of a square and then along its rows. Cells are numbered in row-major order.
template <class Rule, std::size_t In, std::size_t Out, class Read, class Write>
HWY_INLINE HWY_FLATTEN void transform_square(const Read& read, const Write& write) {
  std::array<Vecs<In>, Out> half;
  HWY_UNROLL(6)
  for (std::size_t column = 0; column < In; ++column) {
    Vecs<In> cells;
    HWY_UNROLL(6)
    for (std::size_t row = 0; row < In; ++row) cells[row] = read(static_cast<Index>(row * In + column));
    const Vecs<Out> made = Rule::apply(cells);
    HWY_UNROLL(6)
    for (std::size_t row = 0; row < Out; ++row) half[row][column] = made[row];
  }
  HWY_UNROLL(6)
  for (std::size_t row = 0; row < Out; ++row) {
    const Vecs<Out> made = Rule::apply(half[row]);
    HWY_UNROLL(6)
    for (std::size_t column = 0; column < Out; ++column) write(static_cast<Index>(row * Out + column), made[column]);
  }
}

/// Writes each element of a transformed tile to the next plane.
struct PlaneWriter {
  mutable float* next;
  Index plane;

  HWY_INLINE void operator()(Index, Vec values) const { store(values, std::exchange(next, next + plane)); }
};

void transform_input(const float* const* pixels, Index channels, float* to, Index plane) {
  for_each_vector(channels, [=](Index c, Index n) {
    transform_square<InputRule, 6, 6>([=](Index cell) { return load(pixels[cell] + c, n); },
                                      PlaneWriter{to + c, plane});
  });
}

void transform_gradient(const float* const* pixels, Index first, Index channels, float* to, Index plane) {
  for_each_vector(channels, [=](Index c, Index n) {
    transform_square<GradientRule, 4, 6>([=](Index cell) { return load(pixels[cell] + first + c, n); },
                                         PlaneWriter{to + c, plane});
  });
}

void transform_output(const float* from, Index plane, Index channels, const Index* offsets, const Finish& given,
                      float* y) {
  const Finish finish = given;
  for_each_vector(channels, [=](Index c, Index n) {
    const Vec scale = finish.scale != nullptr ? load(finish.scale + c, n) : splat(1);
    const Vec shift = finish.shift != nullptr ? load(finish.shift + c, n) : splat(0);
    const auto write = [=](Index cell, Vec values) {
      if (offsets[cell] < 0) return;
      values = hn::MulAdd(values, scale, shift);
      if (finish.residual != nullptr) values = values + load(finish.residual + offsets[cell] + c, n);
      if (finish.activation.is_clamp()) values = clamp(values, finish.activation.low, finish.activation.high);
      store(values, y + offsets[cell] + c, n);
    };
    transform_square<OutputRule, 6, 4>([=](Index cell) { return load(from + cell * plane + c); }, write);
  });
  if (!finish.activation.needs_own_pass()) return;
  for (const Index offset : std::span(offsets, 16)) {
    if (offset >= 0) activate(finish.activation, channels, y + offset, y + offset);
  }
}

void transform_weight(const float* taps, Index count, float* to, Index plane) {
  for (Index i = 0; i < count; i += lanes) {
    transform_square<WeightRule, 3, 6>([=](Index tap) { return load(taps + tap * count + i); },
                                       PlaneWriter{to + i, plane});
  }
}

void transform_weight_gradient(const float* from, Index plane, Index count, float* taps, Index row_stride,
                               Index column_stride) {
  for_each_vector(count, [=](Index i, Index n) {
    transform_square<WeightGradientRule, 6, 3>(
        [=](Index cell) { return load(from + cell * plane + i, n); },
        [=](Index tap, Vec values) { store(values, taps + tap / 3 * row_stride + tap % 3 * column_stride + i, n); });
  });
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
