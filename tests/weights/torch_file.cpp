#include "kiln/io/torch_file.hpp"

#include <catch2/catch_get_random_seed.hpp>
#include <fstream>
#include <future>

#include "helpers.hpp"
#include "pickles.hpp"

// tests/files/torch/make_files.py shows what the sample files hold.
namespace kiln::test::weights {
namespace {

std::string sample_path(const std::string& name) { return KILN_TEST_FILES "/torch/" + name; }
std::string sample_bytes(const std::string& name) { return io::read_file(sample_path(name)); }
io::StoredTensors open_sample(const std::string& name) { return io::open_torch_file(sample_path(name)); }

TensorData floats(const std::vector<float>& values, const Shape& shape) { return TensorData::from(values, shape); }

TensorData sample_grid() {
  std::vector<float> values(24);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i);
  return floats(values, {2, 3, 4});
}

StateDict sample_layer() { return {{"weight", floats({1, 2}, {1, 2})}, {"bias", floats({3}, {1})}}; }

std::string with_replaced(std::string bytes, const std::string& old, const std::string& replacement) {
  REQUIRE(bytes.find(old) != bytes.npos);
  for (std::size_t at = bytes.find(old); at != bytes.npos; at = bytes.find(old, at + replacement.size()))
    bytes.replace(at, old.size(), replacement);
  return bytes;
}

/// Opens files that a test makes up.
struct MadeUpFile {
  Folder folder;
  std::string path = folder / "made_up.pt";

  /// Unlike `io::write_file`, it does not wait for the disk.
  const std::string& write(const std::string& bytes) const {
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  io::StoredTensors open(const std::string& bytes) const { return io::open_torch_file(write(bytes)); }
  io::StoredTensors open_pickle(const std::string& object) const { return open(pickle::legacy_file(object)); }

  TensorData read_entry(const std::string& value) const {
    return open_pickle(pickle::dict(pickle::string("w") + value)).read().at("w");
  }
};

}  // namespace

TEST_CASE("tensors keep their dtypes and values", "[torch_file]") {
  const StateDict found = open_sample(GENERATE("tensors.pt", "tensors_legacy.pt")).read();
  const TensorData row = floats({-2, 0, 3}, {3});
  CHECK(found.at("f32") == row);
  CHECK(found.at("f64") == row.cast(DType::f64));
  CHECK(found.at("f16") == row.cast(DType::f16));
  CHECK(found.at("bf16") == row.cast(DType::bf16));
  CHECK(found.at("i64") == row.cast(DType::i64));
  CHECK(found.at("bool") == row.cast(DType::boolean));
  CHECK(found.at("parameter") == row);
  CHECK(found.at("scalar") == TensorData::scalar<std::int64_t>(7));
  CHECK(found.at("empty") == floats({}, {0, 3}));
}

TEST_CASE("integer dtypes that Kiln lacks are widened", "[torch_file]") {
  const StateDict found = open_sample(GENERATE("tensors.pt", "tensors_legacy.pt")).read();
  CHECK(found.at("i8") == TensorData::from<std::int32_t>({-2, 0, 3}, {3}));
  CHECK(found.at("u16") == TensorData::from<std::int32_t>({65535, 0, 3}, {3}));
}

TEST_CASE("views of one storage each read in row-major order", "[torch_file]") {
  const StateDict found = open_sample(GENERATE("tensors.pt", "tensors_legacy.pt")).read();
  CHECK(found.at("grid") == sample_grid());
  CHECK(found.at("tied") == sample_grid());
  CHECK(found.at("transposed") == sample_grid().permute({2, 0, 1}));
  CHECK(found.at("tail") == sample_grid().row(1));
  CHECK(found.at("sliced") == floats({16, 18, 20, 22}, {2, 2}));
  CHECK(found.at("expanded") == floats({0, 0, 4, 4, 8, 8}, {3, 2}));
}

TEST_CASE("any range of elements equals that part of the whole", "[torch_file]") {
  const io::StoredTensors file = open_sample(GENERATE("tensors.pt", "tensors_legacy.pt"));
  for (const char* name : {"grid", "transposed", "sliced", "expanded"}) {
    const io::StoredTensor& tensor = file.tensors.at(name);
    const std::int64_t numel = tensor.meta.shape.numel();
    const TensorData whole = tensor.read().reshape({numel});
    for (std::int64_t first = 0; first < numel; ++first) {
      const std::int64_t count = std::min<std::int64_t>(5, numel - first);
      CHECK(tensor.read_elements(first, count) == whole.rows(first, count));
    }
  }
}

TEST_CASE("a range beyond a tensor is refused with the names of file and tensor", "[torch_file]") {
  CHECK_THROWS_WITH(open_sample("tensors.pt").tensors.at("sliced").read_elements(3, 2),
                    says("tensors.pt: sliced") && says("do not lie within [2, 2]"));
}

TEST_CASE("two threads can read one file", "[torch_file]") {
  const io::StoredTensors file = open_sample(GENERATE("tensors.pt", "tensors_legacy.pt"));
  const StateDict expected = file.read();
  const auto reads_right = [&] {
    bool is_right = true;
    for (int round = 0; round < 20; ++round) is_right = is_right && file.read() == expected;
    return is_right;
  };
  auto other = std::async(std::launch::async, reads_right);
  CHECK(reads_right());
  CHECK(other.get());
}

TEST_CASE("the state_dict is found in a checkpoint, without the prefixes of wrappers", "[torch_file]") {
  const std::string name = GENERATE("under_state_dict.pt", "under_model.pt", "under_model_state_dict.pt");
  CHECK(open_sample(name).read() == sample_layer());
}

TEST_CASE("a file that was saved without checksums is read", "[torch_file]") {
  CHECK(open_sample("no_checksums.pt").read() == sample_layer());
}

TEST_CASE("a pickled class is refused by name", "[torch_file]") {
  CHECK_THROWS_WITH(open_sample("whole_model.pt"),
                    says("torch.nn.modules.linear.Linear") && says("save model.state_dict()"));
}

TEST_CASE("complex and sparse tensors are refused", "[torch_file]") {
  CHECK_THROWS_WITH(open_sample("complex.pt"), says("z: its dtype torch.complex64 is not supported"));
  CHECK_THROWS_WITH(open_sample("sparse.pt"), says("only dense tensors"));
}

TEST_CASE_METHOD(MadeUpFile, "a call in a pickle is refused and not made", "[torch_file]") {
  const std::string function =
      GENERATE(pickle::global("os", "mkdir"), pickle::string("os") + pickle::string("mkdir") + "\x93");
  CHECK_THROWS_WITH(read_entry(pickle::call(function, pickle::string(folder / "made"))),
                    says("os.mkdir") && says("runs no code"));
  CHECK_FALSE(std::filesystem::exists(folder / "made"));
}

TEST_CASE_METHOD(MadeUpFile, "a built-in function is refused, though built-in types are not", "[torch_file]") {
  const std::string module = GENERATE("builtins", "__builtin__");
  CHECK_THROWS_WITH(read_entry(pickle::global(module, "eval")), says(module + ".eval") && says("runs no code"));
}

TEST_CASE_METHOD(MadeUpFile, "a prefix that only some names have is kept", "[torch_file]") {
  const std::string tensor = pickle::tensor({1}, {1});
  const auto file = open_pickle(pickle::dict(pickle::string("module.a") + tensor + pickle::string("z") + tensor));
  CHECK(file.tensors.contains("module.a"));
}

TEST_CASE_METHOD(MadeUpFile, "an OrderedDict from Python 2 is read", "[torch_file]") {
  const std::string pairs = "]](U\x01w" + pickle::tensor({2}, {1}) + "ea";
  CHECK(open_pickle(pickle::call(pickle::global("collections", "OrderedDict"), pairs)).read() ==
        StateDict{{"w", floats({0, 1}, {2})}});
}

TEST_CASE_METHOD(MadeUpFile, "a parameter that is made by calling its class is read", "[torch_file]") {
  const std::string parameter = pickle::global("torch.nn.parameter", "Parameter");
  CHECK(read_entry(pickle::call(parameter, pickle::tensor({2}, {1}) + "\x88")) == floats({0, 1}, {2}));
}

TEST_CASE_METHOD(MadeUpFile, "elements that lie far apart are read", "[torch_file]") {
  CHECK(read_entry(pickle::tensor({2}, {4090}, 5)) == floats({5, 4095}, {2}));
}

TEST_CASE_METHOD(MadeUpFile, "a file without a state_dict says what it holds", "[torch_file]") {
  const std::string tensor = pickle::tensor({1}, {1});
  CHECK_THROWS_WITH(open_pickle(tensor), says("a single tensor"));
  CHECK_THROWS_WITH(open_pickle(pickle::dict(pickle::string("net") + pickle::dict(pickle::string("w") + tensor))),
                    says("no state_dict") && says("its keys include 'net'"));
}

TEST_CASE_METHOD(MadeUpFile, "a view that leaves its storage is refused", "[torch_file]") {
  CHECK_THROWS_WITH(read_entry(pickle::tensor({pickle::storage_size}, {1}, 1)), says("exceeds its storage"));
  CHECK_THROWS_WITH(read_entry(pickle::tensor({5}, {std::int64_t{1} << 62})), says("exceeds its storage"));
  CHECK_THROWS_WITH(read_entry(pickle::tensor({2}, {1}, INT64_MAX)), says("exceeds its storage"));
  CHECK_THROWS_WITH(read_entry(pickle::tensor({2}, {-1})), says("none may be negative"));
  CHECK_THROWS_WITH(read_entry(pickle::tensor({2, 2}, {1})), says("damaged"));
}

TEST_CASE_METHOD(MadeUpFile, "a small file cannot describe a huge tensor", "[torch_file]") {
  CHECK_THROWS_WITH(read_entry(pickle::tensor({1 << 20, 1 << 20}, {0, 0})), says("repeats a storage"));
}

TEST_CASE_METHOD(MadeUpFile, "a small file cannot describe many large tensors", "[torch_file]") {
  std::string entries;
  for (const char* name : {"a", "b", "c"}) entries += pickle::string(name) + pickle::tensor({1 << 21}, {0});
  CHECK_THROWS_WITH(open_pickle(pickle::dict(entries)), says("over 64 times the file's size"));
}

TEST_CASE_METHOD(MadeUpFile, "a pickle may nest 100 levels deep", "[torch_file]") {
  const auto nested = [](std::size_t depth) {
    return pickle::dict(pickle::string("w") + pickle::tensor({1}, {1}) + pickle::string("deep") + "N" +
                        std::string(depth - 1, '\x85'));
  };
  CHECK(open_pickle(nested(100)).tensors.size() == 1);
  CHECK_THROWS_WITH(open_pickle(nested(101)), says("deeper than the limit of 100"));
  CHECK_THROWS_WITH(open_pickle(std::string(101, '(')), says("deeper than the limit of 100"));
}

TEST_CASE_METHOD(MadeUpFile, "a dictionary that holds itself is read", "[torch_file]") {
  const std::string entries = pickle::string("model") + "h\x01" + pickle::string("w") + pickle::tensor({1}, {1});
  CHECK(open_pickle("}q\x01(" + entries + "u").tensors.size() == 1);
}

TEST_CASE_METHOD(MadeUpFile, "the number of objects in a pickle is limited", "[torch_file]") {
  CHECK_THROWS_WITH(open_pickle(std::string(2'000'001, 'N')), says("limit of 2000000 objects"));
}

TEST_CASE_METHOD(MadeUpFile, "the length of a pickle is limited", "[torch_file]") {
  write(pickle::legacy_file("B" + detail::little_endian_bytes(128 << 20, 4)));
  std::filesystem::resize_file(path, 129 << 20);
  CHECK_THROWS_WITH(io::open_torch_file(path), says("longer than the limit"));
}

TEST_CASE_METHOD(MadeUpFile, "a string cannot claim more bytes than the file has", "[torch_file]") {
  CHECK_THROWS_WITH(open_pickle("\x8D" + std::string(8, '\xFF')), says("cut short"));
}

TEST_CASE_METHOD(MadeUpFile, "a file from a big-endian machine is refused", "[torch_file]") {
  CHECK_THROWS_WITH(open(pickle::legacy_file("}", false)), says("big-endian"));
}

TEST_CASE_METHOD(MadeUpFile, "a file that is cut short is refused when it is opened", "[torch_file]") {
  const std::string bytes = sample_bytes(GENERATE("under_state_dict.pt", "under_model.pt"));
  for (std::size_t lost = 1; lost <= bytes.size(); lost += 7)
    CHECK_THROWS_WITH(open(bytes.substr(0, bytes.size() - lost)), says("made_up.pt") && says("cut short"));
}

TEST_CASE_METHOD(MadeUpFile, "a changed number fails the zip form's checksum", "[torch_file]") {
  const auto bytes_of = [](float value) { return detail::little_endian_bytes(std::bit_cast<std::uint32_t>(value), 4); };
  const io::StoredTensors file = open(with_replaced(sample_bytes("tensors.pt"), bytes_of(23), bytes_of(24)));
  const io::StoredTensor& grid = file.tensors.at("grid");
  CHECK_THROWS_WITH(grid.read(), says("grid") && says("damaged"));
  grid.read_elements(0, 10);
  CHECK_THROWS_WITH(grid.read_elements(10, 14), says("damaged"));
}

TEST_CASE_METHOD(MadeUpFile, "a changed name fails the zip form's checksum", "[torch_file]") {
  CHECK_THROWS_WITH(open(with_replaced(sample_bytes("tensors.pt"), "sliced", "spiced")), says("damaged"));
}

TEST_CASE_METHOD(MadeUpFile, "an archive that lacks a storage is refused", "[torch_file]") {
  CHECK_THROWS_WITH(open(with_replaced(sample_bytes("tensors.pt"), "/data/0", "/data/x")),
                    says("lacks its record tensors/data/0"));
}

TEST_CASE_METHOD(MadeUpFile, "a Git LFS pointer is named as such", "[torch_file]") {
  CHECK_THROWS_WITH(open("version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 4096\n"),
                    says("Git LFS pointer") && says("git lfs pull"));
}

TEST_CASE("files of other formats are refused", "[torch_file]") {
  CHECK_THROWS_WITH(io::open_torch_file(KILN_TEST_FILES "/zip64.npz"), says("it has no data.pkl"));
  CHECK_THROWS_WITH(io::open_torch_file(KILN_TEST_FILES "/weights_v1.safetensors"), says("not a file from torch.save"));
}

TEST_CASE_METHOD(MadeUpFile, "a file from torch.save is known by its content", "[torch_file]") {
  CHECK(io::is_torch_file(sample_path("tensors.pt")));
  CHECK(io::is_torch_file(sample_path("tensors_legacy.pt")));
  CHECK(io::is_torch_file(write(sample_bytes("tensors.pt").substr(0, 100))));
  CHECK_FALSE(io::is_torch_file(write(io::read_file(KILN_TEST_FILES "/zip64.npz"))));
  CHECK_FALSE(io::is_torch_file(write(io::read_file(KILN_TEST_FILES "/weights_v1.safetensors"))));
  CHECK_FALSE(io::is_torch_file(write("")));
  CHECK_FALSE(io::is_torch_file(folder / "absent.pt"));
}

}  // namespace kiln::test::weights
