// The variables that huggingface_hub reads, with its order among old and new names.

#include <regex>

#include "http.hpp"
#include "kiln/io/file.hpp"
#include "kiln/io/hub.hpp"

namespace kiln::io {
namespace {

using detail::environment_variable;

/// The value of the first of `names` that is set.
std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = detail::trimmed(environment_variable(name)); !value.empty()) return value;
  }
  return "";
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string word = detail::lower_case(first_variable(names));
  return word == "1" || word == "true" || word == "yes" || word == "on";
}

/// With a leading "~", `$NAME` and `${NAME}` expanded. As in Python, a variable that is not set stays as it is.
std::string expanded_path(std::string path) {
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, environment_variable("HOME"));
  static const std::regex variable(R"(\$(\w+)|\$\{(\w+)\})");
  std::string result;
  for (std::smatch match; std::regex_search(path, match, variable); path = match.suffix()) {
    const char* value = std::getenv((match.str(1) + match.str(2)).c_str());
    result += match.prefix().str() + (value != nullptr ? value : match.str());
  }
  return result + path;
}

/// The path in the first of `names`, or else `part` within `parent`.
std::string path_from_environment(std::initializer_list<const char*> names, const std::string& parent,
                                  const std::string& part) {
  const std::string path = first_variable(names);
  if (!path.empty()) return expanded_path(path);
  return parent.empty() ? "" : parent + "/" + part;
}

std::string token_from_environment(const std::string& home) {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  if (std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}); !token.empty()) return token;
  try {
    return detail::trimmed(read_file(path_from_environment({"HF_TOKEN_PATH"}, home, "token"), 1 << 16));
  } catch (const Error&) {
    return "";  // Public repositories need none.
  }
}

}  // namespace

HubOptions HubOptions::from_environment() {
  HubOptions options;
  if (std::string endpoint = first_variable({"HF_ENDPOINT"}); !endpoint.empty()) options.endpoint = std::move(endpoint);
  const std::string caches = path_from_environment({"XDG_CACHE_HOME"}, environment_variable("HOME"), ".cache");
  const std::string home = path_from_environment({"HF_HOME"}, caches, "huggingface");
  options.cache_folder = path_from_environment({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home, "hub");
  options.token = token_from_environment(home);
  options.offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  if (is_switched_on({"HF_HUB_DISABLE_PROGRESS_BARS"}))
    options.progress = [](const std::string&, std::uint64_t, std::uint64_t) {};
  if (const auto seconds = detail::whole_number(first_variable({"HF_HUB_DOWNLOAD_TIMEOUT"})); seconds > 0)
    options.timeout = std::chrono::seconds(std::min<std::uint64_t>(*seconds, INT32_MAX));
  return options;
}

}  // namespace kiln::io
