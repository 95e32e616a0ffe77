#include "kiln/any_backend.hpp"

namespace kiln {
namespace {

// An op that makes a tensor has no operand that could say which backend is meant.
thread_local const BackendScope* innermost_scope = nullptr;

}  // namespace

BackendScope::BackendScope(BackendChoice backend)
    : runner_(backend.runner_), outer_(std::exchange(innermost_scope, this)) {}
BackendScope::~BackendScope() { innermost_scope = outer_; }

AnyBackend::Primitive AnyBackend::rounded_operand(Primitive x, SymInt terms) {
  const detail::ActiveRunner runner;
  if (runner->rounded_operand == nullptr) return x;
  return runner->rounded_operand(std::move(x), terms);
}

bool AnyBackend::has_aten(std::string_view operator_name) {
  const detail::ActiveRunner runner;
  return runner->has_aten != nullptr && runner->has_aten(operator_name);
}

detail::AnyHandles AnyBackend::call_aten(const detail::AtenCall& call, detail::AnyHandles tensors) {
  const detail::ActiveRunner runner;
  detail::require(runner->call_aten != nullptr, "{:.80}: ATen's operators need the LibTorch backend", call.name);
  return runner->call_aten(call, std::move(tensors));
}

namespace detail {

ActiveRunner::ActiveRunner() : scope_(innermost_scope) {
  require(scope_ != nullptr, "AnyBackend needs a BackendScope on this thread, such as that of AnyModel::scope");
  innermost_scope = scope_->outer_;
}
ActiveRunner::~ActiveRunner() { innermost_scope = scope_; }

void fail_on_foreign_handle(const AnyHandle& x) {
  require(x.state != nullptr, "a tensor is used after it was moved from");
  fail("the tensor {} is of another backend than this thread's BackendScope", x.state->meta);
}

bool suits_fused_kernels(const AnyHandle& x) {
  const ActiveRunner runner;
  // The caller may add an `Autodiff` of its own.
  return !runner->records_gradients && runner->suits_fused_kernels != nullptr && runner->suits_fused_kernels(x);
}

bool is_transposed(const AnyHandle& x) {
  const ActiveRunner runner;
  return runner->is_transposed != nullptr && runner->is_transposed(x);
}

std::int64_t list_capacity(const AnyHandle& x) {
  const ActiveRunner runner;
  return runner->list_capacity != nullptr ? runner->list_capacity(x) : 0;
}

AnyHandles add_scaled_each(AnyHandles a, double scale, AnyHandles b) {
  return ActiveRunner()->add_scaled_each(std::move(a), scale, std::move(b));
}

std::array<AnyHandles, 3> adam_step_each(const op::AdamStep& op, AnyHandles parameters, AnyHandles gradients,
                                         AnyHandles means, AnyHandles squares) {
  return ActiveRunner()->adam_step_each(
      op, {std::move(parameters), std::move(gradients), std::move(means), std::move(squares)});
}

}  // namespace detail
}  // namespace kiln
