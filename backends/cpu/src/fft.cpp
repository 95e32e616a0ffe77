// Many short real transforms are one matrix product, which runs so near the peak that it beats an FFT of each line.

#include <cmath>
#include <numbers>

#include "deferred.hpp"

namespace kiln {
namespace {

/// [frequencies, 2, points], as a matrix: the waves whose sums with a signal are its real and imaginary parts.
template <class T>
TensorData fourier_waves(std::int64_t frequencies, std::int64_t points, bool counts_negatives) {
  std::vector<T> cosines;
  std::vector<T> sines;
  for (std::int64_t i = 0; i < points; ++i) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(points);
    cosines.push_back(static_cast<T>(std::cos(angle)));
    sines.push_back(2 * i == points ? 0 : static_cast<T>(std::sin(angle)));
  }
  TensorData waves = TensorData::allocate({2 * frequencies, points}, dtype_of<T>);
  T* row = waves.mutable_values<T>().data();
  for (std::int64_t k = 0; k < frequencies; ++k, row += 2 * points) {
    const T weight = counts_negatives && k > 0 && 2 * k < points ? 2 : 1;
    for (std::int64_t i = 0, phase = 0; i < points; ++i) {
      row[i] = weight * cosines[phase];
      row[points + i] = weight * sines[phase];
      phase += phase + k < points ? k : k - points;
    }
  }
  return waves;
}

}  // namespace

Cpu::Primitive Cpu::run(const op::RealFft& op, Primitive x) {
  constexpr std::int64_t longest_line = 512;
  // Making the waves costs as much as the FFT of one line for each 16 points.
  constexpr std::int64_t points_per_line = 16;
  const Value<Cpu> given = std::move(x);
  const TensorMeta result = op.infer(given.meta());
  const Shape signal = op.inverse ? result.shape : given.shape();
  const std::int64_t points = signal.size(-1);
  const std::int64_t lines = signal.numel() / points;
  const std::int64_t frequencies = (op.inverse ? given.shape() : result.shape).size(-2);
  if (points > longest_line || lines * points_per_line < points) return op.decompose<Cpu>(given);

  const auto make_waves = result.dtype == DType::f32 ? fourier_waves<float> : fourier_waves<double>;
  const auto waves = Value<Cpu>::from(make_waves(frequencies, points, op.inverse), Device::cpu());
  if (op.inverse) return matmul(given.reshape({lines, 2 * frequencies}), waves).reshape(result.shape);
  return matmul(given.reshape({lines, points}), waves.mT()).reshape(result.shape);
}

}  // namespace kiln
