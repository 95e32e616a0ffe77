#pragma once

#include <onnx/defs/parser.h>
#undef CHECK  // Abseil's logging has a macro of this name

#include "kiln/onnx.hpp"
#include "kiln/train/trainer.hpp"
#include "support.hpp"

namespace kiln::test {

/// A model from ONNX's text form. `graph` may be followed by functions of the domain "own".
inline ::onnx::ModelProto parsed_model(const std::string& graph, int opset = 18) {
  ::onnx::ModelProto model;
  const std::string source = fmt::format(R"(<ir_version: 8, opset_import: ["": {}, "own": 1]> {})", opset, graph);
  const auto status = ::onnx::OnnxParser::Parse(model, source.c_str());
  INFO(status.ErrorMessage());
  REQUIRE(status.IsOK());
  return model;
}

inline onnx::File opened(const ::onnx::ModelProto& model, const onnx::Operators& own = {}) {
  return onnx::File::open(Scratch().write("model.onnx", model.SerializeAsString()), own);
}

inline onnx::Model<Base> text_model(const std::string& graph, int opset = 18) {
  return onnx::Model<Base>::from(opened(parsed_model(graph, opset)));
}

inline Tensor<Base, 1> vector_of(const Floats& values) { return Tensor<Base, 1>::from(values, {values.size()}); }

}  // namespace kiln::test
