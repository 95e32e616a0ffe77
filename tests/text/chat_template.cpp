// The expected texts are those of Jinja2, as transformers sets it up.

#include "kiln/text/chat_template.hpp"

#include "support.hpp"

namespace kiln::test {
namespace {

std::string rendered(std::string_view source) {
  const std::vector<text::Message> chat{{"system", " Be brief. "}, {"user", "Für {{ 1 + 1 }}?"}};
  return text::ChatTemplate(source).render(chat, Json::object({{"bos_token", "<s>"}}));
}

}  // namespace

TEST_CASE("a chat template runs as Jinja does", "[chat]") {
  using Case = std::pair<const char*, const char*>;
  const auto [source, expected] = GENERATE(
      Case{"{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m['content'] | trim }}{% endfor %}",
           "<s>[system]Be brief.[user]Für {{ 1 + 1 }}?"},
      Case{"a\n  {% if add_generation_prompt %}\n  b\n  {% endif %}\nc\n", "a\n  b\nc"},
      Case{"a {#- note -#} b {{- 1 -}} c", "ab1c"},
      Case{"{% for m in messages %}{{ loop.index }}{{ loop.first }}{{ loop.last }}{% endfor %}",
           "1TrueFalse2FalseTrue"},
      Case{"{% set n = 0 %}{% for m in messages %}{% set n = n + 1 %}{% endfor %}{{ n }}", "0"},
      Case{"{% set s = namespace(n=0) %}{% for m in messages %}{% set s.n = s.n + 1 %}{% endfor %}{{ s.n }}", "2"},
      Case{"{% for i in range(9) if i is odd %}{% if i > 5 %}{% break %}{% endif %}{{ i }}{% endfor %}", "135"},
      Case{"{% for i in [] %}x{% else %}empty{% endfor %}", "empty"},
      Case{"{% macro twice(x, by='-') %}{{ x }}{{ by }}{{ x }}{% endmacro %}{{ twice('a') }}{{ twice(1, by='') }}",
           "a-a11"},
      Case{"{% set block %}in {{ 1 }}{% endset %}{{ block | upper }}", "IN 1"},
      Case{"{{ messages[1].content[:3] }}{{ messages[-1].role[::-1] }}{{ messages[1].content | length }}", "Fürresu16"},
      Case{"{{ 7 // 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 3 }} {{ 'a' * 2 ~ 1 }}", "3 -4 2 3.5 8 aa1"},
      Case{"{{ [1, 'a', none, true, {'k': 1.0}] }}", "[1, 'a', None, True, {'k': 1.0}]"},
      Case{R"({{ {'k': ['ü<', none]} | tojson }})", R"({"k": ["ü<", null]})"},
      Case{"{{ missing }}{{ missing is defined }}{{ missing | default('d') }}{{ tools is none }}", "FalsedTrue"},
      Case{"{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='role') | join(',') }}", "user"},
      Case{"{{ 'a</t>b'.split('</t>')[-1] }}{{ ' x '.lstrip() }}{{ 'ab'.startswith(('b', 'a')) }}", "bx True"},
      Case{"{{ '' or 'x' }}{{ 0 and 1 }}{{ 'y' if 'a' in 'cat' else 'n' }}{{ 1 < 2 < 2 }}", "x0yFalse"},
      Case{"{{ dict({'a': 1}, **{'b': 2}) }}{{ range(*[1, 3]) | list }}", "{'a': 1, 'b': 2}[1, 2]"},
      Case{"{% generation %}kept{% endgeneration %}", "kept"});
  CAPTURE(source);
  CHECK(rendered(source) == expected);
}

TEST_CASE("a chat template that cannot run says why", "[chat]") {
  using Case = std::pair<const char*, const char*>;
  const auto [source, words] = GENERATE(
      Case{"{{ raise_exception('roles must alternate') }}", "roles must alternate"}, Case{"\n\n{% if x %}", "line 3"},
      Case{"{{ missing.member }}", "missing"}, Case{"{{ 'a' + 1 }}", "an integer is used as a string"},
      Case{"{{ range(stop=3) }}", "start"}, Case{"{{ [namespace(t=1)] | join(attribute='t') }}", "namespace"},
      Case{"{{ 'a' | map('map', 'map') }}", "map"},
      Case{"{% set all = [1] | select %}{{ all | list }}{{ all | list }}", "twice"},
      Case{"{% set s = namespace(go=true) %}{% for m in messages if s.go %}{% set s.go = false %}{% endfor %}",
           "condition"},
      Case{"{% include '/etc/hostname' %}", "include"}, Case{"{{ 1 | wordwrap }}", "wordwrap"},
      Case{"{{ ''.__class__.__mro__ }}", "__class__"}, Case{"{{ messages.append(1) }}", "append"},
      Case{"{{ 1 // 0 }}", "zero"});
  CAPTURE(source);
  CHECK_THROWS_WITH(rendered(source), says(words));
}

TEST_CASE("a chat template is stopped at its limits", "[chat]") {
  const std::string source =
      GENERATE(as<std::string>(), "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "{{ 'a' * 9999999999 }}",
               "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
               "{% set s = namespace(t='a') %}{% for i in range(99) %}{% set s.t = s.t + s.t %}{% endfor %}",
               "{% set s = namespace(t=[]) %}{% for i in range(9999) %}{% set s.t = [s.t] %}{% endfor %}",
               "{{ " + std::string(9999, '(') + "1" + std::string(9999, ')') + " }}", std::string((1 << 20) + 1, 'a'));
  CAPTURE(source.substr(0, 90));
  CHECK_THROWS_WITH(rendered(source), says("more than") || says("limit"));
}

TEST_CASE("a mutated chat template runs or is refused", "[chat]") {
  const std::string whole =
      "{%- macro say(m) %}{{ m.content.strip()[1:] | tojson(indent=2) }}{% endmacro %}{% for m in messages[::-1] %}"
      "{% if m.role not in ('a', \"b\") and loop.index0 % 2 == 0 %}{{ say(m) ~ '\\n' }}{% endif %}{# x #}{% endfor %}";
  Generator random(1);
  int ran = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string source = whole;
    source[random.below(std::ssize(whole))] = whole[random.below(std::ssize(whole))];
    source.erase(random.below(std::ssize(whole)), random.below(3));
    try {
      rendered(source);
      ++ran;
    } catch (const Error& error) {
      CHECK_THAT(error.what(), says("the chat template"));
    }
  }
  CHECK(ran > 50);
}

TEST_CASE("a file of messages keeps members that a template may read", "[chat]") {
  const Scratch folder;
  const auto chat = text::read_messages(
      folder.write("chat.json", "\xEF\xBB\xBF[{\"role\": \"tool\",\r\n\"content\": \"9\", \"name\": \"sum\"}]"));
  CHECK(text::ChatTemplate("{{ messages[0].name }}={{ messages[0].content }}").render(chat) == "sum=9");
  CHECK_THROWS_WITH(text::read_messages(folder.write("a.json", R"([{"role": "user"}])")),
                    says("message 1") && says("content"));
  CHECK_THROWS_WITH(text::read_messages(folder.write("b.json", "{}")), says("array of messages"));
}

}  // namespace kiln::test
