#include "programs.hpp"

namespace kiln::test {
namespace {

using Vector = Tensor<Base, 1>;
const std::string model_json = "models/model.json";
const std::string weights_config = "data/weights/model_weights_config.json";

}  // namespace

TEST_CASE("a program is written with its present weights, and opens from memory", "[pt2]") {
  const Scratch folder;
  const auto model = pt2::Model<Base>::load(program_file("classifier"));
  model.forward(Tensor<Base, 4>::randn({3, 1, 8, 8}));
  model.write(folder / "again.pt2");
  const std::string bytes = io::read_file(folder / "again.pt2");
  const auto again = pt2::Model<Base>::load(std::as_bytes(std::span(bytes)));
  CHECK(nn::state_dict(again) == nn::state_dict(model));
  CHECK(nn::state_dict(again).at("norm.num_batches_tracked").item<std::int64_t>() == 1);
  CHECK(nn::parameter_count(again) == nn::parameter_count(model));
}

TEST_CASE("a program with version 1 of Kiln's metadata opens", "[pt2]") {
  CHECK(pt2::File::open(program_file("written_v1")).program.metadata().at("kiln.model") == "pt2");
}

TEST_CASE("a program takes only the sizes that it was exported for", "[pt2]") {
  const auto model = pt2::Model<Base>::load(program_file("pairs"));
  const auto run_with = [&](std::int64_t x, std::int64_t y) {
    return model.forward<1>(Vector::ones({x}), Vector::ones({y}));
  };
  CHECK(run_with(7, 15).to_vector() == Floats(7, 2));
  CHECK_THROWS_WITH(run_with(43, 87), says("size 0 of the input 'x' is 43") && says("at most 40"));
  CHECK_THROWS_WITH(run_with(5, 11), says("exported only for") && says("% 3"));
  CHECK_THROWS_WITH(run_with(7, 9), says("exported only for") && says("L['y']"));
  CHECK_THROWS_WITH(model.forward<1>(Vector::ones({7}, {DType::f64}), Vector::ones({15})),
                    says("'x' is f64") && says("float32"));
  CHECK_THROWS_WITH(model.run({{"x", Vector::ones({7}).primitive()}}), says("the input 'y' is missing"));
}

TEST_CASE("a guard that is no arithmetic is not run, and leaves only the sizes of the export", "[pt2]") {
  const Scratch folder;
  Records records(program_file("pairs"));
  records.replace(model_json, R"("guards_code": [)", R"j("guards_code": ["__import__('os').abort()", )j");
  const auto model = pt2::Model<Base>::load(records.write(folder / "odd.pt2"));
  CHECK(model.forward<1>(Vector::ones({4}), Vector::ones({9})).to_vector() == Floats(4, 2));
  CHECK_THROWS_WITH(model.forward<1>(Vector::ones({7}), Vector::ones({15})), says("cannot read the rule"));
}

TEST_CASE("a guard of nested chains of comparisons is not multiplied out", "[pt2]") {
  const Scratch folder;
  std::string guard = "1";
  for (int level = 0; level < 35; ++level) guard.insert(0, "0<=(").append(")<=1");
  Records records(program_file("pairs"));
  records.replace(model_json, R"("guards_code": [)", R"("guards_code": [")" + guard + R"(", )");
  const auto model = pt2::Model<Base>::load(records.write(folder / "odd.pt2"));
  CHECK_THROWS_WITH(model.forward<1>(Vector::ones({7}), Vector::ones({15})), says("cannot read the rule"));
}

TEST_CASE("missing operators are all listed, and may be one's own", "[pt2]") {
  CHECK(pt2::File::open(program_file("twisted")).program.missing_operators() ==
        std::set<std::string>{"aten.i0.default", "mine.twist.default"});
  CHECK_THROWS_WITH(pt2::Model<Base>::load(program_file("twisted")), says("twisted.pt2") && says("mine.twist"));
  const pt2::Operator twist = [](const pt2::Node& node) -> std::vector<pt2::Array> {
    return {roll(Tensor<pt2::AnyBackend, 1>(node.tensor("x")), node.integer("turns"), 0).primitive()};
  };
  const pt2::Operator square = [](const pt2::Node& node) {
    return std::vector{node.tensor("self") * node.tensor("self")};
  };
  const auto model =
      pt2::Model<Training>::load(program_file("twisted"), {{"mine.twist", twist}, {"aten.i0.default", square}});
  const auto x = Tensor<Training, 1>::from({1, 2, 3}, {3}).require_grad();
  CHECK(model.forward<1>(x).to_vector() == Floats{9, 1, 4});
  CHECK(select(model.forward<1>(x), 0, 0).backward().at(x).to_vector() == Floats{0, 0, 6});
}

TEST_CASE("a file that is no sound program is refused with its cause", "[pt2]") {
  const Scratch folder;
  const auto refuses = [&](const std::string& record, const std::string& old, const std::string& fresh,
                           const std::string& words) {
    const std::string path = Records(program_file("classifier")).replace(record, old, fresh).write(folder / "bad.pt2");
    CHECK_THROWS_WITH(pt2::File::open(path), says("bad.pt2") && says(words));
  };
  refuses(model_json, R"("major": 8)", R"("major": 9)", "major version 9");
  refuses(weights_config, R"("use_pickle": false)", R"("use_pickle": true)", "pickled");
  refuses(weights_config, R"({"as_int": 36})", R"({"as_int": 36000000000})", "storage");
  refuses(model_json, R"({"name": "b_norm_num_batches_tracked"}}, "kind")", R"({"name": "p_conv_bias"}}, "kind")",
          "changes its parameter 'conv.bias'");
  const std::string whole = io::read_file(program_file("classifier"));
  CHECK_THROWS_WITH(pt2::File::open(folder.write("cut.pt2", whole.substr(0, whole.size() / 2))), says("cut short"));
  CHECK_THROWS_WITH(pt2::File::open(test_file("pt2/script.pt")), says("TorchScript") && says("torch.export.save"));
  CHECK_THROWS_WITH(pt2::File::open(test_file("torch/tensors.pt")), says("no program from torch.export.save"));
}

}  // namespace kiln::test
