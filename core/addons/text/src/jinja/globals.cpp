#include "globals.hpp"

#include <ctime>

#include "printing.hpp"
#include "unicode.hpp"

namespace kiln::detail::jinja {
namespace {

Value range_function(const Arguments& arguments) {
  // That of Jinja's sandbox.
  constexpr std::int64_t longest_range = 100'000;
  const auto [first, second, third] = arguments.get("start", "stop", "step");
  const std::int64_t stop = second ? second->integer() : required(first, "stop").integer();
  const std::int64_t step = third ? third->integer() : 1;
  require(step != 0, "the step is zero");
  Values numbers;
  for (std::int64_t number = second ? required(first, "start").integer() : 0;
       step > 0 ? number < stop : number > stop;) {
    require(std::ssize(numbers) < longest_range, "it has more than {} numbers", longest_range);
    numbers.emplace_back(number);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return {numbers, ListKind::view};
}

Value dict_function(const Arguments& arguments) {
  require(arguments.positional.size() <= 1, "it takes one dict or list of pairs, and arguments with names");
  Entries entries;
  if (!arguments.positional.empty() && arguments.positional[0].is_dict()) {
    entries = arguments.positional[0].entries();
  } else if (!arguments.positional.empty()) {
    for (const Value& pair : arguments.positional[0].elements()) {
      require(pair.items().size() == 2, "it takes pairs of a key and a value");
      entries.emplace_back(pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) entries.emplace_back(name, value);
  return Value(entries);
}

Value raise_function(const Arguments& arguments) {
  fail("{:.500}", printed(required(arguments.get("message")[0], "message")));
}

Value date_function(const Arguments& arguments) {
  const std::string format = required(arguments.get("format")[0], "format").string();
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::string date(1024, '\0');
  date.resize(std::strftime(date.data(), date.size(), format.c_str(), &local));
  require(date.empty() == format.empty() && !tokenizer::find_invalid_utf8(date), "the format gives no date");
  return date;
}

}  // namespace

Variables global_functions(std::deque<Variables>& namespaces) {
  const auto make_namespace = [&namespaces](const Arguments& arguments) {
    Variables& members = namespaces.emplace_back();
    const Value given = dict_function(arguments);
    for (const auto& [name, value] : given.entries()) members[name.string()] = value;
    return Value(&members);
  };
  return {{"range", Value(range_function)},
          {"dict", Value(dict_function)},
          {"namespace", Value(make_namespace)},
          {"raise_exception", Value(raise_function)},
          {"strftime_now", Value(date_function)}};
}

}  // namespace kiln::detail::jinja
