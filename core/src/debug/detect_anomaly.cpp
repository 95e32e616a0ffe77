#include <algorithm>
#include <cmath>

#include "kiln/debug.hpp"
#include "kiln/nn/layer_error.hpp"

namespace kiln::debug {
namespace {

struct Anomalies {
  bool has_nan = false;
  bool has_infinity = false;
};

Anomalies anomalies_in(const detail::TensorProbe& x) {
  if (!is_float(x.meta.dtype) || x.meta.device.type == DeviceType::meta) return {};
  const std::vector<double> values = x.read().to_vector<double>();
  return {std::ranges::any_of(values, [](double value) { return std::isnan(value); }),
          std::ranges::any_of(values, [](double value) { return std::isinf(value); })};
}

std::string subject_of(const detail::OpSite& site) {
  if (site.op == op::Constant::name) return "a tensor that is made from host data";
  return site.is_backward ? "the backward pass of " + site.op : site.op;
}

}  // namespace

void DetectAnomaly::on_start(const detail::OpSite&) const {
  has_nan_operand_ = false;
  has_infinite_operand_ = false;
}

void DetectAnomaly::on_operand(const detail::TensorProbe& x) const {
  const Anomalies found = anomalies_in(x);
  has_nan_operand_ = has_nan_operand_ || found.has_nan;
  has_infinite_operand_ = has_infinite_operand_ || found.has_infinity;
}

void DetectAnomaly::on_result(const detail::OpSite& site, const detail::TensorProbe& x) const {
  // A NaN that is written out, as in `where(is_valid, y, NAN)`, is found if it is chosen.
  if (site.op == op::Full::name) return;
  const Anomalies found = anomalies_in(x);
  if (found.has_infinity && !found.has_nan && !has_infinite_operand_) infinite_ = site;
  if (!found.has_nan) return;
  std::string message = detail::text("{} gives NaN in {}", subject_of(site), x.meta);
  if (has_nan_operand_) message += ", from an operand that already held one";
  if (!site.place.empty()) message += "\n" + site.place;
  if (has_infinite_operand_ && !has_nan_operand_ && infinite_)
    message += "\nan operand holds an infinity, and the last op to make one was " + subject_of(*infinite_);
  throw detail::PlacedError(message);
}

std::optional<std::string> DetectAnomaly::name_of_layer(const void* address, std::string_view kind) const {
  const auto found = names_.find({address, kind});
  return found != names_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace kiln::debug
