// New tensors, copies and conversions.

#include "kiln/tensor/index.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

Array repeated(const Array& value, const Shape& shape) { return copied(value.expand(shape)); }

Array range_of(const Call& call, Scalar start, Scalar end, Scalar step) {
  if (start.is_integer() && end.is_integer() && step.is_integer())
    return run(op::Arange{start.size(), end.size(), step.integer(), call.dtype()});
  const double count = std::ceil((end.real() - start.real()) / step.real());
  require(count >= 0 && count < 0x1p59, "there is no range from {} to {} in steps of {}", start.real(), end.real(),
          step.real());
  return counting(static_cast<std::int64_t>(count)).cast(DType::f64) * step + start;
}

/// In f64. As in PyTorch, the second half is counted back from the end, and the ends get no gradient.
Array evenly_spaced(const Argument& start, const Argument& end, SymInt steps) {
  const auto wide = [](const Argument& bound) {
    return as_tensor(bound, ScalarType::of(DType::f64)).detach().cast(DType::f64);
  };
  const Array step = (wide(end) - wide(start)) / sym_max(steps - 1, 1);
  const Array i = counting(steps).cast(DType::f64);
  return where(i < sym_max(steps / 2, 1), wide(start) + step * i, wide(end) - step * (Scalar(steps - 1) - i));
}

Array cosine_window(SymInt length, bool periodic, double alpha, double beta) {
  if (length == 1) return filled({1}, 1, DType::f64);
  const Array turns = counting(length).cast(DType::f64) / (periodic ? length : length - 1);
  return alpha - cos(turns * (2 * std::numbers::pi)) * beta;
}

template <bool Upper>
Array triangle_indices(std::int64_t rows, std::int64_t columns, std::int64_t offset) {
  const Array all = filled({rows, columns}, true, DType::boolean);
  return Array::from(coordinates_of_true(Interpreted::read(Upper ? triu(all, offset) : tril(all, offset))), {}).mT();
}

}  // namespace

void add_creation(OperatorTable& table) {
  const auto of_size = [](Dims size, Promoted value) { return repeated(value, size); };
  const auto like = [](Array x, Promoted value) { return repeated(value, x.shape()); };
  const auto beside = [](Array, Dims size, Promoted value) { return repeated(value, size); };
  // Memory that was never written is never shown.
  table.add_linear("full|zeros|empty(size, fill_value=0)", of_size);
  table.add_linear("ones(size, fill_value=1)", of_size);
  table.add_linear("full_like|zeros_like|empty_like|zero(self, fill_value=0)", like);
  table.add_linear("ones_like(self, fill_value=1)", like);
  table.add_linear("fill(self, value)", like);
  table.add_linear("new_full|new_zeros|new_empty(self, size, fill_value=0)", beside);
  table.add_linear("new_ones(self, size, fill_value=1)", beside);
  table.add_linear("empty_strided|empty_permuted(size, stride=None, physical_layout=None)",
                   [](const Call& call, Dims size, std::optional<Dims>, std::optional<Dims>) {
                     return filled(size, 0, call.dtype());
                   });
  table.add_linear("scalar_tensor(s)", [](Promoted value) { return value; });
  table.add("arange(start=0, end, step=1)", range_of);
  table.add("linspace(start, end, steps)", evenly_spaced);
  table.add("logspace(start, end, steps, base=10)", [](Argument start, Argument end, SymInt steps, double base) {
    return pow(number(base, DType::f64), evenly_spaced(start, end, steps));
  });
  table.add("eye(n, m=None)",
            [](SymInt n, std::optional<SymInt> m) { return counting(n).unsqueeze(1) == counting(m.value_or(n)); });
  table.add("hann_window(window_length, periodic=True)",
            [](SymInt length, bool periodic) { return cosine_window(length, periodic, 0.5, 0.5); });
  table.add("hamming_window(window_length, periodic=True, alpha=0.54, beta=0.46)", cosine_window);
  table.add("tril_indices(row, col, offset=0)", triangle_indices<false>);
  table.add("triu_indices(row, col, offset=0)", triangle_indices<true>);
  table.add("one_hot(self, num_classes=-1)", [](Array x, SymInt classes) {
    return run(op::OneHot{classes == -1 ? SymInt(Interpreted::read(x.max()).item<std::int64_t>()) + 1 : classes}, x);
  });

  table.add_linear("alias|clone|contiguous|lift_fresh|positive|resolve_conj|resolve_neg|to|_to_copy(self)",
                   [](Promoted x) { return x; });
  table.add_linear("to|type_as(self, other)", [](Promoted x, Array) { return x; });
  table.add_linear("kiln.copied(self)", copied);
  table.add_linear("copy(self, src)", [](Array x, Promoted source) { return repeated(source, x.shape()); });
  table.add_linear("detach(self)", [](Array x) { return x.detach(); });
  // What a write leaves that autograd does not see.
  table.add_linear("kiln.with_values(self, values)", [](Array x, Array values) {
    return is_float(x.dtype()) ? values.detach() + zeros_with_gradient(x) : values;
  });
  // The softmax of 0 and z gives the second class the probability sigmoid(z).
  table.add("kiln.two_classes(self)", [](Array z) { return flat(z).unsqueeze(1).append(1, 0).flip(1); });
}

}  // namespace kiln::detail::pt2
