#include <arpa/inet.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "kiln/data/transform.hpp"
#include "kiln/io/bytes.hpp"
#include "kiln/io/download.hpp"
#include "kiln/io/idx.hpp"
#include "kiln/io/image.hpp"
#include "kiln/io/npz.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

TensorData counting(std::int64_t first = 0) { return arange<Base>(first, first + 24).data().reshape({2, 3, 4}); }

/// Answers one request on the loopback interface.
class OneReply {
 public:
  explicit OneReply(const std::string& status, const std::string& body) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    auto* general = reinterpret_cast<sockaddr*>(&address);
    REQUIRE(
        (bind(socket_, general, size) == 0 && listen(socket_, 1) == 0 && getsockname(socket_, general, &size) == 0));
    url_ = fmt::format("http://127.0.0.1:{}/file", ntohs(address.sin_port));
    thread_ = std::jthread(
        [this, reply = fmt::format("HTTP/1.0 {}\r\nContent-Length: {}\r\n\r\n{}", status, body.size(), body)] {
          const int peer = accept(socket_, nullptr, nullptr);
          std::array<char, 4096> request{};
          if (recv(peer, request.data(), request.size(), 0) > 0) send(peer, reply.data(), reply.size(), MSG_NOSIGNAL);
          close(peer);
        });
  }
  ~OneReply() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  /// The text "abc".
  io::RemoteFile file() const { return {url_, 3, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}; }

 private:
  int socket_;
  std::string url_;
  std::jthread thread_;
};

}  // namespace

TEST_CASE("every dtype survives safetensors, .npy and .npz", "[io]") {
  const Scratch scratch;
  StateDict arrays{{"empty", TensorData::allocate({0, 3}, DType::f32)}, {"a \"number\"", TensorData::scalar(2.5)}};
  for (const std::string_view name : names_of(DType{}))
    arrays[std::string(name)] = counting().cast(parse_enum<DType>(name));
  io::write_safetensors(scratch / "a", {arrays, {{"note", "é\n"}}});
  CHECK(io::read_safetensors(scratch / "a").tensors == arrays);
  CHECK(io::read_safetensors(scratch / "a").metadata.at("note") == "é\n");
  arrays.erase("bf16");
  io::write_npz(scratch / "b", arrays, {.compress = GENERATE(false, true)});
  CHECK(io::read_npz(scratch / "b") == arrays);
  io::write_npy(scratch / "c", counting());
  CHECK(io::ArrayRows::open_npy(scratch / "c").row(1) == counting().row(1));
}

TEST_CASE("NumPy's own files read in every version and order", "[io]") {
  CHECK(io::read_npy(test_file("v2_big_endian_fortran.npy")) == counting().cast(DType::f64));
  CHECK(io::read_npy(test_file("v3_int16.npy")) == counting(-5).cast(DType::i32));
  CHECK(io::read_npz(test_file("zip64.npz"), "counts") == counting().cast(DType::i32));
  CHECK(io::read_npz(test_file("zip64.npz")).at("flags").dtype() == DType::boolean);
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

TEST_CASE("IDX reads big-endian numbers, and refuses a header that promises too much", "[io]") {
  using namespace std::string_view_literals;
  CHECK(io::decode_idx("\0\0\x0B\1\0\0\0\2\1\0\xFF\xFF"sv).to_vector<std::int64_t>() == Ints{256, -1});
  CHECK_THROWS_WITH(io::decode_idx("\0\0\x08\2\x7F\0\0\0\0\1\0\0"sv), says("cut short"));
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

TEST_CASE("a write that runs out of room leaves the old file whole", "[io]") {
  const Scratch scratch;
  const std::string file = scratch.write("file", "old");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  CHECK_THROWS_WITH(io::write_file(file, std::string(1000, 'x')), says(file) && says("cannot write"));
  setrlimit(RLIMIT_FSIZE, &before);
  CHECK(io::read_file(file) == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(scratch / ""), {}) == 1);
}

TEST_CASE("pictures read upright, as 8-bit grey or RGB", "[io]") {
  const TensorData upright = (arange<Base>(18) * 14).data().cast(DType::u8).reshape({2, 3, 3}).permute({2, 0, 1});
  for (const char* name : {"alpha", "palette", "exif2", "exif3", "exif4", "exif5", "exif6", "exif7", "exif8"}) {
    INFO(name);
    CHECK(io::read_image(test_file(fmt::format("{}.png", name))) == upright);
    CHECK(io::image_meta(test_file(fmt::format("{}.png", name))).shape == upright.shape());
  }
  CHECK(io::read_image(test_file("grey16.png")).to_vector<std::int64_t>() == Ints{0, 100, 255});
  const TensorData orange = TensorData::from<float>({200, 100, 50}, {3, 1, 1});
  const TensorData rotated = io::read_image(test_file("rotated_progressive.jpg"));
  CHECK(rotated.shape() == Shape{3, 16, 8});
  CHECK(error_of(data::center_crop(rotated, {1, 1}), orange) < 0.02);
  CHECK(error_of(data::center_crop(io::read_image(test_file("cmyk.jpg")), {1, 1}), orange) < 0.02);

  const Scratch scratch;
  io::write_image(scratch / "a.PNG", data::to_float(upright));
  CHECK(io::read_image(scratch / "a.PNG") == upright);
  io::write_image(scratch / "b.jpg", rotated);
  CHECK(error_of(io::read_image(scratch / "b.jpg"), rotated) < 0.02);
  const std::string jpeg = io::read_file(scratch / "b.jpg");
  CHECK_THROWS_WITH(io::read_image(scratch.write("cut.jpg", jpeg.substr(0, jpeg.size() - 8))),
                    says("cut.jpg") && says("JPEG"));
}

TEST_CASE("a download is kept only if its checksum is right", "[io]") {
  setenv("no_proxy", "127.0.0.1", 1);
  const Scratch scratch;
  const std::string file = scratch.write("data", "old");
  CHECK_THROWS_WITH(io::download(OneReply("200 OK", "abd").file(), file), says("checksum"));
  CHECK_THROWS_WITH(io::download(OneReply("200 OK", "abcdef").file(), file), says("more than the 3 bytes"));
  CHECK_THROWS_WITH(io::download(OneReply("404 Not Found", "").file(), file), says("404"));
  CHECK(io::read_file(file) == "old");
  io::download(OneReply("200 OK", "abc").file(), file);
  io::download(OneReply("500 Not Asked Again", "").file(), file);
  CHECK(io::read_file(file) == "abc");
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
  CHECK_THROWS_WITH(read("3.safetensors"), says("the shard '3.safetensors'") && says("No such file"));
  CHECK_THROWS_WITH(read("../2.safetensors"), says("not beside it"));
  CHECK_THROWS_WITH(read("1.safetensors"), says("'b', which is in none"));
}

}  // namespace kiln::test
