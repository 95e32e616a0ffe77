#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "kiln/base/error.hpp"
#include "kiln/base/text.hpp"

namespace kiln::detail {

/// A failure that may pass, so that the request is worth repeating.
class TransientError : public Error {
 public:
  explicit TransientError(const std::string& message, std::uint64_t retry_after = 0)
      : Error(message), retry_after_seconds(retry_after) {}

  std::uint64_t retry_after_seconds;
};

/// No answer came at all.
class UnreachableError : public TransientError {
 public:
  using TransientError::TransientError;
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By their names in lower case.
  std::string redirect;                        ///< The absolute address that it points to, if it is a redirect.

  /// Empty if there is no such header.
  std::string header(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  /// Whole lines, such as "Range: bytes=8-".
  std::vector<std::string> headers = {};
  bool follows_redirects = false;
  std::chrono::seconds timeout{30};
  /// Gets the pieces of a successful response's body, and may throw. Without it, the method is HEAD.
  std::function<void(const HttpResponse& response, std::string_view piece)> receive = {};
};

/// Returns a response of any status. Throws if none arrives in full, with a `TransientError` if the network is at
/// fault.
HttpResponse http_send(const HttpRequest& request);

/// "scheme://host:port", without any user name or password. Throws unless `url` is an HTTP or HTTPS address.
std::string origin_of(const std::string& url);

/// Percent-encodes all but letters, digits and "-._~".
std::string url_encoded(std::string_view part);
/// The same, but slashes stay.
std::string url_encoded_path(std::string_view path);

/// Empty if the variable is not set.
std::string environment_variable(const char* name);

/// Nothing unless the whole text is a number.
std::optional<std::uint64_t> whole_number(std::string_view digits);
std::string trimmed(std::string_view line);

}  // namespace kiln::detail
