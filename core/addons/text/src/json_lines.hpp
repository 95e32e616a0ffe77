#pragma once

#include <functional>

#include "kiln/base/json.hpp"

namespace kiln::detail {

/// Calls `take` with the object on each line of a .jsonl file that is not blank, and the line's number. Any error gets
/// the file's name and that number.
void for_each_record(const std::string& path, const std::function<void(const Json& record, std::int64_t line)>& take);

/// The string in that `field`. Without one, the error lists those that there are.
std::string text_in_record(const Json& record, const std::string& field);

}  // namespace kiln::detail
