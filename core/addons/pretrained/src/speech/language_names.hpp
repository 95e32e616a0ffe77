#pragma once

#include <string>

namespace kiln::detail {

/// The code of the language that Whisper's files call `name`, in lower case; or else `name` itself.
std::string language_code_for(const std::string& name);

}  // namespace kiln::detail
