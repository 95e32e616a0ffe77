#include "written.hpp"
// This comes second, since the first frees the name CHECK for Catch2.
#include "apps/program.hpp"

namespace kiln::test {
namespace {

::onnx::ModelProto adding_model() {
  return parsed_model("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }");
}

/// Writes models/adder.onnx, whose initializer is at `location`.
std::string with_external_data(const Scratch& folder, const std::string& location, const std::string& offset = "0") {
  ::onnx::ModelProto model = adding_model();
  ::onnx::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
  tensor.clear_float_data();
  tensor.set_data_location(::onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : io::Metadata{{"location", location}, {"offset", offset}}) {
    auto* entry = tensor.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  }
  return folder.write("models/adder.onnx", model.SerializeAsString());
}

}  // namespace

TEST_CASE("external data is read from the model's folder, and from nowhere else", "[onnx]") {
  const Scratch folder;
  const Floats values{9, 3, 4};
  const std::string bytes(reinterpret_cast<const char*>(values.data()), 12);
  folder.write("models/parts/w.bin", bytes);
  const std::string outside = folder.write("outside.bin", bytes);
  std::filesystem::create_symlink(outside, folder / "models/link.bin");
  std::filesystem::create_directory_symlink(folder / "", folder / "models/up");
  const auto open = [&](const std::string& location, const std::string& offset = "0") {
    return onnx::File::open(with_external_data(folder, location, offset));
  };
  CHECK(open("parts/w.bin", "4").parameters.at("w").to_vector<float>() == Floats{3, 4});
  for (const std::string& location : Names{"../outside.bin", outside, "link.bin", "up/outside.bin"})
    CHECK_THROWS_WITH(open(location), says(location) && says("model's folder"));
  ::onnx::ModelProto greedy;
  REQUIRE(greedy.ParseFromString(io::read_file(with_external_data(folder, "parts/w.bin"))));
  for (int i = 0; i < 9; ++i) {
    ::onnx::TensorProto copy = greedy.graph().initializer(0);
    copy.set_name(std::to_string(i));
    *greedy.mutable_graph()->add_initializer() = copy;
  }
  CHECK_THROWS_WITH(onnx::File::open(folder.write("models/greedy.onnx", greedy.SerializeAsString())), says("4 times"));
  CHECK_THROWS_WITH(open("lost.bin"), says("lost.bin"));
  CHECK_THROWS_WITH(open("parts/w.bin", "8"), says("needs 8 bytes"));
}

TEST_CASE("external data may lie in the hub cache's shared blobs", "[onnx]") {
  const Scratch cache;
  const std::string snapshot = "models--me--adder/snapshots/1/";
  std::filesystem::rename(with_external_data(cache, "w.bin"), cache / (snapshot + "adder.onnx"));
  std::filesystem::create_symlink(cache.write("blobs/ab/abc", std::string(8, '\0')), cache / (snapshot + "w.bin"));
  CHECK(onnx::File::open(cache / (snapshot + "adder.onnx")).parameters.at("w").to_vector<float>() == Floats{0, 0});
}

TEST_CASE("the program does not write over a model's external data", "[onnx]") {
  const Program kiln;
  const Scratch folder;
  const std::string data = folder.write("models/w.bin", std::string(8, '\0'));
  const std::string model = with_external_data(folder, "w.bin");
  for (const char* command : {"run", "export --weights", "predict data/test_images.npy --weights"})
    kiln.refuses(fmt::format("{} '{}' --out '{}'", command, model, data), 2, "would be lost");
  CHECK(io::read_file(data).size() == 8);
}

TEST_CASE("a damaged model gets a message that says how", "[onnx]") {
  const Scratch folder;
  const std::string whole = adding_model().SerializeAsString();
  CHECK_THROWS_WITH(onnx::File::open(folder.write("cut.onnx", whole.substr(0, whole.size() / 2))),
                    says("cut.onnx") && says("cut short"));
  CHECK_THROWS_WITH(onnx::File::open(folder.write("pointer.onnx", "version https://git-lfs.github.com/spec/v1\n")),
                    says("Git LFS"));
  ::onnx::ModelProto huge = adding_model();
  huge.mutable_graph()->mutable_initializer(0)->set_dims(0, 1'000'000'000'000);
  CHECK_THROWS_WITH(opened(huge), says("1000000000000"));
  CHECK_THROWS_WITH(text_model("g (float[1] x) => (float[1] y) { t = Add(x, y) y = Relu(t) }"), says("cycle"));
  CHECK_THROWS_WITH(text_model("g (float[1] x) => (float[1] y) { y = Add(x, ghost) }"), says("ghost"));
  CHECK_THROWS_WITH(text_model("g (float[1] x) => (float[1] y) { y = Relu <leak = 1> (x) }"), says("leak"));
  CHECK_THROWS_WITH(text_model("g (string[1] x) => (string[1] y) { y = Identity(x) }"), says("STRING"));
}

TEST_CASE("nodes may stand in any order, but functions may not nest without end", "[onnx]") {
  CHECK(text_model("g (float[1] x) => (float[1] y) { y = Neg(t) t = Abs(x) }").forward<1>(vector_of({2})).item() == -2);
  CHECK_THROWS_WITH(text_model(R"(g (float[1] x) => (float[1] y) { y = own.Again(x) }
                                  <domain: "own", opset_import: ["own": 1]> Again (v) => (w) { w = own.Again(v) })"),
                    says("limit of 30"));
}

TEST_CASE("the program gives a model for one batch size such batches", "[onnx]") {
  const Program kiln;
  io::write_file(kiln / "pairs.onnx", parsed_model(R"(g (float[2, 2] x) => (float[2, 2] y) <int64[2] flat = {2, 2}> {
    rows = Reshape(x, flat) y = Softmax(rows)
  })")
                                          .SerializeAsString());
  const TensorData rows = Tensor<Base, 2>::randn({5, 2}).data();
  io::write_npy(kiln / "x.npy", rows);
  kiln.succeeds("predict --weights pairs.onnx x.npy --out y.npy");
  CHECK(io::read_npy(kiln / "y.npy") == rows);
}

}  // namespace kiln::test
