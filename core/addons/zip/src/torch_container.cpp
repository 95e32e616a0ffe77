#include "torch_container.hpp"

namespace kiln::detail {
namespace {

constexpr std::string_view pickle_record = "/data.pkl";

std::string first_bytes(const io::ByteSource& file) {
  return file.read_text(0, std::min<std::uint64_t>(file.size(), 512));
}

bool is_zip_form(std::string_view start) { return start.starts_with("PK\3\4"); }

/// It starts with a pickle of a magic number, whose position depends on the protocol.
bool is_legacy_form(std::string_view start) {
  return start.starts_with('\x80') &&
         start.substr(0, 24).find("\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") != start.npos;
}

TorchContainer open_zip_form(const std::string& path) {
  const TorchArchive archive(path, pickle_record.substr(1));
  require(archive.is_whole(), "the file is cut short or damaged: its zip directory cannot be read");
  require(archive.has_landmark(), "it is a zip archive, but not one from torch.save: it has no data.pkl");
  require(!archive.has("constants.pkl"), "{}", torchscript_refusal);
  archive.require_little_endian();

  const auto record = archive.record("data.pkl");
  const Pickle pickle(*record, 0, check_torch_global);
  TorchContainer container{.file_size = archive.size(), .tensors = state_dict_of(pickle.root())};
  for (const auto& [name, tensor] : container.tensors) {
    auto& storage = container.storages[tensor.storage.key];
    if (!storage) storage = archive.record("data/" + tensor.storage.key);
  }
  return container;
}

class FileRange final : public io::ByteSource {
 public:
  FileRange(std::shared_ptr<const io::InputFile> file, std::uint64_t start, std::uint64_t size)
      : file_(std::move(file)), start_(start), size_(size) {}

  std::uint64_t size() const override { return size_; }

 private:
  void read_within(std::uint64_t offset, std::span<std::byte> out) const override { file_->read(start_ + offset, out); }

  std::shared_ptr<const io::InputFile> file_;
  std::uint64_t start_;
  std::uint64_t size_;
};

/// Checks the three pickles at the start (a magic number, a version, facts about the machine), and returns their end.
std::uint64_t skip_legacy_header(const io::ByteSource& file) {
  constexpr std::int64_t legacy_version = 1001;
  const Pickle version(file, Pickle(file, 0, check_torch_global).end(), check_torch_global);
  require(version.root().integer == legacy_version, "its format has version {}, not {}", version.root().integer,
          legacy_version);
  const Pickle machine(file, version.end(), check_torch_global);
  const auto facts = entries_of(machine.root());
  require(facts.contains("little_endian"), "its byte order is damaged");
  require(facts.at("little_endian")->integer == 1, "it was saved on a big-endian machine, which is not supported");
  return machine.end();
}

/// After the header come the saved object, a list of the storages' keys, and for each key a count and the elements.
TorchContainer open_legacy_form(const std::shared_ptr<const io::InputFile>& file) {
  const Pickle pickle(*file, skip_legacy_header(*file), check_torch_global);
  TorchContainer container{.file_size = file->size(), .tensors = state_dict_of(pickle.root())};
  // To find one storage takes the sizes of all before it, also of those outside the state_dict.
  std::map<std::string, TorchStorage> described;
  for (const PickleObject& object : pickle.objects()) {
    if (object.kind != PickleObject::Kind::persistent_id) continue;
    const TorchStorage storage = storage_of(object);
    described.emplace(storage.key, storage);
  }

  const Pickle keys(*file, pickle.end(), check_torch_global);
  std::uint64_t offset = keys.end();
  for (const PickleObject* key : keys.root().items) {
    const auto found = described.find(key->text);
    require(found != described.end(), "the file is damaged: it lists a storage that no tensor has");
    const TorchStorage& storage = found->second;
    const std::uint64_t numel = little_endian(file->read_text(offset, 8));
    offset += 8;
    require(numel == storage.numel, "the file is damaged: a storage has {} elements, not {}", numel, storage.numel);
    require(storage.byte_count() <= file->size() - offset,
            "the file is cut short: it has {} bytes, but needs {} or more", file->size(),
            offset + storage.byte_count());
    container.storages[storage.key] = std::make_shared<FileRange>(file, offset, storage.byte_count());
    offset += storage.byte_count();
  }
  return container;
}

}  // namespace

TorchContainer open_torch_container(const std::string& path) {
  const auto file = std::make_shared<const io::InputFile>(path);
  const std::string start = first_bytes(*file);
  if (is_zip_form(start)) return open_zip_form(path);
  if (is_legacy_form(start)) return open_legacy_form(file);
  require(!start.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the weights; fetch them with 'git lfs pull'");
  require(start.size() >= 24, "the file is cut short: it has only {} bytes", start.size());
  constexpr std::size_t tar_magic_offset = 257;
  require(start.find("ustar", tar_magic_offset) != tar_magic_offset,
          "it is a tar archive; if an early PyTorch wrote it, load and save it again with a newer one");
  fail("it is not a file from torch.save with pickle protocol 2 or later");
}

bool is_torch_container(const std::string& path) {
  const std::string start = first_bytes(io::InputFile(path));
  if (!is_zip_form(start)) return is_legacy_form(start);
  // The pickle is usually the first record, so this also recognizes a file whose directory is cut off.
  constexpr std::size_t name_length_offset = 26;
  constexpr std::size_t name_offset = 30;
  if (start.size() > name_offset &&
      start.substr(name_offset, little_endian(start.substr(name_length_offset, 2))).ends_with(pickle_record))
    return true;
  return TorchArchive(path, pickle_record.substr(1)).has_landmark();
}

}  // namespace kiln::detail
