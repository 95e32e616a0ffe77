#include <algorithm>
#include <list>
#include <map>
#include <mutex>

#include "kiln/base/buffer_pool.hpp"
#include "kiln/base/random.hpp"
#include "replay.hpp"
#include "rewrite.hpp"

namespace kiln::detail {
namespace {

constexpr std::size_t most_plans = 16;

/// How a constant is computed, as text that is the same in every trace. Empty if that would be long.
std::string formula_of(const Trace& trace, Trace::Id id, int& terms_left) {
  const Trace::Term& term = trace[id];
  if (!term.op) return text("{}:{}", term.name.size(), term.name);
  if (--terms_left < 0 || (term.op->as<op::Constant>() != nullptr && term.meta.shape.numel() > 16)) return {};
  std::string formula = text("{} {} {}(", *term.op, term.op->absent_operands(), term.result);
  for (const Trace::Id operand : term.operands) {
    const std::string part = formula_of(trace, operand, terms_left);
    if (part.empty()) return {};
    formula += part + ",";
  }
  return formula + ")";
}

/// The computed constants that the rest of the trace reads.
std::vector<Trace::Id> constants_in_use(const Trace& trace, const std::vector<Trace::Id>& outputs) {
  std::vector<Trace::Id> read = outputs;
  for (const Trace::Id id : needed_terms(trace, outputs)) {
    if (!trace[id].is_constant) read.insert(read.end(), trace[id].operands.begin(), trace[id].operands.end());
  }
  std::erase_if(read, [&](Trace::Id id) { return !trace[id].is_constant || trace[id].value != nullptr; });
  return read;
}

}  // namespace

struct Plans::State {
  struct Entry {
    std::string variant;
    std::vector<TensorMeta> inputs;
    /// Null if the model cannot be traced.
    std::shared_ptr<const Replay> replay;
  };

  ~State() {
    const buffer_pool::GiveBack to_the_system;
    entries.clear();
  }

  /// Plans share their large constants, such as a weight with a batch norm folded into it.
  void fold_constants(Trace& trace, const std::vector<Trace::Id>& outputs) {
    std::erase_if(folded, [](const auto& entry) { return entry.second.expired(); });
    const std::vector<Trace::Id> constants = constants_in_use(trace, outputs);
    std::map<std::string, Trace::Id> formulas;
    for (const Trace::Id id : constants) {
      int terms_left = 32;
      const std::string formula = trace[id].meta.shape.numel() > 1024 ? formula_of(trace, id, terms_left) : "";
      if (formula.empty()) continue;
      trace[id].value = folded[formula].lock();
      formulas[formula] = id;
    }
    trace.compute(constants);
    for (const auto& [formula, id] : formulas) folded[formula] = trace[id].value;
  }

  std::shared_ptr<const Replay> make_plan(const std::vector<TensorMeta>& metas, const Tracer& tracer) {
    // Tracing must not use up random numbers.
    const LocalSeed unused_draws(0);
    Trace recorded(device);
    std::vector<Trace::Id> inputs;
    inputs.reserve(metas.size());
    for (const TensorMeta& meta : metas) inputs.push_back(recorded.add_input(meta));
    try {
      std::vector<Trace::Id> outputs = tracer(recorded, inputs);
      Trace trace = rewritten(recorded, outputs);
      fold_constants(trace, outputs);
      return std::make_shared<const Replay>(trace, inputs, outputs);
    } catch (const Error&) {
      return nullptr;
    }
  }

  std::shared_ptr<const Replay> plan_for(std::vector<TensorMeta> metas, const Tracer& tracer,
                                         const std::string& variant) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find_if(
        entries, [&](const Entry& entry) { return entry.variant == variant && entry.inputs == metas; });
    if (found != entries.end()) {
      entries.splice(entries.begin(), entries, found);
    } else {
      std::shared_ptr<const Replay> replay = make_plan(metas, tracer);
      entries.push_front({variant, std::move(metas), std::move(replay)});
      if (entries.size() > most_plans) entries.pop_back();
    }
    return entries.front().replay;
  }

  Device device;
  std::mutex mutex;
  /// The most recently used comes first.
  std::list<Entry> entries;
  std::map<std::string, std::weak_ptr<const AnyHandle>> folded;
};

Plans::Plans(Device device) : state_(std::make_shared<State>()) { state_->device = device; }

std::optional<AnyHandles> Plans::run(const AnyHandles& inputs, const Tracer& tracer, const std::string& variant) const {
  std::vector<TensorMeta> metas;
  metas.reserve(inputs.size());
  for (const AnyHandle& x : inputs) metas.push_back(meta_in_graph(x));
  const std::shared_ptr<const Replay> replay = state_->plan_for(std::move(metas), tracer, variant);
  if (replay == nullptr) return std::nullopt;
  try {
    return replay->run(state_->device, inputs);
  } catch (const Error&) {
    return std::nullopt;  // the model itself gives the error with its layer's or node's name
  }
}

}  // namespace kiln::detail
