#include "kiln/io/weights.hpp"

namespace kiln::io {

void Format::write(const std::string& path, TensorFile contents) const {
  contents.metadata["kiln.format"] = name;
  contents.metadata["kiln.version"] = std::to_string(version);
  contents.metadata.emplace("format", "pt");  // Hugging Face's loaders check this key; "pt" means PyTorch's layouts
  write_safetensors(path, contents);
}

TensorFile Format::read(const std::string& path) const {
  StoredTensors file = open(path);
  return {file.read(), std::move(file.metadata)};
}

StoredTensors Format::open(const std::string& path) const {
  StoredTensors file = open_safetensors(path);
  if (!file.metadata.contains("kiln.format")) return file;
  detail::in_context(path, [&] {
    const std::string& found = file.metadata["kiln.format"];
    detail::require(found == name, "its format is '{:.40}', but '{}' is expected", found, name);
    const std::int64_t written = Json::parse(file.metadata["kiln.version"]).integer();
    detail::require(written <= version, "it has version {} of the {} format, but this Kiln reads up to {}", written,
                    name, version);
  });
  return file;
}

}  // namespace kiln::io

kiln::detail::NamedMetas kiln::detail::metas_in(const io::StoredTensors& file) {
  NamedMetas metas;
  for (const auto& [name, tensor] : file.tensors) metas.emplace(name, tensor.meta);
  return metas;
}
