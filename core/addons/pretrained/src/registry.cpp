#include "kiln/pretrained/registry.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <set>

#include "built_in.hpp"
#include "kiln/pretrained/config.hpp"
#include "kiln/pretrained/exported_model.hpp"

namespace kiln {
namespace {

using pretrained::Registered;

/// Rows are never removed or moved, so references to them stay valid.
class Registry {
 public:
  static Registry& instance() {
    static Registry registry;
    return registry;
  }

  void add(std::vector<Registered> rows) {
    const std::scoped_lock lock(mutex_);
    rows_.insert(rows_.begin(), std::make_move_iterator(rows.begin()), std::make_move_iterator(rows.end()));
  }

  const Registered* find(const std::function<bool(const Registered&)>& fits) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(rows_, fits);
    return found != rows_.end() ? &*found : nullptr;
  }

  std::vector<Registered> rows() {
    const std::scoped_lock lock(mutex_);
    return {rows_.begin(), rows_.end()};
  }

  std::vector<std::string> all(std::string Registered::* field) {
    const std::scoped_lock lock(mutex_);
    std::set<std::string> values;
    for (const Registered& row : rows_) values.insert(row.*field);
    values.erase("");
    return {values.begin(), values.end()};
  }

 private:
  Registry() {
    for (const std::string_view format : pretrained::ExportedModel::formats)
      add({{{.name = std::string(format), .takes_any_size = true, .usual_batch = {8, 3, 224, 224}}}});
    add(detail::picture_rows());
    add(detail::encoder_decoder_rows());
    add(detail::decoder_rows());
    add(detail::encoder_rows());
  }

  std::mutex mutex_;
  std::list<Registered> rows_;
};

}  // namespace

const Registered* detail::find_architecture(const std::string& model_type) {
  if (model_type.empty()) return nullptr;
  return Registry::instance().find([&](const Registered& row) { return row.model_type == model_type; });
}

const Registered& pretrained::architecture_of(const Json& config) {
  const std::string type = detail::model_type_of(config);
  if (const Registered* row = detail::find_architecture(type)) return *row;
  detail::fail(
      "config.json: Kiln does not implement the model_type '{:.80}', but {}\n"
      "Kiln runs other models as programs from torch.export. In Python, with a batch of two as `inputs`:\n"
      "  model = transformers.AutoModel.from_pretrained(NAME, return_dict=False)  # or the class with your head\n"
      "  sizes = {{name: [torch.export.Dim.AUTO] * x.dim() for name, x in inputs.items()}}\n"
      "  torch.export.save(torch.export.export(model, (), dict(inputs), dynamic_shapes=sizes), \"model.pt2\")\n"
      "Then name model.pt2 as the weights. For text, save the tokenizer and the config in its folder.",
      type, fmt::format("{}", fmt::join(Registry::instance().all(&Registered::model_type), ", ")));
}

const Registered& pretrained::architecture_named(const std::string& name, models::Input preferred) {
  Registry& registry = Registry::instance();
  const Registered* row =
      registry.find([&](const Registered& each) { return each.name == name && each.input == preferred; });
  if (row == nullptr) row = registry.find([&](const Registered& each) { return each.name == name; });
  if (row != nullptr) return *row;
  detail::fail("there is no model called '{:.80}', but {}", name,
               fmt::format("{}", fmt::join(architecture_names(), ", ")));
}

std::vector<std::string> pretrained::architecture_names() { return Registry::instance().all(&Registered::name); }

std::vector<Registered> pretrained::architectures() { return Registry::instance().rows(); }

void detail::add_rows(std::vector<Registered> rows) { Registry::instance().add(std::move(rows)); }

}  // namespace kiln
