#include "kiln/realtime.hpp"
#include "prepare.hpp"

namespace kiln {

struct RealtimePlan::State {
  detail::realtime::Steps steps{detail::realtime::Purpose::realtime_loop};
  std::vector<detail::realtime::Array> inputs;
  std::vector<detail::realtime::Array> outputs;
};

namespace {

template <class Buffer>
void require_fitting(std::string_view role, std::span<const Buffer> given, const std::vector<TensorMeta>& wanted) {
  detail::require(given.size() == wanted.size(), "run: the plan has {} {}s, but {} are given", wanted.size(), role,
                  given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    detail::require(given[i].dtype == wanted[i].dtype && given[i].count == wanted[i].shape.numel(),
                    "run: {} {} is {}, but its buffer has {} elements of {}", role, i, wanted[i], given[i].count,
                    given[i].dtype);
  }
}

}  // namespace

RealtimePlan::RealtimePlan(const detail::Plans::Tracer& tracer) : state_(std::make_unique<State>()) {
  using namespace detail::realtime;
  const detail::Trace trace = detail::in_context("prepare_realtime", [&] {
    try {
      return trace_on_cpu(tracer);
    } catch (const detail::Untraceable& reason) {
      detail::refuse_plan(reason.what());
    }
  });
  std::vector<Place> places;
  for (const detail::Trace::Id id : trace.inputs) {
    const TensorMeta& meta = inputs_.emplace_back(trace.meta(id));
    const Place& place = places.emplace_back(Place{state_->steps.allocate(meta, meta.shape.strides()), &state_->steps});
    state_->inputs.push_back(Operation({place}).use(place));
  }
  for (const Place& result : add_steps(trace, std::move(places))) {
    state_->outputs.push_back(contiguous(result).array);
    outputs_.push_back(state_->outputs.back().meta);
  }
}

RealtimePlan::RealtimePlan(RealtimePlan&& other) noexcept = default;
RealtimePlan& RealtimePlan::operator=(RealtimePlan&& other) noexcept = default;
RealtimePlan::~RealtimePlan() = default;

void RealtimePlan::run(std::span<const Input> inputs, std::span<const Output> outputs) {
  detail::require(state_ != nullptr, "run: the plan was moved from");
  require_fitting("input", inputs, inputs_);
  require_fitting("output", outputs, outputs_);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    std::copy_n(static_cast<const std::byte*>(inputs[i].data), inputs_[i].byte_count(), state_->inputs[i].data);
  state_->steps.run();
  for (std::size_t i = 0; i < outputs.size(); ++i)
    std::copy_n(state_->outputs[i].data, outputs_[i].byte_count(), static_cast<std::byte*>(outputs[i].data));
}

}  // namespace kiln
