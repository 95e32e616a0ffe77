#include "program.hpp"

namespace kiln::test {
namespace {

constexpr std::string_view long_run = "train --data data --batch-size 8 --epochs 60 --resume --out ";

/// Starts two ranks, and runs `action` once they have finished an epoch. `$!` is then the launcher.
Finished disturbed(const Program& kiln, const std::string& action) {
  return kiln.shell(
      fmt::format("'{}' --allow-run-as-root --oversubscribe -n 2 '{}' {}stormy & "
                  "until [ -f stormy/metrics.jsonl ]; do sleep 0.01; done; {}; wait $!",
                  std::getenv("KILN_MPIRUN"), KILN_PROGRAM, long_run, action));
}

}  // namespace

TEST_CASE("tasks of srun that cannot reach each other are refused", "[program]") {
  const Program kiln;
  const Finished refused = kiln.shell("SLURM_STEP_NUM_TASKS=4 '" KILN_PROGRAM "' train --data data --out run");
  CHECK(refused.exit_code == 1);
  CHECK_THAT(refused.errors, says("has started 4 processes"));
  CHECK_FALSE(std::filesystem::exists(kiln / "run"));
  kiln.succeeds("train --data data --steps 1", "SLURM_NTASKS=4");  // as in a batch script
}

TEST_CASE("an array that is larger than a Slurm job's memory is refused", "[program]") {
  const std::string limit = GENERATE("SLURM_MEM_PER_NODE=100", "SLURM_MEM_PER_CPU=50 SLURM_CPUS_ON_NODE=2");
  const Finished done = Program().shell(limit + " '" KILN_PROGRAM "' bench --model mlp --shape 40000,1,28,28");
  CHECK(done.exit_code == 1);
  CHECK_THAT(done.errors, says("memory"));
}

TEST_CASE("SIGUSR1 to mpirun saves and stops, and a harder signal keeps the last checkpoint", "[.mpi]") {
  const Program kiln;
  kiln.succeeds(std::string(long_run) + "calm", two_ranks());
  for (const std::string signal : {"USR1", "TERM"}) {
    CAPTURE(signal);
    std::filesystem::remove_all(kiln / "stormy");
    const Finished stopped = disturbed(kiln, "kill -" + signal + " $!");
    CHECK(stopped.exit_code != 0);
    if (signal == "USR1") CHECK_THAT(stopped.out, says("stopped after step"));
    kiln.succeeds(std::string(long_run) + "stormy", two_ranks());
    CHECK(io::read_file(kiln / "stormy/model.safetensors") == io::read_file(kiln / "calm/model.safetensors"));
  }
}

TEST_CASE("when one rank fails, the job ends with its message", "[.mpi]") {
  const Program kiln;
  std::filesystem::create_directory_symlink(kiln / "data", kiln / "data0");
  const Finished done =
      kiln.shell(two_ranks() + " sh -c 'exec \"" KILN_PROGRAM "\" train --data data$OMPI_COMM_WORLD_RANK'");
  CHECK(done.exit_code == 1);
  CHECK_THAT(done.errors, says("kiln: data1"));
}

TEST_CASE("two ranks share batch norm's statistics unless they are told not to", "[.mpi]") {
  const Program kiln;
  const auto error_with = [&](const std::string& out, const std::string& launcher, const std::string& flag) {
    kiln.succeeds(
        "train --data data --model cnn --steps 2 --batch-size 7 --optimizer sgd --lr 0.01 --out " + out + flag,
        launcher);
    const auto read = [&](const std::string& run) {
      return io::read_safetensors(kiln / (run + "/model.safetensors")).tensors.at("bn2.running_var");
    };
    return error_of(read(out), read("one"));
  };
  error_with("one", "", "");
  CHECK(error_with("shared", two_ranks(), "") < 1e-5);
  CHECK(error_with("local", two_ranks(), " --local-batch-norm") > 1e-4);
}

TEST_CASE("two ranks that send several buckets train to the weights of one", "[.mpi]") {
  const Program kiln;
  io::write_file(kiln / "text.txt", std::string(300, 'a') + std::string(300, 'b'));
  const std::string flags =
      "train --data text.txt --layers 4 --width 256 --context 8 --steps 3 --batch-size 3 --optimizer sgd --lr 0.1 "
      "--out ";
  kiln.succeeds(flags + "one");
  kiln.succeeds(flags + "two", two_ranks());
  const StateDict found = io::read_safetensors(kiln / "two/model.safetensors").tensors;
  for (const auto& [name, expected] : io::read_safetensors(kiln / "one/model.safetensors").tensors)
    CHECK(error_of(found.at(name), expected) < 1e-4);
}

}  // namespace kiln::test
