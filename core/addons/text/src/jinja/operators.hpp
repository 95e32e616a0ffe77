#pragma once

#include "value.hpp"

namespace kiln::detail::jinja {

/// For arithmetic, `~`, the comparisons, `in` and `not in`.
Value binary_result(std::string_view symbol, const Value& a, const Value& b);
bool is_less(const Value& a, const Value& b);

/// `owner.name`. As in Jinja, a method comes before a dict's entry.
Value attribute_of(const Value& owner, const std::string& name);
/// `owner[key]`, for which the entry comes first.
Value item_of(const Value& owner, const Value& key);
/// `sequence[start:stop:step]`, of which each may be none.
Value slice_of(const Value& sequence, const Value& start, const Value& stop, const Value& step);

/// A dict's entries as tuples.
Values pairs_of(const Value& dict);

}  // namespace kiln::detail::jinja
