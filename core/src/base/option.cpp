#include "kiln/base/option.hpp"

namespace kiln {
namespace {

std::function<std::string(std::string_view)> name_of_option;

}  // namespace

void set_option_names(std::function<std::string(std::string_view)> name_of) { name_of_option = std::move(name_of); }

std::string detail::option(std::string_view field) {
  const std::string name = name_of_option ? name_of_option(field) : "";
  return name.empty() ? text("`{}`", field) : name;
}

}  // namespace kiln
