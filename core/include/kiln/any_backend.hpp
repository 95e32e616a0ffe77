#pragma once

#include "kiln/ops/runner.hpp"

namespace kiln {

/// One backend, as a value.
class BackendChoice {
 public:
  /// Stands for `B`.
  template <Backend B>
  static BackendChoice of() {
    return BackendChoice(detail::runner_of<B>());
  }

  /// Such as "cpu". `Autocast` goes by the backend under it.
  std::string_view name() const { return runner_->name; }
  /// What it multiplies in: f32, unless it is an `Autocast`.
  DType precision() const { return runner_->product_dtype(); }

 private:
  friend class BackendScope;
  explicit BackendChoice(const detail::Runner& runner) : runner_(&runner) {}

  const detail::Runner* runner_;
};

namespace detail {
class ActiveRunner;
}

/// While it lives, the ops that this thread starts on `AnyBackend` run on the chosen backend. Scopes nest.
class BackendScope {
 public:
  /// Begins the scope.
  explicit BackendScope(BackendChoice backend);
  ~BackendScope();
  BackendScope(const BackendScope&) = delete;
  BackendScope& operator=(const BackendScope&) = delete;

 private:
  friend class detail::ActiveRunner;

  const detail::Runner* runner_;
  const BackendScope* outer_;
};

namespace detail {

/// The runner of the innermost scope. While it works, the scope around that one applies, since its backend may itself
/// be a decorator of `AnyBackend`.
class ActiveRunner {
 public:
  ActiveRunner();
  ~ActiveRunner();
  ActiveRunner(const ActiveRunner&) = delete;
  ActiveRunner& operator=(const ActiveRunner&) = delete;

  const Runner* operator->() const { return scope_->runner_; }
  bool is(const Runner& runner) const { return scope_->runner_ == &runner; }

 private:
  const BackendScope* scope_;
};

// Layers and optimizers find these by the type of the handle, as they find those of `LibTorch`.
inline bool is_same_tensor(const AnyHandle& a, const AnyHandle& b) { return a.state == b.state; }
bool suits_fused_kernels(const AnyHandle& x);
bool is_transposed(const AnyHandle& x);
std::int64_t list_capacity(const AnyHandle& x);
AnyHandles add_scaled_each(AnyHandles a, double scale, AnyHandles b);
std::array<AnyHandles, 3> adam_step_each(const op::AdamStep& op, AnyHandles parameters, AnyHandles gradients,
                                         AnyHandles means, AnyHandles squares);

}  // namespace detail

/// A backend that is chosen at run time, by a `BackendScope`. Code on it is compiled once for all backends.
struct AnyBackend {
  /// Holds a tensor of the chosen backend.
  using Primitive = detail::AnyHandle;
  /// The chosen backend may be recording a graph.
  using Size = SymInt;
  static constexpr std::string_view name = "any";

  /// Takes over a tensor of `B`, without a copy.
  template <class B>
  static Primitive wrap(kiln::Primitive<B> x) {
    return detail::wrapped<B>(std::move(x));
  }
  /// The reverse. Throws if `x` holds a tensor of another backend.
  template <class B>
  static kiln::Primitive<B> unwrap(Primitive x) {
    return detail::unwrapped<B>(std::move(x));
  }

  /// The shape, dtype and device of `x`. Only this needs no scope.
  static const TensorMeta& meta(const Primitive& x) {
    if (x.state == nullptr) [[unlikely]]
      detail::fail_on_foreign_handle(x);
    return x.state->meta;
  }
  /// The values of `x` on the host.
  static TensorData read(const Primitive& x) { return detail::ActiveRunner()->read(x); }
  /// Waits for the chosen backend's work on `device`.
  static void sync(Device device) { detail::ActiveRunner()->sync(device); }
  /// Checks `indices` as the chosen backend does.
  static Primitive check_indices(const IndexRange& range, Primitive indices) {
    return detail::ActiveRunner()->check_indices(range, std::move(indices));
  }

  /// \cond
  static Primitive rounded_operand(Primitive x, SymInt terms);
  static bool has_aten(std::string_view operator_name);
  static detail::AnyHandles call_aten(const detail::AtenCall& call, detail::AnyHandles tensors);
  /// \endcond

  /// Runs `op` on the chosen backend. An op of your own is decomposed.
  template <detail::RunnerOp O, class... Operands>
  static typename detail::AnyKernel<O>::Results run(const O& op, Operands... operands) {
    const detail::ActiveRunner runner;
    return runner->kernel<O>()(op, std::move(operands)...);
  }
};

// kiln::autodiff has both.
template <>
inline constexpr bool detail::has_compiled_autodiff<AnyBackend> = true;
extern template const detail::Runner& detail::runner_of<Autodiff<AnyBackend>>();

}  // namespace kiln
