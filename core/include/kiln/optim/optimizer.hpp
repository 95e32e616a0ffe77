#pragma once

#include "kiln/nn/module.hpp"
#include "kiln/tensor/gradients.hpp"

namespace kiln {

namespace detail {

/// Throws if two names share a leaf.
void require_distinct_leaves(std::vector<std::pair<std::uint64_t, std::string_view>> leaves);

/// A model's parameters as named primitives. `Optimizer::step` accepts this instead of a model.
template <class B>
using NamedLeaves = std::vector<std::pair<std::string, Primitive<B>*>>;

template <class B, class Model>
NamedLeaves<B> named_leaves(Model& model) {
  if constexpr (std::same_as<Model, NamedLeaves<B>>) {
    return std::move(model);
  } else {
    NamedLeaves<B> leaves;
    nn::walk(model, [&](const std::string& name, nn::AnyParameter auto& parameter) {
      leaves.emplace_back(name, &parameter.primitive());
    });
    return leaves;
  }
}

/// The operands of one step on several parameters, for a backend with ops on lists.
template <class B, std::size_t Slots>
struct ParameterLists {
  std::int64_t steps;
  std::vector<Primitive<B>> parameters = {};
  std::vector<Primitive<B>> gradients = {};
  std::array<std::vector<Primitive<B>>, Slots> slots = {};
};

/// Specialised for a method that can step lists. It has `slots_of(method)`, the slots that a step needs or nothing for
/// settings that it does not cover, and `update(method, lists)`.
template <class Method>
struct ListStep {};

template <class Method>
inline constexpr bool is_compiled_method = false;

/// `options` with each field replaced for which `changes` holds a value under the same name.
template <class Options, class Changes>
Options with_changes(Options options, const Changes& changes) {
  for_each_field(options, [&]<class Field>(std::string_view name, Field& field) {
    for_each_field(changes, [&]<class Changed>(std::string_view changed_name, const std::optional<Changed>& change) {
      if constexpr (std::same_as<Field, Changed>) {
        if (change && name == changed_name) field = *change;
      }
    });
  });
  return options;
}

/// An optimizer's step as a function that only <kiln/autodiff/instantiate.hpp> defines.
template <class Optimizer>
struct CompiledStep {
  static void run(Optimizer& optimizer, std::vector<typename Optimizer::Target>& targets,
                  const Gradients<typename Optimizer::Backend>& gradients);
};

struct SavedOptimizerEntry {
  std::int64_t steps = 0;
  std::vector<std::optional<TensorData>> slots;
  std::optional<TensorData> master;
};

/// Groups "NAME.step", "NAME.master" and "NAME.SLOT" by parameter.
std::map<std::string, SavedOptimizerEntry> split_optimizer_state(const StateDict& state,
                                                                 std::span<const std::string_view> slots);

}  // namespace detail

namespace optim {

using kiln::operator==;

/// An optimizer's state for one parameter.
template <class B, std::size_t Slots>
struct ParameterState {
  /// The number of steps taken. During `update` it includes the current one.
  std::int64_t steps = 0;
  /// One tensor for each of the method's `slot_names`, empty until it is first written.
  std::array<std::optional<Value<B>>, Slots> slots;
  /// The parameter's leaf id before its last step.
  std::uint64_t old_leaf = 0;
  /// The parameter's leaf id after its last step.
  std::uint64_t new_leaf = 0;
  /// The f32 master copy of a 16-bit parameter, which accumulates updates too small for 16 bits.
  std::optional<Value<B>> master = {};

  /// Moves a slot's tensor out, so that a kernel can reuse its storage. An empty slot gives zeros like `parameter`.
  Value<B> take(std::size_t slot, const Value<B>& parameter) {
    std::optional<Value<B>> value = std::exchange(slots[slot], std::nullopt);
    return value ? std::move(*value) : Value<B>::full(parameter.meta(), 0);
  }
};

/// Applies `Method` to the parameters of any model. A method is an options struct with `lr`, `slot_names`, `check()`
/// and `update(parameter, grad, state)`. It gets 16-bit parameters and gradients as f32, and keeps its state in f32.
/// For groups in braces it also has `Changes`, a struct with an optional for each of its fields.
template <AutodiffBackend B, class Method>
class Optimizer {
 public:
  using Backend = B;  ///< The backend of the models that it steps.

  /// Throws if an option is invalid. Unlike in PyTorch, the model is not given here but to `step`.
  explicit Optimizer(const Method& options = {}) : options_(options) { options_.check(); }

  /// Adds a parameter group: parameters whose names match `pattern` use the settings that `changes` names, and this
  /// optimizer's for the rest, as in `add_group("*.bias", {.weight_decay = 0})`. The first matching group applies.
  template <class M = Method>
  Optimizer& add_group(std::string pattern, const typename M::Changes& changes) {
    return add_group(std::move(pattern), detail::with_changes(options_, changes));
  }

  /// For a method of your own that has no `Changes`, the braces make a whole set of options.
  Optimizer& add_group(std::string pattern, const Method& options)
    requires(!requires { typename Method::Changes; })
  {
    return add_group<Method>(std::move(pattern), options);
  }

  /// The same with a whole set of options, whose type is spelled out.
  template <std::same_as<Method> M>
  Optimizer& add_group(std::string pattern, const M& options) {
    options.check();
    groups_.push_back({std::move(pattern), options});
    return *this;
  }

  /// The options of parameters in no group.
  const Method& options() const { return options_; }

  /// The learning rate of parameters in no group, with the schedule's factor.
  double lr() const { return options_.lr * lr_factor_; }

  /// That of parameters in no group and then each group's, without the schedule's factor.
  std::vector<double> base_rates() const {
    std::vector<double> rates{options_.lr};
    for (const Group& group : groups_) rates.push_back(group.options.lr);
    return rates;
  }

  /// Multiplies the learning rate of every group from now on. A schedule gives this factor for each step.
  void set_lr_factor(double factor) {
    detail::require(factor >= 0, "the learning rate's factor is {}, but must not be negative", factor);
    lr_factor_ = factor;
  }

  /// `Optimizer.step`: updates each parameter of `model`, which may also be a single `Parameter`, and makes it a new
  /// leaf. Parameters without a gradient are unchanged. If this throws, every parameter still has a value.
  template <class Model>
  void step(Model& model, const Gradients<B>& gradients) {
    std::vector<Target> targets;
    for (auto& [name, parameter] : detail::named_leaves<B>(model)) targets.push_back({std::move(name), parameter});
    if constexpr (detail::is_compiled_decorator<B> && detail::is_compiled_method<Method>)
      detail::CompiledStep<Optimizer>::run(*this, targets, gradients);
    else
      step_all(targets, gradients);
  }

  /// "NAME.step" and the method's slots, such as "NAME.exp_avg", for each parameter that has had a step.
  StateDict state_dict() const {
    require_whole_state();
    StateDict saved;
    for (const auto& [name, state] : states_) {
      if (state.steps == 0) continue;
      if (state.master) saved[name + ".master"] = Inner::read(*state.master);
      saved[name + ".step"] = TensorData::scalar(state.steps);
      for (std::size_t i = 0; i < slot_count; ++i) {
        if (const auto& slot = state.slots[i])
          saved[name + "." + std::string(Method::slot_names[i])] = Inner::read(*slot);
      }
    }
    return saved;
  }

  /// Replaces the state by one from `state_dict`. Shapes are checked against the model at the next step.
  void load_state_dict(const StateDict& saved) {
    std::map<std::string, State> states;
    for (const auto& [name, entry] : detail::split_optimizer_state(saved, Method::slot_names)) {
      State& state = states[name];
      state.steps = entry.steps;
      if (entry.master) state.master = Value<Inner>::from(*entry.master, Device::cpu());
      for (std::size_t i = 0; i < slot_count; ++i) {
        if (const auto& slot = entry.slots[i]) state.slots[i] = Value<Inner>::from(*slot, Device::cpu());
      }
    }
    states_ = std::move(states);
    is_freshly_loaded_ = !states_.empty();
    lost_state_.reset();
  }

 private:
  friend struct detail::CompiledStep<Optimizer>;
  using Inner = typename B::Inner;
  static constexpr std::size_t slot_count = Method::slot_names.size();
  using State = ParameterState<Inner, slot_count>;

  static constexpr bool takes_lists = requires(const Method& method, const Primitive<Inner>& x) {
    detail::ListStep<Method>::slots_of(method);
    list_capacity(x);
  };

  struct Group {
    std::string pattern;
    Method options;
  };

  struct Target {
    std::string name;
    Primitive<B>* parameter;
    const Value<Inner>* grad = nullptr;
    State* state = nullptr;
  };

  void step_all(std::vector<Target>& targets, const Gradients<B>& gradients) {
    require_whole_state();
    prepare(targets, gradients);
    std::erase_if(targets, [](const Target& target) { return target.grad == nullptr; });
    if constexpr (requires { Method::reuses_state; }) {
      for (std::span<const Target> rest(targets); !rest.empty();) rest = rest.subspan(step_some_in_place(rest));
    } else {
      // Nothing changes until every update has succeeded.
      std::vector<std::pair<Primitive<B>, State>> results;
      for (const Target& target : targets) {
        State state = *target.state;
        Primitive<B> parameter = stepped(target, state);
        results.emplace_back(std::move(parameter), std::move(state));
      }
      for (std::size_t i = 0; i < targets.size(); ++i)
        std::tie(*targets[i].parameter, *targets[i].state) = std::move(results[i]);
    }
  }

  /// For methods that overwrite their state to save a copy. Kiln's own throw only on a memory or device failure. Steps
  /// the first of `targets`, with those after it that can share its kernels, and returns how many.
  std::size_t step_some_in_place(std::span<const Target> targets) {
    if constexpr (takes_lists)
      targets = targets.first(count_alike(targets));
    else
      targets = targets.first(1);
    const std::int64_t steps = targets[0].state->steps;
    const Target* with_history = nullptr;
    for (const Target& target : targets) {
      if (target.state->master) with_history = &target;
      for (const auto& slot : target.state->slots) with_history = slot ? &target : with_history;
    }
    try {
      if (targets.size() == 1)
        *targets[0].parameter = stepped(targets[0], *targets[0].state);
      else if constexpr (takes_lists)
        step_as_lists(targets);
    } catch (...) {
      for (const Target& target : targets) *target.state = {.steps = steps, .slots = {}};
      if (with_history != nullptr) lost_state_ = with_history->name;
      throw;
    }
    return targets.size();
  }

  std::size_t count_alike(std::span<const Target> targets) const {
    const Method& method = options_for(targets[0].name);
    const TensorMeta kind = targets[0].grad->meta().with(Shape{});
    if (is_half_width(kind.dtype) || !detail::ListStep<Method>::slots_of(method)) return 1;
    std::int64_t room = list_capacity(*targets[0].grad);
    std::size_t count = 0;
    for (const Target& target : targets) {
      room -= target.grad->shape().numel();
      if (room < 0 || &options_for(target.name) != &method || target.state->steps != targets[0].state->steps ||
          target.grad->meta().with(Shape{}) != kind)
        break;
      ++count;
    }
    return std::max<std::size_t>(count, 1);
  }

  void step_as_lists(std::span<const Target> targets) {
    Method method = options_for(targets[0].name);
    method.lr *= lr_factor_;
    const std::size_t slots = detail::ListStep<Method>::slots_of(method).value();
    detail::ParameterLists<Inner, slot_count> lists{targets[0].state->steps + 1};
    for (const Target& target : targets) {
      lists.parameters.push_back(B::inner(*target.parameter));
      lists.gradients.push_back(*target.grad);
      for (std::size_t k = 0; k < slots; ++k) lists.slots[k].push_back(target.state->take(k, *target.grad));
    }
    detail::ListStep<Method>::update(method, lists);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      State& state = *targets[i].state;
      state.steps = lists.steps;
      state.master.reset();
      for (std::size_t k = 0; k < slots; ++k) state.slots[k] = std::move(lists.slots[k][i]);
      *targets[i].parameter = as_next_leaf(std::move(lists.parameters[i]), targets[i], state);
    }
  }

  /// Returns the updated parameter. The model still holds the old value, so an exception cannot lose it.
  Primitive<B> stepped(const Target& target, State& state) const {
    Method method = options_for(target.name);
    method.lr *= lr_factor_;
    ++state.steps;
    const Value<Inner> present = B::inner(*target.parameter);
    Value<Inner> updated;
    if (is_half_width(present.dtype())) {
      Value<Inner> wide = present.widened();
      // Elements that were assigned since the last step no longer match the master copy, and restart from their value.
      if (state.master) wide = where(state.master->cast(present.dtype()) == present, *state.master, wide);
      state.master = method.update(std::move(wide), target.grad->widened(), state);
      updated = state.master->cast(present.dtype());
    } else {
      state.master.reset();
      updated = method.update(Value<Inner>(present), *target.grad, state);
    }
    return as_next_leaf(std::move(updated), target, state);
  }

  static Primitive<B> as_next_leaf(Primitive<Inner> updated, const Target& target, State& state) {
    Primitive<B> leaf = B::require_grad(B::from_inner(std::move(updated)));
    state.old_leaf = B::leaf_id(*target.parameter);
    state.new_leaf = B::leaf_id(leaf);
    return leaf;
  }

  void require_whole_state() const {
    if (lost_state_)
      detail::fail(
          "the optimizer lost its state for '{}' when a step failed; load a saved state, or make a new optimizer",
          std::string_view(*lost_state_));
  }

  /// Finds gradients and states, and makes every check before anything changes.
  void prepare(std::vector<Target>& targets, const Gradients<B>& gradients) {
    std::vector<std::pair<std::uint64_t, std::string_view>> leaves;
    bool has_work = false;
    if (is_freshly_loaded_) require_state_for_some(targets);
    for (Target& target : targets) {
      leaves.emplace_back(B::leaf_id(*target.parameter), target.name);
      target.grad = detail::find_gradient(gradients, *target.parameter);
      if (target.grad == nullptr) continue;
      has_work = true;
      target.state = &states_[target.name];
      require_own_state(target, gradients);
      for (std::optional<Value<Inner>>& slot : target.state->slots) fit(slot, target);
      fit(target.state->master, target);
    }
    detail::require_distinct_leaves(std::move(leaves));
    detail::require(has_work, "step: none of the gradients is for a parameter of this model; each step needs new ones");
    for (const Group& group : groups_) {
      bool is_used = false;
      for (const Target& target : targets) is_used = is_used || nn::name_matches(group.pattern, target.name);
      detail::require(is_used, "step: no parameter's name matches the group '{}'", std::string_view(group.pattern));
    }
  }

  /// State is keyed by name, so two models with a name in common would share it by mistake.
  static void require_own_state(const Target& target, const Gradients<B>& gradients) {
    const State& state = *target.state;
    const std::uint64_t leaf = B::leaf_id(*target.parameter);
    const bool is_another =
        leaf != state.new_leaf && leaf != state.old_leaf && detail::by_leaf(gradients).contains(state.old_leaf);
    detail::require(!is_another,
                    "step: this optimizer has just stepped another parameter called '{}'; put both in one struct, or "
                    "give each an optimizer",
                    std::string_view(target.name));
  }

  /// Throws if the loaded state matches no parameter, since training would silently restart from empty state.
  void require_state_for_some(const std::vector<Target>& targets) {
    for (const Target& target : targets) is_freshly_loaded_ = is_freshly_loaded_ && !states_.contains(target.name);
    detail::require(!is_freshly_loaded_,
                    "step: the loaded state is for parameters such as '{:.200}', and this model has none of them",
                    std::string_view(states_.begin()->first));
  }

  /// Moves a state tensor to its parameter's current device and dtype.
  static void fit(std::optional<Value<Inner>>& slot, const Target& target) {
    if (!slot) return;
    const TensorMeta wanted = target.grad->meta().with(accumulator_of(target.grad->dtype()));
    if (slot->meta() == wanted) return;
    detail::require(slot->shape() == wanted.shape,
                    "step: the optimizer's state for '{}' is {}, but the parameter is {}",
                    std::string_view(target.name), slot->shape(), wanted.shape);
    slot = apply<Inner>(op::ToDevice{wanted.device}, slot->cast(wanted.dtype));
  }

  const Method& options_for(std::string_view name) const {
    for (const Group& group : groups_) {
      if (nn::name_matches(group.pattern, name)) return group.options;
    }
    return options_;
  }

  Method options_;
  std::vector<Group> groups_;
  double lr_factor_ = 1;
  std::map<std::string, State> states_;
  bool is_freshly_loaded_ = false;
  std::optional<std::string> lost_state_;
};

}  // namespace optim
}  // namespace kiln
