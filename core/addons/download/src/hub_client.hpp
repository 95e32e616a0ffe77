#pragma once

#include "http.hpp"
#include "kiln/io/hub.hpp"
#include "partial_file.hpp"

namespace kiln::detail {

/// What the hub says about a file. The commit and the etag are safe to use in paths.
struct HubFileInfo {
  std::string commit;
  bool exists = false;
  std::string etag = {};
  std::uint64_t size = 0;
};

/// The requests for one repository. Each is tried once, and throws a `TransientError` if it is worth repeating.
class HubClient {
 public:
  HubClient(std::string repository, const io::HubOptions& options);

  /// `is_known` says that the hub has already answered for this repository and `revision`, which is then a commit.
  HubFileInfo describe(const std::string& revision, const std::string& file, bool is_known) const;
  /// Appends the bytes that `partial` lacks, and calls `on_progress` as they arrive.
  void download(const std::string& file, const HubFileInfo& info, PartialFile& partial,
                const std::function<void()>& on_progress) const;

 private:
  std::string url_of(const std::string& revision, const std::string& file) const;
  HttpResponse send(HttpRequest request) const;
  HubFileInfo describe_absent(const std::string& revision, const std::string& file, long status) const;
  [[noreturn]] void fail_with(const HttpResponse& response, const std::string& revision) const;
  std::string token_advice() const;

  std::string repository_;
  std::string endpoint_;
  std::string origin_;
  std::string token_;
};

}  // namespace kiln::detail
