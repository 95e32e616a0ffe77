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
///     .no_exist/COMMIT/FILE    records that the commit has no such file
///     trees/COMMIT.json        all the commit's files, which `snapshot_download` lists
class HubCache {
 public:
  /// What the cache can say of a file: nothing, that someone else found it missing, or for certain whether it exists.
  enum class Knowledge : std::uint8_t { none, doubtful, certain };

  HubCache(const std::filesystem::path& root, std::string repository);

  std::optional<std::string> commit_of(const std::string& revision) const;
  void record_commit(const std::string& revision, const std::string& commit) const;

  std::optional<std::string> find(const std::string& commit, const std::string& file) const;
  Knowledge knowledge_of(const std::string& commit, const std::string& file) const;
  /// Notes what the hub has said for certain.
  void record_presence(const std::string& commit, const std::string& file, bool exists) const;

  /// Makes the blob's folder, and has other processes wait instead of downloading the blob too.
  FileLock lock_blob(const std::string& etag) const;
  std::string blob_path(const std::string& etag) const { return folder_ / "blobs" / etag; }
  /// Puts a complete blob into a snapshot, and returns its path there.
  std::string link(const std::string& commit, const std::string& file, const std::string& etag) const;

 private:
  /// Nothing if the commit's files are not listed.
  std::optional<bool> is_listed(const std::string& commit, const std::string& file) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace kiln::detail
