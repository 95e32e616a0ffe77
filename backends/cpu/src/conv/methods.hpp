#pragma once

#include <functional>

#include "arithmetic.hpp"
#include "fusion.hpp"

/// The conv algorithms. All take three spatial axes, and f32 or, where they say so, f64. Activations are channels-last,
/// and a weight's gradient is laid out [D, H, W, C, K]. The caller allocates the results.
namespace kiln::detail::cpu {

/// The direct method follows `arithmetic`. The others compute in f32.
struct ConvProblem : ConvGeometry {
  Arithmetic arithmetic = Arithmetic::f32;
};

inline Dims weight_strides(const Shape& shape) {
  return dense_strides(shape, Dims::range(2, shape.rank()) + Dims{1, 0});
}

inline bool fills_a_vector(Index channels) { return channels >= simd().lanes; }

/// Any conv, also in f64, as matrix products over a padded copy of the input.
namespace direct {
void forward(const ConvProblem& conv, const Array& x, const Array& weight, const Epilogue& epilogue, const Array& y);
void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx);
void weight_gradient(const ConvProblem& conv, const Array& x, const Array& dy, const Array& dw);

/// Writes line number `line` of a result, which is a run of pixels along its last axis, on the calling thread.
using LineWriter = std::function<void(Index line, float* out)>;
/// For an f32 conv of one group whose window is a single cell. It refers to `x` and `epilogue`.
LineWriter pointwise_lines(const Array& x, const Array& weight, const Epilogue& epilogue);
}  // namespace direct

/// For an input with too few channels to fill a vector. The taps along the last axis count as channels too.
namespace narrow {
bool pays(const ConvGeometry& conv);
void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx);
}  // namespace narrow

/// F(4x4, 3x3) on the last two axes, with a quarter of the multiplications. A larger window is cut into 3x3 pieces,
/// which count as channels, as do the taps along the depth.
namespace winograd {
bool applies(const ConvGeometry& conv);
/// Whether it should beat a direct conv, counting the cost of its transforms and of partial tiles.
bool pays(const ConvProblem& conv);
void forward(const ConvProblem& conv, const Array& x, const Array& weight, const Epilogue& epilogue, const Array& y);
void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx);
void weight_gradient(const ConvProblem& conv, const Array& x, const Array& dy, const Array& dw);
}  // namespace winograd

/// For one filter on each channel. It vectorizes over channels, since there is no matrix product to block.
namespace depthwise {
bool applies(const ConvGeometry& conv);
void forward(const ConvProblem& conv, const Array& x, const Array& weight, const Epilogue& epilogue, const Array& y);
void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx);
void weight_gradient(const ConvProblem& conv, const Array& x, const Array& dy, const Array& dw);
/// For an input of depth 1 that is computed as it is needed, a few lines at a time, and so never leaves the cache.
void forward_from_lines(const ConvGeometry& conv, const direct::LineWriter& x, const Array& weight,
                        const Epilogue& epilogue, const Array& y);
}  // namespace depthwise

}  // namespace kiln::detail::cpu
