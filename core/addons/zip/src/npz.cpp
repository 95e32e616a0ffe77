#include "kiln/io/npz.hpp"

#include <zip.h>

#include <algorithm>
#include <list>
#include <utility>

#include "kiln/io/npy.hpp"

namespace kiln::io {
namespace {

using detail::require;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

constexpr std::string_view npy_suffix = ".npy";

Archive open_archive(const std::string& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive != nullptr) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  detail::fail("{}: cannot open it as a .npz archive: {}", path, reason);
}

/// A member that is inflated as it is read, so its bytes must be asked for in order, as `read_npy` does.
class Member final : public ByteSource {
 public:
  Member(zip_t* archive, const std::string& name) : file_(zip_fopen(archive, name.c_str(), 0), zip_fclose) {
    zip_stat_t status;
    require(file_ != nullptr && zip_stat(archive, name.c_str(), 0, &status) == 0, "{}", zip_strerror(archive));
    size_ = status.size;
  }

  std::uint64_t size() const override { return size_; }

  /// Reads to the end of the member, which makes libzip verify its checksum.
  void verify() const {
    std::vector<char> surplus(1 << 16);
    zip_int64_t count = 1;
    while (count > 0) count = zip_fread(file_.get(), surplus.data(), surplus.size());
    require(count == 0, "the data is damaged: {}", zip_file_strerror(file_.get()));
  }

 private:
  void read_within(std::uint64_t offset, std::span<std::byte> out) const override {
    require(offset == position_, "a member of an archive is read out of order");
    const zip_int64_t count = zip_fread(file_.get(), out.data(), out.size());
    require(std::cmp_equal(count, out.size()), "the data is cut short or damaged: {}", zip_file_strerror(file_.get()));
    position_ += out.size();
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  std::uint64_t size_ = 0;
  mutable std::uint64_t position_ = 0;
};

std::vector<std::string> array_names(zip_t* archive) {
  std::vector<std::string> found;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    const char* text = zip_get_name(archive, static_cast<zip_uint64_t>(i), 0);
    const std::string_view name = text != nullptr ? text : "";
    if (name.ends_with(npy_suffix)) found.emplace_back(name.substr(0, name.size() - npy_suffix.size()));
  }
  return found;
}

TensorData read_member(zip_t* archive, const std::string& path, const std::string& name) {
  return detail::in_context(detail::text("{}: {:.200}{}", path, name, npy_suffix), [&] {
    const Member member(archive, name + std::string(npy_suffix));
    TensorData data = read_npy(member);
    member.verify();
    return data;
  });
}

}  // namespace

std::vector<std::string> npz_names(const std::string& path) {
  return array_names(open_archive(path, ZIP_RDONLY).get());
}

TensorData read_npz(const std::string& path, const std::string& name) {
  return read_member(open_archive(path, ZIP_RDONLY).get(), path, name);
}

StateDict read_npz(const std::string& path) {
  const Archive archive = open_archive(path, ZIP_RDONLY);
  StateDict arrays;
  for (const std::string& name : array_names(archive.get())) arrays[name] = read_member(archive.get(), path, name);
  return arrays;
}

void write_npz(const std::string& path, const StateDict& arrays, const NpzOptions& options) {
  require(!arrays.empty(), "{}: there is no array to write", path);
  std::list<std::string> encoded;  // must outlive zip_close, which is when libzip reads them
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
  const auto succeed = [&](bool holds) {
    if (!holds) detail::fail("{}: cannot write the archive: {}", path, zip_strerror(archive.get()));
  };
  for (const auto& [name, data] : arrays) {
    const std::string& bytes = encoded.emplace_back(encode_npy(data));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index =
        zip_file_add(archive.get(), (name + std::string(npy_suffix)).c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    succeed(index >= 0);
    succeed(zip_set_file_compression(archive.get(), static_cast<zip_uint64_t>(index),
                                     options.compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0) == 0);
  }
  succeed(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* freed_by_close = archive.release();
}

}  // namespace kiln::io
