#pragma once

#include <memory>
#include <typeinfo>

#include "kiln/ops/all.hpp"
#include "kiln/ops/aten_call.hpp"
#include "kiln/ops/compiled.hpp"
#include "kiln/ops/fused.hpp"

/// What stands behind `AnyBackend`: a handle that holds any backend's, and a table of one backend's kernels.
namespace kiln::detail {

struct AnyState {
  TensorMeta meta;
  const std::type_info* held_type;
};

template <class Handle>
struct StateWith : AnyState {
  StateWith(const TensorMeta& described, Handle held) : AnyState{described, &typeid(Handle)}, handle(std::move(held)) {}

  Handle handle;
};

struct AnyHandle {
  std::shared_ptr<AnyState> state;
};
using AnyHandles = std::vector<AnyHandle>;

[[noreturn]] void fail_on_foreign_handle(const AnyHandle& x);

template <class Handle>
AnyHandle hold(const TensorMeta& meta, Handle handle) {
  return {std::make_shared<StateWith<Handle>>(meta, std::move(handle))};
}

/// The last owner hands the handle over, so that a kernel may reuse its storage.
template <class Handle>
Handle release(AnyHandle x) {
  if (x.state == nullptr || *x.state->held_type != typeid(Handle)) [[unlikely]]
    fail_on_foreign_handle(x);
  const std::shared_ptr<AnyState> state = std::move(x.state);
  Handle& handle = static_cast<StateWith<Handle>&>(*state).handle;
  if (state.use_count() == 1) return std::move(handle);
  return handle;
}

template <class... All>
TypeList<All..., FusedLstm, FusedLstmBackward> with_fused_lstm(TypeList<All...>);
/// The ops that a `Runner` has a kernel for.
using RunnerOps = decltype(with_fused_lstm(op::All{}));

template <class O>
concept RunnerOp = position_in<O>(RunnerOps{}) < length_of(RunnerOps{});

template <class O, class Metas = OperandMetas<O>>
struct AnyKernel;

template <class O, class... Meta>
struct AnyKernel<O, TypeList<Meta...>> {
  using Results = typename Substitute<AnyHandle, ResultMetas<O>>::Type;
  using Pointer = Results (*)(const O&, typename Substitute<AnyHandle, Meta>::Type&&...);

  template <class B>
  static Results run_on(const O& op, typename Substitute<AnyHandle, Meta>::Type&&... operands);
};

struct Runner {
  std::string_view name;
  /// What it multiplies f32 tensors in.
  DType (*product_dtype)() = [] { return DType::f32; };
  bool records_gradients = false;
  /// Each is the `AnyKernel::Pointer` of the op in that place.
  std::array<void (*)(), length_of(RunnerOps{})> kernels = {};
  TensorData (*read)(const AnyHandle& x) = nullptr;
  void (*sync)(Device device) = nullptr;
  AnyHandle (*check_indices)(const IndexRange& range, AnyHandle indices) = nullptr;

  // These are null for a backend without such kernels.
  AnyHandle (*rounded_operand)(AnyHandle x, SymInt terms) = nullptr;
  bool (*suits_fused_kernels)(const AnyHandle& x) = nullptr;
  bool (*is_transposed)(const AnyHandle& x) = nullptr;
  std::int64_t (*list_capacity)(const AnyHandle& x) = nullptr;
  AnyHandles (*add_scaled_each)(AnyHandles a, double scale, AnyHandles b) = nullptr;
  std::array<AnyHandles, 3> (*adam_step_each)(const op::AdamStep& op, std::array<AnyHandles, 4> operands) = nullptr;
  bool (*has_aten)(std::string_view name) = nullptr;
  AnyHandles (*call_aten)(const AtenCall& call, AnyHandles tensors) = nullptr;

  template <class O>
  auto kernel() const {
    return reinterpret_cast<typename AnyKernel<O>::Pointer>(kernels[position_in<O>(RunnerOps{})]);
  }
  template <class B, class O>
  void set_kernel() {
    kernels[position_in<O>(RunnerOps{})] = reinterpret_cast<void (*)()>(&AnyKernel<O>::template run_on<B>);
  }
};

template <class B>
AnyHandle wrapped(Primitive<B> x) {
  const TensorMeta meta = B::meta(x);
  return hold(meta, std::move(x));
}

template <class B>
Primitive<B> unwrapped(AnyHandle x) {
  return release<Primitive<B>>(std::move(x));
}

template <class O, class... Meta>
template <class B>
auto AnyKernel<O, TypeList<Meta...>>::run_on(const O& op, typename Substitute<AnyHandle, Meta>::Type&&... operands)
    -> Results {
  return map_operand(wrapped<B>, apply<B>(op, map_operand(unwrapped<B>, std::move(operands))...));
}

template <class B>
void add_list_kernels(Runner& runner) {
  static constexpr auto unwrap = [](AnyHandles& all) { return map_operand(unwrapped<B>, std::move(all)); };
  static constexpr auto wrap = [](auto all) { return map_operand(wrapped<B>, std::move(all)); };
  runner.list_capacity = [](const AnyHandle& x) -> std::int64_t { return list_capacity(unwrapped<B>(x)); };
  runner.add_scaled_each = [](AnyHandles a, double scale, AnyHandles b) -> AnyHandles {
    return wrap(add_scaled_each(unwrap(a), scale, unwrap(b)));
  };
  runner.adam_step_each = [](const op::AdamStep& op, std::array<AnyHandles, 4> all) -> std::array<AnyHandles, 3> {
    return map_operand(wrap, adam_step_each(op, unwrap(all[0]), unwrap(all[1]), unwrap(all[2]), unwrap(all[3])));
  };
}

template <class B, class... O>
Runner make_runner(TypeList<O...>) {
  Runner runner{.name = B::name, .records_gradients = AutodiffBackend<B>};
  (runner.set_kernel<B, O>(), ...);
  runner.read = [](const AnyHandle& x) { return B::read(unwrapped<B>(x)); };
  runner.sync = [](Device device) { B::sync(device); };
  runner.check_indices = [](const IndexRange& range, AnyHandle indices) {
    return wrapped<B>(check_indices<B>(range, unwrapped<B>(std::move(indices))));
  };
  if constexpr (RunsFusedKernels<B>) {
    runner.set_kernel<B, FusedLstm>();
    runner.set_kernel<B, FusedLstmBackward>();
    runner.suits_fused_kernels = [](const AnyHandle& x) { return takes_fused_kernels<B>(unwrapped<B>(x)); };
  }
  if constexpr (requires(const Primitive<B>& x) { is_transposed(x); })
    runner.is_transposed = [](const AnyHandle& x) -> bool { return is_transposed(unwrapped<B>(x)); };
  if constexpr (requires(const Primitive<B>& x) { list_capacity(x); }) add_list_kernels<B>(runner);
  if constexpr (CallsAten<B>) {
    runner.has_aten = [](std::string_view name) { return B::has_aten(name); };
    runner.call_aten = [](const AtenCall& call, AnyHandles tensors) -> AnyHandles {
      return map_operand(wrapped<B>, B::call_aten(call, map_operand(unwrapped<B>, std::move(tensors))));
    };
  }
  return runner;
}

/// A decorator that changes few ops may have a `runner()` that starts from that of its inner backend.
template <class B>
const Runner& runner_of() {
  static const Runner runner = [] {
    if constexpr (requires { B::runner(); })
      return B::runner();
    else
      return make_runner<B>(op::All{});
  }();
  return runner;
}

}  // namespace kiln::detail
