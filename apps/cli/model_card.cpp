#include "cli/model_card.hpp"

namespace kiln::cli {

ModelCard ModelCard::from(const io::Metadata& metadata) {
  Json fields = Json::object();
  for (const std::string key : {"model", "sample_shape", "classes", "preprocessing", "stored_shape", "held_out",
                                "text_column", "label_column"}) {
    const auto found = metadata.find("kiln." + key);
    if (found != metadata.end()) fields.add(key, key == "model" ? Json(found->second) : Json::parse(found->second));
  }
  return from_json<ModelCard>(fields);
}

io::Metadata ModelCard::metadata(const Json& config) const {
  const Json fields = to_json(*this);
  io::Metadata metadata;
  for (const std::string& key : fields.keys()) {
    if (key.ends_with("_column") && fields.at(key) == Json()) continue;
    metadata["kiln." + key] = key == "model" ? fields.at(key).string() : fields.at(key).dump();
  }
  if (facts_of(model).has_config) metadata["kiln.config"] = config.dump();
  return metadata;
}

ModelSpec ModelCard::spec(const Shape& sample, const Json& config) const {
  const data::ColumnEncoding* target = regression_target();
  if (target == nullptr) return {.kind = model, .sample = sample, .outputs = std::ssize(classes), .config = config};
  return {.kind = model,
          .sample = sample,
          .outputs = 1,
          .is_regression = true,
          .output_scale = target->deviation,
          .output_offset = target->mean,
          .config = config};
}

data::OpenOptions ModelCard::open_options() const {
  data::OpenOptions options{.shape = stored_shape ? stored_shape : sample_shape,
                            .preprocessing = preprocessing.value_or(data::Preprocessing{})};
  // Weights that do not say were trained on 8 bits.
  if (preprocessing && !preprocessing->keeps_depth) options.preprocessing.keeps_depth = false;
  return options;
}

}  // namespace kiln::cli
