#include <algorithm>
#include <chrono>

#include "kiln/base/table.hpp"
#include "kiln/debug.hpp"

namespace kiln::debug {
namespace {

bool gives_a_view(const detail::OpSite& site) {
  constexpr std::array views{op::Reshape::name, op::Flatten::name, op::Squeeze::name, op::Unsqueeze::name,
                             op::Permute::name, op::Expand::name,  op::Slice::name,   op::Detach::name};
  return std::ranges::count(views, site.op) > 0;
}

}  // namespace

double Profiler::lap() const {
  const double now = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  return now - std::exchange(last_lap_, now);
}

void Profiler::on_start(const detail::OpSite& site) const {
  const std::string name = site.is_backward ? site.op + " backward" : site.op;
  running_ = &costs_.try_emplace(name, OpCost{name}).first->second;
  ++running_->calls;
  lap();
}

// What is still on its way to an operand is not this op's work.
void Profiler::on_operand(const detail::TensorProbe& x) const {
  x.sync(x.meta.device);
  lap();
}

void Profiler::on_result(const detail::OpSite& site, const detail::TensorProbe& x) const {
  x.sync(x.meta.device);
  running_->seconds += lap();
  if (!gives_a_view(site)) running_->bytes += static_cast<std::int64_t>(x.meta.byte_count());
}

std::vector<OpCost> Profiler::costs() const {
  std::vector<OpCost> all;
  all.reserve(costs_.size());
  for (const auto& [name, cost] : costs_) all.push_back(cost);
  std::ranges::stable_sort(all, std::greater(), &OpCost::seconds);
  return all;
}

std::string Profiler::table() const {
  std::vector<OpCost> rows = costs();
  OpCost total{"total"};
  for (const OpCost& cost : rows) {
    total.calls += cost.calls;
    total.seconds += cost.seconds;
    total.bytes += cost.bytes;
  }
  rows.push_back(total);
  detail::Table table({"op", "calls>", "ms>", "share>", "MiB of results>"});
  for (const OpCost& cost : rows) {
    table.add({cost.op, detail::grouped_digits(cost.calls), detail::text("{:.3f}", cost.seconds * 1e3),
               detail::text("{:.1f}%", total.seconds > 0 ? cost.seconds / total.seconds * 100 : 0),
               detail::text("{:.2f}", static_cast<double>(cost.bytes) / 0x1p20)});
  }
  return table.text();
}

}  // namespace kiln::debug
