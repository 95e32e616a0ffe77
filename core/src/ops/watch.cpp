#include "kiln/ops/watch.hpp"

#include <utility>

namespace kiln::detail {
namespace {

// The ops of a user's `forward` have no argument that could carry it.
thread_local struct {
  const Watcher* newest = nullptr;
  int pauses = 0;
} watching;

}  // namespace

Watcher::Watcher() : older_(std::exchange(watching.newest, this)) {}

// Watchers on the heap may end in any order.
Watcher::~Watcher() {
  const Watcher** link = &watching.newest;
  while (*link != nullptr && *link != this) link = &(*link)->older_;
  if (*link == this) *link = older_;
}

const Watcher* Watcher::active() { return watching.pauses == 0 ? watching.newest : nullptr; }

std::unique_ptr<const OpSite> Watcher::backward_site() {
  const Watcher* watcher = active();
  if (watcher == nullptr || !watcher->running_) return nullptr;
  return std::make_unique<const OpSite>(OpSite{watcher->running_->op, watcher->running_->place, true});
}

Unwatched::Unwatched() { ++watching.pauses; }
Unwatched::~Unwatched() { --watching.pauses; }

WatchedOp::WatchedOp(std::string_view op) {
  const Watcher* watcher = Watcher::active();
  if (watcher == nullptr || watcher->running_) return;
  OpSite site{std::string(op)};
  if (!watcher->layer_.empty())
    site.place = "in " + watcher->layer_;
  else if (!watcher->last_layer_.empty())
    site.place = "after " + watcher->last_layer_;
  start(std::move(site));
}

WatchedOp::WatchedOp(const OpSite* site) {
  const Watcher* watcher = Watcher::active();
  if (site == nullptr || watcher == nullptr || watcher->running_) return;
  watcher->last_layer_.clear();
  start(*site);
}

WatchedOp::~WatchedOp() {
  if (watcher_ != nullptr) watcher_->running_.reset();
}

void WatchedOp::start(OpSite site) {
  watcher_ = Watcher::active();
  watcher_->on_start(watcher_->running_.emplace(std::move(site)));
}

void WatchedOp::on_operand(const TensorProbe& x) const { watcher_->on_operand(x); }
void WatchedOp::on_result(const TensorProbe& x) const { watcher_->on_result(watcher_->running_.value(), x); }

WatchedLayer::WatchedLayer(const void* address, std::string_view kind, const std::string& description)
    : watcher_(*Watcher::active()), outer_(watcher_.layer_) {
  const std::optional<std::string> name = watcher_.name_of_layer(address, kind);
  watcher_.layer_ = name ? text("the layer '{}', {}", *name, description) : "the layer " + description;
}

WatchedLayer::~WatchedLayer() { watcher_.last_layer_ = std::exchange(watcher_.layer_, std::move(outer_)); }

}  // namespace kiln::detail
