// This file comes first in its folder's unity build, since the header frees the name CHECK for Catch2.
#include "onnx/written.hpp"

namespace kiln::test {

TEST_CASE("a mutated model is refused, or runs or fails cleanly", "[onnx]") {
  ::onnx::ModelProto all;
  REQUIRE(all.ParseFromString(io::read_file(test_file("onnx/operators.onnx"))));
  const char* wanted = std::getenv("KILN_FUZZ_ROUNDS");
  const int rounds = wanted != nullptr ? std::stoi(wanted) : 6;
  const Scratch folder;
  Generator random(7);
  int ran = 0;
  int refused = 0;
  for (const ::onnx::NodeProto& node : all.graph().node()) {
    ::onnx::ModelProto one;
    *one.mutable_opset_import() = all.opset_import();
    *one.mutable_graph()->add_node() = node;
    one.mutable_graph()->add_output()->set_name(node.output(0));
    for (const ::onnx::TensorProto& tensor : all.graph().initializer()) {
      if (std::ranges::count(node.input(), tensor.name()) > 0) *one.mutable_graph()->add_initializer() = tensor;
    }
    for (int round = 0; round < rounds; ++round) {
      ::onnx::ModelProto changed = one;
      // Most changed bytes only break the parser, so shapes and attributes are changed by themselves too.
      for (::onnx::TensorProto& tensor : *changed.mutable_graph()->mutable_initializer()) {
        if (random.below(5) == 0) tensor.add_dims(1);
        if (random.below(5) == 0) std::ranges::reverse(*tensor.mutable_dims());
        if (random.below(9) != 0) continue;
        tensor.add_dims(0);
        tensor.set_raw_data("");
      }
      for (::onnx::AttributeProto& attribute : *changed.mutable_graph()->mutable_node(0)->mutable_attribute()) {
        if (attribute.has_i() && random.below(3) == 0) attribute.set_i(random.below(9) - 4);
        if (attribute.ints_size() > 0 && random.below(3) == 0) attribute.set_ints(0, random.below(9) - 2);
      }
      std::string bytes = changed.SerializeAsString();
      if (round % 2 == 0) bytes[random.below(std::ssize(bytes))] = static_cast<char>(random.below(256));
      INFO(node.op_type() << ", round " << round);
      try {
        onnx::Model<Base>::load(folder.write("mutated.onnx", bytes)).run({});
        ++ran;
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  CHECK(ran > 100);
  CHECK(refused > 100);
}

}  // namespace kiln::test
