#include "kiln/io/weights.hpp"

#include <algorithm>

#include "quantized_weights.hpp"

namespace kiln::io {

void Format::write(const std::string& path, TensorFile contents) const {
  contents.metadata = detail::labelled(std::move(contents.metadata), *this);
  write_safetensors(path, contents);
}

TensorFile Format::read(const std::string& path) const {
  StoredTensors file = open(path);
  return {file.read(), std::move(file.metadata)};
}

StoredTensors Format::open(const std::string& path) const {
  StoredTensors file = open_safetensors(path);
  return detail::in_context(path, [&] { return checked(std::move(file)); });
}

StoredTensors Format::checked(StoredTensors file) const {
  if (!file.metadata.contains("kiln.format")) return file;
  const std::string found = file.metadata["kiln.format"];
  const Format& quantized = found == int4_weights_format.name ? int4_weights_format : int8_weights_format;
  const bool is_quantized = found == quantized.name;
  const Format& format = is_quantized && name == weights_format.name ? quantized : *this;
  detail::require(found == format.name, "its format is '{:.40}', but '{}' is expected", found, name);
  const std::int64_t written = Json::parse(file.metadata["kiln.version"]).integer();
  detail::require(written <= format.version, "it has version {} of the {} format, but this Kiln reads up to {}",
                  written, format.name, format.version);
  return is_quantized ? detail::with_matrices_decoded(std::move(file)) : std::move(file);
}

}  // namespace kiln::io

kiln::io::Metadata kiln::detail::labelled(io::Metadata metadata, const io::Format& format) {
  metadata["kiln.format"] = format.name;
  metadata["kiln.version"] = std::to_string(format.version);
  metadata.emplace("format", "pt");  // Hugging Face's loaders check this key; "pt" means PyTorch's layouts
  return metadata;
}

kiln::io::StoredTensors kiln::detail::open_weights(const std::string& path, bool quantizes) {
  io::StoredTensors file = io::weights_format.open(path);
  const auto is_quantized = [](const auto& entry) { return entry.second.rounding.has_value(); };
  if (quantizes || std::ranges::any_of(file.tensors, is_quantized)) return file;
  for (auto& [name, tensor] : file.tensors) tensor = io::StoredTensor::of(tensor.read());
  return file;
}

kiln::detail::NamedMetas kiln::detail::metas_in(const io::StoredTensors& file) {
  NamedMetas metas;
  for (const auto& [name, tensor] : file.tensors) metas.emplace(name, tensor.meta);
  return metas;
}
