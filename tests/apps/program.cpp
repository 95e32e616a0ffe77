#include "program.hpp"

#include "kiln/io/text_file.hpp"

#include "kiln/io/image.hpp"

namespace kiln::test {

TEST_CASE("the program learns the embedded sample", "[program]") {
  const Program kiln;
  const Finished done = kiln.succeeds("train --model mlp --epochs 2 --json");
  CHECK(done.json().at("test_accuracy").real() > 0.7);
  CHECK_THAT(done.out, says("epoch 2/2") && says("6,000 samples"));
  CHECK(done.errors.empty());
  CHECK(kiln.succeeds("eval --json --weights runs/mlp-1/model.safetensors").json().at("test_loss") ==
        done.json().at("test_loss"));
  io::write_image(kiln / "dark.png", TensorData::full({3, 50, 40}, 0, DType::u8));
  CHECK(kiln.succeeds("predict --json --top 2 --size 28 --weights runs/mlp-1/best.safetensors dark.png")
            .json()
            .at("top")
            .items()
            .size() == 2);
  kiln.refuses("predict --weights runs/mlp-1/best.safetensors dark.png", 1, "was trained on [1, 28, 28]");
}

TEST_CASE("an exported graph predicts as the model does, at any batch size", "[program]") {
  const Program kiln;
  kiln.succeeds("train --data data --steps 2 --out run");
  kiln.succeeds("predict --weights run/model.safetensors --out logits.npy data/test_images.npy");
  kiln.succeeds("export --weights run/model.safetensors --out graph.json");
  io::write_safetensors(kiln / "in.safetensors", {{{"input", io::read_npy(kiln / "data/test_images.npy")},
                                                   {"logits.grad", TensorData::full({37, 3}, 1, DType::f32)}}});
  kiln.succeeds(
      "run graph.json --inputs run/model.safetensors --inputs in.safetensors --out out.safetensors --backward");
  const StateDict results = io::read_safetensors(kiln / "out.safetensors").tensors;
  CHECK(error_of(results.at("logits"), io::read_npy(kiln / "logits.npy")) < 1e-5);
  CHECK(results.at("fc2.bias.grad").to_vector<float>() == Floats{37, 37, 37});
  CHECK_THAT(kiln.succeeds("inspect graph.json --dot graph.dot").out,
             says("batch_norm_inference") && says("f32 [1, 3]"));
  CHECK_THAT(kiln.succeeds("inspect run/model.safetensors").out,
             says("bn1.num_batches_tracked") && says("kiln.model: cnn"));
  kiln.refuses("run graph.json --inputs in.safetensors --out in.safetensors", 2, "would be lost");
}

TEST_CASE("an exported graph takes channels first, however the training data was stored", "[program]") {
  const Program kiln;
  const bool has_channels = GENERATE(true, false);
  const TensorData samples = Tensor<Base, 4>::rand({37, has_channels ? 3 : 1, 8, 6}).data();
  for (const std::string split : {"train", "test"})
    io::write_npy(kiln / ("data/" + split + "_images.npy"),
                  has_channels ? samples.permute({0, 2, 3, 1}) : samples.reshape({37, 8, 6}));
  kiln.succeeds("train --model mlp --data data --steps 2 --out run");
  kiln.succeeds("predict --weights run/model.safetensors --out logits.npy data/test_images.npy");
  kiln.succeeds("export --weights run/model.safetensors --out graph.json");
  io::write_safetensors(kiln / "in.safetensors", {{{"input", samples}}});
  kiln.succeeds("run graph.json --inputs run/model.safetensors --inputs in.safetensors --out out.safetensors");
  CHECK(error_of(io::read_safetensors(kiln / "out.safetensors").tensors.at("logits"),
                 io::read_npy(kiln / "logits.npy")) < 1e-5);
}

TEST_CASE("output that cannot be written is an error", "[program]") {
  const Program kiln;
  kiln.succeeds("train --data data --steps 1 --out run");
  for (const std::string command :
       {"predict --weights run/model.safetensors data/test_images.npy", "inspect run/model.safetensors", "--help"})
    kiln.refuses(command + " >/dev/full", 1, "No space left");
}

TEST_CASE("binding OpenMP's threads does not narrow their number", "[program]") {
  const Program kiln;
  const auto threads = [&](const std::string& setting) {
    return kiln.succeeds("bench --model mlp --seconds 0 --json", "env -u OMP_NUM_THREADS " + setting)
        .json()
        .at("threads")
        .integer();
  };
  CHECK(threads("OMP_PROC_BIND=true") == threads(""));
}

TEST_CASE("fine-tuning leaves frozen layers as they are", "[program]") {
  const Program kiln;
  kiln.succeeds("train --data data --steps 1 --out first");
  io::write_npy(kiln / "data/train_labels.npy", remainder(arange<Base>(37), 5).data());
  kiln.refuses("train --data data --init first/model.safetensors", 1, "--new-head");
  kiln.succeeds(
      "train --data data --steps 2 --out second --init first/model.safetensors --new-head --freeze 'conv*,bn1'");
  const StateDict before = io::read_safetensors(kiln / "first/model.safetensors").tensors;
  const StateDict after = io::read_safetensors(kiln / "second/model.safetensors").tensors;
  for (const char* name : {"conv2.weight", "bn1.bias", "bn1.running_var"}) CHECK(after.at(name) == before.at(name));
  CHECK(after.at("bn2.running_var") != before.at("bn2.running_var"));
}

TEST_CASE("flat rows are read for prediction as they were for training", "[program]") {
  const Program kiln;
  for (const std::string split : {"train", "test"}) {
    const auto bytes = cast<Int>(Tensor<Base, 2>::rand({37, 192}) * 255);
    io::write_npy(kiln / ("data/" + split + "_images.npy"), bytes.data().cast(DType::u8));
  }
  const std::string how = GENERATE("--shape 8,8,3", "--shape 12,16 --size 6");
  const Json trained = kiln.succeeds("train --data data --steps 3 --out run --json " + how).json();
  CHECK(kiln.succeeds("eval --data data --weights run/model.safetensors --json").json().at("test_loss") ==
        trained.at("test_loss"));
}

TEST_CASE("eval and predict refuse NaN, and pictures for weights that do not say how to prepare them", "[program]") {
  const Program kiln;
  kiln.succeeds("train --data data --steps 1 --out run");
  StateDict weights = io::read_safetensors(kiln / "run/model.safetensors").tensors;
  weights.at("fc2.bias") = TensorData::full({3}, NAN, DType::f32);
  io::write_safetensors(kiln / "foreign.safetensors", {weights});
  io::write_image(kiln / "pictures/0/a.png", TensorData::full({1, 8, 8}, 0, DType::u8));
  const std::string flags = " --model cnn --weights foreign.safetensors";
  kiln.refuses("eval --data data" + flags, 1, "NaN");
  kiln.refuses("predict data/test_images.npy" + flags, 1, "NaN");
  kiln.refuses("eval --data pictures" + flags, 2, "--preprocess");
  kiln.refuses("predict pictures/0/a.png" + flags, 2, "--preprocess");
}

TEST_CASE("version 1 of the checkpoint format resumes", "[program]") {
  const Program kiln;
  std::filesystem::copy(test_file("run_v1"), kiln / "run");
  const std::string flags = "train --model mlp --data run/table.csv --steps 6 --batch-size 2 --out run --resume --json";
  if (Base::name != "cpu") return kiln.refuses(flags, 1, "--backend was \"cpu\"");
  kiln.refuses(flags + " --lr 0.5", 1, "--lr was 0.001, but is now 0.5");
  const Finished done = kiln.succeeds(flags);
  CHECK_THAT(done.out, !says("epoch 1/") && says("epoch 3/3"));
  CHECK(done.json().at("steps").integer() == 6);
  CHECK(kiln.succeeds("train --model mlp --data run/table.csv --steps 8 --batch-size 2 --out run --resume --json")
            .json()
            .at("steps")
            .integer() == 8);
}

TEST_CASE("versions 2 and 3 of the checkpoint format resume", "[program]") {
  const Program kiln;
  std::filesystem::copy(test_file(GENERATE("run_v2", "run_v3")), kiln / "run");
  const std::string flags =
      "train --data run/table.csv --batch-size 2 --optimizer sgd --schedule constant --weight-average 0.5 --steps 6 "
      "--json ";
  if (Base::name != "cpu") return kiln.refuses(flags + "--out run --resume", 1, "--backend was \"cpu\"");
  const Finished done = kiln.succeeds(flags + "--out run --resume");
  CHECK_THAT(done.out, !says("epoch 1/"));
  CHECK(done.json().at("test_loss").real() == Approx(kiln.succeeds(flags).json().at("test_loss").real()));
}

TEST_CASE("inspect lists the tensors of a model that Kiln does not know", "[program]") {
  const Program kiln;
  io::write_file(kiln / "mamba/config.json", R"({"model_type": "mamba", "state_size": 16})");
  io::write_safetensors(kiln / "mamba/model.safetensors",
                        {{{"mixer.A_log", TensorData::full({4, 16}, 0, DType::f32)}}});
  CHECK_THAT(kiln.succeeds("inspect mamba").out, says("'mamba'") && says("state_size: 16") && says("mixer.A_log"));
}

TEST_CASE("bad input and bad usage have their exit codes", "[program]") {
  const Program kiln;
  kiln.refuses("train --lr nan", 2, "--lr");
  kiln.refuses("train --resume", 2, "--out");
  kiln.refuses("train --data nowhere", 1, "nowhere");
  kiln.refuses("train --device cuda:99", 1, "cuda:99");
  kiln.refuses("train --data data --optimizer sgd --lr 1e30", 1, "lower learning rate");
  kiln.refuses("bench --model cnn --shape 2,1,3,3", 1, "at least 4 cells");
  CHECK(kiln.succeeds("bench --model cnn3d --shape 2,1,4,4,4 --seconds 0 --json").json().at("step_ms").real() > 0);
}

TEST_CASE("only a run on LibTorch loads it", "[program]") {
  for (const std::string backend : {KILN_BACKEND_NAMES}) {
    const Finished done = Program().succeeds("bench --model mlp --seconds 0 --backend " + backend, "LD_DEBUG=files");
    CHECK((done.errors.find("libtorch_cpu.so") != std::string::npos) == (backend == "libtorch"));
  }
}

TEST_CASE("a plain run does not load MPI", "[.mpi]") {
  const Finished done = Program().succeeds("train --data data --steps 1", "LD_DEBUG=files");
  CHECK_THAT(done.errors, says("libkiln_mpi.so") && !says("libmpi.so"));
}

TEST_CASE("a resumed run mends a torn history, and reports a cut epoch once", "[program]") {
  const Program kiln;
  const std::string train = "train --model mlp --data data --batch-size 10 --resume --out run --steps ";
  const auto steps_in_history = [&] {
    Ints steps;
    for (const std::string& line : io::read_lines(kiln / "run/metrics.jsonl"))
      steps.push_back(Json::parse(line).at("step").integer());
    return steps;
  };
  kiln.succeeds(train + "10");
  CHECK(steps_in_history() == Ints{4, 8, 10});
  kiln.shell("truncate --size -9 run/metrics.jsonl run/events.*");
  kiln.succeeds(train + "16");
  CHECK(steps_in_history() == Ints{4, 8, 12, 16});
  CHECK(kiln.shell("grep --text --only-matching train/loss run/events.* | wc -l").out == "4\n");
}

TEST_CASE("two ranks train to the weights of one, also with a last batch of one sample", "[.mpi]") {
  const Program kiln;
  const std::string flags =
      "train --model mlp --data data --batch-size 9 --epochs 2 --optimizer sgd --lr 0.1 --momentum 0.9 --json --out ";
  const Finished one = kiln.succeeds(flags + "one");
  const Finished two = kiln.succeeds(flags + "two", two_ranks());
  CHECK(std::ranges::count(two.out, '\n') == std::ranges::count(one.out, '\n'));
  const StateDict found = io::read_safetensors(kiln / "two/model.safetensors").tensors;
  for (const auto& [name, expected] : io::read_safetensors(kiln / "one/model.safetensors").tensors)
    CHECK(error_of(found.at(name), expected) < 1e-5);
  const auto last_loss = [&](const std::string& run) {
    return Json::parse(kiln.shell("tail -n 1 " + run + "/metrics.jsonl").out).at("test_loss").real();
  };
  CHECK(last_loss("two") == Approx(last_loss("one")));
}

TEST_CASE("a job whose rank dies ends with an error, and resumes to the same bits", "[.mpi]") {
  const Program kiln;
  const std::string flags = "train --data data --batch-size 8 --epochs 60 --resume --out ";
  kiln.succeeds(flags + "calm", two_ranks());
  const std::string rank = "sh -c 'echo $$ >pid$OMPI_COMM_WORLD_RANK; exec \"" KILN_PROGRAM "\" " + flags + "stormy'";
  const Finished killed =
      kiln.shell(two_ranks() + " " + rank +
                 " & until [ -f stormy/metrics.jsonl ]; do sleep 0.01; done; kill -9 $(cat pid1); wait $!");
  CHECK((killed.exit_code != 0 && killed.exit_code != 124));
  kiln.succeeds(flags + "stormy", two_ranks());
  CHECK(io::read_file(kiln / "stormy/model.safetensors") == io::read_file(kiln / "calm/model.safetensors"));
}

}  // namespace kiln::test
