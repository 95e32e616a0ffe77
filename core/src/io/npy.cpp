#include "kiln/io/npy.hpp"

#include <charconv>

#include "kiln/io/bytes.hpp"

namespace kiln::io {
namespace {

using detail::require;
using detail::StoredType;

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::uint64_t longest_npy_header = 1 << 20;

struct NpyHeader {
  StoredType type;
  bool fortran_order = false;
  Shape shape;
  std::uint64_t data_offset = 0;
};

std::string_view without_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\n"), text.size()));
}

/// The header is a Python dict literal. Returns its text from the start of the value of `key`.
std::string_view value_of(std::string_view header, std::string_view key) {
  std::size_t at = header.find(detail::text("'{}'", key));
  if (at == std::string_view::npos) at = header.find(detail::text("\"{}\"", key));
  require(at != std::string_view::npos, "the .npy header has no '{}'", key);
  const std::string_view rest = without_spaces(header.substr(at + key.size() + 2));
  require(rest.starts_with(':'), "the .npy header has no value for '{}'", key);
  return without_spaces(rest.substr(1));
}

StoredType parse_descr(std::string_view text) {
  require(text.starts_with('\'') || text.starts_with('"'), "it holds a structured array; expected plain numbers");
  const std::string_view descr = text.substr(1, text.find(text[0], 1) - 1);
  require(descr.find('O') == std::string_view::npos, "it is an object array, which holds pickles; save plain numbers");
  const bool is_numeric = descr.size() == 3 && std::string_view("<>|=").find(descr[0]) != std::string_view::npos &&
                          std::string_view("fiub").find(descr[1]) != std::string_view::npos && descr[2] > '0' &&
                          descr[2] <= '8';
  require(is_numeric, "its dtype '{:.20}' is not supported; expected floats, integers or bools", descr);
  return {descr[1], static_cast<std::size_t>(descr[2] - '0'), descr[0] == '>'};
}

Shape parse_shape(std::string_view text) {
  require(text.starts_with('('), "the shape in the .npy header is malformed");
  Dims sizes;
  for (text = without_spaces(text.substr(1)); !text.starts_with(')');) {
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    require(error == std::errc(), "the shape in the .npy header is malformed");
    sizes.push_back(size);
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    if (text.starts_with('L')) text.remove_prefix(1);  // Python 2's suffix for long integers
    text = without_spaces(text);
    require(text.starts_with(',') || text.starts_with(')'), "the shape in the .npy header is malformed");
    if (text.starts_with(',')) text = without_spaces(text.substr(1));
  }
  return sizes;
}

NpyHeader read_npy_header(const ByteSource& source) {
  const std::string start = source.read_text(0, std::min<std::uint64_t>(source.size(), 8));
  require(start.size() == 8 && start.starts_with(npy_magic), "it is not a .npy file");
  const int version = static_cast<unsigned char>(start[6]);
  require(version >= 1 && version <= 3, "it has version {} of the .npy format; expected 1 to 3", version);
  const std::uint64_t length_size = version == 1 ? 2 : 4;
  const std::uint64_t length = detail::little_endian(source.read_text(8, length_size));
  require(length <= longest_npy_header, "its .npy header claims {} bytes", length);
  const std::string text = source.read_text(8 + length_size, length);
  const std::string_view order = value_of(text, "fortran_order");
  require(order.starts_with("True") || order.starts_with("False"), "fortran_order in the .npy header is malformed");
  const NpyHeader header{parse_descr(value_of(text, "descr")), order.starts_with("True"),
                         parse_shape(value_of(text, "shape")), 8 + length_size + length};
  const std::uint64_t needed = static_cast<std::uint64_t>(header.shape.numel()) * header.type.size;
  // As in NumPy, bytes after the array are ignored.
  require(needed <= source.size() - header.data_offset,
          "the file is cut short or damaged: {} {} takes {} bytes, but it has {}", header.type.dtype(), header.shape,
          needed, source.size() - header.data_offset);
  return header;
}

TensorData read_elements(const ByteSource& source, const NpyHeader& header, std::int64_t first, const Shape& shape) {
  TensorData raw = TensorData::allocate({shape.numel() * static_cast<std::int64_t>(header.type.size)}, DType::u8);
  source.read(header.data_offset + static_cast<std::uint64_t>(first) * header.type.size, raw.mutable_bytes());
  return header.type.decode(std::move(raw), shape);
}

std::string npy_header_for(const TensorMeta& meta) {
  std::string sizes;
  for (const std::int64_t size : meta.shape) sizes += detail::text("{},", size);
  std::string text = detail::text("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}",
                                  detail::facts_of(meta.dtype).numpy, sizes);
  constexpr std::size_t prefix_and_newline = 11;
  text.append(63 - (text.size() + prefix_and_newline - 1) % 64, ' ');
  return std::string(npy_magic) + '\1' + '\0' + detail::little_endian_bytes(text.size() + 1, 2) + text + '\n';
}

TensorData for_numpy(const TensorData& data) {
  return detail::facts_of(data.dtype()).numpy.empty() ? data.cast(DType::f32) : data;
}

}  // namespace

TensorData read_npy(const ByteSource& source) {
  const NpyHeader header = read_npy_header(source);
  if (!header.fortran_order) return read_elements(source, header, 0, header.shape);
  Dims reversed_sizes;
  Dims reversed_axes;
  for (std::size_t axis = header.shape.rank(); axis-- > 0;) {
    reversed_sizes.push_back(header.shape[axis]);
    reversed_axes.push_back(static_cast<std::int64_t>(axis));
  }
  return read_elements(source, header, 0, reversed_sizes).permute(reversed_axes);
}

TensorData read_npy(const std::string& path) {
  return detail::in_context(path, [&] { return read_npy(InputFile(path)); });
}

void write_npy(const std::string& path, const TensorData& data) {
  const TensorData values = for_numpy(data);
  write_file(path, std::vector{detail::bytes_of(npy_header_for(values.meta())), values.bytes()});
}

std::string encode_npy(const TensorData& data) {
  const TensorData values = for_numpy(data);
  return npy_header_for(values.meta())
      .append(reinterpret_cast<const char*>(values.bytes().data()), values.bytes().size());
}

struct ArrayRows::OpenFile {
  explicit OpenFile(const std::string& given) : path(given), file(given), header(read_npy_header(file)) {}

  std::string path;
  InputFile file;
  NpyHeader header;
};

ArrayRows::ArrayRows(TensorData in_memory) : meta_(in_memory.meta()), in_memory_(std::move(in_memory)) {}

ArrayRows ArrayRows::open_npy(const std::string& path) {
  return detail::in_context(path, [&] {
    auto opened = std::make_shared<const OpenFile>(path);
    if (opened->header.fortran_order) return ArrayRows(read_npy(opened->file));
    ArrayRows array;
    array.meta_ = {opened->header.shape, opened->header.type.dtype()};
    array.file_ = std::move(opened);
    return array;
  });
}

TensorData ArrayRows::rows(std::int64_t first, std::int64_t count) const {
  if (file_ == nullptr) return in_memory_.rows(first, count);
  return detail::in_context(file_->path, [&] {
    require(shape().rank() > 0 && first >= 0 && count >= 0 && first <= shape()[0] - count,
            "{} rows from row {} on do not lie within {}", count, first, shape());
    return read_elements(file_->file, file_->header, first * shape().from(1).numel(), shape().with(0, count));
  });
}

}  // namespace kiln::io
