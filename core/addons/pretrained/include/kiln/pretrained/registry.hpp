#pragma once

#include <memory>

#include "kiln/pretrained/model_card.hpp"

/// The architectures that can be named at run time. <kiln/pretrained/add_architecture.hpp> adds one.
namespace kiln {

namespace detail {
class Module;
}

namespace pretrained {

/// An architecture with its compiled model.
struct Registered : models::Architecture {
  /// Whether a config gives its sizes, and not the data.
  bool has_config = false;
  /// Whether it gives a vector for a text or a picture.
  bool embeds = false;
  /// \cond
  std::function<std::unique_ptr<detail::Module>(const ModelCard&)> make_module = {};
  /// \endcond
};

/// The one that `config` names. Any other is refused by name.
const Registered& architecture_of(const Json& config);
/// The one called `name`. Of several, it is one that reads the `preferred` input.
const Registered& architecture_named(const std::string& name, models::Input preferred = models::Input::pictures);
/// The names of all.
std::vector<std::string> architecture_names();
/// All rows, the latest to be added first.
std::vector<Registered> architectures();

}  // namespace pretrained

namespace detail {
/// Null if no row has that `model_type`.
const pretrained::Registered* find_architecture(const std::string& model_type);
/// They take the place of any earlier rows with their names.
void add_rows(std::vector<pretrained::Registered> rows);
}  // namespace detail
}  // namespace kiln
