#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "partial_file.hpp"

namespace kiln::detail {

///@{
/// Text from a user or a server becomes part of a path only after one of these has accepted it.
bool is_repository_name(std::string_view name);
bool is_relative_path(std::string_view path);
bool is_commit_hash(std::string_view hash);
bool is_etag(std::string_view etag);
///@}

bool is_sha256(std::string_view etag);

/// One repository's folder, models--OWNER--NAME, in the layout of Python's `huggingface_hub`:
///
///     blobs/ETAG               the bytes of a file
///     snapshots/COMMIT/FILE    a link to its blob
///     refs/REVISION            the commit that a branch or tag last named
///     .no_exist/COMMIT/FILE    an empty file, which records that the commit has no such file
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, std::string repository);

  std::optional<std::string> commit_of(const std::string& revision) const;
  void record_commit(const std::string& revision, const std::string& commit) const;

  std::optional<std::string> find(const std::string& commit, const std::string& file) const;
  bool is_missing(const std::string& commit, const std::string& file) const;
  void record_missing(const std::string& commit, const std::string& file) const;

  /// Makes the blob's folder, and keeps other processes from writing the blob.
  FileLock lock_blob(const std::string& etag) const;
  std::string blob_path(const std::string& etag) const { return folder_ / "blobs" / etag; }
  /// Puts a complete blob into a snapshot, and returns its path there.
  std::string link(const std::string& commit, const std::string& file, const std::string& etag) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace kiln::detail
