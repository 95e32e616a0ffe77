#include "kiln/io/bytes.hpp"
#include "kiln/train/run_folder.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

TensorData counting(std::int64_t first = 0) { return arange<Base>(first, first + 24).data().reshape({2, 3, 4}); }

}  // namespace

TEST_CASE("every dtype survives safetensors, and an array .npy", "[io]") {
  const Scratch scratch;
  StateDict arrays{{"empty", TensorData::allocate({0, 3}, DType::f32)}, {"a \"number\"", TensorData::scalar(2.5)}};
  for (const std::string_view name : names_of(DType{}))
    arrays[std::string(name)] = counting().cast(parse_enum<DType>(name));
  io::write_safetensors(scratch / "a", {arrays, {{"note", "é\n"}}});
  CHECK(io::read_safetensors(scratch / "a").tensors == arrays);
  CHECK(io::read_safetensors(scratch / "a").metadata.at("note") == "é\n");
  io::write_npy(scratch / "c", counting());
  CHECK(io::ArrayRows::open_npy(scratch / "c").row(1) == counting().row(1));
}

TEST_CASE("NumPy's own files read in every version and order", "[io]") {
  CHECK(io::read_npy(test_file("v2_big_endian_fortran.npy")) == counting().cast(DType::f64));
  CHECK(io::read_npy(test_file("v3_int16.npy")) == counting(-5).cast(DType::i32));
}

TEST_CASE("integers of every width keep their sign and their size", "[io]") {
  const auto all_ones = [](char kind, std::int64_t size) {
    const detail::StoredType type{.kind = kind, .size = static_cast<std::size_t>(size)};
    const TensorData decoded = type.decode(TensorData::full({size}, 255, DType::u8), {1});
    CHECK(decoded.dtype() == type.dtype());
    return decoded.item<std::int64_t>();
  };
  for (const std::int64_t size : {1, 2, 4, 8}) CHECK(all_ones('i', size) == -1);
  for (const std::int64_t size : {1, 2, 4}) CHECK(all_ones('u', size) == (std::int64_t{1} << (8 * size)) - 1);
  CHECK_THROWS_WITH(all_ones('u', 8), says("18446744073709551615 does not fit in i64"));
}

TEST_CASE("a weights file that does not fit is refused by name, and changes nothing", "[io]") {
  const Scratch scratch;
  nn::Linear<Base> layer{{2, 3}};
  const StateDict before = nn::state_dict(layer);
  save(nn::Linear<Base>{{4, 3}}, scratch / "wide");
  CHECK_THROWS_WITH(load(layer, scratch / "wide"), says("'weight' is f32 [3, 4], but the model needs f32 [3, 2]"));
  save(nn::Linear<Base>{{2, 3, false}}, scratch / "lacking");
  CHECK_THROWS_WITH(load(layer, scratch / "lacking"), says("'bias' is missing"));
  CHECK_THROWS_WITH(load(layer, scratch.write("pointer", "version https://git-lfs.github.com/spec/v1")),
                    says("Git LFS"));
  CHECK_THROWS_WITH(load(layer, scratch.write("cut", io::read_file(scratch / "wide").substr(0, 230))),
                    says("cut short"));
  io::Format{"weights", 2}.write(scratch / "newer", {before});
  CHECK_THROWS_WITH(load(layer, scratch / "newer"), says("version 2"));
  CHECK(nn::state_dict(layer) == before);
}

TEST_CASE("version 1 of the weights and optimizer formats opens", "[io]") {
  nn::Linear<Training> layer{{.in_features = 2, .out_features = 1, .bias = false}};
  optim::SGD<Training> sgd{{.lr = 1, .momentum = 0.5}};
  load(layer, test_file("weights_v1.safetensors"));
  load(sgd, test_file("optimizer_v1.safetensors"));
  sgd.step(layer, sum(layer.weight).backward());
  CHECK(layer.weight.to_vector() == Floats{-1.5, -0.5});
  CHECK_THROWS_WITH(load(layer, test_file("optimizer_v1.safetensors")), says("'optimizer', but 'weights'"));
}

TEST_CASE("version 2 of the optimizer format opens, with the f32 copy of a 16-bit parameter", "[io]") {
  nn::Parameter<Training, 1> weight = Tensor<Training, 1>::ones({1}, {DType::bf16});
  optim::SGD<Training> sgd{{.lr = 0x1.8p-10}};
  load(sgd, test_file("optimizer_v2.safetensors"));  // after one such step, which was too small to show
  sgd.step(weight, sum(weight).backward());
  CHECK(weight.item() == 1 - 0x1p-8);
}

TEST_CASE("bytes after a .npy array are passed over, as NumPy does", "[io]") {
  const TensorData array = TensorData::from<float>({1, 2, 3}, {3});
  CHECK(io::read_npy(Scratch().write("a.npy", io::encode_npy(array) + "more")) == array);
}

TEST_CASE("an index of shards reads as one file", "[io]") {
  const Scratch scratch;
  const TensorData one = TensorData::scalar(1.0F);
  io::write_safetensors(scratch / "1.safetensors", {{{"a", one}}});
  io::write_safetensors(scratch / "2.safetensors", {{{"b", one}}});
  const auto read = [&](const std::string& second) {
    const std::string index = R"({"metadata": {}, "weight_map": {"a": "1.safetensors", "b": ")" + second + "\"}}";
    return io::read_safetensors(scratch.write("model.safetensors.index.json", index)).tensors;
  };
  CHECK(read("2.safetensors") == StateDict{{"a", one}, {"b", one}});
  CHECK_THROWS_WITH(read("3.safetensors"), says("the shard '3.safetensors'") && says("cannot open"));
  CHECK_THROWS_WITH(read("../2.safetensors"), says("not beside it"));
  CHECK_THROWS_WITH(read("1.safetensors"), says("'b', which is in none"));
}

TEST_CASE("a file is replaced whole, under a name that is not ASCII", "[io]") {
  const Scratch scratch;
  const std::string file = scratch.write("\u6A21\u578B/\U0001F525.bin", "old");
  io::write_file(file, "new\n");
  CHECK(io::read_file(file) == "new\n");
  const std::filesystem::path folder = std::filesystem::path(file).parent_path();
  CHECK(std::filesystem::directory_iterator(folder)->path().filename() == U"\U0001F525.bin");
  CHECK(std::distance(std::filesystem::directory_iterator(folder), {}) == 1);
  CHECK_THROWS_WITH(io::read_file(folder.string()), says("a folder"));
  CHECK_THROWS_WITH(io::write_file(folder.string(), ""), says("not a regular file"));
}

TEST_CASE("a run's folder has one owner at a time", "[io]") {
  const Scratch scratch;
  {
    const train::RunFolder first(scratch / "run", false);
    CHECK_THROWS_WITH(train::RunFolder(scratch / "run", true), says("another process"));
  }
  CHECK(std::filesystem::is_empty(scratch / "run"));
  const train::RunFolder second(scratch / "run", false);
}

}  // namespace kiln::test
