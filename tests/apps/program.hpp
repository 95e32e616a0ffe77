#pragma once

#include <sys/wait.h>

#include "support.hpp"

namespace kiln::test {

struct Finished {
  int exit_code;
  std::string out;
  std::string errors;

  Json json() const { return Json::parse(out.substr(out.rfind('\n', out.size() - 2) + 1)); }
};

inline std::string two_ranks() {
  return fmt::format("timeout 120 '{}' --allow-run-as-root --oversubscribe -n 2", std::getenv("KILN_MPIRUN"));
}

/// Runs the program in a folder with a small data set, "data".
class Program {
 public:
  Program() {
    seed(3);
    const auto images = Tensor<Base, 4>::rand({37, 1, 8, 8});
    for (const std::string split : {"train", "test"}) {
      io::write_npy(folder_ / ("data/" + split + "_images.npy"), images.data());
      io::write_npy(folder_ / ("data/" + split + "_labels.npy"), remainder(arange<Base>(37), 3).data());
    }
  }

  Finished shell(const std::string& command) const {
    const int status =
        std::system(fmt::format("cd '{}' && {{ {}; }} >out.txt 2>errors.txt", folder_ / "", command).c_str());
    return {WEXITSTATUS(status), io::read_file(folder_ / "out.txt"), io::read_file(folder_ / "errors.txt")};
  }

  Finished succeeds(const std::string& arguments, const std::string& launcher = "") const {
    Finished done = shell(launcher + " '" KILN_PROGRAM "' " + arguments);
    INFO(arguments << "\n" << done.errors);
    REQUIRE(done.exit_code == 0);
    return done;
  }

  void refuses(const std::string& arguments, int exit_code, const std::string& words) const {
    const Finished done = shell("'" KILN_PROGRAM "' " + arguments);
    CHECK(done.exit_code == exit_code);
    CHECK_THAT(done.errors, says(words));
    CHECK(std::ranges::count(done.errors, '\n') <= 12);
  }

  std::string operator/(const std::string& name) const { return folder_ / name; }

 private:
  Scratch folder_;
};

}  // namespace kiln::test
