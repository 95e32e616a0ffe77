#include "kiln/io/torch_archive.hpp"

#include <zip.h>

#include <mutex>

#include "kiln/base/text.hpp"

namespace kiln::detail {

using ZipFile = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// libzip allows one thread at a time in an archive.
struct TorchArchive::Shared {
  explicit Shared(ZipFile opened) : zip(std::move(opened)) {}

  ZipFile zip;
  std::mutex mutex;
};

namespace {

using ZipSource = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

ZipSource source_of(std::span<const std::byte> bytes) {
  return {zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free};
}

/// Null if it cannot be opened.
ZipFile opened_from(const ZipSource& source, int flags) {
  ZipFile zip(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (zip != nullptr) zip_source_keep(source.get());
  return zip;
}

std::vector<std::string_view> names_in(zip_t* zip) {
  std::vector<std::string_view> all;
  for (zip_int64_t i = 0; i < zip_get_num_entries(zip, 0); ++i) {
    if (const char* name = zip_get_name(zip, static_cast<zip_uint64_t>(i), 0)) all.emplace_back(name);
  }
  return all;
}

/// A file within the archive. It must not be compressed, which allows seeking and bounds its size by the archive's.
class ZipRecord final : public io::ByteSource {
 public:
  ZipRecord(std::shared_ptr<TorchArchive::Shared> archive, const std::string& name, std::uint64_t file_size)
      : archive_(std::move(archive)) {
    require(zip_stat(archive_->zip.get(), name.c_str(), 0, &status_) == 0, "the archive lacks its record {}",
            printable(name));
    require(status_.comp_method == ZIP_CM_STORE,
            "the archive was compressed after PyTorch wrote it; load and save it again with PyTorch");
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

  std::shared_ptr<TorchArchive::Shared> archive_;
  zip_stat_t status_{};
  mutable File file_{nullptr, zip_fclose};
};

}  // namespace

TorchArchive::TorchArchive(const std::string& path, std::string_view landmark)
    : shared_(std::make_shared<Shared>(ZipFile(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard))),
      size_(io::InputFile(path).size()) {
  find_folder(landmark);
}

TorchArchive::TorchArchive(std::span<const std::byte> bytes, std::string_view landmark)
    : shared_(std::make_shared<Shared>(opened_from(source_of(bytes), ZIP_RDONLY))), size_(bytes.size()) {
  find_folder(landmark);
}

void TorchArchive::find_folder(std::string_view landmark) {
  if (!is_whole()) return;
  for (const std::string_view name : names_in(shared_->zip.get())) {
    const std::size_t slash = name.find('/');
    if (folder_.empty() && slash != name.npos && name.substr(slash + 1) == landmark)
      folder_ = name.substr(0, slash + 1);
  }
}

bool TorchArchive::is_whole() const { return shared_->zip != nullptr; }

bool TorchArchive::has(const std::string& name) const {
  return zip_name_locate(shared_->zip.get(), (folder_ + name).c_str(), 0) >= 0;
}

std::vector<std::string> TorchArchive::names() const {
  std::vector<std::string> all;
  for (const std::string_view name : names_in(shared_->zip.get())) {
    if (name.starts_with(folder_) && !name.ends_with('/')) all.emplace_back(name.substr(folder_.size()));
  }
  return all;
}

std::shared_ptr<const io::ByteSource> TorchArchive::record(const std::string& name) const {
  return std::make_shared<ZipRecord>(shared_, folder_ + name, size_);
}

void TorchArchive::require_little_endian() const {
  if (!has("byteorder")) return;
  const auto stored = record("byteorder");
  const std::string order = stored->read_text(0, std::min<std::uint64_t>(stored->size(), 16));
  require(order != "big", "it was saved on a big-endian machine, which is not supported");
  require(order == "little", "its byte order is damaged");
}

void TorchArchive::write(const std::string& path, const std::map<std::string, std::span<const std::byte>>& records) {
  const auto succeed = [&](bool holds) { require(holds, "{}: the archive cannot be put together", path); };
  const ZipSource whole = source_of({});
  ZipFile zip = opened_from(whole, ZIP_TRUNCATE);
  succeed(zip != nullptr);
  for (const auto& [name, bytes] : records) {
    const ZipSource content = source_of(bytes);
    const zip_int64_t index = zip_file_add(zip.get(), ("archive/" + name).c_str(), content.get(), 0);
    succeed(index >= 0);
    zip_source_keep(content.get());
    succeed(zip_set_file_compression(zip.get(), static_cast<zip_uint64_t>(index), ZIP_CM_STORE, 0) == 0);
  }
  succeed(zip_close(zip.get()) == 0);
  [[maybe_unused]] const zip_t* freed_by_closing = zip.release();

  zip_stat_t status{};
  succeed(zip_source_stat(whole.get(), &status) == 0 && zip_source_open(whole.get()) == 0);
  std::string bytes(status.size, 0);
  succeed(std::cmp_equal(zip_source_read(whole.get(), bytes.data(), bytes.size()), bytes.size()));
  io::write_file(path, bytes);
}

}  // namespace kiln::detail
