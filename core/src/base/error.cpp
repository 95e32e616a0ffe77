#include "kiln/base/error.hpp"

#include <fmt/args.h>
#include <fmt/format.h>

namespace kiln::detail {
namespace {

struct StoredArguments : TextArguments {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
};

auto& store_of(TextArguments& arguments) { return static_cast<StoredArguments&>(arguments).store; }

}  // namespace

void TextArguments::add(bool value) { store_of(*this).push_back(value); }
void TextArguments::add(char value) { store_of(*this).push_back(value); }
void TextArguments::add(long long value) { store_of(*this).push_back(value); }
void TextArguments::add(unsigned long long value) { store_of(*this).push_back(value); }
void TextArguments::add(float value) { store_of(*this).push_back(value); }
void TextArguments::add(double value) { store_of(*this).push_back(value); }
void TextArguments::add(std::string_view value) { store_of(*this).push_back(std::string(value)); }

std::string vtext(std::string_view pattern, std::initializer_list<TextArgument> arguments) {
  StoredArguments all;
  for (const TextArgument& argument : arguments) argument.add(all, argument.address);
  return fmt::vformat(pattern, all.store);
}

void vfail(std::string_view pattern, std::initializer_list<TextArgument> arguments) {
  throw Error(vtext(pattern, arguments));
}

fmt::appender TextFormatter::write(fmt::string_view text, fmt::format_context& context) const {
  return fmt::formatter<fmt::string_view>::format(text, context);
}

}  // namespace kiln::detail
