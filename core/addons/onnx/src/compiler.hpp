#pragma once

#include <onnx/defs/schema.h>

#include "program.hpp"
#include "proto.hpp"

namespace kiln::detail::onnx {

struct Program {
  /// Its parameters and `byte_weights` have no data.
  proto::ModelProto source;
  kiln::onnx::Operators own_operators;
  int opset = 0;
  std::vector<kiln::onnx::Port> inputs = {};
  std::vector<kiln::onnx::Port> outputs = {};
  std::map<std::string, std::int64_t> operator_counts = {};
  std::set<std::string> fixed_parameters = {};
  /// Its inputs are the graph's, and then the parameters that are not among those.
  Block body = {};
  std::vector<std::string> body_inputs = {};
  /// They share their memory with the constants of `body`.
  StateDict byte_weights = {};
};

/// The version of each domain.
using Opsets = std::map<std::string, int>;
using Attributes = std::map<std::string, const proto::AttributeProto*>;

/// `arguments` are what the body's references to attributes stand for.
Block compile_function(const proto::FunctionProto& body, const Opsets& opsets, Attributes arguments);
/// Runs `node` as the function that `schema` gives for it.
Kernel standard_function(const proto::OpSchema& schema, const proto::NodeProto& node, const Opsets& opsets);

/// Those of the `parameters` that no node uses as a weight. `model` has been compiled.
std::set<std::string> fixed_parameters_of(const proto::ModelProto& model, const StateDict& parameters, int opset);

/// Fills in `body`, `body_inputs` and what is found on the way.
void compile_main_graph(Program& program);

}  // namespace kiln::detail::onnx
