#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "kiln/io/file.hpp"
#include "proto.hpp"

namespace kiln::detail::onnx {
namespace {

namespace fs = std::filesystem;

/// Protocol buffers can be no larger.
constexpr std::uint64_t longest_model = INT32_MAX;
/// Flipping it adds 128 to an int8, and takes it away again.
constexpr std::uint8_t sign_bit = 0x80;

std::string external_setting(const proto::TensorProto& tensor, std::string_view key) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

std::optional<std::uint64_t> external_number(const proto::TensorProto& tensor, std::string_view key) {
  const std::string digits = external_setting(tensor, key);
  if (digits.empty()) return std::nullopt;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  require(error == std::errc() && end == digits.data() + digits.size(), "the {} of its external data is '{:.40}'", key,
          digits);
  return value;
}

bool is_within(const fs::path& folder, const fs::path& file) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// The files of CACHE/models--NAME/snapshots/ are links into that repository's blobs, or into those of the whole cache.
bool is_blob_of_snapshot(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path();
    if (folder.filename() == "snapshots" && repository.filename().string().starts_with("models--"))
      return is_within(repository / "blobs", file) || is_within(repository.parent_path() / "blobs", file);
  }
  return false;
}

/// `model` is the model's path.
fs::path external_path(const std::string& location, const fs::path& model) {
  const fs::path relative(location);
  const bool stays = !location.empty() && relative.is_relative() && location.find('\0') == std::string::npos &&
                     std::ranges::count(relative, fs::path("..")) == 0;
  require(stays, "its external data '{:.200}' is outside the model's folder", location);
  std::error_code error;
  const fs::path folder = fs::absolute(model).parent_path();
  const fs::path real = fs::canonical(folder / relative, error);
  require(!error, "its external data '{:.200}' cannot be opened: {}", location, error.message());
  const fs::path real_folder = fs::canonical(folder);
  require(is_within(real_folder, real) || is_blob_of_snapshot(real, real_folder),
          "its external data '{:.200}' is a link that leaves the model's folder", location);
  return real;
}

Shape shape_of(const proto::TensorProto& tensor) { return Dims(Ints(tensor.dims().begin(), tensor.dims().end())); }

std::uint64_t stored_bytes(const proto::TensorProto& tensor) {
  const auto count = static_cast<std::uint64_t>(shape_of(tensor).numel());
  require(count < std::uint64_t{1} << 56, "its shape {} is too large", shape_of(tensor));
  return (count * ElementType::numbered(tensor.data_type()).bits + 7) / 8;
}

TensorData read_external(const proto::TensorProto& tensor, const std::string& model) {
  const std::string location = external_setting(tensor, "location");
  const io::InputFile file(external_path(location, model));
  const std::uint64_t needed = stored_bytes(tensor);
  const std::uint64_t offset = external_number(tensor, "offset").value_or(0);
  require(external_number(tensor, "length").value_or(needed) == needed && offset <= file.size() &&
              needed <= file.size() - offset,
          "its shape {} needs {} bytes from offset {} on, which '{:.200}' does not give; it has {}", shape_of(tensor),
          needed, offset, location, file.size());
  TensorData bytes = TensorData::allocate({static_cast<std::int64_t>(needed)}, DType::u8);
  file.read(offset, bytes.mutable_bytes());
  return bytes;
}

/// The values of a tensor's typed field, as `raw_data` would have them.
std::string typed_bytes(const proto::TensorProto& tensor, const ElementType& type) {
  std::string bytes;
  const auto append = [&](const auto& values) {
    for (const auto value : values) bytes.append(reinterpret_cast<const char*>(&value), std::max(1, type.bits / 8));
  };
  switch (type.number) {
    case proto::TensorProto::FLOAT: append(tensor.float_data()); break;
    case proto::TensorProto::DOUBLE: append(tensor.double_data()); break;
    case proto::TensorProto::INT64: append(tensor.int64_data()); break;
    case proto::TensorProto::UINT32: append(tensor.uint64_data()); break;
    default: append(tensor.int32_data());
  }
  return bytes;
}

TensorData read_inline(const proto::TensorProto& tensor, const ElementType& type) {
  const std::string typed = tensor.has_raw_data() ? "" : typed_bytes(tensor, type);
  const std::string& stored = tensor.has_raw_data() ? tensor.raw_data() : typed;
  require(stored.size() == stored_bytes(tensor), "its shape {} needs {} bytes, but the file gives {}", shape_of(tensor),
          stored_bytes(tensor), stored.size());
  TensorData bytes = TensorData::allocate({std::ssize(stored)}, DType::u8);
  std::ranges::copy(bytes_of(stored), bytes.mutable_bytes().begin());
  return bytes;
}

TensorData widened(const TensorData& bytes, const Shape& shape, const ElementType& type) {
  TensorData wide = TensorData::allocate(shape, DType::i64);
  std::size_t bit = 0;
  for (std::int64_t& value : wide.mutable_values<std::int64_t>()) {
    std::uint64_t stored = 0;
    std::memcpy(&stored, &bytes.bytes()[bit / 8], std::max(1, type.bits / 8));
    stored <<= 64 - type.bits - bit % 8;
    value = type.is_signed ? static_cast<std::int64_t>(stored) >> (64 - type.bits)
                           : static_cast<std::int64_t>(stored >> (64 - type.bits));
    bit += type.bits;
  }
  return wide.cast(type.held_in);
}

/// Reads external data in, so that the model can be written again anywhere.
class ExternalData {
 public:
  /// `model` is the path of its file, or empty if it has none.
  explicit ExternalData(std::string model) : model_(std::move(model)) {}

  std::vector<std::string> files() const {
    std::vector<std::string> paths;
    paths.reserve(bytes_taken_.size());
    for (const auto& [path, bytes] : bytes_taken_) paths.push_back(path);
    return paths;
  }

  void read(proto::GraphProto& graph, bool is_main) {
    for (proto::TensorProto& tensor : *graph.mutable_initializer()) read(tensor, is_main && is_parameter(tensor));
    read(*graph.mutable_node());
  }

  void read(google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes) {
    for (proto::NodeProto& node : nodes) {
      for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) read(*attribute.mutable_t(), false);
        if (attribute.has_g()) read(*attribute.mutable_g(), false);
      }
    }
  }

 private:
  /// Tensors may share their bytes, but not so often that a small file fills memory.
  void count(const proto::TensorProto& tensor) {
    constexpr std::uint64_t most_sharing = 4;
    const std::string location = external_setting(tensor, "location");
    const fs::path path = external_path(location, model_);
    const std::uint64_t size = io::InputFile(path).size();
    require((bytes_taken_[path] += std::min(stored_bytes(tensor), size)) <= most_sharing * size,
            "the tensors take over {} times the bytes that '{:.200}' has", most_sharing, location);
  }

  void read(proto::TensorProto& tensor, bool is_read_later) {
    if (tensor.data_location() != proto::TensorProto::EXTERNAL) return;
    require(!model_.empty(), "the tensor '{:.200}' is in another file, so open the model by its path", tensor.name());
    in_context(text("the tensor '{:.200}'", tensor.name()), [&] { count(tensor); });
    if (is_read_later) return;
    const TensorData bytes =
        in_context(text("the tensor '{:.200}'", tensor.name()), [&] { return read_external(tensor, model_); });
    tensor.set_raw_data(bytes.bytes().data(), bytes.bytes().size());
    tensor.clear_external_data();
    tensor.clear_data_location();
  }

  std::string model_;
  std::map<fs::path, std::uint64_t> bytes_taken_;
};

void describe_tensor(const TensorMeta& meta, proto::TensorProto& tensor) {
  const std::string name = tensor.name();
  tensor.Clear();
  if (!name.empty()) tensor.set_name(name);
  tensor.set_data_type(ElementType::of(meta.dtype).number);
  tensor.mutable_dims()->Add(meta.shape.begin(), meta.shape.end());
}

}  // namespace

bool is_parameter(const proto::TensorProto& tensor) {
  using Type = proto::TensorProto;
  const int type = tensor.data_type();
  return (type == Type::FLOAT || type == Type::DOUBLE || type == Type::FLOAT16 || type == Type::BFLOAT16) &&
         std::cmp_less_equal(tensor.dims_size(), most_stored_axes);
}

TensorData read_tensor(const proto::TensorProto& tensor, const std::string& model) {
  return in_context(text("the tensor '{:.200}'", tensor.name()), [&] {
    const ElementType& type = ElementType::numbered(tensor.data_type());
    const bool is_external = tensor.data_location() == proto::TensorProto::EXTERNAL;
    require(!is_external || !model.empty(), "it cannot have external data");
    const TensorData bytes = is_external ? read_external(tensor, model) : read_inline(tensor, type);
    if (type.held_in == DType::boolean) return bytes.reshape(shape_of(tensor)).cast(DType::boolean);
    return type.is_narrow() ? widened(bytes, shape_of(tensor), type)
                            : bytes.reinterpret(shape_of(tensor), type.held_in);
  });
}

bool is_byte_weight(const proto::TensorProto& tensor) {
  constexpr std::size_t fewest_bytes = 1024;
  const int type = tensor.data_type();
  return (type == proto::TensorProto::INT8 || type == proto::TensorProto::UINT8) &&
         tensor.ByteSizeLong() > fewest_bytes;
}

TensorData read_shifted(const proto::TensorProto& tensor) {
  return in_context(text("the tensor '{:.200}'", tensor.name()), [&] {
    TensorData bytes = read_inline(tensor, ElementType::numbered(tensor.data_type()));
    for (std::uint8_t& byte : bytes.mutable_values<std::uint8_t>()) byte ^= sign_bit;
    return bytes.reshape(shape_of(tensor));
  });
}

void drop_values(proto::TensorProto& tensor) {
  // Clearing a field would keep its memory.
  proto::TensorProto described;
  described.set_name(tensor.name());
  described.set_data_type(tensor.data_type());
  *described.mutable_dims() = tensor.dims();
  tensor.Swap(&described);
}

void restore_bytes(const TensorData& bytes, proto::TensorProto& tensor) {
  tensor.set_raw_data(bytes.bytes().data(), bytes.bytes().size());
  if (tensor.data_type() != proto::TensorProto::INT8) return;
  for (char& byte : *tensor.mutable_raw_data()) byte = static_cast<char>(byte ^ sign_bit);
}

void store_tensor(const TensorData& data, proto::TensorProto& tensor) {
  describe_tensor(data.meta(), tensor);
  tensor.set_raw_data(data.bytes().data(), data.bytes().size());
}

namespace {

proto::ModelProto parsed_model(const io::ByteSource& file, std::istream& stream, ExternalData& external) {
  require(file.size() <= longest_model, "it has {} bytes, but an ONNX file can have at most {}", file.size(),
          longest_model);
  require(!file.read_text(0, std::min<std::uint64_t>(file.size(), 32)).starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the model; fetch that with 'git lfs pull'");
  proto::ModelProto model;
  require(model.ParseFromIstream(&stream), "it is cut short, damaged, nested too deeply or no ONNX model");
  // The opsets come after the graph, so a file that is cut between two fields lacks them.
  require(model.has_graph() && model.opset_import_size() > 0, "it is cut short or no ONNX model: it has no {}",
          model.has_graph() ? "opset" : "graph");
  external.read(*model.mutable_graph(), true);
  for (proto::FunctionProto& function : *model.mutable_functions()) external.read(*function.mutable_node());
  return model;
}

}  // namespace

proto::ModelProto read_model(const std::string& path, std::vector<std::string>& data_files) {
  const io::InputFile file(path);
  // As a stream, so that the weights are not in memory twice.
  std::ifstream stream(path, std::ios::binary);
  ExternalData external(path);
  proto::ModelProto model = parsed_model(file, stream, external);
  data_files = external.files();
  return model;
}

proto::ModelProto read_model(std::span<const std::byte> bytes) {
  std::istringstream stream{std::string(text_of(bytes))};
  ExternalData none("");
  return parsed_model(io::MemorySource(text_of(bytes)), stream, none);
}

void write_model(proto::ModelProto model, const StateDict& parameters, const std::string& path) {
  constexpr std::size_t most_inline_bytes = 1'500'000'000;
  std::size_t total = model.ByteSizeLong();
  for (const auto& [name, data] : parameters) total += data.bytes().size();
  std::vector<std::span<const std::byte>> external;
  std::size_t offset = 0;
  for (proto::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    const auto found = parameters.find(tensor.name());
    if (found == parameters.end()) continue;
    const TensorData& data = found->second;
    // Shape inference reads small tensors, and only from the model itself.
    if (total <= most_inline_bytes || data.bytes().size() < 1024) {
      store_tensor(data, tensor);
      continue;
    }
    describe_tensor(data.meta(), tensor);
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    set_entries(*tensor.mutable_external_data(), {{"location", fs::path(path + ".data").filename()},
                                                  {"offset", std::to_string(offset)},
                                                  {"length", std::to_string(data.bytes().size())}});
    offset += external.emplace_back(data.bytes()).size();
  }
  require(model.ByteSizeLong() <= longest_model, "{}: the model's constants are more than an ONNX file can hold", path);
  if (!external.empty()) io::write_file(path + ".data", external);
  io::write_file(path, model.SerializeAsString());
}

}  // namespace kiln::detail::onnx
