#include <arpa/inet.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "kiln/data/transform.hpp"
#include "kiln/io/download.hpp"
#include "kiln/io/idx.hpp"
#include "kiln/io/image.hpp"
#include "kiln/io/npz.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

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

TEST_CASE("NumPy's dtypes survive .npz, and its own archives read", "[io]") {
  const Scratch scratch;
  const TensorData counting = arange<Base>(24).data().reshape({2, 3, 4});
  StateDict arrays{{"empty", TensorData::allocate({0, 3}, DType::f32)}, {"a \"number\"", TensorData::scalar(2.5)}};
  for (const std::string_view name : names_of(DType{}))
    arrays[std::string(name)] = counting.cast(parse_enum<DType>(name));
  arrays.erase("bf16");
  io::write_npz(scratch / "b", arrays, {.compress = GENERATE(false, true)});
  CHECK(io::read_npz(scratch / "b") == arrays);
  CHECK(io::read_npz(test_file("zip64.npz"), "counts") == counting.cast(DType::i32));
  CHECK(io::read_npz(test_file("zip64.npz")).at("flags").dtype() == DType::boolean);
}

TEST_CASE("IDX reads big-endian numbers, and refuses a header that promises too much", "[io]") {
  using namespace std::string_view_literals;
  CHECK(io::decode_idx("\0\0\x0B\1\0\0\0\2\1\0\xFF\xFF"sv).to_vector<std::int64_t>() == Ints{256, -1});
  CHECK_THROWS_WITH(io::decode_idx("\0\0\x08\2\x7F\0\0\0\0\1\0\0"sv), says("cut short"));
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

}  // namespace kiln::test
