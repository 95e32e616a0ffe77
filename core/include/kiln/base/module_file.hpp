#pragma once

#include <string>

namespace kiln::detail {

/// The address of `symbol` in a shared module that lies beside Kiln's libraries. The module is never unloaded.
/// `purpose` is for the error.
void* module_symbol(const std::string& file, const char* symbol, std::string_view purpose, bool is_global = false);

}  // namespace kiln::detail
