#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/base/text.hpp"

namespace kiln::detail {

/// Aligned columns for a terminal. A heading that ends in '>' aligns its column to the right.
class Table {
 public:
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> row);
  std::string text() const;

 private:
  std::vector<std::vector<std::string>> rows_;
  std::vector<bool> aligns_right_;
};

/// 1234567 as "1,234,567".
std::string grouped_digits(std::int64_t number);

}  // namespace kiln::detail
