// Included once per target by dispatch.cpp. The gates of recurrent cells, in one pass.

namespace kiln::detail::cpu::HWY_NAMESPACE {

/// tanh. Near 0 the series keeps the relative error small.
HWY_INLINE Vec squash(Vec x) {
  const Vec series = x * polynomial(x * x, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F);
  const Vec power = decay(hn::Abs(x) * splat(-2));
  const Vec far = hn::CopySign((splat(1) - power) / (splat(1) + power), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), series, far);
}

/// One vector of a cell's units. Its gates, and the h and c of its state, lie `width` apart.
struct Units {
  const CellStep& step;
  Index first;
  Index count;

  HWY_INLINE Vec get(const float* x, Index part) const { return load(x + part * step.width + first, count); }
  HWY_INLINE void put(Vec values, float* x, Index part) const { store(values, x + part * step.width + first, count); }
  HWY_INLINE Vec gate(Index part) const { return get(step.from_input, part) + get(step.from_hidden, part); }
  /// A GRU's new value.
  HWY_INLINE Vec candidate(Vec reset) const {
    return squash(hn::MulAdd(reset, get(step.from_hidden, 2), get(step.from_input, 2)));
  }
};

void cell(const CellStep& step, float* next) {
  for (Index first = step.first; first < step.last; first += lanes) {
    const Units u{step, first, step.last - first};
    if (step.kind == CellKind::lstm) {
      const Vec memory = logistic(u.gate(1)) * u.get(step.previous, 1) + logistic(u.gate(0)) * squash(u.gate(2));
      u.put(logistic(u.gate(3)) * squash(memory), next, 0);
      u.put(memory, next, 1);
    } else if (step.kind == CellKind::gru) {
      const Vec update = logistic(u.gate(1));
      u.put(u.candidate(logistic(u.gate(0))) * (splat(1) - update) + u.get(step.previous, 0) * update, next, 0);
    } else {
      u.put(step.kind == CellKind::rnn_tanh ? squash(u.gate(0)) : relu(u.gate(0)), next, 0);
    }
  }
}

HWY_INLINE Vec squash_slope(Vec y) { return hn::NegMulAdd(y, y, splat(1)); }

HWY_INLINE void lstm_backward(const Units& u, const float* next, float* carried, float* of_gates) {
  const Vec input = logistic(u.gate(0));
  const Vec forget = logistic(u.gate(1));
  const Vec written = squash(u.gate(2));
  const Vec output = logistic(u.gate(3));
  const Vec shown = squash(u.get(next, 1));
  const Vec of_hidden = u.get(carried, 0);
  const Vec of_memory = u.get(carried, 1) + of_hidden * output * squash_slope(shown);
  u.put(of_memory * written * logistic_slope(input), of_gates, 0);
  u.put(of_memory * u.get(u.step.previous, 1) * logistic_slope(forget), of_gates, 1);
  u.put(of_memory * input * squash_slope(written), of_gates, 2);
  u.put(of_hidden * shown * logistic_slope(output), of_gates, 3);
  u.put(splat(0), carried, 0);
  u.put(of_memory * forget, carried, 1);
}

HWY_INLINE void gru_backward(const Units& u, float* carried, float* of_input, float* of_hidden) {
  const Vec reset = logistic(u.gate(0));
  const Vec update = logistic(u.gate(1));
  const Vec fresh = u.candidate(reset);
  const Vec grad = u.get(carried, 0);
  const Vec of_fresh = grad * (splat(1) - update) * squash_slope(fresh);
  for (float* gates : {of_input, of_hidden}) {
    u.put(of_fresh * u.get(u.step.from_hidden, 2) * logistic_slope(reset), gates, 0);
    u.put(grad * (u.get(u.step.previous, 0) - fresh) * logistic_slope(update), gates, 1);
  }
  u.put(of_fresh, of_input, 2);
  u.put(of_fresh * reset, of_hidden, 2);
  u.put(grad * update, carried, 0);
}

void cell_backward(const CellStep& step, const float* next, float* carried, float* of_input, float* of_hidden) {
  for (Index first = step.first; first < step.last; first += lanes) {
    const Units u{step, first, step.last - first};
    if (step.kind == CellKind::lstm) {
      lstm_backward(u, next, carried, of_input);
    } else if (step.kind == CellKind::gru) {
      gru_backward(u, carried, of_input, of_hidden);
    } else {
      const Vec y = u.get(next, 0);
      const Vec grad = u.get(carried, 0);
      u.put(step.kind == CellKind::rnn_tanh ? grad * squash_slope(y) : hn::IfThenZeroElse(hn::Le(y, splat(0)), grad),
            of_input, 0);
      u.put(splat(0), carried, 0);
    }
  }
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
