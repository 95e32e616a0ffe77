#include "kiln/pretrained/module.hpp"

namespace kiln::detail {

std::unique_ptr<TokenShortcut<DynamicCaches>> planned_tokens(const Module&) { return nullptr; }

}  // namespace kiln::detail
