#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

/// Files from the Hugging Face hub, in the cache that Python's `huggingface_hub` uses. Link `kiln::download`.
namespace kiln::io {

/// Where the hub and its cache are, and how to download. The proxy variables, `SSL_CERT_FILE` and
/// `SSL_CERT_DIR` apply whatever these options say.
struct HubOptions {
  std::string endpoint = "https://huggingface.co";  ///< The hub's address.
  std::string cache_folder = {};                    ///< Holds a `models--OWNER--NAME` folder for each repository.
  std::string token = {};  ///< For gated and private repositories. Only the endpoint's own host and port get it.
  bool offline = false;    ///< Whether to use the cache alone.
  int retries = 4;         ///< How often to repeat a request that fails without bringing new bytes.
  std::chrono::milliseconds retry_delay{500};  ///< The wait before the first retry. It doubles with each further one.
  /// Is told how many of a file's bytes have arrived. If it is empty, large files show progress on standard error.
  std::function<void(const std::string& file, std::uint64_t done, std::uint64_t total)> progress = {};
  /// How long a connection may bring nothing before it counts as lost.
  std::chrono::seconds timeout{30};

  /// The options that the variables of `huggingface_hub` give, from `HF_HOME` to `HF_HUB_DISABLE_IMPLICIT_TOKEN`.
  /// Without `HF_TOKEN`, the token is the one that `hf auth login` saved.
  static HubOptions from_environment();
};

/// A model's repository on the hub. The first `find` fixes the commit that all files come from, also for copies of this
/// object. Several threads and processes may use one cache at once.
class HubRepository {
 public:
  /// `name` is "OWNER/NAME", or "OWNER/NAME@REVISION" with a branch, tag or commit hash. It sends no request yet.
  explicit HubRepository(std::string name, HubOptions options = HubOptions::from_environment());

  /// The local path of `file`, such as "config.json" or "1_Pooling/config.json", which is downloaded unless it is
  /// cached. Returns nothing if the repository has no such file. If the hub cannot be asked, the cache answers; it
  /// throws if the cache has neither the file nor a record that it is missing.
  std::optional<std::string> find(const std::string& file) const;
  /// Whether the repository has `file`, without downloading it. Nothing if neither the hub nor the cache can tell.
  std::optional<bool> contains(const std::string& file) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::io
