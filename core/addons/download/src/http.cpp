#include "http.hpp"

#include <curl/curl.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <memory>

namespace kiln::detail {
namespace {

/// What libcurl's callbacks share. An exception must not pass through libcurl, so it waits in `failure`.
struct Transfer {
  const HttpRequest& request;
  CURL* curl;
  HttpResponse response = {};
  std::exception_ptr failure = nullptr;

  void read_status_and_headers() {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    // These are of the last answer, and not of a proxy's or of an earlier redirect.
    for (curl_header* header = nullptr; (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;)
      response.headers[lower_case(header->name)] = header->value;
  }

  static std::size_t take_body(const char* data, std::size_t, std::size_t count, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      if (transfer.response.status == 0) transfer.read_status_and_headers();
      if (transfer.response.status / 100 == 2) transfer.request.receive(transfer.response, {data, count});
      return count;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }
};

bool is_network_failure(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return true;
    default: return false;
  }
}

/// The system's certificates, if those that libcurl was built with are gone, as in a package on another machine.
std::string certificate_file(CURL* curl) {
  if (std::string named = environment_variable("SSL_CERT_FILE"); !named.empty()) return named;
  const char* built_in = nullptr;
  curl_easy_getinfo(curl, CURLINFO_CAINFO, &built_in);
  for (const char* file : {built_in, "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (std::error_code ignored; file != nullptr && std::filesystem::exists(file, ignored)) return file;
  }
  return "";
}

/// libcurl reads the proxy variables by itself, but not these.
void trust_certificates_from_environment(CURL* curl) {
  if (const std::string file = certificate_file(curl); !file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, file.c_str());
  }
  if (const std::string folder = environment_variable("SSL_CERT_DIR"); !folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, folder.c_str());
  }
}

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

std::optional<std::uint64_t> whole_number(std::string_view digits) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

HttpResponse http_send(const HttpRequest& request) {
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::string& line : request.headers) {
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
    require(headers != nullptr, "libcurl cannot start");
  }
  std::array<char, CURL_ERROR_SIZE> reason{};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  require(curl != nullptr, "libcurl cannot start");
  Transfer transfer{.request = request, .curl = curl.get()};
  curl_easy_setopt(curl.get(), CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_NOBODY, request.receive ? 0L : 1L);
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, request.follows_redirects ? 1L : 0L);
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_USERAGENT, "kiln");
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.timeout.count()));
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, &Transfer::take_body);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &transfer);
  trust_certificates_from_environment(curl.get());

  const CURLcode code = curl_easy_perform(curl.get());
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) {
    const std::string message =
        text("{} {}: {}", transfer.response.status == 0 ? "cannot reach" : "lost the connection to",
             origin_of(request.url), reason[0] != 0 ? reason.data() : curl_easy_strerror(code));
    if (is_network_failure(code)) throw UnreachableError(message);
    throw Error(message);
  }
  const char* redirect = nullptr;
  transfer.read_status_and_headers();
  curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  return std::move(transfer.response);
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const bool is_valid = parsed != nullptr && curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    if (is_valid) curl_url_get(parsed.get(), which, &value, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(value, curl_free);
    return lower_case(value != nullptr ? value : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  require(scheme == "http" || scheme == "https", "the address is not a valid one that starts with http:// or https://");
  return text("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

std::string url_encoded(std::string_view part) {
  if (part.empty()) return "";
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, part.data(), static_cast<int>(part.size())), curl_free);
  require(encoded != nullptr, "libcurl cannot encode '{:.80}'", part);
  return encoded.get();
}

std::string url_encoded_path(std::string_view path) {
  const std::size_t slash = path.find('/');
  if (slash == path.npos) return url_encoded(path);
  return url_encoded(path.substr(0, slash)) + '/' + url_encoded_path(path.substr(slash + 1));
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string trimmed(std::string_view line) {
  constexpr std::string_view spaces = " \t\r\n";
  const std::size_t first = line.find_first_not_of(spaces);
  return first == line.npos ? "" : std::string(line.substr(first, line.find_last_not_of(spaces) + 1 - first));
}

}  // namespace kiln::detail
