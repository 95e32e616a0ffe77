// An op of one's own, with its own gradient. Nothing in Kiln has to change for it.

#include "backend.hpp"

namespace mine {

using namespace kiln;

/// log(cosh(x)), a smooth absolute value.
struct LogCosh {
  static constexpr std::string_view name = "log_cosh";
  static constexpr Gradient gradient = Gradient::rule;

  static TensorMeta infer(const TensorMeta& x) {
    if (!is_float(x.dtype)) throw Error(fmt::format("log_cosh: the input is {}, but must hold floats", x));
    return x;
  }

  /// Serves every backend that has no kernel for the op.
  template <class B>
  Result<B, LogCosh> decompose(const Value<B>& x) const {
    return abs(x) + log1p(exp(abs(x) * -2)) - std::numbers::ln2;
  }
};

/// One tanh, where differentiating the decomposition would take a dozen ops.
template <class B>
Recorded<B> rule(const LogCosh& op, Needs, const Value<B>& x) {
  return {apply<B>(op, x), [x](const Value<B>& grad, Sink<B> sink) { sink.give(0, grad * tanh(x)); }};
}

template <class B, std::size_t Rank>
Tensor<B, Rank> log_cosh(Tensor<B, Rank> x) {
  return call<Tensor<B, Rank>>(LogCosh{}, std::move(x));
}

}  // namespace mine

int main() {
  return run_example([] {
    const auto x = kiln::Tensor<Training, 1>::randn({5}, {.dtype = kiln::DType::f64});
    const kiln::GradcheckResult result = kiln::gradcheck([](const auto& input) { return mine::log_cosh(input); }, x);
    fmt::println("log_cosh of {}\nis {}\n{}", x, mine::log_cosh(x),
                 result ? "and its gradient is right" : result.mismatch);
    return static_cast<bool>(result);
  });
}
