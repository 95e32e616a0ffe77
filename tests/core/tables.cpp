#include <fmt/ranges.h>

#include "kiln/data/vision.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

/// A header, and `row(i)` for 60 rows.
std::string table_of(std::string header, const std::function<std::string(int)>& row) {
  if (!header.empty()) header += "\n";
  for (int i = 0; i < 60; ++i) header += row(i) + "\n";
  return header;
}

std::string tree(int i) { return std::array{"ash", "elm", "oak"}.at(i % 3); }
double girth(int i) { return 0.25 + (i * 7 % 23) / 2.0; }
int mass(int i) { return 1000 + i * 37 % 53; }

struct Opened {
  explicit Opened(const std::string& content, data::OpenOptions options = {}) {
    options.on_warning = [this](const std::string& message) { warnings += message + "\n"; };
    splits = data::open_splits(scratch.write("table.csv", content), options);
  }

  const data::TableEncoding& encoding() const { return splits.preprocessing.table.value(); }
  std::string target() const { return encoding().target.value().name; }
  Names features() const {
    Names names;
    for (const data::ColumnEncoding& feature : encoding().features) names.push_back(feature.name);
    return names;
  }
  TensorData input_of(const std::string& content) {
    const auto on_warning = [this](const std::string& message) { warnings += message + "\n"; };
    return data::open_inputs({scratch.write("new.csv", content)},
                             {.preprocessing = splits.preprocessing, .on_warning = on_warning})
        ->get(0, {});
  }

  Scratch scratch;
  std::string warnings;
  data::Splits splits;
};

std::string with_comma(double number) {
  std::string text = fmt::format("{}", number);
  std::ranges::replace(text, '.', ',');
  return text;
}

}  // namespace

TEST_CASE("a table gives the same examples however it was saved", "[tables]") {
  const auto plain = [](int i) { return fmt::format("{},{},{}", girth(i), mass(i), tree(i)); };
  const Opened clean(table_of("girth,mass,tree", plain));
  CHECK(clean.warnings.empty());
  CHECK(clean.splits.classes == Names{"ash", "elm", "oak"});
  for (const std::string& content : {
           table_of("", plain),
           table_of("Trees, 2024\n\ngirth,mass,tree", plain) + "Source: the survey\n",
           table_of(",2024,\n'girth','mass','tree'\nm,kg,-", plain) + "345,61000,Total\nSource: Ash, Elm\n",
           table_of("@relation trees\n@attribute tree {ash,elm,oak}\n@data", plain),
           table_of("girth;mass;tree",
                    [](int i) { return fmt::format("{};1.{:03};{}", with_comma(girth(i)), mass(i) - 1000, tree(i)); }),
           table_of("girth\tmass\ttree",
                    [](int i) { return fmt::format("{} m\t1,{:03}\t{}", girth(i), mass(i) - 1000, tree(i)); }),
           table_of("# girth,mass,tree", plain),
           table_of("girth,mass,tree,", plain),
           table_of("400,410,tree", plain),
           table_of("girth,mass,tree", [&](int i) { return (i == 30 ? "girth,mass,tree\n" : "") + plain(i) + ",,\r"; }),
           table_of("sep=;\ngirth;mass;tree",
                    [](int i) { return fmt::format("{};{};{}", with_comma(girth(i)), mass(i), tree(i)); }),
           table_of("girth,mass,tree",
                    [](int i) { return fmt::format("\"{}\",{},{}", with_comma(girth(i)), mass(i), tree(i)); }),
           table_of("girth,mass,tree",
                    [](int i) { return fmt::format("{}%,\"$1,{:03}\",{}", girth(i), mass(i) - 1000, tree(i)); }),
           table_of("", [](int i) { return fmt::format("  {:.6e} \t{} {} ", girth(i), mass(i), tree(i)); }),
           table_of(R"("girth","mass","tree")", [&](int i) { return fmt::format("\"{}\",{}", i + 1, plain(i)); }),
           table_of(",girth,mass,tree", [&](int i) { return fmt::format("{},{}", 2 * i, plain(i)); }),
           table_of("TreeId,girth,mass,tree", [&](int i) { return fmt::format("{},{}", 900 - i, plain(i)); }),
           table_of("name|girth|mass|tree",
                    [](int i) { return fmt::format("tree {}|{}|{}|{}", i, girth(i), mass(i), tree(i)); }),
       }) {
    INFO(content.substr(0, 120));
    const Opened other(content);
    CHECK(other.splits.classes == clean.splits.classes);
    CHECK(other.splits.train.fingerprint() == clean.splits.train.fingerprint());
  }
}

TEST_CASE("the class column is the one that is named, or else looks like classes", "[tables]") {
  const auto row = [](int i) { return fmt::format("{},{},{},{}", i % 2, tree(i), girth(i), i % 4); };
  CHECK(Opened(table_of("a,LABEL,class,d", row)).target() == "LABEL");
  CHECK(Opened(table_of("a,Target,c,d", row)).target() == "Target");
  const Opened either(table_of("a,b,class,d", row));
  CHECK(either.target() == "a");
  CHECK_THAT(either.warnings, says("'d' could be too") && says("`label_column`"));
  for (const std::string choice : {"b", "B", "2"}) {
    const Opened chosen(table_of("a,b,c,d", row), {.label_column = choice, .ignored_columns = {"4"}});
    CHECK(chosen.features() == Names{"a", "c"});
    CHECK(chosen.warnings.empty());
  }
  CHECK_THROWS_WITH(Opened(table_of("a,b,c,d", row), {.label_column = "e"}), says("no column 'e'"));
  const std::string middle =
      table_of("a,b,c", [](int i) { return fmt::format("{},{},{}", girth(i), tree(i), mass(i)); });
  CHECK_THROWS_WITH(Opened(middle), says("'b' may be") && says("`label_column`"));
  CHECK_THROWS_WITH(Opened(middle, {.task = data::Task::regression}), says("needs `label_column`"));
}

TEST_CASE("classes keep their numbers or get sorted names, and doubtful ones are named", "[tables]") {
  const auto labelled = [](const std::function<std::string(int)>& label) {
    return table_of("label,x", [&](int i) { return fmt::format("{},{}", label(i), girth(i)); });
  };
  CHECK(Opened(labelled([](int i) { return i % 2 == 0 ? "3.0" : "1"; })).splits.classes == Names{"0", "1", "2", "3"});
  CHECK(Opened(labelled([](int i) { return std::array{"+1", "-1", "-10"}.at(i % 3); })).splits.classes ==
        Names{"-10", "-1", "1"});
  for (const auto& [odd, words] : {std::pair("fir", "a row or two: 'fir'"),
                                   {"Total", "line 61 says 'Total'"},
                                   {"NA", "missing values: 'NA'"},
                                   {"OAK", "form: 'OAK', 'oak'"},
                                   {"\uFF4Fak", "form: 'oak', '\uFF4Fak'"},
                                   {"", "line 61, 'label': it is missing"}})
    CHECK_THAT(Opened(labelled([&](int i) { return i == 59 ? odd : tree(i); })).warnings, says(words));
  CHECK_THROWS_WITH(Opened(labelled([](int i) { return i == 59 ? "one" : std::to_string(i % 2); })),
                    says("line 61") && says("'one'"));
  CHECK_THROWS_WITH(Opened(labelled([](int i) { return fmt::format("{}", i + 0.5); })), says("regression"));
}

TEST_CASE("features are standardised by the training rows, and found by name later", "[tables]") {
  Opened opened(table_of("label,rating,soil,holes", [](int i) {
    return fmt::format("{},{},{},{}", tree(i), 1 + i % 5, i % 2 == 0 ? "sand" : "clay",
                       i % 7 == 0 ? "NA" : std::to_string(mass(i)));
  }));
  double sum = 0;
  double squares = 0;
  for (std::int64_t i = 0; i < opened.splits.train.size(); ++i) {
    const double rating = opened.splits.train.get(i).input.to_vector<float>()[0];
    sum += rating;
    squares += rating * rating;
  }
  CHECK(sum == Approx(0).margin(1e-4));
  CHECK(squares == Approx(54));

  const data::ColumnEncoding& rating = opened.encoding().features[0];
  const Floats expected{static_cast<float>((4 - rating.mean) / rating.deviation), 0, 1, 0, 1};
  for (const char* content : {"holes,note,Soil,rating\n,x,sand,4", "oak,4,sand,?", "4,sand,NA"})
    CHECK(opened.input_of(content).to_vector<float>() == expected);
  CHECK(opened.warnings.empty());
  CHECK(opened.input_of("rating,soil,holes\n4,peat,").to_vector<float>() == Floats{expected[0], 0, 0, 0, 1});
  CHECK_THAT(opened.warnings, says("'peat' is not among"));
  CHECK_THROWS_WITH(opened.input_of("rating,holes\n4,1"), says("no column 'soil'"));
  CHECK_THROWS_WITH(opened.input_of("rating,soil,holes\nfour,sand,1"), says("'four' is not a number"));
  CHECK(from_json<data::Preprocessing>(Json::parse(to_json(opened.splits.preprocessing).dump())) ==
        opened.splits.preprocessing);
}

TEST_CASE("pixels are divided by 255, and a regression's target is standardised", "[tables]") {
  const auto pixels = [](int i) { return fmt::format("{},{}", i % 3, fmt::join(std::vector(16, i % 2 * 204), ",")); };
  CHECK(Opened(table_of("", pixels)).splits.train.samples().get(1, {}) == TensorData::full({1, 4, 4}, 0.8, DType::f32));
  CHECK_THROWS_WITH(Opened(table_of("", [&](int i) { return pixels(i) + (i == 9 ? "x" : ""); })),
                    says("line 10") && says("'204x'"));

  const Opened opened(table_of("girth,mass", [](int i) { return fmt::format("{},{}", girth(i), mass(i)); }),
                      {.label_column = "mass", .task = data::Task::regression});
  CHECK(opened.splits.outputs() == 1);
  const int row = std::stoi(opened.splits.test.name(0).substr(5)) - 2;
  CHECK(opened.splits.preprocessing.regression_target()->restored(opened.splits.test.get(0).target.item<float>()) ==
        Approx(mass(row)));
}

TEST_CASE("a mark before three digits is told by its column, or by the training data", "[tables]") {
  for (const char mark : {',', '.'}) {
    Opened opened(table_of("label;price", [&](int i) {
      return fmt::format("{};{}{}{:03}", tree(i), mark == ',' ? "$" : "", i % 2 == 0 ? "" : fmt::format("2{}", mark),
                         500 + i);
    }));
    CHECK(opened.encoding().features[0].mean == Approx(1530).margin(100));
    CHECK_THAT(opened.warnings, says("is taken as 2501"));
    CHECK(opened.input_of(fmt::format("note;price\nx;1{}200", mark)) == opened.input_of("price\n1200"));
  }
  const Opened views(
      table_of("label,views", [](int i) { return fmt::format("{},{}{}", tree(i), i / 4, i % 2 == 0 ? "k" : ""); }));
  CHECK(views.encoding().features[0].categories.size() == 30);
  const Opened lenses(
      table_of("age,lens", [](int i) { return fmt::format("{},{}", girth(i), i % 5 == 0 ? "soft" : "none"); }));
  CHECK(lenses.splits.classes == Names{"none", "soft"});
}

TEST_CASE("a damaged or ambiguous table is refused by line", "[tables]") {
  const auto with = [](const std::string& odd_row) {
    return table_of("label;a;b", [&](int i) {
      return i == 7 ? odd_row : fmt::format("{};{};{}", tree(i), with_comma(girth(i)), mass(i));
    });
  };
  CHECK_THROWS_WITH(Opened(with("oak;1")), says("line 9 has 2 fields"));
  CHECK_THROWS_WITH(Opened(with("oak")), says("line 9 has too few fields"));
  CHECK_THROWS_WITH(Opened(with("oak;1;1.234")), says("line 9 has a point"));
  CHECK_THROWS_WITH(Opened(with("oak;1;inf")), says("line 9, 'b'") && says("finite"));
  CHECK_THROWS_WITH(Opened(with("\"oak;1;2")), says("line 9: a quote is never closed"));
  CHECK_THAT(Opened(with("oak;1;<5")).warnings, says("line 9, 'b': '<5' is not a number"));
  CHECK_THROWS_WITH(Opened("tree,girth\n"), says("no rows"));
}

}  // namespace kiln::test
