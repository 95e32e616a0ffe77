#pragma once

#include "kiln/nn/layer_error.hpp"
#include "kiln/nn/walk.hpp"

namespace kiln {

namespace detail {

class ModelTable {
 public:
  void add_layer(const std::string& name, std::string description);
  /// Adds the parameter's count to the row of its layer, or to a row of its own if it is in no layer.
  void add_parameter(const std::string& name, const Shape& shape, bool is_frozen);
  std::string text() const;

 private:
  struct Row {
    std::string name;
    std::string description;
    std::int64_t count = 0;
    bool is_layer = true;
  };

  std::vector<Row> rows_;
  std::int64_t total_ = 0;
  std::int64_t frozen_ = 0;
};

}  // namespace detail

namespace nn {

/// A table of the model's layers and their parameter counts.
template <class Model>
std::string summary(const Model& model) {
  detail::ModelTable table;
  walk(model, [&]<class Field>(const std::string& name, const Field& field) {
    if constexpr (Layer<Field>) table.add_layer(name, detail::layer_text(field));
    if constexpr (AnyParameter<Field>) table.add_parameter(name, field.shape(), field.is_frozen());
  });
  return table.text();
}

}  // namespace nn
}  // namespace kiln
