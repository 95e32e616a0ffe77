#include "exported_formats.hpp"

#include <algorithm>

#include "kiln/base/module_file.hpp"
#include "kiln/io/torch_archive.hpp"

namespace kiln {
namespace {

const detail::Pt2Support& pt2_support() {
#if defined(KILN_LINKS_PT2)
  return *kiln_pt2_support();
#elif defined(KILN_PT2_MODULE)
  void* entry = detail::module_symbol(KILN_PT2_MODULE, "kiln_pt2_support", "torch.export");
  return *reinterpret_cast<decltype(&kiln_pt2_support)>(entry)();
#else
  detail::fail("this Kiln was built without the reader of torch.export's files");
#endif
}

}  // namespace

const detail::OnnxSupport& detail::onnx_support() {
#if defined(KILN_LINKS_ONNX)
  return *kiln_onnx_support();
#elif defined(KILN_ONNX_MODULE)
  void* entry = module_symbol(KILN_ONNX_MODULE, "kiln_onnx_support", "ONNX");
  return *reinterpret_cast<decltype(&kiln_onnx_support)>(entry)();
#else
  fail("this Kiln was built without ONNX");
#endif
}

bool pretrained::ExportedModel::is_file(const std::string& source) {
  const bool is_on_hub = source.starts_with("hf:");
  const std::string path = is_on_hub ? source.substr(0, source.find('@')) : source;
  if (is_on_hub && std::ranges::count(path, '/') < 2) return false;
  return std::ranges::any_of(formats,
                             [&](std::string_view format) { return path.ends_with(detail::text(".{}", format)); });
}

pretrained::ExportedModel::Pointer pretrained::ExportedModel::open(const std::string& path) {
  return path.ends_with(".onnx") ? detail::onnx_support().open(path) : pt2_support().open(path);
}

pretrained::ExportedModel::Pointer pretrained::ExportedModel::open(std::span<const std::byte> bytes) {
  return detail::is_zip_archive(bytes) ? pt2_support().open_bytes(bytes) : detail::onnx_support().open_bytes(bytes);
}

}  // namespace kiln
