// Fourier transforms.

#include "kiln/fft/formulas.hpp"
#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

/// The last axis has the real part, and may have the imaginary one.
Array complex_input(const Array& x) {
  require(x.size(-1) == 1 || x.size(-1) == 2, "it takes a last axis of 1 or 2, not {}", x.shape());
  return fft::resized(x.widened(), x.ndim() - 1, 2);
}

Array fourier(const Array& x, std::int64_t dim, std::int64_t length, bool inverts, bool is_one_sided) {
  const fft::Options options{.dims = {dim}, .sizes = {table_size(static_cast<double>(length))}};
  if (inverts && is_one_sided) return fft::to_real(complex_input(x), options, true).unsqueeze(-1);
  const Array y = fft::transform(complex_input(x), options, inverts);
  return is_one_sided ? y.slice(dim, 0, length / 2 + 1) : y;
}

Array discrete_fourier(Call& node) {
  const Array& x = node[0];
  const auto dim = static_cast<std::int64_t>(x.shape().axis(node.has(2) ? int_of(node[2]) : node.integer("axis", -2)));
  require(dim < x.ndim() - 1, "the last axis holds the complex parts, and cannot be transformed");
  const bool inverts = node.integer("inverse") != 0;
  const bool is_one_sided = node.integer("onesided") != 0;
  const std::int64_t usual_length = inverts && is_one_sided ? 2 * x.size(dim) - 2 : x.size(dim);
  return fourier(x, dim, node.has(1) ? int_of(node[1]) : usual_length, inverts, is_one_sided);
}

Array short_time_fourier(Call& node) {
  const Array signal = node[0].rank() == 2 ? node[0].unsqueeze(2) : node[0];
  const std::int64_t length = node.has(3) ? int_of(node[3]) : node.has(2) ? node[2].size(0) : signal.size(1);
  const Array frames = unfold(signal, 1, length, int_of(node[1]));
  return fourier((node.has(2) ? frames * node[2] : frames).mT(), 2, length, false, node.integer("onesided") != 0);
}

}  // namespace

void add_signals(KernelTable& table) {
  table["DFT"] = one(discrete_fourier);
  table["STFT"] = one(short_time_fourier);
}

}  // namespace kiln::detail::onnx
