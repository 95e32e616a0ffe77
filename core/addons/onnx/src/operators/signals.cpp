// Fourier transforms, as products with a table of sines and cosines.

#include <complex>

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

/// The first `outputs` entries of the transform of `length` points, along the last axis but one of `x`. Its last axis
/// has the real part, and may have the imaginary one. Input `i` counts `weights[i]` times.
Array fourier(const Array& x, std::int64_t length, std::int64_t outputs, double direction,
              const std::vector<double>& weights) {
  const std::int64_t parts = x.size(-1);
  require((parts == 1 || parts == 2) && length > 0,
          "it takes a last axis of 1 or 2 and a positive length, not {} and {}", x.shape(), length);
  const std::int64_t inputs = std::min(x.size(-2), std::ssize(weights));
  std::vector<double> turns;
  turns.reserve(table_size(static_cast<double>(inputs * parts) * 2 * static_cast<double>(outputs)));
  for (std::int64_t row = 0; row < inputs * parts; ++row) {
    for (std::int64_t k = 0; k < outputs; ++k) {
      const std::int64_t i = row / parts;
      const double angle =
          direction * 2 * std::numbers::pi * static_cast<double>(i * k % length) / static_cast<double>(length);
      const std::complex<double> turned =
          std::polar(1.0, angle) * weights[i] * (row % parts == 0 ? 1 : std::complex<double>(0, 1));
      turns.insert(turns.end(), {turned.real(), turned.imag()});
    }
  }
  const Array wide = x.slice(-2, 0, inputs).cast(DType::f64).flatten(-2);
  return product(wide, factors(turns, wide).reshape({inputs * parts, 2 * outputs}))
      .reshape(x.shape().before(x.rank() - 2) + Shape{outputs, 2});
}

Array discrete_fourier(Call& node) {
  const std::size_t axis = node[0].shape().axis(node.has(2) ? int_of(node[2]) : node.integer("axis", -2));
  const std::size_t last = node[0].rank() - 1;
  require(axis < last, "the last axis holds the complex parts, and cannot be transformed");
  const Array x = moved_axis(node[0], axis, last - 1);
  const bool inverts = node.integer("inverse") != 0;
  const bool is_one_sided = node.integer("onesided") != 0;
  const bool restores_reals = inverts && is_one_sided;
  const std::int64_t length = table_size(
      node.has(1) ? real_of(node[1]) : static_cast<double>(restores_reals ? 2 * x.size(-2) - 2 : x.size(-2)));
  std::vector<double> weights(restores_reals ? length / 2 + 1 : length, inverts ? 1 / static_cast<double>(length) : 1);
  // Each of these also stands for its mirror image.
  for (std::int64_t i = 1; restores_reals && 2 * i < length; ++i) weights[i] *= 2;
  const Array y = fourier(x, length, is_one_sided && !inverts ? length / 2 + 1 : length, inverts ? 1 : -1, weights);
  return moved_axis(restores_reals ? y.slice(-1, 0, 1) : y, last - 1, axis);
}

Array short_time_fourier(Call& node) {
  const Array signal = node[0].rank() == 2 ? node[0].unsqueeze(2) : node[0];
  const std::int64_t step = int_of(node[1]);
  const std::int64_t length = node.has(3) ? int_of(node[3]) : node.has(2) ? node[2].size(0) : signal.size(1);
  require(step > 0 && length > 0 && length <= signal.size(1), "frames of {} at steps of {} do not fit {}", length, step,
          signal.shape());
  const Array frames =
      signal.index_select(1, counting((signal.size(1) - length) / step + 1).unsqueeze(1) * step + counting(length));
  return fourier(node.has(2) ? frames * node[2].unsqueeze(1) : frames, length,
                 node.integer("onesided") != 0 ? length / 2 + 1 : length, -1, std::vector<double>(length, 1));
}

}  // namespace

void add_signals(KernelTable& table) {
  table["DFT"] = one(discrete_fourier);
  table["STFT"] = one(short_time_fourier);
}

}  // namespace kiln::detail::onnx
