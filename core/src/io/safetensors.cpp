#include "kiln/io/safetensors.hpp"

#include <filesystem>
#include <set>

#include "kiln/base/describe.hpp"
#include "kiln/io/bytes.hpp"

namespace kiln::io {
namespace {

using detail::require;
using detail::StoredType;

constexpr std::size_t length_bytes = 8;
constexpr std::uint64_t longest_header = 100'000'000;
constexpr std::string_view metadata_key = "__metadata__";

/// The element types that can be read, including integers that Kiln has to widen.
constexpr std::array<std::pair<std::string_view, StoredType>, 13> stored_types{{
    {"F32", {'f', 4}},
    {"F64", {'f', 8}},
    {"F16", {'f', 2}},
    {"BF16", {'B', 2}},
    {"I64", {'i', 8}},
    {"I32", {'i', 4}},
    {"U8", {'u', 1}},
    {"BOOL", {'b', 1}},
    {"I8", {'i', 1}},
    {"I16", {'i', 2}},
    {"U16", {'u', 2}},
    {"U32", {'u', 4}},
    {"U64", {'u', 8}},
}};

struct TensorEntry {
  std::string name;
  StoredType type;
  Shape shape;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

TensorEntry parse_entry(const std::string& name, const Json& fields) {
  const std::string& dtype = fields.at("dtype").string();
  const auto* type = std::ranges::find(stored_types, dtype, [](const auto& known) { return known.first; });
  require(type != stored_types.end(), "the dtype {:.20} is not supported", dtype);
  const std::vector<Json>& offsets = fields.at("data_offsets").items();
  require(offsets.size() == 2, "data_offsets must have two entries");
  TensorEntry entry{name, type->second, Dims(from_json<std::vector<std::int64_t>>(fields.at("shape"))),
                    offsets[0].integer(), offsets[1].integer()};
  const std::int64_t needed = entry.shape.numel() * static_cast<std::int64_t>(entry.type.size);
  require(entry.begin >= 0 && entry.end >= entry.begin && entry.end - entry.begin == needed,
          "the offsets {} to {} do not span the {} bytes of {} {}", entry.begin, entry.end, needed, dtype, entry.shape);
  return entry;
}

void refuse_other_formats(std::string_view start) {
  require(!start.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the weights; fetch them with 'git lfs pull'");
  require(!start.starts_with("GGUF"),
          "it is a GGUF file, which is llama.cpp's format; Kiln reads the same model's safetensors");
  const bool has_header = start.size() > length_bytes && start[length_bytes] == '{';
  require(has_header || !(start.starts_with("PK") || start.starts_with('\x80')),
          "it is a zip or pickle file, such as PyTorch's .pt, not safetensors; io::open_torch_file reads those");
}

/// A safetensors file starts with its header's length in 8 bytes, which include a zero byte. JSON text has none.
bool is_json(const ByteSource& source) {
  const std::string start = source.read_text(0, std::min<std::uint64_t>(source.size(), length_bytes));
  return start.find('{') != std::string::npos && start.find('\0') == std::string::npos;
}

/// The tensors' readers share `owned`, and put `path` before their errors.
StoredTensors open_single(const std::shared_ptr<const ByteSource>& owned, const std::string& path) {
  const ByteSource& source = *owned;
  refuse_other_formats(source.read_text(0, std::min<std::uint64_t>(source.size(), 32)));
  const std::uint64_t header_size = detail::little_endian(source.read_text(0, length_bytes));
  require(header_size <= longest_header, "it is not a safetensors file: its header claims {} bytes", header_size);
  const Json header = Json::parse(source.read_text(length_bytes, header_size));

  StoredTensors file;
  std::vector<TensorEntry> entries;
  for (std::size_t i = 0; i < header.keys().size(); ++i) {
    const std::string& name = header.keys()[i];
    const Json& fields = header.values()[i];
    detail::in_context(detail::text("'{:.200}'", name), [&] {
      if (name != metadata_key) {
        entries.push_back(parse_entry(name, fields));
      } else if (fields.type() != Json::Type::null) {
        for (std::size_t k = 0; k < fields.keys().size(); ++k)
          file.metadata[fields.keys()[k]] = fields.values()[k].string();
      }
    });
  }

  // Tensors must cover the data without gaps or overlaps, so a small file cannot demand a large allocation.
  std::ranges::sort(entries, {}, [](const TensorEntry& entry) { return std::pair(entry.begin, entry.end); });
  std::int64_t covered = 0;
  for (const TensorEntry& entry : entries) {
    require(entry.begin == covered, "the tensor '{:.200}' starts at byte {}, but the one before ends at {}", entry.name,
            entry.begin, covered);
    covered = entry.end;
  }
  const std::uint64_t start = length_bytes + header_size;
  require(std::cmp_equal(covered, source.size() - start),
          "the file is cut short or damaged: its tensors take {} bytes, but it has {}", covered, source.size() - start);
  for (const TensorEntry& entry : entries) {
    const auto read = [owned, path, type = entry.type, elements = entry.shape.numel(),
                       offset = start + static_cast<std::uint64_t>(entry.begin)](std::int64_t first,
                                                                                 std::int64_t count) {
      return detail::in_context(path, [&] {
        require(first >= 0 && count >= 0 && count <= elements - first, "a tensor of {} elements has no {} from {} on",
                elements, count, first);
        TensorData raw = TensorData::allocate({count * static_cast<std::int64_t>(type.size)}, DType::u8);
        owned->read(offset + static_cast<std::uint64_t>(first) * type.size, raw.mutable_bytes());
        return type.decode(std::move(raw), {count});
      });
    };
    file.tensors[entry.name] = {{entry.shape, entry.type.dtype()}, read};
  }
  return file;
}

}  // namespace

StoredTensors open_safetensors(const std::string& path) {
  return detail::in_context(path, [&] {
    const auto file = std::make_shared<const InputFile>(path);
    if (!is_json(*file)) return open_single(file, path);
    require(file->size() <= longest_header, "it is JSON, not safetensors, and too long for an index of shards");
    return detail::open_shards(file->read_text(0, file->size()), [&](const std::string& name) {
      const std::string shard = (std::filesystem::path(path).parent_path() / name).string();
      return open_single(std::make_shared<const InputFile>(shard), shard);
    });
  });
}

StoredTensors open_safetensors(std::span<const std::byte> bytes) {
  return open_single(std::make_shared<const MemorySource>(detail::text_of(bytes)), "safetensors");
}

TensorFile read_safetensors(const ByteSource& source) {
  StoredTensors file = open_single({std::shared_ptr<void>(), &source}, "safetensors");
  return {file.read(), std::move(file.metadata)};
}

TensorFile read_safetensors(const std::string& path) {
  StoredTensors file = open_safetensors(path);
  return {file.read(), std::move(file.metadata)};
}

void write_safetensors(const std::string& path, const TensorFile& contents) {
  detail::write_safetensors(path, StoredTensors::of(contents.tensors, contents.metadata));
}

}  // namespace kiln::io

void kiln::detail::write_safetensors(const std::string& path, const io::StoredTensors& contents,
                                     const std::set<std::string>& signed_bytes) {
  using io::length_bytes;
  using io::metadata_key;
  Json header = Json::object();
  Json metadata = Json::object();
  for (const auto& [key, value] : contents.metadata) metadata.add(key, value);
  if (!contents.metadata.empty()) header.add(metadata_key, std::move(metadata));

  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::vector<std::pair<const io::StoredTensor*, DType>> in_order;
  std::size_t offset = 0;
  for (const std::size_t width : {8U, 4U, 2U, 1U}) {
    for (const auto& [name, tensor] : contents.tensors) {
      const DType dtype = signed_bytes.contains(name) ? DType::u8 : tensor.meta.dtype;
      if (size_of(dtype) != width) continue;
      require(name != metadata_key, "{}: a tensor cannot be called {}", path, name);
      const std::size_t end = offset + width * static_cast<std::size_t>(tensor.meta.shape.numel());
      header.add(name, Json::object({{"dtype", signed_bytes.contains(name) ? "I8" : facts_of(dtype).safetensors},
                                     {"shape", to_json(tensor.meta.shape)},
                                     {"data_offsets", Json::array({std::exchange(offset, end), end})}}));
      in_order.emplace_back(&tensor, dtype);
    }
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  write_file_by(path, [&](UnfinishedFile& file) {
    file.append(bytes_of(little_endian_bytes(text.size(), length_bytes) + text));
    constexpr std::int64_t piece = 1 << 20;
    for (const auto& [tensor, dtype] : in_order) {
      const std::int64_t count = tensor->meta.shape.numel();
      for (std::int64_t first = 0; first < count; first += piece) {
        const TensorData data = tensor->read_elements(first, std::min(piece, count - first)).cast(dtype);
        file.append(data.bytes());
      }
    }
  });
}

kiln::io::StoredTensors kiln::detail::open_shards(std::string_view index,
                                                  const std::function<io::StoredTensors(const std::string&)>& open) {
  const Json parsed = Json::parse(index);
  const Json* places = parsed.find("weight_map");
  require(places != nullptr, "it is JSON, not safetensors, and has no 'weight_map' as an index of shards would");
  std::set<std::string> shards;
  for (const Json& shard : places->values()) shards.insert(shard.string());
  io::StoredTensors whole;
  for (const std::string& shard : shards) {
    require(shard.find('/') == std::string::npos, "this index names the shard '{:.200}', which is not beside it",
            shard);
    io::StoredTensors part =
        in_context(text("this index names the shard '{:.200}'", shard), [&] { return open(shard); });
    whole.tensors.merge(part.tensors);
    whole.metadata.merge(part.metadata);
    if (!part.tensors.empty()) fail("two shards have the tensor '{:.200}'", part.tensors.begin()->first);
  }
  for (const std::string& name : places->keys())
    require(whole.tensors.contains(name), "this index names the tensor '{:.200}', which is in none of its shards",
            name);
  return whole;
}
