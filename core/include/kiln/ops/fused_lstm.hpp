#pragma once

#include "kiln/ops/value.hpp"

/// A whole LSTM layer as one kernel, for a backend whose library has one. What such a kernel saves for its backward
/// pass has no documented shape, so these ops have no decomposition and never stand in a graph.
namespace kiln::detail {

/// For `x` [T, N, E] and `initial` [N, 2 H], it returns [T + 1, N, H], which is h after each step and then the last c,
/// and the kernel's workspace.
struct FusedLstm {
  static constexpr std::string_view name = "lstm";
  static constexpr Gradient gradient = Gradient::rule;
  bool reverse = false;
  bool keeps_workspace = false;

  static std::array<TensorMeta, 2> infer(const TensorMeta& x, const TensorMeta& initial, const TensorMeta& weight_ih,
                                         const TensorMeta& weight_hh, const TensorMeta& bias);
};

/// The gradients of the five operands of `FusedLstm`.
struct FusedLstmBackward {
  static constexpr std::string_view name = "lstm_backward";
  static constexpr Gradient gradient = Gradient::none;
  bool reverse = false;

  static std::array<TensorMeta, 5> infer(const TensorMeta& x, const TensorMeta& initial, const TensorMeta& weight_ih,
                                         const TensorMeta& weight_hh, const TensorMeta& bias, const TensorMeta&,
                                         const TensorMeta&, const TensorMeta&) {
    return {x, initial, weight_ih, weight_hh, bias};
  }
};

/// Such a backend declares `suits_fused_lstm` beside its primitive.
template <class B>
concept HasFusedLstm = requires(const Primitive<B>& x) { suits_fused_lstm(x); } && Implements<B, FusedLstm>;

}  // namespace kiln::detail
