#pragma once

#include <map>
#include <memory>

#include "kiln/io/bytes.hpp"
#include "kiln/io/file.hpp"

/// The zip archives of `torch.save` and `torch.export.save`, and the tensors in them.
namespace kiln::detail {

inline constexpr std::string_view torchscript_refusal =
    "it is a TorchScript archive, which holds code; save the module with torch.export.save(torch.export.export(module, "
    "inputs), \"model.pt2\"), or only its weights with torch.save(torch.jit.load(path).state_dict(), ...)";

/// All records are in one folder, which has the name that the file was saved under. Their names here leave that out.
class TorchArchive {
 public:
  ///@{
  /// The folder is the one that has the record `landmark`. `bytes` must outlive the archive and its records.
  TorchArchive(const std::string& path, std::string_view landmark);
  TorchArchive(std::span<const std::byte> bytes, std::string_view landmark);
  ///@}

  /// Whether its zip directory can be read.
  bool is_whole() const;
  bool has_landmark() const { return !folder_.empty(); }
  bool has(const std::string& name) const;
  std::vector<std::string> names() const;
  /// The size of the whole archive.
  std::uint64_t size() const { return size_; }

  /// It keeps the archive open. Throws if it is missing or compressed.
  std::shared_ptr<const io::ByteSource> record(const std::string& name) const;
  /// Throws unless the tensors' bytes are in this machine's order.
  void require_little_endian() const;

  /// Writes one with these records, atomically.
  static void write(const std::string& path, const std::map<std::string, std::span<const std::byte>>& records);

  struct Shared;

 private:
  void find_folder(std::string_view landmark);

  std::shared_ptr<Shared> shared_;
  std::uint64_t size_;
  std::string folder_;
};

/// Where a tensor's elements lie in a storage, which several tensors may share.
struct TorchView {
  StoredType type;
  Shape shape;
  Dims strides;
  std::int64_t offset = 0;  ///< In elements, like the strides.

  /// The number of elements from its first to its last. Throws unless they lie within a storage of `bytes`.
  std::int64_t extent_in(std::uint64_t bytes) const;
  TensorData read(std::shared_ptr<const io::ByteSource> storage) const;
};

/// Strides of 0 and shared storages let a small file describe tensors of any size. This refuses those.
class TorchSizeLimit {
 public:
  explicit TorchSizeLimit(std::uint64_t file_size) : file_size_(file_size) {}

  void add(const TorchView& view, std::uint64_t storage_bytes);

 private:
  std::uint64_t file_size_;
  std::uint64_t total_ = 0;
};

inline bool is_zip_archive(std::span<const std::byte> bytes) { return text_of(bytes).starts_with("PK\3\4"); }

}  // namespace kiln::detail
