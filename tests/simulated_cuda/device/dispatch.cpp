// Runs each call to a CUDA kernel on the CPU's, and counts it.

#include <ATen/Context.h>

#include <mutex>
#include <span>

#include "parts.hpp"

namespace simulated_cuda {
namespace {

std::mutex counts_mutex;
Counts all_counts;

/// Only a class that derives from `TensorImpl` may name its device's field.
struct DeviceField : c10::TensorImpl {
  static void set(const at::Tensor& x, c10::Device device) {
    x.unsafeGetTensorImpl()->_change_backend_component_keys(device);
    x.unsafeGetTensorImpl()->*(&DeviceField::device_opt_) = device;
  }
};

/// The same memory as a tensor of `device`. Other threads may be using `x`, so that keeps its own.
at::Tensor seen_on(const at::Tensor& x, c10::Device device) {
  at::Tensor alias(x.unsafeGetTensorImpl()->shallow_copy_and_detach(c10::VariableVersion(0), true));
  DeviceField::set(alias, device);
  return alias;
}

/// Replaces each tensor in an argument or a result.
void replace_tensors(c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& replacement) {
  if (value.isTensor() && value.toTensor().defined()) value = replacement(value.toTensor());
  if (!value.isList()) return;
  const c10::impl::GenericList list = value.toList().copy();
  for (std::size_t i = 0; i < list.size(); ++i) {
    c10::IValue item = list.get(i);
    replace_tensors(item, replacement);
    list.set(i, std::move(item));
  }
  value = list;
}

class Call {
 public:
  Call(const c10::OperatorHandle& op, torch::jit::Stack& stack)
      : op_(op), stack_(stack), name_(op.schema().name().substr(std::strlen("aten::"))), arguments_(op, stack) {}

  void run() {
    const std::vector<c10::Argument>& formals = op_.schema().arguments();
    const std::span given = std::span(stack_).last(formals.size());
    for (std::size_t i = 0; i < formals.size(); ++i)
      move_to_host(given[i], formals[i].alias_info() != nullptr && formals[i].alias_info()->isWrite());
    if (!is_copy()) require_one_device();
    imitate_real_card();
    op_.callBoxed(stack_);
    for (const Operand& operand : operands_) {
      if (operand.is_written) follow_resize(operand);
    }
    for (c10::IValue& result : std::span(stack_).last(op_.schema().returns().size()))
      replace_tensors(result, [&](const at::Tensor& y) { return back_on_device(y); });
    count([&](Counts& counts) { add_to(counts); });
  }

 private:
  struct Operand {
    at::Tensor given;
    at::Tensor on_host;
    bool is_written;
  };

  bool is_copy() const { return name_ == "copy_" || name_ == "_to_copy"; }
  /// A GPU's products of 16-bit floats do, and some of the CPU's do not.
  bool sums_in_f32() const {
    return name_.starts_with("convolution") || name_ == "mm" || name_ == "addmm" || name_ == "bmm";
  }

  void move_to_host(c10::IValue& argument, bool is_written) {
    if (argument.isDevice()) {
      target_ = argument.toDevice();
      if (target_->is_cuda() && !target_->has_index()) target_->set_index(current_device());
      if (target_->is_cuda()) argument = c10::Device(c10::kCPU);
    }
    replace_tensors(argument, [&](const at::Tensor& x) {
      if (x.is_cuda() && !device_) device_ = x.device();
      at::Tensor on_host = x.is_cuda() ? seen_on(x, c10::kCPU) : x;
      if (sums_in_f32() && at::isReducedFloatingType(x.scalar_type())) {
        narrow_dtype_ = x.scalar_type();
        on_host = on_host.to(at::kFloat);
      }
      return operands_.emplace_back(x, on_host, is_written).on_host;
    });
  }

  void require_one_device() const {
    for (const Operand& operand : operands_) {
      const at::Tensor& x = operand.given;
      const bool is_host_number = x.is_cpu() && x.dim() == 0;
      TORCH_CHECK(!device_ || x.device() == *device_ || is_host_number, name_, " has operands on ", x.device(), " and ",
                  *device_);
    }
  }

  /// Where CUDA's kernels have been seen to differ from the CPU's.
  void imitate_real_card() const {
    if (narrow_dtype_ && !name_.starts_with("convolution")) {
      const at::Context& context = at::globalContext();
      const auto sums =
          narrow_dtype_ == at::kHalf ? context.allowFP16ReductionCuBLAS() : context.allowBF16ReductionCuBLAS();
      TORCH_CHECK(sums != at::CuBLASReductionOption::AllowReducedPrecisionWithSplitK, "cuBLAS would sum in 16 bits");
    }
    if (operands_.empty() || operands_[0].on_host.scalar_type() != at::kDouble) return;
    if (name_ == "max_pool2d_with_indices")
      TORCH_CHECK(operands_[0].on_host.suggest_memory_format() == at::MemoryFormat::Contiguous, "misaligned address");
    if (name_ == "bernoulli_" && arguments_["generator"].isGenerator()) {
      at::Generator generator = arguments_["generator"].toGenerator();
      generator.set_current_seed(generator.current_seed() + 1);
    }
  }

  static void follow_resize(const Operand& operand) {
    const auto& [given, on_host, is_written] = operand;
    if (!given.is_alias_of(on_host)) given.unsafeGetTensorImpl()->set_storage_keep_dtype(on_host.storage());
    if (given.sizes() != on_host.sizes() || given.strides() != on_host.strides())
      given.unsafeGetTensorImpl()->set_sizes_and_strides(on_host.sizes(), on_host.strides(), on_host.storage_offset());
  }

  at::Tensor back_on_device(const at::Tensor& y) const {
    for (const Operand& operand : operands_) {
      if (operand.on_host.is_same(y)) return operand.given;
    }
    const c10::Device device = target_.value_or(device_.value_or(c10::kCPU));
    return device.is_cuda() ? seen_on(y.to(narrow_dtype_.value_or(y.scalar_type())), device) : y;
  }

  void add_to(Counts& counts) const {
    if (is_copy()) {
      add_copy_to(counts);
      return;
    }
    const std::vector<c10::Argument>& results = op_.schema().returns();
    const bool is_view = !results.empty() && results[0].alias_info() != nullptr && !results[0].alias_info()->isWrite();
    if (is_view || name_ == "_unsafe_view" || name_.find("empty") != std::string::npos) return;
    ++counts.kernels[name_];
    // These give the host a value, or a size that depends on values.
    if (op_.hasTag(at::Tag::data_dependent_output) || name_ == "nonzero" || name_ == "masked_select") ++counts.waits;
  }

  void add_copy_to(Counts& counts) const {
    const at::Tensor& from = operands_.back().given;
    const at::Tensor& to = stack_.back().toTensor();
    if (from.is_cuda() && to.is_cuda()) {
      ++counts.kernels["copy"];
      if (from.is_floating_point() && from.scalar_type() != to.scalar_type()) ++counts.casts;
      return;
    }
    if (to.is_cuda()) ++counts.uploads;
    if (!to.is_cuda() || !arguments_["non_blocking"].toBool()) ++counts.waits;
  }

  const c10::OperatorHandle& op_;
  torch::jit::Stack& stack_;
  std::string name_;
  Arguments arguments_;
  std::vector<Operand> operands_;
  /// That of the first operand on a GPU.
  std::optional<c10::Device> device_;
  /// The one that the call names for its result.
  std::optional<c10::Device> target_;
  /// That of the operands, if they have been widened.
  std::optional<at::ScalarType> narrow_dtype_;
};

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) { Call(op, *stack).run(); }

bool install() {
  install_runtime();
  // A library takes its kernels back when it is destroyed, and tensors may live until the process ends.
  static auto* const cpu = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
  static auto* const cuda =
      new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
  install_fused_kernels(*cpu, *cuda);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !name.name.starts_with("aten::") || op->hasKernelForDispatchKey(c10::DispatchKey::CUDA)) continue;
    // An operator that is made of others stays as it is, so that it takes its branches for CUDA.
    const bool is_composite = op->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
                              !op->hasKernelForDispatchKey(c10::DispatchKey::CPU);
    if (!is_composite) cuda->impl(toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<run_on_host>());
  }
  return true;
}

const bool is_installed = install();

}  // namespace

void count(const std::function<void(Counts&)>& change) {
  const std::scoped_lock lock(counts_mutex);
  change(all_counts);
}

Counts take_counts() {
  const std::scoped_lock lock(counts_mutex);
  return std::exchange(all_counts, {});
}

}  // namespace simulated_cuda
