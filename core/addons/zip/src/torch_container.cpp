#include "torch_container.hpp"

#include <zip.h>

#include <mutex>

#include "kiln/base/text.hpp"

namespace kiln::detail {
namespace {

constexpr std::string_view pickle_record = "/data.pkl";
constexpr std::string_view big_endian_refusal = "it was saved on a big-endian machine, which is not supported";

std::string first_bytes(const io::ByteSource& file) {
  return file.read_text(0, std::min<std::uint64_t>(file.size(), 512));
}

bool is_zip_form(std::string_view start) { return start.starts_with("PK\3\4"); }

/// It starts with a pickle of a magic number, whose position depends on the protocol.
bool is_legacy_form(std::string_view start) {
  return start.starts_with('\x80') &&
         start.substr(0, 24).find("\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") != start.npos;
}

/// libzip allows one thread at a time in an archive.
struct SharedArchive {
  explicit SharedArchive(const std::string& path) : zip(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {}

  /// All records are in one folder, which has the name that the file was saved under. Empty if there is no pickle.
  std::string folder() const {
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip.get(), 0); ++i) {
      const char* raw = zip_get_name(zip.get(), static_cast<zip_uint64_t>(i), 0);
      const std::string_view name = raw != nullptr ? raw : "";
      if (name.ends_with(pickle_record) && name.find('/') == name.size() - pickle_record.size())
        return std::string(name.substr(0, name.find('/') + 1));
    }
    return "";
  }

  bool has(const std::string& name) const { return zip_name_locate(zip.get(), name.c_str(), 0) >= 0; }

  std::unique_ptr<zip_t, decltype(&zip_discard)> zip;
  std::mutex mutex;
};

/// A file within the archive. It must not be compressed, which allows seeking and bounds its size by the archive's.
class ZipRecord final : public io::ByteSource {
 public:
  ZipRecord(std::shared_ptr<SharedArchive> archive, const std::string& name, std::uint64_t file_size)
      : archive_(std::move(archive)) {
    require(zip_stat(archive_->zip.get(), name.c_str(), 0, &status_) == 0, "the archive lacks its record {}",
            printable(name));
    require(status_.comp_method == ZIP_CM_STORE,
            "the archive was compressed after torch.save wrote it; load and save it again with PyTorch");
    require(status_.size == status_.comp_size && status_.size <= file_size,
            "the archive is damaged: its record {} claims {} bytes", printable(name), status_.size);
  }

  ~ZipRecord() override {
    const std::scoped_lock lock(archive_->mutex);
    file_.reset();
  }

  std::uint64_t size() const override { return status_.size; }

 private:
  using File = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

  /// The record stays open between pieces, so that libzip can verify the checksum of one that is read in order.
  void read_within(std::uint64_t offset, std::span<std::byte> out) const override {
    if (out.empty()) return;
    const std::scoped_lock lock(archive_->mutex);
    File file = std::move(file_);
    if (file == nullptr) file.reset(zip_fopen_index(archive_->zip.get(), status_.index, 0));
    if (file == nullptr) fail("the archive is damaged: {}", zip_strerror(archive_->zip.get()));
    const auto succeed = [&](bool holds) {
      if (!holds) fail("the data is cut short or damaged: {}", zip_file_strerror(file.get()));
    };
    succeed(zip_fseek(file.get(), static_cast<zip_int64_t>(offset), SEEK_SET) == 0);
    succeed(std::cmp_equal(zip_fread(file.get(), out.data(), out.size()), out.size()));
    if (offset + out.size() < size()) {
      file_ = std::move(file);
    } else if (status_.crc != 0) {  // PyTorch can be told to write no checksums.
      char surplus = 0;
      succeed(zip_fread(file.get(), &surplus, 1) == 0);
    }
  }

  std::shared_ptr<SharedArchive> archive_;
  zip_stat_t status_{};
  mutable File file_{nullptr, zip_fclose};
};

TorchContainer open_zip_form(const std::string& path, std::uint64_t file_size) {
  const auto archive = std::make_shared<SharedArchive>(path);
  require(archive->zip != nullptr, "the file is cut short or damaged: its zip directory cannot be read");
  const std::string folder = archive->folder();
  require(!folder.empty(), "it is a zip archive, but not one from torch.save: it has no data.pkl");
  require(!archive->has(folder + "constants.pkl"),
          "it is a TorchScript archive, which holds code; save torch.jit.load(path).state_dict() with torch.save");
  if (archive->has(folder + "byteorder")) {
    const std::string order = first_bytes(ZipRecord(archive, folder + "byteorder", file_size));
    require(order == "little", "{}", order == "big" ? big_endian_refusal : "its byte order is damaged");
  }

  const ZipRecord record(archive, folder + "data.pkl", file_size);
  const Pickle pickle(record, 0, check_torch_global);
  TorchContainer container{.file_size = file_size, .tensors = state_dict_of(pickle.root())};
  for (const auto& [name, tensor] : container.tensors) {
    auto& storage = container.storages[tensor.storage.key];
    if (!storage) storage = std::make_shared<ZipRecord>(archive, folder + "data/" + tensor.storage.key, file_size);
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
  require(facts.at("little_endian")->integer == 1, "{}", big_endian_refusal);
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
  if (is_zip_form(start)) return open_zip_form(path, file->size());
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
  const SharedArchive archive(path);
  return archive.zip != nullptr && !archive.folder().empty();
}

}  // namespace kiln::detail
