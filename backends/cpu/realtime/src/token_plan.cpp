#include "kiln/realtime/token_plan.hpp"

#include "position.hpp"
#include "prepare.hpp"

namespace kiln::detail {

using namespace realtime;

struct TokenPlan::State {
  struct Condition {
    ByPosition size;
    Relation relation;
    Index number;
  };

  Steps steps{Purpose::tokens};
  std::vector<Array> caches;
  std::vector<Condition> conditions;
  Index position = 0;
  Array token;
  Array logits;
};

TokenPlan::TokenPlan(const Plans::Tracer& tracer, const AnyHandles& caches) : state_(std::make_unique<State>()) {
  const Trace trace = trace_on_cpu(tracer);
  const OpenSizes& sizes = trace.graph().open_sizes();
  const std::string& position = trace.graph().inputs().at(0).first.name;
  if (!sizes.has_name(position) || sizes.is_fixed(position)) throw Untraceable("it reads the position as a number");
  for (const SizeCondition& condition : sizes.conditions())
    state_->conditions.push_back({by_position(condition.size), condition.relation, condition.number});

  Steps* steps = &state_->steps;
  state_->token = steps->allocate({{1, 1}, DType::i64}, {1, 1});
  std::vector<Place> inputs{Place(), {state_->token, steps}};
  for (const AnyHandle& cache : caches) {
    const Array& array = state_->caches.emplace_back(cpu::take(AnyBackend::unwrap<Cpu>(cache)));
    if (array.strides != array.shape().strides()) throw Untraceable("a cache is not contiguous");
    inputs.push_back({array, steps});
  }
  const std::vector<Place> outputs =
      add_steps(trace, std::move(inputs), PositionSteps{&sizes, steps, &state_->position, state_->caches});
  for (std::size_t i = 0; i < caches.size(); ++i) {
    if (outputs.at(i + 1).array.data != state_->caches[i].data) throw Untraceable("it replaces a cache");
  }
  state_->logits = contiguous(converted(outputs[0], DType::f32)).array;
}

TokenPlan::~TokenPlan() = default;

bool TokenPlan::takes(std::int64_t position) const {
  return std::ranges::all_of(state_->conditions, [&](const State::Condition& condition) {
    return has_relation(condition.relation, condition.size.at(position), condition.number);
  });
}

std::span<const float> TokenPlan::run(std::int64_t token, std::int64_t position) {
  require(takes(position), "the plan for a token does not take the position {}", position);
  *state_->token.as<Index>() = token;
  state_->position = position;
  state_->steps.run();
  return {state_->logits.as<float>(), static_cast<std::size_t>(state_->logits.numel())};
}

}  // namespace kiln::detail
