// The tasks that can be named.

#include <fmt/ranges.h>

#include <list>
#include <mutex>
#include <set>

#include "tasks/built_in.hpp"

namespace kiln::tasks {
namespace {

/// Tasks are never removed or moved, so references to them stay valid.
struct KnownTasks {
  static KnownTasks& instance() {
    static KnownTasks known;
    return known;
  }

  std::mutex mutex;
  std::list<Task> tasks{classification_task(), regression_task(), multilabel_task(), segmentation_task(),
                        language_model_task()};
};

}  // namespace

void add_task(Task task) {
  detail::require(!task.name.empty() && task.objective && task.metrics && task.figures,
                  "add_task: a task needs a name, an objective, metrics and figures");
  KnownTasks& known = KnownTasks::instance();
  const std::scoped_lock lock(known.mutex);
  known.tasks.push_front(std::move(task));
}

std::vector<std::string> task_names() {
  KnownTasks& known = KnownTasks::instance();
  const std::scoped_lock lock(known.mutex);
  std::set<std::string> all;
  for (const Task& task : known.tasks) all.insert(task.name);
  return {all.begin(), all.end()};
}

const Task& task_named(const std::string& name) {
  KnownTasks& known = KnownTasks::instance();
  {
    const std::scoped_lock lock(known.mutex);
    const auto found = std::ranges::find(known.tasks, name, &Task::name);
    if (found != known.tasks.end()) return *found;
  }
  detail::fail("there is no task called '{:.80}', but {}", name, fmt::format("{}", fmt::join(task_names(), ", ")));
}

const Task& task_of(const ModelCard& card) {
  if (!card.task.empty()) return task_named(card.task);
  return task_named(card.head() == models::Head::language_model ? "language_model" : "classification");
}

}  // namespace kiln::tasks
