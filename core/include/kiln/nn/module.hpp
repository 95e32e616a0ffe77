#pragma once

#include <functional>

#include "kiln/nn/walk.hpp"
#include "kiln/tensor/gradients.hpp"

namespace kiln::detail {

/// The tensors that a state dict does not have under just their own name. Tied weights have several names there, and a
/// buffer that is not persistent has none.
using StoredNames = std::map<std::string, std::vector<std::string>>;

template <class T>
concept HasStoredNames = requires(const T& module) { module.stored_names(); };

void add_stored_names(StoredNames& all, const std::string& prefix, const StoredNames& of_module);

template <class Model>
StoredNames stored_names_of(const Model& model) {
  StoredNames all;
  for_each_module(model, [&](const std::string& prefix, const HasStoredNames auto& module) {
    add_stored_names(all, prefix, module.stored_names());
  });
  return all;
}

/// Whether `pattern` matches `name`, or another name of the same tensor.
bool any_name_matches(std::string_view pattern, const std::string& name, const StoredNames& names);
template <class Tensors>
Tensors under_stored_names(Tensors state, const StoredNames& names) {
  for (const auto& [own, stored] : names) {
    const auto entry = state.extract(own);
    if (entry.empty()) continue;
    for (const std::string& name : stored) state.emplace(name, entry.mapped());
  }
  return state;
}

}  // namespace kiln::detail

/// Functions that work on any model, like the methods of `torch.nn.Module`.
namespace kiln::nn {

/// Whether the glob `pattern` matches `name` or one of its parents: "layer1" and "layer?" match "layer1.0.weight".
bool name_matches(std::string_view pattern, std::string_view name);

/// `Module.train(training)`: sets every `Mode` in the model.
template <class Model>
void set_training(Model& model, bool training) {
  walk(model, [=](const std::string&, AnyMode auto& mode) { mode.training = training; });
}

/// Freezes, or unfreezes, the parameters and buffers whose names match `pattern`. A frozen parameter gets no gradient,
/// and frozen running statistics are not updated. Throws if no name matches.
template <class Model>
void freeze(Model& model, std::string_view pattern = "*", bool frozen = true) {
  const detail::StoredNames names = detail::stored_names_of(model);
  bool found = false;
  walk(model, [&](const std::string& name, Stored auto& field) {
    if (!detail::any_name_matches(pattern, name, names)) return;
    field.set_frozen(frozen);
    found = true;
  });
  detail::require(found, "freeze: no parameter's name matches '{}'", pattern);
}

/// The number of elements in all parameters, frozen ones included.
template <class Model>
std::int64_t parameter_count(const Model& model) {
  std::int64_t count = 0;
  walk(model, [&](const std::string&, const AnyParameter auto& parameter) { count += parameter.numel(); });
  return count;
}

/// The subset of `gradients` that belongs to the parameters of `model`.
template <class Model, class B>
Gradients<B> gradients_of(const Model& model, const Gradients<B>& gradients) {
  Gradients<B> own;
  walk(model, [&](const std::string&, const AnyParameter auto& parameter) {
    if (const auto* found = detail::find_gradient(gradients, parameter.primitive()))
      detail::by_leaf(own)[B::leaf_id(parameter.primitive())] = *found;
  });
  return own;
}

/// `Module.state_dict`: the parameters and buffers on the host, under PyTorch's names.
template <class Model>
StateDict state_dict(const Model& model) {
  StateDict state;
  walk(model, [&](const std::string& name, const Stored auto& field) {
    const bool is_new = state.emplace(name, field.get().data()).second;
    detail::require(is_new, "the model has two tensors called '{}'", std::string_view(name));
  });
  return detail::under_stored_names(std::move(state), detail::stored_names_of(model));
}

/// The names of the tensors that were not loaded, sorted.
struct LoadReport {
  /// The model's tensors that the file lacks. They keep their values.
  std::vector<std::string> missing;
  /// The file's tensors that the model lacks: PyTorch's `unexpected_keys`.
  std::vector<std::string> unused;
  /// The tensors of the model or the file that `LoadOptions::skip` matches.
  std::vector<std::string> skipped;
};

/// How few bits a model's weights get: `Quantization::int8`, `int4` or `none`. `true` stands for `int8`.
class Quantization {
 public:
  /// With `int4`, the matrices that need 8 bits keep them.
  enum Kind : std::uint8_t { none, int8, int4 };

  /// Takes the kind.
  constexpr Quantization(Kind kind) : kind_(kind) {}
  /// `int8` or `none`.
  constexpr Quantization(std::same_as<bool> auto is_on) : kind_(is_on ? int8 : none) {}
  /// Gives the kind.
  constexpr operator Kind() const { return kind_; }

 private:
  Kind kind_;
};
constexpr auto names_of(Quantization::Kind) { return names("none", "int8", "int4"); }

/// The options of `load` and `load_state_dict`.
struct LoadOptions {
  /// A pattern for `name_matches`. Matching tensors are not loaded, and may be missing or of another shape in the file.
  std::optional<std::string> skip = {};
  /// Whether a missing or unused tensor is an error. It is always an error if no name matches at all.
  bool strict = true;
  /// If set, receives the names that were not loaded.
  LoadReport* report = nullptr;
  /// If set, gives the model's name for each of the file's. An empty name drops the tensor.
  std::function<std::string(const std::string&)> rename = {};
  /// Whether tensors keep the file's dtype, like PyTorch's `assign=True`. Otherwise they get the model's.
  bool keep_dtype = false;
  /// Applies `quantize` to each weight as it is read, or with `none` leaves none quantized. If it is not set, those are
  /// that the model or the file has so. `load_state_dict` ignores this.
  std::optional<Quantization> quantize = {};

  /// Whether `skip` matches `name`.
  bool skips(std::string_view name) const { return skip && name_matches(*skip, name); }
};

}  // namespace kiln::nn

namespace kiln::detail {

using NamedMetas = std::map<std::string, TensorMeta>;

/// For each tensor of the model that is to be loaded, its name among those `given`. Throws unless they fit.
std::map<std::string, std::string> match_state(NamedMetas wanted, const NamedMetas& given,
                                               const nn::LoadOptions& options, const StoredNames& names = {});
NamedMetas metas_in(const StateDict& state);

template <class Model>
NamedMetas metas_in_model(const Model& model) {
  NamedMetas wanted;
  nn::walk(model,
           [&](const std::string& name, const nn::Stored auto& field) { wanted.emplace(name, field.get().meta()); });
  return wanted;
}

}  // namespace kiln::detail

namespace kiln::nn {

/// Throws, naming the tensor, unless `state` fits the model.
template <class Model>
void check_state_dict(const Model& model, const StateDict& state, const LoadOptions& options = {}) {
  detail::match_state(detail::metas_in_model(model), detail::metas_in(state), options, detail::stored_names_of(model));
}

/// `Module.load_state_dict`: values are converted to the model's dtypes and devices. If anything does not fit, this
/// throws before the model is changed.
template <class Model>
void load_state_dict(Model& model, const StateDict& state, const LoadOptions& options = {}) {
  const auto sources = detail::match_state(detail::metas_in_model(model), detail::metas_in(state), options,
                                           detail::stored_names_of(model));
  walk(model, [&](const std::string& name, Stored auto& field) {
    if (!sources.contains(name)) return;
    const auto old = field.get();
    const TensorData& data = state.at(sources.at(name));
    field.set(old.from(data, {options.keep_dtype ? data.dtype() : old.dtype(), old.device()}));
  });
}

}  // namespace kiln::nn
