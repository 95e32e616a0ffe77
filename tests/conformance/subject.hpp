#pragma once

#include "kiln/graph/any_op.hpp"

/// The backend under test, as functions of host arrays.
namespace kiln::conformance {

using graph::AnyOp;
using Arrays = std::vector<TensorData>;

/// How operands reach an op. The values are the same in each.
enum class Form : std::uint8_t {
  /// Dense, with no other owner, so a kernel may write over them.
  owned,
  /// Dense, and read again afterwards to see that they are unchanged.
  shared,
  channels_last,
  /// With the axes lying in reverse order.
  transposed,
  /// Every second element of a longer array, from an offset.
  strided,
  /// Dense, in read-only memory of the caller that ends where the elements do. Without `borrow`, it is `owned`.
  borrowed,
};
constexpr auto names_of(Form) { return names("owned", "shared", "channels_last", "transposed", "strided", "borrowed"); }
inline constexpr std::array all_forms{Form::owned,      Form::shared,  Form::channels_last,
                                      Form::transposed, Form::strided, Form::borrowed};

namespace subject {

Arrays run(const AnyOp& op, const Arrays& inputs, Form form = Form::owned);
/// The same through `Autodiff`, with every float input tracked.
Arrays run_tracked(const AnyOp& op, const Arrays& inputs, Form form);

/// The gradient of each input for `seed` on the first result. It is zeros where there is none.
/// The last `constants` inputs are not tracked.
Arrays gradients(const AnyOp& op, const Arrays& inputs, const TensorData& seed, Form form, std::size_t constants = 0);

/// The gradients, of each input and then of the seed, of the sum of `gradients` times `directions`.
Arrays second_gradients(const AnyOp& op, const Arrays& inputs, const TensorData& seed, const Arrays& directions,
                        std::size_t constants = 0);

}  // namespace subject
}  // namespace kiln::conformance
