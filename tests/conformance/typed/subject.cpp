#include "../subject.hpp"

#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

#include "backends.hpp"
#include "kiln/base/memory_view.hpp"
#include "kiln/base/system.hpp"
#include "kiln/graph/execute.hpp"

namespace kiln::conformance {
namespace {

struct DeviceFromEnvironment : Catch::EventListenerBase {
  using EventListenerBase::EventListenerBase;

  void testRunStarting(const Catch::TestRunInfo&) override {
    if (const char* device = std::getenv("KILN_TEST_DEVICE")) set_default_device(Device::parse(device));
  }
};

using Plain = Value<Base>;

Plain in_order(const TensorData& data, const Dims& order) {
  return apply<Base>(op::Permute{order}.inverse(), Plain::from(data.permute(order), default_device()));
}

template <class B>
Plain borrowed(const TensorData& data) {
  if constexpr (requires(MemoryView view) { B::borrow(view); }) {
    namespace system = detail::system;
    const std::size_t page = system::page_size();
    const std::size_t size = (data.bytes().size() / page + 1) * page;
    std::byte* start = system::map_pages(size + page);
    const std::byte* first = std::copy_backward(data.bytes().begin(), data.bytes().end(), start + size);
    system::protect_pages(start, size, system::Access::read);
    system::protect_pages(start + size, page, system::Access::none);
    const std::shared_ptr<void> owner(start, [=](void*) { system::unmap_pages(start, 0, size + page); });
    return B::borrow({first, data.meta(), data.shape().strides(), owner});
  } else {
    return Plain::from(data, Device::cpu());
  }
}

Plain upload(const TensorData& data, Form form) {
  if (form == Form::borrowed && default_device() == Device::cpu()) return borrowed<Base>(data);
  const std::size_t rank = data.shape().rank();
  if (form == Form::channels_last && rank > 2) return in_order(data, Dims{0} + Dims::range(2, rank) + Dims{1});
  if (form == Form::transposed) {
    Dims reversed;
    for (const std::int64_t axis : Dims::range(0, rank)) reversed = Dims{axis} + reversed;
    return in_order(data, reversed);
  }
  if (form == Form::strided && rank > 0) {
    const TensorData pairs = TensorData::stack(std::vector{TensorData::full(data.shape(), 1, data.dtype()), data});
    const TensorData longer = pairs.permute(Dims::range(1, rank + 1) + Dims{0})
                                  .reshape(data.shape().with(rank - 1, 2 * data.shape().size(-1)));
    return apply<Base>(op::Slice{-1, 1, INT64_MAX, 2}, Plain::from(longer, default_device()));
  }
  return Plain::from(data, default_device());
}

template <class B>
Value<B> lift(Plain x, bool tracks) {
  if constexpr (std::same_as<B, Base>) {
    return x;
  } else {
    const bool is_leaf = tracks && is_float(x.dtype());
    Primitive<B> lifted = B::from_inner(lift<typename B::Inner>(std::move(x), tracks));
    return is_leaf ? B::require_grad(std::move(lifted)) : lifted;
  }
}

template <class B>
std::vector<Primitive<B>> operands_on(const Arrays& inputs, Form form, std::size_t constants = 0) {
  std::vector<Primitive<B>> operands;
  for (const TensorData& input : inputs)
    operands.push_back(lift<B>(upload(input, form), operands.size() + constants < inputs.size()));
  return operands;
}

template <class B>
std::vector<Primitive<B>> run_op(const AnyOp& op, std::vector<Primitive<B>> operands) {
  const BackendScope scope(BackendChoice::of<B>());
  detail::AnyHandles wrapped = detail::map_operand(AnyBackend::wrap<B>, std::move(operands));
  return detail::map_operand(AnyBackend::unwrap<B>, detail::run_any_op(op, wrapped, default_device()));
}

template <class B>
Arrays run_and_read(const AnyOp& op, const Arrays& inputs, Form form) {
  std::vector<Primitive<B>> operands = operands_on<B>(inputs, form);
  const std::vector<Primitive<B>> kept = form == Form::shared ? operands : std::vector<Primitive<B>>();
  Arrays results;
  for (const Primitive<B>& result : run_op<B>(op, std::move(operands))) results.push_back(B::read(result));
  for (std::size_t i = 0; i < kept.size(); ++i)
    detail::require(B::read(kept[i]) == inputs[i], "{} wrote over its shared operand {}", op, i);
  return results;
}

template <class B>
std::vector<Value<typename B::Inner>> gradients_at(const std::vector<Primitive<B>>& leaves, const Primitive<B>& y,
                                                   const Value<typename B::Inner>& seed) {
  const Gradients<B> found = B::is_tracked(y) ? B::backward(y, seed, false) : Gradients<B>();
  std::vector<Value<typename B::Inner>> all;
  for (const Primitive<B>& leaf : leaves) {
    const auto* gradient = detail::find_gradient(found, leaf);
    all.push_back(gradient != nullptr ? *gradient : Value<typename B::Inner>::full(B::meta(leaf), 0));
  }
  return all;
}

Arrays read_all(const std::vector<Plain>& values) {
  Arrays arrays;
  for (const Plain& value : values) arrays.push_back(Base::read(value));
  return arrays;
}

}  // namespace

CATCH_REGISTER_LISTENER(DeviceFromEnvironment)

Arrays subject::run(const AnyOp& op, const Arrays& inputs, Form form) { return run_and_read<Base>(op, inputs, form); }
Arrays subject::run_tracked(const AnyOp& op, const Arrays& inputs, Form form) {
  return run_and_read<Tracking>(op, inputs, form);
}

Arrays subject::gradients(const AnyOp& op, const Arrays& inputs, const TensorData& seed, Form form,
                          std::size_t constants) {
  const auto leaves = operands_on<Tracking>(inputs, form, constants);
  return read_all(gradients_at<Tracking>(leaves, run_op<Tracking>(op, leaves)[0], upload(seed, form)));
}

Arrays subject::second_gradients(const AnyOp& op, const Arrays& inputs, const TensorData& seed,
                                 const Arrays& directions, std::size_t constants) {
  using Twice = Autodiff<Tracking>;
  const auto outer = operands_on<Twice>(inputs, Form::owned, constants);
  const Value<Tracking> tracked_seed = lift<Tracking>(upload(seed, Form::owned), true);
  const auto first = gradients_at<Twice>(outer, run_op<Twice>(op, outer)[0], tracked_seed);
  Value<Tracking> total = tracked_seed.scalar(0);
  std::vector<Primitive<Tracking>> leaves;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    leaves.push_back(Twice::inner(outer[i]));
    if (is_float(inputs[i].dtype()))
      total = total + (first[i] * lift<Tracking>(upload(directions[i], Form::owned), false)).sum();
  }
  leaves.push_back(tracked_seed);
  return read_all(gradients_at<Tracking>(leaves, total, Plain::full(total.meta(), 1)));
}

}  // namespace kiln::conformance
