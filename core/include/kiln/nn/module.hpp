#pragma once

#include "kiln/nn/walk.hpp"
#include "kiln/tensor/gradients.hpp"

/// What can be done with any model.
namespace kiln::nn {

/// Whether `pattern`, in which `*` and `?` are wildcards, matches `name` or a part of it that ends before a dot.
bool name_matches(std::string_view pattern, std::string_view name);

template <class Model>
void set_training(Model& model, bool training) {
  walk(model, [=](const std::string&, AnyMode auto& mode) { mode.training = training; });
}

/// Stops, or resumes, training the parameters and updating the statistics whose names match. Throws if none does.
template <class Model>
void freeze(Model& model, std::string_view pattern, bool frozen = true) {
  bool found = false;
  walk(model, [&](const std::string& name, Stored auto& field) {
    if (!name_matches(pattern, name)) return;
    field.set_frozen(frozen);
    found = true;
  });
  detail::require(found, "freeze: no parameter's name matches '{}'", pattern);
}

template <class Model>
std::int64_t parameter_count(const Model& model) {
  std::int64_t count = 0;
  walk(model, [&](const std::string&, const AnyParameter auto& parameter) { count += parameter.numel(); });
  return count;
}

/// Those of `gradients` that are for the parameters of `model`.
template <class Model, class B>
Gradients<B> gradients_of(const Model& model, const Gradients<B>& gradients) {
  Gradients<B> own;
  walk(model, [&](const std::string&, const AnyParameter auto& parameter) {
    if (const auto* found = detail::find_gradient(gradients, parameter.primitive()))
      detail::by_leaf(own)[B::leaf_id(parameter.primitive())] = *found;
  });
  return own;
}

/// The parameters and buffers on the host, under PyTorch's names.
template <class Model>
StateDict state_dict(const Model& model) {
  StateDict state;
  walk(model, [&](const std::string& name, const Stored auto& field) {
    const bool is_new = state.emplace(name, field.get().data()).second;
    detail::require(is_new, "the model has two tensors called '{}'", std::string_view(name));
  });
  return state;
}

/// The names that a load passed over, in sorted order.
struct LoadReport {
  /// The model's tensors that the file lacks. They keep their values.
  std::vector<std::string> missing;
  /// The file's tensors that have no place in the model.
  std::vector<std::string> unused;
  /// Those of either that `LoadOptions::skip` matches.
  std::vector<std::string> skipped;
};

struct LoadOptions {
  /// The tensors that match are left as they are, and may be missing or of another shape in the file.
  std::optional<std::string> skip = {};
  /// Whether a tensor that only one side has is an error. That no name matches at all is one either way.
  bool strict = true;
  /// Where to put what was passed over.
  LoadReport* report = nullptr;

  bool skips(std::string_view name) const { return skip && name_matches(*skip, name); }
};

}  // namespace kiln::nn

namespace kiln::detail {
void check_state(const std::map<std::string, TensorMeta>& wanted, const StateDict& state,
                 const nn::LoadOptions& options);
}

namespace kiln::nn {

/// Throws, naming the tensor, unless `state` fits the model.
template <class Model>
void check_state_dict(const Model& model, const StateDict& state, const LoadOptions& options = {}) {
  std::map<std::string, TensorMeta> wanted;
  walk(model, [&](const std::string& name, const Stored auto& field) { wanted.emplace(name, field.get().meta()); });
  detail::check_state(wanted, state, options);
}

/// Floats take the model's dtype. If anything does not fit, this throws before the model is changed.
template <class Model>
void load_state_dict(Model& model, const StateDict& state, const LoadOptions& options = {}) {
  check_state_dict(model, state, options);
  walk(model, [&](const std::string& name, Stored auto& field) {
    if (options.skips(name) || !state.contains(name)) return;
    const auto old = field.get();
    field.set(old.from(state.at(name), old.options()));
  });
}

}  // namespace kiln::nn
