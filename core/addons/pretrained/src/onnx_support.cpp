#include "onnx_support.hpp"

#include "kiln/base/module_file.hpp"

namespace kiln {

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

pretrained::ExportedModel::Pointer pretrained::ExportedModel::open(const std::string& path) {
  return detail::onnx_support().open(path);
}

}  // namespace kiln
