#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

#include "support.hpp"

namespace kiln::test {
namespace {

/// A run for a unit that this processor lacks would test another one, so it ends with CTest's code for a skip.
struct SkipWithoutUnit : Catch::EventListenerBase {
  using EventListenerBase::EventListenerBase;

  void testRunStarting(const Catch::TestRunInfo&) override {
    const char* asked = std::getenv("KILN_CPU_BF16");
    if (asked != nullptr && to_string(detail::cpu::bf16_unit()) != asked) std::_Exit(77);
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(SkipWithoutUnit)

}  // namespace kiln::test
