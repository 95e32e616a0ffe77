#include "hub_client.hpp"

#include <algorithm>
#include <regex>
#include <utility>

#include "hub_cache.hpp"
#include "kiln/base/json.hpp"
#include "kiln/base/text.hpp"

namespace kiln::detail {
namespace {

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

std::string checked_commit(std::string named, const std::string& revision) {
  if (named.empty() && is_commit_hash(revision)) return revision;
  require(is_commit_hash(named), "the server names no valid commit; is the endpoint a Hugging Face hub?");
  require(!is_commit_hash(revision) || named == revision, "the server answers with commit {}, not {}", named, revision);
  return named;
}

/// The hub says when its limit ends as in `RateLimit: "api";r=0;t=55`.
std::uint64_t seconds_to_wait(const HttpResponse& response) {
  static const std::regex time_left(R"(;\s*t\s*=\s*(\d{1,9}))");
  const std::string limit = response.header("ratelimit");
  if (std::smatch match; response.status == 429 && std::regex_search(limit, match, time_left))
    return std::stoull(match.str(1)) + 1;
  return whole_number(response.header("retry-after")).value_or(0);
}

}  // namespace

HubClient::HubClient(std::string repository, const io::HubOptions& options)
    : repository_(std::move(repository)),
      endpoint_(options.endpoint.substr(0, options.endpoint.find_last_not_of('/') + 1)),
      origin_(in_context("the hub's endpoint", [&] { return origin_of(endpoint_); })),
      token_(trimmed(options.token)),
      timeout_(options.timeout) {
  require(std::ranges::all_of(token_, [](char letter) { return letter > ' ' && letter < 0x7F; }),
          "the hub token holds a space, a line break or another character that no token has");
}

std::string HubClient::url_of(const std::string& revision, const std::string& file) const {
  return text("{}/{}/resolve/{}/{}", endpoint_, repository_, url_encoded(revision), url_encoded_path(file));
}

/// Follows redirects here rather than in libcurl, since they carry the hub's facts about a file.
HttpResponse HubClient::send(HttpRequest request) const {
  constexpr int most_redirects = 10;
  std::map<std::string, std::string> facts;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    const std::string origin = in_context("a redirect", [&] { return origin_of(request.url); });
    require(origin.starts_with("https:") || !origin_.starts_with("https:"),
            "the hub redirects to {}, which is not encrypted", origin);
    HttpRequest hop = request;
    hop.timeout = timeout_;
    if (origin == origin_ && !token_.empty()) hop.headers.push_back("Authorization: Bearer " + token_);
    HttpResponse response = http_send(hop);
    if (response.status >= 500 || response.status == 429 || response.status == 408) {
      throw TransientError(text("{} {} (HTTP status {})", origin,
                                response.status == 429 ? "limits the rate of requests" : "is failing", response.status),
                           seconds_to_wait(response));
    }
    for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (response.headers.contains(name)) facts.emplace(name, response.header(name));
      if (facts.contains(name)) response.headers[name] = facts[name];
    }
    const bool is_described = !request.receive && facts.size() == 3;
    if (response.redirect.empty() || is_described) return response;
    request.url = response.redirect;
  }
  fail("the hub redirects more than {} times", most_redirects);
}

HubFileInfo HubClient::describe(const std::string& revision, const std::string& file) {
  const HttpResponse response = send({.url = url_of(revision, file)});
  const std::string code = response.header("x-error-code");
  const std::string commit = response.header("x-repo-commit");
  const bool is_absent = response.status == 404 && code == "EntryNotFound";
  if (is_absent && !commit.empty()) return {.commit = checked_commit(commit, revision)};
  if (is_absent || (code.empty() && (response.status == 403 || response.status == 404)))
    return describe_absent(revision, file, response.status);
  if (response.status != 200 && response.redirect.empty()) fail_with(response, revision);

  HubFileInfo info{.commit = checked_commit(commit, revision), .exists = true};
  info.etag = bare_etag(response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"));
  require(is_etag(info.etag), "the server gives no valid etag for the file");
  const auto size =
      whole_number(response.header(response.headers.contains("x-linked-size") ? "x-linked-size" : "content-length"));
  require(size.has_value(), "the server gives no size for the file");
  info.size = *size;
  return info;
}

/// A proxy answers alike for a missing file, an unknown repository and a fault of its own. The list of files tells
/// which.
HubFileInfo HubClient::describe_absent(const std::string& revision, const std::string& file, long status) {
  if (!listing_ || listing_->commit != revision) listing_ = list_files(revision);
  if (listing_->files.contains(file))
    throw TransientError(text("{} lists the file, but does not serve it (HTTP status {})", origin_, status));
  return {.commit = listing_->commit};
}

HubClient::Listing HubClient::list_files(const std::string& revision) const {
  constexpr std::size_t most_bytes = 32 << 20;
  std::string body;
  const auto append = [&](const HttpResponse&, std::string_view piece) {
    require(body.size() + piece.size() <= most_bytes, "the list of files is longer than {} bytes", most_bytes);
    body += piece;
  };
  const std::string suffix = revision == "main" ? "" : "/revision/" + url_encoded(revision);
  const HttpResponse response =
      send({.url = text("{}/api/models/{}{}", endpoint_, repository_, suffix), .receive = append});
  if (response.status != 200) fail_with(response, revision);
  return in_context("the hub's list of files", [&] {
    const Json json = Json::parse(body);
    Listing listing{.commit = checked_commit(json.at("sha").string(), revision), .files = {}};
    for (const Json& entry : json.at("siblings").items()) listing.files.insert(entry.at("rfilename").string());
    return listing;
  });
}

void HubClient::download(const std::string& file, const HubFileInfo& info, PartialFile& partial,
                         const std::function<void()>& on_progress) const {
  HttpRequest request{.url = url_of(info.commit, file)};
  if (partial.size() > 0) request.headers.push_back(text("Range: bytes={}-", partial.size()));
  const auto start_over = [&] {
    partial.clear();
    throw TransientError("the server cannot resume the download");
  };
  bool is_first_piece = true;
  request.receive = [&](const HttpResponse& response, std::string_view piece) {
    if (std::exchange(is_first_piece, false)) {
      // A server that ignores Range sends the whole file.
      if (response.status != 206) partial.clear();
      if (response.status == 206 && !response.header("content-range").starts_with(text("bytes {}-", partial.size())))
        start_over();
    }
    if (piece.size() > info.size - partial.size()) {
      partial.clear();
      fail("the server sends more than the {} bytes that it announced", info.size);
    }
    partial.append(bytes_of(piece));
    on_progress();
  };
  const HttpResponse response = send(request);
  if (response.status == 416) start_over();
  require(response.status / 100 == 2 || !response.header("x-error-code").empty(),
          "the server refuses the download (HTTP status {})", response.status);
  if (response.status / 100 != 2) fail_with(response, info.commit);
  if (partial.size() < info.size)
    throw TransientError(text("the download ends after {} of {} bytes", partial.size(), info.size));
}

/// The server's own message is left out, since it could repeat the token.
void HubClient::fail_with(const HttpResponse& response, const std::string& revision) const {
  const std::string code = response.header("x-error-code");
  require(code != "GatedRepo", "the repository is gated: accept its terms on its page on the hub, and {}",
          token_advice());
  require(code != "RevisionNotFound", "the repository has no branch, tag or commit '{}'", printable(revision));
  // To a request without a token, the hub answers 401 both for a private repository and for one that does not exist.
  const bool is_hidden = response.status == 403 || response.status == 404 || (response.status == 401 && token_.empty());
  const bool is_unknown = code == "RepoNotFound" || (code.empty() && is_hidden);
  require(!is_unknown, "the repository{} was not found; check the name. If it is private, {}",
          code.empty() && revision != "main" ? " or its revision" : "", token_advice());
  require(response.status != 401 && response.status != 403, "the hub denies access (HTTP status {}); {}",
          response.status, token_advice());
  fail("the hub answers with HTTP status {}", response.status);
}

std::string HubClient::token_advice() const {
  return token_.empty() ? "set HF_TOKEN or run 'hf auth login'" : "check that your token is valid and has access";
}

}  // namespace kiln::detail
