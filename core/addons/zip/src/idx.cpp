#include "kiln/io/idx.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include "kiln/io/bytes.hpp"
#include "kiln/io/file.hpp"

namespace kiln::io {
namespace {

using detail::require;

/// Reads bytes in order, and inflates them if they are gzipped.
class MaybeGzipped {
 public:
  explicit MaybeGzipped(std::string_view bytes) : rest_(bytes), is_gzipped_(bytes.starts_with("\x1F\x8B")) {
    constexpr int gzip_window = 16 + MAX_WBITS;
    require(inflateInit2(&stream_, gzip_window) == Z_OK, "zlib cannot start");
  }
  ~MaybeGzipped() { inflateEnd(&stream_); }
  MaybeGzipped(const MaybeGzipped&) = delete;
  MaybeGzipped& operator=(const MaybeGzipped&) = delete;

  /// An upper bound: deflate's compression ratio is at most 1032 to 1.
  std::uint64_t most_bytes_left() const { return is_gzipped_ ? (rest_.size() + 8) * 1032 : rest_.size(); }

  /// Returns how many bytes it wrote, which is fewer only at the end.
  std::size_t read(std::span<std::byte> out) {
    if (!is_gzipped_) {
      const std::size_t count = rest_.copy(reinterpret_cast<char*>(out.data()), out.size());
      rest_.remove_prefix(count);
      return count;
    }
    std::size_t count = 0;
    while (count < out.size() && !has_ended_) count += inflate_some(out.subspan(count));
    return count;
  }

  std::string read_exactly(std::size_t count) {
    std::string bytes(count, '\0');
    require(read(std::as_writable_bytes(std::span(bytes))) == count, "the file is cut short within its IDX header");
    return bytes;
  }

 private:
  std::size_t inflate_some(std::span<std::byte> out) {
    const auto offered = static_cast<uInt>(std::min<std::size_t>(rest_.size(), UINT32_MAX));
    const auto room = static_cast<uInt>(std::min<std::size_t>(out.size(), UINT32_MAX));
    stream_.next_in = reinterpret_cast<const Bytef*>(rest_.data());
    stream_.avail_in = offered;
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = room;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    require(status == Z_OK || status == Z_STREAM_END, "the gzip data is {}",
            status == Z_BUF_ERROR ? "cut short" : "damaged");
    rest_.remove_prefix(offered - stream_.avail_in);
    // A gzip file may have several members.
    if (status == Z_STREAM_END) has_ended_ = !rest_.starts_with("\x1F\x8B") || inflateReset(&stream_) != Z_OK;
    return room - stream_.avail_out;
  }

  std::string_view rest_;
  bool is_gzipped_;
  bool has_ended_ = false;
  z_stream stream_{};
};

detail::StoredType idx_type(char code) {
  switch (code) {
    case 0x08: return {'u', 1};
    case 0x09: return {'i', 1};
    case 0x0B: return {'i', 2, true};
    case 0x0C: return {'i', 4, true};
    case 0x0D: return {'f', 4, true};
    case 0x0E: return {'f', 8, true};
    default: detail::fail("it is not an IDX file: {:#04x} is no element type", static_cast<unsigned char>(code));
  }
}

}  // namespace

TensorData decode_idx(std::string_view bytes) {
  MaybeGzipped input(bytes);
  const std::string magic = input.read_exactly(4);
  require(magic[0] == 0 && magic[1] == 0, "it is not an IDX file, which starts with two zero bytes");
  const detail::StoredType type = idx_type(magic[2]);
  Dims sizes;
  while (sizes.size() < static_cast<unsigned char>(magic[3]))
    sizes.push_back(static_cast<std::int64_t>(detail::big_endian(input.read_exactly(4))));
  const Shape shape = sizes;
  const std::int64_t needed = shape.numel() * static_cast<std::int64_t>(type.size);
  const std::string cut_short =
      detail::text("the file is cut short: its header promises {}, which takes {} bytes", shape, needed);
  require(std::cmp_less_equal(needed, input.most_bytes_left()), "{}", cut_short);
  TensorData raw = TensorData::allocate({needed}, DType::u8);
  require(std::cmp_equal(input.read(raw.mutable_bytes()), needed), "{}", cut_short);
  // Reading past the end also makes zlib verify its checksum.
  std::array<std::byte, 1> surplus{};
  require(input.read(surplus) == 0, "the file goes on after the {} that its header promises", shape);
  return type.decode(std::move(raw), shape);
}

TensorData read_idx(const std::string& path) {
  const std::string bytes = read_file(path);
  return detail::in_context(path, [&] { return decode_idx(bytes); });
}

}  // namespace kiln::io
