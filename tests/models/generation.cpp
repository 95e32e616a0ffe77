// Conversations, batches, and what stops a text.

#include "tiny.hpp"

namespace kiln::test {
namespace {

const text::GenerateOptions twelve_greedy{.max_tokens = 12, .sampling = {.temperature = 0}, .min_tokens = 12};

}  // namespace

TEST_CASE("a conversation reads only its new tokens, and answers as a whole chat does", "[generation]") {
  const ChatModel folder;
  const pretrained::TextModel model = folder.open();
  const text::GenerateOptions options{.max_tokens = 4, .sampling = {.temperature = 0}, .beams = GENERATE(1, 3)};
  pretrained::Conversation conversation(model, {{"system", "be"}});
  const auto check_turn = [&](const std::string& question) {
    std::vector<text::Message> asked = conversation.messages;
    asked.push_back({"user", question});
    text::Generation turn = conversation.say(question, options);
    CHECK(turn.ids == model.chat(asked, options).ids);
    CHECK(conversation.messages.back().content == turn.text);
    return turn;
  };
  const text::Generation first = check_turn("hot");
  CHECK(first.reused_tokens == 0);
  CHECK(check_turn("why").reused_tokens >= (options.beams == 1 ? std::ssize(first.prompt_ids) : 0));
  conversation.messages.resize(1);
  CHECK(check_turn("cold").reused_tokens == (options.beams == 1 ? 7 : 0));

  CHECK_THROWS_WITH(conversation.say(std::string(70, 'x')), says("context holds 64"));
  CHECK(conversation.messages.size() == 3);
  check_turn("so");
  CHECK_THROWS_WITH(pretrained::Conversation(pretrained::TextModel::open<Base>(tiny("gpt2"))),
                    says("no chat template"));
}

TEST_CASE("prompts in a batch get the tokens that each gets alone", "[generation]") {
  const std::string name = GENERATE("gpt2", "llama", "mistral", "qwen3", "t5");
  CAPTURE(name);
  const auto model = pretrained::TextModel::open<Base>(tiny(name));
  // The second fills GPT-2's context early, and the others must go on without it.
  const Names prompts{"a", std::string(28, 'k'), "in the kiln", "in the kiln at", "fired"};
  text::GenerateOptions options = twelve_greedy;
  if (GENERATE(false, true))
    options = {.max_tokens = 20, .sampling = {.temperature = 1, .seed = 5}, .end_tokens = {7, 9}, .beams = 1};
  const std::vector<text::Generation> together = model.generate_each(prompts, options, 4);
  REQUIRE(together.size() == prompts.size());
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    const text::Generation alone = model.generate(prompts[i], options);
    CHECK(together[i].ids == alone.ids);
    CHECK(together[i].text == alone.text);
    CHECK(together[i].is_context_full == alone.is_context_full);
    if (options.sampling.seed) ++*options.sampling.seed;
  }
  CHECK_THROWS_WITH(model.generate_each({"a", "\xFF"}), says("prompt 2"));
}

TEST_CASE("a stop string ends the text before it, and is never streamed", "[generation]") {
  const CopiedModel folder("llama");
  const text::Tokens script = folder.open().tokenizer().encode("abcabd<|im_end|>xyz");
  std::string streamed;
  text::GenerateOptions options{.max_tokens = std::ssize(script),
                                .on_text = [&](std::string_view piece) { streamed += piece; }};
  options.on_logits = [&](std::span<float> logits, std::span<const std::int64_t> ids) {
    logits[script[ids.size()]] = 1e9;
  };
  const auto text_until = [&](const Names& stops) {
    streamed.clear();
    options.stop_strings = stops;
    const std::string written = folder.open().generate("abd", options).text;
    CHECK(written == streamed);
    return written;
  };
  CHECK(text_until({"abd"}) == "abc");
  CHECK(text_until({"bd", "cabd"}) == "ab");
  CHECK(text_until({"zz"}) == "abcabdxyz");
  CHECK(text_until({"<|im_end|>"}) == "abcabd");
  CHECK_THROWS_WITH(text_until({""}), says("empty"));
  folder.set("stop_strings", R"("ca")", "generation_config.json");
  CHECK(text_until({}) == "ab");
}

TEST_CASE("generation is cancelled after any token", "[generation]") {
  text::GenerateOptions options = twelve_greedy;
  options.beams = GENERATE(1, 2);
  options.should_stop = [asked = 0]() mutable { return ++asked == 3; };
  const text::Generation result = pretrained::TextModel::open<Base>(tiny("llama")).generate("a", options);
  CHECK(result.is_cancelled);
  CHECK(result.ids.size() == 3);
}

TEST_CASE("presence and frequency penalties count the new tokens", "[generation]") {
  const auto model = pretrained::TextModel::open<Base>(tiny("llama"));
  const auto last_logits = [&](double presence, double frequency) {
    Floats seen;
    text::GenerateOptions options{.max_tokens = 4, .presence_penalty = presence, .frequency_penalty = frequency};
    options.on_logits = [&](std::span<float> logits, std::span<const std::int64_t> ids) {
      seen.assign(logits.begin(), logits.end());
      logits[ids.size() == 1 ? 11 : 10] = 1e9;
    };
    model.generate("kiln", options);
    return seen;
  };
  Floats expected = last_logits(0, 0);
  expected[10] -= 1 + 2 * 0.25;
  expected[11] -= 1 + 0.25;
  CHECK(last_logits(1, 0.25) == expected);
}

}  // namespace kiln::test
