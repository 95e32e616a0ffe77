#pragma once

#include <atomic>

#include "kiln/base/memory_view.hpp"
#include "kiln/ops/lowered.hpp"
#include "kiln/ops/runner.hpp"

namespace kiln {

namespace detail {

/// The ops that multiply in 16 bits.
template <class O>
concept Lowerable =
    AnyProduct<O> || AnyConv<O> || AnyRecurrence<O> || is_one_of<O, op::Attention, op::AttentionBackward>;

/// The ops that reach those through their decomposition.
template <class O>
concept MadeOfLowerable =
    OfAnyRank<O, op::ConvTranspose> || is_one_of<O, op::Matmul, op::LinearCrossEntropy, op::TfConv3d,
                                                 op::TfConv3dBackpropInput, op::TfConv3dBackpropFilter>;

/// A backend whose f32 tensors may have 16 bits in memory.
template <class B>
concept HoldsNarrow = requires(Primitive<B> x) { B::held_in(DType::bf16, x); };

}  // namespace detail

/// Mixed precision, like `torch.autocast`: train on `Autodiff<Autocast<B>>`. Matrix products, convs and attention round
/// their f32 operands to 16 bits and sum in f32. All tensors stay f32, and so do the weights, norms and losses. Where
/// 16 bits would be no faster, as on a processor without such instructions, the backend keeps to f32.
template <Backend B>
struct Autocast {
  /// That of `B`, so `Tensor<Autocast<B>, Rank>(x.primitive())` takes over a tensor without a copy.
  using Primitive = kiln::Primitive<B>;
  static constexpr std::string_view name = "autocast";

  /// Chooses bf16, or f16, which needs an `optim::LossScaler` to train, or f32 to turn it off. It holds for all
  /// threads.
  static void set_dtype(DType dtype) {
    detail::require(is_half_width(dtype) || dtype == DType::f32, "Autocast: the dtype is {}, but must be {}", dtype,
                    "bf16, f16 or f32");
    dtype_ = dtype;
  }
  /// What it multiplies in, at first bf16.
  static DType dtype() { return dtype_.load(std::memory_order_relaxed); }

  /// The shape, dtype and device of `x`.
  static decltype(auto) meta(const Primitive& x) { return B::meta(x); }
  /// The values of `x` on the host.
  static TensorData read(const Primitive& x) { return B::read(x); }
  /// Waits for the work of `B` on `device`.
  static void sync(Device device) { B::sync(device); }
  /// Checks `indices` as `B` does.
  static Primitive check_indices(const IndexRange& range, Primitive indices) {
    return kiln::check_indices<B>(range, std::move(indices));
  }
  /// For `from_memory`.
  static Primitive borrow(const MemoryView& view) { return B::borrow(view); }
  /// For `memory_of`.
  static MemoryView lend(Primitive x) { return B::lend(std::move(x)); }

  /// Runs `op` on `B`, in 16 bits if it is one of those above.
  template <Op O, class... Operands>
  static Result<B, O> run(const O& op, Operands... operands) {
    if constexpr (detail::Lowerable<O>) {
      const detail::Lowered<O> lowered{op, dtype()};
      if (lowered.dtype != DType::f32 && is_worth_lowering<O>(operands...)) {
        if constexpr (requires { B::run(lowered, std::move(operands)...); })
          return B::run(lowered, std::move(operands)...);
        else
          return lowered.template with_casts<B>(std::move(operands)...);
      }
    } else if constexpr (detail::MadeOfLowerable<O>) {
      if (dtype() != DType::f32) return op.template decompose<Autocast>(std::move(operands)...);
    }
    return apply<B>(op, std::move(operands)...);
  }

  /// \cond
  static bool has_aten(std::string_view operator_name)
    requires detail::CallsAten<B>
  {
    return B::has_aten(operator_name);
  }
  static std::vector<Primitive> call_aten(const detail::AtenCall& call, std::vector<Primitive> tensors)
    requires detail::CallsAten<B>
  {
    return B::call_aten(call, std::move(tensors));
  }

  static Primitive rounded_operand(Primitive x, SymInt terms)
    requires detail::HoldsNarrow<B>
  {
    const DType narrow = dtype();
    if (narrow == DType::f32 || meta(x).dtype != DType::f32 || terms < shortest_sum) return x;
    return B::held_in(narrow, std::move(x));
  }

  /// For `AnyBackend`. The other ops keep the kernels that the library of `B` has compiled.
  static detail::Runner runner() {
    detail::Runner kernels = detail::runner_of<B>();
    kernels.product_dtype = dtype;
    if constexpr (detail::HoldsNarrow<B>) {
      kernels.rounded_operand = [](detail::AnyHandle x, SymInt terms) {
        return detail::wrapped<B>(rounded_operand(detail::unwrapped<B>(std::move(x)), terms));
      };
    }
    const auto lower = [&]<class O>(std::type_identity<O>) {
      if constexpr (detail::Lowerable<O> || detail::MadeOfLowerable<O>) kernels.set_kernel<Autocast, O>();
    };
    [&]<class... O>(detail::TypeList<O...>) { (lower(std::type_identity<O>()), ...); }(op::All{});
    return kernels;
  }
  /// \endcond

 private:
  /// A short sum gains nothing, and is often no layer at all: positions times frequencies, say, which bf16 would ruin.
  static constexpr std::int64_t shortest_sum = 16;

  template <class O>
  static bool is_worth_lowering(const Primitive& first, const auto&...) {
    return meta(first).dtype == DType::f32 && (!detail::AnyProduct<O> || meta(first).shape.size(-1) >= shortest_sum);
  }

  static inline std::atomic<DType> dtype_ = DType::bf16;
};

}  // namespace kiln
